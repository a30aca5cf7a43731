//! Writing a store as JSON Lines.

use std::io::{self, BufWriter, Write};

use super::line::{EXPORT_VERSION, Line};
use super::snapshot::{Piece, Show, Snapshot};
use crate::engine::runtime::engine::Engine;
use crate::model::{Error, Result};

pub(crate) fn export(engine: &Engine, out: impl Write) -> Result<()> {
    let snapshot = Snapshot::to_copy(engine)?;
    of_pieces(out, snapshot.next_id, |show| snapshot.for_each(show))?.check()
}

pub(crate) fn of_pieces<T>(
    out: impl Write,
    next_id: u64,
    for_each: impl FnOnce(Show) -> Result<T>,
) -> Result<T> {
    let failed = |cause: io::Error| Error::Stream { action: "write the export", cause: cause.into() };
    let mut out = BufWriter::with_capacity(64 << 10, out);
    let mut write = |line: Line| {
        serde_json::to_writer(&mut out, &line)
            .map_err(io::Error::from)
            .and_then(|()| out.write_all(b"\n"))
            .map_err(failed)
    };

    write(Line::Store { format: EXPORT_VERSION, next_id })?;
    let shown = for_each(&mut |piece| {
        write(match piece {
            Piece::Of(queue, item) => Line::from_item(queue, item),
            Piece::Flow(item) => Line::from_flow_item(item),
        })
    })?;
    write(Line::End {})?;
    out.flush().map(|()| shown).map_err(failed)
}
