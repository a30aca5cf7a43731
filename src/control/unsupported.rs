//! The control socket on systems that have no Unix sockets.

use std::path::Path;
use std::sync::Arc;

use crate::engine::Engine;
use crate::{Error, Result};

pub(crate) enum Server {}

impl Server {
    pub fn start(_: &Arc<Engine>, _: &Path) -> Result<Self> {
        Err(Error::invalid("the control socket exists only on Unix; open the store without `control_socket`"))
    }

    pub fn stop_around(self, _: impl FnOnce() -> Result<()>) -> Result<()> {
        match self {}
    }
}
