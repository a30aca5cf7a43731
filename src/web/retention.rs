//! The four retentions of a queue, for the form that shows them and the action that stores them.

use sledq::{QueueOptions, Retention, Settings, State};

pub struct RetentionKind {
    /// Its fields begin with this.
    pub name: &'static str,
    pub label: &'static str,
    pub state: State,
    pub get: fn(&Settings) -> Retention,
    pub set: fn(QueueOptions, Retention) -> QueueOptions,
}

pub const RETENTIONS: [RetentionKind; 4] = [
    RetentionKind {
        name: "completed",
        label: "Completed",
        state: State::Completed,
        get: Settings::keep_completed,
        set: QueueOptions::keep_completed,
    },
    RetentionKind {
        name: "results",
        label: "Completed with a result",
        state: State::Completed,
        get: Settings::keep_results,
        set: QueueOptions::keep_results,
    },
    RetentionKind {
        name: "failed",
        label: "Failed",
        state: State::Failed,
        get: Settings::keep_failed,
        set: QueueOptions::keep_failed,
    },
    RetentionKind {
        name: "cancelled",
        label: "Cancelled",
        state: State::Cancelled,
        get: Settings::keep_cancelled,
        set: QueueOptions::keep_cancelled,
    },
];
