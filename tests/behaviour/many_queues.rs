//! A store with many queues keeps an index from ids to queues, and its pools park the idle ones.

use sledq::{Error, JobId, JobOptions, PersistentQueue, State, Store};

use crate::support::*;

pub fn queues(store: &Store, count: usize) -> Vec<PersistentQueue<u32>> {
    (0..count).map(|number| store.queue(&number.to_string()).unwrap()).collect()
}

#[track_caller]
pub fn assert_found(store: &Store, jobs: &[(JobId, String)]) {
    jobs.iter().for_each(|(id, queue)| assert_eq!(store.job(*id).unwrap().unwrap().queue(), queue));
    store.verify().unwrap();
}

#[test]
fn each_job_is_found_by_its_id_in_every_copy() -> Outcome {
    let (mut store, mut rng) = (Fixture::new(), fastrand::Rng::with_seed(1));
    let all = queues(&store, 100);
    let mut push = |_| {
        let queue = &all[rng.usize(..100)];
        (queue.push_with(&0, JobOptions::new().score(rng.i64(..))).unwrap(), queue.name().to_owned())
    };
    let jobs = Vec::from_iter((0..many(1500).max(100)).map(&mut push));
    assert_found(&store, &jobs);
    assert!(store.job((jobs.len() + 1).to_string().parse()?)?.is_none());
    store.reopen();
    assert_found(&store, &jobs);

    // Also into a store that has had those ids before.
    let export = export_of(&store);
    queues(&store, 100).iter().try_for_each(|queue| queue.clear().map(drop))?;
    store.import(export.as_bytes())?;
    assert_found(&store, &jobs);
    Ok(())
}

#[test]
fn an_undecodable_job_is_still_found_after_its_pop() -> Outcome {
    let store = Fixture::new();
    let all = queues(&store, 40);
    let texts = store.queue::<String>("39")?;
    let jobs = Vec::from_iter(
        (0..many(600).max(60)).map(|_| (texts.push(&"x".to_owned()).unwrap(), "39".to_owned())),
    );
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
