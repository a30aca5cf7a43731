//! Prometheus's text format. The names here are a public format.

use std::time::Duration;

use super::handle::Store;
use crate::calls::{GetLatency, GetStats, ListQueues};
use crate::model::{Error, Histogram, Latency, Result, State, Stats, Totals, escape};

type Counter = (&'static str, &'static str, fn(&Totals) -> u64);

const COUNTERS: [Counter; 12] = [
    ("pushed", "Jobs accepted.", |totals| totals.pushed),
    ("popped", "Jobs removed by a pop.", |totals| totals.popped),
    ("claimed", "Attempts started.", |totals| totals.claimed),
    ("completed", "Jobs completed.", |totals| totals.completed),
    ("retried", "Attempts that failed and left the job another.", |totals| totals.retried),
    ("failed", "Jobs that failed for good.", |totals| totals.failed),
    ("cancelled", "Jobs cancelled.", |totals| totals.cancelled),
    ("leases_lost", "Attempts whose lease ran out or whose process died.", |totals| totals.leases_lost),
    ("waited", "Times that a job began to wait for prerequisites.", |totals| totals.waited),
    ("unblocked", "Times that a job stopped waiting for its prerequisites.", |totals| totals.unblocked),
    ("dropped", "Jobs removed to make room for newer ones.", |totals| totals.dropped),
    ("expired", "Jobs removed because their time was over.", |totals| totals.expired),
];

impl Store {
    /// Every queue's counts, totals and histograms in Prometheus's text format, to serve at `/metrics`.
    ///
    /// ```
    /// let store = sledq::Store::temporary()?;
    /// store.queue("mail")?.push(&1)?;
    /// assert!(store.prometheus()?.contains("sledq_pushed_total{queue=\"mail\"} 1"));
    /// # Ok::<(), sledq::Error>(())
    /// ```
    pub fn prometheus(&self) -> Result<String> {
        let backend = self.backend();
        let queues = backend.call(&ListQueues)?.into_iter().map(|queue| {
            Ok((backend.call(&GetStats { queue: queue.id })?, backend.call(&GetLatency { queue: queue.id })?))
        });
        Ok(metrics(
            &queues.filter(|queue| !matches!(queue, Err(Error::QueueDeleted))).collect::<Result<Vec<_>>>()?,
        ))
    }
}

pub(crate) fn metrics(queues: &[(Stats, Latency)]) -> String {
    let mut text = heading("jobs", "gauge", "Jobs in the store, by state.");
    for (stats, _) in queues {
        for &state in State::ALL {
            text += &format!("sledq_jobs{{{},state=\"{state}\"}} {}\n", label(stats), stats.counts.of(state));
        }
    }
    let mut add = |name: &str, kind, help, value: &dyn Fn(&Stats) -> String| {
        text += &heading(name, kind, help);
        text.extend(
            queues.iter().map(|(stats, _)| format!("sledq_{name}{{{}}} {}\n", label(stats), value(stats))),
        );
    };
    add("paused", "gauge", "Whether the queue is paused.", &|stats| u8::from(stats.paused).to_string());
    add("bytes", "gauge", "Bytes of the ready and scheduled jobs.", &|stats| stats.bytes.to_string());
    add("held_up", "gauge", "Whether a failed job holds up the ordered jobs behind it.", &|stats| {
        u8::from(stats.held_up_by.is_some()).to_string()
    });
    add("next_waited_seconds", "gauge", "How long the next job has been ready.", &|stats| {
        stats.next_waited.unwrap_or_default().as_secs_f64().to_string()
    });
    add("oldest_running_seconds", "gauge", "How long the oldest running job has run.", &|stats| {
        stats.oldest_running.unwrap_or_default().as_secs_f64().to_string()
    });
    for (name, help, total) in COUNTERS {
        add(&format!("{name}_total"), "counter", help, &|stats| total(&stats.totals).to_string());
    }
    text += &heading("waiting_seconds", "histogram", "From becoming ready to a pop or claim.");
    text.extend(queues.iter().map(|(stats, latency)| histogram("waiting_seconds", stats, &latency.waiting)));
    text += &heading("running_seconds", "histogram", "From a claim to the end of its attempt.");
    text.extend(queues.iter().map(|(stats, latency)| histogram("running_seconds", stats, &latency.running)));
    text
}

fn histogram(name: &str, stats: &Stats, histogram: &Histogram) -> String {
    let (label, mut count, mut text) = (label(stats), 0, String::new());
    for (bound, in_bucket) in histogram.buckets() {
        let bound = if bound == Duration::MAX {
            "+Inf".to_owned()
        } else {
            (bound.as_micros() as f64 / 1e6).to_string()
        };
        count += in_bucket;
        text += &format!("sledq_{name}_bucket{{{label},le=\"{bound}\"}} {count}\n");
    }
    let seconds = histogram.timing().total.as_secs_f64();
    text + &format!("sledq_{name}_sum{{{label}}} {seconds}\nsledq_{name}_count{{{label}}} {count}\n")
}

fn heading(name: &str, kind: &str, help: &str) -> String {
    format!("# HELP sledq_{name} {help}\n# TYPE sledq_{name} {kind}\n")
}

/// The format can escape no control character but a line break, so the value is the name as a
/// table shows it. Its own backslashes are doubled first, so that no two names share a label.
fn label(stats: &Stats) -> String {
    let shown = escape(&stats.name.replace('\\', r"\\")).into_owned();
    format!("queue=\"{}\"", shown.replace('\\', r"\\").replace('"', "\\\""))
}
