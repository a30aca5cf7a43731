//! Where the inputs of `run` come from.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::num::NonZeroUsize;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;

use clap::Args;
use crossbeam_channel::Receiver;
use serde_json::value::{RawValue, to_raw_value};
use siphasher::sip::SipHasher13;
use sledq::PayloadRules;

use super::csv;
use super::entry::{Entry, MAX_INPUT_BYTES};
use crate::exit::{CommandError, Result};
use crate::input::lines::{Next, Separator};
use crate::input::{Source, for_each_line};
use crate::output::note;
use crate::run_queue::{self, key_of, key_of_repeat};
use crate::runner::spawn;
use crate::template::{Input, Layout, Template, to_json};

/// How far reading may run ahead of the store.
const READ_AHEAD: usize = 256;

#[derive(Args)]
#[command(next_help_heading = "Input")]
pub struct InputArgs {
    /// Read a file, not standard input
    #[arg(long, value_name = "FILE")]
    from: Option<PathBuf>,
    /// Inputs end with NUL, as from `find -print0`
    #[arg(short = '0', long)]
    null: bool,
    /// The input is CSV, separated by commas, semicolons, tabs or |
    #[arg(long, conflicts_with_all = ["null", "json"])]
    csv: bool,
    /// The first row of CSV names the columns. A command with a {name} implies this
    #[arg(long, requires = "csv")]
    header: bool,
    /// The first row of CSV is an input too
    #[arg(long, requires = "csv", conflicts_with = "header")]
    no_header: bool,
    /// What separates the columns of CSV [default: found from the first row]
    #[arg(long, value_name = "CHARACTER", requires = "csv", value_parser = delimiter)]
    delimiter: Option<u8>,
    /// Each input is one JSON value. The summary is JSON too
    #[arg(long)]
    pub json: bool,
}

pub enum Inputs {
    Lists(Vec<Vec<OsString>>),
    Lines { source: Source, separator: Separator, is_json: bool },
    Csv(Source, csv::Format),
}

/// The inputs as they are read. An error is the last.
pub struct Arrivals {
    /// They come from a pipe or a terminal.
    pub is_streaming: bool,
    first: Option<Entry>,
    rest: Receiver<Result<Entry>>,
}

impl InputArgs {
    pub fn layout(&self, lists: &[Vec<OsString>]) -> Layout {
        match lists.len() {
            2.. => Layout::Columns,
            _ if self.csv => Layout::Columns,
            _ if self.json => Layout::Json,
            _ => Layout::Text,
        }
    }

    pub fn open(&self, lists: Vec<Vec<OsString>>, template: &Template) -> Result<Inputs> {
        if !lists.is_empty() {
            if self.from.is_some() || self.null || self.csv || self.json {
                return Err(CommandError::new(
                    "the words after ::: are the inputs; leave out --from, -0, --csv and --json",
                ));
            }
            return Ok(Inputs::Lists(lists));
        }
        let used_names = Vec::from_iter(template.names().map(|name| name.to_lowercase()));
        if self.csv && used_names.is_empty() && !self.header && !self.no_header {
            return Err(CommandError::usage(
                "the command names no column, so the first row may be a header or an input; add --header or --no-header",
            ));
        }
        if self.from.is_none() && io::stdin().is_terminal() {
            note("reading inputs from the terminal; end them with Ctrl-D");
        }
        let (source, separator) = (
            Source::open(self.from.as_deref())?,
            if self.null { Separator::Nul } else { Separator::LineBreak },
        );
        Ok(if self.csv {
            let looks_for_title = used_names.is_empty() && source.is_repeatable();
            Inputs::Csv(
                source,
                csv::Format {
                    has_header: !self.no_header,
                    delimiter: self.delimiter,
                    used_names,
                    looks_for_title,
                },
            )
        } else {
            Inputs::Lines { source, separator, is_json: self.json }
        })
    }
}

fn delimiter(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"\\t" => Ok(b'\t'),
        [byte] if !b"\"\r\n".contains(byte) => Ok(*byte),
        _ => Err("write one ASCII character other than a quote, or \\t for a tab"),
    }
}

impl Inputs {
    /// For the queue's description.
    pub fn kind(&self) -> String {
        match self {
            Self::Csv(_, format) if !format.has_header => format!("{}--no-header ", run_queue::CSV),
            Self::Csv(..) => run_queue::CSV.to_owned(),
            Self::Lists(lists) if lists.len() > 1 => run_queue::SEVERAL_LISTS.to_owned(),
            Self::Lines { is_json: true, .. } => run_queue::JSON.to_owned(),
            Self::Lists(_) | Self::Lines { .. } => String::new(),
        }
    }

    /// Checks a file or lists whole, and a pipe's first input, so that a mistake is found before the store is touched.
    pub fn start(self, template: Arc<Template>, max_args: NonZeroUsize) -> Result<Arrivals> {
        let fits = move |entry: &Entry| template.check(&Input::of_json(&entry.payload), max_args.get());
        let is_streaming =
            matches!(&self, Self::Lines { source, .. } | Self::Csv(source, _) if !source.is_repeatable());
        if !is_streaming {
            self.for_each(&fits, &mut |_| Ok(()))
                .map_err(|failure| failure.reword(|message| message + "; nothing has run"))?;
        }
        let (sender, rest) = crossbeam_channel::bounded(READ_AHEAD);
        spawn(move || {
            let mut repeats = Repeats::default();
            let read = self.for_each(&fits, &mut |entry| {
                sender.send(Ok(repeats.mark(entry))).map_err(|_| CommandError::ClosedPipe)
            });
            if let Err(failure) = read {
                // With no receiver, the run has ended for another reason.
                let _ = sender.send(Err(failure));
            }
        })?;
        Ok(Arrivals { is_streaming, first: rest.recv().ok().transpose()?, rest })
    }

    fn for_each(
        &self,
        fits: &dyn Fn(&Entry) -> Result<(), String>,
        visit: &mut dyn FnMut(Entry) -> Result<()>,
    ) -> Result<()> {
        let mut accept = |line: Option<u64>, entry: Result<Entry, String>| {
            let place = || line.map(|line| format!("line {line}: ")).unwrap_or_default();
            let entry = entry.and_then(|entry| fits(&entry).map(|()| entry));
            visit(entry.map_err(|reason| CommandError::new(place() + &reason))?)
        };
        match self {
            Self::Lists(lists) => {
                for_each_combination(lists, &mut Vec::new(), &mut |entry| accept(None, entry))
            }
            Self::Csv(source, format) => {
                csv::for_each_row(source.read()?, format, |line, entry| accept(Some(line), entry))
            }
            Self::Lines { source, separator, is_json } => {
                for_each_line(source, *separator, MAX_INPUT_BYTES, |next| match next {
                    Next::Line { number, text } if *is_json => {
                        accept(Some(number), Entry::of_json(text.as_bytes()))
                    }
                    Next::Bytes { number, bytes } if *is_json => accept(Some(number), Entry::of_json(bytes)),
                    Next::Line { number, text } => accept(Some(number), Entry::of_word(text.as_bytes())),
                    Next::Bytes { number, bytes } => accept(Some(number), Entry::of_word(bytes)),
                    Next::WouldWait | Next::End => Ok(()),
                })
            }
        }
    }
}

/// The last list changes fastest.
fn for_each_combination<'a>(
    lists: &'a [Vec<OsString>],
    chosen: &mut Vec<&'a [u8]>,
    visit: &mut dyn FnMut(Result<Entry, String>) -> Result<()>,
) -> Result<()> {
    let Some((list, rest)) = lists.split_first() else {
        return visit(match chosen[..] {
            [word] => Entry::of_word(word),
            _ => Entry::of_json(
                serde_json::Value::from_iter(chosen.iter().copied().map(to_json)).to_string().as_bytes(),
            ),
        });
    };
    for word in list {
        chosen.push(word.as_bytes());
        for_each_combination(rest, chosen, visit)?;
        chosen.pop();
    }
    Ok(())
}

impl Entry {
    fn of_word(word: &[u8]) -> Result<Self, String> {
        let payload = to_raw_value(&to_json(word)).map_err(|error| error.to_string())?;
        Ok(Self { key: key_of(word), payload })
    }

    fn of_json(json: &[u8]) -> Result<Self, String> {
        let payload: Box<RawValue> = serde_json::from_slice(json).map_err(|error| {
            let reason = error.to_string().replace(" at line 1 column ", " at column ");
            format!("this is not JSON ({reason}); give one whole value a line, or drop --json")
        })?;
        PayloadRules::default().json(payload.get()).map_err(|error| error.to_string())?;
        Ok(Self { key: key_of(json.trim_ascii()), payload })
    }
}

/// An input that is given twice runs twice, so each repeat needs a key of its own.
#[derive(Default)]
struct Repeats(HashMap<u64, u64>);

impl Repeats {
    fn mark(&mut self, entry: Entry) -> Entry {
        // Two inputs with one hash only make the second count as a repeat, alike in every run.
        let seen = self.0.entry(SipHasher13::new().hash(entry.key.as_bytes())).or_default();
        *seen += 1;
        Entry { key: key_of_repeat(entry.key, *seen), ..entry }
    }
}

impl Arrivals {
    /// Waits for one input, and adds those that have arrived, up to about `max_bytes`. Empty at the end.
    pub fn next_batch(&mut self, max_bytes: usize) -> Vec<Result<Entry>> {
        let (mut batch, mut bytes, mut next) = (Vec::new(), 0, self.next());
        while let Some(entry) = next {
            bytes += entry.as_ref().map_or(0, |entry| entry.key.len() + entry.payload.get().len());
            batch.push(entry);
            next = (bytes < max_bytes).then(|| self.rest.try_recv().ok()).flatten();
        }
        batch
    }
}

impl Iterator for Arrivals {
    type Item = Result<Entry>;

    fn next(&mut self) -> Option<Result<Entry>> {
        self.first.take().map(Ok).or_else(|| self.rest.recv().ok())
    }
}
