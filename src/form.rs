//! The JSON of the public types that may gain fields: in the store, in exports and on the control
//! socket. The names here are part of the format.
//!
//! The options do not implement serde's traits themselves. A program could then put one in a
//! bincode payload, which a new field would make unreadable.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::job::Start;
use crate::schedule::Rule;
use crate::time::Timestamp;
use crate::{
    Backoff, Hold, JobError, JobId, JobOptions, Limits, MissedSlots, Priority, Progress, Retention, Schedule,
    ScheduleInfo, Totals,
};

pub(crate) trait Form: Clone {
    fn write<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error>;
    fn read<'de, D: Deserializer<'de>>(input: D) -> Result<Self, D::Error>;
}

/// For `#[serde(with = "crate::form")]`.
pub(crate) fn serialize<S: Serializer>(value: &impl Form, out: S) -> Result<S::Ok, S::Error> {
    value.write(out)
}

pub(crate) fn deserialize<'de, T: Form, D: Deserializer<'de>>(input: D) -> Result<T, D::Error> {
    T::read(input)
}

/// A value that serde writes and reads in its form.
#[derive(Clone)]
pub struct Formed<T>(pub T);

impl<T: Form> Serialize for Formed<T> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        self.0.write(out)
    }
}

impl<'de, T: Form> Deserialize<'de> for Formed<T> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        T::read(input).map(Self)
    }
}

impl<T: Form> Form for Option<T> {
    fn write<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        self.clone().map(Formed).serialize(out)
    }

    fn read<'de, D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        Ok(Option::deserialize(input)?.map(|Formed(value)| value))
    }
}

impl<T: Form> Form for Vec<T> {
    fn write<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_seq(self.iter().cloned().map(Formed))
    }

    fn read<'de, D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        Ok(Vec::deserialize(input)?.into_iter().map(|Formed(value)| value).collect())
    }
}

/// Text, since tools that hold JSON numbers as floats would change a time or a hash.
impl Form for i64 {
    fn write<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(self)
    }

    fn read<'de, D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let text = String::deserialize(input)?;
        let expected = &"a whole number in quotes, which for a time is nanoseconds since 1970";
        text.parse().map_err(|_| de::Error::invalid_value(de::Unexpected::Str(&text), expected))
    }
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Backoff", deny_unknown_fields)]
struct BackoffForm {
    first: Duration,
    cap: Option<Duration>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Limits", deny_unknown_fields)]
struct LimitsForm {
    max_running: Option<u32>,
    min_interval: Option<Duration>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Retention", deny_unknown_fields)]
struct RetentionForm {
    max_count: Option<u64>,
    max_age: Option<Duration>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "JobError", deny_unknown_fields)]
struct JobErrorForm {
    attempt: u32,
    at: Timestamp,
    message: String,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "JobOptions", default = "JobOptions::new", deny_unknown_fields)]
struct JobOptionsForm {
    score: i64,
    priority: Priority,
    start: Start,
    max_attempts: Option<u32>,
    #[serde(with = "self")]
    backoff: Option<Backoff>,
    time_limit: Option<Duration>,
    group: Option<Arc<str>>,
    hold: Hold,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Schedule", deny_unknown_fields)]
struct ScheduleForm {
    rule: Rule,
    #[serde(default)]
    missed: MissedSlots,
    #[serde(default)]
    skip_if_unfinished: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "ScheduleInfo", deny_unknown_fields)]
struct ScheduleInfoForm {
    name: String,
    #[serde(with = "self")]
    schedule: Schedule,
    #[serde(default, with = "self")]
    options: JobOptions,
    next: Timestamp,
    last_job: Option<JobId>,
}

/// This and the next have serde's traits too, but those pass over unknown fields.
#[derive(Serialize, Deserialize)]
#[serde(remote = "Totals", default = "Totals::default", deny_unknown_fields)]
struct TotalsForm {
    pushed: u64,
    popped: u64,
    claimed: u64,
    completed: u64,
    retried: u64,
    failed: u64,
    cancelled: u64,
    leases_lost: u64,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Progress", deny_unknown_fields)]
struct ProgressForm {
    done: u64,
    total: u64,
}

macro_rules! forms {
    ($($type:ty: $form:ty,)*) => {$(
        impl Form for $type {
            fn write<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
                <$form>::serialize(self, out)
            }

            fn read<'de, D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                <$form>::deserialize(input)
            }
        }
    )*};
}

forms! {
    Backoff: BackoffForm,
    Limits: LimitsForm,
    Retention: RetentionForm,
    JobError: JobErrorForm,
    JobOptions: JobOptionsForm,
    Schedule: ScheduleForm,
    ScheduleInfo: ScheduleInfoForm,
    Totals: TotalsForm,
    Progress: ProgressForm,
}
