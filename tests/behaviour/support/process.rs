//! Other processes: parts of a test that are to be killed, and the examples.

use std::fmt::Display;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Output, Stdio};
use std::{any, env, process};

use super::{Outcome, spawn};

const STORE_VARIABLE: &str = "SLEDQ_TEST_STORE";
/// Tells a child's report from the test harness's own output.
const REPORT_MARK: &str = "report: ";

/// A closure that runs in a process of its own, which is this binary running the same test.
pub struct Program {
    test: &'static str,
}

impl Program {
    /// This must be a test's first statement. In the child, it runs `main` and does not return.
    pub fn new<F: FnOnce(&Path) -> Outcome>(main: F) -> Self {
        if let Some(store) = env::var_os(STORE_VARIABLE) {
            main(Path::new(&store)).unwrap();
            process::exit(0);
        }
        let (_crate, closure) = any::type_name::<F>().split_once("::").unwrap();
        Self { test: closure.trim_end_matches("::{{closure}}") }
    }

    pub fn start(&self, store: &Path) -> Process {
        let mut command = Command::new(env::current_exe().unwrap());
        Process::start(command.args([self.test, "--exact", "--nocapture"]).env(STORE_VARIABLE, store))
    }
}

/// For a child: tells the parent, and waits to be killed with everything still open.
pub fn report_and_hang(message: impl Display) -> ! {
    println!("{REPORT_MARK}{message}");
    // This ends only if the parent is gone.
    let _ = io::stdin().read_line(&mut String::new());
    process::exit(1)
}

/// A child that does not outlive its test.
pub struct Process(Child);

impl Process {
    pub fn start(command: &mut Command) -> Self {
        Self(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap())
    }

    pub fn id(&self) -> u32 {
        self.0.id()
    }

    /// Waits for [`report_and_hang`].
    pub fn report(&mut self) -> String {
        self.output_after(REPORT_MARK)
    }

    /// Waits for `mark` on its standard output, and returns the rest of that line.
    pub fn output_after(&mut self, mark: &'static str) -> String {
        text_after(mark, self.0.stdout.take().unwrap())
    }

    /// Waits for `text` on its standard error, which must be piped.
    pub fn wait_for_note(&mut self, text: &'static str) {
        text_after(text, self.0.stderr.take().unwrap());
    }

    /// As with Ctrl-C.
    #[cfg(unix)]
    pub fn interrupt(&self) {
        assert!(
            Command::new("sh").args(["-c", &format!("kill -INT {}", self.id())]).status().unwrap().success()
        );
    }

    pub fn wait(mut self) -> ExitStatus {
        spawn(move || self.0.wait().unwrap()).join()
    }

    /// Sends `kill -9`, and returns while it may still be dying.
    #[cfg(target_os = "linux")]
    pub fn kill_without_waiting(&mut self) {
        self.0.kill().unwrap();
    }

    /// As with `kill -9`.
    pub fn kill(self) {
        drop(self);
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

/// The rest of the first line that holds `mark`.
fn text_after(mark: &'static str, stream: impl Read + Send + 'static) -> String {
    let mut lines = BufReader::new(stream).lines().map(Result::unwrap);
    spawn(move || lines.find_map(|line| Some(line.split_once(mark)?.1.to_owned()))).join().expect(mark)
}

/// `cargo test` builds the examples, but `cargo test --test behaviour` does not.
pub fn example(name: &str) -> Command {
    crate::built::built(&format!("examples/{name}"))
}

pub struct Finished {
    pub code: Option<i32>,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl Finished {
    /// Its output, given that it succeeded.
    #[track_caller]
    pub fn lines(&self) -> Vec<&str> {
        assert_eq!(self.code, Some(0), "{}", self.stderr);
        str::from_utf8(&self.stdout).unwrap().lines().collect()
    }

    #[track_caller]
    pub fn assert_refused(&self, reason: &str) {
        assert_eq!((self.code, self.stdout.len()), (Some(1), 0), "{}", self.stderr);
        assert!(self.stderr.contains(reason), "{}", self.stderr);
    }
}

#[track_caller]
pub fn run(command: &mut Command) -> Finished {
    let child = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let Output { status, stdout, stderr } = spawn(|| child.wait_with_output()).join().unwrap();
    Finished { code: status.code(), stdout, stderr: String::from_utf8_lossy(&stderr).into_owned() }
}
