//! Kills and power cuts in a program made of flows. Each final step is released once, and never early.

use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};

use fastrand::Rng;
use sledq::internal::{DiskObserver, DiskStep};
use sledq::{Failure, Hold, JobOptions, PersistentQueue, QueueOptions, Retention, Store, StoreOptions, Work};

use crate::campaign::{self, Case, Tally, size};
use crate::files::{self, Files};
use crate::simulated_disk::SimulatedDisk;

const ROUNDS: u64 = 3;
const MEMBERS: u64 = 12;
/// More than one slice releases.
const DEPENDENTS: u64 = 700;

fn options() -> StoreOptions {
    Store::options().tiny_checkpoints(32 << 10)
}

/// Members, their children, final steps, and the many dependents of each of those.
fn queues(store: &Store) -> [PersistentQueue<u64>; 4] {
    let none = Retention::newest(0);
    let options = QueueOptions::new().max_attempts(u32::MAX).keep_completed(none).keep_results(none);
    ["members", "children", "merges", "mails"].map(|name| store.queue_with(name, options.clone()).unwrap())
}

/// Fills what is not filled yet, and works until all is done. It calls `tick` for each step of its own.
fn run_program(store: &Store, tick: fn()) {
    let [members, children, merges, mails] = queues(store);
    for round in 0..ROUNDS {
        let (batch, once) =
            (store.batch(&round.to_string()).unwrap(), JobOptions::new().hold_key(Hold::Forever));
        if batch.is_sealed().unwrap() {
            continue;
        }
        let merge =
            merges.push_unique(round.to_string(), &round, once.clone().after_batch(&batch)).unwrap().id();
        let keyed = (0..DEPENDENTS).map(|number| (format!("{round} {number}"), &round));
        mails.push_unique_batch(keyed, once.clone().after(&[merge])).unwrap();
        for number in 0..MEMBERS {
            members.push_unique(format!("{round} {number}"), &number, once.clone().in_batch(&batch)).unwrap();
            tick();
        }
        batch.seal().unwrap();
    }

    let for_children = children.clone();
    let member = move |number: u64, work: &mut Work| {
        tick();
        let secret = work.step("secret", || Ok::<_, Failure>(fastrand::u64(..)))?;
        let child = work.wait_for_children("child", |work| Ok(work.push(&for_children, &secret)?))?.next();
        expect(
            child.is_some_and(|child| child.unwrap().payload::<u64>().unwrap() == secret),
            "a step was done twice",
        )?;
        Ok(work.set_result(&number)?)
    };
    let merge = move |_, work: &mut Work| {
        tick();
        let results =
            Vec::from_iter(work.prerequisites().filter_map(|job| job.unwrap().result::<u64>().unwrap()));
        expect(results == Vec::from_iter(0..MEMBERS), "a final step ran early")
    };
    let pool = store
        .pool(2)
        .serve(&merges, merge)
        .serve(&children, |_, _| Ok(()))
        .serve(&members, member)
        .serve(&mails, |_, _| Ok(()));
    pool.start().unwrap().wait_until_finished().unwrap();
}

fn expect(holds: bool, otherwise: &str) -> Result<(), Failure> {
    if holds { Ok(()) } else { Err(Failure::permanent(otherwise)) }
}

/// Checks a store as a crash left it, finishes its work, and checks again.
fn check(files: &Files, tally: &mut Tally) {
    let dir = tempfile::tempdir().unwrap();
    files::write(dir.path(), files);
    let store = options().open(&dir).unwrap();
    store.verify().unwrap();
    let totals = || queues(&store).map(|queue| queue.stats().unwrap().totals);
    let succeeded = store.batches().unwrap().iter().filter(|batch| batch.has_succeeded()).count() as u64;
    let [_, _, merges, mails] = totals();
    assert_eq!((merges.unblocked, mails.unblocked), (succeeded, merges.completed * DEPENDENTS));
    tally.add(format!("with {succeeded} batches done"), 1);

    run_program(&store, || {});
    for queue in queues(&store) {
        assert_eq!(queue.jobs(sledq::State::Failed).next().map(|job| format!("{job:?}")), None);
    }
    let expected = [MEMBERS, MEMBERS, 1, DEPENDENTS].map(|jobs| (ROUNDS * jobs, ROUNDS * jobs));
    assert_eq!(totals().map(|totals| (totals.pushed, totals.completed)), expected);
    assert_eq!(
        totals().map(|totals| totals.unblocked),
        [MEMBERS, 0, 1, DEPENDENTS].map(|jobs| ROUNDS * jobs)
    );
    store.verify().unwrap();
    tally.add("crashes", 1);
}

#[test]
fn kills_release_no_final_step_early_or_twice() {
    campaign::run(
        "flows and kills",
        |tally| tally.get("crashes") >= size(12, 1000),
        |Case { mut rng, .. }| {
            let (dir, mut tally) = (tempfile::tempdir().unwrap(), Tally::default());
            for _ in 0..4 {
                let mut child = Command::new(std::env::current_exe().unwrap())
                    .args(["--exact", "flow_crashes::victim", "--ignored", "--nocapture"])
                    .env("SLEDQ_FLOW_VICTIM", dir.path())
                    .stdout(Stdio::piped())
                    .spawn()
                    .unwrap();
                let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
                let reached = lines.by_ref().filter(|line| line.ends_with("@tick")).nth(rng.usize(..50));
                child.kill().unwrap();
                assert!(child.wait().unwrap().success() || reached.is_some(), "the child failed");
                check(&files::read(dir.path()), &mut tally);
            }
            tally
        },
    );
}

#[test]
#[ignore = "the child process of the test above"]
fn victim() {
    if let Some(path) = std::env::var_os("SLEDQ_FLOW_VICTIM") {
        run_program(&options().open(path).unwrap(), || println!("@tick"));
    }
}

struct Rig {
    root: PathBuf,
    disk: SimulatedDisk,
    rng: Rng,
    images: Vec<Files>,
}

struct PowerCuts(Mutex<Rig>);

impl DiskObserver for PowerCuts {
    fn before(&self, step: DiskStep, path: &Path) -> io::Result<()> {
        let Rig { root, disk, rng, images } = &mut *self.0.lock().unwrap();
        if step != DiskStep::Read && rng.u32(0..400) == 0 {
            images.push(disk.cut_power(root, rng));
        }
        disk.observe(step, path);
        Ok(())
    }
}

#[test]
fn power_cuts_release_no_final_step_early_or_twice() {
    campaign::run(
        "flows and power cuts",
        |tally| tally.get("crashes") >= size(8, 1000),
        |Case { rng, .. }| {
            let (dir, mut tally) = (tempfile::tempdir().unwrap(), Tally::default());
            let root = dir.path().join("store");
            let rig = Rig { root: root.clone(), disk: SimulatedDisk::default(), rng, images: Vec::new() };
            let cuts = Arc::new(PowerCuts(Mutex::new(rig)));
            run_program(&options().observe_disk(cuts.clone()).open(root).unwrap(), || {});
            cuts.0.lock().unwrap().images.iter().for_each(|image| check(image, &mut tally));
            tally
        },
    );
}
