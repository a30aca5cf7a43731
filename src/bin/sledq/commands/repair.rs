use std::path::PathBuf;

use clap::{Args, ValueHint};

use crate::args::url_of;
use crate::exit::{CommandError, Result, Status};
use crate::output::{conclude, count, note};

/// Copy every sound record of a damaged store to a new one
#[derive(Args)]
#[command(after_help = "\
The damaged store is left untouched, and must not be in use. The exit code is 6 if damage
was found, since the copy may then lack jobs.

Example:
  sledq repair jobs jobs.new")]
pub struct Repair {
    /// The damaged store
    #[arg(value_hint = ValueHint::DirPath)]
    store: PathBuf,
    /// A path that is free, or an empty directory
    #[arg(value_hint = ValueHint::DirPath)]
    new: PathBuf,
    /// Print the report as an object
    #[arg(long)]
    json: bool,
}

impl Repair {
    pub fn run(self) -> Result {
        if url_of(&self.store).is_some() {
            return Err(CommandError::new(
                "repair works only on a local store; restore one on PostgreSQL from the server's backup",
            ));
        }
        let report = sledq::repair(&self.store, &self.new)?;
        let (jobs, queues) = (count(report.jobs, "job"), count(report.queues, "queue"));
        conclude(self.json, &report, format_args!("copied {jobs} in {queues} to {:?}", self.new))?;
        if report.lost_records > 0 || !report.problems.is_empty() {
            report.problems.iter().for_each(|problem| note(format_args!("damage: {problem}")));
            note(format_args!(
                "{} known to be lost; more jobs may be missing, and finished ones may come back and run again",
                count(report.lost_records, "record")
            ));
            return Ok(Status::Damaged);
        }
        Ok(Status::Done)
    }
}
