//! The parallel map that resumes.

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::path::Path;
use std::sync::Barrier;

use serde::{Deserialize, Serialize};
use sledq::{Codec, Error, Map, Progress, Store};
use tempfile::tempdir;

use crate::support::*;

/// Maps each input to itself, and returns those that had to run.
#[track_caller]
fn run_for<I>(map: Map, inputs: impl IntoIterator<Item = I> + Clone) -> Vec<I>
where
    I: Serialize + serde::de::DeserializeOwned + Clone + PartialEq + Send,
{
    let ran = Mailbox::new();
    let results =
        map.run(inputs.clone(), |input| Ok::<_, Infallible>((ran.post(input.clone()), input.clone()).1));
    assert!(results.unwrap().map(Result::unwrap).eq(inputs));
    ran.take_all()
}

fn never_fails(path: &Path, inputs: impl IntoIterator<Item = u32> + Clone) -> Vec<u32> {
    sorted(run_for(Map::new(path), inputs))
}

#[test]
fn inputs_may_be_added_removed_repeated_and_reordered() -> Outcome {
    let dir = tempdir()?;
    assert_eq!(never_fails(dir.path(), [3, 1, 3, 2]), [1, 2, 3]);
    assert_eq!(never_fails(dir.path(), [4, 2, 2, 3]), [4]);
    assert_eq!((never_fails(dir.path(), []), never_fails(dir.path(), [1])), (vec![], vec![]));
    assert_eq!(run_for(Map::new(dir.path()).version(2), [1_u32]), [1]);
    Ok(())
}

#[test]
fn long_rows_come_back_in_order_however_they_were_finished() -> Outcome {
    let (dir, mut rng) = (tempdir()?, fastrand::Rng::with_seed(1));
    assert_eq!(
        run_for(Map::new(dir.path()).threads(8), (0..9000_u32).filter(|number| number % 1000 != 7)).len(),
        8991
    );
    assert_eq!(never_fails(dir.path(), (5000..9000).chain(0..5000)).len(), 9);
    let mut shuffled = Vec::from_iter(0..9000);
    rng.shuffle(&mut shuffled);
    assert_eq!(never_fails(dir.path(), shuffled), [0; 0]);
    Ok(())
}

#[test]
fn the_closure_borrows_and_runs_on_each_thread_while_inputs_are_read() -> Outcome {
    let (dir, all_there) = (tempdir()?, Barrier::new(4));
    let inputs = (0..4_u32).filter(|&number| number < 3 || (all_there.wait(), false).1);
    let results = Map::new(dir.path()).threads(3).run(inputs, |_| {
        all_there.wait();
        Ok::<_, Infallible>(())
    })?;
    assert_eq!(results.collect::<sledq::Result<Vec<()>>>()?.len(), 3);
    Ok(())
}

#[test]
fn an_error_or_a_panic_fails_only_its_input_which_the_next_call_tries_again() -> Outcome {
    let (dir, tries) = (tempdir()?, Mailbox::new());
    let picky = |number: &u32| match (tries.post(*number), number).1 {
        20 => Err("twenty is out"),
        30 => std::panic::resume_unwind(Box::new("thirty too")),
        _ => Ok(*number),
    };
    let error = sledq::map(dir.path(), [10, 20, 30, 40], picky).unwrap_err();
    assert!(
        error.to_string().starts_with("the input 20 at position 1 has failed: twenty is out; so did 30;"),
        "{error}"
    );
    assert_eq!(sorted(tries.take_all()), [10, 20, 30, 40]);

    let results = Vec::from_iter(Map::new(dir.path()).attempts(2).run([30, 40], picky)?);
    assert!(
        matches!(&results[..], [Err(Error::InputFailed { reason, .. }), Ok(40)] if reason.contains("thirty too"))
    );
    assert_eq!((tries.take_all(), never_fails(dir.path(), [10, 20, 30])), (vec![30, 30], vec![20, 30]));
    Ok(())
}

#[test]
fn a_hash_table_is_recognised_and_another_unstable_encoding_is_refused() -> Outcome {
    #[derive(Clone, Debug, PartialEq, Deserialize)]
    struct Shuffled(HashSet<u32>);
    impl Serialize for Shuffled {
        fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
            out.serialize_newtype_struct("Shuffled", &Vec::from_iter(&self.0))
        }
    }

    let (dir, set) = (tempdir()?, || HashSet::<u32>::from_iter(0..50));
    let table = |last| HashMap::<u32, _>::from_iter((0..last).map(|key| (key, set())));
    assert_eq!(run_for(Map::new(dir.path()), [table(50)]).len(), 1);
    assert_eq!(run_for(Map::new(dir.path()), [table(50), table(49)]), [table(49)]);
    let refusal = sledq::map(tempdir()?.path(), [Shuffled(set())], |_| Ok::<_, Infallible>(()));
    assert_fails!(refusal, Error::Invalid { reason, .. } if reason.contains("could not recognise"));
    Ok(())
}

#[test]
fn values_that_differ_only_in_their_order_or_their_nesting_are_two_inputs() -> Outcome {
    let lists =
        [vec![vec![1_u8, 2]], vec![vec![2, 1]], vec![vec![1], vec![2]], vec![vec![1, 2], vec![]], vec![]];
    assert_eq!(run_for(Map::new(tempdir()?.path()), lists).len(), 5);
    let values = ["1", "1.0", "\"1\"", "[1]", "-1", "null", "{\"a\":1}", "[\"a\",1]"]
        .map(|json| serde_json::from_str::<serde_json::Value>(json).unwrap());
    assert_eq!(run_for(Map::new(tempdir()?.path()).codec(Codec::Json), values).len(), 8);
    Ok(())
}

#[test]
fn the_key_of_an_input_stays_the_same_in_each_release() -> Outcome {
    #[derive(Clone, PartialEq, Serialize, Deserialize)]
    enum Input {
        Page { url: String, depth: i8, weights: HashMap<u64, Option<f32>> },
    }
    let dir = tempdir()?;
    run_for(
        Map::new(dir.path()),
        [Input::Page { url: "/".into(), depth: -1, weights: [(1, None), (300, Some(0.5))].into() }],
    );
    let export = export_of(&Store::open(dir.path())?);
    assert!(export.contains("6rTzHpbTIL91OTBfcOGOzg"), "{export}");
    Ok(())
}

#[test]
fn progress_counts_what_was_done_before() -> Outcome {
    let (dir, reports) = (tempdir()?, Mailbox::<Progress>::new());
    never_fails(dir.path(), 0..3);
    let map = Map::new(dir.path()).on_progress(|progress| reports.post(progress));
    let results = map.run(0..4_u32, |_| {
        wait_until(|| matches!(reports.next(), Progress { done: 3, total: 4, .. }));
        Ok::<_, Infallible>(3_u32)
    });
    assert_eq!(results?.collect::<sledq::Result<Vec<_>>>()?, [0, 1, 2, 3]);
    assert!(matches!(reports.take_all().last(), Some(Progress { done: 4, total: 4, .. })));
    Ok(())
}

#[test]
fn a_kill_costs_no_attempt_and_what_is_no_longer_named_does_not_run() -> Outcome {
    let program = Program::new(|path| {
        let all_read = Barrier::new(2);
        let inputs = (1..=6_u32).filter(|&number| number < 6 || (all_read.wait(), false).1);
        let hang_at_two = |&number: &u32| {
            if number == 2 {
                all_read.wait();
                report_and_hang(number)
            } else {
                Ok::<_, Infallible>(number)
            }
        };
        Ok(Map::new(path).threads(1).run(inputs, hang_at_two).map(drop)?)
    });
    let dir = tempdir()?;
    program.start(dir.path()).report();
    assert_eq!(never_fails(dir.path(), [4, 1]), [4]);
    assert_eq!(never_fails(dir.path(), 1..=5), [2, 3, 5]);
    Ok(())
}

#[test]
fn an_input_that_kills_its_process_is_set_aside_and_its_neighbour_is_not() -> Outcome {
    let program = Program::new(|path| {
        let runs = std::fs::read_to_string(path.with_extension("runs"))?.parse::<u32>()?;
        let both = Barrier::new(2);
        let results = Map::new(path).threads(2).run(1..=4_u32, |&number| {
            // In the first two runs, the innocent 1 is running too.
            match (number, runs) {
                (1, ..2) => loop {
                    both.wait();
                },
                (2, ..2) => report_and_hang((both.wait(), "killed").1),
                (2, _) => report_and_hang("killed"),
                _ => Ok::<_, Infallible>(number),
            }
        })?;
        report_and_hang(format!(
            "{:?}",
            Vec::from_iter(results.map(|result| result.map_err(|error| error.to_string())))
        ))
    });
    let dir = tempdir()?;
    let path = dir.path().join("state");
    let reports = Vec::from_iter((0..7).map(|run| {
        std::fs::write(path.with_extension("runs"), run.to_string()).unwrap();
        program.start(&path).report()
    }));
    assert_eq!((&reports[..5], &reports[5]), (&["killed"; 5].map(String::from)[..], &reports[6]));
    let last = &reports[6];
    assert!(
        last.starts_with("[Ok(1), Err(\"the input 2 at position 1 has failed: it is set aside")
            && last.ends_with("Ok(3), Ok(4)]"),
        "{last}"
    );

    Store::open(&path)?.queue::<u32>("map")?.retry_all(sledq::State::Failed, NO_TIME)?;
    assert_eq!(never_fails(&path, 1..=4), [2]);
    Ok(())
}

#[test]
#[cfg(unix)]
fn another_process_can_watch_and_cancel() -> Outcome {
    let dir = tempdir()?;
    let watched = sledq::map(dir.path(), [7_u32], |_| {
        let queue = Store::connect(dir.path())?.queue::<u32>("map")?;
        assert_eq!(listed(&queue, sledq::State::Running), [7]);
        queue.jobs(sledq::State::Running).cancel()
    });
    assert_fails!(watched, Error::InputFailed { reason, .. } if reason.contains("cancelled"));
    assert_eq!(never_fails(dir.path(), [7]), [7]);
    Ok(())
}

#[test]
fn a_foreign_queue_or_inputs_that_panic_end_the_call() -> Outcome {
    let dir = tempdir()?;
    let broken = (0..9_u32).inspect(|&number| {
        if number == 5 {
            std::panic::resume_unwind(Box::new(()))
        }
    });
    assert!(std::panic::catch_unwind(|| never_fails(dir.path(), broken)).is_err());
    never_fails(dir.path(), 0..9);

    let foreign = tempdir()?;
    Store::open(foreign.path())?.queue("map")?.push(&1_u32)?;
    assert_fails!(sledq::map(foreign.path(), [1_u32], |_| Ok::<_, Infallible>(())), Error::Invalid { .. });
    Ok(())
}

#[test]
fn an_input_whose_job_is_gone_runs_once_however_often_it_is_repeated() -> Outcome {
    let dir = tempfile::tempdir()?;
    never_fails(dir.path(), [7]);
    sledq::Store::open(dir.path())?.queue::<u32>("map")?.purge(sledq::State::Completed, NO_TIME)?;
    assert_eq!(
        sorted(never_fails(dir.path(), Vec::from_iter((100..200).chain([7; 9]))))
            .iter()
            .filter(|&&input| input == 7)
            .count(),
        1
    );
    Ok(())
}

#[cfg(unix)]
#[test]
fn an_input_that_cannot_be_stored_is_named_by_its_position() -> Outcome {
    let (dir, name) = (tempfile::tempdir()?, std::os::unix::ffi::OsStringExt::from_vec(vec![0xff]));
    let paths = [std::path::PathBuf::from("a"), <std::path::PathBuf as From<std::ffi::OsString>>::from(name)];
    let error = Map::new(dir.path()).run(paths, |_| Ok::<_, String>(())).unwrap_err();
    assert!(error.to_string().contains("in the input at position 1"), "{error}");
    Ok(())
}
