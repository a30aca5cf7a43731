//! The one error type.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::model::{Codec, JobId, RoomWanted};

/// A result whose error defaults to [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. Each message names the cause and the way out.
///
/// A call that returns an error has committed nothing, unless its variant says otherwise. But a
/// [`Claim`](crate::Claim) that it consumed counts as dropped, and a bulk call such as
/// [`purge`](crate::PersistentQueue::purge) keeps the slices that it finished.
///
/// Match on the variants. The wording of messages and of text fields may change.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each field is explained by its variant's message")]
pub enum Error {
    /// The store is open elsewhere. Clone the [`Store`](crate::Store) to share it in a process.
    #[error("the store at {path:?} is in use by {}; close it there first, or have each process open it with `shared(true)`", describe_owner(*.pid))]
    #[non_exhaustive]
    Locked { path: PathBuf, pid: Option<u32> },

    /// Neither an owner of the store nor its server answers, and a later call tries again. If `is_in_doubt`, the call
    /// was sent and may yet take effect. Otherwise it has none. After `lock_wait`, the claims of this process may be lost.
    #[error("cannot reach the store at {path:?}: {reason}{}", describe_doubt(*.is_in_doubt))]
    #[non_exhaustive]
    Unreachable { path: PathBuf, reason: String, is_in_doubt: bool },

    /// The store's PostgreSQL server refused, as for a wrong password or a missing right.
    #[error(
        "the server of the store at {path:?} refused: {reason}; check the URL, the role's rights and the server's log"
    )]
    #[non_exhaustive]
    Server { path: PathBuf, reason: String },

    /// The store cannot do that, as it was opened or on this system.
    #[error("{reason}")]
    #[non_exhaustive]
    Unsupported { reason: String },

    /// The path holds something else, or nothing where a store was required. It was not touched.
    #[error("{path:?} is not a sledq store: {reason}")]
    #[non_exhaustive]
    NotAStore { path: PathBuf, reason: String },

    /// A later release wrote the store, or upgraded it on PostgreSQL while this one was connected. It was not touched.
    #[error(
        "the store at {path:?} has format {found} and this release reads up to {supported}; upgrade sledq"
    )]
    #[non_exhaustive]
    NewerFormat { path: PathBuf, found: u32, supported: u32 },

    /// Stored data is damaged or missing. [`repair`](crate::repair) saves what is left.
    #[error(
        "{path:?} is damaged: {detail}; restore a backup, or save what is sound in a local store with `sledq repair` or `sledq::repair`"
    )]
    #[non_exhaustive]
    Corrupt { path: PathBuf, detail: String },

    /// A [backup](crate::Store::backup) or an [export](crate::Store::export) was written, and is whole but for
    /// the jobs or schedules whose payloads are damaged.
    #[error(
        "the copy has everything except what is damaged in {path:?}: {lost}; it is fit for use, so purge or push again what is named"
    )]
    #[non_exhaustive]
    PartialCopy { path: PathBuf, lost: String },

    /// The disk has no room. Stored jobs can still be taken, and pushes work again once it has.
    #[error("no room on the disk for {path:?}: {cause}; free some space or drain the queues")]
    #[non_exhaustive]
    DiskFull { path: PathBuf, cause: Arc<io::Error> },

    /// The operating system refused a step.
    ///
    /// A failed read fails only its call. After a failed write or sync the store returns this error to every call until it is
    /// reopened, and the commit that met it may or may not have survived.
    #[error("cannot {action} {path:?}: {cause}; fix the cause, then open the store again")]
    #[non_exhaustive]
    Io { action: &'static str, path: PathBuf, cause: Arc<io::Error> },

    /// The reader or writer given to an import or export failed. The store is not affected.
    #[error("cannot {action}: {cause}")]
    #[non_exhaustive]
    Stream { action: &'static str, cause: Arc<io::Error> },

    /// [`Store::close`](crate::Store::close) was called.
    #[error("the store is closed; open it again")]
    StoreClosed,

    /// The store's directory, or its manifest, was removed while the store was open. On PostgreSQL, its schema
    /// was dropped or restored. Whatever is there now was not touched.
    #[error(
        "the store at {path:?} was removed while it was open; open that path again to start anew, or restore a backup"
    )]
    #[non_exhaustive]
    StoreGone { path: PathBuf },

    /// The handle was inherited through a `fork`. The store belongs to the parent, and was not touched.
    #[error("the store was opened before this process was forked; open or connect to it after the fork")]
    Forked,

    /// Ends a step that needs the disk, so that this work is done outside the store's mutex and the
    /// step is run again. No call returns it.
    #[doc(hidden)]
    #[non_exhaustive]
    #[error("a step must wait for the disk")]
    WouldBlock,

    /// An [import](crate::Store::import) is running.
    #[error("the store is being imported into; try again when that is done")]
    Importing,

    /// The queue is at its bound or its `max_bytes`, or its store at its `max_disk_bytes`. `max` is that limit.
    #[error("queue {queue:?} {}", .wanted.describe())]
    #[non_exhaustive]
    Full {
        queue: String,
        max: usize,
        #[doc(hidden)]
        wanted: RoomWanted,
    },

    /// A batch is larger than the queue's bound, so waiting would never help.
    #[error(
        "{jobs} jobs can never fit queue {queue:?}, whose bound is {max}; split the batch or raise the bound"
    )]
    #[non_exhaustive]
    BatchTooLarge { queue: String, jobs: usize, max: usize },

    /// The queue was closed and takes no more pushes.
    #[error("queue {queue:?} is closed and takes no pushes until the store is reopened")]
    #[non_exhaustive]
    Closed { queue: String },

    /// The queue was stopped, so the push did not wait for room.
    #[error("queue {queue:?} is full and stopped; push again after reopening the store")]
    #[non_exhaustive]
    Stopped { queue: String },

    /// The handle's queue was deleted.
    #[error("the queue was deleted; ask the store for it again to start a new one")]
    QueueDeleted,

    /// The store has no queue of that name.
    #[error("there is no queue named {queue:?}; check the name against the store's list")]
    #[non_exhaustive]
    NoSuchQueue { queue: String },

    /// The store has no job with that id.
    #[error(
        "there is no job {id}: it may have completed and then been removed by its queue's retention, or else it was popped, purged or never pushed; to keep completed jobs, ack them with a result, put them in a batch, or raise `keep_completed`"
    )]
    #[non_exhaustive]
    NoSuchJob { id: JobId },

    /// A job's prerequisites include a batch, some of whose members have left the store.
    #[error(
        "{jobs} members of batch {batch:?} were popped or removed, so their outcomes cannot be read; ack members instead of popping them, and push the final step before purging any"
    )]
    #[non_exhaustive]
    MembersGone { batch: String, jobs: u64 },

    /// The batch was deleted, has left by its retention, or was never made.
    #[error(
        "there is no batch named {batch:?}; it was deleted, has expired or was never made, so check the name against the store's list"
    )]
    #[non_exhaustive]
    NoSuchBatch { batch: String },

    /// The batch is sealed or cancelled, and the commit acks none of its members.
    #[error(
        "batch {batch:?} is sealed or cancelled, and takes jobs only with the ack of a member; use a new batch"
    )]
    #[non_exhaustive]
    BatchSealed { batch: String },

    /// The claim no longer holds its job.
    #[error(
        "the claim's lease ran out or its job was cancelled; for slow work, extend the claim or lengthen the queue's lease"
    )]
    LeaseLost,

    /// The value cannot be written, or would not be read back as the same value.
    #[error("cannot store this value as {codec}: {reason}")]
    #[non_exhaustive]
    Encode { codec: Codec, reason: String },

    /// A job's bytes are not of the type asked for. A pop or claim moves that job to failed, or has it
    /// retried if a newer version of the type seems to have written it.
    #[error(
        "cannot read job {id} as {codec}: {reason}; its bytes are kept, so change the type to fit them or convert them with `Store::migrate`, then retry the job"
    )]
    #[non_exhaustive]
    Decode { id: JobId, codec: Codec, reason: String },

    /// The queue was made with another codec.
    #[error(
        "queue {queue:?} is stored as {stored}, not {requested}; open it without naming a codec, or convert it with `Store::migrate`"
    )]
    #[non_exhaustive]
    CodecMismatch { queue: String, stored: Codec, requested: Codec },

    /// Something is past its size limit. A value is encoded only that far, so it may have more than `bytes`.
    #[error("the {what} reaches {bytes} bytes and the limit is {limit}; {advice}")]
    #[non_exhaustive]
    TooLarge { what: &'static str, bytes: usize, limit: usize, advice: &'static str },

    /// An argument makes no sense, such as a bound of 0 or a bad cron expression.
    #[error("{reason}")]
    #[non_exhaustive]
    Invalid { reason: String },

    /// The function of a [`map`](crate::map()) has failed for an input. `position` counts from 0, and `input` is its JSON, cut short.
    #[error(
        "the input {input} at position {position} has failed: {reason}{others}; the other results are kept for the next call"
    )]
    #[non_exhaustive]
    InputFailed { position: u64, input: String, reason: String, others: String },
}

fn describe_owner(pid: Option<u32>) -> String {
    match pid {
        Some(pid) if pid == std::process::id() => format!("this process ({pid})"),
        Some(pid) => format!("process {pid}"),
        None => "another process".to_owned(),
    }
}

fn describe_doubt(is_in_doubt: bool) -> &'static str {
    if is_in_doubt { "; the call may have taken effect, so check that before making it again" } else { "" }
}

impl Error {
    /// For a call that has had no effect.
    #[cfg(any(unix, feature = "async", feature = "postgres"))]
    pub(crate) fn unreachable(path: &Path, reason: impl Into<String>) -> Self {
        Self::Unreachable { path: path.to_owned(), reason: reason.into(), is_in_doubt: false }
    }

    /// Says of an [`Unreachable`](Self::Unreachable) whether its call may have taken effect.
    #[cfg(any(unix, feature = "async", feature = "postgres"))]
    pub(crate) fn in_doubt(self, is_in_doubt: bool) -> Self {
        match self {
            Self::Unreachable { path, reason, .. } => Self::Unreachable { path, reason, is_in_doubt },
            other => other,
        }
    }

    pub(crate) fn io(action: &'static str, path: &Path, cause: io::Error) -> Self {
        use io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
        let (path, cause) = (path.to_owned(), Arc::new(cause));
        match cause.kind() {
            StorageFull | QuotaExceeded | FileTooLarge => Self::DiskFull { path, cause },
            _ => Self::Io { action, path, cause },
        }
    }

    pub(crate) fn corrupt(path: &Path, detail: impl Into<String>) -> Self {
        Self::Corrupt { path: path.to_owned(), detail: detail.into() }
    }

    /// Names the job whose payload or result is the damaged data.
    pub(crate) fn about_job(self, id: JobId) -> Self {
        match self {
            Self::Corrupt { path, detail } => {
                Self::Corrupt { path, detail: format!("for job {id}, {detail}") }
            }
            other => other,
        }
    }

    pub(crate) fn invalid(reason: impl Into<String>) -> Self {
        Self::Invalid { reason: reason.into() }
    }

    #[inline(always)]
    pub(crate) fn check_size(
        what: &'static str,
        bytes: usize,
        limit: usize,
        advice: &'static str,
    ) -> Result<()> {
        if bytes > limit {
            return Err(Self::TooLarge { what, bytes, limit, advice });
        }
        Ok(())
    }

    pub(crate) fn is_disk_full(&self) -> bool {
        matches!(self, Self::DiskFull { .. })
    }

    /// What a job's history says when this kept its ack from being stored.
    pub(crate) fn describe_failed_ack(&self) -> String {
        format!("its outcome could not be stored: {self}")
    }

    /// Whether a claim could not be ended because its job has moved on without it.
    pub(crate) fn is_job_gone(&self) -> bool {
        matches!(self, Self::LeaseLost | Self::QueueDeleted | Self::StoreClosed | Self::Forked)
    }

    /// Whether it is a lack of disk space or of file descriptors, which may pass by itself.
    pub(crate) fn is_shortage(&self) -> bool {
        const ENFILE: i32 = 23;
        const EMFILE: i32 = 24;
        self.is_disk_full()
            || cfg!(unix)
                && matches!(self, Self::Io { cause, .. } if matches!(cause.raw_os_error(), Some(ENFILE | EMFILE)))
    }

    pub(crate) fn is_failed_read(&self) -> bool {
        matches!(self, Self::Io { action: "read", .. })
    }

    /// Whether a file's bytes are wrong, or on a sector that the disk cannot read.
    pub(crate) fn is_damage(&self) -> bool {
        const EIO: i32 = 5;
        matches!(self, Self::Corrupt { .. })
            || cfg!(unix) && matches!(self, Self::Io { cause, .. } if cause.raw_os_error() == Some(EIO))
    }

    /// A full disk is worth trying again. This turns one that is not into an ordinary failure.
    pub(crate) fn needing_reopen(self) -> Self {
        match self {
            Self::DiskFull { path, cause } => Self::Io { action: "write", path, cause },
            other => other,
        }
    }

    /// The last resort for an error that has no caller to go to.
    pub(crate) fn report(&self, context: &str) {
        // A child that drops what it inherited has done nothing wrong.
        if !matches!(self, Self::Forked) {
            super::log::warn(&format!("{context}: {self}"));
        }
    }
}
