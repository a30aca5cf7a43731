//! The flags of GNU parallel that `run` has no need for, or lacks.

use clap::Args;
use clap::error::{ContextKind, ErrorKind};

/// They change nothing here.
#[derive(Args)]
pub struct IgnoredFlags {
    #[arg(
        long = "will-cite",
        hide = true,
        action = clap::ArgAction::Count,
        short_alias = 'r',
        aliases = ["no-notice", "bar", "progress", "eta", "group", "gnu", "plain", "no-run-if-empty"]
    )]
    _switches: u8,
    /// `run` always resumes, but from its store and not from a job log.
    #[arg(long, hide = true)]
    pub resume: bool,
    /// A command gets the whole environment anyway.
    #[arg(long = "env", hide = true)]
    _variables: Vec<String>,
}

const ADVICE: [(&[&str], &str); 17] = [
    (
        &["--pipe", "--pipepart", "--pipe-part", "--block", "--round-robin", "--cat", "--fifo"],
        "cut the input into files with `split`, and run on those",
    ),
    (
        &["-S", "--sshlogin", "--slf", "--sshloginfile", "--trc", "--transfer", "--onall", "--nonall"],
        "for several machines, run the same line on each, with a postgres:// URL as the store",
    ),
    (&[":"], "for a header, use --csv, and name the columns as {name}"),
    (&["-d"], "inputs end with a line break, or with NUL under -0; convert others with `tr`"),
    (&["-L", "-l", "--max-lines"], "use -N, or -n"),
    (&["-i"], "{} stands for the input, and -I names another placeholder"),
    (
        &["-t", "-v", "--verbose"],
        "see the commands with --dry-run or --joblog, or put `set -x;` first under --shell",
    ),
    (&["--shuf"], "pipe the inputs through `shuf`"),
    (&["--nice"], "put `nice` before sledq"),
    (&["--wd", "--workdir", "--work-dir"], "with --shell, begin the command with `cd DIR &&`"),
    (&["--tagstring", "--tag-string", "--ctag"], "--tag begins each line with the input"),
    (&["--plus", "--rpl"], "with --shell, write `x={}; ... \"${x%.txt}\"` or the like"),
    (&["--load", "--memfree", "--memsuspend", "--limit", "--noswap"], "limit the work with -j or --rate"),
    (&["--files", "--output-as-files"], "use --results"),
    (&["--tmpdir", "--tempdir"], "set TMPDIR"),
    (&["--trim", "--skip-first-line"], "pipe the inputs through `sed` or `tail` first"),
    (&["--xargs", "-s", "--max-chars"], "use -m, with -n for a limit"),
];

/// What to say in place of clap's error, if that is about such a flag.
pub fn advice_for(error: &clap::Error) -> Option<String> {
    let flag = error
        .get(ContextKind::InvalidArg)
        .filter(|_| error.kind() == ErrorKind::UnknownArgument)?
        .to_string();
    let (_, advice) = ADVICE.iter().find(|(flags, _)| flags.contains(&&*flag))?;
    Some(format!(
        "GNU parallel's {} is not supported; {advice}",
        if flag == ":" { "--header :" } else { &flag }
    ))
}
