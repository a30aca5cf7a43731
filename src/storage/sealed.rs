//! The runs of a store that is not open, read one by one: for a repair, or for an upgrade.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use super::body::Body;
use super::entry::{CounterValues, Key, Space, TreeId};
use super::position::JournalNo;
use crate::model::Result;

pub(super) enum Finding<'a> {
    /// `body` is `None` if it is damaged.
    Entry {
        tree: TreeId,
        key: Key,
        head: &'a [u8],
        body: Option<Body>,
    },
    LostRun(LostRun),
}

/// A run that is listed and cannot be read.
pub(crate) struct LostRun {
    pub tree: TreeId,
    pub entries: u64,
    pub ids: RangeInclusive<u64>,
}

/// What a list of runs says besides.
pub(super) struct Listing {
    pub first_journal: JournalNo,
    pub counters: BTreeMap<Space, CounterValues>,
}

pub(super) trait SealedRuns {
    /// `None` if the list of runs is lost, and with it which entries were removed.
    fn listing(&self) -> Option<&Listing>;

    /// Shows the live entries of the trees that `wanted` picks. Without a listing, it shows all that
    /// can be found, newest first.
    fn for_each(
        &self,
        wanted: &dyn Fn(TreeId) -> bool,
        show: &mut dyn FnMut(Finding) -> Result<()>,
    ) -> Result<()>;
}
