//! Pushes that change the job which has their key.

use sledq::{
    Error, Hold, JobOptions, Limits, OnDuplicate, PersistentQueue, Pushed, QueueOptions, State, Store,
    WhenFull,
};

use crate::support::*;

fn replace() -> JobOptions {
    JobOptions::new().on_duplicate(OnDuplicate::Replace)
}

fn if_below(score: i64) -> JobOptions {
    JobOptions::new().on_duplicate(OnDuplicate::IfMoreUrgent).score(score)
}

#[test]
fn a_debounce_delivers_the_newest_payload_after_the_last_push() -> Outcome {
    let mut store = Fixture::new();
    let id = store.numbers().push_unique("k", &1, replace().delay(MINUTE))?.id();
    for number in 2..=3 {
        store.reopen_after(MINUTE - SECOND);
        assert_eq!(
            store.numbers().push_unique("k", &number, replace().delay(MINUTE))?,
            Pushed::Duplicate(id)
        );
    }
    store.clock.advance(MINUTE - SECOND);
    assert_eq!(store.numbers().try_pop()?, None);
    store.clock.advance(SECOND);
    let claim = claim_now(&store.numbers());
    assert_eq!((*claim, claim.id(), store.numbers().stats()?.totals.pushed), (3, id, 1));
    Ok(())
}

#[test]
fn only_a_lower_score_is_more_urgent_wherever_the_job_has_moved() -> Outcome {
    for group in ["", "host"] {
        let store = Fixture::new();
        let queue = store.numbers();
        queue.push_with(&0, JobOptions::new().score(4).group(group))?;
        let id = queue.push_unique("k", &1, JobOptions::new().score(5).group(group))?.id();
        queue.push_unique("k", &2, if_below(5))?;
        queue.push_unique("k", &3, if_below(3))?;
        assert_eq!(listed(&queue, State::Ready), [3, 0]);
        store.set_score(id, 9)?;
        queue.push_unique("k", &4, if_below(8))?;
        assert_eq!((store.stored(id).score(), store.stored(id).group().unwrap_or("")), (8, group));
        assert_eq!(drain(&queue), [0, 4]);
    }
    Ok(())
}

#[test]
fn a_running_holder_gets_one_successor_which_starts_only_after_it() -> Outcome {
    let mut store = Fixture::new();
    let queue = store.numbers();
    let first = queue.push_unique("k", &1, JobOptions::new().max_attempts(7))?.id();
    let running = claim_now(&queue);
    let answers = [queue.push_unique("k", &2, replace())?, queue.push_unique("k", &3, replace())?];
    let next = queue.jobs(State::Waiting).next().unwrap()?.id();
    assert_eq!(answers, [Pushed::Duplicate(next); 2]);
    assert_eq!((store.stored(next).follows(), &*census(&queue)), (Some(first), "1 running, 1 waiting"));
    running.retry_after(HOUR, "busy")?;
    assert!(queue.try_claim()?.is_none());

    store.reopen_after(HOUR);
    let queue = store.numbers();
    let again = claim_now(&queue);
    assert_eq!((*again, queue.try_pop()?), (1, None));
    again.ack()?;
    let claim = claim_now(&queue);
    assert_eq!((*claim, claim.id(), claim.max_attempts(), queue.key_holder("k")?), (3, next, 7, Some(next)));
    claim.ack()?;
    assert_eq!(queue.key_holder("k")?, None);
    Ok(store.verify().map(drop)?)
}

#[test]
fn a_successor_starts_however_its_holder_ends() -> Outcome {
    for (end, hold) in (0..5).flat_map(|end| [(end, Hold::Unfinished), (end, Hold::Forever)]) {
        let store = Fixture::new();
        let queue = store.numbers();
        let id = queue.push_unique("k", &1, replace().hold_key(hold).expire_after(HOUR))?.id();
        let running = claim_now(&queue);
        store.clock.advance(HOUR / 2);
        queue.push_unique("k", &2, replace().hold_key(hold))?;
        match end {
            0 => running.fail("never")?,
            1 => assert!(store.cancel(id)?),
            2 => assert!(running.release().and_then(|()| store.purge(id))?),
            3 => assert_eq!(running.release().and_then(|()| queue.pop())?, Some(1)),
            _ => running.snooze(DAY).map(|()| store.clock.advance(HOUR / 2))?,
        }
        assert_eq!((end, drain(&queue)), (end, vec![2]));
        store.verify()?;
    }
    Ok(())
}

#[test]
fn an_update_after_a_cancelled_successor_makes_another() -> Outcome {
    let store = Fixture::new();
    let queue = store.numbers();
    queue.push_unique("k", &1, replace())?;
    let running = claim_now(&queue);
    queue.push_unique("k", &2, replace())?;
    assert!(store.cancel(queue.jobs(State::Waiting).next().unwrap()?.id())?);
    queue.push_unique("k", &3, replace())?;
    running.ack()?;
    assert_eq!(drain(&queue), [3]);
    Ok(())
}

#[test]
fn a_key_that_is_held_until_the_start_never_runs_twice_at_once_if_it_updates() -> Outcome {
    let store = Fixture::new();
    let (queue, options) = (store.numbers(), replace().hold_key(Hold::UntilStarted));
    queue.push_unique("k", &1, options.clone())?;
    let running = claim_now(&queue);
    queue.push_unique("k", &2, options)?;
    assert_eq!(queue.try_pop()?, None);
    running.ack()?;
    assert_eq!(drain(&queue), [2]);
    Ok(())
}

#[test]
fn a_job_in_backoff_starts_afresh_and_a_finished_one_stays_finished() -> Outcome {
    let store = Fixture::new();
    let (queue, options) = (store.numbers(), replace().hold_key(Hold::Forever));
    let id = queue.push_unique("k", &1, options.clone())?.id();
    claim_now(&queue).retry_after(HOUR, "busy")?;
    queue.push_unique("k", &2, options.clone())?;
    let claim = claim_now(&queue);
    assert_eq!((*claim, claim.attempt(), store.stored(id).errors().len()), (2, 1, 0));
    claim.ack()?;
    assert_eq!((queue.push_unique("k", &3, options)?, queue.len()), (Pushed::Duplicate(id), 0));
    Ok(())
}

#[test]
fn the_pushes_of_one_commit_apply_in_order_or_not_at_all() -> Outcome {
    let store = Fixture::new();
    let queue = store.leased_numbers();
    queue.push(&0)?;
    queue.push_unique("old", &1, JobOptions::new().score(5))?;
    for is_lost in [true, false] {
        let (claim, mut commit) = (claim_now(&queue), store.transaction());
        for (key, number, options) in [
            ("old", 2, if_below(3)),
            ("old", 3, if_below(4)),
            ("new", 4, if_below(9)),
            ("new", 5, replace().score(1)),
            ("new", 6, JobOptions::new()),
        ] {
            commit.push_unique(&queue, key, &number, options)?;
        }
        store.clock.advance(if is_lost { HOUR } else { NO_TIME });
        commit.ack(claim);
        assert_eq!(commit.commit().is_err(), is_lost);
        assert_eq!(listed(&queue, State::Ready).contains(&1), is_lost);
    }
    assert_eq!(drain(&queue), [5, 2]);
    Ok(())
}

#[test]
fn a_handler_can_update_other_keys_and_its_own() -> Outcome {
    let (store, log) = (Fixture::new(), Mailbox::new());
    let queue = store.numbers();
    queue.push_unique("own", &1, replace())?;
    queue.push_unique("other", &10, if_below(9))?;
    let (next, seen) = (queue.clone(), log.clone());
    let pool = store.pool(1).serve(&queue, move |number, work| {
        seen.post(number);
        if number == 1 {
            work.push_unique(&next, "own", &2, replace().score(5))?;
            work.push_unique(&next, "other", &20, if_below(1))?;
        }
        Ok(())
    });
    finish(pool.start()?);
    assert_eq!(log.take_all(), [1, 20, 2]);
    Ok(())
}

#[test]
fn no_update_is_lost_to_workers_and_no_key_runs_twice_at_once() -> Outcome {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};

    let (store, updates) =
        (Fixture::with(Store::options().durability(sledq::Durability::ProcessCrash)), many(3000));
    let (queue, keys) = (
        store.queue::<(usize, u32)>("saves")?,
        Arc::new([(); 3].map(|()| (AtomicBool::new(false), AtomicU32::new(0)))),
    );
    let seen = keys.clone();
    let pool = store.pool(4).serve(&queue, move |(key, version), _| {
        let (is_running, last) = &seen[key];
        assert!(!is_running.swap(true, SeqCst) && last.swap(version, SeqCst) < version);
        std::thread::yield_now();
        is_running.store(false, SeqCst);
        Ok(())
    });
    let pool = pool.start()?;
    for (version, key) in (1..=updates).flat_map(|version| (0..3).map(move |key| (version, key))) {
        queue.push_unique(key.to_string(), &(key, version), replace().max_attempts(1))?;
    }
    finish(pool);
    assert_eq!(
        (keys.each_ref().map(|(_, last)| last.load(SeqCst)), queue.counts().failed),
        ([updates; 3], 0)
    );
    Ok(())
}

#[test]
fn a_pop_never_removes_a_payload_that_it_did_not_return() -> Outcome {
    let (store, last) =
        (Fixture::with(Store::options().durability(sledq::Durability::ProcessCrash)), many(5000));
    let (queue, pusher) = (store.numbers(), store.numbers());
    let pushing = spawn(move || {
        let answers =
            Vec::from_iter((1..=last).map(|number| pusher.push_unique("k", &number, replace()).unwrap()));
        pusher.close();
        answers
    });
    let popped = queue.iter().collect::<sledq::Result<Vec<_>>>()?;
    // The push before each new job was the last to reach its own.
    let answers = pushing.join();
    let finals = (1..).zip(&answers[1..]).filter(|(_, next)| next.is_new()).map(|(number, _)| number);
    assert!(finals.chain([last]).all(|number| popped.binary_search(&number).is_ok()) && popped.is_sorted());
    Ok(())
}

#[test]
fn a_replacement_needs_room_only_for_what_it_adds() -> Outcome {
    let store = Fixture::new();
    let options = QueueOptions::new().max_bytes(3000).when_full(WhenFull::Refuse);
    let queue = store.sized_queue_with("pages", 2, options)?;
    let push = |key, len| queue.push_unique(key, &"x".repeat(len), replace());
    push("a", 1000)?;
    push("b", 1000)?;
    push("a", 1500)?;
    assert_fails!(push("a", 2500), Error::Full { .. });
    assert_fails!(push("a", 5000), Error::TooLarge { .. });
    assert_eq!(Vec::from_iter(drain(&queue).iter().map(String::len)), [1500, 1000]);
    Ok(())
}

#[test]
fn a_large_payload_and_a_job_that_waits_for_others_are_replaced_too() -> Outcome {
    let store = Fixture::new();
    let queue = store.queue("pages")?;
    let first = queue.push(&"first".to_owned())?;
    queue.push_unique("k", &"a".repeat(100_000), replace().after(&[first]))?;
    queue.push_unique("k", &"b".repeat(200_000), replace())?;
    assert_eq!(census(&queue), "1 ready, 1 waiting");
    claim_now(&queue).ack()?;
    assert_eq!(drain(&queue), ["b".repeat(200_000)]);
    Ok(store.verify().map(drop)?)
}

#[test]
fn successors_budgets_and_compression_survive_an_export() -> Outcome {
    let (store, copy) = (Fixture::new(), Fixture::new());
    let queue = store.queue_with("pages", QueueOptions::new().compression(sledq::Compression::Lz4))?;
    queue.set_default_group_limits(Limits::new().budget(1))?;
    let push = |key, letter: &str| queue.push_unique(key, &letter.repeat(500), replace().group("host"));
    push("k", "a")?;
    let running = claim_now(&queue);
    push("k", "b")?;
    push("other", "c")?;
    running.release()?;
    copy.import(export_of(&store).as_bytes())?;
    copy.verify()?;
    let queue = copy.queue::<String>("pages")?;
    assert_eq!(drain(&queue), ["a", "b"].map(|letter| letter.repeat(500)));
    assert_eq!((queue.group("host")?.used, queue.group("host")?.backlog), (1, 1));
    Ok(())
}

#[test]
fn a_job_that_has_lost_its_key_to_a_successor_is_not_retried() -> Outcome {
    for hold in [Hold::Unfinished, Hold::Forever, Hold::For(DAY)] {
        let mut store = Fixture::new();
        let queue = store.numbers();
        let first = queue.push_unique("k", &1, replace().hold_key(hold))?.id();
        let running = claim_now(&queue);
        queue.push_unique("k", &2, replace().hold_key(hold))?;
        running.fail("no")?;
        store.reopen();
        assert_eq!((store.retry(first)?, drain(&store.numbers())), (false, vec![2]), "{hold:?}");
        store.verify()?;
    }
    Ok(())
}

#[test]
fn a_successor_costs_no_more_of_a_budget() -> Outcome {
    let store = Fixture::new();
    let queue = store.numbers();
    queue.set_default_group_limits(Limits::new().budget(1))?;
    queue.push_unique("k", &1, replace().group("g"))?;
    let running = claim_now(&queue);
    queue.push_unique("k", &2, replace())?;
    running.ack()?;
    assert_eq!((drain(&queue), queue.group("g")?.used), (vec![2], 1));
    Ok(store.verify().map(drop)?)
}

#[test]
fn a_batch_waits_for_the_successor_that_its_push_has_made_or_changed() -> Outcome {
    for has_successor in [false, true] {
        let store = Fixture::new();
        let (queue, batch) = (store.numbers(), store.batch("b")?);
        queue.push_unique("k", &1, replace())?;
        let running = claim_now(&queue);
        if has_successor {
            queue.push_unique("k", &2, replace())?;
        }
        for number in [3, 4] {
            queue.push_unique("k", &number, replace().in_batch(&batch))?;
        }
        queue.push_with(&9, JobOptions::new().after_batch(&batch))?;
        batch.seal()?;
        store.verify()?;
        running.ack()?;
        let update = claim_now(&queue);
        assert_eq!((*update, queue.try_pop()?), (4, None));
        update.ack()?;
        assert_eq!(drain(&queue), [9]);
        store.verify()?;
    }
    Ok(())
}

#[test]
fn a_job_that_waits_for_an_update_waits_for_the_successor() -> Outcome {
    for has_successor in [false, true] {
        let store = Fixture::new();
        let (queue, mut tx) = (store.numbers(), store.transaction());
        queue.push_unique("k", &1, replace())?;
        let running = claim_now(&queue);
        if has_successor {
            queue.push_unique("k", &2, replace())?;
        }
        tx.push_unique(&queue, "k", &3, replace())?;
        let update = tx.last_push()?;
        tx.push_with(&queue, &9, JobOptions::new().score(-1).after_pending(&[update]))?;
        tx.push_unique(&queue, "k", &4, replace())?;
        tx.commit()?;
        store.verify()?;
        running.fail("that is no concern of the job that waits")?;
        let update = claim_now(&queue);
        assert_eq!((*update, queue.try_pop()?), (4, None));
        update.ack()?;
        assert_eq!(drain(&queue), [9]);
        store.verify()?;
    }
    Ok(())
}

/// Runs one job of `parents`, whose only child is an update of the key "k" in `children`.
fn wait_for_update(
    store: &Fixture,
    parents: &PersistentQueue<u32>,
    children: &PersistentQueue<u32>,
) -> Outcome {
    let (children, tried) = (children.clone(), Mailbox::new());
    let log = tried.clone();
    let pool = store.pool(1).serve(parents, move |number, work| {
        log.post(());
        if number == 0 {
            _ = work
                .wait_for_children("update", |work| Ok(work.push_unique(&children, "k", &2, replace())?))?;
        }
        Ok(())
    });
    let pool = pool.start()?;
    tried.next();
    wait_until(|| parents.counts().running == 0);
    Ok(pool.shutdown().map(drop)?)
}

#[test]
fn a_parent_waits_for_the_successor_that_its_child_has_become() -> Outcome {
    let store = Fixture::new();
    let (parents, children) = (store.queue("parents")?, store.numbers());
    children.push_unique("k", &1, replace())?;
    let (running, parent) = (claim_now(&children), parents.push(&0)?);
    wait_for_update(&store, &parents, &children)?;
    running.ack()?;
    assert_eq!(store.stored(parent).state(), State::Waiting);
    claim_now(&children).ack()?;
    assert_eq!(store.stored(parent).state(), State::Ready);
    Ok(store.verify().map(drop)?)
}

#[test]
fn a_job_cannot_wait_for_its_own_successor() -> Outcome {
    let store = Fixture::new();
    let queue = store.numbers();
    let id = queue.push_unique("k", &0, replace().max_attempts(1))?.id();
    wait_for_update(&store, &queue, &queue)?;
    assert_eq!(census(&queue), "1 failed");
    assert!(errors_of(&store.stored(id))[0].contains("wait for itself"));
    Ok(())
}

#[test]
fn a_circle_is_found_through_a_successor() -> Outcome {
    let store = Fixture::new();
    let (queue, later) = (store.numbers(), store.queue::<u32>("later")?);
    let id = queue.push_unique("mine", &0, replace().max_attempts(1))?.id();
    let (own, other) = (queue.clone(), later.clone());
    let pool = store.pool(1).serve(&queue, move |number, work| {
        if number == 0 {
            let successor = own.push_unique("mine", &1, replace())?.id();
            other.push_unique("k", &2, JobOptions::new().after(&[successor]))?;
            _ = work.wait_for_children("it", |work| {
                Ok(work.push_unique(&other, "k", &3, JobOptions::new())?)
            })?;
        }
        Ok(())
    });
    finish(pool.start()?);
    assert!(errors_of(&store.stored(id))[0].contains("wait for itself"));
    assert_eq!(drain(&later), [2]);
    Ok(())
}
