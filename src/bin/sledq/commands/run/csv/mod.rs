//! Rows of CSV as inputs. Each becomes a JSON object with the header's names in lower case, or without a header an
//! array.

mod rows;
mod title;

use std::collections::BTreeMap;
use std::io::BufRead;

use csv::StringRecord;
use serde::Serializer;
use serde_json::value::to_raw_value;

use self::rows::Rows;
use self::title::SecondRow;
use super::entry::Entry;
use crate::exit::{CommandError, Result};
use crate::run_queue::{key_of, key_of_row};

const TITLE_ADVICE: &str =
    "remove any title above the header, and put quotes around a field that holds the separator";

pub struct Format {
    pub has_header: bool,
    pub delimiter: Option<u8>,
    /// The columns that the command names, in lower case.
    pub used_names: Vec<String>,
    /// A command that names a column fails under a title. One that names none needs this check, which reads all rows.
    pub looks_for_title: bool,
}

/// Gives each row with the line that it begins on.
pub fn for_each_row(
    input: impl BufRead,
    format: &Format,
    mut visit: impl FnMut(u64, Result<Entry, String>) -> Result<()>,
) -> Result<()> {
    let mut rows = Rows::new(input, format.delimiter, format.has_header).map_err(CommandError::new)?;
    let (mut header, mut width) = (None::<Header>, None);
    let mut second_row = None::<SecondRow>;
    loop {
        let row = match rows.read() {
            Ok(Some(row)) => row,
            Ok(None) => {
                return second_row.filter(SecondRow::looks_like_header).map_or(Ok(()), |row| {
                    let advice = "remove the title, or if this row is an input, name a column in the command";
                    visit(row.line, Err(format!("it looks like the header, below a title; {advice}")))
                });
            }
            Err(reason) => return visit(rows.line(), Err(reason)),
        };
        match &header {
            _ if row.as_slice().trim().is_empty() => {}
            _ if !format.has_header => {
                visit(rows.line(), plain_entry(&row, *width.get_or_insert(row.len())))?
            }
            Some(header) if header.is_repeated_by(&row) => {}
            Some(header) => {
                match &mut second_row {
                    Some(second) => second.compare(&row),
                    None => second_row = format.looks_for_title.then(|| SecondRow::new(&row, rows.line())),
                }
                visit(rows.line(), header.entry(&row))?
            }
            None => match Header::new(&row, &format.used_names) {
                Ok(names) => header = Some(names),
                Err(reason) => return visit(rows.line(), Err(reason)),
            },
        }
    }
}

/// `None` unless the row has `width` fields, and then only empty ones.
fn fields(row: &StringRecord, width: usize) -> Option<Vec<String>> {
    let fits = row.len() >= width && row.iter().skip(width).all(|field| field.trim().is_empty());
    // A line break within a field is the same whichever system saved it.
    fits.then(|| {
        row.iter().take(width).map(|field| field.replace("\r\n", "\n").replace('\r', "\n")).collect()
    })
}

fn plain_entry(row: &StringRecord, width: usize) -> Result<Entry, String> {
    let mut fields = fields(row, width).ok_or_else(|| {
        format!("it has {} fields, but the first row has {width}; {TITLE_ADVICE}", row.len())
    })?;
    // Files that were joined have a byte-order mark at the start of each.
    fields[0] = fields[0].trim_start_matches('\u{feff}').to_owned();
    let payload = to_raw_value(&fields).map_err(|error| error.to_string())?;
    Ok(Entry { key: key_of(payload.get().as_bytes()), payload })
}

struct Header {
    /// As they were written, but in lower case.
    written: Vec<String>,
    /// Each differs from the others.
    names: Vec<String>,
}

impl Header {
    fn new(row: &StringRecord, used_names: &[String]) -> Result<Self, String> {
        if row.len() > 1 && row.iter().skip(1).all(|name| name.starts_with(' ')) {
            return Err(
                "a space follows each separator, and would become part of each field; remove them".to_owned()
            );
        }
        let mut written = Vec::from_iter(row.iter().map(|name| name.trim().to_lowercase()));
        // Spreadsheets save empty columns at the end, and data frames an index without a name at the start.
        while written.pop_if(|name| name.is_empty()).is_some() {}
        let mut names = Vec::new();
        for (name, position) in written.iter().zip(1..) {
            let mut unique = if name.is_empty() { format!("{position}") } else { name.clone() };
            if names.contains(name) && used_names.contains(name) {
                return Err(format!(
                    "the header names {name:?} twice; give each column a name of its own, or use its position"
                ));
            }
            while names.contains(&unique) {
                unique += &format!(" ({position})");
            }
            names.push(unique);
        }
        Ok(Self { written, names })
    }

    /// As in files that were joined. With one column, it may as well be a value.
    fn is_repeated_by(&self, row: &StringRecord) -> bool {
        let is_same = |(name, field): (&String, &str)| {
            *name == field.trim_start_matches('\u{feff}').trim().to_lowercase()
        };
        (2..=row.len()).contains(&self.written.len()) && self.written.iter().zip(row).all(is_same)
    }

    fn entry(&self, row: &StringRecord) -> Result<Entry, String> {
        let fields = fields(row, self.names.len()).ok_or_else(|| {
            format!(
                "it has {} fields, but the header has {}: {:?}; {TITLE_ADVICE}",
                row.len(),
                self.names.len(),
                self.written
            )
        })?;
        let mut object = Vec::new();
        let payload = serde_json::Serializer::new(&mut object)
            .collect_map(self.names.iter().zip(&fields))
            .and_then(|()| serde_json::from_slice(&object))
            .map_err(|error| error.to_string())?;
        Ok(Entry { key: key_of_row(&BTreeMap::from_iter(self.names.iter().cloned().zip(fields))), payload })
    }
}
