use std::fmt;

use serde::{Deserialize, Serialize};

/// How a queue stores its payloads and results. Only [`Store::migrate`](crate::Store::migrate)
/// changes it.
///
/// A push fails if the codec cannot hold its value, as with `Some(None)` or
/// `Some(f64::NAN)` in JSON. A field under `#[serde(skip)]` is no part of the value, and gets its default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Codec {
    /// Compact and fast. The names of fields and variants are stored once for the queue, so a type
    /// that has changed reads its old jobs as it would from JSON. Values may nest 512 levels deep.
    #[default]
    Bincode,
    /// For serde's `flatten`, `tag`, `untagged` and `skip_serializing_if`. Values may nest 127
    /// levels deep.
    Json,
}

impl fmt::Display for Codec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Bincode => "bincode",
            Self::Json => "JSON",
        })
    }
}
