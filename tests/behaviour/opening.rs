//! A store opens where it may, for one owner, and leaves everything else untouched.

use std::fs;

use sledq::{Error, PersistentQueue, SizedQueue, Store};
use tempfile::tempdir;

use crate::support::*;

#[test]
fn a_missing_directory_is_made_with_its_parents() -> Outcome {
    let dir = tempdir()?;
    let path = dir.path().join("var/lib/jobs");
    PersistentQueue::<u32>::open(&path)?.push(&7)?;
    assert_eq!(SizedQueue::<u32>::open(&path, 1)?.try_pop()?, Some(7));
    assert_eq!(Store::open(&path)?.queue_names()?, ["default"]);
    Ok(())
}

#[test]
fn without_create_a_missing_store_is_refused() -> Outcome {
    let dir = tempdir()?;
    assert_fails!(Store::options().create(false).open(dir.path().join("typo")), Error::NotAStore { .. });
    assert_eq!(fs::read_dir(dir.path())?.count(), 0);
    Ok(())
}

#[test]
fn a_file_is_refused_untouched() -> Outcome {
    let dir = tempdir()?;
    let path = dir.path().join("notes.txt");
    fs::write(&path, "mine")?;
    assert_fails!(Store::open(&path), Error::NotAStore { .. });
    assert_eq!(fs::read_to_string(&path)?, "mine");
    Ok(())
}

#[test]
fn a_directory_of_other_things_is_refused_untouched() -> Outcome {
    let dir = tempdir()?;
    fs::write(dir.path().join("notes.txt"), "mine")?;
    assert_fails!(Store::open(dir.path()), Error::NotAStore { reason, .. } if reason.contains("notes.txt"));
    assert_eq!(fs::read_dir(dir.path())?.count(), 1);
    Ok(())
}

#[test]
fn a_second_owner_is_locked_out_until_the_last_handle_drops() -> Outcome {
    let dir = tempdir()?;
    let queue = PersistentQueue::<u32>::open(dir.path())?;
    let clone = queue.clone();
    drop(queue);
    assert_fails!(Store::open(dir.path()), Error::Locked { pid, .. } if pid == Some(std::process::id()));

    clone.push(&1)?;
    drop(clone);
    assert_eq!(drain(&PersistentQueue::<u32>::open(dir.path())?), [1]);
    Ok(())
}

#[test]
fn closing_frees_the_store_and_tells_the_handles() -> Outcome {
    let mut store = Fixture::new();
    let queue = store.numbers();
    queue.push(&1)?;
    store.close()?;
    store.close()?;

    assert_fails!(queue.push(&2), Error::StoreClosed);
    assert_fails!(queue.try_pop(), Error::StoreClosed);
    store.reopen();
    assert_eq!(drain(&store.numbers()), [1]);
    Ok(())
}
