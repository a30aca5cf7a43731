//! Who holds a running job, and how.

use serde::{Deserialize, Serialize};

use std::path::PathBuf;
use std::sync::Arc;
/// The claim on a running job, as it is stored for the store's next owner.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Holder {
    pub session: SessionId,
    pub lease: LeaseNo,
    pub mode: TakeMode,
}

/// Random, with a low byte of zero to make room for a request's slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct SessionId(pub u64);

impl SessionId {
    pub fn of_number(number: u64) -> Self {
        Self(number & !u64::from(u8::MAX))
    }
}

/// Tells one claim of a job from the next.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct LeaseNo(pub u64);

/// What becomes of a job when it is taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum TakeMode {
    /// It is running until the taker has decoded or delivered it, and settles it as popped.
    Pop,
    /// It is claimed for the queue's lease, if that has one.
    Lease,
    /// Like `Lease`, but it counts as claimed only once the taker has decoded and confirmed it.
    UnconfirmedLease,
    /// It is claimed for as long as the taker lives, which needs no renewing.
    UntilSettled,
    /// Like `UntilSettled`, but the death of its session costs no attempt.
    Blameless,
    /// A channel's message, which its consumer has *in hand* until it confirms it by settling it as popped. It
    /// keeps no queue from being finished. If its session ends first, even by a close, that costs an attempt.
    InHand,
}

/// This process, as [`Job::worker`](crate::Job::worker) gives it.
pub(crate) fn worker_name() -> Arc<str> {
    let path = std::env::args_os().next().map(PathBuf::from).unwrap_or_default();
    format!("{} (process {})", path.file_name().unwrap_or_default().display(), std::process::id()).into()
}
