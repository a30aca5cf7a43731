//! How many commands fit within the limit on open files.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Both ends of three pipes while it starts. Later it has one end of each, and up to two temporary files.
const FILES_PER_RUNNING: usize = 6;
const FILES_PER_WAITING: usize = 2;
/// For the files and connections that the store opens as it goes.
const SPARE_FILES: usize = 48;
const MAX_WAITING: usize = 256;

#[derive(Clone, Copy)]
pub struct Capacity {
    pub running: usize,
    /// Commands that have ended, and wait for their turn to print. Beyond this many, no command starts.
    pub waiting: usize,
}

impl Capacity {
    /// The soft limit is raised no further than `wanted` needs, since the commands inherit it.
    pub fn for_jobs(wanted: usize) -> Self {
        let reserved = SPARE_FILES + std::fs::read_dir("/dev/fd").map_or(0, Iterator::count);
        let needed = wanted.saturating_mul(FILES_PER_RUNNING).saturating_add(reserved) as u64;
        let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
        if current.is_some_and(|current| current < needed) {
            // If the system refuses, fewer commands run.
            let _ = setrlimit(
                Resource::Nofile,
                Rlimit { current: Some(needed.min(maximum.unwrap_or(needed))), maximum },
            );
        }
        let limit = getrlimit(Resource::Nofile).current.and_then(|limit| usize::try_from(limit).ok());
        let free = limit.unwrap_or(usize::MAX).saturating_sub(reserved);
        let running = (free / FILES_PER_RUNNING).clamp(1, wanted);
        Self {
            running,
            waiting: MAX_WAITING.min(free.saturating_sub(running * FILES_PER_RUNNING) / FILES_PER_WAITING),
        }
    }
}
