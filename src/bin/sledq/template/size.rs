//! How many inputs fit within the system's limit on a command's arguments.

use super::placeholder::{Piece, Selector};
use super::{Context, Input, Spread, Template, script};

/// Each argument and variable also has a NUL and a pointer.
const BYTES_PER_WORD: usize = 1 + size_of::<usize>();
/// For numbers, the variables that a job gets, and what an interpreter or a wrapper script adds.
const SPARE_BYTES: usize = 16 << 10;
/// Linux allows no more, whatever the size of the stack.
const MAX_BYTES: usize = 6 << 20;

impl Template {
    /// The most that the [sizes](Self::size_of) of one command's inputs may add up to. There is no limit if it
    /// names inputs by position, since fewer would then mean something else.
    pub fn room_for_inputs(&self) -> usize {
        let mut used = SPARE_BYTES + self.words.len() * BYTES_PER_WORD;
        for piece in self.words.iter().flatten() {
            match piece {
                Piece::Value(Selector::Position(_), _) => return usize::MAX,
                Piece::Text(text) => used += text.len(),
                _ => {}
            }
        }
        if self.has_shell() {
            return script::MAX_BYTES.saturating_sub(used);
        }
        used += std::env::vars_os()
            .map(|(name, value)| name.len() + 1 + value.len() + BYTES_PER_WORD)
            .sum::<usize>();
        system_limit().saturating_sub(used)
    }

    /// The bytes that `input` adds to a command.
    pub fn size_of(&self, input: &Input) -> usize {
        let context = Context { inputs: std::slice::from_ref(input), number: 1, slot: 1 };
        let per_value = if self.has_shell() { script::BYTES_PER_VALUE } else { BYTES_PER_WORD };
        let is_value = |piece: &Piece| matches!(piece, Piece::Value(..));
        let pieces = self.words.iter().filter(|word| word.iter().any(is_value)).flatten();
        let repeated = pieces.filter(|piece| is_value(piece) || self.spread == Spread::Words);
        let values = repeated.flat_map(|piece| self.values(piece, &context, None).unwrap_or_default());
        values.map(|value| value.len() + per_value).sum()
    }
}

#[allow(unsafe_code, reason = "rustix does not offer this limit")]
fn system_limit() -> usize {
    // SAFETY: it only returns a number.
    let limit = unsafe { libc::sysconf(libc::_SC_ARG_MAX) };
    usize::try_from(limit).map_or(MAX_BYTES, |limit| limit.min(MAX_BYTES))
}
