//! Databases as their owners set them up: with publications, limits and shared roles, and now and then restored.

use std::thread;

use sledq::{Error, JobOptions, Store};

use crate::server::{FOR_TESTS, Server};
use crate::{Outcome, WATCHDOG, drain, wait_until};

#[test]
fn every_table_can_be_published() -> Outcome {
    let server = Server::shared();
    server.client().batch_execute("CREATE DATABASE published")?;
    let url = server.url().replace("/postgres?", "/published?");
    let mut client = postgres::Client::connect(&url, postgres::NoTls)?;
    client.batch_execute("CREATE PUBLICATION p FOR ALL TABLES")?;
    let store = Store::connect_postgres(&url)?;
    let (events, queue, batch) = (store.events(9), store.queue::<u32>("q")?, store.batch("b")?);
    queue.push_with(&1, JobOptions::new().group("g").in_batch(&batch))?;
    batch.seal().and(queue.claim()?.unwrap().ack())?;
    assert!(batch.wait(WATCHDOG)? && events.recv_timeout(WATCHDOG).is_ok());
    let tables = client.query("SELECT tablename FROM pg_publication_tables", &[])?;
    assert!(tables.len() > 20);
    for table in tables {
        client.batch_execute(&format!("BEGIN; DELETE FROM sledq.{}; ROLLBACK", table.get::<_, &str>(0)))?;
    }
    Ok(store.close()?)
}

#[test]
fn a_store_that_is_dropped_or_made_anew_is_gone_for_its_clients() -> Outcome {
    let server = Server::shared();
    let url = format!("{}&schema=dropped", server.url());
    let mail = Store::connect_postgres(&url)?.queue::<u32>("mail")?;
    let pool = mail.store().pool(1).serve(&mail, |job, _| panic!("it got job {job}")).start()?;
    wait_until(|| server.client().batch_execute("DROP SCHEMA dropped CASCADE").is_ok());
    assert!(matches!(mail.try_pop(), Err(Error::StoreGone { .. })));
    let billing = Store::connect_postgres(&url)?.queue::<u32>("billing")?;
    billing.push(&1)?;
    assert!(matches!(mail.try_pop(), Err(Error::StoreGone { .. })));
    assert!(matches!(pool.wait(), Err(Error::StoreGone { .. })));

    // A restored dump has the same id, in another table.
    let restore = "SET search_path = dropped; CREATE TABLE copy AS TABLE store; ALTER TABLE store RENAME TO old; ALTER TABLE copy RENAME TO store";
    wait_until(|| server.client().batch_execute(restore).is_ok());
    assert!(matches!(billing.try_pop(), Err(Error::StoreGone { .. })));
    Ok(())
}

#[test]
fn a_server_that_is_set_back_gives_no_queue_the_number_of_another() -> Outcome {
    let server = Server::shared();
    let store = Store::connect_postgres(&format!("{}&schema=set_back", server.url()))?;
    let mail = store.queue::<u32>("mail")?;
    let mut client = server.client();
    let number: i64 = client.query_one("DELETE FROM set_back.queues RETURNING id", &[])?.get(0);
    client.batch_execute("ALTER TABLE set_back.queues ALTER id RESTART")?;
    // No restore is done within the second.
    wait_until(|| {
        client
            .query_one("SELECT extract(epoch FROM now()) - 1704067200 > $1::bigint + 1", &[&number])
            .unwrap()
            .get(0)
    });
    store.queue::<u32>("billing")?.push(&1)?;
    assert!(matches!(mail.try_pop(), Err(Error::QueueDeleted)));
    Ok(())
}

#[test]
fn threads_share_the_connections_that_a_role_may_have() -> Outcome {
    let server = Server::shared();
    server
        .client()
        .batch_execute("CREATE ROLE few LOGIN CONNECTION LIMIT 4; CREATE SCHEMA few AUTHORIZATION few")?;
    let url = format!("{}&schema=few", server.url().replace("sledq@", "few@"));
    let store = Store::options().lock_wait(WATCHDOG / 20).connect_postgres(&url)?;
    let queue = store.queue::<u32>("q")?;
    thread::scope(|scope| {
        let threads =
            [(); 8].map(|()| scope.spawn(|| (0..100).try_for_each(|number| queue.push(&number).map(drop))));
        threads.into_iter().try_for_each(|thread| thread.join().unwrap())
    })?;
    store.compact().and(store.export(std::io::sink()))?;
    assert_eq!(drain(&queue).len(), 800);
    Ok(())
}

#[test]
fn the_schemas_owner_owns_the_tables_whoever_comes_first() -> Outcome {
    let server = Server::shared();
    server.client().batch_execute(
        "CREATE ROLE team; CREATE ROLE first LOGIN IN ROLE team; CREATE ROLE second LOGIN IN ROLE team; CREATE SCHEMA team AUTHORIZATION team",
    )?;
    let open = |role: &str| {
        Store::connect_postgres(&format!("{}&schema=team&user={role}", server.url()))?.queue::<u32>("q")
    };
    open("first")?.push(&1)?;
    assert_eq!(open("second")?.try_pop()?, Some(1));
    Ok(())
}

#[test]
fn a_call_outlasts_a_roles_statement_timeout_while_a_lock_is_held() -> Outcome {
    let server = Server::new(&FOR_TESTS);
    Store::connect_postgres(&server.url())?.close()?;
    let (mut holder, mut watcher) = (server.client(), server.client());
    holder.batch_execute("ALTER ROLE sledq SET statement_timeout = '500ms'")?;
    let queue = Store::connect_postgres(&server.url())?.queue::<u32>("q")?;
    let id = queue.push(&1)?;
    let claim = queue.claim()?.unwrap();
    holder.batch_execute("BEGIN; SELECT FROM sledq.jobs FOR UPDATE")?;
    let (ack, mut tries) = (thread::spawn(|| claim.ack()), std::collections::BTreeSet::<String>::new());
    wait_until(|| {
        let waiting = "SELECT query_start::text FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND query LIKE '%settle%'";
        tries.extend(watcher.query(waiting, &[]).unwrap().iter().map(|row| row.get(0)));
        tries.len() > 1 || ack.is_finished()
    });
    holder.batch_execute("COMMIT")?;
    ack.join().unwrap()?;
    assert!(queue.store().job(id)?.unwrap().state().is_finished());
    Ok(())
}
