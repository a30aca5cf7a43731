//! Compiles and runs the programs in the README and the manual.

#[doc = include_str!("../README.md")]
#[doc = include_str!("../docs/guarantees.md")]
#[doc = include_str!("../docs/payloads.md")]
#[doc = include_str!("../docs/workers.md")]
#[doc = include_str!("../docs/flows.md")]
#[doc = include_str!("../docs/observing.md")]
#[cfg_attr(feature = "web", doc = include_str!("../docs/dashboard.md"))]
#[doc = include_str!("../docs/crawling.md")]
#[cfg_attr(feature = "cron", doc = include_str!("../docs/schedules.md"))]
#[cfg_attr(feature = "async", doc = include_str!("../docs/async.md"))]
#[cfg_attr(feature = "postgres", doc = include_str!("../docs/postgres.md"))]
#[cfg_attr(unix, doc = include_str!("../docs/processes.md"))]
struct Manual;
