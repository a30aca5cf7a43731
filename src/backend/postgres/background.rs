//! The three threads of a session. Each has its own, so that a slow vacuum cannot stop the heartbeat.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use postgres::fallible_iterator::FallibleIterator;
use serde::de::IgnoredAny;

use crate::model::{ClockListener, Error, Result};
use crate::postgres::link::call::sql;
use crate::postgres::link::connections::{Connection, NO_SLOT};
use crate::postgres::link::failure::Failure;
use crate::postgres::remote::{Form, Remote};

/// Waiters look again this often, since a notification may be lost, or its sender killed before it is sent.
const POLL: Duration = Duration::from_secs(1);
const POLL_WITHOUT_LISTEN: Duration = Duration::from_millis(250);
/// The changes of this long share one NOTIFY.
const ANNOUNCEMENT_SPACING: Duration = Duration::from_millis(20);
const UPKEEP_INTERVAL: Duration = Duration::from_secs(1);
/// Autovacuum waits a minute, and for a fifth of a table to be dead. A claim would wade through those rows.
const MOVES_PER_VACUUM: i64 = 50_000;

/// They end by themselves once the store is closed. None is joined, since it may be waiting for a server that is gone.
pub fn start(remote: &Arc<Remote>, connection: Connection) -> Result<()> {
    let spawn = |name: &str, work: Box<dyn FnOnce(&Remote) + Send>| {
        let remote = remote.clone();
        std::thread::Builder::new()
            .name(name.to_owned())
            .spawn(move || work(&remote))
            .map(drop)
            .map_err(Error::no_thread)
    };
    spawn("sledq-heartbeat", Box::new(|remote| remote.beat(connection)))?;
    spawn("sledq-upkeep", Box::new(Remote::keep_up))?;
    if remote.dialer.is_pooled() { Ok(()) } else { spawn("sledq-listen", Box::new(Remote::listen)) }
}

impl Remote {
    /// A failure is left for the calls to meet. Here it only means trying again.
    fn beat(&self, mut connection: Connection) {
        let address = &self.dialer.address;
        let interval =
            if self.dialer.is_pooled() { POLL_WITHOUT_LISTEN } else { POLL }.min(address.session_timeout / 4);
        let mut next = Instant::now() + interval;
        loop {
            self.waking.heartbeat.sleep_until(next);
            // A close waits for this, so that no heartbeat brings the session back after it.
            let Some(beating) = self.beating() else { return };
            if Instant::now() >= next {
                next = Instant::now() + interval;
                _ = self.heartbeat(&mut connection);
                self.waking.look_again();
            }
            if let Some(staying) = self.waking.take_departures()
                && self.ask::<IgnoredAny>(&mut connection, &sql!("leave_line", staying), Form::Read).is_err()
            {
                self.waking.note_departure();
            }
            if self.waking.take_unannounced() {
                _ = self.announce(&mut connection);
                drop(beating);
                self.note_events();
                std::thread::sleep(ANNOUNCEMENT_SPACING);
            }
        }
    }

    pub fn announce(&self, connection: &mut Connection) -> Result<(), Failure> {
        self.ask::<IgnoredAny>(connection, &sql!("announce", self.dialer.address.schema.as_str()), Form::Read)
            .map(drop)
    }

    fn note_events(&self) {
        if self.session.wants_events() {
            self.waking.upkeep.notify();
        }
    }

    fn listen(&self) {
        let mut connection = Connection::new(&self.dialer, NO_SLOT);
        while self.check_open().is_ok() {
            if self.listen_on(&mut connection).is_err() {
                std::thread::sleep(POLL);
            }
        }
    }

    fn listen_on(&self, connection: &mut Connection) -> Result<(), Failure> {
        connection.execute(format!("LISTEN {}", self.dialer.address.quoted_schema()))?;
        // A close is announced too, which ends this wait.
        while self.check_open().is_ok() {
            let heard = connection.with_client(|client| {
                let heard = client.notifications().timeout_iter(POLL).next()?;
                // A connection that was closed only gives nothing, and an empty statement then fails.
                if client.is_closed() { client.batch_execute("").map(|()| None) } else { Ok(heard) }
            })?;
            if heard.is_some_and(|heard| heard.payload() != self.session.id.to_string()) {
                self.waking.look_again();
                self.note_events();
            }
        }
        Ok(())
    }

    fn keep_up(&self) {
        let (mut is_failing, mut next) = (false, Instant::now() + UPKEEP_INTERVAL);
        loop {
            self.waking.upkeep.sleep_until(next);
            next = Instant::now() + UPKEEP_INTERVAL;
            match self.do_upkeep() {
                Ok(next_slot) => {
                    (is_failing, next) = (
                        false,
                        next_slot.map_or(next, |wait| next.min(Instant::now() + wait.min(UPKEEP_INTERVAL))),
                    )
                }
                Err(_) if self.check_open().is_err() => return,
                Err(Error::Importing) => {}
                Err(error) if !std::mem::replace(&mut is_failing, true) => {
                    error.report("keeping the store up; trying again every second")
                }
                Err(_) => {}
            }
        }
    }

    /// Returns how long it is to the next slot of a schedule.
    fn do_upkeep(&self) -> Result<Option<Duration>> {
        self.check_open()?;
        if self.read_only {
            // Events reach their listeners only as moves are folded.
            return if self.session.wants_events() {
                self.tidy_now().and_then(|()| self.deliver_events())
            } else {
                Ok(())
            }
            .map(|()| None);
        }
        self.release_after_outage()?;
        if !self.ahead.has_thread.load(Relaxed) {
            self.flush_ahead()?;
        }
        if let Some(staying) = self.session.forget_old_waits() {
            self.upkeep::<IgnoredAny>(sql!("stop_awaiting", staying))?;
        }
        if self.upkeep(sql!("reap_sessions"))? {
            self.waking.note_change();
        }
        let next_slot = self.fire_due_schedules()?;
        self.tidy_now()?;
        self.deliver_events()?;
        self.upkeep::<bool>(sql!("clear_dropped_queues"))?;
        if self.moves_folded.load(Relaxed) >= MOVES_PER_VACUUM {
            self.vacuum()?;
        }
        Ok(next_slot)
    }
}

impl ClockListener for Remote {
    fn clock_moved(&self) {
        if self.check_may_write().is_ok() {
            let done = self.fire_due_schedules().and_then(|_| self.tidy_now());
            done.err().inspect(|error| error.report("firing schedules and applying retention"));
            self.waking.look_again();
        }
    }
}
