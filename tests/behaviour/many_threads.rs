//! Under contention each job is handed out once.

use sledq::Store;

use crate::support::*;

#[test]
fn sixteen_threads_claim_each_job_once() -> Outcome {
    let store = Fixture::with(Store::options().tiny_checkpoints(1 << 20));
    let queue = store.numbers();
    let ids = queue.push_batch(&Vec::from_iter(0..many(100_000)))?;
    queue.close();

    let consumers = [(); 16].map(|()| {
        let queue = queue.clone();
        spawn(move || {
            let claims = queue.claims().map(Result::unwrap);
            Vec::from_iter(claims.map(|claim| {
                let id = claim.id();
                claim.ack().unwrap();
                id
            }))
        })
    });
    assert!(sorted(consumers.into_iter().flat_map(Pending::join)) == ids, "an id is missing or doubled");
    Ok(())
}

#[test]
fn producers_keep_their_order_through_a_narrow_queue_with_a_deaf_listener() -> Outcome {
    let (store, each) = (Fixture::new(), many(500).max(50));
    let _never_read = store.events(1);
    let queue = store.sized_queue::<(usize, u32)>("pairs", 2)?;
    let producers = [0, 1, 2, 3].map(|producer| {
        let queue = queue.clone();
        spawn(move || (0..each).try_for_each(|number| queue.push(&(producer, number)).map(drop)))
    });

    let mut received = [const { Vec::new() }; 4];
    for _ in 0..4 * each {
        assert!(queue.len() <= 2);
        let (producer, number) = queue.pop_timeout(WATCHDOG)?.unwrap();
        received[producer].push(number);
    }
    producers.into_iter().try_for_each(Pending::join)?;
    assert_eq!(received, [(); 4].map(|()| Vec::from_iter(0..each)));
    Ok(())
}
