//! Pushes in a transaction of the caller's own, from SQL and with `prepare_push`.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use sledq::{
    Backoff, Codec, Error, Hold, JobId, JobOptions, PersistentQueue, Priority, QueueOptions, State, Store,
};
use sqlx::Connection;

use crate::server::{Server, program};
use crate::{Outcome, WATCHDOG, drain, refusal, wait_until};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Mail {
    to: String,
}

fn mail(to: &str) -> Mail {
    Mail { to: to.to_owned() }
}

/// A store, and a client whose search path has its schema.
fn open(schema: &str) -> (Store, postgres::Client) {
    let store = Store::connect_postgres(&format!("{}&schema={schema}", Server::shared().url())).unwrap();
    let mut client = Server::shared().client();
    client.batch_execute(&format!("SET search_path = {schema}")).unwrap();
    (store, client)
}

#[test]
fn a_rollback_leaves_nothing_and_a_commit_wakes_a_worker() -> Outcome {
    let (store, mut client) = open("commits");
    let queue = store.queue::<Mail>("mail")?;
    let text = "'); DROP TABLE jobs; -- \0 \\u0000 é";
    let push = queue.prepare_push_unique("'; --", &mail(text), JobOptions::new())?;
    let mut transaction = client.transaction()?;
    transaction.execute(push.sql(), &[&push.argument()])?;
    transaction.rollback()?;
    let found = store.verify()?;
    assert_eq!((found.jobs, found.keys, queue.stats()?.totals.pushed), (0, 0, 0));

    let mut listener = Server::shared().client();
    listener.batch_execute("LISTEN commits")?;
    let waiter = queue.clone();
    let waiter = std::thread::spawn(move || waiter.pop_timeout(WATCHDOG));
    wait_until(|| queue.num_waiting() == 1);
    let mut transaction = client.transaction()?;
    let mut run = || transaction.query_one(push.sql(), &[&push.argument()]).map(|row| row.get::<_, i64>(0));
    assert_eq!(run()?, run()?);
    transaction.commit()?;
    assert_eq!(waiter.join().unwrap()?, Some(mail(text)));
    // The worker would also have found it by looking, a second later.
    let mut notices = listener.notifications();
    assert!(postgres::fallible_iterator::FallibleIterator::any(
        &mut notices.timeout_iter(WATCHDOG),
        |notice| Ok(notice.payload().is_empty())
    )?);
    assert_eq!(queue.stats()?.totals.pushed, 1);
    Ok(())
}

#[test]
fn a_prepared_push_has_the_options_of_any_other() -> Outcome {
    let (store, mut client) = open("options");
    let (queue, hour) = (store.queue::<u32>("q")?, Duration::from_secs(3600));
    let options =
        JobOptions::new().priority(Priority::High).score(3).max_attempts(4).group("g").time_limit(hour);
    let options = options
        .backoff(Backoff::default())
        .run_at(std::time::SystemTime::now() + hour)
        .hold_key(Hold::Forever);
    queue.push_unique("theirs", &1, options.clone())?;
    let push = queue.prepare_push_unique("ours", &1, options)?;
    client.execute(push.sql(), &[&push.argument()])?;
    let alike = "SELECT DISTINCT to_jsonb(j) - '{id, created, updated, shape, bytes}'::text[], is_forever FROM jobs j JOIN keys ON job = id";
    assert_eq!((client.query(alike, &[])?.len(), queue.counts().scheduled), (1, 2));

    assert!(matches!(
        queue.prepare_push(&1, JobOptions::new().in_batch(&store.batch("b")?)),
        Err(Error::Invalid { .. })
    ));
    let local = Store::temporary()?.queue::<u32>("q")?;
    assert!(matches!(local.prepare_push(&1, JobOptions::new()), Err(Error::Unsupported { .. })));
    Ok(())
}

#[test]
fn sqlx_and_psql_push_too() -> Outcome {
    let (store, server) = (open("drivers").0, Server::shared());
    let queue = store.queue::<Mail>("mail")?;
    let push = queue.prepare_push(&mail("sqlx"), JobOptions::new())?;
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let mut connection = sqlx::PgConnection::connect(&server.url().replace("@/", "@localhost/")).await?;
        let mut transaction = connection.begin().await?;
        sqlx::query(sqlx::AssertSqlSafe(push.sql())).bind(push.argument()).execute(&mut *transaction).await?;
        transaction.commit().await
    })?;
    let script = r#"SELECT drivers.push('mail', '{"to": "psql"}', score => -1, "group" => 'g', key => 'k', max_attempts => 2);
        SELECT drivers.push('mail', '{"to": "later"}', delay => '1 hour')"#;
    assert!(
        Command::new(program("psql")).args(["-X", "-c", script, &server.url()]).output()?.status.success()
    );
    wait_until(|| queue.groups(9).unwrap().len() == 2);
    let first = queue.claim()?.unwrap();
    assert_eq!((&*first, first.group(), first.max_attempts()), (&mail("psql"), Some("g"), 2));
    assert_eq!((queue.key_holder("k")?, queue.pop()?), (Some(first.id()), Some(mail("sqlx"))));
    assert_eq!(queue.counts().scheduled, 1);
    Ok(())
}

#[test]
fn json_is_read_whatever_the_codec_and_is_kept_if_it_does_not_fit() -> Outcome {
    let (store, mut client) = open("codecs");
    for (name, codec) in [("bincode", Codec::Bincode), ("json", Codec::Json)] {
        let queue = store.queue_with::<Mail>(name, QueueOptions::new().codec(codec))?;
        let mut push = |json: &str| -> Result<JobId, Box<dyn std::error::Error>> {
            Ok(client
                .query_one("SELECT push($1, $2::text::jsonb)::text", &[&name, &json])?
                .get::<_, &str>(0)
                .parse()?)
        };
        let (misfit, _, _) = (push(r#"{"to": 7}"#)?, push(r#"{"to": "a"}"#)?, push(r#"{"to": "b"}"#)?);
        assert!(matches!(queue.pop(), Err(Error::Decode { .. })));
        let kept = store.job(misfit)?.unwrap();
        assert_eq!((kept.state(), kept.payload_bytes()), (State::Failed, &br#"{"to": 7}"#[..]));
        assert_eq!(queue.pop()?, Some(mail("a")));

        let (mut export, copy) = (Vec::new(), Store::temporary()?);
        store.export(&mut export).and_then(|()| copy.import(&export[..])).and_then(|_| copy.verify())?;
        assert_eq!(copy.queue(name)?.try_pop()?, Some(mail("b")));
        store.purge(misfit)?;
        store.migrate(name, QueueOptions::new().codec(codec), |old: Mail| old.to.len() as u32)?;
        assert_eq!(drain(&store.queue(name)?), [1]);
    }
    Ok(())
}

#[test]
fn a_transaction_that_stays_open_holds_nobody_up() -> Outcome {
    let (_, mut client) = open("patient");
    let url = format!("{}&schema=patient", Server::shared().url());
    let store = Store::options().lock_wait(Duration::ZERO).connect_postgres(&url)?;
    let (queue, doomed) = (store.sized_queue::<u32>("q", 100)?, store.queue::<u32>("doomed")?);
    queue.push_unique("taken", &1, JobOptions::new())?;
    let mut transaction =
        client.build_transaction().isolation_level(postgres::IsolationLevel::RepeatableRead).start()?;
    transaction.batch_execute(
        r#"SELECT push('q', '7', "group" => 'g', key => 'own'), push('q', '0', key => 'taken'), push('doomed', '0')"#,
    )?;

    queue.push_unique_batch([("a", &2), ("b", &3)], JobOptions::new().group("g"))?;
    queue.set_limits(sledq::Limits::new().min_interval(Duration::from_nanos(1)))?;
    store.pool(2).serve(&queue, |_, _| Ok(())).start()?.wait_until_finished()?;
    store.delete_queue(doomed.name()).and(store.compact())?;
    store.migrate("q", QueueOptions::new().version(1), |number: u32| number)?;
    assert_eq!(queue.stats()?.totals.completed, 3);

    transaction.commit()?;
    assert_eq!(queue.pop_timeout(WATCHDOG)?, Some(7));
    wait_until(|| client.query("SELECT FROM jobs", &[]).unwrap().len() == 3);
    Ok(store.verify().map(drop)?)
}

#[test]
fn a_role_can_have_the_push_and_nothing_else() -> Outcome {
    let (store, mut client) = open("granted");
    let (queue, closed): (_, PersistentQueue<u32>) =
        (store.sized_queue::<u32>("q", 1)?, store.queue("closed")?);
    closed.close();
    client.batch_execute("CREATE ROLE pusher; GRANT USAGE ON SCHEMA granted TO pusher; SET ROLE pusher")?;
    assert!(refusal(client.batch_execute("SELECT push('q', '1')")).contains("permission denied"));
    client.batch_execute(
        "RESET ROLE; GRANT EXECUTE ON FUNCTION push, push_prepared TO pusher; SET ROLE pusher",
    )?;
    // A table of its own must not stand in for the store's.
    client.batch_execute(
        "CREATE TEMP TABLE jobs (id bigint); CREATE TEMP TABLE queues (id bigint); SELECT push('q', '1'); DISCARD TEMP",
    )?;
    for (statement, reason) in [
        ("TABLE granted.bodies", "permission denied"),
        ("SELECT delete_queue(NULL, 'q')", "permission denied"),
        ("SELECT push('q', '2')", "'q' is full"),
        ("SELECT push('closed', '2')", "is closed"),
        ("SELECT push('typo', '2')", "no queue 'typo'"),
        ("SELECT push('q', NULL)", "is NULL"),
        ("SELECT push('q', '2', max_attempts => 0)", "max_attempts"),
        ("SELECT push('q', '2', \"group\" => repeat('g', 256))", "255 bytes"),
        ("SELECT push('q', '2', key => repeat('k', 9000))", "8 KiB"),
        (r#"SELECT push_prepared('{"queue": "q", "payload": "{"}')"#, "json"),
        (r#"SELECT push_prepared('{"queue": "q", "payload": "2", "time_limit": {}}')"#, "numeric"),
    ] {
        let said = refusal(client.batch_execute(statement));
        assert!(said.contains(reason), "{statement}: {said}");
    }
    assert_eq!(drain(&queue), [1]);
    Ok(())
}

#[test]
fn the_service_example_stores_a_row_and_its_job_together() -> Outcome {
    let server = Server::shared();
    server.client().batch_execute("CREATE DATABASE service")?;
    let url = server.url().replace("/postgres?", "/service?");
    let mut web = crate::built::built("examples/service")
        .args(["web", &url, "--port", "0"])
        .stdout(Stdio::piped())
        .spawn()?;
    let mut lines = BufReader::new(web.stdout.take().unwrap()).lines().map_while(Result::ok);
    let address = lines.find_map(|line| Some(line.strip_prefix("listening on ")?.to_owned())).unwrap();
    let agent = ureq::Agent::config_builder().proxy(None).build().new_agent();
    let order = |bound: u32| {
        let request = agent.post(format!("{address}/reports")).header("idempotency-key", bound.to_string());
        request.content_type("application/json").send(format!(r#"{{"primes_below": {bound}}}"#)).is_ok()
    };
    let mut client = postgres::Client::connect(&url, postgres::NoTls)?;
    client.batch_execute("ALTER TABLE orders ADD CHECK (primes_below <> 13)")?;
    let accepted = [10, 13, 10, 20].map(order);
    web.kill().and_then(|()| web.wait())?;
    assert_eq!(accepted, [true, false, true, true]);
    let pairs = client
        .query_one("SELECT count(*), count(job + id) FROM orders FULL JOIN sledq.jobs ON id = job", &[])?;
    assert_eq!((pairs.get(0), pairs.get(1)), (2_i64, 2_i64));
    Ok(())
}

#[test]
fn a_snapshot_that_shows_a_freed_key_or_a_deleted_queue_is_refused() -> Outcome {
    let (store, mut client) = open("snapshots");
    let (queue, _) = (store.queue::<u32>("q")?, store.queue::<u32>("doomed")?);
    for (push, key) in [("push('q', '2', key => 'a')", "a"), ("push('doomed', '2')", "b")] {
        let holder = queue.push_unique(key, &1, JobOptions::new())?.id();
        let mut transaction =
            client.build_transaction().isolation_level(postgres::IsolationLevel::RepeatableRead).start()?;
        let answer: String = transaction.query_one("SELECT push('q', '2', key => $1)::text", &[&key])?.get(0);
        assert_eq!((answer.parse()?, queue.pop()?), (holder, Some(1)));
        if key == "b" {
            store.delete_queue("doomed")?;
        }
        let error = transaction.batch_execute(&format!("SELECT {push}")).unwrap_err();
        assert_eq!(error.code(), Some(&postgres::error::SqlState::T_R_SERIALIZATION_FAILURE));
    }
    Ok(())
}

#[test]
fn a_push_that_waits_for_a_transactions_key_holds_nobody_up() -> Outcome {
    let (store, mut client) = open("keys");
    let (queue, batch) = (store.sized_queue::<u32>("q", 100)?, store.batch("b")?);
    let (mut transaction, mut watcher) = (client.transaction()?, Server::shared().client());
    transaction.batch_execute("SELECT push('q', '1', key => 'k')")?;
    let pid: i32 = transaction.query_one("SELECT pg_backend_pid()", &[])?.get(0);
    let (pusher, in_batch) = (queue.clone(), JobOptions::new().in_batch(&batch));
    let pusher = std::thread::spawn(move || pusher.push_unique("k", &2, in_batch));
    let blocked = "SELECT FROM pg_stat_activity WHERE $1 = ANY (pg_blocking_pids(pid))";
    wait_until(|| !watcher.query(blocked, &[&pid]).unwrap().is_empty());

    let (other, (done, is_done)) = (queue.clone(), std::sync::mpsc::channel());
    std::thread::spawn(move || done.send(other.push_unique("other", &3, JobOptions::new().in_batch(&batch))));
    // Less than the 10 s after which any wait for a lock ends.
    is_done.recv_timeout(Duration::from_secs(8))??;
    transaction.commit()?;
    assert!(!pusher.join().unwrap()?.is_new());
    assert_eq!(drain(&queue), [1, 3]);
    Ok(())
}

#[test]
fn the_first_job_with_a_group_takes_its_place_at_once() -> Outcome {
    let (store, mut client) = open("first_group");
    for (name, jobs) in [("one", 1), ("many", 2)] {
        let queue = store.queue::<u32>(name)?;
        queue.push_batch(&[1, 2, 3])?;
        client.execute(r#"SELECT push($1, '0', score => -1, "group" => 'g')"#, &[&name])?;
        assert_eq!(queue.pop_batch(jobs)?[0], 0);
    }
    Ok(())
}

#[test]
fn an_update_takes_effect_with_its_commit_and_holds_no_worker_up() -> Outcome {
    let (store, mut client) = open("updates");
    let queue = store.queue::<Mail>("mail")?;
    let replace =
        |to| format!(r#"SELECT push('mail', '{{"to": "{to}"}}', key => 'k', on_duplicate => 'replace')"#);
    client.batch_execute(&[replace("first"), replace("second")].join(";"))?;
    let mut transaction = client.transaction()?;
    transaction.batch_execute(&replace("rolled back"))?;
    transaction.rollback()?;

    let mut transaction = client.transaction()?;
    transaction.batch_execute(&replace("third"))?;
    let running = queue.claim_timeout(WATCHDOG)?.unwrap();
    transaction.commit()?;
    assert_eq!((&*running, queue.try_pop()?), (&mail("second"), None));
    running.ack()?;
    assert_eq!((queue.pop_timeout(WATCHDOG)?, queue.counts().unfinished()), (Some(mail("third")), 0));
    assert!(client.batch_execute("SELECT push('mail', '1', expire_after => '-1 s')").is_err());
    Ok(store.verify().map(drop)?)
}
