//! Rules that push a job again and again.

#[cfg(feature = "cron")]
mod cron;
pub(super) mod definition;
pub(super) mod rule;
