//! Finding a store's owner, or becoming it.

use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::connection::Connection;
use super::owner::Owner;
use super::presence::{Part, Presence};
use crate::maintenance::needs_upgrade;
use crate::model::{Error, OpenMode, Result, Sharing, StoreConfig};

pub enum Found {
    Here(Term),
    There(Box<Connection>),
}

/// This process's time as the owner.
pub struct Term {
    pub owner: Owner,
    /// Another process has asked for the store.
    pub is_over: Arc<AtomicBool>,
    /// It works on a copy, and must leave nothing in the store's directory.
    pub is_scratch: bool,
    /// Dropped after the owner, so that an heir waits until the store is free.
    _as_guest: Option<Presence>,
}

/// Tries once. `on_step_down` is called when a term is over.
pub fn find(
    path: &Path,
    config: &StoreConfig,
    on_step_down: impl Fn() + Send + Sync + 'static,
) -> Result<Found> {
    let unreachable = match (config.sharing() != Sharing::Always).then(|| Connection::to_owner(path, None)) {
        Some(Ok(connection)) => return Ok(Found::There(Box::new(connection))),
        Some(Err(error))
            if config.sharing() == Sharing::Never || !matches!(error, Error::Unreachable { .. }) =>
        {
            return Err(error);
        }
        failed => failed.and_then(Result::err),
    };
    // Where the file cannot be made there is no store yet, or one that cannot be written or has no room.
    let as_guest = || {
        (config.sharing() == Sharing::AsGuest && path.join("sledq.manifest").exists())
            .then(|| Part::Guest.take(path).ok())
            .flatten()
    };
    let guest = as_guest();
    if let Some(unreachable) = unreachable.as_ref().filter(|_| Part::Heir.is_taken(path)) {
        return Err(unreachable.clone());
    }
    let (owner, is_scratch) = match (open(path, config), unreachable) {
        // If the owner has a socket, what is wrong with that says more.
        (Err(Error::Locked { .. }), Some(unreachable)) if path.join(super::address::SOCKET).exists() => {
            return Err(unreachable);
        }
        (opened, _) => opened?,
    };
    let term = Term {
        owner,
        is_over: Arc::default(),
        is_scratch,
        _as_guest: if is_scratch { None } else { guest.or_else(as_guest) },
    };
    if !is_scratch && (config.sharing() != Sharing::Always || config.control_socket) {
        let (is_over, is_guest, local) =
            (term.is_over.clone(), config.sharing() == Sharing::AsGuest, term.owner.backend().clone());
        let listening = term.owner.listen(move || {
            // The next owner would find half of an import. It asks again.
            if is_guest && local.engine().in_memory(|_, state| state.is_importing) == Some(false) {
                is_over.store(true, Relaxed);
                on_step_down();
            }
        });
        match listening {
            // A disk that is full, or cannot hold a socket, must not keep a queue from draining.
            Err(error) if is_guest => error.report("going on without a control socket"),
            listening => listening?,
        }
    }
    Ok(Found::Here(term))
}

/// Also says whether that took a copy.
fn open(path: &Path, config: &StoreConfig) -> Result<(Owner, bool)> {
    let scratch = || {
        let mut config = config.clone();
        config.storage.mode = OpenMode::Scratch;
        Owner::open(path, &config).map(|owner| (owner, true))
    };
    // An upgrade would lock out the program that owns the store, if that is still the old release.
    if config.read_only && needs_upgrade(path) {
        return scratch();
    }
    match Owner::open(path, config) {
        Err(Error::Io { cause, .. })
            if config.read_only
                && matches!(cause.kind(), ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem) =>
        {
            scratch()
        }
        opened => opened.map(|owner| (owner, false)),
    }
}
