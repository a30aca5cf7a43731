//! Where a store gets the time.

use std::cell::{Cell, OnceCell};
use std::fmt;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;

use super::instants::{Tick, Timestamp};

/// A clock that moves only when told to, for testing delays, leases and schedules without sleeping.
///
/// Clones share one time. A timeout ends when either this clock or real time has run its length,
/// so a test cannot hang on one.
///
/// ```
/// use sledq::{JobOptions, ManualClock, Store};
/// use std::time::{Duration, SystemTime};
/// # let dir = tempfile::tempdir()?; let path = dir.path();
///
/// let clock = ManualClock::new(SystemTime::UNIX_EPOCH);
/// let queue = Store::options().clock(clock.clone()).open(path)?.queue::<u32>("later")?;
/// let hour = Duration::from_secs(3600);
/// queue.push_with(&7, JobOptions::new().delay(hour))?;
/// assert_eq!(queue.try_pop()?, None);
/// clock.advance(hour);
/// assert_eq!(queue.try_pop()?, Some(7));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct ManualClock(Arc<Mutex<Manual>>);

struct Manual {
    wall: Timestamp,
    tick: Tick,
    listeners: Vec<Weak<dyn ClockListener>>,
}

/// Is told when a manual clock has moved.
pub(crate) trait ClockListener: Send + Sync {
    fn clock_moved(&self);
}

impl ManualClock {
    /// A clock that stands at `start`.
    pub fn new(start: SystemTime) -> Self {
        Self(Arc::new(Mutex::new(Manual {
            wall: start.into(),
            tick: Tick::default(),
            listeners: Vec::new(),
        })))
    }

    /// The time on the wall clock.
    pub fn now(&self) -> SystemTime {
        self.0.lock().wall.into()
    }

    /// Lets time pass. Schedules that fall due have fired when this returns.
    pub fn advance(&self, duration: Duration) {
        self.change(|clock| {
            clock.wall = clock.wall.plus(duration);
            clock.tick = clock.tick.plus(duration);
        });
    }

    /// Moves the wall clock alone, as an operator or a time server does. Leases do not notice.
    pub fn set(&self, time: SystemTime) {
        self.change(|clock| clock.wall = time.into());
    }

    fn change(&self, change: impl FnOnce(&mut Manual)) {
        let listeners: Vec<_> = {
            let mut clock = self.0.lock();
            change(&mut clock);
            clock.listeners.iter().filter_map(Weak::upgrade).collect()
        };
        listeners.iter().for_each(|listener| listener.clock_moved());
    }

    pub(crate) fn add_listener(&self, listener: Weak<dyn ClockListener>) {
        let mut clock = self.0.lock();
        clock.listeners.retain(|listener| listener.strong_count() > 0);
        clock.listeners.push(listener);
    }
}

impl fmt::Debug for ManualClock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ManualClock").field(&self.now()).finish()
    }
}

#[derive(Clone)]
pub(crate) enum Clock {
    System {
        started: Instant,
    },
    /// The system's, with how many nanoseconds the server's is ahead of it.
    #[cfg(feature = "postgres")]
    Server {
        started: Instant,
        lead: Arc<std::sync::atomic::AtomicI64>,
    },
    Manual(ManualClock),
}

impl Clock {
    pub fn new(manual: Option<ManualClock>) -> Self {
        manual.map_or_else(|| Self::System { started: Instant::now() }, Self::Manual)
    }

    #[inline(never)]
    pub fn wall(&self) -> Timestamp {
        match self {
            Self::System { .. } => Timestamp::now(),
            #[cfg(feature = "postgres")]
            Self::Server { lead, .. } => Timestamp(
                Timestamp::from(SystemTime::now())
                    .0
                    .saturating_add(lead.load(std::sync::atomic::Ordering::Relaxed)),
            ),
            Self::Manual(clock) => clock.0.lock().wall,
        }
    }

    pub fn tick(&self) -> Tick {
        match self {
            Self::System { started } => Tick::default().plus(started.elapsed()),
            #[cfg(feature = "postgres")]
            Self::Server { started, .. } => Tick::default().plus(started.elapsed()),
            Self::Manual(clock) => clock.0.lock().tick,
        }
    }
}

#[cfg(feature = "postgres")]
impl Clock {
    pub fn of_server() -> Self {
        Self::Server { started: Instant::now(), lead: Arc::default() }
    }

    /// The server said `theirs` when asked at `ours`. This errs ahead, so that nothing it has done seems yet to come.
    pub fn agree(&self, ours: Timestamp, theirs: Timestamp) {
        if let Self::Server { lead, .. } = self {
            lead.store(theirs.0.saturating_sub(ours.0), std::sync::atomic::Ordering::Relaxed);
        }
    }
}

/// The end of a timeout, on the store's clock and in real time.
#[derive(Clone, Copy)]
pub(crate) struct Deadline {
    pub tick: Tick,
    pub real: Option<Instant>,
}

impl Deadline {
    pub fn after(timeout: Duration, clock: &Clock) -> Self {
        Self { tick: clock.tick().plus(timeout), real: Instant::now().checked_add(timeout) }
    }

    pub fn has_come(&self, now: Tick) -> bool {
        self.tick <= now || self.real.is_some_and(|real| real <= Instant::now())
    }
}

/// The time of one commit. Each clock is read once, and only if it is needed.
pub(crate) struct Now<'a> {
    clock: &'a Clock,
    wall: Cell<Option<Timestamp>>,
    tick: OnceCell<Tick>,
}

impl<'a> Now<'a> {
    #[inline(always)]
    pub fn new(clock: &'a Clock) -> Self {
        Self { clock, wall: Cell::new(None), tick: OnceCell::new() }
    }

    #[inline]
    pub fn wall(&self) -> Timestamp {
        self.wall.get().unwrap_or_else(|| self.read_wall())
    }

    #[inline(never)]
    fn read_wall(&self) -> Timestamp {
        let wall = if let Clock::System { .. } = self.clock { Timestamp::now() } else { self.clock.wall() };
        self.wall.set(Some(wall));
        wall
    }

    pub fn tick(&self) -> Tick {
        *self.tick.get_or_init(|| self.clock.tick())
    }
}
