//! A store with many queues keeps an index from ids to queues, and its pools park the idle ones.

use sledq::{Error, JobId, JobOptions, PersistentQueue, State, Store};

use crate::support::*;

fn queues(store: &Store, count: usize) -> Vec<PersistentQueue<u32>> {
    (0..count).map(|number| store.queue(&number.to_string()).unwrap()).collect()
}

#[track_caller]
fn assert_found(store: &Store, jobs: &[(JobId, String)]) {
    jobs.iter().for_each(|(id, queue)| assert_eq!(store.job(*id).unwrap().unwrap().queue(), queue));
    store.verify().unwrap();
}

#[test]
fn each_job_is_found_by_its_id_in_every_copy() -> Outcome {
    let (mut store, mut rng) = (Fixture::new(), fastrand::Rng::with_seed(1));
    let all = queues(&store, 300);
    let mut push = |_| {
        let queue = &all[rng.usize(..300)];
        (queue.push_with(&0, JobOptions::new().score(rng.i64(..))).unwrap(), queue.name().to_owned())
    };
    let jobs = Vec::from_iter((0..1500).map(&mut push));
    assert_found(&store, &jobs);
    assert!(store.job("1501".parse()?)?.is_none());
    store.reopen();
    assert_found(&store, &jobs);

    // Also into a store that has had those ids before.
    let export = export_of(&store);
    queues(&store, 300).iter().try_for_each(|queue| queue.clear().map(drop))?;
    store.import(export.as_bytes())?;
    assert_found(&store, &jobs);
    Ok(())
}

#[test]
fn the_index_forgets_jobs_that_are_gone_and_keeps_the_others() -> Outcome {
    let store = Fixture::new();
    let all = queues(&store, 400);
    let mut kept = Vec::new();
    let mut churn = || -> sledq::Result<u64> {
        for queue in all[40..].iter().cycle().take(20_000) {
            queue.push(&0).and_then(|_| queue.try_pop())?;
        }
        kept.push((all[39].push(&0)?, "39".to_owned()));
        store.compact()?;
        Ok(std::fs::read_dir(store.path())
            .unwrap()
            .flatten()
            .filter(|file| file.file_name().to_string_lossy().starts_with("data-"))
            .map(|file| file.metadata().unwrap().len())
            .sum())
    };
    // An entry for each job of a round would take 600,000 bytes.
    let (first, second) = (churn()?, churn()?);
    assert!(second < first + 100_000, "{first}, {second}");
    assert_found(&store, &kept);
    Ok(())
}

#[test]
fn an_undecodable_job_is_still_found_after_its_pop() -> Outcome {
    let store = Fixture::new();
    let all = queues(&store, 40);
    let texts = store.queue::<String>("39")?;
    let jobs = Vec::from_iter((0..600).map(|_| (texts.push(&"x".to_owned()).unwrap(), "39".to_owned())));
    jobs.iter().for_each(|_| assert_fails!(all[39].pop(), Error::Decode { .. }));
    assert_found(&store, &jobs);
    Ok(())
}

#[test]
fn a_pool_comes_back_to_an_idle_queue_for_a_push_a_delay_or_a_resume() -> Outcome {
    let (store, done) = (Fixture::new(), Mailbox::new());
    let all = queues(&store, 200);
    all[150].push_with(&1, JobOptions::new().delay(HOUR))?;
    all[100].pause().and(all[100].push(&2))?;
    all[199].push(&0)?;
    let pool = all.iter().fold(store.pool(2), |pool, queue| {
        let done = done.clone();
        pool.serve(queue, move |job, _| {
            done.post(job);
            Ok(())
        })
    });
    let pool = pool.start()?;
    assert_eq!(done.next(), 0);
    store.clock.advance(HOUR);
    assert_eq!(done.next(), 1);
    all[100].resume()?;
    assert_eq!(done.next(), 2);
    all[50].push(&3)?;
    finish(pool);
    assert_eq!(all[50].counts().of(State::Completed), 1);
    Ok(())
}
