//! Calls that meet another client's locks. The test holds those itself, in the place of a slow call.

use std::thread::{self, JoinHandle};
use std::time::{Duration, SystemTime};

use sledq::{Error, JobOptions, Limits, QueueOptions, Schedule, Store};

use crate::server::Server;
use crate::{Outcome, WATCHDOG, fixture, wait_until};

/// A client with an open transaction in the store's schema.
struct Rival {
    client: postgres::Client,
    url: String,
}

impl Rival {
    fn new() -> (Store, Self) {
        let (url, mut client) = (Server::shared().new_url(), Server::shared().client());
        let store = Store::connect_postgres(&url).unwrap();
        client.batch_execute(&format!("SET search_path = {}", url.rsplit('=').next().unwrap())).unwrap();
        (store, Self { client, url })
    }

    fn run(&mut self, sql: &str) {
        self.client.batch_execute(sql).unwrap();
    }

    /// Returns once the call has ended, or is the `nth` to wait because of this client.
    fn hold_up<T: Send + 'static>(
        &mut self,
        nth: i64,
        call: impl FnOnce() -> T + Send + 'static,
    ) -> JoinHandle<T> {
        let waiting = "WITH RECURSIVE held_up (pid) AS (SELECT pg_backend_pid()
            UNION SELECT l.pid FROM pg_locks l, held_up h WHERE NOT l.granted AND h.pid = ANY (pg_blocking_pids(l.pid)))
            SELECT count(*) - 1 FROM held_up";
        let call = thread::spawn(call);
        wait_until(|| {
            call.is_finished() || self.client.query_one(waiting, &[]).unwrap().get::<_, i64>(0) >= nth
        });
        call
    }
}

#[test]
fn a_job_starts_when_its_taker_gets_its_turn_and_not_when_it_asked() -> Outcome {
    let (store, mut rival) = Rival::new();
    let queue = store.queue::<u32>("q")?;
    queue.set_limits(Limits::new().rate(1, WATCHDOG)).and(queue.push(&1))?;
    rival.run("BEGIN; SELECT lock_for('take', id) FROM queues");
    let (taker, turn) = (rival.hold_up(1, move || queue.try_claim()), SystemTime::now());
    rival.run("COMMIT");
    let claim = taker.join().unwrap()?.unwrap();
    assert!(store.job(claim.id())?.unwrap().updated() >= turn);
    Ok(())
}

#[test]
fn a_queue_with_groups_does_not_look_empty_while_its_next_job_is_changed() -> Outcome {
    let (store, mut rival) = Rival::new();
    let queue = store.queue::<u32>("q")?;
    queue.push_with(&1, JobOptions::new().group("a"))?;
    rival.run("BEGIN; SELECT FROM jobs FOR UPDATE");
    let taker = rival.hold_up(1, move || queue.try_pop());
    rival.run("COMMIT");
    assert_eq!(taker.join().unwrap()?, Some(1));
    Ok(())
}

#[test]
fn a_schedule_that_is_being_replaced_can_be_removed() -> Outcome {
    let (store, mut rival) = Rival::new();
    let (queue, hourly) = (store.queue::<u32>("q")?, Schedule::every(Duration::from_secs(3600))?);
    queue.schedule("s", hourly.clone(), &1)?;
    rival.run("BEGIN; SELECT FROM schedules FOR UPDATE");
    let (one, other) = (queue.clone(), queue.clone());
    let replacer = rival.hold_up(1, move || one.schedule("s", hourly, &2));
    let remover = rival.hold_up(2, move || other.remove_schedule("s"));
    rival.run("COMMIT");
    assert!(replacer.join().unwrap().and(remover.join().unwrap())?);
    Ok(())
}

#[test]
fn a_write_that_comes_while_an_import_waits_does_not_fail_it() -> Outcome {
    let (store, mut rival) = Rival::new();
    let export = fixture("format-1.jsonl").into_bytes();
    rival.run("BEGIN; SELECT pg_advisory_xact_lock_shared(lock_key('store'))");
    let other = store.clone();
    let importer = rival.hold_up(1, move || other.import(&export[..]));
    let writer = rival.hold_up(2, move || store.queue::<u32>("q").map(drop));
    rival.run("COMMIT");
    assert_eq!(importer.join().unwrap()?, 25);
    assert!(matches!(writer.join().unwrap(), Err(Error::Importing)));
    Ok(())
}

#[test]
fn a_silent_session_gets_time_after_it_is_missed_and_is_ended_even_by_a_brief_visitor() -> Outcome {
    let (store, mut rival) = Rival::new();
    store.queue::<u32>("q").and(store.close())?;
    rival.run(
        "INSERT INTO sessions VALUES (1, 'dead', now() - interval '1 day', '1 hour', false);
        INSERT INTO signals SELECT id, 'closed', 1, 0 FROM queues",
    );
    let url = rival.url.clone();
    let visit = || Store::connect_postgres(&url)?.queue::<u32>("q")?.push(&1);
    // For all that this visitor knows, the server has been out of everybody's reach.
    assert!(matches!(visit(), Err(Error::Closed { .. })));
    rival.run("UPDATE sessions SET timeout = '0 s' WHERE id = 1");
    Ok(visit().map(drop)?)
}

#[test]
fn suspects_of_a_crash_run_at_once_on_different_machines() -> Outcome {
    let (store, mut rival) = Rival::new();
    store.queue_with::<u32>("q", QueueOptions::new().max_attempts(1))?.push_batch(&[1, 2])?;
    rival.run("UPDATE jobs SET crashed = true");
    let ((started_tx, started), (go_on, go_on_rx)) =
        (crossbeam_channel::unbounded(), crossbeam_channel::bounded::<()>(0));
    let pools = [(); 2].map(|()| {
        let (machine, started_tx, go_on_rx) =
            (Store::connect_postgres(&rival.url).unwrap(), started_tx.clone(), go_on_rx.clone());
        let handler =
            move |job: u32, _: &mut sledq::Work| Ok(started_tx.send(job).map(|()| _ = go_on_rx.recv())?);
        let pool = machine.pool(2).serve(&machine.queue("q").unwrap(), handler).start().unwrap();
        (pool, started.recv_timeout(WATCHDOG))
    });
    drop(go_on);
    assert_eq!(pools.each_ref().map(|(_, job)| *job), [Ok(1), Ok(2)]);
    Ok(())
}
