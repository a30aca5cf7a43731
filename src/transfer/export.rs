use std::io::{self, BufWriter, Write};

use super::line::{EXPORT_VERSION, Line};
use crate::engine::Engine;
use crate::{Error, Result};

impl Engine {
    pub fn export(&self, out: impl Write) -> Result<()> {
        let failed = |cause: io::Error| Error::Stream { action: "write the export", cause: cause.into() };
        let mut out = BufWriter::with_capacity(64 << 10, out);
        let mut write = |line: Line| {
            serde_json::to_writer(&mut out, &line)
                .map_err(io::Error::from)
                .and_then(|()| out.write_all(b"\n"))
                .map_err(failed)
        };

        let snapshot = self.snapshot()?;
        write(Line::Store { format: EXPORT_VERSION, next_id: snapshot.next_id })?;
        snapshot.for_each(|queue, item| write(Line::from_item(queue, item)))?;
        write(Line::End {})?;
        out.flush().map_err(failed)
    }
}
