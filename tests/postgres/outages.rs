//! Connections that are cut, and a server that is away.

use std::thread;
use std::time::Duration;

use sledq::{Error, Store};

use crate::relay::{Relay, Trap};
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

#[test]
fn a_push_whose_answer_is_lost_stays_in_doubt_whatever_fails_next() -> Outcome {
    let server = Server::shared();
    let (relay, mut client) = (Relay::to(server, 1), server.client());
    client.batch_execute("CREATE ROLE locked_out LOGIN; CREATE SCHEMA doubt AUTHORIZATION locked_out")?;
    let store = Store::connect_postgres(&format!("{}&schema=doubt&user=locked_out", relay.url()))?;
    let (sender, _receiver) = store.channel::<String>("q")?;
    sender.send("first".to_owned())?;
    let lock_out = move || {
        wait_until(|| client.query("SELECT FROM doubt.jobs", &[]).unwrap().len() == 2);
        client.batch_execute("ALTER ROLE locked_out NOLOGIN").unwrap();
    };
    let _trap = relay.set_trap(b"the second message", Trap::Cut(Box::new(lock_out)));
    let sent = sender.send_timeout("the second message".to_owned(), WATCHDOG);
    assert!(matches!(sent, Err(sledq::mpsc::SendTimeoutError::Disconnected(_))), "{sent:?}");
    let error = sender.error().unwrap();
    assert!(
        matches!(error, Error::Unreachable { is_in_doubt: true, .. }) && error.to_string().contains("log in"),
        "{error}"
    );
    Ok(())
}

#[test]
fn a_worker_that_freezes_while_it_receives_a_large_job_holds_nobody_up() -> Outcome {
    let (server, relay) = (Server::shared(), Relay::to(Server::shared(), 1));
    for schema in ["frozen_plain", "frozen_group"] {
        let queue =
            Store::connect_postgres(&format!("{}&schema={schema}", server.url()))?.queue::<String>("q")?;
        let options = sledq::JobOptions::new().group(if schema == "frozen_group" { "g" } else { "" });
        queue
            .push_with(&"large ".repeat(1 << 20), options.clone())
            .and(queue.push_with(&"small".to_owned(), options))?;
        let worker = Store::connect_postgres(&format!("{}&schema={schema}&session_timeout=1", relay.url()))?;
        let frozen = relay.set_trap(b"large large", Trap::Freeze);
        let worker = thread::spawn(move || worker.queue::<String>("q")?.try_claim().map(drop));
        wait_until(|| relay.is_frozen());

        assert_eq!(queue.counts().running, 1);
        let mut lengths = [(); 2].map(|()| queue.pop_timeout(WATCHDOG).unwrap().unwrap().len());
        lengths.sort();
        assert_eq!(lengths, [5, 6 << 20]);
        drop(frozen);
        _ = worker.join();
    }
    Ok(())
}

#[test]
fn workers_and_their_acks_outlast_an_outage_and_every_call_waits_alike() -> Outcome {
    let (mut server, dir) = (Server::new(&FOR_TESTS), tempfile::tempdir()?);
    let impatient = Store::options().lock_wait(Duration::ZERO).connect_postgres(&server.url())?;
    let store = Store::connect_postgres(&server.url())?;
    let (queue, commands, batch) =
        (impatient.queue::<u32>("q")?, store.queue::<String>("commands")?, store.batch("b")?);
    queue.push_batch(&[1, 2]).and(commands.push(&"x".to_owned()))?;
    let (go, gate) = crossbeam_channel::unbounded::<()>();
    let pool = impatient.pool(3).serve(&queue, move |job, work| {
        _ = gate.recv();
        Ok(if job == 1 {
            work.set_result("kept")?
        })
    });
    let pool = pool.start()?;
    let mut work = crate::built::built("sledq");
    work.args([
        "work",
        &server.url(),
        "commands",
        "--until-finished",
        "--",
        "sh",
        "-c",
        "until [ -e go ]; do sleep 0.1; done; echo ran",
    ]);
    let mut work = work
        .current_dir(&dir)
        .stdout(std::process::Stdio::piped())
        .stderr(std::process::Stdio::piped())
        .spawn()?;
    wait_until(|| queue.counts().running + commands.counts().running == 3);

    server.crash();
    drop(go);
    std::fs::write(dir.path().join("go"), "")?;
    let status = thread::spawn(move || batch.status());
    // It says so after the five seconds at which other commands give up.
    let mut notes = std::io::BufRead::lines(std::io::BufReader::new(work.stderr.take().unwrap()));
    assert!(notes.any(|note| note.unwrap().contains("still trying")));
    server.start();

    let worked = work.wait_with_output()?;
    assert_eq!((worked.status.code(), &worked.stdout[..]), (Some(0), &b"ran\n"[..]));
    status.join().unwrap().and(pool.wait_until_finished())?;
    let totals =
        Vec::from_iter(store.stats()?.iter().map(|stats| (stats.totals.claimed, stats.totals.completed)));
    assert_eq!(totals, [(1, 1), (2, 2)]);
    Ok(())
}
