//! What a release stored opens, whole, in every later one. Never change a fixture: add another.

use std::any::Any;
use std::fs;
use std::path::{Path, PathBuf};

use sledq::{Error, JobOptions, State, Store};

use crate::buffer_sample;
use crate::defaults::with_todays_defaults;
use crate::sample::{self, export, files, write_files};

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

fn released_export(name: &str) -> String {
    let export = fs::read_to_string(fixture(&format!("{name}.jsonl"))).unwrap();
    if name < "format-3" { with_todays_defaults(&export) } else { export }
}

fn copy_of(name: &str) -> tempfile::TempDir {
    let dir = tempfile::tempdir().unwrap();
    write_files(dir.path(), files(&fixture(name)));
    dir
}

#[test]
fn a_killed_store_of_format_1_opens_whole() {
    sample_opens_whole("format-1");
}

#[test]
fn a_killed_store_of_format_2_opens_whole() {
    sample_opens_whole("format-2");
}

#[test]
fn a_killed_store_of_format_3_opens_whole() {
    sample_opens_whole("format-3");
}

#[test]
fn the_buffers_and_updates_of_format_3_open_and_import_whole() {
    let (dir, empty, expected) =
        (copy_of("format-3-buffers"), tempfile::tempdir().unwrap(), released_export("format-3-buffers"));
    for (path, cap) in [(dir.path(), Some(64 << 20)), (empty.path(), None)] {
        let clock = buffer_sample::clock();
        let store = Store::options().clock(clock.clone()).open(path).unwrap();
        if cap.is_none() {
            store.import(expected.as_bytes()).unwrap();
        }
        assert_eq!((export(&store), store.max_disk_bytes().unwrap()), (expected.clone(), cap));
        buffer_sample::assert_it_goes_on(&store, &clock).unwrap();
    }
}

#[test]
fn the_flows_of_a_killed_store_of_format_2_open_whole() {
    let dir = copy_of("format-2-flows");
    let store = sample::options().open(dir.path()).unwrap();
    assert_eq!(export(&store), released_export("format-2-flows"));
    crate::flows::assert_they_go_on(&store);
}

#[test]
fn a_killed_shared_store_of_format_2_opens_with_its_shapes_and_history() {
    let dir = copy_of("format-2-shared");
    let store = sample::options().open(dir.path()).unwrap();
    assert!(export(&store) == released_export("format-2-shared"));
    let pages = store.queue::<sample::Page>("pages").unwrap();
    assert_eq!((store.verify().unwrap().jobs, pages.latency().unwrap().running.timing().count), (8, 2));
    assert_eq!(pages.history(sample::HOUR).unwrap()[0].done, 2);
    assert!(pages.all_jobs().all(|job| store.job(job.unwrap().id()).unwrap().is_some()));
    let interrupted = pages.try_claim().unwrap().unwrap();
    assert_eq!((interrupted.url.as_str(), interrupted.attempt()), ("migrated", 2));
}

/// Release 1dfa084 made it with [`sample::fill_shapes_and_flows`], and was then sent `SIGKILL`.
#[test]
fn a_store_that_the_release_of_format_2_was_killed_in_opens_and_repairs_whole() {
    let (dir, repaired) = (copy_of("format-2-killed"), tempfile::tempdir().unwrap());
    assert_eq!(sledq::repair(dir.path(), repaired.path()).unwrap().problems, [""; 0]);
    for (path, is_original) in [(dir.path(), true), (repaired.path(), false)] {
        let store = sample::options().open(path).unwrap();
        assert!(!is_original || export(&store) == released_export("format-2-killed"));
        let pages = store.queue::<sample::Page>("pages").unwrap();
        let pages = Vec::from_iter(pages.try_iter().map(Result::unwrap).map(|page| (page.url, page.depth)));
        let expected = ["sealed", "journaled"]
            .map(|round| [(format!("{round} old"), None), (format!("{round} new"), Some(3))]);
        assert_eq!(pages, expected.as_flattened());
        crate::flows::assert_they_go_on(&store);
    }
}

#[test]
fn a_store_of_format_1_with_two_volumes_opens_whole_and_keeps_nothing_of_them() {
    let (dir, expected) = (copy_of("format-1-two-volumes"), released_export("format-1-two-volumes"));
    for _ in 0..2 {
        let store = sample::options().open(dir.path()).unwrap();
        let verified = store.verify().unwrap();
        assert_eq!((verified.queues, verified.jobs, verified.keys, verified.schedules), (3, 1242, 934, 1));
        assert!(export(&store) == expected);
    }
    assert!(files(dir.path()).iter().all(|(path, _)| !path.to_string_lossy().starts_with("sled-")));
}

#[test]
fn repair_reads_format_1_even_after_an_open_was_refused() {
    let sled_file = "sled-000000000001/db";
    for (name, jobs, damage) in [
        ("format-1", 25, 0..0),
        ("format-1-two-volumes", 1242, 0..512),
        ("format-1-two-volumes", 1242, 200_000..200_001),
    ] {
        let (dir, new) = (copy_of(name), tempfile::tempdir().unwrap());
        let mut bytes = fs::read(dir.path().join(sled_file)).unwrap();
        bytes[damage.clone()].iter_mut().for_each(|byte| *byte = if damage.start == 0 { 0 } else { !*byte });
        fs::write(dir.path().join(sled_file), bytes).unwrap();
        let before = sledq::repair(dir.path(), new.path().join("before")).unwrap();
        assert!(before.jobs <= jobs && before.jobs + before.lost_records >= jobs, "{before:?}");

        let opened = sample::options().open(dir.path());
        assert_eq!(opened.is_ok(), before.problems.is_empty(), "{before:?}");
        if opened.is_err() {
            assert_eq!(sledq::repair(dir.path(), new.path().join("after")).unwrap(), before);
        }
    }
}

#[test]
fn the_index_has_a_tree_for_each_state_keyed_by_queue_score_and_id() {
    let dir = tempfile::tempdir().unwrap();
    let store = sample::options().open(dir.path()).unwrap();
    let (queue, page) = (store.queue::<String>("pages").unwrap(), "x".repeat(20_000));
    for score in [7, -300, 0, 300, -1] {
        queue.push_with(&page, JobOptions::new().score(score)).unwrap();
    }
    store.compact().and_then(|()| store.close()).unwrap();

    let index = sled::Config::new().path(dir.path().join("index")).segment_size(1 << 20);
    let index = std::iter::repeat_with(|| index.open()).take(100_000).find_map(Result::ok).unwrap();
    let names = index.tree_names();
    assert!(
        ["ready", "scheduled", "running", "completed", "failed", "cancelled", "meta"]
            .iter()
            .all(|name| names.contains(&(*name).into()))
    );
    let field = |key: &[u8], at: usize| u64::from_be_bytes(key[at..at + 8].try_into().unwrap());
    let keys = index.open_tree("ready").unwrap().iter().keys().map(Result::unwrap);
    let ready = Vec::from_iter(keys.map(|key| ((field(&key, 8) ^ 1 << 63) as i64, field(&key, 16))));
    assert_eq!(ready, [(-300, 2), (-1, 5), (0, 3), (7, 1), (300, 4)]);
}

fn sample_opens_whole(name: &str) {
    let dir = copy_of(name);
    let store = sample::options().open(dir.path()).unwrap();
    let expected = released_export(name);
    assert_eq!(export(&store), expected);

    let verified = store.verify().unwrap();
    assert_eq!((verified.queues, verified.jobs, verified.keys, verified.schedules), (4, 25, 6, 3));
    let texts = store.queue::<String>("texts").unwrap();
    let by_state: Vec<_> = State::ALL[..6].iter().map(|state| texts.counts().of(*state)).collect();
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
    let (dir, released) =
        (tempfile::tempdir().unwrap(), fs::read_to_string(fixture("format-1.jsonl")).unwrap());
    let store = sample::options().open(dir.path()).unwrap();
    store.import(released.as_bytes()).unwrap();
    assert_eq!(export(&store), released_export("format-1"));
}

#[test]
fn a_store_of_a_newer_format_is_refused_untouched() {
    let dir = copy_of("format-1");
    let path = dir.path().join("sledq.manifest");
    let mut manifest = fs::read(&path).unwrap();
    manifest[8..12].copy_from_slice(&4_u32.to_le_bytes());
    let checksum = crc32fast::hash(&manifest[..508]);
    manifest[508..].copy_from_slice(&checksum.to_le_bytes());
    fs::write(path, manifest).unwrap();

    let before = files(dir.path());
    assert!(matches!(Store::open(dir.path()), Err(Error::NewerFormat { found: 4, supported: 3, .. })));
    assert!(matches!(
        sledq::repair(dir.path(), dir.path().with_extension("new")),
        Err(Error::NewerFormat { .. })
    ));
    assert!(before == files(dir.path()));
}

#[test]
fn a_snapshot_that_sled_never_finished_does_not_stop_an_open() {
    let dir = copy_of("format-2");
    fs::write(dir.path().join("index/snap.0000000000FFFFFF.generating"), "torn").unwrap();
    assert_eq!(sample::options().open(dir.path()).unwrap().verify().unwrap().jobs, 25);
}

/// Writes the sample as a kill would leave it, and its export, to the path in `SLEDQ_FIXTURE`. One that
/// ends in `buffers`, `flows`, `killed` or `shared` gets that sample.
#[test]
#[ignore = "makes the fixture for a new format version"]
fn write_fixture() {
    let Some(target) = std::env::var_os("SLEDQ_FIXTURE").map(PathBuf::from) else { return };
    let dir = tempfile::tempdir().unwrap();
    let is = |kind| target.to_string_lossy().ends_with(kind);
    let mut store = sample::options().open(dir.path()).unwrap();
    let _running: Box<dyn Any> = if is("flows") {
        Box::new(sample::fill_flows(&store).map(Some).unwrap())
    } else if is("buffers") {
        store.close().unwrap();
        store = sample::options().max_disk_bytes(64 << 20).open(dir.path()).unwrap();
        Box::new(buffer_sample::fill(&store, Store::compact).map(Some).unwrap())
    } else if is("killed") {
        Box::new(sample::fill_shapes_and_flows(&store).unwrap())
    } else if is("shared") {
        store.close().unwrap();
        let owner = sample::options().shared(true).open(dir.path()).unwrap();
        store = sample::options().shared(true).open(dir.path()).unwrap();
        // An owner stores the history as it closes, and the client then takes over.
        Box::new(
            sample::fill_as_client(&store)
                .and_then(|claim| owner.close().and(claim.report_progress(1, 2)).map(|()| claim))
                .unwrap(),
        )
    } else {
        Box::new(sample::fill(&store).unwrap())
    };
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
