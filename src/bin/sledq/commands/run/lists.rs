//! The lists of inputs after `:::` and in the files after `::::`, and their combinations.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use super::entry::MAX_INPUT_BYTES;
use crate::exit::{CommandError, Result};
use crate::input::lines::{Next, Separator};
use crate::input::{Source, for_each_line};
use crate::output::note;

pub enum List {
    Words(Vec<OsString>),
    File(PathBuf),
}

/// Each with whether it goes in step with the one before.
pub struct Lists(pub Vec<(List, bool)>);

/// The lists that go in step, and how many rows they have.
type Group = (Vec<Vec<OsString>>, usize);

/// Each row of the first group with each of the second, and so on.
pub struct Combinations(Vec<Group>);

impl Lists {
    /// Also returns the words before the first list. The `files` come first.
    pub fn split<'a>(words: &'a [OsString], files: &[PathBuf]) -> (&'a [OsString], Self) {
        let is_mark = |word: &OsString| [":::", ":::+", "::::", "::::+"].iter().any(|mark| word == mark);
        let (command, rest) = words.split_at(words.iter().position(is_mark).unwrap_or(words.len()));
        let mut lists = Vec::from_iter(files.iter().map(|file| (List::File(file.clone()), false)));
        for part in rest.chunk_by(|_, next| !is_mark(next)) {
            let (mark, words) = (part[0].as_bytes(), &part[1..]);
            let is_linked = mark.ends_with(b"+");
            match mark.starts_with(b"::::") && !words.is_empty() {
                true => lists.extend(words.iter().map(|file| (List::File(file.into()), is_linked))),
                false => lists.push((List::Words(words.to_vec()), is_linked)),
            }
        }
        (command, Self(lists))
    }

    /// With `links_all`, all go in step, and the shorter ones start over. Otherwise linked lists end with the shortest.
    pub fn read(self, separator: Separator, links_all: bool) -> Result<Combinations> {
        let (has_several, has_links) =
            (self.0.len() > 1, links_all || self.0.iter().any(|(_, is_linked)| *is_linked));
        let mut groups = Vec::<Group>::new();
        for (list, is_linked) in self.0 {
            let words = match list {
                List::Words(words) => words,
                List::File(path) => read_file(&path, separator, has_links)?,
            };
            if words.is_empty() && has_several {
                note("one of the lists is empty, so there is no combination");
                return Ok(Combinations(vec![(Vec::new(), 0)]));
            }
            match groups.last_mut().filter(|_| is_linked || links_all) {
                Some((lists, rows)) => {
                    *rows = if links_all { words.len().max(*rows) } else { words.len().min(*rows) };
                    lists.push(words);
                }
                None => groups.push((vec![words.clone()], words.len())),
            }
        }
        Ok(Combinations(groups))
    }
}

fn read_file(path: &Path, separator: Separator, is_linked: bool) -> Result<Vec<OsString>> {
    let (mut words, mut blanks) = (Vec::new(), Blanks::default());
    for_each_line(&Source::open(Some(path))?, separator, MAX_INPUT_BYTES, |next| {
        let (number, bytes) = match next {
            Next::Line { number, text } => (number, text.as_bytes()),
            Next::Bytes { number, bytes } => (number, bytes),
            Next::WouldWait | Next::End => return Ok(()),
        };
        match blanks.first_before(number) {
            Some(blank) if is_linked => {
                return Err(CommandError::new(format!(
                    "line {blank}: it is blank, and so may or may not count in a linked list; remove it"
                )));
            }
            blank => blank.into_iter().for_each(Blanks::note),
        }
        words.push(OsString::from_vec(bytes.to_vec()));
        Ok(())
    })
    .map_err(|failure| failure.reword(|message| format!("in {path:?}, {message}")))?;
    Ok(words)
}

/// GNU parallel runs a command for a blank line too, so passing one over is worth a note.
#[derive(Default)]
pub struct Blanks {
    last_line: u64,
    has_found_one: bool,
}

impl Blanks {
    /// The first blank line of all, if it is just before this one.
    pub fn first_before(&mut self, line: u64) -> Option<u64> {
        let expected = std::mem::replace(&mut self.last_line, line) + 1;
        (line > expected && !std::mem::replace(&mut self.has_found_one, true)).then_some(expected)
    }

    pub fn note(line: u64) {
        note(format_args!("line {line} is blank, and no blank line is an input"));
    }
}

impl Combinations {
    /// The last group changes fastest.
    pub fn for_each(&self, visit: &mut dyn FnMut(&[&OsStr]) -> Result<()>) -> Result<()> {
        combine(&self.0, &mut Vec::new(), visit)
    }
}

fn combine<'a>(
    groups: &'a [Group],
    chosen: &mut Vec<&'a OsStr>,
    visit: &mut dyn FnMut(&[&OsStr]) -> Result<()>,
) -> Result<()> {
    let Some(((lists, rows), rest)) = groups.split_first() else { return visit(chosen) };
    for row in 0..*rows {
        chosen.extend(lists.iter().map(|list| &*list[row % list.len()]));
        combine(rest, chosen, visit)?;
        chosen.truncate(chosen.len() - lists.len());
    }
    Ok(())
}
