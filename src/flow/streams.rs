//! Listings as streams.

use futures_util::{Stream, StreamExt, stream};

use super::batch::Members;
use super::prerequisites::Prerequisites;
use crate::backend::blocking_calls::BlockingTask;
use crate::model::{Job, Result};
use crate::queue::listing::Jobs;

/// A stream reads about this much of a listing at a time.
const CHUNK_JOBS: usize = 256;
const CHUNK_BYTES: usize = 1 << 20;

macro_rules! into_stream {
    ($($listing:ty),*) => {$(
        impl $listing {
            /// The same listing for a task, read on a helper thread. Dropping it changes nothing.
            pub fn into_stream(self) -> impl Stream<Item = Result<Job>> + Unpin {
                read_ahead(self)
            }
        }
    )*};
}
into_stream!(Jobs, Members, Prerequisites);

fn read_ahead(
    listing: impl Iterator<Item = Result<Job>> + Send + 'static,
) -> impl Stream<Item = Result<Job>> + Unpin {
    let chunks = stream::unfold(listing, |mut listing| {
        BlockingTask::start(move || {
            let (mut chunk, mut bytes) = (Vec::new(), 0);
            while chunk.len() < CHUNK_JOBS
                && bytes < CHUNK_BYTES
                && let Some(job) = listing.next()
            {
                bytes += job.as_ref().map_or(0, |job| job.body.len());
                chunk.push(job);
            }
            (!chunk.is_empty()).then(|| (stream::iter(chunk), listing))
        })
    });
    chunks.flatten()
}
