//! What sledq promises, tried through its public API. Each module is one behaviour.
//!
//! They run on the backend that `SLEDQ_BACKEND` names, but for those in `directories` and `examples`.
//!
//! Threads wait on signals, and time is a `ManualClock` unless the real one is the point. No test
//! sleeps or measures a duration.

#[macro_use]
mod support;
#[path = "../support/backend.rs"]
mod backend;
#[path = "../support/built.rs"]
mod built;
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
mod budgets;
mod caps;
mod changing_types;
mod channels;
mod claims;
mod closing;
mod compression;
#[cfg(feature = "cron")]
mod cron;
mod delays;
mod dependencies;
mod directories;
mod events;
mod examples;
mod expiry;
mod files;
mod filters;
mod flow_safety;
mod forwarding;
mod groups;
mod handler_options;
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
mod pool_idling;
mod pool_order;
mod pool_shutdown;
mod random_types;
mod repeats;
mod retention;
mod rolling_deploys;
mod round_trips;
mod schedules;
mod select;
mod sets;
mod sets_in_pools;
mod size_limits;
#[cfg(feature = "untyped")]
mod standstills;
mod statistics;
mod status;
mod steps;
mod strict_order;
mod testing_handlers;
mod transactions;
mod under_load;
mod unique_keys;
mod updating_keys;
mod wrappers;
