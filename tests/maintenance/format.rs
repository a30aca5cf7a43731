//! What a release stored opens, whole, in every later one. Never change a fixture: add another.

use std::fs;
use std::path::{Path, PathBuf};

use sledq::{Error, State, Store};

use crate::sample::{self, export, files, write_files};

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

fn copy_of_format_1() -> tempfile::TempDir {
    let dir = tempfile::tempdir().unwrap();
    write_files(dir.path(), files(&fixture("format-1")));
    dir
}

#[test]
fn a_killed_store_of_format_1_opens_whole() {
    let dir = copy_of_format_1();
    let store = sample::options().open(dir.path()).unwrap();
    let expected = fs::read_to_string(fixture("format-1.jsonl")).unwrap();
    assert_eq!(export(&store), expected);

    let verified = store.verify().unwrap();
    assert_eq!((verified.queues, verified.jobs, verified.keys, verified.schedules), (4, 25, 6, 3));
    let texts = store.queue::<String>("texts").unwrap();
    let by_state: Vec<_> = State::ALL.iter().map(|state| texts.counts().of(*state)).collect();
    assert_eq!(by_state, [9, 4, 0, 4, 2, 2]);
    // These go through the stored filters and hashes, which a listing does not.
    assert!(texts.all_jobs().all(|job| store.job(job.unwrap().id()).unwrap().is_some()));
    assert!(texts.key_holder("sealed for ever").unwrap().is_some());

    store.compact().unwrap();
    assert_eq!(export(&store), expected);
    let interrupted = texts.try_claim().unwrap().unwrap();
    assert_eq!((interrupted.as_str(), interrupted.attempt()), ("running", 2));
}

#[test]
fn an_export_of_format_1_imports_whole() {
    let (dir, expected) =
        (tempfile::tempdir().unwrap(), fs::read_to_string(fixture("format-1.jsonl")).unwrap());
    let store = sample::options().open(dir.path()).unwrap();
    store.import(expected.as_bytes()).unwrap();
    assert_eq!(export(&store), expected);
}

#[test]
fn a_store_of_a_newer_format_is_refused_untouched() {
    let dir = copy_of_format_1();
    let path = dir.path().join("sledq.manifest");
    let mut manifest = fs::read(&path).unwrap();
    manifest[8..12].copy_from_slice(&2_u32.to_le_bytes());
    let checksum = crc32fast::hash(&manifest[..508]);
    manifest[508..].copy_from_slice(&checksum.to_le_bytes());
    fs::write(path, manifest).unwrap();

    let before = files(dir.path());
    assert!(matches!(Store::open(dir.path()), Err(Error::NewerFormat { found: 2, supported: 1, .. })));
    assert!(matches!(
        sledq::repair(dir.path(), dir.path().with_extension("new")),
        Err(Error::NewerFormat { .. })
    ));
    assert!(before == files(dir.path()));
}

#[test]
fn a_snapshot_that_sled_never_finished_does_not_stop_an_open() {
    let dir = copy_of_format_1();
    fs::write(dir.path().join("sled-000000000001/snap.0000000000FFFFFF.generating"), "torn").unwrap();
    assert_eq!(sample::options().open(dir.path()).unwrap().verify().unwrap().jobs, 25);
}

/// Writes the sample as a kill would leave it, and its export, to the path in `SLEDQ_FIXTURE`.
#[test]
#[ignore = "makes the fixture for a new format version"]
fn write_fixture() {
    let Some(target) = std::env::var_os("SLEDQ_FIXTURE").map(PathBuf::from) else { return };
    let dir = tempfile::tempdir().unwrap();
    let store = sample::options().open(dir.path()).unwrap();
    let _running = sample::fill(&store).unwrap();
    let mut files = files(dir.path());
    files.retain(|(path, _)| !["reserve", "sledq.lock"].contains(&path.to_str().unwrap()));
    for (_, journal) in files.iter_mut().filter(|(path, _)| path.to_string_lossy().starts_with("journal-")) {
        journal.truncate(journal.iter().rposition(|&byte| byte != 0).unwrap() + 64);
        journal.extend(b"a torn tail");
    }
    write_files(&target, files.clone());

    let copy = tempfile::tempdir().unwrap();
    write_files(copy.path(), files);
    fs::write(target.with_extension("jsonl"), export(&sample::options().open(copy.path()).unwrap())).unwrap();
}
