//! A timeout holds while the server is frozen, or another client holds a lock.

#[path = "../behaviour/directories/frozen/scenarios.rs"]
mod scenarios;

use std::sync::Arc;
use std::time::Duration;

use sledq::{Error, Store};

use crate::relay::{Frozen, Relay};
use crate::server::Server;
use crate::{Outcome, WATCHDOG};

type Freeze = Box<dyn FnOnce() -> Frozen + Send>;

fn through_a_relay(schema: &str, scenario: fn(&Store, Freeze) -> Outcome) -> Outcome {
    let relay = Arc::new(Relay::to(Server::shared(), 1));
    let url = format!("{}&schema={schema}", relay.url());
    let (store, freezing) =
        (Store::options().lock_wait(10 * WATCHDOG).connect_postgres(&url)?, relay.clone());
    scenario(&store, Box::new(move || freezing.freeze()))
}

#[test]
fn every_timeout_holds() -> Outcome {
    through_a_relay("frozen_timeouts", scenarios::every_timeout_holds)
}

#[test]
fn a_push_says_whether_it_may_be_stored() -> Outcome {
    through_a_relay("frozen_push", scenarios::a_push_says_whether_it_may_be_stored)
}

#[test]
fn a_pop_that_has_its_job_delivers_it_once() -> Outcome {
    through_a_relay("frozen_pop", scenarios::a_pop_that_has_its_job_delivers_it_once)
}

#[test]
fn a_pool_keeps_its_shutdown_timeout() -> Outcome {
    through_a_relay("frozen_pool", scenarios::a_pool_keeps_its_shutdown_timeout)
}

#[test]
fn a_timeout_holds_behind_the_lock_of_another_client() -> Outcome {
    let server = Server::shared();
    let queue =
        Store::options().connect_postgres(&format!("{}&schema=locked", server.url()))?.queue::<u32>("q")?;
    queue.push(&1)?;
    let mut other = server.client();
    other.batch_execute("BEGIN; LOCK TABLE locked.bodies")?;
    // The server's own limit on the wait for a lock would come later, and give another reason.
    let pushed = queue.push_timeout(&2, Duration::from_millis(50));
    assert!(matches!(&pushed, Err(Error::Unreachable { is_in_doubt: true, .. })), "{pushed:?}");
    other.batch_execute("COMMIT")?;
    assert_eq!(queue.pop()?, Some(1));
    Ok(())
}
