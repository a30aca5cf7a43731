//! Columns of escaped text.

use unicode_width::UnicodeWidthStr;

use super::{escape, print};
use crate::exit::Result;

/// Up to this many rows are lined up with each other.
const MAX_HELD_ROWS: usize = 1000;

#[derive(Clone, Copy)]
pub enum Align {
    Left,
    Right,
}

/// It can be drawn in parts, so that a long listing needs little memory. Columns only widen.
pub struct Table {
    columns: Vec<(Align, usize)>,
    rows: Vec<Vec<String>>,
}

impl Table {
    pub fn new(headings: &[(&str, Align)]) -> Self {
        let mut table = Self::without_headings(headings.iter().map(|(_, align)| *align));
        table.add(headings.iter().map(|(heading, _)| heading));
        table
    }

    pub fn without_headings(columns: impl IntoIterator<Item = Align>) -> Self {
        Self { columns: columns.into_iter().map(|align| (align, 0)).collect(), rows: Vec::new() }
    }

    pub fn add(&mut self, cells: impl IntoIterator<Item = impl AsRef<str>>) {
        let row: Vec<_> = cells.into_iter().map(|cell| escape(cell.as_ref()).into_owned()).collect();
        for ((_, width), cell) in self.columns.iter_mut().zip(&row) {
            *width = cell.width().max(*width);
        }
        self.rows.push(row);
    }

    pub fn print_if_long(&mut self) -> Result<()> {
        if self.rows.len() > MAX_HELD_ROWS { print(&self.draw()) } else { Ok(()) }
    }

    /// The rows that were added since the last call.
    pub fn draw(&mut self) -> String {
        let mut text = String::new();
        for row in self.rows.drain(..) {
            // Spaces are written only once something follows them.
            let mut gap = 0;
            for (&(align, width), cell) in self.columns.iter().zip(&row) {
                let padding = width - cell.width();
                let (before, after) = match align {
                    Align::Left => (0, padding),
                    Align::Right => (padding, 0),
                };
                gap += before;
                if !cell.is_empty() {
                    text.extend(std::iter::repeat_n(' ', std::mem::take(&mut gap)));
                    text += cell;
                }
                gap += after + 2;
            }
            text.push('\n');
        }
        text
    }
}
