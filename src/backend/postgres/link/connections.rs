//! Connections to the server, and the pool that lends them.

use std::collections::HashMap;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use parking_lot::{Condvar, Mutex};
use postgres::types::{ToSql, Type};
use postgres::{Client, Row, Statement};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::address::Address;
use super::failure::Failure;
use super::tls;
use crate::model::{Error, Result};

/// The slot of a connection that makes no write with a receipt.
pub const NO_SLOT: i64 = 0;

/// How to reach the server.
pub struct Dialer {
    pub address: Address,
    tls: MakeRustlsConnect,
}

/// It connects when it is first used, and again after it was lost.
pub struct Connection {
    dialer: Arc<Dialer>,
    open: Option<(Client, HashMap<String, Statement>)>,
    /// Names the receipt of its last write.
    pub slot: i64,
    /// Set when a statement has left news for flows.
    has_news: Arc<AtomicBool>,
}

pub struct Connections {
    /// The one that was returned last is lent first, so that no more are opened than are needed.
    idle: Mutex<Vec<Connection>>,
    returned: Condvar,
}

pub struct Lent<'a>(Connection, &'a Connections);

impl Dialer {
    pub fn new(address: Address) -> Result<Arc<Self>> {
        Ok(Arc::new(Self { tls: tls::connector(&address.trust)?, address }))
    }
}

impl Connection {
    pub fn new(dialer: &Arc<Dialer>, slot: i64) -> Self {
        Self { dialer: dialer.clone(), open: None, slot, has_news: Arc::default() }
    }

    pub fn connect(&mut self) -> Result<(), Failure> {
        if self.open.is_some() { Ok(()) } else { self.with_client(|_| Ok(())) }
    }

    pub fn with_client<T: Send>(
        &mut self,
        work: impl FnOnce(&mut Client) -> Result<T, postgres::Error> + Send,
    ) -> Result<T, Failure> {
        self.run(|client, _| work(client))
    }

    pub fn query(
        &mut self,
        sql: &str,
        arguments: &[(&(dyn ToSql + Sync), Type)],
    ) -> Result<Vec<Row>, Failure> {
        if self.dialer.address.is_pooled {
            return self.with_client(|client| client.query_typed(sql, arguments));
        }
        self.run(|client, statements| {
            let (values, types): (Vec<_>, Vec<_>) = arguments.iter().cloned().unzip();
            if !statements.contains_key(sql) {
                statements.insert(sql.to_owned(), client.prepare_typed(sql, &types)?);
            }
            client.query(&statements[sql], &values)
        })
    }

    pub fn take_news(&self) -> bool {
        self.has_news.swap(false, Relaxed)
    }

    fn run<T: Send>(
        &mut self,
        work: impl FnOnce(&mut Client, &mut HashMap<String, Statement>) -> Result<T, postgres::Error> + Send,
    ) -> Result<T, Failure> {
        outside_tokio(|| {
            let Dialer { address, tls } = &*self.dialer;
            let failure = |error| Failure::of(&error, &address.shown);
            let (client, statements) = match &mut self.open {
                Some(open) => open,
                closed => {
                    let (mut config, has_news) = (address.config.clone(), self.has_news.clone());
                    config.notice_callback(move |notice| {
                        _ = has_news.fetch_or(notice.message() == "news", Relaxed)
                    });
                    closed.insert((config.connect(tls.clone()).map_err(failure)?, HashMap::new()))
                }
            };
            let done = work(client, statements).map_err(failure);
            if matches!(done, Err(Failure::Lost(_))) {
                self.open = None;
            }
            done
        })?
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        if self.open.is_some() && outside_tokio(|| self.open = None).is_err() {
            // Dropping it here would panic. The server closes it when this process ends.
            std::mem::forget(self.open.take());
        }
    }
}

/// The `postgres` crate blocks on a runtime of its own, and panics if it finds itself in another.
fn outside_tokio<T: Send>(work: impl FnOnce() -> T + Send) -> Result<T> {
    if tokio::runtime::Handle::try_current().is_err() {
        return Ok(work());
    }
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().spawn_scoped(scope, work).map_err(Error::no_thread)?;
        Ok(thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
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
