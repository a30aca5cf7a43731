mod watch;

use std::time::Duration;

use clap::Args;
use serde::Serialize;
use sledq::{Codec, Counts, JobId, State, Totals};

use crate::args::{self, StoreArgs};
use crate::exit::{Result, Status};
use crate::output::{Align, Table, json_line, print};

/// Count each queue's jobs
#[derive(Args)]
#[command(after_help = "\
Examples:
  sledq stats jobs --watch
  sledq stats jobs mail --json | jq .counts.ready
  sledq stats jobs --prometheus > sledq.prom")]
pub struct Stats {
    #[command(flatten)]
    store: StoreArgs,
    /// Only this queue
    queue: Option<String>,
    /// Print one object a line, with lifetime totals
    #[arg(long)]
    json: bool,
    /// Print metrics in Prometheus's text format
    #[arg(long, conflicts_with_all = ["json", "watch"])]
    prometheus: bool,
    /// Keep printing, with rates and their history
    #[arg(long)]
    watch: bool,
    /// The time between two looks
    #[arg(long, value_name = "TIME", default_value = "1s", value_parser = args::positive_duration, requires = "watch")]
    interval: Duration,
}

/// The field names are a public format.
#[derive(Serialize)]
struct StatsJson<'a> {
    queue: &'a str,
    codec: Codec,
    paused: bool,
    counts: Counts,
    totals: Totals,
    next_waited_seconds: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    oldest_running_seconds: Option<f64>,
    bytes: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    held_up_by: Option<JobId>,
}

impl Stats {
    pub fn run(self) -> Result {
        if self.prometheus {
            let metrics = self.store.look(|store| {
                Ok(match &self.queue {
                    Some(queue) => store.existing_untyped_queue(queue)?.prometheus()?,
                    None => store.prometheus()?,
                })
            })?;
            return print(&metrics).map(|()| Status::Done);
        }
        let mut watch = self.watch.then(watch::Watch::default);
        loop {
            let queues = self.look()?;
            print(&match &mut watch {
                _ if self.json => json_lines(&queues)?,
                Some(watch) => watch.frame(&queues),
                None => {
                    let columns = Columns::of(&queues);
                    let mut table = Table::new(&columns.headings());
                    queues.iter().for_each(|stats| table.add(columns.row(stats)));
                    table.draw()
                }
            })?;
            if !self.watch {
                return Ok(Status::Done);
            }
            std::thread::sleep(self.interval);
        }
    }

    /// Lets go of the store each time, since a copy of one that cannot be written would never change.
    fn look(&self) -> Result<Vec<sledq::Stats>> {
        self.store.look(|store| match &self.queue {
            Some(queue) => Ok(vec![store.existing_untyped_queue(queue)?.stats()?]),
            None => Ok(store.stats()?),
        })
    }
}

const HEADINGS: [&str; 7] = ["READY", "SCHEDULED", "RUNNING", "COMPLETED", "FAILED", "CANCELLED", "WAITED"];

/// A heading, its number, and the total which says that a queue has a use for it.
type RareColumn = (&'static str, fn(&sledq::Stats) -> u64, fn(&Totals) -> u64);

const RARE_COLUMNS: [RareColumn; 3] = [
    ("WAITING", |stats| stats.counts.waiting, |totals| totals.waited),
    ("DROPPED", |stats| stats.totals.dropped, |totals| totals.dropped),
    ("EXPIRED", |stats| stats.totals.expired, |totals| totals.expired),
];

/// The rare columns that a table has.
struct Columns(Vec<RareColumn>);

impl Columns {
    fn of(queues: &[sledq::Stats]) -> Self {
        let is_used = |(_, _, total): &RareColumn| queues.iter().any(|stats| total(&stats.totals) > 0);
        Self(RARE_COLUMNS.into_iter().filter(is_used).collect())
    }

    fn headings(&self) -> Vec<(&'static str, Align)> {
        let numbers = HEADINGS.into_iter().chain(self.0.iter().map(|(heading, ..)| *heading));
        [("QUEUE", Align::Left)].into_iter().chain(numbers.map(|heading| (heading, Align::Right))).collect()
    }

    fn row(&self, stats: &sledq::Stats) -> Vec<String> {
        let held_up = stats.held_up_by.map(|id| format!(" (held up by {id})")).unwrap_or_default();
        let mut row = vec![format!("{}{}{held_up}", stats.name, if stats.paused { " (paused)" } else { "" })];
        // Few completed jobs are kept, so their count would stand still while the work goes on.
        let number =
            |state| if state == State::Completed { stats.totals.completed } else { stats.counts.of(state) };
        row.extend(
            State::ALL
                .iter()
                .filter(|&&state| state != State::Waiting)
                .map(|&state| number(state).to_string()),
        );
        row.push(stats.next_waited.map_or("-".to_owned(), in_two_units));
        row.extend(self.0.iter().map(|(_, number, _)| number(stats).to_string()));
        row
    }
}

/// Such as `1h30m`: one word, so that a row splits at its spaces.
fn in_two_units(duration: Duration) -> String {
    let all_units = humantime::format_duration(Duration::from_secs(duration.as_secs())).to_string();
    all_units.split(' ').take(2).collect()
}

fn json_lines(queues: &[sledq::Stats]) -> Result<String> {
    let line = |stats: &sledq::Stats| {
        json_line(&StatsJson {
            queue: &stats.name,
            codec: stats.codec,
            paused: stats.paused,
            counts: stats.counts,
            totals: stats.totals,
            next_waited_seconds: stats.next_waited.map(|waited| waited.as_secs_f64()),
            oldest_running_seconds: stats.oldest_running.map(|time| time.as_secs_f64()),
            bytes: stats.bytes,
            held_up_by: stats.held_up_by,
        })
    };
    queues.iter().map(line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_is_never_rounded_up() {
        assert_eq!(
            [0, 59_900, 5_430_000].map(Duration::from_millis).map(in_two_units),
            ["0s", "59s", "1h30m"]
        );
    }
}
