//! The `sledq` command. `docs/cli.md` is its reference.

#![cfg_attr(not(test), warn(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

#[cfg(not(unix))]
compile_error!("the sledq command needs Unix; build the library alone, without the `cli` feature");

mod args;
mod commands;
mod exit;
mod input;
mod output;
#[path = "../../web/run_queue.rs"]
mod run_queue;
mod runner;
mod template;

use std::process::ExitCode;

use clap::Parser;

use crate::commands::Command;

/// A persistent job queue: resumable batch work, and a window into any sledq store
#[derive(Parser)]
#[command(
    name = "sledq",
    version,
    after_help = "\
Examples:
  sledq run jobs -- gzip -9 ::: *.log
  find . -name '*.png' | sledq push jobs images
  sledq work jobs images -j 8 --until-finished -- optipng {}
  sledq list jobs images --state failed
  sledq retry jobs images

Exit codes:
  0 done  1 error  2 wrong usage  3 jobs failed  4 nothing to pop
  5 store in use  6 store damaged  130 interrupted  141 output closed with jobs left"
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

fn main() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error)
            if std::env::args_os().nth(1).is_some_and(|command| command == "run")
                && let Some(advice) = commands::advice_for(&error) =>
        {
            return ExitCode::from(exit::CommandError::usage(advice).report() as u8);
        }
        Err(error) if exit::without_urls(error.to_string()) == error.to_string() => error.exit(),
        Err(error) => {
            exit::without_urls(error.to_string()).lines().for_each(output::note);
            return ExitCode::from(error.exit_code() as u8);
        }
    };
    let status = cli.command.run().unwrap_or_else(exit::CommandError::report);
    ExitCode::from(status as u8)
}
