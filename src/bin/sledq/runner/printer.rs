//! Output that waits for its turn: under `--keep-order`, and on its way to a [file](super::output_file).
//!
//! A command's outcome is stored only after it is printed, so that a resumed run leaves no gap in the output.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use crossbeam_channel::Sender;
use sledq::{JobId, Store};

use super::capture::print_kept;
use super::events::{Event, Report, Reprint};
use super::record::Record;
use super::threads::spawn;
use crate::exit::Result;

pub enum Output {
    New(Report),
    Earlier(Reprint),
}

#[derive(Clone, Copy)]
pub struct Turns {
    /// By the numbers of the commands, and not as they end.
    pub keeps_order: bool,
    /// Each output is settled before the next is begun.
    pub one_at_a_time: bool,
    /// [Reprints](Reprint) may come for as long as inputs are read.
    pub expects_reprints: bool,
}

pub struct Printer {
    turns: Turns,
    waiting: BTreeMap<(i64, JobId), Output>,
    /// The numbers of commands that failed, and keep their turns for their next attempts.
    retried: BTreeSet<i64>,
    /// No command up to this number is still in the queue.
    taken_through: i64,
    /// No reprint up to this number is still to come.
    read_through: i64,
    /// They may have finished by the time that their inputs are read, and are no earlier run's.
    taken_here: HashSet<JobId>,
    printing: usize,
    /// A thread prints, so that a slow reader holds up no time limit.
    thread: Sender<Output>,
}

impl Printer {
    pub fn new(turns: Turns, store: Store, events: Sender<Event>) -> Result<Self> {
        let (thread, outputs) = crossbeam_channel::unbounded();
        spawn(move || outputs.iter().for_each(|output| print(output, &store).send(&events)))?;
        Ok(Self {
            turns,
            waiting: BTreeMap::new(),
            retried: BTreeSet::new(),
            taken_through: i64::MIN,
            read_through: if turns.expects_reprints { i64::MIN } else { i64::MAX },
            taken_here: HashSet::new(),
            printing: 0,
            thread,
        })
    }

    pub fn add(&mut self, number: i64, report: Report) {
        self.waiting.insert((number, report.id), Output::New(report));
    }

    pub fn add_reprint(&mut self, reprint: Reprint) {
        if !self.taken_here.contains(&reprint.id) {
            self.waiting.insert((reprint.number, reprint.id), Output::Earlier(reprint));
        }
    }

    pub fn keep_turn(&mut self, number: i64) {
        self.retried.insert(number);
    }

    pub fn note_taken(&mut self, id: JobId) {
        if self.turns.expects_reprints {
            self.taken_here.insert(id);
        }
    }

    /// The queue hands out the lowest number first, so once it has given `number`, no turn up to that is owed.
    pub fn forget_turns_through(&mut self, number: i64) {
        self.retried.retain(|&retried| retried > number);
        self.taken_through = self.taken_through.max(number);
    }

    pub fn note_read_through(&mut self, number: i64) {
        self.read_through = self.read_through.max(number);
    }

    pub fn note_all_read(&mut self) {
        (self.read_through, self.turns.expects_reprints, self.taken_here) = (i64::MAX, false, HashSet::new());
    }

    /// The output whose turn it is, which must go to [`print`](Self::print) next.
    pub fn next_due(&mut self, lowest_running: Option<i64>) -> Option<Output> {
        let owed = lowest_running.into_iter().chain(self.retried.first().copied());
        let last_due = owed.fold(self.taken_through.min(self.read_through), i64::min);
        let first = self.waiting.first_entry().filter(|_| self.printing == 0 || !self.turns.one_at_a_time)?;
        (first.key().0 <= last_due || !self.turns.keeps_order).then(|| first.remove())
    }

    pub fn print(&mut self, output: Output) {
        self.printing += 1;
        // The thread lives as long as this sender.
        let _ = self.thread.send(output);
    }

    pub fn note_printed(&mut self) {
        self.printing -= 1;
    }

    pub fn is_idle(&self) -> bool {
        self.waiting.is_empty() && self.printing == 0
    }
}

fn print(output: Output, store: &Store) -> Event {
    match output {
        Output::New(mut report) => {
            report.capture.pass_on_all();
            Event::Printed(report)
        }
        Output::Earlier(Reprint { id, tag, .. }) => Event::Reprinted(
            Record::whole_stdout(store, id).and_then(|stdout| print_kept(&stdout, tag.as_deref())),
        ),
    }
}
