use clap::Args;
use indicatif::HumanBytes;
use serde_json::json;

use crate::args::StoreArgs;
use crate::exit::Result;
use crate::output::conclude;

/// Give back the disk space of removed jobs
#[derive(Args)]
#[command(after_help = "Example:\n  sledq compact jobs")]
pub struct Compact {
    #[command(flatten)]
    store: StoreArgs,
    /// Print the summary as an object
    #[arg(long)]
    json: bool,
}

impl Compact {
    pub fn run(self) -> Result {
        let (before, after) = self
            .store
            .with(|store| Ok((store.disk_bytes()?, store.compact().and_then(|()| store.disk_bytes())?)))?;
        conclude(
            self.json,
            &json!({ "bytes_before": before, "bytes_after": after }),
            format_args!("compacted from {} to {}", HumanBytes(before), HumanBytes(after)),
        )
    }
}
