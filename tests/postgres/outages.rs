//! Connections that are cut, and a server that is away.

use std::time::Duration;

use sledq::{Error, Store};

use crate::relay::Relay;
use crate::server::{FOR_TESTS, Server};
use crate::{Outcome, WATCHDOG, drain};

#[test]
#[ignore = "needs PostgreSQL"]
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
#[ignore = "needs PostgreSQL"]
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
