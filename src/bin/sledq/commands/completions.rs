use clap::{Args, CommandFactory};
use clap_complete::Shell;

use crate::Cli;
use crate::exit::{Result, Status};
use crate::output::print;

/// Print a shell's completion script
#[derive(Args)]
#[command(after_help = "Example:\n  source <(sledq completions bash)")]
pub struct Completions {
    /// The shell that will read it
    shell: Shell,
}

impl Completions {
    pub fn run(self) -> Result {
        // The generator panics if a write fails, so it does not get the pipe.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "sledq", &mut script);
        print(&String::from_utf8_lossy(&script))?;
        Ok(Status::Done)
    }
}
