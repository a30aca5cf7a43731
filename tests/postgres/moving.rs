//! Carrying a store to a server and back, and forwarding to one.

use std::time::Duration;

use sledq::{Error, Store};

use crate::defaults::with_todays_defaults;
use crate::relay::Relay;
use crate::server::{FOR_TESTS, Server};
use crate::{Outcome, WATCHDOG, buffer_sample, fixture};

/// Sorted, since the order of groups and keys is the backend's own.
fn lines_of(store: &Store) -> Vec<String> {
    let mut text = Vec::new();
    store.export(&mut text).unwrap();
    let mut lines = Vec::from_iter(String::from_utf8(text).unwrap().lines().map(str::to_owned));
    lines.sort();
    lines
}

#[test]
fn the_released_exports_go_there_and_back_whole() -> Outcome {
    for name in ["format-1", "format-1-two-volumes", "format-2", "format-2-flows", "format-2-shared"] {
        let export = fixture(&format!("{name}.jsonl")).into_bytes();
        // Before any of their times, so that nothing expires or fires.
        let options = Store::options().clock(sledq::ManualClock::new(std::time::UNIX_EPOCH));
        let (local, remote, back) = (
            options.open_temporary()?,
            options.connect_postgres(&Server::shared().new_url())?,
            options.open_temporary()?,
        );
        assert_eq!(remote.import(&export[..])?, local.import(&export[..])?);
        assert_eq!(remote.verify()?, local.verify()?);
        let mut again = Vec::new();
        remote.export(&mut again)?;
        back.import(&again[..])?;
        let dir = tempfile::tempdir()?;
        remote.backup(dir.path())?;
        for copy in [back, options.open(dir.path())?] {
            let (expected, found) = (lines_of(&local), lines_of(&copy));
            assert_eq!(expected.iter().zip(&found).find(|(a, b)| a != b), None, "{name}");
            assert_eq!(expected.len(), found.len(), "{name}");
        }
        assert!(matches!(remote.import(&export[..]), Err(Error::Invalid { .. })));
    }
    Ok(())
}

#[test]
fn an_import_that_fails_leaves_nothing() -> Outcome {
    let export = fixture("format-1.jsonl").into_bytes();
    let store = Store::connect_postgres(&Server::shared().new_url())?;
    assert!(matches!(store.import(&export[..export.len() - 4]), Err(Error::Invalid { .. })));
    assert!(store.queue_names()?.is_empty());
    assert!(store.import(&export[..])? > 0);
    Ok(())
}

#[test]
fn a_machine_takes_work_while_the_server_is_away() -> Outcome {
    let mut server = Server::new(&FOR_TESTS);
    let outbox = Store::temporary()?.queue::<u32>("q")?;
    let central =
        Store::options().lock_wait(Duration::ZERO).connect_postgres(&server.url())?.queue::<u32>("q")?;
    server.crash();
    outbox.push_batch(&[1, 2])?;
    assert!(matches!(outbox.try_forward(&central), Err(Error::Unreachable { .. })));
    assert_eq!(outbox.len(), 2);
    std::thread::scope(|scope| {
        let forwarder = scope.spawn(|| outbox.forward(&central));
        outbox.push(&3)?;
        server.start();
        assert_eq!([(); 3].map(|()| central.pop_timeout(WATCHDOG).unwrap()), [1, 2, 3].map(Some));
        outbox.close();
        assert_eq!(forwarder.join().unwrap()?, 3);
        Ok(())
    })
}

#[test]
fn a_queue_is_not_forwarded_to_itself_under_another_address() -> Outcome {
    let (server, relay) = (Server::shared(), Relay::to(Server::shared(), 1));
    let [here, there] = [server.url(), relay.url()].map(|url| {
        Store::connect_postgres(&format!("{url}&schema=itself")).unwrap().queue::<u32>("q").unwrap()
    });
    assert!(matches!(here.try_forward(&there), Err(Error::Invalid { .. })));
    Ok(())
}

/// The fixture is a `pg_dump`, with the functions of that release. Never change it: add another.
#[test]
fn a_schema_of_format_1_opens_whole_and_goes_on() -> Outcome {
    let server = Server::shared();
    server.client().batch_execute(&fixture("postgres-1.sql"))?;
    let clock = sledq::ManualClock::new(std::time::UNIX_EPOCH);
    let options = Store::options().clock(clock.clone());
    let store = options.connect_postgres(&format!("{}&schema=released", server.url()))?;
    let mut export = Vec::new();
    store.export(&mut export)?;
    assert!(export == with_todays_defaults(&fixture("postgres-1.jsonl")).as_bytes());

    let (parts, merges) = (store.queue::<String>("parts")?, store.queue::<String>("merges")?);
    let claim = parts.try_claim()?.unwrap();
    clock.advance(Duration::from_secs(3600));
    claim.ack()?;
    assert_eq!((merges.try_pop()?.as_deref(), store.verify()?.batches), (Some("all"), 1));
    Ok(())
}

#[test]
fn a_schema_of_format_2_opens_whole_and_goes_on() -> Outcome {
    let (server, clock, mut export) = (Server::shared(), buffer_sample::clock(), Vec::new());
    server.client().batch_execute(&fixture("postgres-2.sql"))?;
    let store = Store::options()
        .clock(clock.clone())
        .connect_postgres(&format!("{}&schema=released_2", server.url()))?;
    store.export(&mut export)?;
    assert!(export == fixture("postgres-2.jsonl").as_bytes());
    Ok(buffer_sample::assert_it_goes_on(&store, &clock)?)
}

/// Writes a dump of the sample and its export to the path in `SLEDQ_FIXTURE`, with `.sql` and `.jsonl` added.
#[test]
#[ignore = "makes the fixture for a new schema version"]
fn write_fixture() -> Outcome {
    let (server, path) = (Server::shared(), std::env::var("SLEDQ_FIXTURE")?);
    let store = Store::options()
        .clock(buffer_sample::clock())
        .connect_postgres(&format!("{}&schema=released_2", server.url()))?;
    buffer_sample::fill(&store, |_| Ok(()))?;
    store.export(std::fs::File::create(format!("{path}.jsonl"))?)?;
    store.close()?;
    let mut dump = std::process::Command::new(crate::server::program("pg_dump"));
    let dump = String::from_utf8(
        dump.args(["--inserts", "--no-owner", "--schema=released_2", &server.url()]).output()?.stdout,
    )?;
    // Comments name the server's version, and a backslash begins a command of psql.
    let lines =
        Vec::from_iter(dump.lines().filter(|line| !line.starts_with("--") && !line.starts_with('\\')));
    Ok(std::fs::write(format!("{path}.sql"), lines.join("\n").replace("\n\n\n", "\n") + "\n")?)
}
