//! Upgrading a schema while it is in use, and clients of other releases.

use std::thread;

use sledq::{Error, Store};

use crate::server::Server;
use crate::{Outcome, drain, fixture, refusal, wait_until};

/// A push as a client of schema 1 makes it.
const OLD_PUSH: &str = "SELECT released.keep_answer(1, 1, nextval('released.serials'), to_jsonb(released.push_plain(
    released.begin_call('released', '{}', 'write', 1, 1, 1, NULL, NULL), 5, 2, 0, 0, '{0}', ARRAY['\"x\"'::bytea])))";

/// The URL of a database with the dump of schema 1, and a client there.
fn released(database: &str) -> (String, postgres::Client) {
    let server = Server::shared();
    server.client().batch_execute(&format!("CREATE DATABASE {database}")).unwrap();
    let url = server.url().replace("/postgres?", &format!("/{database}?"));
    let connect = || postgres::Client::connect(&url, postgres::NoTls).unwrap();
    connect().batch_execute(&fixture("postgres-1.sql")).unwrap();
    (format!("{url}&schema=released"), connect())
}

fn format_in(client: &mut postgres::Client) -> i32 {
    client.query_one("SELECT format FROM released.store", &[]).unwrap().get(0)
}

#[test]
fn a_running_client_of_schema_1_stops_and_all_that_it_pushed_is_there() -> Outcome {
    let (url, mut old) = released("under_load");
    let reader = Store::options().read_only(true).connect_postgres(&url)?;
    let count = |store: &Store| store.stats().unwrap().iter().map(|stats| stats.totals.pushed).sum::<u64>();
    let before = count(&reader);
    assert_eq!(format_in(&mut old), 1);
    let pusher = thread::spawn(move || {
        let pushed = std::iter::repeat_with(|| old.batch_execute(OLD_PUSH)).take_while(Result::is_ok).count();
        (pushed as u64, refusal(old.batch_execute(OLD_PUSH)))
    });
    wait_until(|| count(&reader) > before + 20 || pusher.is_finished());

    let store = Store::connect_postgres(&url)?;
    let (pushed, said) = pusher.join().unwrap();
    assert!(pushed > 20 && said.contains("upgrade this program"), "{pushed}: {said}");
    assert_eq!(count(&store), before + pushed);
    Ok(store.verify().map(drop)?)
}

#[test]
fn an_upgrade_is_whole_or_absent_and_leaves_what_a_new_schema_has() -> Outcome {
    let (url, mut client) = released("whole");
    // It fails at one of the last functions.
    client
        .batch_execute("CREATE FUNCTION released.push_prepared(text) RETURNS text LANGUAGE sql RETURN ''")?;
    assert!(matches!(Store::connect_postgres(&url), Err(Error::Server { .. })));
    client.batch_execute(&format!("{OLD_PUSH}; DROP FUNCTION released.push_prepared"))?;
    assert_eq!(format_in(&mut client), 1);

    Store::connect_postgres(&url).and(Store::connect_postgres(&url.replace("=released", "=new")))?;
    let mut parts_of = |schema: &str| {
        let parts = "SELECT replace(part, $1 || '.', '') FROM (
            SELECT format('%s %s %s %s %s', relname, relreplident, attname, format_type(atttypid, NULL), attnotnull)
            FROM pg_class JOIN pg_attribute ON attrelid = oid
            WHERE relnamespace = $1::regnamespace AND relkind <> 'i' AND attnum > 0 AND NOT attisdropped
            UNION ALL SELECT indexdef FROM pg_indexes WHERE schemaname = $1
            UNION ALL SELECT oid::regprocedure || md5(prosrc) FROM pg_proc WHERE pronamespace = $1::regnamespace AND proname <> 'begin_call'
        ) parts (part)";
        let rows = client.query_typed(parts, &[(&schema, postgres::types::Type::TEXT)]).unwrap();
        std::collections::BTreeSet::<String>::from_iter(rows.iter().map(|row| row.get(0)))
    };
    let (upgraded, new) = (parts_of("released"), parts_of("new"));
    assert!(new.len() > 300);
    assert_eq!(Vec::from_iter(upgraded.symmetric_difference(&new)), [""; 0]);
    Ok(())
}

#[test]
fn a_role_that_may_not_upgrade_is_told_what_to_run() -> Outcome {
    let (url, mut owner) = released("by_hand");
    owner.batch_execute(
        "CREATE ROLE worker LOGIN; GRANT USAGE ON SCHEMA released TO worker; GRANT SELECT ON released.store TO worker",
    )?;
    let url = format!("{url}&user=worker");
    let said = Store::connect_postgres(&url).unwrap_err().to_string();
    assert!(said.contains("sledq schema") && format_in(&mut owner) == 1, "{said}");

    for name in ["released", "released", "a'$install$\"; {tables}\\"] {
        let printed = crate::built::built("sledq").args(["schema", "--name", name]).output()?;
        let mut migration = owner.transaction()?;
        migration.batch_execute(std::str::from_utf8(&printed.stdout)?)?;
        let made = migration
            .query("SELECT FROM pg_tables WHERE (schemaname, tablename) = ($1, 'awaited')", &[&name])?;
        assert_eq!(
            (made.len(), migration.query_one("SELECT current_schema()::text", &[])?.get(0)),
            (1, "public")
        );
        migration.commit()?;
    }
    owner.batch_execute(
        "GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA released TO worker;
        GRANT USAGE, UPDATE ON ALL SEQUENCES IN SCHEMA released TO worker",
    )?;
    let queue = Store::connect_postgres(&url)?.queue::<u32>("new")?;
    queue.push(&1)?;
    assert_eq!(drain(&queue), [1]);
    Ok(())
}

#[test]
fn a_client_works_beside_the_next_release_and_stops_at_a_later_one() -> Outcome {
    let server = Server::shared();
    let (url, mut client) = (format!("{}&schema=neighbours", server.url()), server.client());
    let queue = Store::connect_postgres(&url)?.queue::<u32>("q")?;
    client.batch_execute("UPDATE neighbours.store SET format = format + 1, functions = functions + 1")?;
    queue.push(&1)?;
    Store::connect_postgres(&url)?.queue::<u32>("q")?.push(&2)?;
    let newer = "SELECT FROM neighbours.store WHERE functions > oldest_client";
    assert_eq!(client.query(newer, &[])?.len(), 1, "the older client has put its functions back");

    client.batch_execute("UPDATE neighbours.store SET oldest_client = functions")?;
    assert!(matches!(queue.try_pop(), Err(Error::NewerFormat { .. })));
    assert!(matches!(Store::connect_postgres(&url), Err(Error::NewerFormat { .. })));
    assert_eq!(client.query("SELECT FROM neighbours.jobs WHERE state = 'ready'", &[])?.len(), 2);
    Ok(())
}
