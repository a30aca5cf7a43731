//! `run --joblog`: GNU parallel's table, with a line for each command that has ended for good.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use sledq::{Filter, State, UntypedQueue};

use super::record::Record;
use crate::exit::{CommandError, Result};
use crate::template::{Context, Input, Template};

const HEADER: &str = "Seq\tHost\tStarttime\tJobRuntime\tSend\tReceive\tExitval\tSignal\tCommand\n";

pub struct JobLog {
    file: File,
    path: PathBuf,
}

impl JobLog {
    /// Writes it anew from what the queue has, so no kill leaves a line missing or doubled. With a `+` before its name, it only appends.
    pub fn open(name: &Path, queue: &UntypedQueue, template: &Template) -> Result<Self> {
        let appended = name.to_str().and_then(|name| name.strip_prefix('+')).map(Path::new);
        let path = appended.unwrap_or(name);
        let path = if path == "-" { Path::new("/dev/stdout") } else { path };
        let file =
            File::options().append(true).create(true).open(path).map_err(|cause| unwritable(path, &cause))?;
        let log = Self { file, path: path.to_owned() };
        let failed = |cause| unwritable(path, &cause);
        let is_file = log.file.metadata().map_err(failed)?.is_file() && !path.starts_with("/dev");
        if appended.is_none() && is_file {
            log.file.set_len(0).map_err(failed)?;
        }
        let mut out = BufWriter::new(&log.file);
        if !is_file || log.file.metadata().map_err(failed)?.len() == 0 {
            out.write_all(HEADER.as_bytes()).map_err(failed)?;
        }
        let mut jobs = queue.find(Filter::new().state(State::Completed).state(State::Failed)).peekable();
        let (mut inputs, mut record) = (Vec::new(), None);
        while let Some(job) = jobs.next().filter(|_| appended.is_none()).transpose()? {
            inputs.push(Input::of_job(job.id(), &job.any_payload())?);
            record = record.map_or_else(|| Record::of(queue.store(), &job), |record| Ok(Some(record)))?;
            if !matches!(jobs.peek(), Some(Ok(next)) if next.score() == job.score()) {
                let command = template.show(&Context {
                    inputs: &std::mem::take(&mut inputs),
                    number: job.score(),
                    slot: 1,
                });
                let line =
                    record.take().map(|record| line(job.score(), &record, &command.unwrap_or_default()));
                out.write_all(&line.unwrap_or_default()).map_err(failed)?;
            }
        }
        out.flush().map_err(failed)?;
        drop(out);
        Ok(log)
    }

    /// Fails if the file tells of commands that the queue does not know, since to go on would repeat them.
    pub fn refuse_foreign(name: &Path, queue: &UntypedQueue) -> Result<()> {
        let path = name.to_str().and_then(|name| name.strip_prefix('+')).map_or(name, Path::new);
        let has_lines = path.metadata().is_ok_and(|file| file.is_file() && file.len() > HEADER.len() as u64);
        if has_lines && !path.starts_with("/dev") && queue.stats()?.totals.pushed == 0 {
            return Err(CommandError::new(format!(
                "{path:?} logs commands that this store has not run, and `run` resumes only from its store; \
                 finish that batch with the program that began it, or name another --joblog to run all inputs"
            )));
        }
        Ok(())
    }

    pub fn add(&self, number: i64, record: &Record, command: &[u8]) -> Result<()> {
        (&self.file).write_all(&line(number, record, command)).map_err(|cause| unwritable(&self.path, &cause))
    }
}

fn unwritable(path: &Path, cause: &std::io::Error) -> CommandError {
    CommandError::new(format!("cannot write {path:?}: {cause}; name another --joblog"))
}

fn line(number: i64, record: &Record, command: &[u8]) -> Vec<u8> {
    let started =
        record.started.parse::<jiff::Timestamp>().map_or(0.0, |time| time.as_duration().as_secs_f64());
    // Without either, it was stopped for its time limit or never began.
    let signal = record.signal.unwrap_or(if record.exit_code.is_none() { libc::SIGTERM } else { 0 });
    let code = record.exit_code.unwrap_or(if record.signal.is_some() { 0 } else { -1 });
    let (seconds, bytes) = (record.seconds, record.stdout.bytes);
    let mut line =
        format!("{number}\t:\t{started:.3}\t{seconds:10.3}\t0\t{bytes}\t{code}\t{signal}\t").into_bytes();
    // A spreadsheet would take it for a formula.
    line.extend(command.first().filter(|first| b"=+-@".contains(first)).map(|_| b' '));
    for byte in command {
        match byte {
            b'\t' | b'\n' | b'\r' => line.extend(byte.escape_ascii()),
            _ => line.push(*byte),
        }
    }
    line.push(b'\n');
    line
}
