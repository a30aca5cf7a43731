//! Flipped bytes, and truncated, missing or stale files: the right data or `Corrupt`, and then a repair.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use fastrand::Rng;
use sledq::{Error, Result, Store};

use crate::campaign::{self, Case, Tally, size};
use crate::files::{self, Files};
use crate::workload::{self, Fact, Ledger, Workload};

/// A checksum covers a run of up to this size, so damage takes what lies this near it.
const RUN_BYTES: usize = 32 << 10;
const MAX_PAYLOAD_BYTES: usize = 80_000;
/// In a journal a checksum covers a commit, which here has up to this many jobs.
const JOBS_PER_COMMIT: usize = 3;

#[test]
fn a_damaged_store_gives_the_right_data_or_says_that_it_is_corrupt() {
    campaign::run(
        "damage",
        |tally| tally.get("stores") >= size(100, 1000),
        |Case { mut rng, .. }| {
            let (older, sound, ledger) = build(&mut rng);
            let mut tally = Tally::default();
            (0..20).for_each(|_| damage_once(&older, &sound, &ledger, &mut rng, &mut tally));
            tally
        },
    );
}

/// A closed store at two ages, and what it holds at the second.
fn build(rng: &mut Rng) -> (Files, Files, Ledger) {
    let dir = tempfile::tempdir().unwrap();
    let mut live = |steps| {
        let store = Store::options().tiny_checkpoints(rng.u64(32 << 10..256 << 10)).open(dir.path()).unwrap();
        let mut workload = Workload::attach(&store, 0, rng.fork(), MAX_PAYLOAD_BYTES).unwrap();
        (0..steps).for_each(|_| workload.step(drop).unwrap());
        store.close().unwrap();
        let mut files = files::read(dir.path());
        files.insert("reserve".into(), Vec::new());
        (files, workload.ledger)
    };
    live(400);
    let (older, _) = live(200);
    let (sound, ledger) = live([10, 300][usize::from(older.len() % 2 == 0)]);
    (older, sound, ledger)
}

/// Returns the kind of damage and the file that took it.
fn inflict(files: &mut Files, older: &Files, rng: &mut Rng) -> (&'static str, PathBuf) {
    // sled's file and the journal are one each among many data files, so they are picked more often.
    let weighted = files
        .iter()
        .filter(|(_, bytes)| !bytes.is_empty())
        .flat_map(|(path, _)| vec![path; if path.ends_with("db") || is_journal(path) { 4 } else { 1 }]);
    let path = rng.choice(weighted.collect::<Vec<_>>()).unwrap().clone();
    let bytes = files.get_mut(&path).unwrap();
    // The zeros at the end of a segment hold nothing.
    let used = bytes.iter().rposition(|&byte| byte != 0).map_or(1, |last| last + 1);
    let at = if rng.u32(0..8) == 0 { rng.usize(..used.min(64)) } else { rng.usize(..used) };
    let kind = match (rng.u32(0..10), older.get(&path)) {
        (0, _) => {
            bytes.truncate(at);
            "truncated"
        }
        (1, _) => {
            files.remove(&path);
            "missing"
        }
        (2..4, Some(stale)) if stale != bytes => {
            bytes.clone_from(stale);
            "stale"
        }
        (4, _) => {
            bytes.iter_mut().skip(at / 4096 * 4096).take(4096).for_each(|byte| *byte = 0);
            "zeroed page"
        }
        (5, _) => {
            bytes.iter_mut().take(512).for_each(|byte| *byte = 0);
            "zeroed header"
        }
        _ => {
            bytes[at] ^= rng.u8(1..);
            "flipped"
        }
    };
    (kind, path)
}

fn read_whole(path: &Path) -> Result<Ledger> {
    let store = Store::options().create(false).open(path)?;
    let ledger = Ledger::read(&store, 0)?;
    store.verify()?;
    Ok(ledger)
}

fn damage_once(older: &Files, sound: &Files, ledger: &Ledger, rng: &mut Rng, tally: &mut Tally) {
    let dir = tempfile::tempdir().unwrap();
    let [path, early_path, repaired_path] =
        ["damaged", "early", "repaired"].map(|name| dir.path().join(name));
    let mut damaged = sound.clone();
    let (kind, file) = inflict(&mut damaged, older, rng);
    // Either copy of the index mends the other, so now and then both are hit.
    if file.ends_with("db") && rng.bool() {
        damaged.remove(&file.with_file_name("backup"));
    }
    files::write(&path, &damaged);
    tally.add("stores", 1);

    // An open that is refused must not lessen what a repair saves, so one is made before it too.
    let saved_before_open =
        sledq::repair(&path, &early_path).map(|_| workload::tokens_in(&Store::open(&early_path).unwrap()));
    let saved_before_open = &saved_before_open.unwrap() & &ledger.tokens();

    match read_whole(&path) {
        Ok(found) => {
            assert!(found == *ledger, "{kind} {file:?} silently changed the store");
            return tally.add(format!("{kind}: right data"), 1);
        }
        Err(Error::Corrupt { .. }) => tally.add(format!("{kind}: corrupt"), 1),
        Err(other) => panic!("{kind} {file:?} gave {other}"),
    }

    // After the failed open, as a user would: that open must not have destroyed anything.
    let before = files::read(&path);
    let report = sledq::repair(&path, &repaired_path)
        .unwrap_or_else(|error| panic!("repairing {kind} {file:?}: {error}"));
    assert!(before == files::read(&path), "the repair changed the damaged store");
    let repaired = read_whole(&repaired_path).unwrap();
    assert!(!report.problems.is_empty(), "repairing {kind} {file:?} did not report it");
    tally.add("repairs that saved everything", u64::from(repaired.facts.is_superset(&ledger.facts)));

    let lost = &ledger.tokens() - &workload::tokens_in(&Store::open(&repaired_path).unwrap());
    assert!(lost.is_disjoint(&saved_before_open), "a refused open cost jobs after {kind} {file:?}");
    check_loss(kind, &file, sound, &damaged, &lost);
    tally.add("jobs lost", lost.len() as u64);

    let lost_a_queue = report.problems.iter().any(|problem| problem.contains("recovered-"));
    if is_data(&file) && !lost_a_queue {
        let missing =
            ledger.facts.difference(&repaired.facts).filter(|fact| !matches!(fact, Fact::Key(_))).count();
        assert!(missing as u64 <= report.lost_records, "{kind} {file:?} cost {missing} jobs: {report:?}");
    }
}

fn is_journal(file: &Path) -> bool {
    file.to_string_lossy().starts_with("journal-")
}

fn is_data(file: &Path) -> bool {
    file.to_string_lossy().starts_with("data-")
}

/// A repair may lose only the jobs that share a checksum with a damaged byte.
fn check_loss(kind: &str, file: &Path, sound: &Files, damaged: &Files, lost: &BTreeSet<u64>) {
    let (before, after) = (&sound[file], damaged.get(file).map_or(&[][..], Vec::as_slice));
    let mut changed = (0..before.len()).filter(|&at| after.get(at) != Some(&before[at]));
    let first = changed.next().unwrap_or(0);
    let last = changed.next_back().unwrap_or(first);
    let is_journal = is_journal(file);
    if is_journal && kind == "flipped" {
        assert!(lost.len() <= JOBS_PER_COMMIT, "one flipped byte of {file:?} cost {lost:x?}");
    }
    let reach = if is_journal { JOBS_PER_COMMIT * MAX_PAYLOAD_BYTES } else { RUN_BYTES };
    let near = &before[first.saturating_sub(reach)..before.len().min(last + reach)];
    for &token in lost {
        // A payload too large for a run lies apart from its record, which does not name the token.
        let is_large = || {
            sound.values().filter_map(|bytes| workload::len_in(bytes, token)).any(|len| len > RUN_BYTES - 100)
        };
        let may_be_lost =
            workload::len_in(near, token).is_some() || (is_data(file) || is_journal) && is_large();
        assert!(may_be_lost, "{kind} {file:?} at {first}..={last} cost job {token:x}, which lay elsewhere");
    }
}
