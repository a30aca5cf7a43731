//! What a store does with its directory. These open their own stores, so `SLEDQ_BACKEND` does not concern them.

#[cfg(unix)]
mod contents;
mod crashes;
#[cfg(unix)]
mod disk_cap;
#[cfg(unix)]
mod frozen;
mod importing;
#[cfg(target_os = "linux")]
mod large_backlogs;
mod map;
#[cfg(target_os = "linux")]
mod quick_restarts;
#[cfg(unix)]
mod sharing;
