//! A backlog in push order is written once: its journals stay as data files.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use sledq::internal::{DiskObserver, DiskStep};
use sledq::{Durability, JobOptions, PersistentQueue, Store, StoreOptions};

type Outcome = Result<(), Box<dyn std::error::Error>>;

const JOBS: usize = 4000;
const PAYLOAD_BYTES: usize = 256;

fn options() -> StoreOptions {
    Store::options().durability(Durability::ProcessCrash).tiny_checkpoints(128 << 10)
}

fn payload(number: usize) -> String {
    format!("job {number:0width$}", width = PAYLOAD_BYTES - 4)
}

fn numbers_in(store: &Store) -> Vec<usize> {
    let queue = store.queue::<String>("jobs").unwrap();
    std::iter::from_fn(|| queue.try_pop().unwrap()).map(|text| text[4..].parse().unwrap()).collect()
}

/// Fills a store, and then purges each seventh job. Returns the others.
fn fill(options: StoreOptions, path: &Path) -> sledq::Result<Vec<usize>> {
    let store = options.open(path)?;
    let queue = store.queue::<String>("jobs")?;
    let ids = (0..JOBS).map(|number| queue.push(&payload(number))).collect::<sledq::Result<Vec<_>>>()?;
    for id in ids.into_iter().step_by(7) {
        assert!(store.purge(id)?);
    }
    store.close().map(|()| (0..JOBS).filter(|number| number % 7 != 0).collect())
}

fn kept_journals(path: &Path) -> Vec<PathBuf> {
    let files = fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path());
    let data = files.filter(|file| file.file_name().unwrap().to_string_lossy().starts_with("data-"));
    let mut kept = Vec::from_iter(data.filter(|file| fs::read(file).unwrap().starts_with(b"sledq\0jn")));
    kept.sort();
    kept
}

/// Flips a bit in the payloads of two jobs of a kept journal that have a purged one between them, and returns the first's number.
fn damage_two_jobs(path: &Path) -> usize {
    let file = &kept_journals(path)[1];
    let mut bytes = fs::read(file).unwrap();
    let find = |number| memchr::memmem::find(&bytes, payload(number).as_bytes());
    let number = (5..JOBS).step_by(7).filter(|&number| find(number).is_some()).nth(2).unwrap();
    [number, number + 3].map(|number| find(number).unwrap()).into_iter().for_each(|at| bytes[at + 99] ^= 1);
    fs::write(file, bytes).unwrap();
    number
}

#[test]
fn a_backlog_stays_in_its_journals_and_comes_back_without_what_was_removed() -> Outcome {
    let dir = tempfile::tempdir()?;
    let expected = fill(options(), dir.path())?;
    let kept_bytes: u64 = kept_journals(dir.path()).iter().map(|file| file.metadata().unwrap().len()).sum();
    assert!(
        kept_bytes as usize > JOBS * PAYLOAD_BYTES / 4 * 3,
        "only {kept_bytes} bytes of journals were kept"
    );

    let store = options().open(dir.path())?;
    assert_eq!(store.verify()?.jobs as usize, expected.len());
    assert_eq!(numbers_in(&store), expected);
    store.compact()?;
    assert!(kept_journals(dir.path()).is_empty());
    Ok(())
}

#[test]
fn jobs_that_have_changed_or_are_out_of_order_are_packed_between_the_kept_ones() -> Outcome {
    let dir = tempfile::tempdir()?;
    let store = options().open(dir.path())?;
    let (queue, mut expected) = (store.queue::<String>("jobs")?, Vec::new());
    for number in 0..JOBS {
        let score = -i64::from(number % 500 == 300);
        let id = queue.push_with(&payload(number), JobOptions::new().score(score))?;
        if number % 500 == 100 {
            assert!(store.cancel(id)? && store.retry(id)?);
        }
        expected.push((score, number));
    }
    store.close()?;
    assert!(!kept_journals(dir.path()).is_empty());

    let store = options().open(dir.path())?;
    store.verify()?;
    let is_retried =
        |job: &sledq::Result<sledq::Job>| job.as_ref().is_ok_and(|job| job.updated() > job.created());
    assert_eq!(store.queue::<String>("jobs")?.all_jobs().filter(is_retried).count(), JOBS / 500);
    expected.sort_unstable();
    assert_eq!(numbers_in(&store), Vec::from_iter(expected.into_iter().map(|(_, number)| number)));
    Ok(())
}

#[test]
fn jobs_that_leave_before_the_checkpoint_stay_gone_however_they_cut_up_the_journal() -> Outcome {
    // The last cuts it into pieces that are too short to keep.
    for (every, batch, is_kept) in [(300, 1, true), (290, 10, true), (301, 10, true), (13, 1, false)] {
        let dir = tempfile::tempdir()?;
        let store = options().open(dir.path())?;
        let queue = store.queue::<String>("jobs")?;
        for first in (0..JOBS).step_by(batch) {
            let ids = queue.push_batch(&Vec::from_iter((first..first + batch).map(payload)))?;
            for (_, id) in (first..).zip(ids).filter(|(number, _)| number % every == 0) {
                assert!(store.purge(id)?);
            }
        }
        store.close()?;
        assert_eq!(!kept_journals(dir.path()).is_empty(), is_kept, "every {every}");
        let store = options().open(dir.path())?;
        store.verify()?;
        assert_eq!(numbers_in(&store), Vec::from_iter((0..JOBS).filter(|number| number % every != 0)));
    }
    Ok(())
}

#[test]
fn only_as_many_queues_keep_their_journals_as_the_cache_has_room_for() -> Outcome {
    let dir = tempfile::tempdir()?;
    let store = options().open(dir.path())?;
    let mut kept = Vec::new();
    for name in 0..8 {
        let queue = store.queue::<String>(&name.to_string())?;
        (0..JOBS / 2).try_for_each(|number| queue.push(&payload(number)).map(drop))?;
        store.compact()?;
        kept.push(kept_journals(dir.path()).len());
    }
    assert!(kept[0] > 0 && kept[3] > kept[2] && kept[7] <= kept[3], "{kept:?}");
    Ok(())
}

#[test]
fn a_file_system_without_hard_links_gets_packed_runs() -> Outcome {
    struct NoLinks;
    impl DiskObserver for NoLinks {
        fn before(&self, step: DiskStep, _: &Path) -> io::Result<()> {
            if step == DiskStep::Link { Err(io::Error::other("not supported")) } else { Ok(()) }
        }
    }
    let dir = tempfile::tempdir()?;
    let expected = fill(options().observe_disk(Arc::new(NoLinks)), dir.path())?;
    assert!(kept_journals(dir.path()).is_empty());
    assert_eq!(numbers_in(&options().open(dir.path())?), expected);
    Ok(())
}

#[test]
fn damage_is_refused_and_a_repair_loses_only_the_commits_that_it_touches() -> Outcome {
    let (dir, repaired) = (tempfile::tempdir()?, tempfile::tempdir()?);
    let mut expected = fill(options(), dir.path())?;
    let damaged = damage_two_jobs(dir.path());
    assert!(matches!(options().open(dir.path())?.verify(), Err(sledq::Error::Corrupt { .. })));

    assert_eq!(sledq::repair(dir.path(), repaired.path())?.lost_records, 2);
    expected.retain(|number| ![damaged, damaged + 3].contains(number));
    assert_eq!(numbers_in(&Store::open(repaired.path())?), expected);
    Ok(())
}

#[test]
fn a_repair_finds_their_jobs_without_the_index() -> Outcome {
    let (dir, repaired) = (tempfile::tempdir()?, tempfile::tempdir()?);
    let expected = fill(options(), dir.path())?;
    let damaged = damage_two_jobs(dir.path());
    fs::remove_dir_all(dir.path().join("index"))?;

    sledq::repair(dir.path(), repaired.path())?;
    let found = numbers_in(&Store::open(repaired.path())?);
    assert_eq!(
        Vec::from_iter(expected.into_iter().filter(|number| found.binary_search(number).is_err())),
        [damaged, damaged + 3]
    );
    Ok(())
}

#[test]
fn a_few_failed_jobs_keep_no_journal_from_being_deleted() -> Outcome {
    let dir = tempfile::tempdir()?;
    fill(options(), dir.path())?;
    let kept = kept_journals(dir.path());
    let queue: PersistentQueue<String> = options().open(dir.path())?.queue("jobs")?;
    for (index, claim) in std::iter::from_fn(|| queue.try_claim().unwrap()).enumerate() {
        if index % 100 == 0 { claim.fail("on purpose")? } else { claim.ack()? }
    }
    // More work brings the next checkpoint, without a compaction.
    let began = std::time::Instant::now();
    while kept.iter().any(|file| file.exists()) {
        assert!(began.elapsed().as_secs() < 60, "a journal is still there");
        queue.push(&payload(0)).and_then(|_| queue.try_pop())?;
    }
    assert_eq!(queue.counts().failed, 35);
    Ok(())
}

#[test]
fn two_queues_share_one_kept_journal_and_a_repair_without_the_index_finds_both() -> Outcome {
    let (dir, repaired) = (tempfile::tempdir()?, tempfile::tempdir()?);
    let store = options().open(dir.path())?;
    for name in ["a", "b"].repeat(100) {
        store.queue::<u32>(name)?.push_batch(&[7; 100])?;
    }
    store.close()?;
    let contents = Vec::from_iter(kept_journals(dir.path()).iter().map(|file| fs::read(file).unwrap()));
    assert!(!contents.is_empty() && contents.windows(2).all(|pair| pair[0] != pair[1]));
    fs::remove_dir_all(dir.path().join("index"))?;
    assert_eq!(sledq::repair(dir.path(), repaired.path())?.jobs, 20_000);
    Ok(())
}

#[test]
fn a_repair_without_the_index_undoes_no_migration() -> Outcome {
    let (dir, repaired) = (tempfile::tempdir()?, tempfile::tempdir()?);
    let expected = fill(options(), dir.path())?;
    let store = options().open(dir.path())?;
    store.migrate("jobs", sledq::QueueOptions::new().version(1), |text: String| {
        text.replace("job 0", "job 1")
    })?;
    store.close()?;
    fs::remove_dir_all(dir.path().join("index"))?;
    sledq::repair(dir.path(), repaired.path())?;
    let jobs = Store::open(repaired.path())?.queue::<String>("jobs")?.all_jobs();
    let is_migrated = |job: &sledq::Job| job.payload::<String>().is_ok_and(|text| text.starts_with("job 1"));
    assert_eq!(jobs.map(Result::unwrap).filter(is_migrated).count(), expected.len());
    Ok(())
}
