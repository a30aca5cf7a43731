//! Telling new inputs from known ones, grouping them into commands, and numbering those.

use sledq::{Job, JobId, State, Stats, UntypedQueue};

use super::entry::Entry;
use super::grouping::Grouping;
use crate::exit::{CommandError, Result};
use crate::runner::Files;
use crate::runner::record::Record;
use crate::template::{Input, Template};

/// A command of `-X` or `-m` gets no more, as with GNU parallel and xargs.
const FILLED_BYTES: usize = 128 << 10;

pub struct Command {
    pub number: i64,
    pub inputs: Vec<Entry>,
}

pub enum Recognition {
    New,
    Known(JobId),
    /// Its job was removed before it completed, and still has the key. It counts as new.
    Lost,
    /// Its file has changed since its job ran.
    Changed(Box<Job>),
}

/// What decides which inputs are new, and which share a command.
#[derive(Clone, Copy)]
pub struct Rules {
    pub grouping: Grouping,
    pub slots: usize,
    pub if_changed: bool,
}

pub struct Numbering<'a> {
    /// `None` in a dry run that has no queue yet.
    queue: Option<&'a UntypedQueue>,
    template: &'a Template,
    rules: Rules,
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
    /// Where the order of a command's inputs matters: how many of the next command's were read, and the job of the last.
    tuple: Option<(usize, Option<Job>)>,
}

impl<'a> Numbering<'a> {
    pub fn new(queue: Option<&'a UntypedQueue>, template: &'a Template, rules: Rules) -> Self {
        let has_tuples = template.has_position()
            && rules.grouping.max_inputs().get() > 1
            && !rules.grouping.fills_commands();
        Self {
            queue,
            template,
            rules,
            room: match rules.grouping.fills_commands() {
                true => template.room_for_inputs().min(FILLED_BYTES),
                false if has_tuples => usize::MAX,
                false => template.room_for_inputs(),
            },
            tuple: has_tuples.then_some((0, None)),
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
        if let Some(tuple) = self.tuple.as_mut().filter(|_| !self.group.0.is_empty()) {
            *tuple = (0, None);
        }
        Ok(std::mem::take(&mut self.group).0)
    }

    pub fn recognise(&mut self, entry: &Entry) -> Result<Recognition> {
        let (recognition, max_args) = (self.look_up(entry)?, self.max_args());
        let Some((read, last)) = &mut self.tuple else { return Ok(recognition) };
        // To skip a known input would move each one after it to another position, as from `cp`'s target to its source.
        let job = match (&recognition, self.queue) {
            (Recognition::Known(id), Some(queue)) => queue.store().job(*id)?,
            _ => None,
        };
        let is_in_step = match (&*last, &job) {
            (Some(last), Some(job)) => last.score() == job.score() && last.id() < job.id(),
            (last, job) => last.is_none() && job.is_none(),
        };
        if *read > 0 && !is_in_step {
            return Err(CommandError::new(format!(
                "the command for the input {} would have an input that an earlier run gave to another, and it names them by \
                 position; add only whole sets of new inputs, or make each set one input with :::+ or --colsep in a new --queue",
                entry.payload
            )));
        }
        (*read, *last) = ((*read + 1) % max_args, job);
        Ok(recognition)
    }

    fn look_up(&self, entry: &Entry) -> Result<Recognition> {
        let Some(queue) = self.queue.filter(|_| self.may_know_inputs) else { return Ok(Recognition::New) };
        Ok(match queue.key_holder(&entry.key)? {
            Some(id) if self.has_lost_jobs && queue.store().job(id)?.is_none() => Recognition::Lost,
            Some(id) if self.rules.if_changed => {
                let job = queue
                    .store()
                    .job(id)?
                    .filter(|job| matches!(job.state(), State::Completed | State::Failed));
                let record = job.as_ref().map(|job| Record::of(queue.store(), job)).transpose()?.flatten();
                let files = Files::named_by(&self.template.all(&Input::of_json(&entry.payload)));
                let has_changed = record.is_some_and(|record| files.have_changed_since(&record));
                job.filter(|_| has_changed)
                    .map_or(Recognition::Known(id), |job| Recognition::Changed(job.into()))
            }
            Some(id) => Recognition::Known(id),
            None => Recognition::New,
        })
    }

    /// For an input that is not known.
    pub fn add(&mut self, entry: Entry) {
        let size =
            if self.max_args() > 1 { self.template.size_of(&Input::of_json(&entry.payload)) } else { 0 };
        if self.group.1 + size > self.room {
            self.end_command();
        }
        self.group.0.push(entry);
        self.group.1 += size;
        if self.group.0.len() == self.max_args() {
            self.end_command();
        }
    }

    /// For an input whose file has changed. It has a command to itself, which keeps its number, and so its place in the output.
    pub fn add_again(&mut self, entry: Entry, number: i64) {
        self.pushed += 1;
        self.complete.push(Command { number, inputs: vec![entry] });
    }

    /// For an end that is not that of the list. A later run could not add to a part of a set.
    pub fn drop_partial_tuple(&mut self) {
        if self.tuple.is_some() {
            self.group = Default::default();
        }
    }

    fn max_args(&self) -> usize {
        self.rules.grouping.max_inputs().get()
    }

    /// After the last input.
    pub fn finish(&mut self) {
        let mut rest = std::mem::take(&mut self.group).0.into_iter();
        let each =
            rest.len().div_ceil(if self.rules.grouping.fills_commands() { self.rules.slots } else { 1 });
        while rest.len() > 0 {
            self.group.0.extend(rest.by_ref().take(each));
            self.end_command();
        }
    }

    fn end_command(&mut self) {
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
