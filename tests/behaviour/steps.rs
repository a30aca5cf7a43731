//! A step is not done twice, and a job can wait for its children.

use sledq::{
    Backoff, Failure, JobOptions, PersistentQueue, QueueOptions, Retention, State, Store, TestWork, Work,
};

use crate::support::*;

#[test]
fn a_retry_skips_the_steps_that_are_done() -> Outcome {
    let (store, calls) = (Fixture::new(), Mailbox::new());
    let numbers = store.queue_with::<u32>("numbers", QueueOptions::new().backoff(Backoff::fixed(NO_TIME)))?;
    let (id, log) = (numbers.push(&0)?, calls.clone());
    finish(
        store
            .pool(1)
            .serve(&numbers, move |_, work| {
                let attempt = work.attempt();
                let step = |name: &'static str, from| {
                    work.step(name, || {
                        log.post(name);
                        if attempt < from { Err("not yet") } else { Ok(attempt) }
                    })
                };
                let results = (step("charge", 1)?, step("ship", 3)?);
                Ok(work.set_result(&results)?)
            })
            .start()?,
    );
    assert_eq!(calls.take_all(), ["charge", "ship", "ship", "ship"]);
    assert_eq!(store.stored(id).result()?, Some((1_u32, 3_u32)));
    Ok(())
}

#[test]
fn a_step_outlives_a_kill_and_goes_with_its_job() -> Outcome {
    let program = Program::new(|path| {
        let store = Store::open(path)?;
        let numbers =
            store.queue_with::<u32>("numbers", QueueOptions::new().keep_completed(Retention::newest(0)))?;
        numbers.push(&0)?;
        let pool = store.pool(1).serve(&numbers, |_, work| {
            work.step("large", || Ok::<_, Failure>("x".repeat(100_000)))?;
            report_and_hang("stored")
        });
        Ok(pool.start()?.wait().map(drop)?)
    });
    let dir = tempfile::tempdir()?;
    let mut process = program.start(dir.path());
    process.report();
    process.kill();

    let (store, lengths) = (Store::open(dir.path())?, Mailbox::new());
    assert!(export_of(&store).contains("{\"step\":"));
    let log = lengths.clone();
    finish(
        store
            .pool(1)
            .serve(&store.queue::<u32>("numbers")?, move |_, work| {
                log.post(work.step("large", || Ok::<_, Failure>(String::new()))?.len());
                Ok(())
            })
            .start()?,
    );
    assert_eq!(lengths.take_all(), [100_000]);
    assert!(!export_of(&store).contains("{\"step\":"));
    store.verify()?;
    Ok(())
}

/// Adds up the numbers below it, with one child for each of the next two.
fn fibonacci(queue: &PersistentQueue<u32>) -> impl Fn(u32, &mut Work) -> Result<(), Failure> + use<> {
    let queue = queue.clone();
    move |number, work| {
        let mut sum = number;
        if number > 1 {
            let children = work.wait_for_children("halves", |work| {
                Ok((1..=2).try_for_each(|less| work.push(&queue, &(number - less)))?)
            })?;
            sum = children.map(|child| Ok(child?.result::<u32>()?.unwrap())).sum::<Result<_, Failure>>()?;
        }
        Ok(work.set_result(&sum)?)
    }
}

#[test]
fn a_job_waits_for_its_children_without_a_worker_or_an_attempt() -> Outcome {
    let store = Fixture::new();
    let options = QueueOptions::new().max_attempts(1).keep_results(Retention::newest(1));
    let (numbers, batch) = (store.queue_with::<u32>("numbers", options)?, store.batch("b")?);
    let id = numbers.push_with(&10, JobOptions::new().in_batch(&batch))?;
    batch.seal()?;
    finish(store.pool(1).serve(&numbers, fibonacci(&numbers)).start()?);
    assert_eq!((store.stored(id).result()?, store.stored(id).attempts()), (Some(55_u32), 1));
    assert_eq!(batch.counts()?.completed, 177);
    store.delete_batch("b")?;
    wait_until(|| census(&numbers) == "1 completed");
    store.verify()?;
    Ok(())
}

#[test]
fn a_job_sees_children_that_failed_and_can_wait_again() -> Outcome {
    let (store, seen) = (Fixture::new(), Mailbox::new());
    let (parents, numbers) = (store.queue::<()>("parents")?, store.numbers());
    parents.push(&())?;
    let (children, log) = (numbers.clone(), seen.clone());
    let parent = move |(), work: &mut Work| {
        let mut states = Vec::new();
        for (name, numbers) in [("first", &[0, 1][..]), ("none", &[]), ("last", &[2])] {
            let jobs = work.wait_for_children(name, |work| {
                Ok(numbers.iter().try_for_each(|number| work.push(&children, number))?)
            })?;
            states.push(Vec::from_iter(jobs.map(|job| job.unwrap().state())));
        }
        log.post(states);
        Ok(())
    };
    let child = |number, _: &mut Work| if number == 0 { Err(Failure::permanent("no")) } else { Ok(()) };
    finish(store.pool(1).serve(&parents, parent).serve(&numbers, child).start()?);
    assert_eq!(seen.take_all(), [[vec![State::Failed, State::Completed], vec![], vec![State::Completed]]]);
    Ok(())
}

#[test]
fn a_handler_with_children_can_be_tested_without_a_pool() -> Outcome {
    let store = Fixture::new();
    let (numbers, mut work) = (store.numbers(), TestWork::new());
    assert!(fibonacci(&numbers)(5, &mut work).unwrap_err().is_waiting());
    assert_eq!(Vec::from_iter(work.follow_ups(&numbers)?.iter().map(|child| *child.payload())), [4, 3]);

    let children = numbers.push_batch(&[4, 3])?;
    [3_u32, 2].iter().try_for_each(|result| claim_now(&numbers).ack_with(result))?;
    let mut work = TestWork::new().with_children("halves", &store, &children)?.with_step("done", &7_u8)?;
    fibonacci(&numbers)(5, &mut work).unwrap();
    assert_eq!((work.result()?, work.step_result("done")?), (Some(5_u32), Some(7_u8)));
    assert_eq!(TestWork::new().with_prerequisites(&store, &children).prerequisites().count(), 2);
    Ok(())
}

#[test]
fn a_step_in_a_loop_runs_once_each_time_round() -> Outcome {
    let store = Fixture::new();
    let (numbers, charged) = (store.numbers(), Mailbox::new());
    let (id, log) = (numbers.push(&0)?, charged.clone());
    let handler = move |_, work: &mut sledq::Work| {
        let mut receipts = Vec::new();
        for (name, card) in [("charge", 1), ("charge#2", 2), ("charge", 3), ("charge", 4)] {
            if (card, work.attempt()) == (4, 1) {
                return Err(Failure::retry_after(NO_TIME, "busy"));
            }
            receipts.push(work.step(name, || {
                log.post(card);
                Ok::<_, Failure>(10 * card)
            })?);
        }
        Ok(work.set_result(&receipts)?)
    };
    finish(store.pool(1).serve(&numbers, handler).start()?);
    assert_eq!(
        (charged.take_all(), store.stored(id).result()?),
        (vec![1, 2, 3, 4], Some(vec![10, 20, 30, 40]))
    );
    assert_eq!(store.step_names(id)?, ["charge", "charge#2", "charge#3", "charge#4"]);
    Ok(())
}
