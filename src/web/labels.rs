//! What each field is called on a page, so that a refusal names it as its form does.

use super::retention::RETENTIONS;

const LABELS: &[(&str, &str)] = &[
    ("attempts", "Attempts"),
    ("batch", "Batch"),
    ("budget", "Budget of jobs"),
    ("compression", "Compress new payloads"),
    ("cron", "Cron"),
    ("delay", "Delay"),
    ("error", "Error holds"),
    ("error_summary", "Error is"),
    ("every", "Every"),
    ("expire_after", "Jobs expire after"),
    ("first_wait", "First wait"),
    ("group", "Group"),
    ("id", "Id"),
    ("interval", "Time between starts"),
    ("lease", "Lease"),
    ("least_rest", "Least rest"),
    ("longest_rest", "Longest rest"),
    ("longest_wait", "Doubling up to"),
    ("max_bytes", "Most bytes"),
    ("max_running", "Running at once"),
    ("most_jobs", "If one for each, at most"),
    ("name", "Name"),
    ("newer_than", "Newer than"),
    ("older_than", "Older than"),
    ("ordered", "In strict order"),
    ("payload", "Payload"),
    ("queue", "Queue"),
    ("rest_times", "Rest, times a job's time"),
    ("score", "Score, lowest first"),
    ("state", "State"),
    ("time", "For"),
    ("time_limit", "Time limit"),
    ("when_full", "When it is full"),
    ("zone", "Time zone"),
];
/// The fields of a retention, by the end of their names.
const RETENTION_LABELS: [(&str, &str); 3] = [("_count", "Newest jobs"), ("_age", "For"), ("_bytes", "Bytes")];

/// A field that no form shows goes by its name.
pub fn label(name: &str) -> &str {
    let own = LABELS.iter().find(|(field, _)| *field == name);
    own.or(RETENTION_LABELS.iter().find(|(end, _)| name.ends_with(end))).map_or(name, |(_, label)| label)
}

/// In quotes, and with its heading if several fields share the label.
pub fn in_a_sentence(name: &str) -> String {
    match RETENTIONS.iter().find(|kind| name.split_once('_').is_some_and(|(start, _)| start == kind.name)) {
        Some(kind) => format!("“{}” under “{}”", label(name), kind.label),
        None => format!("“{}”", label(name)),
    }
}
