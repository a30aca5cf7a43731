//! Adding runs that were packed outside the store's mutex, while their entries could still be removed.

use super::pack::Packed;
use super::trees::Trees;
use crate::storage::entry::TreeId;

impl Trees {
    /// `is_live` is asked once for each entry that was live when its run was made, in order.
    pub(super) fn install(&mut self, id: TreeId, packed: &[Packed], mut is_live: impl FnMut() -> bool) {
        let is_alone = packed.len() == 1;
        for Packed { run, body } in packed {
            let mut run = run.clone();
            for slot in 0..body.len() {
                if run.is_live(slot) && !is_live() {
                    run.mark_removed(body, slot);
                    run.dirty = true;
                }
            }
            if run.live() == 0 {
                self.dropped.push(run.key(id));
                continue;
            }
            let tree = self.by_id.get_or_make(id);
            // The last of many runs is often short, which is no reason to pack it again.
            let (extent, first, is_sparse) = (run.extent, run.first, is_alone && run.is_sparse(id));
            let place = tree.place(run);
            if is_sparse {
                tree.sparse.insert(place);
            }
            // A deep queue is not read again for a long time, and would only fill the cache.
            if id.is_hashed() || tree.is_first_sealed(first) {
                self.cache.insert(extent, body.clone());
            }
        }
    }
}
