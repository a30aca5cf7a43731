//! Systems that have no Unix sockets, where a store has one process.

use std::path::Path;

use super::local::Local;
use crate::model::{Error, Result, StoreConfig};

pub(super) mod owner {
    use super::{Error, Local, Path, Result, StoreConfig};

    pub(crate) struct Owner(Local);

    impl Owner {
        pub fn open_for_good(path: &Path, config: &StoreConfig) -> Result<Self> {
            if config.control_socket {
                return Err(Error::invalid(
                    "the control socket exists only on Unix; open the store without `control_socket`",
                ));
            }
            let mut config = config.clone();
            config.storage.lock_wait = config.owner_wait.unwrap_or_default();
            Local::open(path, &config, || Ok(Vec::new())).map(Self)
        }

        pub fn backend(&self) -> &Local {
            &self.0
        }

        pub fn close(&self) -> Result<()> {
            self.0.close()
        }
    }
}
