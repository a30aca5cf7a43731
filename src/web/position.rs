//! The place in a list that the store reads only forwards, and the way back.
//!
//! The link to the next page names the start of the page that it is on, and the dashboard remembers that for each page
//! that was visited. So the way back has any length, and the address stays short.

use std::collections::HashMap;
use std::fmt::Display;

use parking_lot::Mutex;

use super::guard::Guard;
use super::params::Params;

const MAX_PAGES: usize = 20_000;
/// A start is a cursor, an id or a name.
const MAX_START_BYTES: usize = 512;
/// Goes before a start in a link, since that of the first page is empty and an empty field counts as absent.
const MARK: char = '@';

/// The start of the page before each, by a digest of its address.
#[derive(Default)]
pub struct Trail(Mutex<HashMap<String, String>>);

pub struct Position {
    page: &'static str,
    /// The fields that say what is listed.
    list: Params,
    start: String,
    previous: Option<String>,
}

impl Trail {
    pub fn position(&self, guard: &Guard, params: &Params, page: &'static str, list: Params) -> Position {
        let marked =
            |name| params.get(name)?.strip_prefix(MARK).filter(|start| start.len() <= MAX_START_BYTES);
        let start = marked("start").or(params.get("after")).unwrap_or_default().to_owned();
        let (key, mut pages) = (guard.sign(&list.with("after", &start).url(page)), self.0.lock());
        if let Some(previous) = marked("previous") {
            if pages.len() >= MAX_PAGES {
                pages.clear();
            }
            pages.insert(key.clone(), previous.to_owned());
        }
        Position { page, list, start, previous: pages.get(&key).cloned() }
    }
}

impl Position {
    /// `None` on the first page.
    pub fn first(&self) -> Option<String> {
        (!self.start.is_empty()).then(|| self.list.url(self.page))
    }

    pub fn previous(&self) -> Option<String> {
        self.previous.as_ref().map(|start| self.list.with("after", start).url(self.page))
    }

    pub fn next(&self, cursor: impl Display) -> String {
        self.list.with("after", cursor).with("previous", format_args!("{MARK}{}", self.start)).url(self.page)
    }

    /// For more rows of the same page.
    pub fn further(&self, cursor: impl Display, looked_at: u64) -> String {
        let start = format_args!("{MARK}{}", self.start);
        self.list.with("after", cursor).with("start", start).with("looked_at", looked_at).url(self.page)
    }
}
