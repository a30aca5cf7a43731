//! Taking jobs on the server, and asking whether what a caller waits for has come.
//!
//! After any change, each awaited topic is looked at again. A topic is asked about once at a time, so a busy store
//! costs a waiter no more than the server can answer.

use std::time::{Duration, Instant};

use crossbeam_channel::Sender;
use serde::Deserialize;

use crate::model::{
    Clock, Condition, Encoded, Error, LeaseNo, LeaseToken, Notification, Probed, QueueId, Result, Room,
    SetRequest, SetSize, TakeMode, TakeOutcome, TakeRequest, TakenJob, TakenJobs, Ticket, Topic,
    lend_time_limit, lesser,
};
use crate::postgres::link::call::{SqlCall, sql};
use crate::postgres::link::failure::Failure;
use crate::postgres::remote::Remote;
use crate::waiting::Probe;
use crate::waiting::TimeLimit;

/// What a waiter needs to know of a queue, from `outlooks` in `take.sql`.
#[derive(Deserialize)]
pub struct Outlook {
    pub queue: u32,
    pub has_work: bool,
    pub is_finished: bool,
    /// Looked at only for a pool.
    pub is_idle: bool,
    pub is_closed: bool,
    has_senders: bool,
    pub has_receivers: bool,
    /// Whether a push would have to wait.
    pub is_full: bool,
    /// In how long time alone could let a job start.
    pub alarm: Option<Duration>,
}

/// Whether a topic holds, and if not in how long it might.
pub type Sighting = (bool, Option<Duration>);

impl Outlook {
    /// Whether a taker is to give up, once it has found no job.
    pub fn gives_no_more(&self, as_receiver: bool) -> bool {
        (self.is_closed || as_receiver && !self.has_senders) && self.is_finished
    }
}

impl Remote {
    /// One try.
    pub fn take(&self, request: TakeRequest) -> Result<TakeOutcome<TakenJobs>> {
        let mode = match request.mode {
            TakeMode::Pop => "pop",
            TakeMode::InHand => "in_hand",
            TakeMode::Lease => "lease",
            TakeMode::UnconfirmedLease => "unconfirmed",
            TakeMode::UntilSettled => "held",
            TakeMode::Blameless => "blameless",
        };
        let jobs = match request.set {
            None => self.start_jobs(request.queue, mode, request.max)?,
            Some(SetRequest { bytes, joins }) => {
                let (bytes, last) = (bytes.min(self.size_limits.commit_bytes), joins.map(|joins| joins.last));
                let [id, lease] =
                    [last.map(|last| last.id.0), last.map(|last| last.lease.0)].map(|n| n.map(|n| n as i64));
                self.take_with(
                    request.queue,
                    sql!("take", request.queue, mode, request.max, bytes, true, id, lease),
                )?
            }
        };
        Ok(match jobs.is_empty() {
            false => TakeOutcome::Taken(jobs),
            true if self.outlook(request.queue)?.gives_no_more(request.as_receiver) => TakeOutcome::Ended,
            true => TakeOutcome::Nothing,
        })
    }

    pub fn start_jobs(&self, queue: QueueId, mode: &str, max: usize) -> Result<TakenJobs> {
        self.take_with(queue, sql!("take", queue, mode, max, self.size_limits.commit_bytes))
    }

    pub fn take_with(&self, queue: QueueId, call: SqlCall) -> Result<TakenJobs> {
        self.arm_schedules(queue)?;
        let shown = self.take_jobs(queue, call)?;
        let tokens = Vec::from_iter(shown.iter().map(|job| LeaseToken {
            queue,
            id: job.row.id,
            lease: LeaseNo(job.row.lease.unwrap_or(0)),
        }));
        let mut taken = TakenJobs::new();
        for (job, &token) in shown.into_iter().zip(&tokens) {
            let defined =
                self.with_definition(job).inspect_err(|_| self.ahead.give_back(tokens.iter().copied()))?;
            let Some((job, definition)) = defined else { continue };
            let mut job = [TakenJob {
                token,
                max_attempts: job.record.details.max_attempts.unwrap_or(definition.settings.max_attempts),
                payload: Encoded { bytes: job.body, encoding: definition.encoding(job.record.shape) },
                record: job.record,
            }];
            definition.settings.time_limit.into_iter().for_each(|limit| lend_time_limit(&mut job, limit));
            taken.extend(job);
        }
        Ok(taken)
    }

    /// Of those that still exist.
    pub fn outlooks(&self, queues: &[QueueId], for_pool: bool) -> Result<Vec<Outlook>> {
        self.check_may_write()?;
        self.upkeep(sql!("outlooks", queues, for_pool))
    }

    pub fn outlook(&self, queue: QueueId) -> Result<Outlook> {
        self.outlooks(&[queue], false)?.pop().ok_or(Error::QueueDeleted)
    }

    /// How much longer a set is to wait for more jobs, if at all.
    pub fn linger_left(&self, queue: QueueId, size: SetSize, as_receiver: bool) -> Result<Option<Duration>> {
        self.upkeep(sql!("linger_left", queue, size.jobs, size.bytes, size.linger, as_receiver))
    }

    pub fn look(&self, topic: Topic) -> Result<Sighting> {
        self.check_open()?;
        let holds = match topic {
            _ if self.session.state.lock().ledger.has_stopped(topic) => true,
            Topic::Queue(queue, Condition::Stopped) => self.definition(queue).map(|_| false)?,
            Topic::Queue(queue, condition) => {
                let outlook = self.outlook(queue)?;
                let is_over = outlook.gives_no_more(condition == Condition::Message);
                return Ok((outlook.has_work || is_over, outlook.alarm));
            }
            Topic::Set(queue, condition, size) => {
                let (outlook, as_receiver) = (self.outlook(queue)?, condition == Condition::Message);
                if !outlook.has_work {
                    return Ok((outlook.gives_no_more(as_receiver), outlook.alarm));
                }
                let left = self.linger_left(queue, size, as_receiver)?;
                return Ok((left.is_none(), lesser(left, outlook.alarm)));
            }
            // Only the first in line asks the server. When it leaves, the next does.
            Topic::Room(queue, _, ticket) if self.waking.room_to_leave(queue, Some(ticket)) > 0 => false,
            Topic::Room(queue, Room { jobs, bytes, is_for_a_push, .. }, Ticket(ticket)) => {
                self.upkeep(sql!("await_room", queue, jobs, bytes as i64, is_for_a_push, ticket))?
            }
            Topic::End(id) => {
                self.session.renew_wait(id);
                self.read(sql!("has_ended", id))?
            }
            Topic::Handover(queue, message) => self.read(sql!("is_handed_over", queue, message))?,
            Topic::Lost(claim) => !self.read::<bool>(sql!("is_held", claim.queue, claim.id, claim.lease))?,
            Topic::Pool(pool) => return self.look_for_pool(pool),
            Topic::Shutdown(_) | Topic::Time => false,
        };
        Ok((holds, None))
    }
}

impl Probe for Remote {
    fn probe(&self, topic: Topic, _subscriptions: &Sender<Notification>) -> Probed {
        // Before the look, so that a change during it is not missed.
        self.waking.arm(topic);
        // One thread looks for all waiters and keeps their deadlines, so it leaves it to them to wait for the server.
        let _limit = TimeLimit::brief();
        match if self.dialer.health.is_away() {
            Err(Failure::silence().into_error(self.path()))
        } else {
            self.look(topic)
        } {
            // A manual clock says when it moves.
            Ok((false, alarm)) => {
                let alarm = alarm.filter(|_| !matches!(self.clock, Clock::Manual(_)));
                Probed::NotYet(alarm.and_then(|wait| Instant::now().checked_add(wait)))
            }
            // A claim is not lost just because the server cannot be asked.
            Err(Error::Unreachable { .. }) if matches!(topic, Topic::Lost(_)) => Probed::NotYet(None),
            // The waiter meets an error when it makes its call again.
            Ok((true, _)) | Err(_) => Probed::Holds,
        }
    }

    fn forget(&self, topic: Topic) {
        self.waking.disarm(topic);
    }
}
