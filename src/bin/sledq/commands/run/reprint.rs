//! Having the [missing output](Missing) of known inputs printed again, each in its turn.

use std::collections::HashSet;
use std::num::NonZeroUsize;
use std::sync::Arc;

use crossbeam_channel::Sender;
use sledq::{JobId, State, Store, UntypedQueue};

use super::Run;
use super::earlier_output::Missing;
use super::entry::Entry;
use super::inputs::Arrivals;
use crate::exit::Result;
use crate::runner::record::Record;
use crate::runner::{Event, Inbox, Printing, Reprint};
use crate::template::{Input, Template};

pub struct Reprinter {
    missing: Missing,
    store: Store,
    template: Arc<Template>,
    printing: Printing,
    max_args: NonZeroUsize,
    /// Whether the inputs come from a pipe, whose end the output must not wait for.
    is_streaming: bool,
    events: Sender<Event>,
    /// The command whose inputs are being read: its number, the job that has its output, and those inputs.
    command: Option<(i64, JobId, Vec<Input>)>,
    /// Of the commands with several inputs, those that were sent.
    shared: HashSet<JobId>,
}

impl Reprinter {
    /// `None` if there is nothing to print again.
    pub fn new(
        run: &Run,
        queue: &UntypedQueue,
        template: &Arc<Template>,
        arrivals: &Arrivals,
        events: &Inbox,
    ) -> Result<Option<Self>> {
        if run.results.is_some() || queue.stats()?.totals.pushed == 0 {
            return Ok(None);
        }
        let missing = run.missing_output();
        Ok((!matches!(missing, Missing::None)).then(|| Self {
            missing,
            store: queue.store().clone(),
            template: template.clone(),
            printing: run.printing,
            max_args: run.grouping.max_inputs(),
            is_streaming: arrivals.is_streaming,
            events: events.sender.clone(),
            command: None,
            shared: HashSet::new(),
        }))
    }

    /// `newest` is the number of the last command that was pushed with these, if any was.
    pub fn add(&mut self, known: Vec<(JobId, Entry)>, newest: Option<i64>, is_last: bool) {
        if let Err(refusal) = self.try_add(known, newest, is_last) {
            self.missing = Missing::None;
            Event::Reprint(Err(refusal)).send(&self.events);
        }
    }

    fn try_add(
        &mut self,
        known: Vec<(JobId, Entry)>,
        mut read_through: Option<i64>,
        is_last: bool,
    ) -> Result<()> {
        for (id, entry) in known {
            if matches!(self.missing, Missing::None) {
                break;
            }
            let Some(job) = self.store.job(id)? else {
                self.missing.includes(&self.store, id, None)?;
                continue;
            };
            read_through = read_through.max(Some(job.score()));
            if !matches!(job.state(), State::Completed | State::Failed) {
                continue;
            }
            let record = if self.max_args.get() > 1 { Record::of(&self.store, &job)? } else { None };
            let holder = record.and_then(|record| record.output_in).unwrap_or(id);
            if self.command.as_ref().is_some_and(|(_, other, _)| *other != holder) {
                self.end_command()?;
            }
            let (.., inputs) = self.command.get_or_insert((job.score(), holder, Vec::new()));
            inputs.push(Input::of_json(&entry.payload));
            if inputs.len() == self.max_args.get() {
                self.end_command()?;
            }
        }
        if is_last || read_through > self.command.as_ref().map(|(number, ..)| *number) {
            self.end_command()?;
        }
        if matches!(self.missing, Missing::None) {
            Event::ReadThrough(i64::MAX).send(&self.events);
        } else if let Some(number) = read_through.filter(|_| self.is_streaming) {
            Event::ReadThrough(number).send(&self.events);
        }
        Ok(())
    }

    fn end_command(&mut self) -> Result<()> {
        let Some((number, id, inputs)) = self.command.take() else { return Ok(()) };
        let tag = self.printing.tag(&self.template, &inputs);
        if (self.max_args.get() == 1 || self.shared.insert(id))
            && self.missing.includes(&self.store, id, tag.as_deref())?
        {
            Event::Reprint(Ok(Reprint { number, id, tag })).send(&self.events);
        }
        Ok(())
    }
}
