//! Reading ids, states and cursors back from the text that they display as.

use std::str::FromStr;

use super::cursor::Cursor;
use super::id::JobId;
use super::state::State;
use crate::model::{Error, Result};

impl FromStr for JobId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        text.parse()
            .map(Self)
            .map_err(|_| Error::invalid(format!("{text:?} is not a job id; an id is a whole number")))
    }
}

impl FromStr for State {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::ALL.iter().copied().find(|state| state.name().eq_ignore_ascii_case(text)).ok_or_else(|| {
            let names: Vec<_> = Self::ALL.iter().map(|state| state.name()).collect();
            Error::invalid(format!("{text:?} is not a job state; use one of {}", names.join(", ")))
        })
    }
}

impl FromStr for Cursor {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parse = || {
            let [state, lane, rank, id] = text.split('.').collect::<Vec<_>>()[..] else { return None };
            Some(Self {
                state: state.parse().ok()?,
                lane: lane.parse().ok()?,
                rank: rank.parse().ok()?,
                id: id.parse().ok()?,
            })
        };
        parse()
            .ok_or_else(|| Error::invalid(format!("{text:?} is not a cursor; use one that a listing gave")))
    }
}
