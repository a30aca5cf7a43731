//! Packing sorted entries into runs and writing those, outside the store's mutex.

use std::sync::Arc;

use crate::model::{Result, SharedBuffer};
use crate::storage::body::{Body, MAX_INLINE_BYTES, Part};
use crate::storage::data::appender::{Append, RUN_HEADER_BYTES};
use crate::storage::data::files::DataFiles;
use crate::storage::data::run_body::{RunBody, run_bytes};
use crate::storage::entry::{EntryRef, TreeId};
use crate::storage::extent::FileNo;

use super::run::Run;

/// A run that is written, and in no tree yet.
pub(in crate::storage) struct NewRun {
    pub run: Run,
    /// `None` for a stretch of a kept journal, which was not read.
    pub body: Option<Arc<RunBody>>,
}

pub(in crate::storage) struct Packer<'a> {
    out: Append<'a>,
    tree: TreeId,
    /// Room for a header, and the run so far. It is empty between two runs.
    block: SharedBuffer,
    packed: Vec<NewRun>,
}

impl<'a> Packer<'a> {
    pub fn new(tree: TreeId, out: Append<'a>) -> Self {
        Self { out, tree, block: SharedBuffer::default(), packed: Vec::new() }
    }

    /// Adds an entry that sorts after the others. What is too large for a run becomes a blob.
    #[inline]
    pub fn push(&mut self, entry: EntryRef) -> Result<()> {
        if entry.body.inline_bytes() <= MAX_INLINE_BYTES {
            return self.push_as_it_is(entry);
        }
        self.push_changed(entry, |out, part| match part {
            Part::Bytes(bytes) if bytes.len() > MAX_INLINE_BYTES => out.blob(bytes).map(Part::Blob),
            _ => Ok(part),
        })
    }

    /// Like [`push`](Self::push) for an entry of a run, with a new copy of its blobs in `leaving`.
    pub fn push_copying_blobs(
        &mut self,
        entry: EntryRef,
        files: &DataFiles,
        leaving: &[FileNo],
    ) -> Result<()> {
        if !entry.body.blobs().any(|blob| leaving.contains(&blob.file)) {
            return self.push_as_it_is(entry);
        }
        self.push_changed(entry, |out, part| match part {
            Part::Blob(blob) if leaving.contains(&blob.file) => out.blob(&files.read(blob)?).map(Part::Blob),
            _ => Ok(part),
        })
    }

    /// Adds a run that is stored already, and whose entries sort after the others.
    pub fn push_run(&mut self, run: Run) -> Result<()> {
        self.end_run().map(|()| self.packed.push(NewRun { run, body: None }))
    }

    pub fn finish(mut self) -> Result<Vec<NewRun>> {
        self.end_run()?;
        self.out.finish();
        Ok(self.packed)
    }

    fn push_changed<'e>(
        &mut self,
        entry: EntryRef<'e>,
        change: impl Fn(&mut Append, Part<'e>) -> Result<Part<'e>>,
    ) -> Result<()> {
        let parts = entry.body.parts().map(|part| change(&mut self.out, part));
        let body = Body::from_parts(parts.collect::<Result<Vec<_>>>()?);
        self.push_as_it_is(EntryRef { body: body.as_ref(), ..entry })
    }

    #[inline]
    fn push_as_it_is(&mut self, entry: EntryRef) -> Result<()> {
        if self.block.len() + entry.size().inline as usize > RUN_HEADER_BYTES + run_bytes(self.tree) {
            self.end_run()?;
        }
        if self.block.is_empty() {
            self.block = SharedBuffer::with_capacity(RUN_HEADER_BYTES + run_bytes(self.tree));
            self.block.extend(&[0; RUN_HEADER_BYTES]);
            self.tree.write(&mut self.block);
        }
        entry.write(&mut self.block);
        Ok(())
    }

    fn end_run(&mut self) -> Result<()> {
        if !self.block.is_empty() {
            let (extent, capacity) = (self.out.run(&mut self.block)?, self.block.capacity());
            let block = self.block.split();
            let bytes = block.slice(RUN_HEADER_BYTES..block.len());
            // The cache counts only its length, so a short run must not hold on to the room of a full one.
            let bytes = if 8 * bytes.len() < 7 * capacity { bytes.to_own_chunk() } else { bytes };
            let Some(body) = RunBody::parse(bytes) else {
                unreachable!("entries are packed in rising order")
            };
            let run = Run::describe(extent, &body);
            self.packed.push(NewRun { run, body: Some(Arc::new(body)) });
        }
        Ok(())
    }
}
