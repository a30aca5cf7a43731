use std::io;

use clap::{Args, Command, CommandFactory};
use clap_mangen::Man;

use crate::Cli;
use crate::exit::{CommandError, Result, Status};
use crate::output::print;

/// Print the man page
#[derive(Args)]
#[command(after_help = "Example:\n  sledq man | man -l -")]
pub struct ManPage;

impl ManPage {
    pub fn run(self) -> Result {
        let mut cli = Cli::command().disable_help_subcommand(true);
        cli.build();
        print(&render(&cli).map_err(CommandError::unwritable)?)?;
        Ok(Status::Done)
    }
}

/// One page, with a section for each command.
fn render(cli: &Command) -> io::Result<String> {
    let (man, mut page) = (Man::new(cli.clone()), Vec::new());
    man.render_title(&mut page)?;
    man.render_name_section(&mut page)?;
    man.render_synopsis_section(&mut page)?;
    man.render_extra_section(&mut page)?;
    let mut page = String::from_utf8_lossy(&page).replace(".SH EXTRA", ".SH OVERVIEW\n.nf") + ".fi\n";
    for command in cli.get_subcommands() {
        page += &section(command)?;
    }
    // Each part repeats the two lines that define an apostrophe.
    let is_repeat = |index: usize, line: &str| index >= 2 && line.contains(".ds Aq");
    Ok(page
        .split_inclusive('\n')
        .enumerate()
        .filter(|(index, line)| !is_repeat(*index, line))
        .map(|(_, line)| line)
        .collect())
}

fn section(command: &Command) -> io::Result<String> {
    let (man, mut parts) = (Man::new(command.clone()), Vec::new());
    man.render_synopsis_section(&mut parts)?;
    man.render_description_section(&mut parts)?;
    if !command.has_subcommands() {
        man.render_options_section(&mut parts)?;
    }
    if command.get_after_help().is_some() {
        man.render_extra_section(&mut parts)?;
    }
    let parts =
        String::from_utf8_lossy(&parts).replace(".SH SYNOPSIS\n", "").replace(".SH DESCRIPTION", ".PP");
    let parts = parts.replace(".SH EXTRA", ".SS NOTES\n.nf").replace(".SH ", ".SS ");
    let own = format!(".SH \"{}\"\n{parts}.fi\n", command.get_bin_name().unwrap_or_default().to_uppercase());
    [Ok(own)].into_iter().chain(command.get_subcommands().map(section)).collect()
}
