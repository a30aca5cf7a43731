//! `Store::migrate` converts each payload once, and changes nothing else.

use std::collections::HashSet;
use std::panic::{AssertUnwindSafe, catch_unwind};

use serde::{Deserialize, Serialize};
use sledq::{Codec, Error, Hold, JobOptions, QueueOptions, Schedule, State, Store};

use crate::support::*;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Old {
    dollars: u32,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct New {
    dollars: u32,
    #[serde(default)]
    cents: u32,
}

fn convert(Old { dollars }: Old) -> New {
    New { dollars, cents: 100 * dollars }
}

fn to(codec: Codec) -> QueueOptions {
    QueueOptions::new().codec(codec)
}

/// All that is known of each job, but for its payload.
fn records(store: &Store) -> Vec<String> {
    let describe = |job: sledq::Job| {
        format!(
            "{job:?} {} {:?} {:?} {:?}",
            job.cursor(),
            job.group(),
            job.updated(),
            job.result::<String>().unwrap()
        )
    };
    store.queue::<()>("q").unwrap().all_jobs().map(|job| describe(job.unwrap())).collect()
}

#[test]
fn every_job_and_schedule_is_converted_in_place_between_any_codecs() -> Outcome {
    let jobs = many(1500).max(600);
    for (from, target) in [Codec::Bincode, Codec::Json]
        .into_iter()
        .flat_map(|from| [(from, Codec::Bincode), (from, Codec::Json)])
    {
        let mut store = Fixture::new();
        let queue = store.queue_with("q", to(from))?;
        for dollars in 0..jobs {
            let options =
                JobOptions::new().score((dollars % 7).into()).group(["", "a"][dollars as usize % 2]);
            queue.push_unique(dollars.to_string(), &Old { dollars }, options.hold_key(Hold::Unfinished))?;
        }
        queue.schedule("daily", Schedule::every(DAY)?, &Old { dollars: 3 })?;
        claim_now(&queue).ack_with("a result")?;
        claim_now(&queue).fail("for good")?;
        claim_now(&queue).snooze(HOUR)?;
        let (running, before) = (claim_now(&queue), records(&store));

        assert_eq!(store.migrate("q", to(target), convert)?, u64::from(jobs));
        assert!(records(&store) == before);
        running.ack()?;
        assert_eq!(store.migrate("q", to(target), convert)?, 0, "{from} to {target}, again");
        store.reopen();
        store.clock.advance(DAY);

        let queue = store.queue_with::<New>("q", to(target))?;
        assert_eq!((store.verify()?.jobs, queue.settings()?.is_migrating()), (u64::from(jobs) + 1, false));
        for job in queue.all_jobs().map(Result::unwrap) {
            let New { dollars, cents } = job.payload()?;
            assert_eq!((cents, job.codec()), (100 * dollars, target));
        }
    }
    Ok(())
}

#[test]
fn an_interrupted_migration_goes_on_and_converts_nothing_twice() -> Outcome {
    for codec in [Codec::Bincode, Codec::Json] {
        let mut store = Fixture::new();
        store.queue_with("q", to(codec))?.push_batch(&Vec::from_iter(0..2000_u32))?;
        let double_until = |stop| {
            move |number: u32| {
                if number == stop { std::panic::resume_unwind(Box::new(())) } else { 2 * number }
            }
        };
        assert!(
            catch_unwind(AssertUnwindSafe(|| store.migrate(
                "q",
                to(Codec::Bincode).version(1),
                double_until(1200)
            )))
            .is_err()
        );
        store.reopen();
        // Each job can be read meanwhile, also in a copy.
        let copy = Store::temporary()?;
        copy.import(export_of(&store).as_bytes())?;
        for store in [&*store, &copy] {
            let queue = store.queue::<u32>("q")?;
            assert_eq!(listed(&queue, State::Ready)[1023..1025], [2046, 1024]);
            assert!(queue.settings()?.is_migrating());
            queue.push(&4000)?;
            assert_eq!(store.migrate("q", to(Codec::Bincode).version(1), double_until(u32::MAX))?, 976);
            assert_eq!(drain(&queue), Vec::from_iter((0..=2000).map(|number| 2 * number)));
        }
    }
    Ok(())
}

#[test]
fn numbered_migrations_run_once_however_often_the_program_starts() -> Outcome {
    let mut store = Fixture::new();
    store.numbers().push_batch(&[1, 2])?;
    let first = |store: &Store| store.migrate("numbers", to(Codec::Bincode).version(1), |n: u32| 10 * n);
    let second = |store: &Store| store.migrate("numbers", to(Codec::Json).version(2), |n: u32| n + 1);
    let odd = store.queue("numbers")?.push(&"odd".to_owned())?;
    assert_fails!(first(&store), Error::Decode { .. });
    assert_fails!(second(&store), error @ Error::Invalid { .. } if error.to_string().contains("version 1"));
    store.cancel(odd)?;
    for converted in [(0, 2), (0, 0)] {
        assert_eq!((first(&store)?, second(&store)?), converted);
        store.reopen();
    }
    assert_eq!((store.numbers().settings()?.version(), drain(&store.numbers())), (2, vec![11, 21]));
    Ok(())
}

#[test]
fn one_that_cannot_tell_old_from_new_needs_a_version() -> Outcome {
    #[derive(Serialize, Deserialize)]
    struct Cents {
        dollars: u32,
    }
    fn assert_refused(migrated: sledq::Result<u64>) {
        assert_fails!(migrated, Error::Invalid { reason, .. } if reason.contains("QueueOptions::version"));
    }
    for codec in [Codec::Bincode, Codec::Json] {
        let store = Fixture::new();
        let numbers = store.queue_with("numbers", to(codec))?;
        numbers.push_batch(&[0_u32, 5])?;
        assert_refused(store.migrate("numbers", to(Codec::Json), |dollars: u32| 100 * dollars));
        let settings = numbers.settings()?;
        assert_eq!((settings.codec(), settings.is_migrating()), (codec, false));
        for converted in [2, 0] {
            assert_eq!(
                store.migrate("numbers", to(codec).version(1), |dollars: u32| 100 * dollars)?,
                converted
            );
        }
        assert_eq!(drain(&numbers), [0, 500]);

        store.queue_with("twins", to(codec))?.schedule(
            "daily",
            Schedule::every(DAY)?,
            &Old { dollars: 5 },
        )?;
        assert_refused(store.migrate("twins", to(codec), |old: Old| Cents { dollars: 100 * old.dollars }));
        store.queue_with("lists", to(codec))?.push(&vec![1, 2])?;
        assert_refused(
            store.migrate("lists", to(codec), |list: Vec<i32>| Vec::from_iter(list.into_iter().rev())),
        );

        // What changes no value can be done any number of times.
        store.queue_with("sets", to(codec))?.push(&HashSet::<u32>::from_iter(0..50))?;
        assert_eq!(store.migrate("sets", to(Codec::Json), |same: HashSet<u32>| same)?, 1);
    }
    Ok(())
}

#[test]
fn what_an_old_program_pushed_after_an_interruption_is_converted() -> Outcome {
    for codec in [Codec::Bincode, Codec::Json] {
        let store = Fixture::new();
        let odd = store.queue_with("q", to(codec))?.push(&"odd".to_owned())?;
        assert_fails!(store.migrate("q", to(codec), convert), Error::Decode { .. });
        store.cancel(odd)?;
        store.queue("q")?.push(&Old { dollars: 1 })?;
        store.queue("q")?.push(&New { dollars: 2, cents: 7 })?;
        assert_eq!(store.migrate("q", to(codec), convert)?, 1);
        assert_eq!(
            drain(&store.queue::<New>("q")?),
            [New { dollars: 1, cents: 100 }, New { dollars: 2, cents: 7 }]
        );
    }
    Ok(())
}

#[test]
fn a_value_that_json_would_lose_stops_it() -> Outcome {
    let store = Fixture::new();
    let id = store.queue("q")?.push(&Some(f64::INFINITY))?;
    assert_fails!(store.migrate("q", to(Codec::Json), |same: Option<f64>| same), Error::Encode { .. });
    assert_eq!(store.stored(id).payload::<Option<f64>>()?, Some(f64::INFINITY));
    Ok(())
}

#[test]
#[cfg(feature = "untyped")]
fn an_empty_queue_still_knows_what_it_is_for() -> Outcome {
    let store = Fixture::new();
    let queue = store.queue_with("q", QueueOptions::new().keep_results(sledq::Retention::newest(0)))?;
    queue.push(&Old { dollars: 1 })?;
    claim_now(&queue).ack_with(&7)?;
    store.migrate("q", QueueOptions::new(), convert)?;
    assert!(store.payload_rules("q")?.text("garbage").is_err());
    assert!(store.payload_rules("q")?.text(r#"{"dollars":1}"#).is_ok());
    Ok(())
}

#[test]
fn jobs_that_move_meanwhile_are_converted_too() -> Outcome {
    let store = Fixture::new();
    let queue = store.numbers();
    queue.push_batch(&Vec::from_iter(1..=1000))?;
    let mut moves = [true, false].into_iter().cycle().take(600).map(Some).chain([None]);
    let converted = store.migrate("numbers", QueueOptions::new().version(1), |number: u32| {
        match moves.next() {
            Some(Some(true)) => claim_now(&queue).ack_with(&"done").unwrap(),
            Some(Some(false)) => claim_now(&queue).snooze(HOUR).unwrap(),
            Some(None) => assert_fails!(
                store.migrate("numbers", QueueOptions::new(), |same: u32| same),
                Error::Invalid { .. }
            ),
            None => {}
        }
        number + 1000
    })?;
    assert_eq!((converted, store.verify()?.jobs), (1000, 1000));
    assert_eq!(
        sorted(queue.all_jobs().map(|job| job.unwrap().payload::<u32>().unwrap())),
        Vec::from_iter(1001..=2000)
    );
    assert!(
        queue.jobs(State::Completed).all(|job| job.unwrap().result::<String>().unwrap().unwrap() == "done")
    );
    Ok(())
}

#[test]
fn a_job_of_another_type_stops_it_until_that_is_cancelled() -> Outcome {
    let store = Fixture::new();
    let odd = store.queue("q")?.push(&"odd".repeat(20_000))?;
    store.queue("q")?.push(&Old { dollars: 1 })?;
    assert_fails!(store.migrate("q", to(Codec::Json), convert), Error::Decode { id, .. } if id == odd);
    store.cancel(odd)?;
    assert_eq!(store.migrate("q", to(Codec::Json), convert)?, 1);
    assert!(store.stored(odd).payload::<String>()? == "odd".repeat(20_000));
    store.verify()?;
    Ok(())
}

#[test]
fn it_gives_old_jobs_a_shape_and_a_queue_the_codec_that_a_refusal_advised() -> Outcome {
    let store = Fixture::new();
    import_shapeless(&store, "q", "Bw==")?;
    let old_handle = store.queue("q")?;
    store.migrate("q", QueueOptions::new(), |same: Old| same)?;
    let json = serde_json::json!({ "dollars": 7 });
    assert_eq!(listed(&store.queue::<serde_json::Value>("q")?, State::Ready), std::slice::from_ref(&json));

    assert_fails!(store.queue("q")?.push(&json), error @ Error::Encode { .. } if error.to_string().contains("Store::migrate"));
    store.migrate("q", to(Codec::Json), |same: Old| same)?;
    store.queue_with("q", to(Codec::Json))?.push(&json)?;
    old_handle.push(&Old { dollars: 7 })?;
    assert_eq!(drain(&old_handle), [7, 7, 7].map(|dollars| Old { dollars }));

    assert_eq!(store.migrate("new", to(Codec::Json), convert)?, 0);
    assert_eq!(store.queue::<New>("new")?.settings()?.codec(), Codec::Json);
    Ok(())
}

#[test]
fn a_migration_that_is_killed_again_and_again_converts_each_job_once() -> Outcome {
    let open = |path: &std::path::Path| Store::options().tiny_checkpoints(16 << 10).open(path);
    let program = Program::new(|path| {
        let mut left = 700;
        open(path)?.migrate("q", to(Codec::Json).version(1), |number: u32| {
            left -= 1;
            if left == 0 { report_and_hang("converting") } else { number + 5000 }
        })?;
        report_and_hang("done")
    });
    let dir = tempfile::tempdir()?;
    let ids = open(dir.path())?.queue("q")?.push_batch(&Vec::from_iter(0..3000_u32))?;
    let kills = std::iter::repeat_with(|| program.start(dir.path()).report())
        .take(20)
        .take_while(|report| report != "done")
        .count();
    assert_eq!(kills, 5);
    let jobs = open(dir.path())?.queue::<u32>("q")?.all_jobs().map(Result::unwrap);
    assert!(jobs.map(|job| (job.id(), job.payload::<u32>().unwrap())).eq(ids.into_iter().zip(5000..)));
    Ok(())
}
