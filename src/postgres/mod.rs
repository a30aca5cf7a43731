//! The way to a PostgreSQL server, and what this process keeps in memory of the store there.
//!
//! The state machine is in SQL functions: those that all calls share are in `sql/`, and the others lie beside their
//! calls. A call is one statement and its own transaction, so it costs one round trip, and no lock outlasts it. This
//! side encodes and retries.

mod definitions;
pub(crate) mod jobs;
pub(crate) mod link;
pub(crate) mod remote;
mod signals;
pub(crate) mod state;
mod tidying;

use std::sync::Arc;

pub(crate) use self::link::call::sql;
use self::remote::Remote;
use crate::waiting::Watches;

/// A store on a server. Clones share one session.
#[derive(Clone)]
pub(crate) struct Server {
    pub remote: Arc<Remote>,
    pub watches: Arc<Watches>,
}

impl std::ops::Deref for Server {
    type Target = Remote;

    fn deref(&self) -> &Remote {
        &self.remote
    }
}
