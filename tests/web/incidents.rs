//! What the pages say while something is wrong is true, and leads to what mends it.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use sledq::{JobOptions, Limits, ManualClock, PersistentQueue, QueueOptions, Schedule, State, Store};

use crate::client::*;

type Outcome = sledq::Result<()>;

const HOUR: Duration = Duration::from_secs(3600);

fn start() -> sledq::Result<(Store, PersistentQueue<Value>, Client)> {
    let store = Store::temporary()?;
    Ok((store.clone(), json_queue(&store, "q"), Client::new(&store)))
}

fn fail_one(queue: &PersistentQueue<Value>, options: JobOptions, error: &str) -> Outcome {
    queue.push_with(&json!(1), options)?;
    queue.try_claim()?.unwrap().fail(error)
}

fn notice(page: &Answer) -> String {
    page.texts("#notice").concat()
}

#[test]
fn a_queue_without_a_worker_comes_before_failed_jobs_and_all_troubles_are_reached() -> Outcome {
    let clock = ManualClock::new(SystemTime::now());
    let store = Store::options().clock(clock.clone()).open_temporary()?;
    (0..7).try_for_each(|number| {
        fail_one(&json_queue(&store, &format!("a{number}")), JobOptions::new(), "no")
    })?;
    for name in ["older", "newer"] {
        json_queue(&store, name).push(&json!(1))?;
        clock.advance(HOUR);
    }
    let client = Client::new(&store);
    let overview = client.get("overview");
    let first = &overview.texts(".troubles .plain")[..2];
    assert!(
        first[0].starts_with("older: no worker") && first[1].starts_with("newer: no worker"),
        "{first:?}"
    );
    assert_eq!(
        client.get(&overview.attributes(".troubles .muted a", "href")[0]).texts(".troubles li").len(),
        9
    );
    Ok(())
}

#[test]
fn the_count_of_an_error_is_what_its_retry_moves() -> Outcome {
    let (_store, queue, client) = start()?;
    let errors = ["E404", "E500", "50%\rfailed \r\n", ""];
    queue.push_batch(&vec![json!(1); 1204])?;
    queue
        .claim_batch(1204)?
        .into_iter()
        .zip(errors.iter().cycle())
        .try_for_each(|(claim, error)| claim.fail(error))?;
    let first = client.get("errors?queue=q");
    assert_eq!(first.texts("#errors tbody .num:first-child"), ["at least 250"; 4]);
    let all = client.get(&first.attributes("#continue", "href")[0]);
    assert_eq!(all.texts("#errors tbody .num:first-child"), ["301"; 4]);
    for row in 1..=4 {
        let mut question = client.post(&all.filled_in(&format!("#errors tr:nth-child({row}) form"), &[]));
        while let Some(next) = question.attributes("#continue", "href").pop() {
            question = client.get(&next);
        }
        assert_eq!(question.texts("h1, main button"), ["Retry 301 jobs?", "Retry 301 jobs"]);
        assert_eq!(notice(&client.post(&question.form())), "Retried 301 jobs in the queue “q”.");
    }
    Ok(())
}

#[test]
fn a_batch_lists_a_failure_that_lies_deep_in_it_and_in_another_queue() -> Outcome {
    let (store, queue, client) = start()?;
    let member = JobOptions::new().in_batch(&store.batch("b")?);
    push_many(&queue, 1500, &member)?;
    fail_one(&json_queue(&store, "other"), member, "no")?;
    let first = client.get("batch?batch=b&state=failed");
    assert_eq!(client.get(&first.attributes("#continue", "href")[0]).texts("#jobs .name"), ["other"]);
    Ok(())
}

#[test]
fn a_batch_says_why_it_stands_still_and_its_button_moves_it() -> Outcome {
    let (store, queue, client) = start()?;
    let batch = store.batch("b")?;
    queue.push_with(&json!(1), JobOptions::new().in_batch(&batch))?;
    queue.pause()?;
    let act = |cause: &str| {
        let page = client.get("batch?batch=b");
        assert_eq!(page.texts(".standstill p"), [cause]);
        let next = client.post(&page.filled_in(".standstill form", &[]));
        assert!(next.texts("h1")[0].starts_with("b "), "it leads back to the batch");
        notice(&next)
    };
    assert_eq!(act("queue \"q\" is paused."), "Resumed the queue “q”.");
    queue.try_claim()?.unwrap().ack()?;
    assert_eq!(act("batch \"b\" has no unfinished job, and is not sealed."), "Sealed the batch “b”.");
    assert_eq!(client.get("batch?batch=b").texts(".standstill, #released").len(), 1);
    Ok(())
}

#[test]
fn questions_and_notices_about_a_failed_batch_are_true() -> Outcome {
    let (store, queue, client) = start()?;
    let batch = store.batch("b")?;
    fail_one(&queue, JobOptions::new().in_batch(&batch), "no")?;
    let step = queue.push_with(&json!(2), JobOptions::new().after_batch(&batch))?;
    batch.seal()?;
    assert_eq!(
        notice(&client.post(&format!("do=retry&id={step}"))),
        "Retried 0 jobs in the queue “q”. It stays cancelled: batch \"b\" has ended with 1 job failed or cancelled."
    );
    let all = client.post(&client.post("do=retry&queue=q&state=cancelled&all=1").form());
    assert!(notice(&all).starts_with("Retried 0 jobs"), "{}", notice(&all));
    assert!(
        client.post("do=delete_batch&batch=b").texts("main .error")[0]
            .starts_with("1 job that waited for it can then never run")
    );
    assert_eq!(
        notice(&client.post("do=cancel_batch&batch=b&confirmed=1")),
        "The batch “b” had finished already."
    );
    assert_eq!(
        notice(&client.post(&client.post("do=retry_batch&batch=b").form())),
        "Retried 1 job in the batch “b”."
    );
    Ok(())
}

#[test]
fn the_retry_of_a_batch_moves_no_more_than_it_has_asked_about() -> Outcome {
    let (store, queue, client) = start()?;
    let member = JobOptions::new().in_batch(&store.batch("b")?);
    fail_one(&queue, member.clone(), "no")?;
    let question = client.post("do=retry_batch&batch=b");
    fail_one(&queue, member, "no")?;
    assert_eq!((client.post(&question.form()).status, queue.counts().failed), (409, 2));
    Ok(())
}

#[test]
fn a_change_that_changes_nothing_says_so() -> Outcome {
    let (store, queue, client) = start()?;
    store.batch("open")?.cancel()?;
    let ready = queue.push(&json!(1))?;
    queue.pause()?;
    for (form, text) in [
        ("do=retry_batch&batch=open&confirmed=1", "Reopened the batch “open”."),
        ("do=remove_schedule&queue=q&name=s", "The schedule “s” of “q” was gone already."),
        ("do=pause&queue=q", "The queue “q” was paused already."),
        ("do=resume&queue=q&group=g", "There was no pause of the group “g” of “q”."),
        (&format!("do=run_now&id={ready}"), &format!("Job {ready} is no longer scheduled.")),
    ] {
        assert_eq!(notice(&client.post(form)), text);
    }
    Ok(())
}

#[test]
fn output_is_readable_and_says_what_is_cut() -> Outcome {
    let (_store, queue, client) = start()?;
    let record = |stdout: Value, output_in: Value| {
        let stderr = json!({ "bytes": 0, "text": "" });
        json!({ "started": "2030-01-01T00:00:00Z", "seconds": 1, "exit_code": 0, "stdout": stdout, "stderr": stderr, "output_in": output_in })
    };
    use base64::prelude::{BASE64_STANDARD, Engine};
    let kept = BASE64_STANDARD.encode(b"\x1b[31mcaf\xe9\x1b[0m\tgr\xc3");
    for result in [
        record(json!({ "bytes": 99, "base64": kept }), json!(null)),
        record(json!({ "bytes": 0, "text": "" }), json!(1)),
    ] {
        queue.push(&json!(1))?;
        queue.try_claim()?.unwrap().ack_with(&result)?;
    }
    let page = client.get("job?id=1");
    assert_eq!(page.texts(".timeline pre"), ["caf\u{fffd}\tgr"]);
    assert!(page.texts(".timeline p")[0].starts_with("Standard output, 99 bytes. These are the first 17."));
    assert_eq!(client.get("job?id=2").attributes(".timeline a", "href"), ["job?id=1"]);
    Ok(())
}

#[test]
fn a_group_is_free_only_if_its_queue_lets_it_run_and_idle_ones_hide_none() -> Outcome {
    let (_store, queue, client) = start()?;
    (0..12).try_for_each(|number| queue.pause_group(&format!("a{number}"), SystemTime::now() + HOUR))?;
    (0..60)
        .try_for_each(|number| queue.set_group_limits(&format!("b{number}"), Limits::new().max_running(9)))?;
    push_many(&queue, 2, &JobOptions::new().group("held"))?;
    queue.set_group_limits("held", Limits::new().max_running(5))?;
    let _running = queue.try_claim()?;
    let row = || client.get("groups").texts("tr:has([value=held]) :is(.status, .status + td)");
    assert_eq!(row(), ["free", "1"]);
    queue.set_limits(Limits::new().max_running(1))?;
    assert_eq!(row(), ["queue at its limit", "1"]);
    queue.pause()?;
    assert_eq!(row(), ["queue paused", "1"]);
    Ok(())
}

#[test]
fn every_list_leads_to_its_end_and_back() -> Outcome {
    let (store, queue, client) = start()?;
    let (batch, first) = (store.batch("b")?, queue.push(&json!(0))?);
    let other = json_queue(&store, "other");
    for number in 0..300 {
        other.push_with(&json!(1), JobOptions::new().group(format!("g{number}")).in_batch(&batch))?;
        json_queue(&store, "later").push_with(&json!(1), JobOptions::new().after(&[first]))?;
    }
    let running = other.claim_batch(300)?;
    let worker = client.get("workers").attributes("#workers .heading a", "href").remove(0);
    for url in [
        "queue?queue=other",
        "queue?queue=other&payload=1",
        "batch?batch=b",
        "groups?queue=other&by_name=1",
        &worker,
        &format!("related?id={first}"),
    ] {
        let follow = |start: Answer, direction: &'static str| {
            let next = |page: &Answer| page.attributes(direction, "href").pop().map(|next| client.get(&next));
            Vec::from_iter(std::iter::successors(Some(start), next))
        };
        let rows =
            |pages: &[Answer]| Vec::from_iter(pages.iter().map(|page| page.texts("tbody .id, tbody th")));
        let mut pages = follow(client.get(url), "[rel=next]");
        let forth = rows(&pages);
        assert_eq!((forth.len(), BTreeSet::from_iter(forth.concat()).len()), (6, running.len()), "{url}");
        let mut back = rows(&follow(pages.pop().unwrap(), "[rel=prev]"));
        back.reverse();
        assert_eq!(back, forth, "{url}");
    }
    Ok(())
}

#[cfg(unix)]
#[test]
fn an_overdue_schedule_says_why_and_shows_its_slot_in_its_zone() -> Outcome {
    let dir = tempfile::tempdir().unwrap();
    let clock = ManualClock::new(humantime::parse_rfc3339("2020-06-01T00:00:00Z").unwrap());
    let options = Store::options().clock(clock.clone());
    json_queue(&options.open(&dir)?, "q").schedule(
        "s",
        Schedule::cron("0 9 * * *", "Europe/Berlin")?,
        &json!(1),
    )?;
    clock.advance(10 * HOUR);
    let page = Client::new(&options.guest(true).read_only(true).open(&dir)?).get("schedules");
    assert_eq!(page.texts("#schedules .line"), ["Mon 2020-06-01 09:00:00 CEST"]);
    assert!(page.texts(".standstill p")[0].contains("is 3 h overdue, since no process that may write"));
    Ok(())
}

#[test]
fn caps_and_the_progress_of_a_map_are_shown() -> Outcome {
    let dir = tempfile::tempdir().unwrap();
    let halve = |number: &u32| if *number == 3 { Err("odd") } else { Ok(number / 2) };
    drop(sledq::Map::new(dir.path()).run([2, 3, 4], halve)?);
    let store = Store::options().max_disk_bytes(16 << 20).open(&dir)?;
    store.queue_with::<String>("q", QueueOptions::new().max_bytes(1 << 20))?.push(&"x".repeat(100 << 10))?;
    let client = Client::new(&store);
    assert_eq!(
        client.get("overview").texts(".inputs p"),
        ["The map has done 2 of the 3 inputs that it has read, and 1 failed."]
    );
    assert!(client.get("overview").texts(".cap p")[0].contains(" of 16.0 MiB"));
    assert_eq!(
        client.get("queue?queue=q").texts(".cap p"),
        ["Its backlog has 100.1 KiB of 1.0 MiB. Beyond that, a push waits."]
    );
    assert_eq!(store.existing_untyped_queue("map")?.jobs(State::Failed).count(), 1);
    Ok(())
}

#[test]
fn ticked_jobs_that_follow_their_prerequisite_count_as_changed() -> Outcome {
    let (_store, queue, client) = start()?;
    let first = queue.push(&json!(1))?;
    push_many(&queue, 2, &JobOptions::new().after(&[first]))?;
    let cancelled = client.post(&client.post("do=cancel&queue=q&id=1&id=2&id=3").form());
    assert_eq!(notice(&cancelled), "Cancelled 3 jobs in the queue “q”.");
    assert_eq!(notice(&client.post("do=retry&queue=q&id=3&id=1&id=2")), "Retried 3 jobs in the queue “q”.");
    Ok(())
}
