//! The async forms do what their namesakes do, and dropping one loses nothing.

use std::task::Poll;
use std::time::Duration;

use futures_util::future::{join, join_all};
use futures_util::{StreamExt, TryStreamExt};
use sledq::{Error, JobOptions, State};

use crate::support::*;

#[test]
fn jobs_go_through_every_ending() {
    on_each_executor(|store| async move {
        let queue = store.numbers();
        let ids = queue.push_batch_async(&[1, 2, 3, 4, 5, 6]).await?;
        assert_eq!(queue.pop_async().await?, Some(1));
        let claim = queue.claim_async().await?.unwrap();
        claim.extend_async(HOUR).await?;
        claim.report_progress_async(1, 2).await?;
        claim.ack_with_async("two").await?;
        queue.try_claim_async().await?.unwrap().fail_async("no").await?;
        queue.claim_timeout_async(HOUR).await?.unwrap().retry_after_async(HOUR, "later").await?;
        queue.claim_async().await?.unwrap().snooze_async(HOUR).await?;
        queue.claim_async().await?.unwrap().release_async().await?;
        assert!(store.cancel_async(ids[5]).await?);
        assert_eq!(queue.try_pop_async().await?, None);

        assert_eq!(store.job_async(ids[1]).await?.unwrap().result::<String>()?.unwrap(), "two");
        wait_until(|| census(&queue) == "2 scheduled, 1 completed, 1 failed, 1 cancelled");
        let scheduled: Vec<_> = queue.jobs(State::Scheduled).into_stream().try_collect().await?;
        assert_eq!(sorted(scheduled.iter().map(|job| job.attempts())), [0, 1]);
        store.close_async().await?;
        assert_fails!(queue.pop_async().await, Error::StoreClosed);
        Ok(())
    });
}

#[test]
fn tasks_and_threads_share_a_bounded_queue() {
    on_each_executor(|store| async move {
        let queue = store.sized_queue::<u32>("q", 2)?;
        let (pusher, taker) = (queue.clone(), queue.clone());
        let pushing = spawn(move || (0..100).try_for_each(|number| pusher.push(&number).map(drop)));
        let taking = spawn(move || Vec::from_iter(taker.iter().take(50).map(Result::unwrap)));
        let queue = &queue;
        let pushes =
            join_all((100..200).map(|number| async move { queue.push_async(&number).await.unwrap() }));
        let (_, popped) = join(pushes, queue.stream().take(150).try_collect::<Vec<_>>()).await;
        pushing.join()?;
        assert_eq!(sorted(popped?.into_iter().chain(taking.join())), Vec::from_iter(0..200));
        Ok(())
    });
}

#[test]
fn a_batch_is_worked_through_transactions_and_awaited() {
    on_each_executor(|store| async move {
        let (queue, doubles, batch) =
            (store.numbers(), store.queue::<u32>("doubles")?, store.batch_async("b").await?);
        let pushed = queue
            .push_unique_batch_async([("a", &1), ("b", &2), ("a", &3)], JobOptions::new().in_batch(&batch))
            .await?;
        batch.seal_async().await?;
        let work = async {
            let mut transaction = store.transaction();
            for claim in queue.claim_batch_async(9).await? {
                transaction.push(&doubles, &(2 * *claim))?;
                transaction.ack(claim);
            }
            transaction.commit_async().await
        };
        let ((is_finished, job), worked) =
            join(join(batch.wait_async(DAY), store.wait_for_job_async(pushed[0].id(), DAY)), work).await;
        assert_eq!((is_finished?, job?.unwrap().state(), worked?.len()), (true, State::Completed, 2));
        assert_eq!(doubles.pop_batch_async(9).await?, [2, 4]);
        Ok(())
    });
}

#[test]
fn the_last_message_comes_before_the_disconnect() {
    on_each_executor(|store| async move {
        for (round, bound) in [0, 1].repeat(many(20).max(3) as usize).into_iter().enumerate() {
            let (sender, receiver) = store.sync_channel::<usize>(&bound.to_string(), bound)?;
            let sending =
                spawn(move || futures_executor::block_on(async move { sender.send_async(round).await }));
            assert_eq!(receiver.into_stream().collect::<Vec<_>>().await, [round]);
            sending.join()?;
        }
        Ok(())
    });
}

#[test]
fn a_stream_passes_over_a_job_that_it_cannot_read_and_ends_with_its_queue() {
    on_each_executor(|store| async move {
        store.queue("numbers")?.push(&"text".to_owned())?;
        let (queue, mut claims) = (store.numbers(), store.numbers().claim_stream());
        queue.push_async(&1).await?;
        queue.close();
        assert_fails!(claims.next().await.unwrap(), Error::Decode { .. });
        claims.next().await.unwrap()?.ack_async().await?;
        assert!(claims.next().await.is_none());
        assert_eq!(census(&queue), "1 completed, 1 failed");
        Ok(())
    });
}

#[test]
fn delays_and_timeouts_need_no_timer_of_the_executor() -> Outcome {
    for store in both_durabilities() {
        let (queue, full) = (store.numbers(), store.sized_queue::<u32>("full", 1)?);
        queue.push_with(&1, JobOptions::new().delay(HOUR))?;
        full.push(&1)?;
        let pop = Task::new(queue.pop_async()).until(|| queue.num_waiting() == 1);
        let hasty = Task::new(queue.pop_timeout_async(MINUTE)).until(|| queue.num_waiting() == 2);
        let push = Task::new(full.push_timeout_async(&2, MINUTE)).until(|| full.num_waiting() == 1);
        store.clock.advance(MINUTE);
        assert_eq!(hasty.finish()?, None);
        assert_fails!(push.finish(), Error::Full { .. });
        store.clock.advance(HOUR);
        assert_eq!(pop.finish()?, Some(1));
    }
    Ok(())
}

#[test]
fn a_woken_future_that_is_dropped_leaves_the_job_to_the_next() -> Outcome {
    for store in both_durabilities() {
        let queue = store.numbers();
        let first = Task::new(queue.claim_async()).until(|| queue.num_waiting() == 1);
        let second = Task::new(queue.claim_async()).until(|| queue.num_waiting() == 2);
        queue.push(&7)?;
        first.await_wake();
        drop(first);
        second.await_wake();
        assert_eq!(second.finish()?.map(|claim| (*claim, claim.attempt())), Some((7, 1)));
    }
    Ok(())
}

#[test]
fn a_receive_that_races_a_timeout_loses_and_doubles_nothing() -> Outcome {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
    for (store, messages) in both_durabilities().into_iter().zip([many(20_000), 200]) {
        let (sender, receiver) = store.sync_channel::<u32>("q", 64)?;
        let sending = spawn(move || (0..messages).try_for_each(|number| sender.send(number)));
        let (mut received, mut rng) = (Vec::new(), fastrand::Rng::with_seed(1));
        let receive = async |claims: bool| match claims {
            true => receiver.claim_async().await.map(Ok),
            false => receiver.recv_async().await.map(Err),
        };
        runtime.block_on(async {
            loop {
                // The timeout's tick is too coarse to strike often, so a bare yield races too.
                let (claims, is_hasty) = (rng.bool(), rng.bool());
                tokio::select! {
                    () = tokio::time::sleep(Duration::from_millis(1)) => {}
                    () = tokio::task::yield_now(), if is_hasty => {}
                    message = receive(claims) => match message {
                        Ok(Ok(claim)) => {
                            assert_eq!(claim.attempt(), 1);
                            received.push(*claim);
                            claim.ack_async().await.unwrap();
                        }
                        Ok(Err(number)) => received.push(number),
                        Err(_) => break,
                    }
                }
            }
        });
        sending.join()?;
        assert!(sorted(received).into_iter().eq(0..messages));
    }
    Ok(())
}

#[test]
fn a_push_that_is_dropped_while_it_waits_is_absent_and_holds_no_place() -> Outcome {
    for store in both_durabilities() {
        let queue = store.sized_queue::<u32>("q", 1)?;
        queue.push(&1)?;
        let dropped = Task::new(queue.push_async(&2)).until(|| queue.num_waiting() == 1);
        let room = Task::new(queue.wait_for_room_async()).until(|| queue.num_waiting() == 2);
        drop(dropped);
        assert_eq!(queue.pop()?, Some(1));
        room.finish()?;
        Task::new(queue.push_async(&3)).finish()?;
        assert_eq!(drain(&queue), [3]);
    }
    Ok(())
}

#[test]
fn a_rendezvous_that_is_dropped_takes_its_message_back() -> Outcome {
    for store in both_durabilities() {
        let ((sender, receiver), queue) = (store.sync_channel::<u32>("numbers", 0)?, store.numbers());
        drop(Task::new(sender.send_async(1)).until(|| queue.num_waiting() == 1));
        wait_until(|| receiver.is_empty());
    }
    Ok(())
}

#[test]
fn an_ack_that_was_polled_once_takes_effect_even_if_the_store_closes_next() -> Outcome {
    for mut store in both_durabilities() {
        store.numbers().push(&1)?;
        if let Poll::Ready(acked) = Task::new(claim_now(&store.numbers()).ack_async()).poll() {
            acked?;
        }
        store.reopen();
        assert_eq!(census(&store.numbers()), "1 completed");
    }
    Ok(())
}

#[test]
fn a_close_does_not_wait_for_busy_tasks_to_pause() -> Outcome {
    both_durabilities().into_iter().try_for_each(close_beside_busy_tasks)
}

fn close_beside_busy_tasks(store: Fixture) -> Outcome {
    let (queue, closer) = (store.numbers(), sledq::Store::clone(&store));
    let pushers = Vec::from_iter((0..64).map(|_| {
        let queue = queue.clone();
        spawn(move || {
            std::iter::repeat_with(|| Task::new(queue.push_async(&1)).finish()).find_map(Result::err)
        })
    }));
    wait_until(|| queue.len() > 200);
    spawn(move || closer.close()).join()?;
    assert!(pushers.into_iter().all(|pusher| matches!(pusher.join(), Some(Error::StoreClosed))));
    Ok(())
}

#[test]
fn closing_the_store_ends_every_wait() -> Outcome {
    for store in both_durabilities() {
        let queue = store.numbers();
        let pops = Vec::from_iter(
            (1..=3).map(|waiting| Task::new(queue.pop_async()).until(|| queue.num_waiting() == waiting)),
        );
        store.close()?;
        for pop in pops {
            pop.await_wake();
            assert_fails!(pop.finish(), Error::StoreClosed);
        }
    }
    Ok(())
}

#[test]
fn a_rendezvous_that_is_dropped_while_it_is_stored_takes_its_message_back() -> Outcome {
    for store in both_durabilities() {
        let ((sender, receiver), queue) = (store.sync_channel::<u32>("numbers", 0)?, store.numbers());
        for number in 1..=20 {
            let mut send = Task::new(sender.send_async(0));
            // The first poll may only let other tasks run.
            assert!(send.poll().is_pending() && send.poll().is_pending());
            drop(send);
            wait_until(|| queue.stats().unwrap().totals.pushed == number && receiver.is_empty());
        }
    }
    Ok(())
}

#[test]
fn a_stream_that_is_kept_but_not_polled_holds_no_job() -> Outcome {
    let store = both_durabilities().pop().unwrap();
    let queue = store.numbers();
    let (mut claims, mut number) = (queue.claim_stream(), 0);
    // A helper thread that is fast enough delivers within the first poll.
    loop {
        number += 1;
        queue.push(&number)?;
        let mut next = Task::new(claims.next());
        let Poll::Ready(claim) = next.poll() else { break next.await_wake() };
        claim.unwrap()?.ack()?;
    }
    let other = queue.clone();
    let other = spawn(move || other.claim()).join()?.unwrap();
    assert_eq!((*other, other.attempt()), (number, 1));
    other.ack()?;
    queue.push(&0)?;
    assert_eq!(*futures_executor::block_on(claims.next()).unwrap()?, 0);
    Ok(())
}

#[test]
fn a_future_that_is_polled_late_still_gets_the_first_job() -> Outcome {
    let store = both_durabilities().pop().unwrap();
    let queue = store.numbers();
    queue.push_batch(&Vec::from_iter(0..200))?;
    for number in 0..100 {
        let mut task = Task::new(queue.claim_async());
        let claim = match task.poll() {
            Poll::Ready(claim) => claim,
            Poll::Pending => {
                task.await_wake();
                // Its job is given back, while it goes for another.
                store.clock.advance(SECOND);
                task.finish()
            }
        };
        let claim = claim?.unwrap();
        assert_eq!((*claim, claim.attempt()), (number, 1));
        claim.ack()?;
    }
    Ok(())
}
