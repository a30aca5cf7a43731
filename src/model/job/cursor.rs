use std::fmt;

use serde::{Deserialize, Serialize};

use super::id::JobId;
use super::state::State;

/// A place in a listing. It stays good when its job moves or goes, and it can travel as text,
/// in a URL for instance.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Cursor {
    pub(crate) state: State,
    /// The number that the backend gave the job's group, or 0.
    pub(crate) lane: u32,
    /// What orders the jobs of this state: a score or a time.
    pub(crate) rank: i64,
    pub(crate) id: JobId,
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}.{}", self.state, self.lane, self.rank, self.id)
    }
}

/// Asks for the next few jobs of one state.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct PageRequest {
    pub state: State,
    #[serde(with = "crate::model::private_serde")]
    pub after: Option<Cursor>,
    pub is_reversed: bool,
    /// A backend may give fewer.
    pub max: usize,
}
