//! A queue of `run` belongs to one command, which its description names.

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::os::unix::ffi::OsStrExt;

use siphasher::sip128::SipHasher;
use sledq::{Store, UntypedQueue};

use crate::exit::{CommandError, Result};

const PREFIX: &str = "sledq run ";
/// Well within the limit on a description, even with escapes.
const MAX_SHOWN_BYTES: usize = 500;

/// It holds all that gives an input its meaning. This is a stored format.
pub fn describe(words: &[OsString], input_kind: &str, max_args: NonZeroUsize) -> String {
    let quoted = words.iter().map(|word| match word.to_str() {
        Some(text)
            if !text.is_empty()
                && text.chars().all(|c| c.is_alphanumeric() || "{}#%+,-./:=@_".contains(c)) =>
        {
            text.to_owned()
        }
        Some(text) => serde_json::Value::from(text).to_string(),
        None => format!("b\"{}\"", word.as_bytes().escape_ascii()),
    });
    let max_args = if max_args.get() > 1 { format!("-n {max_args} ") } else { String::new() };
    let whole = format!("{PREFIX}{input_kind}{max_args}-- {}", Vec::from_iter(quoted).join(" "));
    if whole.len() <= MAX_SHOWN_BYTES {
        return whole;
    }
    format!("{}… ({})", &whole[..whole.floor_char_boundary(MAX_SHOWN_BYTES)], digest(whole.as_bytes()))
}

pub fn digest(bytes: &[u8]) -> String {
    format!("{:032x}", SipHasher::new().hash(bytes).as_u128())
}

pub fn is_of_run(queue: &UntypedQueue) -> Result<bool> {
    Ok(queue.settings()?.description().starts_with(PREFIX))
}

/// Returns the queue if it exists.
pub fn check(store: &Store, name: &str, description: &str, may_change: bool) -> Result<Option<UntypedQueue>> {
    let queue = match store.existing_untyped_queue(name) {
        Err(sledq::Error::NoSuchQueue { .. }) => return Ok(None),
        queue => queue?,
    };
    if !is_of_run(&queue)? {
        return Err(CommandError::new(format!(
            "queue {name:?} was not made by `sledq run`; name another with --queue, or use `sledq work`"
        )));
    }
    let settings = queue.settings()?;
    if settings.description() != description && !may_change {
        return Err(CommandError::new(format!(
            "queue {name:?} belongs to another command: {}; give this one its own with --queue NAME, add --new-command \
             to use it for the inputs that are left, or start afresh after `sledq drop`",
            settings.description()
        )));
    }
    Ok(Some(queue))
}
