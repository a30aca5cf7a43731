//! Telling a forked child from the process that opened a store.
//!
//! The child shares the parent's files and locks but has none of its threads, so it must neither
//! use a store nor close it.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// How many forks lie between the first process and this one. Asking for the process id instead
/// would cost every call a system call.
static FORKS: AtomicU32 = AtomicU32::new(0);

/// The process in which something was made.
#[derive(Clone, Copy)]
pub(crate) struct HomeProcess(u32);

impl HomeProcess {
    pub fn current() -> Self {
        #[cfg(unix)]
        count_forks();
        Self(FORKS.load(Relaxed))
    }

    #[inline]
    pub fn in_forked_child(self) -> bool {
        self.0 != FORKS.load(Relaxed)
    }
}

#[cfg(unix)]
#[allow(unsafe_code)]
fn count_forks() {
    extern "C" fn in_child() {
        FORKS.fetch_add(1, Relaxed);
    }
    static REGISTERED: std::sync::Once = std::sync::Once::new();
    // SAFETY: the handler only adds to an atomic, which is allowed in a forked child. The call
    // fails only if memory has run out.
    REGISTERED.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(in_child)) });
}
