//! Splitting UTF-8 into lines, for an import and for the command's push, which compiles this file too.

use std::io::{self, BufRead};

/// What ends a line.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Separator {
    /// LF, CRLF or CR. Blank lines are passed over.
    LineBreak,
    /// Only empty names are passed over.
    #[allow(dead_code, reason = "only the command has a use for it")]
    Nul,
}

/// What [`Lines::read`] found.
pub enum Next<'a> {
    /// A line that is not blank.
    Line {
        /// From 1, with blank lines counted.
        number: u64,
        /// Without its separator.
        text: &'a str,
    },
    /// A name that ends with NUL and is not UTF-8, as a file's may be.
    #[allow(dead_code, reason = "only the command has a use for it")]
    Bytes { number: u64, bytes: &'a [u8] },
    /// All that has arrived was given out, so the next call may have to wait.
    WouldWait,
    /// There is no more input.
    End,
}

/// Why the [current line](Lines::number) was refused. Each caller words its own advice.
#[derive(Debug)]
pub enum BadLine {
    /// The input failed.
    Unreadable(io::Error),
    /// It is past the limit, and the rest of it was not read.
    TooLong,
    /// A NUL, where lines end with line breaks, means that the input is not what it was taken for.
    HoldsNul,
    /// It holds bytes that are not UTF-8.
    NotUtf8,
}

/// Unlike `BufRead::lines`, it bounds a line's length and says when it is about to block.
pub struct Lines<R> {
    input: R,
    separator: Separator,
    max_bytes: usize,
    line: Vec<u8>,
    position: Position,
    number: u64,
    after_carriage_return: bool,
    is_drained: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Position {
    Within,
    AtLineEnd,
    AtEndOfInput,
}

impl<R: BufRead> Lines<R> {
    /// Lines of at most `max_bytes`.
    pub fn new(input: R, separator: Separator, max_bytes: usize) -> Self {
        Self {
            input,
            separator,
            max_bytes,
            line: Vec::new(),
            position: Position::Within,
            number: 1,
            after_carriage_return: false,
            is_drained: false,
        }
    }

    /// Of the line being read, from 1.
    pub fn number(&self) -> u64 {
        self.number
    }

    /// The next line. After an error, stop reading.
    pub fn read(&mut self) -> Result<Next<'_>, BadLine> {
        loop {
            match self.position {
                Position::Within => {}
                Position::AtLineEnd => {
                    self.line.clear();
                    (self.position, self.number) = (Position::Within, self.number + 1);
                }
                Position::AtEndOfInput => return Ok(Next::End),
            }
            if std::mem::take(&mut self.is_drained) {
                return Ok(Next::WouldWait);
            }
            self.read_some()?;
            if self.position != Position::Within && !self.is_blank() {
                return match self.text() {
                    Err(BadLine::NotUtf8) if self.separator == Separator::Nul => {
                        Ok(Next::Bytes { number: self.number, bytes: self.content() })
                    }
                    text => Ok(Next::Line { number: self.number, text: text? }),
                };
            }
        }
    }

    /// Reads to the end of the line, or of what has arrived.
    fn read_some(&mut self) -> Result<(), BadLine> {
        let arrived = self.input.fill_buf().map_err(BadLine::Unreadable)?;
        let end = match self.separator {
            Separator::LineBreak => memchr::memchr2(b'\n', b'\r', arrived),
            Separator::Nul => memchr::memchr(0, arrived),
        };
        let ends_crlf = self.after_carriage_return && arrived.first() == Some(&b'\n');
        self.after_carriage_return = end.is_some_and(|end| arrived[end] == b'\r');
        self.line.extend_from_slice(&arrived[..end.unwrap_or(arrived.len())]);
        if arrived.is_empty() {
            self.position = Position::AtEndOfInput;
        } else if end.is_some() && !ends_crlf {
            self.position = Position::AtLineEnd;
        }
        let used = end.map_or(arrived.len(), |end| end + 1);
        self.is_drained = used == arrived.len();
        self.input.consume(used);
        if self.line.len() > self.max_bytes { Err(BadLine::TooLong) } else { Ok(()) }
    }

    /// Files that were joined have a byte-order mark at the start of each.
    fn content(&self) -> &[u8] {
        let may_have_mark = self.separator == Separator::LineBreak || self.number == 1;
        self.line.strip_prefix("\u{feff}".as_bytes()).filter(|_| may_have_mark).unwrap_or(&self.line)
    }

    fn is_blank(&self) -> bool {
        match self.separator {
            Separator::LineBreak => self.content().trim_ascii().is_empty(),
            Separator::Nul => self.content().is_empty(),
        }
    }

    fn text(&self) -> Result<&str, BadLine> {
        if memchr::memchr(0, &self.line).is_some() {
            return Err(BadLine::HoldsNul);
        }
        str::from_utf8(self.content()).map_err(|_| BadLine::NotUtf8)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_keep_their_numbers_however_the_input_arrives() {
        for size in 1..12 {
            let input = std::io::BufReader::with_capacity(size, "\u{feff}a\r\n\r\n b\rc\n \nd".as_bytes());
            let (mut lines, mut seen) = (Lines::new(input, Separator::LineBreak, 100), Vec::new());
            loop {
                match lines.read().unwrap() {
                    Next::Line { number, text } => seen.push(format!("{number}:{text}")),
                    Next::WouldWait | Next::Bytes { .. } => {}
                    Next::End => break,
                }
            }
            assert_eq!(seen, ["1:a", "3: b", "4:c", "6:d"]);
        }
    }
}
