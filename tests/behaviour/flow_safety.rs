//! No ordinary call makes a flow run too early, run twice, or work on a part of its input.

use sledq::{Batch, Error, Hold, JobId, JobOptions, PersistentQueue, State, When};

use crate::support::*;

fn member(batch: &Batch) -> JobOptions {
    JobOptions::new().in_batch(batch)
}

fn merge_after(store: &Fixture, batch: &Batch) -> sledq::Result<(PersistentQueue<()>, JobId)> {
    let merges = store.queue("merges")?;
    let merge = merges.push_with(&(), JobOptions::new().after_batch(batch))?;
    Ok((merges, merge))
}

fn whatever_becomes_of(job: JobId) -> JobOptions {
    JobOptions::new().after(&[job]).when(When::Finished)
}

/// The payload of each, or the start of its error.
fn inputs<T>(claim: &sledq::Claim<T>) -> Vec<String> {
    let describe = |job: sledq::Result<sledq::Job>| match job {
        Ok(job) => job.payload::<u32>().unwrap().to_string(),
        Err(Error::MembersGone { jobs, .. }) => format!("{jobs} gone"),
        Err(Error::NoSuchJob { .. }) => "gone".to_owned(),
        Err(error) => panic!("{error}"),
    };
    claim.prerequisites().map(describe).collect()
}

#[test]
fn a_purge_leaves_what_a_dependent_still_needs() -> Outcome {
    let store = Fixture::new();
    let (numbers, batch) = (store.numbers(), store.batch("parts")?);
    let first = numbers.push_with(&1, member(&batch))?;
    numbers.push_with(&2, member(&batch))?;
    let (alone, _unrelated) = (numbers.push(&3)?, numbers.push(&4)?);
    let merges = store.queue::<()>("merges")?;
    merges.push_with(&(), JobOptions::new().after_batch(&batch).after(&[alone]))?;
    (0..4).try_for_each(|_| claim_now(&numbers).ack())?;

    assert!(!store.purge(first)? && !store.purge(alone)?);
    assert_eq!((numbers.purge(State::Completed, NO_TIME)?, numbers.all_jobs().purge()?), (1, 0));
    batch.seal()?;
    let merge = claim_now(&merges);
    assert_eq!(inputs(&merge), ["1", "2", "3"]);
    merge.ack()?;
    assert_eq!(numbers.purge(State::Completed, NO_TIME)?, 3);
    Ok(())
}

#[test]
fn a_prerequisite_that_is_gone_is_an_error_and_the_rest_still_come() -> Outcome {
    let store = Fixture::new();
    let (numbers, batch) = (store.numbers(), store.batch("parts")?);
    let purged = numbers.push_with(&1, member(&batch))?;
    numbers.push_with(&2, member(&batch))?;
    let (popped, kept) = (numbers.push(&3)?, numbers.push(&4)?);
    (0..2).try_for_each(|_| claim_now(&numbers).ack())?;
    assert!(store.purge(purged)?);

    let merges = store.queue::<()>("merges")?;
    merges.push_with(&(), JobOptions::new().after_batch(&batch).after(&[popped, kept]))?;
    batch.seal()?;
    numbers.pop()?;
    claim_now(&numbers).ack()?;
    assert_eq!(inputs(&claim_now(&merges)), ["2", "1 gone", "gone", "4"]);
    Ok(())
}

#[test]
fn a_batch_waits_for_the_holder_of_a_key_that_was_pushed_into_it() -> Outcome {
    for is_in_another_batch in [false, true] {
        let mut store = Fixture::new();
        let (batch, other) = (store.batch("parts")?, store.batch("other")?);
        let options = if is_in_another_batch { member(&other) } else { JobOptions::new() };
        let holder = store.numbers().push_unique("key", &1, options)?.id();
        for _ in 0..2 {
            assert!(!store.numbers().push_unique("key", &2, member(&batch))?.is_new());
        }
        let (_, merge) = merge_after(&store, &batch)?;
        batch.seal()?;
        store.reopen();
        assert_eq!(
            (store.stored(merge).state(), store.batch("parts")?.counts()?.waiting),
            (State::Waiting, 1)
        );

        let copy = Fixture::new();
        copy.import(export_of(&store).as_bytes())?;
        for store in [&store, &copy] {
            claim_now(&store.numbers()).fail("broken")?;
            assert_eq!(store.stored(merge).state(), State::Cancelled);
            store.retry(holder)?;
            assert_eq!(store.stored(merge).state(), State::Waiting);
            claim_now(&store.numbers()).ack()?;
            let merge = claim_now(&store.queue::<()>("merges")?);
            assert_eq!(inputs(&merge), ["1"]);
            merge.ack()?;
            assert!(store.delete_batch("parts")? && store.purge(holder)?);
            store.verify()?;
        }
    }
    Ok(())
}

#[test]
fn a_batch_does_not_wait_for_a_holder_that_is_done_and_cannot_for_its_own_final_step() -> Outcome {
    let store = Fixture::new();
    let (numbers, batch) = (store.numbers(), store.batch("parts")?);
    numbers.push_unique("done", &1, JobOptions::new().hold_key(Hold::Forever))?;
    claim_now(&numbers).ack()?;
    numbers.push_unique("done", &1, member(&batch))?;
    numbers.push_unique("merge", &2, JobOptions::new().after_batch(&batch))?;
    assert_fails!(numbers.push_unique("merge", &2, member(&batch)), Error::Invalid { .. });
    batch.seal()?;
    assert_eq!(drain(&numbers), [2]);
    Ok(())
}

#[test]
fn a_circle_is_found_however_many_jobs_lie_on_either_side_of_it() -> Outcome {
    let store = Fixture::new();
    let (numbers, batch, other) = (store.numbers(), store.batch("parts")?, store.batch("other")?);
    let mut wide = store.transaction();
    for number in 0..100 {
        wide.push_with(&numbers, &number, JobOptions::new().after_batch(&batch))?;
        wide.push_with(&numbers, &number, member(&other))?;
    }
    let dependent = wide.commit()?[198].id();
    numbers.push_with(&0, member(&batch).after_batch(&other))?;
    assert_fails!(numbers.push_with(&0, member(&batch).after(&[dependent])), Error::Invalid { .. });
    assert_fails!(numbers.push_with(&0, member(&other).after(&[dependent])), Error::Invalid { .. });
    Ok(())
}

#[test]
fn retrying_all_makes_a_dependent_wait_for_its_prerequisite_again() -> Outcome {
    let store = Fixture::new();
    let numbers = store.numbers();
    let build = numbers.push(&1)?;
    let cleanup = numbers.push_with(&2, whatever_becomes_of(build))?;
    numbers.push_with(&3, whatever_becomes_of(cleanup))?;
    (0..3).try_for_each(|_| claim_now(&numbers).fail("broken"))?;
    assert_eq!(numbers.retry_all(State::Failed, NO_TIME)?, 3);
    assert_eq!((listed(&numbers, State::Ready), listed(&numbers, State::Waiting)), (vec![1], vec![2, 3]));
    Ok(())
}

#[test]
fn clearing_leaves_the_job_that_it_has_released() -> Outcome {
    // A server goes by the time at which a job entered its state, so this needs a clock that moves.
    let store = Fixture::on_real_time();
    let numbers = store.numbers();
    let later = numbers.push_with(&1, JobOptions::new().delay(HOUR))?;
    numbers.push_with(&2, whatever_becomes_of(later))?;
    assert_eq!((numbers.clear()?, drain(&numbers)), (1, vec![2]));

    let first = numbers.push(&3)?;
    numbers.push_with(&4, whatever_becomes_of(first).score(1))?;
    assert_eq!((numbers.purge(State::Ready, NO_TIME)?, drain(&numbers)), (1, vec![4]));
    Ok(())
}

#[test]
fn a_job_of_a_flow_is_not_forwarded_and_stays_ready() -> Outcome {
    let (store, elsewhere) = (Fixture::new(), Fixture::new());
    let numbers = store.numbers();
    let prerequisite = numbers.push(&1)?;
    numbers.push_with(&2, JobOptions::new().after(&[prerequisite]))?;
    numbers.push_with(&3, member(&store.batch("parts")?))?;
    numbers.push(&4)?;
    assert_fails!(numbers.try_forward(&elsewhere.numbers()), Error::Invalid { reason, .. } if reason.contains("flow"));
    assert_eq!((listed(&numbers, State::Ready), drain(&elsewhere.numbers())), (vec![1, 3], vec![4]));
    assert_eq!(claim_now(&numbers).attempt(), 1);
    Ok(())
}

#[test]
fn the_dependents_of_a_purged_failure_are_all_kept() -> Outcome {
    let store = Fixture::new();
    let (numbers, mut graph) = (store.numbers(), store.transaction());
    let prerequisite = numbers.push(&0)?;
    (0..1100).try_for_each(|number| {
        graph.push_with(&numbers, &number, JobOptions::new().after(&[prerequisite]))
    })?;
    graph.commit()?;
    claim_now(&numbers).fail("broken")?;
    assert!(store.purge(prerequisite)?);
    assert_eq!(census(&numbers), "1100 cancelled");
    Ok(())
}
