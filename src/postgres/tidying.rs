//! Folding moves, applying retention and vacuuming.

use std::sync::atomic::Ordering::Relaxed;

use crate::model::{Error, Result};
use crate::postgres::link::connections::{Connection, NO_SLOT};
use crate::postgres::link::failure::Failure;
use crate::postgres::link::schema::BUSY_TABLES;
use crate::postgres::remote::Remote;
use crate::waiting::TimeLimit;

impl Remote {
    /// So that a read shows the retention that this process's writes call for.
    pub fn tidy(&self) -> Result<()> {
        self.check_open()?;
        // The flag is cleared before the work, so a second reader must wait for the first to finish it.
        let _tidying = self.lock_in_time(&self.tidying)?;
        match self.is_untidy.load(Relaxed).then(|| self.persist(|connection| self.tidy_on(connection))) {
            None | Some(Err(Error::Importing)) => Ok(()),
            Some(tidied) => tidied,
        }
    }

    pub fn tidy_now(&self) -> Result<()> {
        self.is_untidy.store(true, Relaxed);
        let _limit = TimeLimit::brief();
        self.tidy()
    }

    pub fn tidy_on(&self, connection: &mut Connection) -> Result<(), Failure> {
        loop {
            self.is_untidy.store(false, Relaxed);
            if self.tidy_slice(connection).inspect_err(|_| self.is_untidy.store(true, Relaxed))? {
                return Ok(());
            }
        }
    }

    /// It has a connection of its own, so that neither calls nor a close wait for it.
    pub fn vacuum(&self) -> Result<()> {
        self.check_may_write()?;
        self.moves_folded.store(0, Relaxed);
        let schema = self.dialer.address.quoted_schema();
        let tables = BUSY_TABLES.map(|table| format!("{schema}.{table}")).join(", ");
        // Truncating would take a lock that stops all calls.
        let vacuum = format!("VACUUM (SKIP_LOCKED, INDEX_CLEANUP ON, TRUNCATE OFF) {tables}");
        let mut connection = Connection::new(&self.dialer, NO_SLOT);
        let done = self.connections.open(&mut connection).and_then(|()| connection.execute(vacuum));
        self.connections.take_back(connection);
        done.map_err(|failure| failure.into_error(self.path()))
    }
}
