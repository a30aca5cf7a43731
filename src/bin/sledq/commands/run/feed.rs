//! Pushing the inputs that the queue does not know yet.

use std::sync::atomic::Ordering::Relaxed;

use serde_json::value::RawValue;
use sledq::{Hold, JobOptions, UntypedQueue};

use super::entry::Entry;
use super::inputs::Arrivals;
use super::numbering::{Command, Numbering, Recognition};
use super::reprint::Reprinter;
use crate::exit::Result;
use crate::runner::{InputCount, RunLock};

/// Enough to make a commit cheap, and little enough not to hold up the supervisor.
const COMMIT_BYTES: usize = 16 << 10;

/// Returns how many inputs were known. Those before a bad one are pushed.
pub fn feed(
    queue: &UntypedQueue,
    lock: &RunLock,
    mut numbering: Numbering,
    mut arrivals: Arrivals,
    mut reprinter: Option<Reprinter>,
    count: Option<&InputCount>,
) -> Result<u64> {
    let (typed, mut all_known) = (queue.store().queue::<Box<RawValue>>(queue.name())?, 0);
    loop {
        let mut batch = arrivals.next_batch(COMMIT_BYTES);
        let failure = batch.pop_if(|entry| entry.is_err()).transpose();
        let is_last = batch.is_empty() || failure.is_err();
        let (mut known, mut pushed) = (Vec::new(), 0);
        let newest = lock.hold(|| {
            for entry in numbering.catch_up()?.into_iter().chain(batch.into_iter().flatten()) {
                match numbering.recognise(&entry)? {
                    Recognition::Known(id) => known.push((id, entry)),
                    Recognition::New => numbering.add(entry),
                    Recognition::Lost => queue.forget_key(&entry.key).map(|_| numbering.add(entry))?,
                    Recognition::Changed(job) => {
                        queue.forget_key(&entry.key)?;
                        queue.store().purge(job.id())?;
                        numbering.add_again(entry, job.score());
                    }
                }
            }
            if failure.is_err() {
                numbering.drop_partial_tuple();
            }
            if is_last {
                numbering.finish();
            }
            let (commands, mut commit) = (numbering.take_commands(), queue.store().transaction());
            for Command { number, inputs } in &commands {
                for Entry { key, payload } in inputs {
                    commit.push_unique(
                        &typed,
                        key,
                        payload,
                        JobOptions::new().score(*number).hold_key(Hold::Forever),
                    )?;
                }
            }
            if !commands.is_empty() {
                pushed = commit.commit()?.len();
            }
            Ok(commands.iter().map(|command| command.number).max())
        })?;
        count.iter().for_each(|count| _ = count.fed.fetch_add((pushed + known.len()) as u64, Relaxed));
        all_known += known.len() as u64;
        if let Some(reprinter) = &mut reprinter {
            reprinter.add(known, newest, is_last);
        }
        if is_last {
            return failure.map(|_| all_known);
        }
    }
}
