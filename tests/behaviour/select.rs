//! Queues and receivers in crossbeam's `select!`, and the methods that its channels have.

use std::time::Instant;

use crossbeam_channel::select;
use sledq::JobOptions;
use sledq::mpsc::{RecvTimeoutError, SendTimeoutError, TryRecvError};

use crate::support::*;

#[test]
fn select_loops_get_every_message_once_and_then_the_disconnect() -> Outcome {
    let store = Fixture::new();
    let ((even, evens), (odd, odds)) =
        (store.sync_channel::<u32>("even", 2)?, store.sync_channel::<u32>("odd", 0)?);
    let loops = [(); 2].map(|()| {
        let receivers = [evens.clone(), odds.clone()];
        spawn(move || {
            let (mut received, mut ready) =
                (Vec::new(), receivers.each_ref().map(|receiver| Some(receiver.ready())));
            while ready.iter().any(Option::is_some) {
                let [first, second] =
                    ready.clone().map(|ready| ready.unwrap_or_else(crossbeam_channel::never));
                let index = select! { recv(first) -> _ => 0, recv(second) -> _ => 1 };
                match receivers[index].try_recv() {
                    Ok(number) => received.push(number),
                    Err(TryRecvError::Empty) => {}
                    Err(TryRecvError::Disconnected) => ready[index] = None,
                }
            }
            received
        })
    });
    let messages = many(1000).max(200);
    (0..messages).try_for_each(|number| if number % 2 == 0 { &even } else { &odd }.send(number))?;
    drop((even, odd));
    assert_eq!(sorted(loops.into_iter().flat_map(Pending::join)), Vec::from_iter(0..messages));
    Ok(())
}

#[test]
fn a_queue_is_ready_only_while_a_take_would_not_wait() -> Outcome {
    let store = Fixture::new();
    let (queue, ready) = (store.numbers(), store.numbers().ready());
    queue.push_with(&1, JobOptions::new().delay(HOUR))?;
    queue.pause()?;
    store.clock.advance(HOUR);
    assert!(queue.ready().is_empty());
    queue.resume()?;
    ready.recv_timeout(WATCHDOG)?;
    queue.push_with(&2, JobOptions::new().delay(HOUR))?;
    assert_eq!((queue.try_pop()?, ready.len()), (Some(1), 0));
    store.clock.advance(HOUR);
    ready.recv_timeout(WATCHDOG)?;
    assert_eq!((queue.try_pop()?, ready.len()), (Some(2), 0));
    store.close()?;
    ready.recv_timeout(WATCHDOG)?;
    Ok(())
}

#[test]
fn the_ends_know_their_length_and_keep_their_deadlines() -> Outcome {
    let store = Fixture::new();
    let (sender, receiver) = store.sync_channel::<u32>("q", 1)?;
    assert_eq!((sender.capacity(), receiver.is_empty()), (Some(1), true));
    assert_fails!(receiver.try_claim(), TryRecvError::Empty);
    assert_fails!(receiver.claim_deadline(Instant::now()), RecvTimeoutError::Timeout);
    assert_fails!(receiver.recv_deadline(Instant::now()), RecvTimeoutError::Timeout);
    sender.send_timeout(1, HOUR)?;
    assert_eq!((receiver.len(), sender.is_full()), (1, true));
    assert_fails!(sender.send_deadline(2, Instant::now()), SendTimeoutError::Timeout(2));
    receiver.claim_timeout(HOUR)?.ack()?;
    drop(receiver);
    assert_fails!(sender.send_timeout(3, HOUR), SendTimeoutError::Disconnected(3));
    assert_eq!(store.channel::<u32>("unbounded")?.0.capacity(), None);
    Ok(())
}

#[test]
fn a_rendezvous_that_times_out_leaves_no_message() -> Outcome {
    let store = Fixture::new();
    let (sender, receiver) = store.sync_channel::<u32>("numbers", 0)?;
    let sending = blocked(&store.numbers(), move |_| sender.send_timeout(1, HOUR));
    store.clock.advance(HOUR);
    assert_fails!(sending.join(), SendTimeoutError::Timeout(1));
    assert_fails!(receiver.try_recv(), TryRecvError::Disconnected);
    Ok(())
}
