use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use sledq::{Error, Store};

use crate::sample::{self, export};

#[test]
fn a_backup_holds_everything() {
    let dir = tempfile::tempdir().unwrap();
    let store = sample::options().open(dir.path().join("store")).unwrap();
    let _running = sample::fill(&store).unwrap();
    store.backup(dir.path().join("new/copy")).unwrap();
    assert_eq!(export(&sample::options().open(dir.path().join("new/copy")).unwrap()), export(&store));
}

#[test]
fn a_backup_of_a_busy_store_is_one_moment() {
    let dir = tempfile::tempdir().unwrap();
    let store = Store::options().tiny_checkpoints(64 << 10).open(dir.path().join("store")).unwrap();
    let queues = ["left", "right"].map(|name| store.queue::<(u32, String)>(name).unwrap());
    (0..500).for_each(|number| _ = queues[0].push(&(number, "x".repeat(500))).unwrap());

    let done = AtomicBool::new(false);
    let copies = std::thread::scope(|scope| {
        // Each job is always in exactly one queue, while volumes come and go.
        scope.spawn(|| {
            for turn in (0..).take_while(|_| !done.load(Relaxed)) {
                let side = turn / 500 % 2;
                let (mut tx, claim) = (store.transaction(), queues[side].claim().unwrap().unwrap());
                tx.push(&queues[1 - side], &*claim).unwrap();
                tx.ack(claim);
                tx.commit().unwrap();
            }
        });
        scope.spawn(|| std::iter::repeat_with(|| store.compact().unwrap()).any(|()| done.load(Relaxed)));
        let copies: Vec<_> = (0..8)
            .map(|copy| dir.path().join(copy.to_string()))
            .map(|path| store.backup(&path).map(|()| path))
            .collect();
        done.store(true, Relaxed);
        copies
    });
    for path in copies {
        let copy = Store::open(path.unwrap()).unwrap();
        let drain = |name| {
            copy.queue::<(u32, String)>(name)
                .unwrap()
                .try_iter()
                .map(|job| job.unwrap().0)
                .collect::<Vec<_>>()
        };
        let mut numbers = [drain("left"), drain("right")].concat();
        numbers.sort_unstable();
        assert!(numbers.into_iter().eq(0..500));
    }
}

#[test]
fn a_backup_overwrites_nothing_and_stays_out_of_its_store() {
    let dir = tempfile::tempdir().unwrap();
    let store = Store::open(dir.path().join("store")).unwrap();
    std::fs::write(dir.path().join("file"), "mine").unwrap();
    for target in ["file", "store", "store/inside", ""] {
        assert!(matches!(store.backup(dir.path().join(target)), Err(Error::Invalid { .. })), "{target}");
    }
    assert_eq!(std::fs::read_dir(dir.path()).unwrap().count(), 2);
    assert_eq!(std::fs::read_to_string(dir.path().join("file")).unwrap(), "mine");
}

#[test]
#[cfg(unix)]
fn a_backup_is_no_more_readable_than_its_store_or_the_directory_given() {
    use std::fs::{self, Permissions};
    use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};

    let dir = tempfile::tempdir().unwrap();
    let [source, private, open, link, new] =
        ["store", "private", "open", "link", "new"].map(|name| dir.path().join(name));
    let set_mode = |path, mode| {
        fs::create_dir_all(path)
            .and_then(|()| fs::set_permissions(path, Permissions::from_mode(mode)))
            .unwrap()
    };
    let rights_of_others = |path: &std::path::Path| path.metadata().unwrap().mode() & 0o077;
    let store = Store::open(&source).unwrap();
    store.queue::<u8>("jobs").unwrap().push(&1).unwrap();

    set_mode(&private, 0o700);
    symlink(&private, &link).unwrap();
    store.backup(&link).unwrap();
    assert_eq!((rights_of_others(&private), link.is_symlink()), (0, true));

    set_mode(&source, 0o700);
    set_mode(&open, 0o755);
    store.backup(&open).and_then(|()| store.backup(&new)).unwrap();
    assert!(fs::read_dir(&open).unwrap().all(|entry| rights_of_others(&entry.unwrap().path()) == 0));
    assert_eq!(rights_of_others(&new), 0);
    for copy in [private, open, new] {
        assert_eq!(Store::open(copy).unwrap().verify().unwrap().jobs, 1);
    }
}

#[test]
fn a_backup_removes_what_a_killed_one_has_left_in_its_place() -> Result<(), Box<dyn std::error::Error>> {
    use std::fs;

    let names_in = |directory: &std::path::Path| {
        let names =
            fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
        Vec::from_iter(std::collections::BTreeSet::from_iter(names))
    };
    let (store, dir) = (Store::temporary()?, tempfile::tempdir()?);
    store.queue("q")?.push(&7_u32)?;
    // Two as a kill leaves them, beside a new path and in an empty directory, and one of a backup under way.
    let mut locks = Vec::new();
    for name in ["new.partial-killed", "empty/empty.partial-killed", "new.partial-busy"] {
        fs::create_dir_all(dir.path().join(name).join("store"))?;
        locks.push(fs::File::create(dir.path().join(name).join("in-use"))?);
    }
    locks[2].lock()?;
    fs::create_dir_all(dir.path().join("new.partial-mine/store"))?;

    for name in ["new", "empty"] {
        store.backup(dir.path().join(name))?;
        assert_eq!(Store::open(dir.path().join(name))?.verify()?.jobs, 1);
    }
    assert_eq!(names_in(dir.path()), ["empty", "new", "new.partial-busy", "new.partial-mine"]);
    assert!(names_in(&dir.path().join("empty")).iter().all(|name| !name.contains("partial")));
    Ok(())
}
