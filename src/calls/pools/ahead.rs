//! Fetching jobs ahead of a pool's workers, and acking them in batches.
//!
//! Only a pool whose jobs are quick does so, and only for a queue without limits. A job that is fetched ahead counts as
//! running. The server learns that it has started with its ack, or after [`HOLD_TIME`]. Until then a kill costs it no attempt.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use crate::calls::settle::on_server::claim_rows;
use crate::model::{Error, LeaseToken, PoolId, QueueId, Result};
use crate::postgres::link::rows::ClaimEnd;
use crate::postgres::remote::Remote;
use crate::postgres::state::ahead::{HOLD_TIME, Untold};
use crate::postgres::{Server, sql};

/// The acks of this long share a commit.
const ACK_SPACING: Duration = Duration::from_millis(20);
const MAX_FETCH_BYTES: usize = 8 << 20;

impl Server {
    /// Fills the pool's buffer, if its pace calls for that.
    pub(super) fn fetch_ahead(&self, pool: PoolId, queue: QueueId) -> Result<()> {
        let max = self.dialer.address.prefetch;
        let Some(jobs) = self.ahead.jobs_to_fetch(pool, max) else { return Ok(()) };
        // So that a kill repeats a bounded number of jobs.
        if self.ahead.acks_waiting() > max {
            self.flush_ahead()?;
        }
        if !self.ahead.has_thread.load(Relaxed) {
            let remote = self.remote.clone();
            let thread = std::thread::Builder::new().name("sledq-acks".to_owned());
            thread.spawn(move || remote.keep_flushing()).map_err(Error::no_thread)?;
            self.ahead.has_thread.store(true, Relaxed);
        }
        self.ahead.keep(pool, self.take_with(queue, sql!("take_ahead", queue, jobs, MAX_FETCH_BYTES))?);
        Ok(())
    }
}

impl Remote {
    fn keep_flushing(&self) {
        let mut is_failing = false;
        while self.check_open().is_ok() {
            let began = Instant::now();
            match self.flush_ahead() {
                Err(error) if !is_failing && self.check_open().is_ok() => {
                    is_failing = true;
                    error.report("acking the jobs of a pool; trying again");
                }
                flushed => is_failing = flushed.is_err(),
            }
            std::thread::sleep(if is_failing {
                HOLD_TIME
            } else {
                ACK_SPACING.saturating_sub(began.elapsed())
            });
            while self.ahead.is_idle() && self.check_open().is_ok() {
                self.ahead.alarm.sleep_until(Instant::now() + Duration::from_secs(60));
            }
        }
    }

    /// Gives back all jobs that have not started. If that fails, the thread of the acks does it.
    pub fn return_fetched(&self) {
        if self.ahead.empty_all() {
            _ = self.flush_ahead();
        }
    }

    /// Tells the server all that it has yet to hear. Telling it twice does no harm.
    pub fn flush_ahead(&self) -> Result<()> {
        let _alone = self.lock_in_time(&self.ahead.flushing)?;
        let untold = self.ahead.take_untold();
        self.tell(&untold).inspect_err(|_| self.ahead.put_back(untold))
    }

    fn tell(&self, Untold { acked, unwanted, still_running }: &Untold) -> Result<()> {
        let end = |claims: &[LeaseToken], how| match claims {
            [] => Ok(()),
            _ => self
                .send_ends(claims.iter().map(|&claim| ClaimEnd::new(claim, how, None, None)).collect())
                .map(drop),
        };
        end(acked, "complete")?;
        end(unwanted, "release")?;
        if still_running.is_empty() {
            Ok(())
        } else {
            self.run(sql!("confirm_starts", claim_rows(still_running)))
        }
    }
}
