//! What a program needs to test itself.

use sledq::{
    Backoff, Codec, Error, Failure, JobOptions, Limits, PersistentQueue, QueueOptions, Retention, Store,
    TestWork, Work,
};

use crate::support::*;

fn split(number: u32, work: &mut Work, halves: &PersistentQueue<u32>) -> Result<(), Failure> {
    work.report_progress(1, 2)?;
    if work.should_stop() {
        return Err(Failure::snooze(MINUTE));
    } else if work.attempt() > 2 {
        return Err(Failure::permanent(format!("{} gave up", work.group().unwrap_or("nobody"))));
    }
    work.push(halves, &(number / 2))?;
    work.push_unique(halves, "rest", &(number % 2), JobOptions::new().delay(HOUR))?;
    Ok(work.set_result(&("split", work.id()))?)
}

#[test]
fn a_handler_runs_without_a_pool_and_stores_nothing() -> Outcome {
    let (store, mut work) = (Store::temporary()?, TestWork::new().with_id("9".parse()?));
    let halves = store.queue("halves")?;
    split(7, &mut work, &halves).unwrap();
    assert_eq!(work.result()?, Some(("split".to_owned(), 9)));
    assert_eq!(work.progress().map(|progress| progress.done), Some(1));
    let [half, rest] = work.follow_ups(&halves)?.try_into().unwrap();
    assert_eq!((half.payload(), half.key()), (&3, None));
    assert_eq!(
        (rest.payload(), rest.key(), rest.options()),
        (&1, Some("rest"), &JobOptions::new().delay(HOUR))
    );
    assert!(halves.is_empty() && work.follow_ups(&store.queue::<u32>("other")?)?.is_empty());
    assert_fails!(work.push(&Store::temporary()?.queue("halves")?, &1), Error::Invalid { .. });
    Ok(())
}

#[test]
fn each_way_to_fail_can_be_staged_and_told_apart() -> Outcome {
    let halves = Store::temporary()?.queue("halves")?;
    let fail = |mut work: TestWork| {
        split(7, &mut work, &halves).map_err(|failure| {
            (failure.is_permanent(), failure.is_snooze(), failure.delay(), failure.to_string())
        })
    };
    assert_eq!(
        fail(TestWork::new().with_attempt(3).with_group("acme")),
        Err((true, false, None, "acme gave up".into()))
    );
    for work in [TestWork::new().timed_out(), TestWork::new().shutting_down()] {
        assert_eq!(fail(work), Err((false, true, Some(MINUTE), String::new())));
    }
    assert_eq!(fail(TestWork::new().cancelled()), Err((false, false, None, Error::LeaseLost.to_string())));
    Ok(())
}

#[test]
fn a_temporary_store_goes_with_its_last_handle() -> Outcome {
    let queue = Store::temporary()?.queue::<u32>("q")?;
    let path = queue.store().path().to_owned();
    queue.push(&1)?;
    assert!(path.join("sledq.manifest").exists());
    drop(queue);
    assert!(!path.exists());
    Ok(())
}

#[test]
fn a_temporary_store_of_a_killed_process_goes_when_the_next_process_makes_one() -> Outcome {
    let program = Program::new(|_| {
        let store = Store::temporary()?;
        report_and_hang(store.path().display())
    });
    let start = || {
        let mut process = program.start("unused".as_ref());
        let path = std::path::PathBuf::from(process.report());
        (process, path)
    };
    let ((killed, left), (living, kept)) = (start(), start());
    assert!(left.exists());
    killed.kill();
    let _next = start();
    assert!(!left.exists() && kept.exists());
    living.kill();
    Ok(())
}

#[test]
fn settings_and_limits_read_back_as_they_were_stored() -> Outcome {
    let mut store = Fixture::new();
    let (backoff, retention) = (Backoff::fixed(SECOND), Retention::newest(5).max_age(DAY).max_bytes(99));
    let queue = store.queue_with::<u32>(
        "numbers",
        QueueOptions::new()
            .codec(Codec::Json)
            .lease(HOUR)
            .max_attempts(3)
            .backoff(backoff)
            .keep_failed(retention),
    )?;
    queue.set_limits(Limits::new().max_running(4).rate(2, SECOND))?;
    queue.set_default_group_limits(Limits::new().max_running(2))?;
    queue.set_group_limits("a", Limits::new().max_running(1)).and(queue.pause_group("a", start() + HOUR))?;
    store.reopen();

    let (queue, settings) = (store.numbers(), store.numbers().settings()?);
    assert_eq!(
        (settings.codec(), settings.lease(), settings.max_attempts(), settings.backoff()),
        (Codec::Json, HOUR, 3, backoff)
    );
    let kept = settings.keep_failed();
    assert_eq!(
        (kept.get_max_count(), kept.get_max_age(), kept.get_max_bytes()),
        (Some(5), Some(DAY), Some(99))
    );
    assert_eq!(
        (settings.keep_completed(), settings.keep_results()),
        (Retention::newest(1000), Retention::all())
    );
    assert_eq!(
        (settings.limits().get_max_running(), settings.limits().get_min_interval()),
        (Some(4), Some(SECOND / 2))
    );
    assert_eq!(settings.default_group_limits(), Limits::new().max_running(2));
    assert_eq!(
        (queue.group_limits("a")?, queue.group_limits("b")?),
        (Limits::new().max_running(1), Limits::new())
    );
    assert_eq!(queue.group_paused_until("a")?, Some(start() + HOUR));
    store.clock.advance(HOUR);
    assert_eq!(queue.group_paused_until("a")?, None);
    Ok(())
}

#[test]
#[cfg(feature = "async")]
fn an_async_handler_is_tested_the_same_way() -> Outcome {
    let next = Store::temporary()?.queue::<u32>("next")?;
    let mut work = TestWork::new()
        .with_queue("feeds")
        .with_attempt(2)
        .with_max_attempts(5)
        .with_step("old", &1_u32)?
        .cancelled();
    let handled = work.run_async(async |work| {
        assert_eq!((work.queue(), work.attempts_left(), work.is_cancelled().await), ("feeds", 3, true));
        let sum = work.step("old", async { Ok::<_, Failure>(9_u32) }).await?
            + work.step("new", async { Ok::<_, Failure>(2_u32) }).await?;
        work.push(&next, &sum)?;
        Ok::<_, Failure>(work.repeat_with(HOUR, &sum)?)
    });
    futures_executor::block_on(handled).unwrap();
    assert_eq!(
        (work.repeat_delay(), work.repeat_payload()?, work.step_result("new")?),
        (Some(HOUR), Some(3_u32), Some(2_u32))
    );
    assert_eq!((work.follow_ups(&next)?[0].payload(), next.len()), (&3, 0));
    Ok(())
}
