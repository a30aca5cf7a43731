//! Pushing the inputs that the queue does not know yet.

use std::num::NonZeroUsize;

use serde_json::value::RawValue;
use sledq::{Hold, JobOptions, UntypedQueue};

use super::inputs::{Arrivals, Entry};
use crate::exit::Result;

/// Enough to make a commit cheap, and little enough not to hold up the dispatcher.
const COMMIT_BYTES: usize = 16 << 10;

/// Groups new inputs into commands, and numbers those.
pub struct Numbering<'a> {
    /// `None` if no input can be known.
    queue: Option<&'a UntypedQueue>,
    max_args: NonZeroUsize,
    last_number: i64,
    group: Vec<Entry>,
    known: u64,
}

impl<'a> Numbering<'a> {
    pub fn new(queue: Option<&'a UntypedQueue>, max_args: NonZeroUsize) -> Result<Self> {
        // No command has had a number above this, so `out{#}.txt` never overwrites an earlier run's file.
        let pushed = queue.map(|queue| queue.stats()).transpose()?.map_or(0, |stats| stats.totals.pushed);
        let queue = queue.filter(|_| pushed > 0);
        Ok(Self { queue, max_args, last_number: pushed.cast_signed(), group: Vec::new(), known: 0 })
    }

    /// Gives a command's number and inputs once it has all of them.
    pub fn add(&mut self, entry: Entry) -> Result<Option<(i64, Vec<Entry>)>> {
        match self.queue.map(|queue| queue.key_holder(&entry.key)).transpose()?.flatten() {
            Some(_) => self.known += 1,
            None => self.group.push(entry),
        }
        Ok(if self.group.len() == self.max_args.get() { self.rest() } else { None })
    }

    /// The last command, which may have fewer.
    pub fn rest(&mut self) -> Option<(i64, Vec<Entry>)> {
        let group = Some(std::mem::take(&mut self.group)).filter(|group| !group.is_empty())?;
        self.last_number += 1;
        Some((self.last_number, group))
    }
}

/// Returns how many inputs were known. Those before a bad one are pushed.
pub fn feed(queue: &UntypedQueue, mut arrivals: Arrivals, max_args: NonZeroUsize) -> Result<u64> {
    let (mut numbering, store) = (Numbering::new(Some(queue), max_args)?, queue.store());
    let typed = store.queue::<Box<RawValue>>(queue.name())?;
    let (mut commit, mut bytes) = (store.transaction(), 0);
    loop {
        let (command, end) = match arrivals.next() {
            Some(Ok(entry)) => (numbering.add(entry)?, None),
            end => (numbering.rest(), Some(end.transpose())),
        };
        let (number, entries) = command.unwrap_or_default();
        for Entry { key, payload } in entries {
            commit.push_unique(
                &typed,
                &key,
                &payload,
                JobOptions::new().score(number).hold_key(Hold::Forever),
            )?;
            bytes += key.len() + payload.get().len();
        }
        if bytes > COMMIT_BYTES || bytes > 0 && (end.is_some() || arrivals.is_drained()) {
            std::mem::replace(&mut commit, store.transaction()).commit()?;
            bytes = 0;
        }
        if let Some(end) = end {
            return end.map(|_| numbering.known);
        }
    }
}
