//! Changing how much a queue holds, and for how long.

use std::time::Duration;

use sledq::{QueueOptions, Settings, WhenFull};

use super::super::format::jobs;
use super::super::params::Params;
use super::super::problem::{Problem, Result};
use super::super::visit::Visit;
use super::queues::{is_tighter, store_options};
use super::{Destination, Question};

/// Each with its value in a form, and its label.
pub const WHEN_FULL: [(WhenFull, &str, &str); 3] = [
    (WhenFull::Wait, "wait", "a push waits"),
    (WhenFull::Refuse, "refuse", "a push fails"),
    (WhenFull::DropOldest, "drop_oldest", "the oldest jobs are dropped"),
];

struct Backlog {
    max_bytes: Option<u64>,
    when_full: WhenFull,
    expire_after: Option<Duration>,
}

impl Backlog {
    fn edited(params: &Params, stored: &Settings) -> Result<Self> {
        let choose = |params: &Params, name: &str| {
            let chosen = WHEN_FULL.iter().find(|(_, value, _)| params.get(name) == Some(value));
            chosen
                .map(|(choice, ..)| *choice)
                .ok_or(Problem::bad_input("Choose what a push does when the queue is full."))
        };
        Ok(Self {
            max_bytes: params.edited("max_bytes", Params::parse, stored.max_bytes())?,
            when_full: params.edited("when_full", choose, stored.when_full())?,
            expire_after: params.edited("expire_after", Params::duration, stored.expire_after())?,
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
    Ok((at_risk > 0 && (will_drop || is_tighter(new.expire_after, old.expire_after()))).then(|| {
        Question::new(visit, format!("Remove up to {}?", jobs(at_risk)), consequence, "Save and remove")
    }))
}

pub fn set(visit: &Visit) -> Result<Destination> {
    let Backlog { max_bytes, when_full, expire_after } =
        Backlog::edited(&visit.params, &visit.queue()?.settings()?)?;
    let options = QueueOptions::new().max_bytes(max_bytes.unwrap_or(u64::MAX)).when_full(when_full);
    store_options(visit, options.expire_after(expire_after.unwrap_or(Duration::MAX)))
}
