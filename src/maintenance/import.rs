//! Reading an export into a store.

use std::collections::HashMap;
use std::io::BufRead;

use super::item::Item;
use super::line::{EXPORT_VERSION, Line};
use super::restore::{Restorer, undefined_queue};
use crate::engine::runtime::engine::Engine;
use crate::model::{BadLine, Error, Lines, Next, Result, Separator};

pub(crate) fn import(engine: &Engine, input: impl BufRead) -> Result<u64> {
    // A payload and a result in base64, or as short text full of escapes, and the record.
    let max_line_bytes = engine.size_limits.payload_bytes.saturating_mul(3).saturating_add(16 << 20);
    let lines = Lines::new(input, Separator::LineBreak, max_line_bytes);
    let mut lines = ExportLines { lines, number: 1, max_line_bytes };
    let next_id = lines.header().map_err(|error| lines.locate(error))?;
    let mut restorer = Restorer::new(engine, next_id)?;
    match restore_all(&mut lines, &mut restorer) {
        Ok(jobs) => restorer.finish().and_then(|()| engine.database.sync()).map(|()| jobs),
        Err(error) => restorer.undo().and(Err(lines.locate(error))),
    }
}

/// Checks an export by importing it into a temporary store, and shows the pieces of that. Returns the number of
/// jobs, and the next id.
#[cfg(feature = "postgres")]
pub(crate) fn stage(
    input: impl BufRead,
    limits: crate::model::SizeLimits,
    show: super::snapshot::Show,
) -> Result<(u64, u64)> {
    let directory = crate::model::PrivateDirectory::temporary()?;
    let engine = super::backup::open_still(&directory.store(), limits)?;
    let jobs = import(&engine, input)?;
    let snapshot = super::snapshot::Snapshot::of(&engine)?;
    let next_id = snapshot.next_id;
    snapshot
        .for_each(show)
        .and_then(super::losses::Losses::check)
        .and(engine.close())
        .map(|()| (jobs, next_id))
}

fn restore_all(lines: &mut ExportLines<impl BufRead>, restorer: &mut Restorer) -> Result<u64> {
    let (mut queues, mut jobs) = (HashMap::new(), 0);
    loop {
        let line = lines.next()?.ok_or_else(|| {
            Error::invalid("the export was cut short before its \"end\" line; export again")
        })?;
        if let Some(item) = line.to_flow_item()? {
            restorer.restore_flow(&item)?;
            continue;
        }
        let is_end = matches!(line, Line::End {});
        match line.into_item(|queue| queues.get(queue).ok_or_else(|| undefined_queue(queue)))? {
            Some((queue, item)) => {
                match &item {
                    Item::Queue { settings, .. } => drop(queues.insert(queue.clone(), settings.clone())),
                    Item::Job { .. } => jobs += 1,
                    _ => {}
                }
                restorer.restore(&queue, item)?;
            }
            None if is_end && lines.next()?.is_none() => return Ok(jobs),
            None => return Err(Error::invalid("a second export starts here; import one into each store")),
        }
    }
}

struct ExportLines<R> {
    lines: Lines<R>,
    /// The line that an error is about, from 1.
    number: u64,
    max_line_bytes: usize,
}

impl<R: BufRead> ExportLines<R> {
    /// Reads the first line, and returns the store's next id.
    fn header(&mut self) -> Result<u64> {
        match self.next()? {
            Some(Line::Store { format: EXPORT_VERSION, next_id }) => Ok(next_id),
            Some(Line::Store { format, .. }) => Err(Error::invalid(format!(
                "the export has format {format} and this release reads {EXPORT_VERSION}; upgrade sledq"
            ))),
            _ => Err(Error::invalid("an export starts with a \"store\" line; give what `export` wrote")),
        }
    }

    /// The next line that is not blank.
    fn next(&mut self) -> Result<Option<Line>> {
        loop {
            match self.lines.read() {
                Ok(Next::Line { number, text }) => {
                    self.number = number;
                    return parse_line(text).map(Some);
                }
                Ok(Next::WouldWait | Next::Bytes { .. }) => {}
                Ok(Next::End) => return Ok(None),
                Err(bad) => {
                    self.number = self.lines.number();
                    return Err(self.explain(bad));
                }
            }
        }
    }

    fn explain(&self, bad: BadLine) -> Error {
        match bad {
            BadLine::Unreadable(cause) => Error::Stream { action: "read the import", cause: cause.into() },
            BadLine::TooLong => Error::invalid(format!(
                "it is too long: the limit is {} bytes; raise `max_payload_bytes`",
                self.max_line_bytes
            )),
            BadLine::HoldsNul => Error::invalid(
                "it holds a NUL, so it is not UTF-8 JSON; give the export as it was written, or save it as UTF-8",
            ),
            BadLine::NotUtf8 => {
                Error::invalid("it is not UTF-8 text; give the export as it was written, or save it as UTF-8")
            }
        }
    }

    /// Names the line in an error that is about it.
    fn locate(&self, error: Error) -> Error {
        match error {
            Error::Invalid { .. } | Error::TooLarge { .. } => {
                Error::invalid(format!("line {}: {error}; nothing was imported", self.number))
            }
            other => other,
        }
    }
}

fn parse_line(text: &str) -> Result<Line> {
    serde_json::from_str(text.trim_ascii()).map_err(|error| {
        // serde counts lines within this one, which would only confuse.
        let reason = error.to_string().replace(" at line 1 column ", " at column ");
        Error::invalid(format!("this is not a line of an export: {reason}"))
    })
}
