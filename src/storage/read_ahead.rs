//! Reading the runs that takers will reach next, on another thread and outside the engine's mutex.

use std::sync::Arc;

use super::Storage;
use super::block::BlockNo;
use super::run_body::RunBody;
use super::volume::Volume;

#[must_use]
pub(crate) struct ReadAhead {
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

impl Storage {
    #[inline]
    pub fn wants_read_ahead(&self) -> bool {
        !self.forest.blocks.upcoming.is_empty()
    }

    pub fn start_read_ahead(&mut self) -> ReadAhead {
        let blocks = &mut self.forest.blocks;
        let upcoming = std::mem::take(&mut blocks.upcoming).into_iter();
        ReadAhead {
            wanted: upcoming
                .filter_map(|block| Some((blocks.volume_of(block).ok()?.clone(), block)))
                .collect(),
            read: Vec::new(),
        }
    }

    pub fn finish_read_ahead(&mut self, done: ReadAhead) {
        done.read.into_iter().for_each(|(block, body)| self.forest.blocks.cache_body(block, Arc::new(body)));
    }
}
