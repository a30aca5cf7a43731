//! Connections that are cut, and a server that is away.

use std::thread;
use std::time::Duration;

use sledq::{Error, Store};

use crate::relay::Relay;
use crate::server::{FOR_TESTS, Server};
use crate::{Outcome, WATCHDOG, drain, wait_until};

#[test]
fn every_call_takes_effect_once_however_its_connection_is_cut() -> Outcome {
    let relay = Relay::to(Server::shared(), 1);
    let store = Store::connect_postgres(&format!("{}&schema=cut", relay.url()))?;
    let queue = store.queue::<u32>("q")?;
    relay.cut_one_in(25);
    for number in 0..120 {
        queue.push(&number)?;
        let claim = queue.try_claim()?.unwrap();
        assert_eq!((*claim, claim.attempt()), (number, 1));
        claim.ack()?;
    }
    relay.cut_one_in(0);
    let totals = queue.stats()?.totals;
    assert_eq!((totals.pushed, totals.claimed, totals.completed), (120, 120, 120));
    assert!(relay.cuts() > 20, "{}", relay.cuts());
    Ok(())
}

#[test]
fn calls_fail_while_the_server_is_away_and_claims_outlast_its_crash() -> Outcome {
    let mut server = Server::new(&FOR_TESTS);
    let store = Store::options().lock_wait(Duration::ZERO).connect_postgres(&server.url())?;
    let queue = store.queue::<u32>("q")?;
    queue.push_batch(&[1, 2, 3])?;
    let (kept, unsettled) = (queue.try_claim()?.unwrap(), queue.try_claim()?.unwrap());
    assert_eq!(queue.len(), 1);

    server.crash();
    assert!(matches!(queue.push(&4), Err(Error::Unreachable { .. })));
    assert!(matches!(unsettled.release(), Err(Error::Unreachable { .. })));
    assert!(matches!(Store::connect_postgres(&server.url()), Err(Error::Unreachable { .. })));
    assert_eq!(queue.len(), 1);

    server.start();
    kept.ack()?;
    // The one that could not be released comes back long before its lease is over.
    assert_eq!(queue.pop_timeout(WATCHDOG)?.unwrap() + queue.pop_timeout(WATCHDOG)?.unwrap(), 5);
    assert_eq!((drain(&queue), store.verify()?.jobs), (vec![], 1));
    Ok(())
}

#[test]
fn calls_with_a_timeout_leave_a_silent_server_and_lose_nothing() -> Outcome {
    let relay = Relay::to(Server::shared(), 1);
    // This patience would outlast the watchdog.
    let store = Store::options()
        .lock_wait(10 * WATCHDOG)
        .connect_postgres(&format!("{}&schema=silent", relay.url()))?;
    let (queue, idle) = (store.queue::<u32>("q")?, store.queue::<u32>("idle")?);
    let (id, moment) = (queue.push(&1)?, Duration::from_secs(1));
    assert_eq!(queue.len(), 1);
    let waiter = idle.clone();
    let waiter = thread::spawn(move || waiter.pop_timeout(3 * moment));
    wait_until(|| idle.num_waiting() == 1 || waiter.is_finished());

    let frozen = relay.freeze();
    let (other, to_claim) = (store.clone(), queue.clone());
    let calls = thread::spawn(move || {
        [
            to_claim.claim_timeout(moment).err(),
            other.wait_for_job(id, moment).err(),
            to_claim.push_timeout(&2, moment).err(),
        ]
    });
    wait_until(|| calls.is_finished() && waiter.is_finished());
    assert!(calls.join().unwrap().iter().all(|error| matches!(error, Some(Error::Unreachable { .. }))));
    assert!(matches!(waiter.join().unwrap(), Err(Error::Unreachable { .. }) | Ok(None)));
    assert_eq!(queue.len(), 1);

    // The claim that nobody waits for any more may now arrive, and must then be undone.
    drop(frozen);
    let claim = queue.claim_timeout(WATCHDOG)?.unwrap();
    assert_eq!((*claim, claim.attempt()), (1, 1));
    Ok(claim.ack()?)
}

#[test]
fn a_waiter_keeps_its_deadline_when_the_server_goes_away() -> Outcome {
    let mut server = Server::new(&FOR_TESTS);
    let queue =
        Store::options().lock_wait(10 * WATCHDOG).connect_postgres(&server.url())?.queue::<u32>("q")?;
    let waiter = queue.clone();
    let waiter = thread::spawn(move || waiter.pop_timeout(Duration::from_secs(3)));
    wait_until(|| queue.num_waiting() == 1 || waiter.is_finished());
    server.crash();
    wait_until(|| waiter.is_finished());
    assert!(matches!(waiter.join().unwrap(), Err(Error::Unreachable { .. }) | Ok(None)));
    server.start();
    Ok(())
}

#[test]
fn a_pop_that_could_not_be_finished_costs_no_attempt() -> Outcome {
    let mut server = Server::new(&FOR_TESTS);
    let store = Store::options().lock_wait(Duration::ZERO).connect_postgres(&server.url())?;
    let queue = store.queue_with::<u32>("q", sledq::QueueOptions::new().max_attempts(1))?;
    queue.push(&7)?;
    let pop =
        sledq::internal::PendingPop::begin(&store.existing_untyped_queue("q")?, Duration::ZERO)?.unwrap();
    server.crash();
    assert!(matches!(pop.finish(), Err(Error::Unreachable { .. })));
    server.start();
    wait_until(|| store.stats().is_ok_and(|stats| stats[0].counts.running == 0));
    assert_eq!(queue.try_pop()?, Some(7));
    Ok(())
}
