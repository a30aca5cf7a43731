//! The output, read from the store a page at a time.

use std::ffi::OsString;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use sledq::State;

use crate::Paths;
use crate::digest::{self, Digest};
use crate::support::{Result, note};

pub fn print_digests(dir: &Path, files: &Paths) -> Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    for job in files.jobs(State::Completed) {
        let job = job?;
        let digest = job.result()?.ok_or("a hashed file has no digest; start again with a new STATE")?;
        write_line(&mut out, &digest, &dir.join(job.payload::<OsString>()?))?;
    }
    Ok(out.flush()?)
}

/// Returns how many there were.
pub fn print_failures(dir: &Path, paths: &Paths) -> Result<u64> {
    for job in paths.jobs(State::Failed) {
        let job = job?;
        let (path, cause) = (dir.join(job.payload::<OsString>()?), job.last_error().unwrap_or_default());
        note(format_args!("checksum: cannot read {path:?}: {cause}; fix that and use a new STATE"));
    }
    Ok(paths.counts().failed)
}

/// As in `sha256sum`, a line whose name needs escapes starts with a backslash.
fn write_line(out: &mut impl Write, digest: &Digest, path: &Path) -> io::Result<()> {
    let name = path.as_os_str().as_encoded_bytes();
    let mut escaped = Vec::with_capacity(name.len());
    for &byte in name {
        match byte {
            b'\\' => escaped.extend(br"\\"),
            b'\n' => escaped.extend(br"\n"),
            b'\r' => escaped.extend(br"\r"),
            _ => escaped.push(byte),
        }
    }
    let marker = if escaped == name { "" } else { "\\" };
    write!(out, "{marker}{}  ", digest::to_hex(digest))?;
    out.write_all(&escaped)?;
    writeln!(out)
}
