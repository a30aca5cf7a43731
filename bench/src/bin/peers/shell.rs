//! The `sledq` command, which `bench/run` builds beside this program.

use std::fs::File;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use crate::ours::{self, Scores};
use crate::trial::{Figures, Outcome, Trial};

pub fn sledq() -> Option<Command> {
    Some(std::env::current_exe().ok()?.with_file_name("sledq")).filter(|path| path.exists()).map(Command::new)
}

fn succeed(command: &mut Command) -> Outcome<()> {
    let status = command.stdout(Stdio::null()).status()?;
    if status.success() { Ok(()) } else { Err(format!("{command:?}: {status}").into()) }
}

fn write_lines(trial: &Trial) -> Outcome<PathBuf> {
    let path = trial.dir.join("lines");
    std::fs::write(&path, format!("{}\n", trial.payload).repeat(trial.jobs))?;
    File::open(&path)?.sync_all()?;
    Ok(path)
}

pub fn load(trial: &Trial) -> Outcome {
    let Some(mut push) = sledq() else { return Ok(Figures::new()) };
    push.arg("push").arg(trial.path()).args(["jobs", "--from"]).arg(write_lines(trial)?);
    trial.rate(|| succeed(&mut push))
}

pub fn library_load(trial: &Trial) -> Outcome {
    trial.rate(|| Ok(ours::filled(trial, Scores::Equal)?.store().close()?))
}

pub fn work(trial: &Trial) -> Outcome {
    let Some(mut work) = sledq() else { return Ok(Figures::new()) };
    load(trial)?;
    work.arg("work").arg(trial.path()).args(["jobs", "-j", "2", "--until-finished", "--", "true", "{}"]);
    trial.rate(|| succeed(&mut work))
}

pub fn xargs(trial: &Trial) -> Outcome {
    let lines = File::open(write_lines(trial)?)?;
    trial.rate(|| succeed(Command::new("xargs").args(["-P", "2", "-n", "1", "true"]).stdin(lines)))
}

/// It keeps its log, as it always does.
pub fn run(trial: &Trial, flags: &[&str]) -> Outcome {
    let Some(mut run) = sledq() else { return Ok(Figures::new()) };
    run.arg("run")
        .arg(trial.path())
        .args(flags)
        .args(["-j", "2", "--from"])
        .arg(write_lines(trial)?)
        .args(["--", "true"]);
    trial.rate(|| succeed(&mut run))
}

pub fn parallel(trial: &Trial) -> Outcome {
    if Command::new("parallel").arg("--version").output().is_err() {
        return Ok(Figures::new());
    }
    let (lines, mut parallel) = (File::open(write_lines(trial)?)?, Command::new("parallel"));
    parallel.args(["--will-cite", "-j", "2", "--joblog"]).arg(trial.dir.join("log")).arg("true").stdin(lines);
    trial.rate(|| succeed(&mut parallel))
}
