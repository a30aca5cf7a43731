//! Plain values that every layer shares: ids, states, options, codecs, time and errors.

mod call;
mod dense_map;
mod error;
mod format;
mod job;
mod payload;
mod queue;
mod schedule;
mod shape;
mod stats;
mod store;
mod time;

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
    Ack, BoxedOptions, ChannelSide, LINK_BYTES, NewJob, PushResults, Repeat, SendOutcome, Sequel,
};
pub(crate) use self::call::session::{Caller, PoolSpec, RequestId, SessionSnapshot, unique_number};
pub(crate) use self::call::shape_cache;
pub(crate) use self::call::take::{
    CutOff, Halving, Joins, PayloadId, SetRequest, TakeOutcome, TakeRequest, TakenJob, TakenJobs,
    lend_time_limit,
};
pub(crate) use self::call::wait::{Condition, Notification, Probed, Subscription, Ticket, Topic, Wait};
pub(crate) use self::dense_map::DenseMap;
pub use self::error::kinds::{Error, Result};
pub(crate) use self::error::log;
pub(crate) use self::error::panics::catch_panic;
pub(crate) use self::format::escape::escape;
pub(crate) use self::format::lines::{BadLine, Lines, Next, Separator};
pub(crate) use self::format::private_serde::private_serde;
pub(crate) use self::format::private_serde::{Private, PrivateSerde};
pub(crate) use self::format::wire::{Reader, Writer};
pub(crate) use self::format::{private_serde, tagged};
pub use self::job::backoff::Backoff;
pub use self::job::cursor::Cursor;
pub(crate) use self::job::cursor::PageRequest;
pub(crate) use self::job::details::{Details, KeyLink, LazyDetails};
pub use self::job::details::{JobError, Progress};
pub(crate) use self::job::error_summary::error_summary;
pub use self::job::filter::Filter;
pub(crate) use self::job::flow::{
    BatchChange, BatchId, BatchSettings, FlowMarks, FlowOptions, Membership, NamedBatch, PAGE_MEMBERS,
    Prerequisite,
};
pub use self::job::flow::{BatchStatus, PendingPush, When};
pub(crate) use self::job::handler_options::HandlerOptions;
pub(crate) use self::job::holder::{Holder, LeaseNo, SessionId, TakeMode, worker_name};
pub(crate) use self::job::id::PoolId;
pub(crate) use self::job::id::QueueId;
pub use self::job::id::{JobId, Pushed};
pub(crate) use self::job::options::Start;
#[cfg(feature = "untyped")]
pub(crate) use self::job::options::check_key;
pub use self::job::options::{Hold, JobOptions, OnDuplicate, Priority};
pub(crate) use self::job::options::{MAX_NAME_BYTES, check_name};
pub(crate) use self::job::record::{CRASH_ERROR, Record, cut_error};
pub use self::job::state::State;
pub(crate) use self::job::unique_key::{Hint, KeyEntry, KeyHold, UniqueKey};
pub use self::job::view::Job;
pub use self::payload::codec::Codec;
pub use self::payload::compression::Compression;
pub(crate) use self::payload::compression::decompress;
pub(crate) use self::payload::content::Content;
#[cfg(feature = "untyped")]
pub(crate) use self::payload::content::ShownPayload;
#[cfg(feature = "untyped")]
pub(crate) use self::payload::encoding::MAX_JSON_DEPTH;
pub(crate) use self::payload::encoding::{Encoded, Encoding};
pub(crate) use self::payload::json::Payload;
pub(crate) use self::payload::migration::{Migrated, ToMigrate};
pub(crate) use self::payload::shape_entry::{ShapeEntry, ShapeNo, ShapeRole};
pub(crate) use self::payload::shared_bytes::{SharedBuffer, SharedBytes};
pub use self::queue::cool_down::CoolDown;
pub(crate) use self::queue::fair_scheduler::{FairScheduler, SourceNo};
pub use self::queue::group_status::GroupStatus;
pub(crate) use self::queue::limits::GroupRule;
pub use self::queue::limits::Limits;
pub(crate) use self::queue::options::{QueueInfo, QueueSettings, check_bound};
pub use self::queue::options::{QueueOptions, Retention};
pub use self::queue::room::WhenFull;
pub(crate) use self::queue::room::{Cap, MAX_INLINE_BYTES, RECORD_BYTES, Room, RoomWanted};
pub use self::queue::settings::Settings;
pub(crate) use self::queue::take::SetSize;
pub use self::queue::take::Take;
pub use self::schedule::definition::{Schedule, ScheduleInfo};
pub use self::schedule::rule::MissedSlots;
pub(crate) use self::schedule::rule::Timetable;
pub(crate) use self::shape::graft::Graft;
pub(crate) use self::shape::graph::{Shape, ShapeSerial};
pub(crate) use self::stats::counts::QueueStatus;
pub use self::stats::counts::{Counts, Stats, Totals, Verified};
pub use self::stats::event::{Event, EventKind, JobEvent, Missed};
pub use self::stats::histogram::{Histogram, Latency, Timing};
pub(crate) use self::stats::history::HistoryRequest;
pub use self::stats::history::Sample;
pub use self::store::config::Durability;
pub(crate) use self::store::config::{
    FanIn, OpenMode, Sharing, SizeLimits, StorageConfig, StoreConfig, check_is_no_url,
};
pub(crate) use self::store::disk_cap::DiskCap;
pub use self::store::disk_step::{DiskObserver, DiskStep};
pub(crate) use self::store::fork::HomeProcess;
pub(crate) use self::store::group_commit::GroupCommit;
pub(crate) use self::store::private_directory::{PrivateDirectory, remove_abandoned};
pub use self::time::clock::ManualClock;
pub(crate) use self::time::clock::{Clock, ClockListener, Deadline, Now};
pub(crate) use self::time::instants::{Tick, Timestamp, lesser, nanos};
