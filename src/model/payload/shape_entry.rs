//! A queue's table of shapes, as it is stored and exported.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::model::Encoding;

/// How a job names an entry of its queue's table.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct ShapeNo(pub u16);

impl ShapeNo {
    /// The queue's codec without a shape, which needs no entry. All jobs of format 1 have it.
    pub const PLAIN: Self = Self(0);
    pub const FIRST: Self = Self(1);
    /// JSON, whatever the queue's codec. It needs no entry either, so a push from SQL can have it.
    pub const JSON: Self = Self(u16::MAX);

    pub fn needs_entry(self) -> bool {
        self != Self::PLAIN && self != Self::JSON
    }

    #[inline]
    pub fn is_plain(&self) -> bool {
        *self == Self::PLAIN
    }
}

impl fmt::Display for ShapeNo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Its field names are part of the format.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ShapeEntry {
    pub role: ShapeRole,
    /// Set when a migration begins. Nothing new gets this entry, which goes when the migration ends.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub retired: bool,
    pub encoding: Encoding,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ShapeRole {
    /// Of payloads that were pushed. The command's pushes must fit the newest.
    Pushed,
    /// Of results, and of payloads that are only kept because they could not be read.
    Kept,
}
