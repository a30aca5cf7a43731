//! Finding the placeholders of a shell's command line, and how the shell will read each.

use std::os::unix::ffi::OsStrExt;

use super::placeholder::{Piece, Syntax, append};
use super::shell::{is_known_shell, may_evaluate_values, takes_code_next};

/// The quotes around a placeholder.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Quoting {
    None,
    Single,
    Double,
}

#[derive(Clone, Copy)]
pub enum Place {
    /// Any input stays text here, unless the line goes on to evaluate it.
    Text {
        quoting: Quoting,
        is_in_backticks: bool,
        may_be_evaluated: bool,
    },
    /// The shell or another program reads code here, or by rules that this does not follow. Only a plain word stays text.
    Code,
    Arithmetic,
    /// The input is meant as a command line.
    CommandLine,
}

/// A word of the line, or what lies between two.
#[derive(Default)]
pub struct Segment {
    pub pieces: Vec<Piece>,
    /// One for each [`Piece::Value`].
    pub places: Vec<Place>,
    /// It opens or closes a quote or a substitution that another segment closes or opens.
    pub is_unbalanced: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Within {
    /// `$(` or `(`
    Parentheses,
    Backticks,
    Single,
    Double,
    /// `$'`
    Escapes,
    /// `${`
    Parameter,
    /// `$((`, `((` or `$[`, by the bracket that closes it.
    Arithmetic(u8),
}

/// The simple command that is being read, without its quotes.
#[derive(Default)]
struct Command {
    words: Vec<Vec<u8>>,
    word: Option<Vec<u8>>,
}

struct Lexer<'a> {
    line: &'a [u8],
    may_evaluate: bool,
    at: usize,
    /// What is open, each with the command around it if it holds commands of its own.
    open: Vec<(Within, Option<Command>)>,
    command: Command,
    /// The last is being read, and began with `depth` things open.
    segments: Vec<Segment>,
    depth: usize,
    has_here_document: bool,
    is_in_test: bool,
    /// From here on, the shell may read the line otherwise than this does.
    is_unsure: bool,
}

pub fn split(line: &[u8], syntax: Syntax) -> Result<Vec<Segment>, String> {
    let mut lexer = Lexer {
        line,
        may_evaluate: may_evaluate_values(line),
        at: 0,
        open: Vec::new(),
        command: Command::default(),
        segments: vec![Segment::default()],
        depth: 0,
        has_here_document: false,
        is_in_test: false,
        is_unsure: false,
    };
    while lexer.at < line.len() {
        match syntax.recognise(&line[lexer.at..])? {
            Some((piece, len)) => lexer.add_placeholder(piece, len),
            None => lexer.step(syntax)?,
        }
    }
    if !lexer.open.is_empty() && !lexer.is_unsure {
        return Err("a quote or a bracket of the command line is never closed; close it".to_owned());
    }
    lexer.end_segment();
    Ok(lexer.segments)
}

impl Lexer<'_> {
    fn within(&self) -> Option<Within> {
        self.open.last().map(|(within, _)| *within)
    }

    fn is_anywhere_within(&self, test: impl Fn(Within) -> bool) -> bool {
        self.open.iter().any(|(within, _)| test(*within))
    }

    fn add(&mut self, piece: Piece, place: Option<Place>) {
        if let Some(segment) = self.segments.last_mut() {
            append(&mut segment.pieces, piece);
            segment.places.extend(place);
        }
    }

    fn add_placeholder(&mut self, piece: Piece, len: usize) {
        let place = matches!(piece, Piece::Value(..)).then(|| self.place());
        self.add(piece, place);
        self.command.word.get_or_insert_default().push(b'_');
        self.at += len;
    }

    fn place(&self) -> Place {
        let takes_code = |command: &Command| {
            takes_code_next(&Vec::from_iter(
                command.words.iter().map(|word| std::ffi::OsStr::from_bytes(word)),
            ))
        };
        let word = self.command.word.as_deref().unwrap_or_default();
        let is_subscript = word.first().is_some_and(u8::is_ascii_alphabetic)
            && word.ends_with(b"[")
            && self.within() != Some(Within::Double);
        // bash expands the word after `>&` twice, and evaluates the operands of a comparison of numbers.
        let compares_numbers = || {
            ["eq", "ne", "lt", "le", "gt", "ge"]
                .iter()
                .any(|name| memchr::memmem::find(self.line, format!(" -{name} ").as_bytes()).is_some())
        };
        let follows_duplication = self.line[..self.at]
            .trim_ascii_end()
            .strip_suffix(b"\"")
            .unwrap_or(self.line[..self.at].trim_ascii_end())
            .trim_ascii_end()
            .ends_with(b">&");
        let is_script_of_here_string = memchr::memmem::find(&self.line[..self.at], b"<<<").is_some()
            && self.command.words.iter().any(|word| is_known_shell(std::ffi::OsStr::from_bytes(word)));
        if self.is_anywhere_within(|within| matches!(within, Within::Arithmetic(_))) {
            return Place::Arithmetic;
        } else if self.is_unsure
            || is_subscript
            || is_script_of_here_string
            || follows_duplication
            || self.is_in_test && compares_numbers()
            || self.is_anywhere_within(|within| matches!(within, Within::Escapes | Within::Parameter))
            || self.open.iter().flat_map(|(_, outer)| outer).chain([&self.command]).any(takes_code)
        {
            return Place::Code;
        }
        let quoting = match self.within() {
            Some(Within::Single) => Quoting::Single,
            Some(Within::Double) => Quoting::Double,
            _ => Quoting::None,
        };
        Place::Text {
            quoting,
            is_in_backticks: self.is_anywhere_within(|within| within == Within::Backticks),
            may_be_evaluated: self.may_evaluate,
        }
    }

    /// Reads what comes next, which is no placeholder.
    fn step(&mut self, syntax: Syntax) -> Result<(), String> {
        let (rest, within) = (&self.line[self.at..], self.within());
        let is_bare = matches!(within, None | Some(Within::Parentheses | Within::Backticks));
        // Backticks end at the next one whatever is open, and their backslashes are read twice.
        if self.is_anywhere_within(|within| within == Within::Backticks) {
            self.is_unsure |= rest[0] == b'\\' || rest[0] == b'`' && within != Some(Within::Backticks);
        }
        match (within, rest) {
            (Some(Within::Single | Within::Escapes), [b'\'', ..]) | (Some(Within::Double), [b'"', ..]) => {
                self.close()
            }
            (Some(Within::Single), _) => self.take_text(1),
            // Between double quotes such a backslash is text, and must not escape what is put there.
            (Some(Within::Double), [b'\\', after @ ..]) if syntax.recognise(after)?.is_some() => {
                self.add(Piece::Text(b"\\".into()), None);
                self.take_text(1);
            }
            (_, [b'\\', b'\n', ..]) => self.take(2),
            (_, [b'\\', _, ..]) => {
                self.take(1);
                self.take_text(1);
            }
            (Some(Within::Escapes), _) => self.take_text(1),
            (Some(Within::Backticks), [b'`', ..])
            | (Some(Within::Parentheses), [b')', ..])
            | (Some(Within::Parameter), [b'}', ..]) => self.close(),
            (Some(Within::Arithmetic(end)), [byte, ..]) if *byte == end => self.close(),
            (Some(Within::Arithmetic(_)), [b'(', ..]) => self.begin(Within::Arithmetic(b')'), 1),
            (Some(Within::Arithmetic(_)), [b'[', ..]) => self.begin(Within::Arithmetic(b']'), 1),
            (_, [b'`', ..]) => self.begin(Within::Backticks, 1),
            (_, [b'$', b'(', b'(', ..]) => self.begin(Within::Arithmetic(b')'), 2),
            (_, [b'$', b'[', ..]) => self.begin(Within::Arithmetic(b']'), 2),
            (_, [b'$', b'(', ..]) => self.begin(Within::Parentheses, 2),
            (_, [b'$', b'{', ..]) => self.begin(Within::Parameter, 2),
            (_, [b'$', b'$', ..]) => self.take_text(2),
            // What is put there would become part of an expansion.
            (_, [b'$', after @ ..]) if syntax.recognise(after)?.is_some() => {
                self.add(Piece::Text(b"\\".into()), None);
                self.take_text(1);
            }
            (Some(Within::Double), _) => self.take_text(1),
            (_, [b'$', b'\'', ..]) => self.begin(Within::Escapes, 2),
            (_, [b'\'', ..]) => {
                // Within `"${...}"`, shells differ on whether this is a quote.
                self.is_unsure |= !is_bare;
                self.begin(Within::Single, 1);
            }
            (_, [b'"', ..]) => self.begin(Within::Double, 1),
            _ if is_bare => self.step_between_quotes(rest),
            _ => self.take_text(1),
        }
        Ok(())
    }

    fn step_between_quotes(&mut self, rest: &[u8]) {
        match rest {
            [b'#', ..] if self.command.word.is_none() => {
                self.take(memchr::memchr(b'\n', rest).unwrap_or(rest.len()))
            }
            [b'(', b'(', ..] => self.begin(Within::Arithmetic(b')'), 1),
            [b'(', ..] => self.begin(Within::Parentheses, 1),
            [b'<', b'<', b'<', ..] => self.separate(3),
            [b'<', b'<', ..] => {
                self.has_here_document = true;
                self.separate(2);
            }
            [b'<' | b'>', b'&', ..] => self.separate(2),
            [b' ' | b'\t' | b'<' | b'>', ..] => self.separate(1),
            [byte @ (b';' | b'&' | b'|' | b')' | b'\n'), ..] => {
                self.is_unsure |= self.has_here_document && *byte == b'\n';
                self.separate(1);
                self.command.words.clear();
            }
            _ => self.take_text(1),
        }
    }

    fn take(&mut self, len: usize) {
        self.add(Piece::Text(self.line[self.at..][..len].to_vec()), None);
        self.at += len;
    }

    fn take_text(&mut self, len: usize) {
        self.command.word.get_or_insert_default().extend(&self.line[self.at..][..len]);
        self.take(len);
    }

    fn begin(&mut self, within: Within, len: usize) {
        self.command.word.get_or_insert_default();
        self.take(len);
        let has_commands = matches!(within, Within::Parentheses | Within::Backticks);
        if has_commands {
            self.end_segment();
        }
        let outer = has_commands.then(|| std::mem::take(&mut self.command));
        self.open.push((within, outer));
        if has_commands {
            // A word within is a word of its own, and the one around it is split.
            self.segments.iter_mut().rev().nth(1).into_iter().for_each(|before| before.is_unbalanced = true);
            self.depth = self.open.len();
        }
    }

    fn close(&mut self) {
        if matches!(self.open.last(), Some((_, Some(_)))) {
            self.end_segment();
            self.segments.last_mut().into_iter().for_each(|after| after.is_unbalanced = true);
        }
        if let Some((_, Some(outer))) = self.open.pop() {
            self.command = outer;
        }
        self.take(1);
    }

    /// Ends a word, and takes what separates it from the next.
    fn separate(&mut self, len: usize) {
        if let Some(word) = self.command.word.take() {
            // A pattern of `case` closes a parenthesis that it has not opened.
            self.is_unsure |= word == b"case" && !self.open.is_empty();
            self.is_in_test = word == b"[[" || self.is_in_test && word != b"]]";
            self.command.words.push(word);
        }
        self.end_segment();
        self.take(len);
        self.end_segment();
    }

    fn end_segment(&mut self) {
        let depth = std::mem::replace(&mut self.depth, self.open.len());
        self.segments.last_mut().into_iter().for_each(|last| last.is_unbalanced |= depth != self.open.len());
        self.segments.push(Segment::default());
    }
}
