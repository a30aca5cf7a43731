//! `run --halt`, in the words of GNU parallel.

use std::num::NonZeroU64;
use std::str::FromStr;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Halt {
    Never,
    /// After this many failures, no command starts.
    Soon(NonZeroU64),
    /// Those that are running are also stopped and put back.
    Now(NonZeroU64),
}

impl FromStr for Halt {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let halt = match text.split_once(",fail=") {
            None if text == "never" => Some(Self::Never),
            None => text.parse().ok().inspect(|&failures| warn_of_bare(failures)).map(Self::Soon),
            Some(("soon", failures)) => failures.parse().ok().map(Self::Soon),
            Some(("now", failures)) => failures.parse().ok().map(Self::Now),
            Some(_) => None,
        };
        halt.ok_or("write soon,fail=N or now,fail=N with a number of failures from 1, or never")
    }
}

fn warn_of_bare(failures: NonZeroU64) {
    if failures.get() == 2 {
        crate::output::note(
            "--halt 2 means soon,fail=2 here, and now,fail=1 in GNU parallel; write the one that you mean",
        );
    }
}
