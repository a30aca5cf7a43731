//! A command's output: passing it on so that no two commands mix within a line, and keeping some of it.

use std::io::{self, BufRead, BufReader, BufWriter, IsTerminal, Read, Seek, Write};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use indicatif::ProgressBar;
use tempfile::SpooledTempFile;

use super::output_file::Fingerprint;
use super::record::Kept;
use crate::exit::{CommandError, Result};
use crate::output::stderr::Stderr;

/// Output beyond this waits in a temporary file.
const MAX_MEMORY_BYTES: usize = 1 << 20;
/// Leaves room for the exit code in the 2 KiB that a job keeps of an error.
const ERROR_TAIL_BYTES: usize = 1900;

/// Whether the jobs' output so far stops in the middle of a line.
pub static LINE_IS_OPEN: AtomicBool = AtomicBool::new(false);
/// How many threads are passing output on.
pub static PRINTING: AtomicUsize = AtomicUsize::new(0);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stream {
    Stdout,
    Stderr,
}

pub struct Capture {
    /// One for each [`Stream`].
    streams: [Captured; 2],
    /// What each line begins with.
    tag: Option<String>,
    is_live: bool,
    kept_bytes: usize,
    bar: ProgressBar,
    /// Where the streams go in place of our own.
    pub files: Option<[std::fs::File; 2]>,
    /// Of standard output as it will be printed, once that is measured.
    pub fingerprint: Fingerprint,
    /// How much of that a killed run has printed.
    pub already_printed: u64,
    /// Why our own output takes no more.
    pub unwritable: Option<io::Error>,
}

struct Captured {
    /// What is not yet passed on.
    waiting: SpooledTempFile,
    /// The start of standard output, or the end of standard error.
    kept: Vec<u8>,
    bytes: u64,
}

impl Capture {
    /// If `is_live`, each line is passed on as soon as it is whole.
    pub fn new(tag: Option<String>, is_live: bool, kept_bytes: usize, bar: ProgressBar) -> Self {
        let empty =
            || Captured { waiting: SpooledTempFile::new(MAX_MEMORY_BYTES), kept: Vec::new(), bytes: 0 };
        Self {
            streams: [empty(), empty()],
            tag,
            is_live,
            kept_bytes,
            bar,
            files: None,
            fingerprint: Fingerprint::default(),
            already_printed: 0,
            unwritable: None,
        }
    }

    pub fn add(&mut self, stream: Stream, mut bytes: &[u8]) -> io::Result<()> {
        self.keep(stream, bytes);
        if let Some(files) = &mut self.files {
            return files[stream as usize].write_all(bytes);
        }
        if let Some(end) = self.is_live.then(|| memchr::memrchr(b'\n', bytes)).flatten() {
            self.streams[stream as usize].waiting.write_all(&bytes[..=end])?;
            self.pass_on(&[stream]);
            bytes = &bytes[end + 1..];
        }
        self.streams[stream as usize].waiting.write_all(bytes)
    }

    fn keep(&mut self, stream: Stream, bytes: &[u8]) {
        let Captured { kept, bytes: total, .. } = &mut self.streams[stream as usize];
        *total += bytes.len() as u64;
        if stream == Stream::Stdout {
            return kept.extend(&bytes[..bytes.len().min(self.kept_bytes - kept.len())]);
        }
        kept.extend(bytes);
        // It may grow to twice what is needed, so that no byte is moved often.
        let needed = self.kept_bytes.max(ERROR_TAIL_BYTES);
        if kept.len() > 2 * needed {
            kept.drain(..kept.len() - needed);
        }
    }

    pub fn has_stdout(&self) -> bool {
        self.streams[Stream::Stdout as usize].bytes > 0
    }

    /// For output that goes to a file, which ends with `file_end`. If the output begins so, that part is left out.
    pub fn measure(&mut self, file_end: Fingerprint) -> io::Result<()> {
        let mut parts =
            Split { first_bytes: file_end.bytes, first: Fingerprint::default(), rest: io::sink() };
        let (waiting, tag) = (&mut self.streams[Stream::Stdout as usize].waiting, self.tag.as_deref());
        if file_end.bytes > 0 {
            waiting.rewind().and_then(|()| copy_tagged(&mut *waiting, tag, &mut parts))?;
        }
        self.already_printed = if parts.first == file_end { file_end.bytes } else { 0 };
        waiting.rewind().and_then(|()| copy_tagged(waiting, tag, &mut self.fingerprint)).map(drop)
    }

    pub fn pass_on_all(&mut self) {
        if self.streams.iter().any(|stream| stream.bytes > 0) {
            self.pass_on(&[Stream::Stdout, Stream::Stderr]);
        }
    }

    /// Holds standard output throughout, so that no other job's lines come in between.
    fn pass_on(&mut self, streams: &[Stream]) {
        // The supervisor needs the bar, so it is never held while a pipe waits for its reader.
        let (bar, has_bar) = (&self.bar, !self.bar.is_hidden());
        let is_on_screen = has_bar && io::stdout().is_terminal();
        let mut print = || {
            let mut stdout =
                Split { first_bytes: self.already_printed, first: io::sink(), rest: io::stdout().lock() };
            for &stream in streams {
                let (waiting, tag) = (&mut self.streams[stream as usize].waiting, self.tag.as_deref());
                if stream == Stream::Stderr {
                    let mut print = || drain(waiting, tag, Stderr::lock());
                    if has_bar && !is_on_screen { bar.suspend(print) } else { print() }?;
                } else if let Some(last) = drain(waiting, tag, &mut stdout)? {
                    LINE_IS_OPEN.store(last != b'\n', Relaxed);
                }
            }
            Ok(())
        };
        PRINTING.fetch_add(1, Relaxed);
        let printed = if is_on_screen { bar.suspend(print) } else { print() };
        PRINTING.fetch_sub(1, Relaxed);
        self.unwritable = self.unwritable.take().or(printed.err());
    }

    pub fn kept(&self, stream: Stream) -> Kept {
        let Captured { kept, bytes, .. } = &self.streams[stream as usize];
        Kept::new(last(kept, self.kept_bytes), *bytes)
    }

    pub fn stderr_tail(&self) -> String {
        let text =
            String::from_utf8_lossy(last(&self.streams[Stream::Stderr as usize].kept, ERROR_TAIL_BYTES));
        // Replacement characters can make it longer again.
        text[text.ceil_char_boundary(text.len().saturating_sub(ERROR_TAIL_BYTES))..].trim().to_owned()
    }
}

fn last(bytes: &[u8], count: usize) -> &[u8] {
    &bytes[bytes.len().saturating_sub(count)..]
}

/// Prints what the log has kept of a command's standard output.
pub fn print_kept(stdout: &[u8], tag: Option<&str>) -> Result<()> {
    PRINTING.fetch_add(1, Relaxed);
    let printed = copy_tagged(stdout, tag, io::stdout().lock());
    PRINTING.fetch_sub(1, Relaxed);
    if let Some(last) = printed.map_err(CommandError::unwritable)? {
        LINE_IS_OPEN.store(last != b'\n', Relaxed);
    }
    Ok(())
}

/// Sends the first bytes to one writer, and the rest to another.
struct Split<A, B> {
    first_bytes: u64,
    first: A,
    rest: B,
}

impl<A: Write, B: Write> Write for Split<A, B> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.first_bytes == 0 {
            return self.rest.write(bytes);
        }
        let len = self.first.write(&bytes[..self.first_bytes.min(bytes.len() as u64) as usize])?;
        self.first_bytes -= len as u64;
        Ok(len)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.rest.flush()
    }
}

/// Moves all of `waiting` to `out`, and returns the last byte that it wrote.
fn drain(waiting: &mut SpooledTempFile, tag: Option<&str>, out: impl Write) -> io::Result<Option<u8>> {
    let mut all = std::mem::replace(waiting, SpooledTempFile::new(MAX_MEMORY_BYTES));
    all.rewind()?;
    copy_tagged(all, tag, out)
}

/// Begins each line with `tag`, and returns the last byte that it wrote.
pub fn copy_tagged(all: impl Read, tag: Option<&str>, out: impl Write) -> io::Result<Option<u8>> {
    let (mut all, mut out, mut last) = (BufReader::new(all), BufWriter::new(out), None);
    while let chunk @ [_, ..] = all.fill_buf()? {
        for piece in chunk.split_inclusive(|&byte| tag.is_some() && byte == b'\n') {
            if matches!(last, None | Some(b'\n')) {
                out.write_all(tag.unwrap_or_default().as_bytes())?;
            }
            out.write_all(piece)?;
            last = piece.last().copied();
        }
        let len = chunk.len();
        all.consume(len);
    }
    // The next tag must begin a line.
    if tag.is_some() && last.is_some_and(|byte| byte != b'\n') {
        out.write_all(b"\n")?;
        last = Some(b'\n');
    }
    out.flush().map(|()| last)
}
