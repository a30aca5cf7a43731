//! Putting jobs in, and completing them.

#[cfg(feature = "postgres")]
pub(crate) mod on_server;

use std::borrow::Cow;

use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use crate::calls::call::{Call, Effect, Session, refuse_if};
use crate::engine::jobs::{channel, push};
use crate::engine::runtime::engine::Engine;
#[cfg(feature = "postgres")]
use crate::model::Condition;
use crate::model::{
    Ack, Codec, Encoded, Error, JobId, NewJob, Prerequisite, PushResults, QueueId, Result, SendOutcome,
    SizeLimits, Topic, Wait, check_name,
};
#[cfg(feature = "postgres")]
use crate::postgres::{Server, sql};

/// Commits all the pushes and acks, or none. It waits for room only if there is no ack.
#[derive(Serialize, Deserialize)]
pub(crate) struct Commit<'a> {
    pub jobs: Cow<'a, [NewJob]>,
    pub acks: Cow<'a, [Ack]>,
}

impl Call for Commit<'_> {
    type Reply = PushResults;
    const EFFECT: Effect = Effect::Changes;
    const IS_QUICK: bool = true;

    fn check(&self, limits: SizeLimits) -> Result<()> {
        check_commit(&self.jobs, &self.acks, limits)
    }

    fn on_engine(&self, engine: &Engine, wait: Wait) -> Result<PushResults> {
        let (jobs, acks, mut results) = (&*self.jobs, &*self.acks, PushResults::new());
        // If a power cut takes an ack, its job runs again and makes its pushes again.
        engine.accept_if(acks.is_empty(), |engine| push::commit(engine, jobs, acks, wait, &mut results))?;
        Ok(results)
    }

    #[cfg(feature = "postgres")]
    fn on_server(&self, server: &Server, wait: Wait) -> Result<PushResults> {
        let commit = || server.commit(&self.jobs, &self.acks, wait);
        if self.acks.is_empty() { commit() } else { server.ending_claims(commit) }
    }

    fn in_session(&self, session: &impl Session, wait: Wait) -> Result<PushResults> {
        let claims = || self.acks.iter().map(|ack| ack.token);
        if !self.acks.is_empty() && session.has_given_up(claims()) {
            return Err(Error::LeaseLost);
        }
        let pushed = push_when_there_is_room(self, session, wait)?;
        session.ledger(|ledger| {
            let new = self.jobs.iter().zip(&pushed).filter(|(_, pushed)| pushed.is_new());
            new.for_each(|(job, _)| ledger.note_push(job.queue));
            ledger.remove_claims(claims());
        });
        Ok(pushed)
    }
}

/// A push that first looks at the channel's receivers.
#[derive(Serialize, Deserialize)]
pub(crate) struct SendMessage<'a> {
    pub job: Cow<'a, NewJob>,
    /// It is stored only if a receiver is waiting and has no other message coming.
    pub needs_idle_receiver: bool,
}

impl Call for SendMessage<'_> {
    type Reply = SendOutcome;
    const EFFECT: Effect = Effect::Changes;
    const IS_QUICK: bool = true;

    fn check(&self, limits: SizeLimits) -> Result<()> {
        check_commit(std::slice::from_ref(&self.job), &[], limits)
    }

    fn on_engine(&self, engine: &Engine, wait: Wait) -> Result<SendOutcome> {
        channel::send(engine, &self.job, self.needs_idle_receiver, wait)
    }

    #[cfg(feature = "postgres")]
    fn on_server(&self, server: &Server, wait: Wait) -> Result<SendOutcome> {
        let queue = self.job.queue;
        // Only this process's receivers are known to be waiting.
        let waiting = server.watches.num_awaiting(Topic::Queue(queue, Condition::Message)) as u64;
        Ok(match server.outlook(queue)?.has_receivers {
            false => SendOutcome::Disconnected,
            true if self.needs_idle_receiver && waiting <= server.status(queue)?.counts.ready => {
                SendOutcome::NobodyWaiting
            }
            true => SendOutcome::Stored(server.commit(std::slice::from_ref(&self.job), &[], wait)?[0].id()),
        })
    }

    fn in_session(&self, session: &impl Session, wait: Wait) -> Result<SendOutcome> {
        let sent = push_when_there_is_room(self, session, wait)?;
        if let SendOutcome::Stored(_) = sent {
            session.ledger(|ledger| ledger.note_push(self.job.queue));
        }
        Ok(sent)
    }
}

/// Waits for the message of a rendezvous to be received. Otherwise it is removed, unless the caller does its own waiting.
#[derive(Serialize, Deserialize)]
pub(crate) struct HandOver {
    pub queue: QueueId,
    pub message: JobId,
}

impl Call for HandOver {
    type Reply = SendOutcome;
    const EFFECT: Effect = Effect::Changes;
    const IS_QUICK: bool = true;

    fn awaits(&self, sent: &Self::Reply) -> Option<Topic> {
        (*sent == SendOutcome::NobodyWaiting).then_some(Topic::Handover(self.queue, self.message))
    }

    fn on_engine(&self, engine: &Engine, wait: Wait) -> Result<SendOutcome> {
        channel::hand_over(engine, self.queue, self.message, wait)
    }

    #[cfg(feature = "postgres")]
    fn on_server(&self, server: &Server, wait: Wait) -> Result<SendOutcome> {
        Ok(
            match &*server.write::<String>(sql!(
                "hand_over",
                self.queue,
                self.message,
                !wait.waits_indefinitely()
            ))? {
                "received" => SendOutcome::Stored(self.message),
                "waiting" => SendOutcome::NobodyWaiting,
                _ => SendOutcome::Disconnected,
            },
        )
    }

    fn in_session(&self, session: &impl Session, wait: Wait) -> Result<SendOutcome> {
        let ask = |wait| match session.has_stopped(self.queue) {
            true => session
                .ask(self, Wait::Never)
                .map(|sent| self.awaits(&sent).map_or(sent, |_| SendOutcome::Disconnected)),
            false => session.ask(self, wait),
        };
        match self.repeat(session, wait, ask)? {
            SendOutcome::NobodyWaiting if matches!(wait, Wait::For(_)) => ask(Wait::Never),
            sent => Ok(sent),
        }
    }
}

/// It waits no longer once this process has stopped the queue.
fn push_when_there_is_room<C: Call>(call: &C, session: &impl Session, wait: Wait) -> Result<C::Reply> {
    call.repeat(session, wait, |wait| match session.ask(call, wait) {
        Err(Error::Full { queue, wanted, .. })
            if wait.waits_indefinitely() && session.has_stopped(wanted.queue) =>
        {
            Err(Error::Stopped { queue })
        }
        pushed => pushed,
    })
}

pub(super) fn check_commit(jobs: &[NewJob], acks: &[Ack], limits: SizeLimits) -> Result<()> {
    let check_size = |value: &Encoded| Codec::check_payload_size(value.bytes.len(), limits.payload_bytes);
    for (index, job) in jobs.iter().enumerate() {
        job.options.check().and(check_size(&job.payload))?;
        let is_later = |job: &Prerequisite| matches!(job, Prerequisite::Pending(job) if job.index >= index);
        refuse_if(
            job.options.prerequisites().iter().any(is_later) || job.options.group.as_deref() == Some(""),
        )?;
    }
    for ack in acks {
        ack.values().try_for_each(|(_, value)| check_size(value))?;
        ack.waits_as().iter().try_for_each(|step| {
            check_name("step name", step).and(refuse_if(acks.len() > 1 || ack.result.is_some()))
        })?;
    }
    refuse_if(
        acks.len() > 1 && FxHashSet::from_iter(acks.iter().map(|ack| ack.token.id)).len() < acks.len(),
    )?;
    let bytes = jobs.iter().map(NewJob::commit_bytes).chain(acks.iter().map(Ack::commit_bytes)).sum();
    // A lone ack has no limit but that of its result.
    if jobs.is_empty() && acks.len() == 1 { Ok(()) } else { limits.check_commit(bytes) }
}
