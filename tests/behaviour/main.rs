//! What sledq promises, tried through its public API. Each module is one behaviour.
//!
//! Threads wait on signals, and time is a `ManualClock` unless the real one is the point. No test
//! sleeps or measures a duration.

#[macro_use]
mod support;
#[path = "../support/backend.rs"]
mod backend;
#[cfg(all(unix, feature = "postgres"))]
#[path = "../support/server.rs"]
mod server;

#[cfg(feature = "async")]
mod async_calls;
#[cfg(feature = "async")]
mod async_pool;
mod backpressure;
mod batches;
mod blocked_threads;
mod changing_types;
mod channels;
#[cfg(unix)]
mod checksum_example;
mod claims;
mod closing;
mod crashes;
mod crawl_example;
mod crawl_pages;
#[cfg(feature = "cron")]
mod cron;
mod damaged_payloads;
mod delays;
mod dependencies;
#[cfg(unix)]
mod directory;
mod durability;
mod events;
mod filters;
mod flow_safety;
mod forwarding;
#[cfg(unix)]
mod frozen;
mod groups;
mod importing;
#[cfg(target_os = "linux")]
mod large_backlogs;
mod leases;
mod listing;
mod many_queues;
mod many_threads;
mod messages_in_hand;
mod migration;
mod named_queues;
mod observing;
mod opening;
mod ordering;
mod payloads;
mod pool_handlers;
mod pool_order;
mod pool_shutdown;
#[cfg(target_os = "linux")]
mod quick_restarts;
mod random_types;
mod retention;
mod rolling_deploys;
mod round_trips;
mod schedules;
mod select;
#[cfg(all(unix, feature = "async"))]
mod service_example;
#[cfg(unix)]
mod sharing;
mod showcase_examples;
mod size_limits;
mod statistics;
mod status;
mod steps;
mod testing_handlers;
mod transactions;
mod under_load;
mod unique_keys;
mod word_count_example;
