use std::path::PathBuf;

use clap::{Args, ValueHint};
use serde_json::json;

use crate::args::StoreArgs;
use crate::exit::{CommandError, Result};
use crate::output::conclude;

/// Write a consistent copy of a store, even while it is in use
#[derive(Args)]
#[command(after_help = "Example:\n  sledq backup jobs backups/monday")]
pub struct Backup {
    #[command(flatten)]
    store: StoreArgs,
    /// A path that is free, or an empty directory
    #[arg(value_hint = ValueHint::DirPath)]
    new: PathBuf,
    /// Print the summary as an object
    #[arg(long)]
    json: bool,
}

impl Backup {
    pub fn run(self) -> Result {
        let path = std::path::absolute(&self.new).map_err(|cause| {
            CommandError::new(format!("cannot resolve {:?}: {cause}; give an absolute path", self.new))
        })?;
        self.store.look(|store| Ok(store.backup(&self.new)?))?;
        conclude(self.json, &json!({ "path": path.to_string_lossy() }), format_args!("backed up to {path:?}"))
    }
}
