//! A timeout holds while the owner of a shared store is suspended.

#![allow(clippy::redundant_closure, reason = "a program finds its test by the name of its closure")]

mod scenarios;

use std::path::Path;

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};
use sledq::Store;

use crate::support::*;

/// Dropping it lets the process go on.
struct Frozen(Pid);

impl Drop for Frozen {
    fn drop(&mut self) {
        kill_process(self.0, Signal::CONT).unwrap();
    }
}

type Freeze = Box<dyn FnOnce() -> Frozen + Send>;

fn serve(path: &Path) -> Outcome {
    let _store = Store::options().shared(true).open(path)?;
    report_and_hang("serving")
}

fn beside(owner: &Program, scenario: fn(&Store, Freeze) -> Outcome) -> Outcome {
    let dir = tempfile::tempdir()?;
    let mut owner = owner.start(dir.path());
    owner.report();
    let pid = Pid::from_raw(owner.id().try_into()?).unwrap();
    let freeze = move || {
        kill_process(pid, Signal::STOP).unwrap();
        waitid(WaitId::Pid(pid), WaitIdOptions::STOPPED).unwrap();
        Frozen(pid)
    };
    scenario(&Store::options().lock_wait(10 * WATCHDOG).connect(dir.path())?, Box::new(freeze))
}

#[test]
fn every_timeout_holds() -> Outcome {
    let owner = Program::new(|path| serve(path));
    beside(&owner, scenarios::every_timeout_holds)
}

#[test]
fn a_push_says_whether_it_may_be_stored() -> Outcome {
    let owner = Program::new(|path| serve(path));
    beside(&owner, scenarios::a_push_says_whether_it_may_be_stored)
}

#[test]
fn a_pop_that_has_its_job_delivers_it_once() -> Outcome {
    let owner = Program::new(|path| serve(path));
    beside(&owner, scenarios::a_pop_that_has_its_job_delivers_it_once)
}

#[test]
fn a_pool_keeps_its_shutdown_timeout() -> Outcome {
    let owner = Program::new(|path| serve(path));
    beside(&owner, scenarios::a_pool_keeps_its_shutdown_timeout)
}
