//! A queue that outlives its program, with one line and no server.
//!
//! ```
//! use sledq::PersistentQueue;
//! # let dir = tempfile::tempdir()?; let path = dir.path();
//!
//! let queue = PersistentQueue::<String>::open(path)?;
//! queue.push(&"hello".to_owned())?;
//! drop(queue); // or be killed
//!
//! let queue = PersistentQueue::<String>::open(path)?;
//! assert_eq!(queue.try_pop()?.as_deref(), Some("hello"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! A [`Store`] is a directory. It holds any number of named queues, whose
//! handles can be cloned and shared between threads. Payloads are any serde type.
//!
//! # Pop or claim
//!
//! [`pop`](PersistentQueue::pop) removes a job as it hands it out, so a crash just afterwards
//! loses that one job. [`claim`](PersistentQueue::claim) leaves it in the store until it is
//! acked, so it runs at least once. Each comes in a blocking, `try_`, `_timeout` and `_batch` form.
//!
//! ```
//! # let dir = tempfile::tempdir()?; let store = sledq::Store::open(dir.path())?;
//! let numbers = store.queue::<String>("numbers")?;
//! numbers.push_batch(&["12".to_owned(), "twelve".to_owned()])?;
//! numbers.close(); // so that the loop ends once all is done
//!
//! while let Some(claim) = numbers.claim()? {
//!     match claim.parse::<u32>() {
//!         Ok(number) => claim.ack_with(&number)?,
//!         Err(error) => claim.fail(error)?,
//!     }
//! }
//! assert_eq!((numbers.counts().completed, numbers.counts().failed), (1, 1));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Order and time
//!
//! Lower scores go first, then push order. [`JobOptions`] also delays a job, bounds its attempts
//! and puts it in a group. A [`Schedule`] pushes one again and again.
//!
//! ```
//! use sledq::{JobOptions, Priority};
//! # let dir = tempfile::tempdir()?; let store = sledq::Store::open(dir.path())?;
//! let letters = store.queue::<char>("letters")?;
//! letters.push(&'b')?;
//! letters.push_with(&'a', JobOptions::new().priority(Priority::High))?;
//! assert_eq!(letters.pop_batch(10)?, ['a', 'b']);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Pipelines
//!
//! A [`Transaction`] acks one job and pushes what follows from it in one commit, so a crash
//! neither loses a step nor doubles it. A [`SizedQueue`] keeps a fast stage from running away.
//!
//! # Buffers
//!
//! A queue can have [a cap on its bytes](QueueOptions::max_bytes), and a store [on its files](StoreOptions::max_disk_bytes). Jobs can
//! [expire](QueueOptions::expire_after), go out in [sets](PersistentQueue::claim_many), and keep [their order](Limits::ordered).
//!
//! # Batch work
//!
//! [`map`](map()) applies a closure to each input in parallel, and does not start over after a crash.
//!
//! # Workers
//!
//! A [`Pool`] runs closures on threads, and turns their errors and panics into retries.
//!
//! # Flows
//!
//! A job can wait [for other jobs](JobOptions::after) or for a [`Batch`]. A handler can record its
//! [steps](Work::step), and [wait for children](Work::wait_for_children).
//!
//! # Crawling
//!
//! [`push_unique`](PersistentQueue::push_unique) never queues a key twice, and can [update](OnDuplicate) the job that
//! has it. Groups take turns, each within its [`Limits`]. A handler can have its job [repeat](Work::repeat_after).
//!
//! # Channels
//!
//! [`mpsc`] is `std::sync::mpsc` with a backlog that survives a restart.
//!
//! # Tasks, select loops and other processes
//!
//! With the feature `async`, calls have forms such as `pop_async` for any executor, and there is a pool of futures.
//! [`ready`](PersistentQueue::ready) joins crossbeam's `select!`. With [`shared`](StoreOptions::shared), any number
//! of processes open one store.
//!
//! # Looking in
//!
//! The `sledq` command lists, retries and exports jobs. With
//! [`control_socket`](StoreOptions::control_socket), it does so while your program runs.
//!
//! # Features
//!
//! | feature | adds |
//! |---|---|
//! | `cron`, the default | schedules by cron rules, with time zones |
//! | `async` | the calls' forms for tasks, and the pool of futures |
//! | `postgres` | `Store::connect_postgres`: the same API on a server, for several machines |
//! | `tracing` | a span for each attempt, and events for failures and stalls |
//! | `untyped` | queues without their payload's type, for tools |
//! | `web` | the dashboard, to mount in your own server |
//! | `cli` | the `sledq` command |
//!
//! # What survives
//!
//! Every call that returned survives `kill -9`, and by default every push survives a power cut too: see [`Durability`]. For damaged
//! files, see [`Store::verify`], [`Store::backup`] and [`repair`].

#![cfg_attr(not(test), warn(clippy::unwrap_used, clippy::expect_used, clippy::panic))]
#![cfg_attr(not(unix), allow(dead_code, unused_imports, reason = "much serves the socket, which needs Unix"))]

mod backend;
mod calls;
mod engine;
mod flow;
mod maintenance;
#[cfg(doctest)]
mod manual;
mod map;
mod model;
pub mod mpsc;
#[cfg(feature = "postgres")]
mod postgres;
mod queue;
mod storage;
mod store;
#[cfg(feature = "untyped")]
mod untyped;
mod waiting;
mod worker;

/// The crate whose receiver [`Store::events`] returns.
pub use crossbeam_channel;

#[cfg(feature = "async")]
pub use crate::worker::{
    pool_async::{AsyncNext, AsyncPool, AsyncPoolBuilder},
    work_async::AsyncWork,
};
#[cfg(feature = "web")]
pub mod web;
// The dashboard names the library as any other user does.
#[cfg(feature = "web")]
extern crate self as sledq;

#[cfg(feature = "postgres")]
pub use crate::queue::prepared::PreparedPush;
#[cfg(feature = "untyped")]
pub use crate::untyped::{
    payload::AnyPayload, queue::UntypedQueue, rules::PayloadRules, standstill::Standstill,
};
pub use crate::{
    flow::{
        batch::{Batch, Members},
        prerequisites::{PrerequisiteIds, Prerequisites},
    },
    maintenance::repair::{Repaired, repair},
    map::{
        builder::{Map, map},
        results::MapResults,
    },
    model::{
        Backoff, BatchStatus, Codec, Compression, CoolDown, Counts, Cursor, Durability, Ending, Error, Event,
        EventKind, Filter, GroupStatus, Histogram, Hold, Job, JobError, JobEvent, JobId, JobOptions, Latency,
        Limits, ManualClock, Missed, MissedSlots, OnDuplicate, PendingPush, Priority, Progress, Pushed,
        QueueOptions, Result, Retention, Sample, Schedule, ScheduleInfo, Settings, State, Stats, Take,
        Timing, Totals, Verified, When, WhenFull, log::on_warning,
    },
    queue::{
        claim::Claim,
        claim_set::ClaimSet,
        handle::PersistentQueue,
        iter::{Claims, Iter, TryIter},
        listing::{ErrorGroup, Jobs},
        sized::SizedQueue,
        transaction::Transaction,
    },
    store::{handle::Store, options::StoreOptions},
    worker::{
        builder::{Next, PoolBuilder},
        dispatcher::WorkerStatus,
        failure::Failure,
        plan::ServeOptions,
        pool::{Pool, Stopper},
        shutdown::Shutdown,
        test_work::{FollowUp, TestWork},
        work::Work,
    },
};

/// For sledq's own command, tests and fuzz targets. Not part of the API: any release may change it.
#[doc(hidden)]
pub mod internal {
    #[cfg(feature = "postgres")]
    pub use crate::backend::postgres::client::schema_sql;
    pub use crate::model::{DiskObserver, DiskStep};
    #[cfg(feature = "cli")]
    pub use crate::untyped::{
        claim_pool::{ClaimPool, OnDeath},
        pending_pop::PendingPop,
    };

    pub mod fuzz {
        #[cfg(unix)]
        pub use crate::backend::socket::fuzz::{CALLS, call_len, requests};
        pub use crate::maintenance::fuzz::{journal, record, run};
    }
}
