//! The sessions of a store that this process owns.
//!
//! A session without a link is *absent*: it keeps its jobs, and may come back. It ends with a goodbye, or
//! once its process is seen to be dead.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use rustc_hash::FxHashMap;

use super::attachment::{Attachment, Gate, Notices};
use super::presence::Part;
use super::protocol::{Hello, LinkNo};
use crate::backend::local::Local;
use crate::calls::check_sources;
use crate::engine::jobs::sessions;
use crate::model::{Caller, Error, Result, SessionId};

/// A lock cannot be awaited together with other things, so absent sessions are looked at this often, at
/// first and in the end.
const FIRST_LOOK: Duration = Duration::from_millis(2);
const LAST_LOOK: Duration = Duration::from_millis(250);
/// How long channels count on the ends of sessions that have not come back since the last owner.
const STAND_IN_TIME: Duration = Duration::from_secs(10);

/// How long sessions wait for the others to come back, so that no call slips past a bound or a close that
/// one of those has yet to repeat. One that is suspended must not hold them up for long.
const REUNION_TIME: Duration = Duration::from_secs(1);

pub struct Host {
    pub local: Local,
    roll: Mutex<Roll>,
    changed: Condvar,
    opened: Instant,
    /// The owner opened the store only to read it.
    is_read_only: bool,
}

#[derive(Default)]
struct Roll {
    sessions: FxHashMap<SessionId, Session>,
    is_watching: bool,
    is_closed: bool,
}

#[derive(Default)]
struct Session {
    gate: Arc<Gate>,
    attachment: Option<Arc<Attachment>>,
    /// It was alive at the open, and has had no link to this owner.
    is_expected: bool,
}

impl Host {
    pub fn new(local: Local, living: &[SessionId], is_read_only: bool) -> Arc<Self> {
        let sessions =
            living.iter().map(|&id| (id, Session { is_expected: true, ..Session::default() })).collect();
        let roll = Mutex::new(Roll { sessions, ..Roll::default() });
        let host =
            Arc::new(Self { local, roll, changed: Condvar::new(), opened: Instant::now(), is_read_only });
        if !living.is_empty() {
            host.watch_the_absent(&mut host.roll.lock());
        }
        host
    }

    pub fn attach(self: &Arc<Self>, hello: &Hello) -> Result<(Arc<Attachment>, Notices)> {
        hello.snapshot.pools.iter().try_for_each(|pool| check_sources(&pool.sources))?;
        let gate = self.roll.lock().sessions.entry(hello.session).or_default().gate.clone();
        let mut newest = gate.write();
        if hello.link <= *newest {
            return Err(Error::StoreClosed);
        }
        *newest = hello.link;
        let caller = Caller { session: Some(hello.session), read_only: hello.read_only, ..Caller::default() };
        let (attachment, notices) =
            Attachment::new(hello.session, hello.link, self.local.acting_for(caller), gate.clone());
        if hello.wants_events {
            attachment.send_events();
        }
        let attached = sessions::attach(self.local.engine(), hello.session, &hello.snapshot);

        let mut roll = self.roll.lock();
        let session = Session {
            gate: gate.clone(),
            attachment: attached.is_ok().then(|| attachment.clone()),
            is_expected: false,
        };
        roll.sessions
            .insert(hello.session, session)
            .and_then(|old| old.attachment)
            .into_iter()
            .for_each(|old| old.end());
        if attached.is_err() {
            self.watch_the_absent(&mut roll);
        }
        self.end_stand_ins(&roll);
        self.hold_timers_unless_written(&roll);
        drop(newest);
        self.changed.notify_all();
        let is_incomplete = |roll: &mut Roll| roll.sessions.values().any(|session| session.is_expected);
        self.changed.wait_while_until(&mut roll, is_incomplete, self.opened + REUNION_TIME);
        attached.map(|()| (attachment, notices))
    }

    pub fn attachment(&self, session: SessionId, link: LinkNo) -> Result<Arc<Attachment>> {
        let attachment =
            self.roll.lock().sessions.get(&session).and_then(|session| session.attachment.clone());
        attachment.filter(|attachment| attachment.link == link).ok_or(Error::StoreClosed)
    }

    /// For a link that has broken.
    pub fn detach(self: &Arc<Self>, attachment: &Attachment) {
        attachment.end();
        let mut roll = self.roll.lock();
        let session = roll.sessions.get_mut(&attachment.session);
        if session
            .and_then(|session| session.attachment.take_if(|current| current.link == attachment.link))
            .is_some()
        {
            self.watch_the_absent(&mut roll);
        }
    }

    pub fn end(&self, session: SessionId, has_died: bool) -> Result<()> {
        let Some(gate) = self.roll.lock().sessions.get(&session).map(|session| session.gate.clone()) else {
            return Ok(());
        };
        *gate.write() = LinkNo::MAX;
        let engine = self.local.engine();
        // A client's close syncs, as an owner's does.
        let ended = sessions::end(engine, session, has_died).and_then(|()| engine.database.sync_commits());
        let mut roll = self.roll.lock();
        roll.sessions.remove(&session);
        self.hold_timers_unless_written(&roll);
        drop(roll);
        self.changed.notify_all();
        ended
    }

    /// The sessions go on, under the next owner.
    pub fn close(&self) -> Result<()> {
        let mut roll = self.roll.lock();
        roll.is_closed = true;
        let sessions = std::mem::take(&mut roll.sessions);
        self.changed.notify_all();
        drop(roll);
        let closed = self.local.close();
        sessions
            .into_values()
            .filter_map(|session| session.attachment)
            .for_each(|attachment| attachment.end());
        closed
    }

    /// An owner that only reads runs the timers for the sake of clients that write, and only while it has one.
    fn hold_timers_unless_written(&self, roll: &Roll) {
        if self.is_read_only {
            let mut attachments = roll.sessions.values().filter_map(|session| session.attachment.as_ref());
            let are_held = attachments.all(|attachment| attachment.local.engine().caller.read_only);
            self.local.engine().in_memory(|_, state| state.timers.hold(are_held));
        }
    }

    fn end_stand_ins(&self, roll: &Roll) {
        if self.opened.elapsed() >= STAND_IN_TIME
            || roll.sessions.values().all(|session| !session.is_expected)
        {
            sessions::remove_stand_ins(self.local.engine());
        }
    }

    fn watch_the_absent(self: &Arc<Self>, roll: &mut Roll) {
        self.changed.notify_all();
        if !roll.is_watching && !roll.is_closed {
            let this = self.clone();
            match std::thread::Builder::new()
                .name("sledq-sessions".to_owned())
                .spawn(move || this.end_the_dead())
            {
                Ok(_) => roll.is_watching = true,
                Err(cause) => Error::io("start a thread for", self.local.path(), cause)
                    .report("the jobs of dead clients stay running"),
            }
        }
    }

    /// Runs for as long as any session is absent.
    fn end_the_dead(&self) {
        let (mut pause, mut roll) = (FIRST_LOOK, self.roll.lock());
        loop {
            self.end_stand_ins(&roll);
            let absent = Vec::from_iter(
                roll.sessions.iter().filter(|(_, session)| session.attachment.is_none()).map(|(id, _)| *id),
            );
            if absent.is_empty() || roll.is_closed {
                roll.is_watching = false;
                return;
            }
            let has_outcome_changes = !self.changed.wait_for(&mut roll, pause).timed_out();
            pause = if has_outcome_changes { FIRST_LOOK } else { LAST_LOOK.min(2 * pause) };
            if roll.is_closed {
                continue;
            }
            drop(roll);
            for session in
                absent.into_iter().filter(|&session| !Part::Session.is_alive(self.local.path(), session))
            {
                if let Err(error) = self.end(session, true)
                    && !error.is_job_gone()
                {
                    error.report("returning the jobs of a process that has died");
                }
            }
            roll = self.roll.lock();
        }
    }
}
