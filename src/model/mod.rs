//! Plain values that every layer shares: ids, states, options, codecs, time and errors.

mod backoff;
mod call;
mod clock;
mod codec;
mod config;
#[cfg_attr(not(feature = "untyped"), allow(dead_code))]
mod content;
mod cursor;
mod dense_map;
mod details;
mod disk_step;
mod encoding;
mod error;
mod error_form;
mod escape;
mod event;
mod fair_scheduler;
mod filter;
mod flow;
mod fork;
mod group_commit;
mod group_status;
mod histogram;
mod history;
mod holder;
mod id;
mod job;
mod limits;
mod lines;
pub(crate) mod log;
mod migration;
mod options;
mod panics;
mod parse;
mod payload;
mod private_directory;
pub(crate) mod private_serde;
mod queue_options;
mod record;
mod refusals;
mod round_trip;
mod schedule;
mod settings;
mod shape;
pub(crate) mod shape_cache;
mod shape_entry;
mod shared_bytes;
mod state;
mod stats;
pub(crate) mod tagged;
mod time;
mod unique_key;
mod wire;
mod wire_forms;

pub use self::backoff::Backoff;
pub(crate) use self::call::change::{
    BulkChange, Changed, GroupChange, JobChange, QueueSignal, SettingChange,
};
#[cfg(any(unix, feature = "async", feature = "postgres"))]
pub(crate) use self::call::claim::OwnedSettlement;
pub(crate) use self::call::claim::{LeaseToken, LostClaims, Settlement};
pub(crate) use self::call::ledger::Ledger;
pub use self::call::pool::Ending;
pub(crate) use self::call::pool::{PoolEnd, PoolSource, PoolTake};
pub(crate) use self::call::push::{
    Ack, BoxedOptions, ChannelSide, LINK_BYTES, NewJob, PushResults, SendOutcome,
};
pub(crate) use self::call::session::{Caller, PoolStanding, RequestId, Standing, unique_number};
pub(crate) use self::call::take::{PayloadId, TakeOutcome, TakeRequest, TakenJob, TakenJobs};
pub(crate) use self::call::wait::{Bell, Condition, Probed, Ring, Ticket, Topic, Wait};
pub use self::clock::ManualClock;
pub(crate) use self::clock::{Clock, ClockListener, Deadline, Now};
pub use self::codec::Codec;
pub use self::config::Durability;
pub(crate) use self::config::{
    FanIn, OpenMode, Sharing, SizeLimits, StorageConfig, StoreConfig, check_is_no_url,
};
#[cfg(feature = "untyped")]
pub(crate) use self::content::{Content, ShownPayload};
pub use self::cursor::Cursor;
pub(crate) use self::cursor::PageRequest;
pub(crate) use self::dense_map::DenseMap;
pub(crate) use self::details::{Details, KeyLink, LazyDetails};
pub use self::details::{JobError, Progress};
pub use self::disk_step::{DiskObserver, DiskStep};
#[cfg(feature = "untyped")]
pub(crate) use self::encoding::MAX_JSON_DEPTH;
pub(crate) use self::encoding::{Encoded, Encoding};
pub(crate) use self::error::RoomWanted;
pub use self::error::{Error, Result};
pub(crate) use self::escape::escape;
pub use self::event::{Event, EventKind, JobEvent, Missed};
pub(crate) use self::fair_scheduler::{FairScheduler, SourceNo};
pub use self::filter::Filter;
pub(crate) use self::filter::error_summary;
pub(crate) use self::flow::{
    BatchChange, BatchId, BatchSettings, FlowMarks, FlowOptions, Membership, NamedBatch, Prerequisite,
};
pub use self::flow::{BatchStatus, PendingPush, When};
pub(crate) use self::fork::HomeProcess;
pub(crate) use self::group_commit::GroupCommit;
pub use self::group_status::GroupStatus;
pub use self::histogram::{Histogram, Latency, Timing};
pub(crate) use self::history::HistoryRequest;
pub use self::history::Sample;
pub(crate) use self::holder::{Holder, LeaseNo, SessionId, TakeMode, worker_name};
pub(crate) use self::id::PoolId;
pub(crate) use self::id::QueueId;
pub use self::id::{JobId, Pushed};
pub use self::job::Job;
pub(crate) use self::limits::GroupRule;
pub use self::limits::Limits;
pub(crate) use self::lines::{BadLine, Lines, Next, Separator};
pub(crate) use self::migration::{Migrated, ToMigrate};
#[cfg(any(unix, feature = "postgres"))]
pub(crate) use self::options::Start;
#[cfg(feature = "untyped")]
pub(crate) use self::options::check_key;
pub use self::options::{Hold, JobOptions, Priority};
pub(crate) use self::options::{MAX_NAME_BYTES, check_name};
pub(crate) use self::panics::catch_panic;
pub(crate) use self::payload::Payload;
pub(crate) use self::private_directory::{PrivateDirectory, remove_abandoned};
pub(crate) use self::private_serde::{Private, PrivateSerde};
pub(crate) use self::queue_options::{QueueInfo, QueueSettings, check_bound};
pub use self::queue_options::{QueueOptions, Retention};
pub(crate) use self::record::{Record, cut_error};
pub use self::schedule::definition::{Schedule, ScheduleInfo};
pub use self::schedule::rule::MissedSlots;
pub(crate) use self::schedule::rule::Timetable;
pub use self::settings::Settings;
pub(crate) use self::shape::graft::Graft;
pub(crate) use self::shape::graph::{Shape, ShapeSerial};
pub(crate) use self::shape_entry::{ShapeEntry, ShapeNo, ShapeRole};
pub(crate) use self::shared_bytes::{SharedBuffer, SharedBytes};
pub use self::state::State;
pub(crate) use self::stats::QueueStatus;
pub use self::stats::{Counts, Stats, Totals, Verified};
pub(crate) use self::time::{Tick, Timestamp, lesser, nanos};
pub(crate) use self::unique_key::{KeyHold, UniqueKey};
pub(crate) use self::wire::{Reader, Writer};
