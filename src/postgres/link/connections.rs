//! Connections to the server, and the pool that lends them.

use std::collections::HashMap;
use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use crossbeam_channel::RecvTimeoutError;
use parking_lot::{Condvar, Mutex};
use postgres::types::ToSql;
use postgres::{Client, Row, Statement};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::address::Address;
use super::call::Bound;
use super::failure::Failure;
use super::health::Health;
use super::tls;
use crate::model::{Error, Result};

/// The slot of a connection that makes no write with a receipt.
pub const NO_SLOT: i64 = 0;

/// How to reach the server.
pub struct Dialer {
    pub address: Address,
    pub health: Health,
    tls: MakeRustlsConnect,
}

/// It connects when it is first used, and again after it was lost.
pub struct Connection {
    dialer: Arc<Dialer>,
    open: Option<Open>,
    /// When to give up on a silent server. With none, a statement waits for as long as its socket lasts.
    pub until: Option<Instant>,
    /// Names the receipt of its last write.
    pub slot: i64,
    /// Set when a statement has changed an outcome in a flow.
    has_outcome_changes: Arc<AtomicBool>,
}

struct Open {
    client: Client,
    statements: HashMap<String, Statement>,
}

pub struct Connections {
    /// The one that was returned last is lent first, so that no more are opened than are needed.
    idle: Mutex<Vec<Connection>>,
    returned: Condvar,
}

pub struct Lent<'a>(Connection, &'a Connections);

impl Dialer {
    pub fn new(address: Address) -> Result<Arc<Self>> {
        Ok(Arc::new(Self { tls: tls::connector(&address.trust)?, health: Health::default(), address }))
    }

    fn dial(&self, has_outcome_changes: Arc<AtomicBool>) -> Result<Open, postgres::Error> {
        let mut config = self.address.config.clone();
        config.notice_callback(move |notice| {
            _ = has_outcome_changes.fetch_or(notice.message() == "news", Relaxed)
        });
        Ok(Open { client: config.connect(self.tls.clone())?, statements: HashMap::new() })
    }
}

impl Connection {
    pub fn new(dialer: &Arc<Dialer>, slot: i64) -> Self {
        Self { dialer: dialer.clone(), open: None, until: None, slot, has_outcome_changes: Arc::default() }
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
        let is_pooled = self.dialer.address.is_pooled;
        let rows = self.run(move |Open { client, statements }| {
            let typed = arguments.iter().map(|(value, kind)| (&**value as &(dyn ToSql + Sync), kind.clone()));
            if is_pooled {
                return client.query_typed(&sql, &Vec::from_iter(typed));
            }
            let (values, types): (Vec<_>, Vec<_>) = typed.unzip();
            if !statements.contains_key(&sql) {
                statements.insert(sql.clone(), client.prepare_typed(&sql, &types)?);
            }
            client.query(&statements[&sql], &values)
        });
        if !matches!(rows, Err(Failure::Lost(_))) {
            self.dialer.health.note_answer();
        }
        rows
    }

    pub fn take_outcome_changes(&self) -> bool {
        self.has_outcome_changes.swap(false, Relaxed)
    }

    /// The `postgres` crate has no timeout for a statement. So one with a time limit runs on a thread of its own,
    /// which can be left behind. The others are spared those two wake-ups.
    fn run<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&mut Open) -> Result<T, postgres::Error> + Send + 'static,
    ) -> Result<T, Failure> {
        // A thread that cannot be started drops its closure here, where dropping the connection may panic.
        let open = ManuallyDrop::new(self.open.take());
        let (dialer, has_outcome_changes) = (self.dialer.clone(), self.has_outcome_changes.clone());
        let statement = move || {
            let failure = |error| Failure::of(&error, &dialer.address.shown);
            match ManuallyDrop::into_inner(open).map_or_else(|| dialer.dial(has_outcome_changes), Ok) {
                Ok(mut open) => {
                    let done = work(&mut open).map_err(failure);
                    ((!matches!(done, Err(Failure::Lost(_)))).then_some(open), done)
                }
                Err(error) => (None, Err(failure(error))),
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
        Self { idle: Mutex::new(idle.collect()), returned: Condvar::new() }
    }

    /// `None` if all stay in use until then.
    pub fn lend(&self, until: Instant) -> Option<Lent<'_>> {
        let mut idle = self.idle.lock();
        self.returned.wait_while_until(&mut idle, |idle| idle.is_empty(), until);
        idle.pop().map(|connection| Lent(connection, self))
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
        let unopened = Connection::new(&self.0.dialer, self.0.slot);
        self.1.idle.lock().push(std::mem::replace(&mut self.0, unopened));
        self.1.returned.notify_one();
    }
}
