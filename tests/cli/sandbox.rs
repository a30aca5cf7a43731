//! A directory to run commands in. The store in it is called `s`.

use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use crossbeam_channel::Receiver;
use serde_json::Value;
use sledq::{Event, EventKind, Store};
use tempfile::TempDir;

/// Only a broken test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(60);

pub struct Sandbox(TempDir);

#[derive(Debug, PartialEq)]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// A command in the background, killed if its test fails.
pub struct Running(pub Child);

impl Sandbox {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Owns the store as a program would.
    pub fn serve(&self) -> Store {
        Store::options().control_socket(true).open(self.path("s")).unwrap()
    }

    /// Words are split at spaces, and what follows ` $ ` is a script for `sh`.
    pub fn command(&self, line: &str) -> Command {
        let (words, script) =
            line.split_once(" $ ").map_or((line, None), |(words, script)| (words, Some(script)));
        let mut command = Command::new(env!("CARGO_BIN_EXE_sledq"));
        command.current_dir(&self.0).args(words.split(' '));
        command.args(script.into_iter().flat_map(|script| ["--", "sh", "-c", script]));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// `sledq` is `$0` in the script.
    pub fn in_shell(&self, script: &str) -> Running {
        let mut shell = Command::new("bash");
        shell.args(["-c", script, env!("CARGO_BIN_EXE_sledq")]).current_dir(&self.0);
        Running(shell.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap())
    }

    pub fn start(&self, line: &str) -> Running {
        Running(self.command(line).spawn().unwrap())
    }

    pub fn run(&self, line: &str) -> Ran {
        self.start(line).finish()
    }

    /// For words that have spaces, which follow those of `line`.
    pub fn run_words(&self, line: &str, words: &[&str]) -> Ran {
        Running(self.command(line).args(words).spawn().unwrap()).finish()
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn pipe(&self, input: impl AsRef<[u8]>, line: &str) -> Ran {
        self.feed(input, line).finish()
    }

    pub fn feed(&self, input: impl AsRef<[u8]>, line: &str) -> Running {
        let mut running = self.start(line);
        // A command that refuses its input need not read all of it.
        let _ = running.0.stdin.take().unwrap().write_all(input.as_ref());
        running
    }

    #[track_caller]
    pub fn ok(&self, line: &str) -> String {
        self.run(line).ok()
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> Vec<Value> {
        self.ok(&format!("{line} --json")).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// The jobs of queue `q` in one state.
    pub fn count(&self, state: &str) -> u64 {
        self.json("stats s q")[0]["counts"][state].as_u64().unwrap()
    }

    /// A named pipe, for a job to wait on.
    pub fn make_gate(&self) {
        assert!(Command::new("mkfifo").arg(self.path("gate")).status().unwrap().success());
    }
}

impl Running {
    pub fn finish(mut self) -> Ran {
        drop(self.0.stdin.take());
        let (stdout, stderr) = (self.0.stdout.take(), self.0.stderr.take());
        let stderr = std::thread::spawn(|| stderr.map(|pipe| std::io::read_to_string(pipe).unwrap()));
        let stdout = stdout.map(|pipe| std::io::read_to_string(pipe).unwrap()).unwrap_or_default();
        Ran {
            code: self.0.wait().unwrap().code(),
            stdout,
            stderr: stderr.join().unwrap().unwrap_or_default(),
        }
    }

    pub fn signal(&self, signal: rustix::process::Signal) {
        rustix::process::kill_process(rustix::process::Pid::from_child(&self.0), signal).unwrap();
    }

    pub fn next_line(&mut self) -> String {
        read_line(self.0.stdout.as_mut().unwrap())
    }

    pub fn next_message(&mut self) -> String {
        read_line(self.0.stderr.as_mut().unwrap())
    }
}

/// Reads no further than the line's end.
fn read_line(pipe: impl std::io::Read) -> String {
    let mut line = String::new();
    BufReader::with_capacity(1, pipe).read_line(&mut line).unwrap();
    line
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

impl Ran {
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, Some(0), "{self:?}");
        self.stdout
    }

    #[track_caller]
    pub fn ends(&self, code: i32, message: &str) {
        assert!(
            self.code == Some(code) && self.stderr.contains(message),
            "wanted {code} and {message:?}: {self:?}"
        );
    }
}

pub fn await_event(events: &Receiver<Event>, kind: EventKind) {
    while !matches!(events.recv_timeout(PATIENCE).unwrap(), Event::Job(event) if event.kind() == kind) {}
}
