use std::time::Duration;

use crate::model::{Backoff, Codec, Compression, Limits, QueueSettings, Retention, WhenFull};

/// What is stored about a queue, from [`PersistentQueue::settings`](crate::PersistentQueue::settings).
///
/// [`QueueOptions`](crate::QueueOptions) explains each and gives its default.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings(pub(crate) QueueSettings);

impl Settings {
    /// How it stores payloads.
    pub fn codec(&self) -> Codec {
        self.0.codec
    }

    /// How long a claim holds its job, or `Duration::MAX` if it holds for as long as it lives.
    pub fn lease(&self) -> Duration {
        self.0.lease.unwrap_or(Duration::MAX)
    }

    /// For jobs that name no number of their own.
    pub fn max_attempts(&self) -> u32 {
        self.0.max_attempts
    }

    /// For jobs that name none of their own.
    pub fn backoff(&self) -> Backoff {
        self.0.backoff
    }

    /// For jobs that name none of their own, if there is one.
    pub fn time_limit(&self) -> Option<Duration> {
        self.0.time_limit
    }

    /// Of new payloads.
    pub fn compression(&self) -> Compression {
        self.0.compression
    }

    /// For completed jobs without a result.
    pub fn keep_completed(&self) -> Retention {
        self.0.keep_completed
    }

    /// For completed jobs with a result.
    pub fn keep_results(&self) -> Retention {
        self.0.keep_results
    }

    /// For failed jobs.
    pub fn keep_failed(&self) -> Retention {
        self.0.keep_failed
    }

    /// For cancelled jobs.
    pub fn keep_cancelled(&self) -> Retention {
        self.0.keep_cancelled
    }

    /// The most bytes that its ready and scheduled jobs may have, if there is a limit.
    pub fn max_bytes(&self) -> Option<u64> {
        self.0.max_bytes
    }

    /// What a push does when there is no room.
    pub fn when_full(&self) -> WhenFull {
        self.0.when_full
    }

    /// For jobs that name no time of their own, if they expire.
    pub fn expire_after(&self) -> Option<Duration> {
        self.0.expire_after
    }

    /// Of the queue as a whole.
    pub fn limits(&self) -> Limits {
        self.0.limits
    }

    /// Of each group, where its own leave them open.
    pub fn default_group_limits(&self) -> Limits {
        self.0.group_limits
    }

    /// The [version](crate::QueueOptions::version) that it has, or is being migrated to.
    pub fn version(&self) -> u32 {
        self.0.version
    }

    /// What it is for.
    pub fn description(&self) -> &str {
        &self.0.description
    }

    /// Whether it is paused.
    pub fn is_paused(&self) -> bool {
        self.0.paused
    }

    /// Whether a [migration](crate::Store::migrate) has begun and not finished.
    pub fn is_migrating(&self) -> bool {
        self.0.migrating_from.is_some()
    }
}
