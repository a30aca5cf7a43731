//! A later release may add a field to a record or to a queue's settings, and says whether this one may skip it.

use std::fs;
use std::path::Path;

use sledq::{Error, Store};

type Outcome = Result<(), Box<dyn std::error::Error>>;

const READY: u8 = 1;

/// Appends a commit to the only journal of a closed store, by the rules of `docs/internals/format.md`.
fn append_commit(store: &Path, changes: &[u8]) -> Outcome {
    let path = store.join("journal-000000000001");
    let mut journal = fs::read(&path)?;
    let salt = u64::from_le_bytes(journal[8..16].try_into()?);
    let mut checksum =
        crc32fast::Hasher::new_with_initial((salt ^ 0x9E37_79B9 ^ journal.len() as u64) as u32);
    checksum.update(changes);
    journal.extend([changes.len() as u32, checksum.finalize()].map(u32::to_le_bytes).as_flattened());
    journal.extend(changes);
    Ok(fs::write(path, journal)?)
}

/// A queue of the numbers 1, 2 and 3, of which the second has a field with this tag.
fn store_with_field(tag: u16) -> Result<tempfile::TempDir, Box<dyn std::error::Error>> {
    let dir = tempfile::tempdir()?;
    let store = Store::open(dir.path())?;
    let ids = store.queue::<u8>("q")?.push_batch(&[1, 0, 3])?;
    store.purge(ids[1]).and(store.close())?;
    let record = [&[0; 10], &tag.to_le_bytes()[..], &[5, 0], b"later"].concat();
    append_commit(
        dir.path(),
        &[&[8, READY, 1, 2, record.len() as u8, 0], &record[..], &[1, 0, 0, 0, 2]].concat(),
    )?;
    Ok(dir)
}

#[test]
fn a_job_runs_without_a_field_that_may_be_skipped() -> Outcome {
    let dir = store_with_field(0xC100)?;
    let store = Store::open(dir.path())?;
    for (claim, expected) in store.queue::<u8>("q")?.claim_batch(9)?.into_iter().zip(1..) {
        assert_eq!(*claim, expected);
        claim.ack()?;
    }
    assert_eq!((store.queue::<u8>("q")?.counts().completed, store.verify()?.jobs), (3, 3));
    Ok(())
}

#[test]
fn a_job_with_any_other_field_waits_for_an_upgrade() -> Outcome {
    let dir = store_with_field(0x8100)?;
    let queue = Store::open(dir.path())?.queue::<u8>("q")?;
    assert_eq!(queue.pop_batch(9)?, [1]);
    for error in [queue.try_pop().unwrap_err(), queue.try_claim().unwrap_err()] {
        assert!(matches!(error, Error::Unsupported { .. }) && error.to_string().contains("job 2"), "{error}");
    }
    assert_eq!(queue.len(), 2);
    queue.push(&4)?;
    Ok(())
}

#[test]
fn settings_are_refused_unless_each_unknown_field_may_be_skipped() -> Outcome {
    for (name, may_skip) in [("colour?", true), ("max_bytes", false)] {
        let settings = format!(r#"{{"name":"q","max_attempts":3,"tagged":{{"{name}":[1]}}}}"#);
        let dir = tempfile::tempdir()?;
        Store::open(dir.path())?.queue::<u8>("q")?.store().close()?;
        // In space 0, the first entry of `queues` is removed and put again.
        let place = [&[0, 16], &1_i64.to_le_bytes()[..]].concat();
        let head = [&(settings.len() as u16).to_le_bytes(), settings.as_bytes()].concat();
        append_commit(dir.path(), &[&[7, 0, 0, 0, 0, 9], &place[..], &[8], &place, &head, &[0; 4]].concat())?;
        match Store::open(dir.path()) {
            Ok(store) => assert!(may_skip && store.queue::<u8>("q")?.settings()?.max_attempts() == 3),
            Err(error) => assert!(
                !may_skip && matches!(error, Error::Unsupported { .. }) && error.to_string().contains(name),
                "{error}"
            ),
        }
    }
    Ok(())
}
