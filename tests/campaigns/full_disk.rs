//! A disk that fills up: a push fails clearly, and the store opens, drains and takes jobs again.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use fastrand::Rng;
use sledq::internal::{DiskObserver, DiskStep};
use sledq::{Durability, Error, PersistentQueue, Store, StoreOptions};

use crate::campaign::{self, Case, Tally, size};

/// More than a job takes beside the padding of its payload.
const RECORD_BYTES: u64 = 128;
/// More than a queue without jobs takes.
const CATALOG_BYTES: u64 = 8 << 10;

fn payload(number: u64, len: usize) -> String {
    format!("{number:020}{}", "x".repeat(len))
}

/// Pushes until the disk is full, and returns how many jobs were accepted.
fn fill(queue: &PersistentQueue<String>, len: usize) -> u64 {
    let refusal =
        (0..).find_map(|number| queue.push(&payload(number, len)).err().map(|error| (number, error)));
    let (accepted, error) = refusal.unwrap();
    assert!(matches!(error, Error::DiskFull { .. }), "{error}");
    assert!(accepted > 0, "{error}");
    assert_eq!(queue.len() as u64, accepted);
    accepted
}

/// The number of data files says nothing: a queue keeps as many completed jobs as there was room for.
fn assert_no_garbage(path: &Path, live_bytes: u64) {
    let entries = std::fs::read_dir(path).unwrap().map(Result::unwrap);
    let (data, others): (Vec<_>, Vec<_>) =
        entries.partition(|entry| entry.file_name().to_string_lossy().starts_with("data-"));
    assert_eq!(others.len(), 5, "one manifest, lock, reserve, journal and index: {others:?}");
    let data_bytes: u64 = data.iter().map(|entry| bytes_under(&entry.path())).sum();
    // A compaction leaves a file alone that is a 64th garbage.
    let allowed_bytes = live_bytes + live_bytes / 63 + CATALOG_BYTES;
    assert!(data_bytes <= allowed_bytes, "{data_bytes} bytes for {live_bytes} live ones: {data:?}");
}

/// `fill_the_rest` takes whatever room the store has left.
fn fill_reopen_drain_refill(
    options: &StoreOptions,
    path: &Path,
    rng: &mut Rng,
    fill_the_rest: impl Fn(bool),
) -> Tally {
    let (len, mut tally) = ([50, 250, 10_000, 100_000][rng.usize(..4)], Tally::default());
    let mut store = options.open(path).unwrap();
    for _ in 0..2 {
        let accepted = fill(&store.queue("jobs").unwrap(), len);
        fill_the_rest(rng.bool());
        if rng.bool() {
            store.close().unwrap();
            fill_the_rest(true);
            store = options.open(path).unwrap();
            tally.add("opens on a full disk", 1);
        }
        let (queue, claims) = (store.queue::<String>("jobs").unwrap(), rng.bool());

        for number in 0..accepted {
            let taken = match claims {
                true => queue.try_claim().unwrap().map(|claim| (claim.clone(), claim.ack().unwrap()).0),
                false => queue.try_pop().unwrap(),
            };
            assert!(taken == Some(payload(number, len)), "job {number} of {accepted} is wrong");
        }
        assert!(queue.is_finished());
        store.verify().unwrap();
        tally.add("jobs drained from a full disk", accepted);
    }
    fill_the_rest(false);
    store.compact().unwrap();
    let kept_jobs = store.verify().unwrap().jobs;
    store.close().unwrap();
    assert_no_garbage(path, kept_jobs * (len as u64 + RECORD_BYTES));
    tally
}

/// Another program takes each byte as it is freed, the reserve's too. Returns whether that
/// stopped the drain, which it may.
fn drain_beside_a_greedy_program(options: &StoreOptions, path: &Path, mut filler: File) -> bool {
    let queue = options.open(path).unwrap().queue("jobs").unwrap();
    let (accepted, is_over) = (fill(&queue, 1000), AtomicBool::new(false));
    let mut taken: Vec<_> = std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_over.load(SeqCst) {
                let _ = filler.write_all(&[1; 4096]);
            }
        });
        let taken = queue.try_iter().map_while(Result::ok).collect();
        is_over.store(true, SeqCst);
        taken
    });
    let was_stopped = accepted > taken.len() as u64;
    drop(queue);
    filler.set_len(0).unwrap();

    let store = Store::open(path).unwrap();
    taken.extend(store.queue::<String>("jobs").unwrap().try_iter().map(Result::unwrap));
    assert!((0..accepted).map(|number| payload(number, 1000)).eq(taken));
    store.verify().unwrap();
    was_stopped
}

/// Refuses to extend files once the store's would pass a size. It needs no privileges, and sled
/// never meets it.
struct Quota {
    root: PathBuf,
    bytes: AtomicU64,
}

fn bytes_under(path: &Path) -> u64 {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.flatten().map(|entry| bytes_under(&entry.path())).sum(),
        Err(_) => path.metadata().map_or(0, |metadata| metadata.len()),
    }
}

impl DiskObserver for Quota {
    fn before(&self, step: DiskStep, path: &Path) -> io::Result<()> {
        // Only pushes extend the reserve, so this is where they meet the quota.
        let is_over = step == DiskStep::Allocate
            && path.ends_with("reserve")
            && bytes_under(&self.root) > self.bytes.load(SeqCst);
        if is_over { Err(io::ErrorKind::QuotaExceeded.into()) } else { Ok(()) }
    }
}

#[test]
fn a_store_at_its_quota_refuses_pushes_drains_and_takes_jobs_again() {
    let dir = tempfile::tempdir().unwrap();
    let quota = Arc::new(Quota { root: dir.path().to_owned(), bytes: AtomicU64::new(1 << 20) });
    let queue = Store::options().observe_disk(quota.clone()).open(dir.path()).unwrap().queue("jobs").unwrap();
    let accepted = fill(&queue, 1000);
    assert!((0..accepted).map(|number| payload(number, 1000)).eq(queue.try_iter().map(Result::unwrap)));
    quota.bytes.store(u64::MAX, SeqCst);
    queue.push(&payload(0, 1 << 20)).unwrap();
    assert_eq!(queue.store().verify().unwrap().jobs, 1);
}

/// Stands for a checkpoint that takes the space which the store has just freed for its journal.
struct Rival(AtomicU64);

impl DiskObserver for Rival {
    fn before(&self, step: DiskStep, path: &Path) -> io::Result<()> {
        let is_journal = path.file_name().is_some_and(|name| name.to_string_lossy().starts_with("journal-"));
        let takes_it = step == DiskStep::Allocate
            && is_journal
            && self.0.fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1)).is_ok();
        if takes_it { Err(io::ErrorKind::StorageFull.into()) } else { Ok(()) }
    }
}

#[test]
fn a_drain_spends_more_of_the_reserve_if_what_it_freed_is_taken() {
    let (dir, rival) = (tempfile::tempdir().unwrap(), Arc::new(Rival(AtomicU64::new(0))));
    let queue = Store::options().observe_disk(rival.clone()).open(dir.path()).unwrap().queue("jobs").unwrap();
    queue.push_batch(&vec![payload(0, 50); 10_000]).unwrap();
    rival.0.store(2, SeqCst);
    while rival.0.load(SeqCst) > 0 {
        queue.try_claim().unwrap().unwrap().release().unwrap();
    }
}

struct Mount(PathBuf);

fn system(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
}

impl Mount {
    fn new(dir: &Path, kind: &str, bytes: u64) -> Self {
        let (point, image) = (dir.join("mount"), dir.join("image"));
        std::fs::create_dir(&point).unwrap();
        if kind == "tmpfs" {
            system(
                Command::new("mount")
                    .args(["-t", "tmpfs", "-o", &format!("size={bytes}"), "tmpfs"])
                    .arg(&point),
            );
        } else {
            File::create(&image).unwrap().set_len(bytes).unwrap();
            let options =
                if kind == "xfs" { ["-m", "reflink=1"].as_slice() } else { &["-m", "0", "-b", "4096"] };
            system(Command::new(format!("mkfs.{kind}")).arg("-q").args(options).arg(&image));
            system(Command::new("mount").args(["-o", "loop"]).arg(&image).arg(&point));
        }
        Self(point)
    }
}

impl Drop for Mount {
    fn drop(&mut self) {
        // Lazily, since sled's threads may hold a file for another moment.
        let _ = Command::new("umount").arg("-l").arg(&self.0).status();
    }
}

/// In one step, so that it does not also get what the store gives up in answer.
fn take_free_space(mut filler: File) {
    let (free, len) = (rustix::fs::fstatvfs(&filler).unwrap(), filler.metadata().unwrap().len());
    // It fails if nothing is free, or if the store was quicker.
    let _ = rustix::fs::fallocate(
        &filler,
        rustix::fs::FallocateFlags::empty(),
        len,
        free.f_bavail * free.f_frsize,
    );
    let _ = filler.write_all(&[1; 256 << 10]);
}

#[test]
#[ignore = "mounts file systems, which needs root"]
fn a_really_full_disk_gives_a_clear_error_and_the_store_drains_and_refills() {
    campaign::run(
        "full disks",
        |tally| tally.get("cases") >= size(4, 40),
        |Case { number, mut rng }| {
            let (dir, kind) = (tempfile::tempdir().unwrap(), ["tmpfs", "ext4"][number as usize % 2]);
            let mebibytes = [16, 32, 48, 64, 128][rng.usize(..size(2, 5))];
            let mount = Mount::new(dir.path(), kind, mebibytes << 20);
            // With a sync for each push, a larger disk would take minutes to fill.
            let durability = if mebibytes == 16 { Durability::default() } else { Durability::ProcessCrash };
            let options = Store::options().durability(durability);
            let filler = mount.0.join("another program's file");
            let open_filler = || File::options().create(true).append(true).open(&filler).unwrap();
            let fill_the_rest = |is_full| {
                if is_full { take_free_space(open_filler()) } else { open_filler().set_len(0).unwrap() }
            };
            fill_the_rest(false);
            let path = mount.0.join("store");
            let mut tally = fill_reopen_drain_refill(&options, &path, &mut rng, fill_the_rest);
            let was_stopped = drain_beside_a_greedy_program(&options, &path, open_filler());
            tally.add("drains that a greedy program stopped", was_stopped.into());
            tally.add(kind, 1);
            tally
        },
    );
}

/// On XFS, `cp` shares a file's blocks with its copy, so even an overwrite needs room.
#[test]
#[ignore = "mounts a file system, which needs root"]
fn a_store_that_cp_has_copied_meets_a_full_disk_with_an_error() {
    let dir = tempfile::tempdir().unwrap();
    let mount = Mount::new(dir.path(), "xfs", 320 << 20);
    let [path, copy, filler] = ["store", "copy", "filler"].map(|name| mount.0.join(name));
    let store = Store::open(&path).unwrap();
    let queue = store.queue::<String>("jobs").unwrap();
    (0..10).for_each(|number| _ = queue.push(&payload(number, 50)).unwrap());
    store.sync().unwrap();
    system(Command::new("cp").args(["-r", "--reflink=always"]).arg(&path).arg(&copy));
    let mut file = File::create(&filler).unwrap();
    take_free_space(file.try_clone().unwrap());
    while file.write_all(&[1; 4096]).is_ok() {}

    let accepted = (10..).find(|&number| queue.push(&payload(number, 50)).is_err()).unwrap();
    drop((queue, store));
    file.set_len(0).unwrap();
    let queue = Store::open(&path).unwrap().queue::<String>("jobs").unwrap();
    assert!(queue.try_iter().map(Result::unwrap).eq((0..accepted).map(|number| payload(number, 50))));
}

#[test]
#[ignore = "mounts a file system, which needs root"]
fn a_copy_that_cp_has_left_sparse_still_drains_a_full_disk() {
    let dir = tempfile::tempdir().unwrap();
    let mount = Mount::new(dir.path(), "ext4", 64 << 20);
    let (path, copy) = (dir.path().join("store"), mount.0.join("copy"));
    let jobs = Vec::from_iter((0..5000).map(|number| payload(number, 250)));
    Store::open(&path).unwrap().queue("jobs").unwrap().push_batch(&jobs).unwrap();
    system(Command::new("cp").args(["-r", "--sparse=always"]).arg(&path).arg(&copy));

    let queue = Store::open(&copy).unwrap().queue::<String>("jobs").unwrap();
    queue.push(&payload(5000, 250)).unwrap();
    take_free_space(File::create(mount.0.join("filler")).unwrap());
    for number in 0..=5000 {
        let claim = queue.try_claim().unwrap().unwrap();
        assert!(*claim == payload(number, 250));
        claim.ack().unwrap();
    }
}

#[test]
#[ignore = "mounts file systems, which needs root"]
fn a_disk_that_flows_have_filled_takes_jobs_again_once_they_are_acked() {
    for (is_batch, len) in [(true, 1000), (true, 20_000), (false, 1000), (false, 20_000)] {
        let dir = tempfile::tempdir().unwrap();
        let mount = Mount::new(dir.path(), "tmpfs", 32 << 20);
        let store = Store::open(mount.0.join("store")).unwrap();
        let (queue, batch) = (store.queue::<String>("jobs").unwrap(), store.batch("all").unwrap());
        let fill_with_a_flow = || {
            let mut last = None;
            (0..).find(|&number| {
                let options = sledq::JobOptions::new();
                let options =
                    if is_batch { options.in_batch(&batch) } else { options.after(last.as_slice()) };
                match queue.push_with(&payload(number, len), options) {
                    Err(Error::DiskFull { .. }) => return true,
                    pushed => last = Some(pushed.unwrap()),
                }
                false
            })
        };
        let first = fill_with_a_flow().unwrap();
        (0..first).for_each(|_| queue.try_claim().unwrap().unwrap().ack().unwrap());
        let second = fill_with_a_flow().unwrap();
        assert!(
            second > first / 2,
            "{first} jobs of {len} bytes fitted, and then {second}; batch: {is_batch}"
        );
        store.verify().unwrap();
    }
}
