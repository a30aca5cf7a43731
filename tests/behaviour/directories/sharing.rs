//! Several processes on one store: connecting, taking over, and handing over.

use std::io;
use std::path::Path;
use std::sync::{Arc, Once};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use sledq::internal::{DiskObserver, DiskStep};
use sledq::{Error, Event, EventKind, JobOptions, Limits, ManualClock, State, Store};
use tempfile::tempdir;

use crate::support::*;

fn share(path: impl AsRef<Path>) -> Store {
    Store::options().shared(true).open(path).unwrap()
}

#[test]
fn connecting_needs_an_owner_with_a_socket_and_makes_nothing() -> Outcome {
    let dir = tempdir()?;
    assert_fails!(Store::connect(dir.path()), error @ Error::Unreachable { .. } if error.to_string().contains("sledq serve"));
    assert_eq!(dir.path().read_dir()?.count(), 0);
    let _owner = Store::open(dir.path())?;
    assert_fails!(Store::connect(dir.path()), Error::Unreachable { .. });
    assert_fails!(Store::options().shared(true).lock_wait(NO_TIME).open(dir.path()), Error::Locked { .. });
    Ok(())
}

#[test]
fn claims_outlive_a_killed_owner_and_its_own_are_ready_again() -> Outcome {
    let owner = Program::new(|path| {
        let queue = share(path).queue::<u32>("q")?;
        queue.push_batch(&[1, 2, 3])?;
        let _claim = queue.claim()?;
        report_and_hang("claimed")
    });
    let dir = tempdir()?;
    let mut owner = owner.start(dir.path());
    owner.report();
    let [a, b] = [(); 2].map(|()| share(&dir).queue::<u32>("q").unwrap());
    let claims = [claim_now(&a), claim_now(&b)];
    let waiting = blocked(&b, |queue| queue.claim());
    owner.kill();

    let freed = waiting.join()?.unwrap();
    assert_eq!((*freed, freed.attempt(), a.try_pop()?), (1, 2, None));
    claims.into_iter().chain([freed]).try_for_each(|claim| claim.ack())?;
    assert_eq!((census(&a), a.store().verify()?.jobs), ("3 completed".to_owned(), 3));
    Ok(())
}

#[test]
fn a_dead_clients_jobs_are_ready_again_and_its_channel_ends_are_gone() -> Outcome {
    let client = Program::new(|path| {
        let store = Store::connect(path)?;
        let (sender, _) = store.channel::<u32>("channel")?;
        sender.send(5)?;
        let _claim = store.queue::<u32>("q")?.claim()?;
        report_and_hang("claimed")
    });
    let dir = tempdir()?;
    let store = share(&dir);
    let (queue, (sender, receiver)) = (store.queue::<u32>("q")?, store.channel::<u32>("channel")?);
    queue.push(&1)?;
    let mut client = client.start(dir.path());
    client.report();
    drop(sender);
    assert_eq!((queue.try_pop()?, receiver.recv()?), (None, 5));
    assert_fails!(receiver.try_recv(), sledq::mpsc::TryRecvError::Empty);
    client.kill();
    assert_eq!(queue.claim_timeout(WATCHDOG)?.unwrap().attempt(), 2);
    assert_fails!(receiver.recv_timeout(WATCHDOG), sledq::mpsc::RecvTimeoutError::Disconnected);
    Ok(())
}

#[test]
fn a_client_that_closes_gives_its_attempts_back() -> Outcome {
    let dir = tempdir()?;
    let (queue, client) = (share(&dir).queue::<u32>("q")?, Store::connect(&dir)?);
    queue.push(&1)?;
    let claim = claim_now(&client.queue::<u32>("q")?);
    client.close()?;
    assert_eq!(claim_now(&queue).attempt(), 1);
    assert_fails!(claim.ack(), Error::StoreClosed);
    Ok(())
}

/// Holds a store's first step on the disk at a gate.
struct SlowOpen(Once, Gate);

impl DiskObserver for SlowOpen {
    fn before(&self, _: DiskStep, _: &Path) -> io::Result<()> {
        self.0.call_once(|| self.1.hold(0));
        Ok(())
    }
}

#[test]
fn a_close_during_a_takeover_returns_and_gives_its_attempts_back() -> Outcome {
    let (dir, gate) = (tempdir()?, Gate::new());
    let (first, slow_open) = (share(&dir), Arc::new(SlowOpen(Once::new(), gate.clone())));
    let heir = Store::options().shared(true).observe_disk(slow_open).open(&dir)?;
    let queue = heir.queue::<u32>("q")?;
    let id = queue.push(&1)?;
    let _claim = claim_now(&queue);
    first.close()?;
    gate.arrival();

    let closing = spawn(move || heir.close());
    assert_fails!(queue.try_pop(), Error::StoreClosed);
    gate.let_through(1);
    closing.join()?;
    let job = Store::open(&dir)?.job(id)?.unwrap();
    assert_eq!((job.state(), job.attempts()), (State::Ready, 0));
    Ok(())
}

#[test]
fn an_owner_closes_beside_its_own_stalled_import() -> Outcome {
    struct Stalled(Gate);
    impl io::Read for Stalled {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            self.0.hold(0);
            Err(io::ErrorKind::BrokenPipe.into())
        }
    }
    let (dir, gate) = (tempdir()?, Gate::new());
    let (store, input) = (share(&dir), io::BufReader::new(Stalled(gate.clone())));
    let importer = store.clone();
    let importing = spawn(move || importer.import(input));
    gate.arrival();
    spawn(move || store.close()).join()?;
    gate.let_through(1);
    assert!(importing.join().is_err());
    assert_eq!(Store::open(&dir)?.verify()?.jobs, 0);
    Ok(())
}

#[test]
fn pools_bounds_limits_and_events_go_on_under_the_next_owner() -> Outcome {
    let (dir, gate) = (tempdir()?, Gate::new());
    let (first, store) = (share(&dir), share(&dir));
    let (queue, events) = (store.sized_queue::<u32>("q", 1)?, store.events(64));
    queue.set_default_group_limits(Limits::new().max_running(1))?;
    let pool = store.pool(2).serve(&queue, gate.handler()).start()?;
    queue.push_with(&1, JobOptions::new().group("g"))?;
    assert_eq!(gate.arrival(), 1);
    queue.push_with(&2, JobOptions::new().group("g"))?;
    first.close()?;

    assert_fails!(queue.try_push(&3), Error::Full { .. });
    assert_eq!(census(&queue), "1 ready, 1 running");
    gate.let_through(2);
    finish(pool);
    assert_eq!((queue.stats()?.totals.claimed, census(&queue)), (2, "2 completed".to_owned()));
    let mut events = std::iter::from_fn(|| events.recv_timeout(WATCHDOG).ok())
        .skip_while(|event| !matches!(event, Event::Missed(_)));
    assert!(events.any(|event| matches!(event, Event::Job(event) if event.kind() == EventKind::Completed)));
    Ok(())
}

#[test]
fn a_lease_still_runs_out_under_the_next_owner() -> Outcome {
    let (dir, clock) = (tempdir()?, ManualClock::new(start()));
    let options = Store::options().shared(true).clock(clock.clone());
    let (first, queue) = (
        options.open(&dir)?,
        options.open(&dir)?.queue_with::<u32>("q", sledq::QueueOptions::new().lease(MINUTE))?,
    );
    queue.push_batch(&[1, 2])?;
    let (short, long) = (claim_now(&queue), claim_now(&queue));
    long.extend(DAY)?;
    first.close()?;
    queue.stats()?;
    clock.advance(HOUR);
    assert_fails!(short.ack(), Error::LeaseLost);
    Ok(long.ack()?)
}

#[test]
fn a_client_waits_for_the_next_owner_and_never_takes_its_queue_for_finished() -> Outcome {
    let dir = tempdir()?;
    let (owner, client) = (share(&dir), Store::options().lock_wait(SECOND).connect(&dir)?);
    let queue = client.queue::<u32>("q")?;
    queue.push(&1)?;
    owner.close()?;
    assert!(!queue.is_finished());
    assert_fails!(queue.push(&2), Error::Unreachable { .. });

    let _owner = share(&dir);
    queue.push(&3)?;
    assert_eq!(drain(&queue), [1, 3]);
    Ok(())
}

#[test]
fn stopping_a_queue_stops_only_that_process() -> Outcome {
    let dir = tempdir()?;
    let [ours, theirs] = [(); 2].map(|()| share(&dir).queue::<u32>("q").unwrap());
    let (our_pop, their_pop) = (blocked(&ours, |queue| queue.pop()), blocked(&theirs, |queue| queue.pop()));
    ours.stop();
    assert_eq!(our_pop.join()?, None);
    ours.push(&1)?;
    assert_eq!(their_pop.join()?, Some(1));
    Ok(())
}

#[test]
fn a_guest_hands_the_store_over_and_keeps_its_claim() -> Outcome {
    let dir = tempdir()?;
    let queue = Store::options().guest(true).open(&dir)?.queue::<u32>("q")?;
    for has_socket in [true, false] {
        let id = queue.push(&1)?;
        let claim = claim_now(&queue);
        let program = Store::options().control_socket(has_socket).open(&dir)?;
        assert_eq!(program.job(id)?.unwrap().state(), State::Running);
        let acking = spawn(|| claim.ack());
        if !has_socket {
            program.close()?;
        }
        acking.join()?;
    }
    assert_eq!(census(&queue), "2 completed");
    Ok(())
}

#[test]
fn a_client_does_not_go_on_with_another_store_at_the_same_path() -> Outcome {
    let dir = tempdir()?;
    let path = dir.path().join("s");
    let (owner, queue) = (share(&path), Store::connect(&path)?.queue::<u32>("q")?);
    owner.close()?;
    std::fs::remove_dir_all(&path)?;
    let other = share(&path).queue::<u32>("other")?;
    assert_fails!(queue.push(&1), Error::StoreGone { .. });
    assert!(other.is_empty());
    Ok(())
}

#[test]
fn one_that_only_looks_changes_nothing() -> Outcome {
    let dir = tempdir()?;
    share(&dir).queue("q")?.push(&1_u32)?;
    let queue = Store::options().read_only(true).open(&dir)?.queue::<u32>("q")?;
    assert_fails!(queue.try_pop(), Error::Unsupported { .. });
    assert_fails!(queue.push(&2), Error::Unsupported { .. });
    assert_eq!(listed(&queue, State::Ready), [1]);
    Ok(())
}

#[test]
fn no_push_slips_past_another_clients_bound_or_close_during_a_takeover() -> Outcome {
    for _ in 0..10 {
        let dir = tempdir()?;
        let (first, pusher) = (share(&dir), share(&dir));
        let setter = Store::connect(&dir)?;
        setter.sized_queue::<u32>("full", 1)?.push(&1)?;
        setter.queue::<u32>("closed")?.close();
        let (full, closed) = (pusher.queue::<u32>("full")?, pusher.queue::<u32>("closed")?);
        first.close()?;
        assert_fails!(full.try_push(&2), Error::Full { .. });
        assert_fails!(closed.try_push(&2), Error::Closed { .. });
    }
    Ok(())
}

#[test]
fn turning_one_way_of_sharing_off_leaves_the_other_on() -> Outcome {
    let dir = tempfile::tempdir().unwrap();
    for options in [Store::options().shared(true).guest(false), Store::options().guest(true).shared(false)] {
        let (first, second) = (options.open(&dir)?, options.open(&dir)?);
        first.queue("q")?.push(&7_u32)?;
        assert_eq!(second.queue("q")?.try_pop()?, Some(7_u32));
    }
    Ok(())
}

#[test]
fn an_owner_serves_512_clients_and_names_that_limit_to_the_next() -> Outcome {
    let owner = Program::new(|path| {
        // The usual limit of a process.
        setrlimit(Resource::Nofile, Rlimit { current: Some(1024), ..getrlimit(Resource::Nofile) })?;
        let _store = share(path);
        report_and_hang("serving")
    });
    let limit = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit })?;
    let dir = tempdir()?;
    let mut owner = owner.start(dir.path());
    owner.report();

    let connect = || Store::options().lock_wait(NO_TIME).connect(dir.path())?.queue::<u32>("q");
    let mut clients = (0..512).map(|_| connect()).collect::<sledq::Result<Vec<_>>>()?;
    assert_fails!(connect(), Error::Unreachable { reason, .. } if reason.contains("already serves 512 clients"));
    assert!(clients.iter().all(|queue| queue.is_empty() && queue.stats().is_ok()));
    clients.swap_remove(0).store().close()?;
    Store::options().lock_wait(WATCHDOG).connect(dir.path())?.queue("q")?.push(&1_u32)?;
    assert_eq!(clients[0].try_pop()?, Some(1));
    Ok(())
}
