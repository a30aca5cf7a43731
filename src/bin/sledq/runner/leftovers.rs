//! Processes of an earlier attempt that are still alive. The [watchdog](super::watchdog) misses them if it was killed
//! too, or if they made a process group of their own, as `timeout` does.
//!
//! They are found by their environment, where the system shows that in `/proc`.

use std::collections::HashSet;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rustix::process::{Pid, Signal, getpid, kill_process};
use siphasher::sip::SipHasher;
use sledq::{JobId, Store};

use super::process_group::ProcessGroup;

pub const JOB_VARIABLE: &str = "SLEDQ_JOB_ID";
/// The store's digest, the session and the time of the start, with a space between them.
pub const ORIGIN_VARIABLE: &str = "SLEDQ_ORIGIN";
/// Only a process's parent can wait for its end.
const LOOK_AGAIN: Duration = Duration::from_millis(2);

pub struct Leftovers {
    store_digest: String,
    session: u32,
    /// Those that had a process when this run began.
    jobs: HashSet<JobId>,
}

/// The processes of one job.
pub struct EarlierAttempt {
    store_digest: String,
    job: JobId,
    /// A process from before this belongs to an older store at the same path.
    pushed: SystemTime,
}

struct Process {
    pid: Pid,
    job: JobId,
    started: SystemTime,
}

impl Leftovers {
    pub fn find(store: &Store) -> Self {
        let path = store.path().canonicalize().unwrap_or_else(|_| store.path().to_owned());
        let store_digest = format!("{:016x}", SipHasher::new().hash(path.as_os_str().as_bytes()));
        let session = session_of(Path::new("/proc/self")).unwrap_or_default();
        Self { jobs: processes(&store_digest).map(|process| process.job).collect(), store_digest, session }
    }

    /// The value of [`ORIGIN_VARIABLE`] for a command that starts now.
    pub fn origin(&self) -> String {
        let now = UNIX_EPOCH.elapsed().unwrap_or_default();
        format!("{} {} {}", self.store_digest, self.session, now.as_nanos())
    }

    pub fn take(&mut self, store: &Store, id: JobId) -> sledq::Result<Option<EarlierAttempt>> {
        let job = if self.jobs.remove(&id) { store.job(id)? } else { None };
        Ok(job.map(|job| EarlierAttempt {
            store_digest: self.store_digest.clone(),
            job: id,
            pushed: job.created(),
        }))
    }
}

impl EarlierAttempt {
    /// Returns once they are dead, or `next` has been told to stop.
    pub fn kill(&self, next: &ProcessGroup) {
        while !next.was_signalled() {
            let alive = processes(&self.store_digest)
                .filter(|process| process.job == self.job && process.started >= self.pushed);
            if alive.filter(|process| kill_process(process.pid, Signal::KILL).is_ok()).count() == 0 {
                return;
            }
            std::thread::sleep(LOOK_AGAIN);
        }
    }
}

fn processes(store_digest: &str) -> impl Iterator<Item = Process> {
    std::fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(move |entry| {
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?).filter(|&pid| pid != getpid())?;
        let environment = std::fs::read(entry.path().join("environ")).ok()?;
        let value = |name: &str| {
            let mut pairs = environment.split(|&byte| byte == 0).filter_map(|pair| str::from_utf8(pair).ok());
            pairs.find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
        };
        let (session, nanos) =
            value(ORIGIN_VARIABLE)?.strip_prefix(store_digest)?.trim_start().split_once(' ')?;
        let started = UNIX_EPOCH + Duration::from_nanos(nanos.parse().ok()?);
        // A daemon has left the session on purpose, and may serve others by now.
        (session.parse() == Ok(session_of(&entry.path())?)).then_some(Process {
            pid,
            job: value(JOB_VARIABLE)?.parse().ok()?,
            started,
        })
    })
}

/// It is 0 if the session began outside this container, which `rustix::process::getsid` cannot return.
fn session_of(process: &Path) -> Option<u32> {
    let stat = std::fs::read(process.join("stat")).ok()?;
    // The state, the parent and the group come between the name in brackets and the session.
    String::from_utf8_lossy(&stat).rsplit_once(") ")?.1.split(' ').nth(3)?.parse().ok()
}
