//! The control socket on systems that have no Unix sockets.

pub(super) mod server {
    use std::sync::Arc;

    use crate::backend::interface::Backend;
    use crate::model::{Error, Result};

    pub enum Server {}

    impl Server {
        pub fn start(_: &Arc<dyn Backend>) -> Result<Self> {
            Err(Error::invalid(
                "the control socket exists only on Unix; open the store without `control_socket`",
            ))
        }

        pub fn stop_around(self, _: impl FnOnce() -> Result<()>) -> Result<()> {
            match self {}
        }
    }
}
