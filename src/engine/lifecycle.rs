//! Opening and closing.

use std::ops::Deref;
use std::path::Path;
use std::sync::{Arc, Weak};
use std::time::Instant;

use super::jobs::history;
use super::jobs::import;
use super::jobs::sessions;
use super::jobs::settle::settle_running;
use super::policy::groups::load_groups;
use super::policy::order::load_kept_places;
use super::policy::schedules::load_schedules;
use super::runtime::context::{QueueEdit, StepContext};
use super::runtime::engine::{Engine, EngineGuard};
use super::runtime::engine_state::EngineState;
use super::state::layout::{HAS_OWN_EXPIRIES, QUEUES, SCHEMA, decode_json};
use super::state::queue::QueueState;
use super::timer_thread;
use crate::engine::jobs::propagation;
use crate::engine::policy::flows::load_flows;
use crate::engine::policy::shapes::{LoadedShapes, load_shapes};
use crate::model::log::trace;
use crate::model::{
    Caller, Clock, ClockListener, Error, Now, QueueId, Record, Result, SessionId, Settlement, StoreConfig,
};
use crate::storage::{Database, Fetched, Key, Trees};

/// An engine with its threads running. It closes when it is dropped.
pub(crate) struct OpenEngine(Arc<Engine>);

impl OpenEngine {
    /// `living_sessions` is asked once the store is this process's.
    pub fn open(
        path: &Path,
        config: &StoreConfig,
        living_sessions: impl FnOnce() -> Result<Vec<SessionId>>,
    ) -> Result<Self> {
        config.size_limits.check()?;
        let (clock, began) = (Clock::new(config.clock.clone()), Instant::now());
        let database =
            Database::open(path, &config.storage, SCHEMA, |trees| load_state(trees, &Now::new(&clock)))?;
        let cap = database.lock().live()?.storage.trees().disk_cap();
        let take_bytes = cap.and_then(|cap| cap.take_bytes().try_into().ok()).unwrap_or(usize::MAX);
        let open = Self(Arc::new(Engine {
            take_jobs: cap.and_then(|cap| cap.take_jobs().try_into().ok()).unwrap_or(usize::MAX),
            take_bytes: take_bytes.min(config.size_limits.commit_bytes),
            caller: Caller { durability: config.storage.durability, ..Caller::default() },
            database,
            clock,
            size_limits: config.size_limits,
            propagate_outcomes: propagation::propagate_slice,
        }));
        open.in_memory(|_, state| state.timers.hold(config.read_only));
        if let Err(error) = living_sessions().and_then(|alive| open.start(&alive)) {
            // Halted, so that the close does not hand running jobs their attempt back.
            open.database.lock().halt(error.clone());
            // It can only repeat that error.
            let _ = open.close();
            return Err(error);
        }
        trace!(
            INFO,
            path = &*path.to_string_lossy(),
            seconds = began.elapsed().as_secs_f64(),
            "opened the store"
        );
        Ok(open)
    }

    fn start(&self, alive: &[SessionId]) -> Result<()> {
        import::recover(self)?;
        sessions::recover(self, alive)?;
        // On a full disk the store must still open, and its timer thread goes on trying.
        self.propagate_all(&mut self.database.lock(), None)
            .map(drop)
            .or_else(|error| if error.is_disk_full() { Ok(()) } else { Err(error) })?;
        if let Clock::Manual(clock) = &self.clock {
            clock.add_listener(Arc::downgrade(&self.0) as Weak<dyn ClockListener>);
        }
        let engine = self.0.clone();
        self.database.spawn("sledq-timers", move || timer_thread::run(&engine))
    }

    /// Syncs and lets go of the store. A second call does nothing.
    pub fn close(&self) -> Result<()> {
        // Under one guard, so that no job is claimed between the release and the halt.
        let mut guard = self.database.lock();
        let released = self.release_all_claims(&mut guard).and_then(|()| self.store_history(&mut guard));
        guard.halt(released.err().unwrap_or(Error::StoreClosed));
        drop(guard);
        self.database.close()
    }

    /// A full disk must not fail a close for this.
    fn store_history(&self, guard: &mut EngineGuard) -> Result<()> {
        guard.live()?.state.events.activity.begin_storing();
        loop {
            match self.step_once(
                guard.live()?,
                &Now::new(&self.clock),
                &Fetched::default(),
                false,
                history::store_next,
            ) {
                Ok(false) => {}
                Err(error) if !error.is_shortage() => return Err(error),
                _ => return Ok(()),
            }
        }
    }

    /// A close is no crash, so it costs the running jobs no attempt, unless their lease has run out, or they
    /// are messages that a consumer never finished with. Those of sessions go on, under the next owner.
    fn release_all_claims(&self, guard: &mut EngineGuard) -> Result<()> {
        guard.live()?.storage.allow_blocking_reads();
        let ids: Vec<_> = guard.live()?.state.queues.iter().map(|queue| queue.id).collect();
        for id in ids {
            let mut from = Key::MIN;
            let fate = |edit: &mut QueueEdit, job, record: &Record| {
                let leases = &edit.queue.leases;
                let end = if leases.is_in_hand(job) {
                    Settlement::Lost { crashed: true }
                } else {
                    Settlement::Release
                };
                (record.details.holder.is_none() || leases.has_lapsed(job, edit.now.tick())).then_some(end)
            };
            let mut release = |step: &mut StepContext| settle_running(step, id, &mut from, fate);
            // Neither memory nor a cap has room for one checkpoint of all the jobs.
            while !self.step_once(
                guard.live_for_closing()?,
                &Now::new(&self.clock),
                &Fetched::default(),
                false,
                &mut release,
            )? {}
        }
        Ok(())
    }
}

impl Deref for OpenEngine {
    type Target = Engine;

    #[inline]
    fn deref(&self) -> &Engine {
        &self.0
    }
}

impl Drop for OpenEngine {
    fn drop(&mut self) {
        if self.database.is_inherited() {
            // Its destructors would unlock and sync the parent's files.
            std::mem::forget(self.0.clone());
        }
        if let Err(error) = self.close() {
            error.report("closing the store");
        }
    }
}

fn load_state(trees: &mut Trees, now: &Now) -> Result<EngineState> {
    let mut state = EngineState { flows: load_flows(trees)?, ..EngineState::default() };
    let mut shapes = LoadedShapes::new();
    trees.for_each(QUEUES, |trees, key, value| {
        let mut queue = QueueState::new(QueueId(key.rank as u32), decode_json(trees, &value.head)?);
        queue.settings.check_known()?;
        queue.expiries.has_own = trees.counters(queue.id.space())[usize::from(HAS_OWN_EXPIRIES)] > 0;
        queue.expiries.start_over(queue.settings.expire_after.is_some());
        queue.kept_places = load_kept_places(trees, queue.id)?;
        queue.groups = load_groups(trees, &queue, now)?.map(Box::new);
        queue.schedules = load_schedules(trees, queue.id, now)?;
        queue.shapes = load_shapes(trees, queue.id, &mut shapes)?;
        state.queues.insert(queue);
        Ok::<_, Error>(())
    })?;
    Ok(state)
}
