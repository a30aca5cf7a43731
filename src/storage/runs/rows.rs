//! Taking entries out of their tree. Neighbours go together: finding their tree, their run and their place in it is
//! done once for a whole [row](crate::storage::Commit::move_row).

use super::tree::Tree;
use super::trees::Trees;
use crate::model::Result;
use crate::storage::data::run_cache::RunCache;
use crate::storage::entry::{Destination, Key, Size, TreeId, Value};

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

impl Trees {
    /// See [`Commit::move_row`](crate::storage::Commit::move_row).
    #[inline(always)]
    pub(in crate::storage) fn move_row(
        &mut self,
        from: TreeId,
        first: Key,
        max: usize,
        to: Option<Destination>,
        accept: impl FnMut(Key, &Value) -> bool,
    ) -> Result<usize> {
        let row = match to {
            None => {
                let Some(tree) = self.by_id.get_mut(from) else { return Err(self.missing(from, first)) };
                let row = tree.take_row(&mut self.cache, first, max, accept, |_, _| {})?;
                self.garbage_bytes += row.size.blobs;
                row
            }
            Some(to) => {
                let Some((tree, target)) = self.by_id.get_with_other(from, to.tree(from)) else {
                    return Err(self.missing(from, first));
                };
                let row = tree.take_row(
                    &mut self.cache,
                    first,
                    max,
                    accept,
                    #[inline(always)]
                    |key, mut value| {
                        // The body goes on sharing its run's buffer. What that pins is counted as garbage, and so
                        // brings on the checkpoint that frees it.
                        to.stamp.write(&mut value.head);
                        value.put = None;
                        target.memtable.insert_uncounted(to.key(key), value);
                    },
                )?;
                let size = row.size.with_stamps(row.len);
                target.count_inserted(row.len, size);
                self.memtable_bytes += size.inline;
                row
            }
        };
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
    /// Gives `take` each entry that `accept` has accepted. Only a row at the front of the memtable or of the runs can be
    /// longer than one.
    #[inline(always)]
    pub(super) fn take_row(
        &mut self,
        cache: &mut RunCache,
        first: Key,
        max: usize,
        mut accept: impl FnMut(Key, &Value) -> bool,
        mut take: impl FnMut(Key, Value),
    ) -> Result<TakenRow> {
        let (mut key, mut len, mut size) = (first, 0, Size::default());
        let source = if self.memtable.is_led_by(first) {
            while let Some(value) = self.memtable.pop_front_if(key, &mut accept) {
                size += value.size();
                take(key, value);
                (key.id, len) = (key.id + 1, len + 1);
                if len == max {
                    break;
                }
            }
            self.memtable.size -= size;
            Source::Memtable
        } else if let Some(layer) = self.layer_led_by(first) {
            let run = &mut self.layers[layer].runs[0];
            let (body, start) = (&**cache.lend(self.id, run.extent)?, run.first_slot());
            for located in body.row(start, run.live_after_first().min(max)) {
                let value = body.shared_value_of(located);
                if located.key() != key || !accept(key, &value) {
                    break;
                }
                size += value.size();
                take(key, value);
                (key.id, len) = (key.id + 1, len + 1);
            }
            if len > 0 {
                run.remove_first(body, len, size);
                self.note_removal(cache, layer, 0);
                self.note_new_first(layer, first);
            }
            Source::Flushed
        } else {
            let (value, source) = self.take_from_within(cache, first, &mut accept)?;
            if let Some(value) = value {
                (len, size) = (1, value.size());
                take(first, value);
            }
            source
        };
        self.len -= len as u64;
        self.size -= size;
        Ok(TakenRow { len, size, source })
    }

    /// It leaves the tree's own length and size to the caller.
    #[inline(never)]
    fn take_from_within(
        &mut self,
        cache: &mut RunCache,
        key: Key,
        accept: &mut dyn FnMut(Key, &Value) -> bool,
    ) -> Result<(Option<Value>, Source)> {
        if let Some(value) = self.memtable.get(key) {
            return Ok((accept(key, value).then(|| self.memtable.remove(key)).flatten(), Source::Memtable));
        }
        if let Some(frozen) = &mut self.frozen
            && let Some(value) = frozen.get(key)
        {
            return Ok((accept(key, value).then(|| frozen.remove(key)).flatten(), Source::Flushed));
        }
        let Some((layer, cursor)) = self.locate(cache, key)? else { return Ok((None, Source::Nowhere)) };
        // A copy, since the rest of its run may stay for long, and so never count as garbage.
        let Some(value) = Some(cursor.entry().to_value()).filter(|value| accept(key, value)) else {
            return Ok((None, Source::Flushed));
        };
        let run = &mut self.layers[layer].runs[cursor.run];
        let was_first = cursor.run == 0 && run.first == key;
        run.mark_removed(&*cursor.body, cursor.slot);
        self.note_removal(cache, layer, cursor.run);
        if was_first {
            self.note_new_first(layer, key);
        }
        Ok((Some(value), Source::Flushed))
    }
}
