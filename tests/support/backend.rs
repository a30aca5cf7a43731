//! Opening one store on any backend, so that the same test holds each to the same behaviour.
#![allow(dead_code, reason = "each suite uses a part")]

use std::ops::Deref;
use std::path::Path;

use sledq::{Store, StoreOptions};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backend {
    Local,
    /// A shared store that this process owns.
    Shared,
    /// The client of another handle, through its socket.
    Socket,
    Postgres,
}

pub struct Opened {
    store: Store,
    /// Set if `store` is its client.
    owner: Option<Store>,
}

impl Backend {
    /// The one that `SLEDQ_BACKEND` names.
    pub fn chosen() -> Self {
        match std::env::var("SLEDQ_BACKEND").as_deref() {
            Ok("local") | Err(_) => Self::Local,
            Ok("shared") => Self::Shared,
            Ok("socket") => Self::Socket,
            Ok("postgres") => Self::Postgres,
            Ok(other) => panic!("SLEDQ_BACKEND is local, shared, socket or postgres, not {other}"),
        }
    }

    /// On a server, the last part of `path` names the schema.
    pub fn open(self, options: &StoreOptions, path: &Path) -> Opened {
        let owner = (self == Self::Socket).then(|| options.clone().control_socket(true).open(path).unwrap());
        let store = match self {
            Self::Local => options.open(path),
            Self::Shared => options.clone().shared(true).open(path),
            Self::Socket => options.connect(path),
            #[cfg(all(unix, feature = "postgres"))]
            Self::Postgres => {
                let (url, schema) = (crate::server::Server::shared().url(), path.file_name().unwrap());
                options.connect_postgres(&format!("{url}&schema={}", schema.display()))
            }
            #[cfg(not(all(unix, feature = "postgres")))]
            Self::Postgres => panic!("that needs Unix and the feature `postgres`"),
        };
        Opened { store: store.unwrap(), owner }
    }
}

impl Opened {
    pub fn close(&self) -> sledq::Result<()> {
        self.store.close().and(self.owner.as_ref().map_or(Ok(()), Store::close))
    }
}

impl Deref for Opened {
    type Target = Store;

    fn deref(&self) -> &Store {
        &self.store
    }
}
