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

/// `{{` and `}}` stand for single braces.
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
