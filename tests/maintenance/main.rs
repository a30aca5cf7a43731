//! Backup, export, import, verify, compact and repair, and stores that earlier releases wrote.

mod backup;
#[path = "../support/buffer_sample.rs"]
mod buffer_sample;
mod compact;
mod defaults;
mod export;
mod flows;
mod format;
mod kept_journals;
mod later_releases;
mod repair;
mod sample;
