//! Power cuts at any disk step, with each durability.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use fastrand::Rng;
use sledq::internal::{DiskObserver, DiskStep};
use sledq::{Durability, JobId, JobOptions, Store, StoreOptions};

use crate::campaign::{self, Case, Tally, size};
use crate::files::{self, Files};
use crate::simulated_disk::SimulatedDisk;
use crate::workload::{Digest, Ledger, Workload};

#[test]
fn a_power_cut_leaves_a_prefix_with_all_that_was_promised() {
    campaign::run(
        "power cuts",
        |tally| tally.get("images") >= size(100, 1000) && tally.get("journals kept") >= 5,
        |case| {
            let checkpoint_bytes = [8 << 10, 64 << 10][case.number as usize / 2 % 2];
            cut_power_during(
                case,
                &Load {
                    checkpoint_bytes,
                    max_payload_bytes: 80_000,
                    steps: 400,
                    one_large_payload: None,
                    one_in: 25,
                },
            )
        },
    );
}

#[test]
fn a_power_cut_spares_large_checkpoints_and_payloads() {
    campaign::run(
        "power cuts, large checkpoints",
        |tally| tally.get("images") >= size(8, 100),
        |case| {
            // The length prefix takes five bytes of the payload limit.
            let large = if case.number % 4 == 3 { (64 << 20) - 5 } else { 13 << 20 };
            let load = Load {
                checkpoint_bytes: 8 << 20,
                max_payload_bytes: size(1 << 20, 3 << 20),
                steps: size(80, 400),
                one_large_payload: Some(large),
                one_in: 14,
            };
            cut_power_during(case, &load)
        },
    );
}

/// One transaction fills several of sled's segments here, and the next empties them. So sled frees and
/// reuses segments, and the index grows enough to be rebuilt.
#[test]
fn a_power_cut_spares_transactions_that_span_many_of_sleds_segments() {
    campaign::run(
        "power cuts, large transactions",
        |tally| tally.get("images") >= size(3, 200),
        |Case { mut rng, .. }| {
            let (dir, mut tally) = (tempfile::tempdir().unwrap(), Tally::default());
            let root = dir.path().join("store");
            let observer = Observer::new(&root, rng.fork(), 12, 50_000);
            let options = Store::options().durability(Durability::ProcessCrash);
            let store = options.observe_disk(observer.clone()).open(&root).unwrap();
            let mut workload = Workload::attach(&store, 0, rng.fork(), 1000).unwrap();
            let queues = Vec::from_iter(
                (0..size(800, 2500)).map(|number| store.queue::<u8>(&number.to_string()).unwrap()),
            );
            for round in 0..size(2, 8) {
                for queue in &queues {
                    if round % 2 == 0 {
                        queue.push_unique("key", &0, JobOptions::new().group("group")).unwrap();
                    } else {
                        queue.try_claim().unwrap().unwrap().ack().unwrap();
                    }
                }
                // It makes the store worth compacting, which brings the checkpoint.
                workload.push_output(40_000, |digest| observer.with(|rig| rig.allowed.push(digest))).unwrap();
                store.compact().unwrap();
                observer.promise();
                observer.check_images(&mut tally);
            }
            tally
        },
    );
}

struct Load {
    checkpoint_bytes: u64,
    max_payload_bytes: usize,
    steps: u32,
    one_large_payload: Option<usize>,
    /// How rare a cut is among the steps that sync, create or remove.
    one_in: u32,
}

struct Image {
    files: Files,
    moment: String,
    /// The digests of the commits that may be its last.
    allowed: Vec<Digest>,
    highest_id: Option<JobId>,
}

struct Rig {
    root: PathBuf,
    disk: SimulatedDisk,
    rng: Rng,
    one_in: u32,
    common_one_in: u32,
    /// From the last commit that must survive to the one under way.
    allowed: Vec<Digest>,
    highest_id: Option<JobId>,
    images: Vec<Image>,
    /// The process is as good as killed: nothing that it does reaches the disk.
    is_dead: bool,
    journals_kept: u64,
}

struct Observer(Mutex<Rig>);

impl DiskObserver for Observer {
    fn before(&self, step: DiskStep, path: &Path) -> io::Result<()> {
        let rig = &mut *self.0.lock().unwrap();
        if rig.is_dead {
            return Err(io::Error::other("killed"));
        }
        // Most steps are reads, writes and journal syncs, but the checkpoints' few are the delicate ones.
        let is_common = matches!(step, DiskStep::Read | DiskStep::Write)
            || step == DiskStep::Sync && path.to_string_lossy().contains("journal-");
        if rig.images.len() < 3 && rig.rng.u32(0..if is_common { rig.common_one_in } else { rig.one_in }) == 0
        {
            let files = rig.disk.cut_power(&rig.root, &mut rig.rng);
            rig.images.push(Image {
                files,
                moment: format!("{step:?} {path:?}"),
                allowed: rig.allowed.clone(),
                highest_id: rig.highest_id,
            });
        }
        rig.disk.observe(step, path);
        rig.journals_kept += u64::from(step == DiskStep::Link);
        Ok(())
    }
}

impl Observer {
    fn new(root: &Path, rng: Rng, one_in: u32, common_one_in: u32) -> Arc<Self> {
        let (root, disk) = (root.to_owned(), SimulatedDisk::default());
        let rig = Rig {
            root,
            disk,
            rng,
            one_in,
            common_one_in,
            allowed: vec![0],
            highest_id: None,
            images: Vec::new(),
            is_dead: false,
            journals_kept: 0,
        };
        Arc::new(Self(Mutex::new(rig)))
    }

    fn with<T>(&self, change: impl FnOnce(&mut Rig) -> T) -> T {
        change(&mut self.0.lock().unwrap())
    }

    /// All commits so far must survive from now on.
    fn promise(&self) {
        self.with(|rig| rig.allowed = rig.allowed.split_off(rig.allowed.len() - 1));
    }

    fn check_images(&self, tally: &mut Tally) {
        for Image { files, moment, allowed, highest_id } in self.with(|rig| std::mem::take(&mut rig.images)) {
            let dir = tempfile::tempdir().unwrap();
            files::write(dir.path(), &files);
            let options = Store::options().tiny_checkpoints(1 << 20);
            let store = options
                .open(dir.path())
                .unwrap_or_else(|error| panic!("after a cut before {moment}: {error}"));
            store.verify().unwrap_or_else(|error| panic!("after a cut before {moment}: {error}"));
            let digest = Ledger::read(&store, 0).unwrap().digest;
            assert!(allowed.contains(&digest), "a cut before {moment} lost a promised commit or tore one");
            // This is checkpointed, so sled's log goes on from wherever the cut tore it.
            let large = "x".repeat([1 << 20, 5 << 20][usize::from(digest.is_multiple_of(4))]);
            assert!(
                Some(store.queue("after").unwrap().push(&large).unwrap()) > highest_id,
                "an id was used twice"
            );
            store.close().unwrap();
            let store = options
                .open(dir.path())
                .unwrap_or_else(|error| panic!("one life after a cut before {moment}: {error}"));
            store.verify().unwrap();
            assert_eq!(Ledger::read(&store, 0).unwrap().digest, digest);
            tally.add("images", 1);
            tally.add("images that lost unpromised commits", u64::from(Some(&digest) != allowed.last()));
        }
    }
}

fn cut_power_during(Case { number, mut rng }: Case, load: &Load) -> Tally {
    let (dir, mut tally) = (tempfile::tempdir().unwrap(), Tally::default());
    let root = dir.path().join("store");
    let observer = Observer::new(&root, rng.fork(), load.one_in, 12 * load.one_in);
    let durability =
        [Durability::default(), Durability::ProcessCrash, Durability::PowerLoss][number as usize % 3];
    let options = Store::options()
        .durability(durability)
        .tiny_checkpoints(load.checkpoint_bytes)
        .observe_disk(observer.clone());

    for life in 0..3 {
        let (store, mut workload) = reopen(&options, &root, &observer, rng.fork(), load);
        for step in 0..load.steps / 3 {
            let announce = |digest| observer.with(|rig| rig.allowed.push(digest));
            match load.one_large_payload.filter(|_| (life, step) == (1, 5)) {
                Some(len) => workload.push_output(len, announce).unwrap(),
                None => workload.step(announce).unwrap(),
            }
            observer.with(|rig| rig.highest_id = rig.highest_id.max(workload.highest_id));
            match rng.u32(0..150) {
                0..4 => store.sync().map(|()| observer.promise()).unwrap(),
                4 => store.compact().unwrap(),
                _ => {}
            }
            if durability == Durability::PowerLoss
                || durability == Durability::Accepted && workload.has_brought
            {
                observer.promise();
            }
            observer.check_images(&mut tally);
        }
        // After a kill, the next life starts on bytes that were never synced.
        let is_killed = rng.bool();
        observer.with(|rig| rig.is_dead = is_killed);
        if store.close().is_ok() {
            observer.promise();
        } else {
            assert!(is_killed);
        }
        observer.with(|rig| rig.is_dead = false);
    }
    observer.check_images(&mut tally);
    tally.add("journals kept", observer.with(|rig| rig.journals_kept));
    tally
}

fn reopen(
    options: &StoreOptions,
    root: &Path,
    observer: &Observer,
    rng: Rng,
    load: &Load,
) -> (Store, Workload) {
    let store = options.open(root).unwrap();
    // What an open has shown must not vanish later.
    observer.promise();
    let workload = Workload::attach(&store, 0, rng, load.max_payload_bytes).unwrap();
    assert_eq!(observer.with(|rig| rig.allowed.clone()), [workload.ledger.digest]);
    (store, workload)
}
