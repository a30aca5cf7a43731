//! SHA-256 of files, and the lines that `sha256sum` prints.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::Path;

use sha2::{Digest as _, Sha256};

pub type Digest = [u8; 32];

pub fn of_file(path: &Path) -> io::Result<Digest> {
    // It may have been replaced since the walk, and opening a pipe would wait for ever.
    if !fs::symlink_metadata(path)?.is_file() {
        return Err(io::Error::other("it is no longer a regular file"));
    }
    let (mut file, mut hasher, mut buffer) = (File::open(path)?, Sha256::new(), [0; 64 << 10]);
    loop {
        match file.read(&mut buffer) {
            Ok(0) => return Ok(hasher.finalize().into()),
            Ok(bytes) => hasher.update(&buffer[..bytes]),
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
}

/// A line whose name needs escapes starts with a backslash.
pub fn write_line(out: &mut impl Write, digest: &Digest, path: &Path) -> io::Result<()> {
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
    out.write_all(if escaped == name { b"" } else { b"\\" })?;
    digest.iter().try_for_each(|byte| write!(out, "{byte:02x}"))?;
    [&b"  "[..], &escaped, b"\n"].iter().try_for_each(|part| out.write_all(part))
}
