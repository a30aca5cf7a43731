//! Claiming the jobs of the next command.

use sledq::internal::{ClaimPool, OnDeath};
use sledq::{AnyPayload, Claim, UntypedQueue};

use super::lock::RunLock;
use super::plan::{Plan, Until};
use crate::exit::Result;
use crate::template::{Input, Template};

pub struct Taker<'a> {
    pub pool: ClaimPool,
    several: Option<Several<'a>>,
}

/// Jobs with one score share a command.
struct Several<'a> {
    max: usize,
    template: &'a Template,
    room: usize,
    /// Without it, two runs could each take a part of one command.
    lock: RunLock,
}

impl<'a> Taker<'a> {
    pub fn new(plan: &Plan<'a>, queue: &UntypedQueue) -> Result<Self> {
        let on_death = if plan.run.is_some() { OnDeath::RefundAttempt } else { OnDeath::SpendAttempt };
        let (pool, template) = (ClaimPool::start(queue, on_death)?, plan.template);
        match plan.until {
            Until::Finished => pool.end_when_finished(),
            Until::Idle => pool.end_when_idle(),
            Until::Interrupted | Until::FedAndFinished => {}
        }
        let several =
            plan.run.map(|rules| rules.inputs_per_command.get()).filter(|&max| max > 1).map(|max| {
                // The inputs may have been grouped under a higher limit. But two parts would share their `{#}`, and move their `{1}`.
                let room = if template.has_number() || template.has_position() {
                    usize::MAX
                } else {
                    template.room_for_inputs()
                };
                RunLock::of(queue.store()).map(|lock| Several { max, template, room, lock })
            });
        Ok(Self { pool, several: several.transpose()? })
    }

    /// Empty if no job can start now.
    pub fn take(&mut self) -> Result<Vec<Claim<AnyPayload>>> {
        let Some(Several { max, template, room, lock }) = &self.several else {
            return Ok(Vec::from_iter(self.pool.try_claim()?));
        };
        lock.hold(|| {
            let (mut jobs, mut bytes) = (Vec::<Claim<AnyPayload>>::new(), 0);
            while jobs.len() < *max {
                let Some(job) = self.pool.try_claim()? else { break };
                bytes += Input::of_job(job.id(), &job).map_or(0, |input| template.size_of(&input));
                if jobs.first().is_some_and(|first| first.score() != job.score() || bytes > *room) {
                    job.release()?;
                    break;
                }
                jobs.push(job);
            }
            Ok(jobs)
        })
    }
}
