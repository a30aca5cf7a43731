//! `run --if-changed`: the state of the files that an input names.

use std::ffi::OsString;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;

use super::record::Record;
use crate::run_queue::digest;

/// The regular files among an input's values.
pub struct Files(Vec<Metadata>);

impl Files {
    pub fn named_by(values: &[OsString]) -> Self {
        Self(
            values.iter().filter_map(|path| std::fs::metadata(path).ok().filter(Metadata::is_file)).collect(),
        )
    }

    /// Of their sizes and times. It is a stored format.
    pub fn stamp(&self) -> String {
        let states =
            self.0.iter().map(|file| format!("{} {}.{};", file.len(), file.mtime(), file.mtime_nsec()));
        digest(String::from_iter(states).as_bytes())
    }

    /// A file that is gone has not changed, since a command such as gzip removes its own.
    pub fn differ_from(&self, stamp: &str) -> bool {
        !self.0.is_empty() && self.stamp() != stamp
    }

    /// A record has no stamp if its run lacked the flag. The time of its start must then do.
    pub fn have_changed_since(&self, record: &Record) -> bool {
        let is_newer =
            |file: &Metadata| file.modified().ok() >= humantime::parse_rfc3339(&record.started).ok();
        record.stamp.as_ref().map_or_else(|| self.0.iter().any(is_newer), |stamp| self.differ_from(stamp))
    }
}
