//! One large payload that the disk has damaged costs only its own job.

use std::fs;

use sledq::{Error, JobId, JobOptions, Schedule, State, Store};

use crate::support::*;

fn large(mark: &str) -> String {
    format!("<{mark}>{}", "x".repeat(100_000))
}

/// Flips a bit in the payload that [`large`] made of `mark`.
fn damage(store: &mut Fixture, mark: &str) -> Outcome {
    store.close()?;
    let (wanted, mut found) = (format!("<{mark}>x"), 0);
    for path in fs::read_dir(store.path())?.map(|entry| entry.unwrap().path()) {
        if path.file_name().unwrap().to_string_lossy().starts_with("data-") {
            let mut bytes = fs::read(&path)?;
            if let Some(start) = memchr::memmem::find(&bytes, wanted.as_bytes()) {
                (bytes[start + 500], found) = (bytes[start + 500] ^ 1, found + 1);
                fs::write(&path, bytes)?;
            }
        }
    }
    assert_eq!(found, 1);
    store.reopen();
    Ok(())
}

fn names(error: &Error, id: JobId) -> bool {
    error.to_string().contains(&format!("job {id}"))
}

#[test]
fn a_listing_has_every_job_and_names_the_damage() -> Outcome {
    let mut store = Fixture::new();
    let ids = store.queue("q")?.push_batch(&["a", "b", "c"].map(large))?;
    damage(&mut store, "b")?;

    let queue = store.queue::<String>("q")?;
    let jobs = queue.all_jobs().collect::<sledq::Result<Vec<_>>>()?;
    assert_eq!(Vec::from_iter(jobs.iter().map(|job| job.id())), ids);
    assert!(jobs[0].payload::<String>()? == large("a") && jobs[2].payload::<String>()? == large("c"));
    assert_fails!(jobs[1].payload::<String>(), error @ Error::Corrupt { .. } if names(&error, ids[1]));
    assert_eq!(Vec::from_iter(jobs.iter().map(|job| job.damage().is_some())), [false, true, false]);
    assert_eq!(jobs[1].last_error(), jobs[1].damage().map(Error::to_string).as_deref());
    assert_eq!(queue.all_jobs().purge()?, 3);
    assert_eq!(store.verify()?.jobs, 0);
    Ok(())
}

#[test]
fn a_copy_has_all_the_rest_and_its_call_names_the_damage() -> Outcome {
    let (mut store, dir) = (Fixture::new(), tempfile::tempdir()?);
    let queue = store.queue("q")?;
    let first = queue.push(&large("a"))?;
    let damaged = queue.push_unique("key", &large("b"), JobOptions::new().after(&[first]))?.id();
    let dependent = queue.push_with(&large("c"), JobOptions::new().after(&[damaged]))?;
    let last = queue.push(&large("d"))?;
    queue.schedule("daily", Schedule::every(DAY)?, &"small".to_owned())?;
    damage(&mut store, "b")?;

    let (mut export, imported) = (Vec::new(), Store::temporary()?);
    assert_fails!(store.backup(dir.path()), error @ Error::PartialCopy { .. } if names(&error, damaged));
    assert_fails!(store.export(&mut export), error @ Error::PartialCopy { .. } if names(&error, damaged));
    imported.import(&export[..])?;
    for copy in [imported, Store::open(dir.path())?] {
        let states = [first, damaged, dependent, last].map(|id| copy.job(id).unwrap().map(|job| job.state()));
        assert_eq!(states, [Some(State::Ready), None, Some(State::Cancelled), Some(State::Ready)]);
        assert_eq!(copy.verify()?.jobs, 3);
        assert!(copy.queue::<String>("q")?.remove_schedule("daily")?);
        assert!(drain(&copy.queue::<String>("q")?) == ["a", "d"].map(large));
    }
    Ok(())
}
