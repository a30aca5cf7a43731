//! Connections to the server, and the pool that lends them.

use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
use parking_lot::{Condvar, Mutex};
use postgres::types::ToSql;
use postgres::{Client, IsolationLevel, Row};

use super::call::Bound;
use super::dialer::{Dialer, Socket};
use super::failure::Failure;
use crate::model::{Error, Result};

/// The slot of a connection that makes no write with a receipt.
pub const NO_SLOT: i64 = 0;
/// For this long after the server has refused one more connection, calls share those that are open.
const CROWDED_TIME: Duration = Duration::from_secs(5);
const TIME_FOR_A_TURN: Duration = Duration::from_millis(250);

/// It connects when it is first used, and again after it was lost.
pub struct Connection {
    dialer: Arc<Dialer>,
    open: Option<Socket>,
    /// When to give up on a silent server. With none, a statement waits for as long as its socket lasts.
    pub until: Option<Instant>,
    /// Names the receipt of its last write.
    pub slot: i64,
    /// Set by a caller that has begun one.
    pub is_in_transaction: bool,
}

pub struct Connections {
    /// Open ones are lent first, so that no more are opened than are needed.
    idle: Mutex<Vec<Connection>>,
    returned: Condvar,
    crowded_until: Mutex<Option<Instant>>,
    /// It has no buffer, so a socket goes to the call that has waited longest for one.
    spare: (Sender<Socket>, Receiver<Socket>),
}

pub struct Lent<'a>(Connection, &'a Connections);

impl Connection {
    pub fn new(dialer: &Arc<Dialer>, slot: i64) -> Self {
        Self { dialer: dialer.clone(), open: None, until: None, slot, is_in_transaction: false }
    }

    pub fn connect(&mut self) -> Result<(), Failure> {
        if self.open.is_some() { Ok(()) } else { self.with_client(|_| Ok(())) }
    }

    pub fn with_client<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&mut Client) -> Result<T, postgres::Error> + Send + 'static,
    ) -> Result<T, Failure> {
        self.run(|open| work(&mut open.client))
    }

    pub fn execute(&mut self, sql: String) -> Result<(), Failure> {
        self.with_client(move |client| client.batch_execute(&sql))
    }

    pub fn query(&mut self, sql: String, arguments: Vec<Bound>) -> Result<Vec<Row>, Failure> {
        let (dialer, is_in_transaction) = (self.dialer.clone(), self.is_in_transaction);
        let rows = self.run(move |Socket { client, statements, needs_begin, .. }| {
            let typed = arguments.iter().map(|(value, kind)| (&**value as &(dyn ToSql + Sync), kind.clone()));
            if *needs_begin && !is_in_transaction {
                let mut transaction =
                    client.build_transaction().isolation_level(IsolationLevel::ReadCommitted).start()?;
                // So that a client which freezes before the commit keeps no lock.
                transaction.batch_execute("SET LOCAL idle_in_transaction_session_timeout = '5s'")?;
                let rows = transaction.query_typed(&sql, &Vec::from_iter(typed))?;
                return transaction.commit().map(|()| rows);
            } else if dialer.is_pooled() {
                return client.query_typed(&sql, &Vec::from_iter(typed));
            }
            let (values, types): (Vec<_>, Vec<_>) = typed.unzip();
            if !statements.contains_key(&sql) {
                statements.insert(sql.clone(), client.prepare_typed(&sql, &types)?);
            }
            client.query(&statements[&sql], &values)
        });
        if !matches!(rows, Err(Failure::Lost(_) | Failure::Crowded(_))) {
            self.dialer.health.note_answer();
        }
        rows
    }

    pub fn take_outcome_changes(&self) -> bool {
        self.open.as_ref().is_some_and(|open| open.has_outcome_changes.swap(false, Relaxed))
    }

    /// The `postgres` crate has no timeout for a statement. So one with a time limit runs on a thread of its own,
    /// which can be left behind. The others are spared those two wake-ups.
    fn run<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&mut Socket) -> Result<T, postgres::Error> + Send + 'static,
    ) -> Result<T, Failure> {
        // A thread that cannot be started drops its closure here, where dropping the connection may panic.
        let open = ManuallyDrop::new(self.open.take());
        let dialer = self.dialer.clone();
        let statement = move || {
            let failure = |error| Failure::of(&error, &dialer.address.shown);
            match ManuallyDrop::into_inner(open).map_or_else(|| dialer.dial(), Ok) {
                Ok(mut open) => {
                    let done = work(&mut open).map_err(failure);
                    ((!matches!(done, Err(Failure::Lost(_)))).then_some(open), done)
                }
                Err(failure) => (None, Err(failure)),
            }
        };
        let (open, done) = if self.until.is_none() && !is_in_tokio() {
            statement()
        } else {
            // With no buffer, a connection that nobody waits for any more is closed by that thread.
            let (answer_tx, answer_rx) = crossbeam_channel::bounded(0);
            spawn(move || drop(answer_tx.send(statement())))?;
            let answer = |look| match answer_rx.recv_timeout(look) {
                Err(RecvTimeoutError::Disconnected) => {
                    Some((None, Err(Failure::Lost("its client has panicked".to_owned()))))
                }
                answer => answer.ok(),
            };
            self.dialer.health.wait_for(self.until, answer).ok_or_else(Failure::silence)?
        };
        self.open = open;
        done
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        if let Some(open) = self.open.take_if(|_| is_in_tokio()).map(ManuallyDrop::new) {
            // If there is no thread to be had, the server closes it when this process ends.
            _ = spawn(move || drop(ManuallyDrop::into_inner(open)));
        }
    }
}

/// The `postgres` crate blocks on a runtime of its own, and panics if it finds itself in another.
fn is_in_tokio() -> bool {
    tokio::runtime::Handle::try_current().is_ok()
}

fn spawn(work: impl FnOnce() + Send + 'static) -> Result<()> {
    std::thread::Builder::new()
        .name("sledq-statement".to_owned())
        .spawn(work)
        .map(drop)
        .map_err(Error::no_thread)
}

impl Connections {
    pub fn new(dialer: &Arc<Dialer>) -> Self {
        let idle = (1..=dialer.address.connections as i64).map(|slot| Connection::new(dialer, slot));
        Self {
            idle: Mutex::new(idle.collect()),
            returned: Condvar::new(),
            crowded_until: Mutex::default(),
            spare: crossbeam_channel::bounded(0),
        }
    }

    /// `None` if all stay in use until then.
    pub fn lend(&self, until: Instant) -> Option<Lent<'_>> {
        let mut idle = self.idle.lock();
        self.returned.wait_while_until(&mut idle, |idle| idle.is_empty(), until);
        let index = idle.iter().rposition(|idle| idle.open.is_some()).or(idle.len().checked_sub(1))?;
        Some(Lent(idle.remove(index), self))
    }

    /// Opens `connection`. If the server has no room for another, it gets the socket of one that is idle.
    pub fn open(&self, connection: &mut Connection) -> Result<(), Failure> {
        if connection.open.is_some() {
            return Ok(());
        }
        let is_crowded = self.crowded_until.lock().is_some_and(|until| Instant::now() < until);
        if is_crowded && self.share_with(connection) {
            return Ok(());
        }
        match connection.connect() {
            Err(crowded @ Failure::Crowded(_)) => {
                *self.crowded_until.lock() = Some(Instant::now() + CROWDED_TIME);
                if self.share_with(connection) { Ok(()) } else { Err(crowded) }
            }
            connected => connected,
        }
    }

    fn share_with(&self, connection: &mut Connection) -> bool {
        let idle = self.idle.lock().iter_mut().find_map(|idle| idle.open.take());
        connection.open = idle.or_else(|| self.spare.1.recv_timeout(TIME_FOR_A_TURN).ok());
        connection.open.is_some()
    }

    /// Keeps the socket of a connection that was [opened](Self::open) for a job of its own.
    pub fn take_back(&self, mut connection: Connection) {
        if self.crowded_until.lock().is_some()
            && let Some(closed) = self.idle.lock().iter_mut().find(|idle| idle.open.is_none())
        {
            closed.open = connection.open.take();
        }
    }
}

impl Lent<'_> {
    pub fn hang_up(&mut self) {
        **self = Connection::new(&self.dialer, self.slot);
    }
}

impl Deref for Lent<'_> {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        &self.0
    }
}

impl DerefMut for Lent<'_> {
    fn deref_mut(&mut self) -> &mut Connection {
        &mut self.0
    }
}

impl Drop for Lent<'_> {
    fn drop(&mut self) {
        self.0.open = self
            .0
            .open
            .take()
            .and_then(|open| self.1.spare.0.try_send(open).err().map(|unsent| unsent.into_inner()));
        let unopened = Connection::new(&self.0.dialer, self.0.slot);
        self.1.idle.lock().push(std::mem::replace(&mut self.0, unopened));
        self.1.returned.notify_one();
    }
}
