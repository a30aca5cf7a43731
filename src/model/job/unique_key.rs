use serde::{Deserialize, Serialize};
use siphasher::sip::SipHasher13;

use super::options::check_key;
use crate::model::{JobId, Record, Result, Timestamp};

/// A unique key with its hash, which is worked out before any lock is taken.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct UniqueKey {
    hash: i64,
    text: Box<str>,
}

impl UniqueKey {
    pub fn new(text: &str) -> Result<Self> {
        check_key(text)?;
        // Unkeyed, so that an export lists keys in the same order from any store.
        Ok(Self { hash: SipHasher13::new().hash(text.as_bytes()) as i64, text: text.into() })
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn hash(&self) -> i64 {
        self.hash
    }
}

/// A [`Hold`] once the push has fixed its time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum KeyHold {
    Unfinished,
    Forever,
    Until(Timestamp),
}

/// What a key that may be updated remembers of its job, so that the job is found without a search. The score is exact while
/// the job is unfinished, and the due time a guess.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Hint {
    #[serde(with = "crate::model::private_serde")]
    pub score: i64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub due: Option<Timestamp>,
}

impl Hint {
    pub fn of(record: &Record) -> Self {
        Self { score: record.score, due: record.due.or(record.details.flow.not_before) }
    }
}

/// What is stored with a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct KeyEntry {
    pub job: JobId,
    pub hold: KeyHold,
    pub hint: Option<Hint>,
}

impl Serialize for UniqueKey {
    fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        self.text.serialize(out)
    }
}

impl<'de> Deserialize<'de> for UniqueKey {
    fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        Self::new(&String::deserialize(input)?).map_err(serde::de::Error::custom)
    }
}
