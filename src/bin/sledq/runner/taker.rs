//! Claiming the jobs of the next command.

use sledq::{AnyPayload, Claim, UntypedQueue};

use super::Plan;
use super::lock::RunLock;
use crate::exit::Result;
use crate::template::{Input, Template};

pub enum Taker<'a> {
    /// For `work`, whose job uses an attempt if this process dies.
    Single,
    Blameless,
    /// Jobs with one score share a command.
    Several {
        max: usize,
        template: &'a Template,
        room: usize,
        lock: RunLock,
    },
}

impl<'a> Taker<'a> {
    pub fn new(plan: &Plan<'a>, queue: &UntypedQueue) -> Result<Self> {
        let template = plan.template;
        Ok(match plan.run.map(|rules| rules.inputs_per_command.get()) {
            None => Self::Single,
            Some(1) => Self::Blameless,
            Some(max) => {
                // The inputs may have been grouped under a higher limit. But two parts would share their `{#}`.
                let room = if template.has_number() { usize::MAX } else { template.room_for_inputs() };
                Self::Several { max, template, room, lock: RunLock::of(queue.store())? }
            }
        })
    }

    /// Empty if no job can start now.
    pub fn take(&self, queue: &UntypedQueue) -> Result<Vec<Claim<AnyPayload>>> {
        match self {
            Self::Single => Ok(Vec::from_iter(queue.try_claim_unleased()?)),
            Self::Blameless => Ok(Vec::from_iter(queue.try_claim_blameless()?)),
            // Without the lock, two runs could each take a part of one command.
            Self::Several { max, template, room, lock } => lock.hold(|| {
                let (mut jobs, mut bytes) = (Vec::<Claim<AnyPayload>>::new(), 0);
                while jobs.len() < *max {
                    let Some(job) = queue.try_claim_blameless()? else { break };
                    bytes += Input::of_job(job.id(), &job).map_or(0, |input| template.size_of(&input));
                    if jobs.first().is_some_and(|first| first.score() != job.score() || bytes > *room) {
                        job.release()?;
                        break;
                    }
                    jobs.push(job);
                }
                Ok(jobs)
            }),
        }
    }
}
