//! A kill, a power cut, an I/O error and a full disk at each step of the upgrade from format 1.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use fastrand::Rng;
use sledq::internal::{DiskObserver, DiskStep};
use sledq::{Error, ManualClock, Store, StoreOptions};

use crate::campaign::{self, Case, Tally, size};
use crate::defaults::with_todays_defaults;
use crate::files::{self, Files};
use crate::simulated_disk::SimulatedDisk;

const MANIFEST: &str = "sledq.manifest";

/// Takes images of the disk before one step, and then fails that step.
struct Interruption {
    root: PathBuf,
    kind: ErrorKind,
    state: Mutex<State>,
}

struct State {
    steps_left: Option<u64>,
    disk: SimulatedDisk,
    rng: Rng,
    images: Vec<Files>,
}

impl DiskObserver for Interruption {
    fn before(&self, step: DiskStep, path: &Path) -> io::Result<()> {
        let State { steps_left, disk, rng, images } = &mut *self.state.lock().unwrap();
        if std::mem::replace(steps_left, steps_left.and_then(|left| left.checked_sub(1))) == Some(0) {
            images.extend([files::read(&self.root), disk.cut_power(&self.root, rng)]);
            return Err(self.kind.into());
        }
        disk.observe(step, path);
        Ok(())
    }
}

fn options() -> StoreOptions {
    Store::options().clock(ManualClock::new(SystemTime::UNIX_EPOCH + Duration::from_secs(1_767_225_600)))
}

#[test]
fn an_interrupted_upgrade_leaves_the_old_store_or_the_new_one() {
    for fixture in ["format-1", "format-1-two-volumes", "format-2-killed"] {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(fixture);
        campaign::run(
            &format!("upgrade of {fixture}"),
            |tally| tally.get("upgrades with no step left") > 0,
            move |case| interrupt(&path, case),
        );
    }
}

fn interrupt(fixture: &Path, Case { number, rng }: Case) -> Tally {
    let (dir, mut tally) = (tempfile::tempdir().unwrap(), Tally::default());
    let (root, original) = (dir.path().join("store"), files::read(fixture));
    files::write(&root, &original);
    let mut disk = SimulatedDisk::default();
    disk.assume_synced(dir.path());
    // The long form meets each step with both kinds of error.
    let steps_left = Some(size(number * 5, number / 2));
    let kind = [ErrorKind::Other, ErrorKind::StorageFull][number as usize % 2];
    let observer = Arc::new(Interruption {
        root: root.clone(),
        kind,
        state: Mutex::new(State { steps_left, disk, rng, images: Vec::new() }),
    });

    let opened = options().observe_disk(observer.clone()).open(&root);
    let images = {
        let mut state = observer.state.lock().unwrap();
        state.steps_left = None;
        std::mem::take(&mut state.images)
    };
    assert!(matches!(opened, Ok(_) | Err(Error::Io { .. } | Error::DiskFull { .. })), "{opened:?}");
    drop(opened);
    tally.add("upgrades with no step left", images.is_empty().into());

    let expected =
        with_todays_defaults(&std::fs::read_to_string(fixture.with_extension("jsonl")).unwrap()).into_bytes();
    for image in images.into_iter().chain([files::read(&root)]) {
        let is_old = image[Path::new(MANIFEST)] == original[Path::new(MANIFEST)];
        // Any open of format 2 writes to sled, and gives back the journal's room.
        let content =
            |bytes: &[u8]| bytes[..bytes.iter().rposition(|&byte| byte != 0).map_or(0, |at| at + 1)].to_vec();
        let is_unchanged = |(path, bytes): (&PathBuf, &Vec<u8>)| {
            path.starts_with("index") || image.get(path).is_some_and(|now| content(now) == content(bytes))
        };
        assert!(!is_old || original.iter().all(is_unchanged), "an uncommitted upgrade changed the old store");
        let copy = tempfile::tempdir().unwrap();
        files::write(copy.path(), &image);
        let (store, mut export) = (options().open(copy.path()).unwrap(), Vec::new());
        store.export(&mut export).unwrap();
        assert!(export == expected, "the upgraded store differs");
        store.verify().unwrap();
        tally.add(if is_old { "images of the old store" } else { "images of the new store" }, 1);
    }
    tally
}
