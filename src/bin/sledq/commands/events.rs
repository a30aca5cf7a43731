use std::time::SystemTime;

use clap::Args;
use crossbeam_channel::select_biased;
use serde_json::json;
use sledq::{Event, EventKind};

use crate::args::{self, StoreArgs};
use crate::exit::{Result, Status, stop_requests};
use crate::output::{escape, json_line, moment, note, print, shorten};

/// How many may wait for a slow reader before some are dropped.
const CAPACITY: usize = 1 << 16;

/// Print what happens to jobs from now on, until Ctrl-C
#[derive(Args)]
#[command(after_help = "\
Example:
  sledq events jobs mail --json | jq 'select(.event == \"failed\")'")]
pub struct Follow {
    #[command(flatten)]
    store: StoreArgs,
    /// Only this queue's, which need not exist yet
    #[arg(value_parser = args::name())]
    queue: Option<String>,
    /// Print one object a line
    #[arg(long)]
    json: bool,
}

impl Follow {
    pub fn run(self) -> Result {
        let stop = stop_requests()?;
        self.store.with(|store| {
            let events = store.events(CAPACITY);
            note(format_args!("following {:?}", store.path()));
            loop {
                let first = select_biased! {
                    recv(stop) -> _ => return Ok(Status::Done),
                    recv(events) -> event => event,
                };
                // The events end only with the store, which says why.
                let Ok(first) = first else { return Ok(store.sync().map(|()| Status::Done)?) };
                let (arrived, time) =
                    ([first].into_iter().chain(events.try_iter().take(CAPACITY)), moment(SystemTime::now()));
                print(&arrived.map(|event| self.line(&event, &time)).collect::<Result<String>>()?)?;
            }
        })
    }

    fn line(&self, event: &Event, time: &str) -> Result<String> {
        let (json, text) = match event {
            Event::Job(event) if self.queue.as_ref().is_none_or(|queue| queue == event.queue()) => {
                let (time, name, queue, id) =
                    (moment(event.at()), name(event.kind()), event.queue(), event.id());
                let (attempt, seconds, error) =
                    (event.attempt(), event.duration().map(|time| time.as_secs_f64()), event.error());
                let details = [
                    attempt.map(|attempt| format!("  attempt {attempt}")),
                    seconds.map(|seconds| format!("  {seconds:.3}s")),
                    error.map(|error| format!("  {}", shorten(error))),
                ];
                (
                    json!({ "at": time, "event": name, "queue": queue, "id": id, "attempt": attempt, "seconds": seconds, "error": error }),
                    format!(
                        "{time}  {name:<10}  {queue}  {id}{}",
                        String::from_iter(details.into_iter().flatten())
                    ),
                )
            }
            Event::Missed(missed) => (
                json!({ "at": time, "event": "missed", "count": missed.count() }),
                format!("{time}  missed      {}", missed.count()),
            ),
            _ => return Ok(String::new()),
        };
        if self.json { json_line(&json) } else { Ok(format!("{}\n", escape(&text))) }
    }
}

/// These are a public format.
fn name(kind: EventKind) -> String {
    if kind == EventKind::LeaseLost { "lease_lost".to_owned() } else { format!("{kind:?}").to_lowercase() }
}
