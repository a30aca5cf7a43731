use std::time::Duration;

use clap::Args;
use crossbeam_channel::RecvTimeoutError;

use crate::args::StoreArgs;
use crate::exit::{Result, Status, stop_requests};
use crate::output::note;

/// How often it makes sure that the store is still there and sound.
const CHECK_INTERVAL: Duration = Duration::from_secs(5);

/// Own a store for other processes to connect to, and do nothing else
#[derive(Args)]
#[command(after_help = "\
The store is made if need be. Its schedules fire, and it ends on Ctrl-C or SIGTERM.
If another process has or wants the store, this one stands by, and takes over when that leaves.

Example:
  sledq serve jobs")]
pub struct Serve {
    #[command(flatten)]
    store: StoreArgs,
}

impl Serve {
    pub fn run(self) -> Result {
        let stop = stop_requests()?;
        self.store.create(|store| {
            note(format_args!("serving {:?}", store.path()));
            while stop.recv_timeout(CHECK_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                match store.queue_names() {
                    // A program without a socket has the store for now.
                    Ok(_) | Err(sledq::Error::Unreachable { .. }) => {}
                    Err(error) => return Err(error.into()),
                }
            }
            Ok(Status::Done)
        })
    }
}
