//! The threads that run commands. They are started as they are needed, and then reused.

use std::io::ErrorKind;
use std::os::unix::process::ExitStatusExt;
use std::sync::Arc;
use std::thread;
use std::time::Instant;

use crossbeam_channel::{Receiver, Sender};

use super::capture::{Capture, Stream};
use super::child::{Ending, Invocation};
use super::events::{Event, Report};
use super::output_file::Fingerprint;
use super::process_group::ProcessGroup;
use super::record::Record;
use super::result_files::ResultPaths;
use crate::exit::{CommandError, Result};

pub struct Task {
    pub invocation: Invocation,
    pub process_group: Arc<ProcessGroup>,
    pub capture: Capture,
    /// The supervisor decides whether and when the output is printed.
    pub holds_output: bool,
    pub results: Option<Result<ResultPaths, String>>,
    /// Set if standard output goes to a file: what a killed run may have printed of it.
    pub in_file: Option<Fingerprint>,
}

/// Its threads end when it is dropped.
pub struct Runners {
    tasks: (Sender<Task>, Receiver<Task>),
    events: Sender<Event>,
    size: usize,
}

impl Runners {
    pub fn new(events: Sender<Event>) -> Self {
        Self { tasks: crossbeam_channel::unbounded(), events, size: 0 }
    }

    pub fn grow_to(&mut self, size: usize) -> Result<()> {
        while self.size < size {
            let (tasks, events) = (self.tasks.1.clone(), self.events.clone());
            spawn(move || tasks.iter().for_each(|task| Event::Ended(perform(task)).send(&events)))?;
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

fn perform(Task { invocation, process_group, mut capture, holds_output, results, in_file }: Task) -> Report {
    let (started, stopwatch) = (jiff::Timestamp::now(), Instant::now());
    let mut ending =
        match results.as_ref().map(|paths| paths.as_ref().map(|paths| (paths, paths.create()))) {
            Some(Err(reason)) => Ok(Ending::Unfit(reason.clone())),
            Some(Ok((paths, Err(cause)))) if cause.kind() == ErrorKind::InvalidFilename => {
                Ok(Ending::Unfit(paths.describe(&cause)))
            }
            Some(Ok((paths, Err(cause)))) => Err(paths.describe(&cause)),
            created => {
                capture.files = created.and_then(|created| created.ok()?.1.ok());
                invocation.run(&process_group, &mut capture)
            }
        }
        .map_err(CommandError::new);
    capture.files = None;
    let status = if let Ok(Ending::Exited(status)) = ending { Some(status) } else { None };
    let record = Box::new(Record {
        started: format!("{started:.9}"),
        seconds: stopwatch.elapsed().as_secs_f64(),
        exit_code: status.and_then(|status| status.code()),
        signal: status.and_then(|status| status.signal()),
        stdout: capture.kept(Stream::Stdout),
        stderr: capture.kept(Stream::Stderr),
        output_in: None,
        stamp: None,
    });
    let in_file = in_file.filter(|_| capture.has_stdout());
    if let Some(Err(cause)) = in_file.map(|printed| capture.measure(printed)) {
        ending =
            Err(CommandError::new(format!("cannot read back a command's output: {cause}; check TMPDIR")));
    }
    let is_printed = !holds_output && in_file.is_none();
    if is_printed {
        capture.pass_on_all();
    }
    Report { id: invocation.id, ending, record, capture: Box::new(capture), is_printed }
}
