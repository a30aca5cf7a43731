//! Columns of escaped text.

pub use comfy_table::CellAlignment as Align;
use comfy_table::{ColumnConstraint, Width, presets};

use super::{escape, print};
use crate::exit::Result;

/// Up to this many rows are lined up with each other.
const MAX_HELD_ROWS: usize = 1000;
const GAP: u16 = 2;

/// It can be drawn in parts, so that a long listing needs little memory. Columns only widen.
pub struct Table {
    columns: Vec<(Align, u16)>,
    rows: comfy_table::Table,
}

impl Table {
    pub fn new(headings: &[(&str, Align)]) -> Self {
        let columns = headings.iter().map(|(_, align)| (*align, 0)).collect();
        let mut table = Self { columns, rows: comfy_table::Table::new() };
        table.add(headings.iter().map(|(heading, _)| heading));
        table
    }

    pub fn add(&mut self, cells: impl IntoIterator<Item = impl AsRef<str>>) {
        self.rows.add_row(Vec::from_iter(cells.into_iter().map(|cell| escape(cell.as_ref()).into_owned())));
    }

    pub fn print_if_long(&mut self) -> Result<()> {
        if self.rows.row_count() > MAX_HELD_ROWS { print(&self.draw()) } else { Ok(()) }
    }

    /// The rows that were added since the last call.
    pub fn draw(&mut self) -> String {
        let mut rows = std::mem::take(&mut self.rows);
        let needed = rows.load_style(presets::NOTHING).column_max_content_widths();
        for ((column, (align, width)), needed) in rows.column_iter_mut().zip(&mut self.columns).zip(needed) {
            *width = needed.max(*width);
            column
                .set_padding((0, GAP))
                .set_constraint(ColumnConstraint::LowerBoundary(Width::Fixed(*width + GAP)));
            column.set_cell_alignment(*align);
        }
        rows.lines().map(|line| format!("{}\n", line.trim_end_matches(' '))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_padding_is_trimmed_from_a_row() {
        let mut table = Table::new(&[("PAYLOAD", Align::Left)]);
        table.add(["a\u{a0}"]);
        assert_eq!(table.draw(), "PAYLOAD\na\u{a0}\n");
    }
}
