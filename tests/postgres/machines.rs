//! What must hold across clients. Each `Store` here stands for a machine.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, UNIX_EPOCH};

use sledq::{Event, EventKind, JobOptions, Limits, ManualClock, MissedSlots, Schedule, Store};

use crate::server::Server;
use crate::{Outcome, WATCHDOG, drain, wait_until};

fn machines<const N: usize>() -> [Store; N] {
    let url = Server::shared().new_url();
    [(); N].map(|()| Store::connect_postgres(&url).unwrap())
}

#[test]
fn a_push_wakes_a_taker_and_reaches_a_listener_elsewhere() -> Outcome {
    let [here, there] = machines();
    let (events, queue) = (there.events(16), there.queue::<u32>("q")?);
    thread::scope(|scope| {
        let taker = scope.spawn(|| queue.pop_timeout(WATCHDOG));
        wait_until(|| queue.num_waiting() == 1);
        here.queue("q")?.push(&7_u32)?;
        assert_eq!(taker.join().unwrap()?, Some(7));
        Outcome::Ok(())
    })?;
    for kind in [EventKind::Pushed, EventKind::Popped] {
        assert!(matches!(events.recv_timeout(WATCHDOG)?, Event::Job(event) if event.kind() == kind));
    }
    Ok(())
}

#[test]
fn changes_are_announced_and_many_share_one_notification() -> Outcome {
    let server = Server::shared();
    let (mut client, store) =
        (server.client(), Store::connect_postgres(&format!("{}&schema=announced", server.url()))?);
    client.batch_execute("LISTEN announced")?;
    let queue = store.queue::<u32>("q")?;
    thread::scope(|scope| {
        (0..4).for_each(|_| _ = scope.spawn(|| (0..100).for_each(|number| _ = queue.push(&number).unwrap())))
    });
    store.close()?;
    client.batch_execute("SELECT")?;
    let heard = client.notifications().len();
    assert!((2..400).contains(&heard), "{heard}");
    Ok(())
}

#[test]
fn the_limit_of_a_group_holds_across_pools() -> Outcome {
    let stores = machines::<3>();
    let queue = stores[0].queue::<u32>("q")?;
    queue.set_default_group_limits(Limits::new().max_running(2))?;
    (0..60).try_for_each(|number| queue.push_with(&number, JobOptions::new().group("one")).map(drop))?;
    let most = Arc::new(AtomicU32::new(0));
    let pools = stores.each_ref().map(|store| {
        let (queue, most) = (store.queue::<u32>("q").unwrap(), most.clone());
        let watched = queue.clone();
        let handler =
            move |_, _: &mut sledq::Work| Ok(_ = most.fetch_max(watched.counts().running as u32, SeqCst));
        store.pool(3).serve(&queue, handler).start().unwrap()
    });
    pools.iter().try_for_each(|pool| pool.wait_until_finished().map(drop))?;
    assert_eq!((most.load(SeqCst), queue.stats()?.totals.completed), (2, 60));
    Ok(())
}

#[test]
fn a_bound_and_a_unique_key_hold_against_pushers_that_race() -> Outcome {
    let stores = machines::<3>();
    let _bounded = stores[0].sized_queue::<u32>("bounded", 10)?;
    let push = |store: &Store| {
        let (bounded, keyed) = (store.queue::<u32>("bounded").unwrap(), store.queue::<u32>("keyed").unwrap());
        let is_new =
            |number: &u32| keyed.push_unique(number.to_string(), number, JobOptions::new()).unwrap().is_new();
        ((0..20).filter(|number| bounded.try_push(number).is_ok()).count(), (0..50).filter(is_new).count())
    };
    let pushed = thread::scope(|scope| {
        stores.each_ref().map(|store| scope.spawn(|| push(store))).map(|thread| thread.join().unwrap())
    });
    assert_eq!(pushed.into_iter().reduce(|a, b| (a.0 + b.0, a.1 + b.1)), Some((10, 50)));
    Ok(())
}

#[test]
fn a_slot_fires_once_though_every_machine_sees_it() -> Outcome {
    let (url, minute) = (Server::shared().new_url(), Duration::from_secs(60));
    let clocks = [(); 3].map(|()| ManualClock::new(UNIX_EPOCH));
    let stores =
        clocks.each_ref().map(|clock| Store::options().clock(clock.clone()).connect_postgres(&url).unwrap());
    let queue = stores[0].queue::<u32>("q")?;
    queue.schedule("each minute", Schedule::every(minute)?.missed(MissedSlots::CatchUp(100)), &1)?;
    thread::scope(|scope| {
        clocks.iter().for_each(|clock| _ = scope.spawn(move || (0..30).for_each(|_| clock.advance(minute))))
    });
    assert_eq!(drain(&queue).len(), 30);
    Ok(())
}

#[test]
fn the_servers_clock_ends_delays_and_leases() -> Outcome {
    let ([store], moment) = (machines(), Duration::from_millis(50));
    let queue = store.queue_with::<u32>("q", sledq::QueueOptions::new().lease(moment))?;
    queue.push_with(&1, JobOptions::new().delay(moment))?;
    let (first, second) = (queue.claim_timeout(WATCHDOG)?.unwrap(), queue.claim_timeout(WATCHDOG)?.unwrap());
    assert!(matches!(first.ack(), Err(sledq::Error::LeaseLost)));
    assert_eq!(second.attempt(), 2);
    Ok(())
}

#[test]
fn a_killed_pipeline_of_channels_loses_nothing() {
    let kills = if std::env::var_os("SLEDQ_LONG").is_some() { 200 } else { 3 };
    for style in crate::pipeline::STYLES {
        let url = format!("{}&session_timeout=2", Server::shared().new_url());
        let repeats =
            crate::pipeline::kill_again_and_again(&url, style, kills, &mut fastrand::Rng::with_seed(1));
        println!("{style}: {kills} kills, {repeats} repeats");
    }
}
