//! Rows of CSV as inputs. Each becomes a JSON object, with the header's names in lower case.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::io::{self, BufRead, Read};

use csv::{ReaderBuilder, StringRecord};
use serde::Serializer;
use serde_json::value::RawValue;

use super::inputs::{Entry, MAX_INPUT_BYTES};
use crate::exit::{CommandError, Result};
use crate::run_queue::key_of_row;

const DELIMITERS: [u8; 3] = *b",;\t";
/// A last row of our own. The `csv` crate accepts a quote that is never closed, which then swallows this.
const END: &str = "\0end";
const TITLE_ADVICE: &str =
    "remove any title above the header, and put quotes around a field that holds the separator";

/// Gives each row with the line that it begins on.
pub fn for_each_row(
    mut input: impl BufRead,
    mut visit: impl FnMut(u64, Result<Entry, String>) -> Result<()>,
) -> Result<()> {
    let start = read_first_line(&mut input)
        .map_err(|cause| CommandError::new(format!("cannot read the input: {cause}")))?;
    let delimiter = find_delimiter(&start)?;
    let (room, end) = (Cell::new(MAX_INPUT_BYTES), format!("\n{END}"));
    let input = Bounded { input: start.as_slice().chain(input).chain(end.as_bytes()), room: &room };
    let mut reader =
        ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(input);
    let (mut row, mut header) = (StringRecord::new(), None::<Header>);
    loop {
        let line = reader.position().line();
        room.set(MAX_INPUT_BYTES);
        let read = reader.read_record(&mut row).map_err(|error| match error.kind() {
            csv::ErrorKind::Utf8 { .. } => {
                "it is not UTF-8; save it as CSV in UTF-8, or convert it with iconv".to_owned()
            }
            _ => format!("cannot read it: {error}"),
        });
        match (read, &header) {
            (Err(reason), _) => return visit(line, Err(reason)),
            (Ok(is_row), _) if !is_row || row.as_slice() == END => return Ok(()),
            _ if row.as_slice().ends_with(END) => {
                return visit(
                    line,
                    Err("a quote is never closed; write \"\" for one within a field".to_owned()),
                );
            }
            _ if row.as_slice().contains('\0') => {
                return visit(line, Err("it holds a NUL byte; save it as CSV in UTF-8".to_owned()));
            }
            _ if row.as_slice().trim().is_empty() => {}
            (_, Some(header)) if header.is_repeated_by(&row) => {}
            (_, Some(header)) => visit(line, header.entry(&row))?,
            (_, None) => match Header::new(&row) {
                Ok(names) => header = Some(names),
                Err(reason) => return visit(line, Err(reason)),
            },
        }
    }
}

/// Up to the end of the first line that has more than separators.
fn read_first_line(input: impl BufRead) -> io::Result<Vec<u8>> {
    let (mut start, mut has_text) = (Vec::new(), false);
    for byte in input.bytes().take(MAX_INPUT_BYTES) {
        let byte = byte?;
        start.push(byte);
        if has_text && b"\r\n".contains(&byte) {
            break;
        }
        has_text |= !byte.is_ascii_whitespace() && !b",;\"".contains(&byte);
    }
    Ok(start)
}

/// The one that splits the header into the most names.
fn find_delimiter(start: &[u8]) -> Result<u8> {
    let names = |delimiter| {
        let mut reader =
            ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(start);
        reader.byte_records().flatten().last().map_or(0, |header| header.len())
    };
    let mut tried = DELIMITERS.map(|delimiter| (names(delimiter), delimiter));
    tried.sort_by_key(|&(names, _)| std::cmp::Reverse(names));
    match tried {
        [(most @ 2.., first), (next, second), _] if most == next => Err(CommandError::new(format!(
            "the header could be split at {:?} or at {:?}; {TITLE_ADVICE}",
            char::from(first),
            char::from(second)
        ))),
        [(_, delimiter), ..] => Ok(delimiter),
    }
}

struct Header(Vec<String>);

impl Header {
    fn new(row: &StringRecord) -> Result<Self, String> {
        let mut names = Vec::from_iter(row.iter().map(|name| name.trim().to_lowercase()));
        if names.len() > 1 && row.iter().skip(1).all(|name| name.starts_with(' ')) {
            return Err(
                "a space follows each separator, and would become part of each field; remove them".to_owned()
            );
        }
        // Spreadsheets save empty columns at the end, and data frames an index without a name at the start.
        while names.pop_if(|name| name.is_empty()).is_some() {}
        for index in 0..names.len() {
            if names[index].is_empty() {
                names[index] = (index + 1).to_string();
            } else if names[..index].contains(&names[index]) {
                return Err(format!(
                    "the header names {:?} twice; give each column a name of its own",
                    names[index]
                ));
            }
        }
        Ok(Self(names))
    }

    /// As in files that were joined. With one column, it may as well be a value.
    fn is_repeated_by(&self, row: &StringRecord) -> bool {
        let is_same = |(name, field): (&String, &str)| {
            *name == field.trim_start_matches('\u{feff}').trim().to_lowercase()
        };
        (2..=row.len()).contains(&self.0.len()) && self.0.iter().zip(row).all(is_same)
    }

    fn entry(&self, row: &StringRecord) -> Result<Entry, String> {
        if row.len() < self.0.len() || row.iter().skip(self.0.len()).any(|field| !field.trim().is_empty()) {
            return Err(format!(
                "it has {} fields, but the header has {}: {:?}; {TITLE_ADVICE}",
                row.len(),
                self.0.len(),
                self.0
            ));
        }
        // A line break within a field is the same whichever system saved it.
        let fields = Vec::from_iter(
            self.0.iter().zip(row.iter().map(|field| field.replace("\r\n", "\n").replace('\r', "\n"))),
        );
        let encode = || {
            let mut object = Vec::new();
            serde_json::Serializer::new(&mut object).collect_map(fields.iter().cloned())?;
            let key = key_of_row(&BTreeMap::from_iter(
                fields.iter().map(|(name, field)| ((*name).clone(), field.clone())),
            ));
            Ok(Entry { key, payload: serde_json::from_slice::<Box<RawValue>>(&object)? })
        };
        encode().map_err(|error: serde_json::Error| error.to_string())
    }
}

/// Keeps one row from filling memory.
struct Bounded<'a, R> {
    input: R,
    room: &'a Cell<usize>,
}

impl<R: Read> Read for Bounded<'_, R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let len = self.input.read(out)?;
        let room = self.room.get().checked_sub(len);
        self.room.set(room.ok_or_else(|| {
            io::Error::other("the row is longer than 1 MiB; look for a quote that is never closed")
        })?);
        Ok(len)
    }
}
