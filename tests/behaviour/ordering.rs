//! Lower scores go first, then push order.

use sledq::{JobId, JobOptions, Priority};

use crate::support::*;

#[test]
fn ids_grow_with_each_push_even_after_the_queue_was_emptied() -> Outcome {
    let mut store = Fixture::new();
    let mut ids = store.numbers().push_batch(&[3, 1, 2])?;
    assert_eq!(drain(&store.numbers()), [3, 1, 2]);
    store.reopen();
    ids.push(store.numbers().push(&4)?);

    assert!(ids.is_sorted_by(|earlier, later| earlier < later), "{ids:?}");
    assert_eq!(ids[3].to_string().parse::<JobId>()?, ids[3]);
    Ok(())
}

#[test]
fn scores_sort_over_the_whole_range() -> Outcome {
    let store = Fixture::new();
    let queue = store.queue("scores")?;
    let scores = [256, -1, i64::MAX, 0, -256, 1, i64::MIN, 255];
    for score in scores {
        queue.push_with(&score, JobOptions::new().score(score))?;
    }
    assert_eq!(drain(&queue), sorted(scores));
    Ok(())
}

#[test]
fn a_timestamp_orders_jobs_within_their_priority() -> Outcome {
    let store = Fixture::new();
    let queue = store.numbers();
    for (job, priority, score) in [
        (5, Priority::Low, i64::MAX),
        (4, Priority::Low, 1_600_000_000),
        (3, Priority::Normal, 1_700_000_000),
        (2, Priority::High, 1_800_000_001),
        (1, Priority::High, 1_800_000_000),
        (0, Priority::High, i64::MIN),
    ] {
        queue.push_with(&job, JobOptions::new().priority(priority).score(score))?;
    }
    assert_eq!(drain(&queue), [0, 1, 2, 3, 4, 5]);
    Ok(())
}

#[test]
fn order_holds_across_checkpoints_and_reopens() -> Outcome {
    let mut store = Fixture::new();
    let mut random = fastrand::Rng::with_seed(1);
    let jobs: Vec<(i64, u32)> = (0..many(12_000)).map(|number| (random.i64(-50..50), number)).collect();
    for jobs in jobs.chunks(jobs.len() / 3) {
        let queue = store.numbers();
        for (score, number) in jobs {
            queue.push_with(number, JobOptions::new().score(*score))?;
        }
        store.reopen();
    }
    assert_eq!(drain(&store.numbers()), Vec::from_iter(sorted(jobs).iter().map(|(_, number)| *number)));
    Ok(())
}

#[test]
fn a_batch_takes_what_is_there_up_to_its_size() -> Outcome {
    let store = Fixture::new();
    let queue = store.numbers();
    assert_eq!(queue.push_batch(&[])?, []);
    queue.push_batch(&[1, 2, 3])?;
    assert_eq!(queue.pop_batch(0)?, [0; 0]);
    assert_eq!(queue.pop_batch(2)?, [1, 2]);
    assert_eq!(queue.pop_batch(usize::MAX)?, [3]);
    assert_eq!(census(&queue), "");
    Ok(())
}
