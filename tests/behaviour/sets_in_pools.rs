//! Handlers that get many jobs at once.

use sledq::{Failure, Limits, QueueOptions, State, Take};

use crate::support::*;

#[test]
fn a_handlers_outcome_and_follow_ups_are_those_of_its_whole_set() -> Outcome {
    let store = Fixture::new();
    let (queue, sums) = (store.numbers(), store.queue::<u32>("sums")?);
    queue.push_batch(&[1, 2, 3, 4, 5, 6, 7])?;
    let out = sums.clone();
    let pool = store.pool(1).serve_many(&queue, Take::up_to(3), move |numbers, work| {
        work.push(&out, &numbers.iter().sum())?;
        if numbers.contains(&5) { Err(Failure::permanent("five")) } else { Ok(()) }
    });
    assert_eq!(pool.start()?.wait_until_finished()?.failed(), 3);
    assert_eq!((drain(&sums), listed(&queue, State::Failed)), (vec![6, 7], vec![4, 5, 6]));
    assert_eq!(listed(&queue, State::Completed), [1, 2, 3, 7]);
    Ok(())
}

#[test]
fn a_pool_lingers_and_serves_other_queues_meanwhile() -> Outcome {
    let store = Fixture::new();
    let (queue, other, sets) = (store.numbers(), store.queue::<u32>("other")?, Mailbox::new());
    let (post, post_one) = (sets.clone(), sets.clone());
    let pool = store.pool(1).serve_many(&queue, Take::up_to(3).linger(MINUTE), move |numbers, _| {
        post.post(numbers);
        Ok(())
    });
    let _pool = pool
        .serve(&other, move |number, _| {
            post_one.post(vec![number]);
            Ok(())
        })
        .start()?;
    queue.push_batch(&[1, 2])?;
    other.push(&9)?;
    assert_eq!(sets.next(), [9]);
    queue.push_batch(&[3, 4])?;
    assert_eq!(sets.next(), [1, 2, 3]);
    store.clock.advance(MINUTE);
    assert_eq!(sets.next(), [4]);
    Ok(())
}

#[test]
fn many_workers_keep_the_order_of_sets_through_failures() -> Outcome {
    let store = Fixture::new();
    let options = QueueOptions::new().backoff(sledq::Backoff::fixed(NO_TIME)).max_attempts(99);
    let (queue, seen) = (store.queue_with::<u32>("numbers", options)?, Mailbox::new());
    queue.set_limits(Limits::new().ordered(true))?;
    queue.push_batch(&Vec::from_iter(0..many(5000)))?;
    let post = seen.clone();
    let pool = store.pool(4).serve_many(&queue, Take::up_to(7), move |numbers, work| {
        match (numbers[0] % 3, work.attempt()) {
            (0, 1) => Err("busy".into()),
            _ => {
                post.post(numbers);
                Ok(())
            }
        }
    });
    finish(pool.start()?);
    assert_eq!(seen.take_all(), Vec::from_iter(0..many(5000)).chunks(7).collect::<Vec<_>>());
    Ok(())
}

#[test]
#[cfg(feature = "async")]
fn an_async_pool_serves_sets() {
    on_each_executor(|store| async move {
        let (queue, sets) = (store.numbers(), Mailbox::new());
        queue.push_batch(&[1, 2, 3, 4, 5])?;
        queue.close();
        let post = sets.clone();
        let pool = store.async_pool(1).serve_many(&queue, Take::up_to(2).linger(HOUR), move |numbers, _| {
            post.post(numbers.clone());
            async move { if numbers == [3, 4] { Err(Failure::permanent("no")) } else { Ok(()) } }
        });
        pool.start()?.run().await?;
        assert_eq!(
            (sets.take_all(), &*census(&queue)),
            (vec![vec![1, 2], vec![3, 4], vec![5]], "3 completed, 2 failed")
        );
        Ok(())
    });
}
