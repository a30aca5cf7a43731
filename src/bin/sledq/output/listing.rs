//! Any number of rows, as a table or as JSON Lines, in little memory.

use serde::Serialize;

use super::{Align, Table, json_line, print};
use crate::exit::Result;

const CHUNK_BYTES: usize = 64 << 10;

pub enum Listing {
    Table(Box<Table>),
    Json(String),
}

impl Listing {
    /// What `fill` added before an error is printed too.
    pub fn print(
        json: bool,
        headings: &[(&str, Align)],
        fill: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let mut listing =
            if json { Self::Json(String::new()) } else { Self::Table(Box::new(Table::new(headings))) };
        fill(&mut listing).and(print(&match listing {
            Self::Table(mut table) => table.draw(),
            Self::Json(lines) => lines,
        }))
    }

    pub fn add<J: Serialize, const N: usize>(
        &mut self,
        json: impl FnOnce() -> J,
        row: impl FnOnce() -> [String; N],
    ) -> Result<()> {
        match self {
            Self::Table(table) => {
                table.add(row());
                table.print_if_long()
            }
            Self::Json(lines) => {
                *lines += &json_line(&json())?;
                if lines.len() > CHUNK_BYTES { print(&std::mem::take(lines)) } else { Ok(()) }
            }
        }
    }
}
