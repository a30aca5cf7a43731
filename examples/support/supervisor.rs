//! Running a pool to its end, with progress on standard error.

use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::Duration;

use sledq::{Ending, Error, PoolBuilder};

use super::{Result, StatusLine};

const REFRESH: Duration = Duration::from_millis(100);

/// Ends a run when its queues have nothing to do for now, or at the first error of the store. Going on with a
/// full disk would only use up attempts, and the next run resumes anyway.
pub struct Supervisor {
    end: Sender<sledq::Result<Ending>>,
    ended: Receiver<sledq::Result<Ending>>,
}

impl Supervisor {
    pub fn new() -> Self {
        let (end, ended) = mpsc::channel();
        Self { end, ended }
    }

    /// Calling this ends the run with that error.
    pub fn alarm(&self) -> impl Fn(&Error) + Send + Sync + use<> {
        let end = self.end.clone();
        // Nobody listens once the run has ended for an earlier reason.
        move |error| drop(end.send(Err(error.clone())))
    }

    pub fn run(self, pool: PoolBuilder, progress: impl Fn() -> String) -> Result<()> {
        let pool = pool.on_error(self.alarm()).start()?;
        let mut status = StatusLine::new();
        let outcome = thread::scope(|scope| {
            scope.spawn(|| self.end.send(pool.wait_until_idle().map(|end| end.ending())));
            loop {
                match self.ended.recv_timeout(REFRESH) {
                    Ok(outcome) => {
                        pool.stopper().stop();
                        return outcome;
                    }
                    Err(_) => status.show(progress()),
                }
            }
        });
        status.show(progress());
        status.finish();
        // A report on a part of the work would pass for the whole.
        match outcome? {
            Ending::Finished | Ending::Idle => Ok(()),
            _ => Err("the run was stopped before its end; run it again to resume".into()),
        }
    }
}
