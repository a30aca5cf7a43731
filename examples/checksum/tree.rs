//! The files to hash, by their paths below the directory. Unlike a `PathBuf`, an `OsString` can be stored even if it is not UTF-8.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use sledq::State;
use walkdir::{DirEntry, WalkDir};

use crate::digest::{self, Digest};
use crate::support::{self, Result, note};

/// An error that begins so names its file.
pub const UNREADABLE: &str = "cannot read";

pub struct Tree {
    dir: PathBuf,
    /// The state's place below the directory, if it is there. It changes while we hash.
    state: Option<PathBuf>,
    /// A state that an earlier release began has its digests in the queue `files`.
    stored: HashMap<OsString, Digest>,
    is_incomplete: AtomicBool,
}

impl Tree {
    /// Fails if `state` is that of another directory or program.
    pub fn open(dir: &Path, state: &Path) -> Result<Self> {
        let (root, mut stored) = (resolve_directory(dir)?, HashMap::new());
        let store = support::open_state(state, "checksum", root.as_os_str())?;
        if store.queue_names()?.iter().any(|name| name == "files") {
            for job in store.queue::<OsString>("files")?.jobs(State::Completed) {
                let job = job?;
                stored.extend(Some(job.payload()?).zip(job.result()?));
            }
        }
        store.close()?;
        let state = resolve_directory(state)?.strip_prefix(root).ok().map(|below| dir.join(below));
        Ok(Self { dir: dir.to_owned(), state, stored, is_incomplete: AtomicBool::new(false) })
    }

    /// The regular ones.
    pub fn files(&self) -> impl Iterator<Item = OsString> {
        let entries = WalkDir::new(&self.dir)
            .into_iter()
            .filter_entry(|entry| Some(entry.path()) != self.state.as_deref());
        let readable = |entry: walkdir::Result<DirEntry>| {
            let unreadable = |error: walkdir::Error| {
                let cause = error.io_error().map_or(error.to_string(), ToString::to_string);
                self.complain(format_args!("{UNREADABLE} {:?}: {cause}", error.path().unwrap_or(&self.dir)))
            };
            entry.map_err(unreadable).ok()
        };
        let files = entries.filter_map(readable).filter(|entry| entry.file_type().is_file());
        files.filter_map(|file| Some(file.path().strip_prefix(&self.dir).ok()?.into()))
    }

    pub fn digest(&self, file: &OsStr) -> std::result::Result<Digest, String> {
        let path = self.dir.join(file);
        let digest = self.stored.get(file).map_or_else(|| digest::of_file(&path), |digest| Ok(*digest));
        digest.map_err(|cause| format!("{UNREADABLE} {path:?}: {cause}"))
    }

    pub fn complain(&self, problem: impl Display) {
        self.is_incomplete.store(true, Relaxed);
        note(format_args!("checksum: {problem}"));
    }

    pub fn exit_code(&self) -> ExitCode {
        if self.is_incomplete.load(Relaxed) { ExitCode::FAILURE } else { ExitCode::SUCCESS }
    }
}

fn resolve_directory(path: &Path) -> Result<PathBuf> {
    match path.canonicalize() {
        Ok(resolved) if resolved.is_dir() => Ok(resolved),
        Ok(_) => Err(format!("{path:?} is not a directory; name the one that holds it").into()),
        Err(error) => Err(format!("cannot open {path:?}: {error}; check the path").into()),
    }
}
