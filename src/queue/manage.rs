//! Looking into a queue and steering it. None of this needs the payload's type.

use std::time::{Duration, SystemTime};

use super::handle::PersistentQueue;
use super::listing::Jobs;
use crate::calls::{
    ChangeAll, ChangeGroup, ChangeSetting, ForgetKey, GetGroup, GetGroupRule, GetHistory, GetLatency,
    GetSettings, KeyHolder, ListGroups, ListSchedules, RemoveSchedule, RunSchedule,
};
use crate::model::{
    BulkChange, Changed, Filter, GroupChange, GroupStatus, HistoryRequest, JobId, Latency, Limits, Result,
    Sample, ScheduleInfo, SettingChange, Settings, State, UniqueKey,
};

/// # Listing and bulk changes
///
/// A bulk change commits in slices, so it needs little memory and other threads go on meanwhile.
/// A crash may leave it half done. To change the jobs that match a filter, see [`Jobs`].
impl<T> PersistentQueue<T> {
    /// The jobs in one state: ready ones by group, score and id, scheduled ones by due time,
    /// running and waiting ones by id, and finished ones oldest first, after those that a flow holds.
    ///
    /// ```
    /// # let queue = sledq::Store::temporary()?.queue::<u32>("numbers")?;
    /// # let id = queue.push(&7)?; let job = queue.claim()?.unwrap();
    /// job.fail("no such account")?;
    /// for job in queue.jobs(sledq::State::Failed) {
    ///     println!("{:?}", job?.last_error());
    /// }
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn jobs(&self, state: State) -> Jobs {
        self.find(Filter::new().state(state))
    }

    /// Every job, state by state in the order of [`State::ALL`].
    pub fn all_jobs(&self) -> Jobs {
        self.find(Filter::new())
    }

    /// The jobs that match `filter`. It reads all jobs of the filter's states, a page at a time.
    pub fn find(&self, filter: Filter) -> Jobs {
        Jobs::new(self, filter)
    }

    /// Removes the ready and scheduled jobs, and returns how many. Blocked pushers go on.
    pub fn clear(&self) -> Result<u64> {
        self.backend()
            .call(&ChangeAll { queue: self.info.id, change: BulkChange::Clear })
            .map(Changed::report)
    }

    /// Removes the jobs that have been in `state` for at least `min_age`, and returns how many.
    /// Running jobs cannot be purged, and those that a flow still needs [stay](crate::Store::purge).
    ///
    /// ```
    /// # let queue = sledq::Store::temporary()?.queue::<u32>("numbers")?;
    /// # let id = queue.push(&7)?; let job = queue.claim()?.unwrap();
    /// job.ack()?;
    /// assert_eq!(queue.purge(sledq::State::Completed, std::time::Duration::ZERO)?, 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn purge(&self, state: State, min_age: Duration) -> Result<u64> {
        self.backend()
            .call(&ChangeAll { queue: self.info.id, change: BulkChange::Purge { state, min_age } })
            .map(Changed::report)
    }

    /// [Retries](crate::Store::retry) the jobs that have been in `state`, failed or cancelled,
    /// for at least `min_age`, and returns how many.
    ///
    /// ```
    /// # let queue = sledq::Store::temporary()?.queue::<u32>("numbers")?;
    /// # let id = queue.push(&7)?; let job = queue.claim()?.unwrap();
    /// job.fail("the server was down")?;
    /// assert_eq!(queue.retry_all(sledq::State::Failed, std::time::Duration::ZERO)?, 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn retry_all(&self, state: State, min_age: Duration) -> Result<u64> {
        self.backend()
            .call(&ChangeAll { queue: self.info.id, change: BulkChange::Retry { state, min_age } })
            .map(Changed::report)
    }
}

/// # Pausing and limits
///
/// All of these are stored, and take effect at once. Among the groups that may run, the lowest
/// score goes first, and equal scores take turns.
///
/// A new `min_interval` counts from the last start while the old interval is still running. For a group it also does
/// while one of its jobs runs, or if it has had ready jobs ever since. Otherwise it may count only from the next start.
/// So it does for a start that came before the queue had any group or group limit.
///
/// ```
/// use sledq::{JobOptions, Limits};
/// # let dir = tempfile::tempdir()?; let links = sledq::PersistentQueue::<u32>::open(dir.path())?;
///
/// links.set_default_group_limits(Limits::new().max_running(1))?;
/// for (page, host) in [(1, "a.example"), (2, "a.example"), (3, "b.example")] {
///     links.push_with(&page, JobOptions::new().group(host))?;
/// }
/// let claims = links.claim_batch(10)?;
/// assert_eq!(claims.iter().map(|claim| **claim).collect::<Vec<_>>(), [1, 3]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
impl<T> PersistentQueue<T> {
    /// Hands out no job until [`resume`](Self::resume). Pushes and running jobs go on.
    ///
    /// ```
    /// # let queue = sledq::Store::temporary()?.queue::<u32>("numbers")?;
    /// queue.push(&1)?;
    /// queue.pause()?;
    /// assert_eq!(queue.try_pop()?, None);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn pause(&self) -> Result<()> {
        self.backend().call(&ChangeSetting { queue: self.info.id, change: SettingChange::Paused(true) })
    }

    /// Ends a pause.
    pub fn resume(&self) -> Result<()> {
        self.backend().call(&ChangeSetting { queue: self.info.id, change: SettingChange::Paused(false) })
    }

    /// Whether it is paused.
    pub fn is_paused(&self) -> bool {
        self.status().is_paused
    }

    /// Limits the queue as a whole. A budget or a cool-down is refused, since those are for groups.
    ///
    /// ```
    /// # let queue = sledq::Store::temporary()?.queue::<u32>("numbers")?;
    /// queue.set_limits(sledq::Limits::new().max_running(2))?;
    /// queue.push_batch(&[1, 2, 3])?;
    /// assert_eq!(queue.claim_batch(10)?.len(), 2);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn set_limits(&self, limits: Limits) -> Result<()> {
        self.backend().call(&ChangeSetting { queue: self.info.id, change: SettingChange::Limits(limits) })
    }

    /// Limits each group by itself, the one for jobs without a group included.
    pub fn set_default_group_limits(&self, limits: Limits) -> Result<()> {
        self.backend()
            .call(&ChangeSetting { queue: self.info.id, change: SettingChange::DefaultGroupLimits(limits) })
    }

    /// Limits one group. What `limits` leaves open comes from the default, so `Limits::new()`
    /// removes the group's own.
    pub fn set_group_limits(&self, group: &str, limits: Limits) -> Result<()> {
        self.backend().call(&ChangeGroup {
            queue: self.info.id,
            group: group.into(),
            change: GroupChange::Limits(limits),
        })
    }

    /// Hands out no job of `group` before `until`, as after a 429 with `Retry-After`. It replaces
    /// an earlier pause.
    pub fn pause_group(&self, group: &str, until: SystemTime) -> Result<()> {
        self.backend().call(&ChangeGroup {
            queue: self.info.id,
            group: group.into(),
            change: GroupChange::PausedUntil(Some(until.into())),
        })
    }

    /// Ends a group's pause.
    pub fn resume_group(&self, group: &str) -> Result<()> {
        self.backend().call(&ChangeGroup {
            queue: self.info.id,
            group: group.into(),
            change: GroupChange::PausedUntil(None),
        })
    }

    /// Its stored settings and limits.
    ///
    /// ```
    /// let queue = sledq::Store::temporary()?.queue::<String>("mail")?;
    /// assert_eq!(queue.settings()?.max_attempts(), 10);
    /// # Ok::<(), sledq::Error>(())
    /// ```
    pub fn settings(&self) -> Result<Settings> {
        self.backend().call(&GetSettings { queue: self.info.id }).map(Settings)
    }

    /// The group's own limits, without the [default](Settings::default_group_limits).
    pub fn group_limits(&self, group: &str) -> Result<Limits> {
        Ok(self.backend().call(&GetGroupRule { queue: self.info.id, group: group.into() })?.limits)
    }

    /// Up to `max` of its groups, and at most 1,024: first those that are held up, paused or have spent their budget,
    /// then those that are running or throttled, those with limits of their own, and the next in turn.
    pub fn groups(&self, max: usize) -> Result<Vec<GroupStatus>> {
        self.backend().call(&ListGroups { queue: self.info.id, first: None, max })
    }

    /// Like [`groups`](Self::groups), in order of their names from `first` on, so that all can be listed a page at a time.
    pub fn groups_from(&self, first: &str, max: usize) -> Result<Vec<GroupStatus>> {
        self.backend().call(&ListGroups { queue: self.info.id, first: Some(first.into()), max })
    }

    /// How one group stands, with its backlog and what it has used of its budget. It reads none of the group's jobs.
    pub fn group(&self, name: &str) -> Result<GroupStatus> {
        self.backend().call(&GetGroup { queue: self.info.id, group: name.into() })
    }

    /// When the group's pause ends, if it is paused.
    pub fn group_paused_until(&self, group: &str) -> Result<Option<SystemTime>> {
        let until =
            self.backend().call(&GetGroupRule { queue: self.info.id, group: group.into() })?.paused_until;
        Ok(until.filter(|until| *until > self.backend().clock().wall()).map(Into::into))
    }
}

/// # Unique keys and schedules
impl<T> PersistentQueue<T> {
    /// The job that took `key`, if the key is still taken. The job itself may be long gone.
    pub fn key_holder(&self, key: impl AsRef<str>) -> Result<Option<JobId>> {
        self.backend().call(&KeyHolder { queue: self.info.id, key: UniqueKey::new(key.as_ref())? })
    }

    /// Frees `key` and leaves its job alone. Returns whether it was taken.
    pub fn forget_key(&self, key: impl AsRef<str>) -> Result<bool> {
        self.backend().call(&ForgetKey { queue: self.info.id, key: UniqueKey::new(key.as_ref())? })
    }

    /// The queue's schedules, sorted by name.
    pub fn schedules(&self) -> Result<Vec<ScheduleInfo>> {
        self.backend().call(&ListSchedules { queue: self.info.id })
    }

    /// Pushes a schedule's job now, and leaves its slots as they are. `None` if there is no such schedule.
    pub fn run_schedule(&self, name: &str) -> Result<Option<JobId>> {
        self.backend().call(&RunSchedule { queue: self.info.id, name: name.into() })
    }

    /// Removes a schedule and leaves the jobs that it pushed. Returns whether there was one.
    pub fn remove_schedule(&self, name: &str) -> Result<bool> {
        self.backend().call(&RemoveSchedule { queue: self.info.id, name: name.into() })
    }
}

/// # Latency and history
///
/// They are stored each minute and at a close, so a kill loses up to a minute of them. An export, a backup or a repair leaves them out.
impl<T> PersistentQueue<T> {
    /// Histograms of how long its jobs have waited and run.
    ///
    /// ```
    /// let queue = sledq::Store::temporary()?.queue::<u32>("jobs")?;
    /// queue.push(&1)?;
    /// queue.claim()?.unwrap().ack()?;
    /// let running = queue.latency()?.running;
    /// println!("nine in ten ran within {:?}", running.quantile(0.9));
    /// assert_eq!(running.timing().count, 1);
    /// # Ok::<(), sledq::Error>(())
    /// ```
    pub fn latency(&self) -> Result<Latency> {
        self.backend().call(&GetLatency { queue: self.info.id })
    }

    /// Like [`Store::history`](crate::Store::history), for this queue.
    pub fn history(&self, span: Duration) -> Result<Vec<Sample>> {
        self.backend().call(&GetHistory(HistoryRequest::Minutes(Some(self.info.id), span)))
    }

    /// Like [`Store::prometheus`](crate::Store::prometheus), for this queue.
    pub fn prometheus(&self) -> Result<String> {
        Ok(crate::store::prometheus::metrics(&[(self.stats()?, self.latency()?)]))
    }
}
