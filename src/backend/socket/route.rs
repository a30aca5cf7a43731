//! Keeping a link to whoever owns the store.

use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use crossbeam_channel::Sender;
use parking_lot::{Condvar, Mutex, MutexGuard};

use super::connection::GREETING_TIMEOUT;
use super::finder::{self, Found, Term};
use super::link::{Link, Notices};
use super::presence::{Part, Presence};
use super::protocol::{Control, Hello, LinkNo, Notice};
use crate::engine::runtime::events::Events;
use crate::model::{
    Clock, Error, Ledger, Notification, OpenMode, Probed, Result, SessionId, Sharing, SizeLimits,
    StoreConfig, Topic, unique_number,
};
use crate::waiting::Probe;

/// How long an open of a shared store waits for an owner that has no socket yet.
const OPENING_WAIT: Duration = Duration::from_secs(10);
/// How long a call waits for the next owner, by default and at least.
const OWNER_WAIT: Duration = Duration::from_secs(30);
const MIN_OWNER_WAIT: Duration = Duration::from_secs(1);
/// A lock cannot be awaited together with a socket that may yet appear, so both are tried this often, at
/// first and in the end.
const FIRST_PAUSE: Duration = Duration::from_millis(2);
const LAST_PAUSE: Duration = Duration::from_millis(100);

pub struct Route {
    pub path: PathBuf,
    pub config: StoreConfig,
    pub clock: Clock,
    pub state: Mutex<RouteState>,
    changed: Condvar,
    pub notifications: Sender<Notification>,
}

#[derive(Default)]
pub struct RouteState {
    pub link: Option<Arc<Link>>,
    pub ledger: Ledger,
    /// Rises with each change that no call will carry, since there is no link.
    pub untold: u64,
    /// The calls that have outlasted their time limit, and that the owner has not answered yet. While there are
    /// any, no other call with a limit is sent, so that none is left in doubt without need.
    pub overdue: usize,
    /// When a call first outlasted its limit, if no link has been made since.
    pub silent_since: Option<Instant>,
    pub events: Events,
    /// The lower of this process's and the last owner's.
    pub limits: SizeLimits,
    /// `None` before the first owner, and where the file cannot be made.
    presence: Option<Presence>,
    last_link: LinkNo,
    /// Why there is no link.
    obstacle: Option<Error>,
    /// What every call gets from now on.
    pub end: Option<Error>,
}

/// What the link's thread holds.
#[derive(Default)]
pub struct Keeper {
    term: Option<Term>,
    notices: Option<Notices>,
}

impl Route {
    pub fn new(path: PathBuf, config: &StoreConfig, notifications: Sender<Notification>) -> Arc<Self> {
        let clock = Clock::new(config.clock.clone());
        Arc::new(Self {
            path,
            config: config.clone(),
            clock,
            state: Mutex::default(),
            changed: Condvar::new(),
            notifications,
        })
    }

    pub fn owner_wait(&self) -> Duration {
        self.config.owner_wait.map_or(OWNER_WAIT, |wait| wait.max(MIN_OWNER_WAIT))
    }

    /// Makes the first link. Each new owner gets the whole wait, since others may be taking their turns first.
    pub fn open(self: &Arc<Self>) -> Result<Keeper> {
        let may_own_later = matches!(self.config.sharing(), Sharing::WhenFree | Sharing::AsGuest);
        let wait =
            self.config.owner_wait.unwrap_or(if may_own_later { OPENING_WAIT } else { Duration::ZERO });
        let (mut keeper, mut since, mut owner, mut pause) =
            (Keeper::default(), Instant::now(), None, FIRST_PAUSE);
        loop {
            match self.try_to_link(&mut keeper, &self.config) {
                Ok(()) => return Ok(keeper),
                // It met an owner that was leaving.
                Err(Error::StoreClosed) => {}
                Err(Error::Locked { pid, .. }) if owner.replace(pid).is_some_and(|last| last != pid) => {
                    since = Instant::now()
                }
                Err(Error::Locked { .. } | Error::Unreachable { .. }) if since.elapsed() < wait => {}
                Err(error) => return Err(error),
            }
            std::thread::sleep(next_pause(&mut pause));
        }
    }

    /// The link's thread. It returns what closing the store gave, if this process owned it in the end.
    pub fn keep(self: &Arc<Self>, mut keeper: Keeper) -> Result<()> {
        let mut config = self.config.clone();
        config.storage.mode = OpenMode::Existing;
        loop {
            keeper.notices.take().into_iter().flatten().for_each(|notice| self.hear(notice));
            let mut state = self.state.lock();
            state.link.take().into_iter().for_each(|link| link.cut());
            if state.end.is_none() {
                // How many fall between two owners is not known.
                state.events.miss(1);
            }
            self.changed.notify_all();
            self.notify(Notification::All);

            let mut pause = FIRST_PAUSE;
            while state.link.is_none() && keeper.notices.is_none() {
                if state.end.is_some() {
                    state.events = Events::default();
                    drop(state);
                    return keeper.term.map_or(Ok(()), |term| term.owner.close());
                }
                match MutexGuard::unlocked(&mut state, || self.try_to_link(&mut keeper, &config)) {
                    Ok(()) => {}
                    Err(error) if may_pass(&error) => {
                        state.obstacle = Some(error);
                        self.changed.wait_for(&mut state, next_pause(&mut pause));
                    }
                    Err(error) => {
                        state.end.get_or_insert(error);
                        self.changed.notify_all();
                    }
                }
            }
        }
    }

    fn try_to_link(self: &Arc<Self>, keeper: &mut Keeper, config: &StoreConfig) -> Result<()> {
        drop(keeper.term.take_if(|term| term.is_over.load(Relaxed)));
        // Queue numbers and claims would mean something else in another store.
        if keeper.term.is_none()
            && self.state.lock().presence.as_ref().is_some_and(|presence| !presence.is_in_place())
        {
            return Err(Error::StoreGone { path: self.path.clone() });
        }
        let this = Arc::downgrade(self);
        let on_step_down = move || {
            Weak::upgrade(&this)
                .and_then(|this| this.state.lock().link.clone())
                .into_iter()
                .for_each(|link| link.cut())
        };
        let found = keeper
            .term
            .take()
            .map_or_else(|| finder::find(&self.path, config, on_step_down), |term| Ok(Found::Here(term)))?;

        let mut state = self.state.lock();
        if state.presence.is_none() && !matches!(found, Found::Here(Term { is_scratch: true, .. })) {
            match Part::Session.take(&self.path) {
                // An owner can do without, until it hands the store over.
                Err(error) if error.is_disk_full() && matches!(found, Found::Here(_)) => {}
                presence => state.presence = Some(presence?),
            }
        }
        state.last_link += 1;
        let (untold, hello) = (
            state.untold,
            Hello {
                session: state
                    .presence
                    .as_ref()
                    .map_or_else(|| SessionId::of_number(unique_number()), |presence| presence.id),
                link: state.last_link,
                read_only: config.read_only,
                wants_events: state.events.has_listeners(),
                snapshot: state.ledger.snapshot(self.clock.tick()),
            },
        );
        let (link, notices) = MutexGuard::unlocked(&mut state, || match found {
            Found::Here(term) => Link::here(&keeper.term.insert(term).owner.host, &hello),
            Found::There(connection) => Link::there(&self.path, *connection, hello),
        })?;
        let has_stepped_down = keeper.term.as_ref().is_some_and(|term| term.is_over.load(Relaxed));
        if state.end.is_some() {
            // A close that came meanwhile had no link to say it on.
            MutexGuard::unlocked(&mut state, || link.tell(&Control::Goodbye));
        }
        if state.end.is_some() || state.untold != untold || has_stepped_down {
            link.cut();
            return Err(Error::StoreClosed);
        }
        let (ours, theirs) = (config.size_limits, link.limits);
        state.limits = SizeLimits {
            payload_bytes: ours.payload_bytes.min(theirs.payload_bytes),
            commit_bytes: ours.commit_bytes.min(theirs.commit_bytes),
        };
        (state.link, state.obstacle, keeper.notices) = (Some(Arc::new(link)), None, Some(notices));
        state.silent_since = None;
        self.changed.notify_all();
        Ok(())
    }

    fn hear(&self, notice: Notice) {
        match notice {
            Notice::Holds(topic) => self.notify(Notification::Holds(topic)),
            Notice::Event(event) => {
                let events = &mut self.state.lock().events;
                events.post(|| event);
                events.publish();
            }
            Notice::Missed(events) => self.state.lock().events.miss(events),
        }
    }

    #[cfg(feature = "tracing")]
    pub fn has_owner_elsewhere(&self) -> bool {
        self.state
            .lock()
            .link
            .as_ref()
            .is_some_and(|link| matches!(link.end, super::link::FarEnd::There { .. }))
    }

    pub fn notify(&self, notification: Notification) {
        // Nobody waits once the store is closed.
        let _ = self.notifications.send(notification);
    }

    /// The link, or `None` if none comes in time.
    pub fn wait_for_link(
        &self,
        state: &mut MutexGuard<RouteState>,
        patience: Duration,
    ) -> Result<Option<Arc<Link>>> {
        if state.link.is_none() {
            self.changed.wait_while_for(state, |state| state.link.is_none() && state.end.is_none(), patience);
        }
        state.end.clone().map_or_else(|| Ok(state.link.clone()), Err)
    }

    /// Returns false if calls are still overdue at `cutoff`.
    pub fn wait_for_overdue(&self, state: &mut MutexGuard<RouteState>, cutoff: Instant) -> bool {
        let is_silent = |state: &mut RouteState| state.overdue > 0 && state.end.is_none();
        self.changed.wait_while_until(state, is_silent, cutoff);
        !is_silent(state)
    }

    /// For once an overdue call has been answered. Its answer is thrown away, so the link is made anew: the owner
    /// then frees the jobs that the ledger lacks, and hears of what could not be told.
    pub fn end_overdue(&self, link: &Arc<Link>) {
        self.drop_link(link);
        self.state.lock().overdue -= 1;
        self.changed.notify_all();
    }

    /// For a caller that has found the link broken.
    pub fn drop_link(&self, link: &Arc<Link>) {
        self.state.lock().link.take_if(|current| Arc::ptr_eq(current, link));
        link.cut();
    }

    /// Starts a new session, so that the next owner frees the jobs of the old one. A call that has failed
    /// could otherwise leave its job running for good.
    pub fn give_up(&self, state: &mut RouteState) -> Error {
        if state.presence.as_ref().is_some_and(Presence::is_in_place)
            && let Ok(presence) = Part::Session.take(&self.path)
        {
            state.presence = Some(presence);
        }
        state.ledger.claims.clear();
        state.untold += 1;
        state.link.take().into_iter().for_each(|link| link.cut());
        let reason = match state.obstacle.clone() {
            Some(Error::Unreachable { reason, .. }) => reason,
            Some(Error::Locked { pid, .. }) => {
                let owner = pid.map_or("the next".to_owned(), |pid| format!("process {pid}"));
                format!(
                    "{owner} has no control socket; have it open the store with `shared(true)` or `control_socket(true)`"
                )
            }
            Some(Error::StoreClosed) | None => {
                "it has left, and no other has taken its place; try again".to_owned()
            }
            Some(other) => other.to_string(),
        };
        Error::unreachable(&self.path, reason)
    }

    /// Ends the session, and has the link's thread return.
    pub fn close(&self) {
        let mut state = self.state.lock();
        // An owner that is about to come can give this session's jobs their attempts back.
        if state.link.is_none() && state.end.is_none() && !state.ledger.claims.is_empty() {
            drop(self.wait_for_link(&mut state, MIN_OWNER_WAIT));
        }
        state.end = Some(Error::StoreClosed);
        self.changed.notify_all();
        if let Some(link) = state.link.clone() {
            MutexGuard::unlocked(&mut state, || link.tell(&Control::Goodbye));
            self.changed.wait_while_for(&mut state, |state| state.link.is_some(), GREETING_TIMEOUT);
            link.cut();
        }
    }

    pub fn leave(&self) {
        self.state.lock().presence = None;
    }
}

/// Whether it is worth looking for an owner again.
fn may_pass(error: &Error) -> bool {
    matches!(
        error,
        Error::StoreClosed
            | Error::Locked { .. }
            | Error::Unreachable { .. }
            | Error::Io { .. }
            | Error::DiskFull { .. }
            | Error::Unsupported { .. }
    )
}

/// A random part of it, so that processes do not move in step.
fn next_pause(pause: &mut Duration) -> Duration {
    std::mem::replace(pause, LAST_PAUSE.min(*pause * 2)).mul_f64(0.5 + fastrand::f64() / 2.0)
}

impl Probe for Route {
    fn probe(&self, topic: Topic, _: &Sender<Notification>) -> Probed {
        let state = self.state.lock();
        let is_stopped = state.ledger.has_stopped(topic);
        // Without a link, the waiter's own call waits for one.
        let Some(link) = state.link.clone().filter(|_| !is_stopped) else { return Probed::Holds };
        drop(state);
        link.tell(&Control::Watch(topic));
        Probed::NotYet(None)
    }

    fn forget(&self, topic: Topic) {
        let link = self.state.lock().link.clone();
        link.into_iter().for_each(|link| link.tell(&Control::Unwatch(topic)));
    }
}
