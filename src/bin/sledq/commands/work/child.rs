//! Running one job's process, and keeping its output together.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{ioctl_fionbio, retry_on_intr};
use rustix::process::Signal;
use sledq::JobId;
use tempfile::SpooledTempFile;

use super::process_group::ProcessGroup;

const PLACEHOLDER: &str = "{}";
/// Output beyond this waits in a temporary file.
const MAX_MEMORY_BYTES: usize = 1 << 20;
/// Leaves room for the exit code in the 2 KiB that a job keeps of an error.
const TAIL_BYTES: usize = 1900;
/// A process that left the group can hold the pipes open, so a kill may not wake the reader.
const KILL_CHECK: Timespec = Timespec { tv_sec: 1, tv_nsec: 0 };

/// Whether the jobs' output so far stops in the middle of a line.
pub static LINE_IS_OPEN: AtomicBool = AtomicBool::new(false);

pub enum Ending {
    Exited(ExitStatus),
    /// By its time limit or an interrupt.
    Stopped,
    /// The payload cannot be an argument, so no attempt will do better.
    Unfit(&'static str),
}

pub struct Output {
    stdout: SpooledTempFile,
    stderr: SpooledTempFile,
}

pub struct Invocation {
    command: Command,
    /// For standard input, if the payload is in no argument.
    input: Option<String>,
}

impl Invocation {
    /// `template` is not empty. Nothing here rules out `posix_spawn`, which is far faster than a fork.
    pub fn new(template: &[String], payload: &str, id: JobId, attempt: u32) -> Self {
        let input = (!template.iter().any(|word| word.contains(PLACEHOLDER))).then(|| format!("{payload}\n"));
        let mut words = template.iter().map(|word| word.replace(PLACEHOLDER, payload));
        let mut command = Command::new(words.next().unwrap_or_default());
        command
            .args(words)
            .env("SLEDQ_JOB_ID", id.to_string())
            .env("SLEDQ_ATTEMPT", attempt.to_string())
            .stdin(if input.is_some() { Stdio::piped() } else { Stdio::null() })
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            // So that Ctrl-C reaches only us, and a stop reaches all that the job started.
            .process_group(0);
        Self { command, input }
    }

    /// An error is no fault of the job's, and says what to do.
    pub fn run(mut self, process_group: &ProcessGroup, output: &mut Output) -> Result<Ending, String> {
        let spawned = process_group.spawn(&mut self.command);
        let (program, is_argument) = (self.command.get_program(), self.input.is_none());
        let mut child = match spawned {
            Ok(Some(child)) => child,
            Ok(None) => return Ok(Ending::Stopped),
            Err(cause) if is_argument && cause.kind() == ErrorKind::ArgumentListTooLong => {
                return Ok(Ending::Unfit("the payload is too long for an argument; leave out {}"));
            }
            Err(cause)
                if is_argument
                    && cause.kind() == ErrorKind::InvalidInput
                    && cause.raw_os_error().is_none() =>
            {
                return Ok(Ending::Unfit("an argument cannot hold the payload's NUL; leave out {}"));
            }
            Err(cause) => {
                return Err(format!("cannot start {program:?}: {cause}; check the command, or lower -j"));
            }
        };
        let pumped = pump(&mut child, self.input.unwrap_or_default().as_bytes(), process_group, output);
        if pumped.is_err() {
            process_group.signal(Signal::KILL);
        }
        let status = process_group.wait(&mut child);
        pumped.map_err(|cause| format!("cannot keep the output of {program:?}: {cause}; check TMPDIR"))?;
        let status = status.map_err(|cause| format!("cannot wait for {program:?}: {cause}"))?;
        Ok(status.map_or(Ending::Stopped, Ending::Exited))
    }
}

/// Feeds and drains the child on this one thread, until its pipes are closed.
fn pump(
    child: &mut Child,
    mut input: &[u8],
    process_group: &ProcessGroup,
    output: &mut Output,
) -> io::Result<()> {
    const STDIN: usize = 0;
    const STDOUT: usize = 1;
    let mut pipes = [
        child.stdin.take().map(OwnedFd::from),
        child.stdout.take().map(OwnedFd::from),
        child.stderr.take().map(OwnedFd::from),
    ]
    .map(|pipe| pipe.map(File::from));
    pipes[STDIN].iter().try_for_each(|stdin| ioctl_fionbio(stdin, true))?;
    let mut buffer = [0; 16 << 10];
    while pipes.iter().any(Option::is_some) && !process_group.was_killed() {
        let (indexes, mut polled): (Vec<_>, Vec<_>) = (pipes.iter().enumerate())
            .filter_map(|(index, pipe)| {
                let wanted = if index == STDIN { PollFlags::OUT } else { PollFlags::IN };
                Some((index, PollFd::new(pipe.as_ref()?, wanted)))
            })
            .unzip();
        retry_on_intr(|| poll(&mut polled, Some(&KILL_CHECK)))?;
        let ready: Vec<_> = indexes
            .into_iter()
            .zip(polled)
            .filter(|(_, pipe)| !pipe.revents().is_empty())
            .map(|(index, _)| index)
            .collect();

        for index in ready {
            let Some(pipe) = &mut pipes[index] else { continue };
            let is_open = if index == STDIN {
                feed(pipe, &mut input)?
            } else {
                let len = pipe.read(&mut buffer)?;
                if index == STDOUT { &mut output.stdout } else { &mut output.stderr }
                    .write_all(&buffer[..len])?;
                len > 0
            };
            if !is_open {
                pipes[index] = None;
            }
        }
    }
    Ok(())
}

/// Returns whether there is more to write.
fn feed(stdin: &mut File, input: &mut &[u8]) -> io::Result<bool> {
    match stdin.write(input) {
        Ok(len) => *input = &input[len..],
        Err(error) if error.kind() == ErrorKind::WouldBlock => {}
        // A command need not read its input.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => return Ok(false),
        Err(error) => return Err(error),
    }
    Ok(!input.is_empty())
}

impl Output {
    pub fn new() -> Self {
        Self {
            stdout: SpooledTempFile::new(MAX_MEMORY_BYTES),
            stderr: SpooledTempFile::new(MAX_MEMORY_BYTES),
        }
    }

    pub fn is_empty(&mut self) -> bool {
        [&mut self.stdout, &mut self.stderr]
            .into_iter()
            .all(|kept| kept.stream_position().is_ok_and(|len| len == 0))
    }

    /// Holds standard output throughout, so that no other job's lines come in between.
    pub fn pass_on(&mut self) -> io::Result<()> {
        let mut stdout = io::stdout().lock();
        if self.stdout.stream_position()? > 0 {
            let mut last = [0];
            self.stdout.seek(SeekFrom::End(-1))?;
            self.stdout.read_exact(&mut last)?;
            LINE_IS_OPEN.store(last != *b"\n", Relaxed);
        }
        self.stdout.rewind()?;
        io::copy(&mut self.stdout, &mut stdout)?;
        stdout.flush()?;
        self.stderr.rewind()?;
        io::copy(&mut self.stderr, &mut io::stderr().lock()).map(drop)
    }

    pub fn stderr_tail(&mut self) -> io::Result<String> {
        let len = self.stderr.seek(SeekFrom::End(0))?;
        self.stderr.seek(SeekFrom::Start(len.saturating_sub(TAIL_BYTES as u64)))?;
        let mut tail = Vec::new();
        self.stderr.read_to_end(&mut tail)?;
        // Replacement characters can make it longer again.
        let text = String::from_utf8_lossy(&tail);
        Ok(text[text.ceil_char_boundary(text.len().saturating_sub(TAIL_BYTES))..].trim().to_owned())
    }
}
