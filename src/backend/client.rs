//! How the `sledq` command gets at a store: by opening it, or through the process that has.

use std::ffi::OsStr;
use std::io::{self, BufRead, ErrorKind, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;

use super::owner::Owner;
use super::socket::calls::{Call, Request, with_calls};
use super::socket::fault::{Answer, Fault, FaultKind};
use super::socket::payload_rules::PayloadRules;
use super::socket::remote::Remote;
use super::socket::session::Session;
use super::socket::values::{
    PushReply, TakePurpose, TakeReply, WireBatchChange, WireBytes, WireCursor, WireFlow, WireJob, WirePush,
    WireSettlement,
};
use crate::maintenance::needs_upgrade;
use crate::model::{
    BatchStatus, Codec, Encoding, Error, JobId, JobOptions, OpenMode, Result, Schedule, ScheduleInfo, Shape,
    State, Stats, StorageConfig, StoreConfig, StoredJson, Verified,
};

/// Bounds how often one call follows the store to a new owner.
const MAX_HANDOVERS: usize = 100;

/// How to reach a store.
#[derive(Clone)]
pub struct Access {
    /// Its directory.
    pub path: PathBuf,
    /// Whether it is made if there is none.
    pub create: bool,
    /// Whether the caller changes nothing, and so can do with a store that it may not write to.
    pub only_looks: bool,
    /// Whether to listen on the control socket, should this process become the owner.
    pub serve: bool,
    /// How long to wait for any one owner that cannot be reached.
    pub lock_wait: Duration,
}

/// A way to a store. If its owner leaves between two calls, it finds the next one or becomes it.
pub struct Client {
    access: Access,
    route: Route,
}

enum Route {
    Local(Session, Owner),
    Remote(Remote),
}

impl Access {
    /// Opens the store, or connects to its owner, or waits for its turn.
    pub fn open(self) -> Answer<Client> {
        Ok(Client { route: self.find_route()?, access: self })
    }

    fn find_route(&self) -> Answer<Route> {
        let (mut owner, mut since) = (None, Instant::now());
        loop {
            let pid = match self.open_here() {
                Ok(owner) => return Ok(Route::Local(Session::new(owner.backend.clone()), owner)),
                Err(Error::Locked { pid, .. }) => pid,
                Err(error) => return Err(error.into()),
            };
            let obstacle = match Remote::connect(&self.path) {
                Ok(Ok(remote)) => return Ok(Route::Remote(remote)),
                Ok(Err(refusal)) if refusal.kind == FaultKind::Busy => refusal,
                Ok(Err(refusal)) => return Err(refusal),
                Err(cause) => self.unreachable(pid, &cause),
            };
            // Each new owner gets the whole wait, since others may be taking their turns first.
            if std::mem::replace(&mut owner, pid) != pid {
                since = Instant::now();
            }
            if since.elapsed() >= self.lock_wait {
                return Err(obstacle);
            }
            // A lock cannot be awaited together with a socket that may yet appear.
            std::thread::sleep(Duration::from_millis(fastrand::u64(5..40)));
        }
    }

    fn open_here(&self) -> Result<Owner> {
        let open = |mode, control_socket| {
            let storage = StorageConfig { mode, ..StorageConfig::default() };
            Owner::open(&self.path, &StoreConfig { storage, control_socket, ..StoreConfig::default() })
        };
        // An upgrade would lock out the program that owns the store, if that is still the old release.
        if self.only_looks && needs_upgrade(&self.path) {
            return open(OpenMode::Scratch, false);
        }
        let mode = if self.create { OpenMode::Create } else { OpenMode::Existing };
        match open(mode, self.serve) {
            Err(Error::Io { cause, .. })
                if self.only_looks
                    && matches!(
                        cause.kind(),
                        ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem
                    ) =>
            {
                open(OpenMode::Scratch, false)
            }
            // A disk that is full, or cannot hold a socket, must not keep a queue from draining.
            Err(error @ (Error::Io { .. } | Error::DiskFull { .. })) if self.serve => {
                open(mode, false).inspect(|_| error.report("going on without a control socket"))
            }
            opened => opened,
        }
    }

    fn unreachable(&self, pid: Option<u32>, cause: &io::Error) -> Fault {
        let owner = pid.map_or("another process".to_owned(), |pid| format!("process {pid}"));
        let problem = match cause.kind() {
            ErrorKind::NotFound | ErrorKind::ConnectionRefused => "which has no control socket; \
                have it open the store with `Store::options().control_socket(true)`, or wait longer with --lock-wait"
                .to_owned(),
            _ => format!("whose control socket does not answer ({cause}); check that it runs, and as this user"),
        };
        Fault::new(FaultKind::Busy, format!("the store at {:?} is in use by {owner}, {problem}", self.path))
    }
}

impl Client {
    fn call<T: DeserializeOwned>(
        &mut self,
        local: impl FnOnce(&mut Session) -> Result<T>,
        call: impl Fn() -> Call,
    ) -> Answer<T> {
        for _ in 0..MAX_HANDOVERS {
            match &mut self.route {
                Route::Local(session, _) => return Ok(local(session)?),
                Route::Remote(remote) => match remote.ask(&Request::Call(call())) {
                    Err(fault) if fault.kind == FaultKind::OwnerLeft => {
                        self.route = self.access.find_route()?
                    }
                    answer => return answer,
                },
            }
        }
        Err(Fault::new(FaultKind::Busy, "the store keeps changing hands; run the command again"))
    }

    /// See [`Store::export`](crate::Store::export).
    pub fn export(&mut self, mut out: impl Write) -> Answer<()> {
        match &mut self.route {
            Route::Local(session, _) => Ok(session.backend.export(&mut out)?),
            Route::Remote(remote) => remote.export(out),
        }
    }

    /// See [`Store::import`](crate::Store::import).
    pub fn import(&mut self, mut input: impl BufRead) -> Answer<u64> {
        match &mut self.route {
            Route::Local(session, _) => Ok(session.backend.import(&mut input)?),
            Route::Remote(remote) => remote.import(input),
        }
    }

    /// [`wait_for_work`](Self::wait_for_work) for another thread, so that this client stays free.
    /// It returns early if the owner leaves, and never keeps the store open.
    pub fn watcher(&self, queue: &str, or_finished: bool) -> impl FnOnce() -> Answer<()> + Send + use<> {
        let (queue, path, timeout) = (queue.to_owned(), self.access.path.clone(), Duration::MAX);
        let local = match &self.route {
            Route::Local(session, _) => Some(Session::new(session.backend.clone())),
            Route::Remote(_) => None,
        };
        move || {
            let waited = match local {
                Some(session) => session.wait_for_work(&queue, or_finished, timeout).map_err(Fault::from),
                None => match Remote::connect(&path) {
                    Ok(Ok(mut remote)) => {
                        remote.ask(&Request::Call(Call::wait_for_work { queue, or_finished, timeout }))
                    }
                    // The owner is leaving or crowded, and the caller's next call finds out which.
                    _ => {
                        std::thread::sleep(Duration::from_millis(100));
                        Ok(())
                    }
                },
            };
            waited.or_else(Fault::unless_owner_left)
        }
    }

    /// Closes the store if this client opened it. Dropping does the same, but only prints an error.
    pub fn close(self) -> Answer<()> {
        let Route::Local(session, owner) = self.route else { return Ok(()) };
        drop(session);
        Ok(owner.close()?)
    }
}

/// Makes of each signature a method of [`Client`].
macro_rules! define_methods {
    ($($(#[$doc:meta])* fn $name:ident($($lent:ident: &$lent_type:ty),* $(; $plain:ident: $plain_type:ty)*) -> $answer:ty;)*) => {
        #[allow(clippy::too_many_arguments, reason = "they are the fields of a call")]
        impl Client {
            $($(#[$doc])* pub fn $name(&mut self, $($lent: &$lent_type,)* $($plain: $plain_type,)*) -> Answer<$answer> {
                self.call(
                    |session| session.$name($($lent,)* $($plain,)*),
                    || Call::$name { $($lent: $lent.to_owned(),)* $($plain,)* },
                )
            })*
        }
    };
}

with_calls!(define_methods);
