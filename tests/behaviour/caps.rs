//! `max_bytes`, and what a push does at it or at a bound.

use std::sync::mpsc::TrySendError;

use sledq::{Error, Event, EventKind, JobOptions, PersistentQueue, QueueOptions, State, WhenFull};

use crate::support::*;

/// Room for three [`page`]s.
const CAP: u64 = 3700;

fn page(letter: char) -> String {
    letter.to_string().repeat(1000)
}

fn capped(when_full: WhenFull) -> QueueOptions {
    QueueOptions::new().max_bytes(CAP).when_full(when_full)
}

/// It has the pages a, b and c.
fn full(store: &Fixture, when_full: WhenFull) -> PersistentQueue<String> {
    let queue = store.queue_with("pages", capped(when_full)).unwrap();
    queue.push_batch(&['a', 'b', 'c'].map(page)).unwrap();
    queue
}

fn letters(queue: &PersistentQueue<String>) -> String {
    drain(queue).iter().map(|page| &page[..1]).collect()
}

#[test]
fn bytes_are_those_of_the_ready_and_scheduled_jobs() -> Outcome {
    let store = Fixture::new();
    let queue = store.queue("pages")?;
    queue.push_batch(&['a', 'b'].map(page))?;
    queue.push_with(&page('c'), JobOptions::new().delay(HOUR))?;
    assert!((3000..3200).contains(&queue.stats()?.bytes));
    let _running = claim_now(&queue);
    assert!((2000..2140).contains(&queue.stats()?.bytes));
    queue.clear()?;
    assert_eq!(queue.stats()?.bytes, 0);
    Ok(())
}

#[test]
fn by_default_a_push_waits_for_enough_room() -> Outcome {
    let store = Fixture::new();
    let queue = full(&store, WhenFull::default());
    let error = queue.try_push(&page('x')).unwrap_err();
    assert!(error.to_string().contains("`max_bytes` of 3700"), "{error}");

    let pusher = blocked(&queue, |queue| queue.push(&"d".repeat(2000)));
    queue.pop()?;
    assert_eq!(queue.len(), 2);
    queue.pop()?;
    pusher.join()?;
    assert_eq!(letters(&queue), "cd");
    Ok(())
}

#[test]
fn a_change_of_the_settings_reaches_a_waiting_pusher() -> Outcome {
    for (change, left) in [
        (QueueOptions::new().max_bytes(u64::MAX), "abcd"),
        (capped(WhenFull::DropOldest), "bcd"),
        (capped(WhenFull::Refuse), "abc"),
        (QueueOptions::new().max_bytes(500), "abc"),
    ] {
        let store = Fixture::new();
        let queue = full(&store, WhenFull::Wait);
        let pusher = blocked(&queue, |queue| queue.push(&page('d')));
        store.queue_with::<String>("pages", change)?;
        assert_eq!((pusher.join().is_ok(), &*letters(&queue)), (left.ends_with('d'), left));
    }
    Ok(())
}

#[test]
fn a_queue_that_refuses_does_so_at_once_and_after_a_reopen() -> Outcome {
    let mut store = Fixture::new();
    full(&store, WhenFull::Refuse);
    store.reopen();
    let queue = store.queue("pages")?;
    assert_fails!(queue.push(&page('d')), Error::Full { max: 3700, .. });
    assert_eq!((queue.settings()?.max_bytes(), &*letters(&queue)), (Some(CAP), "abc"));
    Ok(())
}

#[test]
fn the_oldest_of_the_least_urgent_jobs_is_dropped() -> Outcome {
    for group in [|_| "", |score| if score == 5 { "one" } else { "two" }] as [fn(i64) -> &'static str; 2] {
        let store = Fixture::new();
        let queue = store.queue_with("pages", capped(WhenFull::DropOldest))?;
        let push = |letter, score, delay| {
            queue.push_with(&page(letter), JobOptions::new().score(score).delay(delay).group(group(score)))
        };
        push('a', 0, NO_TIME)?;
        push('b', 5, HOUR)?;
        push('c', 5, NO_TIME)?;
        push('d', 0, NO_TIME)?;
        assert_eq!(census(&queue), "3 ready");
        push('e', 0, NO_TIME)?;
        push('f', 0, NO_TIME)?;
        assert_eq!((&*letters(&queue), queue.stats()?.totals.dropped), ("def", 3));
    }
    Ok(())
}

#[test]
fn a_drop_is_an_event_frees_its_key_and_spares_a_running_job() -> Outcome {
    let store = Fixture::new();
    let queue = store.queue_with("pages", capped(WhenFull::DropOldest))?;
    queue.push(&page('a'))?;
    let (running, keyed) = (claim_now(&queue), queue.push_unique("b", &page('b'), JobOptions::new())?.id());
    queue.push_batch(&['c', 'd'].map(page))?;
    assert!(!queue.push_unique("b", &page('x'), JobOptions::new())?.is_new());
    assert_eq!(queue.stats()?.totals.dropped, 0, "a duplicate needs no room");

    let events = store.events(100);
    queue.push(&page('e'))?;
    let is_drop = |event| matches!(event, Event::Job(event) if (event.kind(), event.id()) == (EventKind::Dropped, keyed));
    while !is_drop(events.recv_timeout(WATCHDOG)?) {}
    assert_eq!((queue.key_holder("b")?, store.job(keyed)?.is_none()), (None, true));
    assert!(
        queue.prometheus()?.contains("sledq_dropped_total{queue=\"pages\"} 1\n"),
        "{}",
        queue.prometheus()?
    );
    running.ack()?;
    assert_eq!(letters(&queue), "cde");
    Ok(())
}

#[test]
fn a_dropped_job_counts_as_cancelled_in_a_flow() -> Outcome {
    let store = Fixture::new();
    let queue = store.queue_with("pages", capped(WhenFull::DropOldest))?;
    let dependent = store.numbers().push_with(&1, JobOptions::new().after(&[queue.push(&page('a'))?]))?;
    queue.push_batch(&['b', 'c', 'd'].map(page))?;
    wait_until(|| store.stored(dependent).state() == State::Cancelled);
    Ok(())
}

#[test]
fn what_can_never_fit_is_refused_at_once_and_drops_nothing() {
    for when_full in [WhenFull::Wait, WhenFull::Refuse, WhenFull::DropOldest] {
        let store = Fixture::new();
        let queue = full(&store, when_full);
        assert_fails!(queue.push(&"x".repeat(4000)), Error::TooLarge { limit: 3700, .. });
        assert_fails!(queue.push_batch(&['w', 'x', 'y', 'z'].map(page)), Error::TooLarge { .. });
        assert_eq!(letters(&queue), "abc");
    }
}

#[test]
fn a_commit_that_fails_drops_nothing() -> Outcome {
    let store = Fixture::new();
    let (queue, other) =
        (full(&store, WhenFull::DropOldest), store.queue_with("other", capped(WhenFull::Refuse))?);
    other.push_batch(&['x', 'y', 'z'].map(page))?;
    let mut both = store.transaction();
    both.push(&queue, &page('d'))?;
    both.push(&other, &page('d'))?;
    assert_fails!(both.commit(), Error::Full { .. });
    assert_eq!(letters(&queue), "abc");
    Ok(())
}

#[test]
fn the_choice_governs_a_bound_too() -> Outcome {
    let store = Fixture::new();
    let queue = store.sized_queue::<u32>("numbers", 2)?;
    store.queue_with::<u32>("numbers", QueueOptions::new().when_full(WhenFull::DropOldest))?;
    (1..=many(5000)).try_for_each(|number| queue.push(&number).map(drop))?;
    assert_eq!(queue.stats()?.totals.dropped, u64::from(many(5000)) - 2);
    store.queue_with::<u32>("numbers", QueueOptions::new().when_full(WhenFull::Refuse))?;
    assert_fails!(queue.push(&0), Error::Full { max: 2, .. });
    assert_eq!(drain(&queue), [many(5000) - 1, many(5000)]);
    Ok(())
}

#[test]
fn a_channel_drops_or_refuses_as_a_queue_does() -> Outcome {
    let store = Fixture::new();
    let (sender, receiver) =
        store.sync_channel_with("newest", 2, QueueOptions::new().when_full(WhenFull::DropOldest))?;
    (1..=5).try_for_each(|number: u32| sender.send(number))?;
    assert_eq!(Vec::from_iter(receiver.try_iter()), [4, 5]);

    let (sender, receiver) = store.sync_channel_with("first", 10, capped(WhenFull::Refuse))?;
    ['a', 'b', 'c'].map(page).into_iter().try_for_each(|page| sender.send(page))?;
    assert_eq!(sender.try_send(page('d')), Err(TrySendError::Full(page('d'))));
    assert_eq!(sender.send(page('d')).unwrap_err().0, page('d'));
    assert!(matches!(sender.error(), Some(Error::Full { .. })));
    assert_eq!(receiver.try_iter().count(), 3);
    sender.send(page('e'))?;
    Ok(())
}

#[test]
fn a_follow_up_drops_too() -> Outcome {
    let store = Fixture::new();
    let queue = full(&store, WhenFull::DropOldest);
    store.numbers().push(&1)?;
    let mut step = store.transaction();
    step.push(&queue, &page('d'))?;
    step.ack(claim_now(&store.numbers()));
    step.commit()?;
    assert_eq!(letters(&queue), "bcd");
    Ok(())
}

#[test]
fn a_cap_of_zero_is_refused() {
    assert_fails!(
        Fixture::new().queue_with::<u32>("numbers", QueueOptions::new().max_bytes(0)),
        Error::Invalid { .. }
    );
}

#[test]
fn an_option_takes_little_room() -> Outcome {
    let store = Fixture::new();
    let queue =
        store.queue_with("numbers", QueueOptions::new().max_bytes(200).when_full(WhenFull::DropOldest))?;
    queue.push_batch(&[1, 2, 3])?;
    queue.push_with(&4_u32, JobOptions::new().score(1).group("g"))?;
    assert_eq!(queue.len(), 4);
    Ok(())
}
