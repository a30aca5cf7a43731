//! Opening and closing a session on a server, and making its calls.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Instant;

use parking_lot::{Mutex, MutexGuard};
use serde::de::IgnoredAny;

use super::background;
use crate::calls::{Call, Effect, SQL, Session};
use crate::model::{Clock, ClockListener, Durability, Error, Ledger, Result, SizeLimits, StoreConfig, Wait};
use crate::postgres::link::address::{Address, check_schema};
use crate::postgres::link::connections::{Connection, NO_SLOT};
use crate::postgres::link::failure::Failure;
use crate::postgres::link::script::script;
use crate::postgres::link::{TIME_ALONE, schema};
use crate::postgres::remote::{Form, Remote};
use crate::postgres::{Server, sql};
use crate::waiting::{TimeLimit, Watches};

/// Clones share one session.
#[derive(Clone)]
pub(crate) struct Client {
    server: Server,
    pub canonical_name: Arc<Path>,
    /// Locked for the whole of a close, so that a second caller returns only when it is done.
    closing: Arc<Mutex<()>>,
}

impl Client {
    pub fn connect(url: &str, config: &StoreConfig) -> Result<Self> {
        config.size_limits.check()?;
        let remote = Arc::new(Remote::new(Address::parse(url)?, config));
        let mut connection = Connection::new(&remote.dialer, NO_SLOT);
        let until = Instant::now() + remote.patience;
        let identity = schema::prepare(SQL, &mut connection, &remote.dialer.address, config, until)?;
        remote.identity.get_or_init(|| identity);
        remote.heartbeat(&mut connection).map_err(|failure| failure.into_error(remote.path()))?;
        let canonical_name = Self::look_around(&remote, &mut connection)
            .map_err(|failure| failure.into_error(remote.path()))?;
        connection.until = None;
        remote.firing.since.get_or_init(|| remote.clock.wall());
        if let Clock::Manual(clock) = &remote.clock {
            clock.add_listener(Arc::downgrade(&remote) as Weak<dyn ClockListener>);
        }
        let watches = Watches::new(remote.clock.clone(), remote.clone(), remote.waking.notifications.clone());
        let client = Self {
            server: Server { remote, watches },
            canonical_name: canonical_name.into(),
            closing: Arc::default(),
        };
        background::start(&client.remote, connection).inspect_err(|_| _ = client.close())?;
        Ok(client)
    }

    /// Returns the store's canonical name. A process may end before its first upkeep, so it looks for dead sessions here.
    fn look_around(remote: &Remote, connection: &mut Connection) -> Result<PathBuf, Failure> {
        match (!remote.read_only)
            .then(|| remote.ask::<IgnoredAny>(connection, &sql!("reap_sessions"), Form::Upkeep))
        {
            None | Some(Ok(_) | Err(Failure::Refused(Error::Importing))) => {}
            Some(Err(failure)) => return Err(failure),
        }
        remote.ask(connection, &sql!("canonical_name"), Form::Read)
    }

    #[inline(never)]
    pub fn call<C: Call>(&self, call: &C, wait: Wait) -> Result<C::Reply> {
        call.in_session(self, wait)
    }

    /// The server syncs every commit.
    pub fn set_durability(&mut self, _: Durability) {}

    pub fn size_limits(&self) -> SizeLimits {
        self.remote.size_limits
    }

    pub fn close(&self) -> Result<()> {
        let (remote, _closing) = (&self.remote, self.closing.lock());
        if !self.is_open() {
            return Ok(());
        }
        let acked = remote.flush_ahead();
        let mut connections = remote.refuse_calls();
        let mut spare = Connection::new(&remote.dialer, NO_SLOT);
        let connection = connections.first_mut().map_or(&mut spare, |lent| lent);
        // The connection may be from before a restart of the server.
        let left = self.leave(connection).or_else(|_| self.leave(connection));
        connections.iter_mut().for_each(|connection| connection.hang_up());
        remote.waking.heartbeat.notify();
        remote.waking.upkeep.notify();
        remote.ahead.alarm.notify();
        remote.session.end_events();
        self.watches.close();
        acked.and(left.map_err(|failure| failure.into_error(remote.path())))
    }

    /// Releases this session's claims, and leaves the store tidy for whoever comes next.
    fn leave(&self, connection: &mut Connection) -> Result<(), Failure> {
        let remote = &self.remote;
        connection.until = Some(Instant::now() + TIME_ALONE);
        if remote.dialer.health.is_silent() {
            return Err(Failure::silence());
        } else if remote.session.wants_events() {
            remote.tidy_on(connection).and_then(|()| remote.deliver_events_on(connection))?;
        } else if remote.read_only {
            return Ok(());
        }
        remote.ask::<IgnoredAny>(connection, &sql!("leave_store"), Form::Read)?;
        // All that this session did is committed, and the next one can do the rest.
        match remote.tidy_on(connection) {
            Ok(()) | Err(Failure::Refused(Error::Importing)) => {}
            Err(failure) => failure.into_error(remote.path()).report("tidying the store before a close"),
        }
        remote.propagate_outcomes(connection);
        _ = remote.announce(connection);
        Ok(())
    }
}

impl std::ops::Deref for Client {
    type Target = Server;

    fn deref(&self) -> &Server {
        &self.server
    }
}

impl Session for Client {
    fn watches(&self) -> &Arc<Watches> {
        &self.watches
    }

    fn is_open(&self) -> bool {
        self.check_open().is_ok()
    }

    fn ledger<T>(&self, work: impl FnOnce(&mut Ledger) -> T) -> Option<T> {
        (!matches!(self.check_open(), Err(Error::Forked)))
            .then(|| work(&mut self.session.state.lock().ledger))
    }

    fn lock_signals(&self) -> MutexGuard<'_, ()> {
        self.session.signalling.lock()
    }

    fn ask<C: Call>(&self, call: &C, wait: Wait) -> Result<C::Reply> {
        self.check_open()?;
        if C::EFFECT == Effect::Accepts {
            // So that a pause or a cancel finds them in their queue.
            self.return_fetched();
        }
        call.on_server(&self.server, wait)
    }

    fn ask_briefly<C: Call>(&self, call: &C) -> Result<C::Reply> {
        let _limit = TimeLimit::brief();
        self.ask(call, Wait::Never)
    }

    /// The server never changes, so nothing is asked again.
    fn exchange<C: Call>(
        &self,
        [call, _]: [&C; 2],
        wait: Wait,
        before: impl FnOnce(&mut Ledger),
        after: impl FnOnce(&mut Ledger, &C::Reply),
    ) -> Result<C::Reply> {
        self.ledger(before);
        self.ask(call, wait).inspect(|reply| _ = self.ledger(|ledger| after(ledger, reply)))
    }

    fn tell<C: Call<Reply = ()>>(&self, call: &C, note: impl FnOnce(&mut Ledger) -> bool) {
        if self.ledger(note) == Some(true)
            && let Err(error) = self.ask(call, Wait::Never)
            && !error.is_job_gone()
        {
            error.report("telling the server about a queue");
        }
    }
}

/// The SQL that makes the schema of this name, or brings it up to date.
pub fn schema_sql(name: &str) -> Result<String> {
    check_schema(name).map(|name| script(SQL, name)).map_err(Error::invalid)
}
