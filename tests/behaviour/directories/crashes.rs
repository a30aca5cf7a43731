//! What a killed process leaves behind.

use std::path::Path;
use std::process;

use sledq::{Durability, Error, JobOptions, PersistentQueue, QueueOptions, State, Store};
use tempfile::tempdir;

use crate::support::*;

#[test]
fn a_live_owner_is_named_and_a_killed_one_needs_no_clean_up() -> Outcome {
    let program = Program::new(|path| {
        let _store = Store::open(path)?;
        report_and_hang("open")
    });
    let dir = tempdir()?;
    let mut owner = program.start(dir.path());
    owner.report();
    assert_fails!(Store::open(dir.path()), Error::Locked { pid, .. } if pid == Some(owner.id()));
    owner.kill();
    assert_eq!(Store::open(dir.path())?.queue_names()?, [""; 0]);
    Ok(())
}

#[test]
fn a_push_that_returned_survives_in_both_modes() -> Outcome {
    let program = Program::new(|path| {
        let mode = if path.ends_with("power") { Durability::PowerLoss } else { Durability::ProcessCrash };
        let queue = Store::options().durability(mode).open(path)?.queue::<u32>("default")?;
        drop(queue.clone());
        report_and_hang(queue.push(&7)?)
    });
    let dir = tempdir()?;
    for path in ["power", "process"].map(|mode| dir.path().join(mode)) {
        let id = program.start(&path).report().parse()?;
        let queue = PersistentQueue::<u32>::open(&path)?;
        assert_eq!(queue.store().job(id)?.unwrap().payload::<u32>()?, 7);
        assert!(queue.push(&8)? > id);
    }
    Ok(())
}

#[test]
fn a_claimed_job_is_ready_at_once_and_comes_alone() -> Outcome {
    let program = Program::new(|path| {
        let queue = Store::open(path)?.queue_with::<u32>("default", QueueOptions::new().lease(HOUR))?;
        queue.push_batch(&[1, 2, 3, 4, 5])?;
        queue.pop()?;
        claim_now(&queue).ack()?;
        let running = claim_now(&queue);
        report_and_hang(*running)
    });
    let dir = tempdir()?;
    assert_eq!(program.start(dir.path()).report(), "3");

    let queue = PersistentQueue::<u32>::open(dir.path())?;
    assert_eq!(census(&queue), "3 ready, 1 completed");
    let suspects = queue.claim_batch(10)?;
    assert_eq!(Vec::from_iter(suspects.iter().map(|claim| (**claim, claim.attempt()))), [(3, 2)]);
    assert_eq!(queue.pop_batch(10)?, [4, 5]);
    Ok(())
}

#[test]
fn a_job_that_aborts_the_process_fails_after_its_attempts() -> Outcome {
    const POISON: u32 = 13;
    let open = |path: &Path| PersistentQueue::<u32>::open(path);
    let program = Program::new(|path| {
        let queue = open(path)?;
        while let Some(claim) = queue.try_claim()? {
            if *claim == POISON {
                process::abort();
            }
            claim.ack()?;
        }
        Ok(())
    });
    let dir = tempdir()?;
    let poison = open(dir.path())?.push_with(&POISON, JobOptions::new().max_attempts(3))?;
    open(dir.path())?.push_batch(&[1, 2])?;

    assert_eq!([(); 4].map(|()| program.start(dir.path()).wait().success()), [false, false, false, true]);
    let queue = open(dir.path())?;
    assert_eq!(listed(&queue, State::Completed), [1, 2]);
    let job = queue.store().job(poison)?.unwrap();
    assert_eq!(job.state(), State::Failed);
    assert_eq!(errors_of(&job), ["the process ended while the job was running"; 3]);

    assert!(queue.store().retry(poison)?);
    assert_eq!(claim_now(&queue).attempt(), 1);
    Ok(())
}

#[test]
fn a_pop_that_is_killed_before_it_has_decoded_its_job_keeps_it() -> Outcome {
    #[derive(serde::Serialize)]
    struct Fatal;
    impl<'de> serde::Deserialize<'de> for Fatal {
        fn deserialize<D: serde::Deserializer<'de>>(_: D) -> Result<Self, D::Error> {
            report_and_hang("decoding")
        }
    }
    let program = Program::new(|path| Ok(PersistentQueue::<Fatal>::open(path)?.pop().map(drop)?));
    // A job in a group is claimed first, and any other is only peeked at.
    for options in [JobOptions::new(), JobOptions::new().group("a")] {
        let dir = tempdir()?;
        PersistentQueue::<u32>::open(dir.path())?.push_with(&7, options)?;
        program.start(dir.path()).report();
        assert_eq!(drain(&PersistentQueue::<u32>::open(dir.path())?), [7]);
    }
    Ok(())
}

#[test]
fn a_set_that_was_cut_off_comes_back_whole_and_is_then_halved() -> Outcome {
    const POISON: u32 = 3;
    let program = Program::new(|path| {
        let queue = PersistentQueue::<u32>::open(path)?;
        loop {
            let set = set_now(&queue, 8);
            if set.is_empty() || set.iter().any(|&number| number == POISON) {
                report_and_hang(format!("{:?}", values(&set)));
            }
            set.ack()?;
        }
    });
    let dir = tempdir()?;
    let queue = Store::open(dir.path())?.queue_with::<u32>("default", QueueOptions::new().max_attempts(6))?;
    queue.push_batch(&Vec::from_iter(1..=20))?;
    queue.store().close()?;
    let whole = "[1, 2, 3, 4, 5, 6, 7, 8]";
    assert_eq!(
        [(); 7].map(|()| program.start(dir.path()).report()),
        [whole, whole, "[1, 2, 3, 4]", "[3, 4]", "[3]", "[3]", "[]"]
    );
    let queue = PersistentQueue::<u32>::open(dir.path())?;
    assert_eq!((listed(&queue, State::Failed), queue.counts().completed), (vec![POISON], 19));
    Ok(())
}

#[test]
fn a_half_is_not_halved_again_without_another_crash() -> Outcome {
    let program = Program::new(|path| {
        let set = set_now(&PersistentQueue::<u32>::open(path)?, 8);
        report_and_hang(set.len())
    });
    let dir = tempdir()?;
    PersistentQueue::<u32>::open(dir.path())?.push_batch(&Vec::from_iter(1..=10))?;
    (0..2).for_each(|_| drop(program.start(dir.path()).report()));
    let queue = PersistentQueue::<u32>::open(dir.path())?;
    assert_eq!([(); 3].map(|()| queue.pop_many(sledq::Take::up_to(8)).unwrap().unwrap().len()), [4, 4, 2]);
    Ok(())
}
