//! Syncing a file on a second thread while it is still being written, so that the disk works
//! meanwhile and the last sync is short.

use std::panic::resume_unwind;

use crate::model::Result;

/// Runs `write`, which is given a way to ask for a `sync`. None is still running when this
/// returns, and the caller must sync once more.
pub(in crate::storage) fn sync_behind(
    sync: impl Fn() -> Result<()> + Send,
    write: impl FnOnce(&dyn Fn()) -> Result<()>,
) -> Result<()> {
    std::thread::scope(|scope| {
        let (ask, asked) = crossbeam_channel::bounded(1);
        let helper = std::thread::Builder::new()
            .name("sledq-sync".to_owned())
            .spawn_scoped(scope, move || asked.iter().try_for_each(|()| sync()));
        // A request is needless if one is waiting. Without a helper the last sync does it all.
        let written = write(&|| _ = ask.try_send(()));
        drop(ask);
        let synced =
            helper.map_or(Ok(()), |helper| helper.join().unwrap_or_else(|panic| resume_unwind(panic)));
        // The system reports a failed sync only once, so that error must not be lost to another.
        synced.and(written)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Error;

    #[test]
    fn a_failed_sync_is_reported_whatever_became_of_the_write() {
        for written in [Ok(()), Err(Error::Importing)] {
            let write = |ask: &dyn Fn()| {
                ask();
                written
            };
            assert!(matches!(sync_behind(|| Err(Error::StoreClosed), write), Err(Error::StoreClosed)));
        }
    }
}
