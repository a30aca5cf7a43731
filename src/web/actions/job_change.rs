use sledq::State;

use super::super::params::Params;
use super::super::problem::{Problem, Result};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum JobChange {
    Retry,
    Cancel,
    Purge,
}

impl JobChange {
    pub const ALL: [Self; 3] = [Self::Retry, Self::Cancel, Self::Purge];

    pub fn name(self) -> &'static str {
        ["retry", "cancel", "purge"][self as usize]
    }

    pub fn verb(self) -> &'static str {
        ["Retry", "Cancel", "Purge"][self as usize]
    }

    pub fn applies_to(self, state: State) -> bool {
        match self {
            Self::Retry => matches!(state, State::Failed | State::Cancelled),
            Self::Cancel => !state.is_finished(),
            Self::Purge => state != State::Running,
        }
    }

    pub(super) fn of(params: &Params) -> Result<Self> {
        Self::ALL
            .into_iter()
            .find(|change| params.get("do") == Some(change.name()))
            .ok_or(Problem::bad_input("There is no such action."))
    }
}
