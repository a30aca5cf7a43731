//! What the engine keeps in memory for one queue.

use super::activity::QueueActivity;
use super::alarm::Alarm;
use super::expiries::Expiries;
use super::groups::Groups;
use super::kept_places::KeptPlaces;
use super::layout::TreeKind;
use super::leases::Leases;
use super::schedules::Schedules;
use super::shapes::Shapes;
use super::shortlist::Shortlist;
use super::sweeps::Sweeps;
use super::waiters::Waiters;
use crate::model::{
    Cap, ChannelSide, Counts, Encoding, JobId, QueueId, QueueInfo, QueueSettings, Record, Room, SessionId,
    ShapeNo, Tick, Timestamp, WhenFull, lesser,
};
use crate::storage::Trees;

pub(crate) struct QueueState {
    pub id: QueueId,
    pub settings: QueueSettings,
    pub bound: Option<usize>,
    /// Those who closed it, with `None` for the owner. It is open again once they have all left.
    pub closers: Vec<Option<SessionId>>,
    pub stopped: bool,
    pub leases: Leases,
    /// `None` until a job names a group or a group limit is set.
    pub groups: Option<Box<Groups>>,
    pub expiries: Expiries,
    pub kept_places: KeptPlaces,
    /// For its ready tree and its scheduled tree, from the first drop that needs one.
    pub shortlists: [Option<Box<Shortlist>>; 2],
    pub schedules: Schedules,
    pub shapes: Shapes,
    /// Counts the payloads that were replaced, so that a pop notices if it has decoded one that is gone.
    pub replacements: u32,
    /// Whether a call is migrating it now.
    pub is_migrating: bool,
    /// Whether an unfinished import has made it. Its jobs may yet be undone, so none starts.
    pub is_importing: bool,
    /// The block of ids that it last listed itself under in the id index.
    pub last_id_block: Option<i64>,
    /// Kept only while the queue has a least interval.
    pub last_start: Option<Tick>,
    pub senders: usize,
    pub receivers: usize,
    pub waiters: Waiters,
    pub sweeps: Sweeps,
    /// False if neither its settings nor its schedules can start a timer, which spares most
    /// commits the search for one.
    pub may_have_timers: bool,
    /// Its entry in the timer queue.
    pub timer_at: Option<Timestamp>,
    pub activity: Option<Box<QueueActivity>>,
}

impl QueueState {
    pub fn new(id: QueueId, settings: QueueSettings) -> Self {
        Self {
            id,
            settings,
            bound: None,
            closers: Vec::new(),
            stopped: false,
            leases: Leases::default(),
            groups: None,
            expiries: Expiries::default(),
            kept_places: KeptPlaces::default(),
            shortlists: [None, None],
            schedules: Schedules::default(),
            shapes: Shapes::default(),
            replacements: 0,
            is_migrating: false,
            is_importing: false,
            last_id_block: None,
            last_start: None,
            senders: 0,
            receivers: 0,
            waiters: Waiters::default(),
            sweeps: Sweeps::default(),
            may_have_timers: true,
            timer_at: None,
            activity: None,
        }
    }

    /// For when its activity has been stored. It may stay idle from now on, so it gives back what it can.
    pub fn rest(&mut self) {
        self.activity = None;
        self.leases.shrink_if_empty();
    }

    pub fn name(&self) -> String {
        self.settings.name.to_string()
    }

    #[inline]
    pub fn is_closed(&self) -> bool {
        !self.closers.is_empty()
    }

    pub fn close(&mut self, closer: Option<SessionId>) {
        if !self.closers.contains(&closer) {
            self.closers.push(closer);
        }
    }

    pub fn ends(&mut self, side: ChannelSide) -> &mut usize {
        if side == ChannelSide::Sender { &mut self.senders } else { &mut self.receivers }
    }

    /// Whether a taker is to give up, once it has found no job.
    pub fn gives_no_more(&self, trees: &Trees, as_receiver: bool) -> bool {
        (self.is_closed() || as_receiver && self.senders == 0) && self.is_finished(trees)
    }

    pub fn info(&self) -> QueueInfo {
        QueueInfo::of(self.id, &self.settings)
    }

    #[inline(always)]
    pub fn encoding(&self, shape: ShapeNo) -> Encoding {
        self.shapes.encoding(shape, &self.settings)
    }

    /// The attempts that the job with this record is allowed.
    #[inline]
    pub fn max_attempts(&self, record: &Record) -> u32 {
        record.details.max_attempts.unwrap_or(self.settings.max_attempts)
    }

    #[inline(always)]
    pub fn count(&self, trees: &Trees, kind: TreeKind) -> u64 {
        trees.len(self.id.tree(kind))
    }

    pub fn counts(&self, trees: &Trees) -> Counts {
        Counts::from_fn(|state| TreeKind::holding(state).iter().map(|&kind| self.count(trees, kind)).sum())
    }

    /// Ready plus scheduled: what a bound limits.
    pub fn len(&self, trees: &Trees) -> usize {
        (self.count(trees, TreeKind::Ready) + self.count(trees, TreeKind::Scheduled))
            .try_into()
            .unwrap_or(usize::MAX)
    }

    /// A message in hand does not count, since it cannot come back while its process lives.
    pub fn is_finished(&self, trees: &Trees) -> bool {
        self.len(trees) == 0
            && self.count(trees, TreeKind::Running) + self.count(trees, TreeKind::Waiting)
                == self.leases.messages_in_hand()
    }

    /// Whether no taker will ever get a job again.
    pub fn has_ended(&self, trees: &Trees) -> bool {
        self.stopped || self.is_closed() && self.is_finished(trees)
    }

    pub fn has_unstarted_jobs(&self, trees: &Trees) -> bool {
        self.len(trees) > 0 || self.count(trees, TreeKind::Waiting) > 0
    }

    /// Of the ready and scheduled jobs: what `max_bytes` limits.
    pub fn bytes(&self, trees: &Trees) -> u64 {
        trees.bytes(self.id.tree(TreeKind::Ready)) + trees.bytes(self.id.tree(TreeKind::Scheduled))
    }

    /// Whether anything can leave it without room.
    #[inline(always)]
    pub fn is_capped(&self, trees: &Trees) -> bool {
        self.bound.is_some() | self.settings.max_bytes.is_some() | trees.disk_cap().is_some()
    }

    /// What keeps it from taking that much now, while `jobs_in_line` of other pushers come first.
    pub fn cap_in_the_way(&self, trees: &Trees, wanted: Room, jobs_in_line: usize) -> Option<Cap> {
        let jobs = || self.len(trees).saturating_add(wanted.jobs).saturating_add(jobs_in_line);
        let bound = self.bound.filter(|&max| wanted.jobs > 0 && jobs() > max).map(Cap::Jobs);
        // The line does not add up its bytes, so under such a cap nobody passes it.
        let is_over = |max| jobs_in_line > 0 || self.bytes(trees).saturating_add(wanted.bytes) > max;
        let max_bytes =
            || self.settings.max_bytes.filter(|&max| wanted.bytes > 0 && is_over(max)).map(Cap::Bytes);
        let disk =
            || trees.disk_cap().filter(|_| jobs_in_line > 0 || trees.excess_over_cap(wanted.disk_bytes) > 0);
        bound.or_else(max_bytes).or_else(|| disk().map(|cap| Cap::Disk(cap.bytes())))
    }

    /// A limit that is less than that much, so that waiting would never help.
    pub fn cap_below(&self, trees: &Trees, wanted: Room) -> Option<Cap> {
        let on_disk = trees.disk_cap().map(|cap| cap.push_bytes());
        (self.bound.filter(|&max| wanted.jobs > max).map(Cap::Jobs))
            .or(self.settings.max_bytes.filter(|&max| wanted.bytes > max).map(Cap::Bytes))
            .or(on_disk.filter(|&max| wanted.disk_bytes > max).map(Cap::Disk))
    }

    /// Whether a push of that much would not have to wait.
    #[inline]
    pub fn has_room(&self, trees: &Trees, wanted: Room, jobs_in_line: usize) -> bool {
        self.settings.when_full == WhenFull::DropOldest
            || self.cap_in_the_way(trees, wanted, jobs_in_line).is_none()
    }

    /// Wakes the first in line, if there is room for all of its jobs.
    #[inline]
    pub fn wake_first_pusher(&self, trees: &Trees) {
        if let Some(first) = self.waiters.line.first().filter(|first| self.has_room(trees, first.room, 0)) {
            first.waiter.wake();
        }
    }

    /// Whether the jobs of this group keep their places, by the queue's limits or the group's.
    pub fn is_ordered(&self, group: &str) -> bool {
        self.settings.limits.is_ordered()
            || self.groups.as_ref().is_some_and(|groups| groups.limits_of(group).is_ordered())
    }

    pub fn held_up_by(&self) -> Option<JobId> {
        self.kept_places.failed().find(|(_, group)| self.is_ordered(group)).map(|(id, _)| id)
    }

    /// How many jobs may start together, once one may. Groups and a least interval decide job by job.
    #[inline(always)]
    pub fn longest_row(&self) -> usize {
        let limits = &self.settings.limits;
        if self.groups.is_some() || limits.min_interval.is_some() {
            return 1;
        }
        limits.max_running.map_or(usize::MAX, |max| (max as usize).saturating_sub(self.leases.len()).max(1))
    }

    /// When the queue's own least interval lets the next job start.
    #[inline]
    pub fn next_start(&self) -> Option<Tick> {
        Some(self.last_start?.plus(self.settings.limits.min_interval?))
    }

    /// The alarm for a taker that is about to sleep. Commits wake it only for an earlier one.
    pub fn set_taker_alarm(&mut self, trees: &Trees) -> Alarm {
        self.waiters.alarm = self.alarm(trees);
        self.waiters.alarm
    }

    /// The next moment at which time alone could give a taker a job. The taker must first have
    /// applied all that is due, or this would be in the past and it would never sleep.
    pub fn alarm(&self, trees: &Trees) -> Alarm {
        let due = trees.first(self.id.tree(TreeKind::Scheduled)).map(|key| Timestamp(key.rank));
        let groups = self.groups.as_ref().map(|groups| groups.alarm()).unwrap_or_default();
        groups.or_sooner(Alarm {
            wall: due,
            tick: lesser(self.leases.next_expiry().map(|(tick, _)| tick), self.next_start()),
        })
    }
}
