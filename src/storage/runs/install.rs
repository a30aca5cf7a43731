//! Adding runs that were made outside the store's mutex, while their entries could still be removed.

use super::pack::NewRun;
use super::run::Run;
use super::trees::Trees;
use crate::storage::entry::TreeId;

impl Trees {
    /// `remove_gone` gets each run in turn, and removes from it the entries that have gone meanwhile.
    pub(super) fn install(
        &mut self,
        id: TreeId,
        runs: &[NewRun],
        mut remove_gone: impl FnMut(&mut Run, &NewRun),
    ) {
        let is_alone = runs.len() == 1;
        for new in runs {
            let mut run = new.run.clone();
            remove_gone(&mut run, new);
            run.dirty |= run.live() < new.run.live();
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
            if let Some(body) = &new.body
                && (id.is_hashed() || tree.layer_led_by(first).is_some())
            {
                self.cache.insert(extent, body.clone());
            }
        }
    }
}
