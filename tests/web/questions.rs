//! A change touches the jobs that its question counted, whatever happens before the answer.

use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use sledq::{JobOptions, ManualClock, PersistentQueue, QueueOptions, Store};

use crate::client::*;

type Outcome = sledq::Result<()>;

const SECOND: Duration = Duration::from_secs(1);

fn start() -> sledq::Result<(ManualClock, PersistentQueue<Value>, Client)> {
    let clock = ManualClock::new(SystemTime::now());
    let store = Store::options().clock(clock.clone()).open_temporary()?;
    Ok((clock, json_queue(&store, "q"), Client::new(&store)))
}

fn push(queue: &PersistentQueue<Value>, jobs: usize) -> Outcome {
    queue.push_batch(&vec![json!("a"); jobs]).map(drop)
}

#[test]
fn a_purge_spares_jobs_that_grow_old_enough_while_it_asks() -> Outcome {
    let (clock, queue, client) = start()?;
    push(&queue, 5)?;
    clock.advance(5 * SECOND);
    push(&queue, 20)?;
    clock.advance(3596 * SECOND);
    let question = client.post("do=purge&queue=q&all=1&older_than=1h");
    assert_eq!(question.texts("h1"), ["Purge 5 jobs?"]);
    clock.advance(10 * SECOND);
    client.post(&question.form());
    assert_eq!(queue.len(), 20);
    Ok(())
}

#[test]
fn a_purge_spares_a_selected_job_that_was_running_or_has_been_retried() -> Outcome {
    let (clock, queue, client) = start()?;
    push(&queue, 3)?;
    let running = queue.try_claim()?.unwrap();
    queue.claim_batch(2)?.into_iter().try_for_each(|claim| claim.fail("no"))?;
    let question = client.post("do=purge&queue=q&id=1&id=2&id=3");
    assert_eq!(question.texts("h1"), ["Purge 2 jobs?"]);
    clock.advance(SECOND);
    running.ack()?;
    queue.store().retry("2".parse()?)?;
    client.post(&question.form());
    assert_eq!((queue.counts().completed, queue.counts().ready, queue.counts().failed), (1, 1, 0));
    Ok(())
}

#[test]
fn a_purge_of_ready_jobs_is_refused_once_overdue_ones_have_joined_them() -> Outcome {
    let (clock, queue, client) = start()?;
    push(&queue, 2)?;
    (0..5).try_for_each(|_| queue.push_with(&json!("b"), JobOptions::new().delay(SECOND)).map(drop))?;
    clock.advance(2 * SECOND);
    let question = client.post("do=purge&queue=q&all=1&state=ready");
    assert_eq!(question.texts("h1"), ["Purge 2 jobs?"]);
    let _running = queue.try_claim()?;
    assert_eq!((client.post(&question.form()).status, queue.counts().ready), (409, 6));
    Ok(())
}

#[test]
fn a_cancel_reaches_the_jobs_that_it_counted_although_they_are_retrying() -> Outcome {
    for scope in ["all=1", "all=1&state=scheduled", "all=1&error=busy", "state=scheduled&id=1&id=200"] {
        let (clock, queue, client) = start()?;
        let attempt = |jobs| {
            queue.claim_batch(jobs)?.into_iter().try_for_each(|claim| claim.retry_after(SECOND, "busy"))
        };
        push(&queue, 200)?;
        attempt(200)?;
        let (question, counted) =
            (client.post(&format!("do=cancel&queue=q&{scope}")), if scope.contains("id") { 2 } else { 200 });
        assert_eq!(question.texts("h1"), [format!("Cancel {counted} jobs?")]);
        clock.advance(10 * SECOND);
        push(&queue, 1)?;
        attempt(150)?;
        client.post(&question.form());
        assert_eq!(
            (queue.counts().cancelled, queue.counts().unfinished()),
            (counted, 201 - counted),
            "{scope}"
        );
    }
    Ok(())
}

#[test]
fn a_question_about_several_states_splits_its_count() -> Outcome {
    let (_clock, queue, client) = start()?;
    push(&queue, 1200)?;
    queue.claim_batch(3)?.into_iter().try_for_each(|claim| claim.fail("no"))?;
    queue.push_with(&json!("a"), JobOptions::new().delay(SECOND))?;
    for scope in ["all=1", "all=1&payload=a"] {
        let mut question = client.post(&format!("do=purge&queue=q&{scope}"));
        while let Some(next) = question.attributes("#continue", "href").pop() {
            question = client.get(&next);
        }
        assert_eq!(question.texts("#by-state li"), ["1,197 ready", "1 scheduled", "3 failed"]);
        assert!(question.text.contains("1,198 jobs among them have not finished"));
    }
    assert_eq!(client.post("do=purge&queue=q&id=1&id=4").texts("#by-state li"), ["1 ready", "1 failed"]);
    Ok(())
}

#[test]
fn a_purge_makes_an_input_of_run_new_again_unless_it_had_completed() -> Outcome {
    for form in ["all=1", "id=1&id=2"] {
        let (_clock, queue, client) = start()?;
        queue.store().untyped_queue_with("q", QueueOptions::new().description("sledq run -- true"))?;
        for input in ["done", "left"] {
            queue.push_unique(input, &json!(input), JobOptions::new().hold_key(sledq::Hold::Forever))?;
        }
        queue.try_claim()?.unwrap().ack()?;
        client.post(&client.post(&format!("do=purge&queue=q&{form}")).form());
        assert_eq!(
            (queue.key_holder("done")?.is_some(), queue.key_holder("left")?, queue.all_jobs().count()),
            (true, None, 0)
        );
    }
    Ok(())
}
