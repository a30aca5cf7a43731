use std::fmt;

use serde::{Deserialize, Serialize};

/// How a queue stores its payloads and results. It is fixed when the queue is made.
///
/// A push fails if its payload cannot be read back, but does not compare the two. So it misses
/// what reads back as another value: a field under `#[serde(skip)]`, and in JSON `Some(None)`,
/// `Some(())` and `Some(f64::NAN)`, which all become `None`. Results are not read back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Codec {
    /// Compact and fast, but it stores no field names: it cannot read a type that has changed.
    #[default]
    Bincode,
    /// For types that change between releases, and for serde's `flatten`, `tag`, `untagged` and
    /// `skip_serializing_if`.
    Json,
}

impl Codec {
    /// The end of a message about a value that this codec cannot handle.
    pub(crate) fn advice(self) -> &'static str {
        match self {
            Self::Bincode => {
                "; for a type that changes, or that uses serde's flatten, tag, untagged or skip_serializing_if, make the queue with Codec::Json"
            }
            Self::Json => "; change the type so that it matches the JSON",
        }
    }
}

impl fmt::Display for Codec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Bincode => "bincode",
            Self::Json => "JSON",
        })
    }
}
