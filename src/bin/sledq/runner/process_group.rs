//! Signalling the jobs' process groups from other threads.

use std::io;
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, RwLock, RwLockWriteGuard};
use rustix::io::retry_on_intr;
use rustix::process::{
    Pid, Signal, WaitId, WaitIdOptions, WaitOptions, kill_process_group, test_kill_process_group, waitid,
    waitpid,
};

use super::watchdog;

/// The end of a whole group cannot be awaited.
const LOOK_AGAIN: Duration = Duration::from_millis(5);

/// Leaders that are not reaped, so that their numbers cannot be another's. Each keeps its index, which is its row in
/// the watchdog's table.
static LEADERS: Mutex<Vec<Option<Pid>>> = Mutex::new(Vec::new());
/// Held for reading to start or reap a leader. It keeps how long all groups have been frozen.
static GATE: RwLock<Duration> = RwLock::new(Duration::ZERO);

/// The clock of time limits, which stands still between Ctrl-Z and `fg`.
pub fn job_time() -> Instant {
    let frozen = GATE.read();
    Instant::now() - *frozen
}

/// While it lives no job starts, and none is seen to end. So a job that dies with us is not counted as failed.
pub struct AllGroups {
    frozen: RwLockWriteGuard<'static, Duration>,
    since: Instant,
}

impl AllGroups {
    pub fn freeze() -> Self {
        Self { frozen: GATE.write(), since: Instant::now() }
    }

    pub fn signal(&self, signal: Signal) {
        LEADERS.lock().iter().flatten().for_each(|&leader| send(leader, signal));
    }

    /// Waits up to `limit` for all groups to end. It reaps their leaders, so this process must end next.
    pub fn await_end(&self, limit: Duration) {
        let leaders = LEADERS.lock().clone();
        for leader in leaders.into_iter().flatten() {
            while self.since.elapsed() < limit {
                // It fails once the leader is reaped.
                let _ = waitpid(Some(leader), WaitOptions::NOHANG);
                if test_kill_process_group(leader).is_err() {
                    replace_leader(Some(leader), None);
                    break;
                }
                std::thread::sleep(LOOK_AGAIN);
            }
        }
    }
}

impl Drop for AllGroups {
    fn drop(&mut self) {
        *self.frozen += self.since.elapsed();
    }
}

#[derive(Default)]
pub struct ProcessGroup(Mutex<GroupState>);

#[derive(Default)]
struct GroupState {
    /// Set only while it is not reaped.
    leader: Option<Pid>,
    last_signal: Option<Signal>,
    /// The leader had exited before the first signal, which was only for what it left behind.
    had_exited: bool,
}

impl ProcessGroup {
    /// `None` if the job was stopped before it could start. `command` must lead its own group.
    pub fn spawn(&self, command: &mut Command) -> io::Result<Option<Child>> {
        let (_gate, mut state) = (GATE.read(), self.0.lock());
        let child = state.last_signal.is_none().then(|| command.spawn()).transpose()?;
        state.leader = child.as_ref().map(Pid::from_child);
        replace_leader(None, state.leader);
        Ok(child)
    }

    pub fn signal(&self, signal: Signal) {
        let mut state = self.0.lock();
        let is_first = state.last_signal.replace(signal).is_none();
        let Some(leader) = state.leader else { return };
        if is_first {
            let options = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT | WaitIdOptions::NOHANG;
            state.had_exited = matches!(waitid(WaitId::Pid(leader), options), Ok(Some(_)));
        }
        send(leader, signal);
    }

    pub fn was_signalled(&self) -> bool {
        self.0.lock().last_signal.is_some()
    }

    pub fn was_killed(&self) -> bool {
        self.0.lock().last_signal == Some(Signal::KILL)
    }

    /// `None` if the child was told to stop, whatever it then exited with.
    pub fn wait(&self, child: &mut Child) -> io::Result<Option<ExitStatus>> {
        let (leader, options) = (Pid::from_child(child), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT);
        let exited = retry_on_intr(|| waitid(WaitId::Pid(leader), options));
        let (_gate, mut state) = (GATE.read(), self.0.lock());
        if state.last_signal.is_some() {
            // For any process that outlived its leader.
            send(leader, Signal::KILL);
        }
        state.leader = None;
        replace_leader(Some(leader), None);
        exited?;
        child.wait().map(|status| Some(status).filter(|_| state.last_signal.is_none() || state.had_exited))
    }
}

fn replace_leader(old: Option<Pid>, new: Option<Pid>) {
    let mut leaders = LEADERS.lock();
    let row = leaders.iter().position(|&leader| leader == old).unwrap_or(leaders.len());
    match leaders.get_mut(row) {
        Some(leader) => *leader = new,
        None => leaders.push(new),
    }
    watchdog::set_row(row, new);
}

fn send(group: Pid, signal: Signal) {
    // It fails only if no process is left that we may signal.
    let _ = kill_process_group(group, signal);
}
