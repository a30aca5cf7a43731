//! Reading the runs that takers will reach next, on another thread and outside the store's mutex.

use std::sync::Arc;

use super::blocks::Blocks;
use super::run_body::RunBody;
use super::volume::Volume;
use crate::storage::block::BlockNo;

#[must_use]
pub(in crate::storage) struct ReadAhead {
    wanted: Vec<(Arc<Volume>, BlockNo)>,
    read: Vec<(BlockNo, RunBody)>,
}

impl ReadAhead {
    /// A run that cannot be read is left out. The taker that needs it will get the error.
    pub fn read(&mut self) {
        let read = |(volume, block): (Arc<Volume>, _)| {
            Some((block, volume.read(block, |_, content| RunBody::parse(content)).ok()??))
        };
        self.read = self.wanted.drain(..).filter_map(read).collect();
    }
}

impl Blocks {
    #[inline]
    pub fn wants_read_ahead(&self) -> bool {
        !self.upcoming.is_empty()
    }

    pub fn start_read_ahead(&mut self) -> ReadAhead {
        let upcoming = std::mem::take(&mut self.upcoming).into_iter();
        ReadAhead {
            wanted: upcoming.filter_map(|block| Some((self.volume_of(block).ok()?.clone(), block))).collect(),
            read: Vec::new(),
        }
    }

    pub fn finish_read_ahead(&mut self, done: ReadAhead) {
        done.read.into_iter().for_each(|(block, body)| self.cache_body(block, Arc::new(body)));
    }
}
