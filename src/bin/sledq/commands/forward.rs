use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueHint};
use crossbeam_channel::{Receiver, RecvTimeoutError};
use serde_json::json;
use sledq::{Error, QueueOptions, Store, UntypedQueue};

use crate::args::{self, QueueArgs};
use crate::exit::{CommandError, Result, Status, stop_requests};
use crate::output::{conclude, count, note};

const RECONNECT_INTERVAL: Duration = Duration::from_secs(1);

/// Move a queue's jobs to another store, each once whatever is killed
#[derive(Args)]
#[command(after_help = "\
It waits for new jobs until Ctrl-C or SIGTERM. While the other store is out of reach, the jobs stay here.
That store and its queue are made if need be.

Example:
  sledq forward outbox mail postgres://app@db.example.com/app")]
pub struct Forward {
    #[command(flatten)]
    from: QueueArgs,
    /// The store to move them to
    #[arg(value_name = "TO", value_hint = ValueHint::DirPath)]
    to: PathBuf,
    /// The queue there, if it has another name
    #[arg(long, value_name = "NAME", value_parser = args::name())]
    to_queue: Option<String>,
    /// Move the jobs that are ready now and end. Fail if the other store is out of reach
    #[arg(long)]
    once: bool,
    /// Print the summary as an object
    #[arg(long)]
    json: bool,
}

impl Forward {
    pub fn run(self) -> Result {
        let stop = stop_requests()?;
        let moved = self.from.with(|from| {
            let Some(store) = self.reach(&stop)? else { return Ok(0) };
            let name = self.to_queue.as_deref().unwrap_or(from.name());
            let to = match store.existing_untyped_queue(name) {
                Err(Error::NoSuchQueue { .. }) => {
                    store.untyped_queue_with(name, QueueOptions::new().codec(from.settings()?.codec()))
                }
                found => found,
            }?;
            let stopper = UntypedQueue::clone(from);
            std::thread::spawn(move || stop.recv().map(|()| stopper.stop()));
            let moved = if self.once { from.try_forward(&to) } else { from.forward(&to) }?;
            // Its jobs are all stored, so a server that is away by now is no failure.
            store.close().or_else(|error| {
                if matches!(error, Error::Unreachable { .. }) { Ok(()) } else { Err(error) }
            })?;
            Ok(moved)
        })?;
        conclude(
            self.json,
            &json!({ "forwarded": moved }),
            format_args!("forwarded {}", count(moved, "job")),
        )?;
        Ok(Status::Done)
    }

    /// `None` if it was told to stop first.
    fn reach(&self, stop: &Receiver<()>) -> Result<Option<Store>> {
        for attempt in 0.. {
            match args::open(&self.from.store.options().create(true), &self.to) {
                Err(error @ Error::Unreachable { .. }) if !self.once && attempt == 0 => {
                    note(format_args!("{error}; trying again every second"))
                }
                Err(Error::Unreachable { .. }) if !self.once => {}
                opened => return opened.map(Some).map_err(CommandError::of_open),
            }
            if stop.recv_timeout(RECONNECT_INTERVAL) != Err(RecvTimeoutError::Timeout) {
                break;
            }
        }
        Ok(None)
    }
}
