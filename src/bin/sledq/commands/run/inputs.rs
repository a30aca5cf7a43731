//! Where the inputs of `run` come from.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::io::{self, IsTerminal};
use std::num::NonZeroUsize;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;

use clap::Args;
use crossbeam_channel::Receiver;
use regex_lite::Regex;
use serde_json::value::{RawValue, to_raw_value};
use siphasher::sip::SipHasher13;
use sledq::PayloadRules;

use super::csv;
use super::entry::{Entry, MAX_INPUT_BYTES};
use super::lists::{Blanks, Combinations, List, Lists};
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
    /// Read a file, not standard input. Several give every combination of their lines
    #[arg(short = 'a', long, alias = "arg-file", value_name = "FILE")]
    pub from: Vec<PathBuf>,
    /// Take one input from each list at a time. A shorter list starts over
    #[arg(long, alias = "xapply")]
    link: bool,
    /// Split each input into the columns {1}, {2} and so on, at this regular expression
    #[arg(short = 'C', long, alias = "col-sep", value_name = "REGEX", value_parser = column_separator, conflicts_with_all = ["csv", "json"])]
    colsep: Option<Regex>,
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

pub struct Inputs {
    origin: Origin,
    colsep: Option<Regex>,
}

enum Origin {
    Lists { combinations: Combinations, has_several: bool },
    Lines { source: Source, separator: Separator, is_json: bool },
    Csv(Source, csv::Format),
}

/// The inputs as they are read. An error is the last.
pub struct Arrivals {
    /// They come from a pipe or a terminal.
    pub is_streaming: bool,
    /// How many there are, unless they stream.
    pub total: Option<u64>,
    first: Option<Entry>,
    rest: Receiver<Result<Entry>>,
}

impl InputArgs {
    pub fn layout(&self, lists: &Lists) -> Layout {
        match lists.0.len() {
            2.. => Layout::Columns,
            _ if self.csv || self.colsep.is_some() => Layout::Columns,
            _ if self.json => Layout::Json,
            _ => Layout::Text,
        }
    }

    pub fn has_names(&self) -> bool {
        self.json || self.csv && !self.no_header
    }

    pub fn open(&self, lists: Lists, template: &Template) -> Result<Inputs> {
        Ok(Inputs { origin: self.origin(lists, template)?, colsep: self.colsep.clone() })
    }

    fn origin(&self, lists: Lists, template: &Template) -> Result<Origin> {
        let separator = if self.null { Separator::Nul } else { Separator::LineBreak };
        let path = match &lists.0[..] {
            [] => None,
            [(List::File(path), _)] => Some(path.clone()),
            _ if self.csv || self.json => {
                return Err(CommandError::new(
                    "--csv and --json read one file; leave them out, or the lists after :::",
                ));
            }
            several => {
                let has_several = several.len() > 1;
                return Ok(Origin::Lists { combinations: lists.read(separator, self.link)?, has_several });
            }
        };
        let used_names = Vec::from_iter(template.names().map(|name| name.to_lowercase()));
        if self.csv && used_names.is_empty() && !self.header && !self.no_header {
            return Err(CommandError::usage(
                "the command names no column, so the first row may be a header or an input; add --header or --no-header",
            ));
        }
        if path.is_none() && io::stdin().is_terminal() {
            note("reading inputs from the terminal; end them with Ctrl-D");
        }
        let source = Source::open(path.as_deref())?;
        Ok(if self.csv {
            let looks_for_title = used_names.is_empty() && source.is_repeatable();
            Origin::Csv(
                source,
                csv::Format {
                    has_header: !self.no_header,
                    delimiter: self.delimiter,
                    used_names,
                    looks_for_title,
                },
            )
        } else {
            Origin::Lines { source, separator, is_json: self.json }
        })
    }
}

fn column_separator(text: &str) -> Result<Regex, String> {
    let regex = Regex::new(text).map_err(|error| error.to_string())?;
    if regex.is_match("") {
        Err("it matches between any two letters; write a | as \\|".to_owned())
    } else if regex.captures_len() > 1 {
        Err("GNU parallel would make a column of what is in parentheses; write (?:...) to only group"
            .to_owned())
    } else {
        Ok(regex)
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
        match (&self.origin, &self.colsep) {
            (_, Some(regex)) => format!("{}--colsep {:?} ", run_queue::SEVERAL_LISTS, regex.as_str()),
            (Origin::Csv(_, format), _) if !format.has_header => format!("{}--no-header ", run_queue::CSV),
            (Origin::Csv(..), _) => run_queue::CSV.to_owned(),
            (Origin::Lists { has_several: true, .. }, _) => run_queue::SEVERAL_LISTS.to_owned(),
            (Origin::Lines { is_json: true, .. }, _) => run_queue::JSON.to_owned(),
            _ => String::new(),
        }
    }

    /// Checks a file or lists whole, and a pipe's first input, so that a mistake is found before the store is touched.
    pub fn start(self, template: Arc<Template>, max_args: NonZeroUsize) -> Result<Arrivals> {
        let fits = move |entry: &Entry| template.check(&Input::of_json(&entry.payload), max_args.get());
        let is_streaming = matches!(&self.origin, Origin::Lines { source, .. } | Origin::Csv(source, _) if !source.is_repeatable());
        let mut total = 0;
        if !is_streaming {
            let mut count = |_| {
                total += 1;
                Ok(())
            };
            self.for_each(&fits, None, &mut count)
                .map_err(|failure| failure.reword(|message| message + "; nothing has run"))?;
        }
        let (sender, rest) = crossbeam_channel::bounded(READ_AHEAD);
        spawn(move || {
            let mut repeats = Repeats::default();
            let read = self.for_each(&fits, Some(Blanks::default()), &mut |entry| {
                sender.send(Ok(repeats.mark(entry))).map_err(|_| CommandError::ClosedPipe)
            });
            if let Err(failure) = read {
                // With no receiver, the run has ended for another reason.
                let _ = sender.send(Err(failure));
            }
        })?;
        Ok(Arrivals {
            is_streaming,
            total: (!is_streaming).then_some(total),
            first: rest.recv().ok().transpose()?,
            rest,
        })
    }

    fn for_each(
        &self,
        fits: &dyn Fn(&Entry) -> Result<(), String>,
        mut blanks: Option<Blanks>,
        visit: &mut dyn FnMut(Entry) -> Result<()>,
    ) -> Result<()> {
        let mut accept = |line: Option<u64>, entry: Result<Entry, String>| {
            let place = || line.map(|line| format!("line {line}: ")).unwrap_or_default();
            let entry = entry.and_then(|entry| fits(&entry).map(|()| entry));
            visit(entry.map_err(|reason| CommandError::new(place() + &reason))?)
        };
        match &self.origin {
            Origin::Lists { combinations, .. } => {
                combinations.for_each(&mut |words| accept(None, self.entry(words)))
            }
            Origin::Csv(source, format) => {
                csv::for_each_row(source.read()?, format, |line, entry| accept(Some(line), entry))
            }
            Origin::Lines { source, separator, is_json } => {
                for_each_line(source, *separator, MAX_INPUT_BYTES, |next| {
                    let (number, bytes) = match next {
                        Next::Line { number, text } => (number, text.as_bytes()),
                        Next::Bytes { number, bytes } => (number, bytes),
                        Next::WouldWait | Next::End => return Ok(()),
                    };
                    if *is_json {
                        return accept(Some(number), Entry::of_json(bytes));
                    }
                    blanks
                        .as_mut()
                        .and_then(|blanks| blanks.first_before(number))
                        .into_iter()
                        .for_each(Blanks::note);
                    accept(Some(number), self.entry(&[OsStr::from_bytes(bytes)]))
                })
            }
        }
    }

    /// Of one word from each list.
    fn entry(&self, words: &[&OsStr]) -> Result<Entry, String> {
        let mut columns = Vec::new();
        for word in words {
            match &self.colsep {
                Some(regex) => {
                    let text = word.to_str().ok_or("it is not UTF-8, which --colsep needs")?;
                    let parts = Vec::from_iter(regex.split(text).map(str::trim_ascii));
                    let mut from_quote = parts
                        .iter()
                        .skip_while(|part| !part.starts_with('"') || part.len() > 1 && part.ends_with('"'));
                    if from_quote.next().is_some() && from_quote.any(|part| part.ends_with('"')) {
                        return Err(
                            "a column in quotes holds the separator, and --colsep knows no quotes; use --csv"
                                .to_owned(),
                        );
                    }
                    columns.extend(parts.into_iter().map(Into::into));
                }
                None if words.len() == 1 => return Entry::of_word(word.as_bytes()),
                None => columns.push(to_json(word.as_bytes())),
            }
        }
        Entry::of_json(serde_json::Value::Array(columns).to_string().as_bytes())
    }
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
