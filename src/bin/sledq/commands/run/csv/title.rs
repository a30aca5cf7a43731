//! Noticing a title that has as many fields as the header below it.

use csv::StringRecord;

/// It is the real header if it holds only words, where some column has a number or an address in every later row.
pub struct SecondRow {
    pub line: u64,
    /// The columns that may be such a one.
    columns: Vec<usize>,
    has_later_rows: bool,
}

impl SecondRow {
    pub fn new(row: &StringRecord, line: u64) -> Self {
        let is_all_words = !row.iter().any(is_value);
        let columns = (0..row.len()).filter(|&column| is_all_words && !row[column].trim().is_empty());
        Self { line, columns: columns.collect(), has_later_rows: false }
    }

    pub fn compare(&mut self, later: &StringRecord) {
        self.columns.retain(|&column| later.get(column).is_some_and(is_value));
        self.has_later_rows = true;
    }

    pub fn looks_like_header(&self) -> bool {
        self.has_later_rows && !self.columns.is_empty()
    }
}

fn is_value(field: &str) -> bool {
    field.contains('@')
        || field.trim_start_matches([' ', '-', '+', '$']).starts_with(|c: char| c.is_ascii_digit())
}
