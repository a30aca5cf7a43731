//! A batch counts each member once, and releases its final step once and never early.

use sledq::{
    Batch, Error, Hold, JobId, JobOptions, PersistentQueue, QueueOptions, Retention, State, Store, When,
};

use crate::support::*;

fn member(batch: &Batch) -> JobOptions {
    JobOptions::new().in_batch(batch)
}

fn final_step(store: &Store, batch: &Batch) -> (PersistentQueue<()>, JobId) {
    let merges = store.queue("merges").unwrap();
    let id = merges.push_with(&(), JobOptions::new().after_batch(batch)).unwrap();
    (merges, id)
}

#[test]
fn it_spans_queues_and_commits_and_is_found_by_name_after_a_reopen() -> Outcome {
    let mut store = Fixture::new();
    let first = store.numbers().push_with(&1, member(&store.batch("b")?))?;
    store.reopen();
    let (batch, words) = (store.batch("b")?, store.queue::<String>("words")?);
    let second = words.push_with(&"two".into(), member(&batch).delay(HOUR))?;
    store.numbers().push(&3)?;

    let counts = batch.counts()?;
    assert_eq!((counts.ready, counts.scheduled, counts.unfinished(), batch.is_sealed()?), (1, 1, 2, false));
    assert_eq!(Vec::from_iter(batch.all_jobs().map(|job| job.unwrap().id())), [first, second]);
    assert_eq!(Vec::from_iter(batch.jobs(State::Scheduled).map(|job| job.unwrap().id())), [second]);
    assert_eq!(store.stored(first).batch(), Some("b"));
    assert_eq!(Vec::from_iter(store.batches()?.into_iter().map(|status| status.name)), ["b"]);
    assert_eq!(store.verify()?.batches, 1);
    Ok(())
}

#[test]
fn the_final_step_waits_for_the_seal_and_for_the_last_members_follow_up() -> Outcome {
    let store = Fixture::new();
    let (numbers, batch) = (store.numbers(), store.batch("b")?);
    let (merges, _) = final_step(&store, &batch);
    numbers.push_with(&1, member(&batch))?;
    claim_now(&numbers).ack()?;
    assert_eq!(census(&merges), "1 waiting");

    numbers.push_with(&2, member(&batch))?;
    batch.seal()?;
    assert_fails!(numbers.push_with(&9, member(&batch)), Error::BatchSealed { .. });
    let mut tx = store.transaction();
    tx.push_with(&numbers, &3, member(&batch))?;
    tx.ack(claim_now(&numbers));
    tx.commit()?;
    assert_eq!((census(&merges).as_str(), batch.wait(NO_TIME)?), ("1 waiting", false));

    claim_now(&numbers).ack()?;
    assert_eq!((census(&merges).as_str(), batch.status()?.has_succeeded()), ("1 ready", true));
    Ok(())
}

#[test]
fn a_handlers_follow_ups_join_its_batch_unless_told_not_to() -> Outcome {
    let store = Fixture::new();
    let (numbers, others, batch) = (store.numbers(), store.queue::<u32>("others")?, store.batch("b")?);
    numbers.push_with(&3, member(&batch))?;
    batch.seal()?;
    let again = numbers.clone();
    finish(
        store
            .pool(2)
            .serve(&numbers, move |number, work| {
                work.push_with(&others, &number, JobOptions::new().in_no_batch())?;
                Ok((0..number).try_for_each(|smaller| work.push(&again, &smaller))?)
            })
            .start()?,
    );
    assert_eq!((batch.counts()?.completed, batch.status()?.has_succeeded()), (8, true));
    Ok(())
}

#[test]
fn an_empty_sealed_batch_has_succeeded() -> Outcome {
    let store = Fixture::new();
    let batch = store.batch("b")?;
    batch.seal()?;
    assert!(batch.status()?.has_succeeded());
    assert_eq!(census(&final_step(&store, &batch).0), "1 ready");
    Ok(())
}

#[test]
fn a_member_that_runs_twice_counts_once() -> Outcome {
    let store = Fixture::new();
    let (numbers, batch) = (store.leased_numbers(), store.batch("b")?);
    (1..=2).try_for_each(|number| numbers.push_with(&number, member(&batch)).map(drop))?;
    batch.seal()?;
    let (merges, _) = final_step(&store, &batch);
    let slow = claim_now(&numbers);
    store.clock.advance(HOUR);
    claim_now(&numbers).ack()?;
    assert_fails!(slow.ack(), Error::LeaseLost);
    assert_eq!((batch.counts()?.completed, census(&merges).as_str()), (1, "1 waiting"));

    claim_now(&numbers).ack()?;
    assert_eq!((batch.counts()?.completed, merges.stats()?.totals.unblocked), (2, 1));
    Ok(())
}

#[test]
fn the_final_step_reads_every_result_whatever_the_retention() -> Outcome {
    let store = Fixture::new();
    let numbers =
        store.queue_with::<u64>("numbers", QueueOptions::new().keep_results(Retention::newest(10)))?;
    let jobs = u64::from(many(5000).max(300));
    let batch = store.batch("b")?;
    (0..jobs).try_for_each(|number| numbers.push_with(&number, member(&batch)).map(drop))?;
    batch.seal().and(batch.set_retention(NO_TIME))?;
    let (merges, _) = final_step(&store, &batch);
    finish(store.pool(2).serve(&numbers, |number, work| Ok(work.set_result(&(2 * number))?)).start()?);
    store.clock.advance(DAY);

    let merge = claim_now(&merges);
    let results = merge.prerequisites().map(|job| job.unwrap().result::<u64>().unwrap().unwrap());
    assert_eq!(Vec::from_iter(results), Vec::from_iter((0..jobs).map(|number| 2 * number)));
    merge.ack()?;
    store.clock.advance(SECOND);
    wait_until(|| census(&numbers) == "10 completed");
    assert_fails!(batch.counts(), Error::NoSuchBatch { batch, .. } if batch == "b");
    store.verify()?;
    Ok(())
}

#[test]
fn a_failed_batch_outlasts_its_retention_while_its_final_step_can_be_brought_back() -> Outcome {
    let store = Fixture::new();
    let fail = |name| {
        let batch = store.batch(name)?;
        store.numbers().push_with(&1, member(&batch))?;
        batch.seal()?;
        let (merges, merge) = final_step(&store, &batch);
        claim_now(&store.numbers()).fail("no").map(|()| (batch, merges, merge))
    };
    let ((kept, merges, merge), (given_up, _, purged)) = (fail("kept")?, fail("given up")?);
    assert!(store.purge(purged)?);
    store.clock.advance(30 * DAY);
    wait_until(|| given_up.counts().is_err());

    assert_eq!(kept.retry()?, 1);
    claim_now(&store.numbers()).ack()?;
    assert_eq!(claim_now(&merges).id(), merge);
    Ok(())
}

#[test]
fn a_program_that_is_killed_while_filling_goes_on_and_seals() -> Outcome {
    fn fill(store: &Store, members: u32) -> sledq::Result<Batch> {
        let (numbers, batch) = (store.queue::<u32>("numbers")?, store.batch("b")?);
        let once = member(&batch).hold_key(Hold::Forever);
        (0..members).try_for_each(|number| {
            numbers.push_unique(number.to_string(), &number, once.clone()).map(drop)
        })?;
        Ok(batch)
    }
    let program = Program::new(|path| {
        let store = Store::open(path)?;
        final_step(&store, &fill(&store, 50)?);
        report_and_hang("half")
    });
    let dir = tempfile::tempdir()?;
    let mut process = program.start(dir.path());
    process.report();
    process.kill();

    let store = Store::open(dir.path())?;
    let (numbers, merges) = (store.queue::<u32>("numbers")?, store.queue::<()>("merges")?);
    assert_eq!((drain(&numbers).len(), census(&merges).as_str()), (50, "1 waiting"));
    let batch = fill(&store, 100)?;
    batch.seal()?;
    assert_eq!(
        (drain(&numbers).len(), batch.counts()?.completed, census(&merges).as_str()),
        (50, 100, "1 ready")
    );
    Ok(())
}

#[test]
fn a_cancel_ends_its_members_and_its_final_step_and_a_retry_brings_them_back() -> Outcome {
    let store = Fixture::new();
    let (numbers, batch) = (store.numbers(), store.batch("b")?);
    (0..300).try_for_each(|number| numbers.push_with(&number, member(&batch)).map(drop))?;
    batch.seal()?;
    let (merges, merge) = final_step(&store, &batch);
    merges.push_with(&(), JobOptions::new().after_batch(&batch).when(When::Finished))?;
    claim_now(&numbers).ack()?;
    let running = claim_now(&numbers);

    assert_eq!(batch.cancel()?, 299);
    assert_fails!(running.ack(), Error::LeaseLost);
    assert_eq!(census(&merges), "1 ready, 1 cancelled");
    assert_eq!(store.stored(merge).last_error(), Some("its prerequisite, batch \"b\", did not succeed"));

    assert_eq!((batch.retry()?, store.stored(merge).state()), (299, State::Waiting));
    assert_eq!((drain(&numbers).len(), census(&merges).as_str()), (299, "2 ready"));
    Ok(())
}

#[test]
fn a_wait_ends_with_the_last_member_or_at_its_timeout() -> Outcome {
    let store = Fixture::new();
    let (numbers, batch) = (store.numbers(), store.batch("b")?);
    numbers.push_with(&1, member(&batch))?;
    batch.seal()?;
    assert!(!batch.wait(INSTANT)?);
    let waiting = spawn(move || batch.wait(DAY));
    claim_now(&numbers).fail("no")?;
    assert!(waiting.join()?);
    Ok(())
}

#[test]
fn it_is_deleted_only_once_nothing_needs_it() -> Outcome {
    let store = Fixture::new();
    let (numbers, batch) = (store.numbers(), store.batch("b")?);
    let id = numbers.push_with(&1, member(&batch))?;
    let (merges, _) = final_step(&store, &batch);
    assert_fails!(store.delete_batch("b"), Error::Invalid { reason, .. } if reason.contains("unfinished members"));
    batch.seal().and(claim_now(&numbers).ack())?;
    assert_fails!(store.delete_batch("b"), Error::Invalid { reason, .. } if reason.contains("prerequisite"));
    claim_now(&merges).ack()?;

    assert_eq!((store.delete_batch("b")?, store.delete_batch("b")?), (true, false));
    assert_eq!(store.stored(id).batch(), None);
    assert_fails!(numbers.push_with(&2, member(&batch)), Error::NoSuchBatch { .. });
    assert_eq!(store.batch("b")?.counts()?.completed, 0);
    Ok(())
}

#[test]
fn a_finished_batch_leaves_after_a_week_and_an_unfinished_one_stays() -> Outcome {
    let mut store = Fixture::new();
    store.batch("open")?;
    store.batch("done")?.seal()?;
    store.reopen_after(6 * DAY);
    assert_eq!(store.batches()?.len(), 2);
    store.clock.advance(DAY);
    assert_eq!(Vec::from_iter(store.batches()?.into_iter().map(|status| status.name)), ["open"]);
    Ok(())
}

#[test]
fn a_batch_of_another_store_or_without_a_name_is_refused() -> Outcome {
    let (store, other) = (Fixture::new(), Fixture::new());
    assert_fails!(store.numbers().push_with(&1, member(&other.batch("b")?)), Error::Invalid { .. });
    assert_fails!(store.batch(""), Error::Invalid { .. });
    assert_fails!(store.batch(&"b".repeat(256)), Error::TooLarge { .. });
    Ok(())
}
