//! The unique keys by which a queue of `sledq run` knows its inputs. They are a stored format. The command compiles
//! this file too, since both it and the dashboard purge such jobs.

use std::collections::{BTreeMap, HashMap, HashSet};

use siphasher::sip128::SipHasher;
use sledq::{Job, JobId, Result, State, UntypedQueue};

/// Such a queue's description begins with this, and goes on with the kind of its inputs.
pub const PREFIX: &str = "sledq run ";
pub const CSV: &str = "--csv ";
pub const JSON: &str = "--json ";
pub const SEVERAL_LISTS: &str = "(several lists) ";
/// A longer input is known by its digest.
const MAX_KEY_BYTES: usize = 4096;

pub fn digest(bytes: &[u8]) -> String {
    format!("{:032x}", SipHasher::new().hash(bytes).as_u128())
}

/// No input holds a NUL, so one sets digests and repeats apart.
pub fn key_of(input: &[u8]) -> String {
    let text = str::from_utf8(input).ok().filter(|text| text.len() <= MAX_KEY_BYTES);
    text.map_or_else(|| format!("\0{}", digest(input)), str::to_owned)
}

/// The columns are sorted, so that moving one makes no row new.
pub fn key_of_row(row: &BTreeMap<String, String>) -> String {
    key_of(&serde_json::to_vec(row).unwrap_or_default())
}

/// For an input that is given several times. They count from 1.
pub fn key_of_repeat(key: String, repeat: u64) -> String {
    if repeat == 1 { key } else { format!("{key}\0{repeat}") }
}

/// Calls `purge`, which removes some of `jobs`. In a queue of `run`, it then frees the keys of those that had not
/// completed. A key outlives its job, so the next run would take them for done.
pub fn purge_inputs<T>(
    queue: &UntypedQueue,
    jobs: impl Iterator<Item = Result<Job>>,
    purge: impl FnOnce() -> T,
) -> Result<T> {
    let settings = queue.settings()?;
    let Some(kind) = settings.description().strip_prefix(PREFIX) else { return Ok(purge()) };
    let mut by_key = HashMap::<String, HashSet<JobId>>::new();
    for job in jobs {
        let job = job?;
        if job.state() != State::Completed && job.queue() == queue.name() {
            by_key.entry(key_of_payload(kind, job.payload_bytes())).or_default().insert(job.id());
        }
    }
    let outcome = purge();
    // A repeat's key may be free already, and so may that of any job before it.
    let mut misses_left = queue.stats()?.totals.pushed;
    for (key, mut ids) in by_key {
        for key in (1..).map(|repeat| key_of_repeat(key.clone(), repeat)) {
            match queue.key_holder(&key)? {
                Some(id) if ids.remove(&id) && queue.store().job(id)?.is_none() => {
                    _ = queue.forget_key(&key)?
                }
                Some(_) => {}
                None if misses_left == 0 => break,
                None => misses_left -= 1,
            }
            if ids.is_empty() {
                break;
            }
        }
    }
    Ok(outcome)
}

fn key_of_payload(kind: &str, json: &[u8]) -> String {
    if kind.starts_with(CSV) {
        serde_json::from_slice(json).map_or_else(|_| key_of(json), |row| key_of_row(&row))
    } else if kind.starts_with(JSON) || kind.starts_with(SEVERAL_LISTS) {
        key_of(json)
    } else {
        // A name that is not UTF-8 is stored as `{"Unix":[BYTES]}`.
        let name = || serde_json::from_slice::<BTreeMap<String, Vec<u8>>>(json).ok()?.remove("Unix");
        key_of(&serde_json::from_slice(json).ok().map(String::into_bytes).or_else(name).unwrap_or_default())
    }
}
