//! Committing lines many at a time, and knowing exactly how far that has come.

use sledq::internal::command::{Client, Fault, FaultKind, PayloadRules, StoredJson, WireFlow, WirePush};
use sledq::{JobId, JobOptions};

use crate::exit::Result;
use crate::output::{count, note};

/// Enough to make a commit cheap, and little enough not to hold up the store's other users.
const MAX_JOBS: usize = 512;
const MAX_BYTES: usize = 256 << 10;

#[derive(Default)]
pub struct Tally {
    pub new: u64,
    pub duplicates: u64,
    pub first_id: Option<JobId>,
}

pub struct Committer<'a> {
    client: &'a mut Client,
    queue: &'a str,
    rules: &'a PayloadRules,
    options: StoredJson<JobOptions>,
    flow: WireFlow,
    /// What `numbers` count.
    unit: &'static str,
    entries: Vec<WirePush>,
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
    pub fn new(
        client: &'a mut Client,
        queue: &'a str,
        rules: &'a PayloadRules,
        options: JobOptions,
        flow: WireFlow,
        unit: &'static str,
    ) -> Self {
        Self {
            client,
            queue,
            rules,
            options: StoredJson(options),
            flow,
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

    pub fn add(&mut self, number: u64, entry: WirePush) -> Result<()> {
        let bytes = entry.payload.0.len() + entry.key.as_ref().map_or(0, String::len);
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
        Ok(outcome?)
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

    fn push_all(&mut self) -> Result<(), Fault> {
        let mut done = 0;
        loop {
            let (entries, PayloadRules { shape, codec, .. }) = (&self.entries[done..], self.rules);
            let stored = if self.flow == WireFlow::default() {
                self.client.push(self.queue, entries, &self.options, shape, *codec)
            } else {
                self.client.push_in_flow(self.queue, entries, &self.options, shape, &self.flow, *codec)
            };
            if stored.as_ref().is_err_and(|fault| fault.kind == FaultKind::Cut) {
                self.unsure_through = self.numbers.last().copied();
            }
            let stored = stored?;
            done += stored.new + stored.duplicates;
            self.done_through = self.numbers[..done].last().copied().or(self.done_through);
            self.tally.new += stored.new as u64;
            self.tally.duplicates += stored.duplicates as u64;
            self.tally.first_id = self.tally.first_id.or(stored.first_id);
            if stored.fault.is_some() || done == self.entries.len() {
                return stored.fault.map_or(Ok(()), Err);
            }
            if !std::mem::replace(&mut self.has_waited, true) {
                note(format_args!("queue {:?} is at its bound; waiting for room", self.queue));
            }
            self.client.wait_for_room(self.queue).or_else(Fault::unless_owner_left)?;
        }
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
