//! What it means when a statement fails.

use std::error::Error as _;
use std::io;
use std::iter::successors;
use std::path::{Path, PathBuf};

use postgres::error::{DbError, Severity, SqlState};
use serde::Deserialize;

use super::rows::Text;
use crate::model::{Cap, Error, JobId, QueueId, Room, RoomWanted};

pub enum Failure {
    /// The connection is gone, and the statement may or may not have committed.
    Lost(String),
    /// It was undone because of other transactions, and is worth another try.
    Contended(String),
    /// The server allows no more connections.
    Crowded(String),
    /// The session's heartbeat was not heard for too long. It must join again.
    SessionEnded,
    Refused(Error),
}

/// What `refuse` in `sql/calls.sql` says.
#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum Refusal {
    SessionEnded,
    StoreGone,
    TooOld { oldest: u32, client: u32 },
    QueueDeleted,
    LeaseLost,
    Importing,
    Isolation,
    NotEmpty,
    Circle,
    Closed { queue: Text },
    Full { id: u32, queue: Text, jobs: usize, bytes: u64, cap: Cap, is_awaited: bool },
    NeverFits { queue: Text, jobs: usize, bytes: u64, cap: Cap },
    Migrating { queue: Text },
    NoSuchJob { id: i64 },
    NoSuchBatch { id: u64 },
    BatchSealed { batch: Text },
    BatchInUse { batch: Text, is_unfinished: bool },
    StepTaken { step: Text },
}

impl Failure {
    pub fn of(error: &postgres::Error, store: &Path) -> Self {
        let Some(said) = error.as_db_error() else {
            let reason = error.source().map_or(error.to_string(), |cause| format!("{error}: {cause}"));
            return match error.is_closed()
                || successors(error.source(), |cause| (*cause).source()).any(|cause| cause.is::<io::Error>())
            {
                true => Self::Lost(reason),
                false => Self::Refused(Error::Server { path: store.to_owned(), reason }),
            };
        };
        let (path, reason) = (store.to_owned(), said.message().to_owned());
        match said.code().clone() {
            _ if let Some(refusal) = Refusal::of(said) => refusal.into_failure(path),
            // The last is for a role with a `statement_timeout`.
            SqlState::T_R_DEADLOCK_DETECTED | SqlState::LOCK_NOT_AVAILABLE | SqlState::QUERY_CANCELED => {
                Self::Contended(reason)
            }
            SqlState::TOO_MANY_CONNECTIONS => Self::Crowded(reason),
            SqlState::INVALID_SCHEMA_NAME => Self::Refused(Error::StoreGone { path }),
            SqlState::UNDEFINED_FUNCTION if reason.contains(".open_call(") => {
                Self::Refused(Error::StoreGone { path })
            }
            SqlState::DISK_FULL => Self::Refused(Error::DiskFull {
                path,
                cause: io::Error::new(io::ErrorKind::StorageFull, reason).into(),
            }),
            // A wrong password or database ends the connection too, and would on every try.
            // PgBouncer has one code for all that it says.
            code if code.code().starts_with("28")
                || code == SqlState::INVALID_CATALOG_NAME
                || reason.ends_with("authentication failed") =>
            {
                Self::Refused(Error::Server { path, reason })
            }
            SqlState::PROTOCOL_VIOLATION if reason.starts_with("unsupported startup parameter") => {
                Self::Refused(Error::Server { path, reason })
            }
            // After a failover, a new connection may reach the primary.
            SqlState::READ_ONLY_SQL_TRANSACTION => Self::Lost(reason),
            code if code.code().starts_with("08")
                || matches!(said.parsed_severity(), Some(Severity::Fatal | Severity::Panic)) =>
            {
                Self::Lost(reason)
            }
            _ => Self::Refused(Error::Server { path, reason }),
        }
    }

    pub fn silence() -> Self {
        Self::Lost("it has stopped answering".to_owned())
    }

    /// For once there is to be no other try.
    pub fn into_error(self, store: &Path) -> Error {
        match self {
            Self::Lost(reason) => {
                Error::unreachable(store, format!("{reason}; check the server and the URL"))
            }
            Self::Contended(reason) => {
                Error::unreachable(store, format!("{reason}; another client holds a lock, so try again"))
            }
            Self::Crowded(reason) => Error::unreachable(
                store,
                format!("{reason}; raise that limit, or lower `connections` in the URLs"),
            ),
            Self::SessionEnded => Error::Server {
                path: store.to_owned(),
                reason: "it keeps ending this session; raise session_timeout".to_owned(),
            },
            Self::Refused(error) => error,
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Refused(error)
    }
}

impl Refusal {
    fn of(said: &DbError) -> Option<Self> {
        serde_json::from_str(said.detail().filter(|_| said.code().code() == "SQ001")?).ok()
    }

    fn into_failure(self, path: PathBuf) -> Failure {
        Failure::Refused(match self {
            Refusal::SessionEnded => return Failure::SessionEnded,
            Refusal::StoreGone => Error::StoreGone { path },
            Refusal::TooOld { oldest, client } => Error::NewerFormat { path, found: oldest, supported: client },
            Refusal::QueueDeleted => Error::QueueDeleted,
            Refusal::LeaseLost => Error::LeaseLost,
            Refusal::Importing => Error::Importing,
            Refusal::Isolation => Error::Unsupported {
                reason: "sledq needs the isolation level `read committed`; set default_transaction_isolation to that for its role".to_owned(),
            },
            Refusal::NotEmpty => Error::not_empty(),
            Refusal::Circle => Error::circle(),
            Refusal::Closed { queue } => Error::Closed { queue: queue.0 },
            Refusal::NeverFits { queue, jobs, bytes, cap } => Room { jobs, bytes, disk_bytes: 0, is_for_a_push: true }.never_fits(cap, queue.0),
            Refusal::Full { id, queue, jobs, bytes, cap, is_awaited } => {
                RoomWanted { queue: QueueId(id), room: Room { jobs, bytes, disk_bytes: 0, is_for_a_push: true }, cap, is_awaited }.full(queue.0)
            }
            Refusal::Migrating { queue } => Error::migrating(&queue.0),
            Refusal::NoSuchJob { id } => Error::NoSuchJob { id: JobId(id as u64) },
            Refusal::NoSuchBatch { id } => Error::NoSuchBatch { batch: format!("#{id}") },
            Refusal::BatchSealed { batch } => Error::BatchSealed { batch: batch.0 },
            Refusal::BatchInUse { batch, is_unfinished } => Error::batch_in_use(&batch.0, is_unfinished),
            Refusal::StepTaken { step } => Error::step_taken(&step.0),
        })
    }
}
