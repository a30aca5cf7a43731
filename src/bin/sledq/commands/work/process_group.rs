//! Stopping a job's process group from another thread.

use std::io;
use std::process::{Child, Command, ExitStatus};

use parking_lot::Mutex;
use rustix::io::retry_on_intr;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};

#[derive(Default)]
pub struct ProcessGroup(Mutex<GroupState>);

#[derive(Default)]
struct GroupState {
    /// Set only while the leader is not reaped, so that its number cannot be another's.
    group: Option<Pid>,
    last_signal: Option<Signal>,
}

impl ProcessGroup {
    /// `None` if the job was stopped before it could start. `command` must lead its own group.
    pub fn spawn(&self, command: &mut Command) -> io::Result<Option<Child>> {
        let mut state = self.0.lock();
        let child = state.last_signal.is_none().then(|| command.spawn()).transpose()?;
        state.group = child.as_ref().map(Pid::from_child);
        Ok(child)
    }

    pub fn signal(&self, signal: Signal) {
        let mut state = self.0.lock();
        state.last_signal = Some(signal);
        state.send(signal);
    }

    pub fn was_killed(&self) -> bool {
        self.0.lock().last_signal == Some(Signal::KILL)
    }

    /// `None` if the child was told to stop, whatever it then exited with.
    pub fn wait(&self, child: &mut Child) -> io::Result<Option<ExitStatus>> {
        let (pid, options) = (Pid::from_child(child), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT);
        let exited = retry_on_intr(|| waitid(WaitId::Pid(pid), options));
        let mut state = self.0.lock();
        let was_stopped = state.last_signal.is_some();
        if was_stopped {
            // For any process that outlived its leader.
            state.send(Signal::KILL);
        }
        state.group = None;
        exited?;
        child.wait().map(|status| Some(status).filter(|_| !was_stopped))
    }
}

impl GroupState {
    fn send(&self, signal: Signal) {
        if let Some(group) = self.group {
            // It fails only if no process is left that we may signal.
            let _ = kill_process_group(group, signal);
        }
    }
}
