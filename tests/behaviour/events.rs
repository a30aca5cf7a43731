//! A listener hears each commit, or how many it missed.

use crossbeam_channel::{Receiver, TryRecvError};
use sledq::{Event, JobOptions};

use crate::support::*;

fn heard(events: &Receiver<Event>) -> Vec<String> {
    let describe = |event| match event {
        Event::Job(event) => format!("{:?}", event.kind()),
        Event::Missed(gap) => format!("missed {}", gap.count()),
        other => panic!("{other:?}"),
    };
    events.try_iter().map(describe).collect()
}

#[test]
fn every_listener_hears_a_jobs_life_in_order() -> Outcome {
    let store = Fixture::new();
    let (queue, listeners) = (store.leased_numbers(), [store.events(100), store.events(100)]);
    let id = queue.push(&1)?;
    claim_now(&queue).retry_after(NO_TIME, "busy")?;
    let _expired = claim_now(&queue);
    store.clock.advance(HOUR);
    claim_now(&queue).fail("broken")?;
    store.retry(id)?;
    claim_now(&queue).ack()?;

    for events in &listeners {
        // In a shared store, events come a moment after their call.
        wait_until(|| events.len() >= 9);
        assert_eq!(
            heard(events).join(" "),
            "Pushed Claimed Retried Claimed LeaseLost Claimed Failed Claimed Completed"
        );
    }
    Ok(())
}

#[test]
fn an_event_names_its_queue_and_job() -> Outcome {
    let store = Fixture::new();
    store.numbers().push(&0)?;
    let events = store.events(10);
    let id = store.queue("mail")?.push(&1)?;
    let Event::Job(event) = events.recv_timeout(WATCHDOG)? else { panic!("nothing was missed") };
    assert_eq!((event.queue(), event.id()), ("mail", id));
    Ok(())
}

#[test]
fn what_stores_nothing_is_not_announced() -> Outcome {
    let store = Fixture::new();
    let (queue, events) = (store.sized_queue("numbers", 1)?, store.events(10));
    queue.push_unique("key", &1, JobOptions::new())?;
    queue.push_unique("key", &2, JobOptions::new())?;
    assert!(queue.try_push(&3).is_err());
    store.close()?;
    assert_eq!(heard(&events), ["Pushed"]);
    Ok(())
}

#[test]
fn a_slow_listener_is_told_how_many_it_missed() -> Outcome {
    let store = Fixture::new();
    let (queue, events) = (store.numbers(), store.events(2));
    let witness = store.events(100);
    queue.push_batch(&[0; 10])?;
    queue.push(&0)?;
    wait_until(|| witness.len() == 11);
    assert_eq!(heard(&events), ["Pushed", "Pushed", "missed 9"]);
    queue.pop()?;
    wait_until(|| witness.len() == 12);
    assert_eq!(heard(&events), ["Popped"]);
    Ok(())
}

#[test]
fn heard_and_missed_add_up_under_load() -> Outcome {
    let store = Fixture::new();
    let (queue, events) = (store.numbers(), store.events(4));
    let listener = spawn(move || {
        events.iter().map(|event| if let Event::Missed(gap) = event { gap.count() } else { 1 }).sum::<u64>()
    });
    let jobs = many(10_000);
    (0..jobs).try_for_each(|job| queue.push(&job).map(drop))?;
    store.close()?;
    assert_eq!(listener.join(), u64::from(jobs));
    assert_fails!(store.events(1).try_recv(), TryRecvError::Disconnected);
    Ok(())
}
