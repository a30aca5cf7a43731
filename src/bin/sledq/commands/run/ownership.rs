//! A queue of `run` belongs to one command in one directory. Its description names them, each on a line.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use clap::Args;
use sledq::{Store, UntypedQueue};

use crate::exit::{CommandError, Result};
use crate::run_queue::{PREFIX, digest};

/// Well within the limit on a description, even with escapes.
const MAX_SHOWN_BYTES: usize = 500;
const DIRECTORY_MARK: &str = "\nin ";

/// All that gives an input its meaning. Its [description](Self::description) is a stored format.
pub struct Owner {
    command: String,
    directory: String,
}

/// What may differ from the queue's stored [`Owner`].
#[derive(Clone, Copy, Args)]
pub struct Changes {
    /// Go on with this queue although the command has changed
    #[arg(long)]
    new_command: bool,
    /// Go on with this queue in another directory, as after a move
    #[arg(long)]
    new_directory: bool,
}

impl Owner {
    pub fn here(words: &[OsString], flags: &str) -> Result<Self> {
        let directory = std::env::current_dir().map_err(|cause| {
            CommandError::new(format!(
                "cannot find the current directory: {cause}; change to one that exists"
            ))
        })?;
        Ok(Self { command: describe(words, flags), directory: shorten(quote(directory.as_os_str())) })
    }

    pub fn description(&self) -> String {
        format!("{}{DIRECTORY_MARK}{}", self.command, self.directory)
    }

    /// Returns the queue if it exists.
    pub fn check(&self, store: &Store, name: &str, allowed: Changes) -> Result<Option<UntypedQueue>> {
        let Some(queue) = find_queue(store, name)? else { return Ok(None) };
        let settings = queue.settings()?;
        // A queue that names no directory takes the one of its next run.
        let (command, directory) = settings
            .description()
            .split_once(DIRECTORY_MARK)
            .unwrap_or((settings.description(), &self.directory));
        if command != self.command && !allowed.new_command {
            return Err(CommandError::new(format!(
                "queue {name:?} belongs to another command: {command}; give this one its own with --queue NAME, add \
                 --new-command to use it for the inputs that are left, or start afresh after `sledq drop`"
            )));
        } else if directory != self.directory && !allowed.new_directory {
            return Err(CommandError::new(format!(
                "queue {name:?} belongs to the directory {directory}, and its inputs would name other files here; run it \
                 there, give this directory its own queue with --queue NAME, or add --new-directory if the files have moved here"
            )));
        }
        Ok(Some(queue))
    }
}

fn describe(words: &[OsString], flags: &str) -> String {
    let words = Vec::from_iter(words.iter().map(|word| quote(word)));
    shorten(format!("{PREFIX}{flags}-- {}", words.join(" ")))
}

/// The result has no line break.
fn quote(word: &OsStr) -> String {
    match word.to_str() {
        Some(text)
            if !text.is_empty()
                && text.chars().all(|c| c.is_alphanumeric() || "{}#%+,-./:=@_".contains(c)) =>
        {
            text.to_owned()
        }
        Some(text) => serde_json::Value::from(text).to_string(),
        None => format!("b\"{}\"", word.as_bytes().escape_ascii()),
    }
}

fn shorten(whole: String) -> String {
    if whole.len() <= MAX_SHOWN_BYTES {
        return whole;
    }
    format!("{}… ({})", &whole[..whole.floor_char_boundary(MAX_SHOWN_BYTES)], digest(whole.as_bytes()))
}

pub fn is_of_run(queue: &UntypedQueue) -> Result<bool> {
    Ok(queue.settings()?.description().starts_with(PREFIX))
}

/// Fails if the queue exists and is not one of `run`.
pub fn find_queue(store: &Store, name: &str) -> Result<Option<UntypedQueue>> {
    let queue = match store.existing_untyped_queue(name) {
        Err(sledq::Error::NoSuchQueue { .. }) => return Ok(None),
        queue => queue?,
    };
    if !is_of_run(&queue)? {
        return Err(CommandError::new(format!(
            "queue {name:?} was not made by `sledq run`; name another with --queue, or use `sledq work`"
        )));
    }
    Ok(Some(queue))
}
