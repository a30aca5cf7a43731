//! Committing lines many at a time, and knowing exactly how far that has come.

use std::ops::Range;

use sledq::{AnyPayload, Error, JobId, JobOptions, UntypedQueue};

use crate::exit::Result;
use crate::output::{count, note};

/// Enough to make a commit cheap, and little enough not to hold up the store's other users.
const MAX_JOBS: usize = 512;
const MAX_BYTES: usize = 256 << 10;

/// A payload and its unique key.
pub type Entry = (AnyPayload, Option<String>);

#[derive(Default)]
pub struct Tally {
    pub new: u64,
    pub duplicates: u64,
    pub first_id: Option<JobId>,
}

pub struct Committer<'a> {
    /// It makes the queue and the batch, so it is called only once there is something to store.
    open: &'a dyn Fn() -> Result<(UntypedQueue, JobOptions)>,
    target: Option<(UntypedQueue, JobOptions)>,
    /// What `numbers` count.
    unit: &'static str,
    entries: Vec<Entry>,
    /// One for each entry.
    numbers: Vec<u64>,
    bytes: usize,
    tally: Tally,
    /// The last line that was stored or found to be a duplicate.
    done_through: Option<u64>,
    /// The last line of a commit whose answer never came.
    unsure_through: Option<u64>,
    has_waited: bool,
}

impl<'a> Committer<'a> {
    pub fn new(open: &'a dyn Fn() -> Result<(UntypedQueue, JobOptions)>, unit: &'static str) -> Self {
        Self {
            open,
            target: None,
            unit,
            entries: Vec::new(),
            numbers: Vec::new(),
            bytes: 0,
            tally: Tally::default(),
            done_through: None,
            unsure_through: None,
            has_waited: false,
        }
    }

    pub fn add(&mut self, number: u64, entry: Entry) -> Result<()> {
        let bytes = entry.0.bytes().len() + entry.1.as_ref().map_or(0, String::len);
        if self.entries.len() == MAX_JOBS || self.bytes + bytes > MAX_BYTES {
            self.commit()?;
        }
        self.entries.push(entry);
        self.numbers.push(number);
        self.bytes += bytes;
        Ok(())
    }

    /// Leaves no entries, also if it fails.
    pub fn commit(&mut self) -> Result<()> {
        let outcome = if self.entries.is_empty() { Ok(()) } else { self.push_all() };
        self.entries.clear();
        self.numbers.clear();
        self.bytes = 0;
        outcome
    }

    /// Commits the lines that came before the end or the error, and adds to an error what is stored.
    pub fn finish(mut self, read: Result<()>) -> Result<Tally> {
        match self.commit().and(read) {
            // Empty input still makes the queue, so that a script's next step finds it.
            Ok(()) if self.done_through.is_none() => self.push_all()?,
            Ok(()) => {}
            Err(failure) => return Err(failure.reword(|message| format!("{message}; {}", self.account()))),
        }
        Ok(self.tally)
    }

    fn push_all(&mut self) -> Result<()> {
        let target = self.target.take().map_or_else(self.open, Ok)?;
        let pushed = match self.push(&target, 0..self.entries.len(), WhenFull::Fail) {
            // Too many at once, but some may fit.
            Err(Error::Full { .. } | Error::BatchTooLarge { .. } | Error::TooLarge { .. }) => {
                (0..self.entries.len()).try_for_each(|index| self.push_one(&target, index))
            }
            pushed => pushed,
        };
        self.target = Some(target);
        Ok(pushed?)
    }

    fn push_one(&mut self, target: &(UntypedQueue, JobOptions), index: usize) -> sledq::Result<()> {
        if !self.has_waited {
            match self.push(target, index..index + 1, WhenFull::Fail) {
                Err(Error::Full { queue, .. })
                    if target.0.settings()?.when_full() == sledq::WhenFull::Wait =>
                {
                    note(format_args!("queue {queue:?} is full; waiting for room"))
                }
                pushed => return pushed,
            }
            self.has_waited = true;
        }
        self.push(target, index..index + 1, WhenFull::Wait)
    }

    fn push(
        &mut self,
        (queue, options): &(UntypedQueue, JobOptions),
        entries: Range<usize>,
        when_full: WhenFull,
    ) -> sledq::Result<()> {
        let last = self.numbers[entries.clone()].last().copied();
        let jobs = self.entries[entries].iter().map(|(payload, key)| (key.as_deref(), payload));
        let pushed = match when_full {
            WhenFull::Wait => queue.push_batch(jobs, options.clone()),
            WhenFull::Fail => queue.try_push_batch(jobs, options.clone()),
        };
        if matches!(pushed, Err(Error::Unreachable { .. })) {
            self.unsure_through = last;
        }
        for pushed in pushed? {
            self.tally.first_id = self.tally.first_id.or(pushed.is_new().then_some(pushed.id()));
            *(if pushed.is_new() { &mut self.tally.new } else { &mut self.tally.duplicates }) += 1;
        }
        self.done_through = last.or(self.done_through);
        Ok(())
    }

    fn account(&self) -> String {
        let (unit, jobs) = (self.unit, count(self.tally.new, "job"));
        match (self.done_through, self.unsure_through) {
            (None, None) => "nothing was stored".to_owned(),
            (Some(done), None) => format!("stored {jobs} up to {unit} {done}, and nothing after it"),
            (None, Some(unsure)) => format!("jobs up to {unit} {unsure} may have been stored"),
            (Some(done), Some(unsure)) => {
                format!("stored {jobs} up to {unit} {done}, and perhaps those up to {unit} {unsure}")
            }
        }
    }
}

enum WhenFull {
    Wait,
    Fail,
}
