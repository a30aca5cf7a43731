//! URLs, passwords, schemas and poolers.

use std::thread;

use sledq::{Error, Store};

use crate::server::Server;
use crate::{Outcome, WATCHDOG, drain};

#[test]
fn a_bad_url_is_refused_without_its_password() {
    for url in [
        "postgres://me:hunter2@x@127.0.0.1/db",
        "postgres://me:hunter2@127.0.0.1:port/db",
        "postgres://me:1/hunter2@127.0.0.1/db",
        "postgres://me:x/hunter2@127.0.0.1/db",
        "postgres://me:hunter2@127.0.0.1/db?sslmode=hunter2",
        "postgres://me@127.0.0.1/db?password=hunter2&schema=",
        "postgres://me:hunter2@127.0.0.1/db?connections=0",
        "postgres://me:hunter2@127.0.0.1/db?sslrootcert=/no/such/file",
        "postgres://127.0.0.1?password=x@127.0.0.1:hunter2",
        "postgres://me@127.0.0.1/db?password=x&hunter2=",
        "postgres://me:hunter2@127.0.0.1/db?require_auth=scram-sha-256",
        "postgres://me:hunter2@127.0.0.1/db?gssencmode=require",
        "postgres://me:hunter2@127.0.0.1/db?sslrootcert=system&sslmode=require",
        "postgres://me:hunter2@127.0.0.1/db?sslrootcert=system&sslmode=verify-ca",
        "host=127.0.0.1 password=hunter2",
    ] {
        let error = Store::connect_postgres(url).unwrap_err();
        assert!(
            matches!(error, Error::Invalid { .. }) && !format!("{error:?}").contains("hunter2"),
            "{url}: {error:?}"
        );
    }
    let (store, rest) = (Store::temporary().unwrap(), "me:hunter2@127.0.0.1/db");
    for start in
        ["postgres://", "Postgres://", "postgress://", "potsgres://", "postgres:/", "host=x password="]
    {
        let url = format!("{start}{rest}");
        for error in [Store::open(&url).err(), sledq::repair(&url, "unused").err(), store.backup(&url).err()]
        {
            assert!(
                matches!(error, Some(Error::Unsupported { .. })) && !format!("{error:?}").contains("hunter2"),
                "{error:?}"
            );
        }
    }
}

#[test]
fn a_role_with_only_a_schema_gets_in_and_its_password_is_never_shown() -> Outcome {
    let server = Server::shared();
    server
        .client()
        .batch_execute("CREATE ROLE app LOGIN PASSWORD 'hunter2?&'; CREATE SCHEMA app AUTHORIZATION app")?;
    let url = |password: &str, schema: &str| {
        format!("postgres://app:{password}@127.0.0.1:{}/postgres?schema={schema}", server.port)
    };
    let store = Store::connect_postgres(&url("hunter2?&", "app"))?;
    store.queue("q")?.push(&1)?;
    assert_eq!(
        store.path().to_str().unwrap(),
        format!("postgres://app@127.0.0.1:{}/postgres?schema=app", server.port)
    );
    assert!(!format!("{store:?}").contains("hunter"));
    for (refused, reason) in [
        (url("hunter3", "app"), "password authentication failed"),
        (url("hunter2?&", "other"), "permission denied"),
    ] {
        let error = Store::connect_postgres(&refused).unwrap_err();
        assert!(matches!(&error, Error::Server { reason: said, .. } if said.contains(reason)), "{error}");
        assert!(!format!("{error:?}").contains("hunter"));
    }
    Ok(())
}

#[test]
fn first_users_at_once_share_one_store_whatever_its_names_hold() -> Outcome {
    let url = format!("{}&schema=a%22b%3B%20%24%24'", Server::shared().url());
    let push = |number| Store::connect_postgres(&url)?.queue("a\0'b")?.push(&number);
    thread::scope(|scope| {
        [1_u32, 2, 3, 4]
            .map(|number| scope.spawn(move || push(number)))
            .map(|thread| thread.join().unwrap().unwrap())
    });
    let store = Store::connect_postgres(&url)?;
    let queue = store.queue::<u32>("a\0'b")?;
    let claim = queue.try_claim()?.unwrap();
    let id = claim.id();
    claim.fail("x\0'); --")?;
    assert_eq!((store.job(id)?.unwrap().last_error(), drain(&queue).len()), (Some("x\0'); --"), 3));
    Ok(())
}

#[test]
fn a_schema_that_is_missing_foreign_or_newer_is_left_alone() -> Outcome {
    let server = Server::shared();
    let url = |schema: &str| format!("{}&schema={schema}", server.url());
    Store::connect_postgres(&url("newer"))?.close()?;
    server.client().batch_execute(
        "UPDATE newer.store SET format = 9, functions = 9, oldest_client = 9; CREATE SCHEMA theirs; CREATE TABLE theirs.store (x text)",
    )?;
    assert!(matches!(Store::connect_postgres(&url("newer")), Err(Error::NewerFormat { found: 9, .. })));
    assert!(matches!(Store::connect_postgres(&url("theirs")), Err(Error::NotAStore { .. })));
    assert!(matches!(
        Store::options().create(false).connect_postgres(&url("none")),
        Err(Error::NotAStore { .. })
    ));
    Ok(())
}

#[test]
fn it_works_through_transaction_pooling() -> Outcome {
    let server = Server::shared();
    server.client().batch_execute("CREATE DATABASE strict")?;
    server
        .client()
        .batch_execute("ALTER DATABASE strict SET default_transaction_isolation = 'repeatable read'")?;
    let [(_refusing, refusing), (_ignoring, ignoring)] =
        ["", "ignore_startup_parameters = options"].map(|more| server.pooler(more));
    work_together([
        format!("{refusing}/postgres?schema=pooled"),
        format!("{refusing}/postgres?schema=pooled&pgbouncer=true"),
    ])?;
    work_together([format!("{ignoring}/strict"), server.url().replace("/postgres?", "/strict?")])
}

fn work_together(urls: [String; 2]) -> Outcome {
    let [there, here] = urls.map(|url| Store::connect_postgres(&url).unwrap());
    let (numbers, squares) = (there.queue::<u32>("numbers")?, there.queue::<u32>("squares")?);
    let pool = there
        .pool(4)
        .serve(&numbers, move |number, work| Ok(work.push(&squares, &(number * number)).map(drop)?))
        .start()?;
    let batch = here.batch("all")?;
    (0..50).try_for_each(|number| {
        here.queue::<u32>("numbers")?.push_with(&number, sledq::JobOptions::new().in_batch(&batch)).map(drop)
    })?;
    let squares = here.queue::<u32>("squares")?;
    let sum =
        (0..50).map(|_| squares.pop_timeout(WATCHDOG).map(Option::unwrap)).sum::<sledq::Result<u32>>()?;
    batch.seal()?;
    assert_eq!((sum, batch.wait(WATCHDOG)?, here.verify()?.queues), (40_425, true, 2));
    pool.shutdown()?;
    here.export(std::io::sink())?;
    Ok(here.close().and(there.close())?)
}
