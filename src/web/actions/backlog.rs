//! Changing how much a queue holds, and for how long.

use std::time::Duration;

use sledq::{Compression, QueueOptions, Settings, WhenFull};

use super::super::params::Params;
use super::super::problem::Result;
use super::super::typed;
use super::super::visit::Visit;
use super::outcome::{Done, Question, ask_to_remove};
use super::queues::{is_tighter, store_options};

/// Each with its value in a form, and its label.
pub const WHEN_FULL: [(WhenFull, &str, &str); 3] = [
    (WhenFull::Wait, "wait", "a push waits"),
    (WhenFull::Refuse, "refuse", "a push fails"),
    (WhenFull::DropOldest, "drop_oldest", "the oldest jobs are dropped"),
];

pub const COMPRESSIONS: [(Compression, &str, &str); 2] =
    [(Compression::None, "none", "no"), (Compression::Lz4, "lz4", "with LZ4")];

struct Backlog {
    max_bytes: Option<u64>,
    when_full: WhenFull,
    expire_after: Option<Duration>,
}

impl Backlog {
    fn edited(params: &Params, stored: &Settings) -> Result<Self> {
        Ok(Self {
            max_bytes: params.edited("max_bytes", typed::size, stored.max_bytes())?,
            when_full: params.chosen("when_full", &WHEN_FULL, stored.when_full())?,
            expire_after: params.edited("expire_after", typed::duration, stored.expire_after())?,
        })
    }
}

pub fn ask(visit: &Visit) -> Result<Option<Question>> {
    let queue = visit.queue()?;
    let (old, stats) = (queue.settings()?, queue.stats()?);
    let new = Backlog::edited(&visit.params, &old)?;
    let drops_above = |max: Option<u64>, when_full| max.filter(|_| when_full == WhenFull::DropOldest);
    let cap = drops_above(new.max_bytes, new.when_full);
    let will_drop = is_tighter(cap, drops_above(old.max_bytes(), old.when_full())) && cap < Some(stats.bytes);
    let at_risk = stats.counts.unfinished() - stats.counts.running;
    let consequence =
        "Jobs that are past the new time are removed at once, and those past the new size at the next push.";
    Ok(ask_to_remove(visit, at_risk, consequence)
        .filter(|_| will_drop || is_tighter(new.expire_after, old.expire_after())))
}

pub fn set(visit: &Visit) -> Result<Done> {
    let stored = visit.queue()?.settings()?;
    let Backlog { max_bytes, when_full, expire_after } = Backlog::edited(&visit.params, &stored)?;
    let compression = visit.params.chosen("compression", &COMPRESSIONS, stored.compression())?;
    let options = QueueOptions::new()
        .max_bytes(max_bytes.unwrap_or(u64::MAX))
        .when_full(when_full)
        .compression(compression);
    store_options(visit, "backlog settings", options.expire_after(expire_after.unwrap_or(Duration::MAX)))
}
