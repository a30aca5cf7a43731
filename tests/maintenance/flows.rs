use std::fs;

use sledq::{Error, Failure, JobOptions, State, Store};

use crate::sample::{self, export};

/// Works the sample's flows to their end.
pub fn assert_they_go_on(store: &Store) {
    assert_eq!(store.verify().unwrap().batches, 2);
    let (parts, merges) = (store.queue::<String>("parts").unwrap(), store.queue::<()>("merges").unwrap());
    let counts = merges.counts();
    assert_eq!((counts.ready, counts.waiting, counts.cancelled), (2, 2, 2));
    for name in ["sealed", "journaled"] {
        let batch = store.batch(name).unwrap();
        assert_eq!((batch.counts().unwrap().completed, batch.is_sealed().unwrap()), (1, name == "sealed"));
        assert_eq!(batch.seal().and(batch.retry()).unwrap(), 1);
    }
    assert_eq!(merges.try_iter().count(), 2);
    let pool = store.pool(1).serve(&parts, |text, work| {
        let (number, _) = work.step("receipt", || Ok::<_, Failure>((0_u8, String::new())))?;
        if (text == "parent") == (number == 7) { Ok(()) } else { Err(Failure::permanent("a step was lost")) }
    });
    assert_eq!(pool.start().unwrap().wait_until_finished().unwrap().failed(), 0);
    let counts = merges.counts();
    assert_eq!((counts.ready, counts.scheduled, counts.waiting, counts.cancelled), (2, 2, 0, 0));
    store.verify().unwrap();
}

#[test]
fn flows_go_on_in_an_import_a_backup_and_a_repair() {
    let dir = tempfile::tempdir().unwrap();
    let open = |name| sample::options().open(dir.path().join(name)).unwrap();
    let store = open("old");
    sample::fill_flows(&store).unwrap();
    let expected = export(&store);
    store.backup(dir.path().join("backup")).and(store.close()).unwrap();
    open("import").import(expected.as_bytes()).unwrap();
    assert_eq!(sledq::repair(dir.path().join("old"), dir.path().join("repair")).unwrap().problems, [""; 0]);
    for name in ["old", "backup", "import", "repair"] {
        let copy = open(name);
        assert!(export(&copy) == expected, "{name}");
        assert_they_go_on(&copy);
    }
}

#[test]
fn an_import_that_lacks_a_part_of_a_flow_is_refused_or_releases_nothing_early() {
    let store = sample::options().open_temporary().unwrap();
    sample::fill_flows(&store).unwrap();
    let text = export(&store);
    for left_out in text
        .lines()
        .filter(|line| ["batch", "job", "gone", "edge"].iter().any(|kind| line[2..].starts_with(kind)))
    {
        let copy = sample::options().open_temporary().unwrap();
        match copy.import(text.replacen(left_out, "", 1).as_bytes()) {
            Ok(_) => {
                copy.verify().unwrap();
                assert!(copy.queue::<()>("merges").unwrap().len() <= 2, "{left_out:.200}");
            }
            Err(error) => {
                assert!(matches!(error, Error::Invalid { .. }), "{error}");
                assert_eq!((copy.batches().unwrap().len(), copy.verify().unwrap().jobs), (0, 0));
            }
        }
    }
}

#[test]
fn a_member_that_a_repair_loses_fails_its_batch() {
    let dir = tempfile::tempdir().unwrap();
    let (old, new) = (dir.path().join("old"), dir.path().join("new"));
    let store = sample::options().open(&old).unwrap();
    let (parts, batch) = (store.queue("parts").unwrap(), store.batch("b").unwrap());
    for number in 0..2000 {
        parts
            .push_with(&format!("part {number:04} {}", "x".repeat(200)), JobOptions::new().in_batch(&batch))
            .unwrap();
    }
    let merge = store.queue("merges").unwrap().push_with(&(), JobOptions::new().after_batch(&batch)).unwrap();
    batch.seal().and(store.compact()).and(store.close()).unwrap();
    for (path, mut bytes) in sample::files(&old) {
        if let Some(at) = memchr::memmem::find(&bytes, b"part 0500") {
            bytes[at] ^= 1;
            fs::write(old.join(path), bytes).unwrap();
        }
    }

    let lost = sledq::repair(&old, &new).unwrap().lost_records;
    let store = Store::open(new).unwrap();
    assert_eq!(store.queue::<String>("parts").unwrap().try_iter().count() as u64, 2000 - lost);
    assert_eq!((store.batch("b").unwrap().counts().unwrap().cancelled, lost > 0), (lost, true));
    assert_eq!(store.job(merge).unwrap().unwrap().state(), State::Cancelled);
}
