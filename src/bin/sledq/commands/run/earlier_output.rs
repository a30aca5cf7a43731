//! Which output of earlier runs is missing from standard output, since `>` has emptied the file that had it.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader};

use clap::ValueEnum;
use siphasher::sip::SipHasher13;
use sledq::{JobId, Store};

use crate::exit::Result;
use crate::runner::record::Record;
use crate::runner::{OutputFile, copy_tagged};

/// How much of the file is searched for output that has no line break.
const SEARCHED_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, ValueEnum)]
pub enum EarlierOutput {
    Print,
    Skip,
}

pub enum Missing {
    All,
    None,
    /// The file was not empty. It has a title, or one `>` serves several runs, as around a loop.
    AllBut(Present),
}

#[derive(Default)]
pub struct Present {
    /// How often each line is there, by its hash.
    lines: HashMap<u64, u32>,
    start: Vec<u8>,
}

impl Missing {
    /// `file` is standard output as it was before this run. A pipe does not tell what became of earlier output, so
    /// by default it gets nothing twice.
    pub fn of(choice: Option<EarlierOutput>, file: Option<&OutputFile>) -> Self {
        match (choice, file.filter(|file| !file.appends())) {
            (Some(EarlierOutput::Print), _) => Self::All,
            (None, Some(file)) if file.was_empty() => Self::All,
            (None, Some(file)) => Present::read(file).map_or(Self::None, Self::AllBut),
            _ => Self::None,
        }
    }

    /// Whether a finished job has output to print again. It fails if the log lacks a part of that.
    pub fn includes(&mut self, store: &Store, id: JobId, tag: Option<&str>) -> Result<bool> {
        if let Self::AllBut(present) = self
            && let Some(job) = store.job(id)?
            && let Some(record) = Record::of(store, &job)?
            && present.take(&record.stdout.content()?, tag)
        {
            return Ok(false);
        }
        Ok(!matches!(self, Self::None) && !Record::whole_stdout(store, id)?.is_empty())
    }
}

impl Present {
    fn read(file: &OutputFile) -> io::Result<Self> {
        let (mut present, mut file, mut line) =
            (Self::default(), BufReader::new(file.read_start()?), Vec::new());
        while file.read_until(b'\n', &mut line)? > 0 {
            *present.lines.entry(SipHasher13::new().hash(&line)).or_default() += 1;
            present.start.extend(line.drain(..).take(SEARCHED_BYTES - present.start.len()));
        }
        Ok(present)
    }

    /// Whether the output that begins with `kept` is there. Each line in the file stands for one job's.
    fn take(&mut self, kept: &[u8], tag: Option<&str>) -> bool {
        let mut printed = Vec::new();
        // Writing to memory cannot fail.
        let _ = copy_tagged(kept, tag, &mut printed);
        // The last line may have been cut, or be followed by the next job's first.
        let lines =
            printed.split_inclusive(|&byte| byte == b'\n').take(memchr::memchr_iter(b'\n', kept).count());
        let hashes = Vec::from_iter(lines.map(|line| SipHasher13::new().hash(line)));
        if hashes.is_empty() {
            return !kept.is_empty() && memchr::memmem::find(&self.start, printed.trim_ascii_end()).is_some();
        }
        let is_there = hashes.iter().all(|hash| self.lines.get(hash).is_some_and(|&count| count > 0));
        for hash in hashes.iter().filter(|_| is_there) {
            self.lines.entry(*hash).and_modify(|count| *count = count.saturating_sub(1));
        }
        is_there
    }
}
