//! Running one command's process.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, ioctl_fionbio, retry_on_intr};
use rustix::process::Signal;
use sledq::JobId;

use super::capture::{Capture, Stream};
use super::leftovers::{EarlierAttempt, JOB_VARIABLE, ORIGIN_VARIABLE};
use super::process_group::ProcessGroup;

/// A process that left the group can hold the pipes open, so a kill may not wake the reader.
const KILL_CHECK: Timespec = Timespec { tv_sec: 1, tv_nsec: 0 };

pub enum Ending {
    Exited(ExitStatus),
    /// By its time limit, an interrupt or `cancel --kill`.
    Stopped,
    /// No command can be made of the payload, so no attempt will do better.
    Unfit(String),
}

pub struct Invocation {
    /// The program and its arguments, or why the payload makes none.
    pub words: Result<Vec<OsString>, String>,
    pub payload_names_program: bool,
    pub stdin: Option<Vec<u8>>,
    /// GNU parallel's variables.
    pub environment: Vec<(&'static str, String)>,
    pub id: JobId,
    pub attempt: u32,
    pub origin: String,
    pub earlier_attempt: Option<EarlierAttempt>,
}

impl Invocation {
    /// An error is no fault of the job's, and says what to do.
    pub fn run(&self, process_group: &ProcessGroup, capture: &mut Capture) -> Result<Ending, String> {
        let (program, arguments) = match self.words.as_deref().map(<[_]>::split_first) {
            Ok(Some(words)) => words,
            Ok(None) => return Ok(Ending::Unfit("the payload names no program".to_owned())),
            Err(reason) => return Ok(Ending::Unfit(reason.clone())),
        };
        self.earlier_attempt.iter().for_each(|earlier| earlier.kill(process_group));
        // Nothing here rules out `posix_spawn`, which is far faster than a fork.
        let spawned = process_group.spawn(
            Command::new(program)
                .args(arguments)
                .envs(self.environment.iter().cloned())
                .env(JOB_VARIABLE, self.id.to_string())
                .env(ORIGIN_VARIABLE, &self.origin)
                .env("SLEDQ_ATTEMPT", self.attempt.to_string())
                .stdin(if self.stdin.is_some() { Stdio::piped() } else { Stdio::null() })
                .stdout(Stdio::piped())
                .stderr(Stdio::piped())
                // So that Ctrl-C reaches only us, and a stop reaches all that the job started.
                .process_group(0),
        );
        let mut child = match spawned {
            Ok(Some(child)) => child,
            Ok(None) => return Ok(Ending::Stopped),
            Err(cause) => return self.blame(program, &cause).map(Ending::Unfit),
        };
        let pumped = pump(&mut child, self.stdin.as_deref().unwrap_or_default(), process_group, capture);
        if pumped.is_err() {
            process_group.signal(Signal::KILL);
        }
        let status = process_group.wait(&mut child);
        pumped.map_err(|cause| {
            format!("cannot keep the output of {program:?}: {cause}; check TMPDIR, or the disk of --results")
        })?;
        let status = status.map_err(|cause| format!("cannot wait for {program:?}: {cause}"))?;
        Ok(status.map_or(Ending::Stopped, Ending::Exited))
    }

    /// Why a start failed: `Ok` if the payload is at fault.
    fn blame(&self, program: &OsString, cause: &io::Error) -> Result<String, String> {
        match Errno::from_io_error(cause) {
            Some(Errno::TOOBIG) => {
                Ok("the payload is too long for an argument; pass fewer with -n, or use `work --stdin`"
                    .to_owned())
            }
            None if cause.kind() == ErrorKind::InvalidInput => {
                Ok("an argument cannot hold the payload's NUL; use `work --stdin`".to_owned())
            }
            Some(
                Errno::NOENT
                | Errno::ACCESS
                | Errno::NOEXEC
                | Errno::NOTDIR
                | Errno::NAMETOOLONG
                | Errno::LOOP,
            ) if self.payload_names_program => Ok(format!("cannot start {program:?}: {cause}")),
            Some(Errno::NOENT | Errno::ACCESS) => {
                Err(format!("cannot start {program:?}: {cause}; check the command"))
            }
            _ => Err(format!("cannot start {program:?}: {cause}; check the command, or lower -j")),
        }
    }
}

/// Feeds and drains the child on this one thread, until its pipes are closed.
fn pump(
    child: &mut Child,
    mut input: &[u8],
    process_group: &ProcessGroup,
    capture: &mut Capture,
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
                capture.add(if index == STDOUT { Stream::Stdout } else { Stream::Stderr }, &buffer[..len])?;
                // With nobody to read its lines, the command meets a closed pipe, as it would without us.
                len > 0 && capture.unwritable.is_none()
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
