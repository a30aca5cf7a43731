//! Acks and pushes over several queues commit together, which makes pipelines safe.

use sledq::{Error, JobOptions, State};

use crate::support::*;

#[test]
fn nothing_shows_before_the_commit_and_everything_after() -> Outcome {
    let mut store = Fixture::new();
    let (numbers, words) = (store.numbers(), store.queue::<String>("words")?);
    let id = numbers.push(&1)?;

    let mut tx = store.transaction();
    tx.push(&words, &"one".to_owned())?;
    tx.push_with(&numbers, &2, JobOptions::new().delay(HOUR))?;
    tx.ack_with(claim_now(&numbers), "done")?;
    assert_eq!([census(&numbers), census(&words)], ["1 running", ""]);
    let pushed = tx.commit()?;

    store.reopen();
    assert_eq!(store.stored(id).result::<String>()?.as_deref(), Some("done"));
    assert_eq!(store.stored(pushed[0].id()).payload::<String>()?, "one");
    assert_eq!(store.stored(pushed[1].id()).state(), State::Scheduled);
    Ok(())
}

#[test]
fn a_dropped_transaction_pushes_nothing_and_retries_its_claims() -> Outcome {
    let store = Fixture::new();
    let queue = store.numbers();
    queue.push(&1)?;
    let mut tx = store.transaction();
    tx.push(&queue, &2)?;
    tx.ack(claim_now(&queue));
    drop(tx);
    assert_eq!(census(&queue), "1 scheduled");
    Ok(())
}

#[test]
fn one_lost_claim_refuses_the_whole_commit() -> Outcome {
    let store = Fixture::new();
    let queue = store.numbers();
    let ids = queue.push_batch(&[1, 2])?;
    let mut tx = store.transaction();
    tx.push(&queue, &3)?;
    queue.claim_batch(2)?.into_iter().for_each(|claim| tx.ack(claim));
    store.cancel(ids[1])?;
    assert_fails!(tx.commit(), Error::LeaseLost);
    assert_eq!(census(&queue), "1 scheduled, 1 cancelled");
    Ok(())
}

#[test]
fn one_closed_queue_refuses_the_whole_commit() -> Outcome {
    let store = Fixture::new();
    let (open, closed) = (store.numbers(), store.queue::<u32>("closed")?);
    closed.close();
    let mut tx = store.transaction();
    tx.push(&open, &1)?;
    tx.push(&closed, &2)?;
    assert_fails!(tx.commit(), Error::Closed { queue, .. } if queue == "closed");
    assert_eq!(census(&open), "");
    Ok(())
}

#[test]
fn queues_and_claims_of_another_store_are_refused() -> Outcome {
    let (store, other) = (Fixture::new(), Fixture::new());
    store.numbers().push(&1)?;
    other.numbers().push(&1)?;
    let _same_id_here = claim_now(&store.numbers());

    let mut tx = store.transaction();
    assert_fails!(tx.push(&other.numbers(), &2), Error::Invalid { .. });
    tx.ack(claim_now(&other.numbers()));
    assert_fails!(tx.commit(), Error::Invalid { .. });
    assert_eq!(census(&store.numbers()), "1 running");
    Ok(())
}

#[test]
fn only_a_commit_with_an_ack_passes_a_bound() -> Outcome {
    let store = Fixture::new();
    let (source, full) = (store.numbers(), store.sized_queue::<u32>("full", 1)?);
    source.push(&0)?;
    full.push(&1)?;

    let mut tx = store.transaction();
    tx.push(&full, &2)?;
    assert_fails!(tx.try_commit(), Error::Full { .. });

    let mut tx = store.transaction();
    tx.push(&full, &3)?;
    tx.push(&full, &4)?;
    tx.ack(claim_now(&source));
    tx.try_commit()?;
    assert_eq!(drain(&full), [1, 3, 4]);
    Ok(())
}

#[test]
fn stages_that_feed_each_other_end_together() -> Outcome {
    let store = Fixture::new();
    let (links, pages) = (store.queue::<u32>("links")?, store.sized_queue::<u32>("pages", 1)?);
    links.push(&1)?;
    assert_fails!(store.close_when_finished(&["links", "typo"]), Error::NoSuchQueue { .. });
    store.close_when_finished(&["links", "pages"])?;

    let fetchers = [(); 3].map(|()| {
        let (links, pages) = (links.clone(), pages.clone());
        spawn(move || -> sledq::Result<()> {
            while let Some(link) = pages.wait_for_room().and_then(|()| links.claim())? {
                let mut tx = links.store().transaction();
                tx.push(&pages, &link)?;
                tx.ack(link);
                tx.commit()?;
            }
            Ok(())
        })
    });
    let end = many(512).max(128);
    while let Some(page) = pages.claim_timeout(WATCHDOG)? {
        let mut tx = store.transaction();
        for child in [2 * *page, 2 * *page + 1].iter().filter(|&&child| child < end) {
            tx.push(&links, child)?;
        }
        tx.ack(page);
        tx.commit()?;
    }

    fetchers.into_iter().try_for_each(Pending::join)?;
    assert!(links.is_closed() && pages.is_closed());
    assert_eq!(sorted(listed(&pages, State::Completed)), Vec::from_iter(1..end));
    Ok(())
}
