//! Data goes to standard output, and messages to standard error.

/// Metrics escape names by the same rule.
#[path = "../../../model/format/escape.rs"]
mod escape;
pub mod job;
mod listing;
mod standstill;
pub mod stderr;
mod table;

use std::fmt::Display;
use std::io::{self, Write};
use std::time::SystemTime;

use serde::Serialize;

pub use self::escape::escape;
pub use self::listing::Listing;
pub use self::standstill::{remedy, standstill};
pub use self::table::{Align, Table};
use crate::exit::{CommandError, Result, Status, without_urls};

impl CommandError {
    pub fn report(self) -> Status {
        let Self::Error { status, message } = self else { return Status::Done };
        note(format_args!("sledq: {}", without_urls(message)));
        status
    }
}

/// Writes all of `text` before it returns.
pub fn print(text: &str) -> Result<()> {
    print_bytes(text.as_bytes())
}

pub fn print_bytes(bytes: &[u8]) -> Result<()> {
    let mut out = io::stdout().lock();
    out.write_all(bytes).and_then(|()| out.flush()).map_err(CommandError::unwritable)
}

pub fn json_line(value: &impl Serialize) -> Result<String> {
    let json = serde_json::to_string(value);
    json.map(|json| json + "\n").map_err(|error| CommandError::new(format!("cannot write JSON: {error}")))
}

pub fn note(message: impl Display) {
    // If standard error is gone, there is nowhere left to say so.
    let _ = stderr::Stderr::lock().write_all(format!("{}\n", escape(&message.to_string())).as_bytes());
}

/// Says what a command did: as data if `json` is set, and otherwise as a message.
pub fn conclude(json: bool, data: &impl Serialize, message: impl Display) -> Result {
    if json {
        print(&json_line(data)?)?;
    } else {
        note(message);
    }
    Ok(Status::Done)
}

/// "1 job" or "2 jobs".
pub fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// RFC 3339 in UTC, to the millisecond.
pub fn moment(time: SystemTime) -> String {
    jiff::Timestamp::try_from(time).map_or_else(|_| format!("{time:?}"), |time| format!("{time:.3}"))
}

/// For a cell of a table.
pub fn shorten(text: &str) -> String {
    const MAX_CHARS: usize = 60;
    match text.char_indices().nth(MAX_CHARS) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}
