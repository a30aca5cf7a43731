//! An owner touches only the directory that it locked, and only from the process that locked it.

use std::fs;
use std::path::Path;

use sledq::{Durability, Error, PersistentQueue, Store};

use crate::support::*;

/// With enough jobs for several checkpoints.
fn busy_store(path: &Path, text: &str) -> PersistentQueue<String> {
    let store = Store::options().tiny_checkpoints(16 << 10).control_socket(true).open(path).unwrap();
    let queue = store.queue("jobs").unwrap();
    push_many(&queue, text).unwrap();
    queue
}

fn push_many(queue: &PersistentQueue<String>, text: &str) -> sledq::Result<()> {
    (0..100).try_for_each(|_| queue.push(&text.repeat(1000)).map(drop))
}

#[track_caller]
fn assert_holds(path: &Path, text: &str, jobs: usize) {
    let store = Store::open(path).unwrap();
    store.verify().unwrap();
    assert!(drain(&store.queue::<String>("jobs").unwrap()) == vec![text.repeat(1000); jobs]);
}

#[test]
fn an_owner_whose_store_was_removed_stops_and_spares_the_new_one() -> Outcome {
    let dir = tempfile::tempdir()?;
    let path = dir.path().join("store");
    let old = busy_store(&path, "o");
    // A checkpoint may make a file while the others are being removed.
    wait_until(|| fs::remove_dir_all(&path).is_ok());
    let new = busy_store(&path, "n");

    assert_fails!(push_many(&old, "o").and_then(|()| old.store().sync()), Error::StoreGone { .. });
    assert_fails!(old.store().close(), Error::StoreGone { .. });
    assert!(path.join("sledq.sock").exists());
    new.store().close()?;
    assert_holds(&path, "n", 100);
    Ok(())
}

#[test]
fn a_power_loss_push_to_a_removed_store_is_not_confirmed() -> Outcome {
    let dir = tempfile::tempdir()?;
    let queue = Store::options().durability(Durability::PowerLoss).open(dir.path())?.queue::<u8>("jobs")?;
    fs::remove_file(dir.path().join("sledq.manifest"))?;
    assert_fails!(queue.push(&1), Error::StoreGone { .. });
    Ok(())
}

#[test]
#[cfg(target_os = "linux")]
fn an_owner_whose_store_was_moved_follows_it() -> Outcome {
    let dir = tempfile::tempdir()?;
    let (path, moved) = (dir.path().join("store"), dir.path().join("moved"));
    let old = busy_store(&path, "o");
    fs::rename(&path, &moved)?;
    let new = busy_store(&path, "n");
    assert_fails!(Store::open(&moved), Error::Locked { .. });

    push_many(&old, "o")?;
    old.store().compact()?;
    old.store().close()?;
    assert!(path.join("sledq.sock").exists());
    new.store().close()?;
    assert_holds(&moved, "o", 200);
    assert_holds(&path, "n", 100);
    Ok(())
}

#[test]
fn deleting_the_lock_file_lets_no_second_owner_in() -> Outcome {
    let dir = tempfile::tempdir()?;
    let _owner = Store::open(dir.path())?;
    fs::remove_file(dir.path().join("sledq.lock"))?;
    assert_fails!(Store::open(dir.path()), Error::Locked { .. });
    Ok(())
}

#[test]
fn an_open_can_wait_for_the_owner_to_leave() -> Outcome {
    let dir = tempfile::tempdir()?;
    let (owner, path) = (Store::open(dir.path())?, dir.path().to_owned());
    assert_fails!(Store::options().lock_wait(SECOND / 100).open(&path), Error::Locked { .. });
    let next = spawn(move || Store::options().lock_wait(WATCHDOG).open(path)?.queue_names());
    owner.queue::<u8>("made meanwhile")?;
    owner.close()?;
    assert_eq!(next.join()?, ["made meanwhile"]);
    Ok(())
}

#[test]
#[allow(unsafe_code)]
fn a_forked_child_gets_an_error_and_the_parent_is_unharmed() -> Outcome {
    // In a process of its own, so that the child inherits no other test's files.
    let program = Program::new(|path| {
        let queue = busy_store(path, "p");
        let claim = claim_now(&queue);
        let idle = queue.store().queue::<u8>("idle")?;
        let pool = queue.store().pool(1).serve(&idle, |_, _| Ok(())).start()?;
        // SAFETY: the child uses only the handles under test, and leaves without unwinding.
        let child = unsafe { libc::fork() };
        if child == 0 {
            let outcomes = [
                queue.push(&String::new()).map(drop),
                queue.pop().map(drop),
                pool.wait().map(drop),
                queue.store().close(),
            ];
            drop((claim, pool, queue, idle));
            // Without sled's threads, its own store's first checkpoint could only hang.
            let own = Store::options().tiny_checkpoints(4 << 10).open(path.with_extension("child"));
            let own = own.and_then(|store| push_many(&store.queue("jobs")?, "c").and(store.close()));
            let is_refused = matches!(own, Err(Error::Io { .. }))
                && std::fs::remove_dir_all(path.with_extension("child")).is_ok();
            // SAFETY: it has no conditions.
            unsafe {
                libc::_exit(
                    (!is_refused || outcomes.iter().any(|outcome| !matches!(outcome, Err(Error::Forked))))
                        .into(),
                )
            };
        }
        let mut status = -1;
        // SAFETY: the pointer is to a live integer.
        unsafe { libc::waitpid(child, &mut status, 0) };
        assert_eq!(status, 0);
        assert_fails!(Store::open(path), Error::Locked { .. });
        assert!(path.join("sledq.sock").exists());
        claim.ack()?;
        push_many(&queue, "p")?;
        Ok(queue.store().close()?)
    });
    let dir = tempfile::tempdir()?;
    assert!(program.start(dir.path()).wait().success());
    assert_holds(dir.path(), "p", 199);
    Ok(())
}

#[test]
fn five_hundred_reopens_each_see_every_job() -> Outcome {
    let dir = tempfile::tempdir()?;
    let open = || Store::options().tiny_checkpoints(4096).open(dir.path())?.queue::<usize>("numbers");
    for round in 0..500 {
        let queue = open()?;
        assert_eq!(queue.len(), round);
        queue.push(&round)?;
    }
    assert_eq!(drain(&open()?), Vec::from_iter(0..500));
    Ok(())
}

#[test]
fn a_thousand_idle_queues_cost_no_file() -> Outcome {
    let store = Store::temporary()?;
    let files = fs::read_dir(store.path())?.count();
    for tenant in 0..1000 {
        store.queue::<u32>(&format!("tenant-{tenant}"))?;
    }
    assert_eq!(store.queue_names()?.len(), 1000);
    assert_eq!(fs::read_dir(store.path())?.count(), files);
    Ok(())
}
