//! One failing create, write, sync, rename or delete, at each step of a store's life in turn.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use fastrand::Rng;
use sledq::internal::{DiskObserver, DiskStep};
use sledq::{Error, JobOptions, Pushed, Result, State, Store};

use crate::campaign::{self, Case, Tally, size};
use crate::workload::{Digest, Ledger, Workload};

/// Fails one of the steps that `counts` picks, once.
struct Saboteur {
    counts: fn(DiskStep, &Path) -> bool,
    kind: ErrorKind,
    steps_left: Mutex<Option<u64>>,
    failed: OnceLock<(DiskStep, PathBuf)>,
}

impl Saboteur {
    fn new(kind: ErrorKind, counts: fn(DiskStep, &Path) -> bool) -> Arc<Self> {
        Arc::new(Self { counts, kind, steps_left: Mutex::default(), failed: OnceLock::new() })
    }

    fn fail_after(&self, steps: u64) {
        *self.steps_left.lock().unwrap() = Some(steps);
    }

    fn failed_step(&self) -> Option<(DiskStep, PathBuf)> {
        self.failed.get().cloned()
    }
}

impl DiskObserver for Saboteur {
    fn before(&self, step: DiskStep, path: &Path) -> io::Result<()> {
        let mut steps_left = self.steps_left.lock().unwrap();
        if let (Some(left), true) = (*steps_left, (self.counts)(step, path)) {
            *steps_left = left.checked_sub(1);
            if left == 0 {
                self.failed.set((step, path.to_owned())).unwrap();
                return Err(self.kind.into());
            }
        }
        Ok(())
    }
}

#[test]
fn a_failing_step_gives_a_typed_error_and_a_whole_store() {
    sledq::on_warning(|warning| {
        eprintln!("sledq: {warning}");
        FAILED_REWRITES
            .lock()
            .unwrap()
            .extend(warning.starts_with("rewriting runs").then(|| warning.to_owned()));
    });
    // Each step fails twice, as an I/O error and as a full disk, until a life has no such step.
    campaign::run(
        "failing steps",
        |tally| tally.get("lives with no step left to fail") >= 2,
        |Case { number, .. }| {
            let step = if number < 40 { number / 2 } else { 20 + (number - 40) / 2 * size(37, 1) };
            fail_step(step, [ErrorKind::Other, ErrorKind::StorageFull][number as usize % 2])
        },
    );
}

static FAILED_REWRITES: Mutex<Vec<String>> = Mutex::new(Vec::new());

fn was_warned_of(path: &Path) -> bool {
    FAILED_REWRITES.lock().unwrap().iter().any(|warning| warning.contains(path.to_str().unwrap()))
}

fn fail_step(step: u64, kind: ErrorKind) -> Tally {
    let (dir, mut tally) = (tempfile::tempdir().unwrap(), Tally::default());
    let path = dir.path().join("store");
    // `failing_reads` has the reads.
    let saboteur = Saboteur::new(kind, |step, _| step != DiskStep::Read);
    saboteur.fail_after(step);
    let mut allowed = [0; 2];
    let outcome = (0..2).try_for_each(|life| live(&path, life, &saboteur, &mut allowed));

    match (saboteur.failed_step(), outcome) {
        (None, outcome) => outcome.map(|()| tally.add("lives with no step left to fail", 1)).unwrap(),
        (Some((step, _)), Err(Error::Io { .. } | Error::DiskFull { .. })) => {
            tally.add(format!("{step:?} reported"), 1)
        }
        // A full disk is met with the reserve or a retry, a failed link by packing, and the lock file only holds a process id.
        (Some((step, path)), Ok(()))
            if kind == ErrorKind::StorageFull || step == DiskStep::Link || path.ends_with("sledq.lock") =>
        {
            tally.add(format!("{step:?} overcome"), 1)
        }
        // No call waits for a merge, so its failure is a warning.
        (Some((step, path)), Ok(())) if was_warned_of(&path) => tally.add(format!("{step:?} warned of"), 1),
        (Some(step), outcome) => panic!("failing {step:?} gave {outcome:?}"),
    }
    let store = Store::open(&path).unwrap();
    store.verify().unwrap();
    assert!(
        allowed.contains(&Ledger::read(&store, 0).unwrap().digest),
        "failing {:?} lost a commit",
        saboteur.failed_step()
    );
    tally
}

fn live(path: &Path, life: u64, saboteur: &Arc<Saboteur>, allowed: &mut [Digest; 2]) -> Result<()> {
    let store = Store::options().tiny_checkpoints(48 << 10).observe_disk(saboteur.clone()).open(path)?;
    let worked = std::thread::scope(|scope| {
        let idle = store.queue::<u8>("idle")?;
        let blocked = scope.spawn(move || idle.pop());
        let worked = work(&store, life, allowed);
        // If the store has halted, that alone must wake the thread.
        let closed = store.sync().and_then(|()| store.close());
        // The failing step may also have been that thread's own.
        let woken = match blocked.join().unwrap().unwrap_err() {
            Error::StoreClosed => closed,
            error => Err(error),
        };
        worked.and(woken)
    });
    worked.and(store.close())
}

fn work(store: &Store, life: u64, allowed: &mut [Digest; 2]) -> Result<()> {
    let mut workload = Workload::attach(store, 0, Rng::with_seed(life), 60_000)?;
    for step in 0..80 {
        workload.step(|digest| allowed[1] = digest)?;
        allowed[0] = allowed[1];
        match step {
            30 => store.sync()?,
            60 => store.compact().map(|()| workload.start_burst())?,
            _ => {}
        }
    }
    workload.release_claims()
}

fn extends_the_journal(step: DiskStep, path: &Path) -> bool {
    step == DiskStep::Allocate && path.to_string_lossy().contains("journal-")
}

fn writes_data(step: DiskStep, path: &Path) -> bool {
    step == DiskStep::Write && path.to_string_lossy().contains("data-")
}

#[test]
fn a_job_whose_ack_cannot_be_written_is_reported_and_runs_again() {
    let dir = tempfile::tempdir().unwrap();
    let saboteur = Saboteur::new(ErrorKind::Other, writes_data);
    let store = Store::options().observe_disk(saboteur.clone()).open(dir.path()).unwrap();
    let queue = store.queue::<u8>("jobs").unwrap();
    let id = queue.push_with(&1, JobOptions::new().backoff(sledq::Backoff::fixed(Duration::ZERO))).unwrap();
    saboteur.fail_after(0);

    let (report, reports) = std::sync::mpsc::channel();
    let pool = store.pool(1).on_error(move |error| report.send(error.clone()).unwrap());
    let pool = pool.serve(&queue, |_, work| Ok(work.set_result(&"x".repeat(1 << 20))?)).start().unwrap();
    pool.wait_until_finished().unwrap();
    assert!(matches!(reports.try_iter().collect::<Vec<_>>()[..], [Error::Io { .. }]));
    let job = store.job(id).unwrap().unwrap();
    assert_eq!((job.state(), job.attempts()), (State::Completed, 2));
}

#[test]
fn a_large_job_that_a_pop_cannot_decode_is_kept_without_writing_it_again() {
    let dir = tempfile::tempdir().unwrap();
    let store = Store::open(dir.path()).unwrap();
    let id = store.queue("jobs").unwrap().push(&"x".repeat(4 << 20)).unwrap();
    store.close().unwrap();

    let saboteur = Saboteur::new(ErrorKind::Other, |step, path| {
        writes_data(step, path) || extends_the_journal(step, path)
    });
    let store = Store::options().observe_disk(saboteur.clone()).open(dir.path()).unwrap();
    let queue = store.queue::<bool>("jobs").unwrap();
    saboteur.fail_after(0);
    assert!(matches!(queue.try_pop(), Err(Error::Decode { .. })));
    assert_eq!(store.job(id).unwrap().unwrap().state(), State::Failed);
}

/// Fails every step that `picks` picks, for as long as it lasts.
struct Shortage {
    picks: fn(DiskStep, &Path) -> bool,
    error: fn() -> io::Error,
    lasts: AtomicBool,
}

impl Shortage {
    fn new(error: fn() -> io::Error, picks: fn(DiskStep, &Path) -> bool) -> Arc<Self> {
        Arc::new(Self { picks, error, lasts: AtomicBool::new(false) })
    }
}

impl DiskObserver for Shortage {
    fn before(&self, step: DiskStep, path: &Path) -> io::Result<()> {
        if self.lasts.load(SeqCst) && (self.picks)(step, path) { Err((self.error)()) } else { Ok(()) }
    }
}

#[test]
fn a_checkpoint_that_is_short_of_file_descriptors_does_not_stop_the_store() {
    const EMFILE: i32 = 24;
    let dir = tempfile::tempdir().unwrap();
    let shortage = Shortage::new(|| io::Error::from_raw_os_error(EMFILE), |step, _| step == DiskStep::Create);
    let store = Store::options().observe_disk(shortage.clone()).open(dir.path()).unwrap();
    let queue = store.queue::<u8>("jobs").unwrap();
    queue.push(&1).unwrap();
    store.queue("enough to compact").unwrap().push(&"x".repeat(1 << 20)).unwrap();
    shortage.lasts.store(true, SeqCst);
    assert!(matches!(store.compact(), Err(Error::Io { .. })));
    assert_eq!(queue.try_pop().unwrap(), Some(1));
    shortage.lasts.store(false, SeqCst);
    store.compact().unwrap();
    queue.push(&2).unwrap();
}

#[test]
fn compact_does_its_own_work_after_finishing_a_stalled_checkpoint() {
    let dir = tempfile::tempdir().unwrap();
    let shortage = Shortage::new(|| ErrorKind::StorageFull.into(), writes_data);
    let store = Store::options().observe_disk(shortage.clone()).open(dir.path()).unwrap();
    let (queue, page) = (store.queue::<String>("pages").unwrap(), "x".repeat(10_000));
    shortage.lasts.store(true, SeqCst);
    while queue.push(&page).is_ok() {}
    // The stalled checkpoint still holds them all.
    queue.clear().unwrap();
    shortage.lasts.store(false, SeqCst);
    store.compact().unwrap();
    let files = crate::files::read(dir.path());
    assert!(files.values().all(|bytes| memchr::memmem::find(bytes, page.as_bytes()).is_none()));
}

#[test]
fn when_one_of_many_pushes_of_a_key_fails_every_duplicate_names_the_job_that_committed() {
    let dir = tempfile::tempdir().unwrap();
    let saboteur = Saboteur::new(ErrorKind::Other, writes_data);
    let store = Store::options().observe_disk(saboteur.clone()).open(dir.path()).unwrap();
    let (queue, page) = (store.queue::<String>("links").unwrap(), "x".repeat(1 << 20));
    saboteur.fail_after(0);

    let push = |thread: usize| match thread % 2 {
        0 => queue.push_unique("key", &page, JobOptions::new()).map(|pushed| vec![pushed]),
        _ => queue.push_unique_batch([("key", &page), ("key", &page)], JobOptions::new()),
    };
    let outcomes: Vec<_> = std::thread::scope(|scope| {
        let threads: Vec<_> = (0..32).map(|thread| scope.spawn(move || push(thread))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    assert_eq!(outcomes.iter().filter(|outcome| outcome.is_err()).count(), 1);
    let answers: Vec<Pushed> = outcomes.into_iter().flatten().flatten().collect();
    let stored: Vec<_> = queue.all_jobs().map(|job| job.unwrap().id()).collect();
    assert_eq!((stored.len(), answers.iter().filter(|pushed| pushed.is_new()).count()), (1, 1));
    assert!(answers.iter().all(|pushed| pushed.id() == stored[0]));
}

/// Panics at a journal's next write once it is armed, when the commit has changed the trees.
#[derive(Default)]
struct PanicAtWrite(AtomicBool);

impl DiskObserver for PanicAtWrite {
    fn before(&self, step: DiskStep, path: &Path) -> io::Result<()> {
        let is_commit = step == DiskStep::Write && path.to_string_lossy().contains("journal-");
        assert!(!(is_commit && self.0.swap(false, SeqCst)), "on purpose");
        Ok(())
    }
}

#[test]
fn a_panic_within_a_commit_halts_the_store_and_a_reopen_is_whole() {
    let (dir, observer) = (tempfile::tempdir().unwrap(), Arc::new(PanicAtWrite::default()));
    let store = Store::options().observe_disk(observer.clone()).open(dir.path()).unwrap();
    let (queue, idle) = (store.queue::<u8>("jobs").unwrap(), store.queue::<u8>("idle").unwrap());
    queue.push(&1).unwrap();
    std::thread::scope(|scope| {
        let blocked = scope.spawn(|| idle.pop());
        while idle.num_waiting() == 0 {
            std::thread::yield_now();
        }
        observer.0.store(true, SeqCst);
        assert!(scope.spawn(|| queue.push_batch(&[2, 3])).join().is_err());
        assert!(matches!(blocked.join().unwrap(), Err(Error::Io { .. })));
    });
    assert!(queue.push(&4).unwrap_err().to_string().contains("a panic interrupted a commit"));
    drop((store, queue, idle));

    let queue = Store::open(dir.path()).unwrap().queue::<u8>("jobs").unwrap();
    assert_eq!(queue.try_iter().collect::<Result<Vec<_>>>().unwrap(), [1]);
}

#[test]
fn a_result_meets_a_full_disk_alike_alone_and_in_a_transaction() {
    let dir = tempfile::tempdir().unwrap();
    let shortage = Shortage::new(|| ErrorKind::StorageFull.into(), writes_data);
    let store = Store::options().observe_disk(shortage.clone()).open(dir.path()).unwrap();
    let (queue, result) = (store.queue::<u8>("jobs").unwrap(), "x".repeat(4 << 20));
    queue.push_batch(&[1, 2, 3]).unwrap();
    let claim = || queue.try_claim().unwrap().unwrap();
    shortage.lasts.store(true, SeqCst);

    let alone = claim();
    let id = alone.id();
    let error = alone.ack_with(&result).unwrap_err();
    assert!(matches!(error, Error::DiskFull { .. }));
    assert!(store.job(id).unwrap().unwrap().errors()[0].message().ends_with(&error.to_string()));
    let mut tx = store.transaction();
    tx.ack_with(claim(), &result).unwrap();
    assert!(matches!(tx.commit(), Err(Error::DiskFull { .. })));
    claim().ack().unwrap();
    assert_eq!((queue.counts().scheduled, queue.stats().unwrap().totals.completed), (2, 1));
}

#[test]
fn once_a_large_payload_has_met_a_full_disk_acked_jobs_are_not_kept() {
    let dir = tempfile::tempdir().unwrap();
    let shortage = Shortage::new(|| ErrorKind::StorageFull.into(), writes_data);
    let store = Store::options().observe_disk(shortage.clone()).open(dir.path()).unwrap();
    let (queue, page) = (store.queue::<String>("pages").unwrap(), "x".repeat(100_000));
    queue.push(&page).unwrap();
    shortage.lasts.store(true, SeqCst);
    assert!(matches!(queue.push(&page), Err(Error::DiskFull { .. })));
    queue.try_claim().unwrap().unwrap().ack().unwrap();
    assert_eq!(queue.counts().completed, 0);
}

#[test]
fn after_a_failed_sync_a_reopen_writes_the_unsynced_commits_again() {
    /// As Linux does, it forgets the writes that a failed sync should have covered.
    #[derive(Default)]
    struct ForgetfulDisk {
        fails: AtomicBool,
        forgotten: Mutex<BTreeSet<PathBuf>>,
    }

    impl DiskObserver for ForgetfulDisk {
        fn before(&self, step: DiskStep, path: &Path) -> io::Result<()> {
            match step {
                DiskStep::Write if self.fails.load(SeqCst) => {
                    self.forgotten.lock().unwrap().insert(path.to_owned());
                }
                DiskStep::Write => drop(self.forgotten.lock().unwrap().remove(path)),
                DiskStep::Sync if self.fails.load(SeqCst) => return Err(ErrorKind::Other.into()),
                _ => {}
            }
            Ok(())
        }
    }

    let (dir, disk) = (tempfile::tempdir().unwrap(), Arc::new(ForgetfulDisk::default()));
    let options = Store::options().durability(sledq::Durability::ProcessCrash).observe_disk(disk.clone());
    let queue = options.open(dir.path()).unwrap().queue::<String>("jobs").unwrap();
    queue.push(&"synced".to_owned()).unwrap();
    disk.fails.store(true, SeqCst);
    queue.push(&"x".repeat(1 << 20)).unwrap();
    assert!(queue.store().sync().and(queue.store().close()).is_err());
    assert_eq!(disk.forgotten.lock().unwrap().len(), 2, "the journal and the data file");

    disk.fails.store(false, SeqCst);
    assert_eq!(options.open(dir.path()).unwrap().verify().unwrap().jobs, 2);
    assert_eq!(*disk.forgotten.lock().unwrap(), BTreeSet::new());
}
