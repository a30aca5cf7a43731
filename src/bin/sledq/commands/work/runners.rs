//! The threads that run jobs. They are started as they are needed, and then reused.

use std::sync::Arc;
use std::thread;

use crossbeam_channel::{Receiver, Sender};
use indicatif::ProgressBar;
use sledq::JobId;

use super::child::{Ending, Invocation, Output};
use super::dispatch::Event;
use super::process_group::ProcessGroup;
use crate::exit::{CommandError, Result};

pub struct Task {
    pub id: JobId,
    pub invocation: Invocation,
    pub process_group: Arc<ProcessGroup>,
}

pub struct Report {
    pub id: JobId,
    /// An error ends the run, and costs the job nothing.
    pub ending: Result<Ending>,
    pub stderr_tail: String,
    /// The job's outcome counts, but nobody reads the output any more.
    pub met_closed_pipe: bool,
}

/// Its threads end when it is dropped.
pub struct Runners {
    tasks: (Sender<Task>, Receiver<Task>),
    events: Sender<Event>,
    bar: ProgressBar,
    size: usize,
}

impl Runners {
    pub fn new(events: Sender<Event>, bar: ProgressBar) -> Self {
        Self { tasks: crossbeam_channel::unbounded(), events, bar, size: 0 }
    }

    pub fn grow_to(&mut self, size: usize) -> Result<()> {
        while self.size < size {
            let (tasks, events, bar) = (self.tasks.1.clone(), self.events.clone(), self.bar.clone());
            spawn(move || {
                for task in tasks {
                    Event::Ended(perform(task, &bar)).send(&events);
                }
            })?;
            self.size += 1;
        }
        Ok(())
    }

    pub fn assign(&self, task: Task) {
        // `self` holds a receiver, so this cannot fail.
        let _ = self.tasks.0.send(task);
    }
}

pub fn spawn(body: impl FnOnce() + Send + 'static) -> Result<()> {
    let spawned = thread::Builder::new().spawn(body);
    spawned.map(drop).map_err(|cause| CommandError::new(format!("cannot start a thread: {cause}; lower -j")))
}

fn perform(Task { id, invocation, process_group }: Task, bar: &ProgressBar) -> Report {
    let mut output = Output::new();
    let ending = invocation.run(&process_group, &mut output).map_err(CommandError::new);
    let mut report = Report { id, ending, stderr_tail: String::new(), met_closed_pipe: false };
    if !output.is_empty() {
        report.stderr_tail = output.stderr_tail().unwrap_or_else(|cause| format!("(unreadable: {cause})"));
        let passed = if bar.is_hidden() { output.pass_on() } else { bar.suspend(|| output.pass_on()) };
        match passed.map_err(CommandError::unwritable) {
            Ok(()) => {}
            Err(CommandError::ClosedPipe) => report.met_closed_pipe = true,
            Err(failure) => report.ending = report.ending.and(Err(failure)),
        }
    }
    report
}
