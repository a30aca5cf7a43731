use std::fs;
use std::path::{Path, PathBuf};

use sledq::{Durability, Error, JobOptions, Store};

use crate::sample::{self, export};

/// The data file that holds `text`.
fn data_file(store: &Path, text: &str) -> PathBuf {
    let mut paths = fs::read_dir(store).unwrap().map(|entry| entry.unwrap().path());
    let is_data = |path: &Path| path.file_name().unwrap().to_string_lossy().starts_with("data-");
    paths
        .find(|path| {
            is_data(path) && memchr::memmem::find(&fs::read(path).unwrap(), text.as_bytes()).is_some()
        })
        .unwrap()
}

fn flip_at_text(path: &Path, text: &str) {
    let mut bytes = fs::read(path).unwrap();
    let at = bytes.windows(text.len()).position(|window| window == text.as_bytes()).unwrap();
    bytes[at] ^= 1;
    fs::write(path, bytes).unwrap();
}

/// A closed store with 30,000 jobs from several checkpoints. Their scores differ, so they are packed into runs.
fn backlog(path: &Path) {
    let store = Store::options().durability(Durability::ProcessCrash).open(path).unwrap();
    let queue = store.queue::<String>("jobs").unwrap();
    for number in 0..30_000 {
        let text = format!("job {number:05} {}", "x".repeat(400));
        queue.push_with(&text, JobOptions::new().score(number)).unwrap();
    }
}

#[test]
fn repairing_a_sound_store_copies_it_exactly() {
    let dir = tempfile::tempdir().unwrap();
    let (old, new) = (dir.path().join("old"), dir.path().join("new"));
    let store = sample::options().open(&old).unwrap();
    sample::fill(&store).unwrap().release().unwrap();
    assert!(matches!(sledq::repair(&old, &new), Err(Error::Locked { .. })));
    // The order among groups is not kept.
    let sorted =
        |store: &Store| export(store).lines().map(str::to_owned).collect::<std::collections::BTreeSet<_>>();
    let expected = sorted(&store);
    store.close().unwrap();

    let report = sledq::repair(&old, &new).unwrap();
    assert_eq!((report.queues, report.jobs, report.lost_records, report.problems.len()), (4, 25, 0, 0));
    let repaired = sorted(&sample::options().open(new).unwrap());
    assert_eq!(Vec::from_iter(repaired.symmetric_difference(&expected)), [""; 0]);
}

#[test]
fn one_flipped_byte_in_a_data_file_costs_one_run() {
    let dir = tempfile::tempdir().unwrap();
    let (old, new) = (dir.path().join("old"), dir.path().join("new"));
    backlog(&old);
    flip_at_text(&data_file(&old, "job 00500"), "job 00500");
    let error = Store::open(&old).and_then(|store| store.verify()).unwrap_err();
    assert!(matches!(error, Error::Corrupt { .. }) && error.to_string().contains("repair"), "{error}");

    let report = sledq::repair(&old, &new).unwrap();
    assert!((1..80).contains(&report.lost_records), "{report:?}");
    assert_eq!((report.jobs + report.lost_records, report.problems.len()), (30_000, 1));
    assert!(report.problems[0].contains(r#"`ready` of queue "jobs""#), "{report:?}");
    let queue = Store::open(new).unwrap().queue::<String>("jobs").unwrap();
    assert!(queue.push(&String::new()).unwrap() > "30000".parse().unwrap());
}

fn zero_header(path: &Path) {
    let mut bytes = fs::read(path).unwrap();
    bytes[..512].fill(0);
    fs::write(path, bytes).unwrap();
}

#[test]
fn each_copy_of_the_index_is_made_again_from_the_other() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("store");
    backlog(&path);
    let store = Store::open(&path).unwrap();
    store.queue::<String>("jobs").unwrap().pop_batch(100).unwrap();
    store.compact().unwrap();
    let expected = export(&store);
    store.close().unwrap();

    for (round, file) in ["index/db", "index/backup", "index/db"].into_iter().enumerate() {
        zero_header(&path.join(file));
        let report = sledq::repair(&path, dir.path().join(round.to_string())).unwrap();
        assert_eq!(report.jobs, 29_900);
        assert!(report.problems[0].contains("one copy of the index"), "{report:?}");

        let store = Store::open(&path).unwrap();
        store.verify().unwrap();
        assert!(export(&store) == expected, "{file}");
    }
}

#[test]
fn with_only_the_indexs_backup_left_its_last_checkpoint_counts() {
    let dir = tempfile::tempdir().unwrap();
    let old = dir.path().join("old");
    backlog(&old);
    Store::open(&old).unwrap().compact().unwrap();
    backlog(&old);
    [old.join("index/db"), old.join("sledq.manifest"), journal(&old)]
        .iter()
        .for_each(|file| fs::remove_file(file).unwrap());
    // Only what the last journal held may be missing.
    assert!(sledq::repair(&old, dir.path().join("new")).unwrap().jobs > 55_000);
}

#[test]
fn a_lost_index_costs_no_job_even_after_a_failed_open() {
    let dir = tempfile::tempdir().unwrap();
    let (old, new) = (dir.path().join("old"), dir.path().join("new"));
    backlog(&old);
    ["index/db", "index/backup"].into_iter().for_each(|file| zero_header(&old.join(file)));
    assert!(matches!(Store::open(&old), Err(Error::Corrupt { .. })));

    let report = sledq::repair(&old, &new).unwrap();
    assert_eq!((report.jobs, report.lost_records), (30_000, 0));
    assert!(report.problems[0].contains("finished jobs may be back"), "{report:?}");
}

#[test]
fn a_missing_journal_is_reported() {
    for has_checkpoint in [false, true] {
        let dir = tempfile::tempdir().unwrap();
        let old = dir.path().join("old");
        if has_checkpoint {
            backlog(&old)
        } else {
            Store::open(&old).unwrap().close().unwrap()
        }
        fs::remove_file(journal(&old)).unwrap();
        let report = sledq::repair(&old, dir.path().join("new")).unwrap();
        assert!(report.problems.iter().any(|problem| problem.contains("journal")), "{report:?}");
    }
}

fn journal(store: &Path) -> PathBuf {
    let mut paths = fs::read_dir(store).unwrap().map(|entry| entry.unwrap().path());
    paths.find(|path| path.file_name().unwrap().to_string_lossy().starts_with("journal-")).unwrap()
}

#[test]
fn verify_finds_damage_that_came_while_the_store_was_open() {
    for (file, text) in [
        ("data", "job 00500"),
        ("journal", "in the journal"),
        ("sledq.manifest", "sledq"),
        ("index/db", "checkpoint"),
        ("index/backup", "ready"),
    ] {
        let dir = tempfile::tempdir().unwrap();
        backlog(dir.path());
        let store = Store::open(dir.path()).unwrap();
        store.queue("jobs").unwrap().push(&"in the journal".to_owned()).unwrap();
        assert_eq!(store.verify().unwrap().jobs, 30_001);
        let path = match file {
            "journal" => journal(dir.path()),
            "data" => data_file(dir.path(), text),
            _ => dir.path().join(file),
        };
        flip_at_text(&path, text);
        assert!(matches!(store.verify(), Err(Error::Corrupt { .. })), "{file}");
    }
}

#[cfg(unix)]
#[test]
fn too_few_file_descriptors_are_an_io_error_and_harm_nothing() {
    const PATH: &str = "SLEDQ_STARVED_STORE";
    if let Some(path) = std::env::var_os(PATH) {
        let mut hoard: Vec<_> = std::iter::from_fn(|| fs::File::open("/dev/null").ok()).collect();
        let store = loop {
            match Store::open(&path) {
                Ok(store) => break store,
                Err(error) => assert!(matches!(error, Error::Io { .. }) && hoard.pop().is_some(), "{error}"),
            }
        };
        drop(hoard);
        return assert_eq!(store.verify().unwrap().jobs, 30_000);
    }
    let dir = tempfile::tempdir().unwrap();
    backlog(dir.path());
    let name = std::thread::current().name().unwrap().to_owned();
    let mut child = std::process::Command::new("sh");
    child
        .args(["-c", r#"ulimit -n 64 && exec "$0" --exact "$1""#])
        .arg(std::env::current_exe().unwrap())
        .arg(name);
    let output = child.env(PATH, dir.path()).output().unwrap();
    let said = String::from_utf8_lossy(&output.stdout);
    assert!(said.contains(" 1 passed"), "{said}");
}
