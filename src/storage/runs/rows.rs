//! Taking entries out of their tree. Neighbours go together: finding their tree, their run and their place in it is
//! done once for a whole [row](crate::storage::Commit::move_row).

use super::layer::RunCursor;
use super::memtable::Memtable;
use super::tree::Tree;
use super::trees::Trees;
use crate::model::Result;
use crate::storage::data::run_body::Slots;
use crate::storage::data::run_cache::RunCache;
use crate::storage::entry::{Destination, Key, Size, TreeId};
use crate::storage::stored::{EntryView, Stored};

/// What has left a tree.
#[derive(Clone, Copy)]
pub(super) struct TakenRow {
    len: usize,
    size: Size,
    source: Source,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Source {
    Memtable,
    /// A run, or the memtable that is becoming one.
    Flushed,
    /// The tree has no such entry.
    Nowhere,
}

/// Where an entry is that leads no row.
enum Within {
    Memtable,
    Frozen,
    Layer(usize, RunCursor),
}

impl Trees {
    /// See [`Commit::move_row`](crate::storage::Commit::move_row).
    #[inline(always)]
    pub(in crate::storage) fn move_row(
        &mut self,
        from: TreeId,
        first: Key,
        max: usize,
        to: Option<Destination>,
        accept: impl FnMut(Key, &EntryView) -> bool,
    ) -> Result<usize> {
        let trees = match to {
            None => self.by_id.get_mut(from).map(|tree| (tree, None)),
            Some(to) => {
                self.by_id.get_with_other(from, to.tree(from)).map(|(tree, target)| (tree, Some(target)))
            }
        };
        let Some((tree, mut target)) = trees else { return Err(self.missing(from, first)) };
        let onward = match (&mut target, to) {
            (Some(target), Some(to)) => Some((&mut target.memtable, to)),
            _ => None,
        };
        let row = tree.take_row(&mut self.cache, first, max, onward, accept)?;
        match target {
            None => self.garbage_bytes += row.size.blobs,
            Some(target) => {
                let size = row.size.with_stamps(row.len);
                target.count_inserted(row.len, size);
                self.memtable_bytes += size.inline;
            }
        }
        self.note_taken(row);
        if row.source == Source::Nowhere { Err(self.missing(from, first)) } else { Ok(row.len) }
    }

    #[inline(always)]
    pub(super) fn note_taken(&mut self, row: TakenRow) {
        match row.source {
            Source::Memtable => self.memtable_bytes -= row.size.inline,
            Source::Flushed | Source::Nowhere => self.garbage_bytes += row.size.inline,
        }
    }
}

impl Tree {
    /// Only a row at the front of the memtable or of the runs can be longer than one. The caller counts what goes `onward`.
    #[inline(always)]
    pub(super) fn take_row(
        &mut self,
        cache: &mut RunCache,
        first: Key,
        max: usize,
        mut onward: Option<(&mut Memtable, Destination)>,
        mut accept: impl FnMut(Key, &EntryView) -> bool,
    ) -> Result<TakenRow> {
        let (mut key, mut size, end) = (first, Size::default(), first.id + max as u64);
        let mut is_in_front = false;
        while let Some(popped) = self.memtable.pop_front_if(
            key,
            #[inline(always)]
            |entry| accept(key, &entry.view()),
        ) {
            is_in_front = true;
            let Some(entry) = popped else { break };
            size += entry.size();
            if let Some(onward) = &mut onward {
                pass_on(onward, key, entry);
            }
            key.id += 1;
            if key.id == end {
                break;
            }
        }
        let source = if is_in_front {
            self.memtable.size -= size;
            Source::Memtable
        } else if let Some(layer) = self.layer_led_by(first) {
            let (run, may_share) = (&mut self.layers[layer].runs[0], cache.may_share_buffers());
            let body = &**cache.lend(self.id, run.extent)?;
            for (found, view) in
                body.row(run.first_slot(), if max == 1 { 1 } else { run.live_after_first().min(max) })
            {
                if found != key || !accept(key, &view) {
                    break;
                }
                size += view.size();
                // A shared buffer is cached until its run is used up. By then it counts as garbage, and so brings on
                // the checkpoint that frees it.
                if let Some(onward) = &mut onward {
                    pass_on(onward, key, view.to_stored(may_share));
                }
                key.id += 1;
            }
            if key.id != first.id {
                run.remove_first(body, (key.id - first.id) as usize, size);
                // Mostly the run goes on, and is known to have changed.
                match (run.live() > 0 && run.dirty).then_some(run.first) {
                    Some(next) if self.layers.len() == 1 => {
                        self.first_keys.change_only(|(first, _)| *first = next)
                    }
                    _ => self.note_removal(cache, layer, 0, Some(first)),
                }
            }
            Source::Flushed
        } else if let Some((entry, within)) = self.find_within(cache, first)? {
            let source = if matches!(within, Within::Memtable) { Source::Memtable } else { Source::Flushed };
            if accept(first, &entry.view()) {
                (key.id, size) = (first.id + 1, entry.size());
                self.remove_within(cache, first, size, within);
                if let Some(onward) = &mut onward {
                    pass_on(onward, first, entry);
                }
            }
            source
        } else {
            Source::Nowhere
        };
        self.len -= key.id - first.id;
        self.size -= size;
        Ok(TakenRow { len: (key.id - first.id) as usize, size, source })
    }

    #[inline(never)]
    fn find_within(&self, cache: &mut RunCache, key: Key) -> Result<Option<(Stored, Within)>> {
        if let Some(entry) = self.memtable.get(key) {
            return Ok(Some((entry.clone(), Within::Memtable)));
        } else if let Some(entry) = self.frozen.as_ref().and_then(|frozen| frozen.get(key)) {
            return Ok(Some((entry.clone(), Within::Frozen)));
        }
        Ok(self.locate(cache, key)?.map(|(layer, cursor)| {
            // A copy, since the rest of its run may stay for long, and so never count as garbage.
            (cursor.body.view(cursor.slot).to_stored(false), Within::Layer(layer, cursor))
        }))
    }

    /// It leaves the tree's own length and size to the caller.
    #[inline(never)]
    fn remove_within(&mut self, cache: &mut RunCache, key: Key, size: Size, within: Within) {
        match within {
            Within::Memtable => {
                self.memtable.remove(key);
                self.memtable.size -= size;
            }
            Within::Frozen => self.frozen.iter_mut().for_each(|frozen| frozen.remove(key)),
            Within::Layer(layer, cursor) => {
                let run = &mut self.layers[layer].runs[cursor.run];
                let was_first = cursor.run == 0 && run.first == key;
                run.mark_removed(&*cursor.body, cursor.slot);
                self.note_removal(cache, layer, cursor.run, was_first.then_some(key));
            }
        }
    }
}

#[inline(always)]
fn pass_on((target, to): &mut (&mut Memtable, Destination), key: Key, entry: Stored) {
    target.insert_uncounted(to.key(key), entry.stamped(to.stamp));
}
