//! Splitting CSV into rows. The `csv` crate accepts misplaced quotes and miscounts lines, so each row is compared
//! with the text that it was read from.

use std::io::{self, BufRead, Cursor, Read};

use csv::{ByteRecord, Reader, ReaderBuilder, StringRecord};

use super::super::entry::MAX_INPUT_BYTES;
use super::TITLE_ADVICE;

const DELIMITERS: [u8; 4] = *b",;\t|";
const QUOTE_ADVICE: &str = "put quotes around the whole field, and write \"\" for one within it";

pub struct Rows<R> {
    reader: Reader<Recorder<io::Chain<Cursor<Vec<u8>>, R>>>,
    delimiter: u8,
    /// Where the last row began.
    line: u64,
    lines_read: LineCount,
}

impl<R: BufRead> Rows<R> {
    /// Without a `delimiter`, a first line such as `sep=;` names it, or else the first row shows it.
    pub fn new(mut input: R, delimiter: Option<u8>, has_header: bool) -> Result<Self, String> {
        let unreadable = |cause| format!("cannot read the input: {cause}");
        let (mut start, mut lines_read) =
            (read_first_row(&mut input).map_err(unreadable)?, LineCount::default());
        let declared = declared_delimiter(&start);
        if declared.is_some() {
            lines_read.add(&std::mem::take(&mut start));
        }
        let delimiter = delimiter.or(declared).map_or_else(|| find_delimiter(&start, has_header), Ok)?;
        let recorder = Recorder { input: Cursor::new(start).chain(input), text: Vec::new(), used: 0 };
        Ok(Self { reader: reader(recorder, delimiter), delimiter, line: 1, lines_read })
    }

    /// Of the last row or error, from 1.
    pub fn line(&self) -> u64 {
        self.line
    }

    pub fn read(&mut self) -> Result<Option<StringRecord>, String> {
        let (mut row, start) = (ByteRecord::new(), self.reader.position().byte());
        let read = self.reader.read_byte_record(&mut row);
        let len = (self.reader.position().byte() - start) as usize;
        let (breaks, text) = split_off_breaks(self.reader.get_mut().take_text(len));
        self.lines_read.add(breaks);
        self.line = self.lines_read.breaks + 1;
        self.lines_read.add(text);
        if !read.map_err(|error| format!("cannot read it: {error}"))? {
            return Ok(None);
        }
        check_quotes(&row, text, self.delimiter)?;
        match StringRecord::from_byte_record(row) {
            Ok(row) if row.as_slice().contains('\0') => {
                Err("it holds a NUL byte; save it as CSV in UTF-8".to_owned())
            }
            Ok(row) => Ok(Some(row)),
            Err(_) => Err("it is not UTF-8; save it as CSV in UTF-8, or convert it with iconv".to_owned()),
        }
    }
}

fn reader<R: Read>(input: R, delimiter: u8) -> Reader<R> {
    ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(input)
}

/// The line breaks at the start, and the rest.
fn split_off_breaks(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(text.iter().take_while(|byte| b"\r\n".contains(byte)).count())
}

/// Each field that begins with a quote must end with one.
fn check_quotes(row: &ByteRecord, mut text: &[u8], delimiter: u8) -> Result<(), String> {
    for field in row {
        if let Some(inside) = text.strip_prefix(b"\"") {
            let escaped = field.split(|&byte| byte == b'"').collect::<Vec<_>>().join(&b"\"\""[..]);
            text = match inside.strip_prefix(&escaped[..]) {
                Some([b'"', rest @ ..]) => rest,
                Some([]) => return Err(format!("a quote is never closed; {QUOTE_ADVICE}")),
                _ => return Err(format!("text follows a closing quote; {QUOTE_ADVICE}")),
            };
        } else {
            text = text.get(field.len()..).unwrap_or_default();
        }
        text = text.strip_prefix(&[delimiter]).unwrap_or(text);
    }
    Ok(())
}

/// Up to the end of the first row that has more than separators, whichever of those it turns out to have.
fn read_first_row(input: impl BufRead) -> io::Result<Vec<u8>> {
    let (mut start, mut has_text, mut is_quoted, mut may_open) = (Vec::new(), false, false, true);
    for byte in input.bytes().take(MAX_INPUT_BYTES) {
        let byte = byte?;
        start.push(byte);
        let is_break = b"\r\n".contains(&byte);
        if byte == b'"' && (is_quoted || may_open) {
            // After a closing quote, another is the second half of an escaped one.
            (is_quoted, may_open) = (!is_quoted, true);
        } else if is_break && has_text && !is_quoted {
            break;
        } else {
            may_open = is_break || DELIMITERS.contains(&byte);
            has_text |= !may_open && !byte.is_ascii_whitespace();
        }
    }
    Ok(start)
}

/// Excel's way to name it.
fn declared_delimiter(line: &[u8]) -> Option<u8> {
    let line = String::from_utf8_lossy(line).to_ascii_lowercase();
    let named = line.trim_matches(['\r', '\n', '"']).strip_prefix("sep=")?.as_bytes();
    // A spreadsheet may have padded the line with empty fields.
    named.first().copied().filter(|first| named.iter().all(|byte| byte == first || *byte == b'"'))
}

/// The one that splits a header into the most names. Values hold commas far more often than names do, so without a
/// header it must be the only one that splits the row.
fn find_delimiter(start: &[u8], has_header: bool) -> Result<u8, String> {
    let fields = |delimiter| {
        let Some(row) = reader(start, delimiter).byte_records().flatten().last() else { return 0 };
        let text = &start[row.position().map_or(0, |position| position.byte() as usize)..];
        check_quotes(&row, split_off_breaks(text).1, delimiter).map_or(0, |()| row.len())
    };
    let mut tried = DELIMITERS.map(|delimiter| (fields(delimiter), delimiter));
    tried.sort_by_key(|&(fields, _)| std::cmp::Reverse(fields));
    match tried {
        [(most, first), (next @ 2.., second), ..] if most == next || !has_header => Err(format!(
            "the first row could be split at {:?} or at {:?}; name one with --delimiter, {TITLE_ADVICE}",
            char::from(first),
            char::from(second)
        )),
        [(_, delimiter), ..] => Ok(delimiter),
    }
}

/// LF, CRLF and CR each end a line.
#[derive(Default)]
struct LineCount {
    breaks: u64,
    last: u8,
}

impl LineCount {
    fn add(&mut self, text: &[u8]) {
        for &byte in text {
            self.breaks += u64::from(byte == b'\r' || byte == b'\n' && self.last != b'\r');
            self.last = byte;
        }
    }
}

/// Keeps what has been read until its row is checked, and keeps one row from filling memory.
struct Recorder<R> {
    input: R,
    text: Vec<u8>,
    used: usize,
}

impl<R> Recorder<R> {
    fn take_text(&mut self, len: usize) -> &[u8] {
        self.used += len;
        &self.text[self.used - len..self.used]
    }
}

impl<R: Read> Read for Recorder<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.text.drain(..std::mem::take(&mut self.used));
        if self.text.len() > MAX_INPUT_BYTES {
            return Err(io::Error::other(
                "the row is longer than 1 MiB; look for a quote that is never closed",
            ));
        }
        self.input.read(out).inspect(|&len| self.text.extend(&out[..len]))
    }
}
