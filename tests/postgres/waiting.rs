//! Callers that wait beside other processes, and work that waits beside much other work.

use std::thread;
use std::time::Duration;

use sledq::{Error, JobOptions, Limits, QueueOptions, Retention, Store};

use crate::server::Server;
use crate::{Outcome, WATCHDOG, drain, wait_until};

fn two_processes(schema: &str) -> [Store; 2] {
    [(); 2].map(|()| Store::connect_postgres(&format!("{}&schema={schema}", Server::shared().url())).unwrap())
}

fn rows_in(table: &str) -> usize {
    Server::shared().client().query(&format!("SELECT FROM {table}"), &[]).unwrap().len()
}

#[test]
fn a_batch_that_waits_for_room_is_not_overtaken_by_another_process() -> Outcome {
    let [here, there] = two_processes("room").map(|store| store.sized_queue::<u32>("q", 10).unwrap());
    there.push_batch(&[0; 10])?;
    let pusher = here.clone();
    let batch = thread::spawn(move || pusher.push_batch(&[1; 8]));
    wait_until(|| rows_in("room.line") == 1);
    there.pop_batch(7)?;
    assert!(matches!(there.try_push(&2), Err(Error::Full { .. })));
    there.pop_batch(2)?;
    batch.join().unwrap()?;
    there.try_push(&2)?;

    // One that gives up leaves the line.
    assert!(matches!(here.push_timeout(&3, Duration::from_millis(300)), Err(Error::Full { .. })));
    wait_until(|| rows_in("room.line") == 0);
    assert_eq!(drain(&there), [0, 1, 1, 1, 1, 1, 1, 1, 1, 2]);
    Ok(())
}

#[test]
fn commits_take_the_keys_of_several_queues_in_one_order() -> Outcome {
    let [store, _] = two_processes("ordered");
    let [a, b] = ["a", "b"].map(|name| store.queue::<u32>(name).unwrap());
    let mut client = Server::shared().client();
    let mut holder = client.transaction()?;
    holder.batch_execute("SET LOCAL lock_timeout = '500ms'; SELECT ordered.push('a', '1', key => 'k')")?;
    let mut commit = store.transaction();
    commit.push_unique(&b, "k", &2, JobOptions::new()).and(commit.push_unique(
        &a,
        "k",
        &2,
        JobOptions::new(),
    ))?;
    let commit = thread::spawn(|| commit.commit());
    wait_until(|| {
        rows_in("pg_stat_activity WHERE wait_event = 'transactionid' AND query LIKE '%ordered%commit_jobs%'")
            == 1
    });
    // Had the commit taken this key first, the two would now wait for each other.
    holder.batch_execute("SELECT ordered.push('b', '1', key => 'k')")?;
    holder.commit()?;
    assert!(commit.join().unwrap()?.iter().all(|pushed| !pushed.is_new()));
    Ok(())
}

#[test]
fn a_wait_for_a_job_gets_its_outcome_although_retention_is_faster() -> Outcome {
    let [here, there] = two_processes("awaiting");
    let queue = there.queue_with::<u32>("q", QueueOptions::new().keep_results(Retention::newest(0)))?;
    let id = queue.push(&1)?;
    assert!(here.wait_for_job(id, Duration::from_millis(1))?.is_none());
    queue.claim()?.unwrap().ack_with("done")?;
    assert!(there.job(id)?.is_none());
    // To the server, that is the same waiter looking again.
    assert_eq!(here.wait_for_job(id, WATCHDOG)?.unwrap().result::<String>()?.unwrap(), "done");
    assert!(matches!(there.wait_for_job(id, WATCHDOG), Err(Error::NoSuchJob { .. })));
    here.close().and(there.close())?;
    assert_eq!(rows_in("awaiting.awaited"), 0);
    Ok(())
}

#[test]
fn groups_that_must_wait_leave_the_line_until_they_can_go_on() -> Outcome {
    let [store, _] = two_processes("parked");
    let queue = store.queue::<u32>("q")?;
    queue.set_default_group_limits(Limits::new().max_running(1))?;
    (0..100).try_for_each(|job| {
        queue.push_with(&job, JobOptions::new().group((job % 50).to_string())).map(drop)
    })?;
    let mut claims = queue.claim_batch(100)?;
    assert_eq!((claims.len(), rows_in("parked.groups WHERE floor IS NOT NULL AND NOT is_parked")), (50, 0));
    claims.remove(7).ack()?;
    assert_eq!((queue.try_pop()?, queue.try_pop()?), (Some(57), None));
    Ok(())
}
