//! Reading the placeholders in a word. They mean what they do in GNU parallel.

use std::num::NonZeroIsize;

#[derive(Clone)]
pub enum Piece {
    Text(Vec<u8>),
    /// `{#}`
    Number,
    /// `{%}`
    Slot,
    Value(Selector, Part),
}

#[derive(Clone)]
pub enum Selector {
    All,
    /// From 1, or from -1 at the end.
    Position(NonZeroIsize),
    Name(String),
}

/// Of a path.
#[derive(Clone, Copy)]
pub enum Part {
    Whole,
    WithoutExtension,
    FileName,
    Directory,
    Stem,
}

/// Which placeholders a command has, where all other braces are text.
#[derive(Clone, Copy)]
pub struct Syntax<'a> {
    /// What stands for the whole input.
    pub token: Option<&'a str>,
    /// Whether `{.}`, `{#}` and the like count too.
    pub has_others: bool,
    pub has_names: bool,
}

impl Syntax<'_> {
    pub const USUAL_TOKEN: &'static str = "{}";

    /// The placeholder that `text` begins with, and its length.
    pub fn recognise(self, text: &[u8]) -> Result<Option<(Piece, usize)>, String> {
        if let Some(token) = self.token.filter(|token| text.starts_with(token.as_bytes())) {
            return Ok(Some((Piece::Value(Selector::All, Part::Whole), token.len())));
        }
        let body = text
            .strip_prefix(b"{")
            .filter(|_| self.has_others)
            .and_then(|rest| Some(&rest[..memchr::memchr(b'}', rest)?]));
        let Some(body) = body.and_then(|body| str::from_utf8(body).ok()) else { return Ok(None) };
        if body.starts_with('=') && memchr::memmem::find(text, b"=}").is_some() {
            return Err(
                "GNU parallel's {= =} runs Perl; with --shell, write `x={}; ... \"${x%.txt}\"` or the like"
                    .to_owned(),
            );
        }
        let is_name = |name: &str| {
            name.starts_with(char::is_alphabetic)
                && name.chars().all(|c| c.is_alphanumeric() || " _-".contains(c))
        };
        let piece = placeholder(body);
        let counts = match &piece {
            Piece::Value(Selector::All, Part::Whole) => false,
            Piece::Value(Selector::Position(_), _) => self.token == Some(Self::USUAL_TOKEN),
            Piece::Value(Selector::Name(name), _) => self.has_names && is_name(name),
            _ => true,
        };
        Ok(counts.then_some((piece, body.len() + 2)))
    }

    pub fn parse(self, mut word: &[u8]) -> Result<Vec<Piece>, String> {
        let mut pieces = Vec::new();
        while let Some(&byte) = word.first() {
            let (piece, len) = self.recognise(word)?.unwrap_or((Piece::Text(vec![byte]), 1));
            append(&mut pieces, piece);
            word = &word[len..];
        }
        Ok(pieces)
    }
}

/// Joins text to the text before it.
pub fn append(pieces: &mut Vec<Piece>, piece: Piece) {
    match (pieces.last_mut(), piece) {
        (Some(Piece::Text(text)), Piece::Text(more)) => text.extend(more),
        (_, piece) => pieces.push(piece),
    }
}

/// Here each brace counts, so `{{` and `}}` stand for single ones.
pub fn parse(mut word: &[u8]) -> Result<Vec<Piece>, String> {
    let mut pieces = Vec::new();
    while !word.is_empty() {
        let (piece, len) = match word {
            [brace @ (b'{' | b'}'), next, ..] if next == brace => (Piece::Text(vec![*brace]), 2),
            [b'{', rest @ ..] => {
                let end = memchr::memchr(b'}', rest).ok_or("a { is never closed; write {{ for a brace")?;
                (placeholder(&String::from_utf8_lossy(&rest[..end])), end + 2)
            }
            _ => {
                let len = memchr::memchr2(b'{', b'}', &word[1..]).map_or(word.len(), |brace| brace + 1);
                (Piece::Text(word[..len].to_vec()), len)
            }
        };
        pieces.push(piece);
        word = &word[len..];
    }
    Ok(pieces)
}

fn placeholder(body: &str) -> Piece {
    let parts = [Part::Stem, Part::Directory, Part::FileName, Part::WithoutExtension];
    let with_suffix = parts.into_iter().find_map(|part| Some((body.strip_suffix(part.suffix())?, part)));
    match with_suffix.unwrap_or((body, Part::Whole)) {
        ("#", Part::Whole) => Piece::Number,
        ("%", Part::Whole) => Piece::Slot,
        ("", part) => Piece::Value(Selector::All, part),
        (name, part) => Piece::Value(
            name.parse().map_or_else(|_| Selector::Name(name.to_owned()), Selector::Position),
            part,
        ),
    }
}

impl Part {
    pub fn suffix(self) -> &'static str {
        match self {
            Self::Whole => "",
            Self::WithoutExtension => ".",
            Self::FileName => "/",
            Self::Directory => "//",
            Self::Stem => "/.",
        }
    }

    /// `std::path` would differ from GNU parallel on `.profile`, `dir/` and `a/.`.
    pub fn of(self, path: &[u8]) -> &[u8] {
        match self {
            Self::Whole => path,
            Self::FileName => memchr::memrchr(b'/', path).map_or(path, |slash| &path[slash + 1..]),
            Self::WithoutExtension => memchr::memrchr2(b'.', b'/', path)
                .filter(|&at| path[at] == b'.')
                .map_or(path, |dot| &path[..dot]),
            Self::Stem => Self::WithoutExtension.of(Self::FileName.of(path)),
            Self::Directory => {
                let path = without_end_slashes(path);
                memchr::memrchr(b'/', path).map_or(b".", |slash| without_end_slashes(&path[..=slash]))
            }
        }
    }
}

/// The root keeps its own.
fn without_end_slashes(path: &[u8]) -> &[u8] {
    &path[..path.iter().rposition(|&byte| byte != b'/').map_or(path.len().min(1), |last| last + 1)]
}
