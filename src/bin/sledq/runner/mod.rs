//! What `work` and `run` share: a [supervisor] takes jobs and stores their outcomes, and
//! [threads] start a [child] process for each.

mod attempt;
mod capacity;
mod capture;
mod child;
mod command_line;
mod events;
mod halt;
mod inbox;
mod job_log;
mod leftovers;
mod lock;
mod output_file;
mod plan;
mod printer;
mod process_group;
mod progress;
pub mod record;
mod result_files;
mod signals;
mod stamp;
mod supervisor;
mod taker;
mod threads;
mod watchdog;

pub use self::attempt::KILL_REASON;
pub use self::capture::{copy_tagged, print_kept};
pub use self::command_line::{CommandArgs, Placeholders};
pub use self::events::{Event, Reprint};
pub use self::halt::Halt;
pub use self::inbox::Inbox;
pub use self::job_log::JobLog;
pub use self::lock::RunLock;
pub use self::output_file::OutputFile;
pub use self::plan::{Extras, InputCount, Plan, Printing, RunRules, RunnerArgs, Until, kept_bytes};
pub use self::progress::Summary;
pub use self::result_files::ResultFiles;
pub use self::stamp::Files;
pub use self::supervisor::Supervisor;
pub use self::threads::spawn;
