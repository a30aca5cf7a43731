//! Prometheus's text format. The names here are a public format.

use sledq::{State, Stats, Totals};

use crate::output::escape;

type Counter = (&'static str, &'static str, fn(&Totals) -> u64);

const COUNTERS: [Counter; 10] = [
    ("pushed", "Jobs accepted.", |totals| totals.pushed),
    ("popped", "Jobs removed by a pop.", |totals| totals.popped),
    ("claimed", "Attempts started.", |totals| totals.claimed),
    ("completed", "Jobs completed.", |totals| totals.completed),
    ("retried", "Attempts that failed and left the job another.", |totals| totals.retried),
    ("failed", "Jobs that failed for good.", |totals| totals.failed),
    ("cancelled", "Jobs cancelled.", |totals| totals.cancelled),
    ("leases_lost", "Attempts whose lease ran out or whose process died.", |totals| totals.leases_lost),
    ("waited", "Times that a job began to wait for prerequisites.", |totals| totals.waited),
    ("released", "Times that a waiting job was released.", |totals| totals.released),
];

pub fn metrics(queues: &[Stats]) -> String {
    let mut text = heading("jobs", "gauge", "Jobs in the store, by state.");
    for stats in queues {
        for &state in State::ALL {
            text += &format!("sledq_jobs{{{},state=\"{state}\"}} {}\n", label(stats), stats.counts.of(state));
        }
    }
    let mut add = |name: &str, kind, help, value: &dyn Fn(&Stats) -> String| {
        text += &heading(name, kind, help);
        text.extend(
            queues.iter().map(|stats| format!("sledq_{name}{{{}}} {}\n", label(stats), value(stats))),
        );
    };
    add("paused", "gauge", "Whether the queue is paused.", &|stats| u8::from(stats.paused).to_string());
    add("next_waited_seconds", "gauge", "How long the next job has been ready.", &|stats| {
        stats.next_waited.unwrap_or_default().as_secs_f64().to_string()
    });
    for (name, help, total) in COUNTERS {
        add(&format!("{name}_total"), "counter", help, &|stats| total(&stats.totals).to_string());
    }
    text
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
