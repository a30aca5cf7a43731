//! Spans, events and warnings. They have a process of their own, since a subscriber and a handler are global.

#![cfg(feature = "tracing")]

use std::io::{self, Write};
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use sledq::{Backoff, Failure, JobOptions, ManualClock, Store};

static LOG: Mutex<String> = Mutex::new(String::new());

struct Log;

impl Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        *LOG.lock() += &String::from_utf8_lossy(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[track_caller]
fn assert_logged(lines: &[&str]) {
    let log = std::mem::take(&mut *LOG.lock());
    lines.iter().for_each(|line| assert!(log.contains(line), "no {line:?} in\n{log}"));
}

#[test]
fn attempts_failures_lost_leases_and_warnings_are_logged() -> Result<(), Box<dyn std::error::Error>> {
    tracing_subscriber::fmt().with_writer(|| Log).without_time().init();
    let (dir, clock) = (tempfile::tempdir()?, ManualClock::new(SystemTime::now()));
    let store = Store::options().clock(clock.clone()).control_socket(cfg!(unix)).open(&dir)?;
    let mail = store.queue_with::<u32>("mail", sledq::QueueOptions::new().lease(Duration::from_secs(300)))?;
    mail.push_with(&1, JobOptions::new().max_attempts(2).backoff(Backoff::fixed(Duration::ZERO)))?;
    let handler = |_, _: &mut sledq::Work| {
        tracing::info!("sending");
        Err(Failure::retry("refused"))
    };
    store.pool(1).serve(&mail, handler).start()?.wait_until_finished()?;
    assert_logged(&[
        "INFO sledq: opened the store",
        r#"INFO attempt{queue="mail" id=1 attempt=1}: logging: sending"#,
        r#"WARN attempt{queue="mail" id=1 attempt=1}: sledq: an attempt failed queue="mail" id=1 attempt=1 seconds=0.0 error="refused""#,
        r#"ERROR attempt{queue="mail" id=1 attempt=2}: sledq: a job failed for good"#,
    ]);

    mail.push(&2)?;
    let late = mail.claim()?;
    clock.advance(Duration::from_secs(301));
    mail.claim()?.unwrap().release()?;
    drop(late);
    assert_logged(&[r#"WARN sledq: a lease was lost queue="mail" id=2 attempt=1 seconds=301.0"#]);

    #[cfg(all(feature = "async", unix))]
    {
        let client = Store::connect(&dir)?;
        let pool = client
            .async_pool(1)
            .serve(&client.queue::<u32>("mail")?, |_, _| async { Err(Failure::permanent("elsewhere")) });
        futures_executor::block_on(pool.start()?.run_until_finished())?;
        assert_logged(&[
            r#"WARN attempt{queue="mail" id=2 attempt=2}: sledq: an attempt failed id=2 error="elsewhere""#,
        ]);
    }

    let skip_a_message = || -> sledq::Result<()> {
        store.queue::<String>("inbox")?.push(&"text".to_owned())?;
        store.channel::<(u8, u8)>("inbox").map(|(_, receiver)| assert!(receiver.try_recv().is_err()))
    };
    skip_a_message()?;
    assert_logged(&["WARN sledq: a channel skipped a message"]);
    sledq::on_warning(|warning| *LOG.lock() += &format!("handled: {warning}"));
    skip_a_message()?;
    assert_logged(&["handled: a channel skipped a message"]);
    Ok(())
}
