//! Telling new inputs from known ones, grouping them into commands, and numbering those.

use std::num::NonZeroUsize;

use sledq::{JobId, State, Stats, UntypedQueue};

use super::entry::Entry;
use crate::exit::Result;
use crate::template::{Input, Template};

pub struct Command {
    pub number: i64,
    pub inputs: Vec<Entry>,
}

pub enum Recognition {
    New,
    Known(JobId),
    /// Its job was removed before it completed, and still has the key. It counts as new.
    Lost,
}

pub struct Numbering<'a> {
    /// `None` in a dry run that has no queue yet.
    queue: Option<&'a UntypedQueue>,
    template: &'a Template,
    max_args: NonZeroUsize,
    room: usize,
    /// How many jobs the queue has ever had, unless another run has pushed since. No command has a higher number.
    pushed: u64,
    last_number: i64,
    /// False while this run has pushed all of the queue's jobs.
    may_know_inputs: bool,
    has_lost_jobs: bool,
    /// The inputs of the next command, and their size.
    group: (Vec<Entry>, usize),
    complete: Vec<Command>,
}

impl<'a> Numbering<'a> {
    pub fn new(queue: Option<&'a UntypedQueue>, template: &'a Template, max_args: NonZeroUsize) -> Self {
        Self {
            queue,
            template,
            max_args,
            room: template.room_for_inputs(),
            pushed: 0,
            last_number: 0,
            may_know_inputs: false,
            has_lost_jobs: false,
            group: Default::default(),
            complete: Vec::new(),
        }
    }

    /// Takes in what other runs have pushed, so that `out{#}.txt` never overwrites one of their files. Returns the
    /// inputs that must be added again, since those runs may have had them too.
    pub fn catch_up(&mut self) -> Result<Vec<Entry>> {
        let stats = self.queue.map(|queue| queue.stats()).transpose()?;
        let Some(stats) = stats.filter(|stats| stats.totals.pushed != self.pushed) else {
            return Ok(Vec::new());
        };
        (self.pushed, self.last_number) = (stats.totals.pushed, stats.totals.pushed.cast_signed());
        (self.may_know_inputs, self.has_lost_jobs) = (true, has_lost_jobs(&stats));
        Ok(std::mem::take(&mut self.group).0)
    }

    pub fn recognise(&self, entry: &Entry) -> Result<Recognition> {
        let Some(queue) = self.queue.filter(|_| self.may_know_inputs) else { return Ok(Recognition::New) };
        Ok(match queue.key_holder(&entry.key)? {
            Some(id) if self.has_lost_jobs && queue.store().job(id)?.is_none() => Recognition::Lost,
            Some(id) => Recognition::Known(id),
            None => Recognition::New,
        })
    }

    /// For an input that is not known.
    pub fn add(&mut self, entry: Entry) {
        let size =
            if self.max_args.get() > 1 { self.template.size_of(&Input::of_json(&entry.payload)) } else { 0 };
        if self.group.1 + size > self.room {
            self.end_command();
        }
        self.group.0.push(entry);
        self.group.1 += size;
        if self.group.0.len() == self.max_args.get() {
            self.end_command();
        }
    }

    /// Also for the last command, which may have fewer inputs.
    pub fn end_command(&mut self) {
        let (inputs, _) = std::mem::take(&mut self.group);
        if !inputs.is_empty() {
            self.last_number += 1;
            self.pushed += inputs.len() as u64;
            self.complete.push(Command { number: self.last_number, inputs });
        }
    }

    pub fn take_commands(&mut self) -> Vec<Command> {
        std::mem::take(&mut self.complete)
    }
}

/// Whether jobs have been removed, and none of those had completed. The command and the dashboard free such keys
/// as they purge, but a program or a retention does not.
pub fn has_lost_jobs(Stats { counts, totals, .. }: &Stats) -> bool {
    let stored: u64 = State::ALL.iter().map(|&state| counts.of(state)).sum();
    stored < totals.pushed && counts.completed == totals.completed
}
