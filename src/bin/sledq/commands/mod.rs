//! One file a command.

mod backup;
mod batch;
mod by_id;
mod cancel;
mod compact;
mod completions;
mod config;
mod drop_queue;
mod events;
mod export;
mod forget;
mod forward;
mod groups;
mod import;
mod list;
mod log;
mod man;
mod pause;
mod pop;
mod purge;
mod push;
mod reorder;
mod repair;
mod retry;
mod run;
mod schedule;
#[cfg(feature = "postgres")]
mod schema;
mod selection;
mod serve;
mod show;
mod stats;
mod verify;
mod wait;
mod web;
mod why;
mod work;

use clap::Subcommand;

pub use self::run::advice_for;
use crate::exit::Result;

#[derive(Subcommand)]
pub enum Command {
    Run(run::Run),
    Log(log::Log),
    Push(push::Push),
    Pop(pop::Pop),
    Work(work::Work),
    Stats(stats::Stats),
    Why(why::Why),
    Groups(groups::Groups),
    List(list::List),
    Show(show::Show),
    Retry(retry::Retry),
    Cancel(cancel::Cancel),
    Purge(purge::Purge),
    Drop(drop_queue::DropQueue),
    Reschedule(reorder::Reschedule),
    Score(reorder::Score),
    Forget(forget::Forget),
    Wait(wait::Wait),
    Events(events::Follow),
    Config(config::Config),
    Pause(pause::Pause),
    Resume(pause::Resume),
    #[command(subcommand)]
    Schedule(schedule::Schedule),
    #[command(subcommand)]
    Batch(batch::Batch),
    Web(web::Web),
    Serve(serve::Serve),
    Forward(forward::Forward),
    Export(export::Export),
    Import(import::Import),
    Verify(verify::Verify),
    Repair(repair::Repair),
    Compact(compact::Compact),
    Backup(backup::Backup),
    #[cfg(feature = "postgres")]
    Schema(schema::Schema),
    Completions(completions::Completions),
    Man(man::ManPage),
}

impl Command {
    pub fn run(self) -> Result {
        match self {
            Self::Run(run) => run.run(),
            Self::Log(log) => log.run(),
            Self::Push(push) => push.run(),
            Self::Pop(pop) => pop.run(),
            Self::Work(work) => work.run(),
            Self::Stats(stats) => stats.run(),
            Self::Why(why) => why.run(),
            Self::Groups(groups) => groups.run(),
            Self::List(list) => list.run(),
            Self::Show(show) => show.run(),
            Self::Retry(retry) => retry.run(),
            Self::Cancel(cancel) => cancel.run(),
            Self::Purge(purge) => purge.run(),
            Self::Drop(drop) => drop.run(),
            Self::Reschedule(reschedule) => reschedule.run(),
            Self::Score(score) => score.run(),
            Self::Forget(forget) => forget.run(),
            Self::Wait(wait) => wait.run(),
            Self::Events(events) => events.run(),
            Self::Config(config) => config.run(),
            Self::Pause(pause) => pause.run(),
            Self::Resume(resume) => resume.run(),
            Self::Schedule(schedule) => schedule.run(),
            Self::Batch(batch) => batch.run(),
            Self::Web(web) => web.run(),
            Self::Serve(serve) => serve.run(),
            Self::Forward(forward) => forward.run(),
            Self::Export(export) => export.run(),
            Self::Import(import) => import.run(),
            Self::Verify(verify) => verify.run(),
            Self::Repair(repair) => repair.run(),
            Self::Compact(compact) => compact.run(),
            Self::Backup(backup) => backup.run(),
            #[cfg(feature = "postgres")]
            Self::Schema(schema) => schema.run(),
            Self::Completions(completions) => completions.run(),
            Self::Man(man) => man.run(),
        }
    }
}
