//! When attempts started, what events say, and the histograms, history and metrics.

use std::time::{Duration, UNIX_EPOCH};

use sledq::{Event, EventKind, JobOptions, Limits, ManualClock, Sample, Store};

use crate::support::*;

const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_secs(60);

fn at_a_full_hour() -> Fixture {
    let store = Fixture::new();
    store.clock.set(UNIX_EPOCH + 500_000 * HOUR);
    store
}

#[test]
fn a_job_keeps_when_its_last_attempt_started_and_events_tell_of_each() -> Outcome {
    let mut store = at_a_full_hour();
    let (queue, events, began) = (store.numbers(), store.events(16), store.clock.now());
    let id = queue.push(&1)?;
    assert_eq!(store.job(id)?.unwrap().started(), None);
    store.clock.advance(2 * SECOND);
    let claim = claim_now(&queue);
    store.clock.advance(3 * SECOND);
    assert_eq!(queue.stats()?.oldest_running, Some(3 * SECOND));
    assert!(
        store.job(id)?.unwrap().worker().unwrap().ends_with(&format!("(process {})", std::process::id()))
    );
    claim.retry_after(Duration::ZERO, "too slow")?;
    let claim = claim_now(&queue);
    store.clock.advance(SECOND);
    claim.ack()?;

    let told = std::iter::repeat_with(|| match events.recv_timeout(WATCHDOG).unwrap() {
        Event::Job(event) => {
            let time = event.at().duration_since(began).unwrap().as_secs();
            (
                event.kind(),
                time,
                event.attempt(),
                event.duration().map(|time| time.as_secs()),
                event.error().map(str::to_owned),
            )
        }
        other => panic!("{other:?}"),
    });
    let expected = [
        (EventKind::Pushed, 0, None, None, None),
        (EventKind::Claimed, 2, Some(1), Some(2), None),
        (EventKind::Retried, 5, Some(1), Some(3), Some("too slow".to_owned())),
        (EventKind::Claimed, 5, Some(2), Some(0), None),
        (EventKind::Completed, 6, Some(2), Some(1), None),
    ];
    assert_eq!(Vec::from_iter(told.take(5)), expected);
    store.reopen();
    let job = store.job(id)?.unwrap();
    assert_eq!((job.started(), job.worker()), (Some(began + 5 * SECOND), None));
    Ok(())
}

#[test]
fn histograms_add_up_across_restarts_and_are_metrics() -> Outcome {
    let mut store = Fixture::new();
    for millis in [1, 2, 3, 1024] {
        let queue = store.numbers();
        queue.push(&1)?;
        let claim = claim_now(&queue);
        store.clock.advance(Duration::from_millis(millis));
        claim.ack()?;
        if millis % 2 == 1 {
            store.reopen();
        }
    }
    let running = store.numbers().latency()?.running;
    assert_eq!((running.timing().count, running.timing().total), (4, Duration::from_millis(1030)));
    assert_eq!(
        [0.0, 0.5, 0.75, 1.0].map(|fraction| running.quantile(fraction).unwrap().as_millis()),
        [1, 2, 4, 1024]
    );
    let metrics = store.prometheus()?;
    for line in [
        r#"running_seconds_bucket{queue="numbers",le="0.004"} 3"#,
        r#"running_seconds_bucket{queue="numbers",le="+Inf"} 4"#,
        r#"running_seconds_sum{queue="numbers"} 1.03"#,
        r#"waiting_seconds_count{queue="numbers"} 4"#,
    ] {
        assert!(metrics.contains(&format!("\nsledq_{line}\n")), "{line} in {metrics}");
    }
    Ok(())
}

#[test]
fn the_history_has_each_active_minute_of_the_last_day_also_after_a_restart() -> Outcome {
    let mut store = at_a_full_hour();
    let began = store.clock.now();
    let summary = |samples: Vec<Sample>| {
        let minute = |sample: &Sample| sample.start().duration_since(began).unwrap().as_secs() / 60;
        Vec::from_iter(
            samples
                .iter()
                .map(|sample| (minute(sample), sample.pushed, sample.done, sample.failed, sample.backlog)),
        )
    };
    store.numbers().push_batch(&[1, 2, 3])?;
    store.reopen();
    store.numbers().pop()?;
    store.clock.advance(5 * MINUTE);
    claim_now(&store.numbers()).fail("no")?;
    store.queue::<u32>("other")?.push(&1)?;
    // A server's recent history outlives a reopen.
    let pushed = if Backend::chosen() == Backend::Postgres { 3 } else { 0 };
    assert_eq!(summary(store.recent_history()?), [(0, pushed, 1, 0, 2), (5, 1, 0, 1, 2)]);
    for _ in 0..2 {
        assert_eq!(summary(store.numbers().history(HOUR)?), [(0, 3, 1, 0, 2), (5, 0, 0, 1, 1)]);
        assert_eq!(summary(store.history(MINUTE)?), [(5, 1, 0, 1, 2)]);
        store.reopen();
    }
    assert_eq!(store.history(HOUR)?[1].waiting.mean(), Some(5 * MINUTE));
    store.clock.advance(24 * HOUR - MINUTE);
    assert_eq!(summary(store.history(Duration::MAX)?).len(), 1);
    store.verify().map(drop).map_err(Into::into)
}

#[test]
fn old_minutes_leave_the_store() -> Outcome {
    let (dir, clock) = (tempfile::tempdir()?, ManualClock::new(UNIX_EPOCH + HOUR));
    for _ in 0..3 {
        let store = Store::options().clock(clock.clone()).open(&dir)?;
        store.queue("q")?.push(&1)?;
        store.close()?;
        clock.advance(20 * HOUR);
    }
    // With the clock set back, a minute that was only hidden would show again.
    let store = Store::options().clock(ManualClock::new(UNIX_EPOCH + 22 * HOUR)).open(&dir)?;
    assert_eq!(Vec::from_iter(store.history(24 * HOUR)?.iter().map(Sample::start)), [UNIX_EPOCH + 21 * HOUR]);
    Ok(())
}

#[test]
fn groups_say_why_they_are_held_back() -> Outcome {
    let store = Fixture::new();
    let queue = store.numbers();
    queue.set_default_group_limits(Limits::new().min_interval(MINUTE))?;
    for group in ["busy", "busy", "next", "paused"] {
        queue.push_with(&1, JobOptions::new().group(group))?;
    }
    queue.pause_group("paused", store.clock.now() + HOUR)?;
    let _claim = claim_now(&queue);
    let groups = queue.groups(9)?.into_iter().filter(|group| !group.name.is_empty());
    let groups = Vec::from_iter(
        groups.map(|group| (group.paused_until().is_some(), group.running, group.throttled_for, group.name)),
    );
    assert_eq!(
        groups,
        [
            (true, 0, None, "paused".into()),
            (false, 1, Some(MINUTE), "busy".into()),
            (false, 0, None, "next".to_owned())
        ]
    );
    Ok(())
}
