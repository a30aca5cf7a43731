use std::fmt;

use serde::{Deserialize, Serialize};

/// How a queue stores its payloads and results. Only [`Store::migrate`](crate::Store::migrate)
/// changes it.
///
/// A push fails if its payload cannot be read back, but does not compare the two. So it misses
/// what reads back as another value: a field under `#[serde(skip)]`, and in JSON `Some(None)`,
/// `Some(())` and `Some(f64::NAN)`, which all become `None`. Results are not read back.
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
