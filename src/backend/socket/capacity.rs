//! How many clients and connections an owner serves. Each connection takes a thread and a file descriptor.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use rustix::process::{Resource, getrlimit};

const MAX_CLIENTS: usize = 512;
/// How many calls of a client are under way at once. Each has a connection, besides that of the client's link.
pub const MAX_CALLS: u8 = 16;
/// The descriptors that are left to the store's files and to the rest of the program.
const SPARE_DESCRIPTORS: usize = 256;

pub struct Capacity {
    pub connections: Quota,
    /// The connections that have not yet said what they are for.
    pub handshakes: Quota,
    pub clients: Quota,
}

/// A count with a limit.
pub struct Quota {
    pub max: usize,
    taken: Arc<AtomicUsize>,
}

/// It is free again when it is dropped.
pub struct Permit(Arc<AtomicUsize>);

impl Capacity {
    pub fn of_this_process() -> Self {
        let descriptors = getrlimit(Resource::Nofile).current.and_then(|limit| limit.try_into().ok());
        let descriptors: usize = descriptors.unwrap_or(usize::MAX);
        let allowed = descriptors.saturating_sub(SPARE_DESCRIPTORS).max(descriptors / 2);
        let connections = allowed.min(MAX_CLIENTS * (1 + usize::from(MAX_CALLS)));
        Self {
            connections: Quota::new(connections),
            handshakes: Quota::new(MAX_CLIENTS),
            // The last quarter is for their calls.
            clients: Quota::new(MAX_CLIENTS.min(connections - connections / 4)),
        }
    }

    /// Whether a new connection must end with its call. Those that are kept between calls may take only
    /// half of what the links leave, so that idle clients never shut a call out.
    pub fn is_crowded(&self) -> bool {
        let for_calls = self.connections.taken().saturating_sub(self.clients.taken());
        for_calls > (self.connections.max - self.clients.max) / 2
    }

    pub fn describe_too_many_clients(&self) -> String {
        let advice = if self.clients.max < MAX_CLIENTS { ", or raise its limit on open files" } else { "" };
        format!("the store's owner already serves {} clients; end some of them{advice}", self.clients.max)
    }
}

impl Quota {
    fn new(max: usize) -> Self {
        Self { max, taken: Arc::default() }
    }

    pub fn take(&self) -> Option<Permit> {
        let taken =
            self.taken.fetch_update(Relaxed, Relaxed, |taken| (taken < self.max).then_some(taken + 1));
        taken.ok().map(|_| Permit(self.taken.clone()))
    }

    fn taken(&self) -> usize {
        self.taken.load(Relaxed)
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}
