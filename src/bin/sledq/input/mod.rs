//! Reading input as people save it.

mod decode;
/// An import reads its lines by the same rules.
#[path = "../../../model/format/lines.rs"]
pub mod lines;

use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal, Read, Seek, SeekFrom, Write};
use std::os::fd::AsFd;
use std::path::Path;

use encoding_rs::Encoding;

use self::decode::Decoded;
use self::lines::{BadLine, Lines, Next, Separator};
use crate::exit::{CommandError, Result};

const BUFFER_BYTES: usize = 64 << 10;

/// A file or standard input.
pub struct Source {
    file: File,
    name: String,
    /// Where reading starts, if it can start again.
    start: Option<u64>,
}

impl Source {
    /// Standard input if there is no path, or it is `-`.
    pub fn open(path: Option<&Path>) -> Result<Self> {
        let (name, file) = match path.filter(|path| *path != "-") {
            Some(path) => (format!("{path:?}"), File::open(path)),
            None => ("standard input".to_owned(), io::stdin().as_fd().try_clone_to_owned().map(File::from)),
        };
        let inspect = |mut file: File| {
            let kind = file.metadata()?.file_type();
            if kind.is_dir() {
                return Err(io::ErrorKind::IsADirectory.into());
            }
            Ok((kind.is_file().then(|| file.stream_position()).transpose()?, file))
        };
        let (start, file) = file.and_then(inspect).map_err(|cause| unreadable(&name, &cause))?;
        Ok(Self { file, name, start })
    }

    /// Whether it is a file, which can be checked first and read again.
    pub fn is_repeatable(&self) -> bool {
        self.start.is_some()
    }

    /// The input from its start, as UTF-8. It waits for the first byte, so that a command at the
    /// end of a pipe does not take the store from one that is still to write to that pipe.
    pub fn read(&self) -> Result<impl BufRead + '_> {
        self.read_bytes().map(Decoded::new)
    }

    fn read_bytes(&self) -> Result<impl BufRead + '_> {
        let mut file = &self.file;
        let rewound = self.start.map(|start| file.seek(SeekFrom::Start(start))).transpose();
        let mut bytes = BufReader::with_capacity(BUFFER_BYTES, file);
        let is_empty = rewound.and_then(|_| Ok(bytes.fill_buf()?.is_empty()));
        // A terminal reports its end only once.
        let limit = if is_empty.map_err(|cause| unreadable(&self.name, &cause))? { 0 } else { u64::MAX };
        Ok(bytes.take(limit))
    }
}

fn unreadable(name: &str, cause: &io::Error) -> CommandError {
    CommandError::new(format!("cannot read {name}: {cause}; name a readable file"))
}

/// An error names the line.
pub fn for_each_line(
    source: &Source,
    separator: Separator,
    max_bytes: usize,
    mut visit: impl FnMut(Next) -> Result<()>,
) -> Result<()> {
    let mut bytes = source.read_bytes()?;
    let has_mark =
        Encoding::for_bom(bytes.fill_buf().map_err(|cause| unreadable(&source.name, &cause))?).is_some();
    // The names of files need not be text.
    let input: Box<dyn BufRead> = if separator == Separator::Nul && !has_mark {
        Box::new(bytes)
    } else {
        Box::new(Decoded::new(bytes))
    };
    let mut lines = Lines::new(input, separator, max_bytes);
    loop {
        match lines.read() {
            Ok(Next::End) => return Ok(()),
            Ok(next) => visit(next)?,
            Err(bad) => {
                return Err(CommandError::new(format!(
                    "line {}: {}",
                    lines.number(),
                    explain(&bad, max_bytes)
                )));
            }
        }
    }
}

fn explain(bad: &BadLine, max_bytes: usize) -> String {
    match bad {
        BadLine::Unreadable(cause) => format!("cannot read it: {cause}"),
        BadLine::TooLong => {
            format!("it is longer than the payload limit of {max_bytes} bytes; queue a reference to the data")
        }
        BadLine::HoldsNul => {
            "it holds a NUL byte; use -0 for NUL-separated names, or save the input as UTF-8".to_owned()
        }
        BadLine::NotUtf8 => "it is not UTF-8; convert the input, with iconv for instance, or give file names with `find -print0` to `run -0`".to_owned(),
    }
}

/// Fails with `refusal` unless the answer is yes. The store should be closed while this waits.
pub fn confirm(command: &str, question: &str, refusal: &str) -> Result<()> {
    if !io::stdin().is_terminal() {
        return Err(CommandError::new(format!(
            "{command} removes jobs for good, and has no terminal to ask on; add --yes"
        )));
    }
    let mut answer = String::new();
    write!(io::stderr(), "{question} [y/N] ")
        .and_then(|()| io::stdin().read_line(&mut answer))
        .map_err(|cause| CommandError::new(format!("cannot ask: {cause}; add --yes")))?;
    match answer.trim().to_lowercase().as_str() {
        "y" | "yes" => Ok(()),
        _ => Err(CommandError::new(refusal)),
    }
}
