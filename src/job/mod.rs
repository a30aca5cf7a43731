//! Plain values that every layer above storage shares.

mod backoff;
mod codec;
mod details;
mod event;
mod every_field;
mod id;
mod limits;
mod options;
mod queue_options;
mod record;
mod state;
mod stats;
mod view;

pub use backoff::Backoff;
pub use codec::Codec;
pub(crate) use details::KeyLink;
pub use details::{JobError, Progress};
pub use event::{Event, EventKind, JobEvent, Missed};
pub(crate) use id::IdSet;
pub use id::{JobId, Pushed};
pub use limits::Limits;
pub use options::{Hold, JobOptions, Priority};
pub(crate) use options::{Start, check_key, check_name};
pub(crate) use queue_options::QueueSettings;
pub use queue_options::{QueueOptions, Retention};
pub(crate) use record::Record;
pub use state::State;
pub use stats::{Counts, Stats, Totals};
pub use view::{Cursor, Job};
