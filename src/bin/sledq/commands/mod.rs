//! One file a command.

mod backup;
mod batch;
mod by_id;
mod cancel;
mod compact;
mod completions;
mod export;
mod import;
mod list;
mod pause;
mod pop;
mod purge;
mod push;
mod repair;
mod retry;
mod schedule;
mod serve;
mod show;
mod stats;
mod verify;
mod work;

use clap::Subcommand;

use crate::exit::Result;

#[derive(Subcommand)]
pub enum Command {
    Push(push::Push),
    Pop(pop::Pop),
    Work(work::Work),
    Stats(stats::Stats),
    List(list::List),
    Show(show::Show),
    Retry(retry::Retry),
    Cancel(cancel::Cancel),
    Purge(purge::Purge),
    /// Hand out no job until the queue is resumed
    #[command(after_help = "Example:\n  sledq pause jobs mail")]
    Pause(pause::Switch),
    /// End a pause
    #[command(after_help = "Example:\n  sledq resume jobs mail")]
    Resume(pause::Switch),
    #[command(subcommand)]
    Schedule(schedule::Schedule),
    #[command(subcommand)]
    Batch(batch::Batch),
    Serve(serve::Serve),
    Export(export::Export),
    Import(import::Import),
    Verify(verify::Verify),
    Repair(repair::Repair),
    Compact(compact::Compact),
    Backup(backup::Backup),
    Completions(completions::Completions),
}

impl Command {
    pub fn run(self) -> Result {
        match self {
            Self::Push(push) => push.run(),
            Self::Pop(pop) => pop.run(),
            Self::Work(work) => work.run(),
            Self::Stats(stats) => stats.run(),
            Self::List(list) => list.run(),
            Self::Show(show) => show.run(),
            Self::Retry(retry) => retry.run(),
            Self::Cancel(cancel) => cancel.run(),
            Self::Purge(purge) => purge.run(),
            Self::Pause(switch) => switch.set_paused(true),
            Self::Resume(switch) => switch.set_paused(false),
            Self::Schedule(schedule) => schedule.run(),
            Self::Batch(batch) => batch.run(),
            Self::Serve(serve) => serve.run(),
            Self::Export(export) => export.run(),
            Self::Import(import) => import.run(),
            Self::Verify(verify) => verify.run(),
            Self::Repair(repair) => repair.run(),
            Self::Compact(compact) => compact.run(),
            Self::Backup(backup) => backup.run(),
            Self::Completions(completions) => completions.run(),
        }
    }
}
