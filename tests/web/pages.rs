//! What the pages show, and what their forms do.

use std::time::Duration;

use serde_json::json;
use sledq::{JobOptions, Limits, MissedSlots, Retention, Schedule, State, Store};

use crate::client::*;

type Outcome = sledq::Result<()>;

/// Jobs 1 to 2,500. Every hundredth is `"rare"`, and has failed with a timeout. Those after the next have failed too.
fn with_jobs() -> sledq::Result<(Store, Client)> {
    let store = Store::temporary()?;
    let queue = json_queue(&store, "q");
    queue.push_batch(&Vec::from_iter(
        (1..=2500).map(|id| if id % 100 == 0 { json!("rare") } else { json!(id) }),
    ))?;
    for claim in queue.claim_batch(2500)? {
        match u64::from(claim.id()) % 100 {
            0 => claim.fail("a timeout")?,
            1 => claim.fail("exit code 1\nsome detail\nno such file")?,
            _ => claim.release()?,
        }
    }
    Ok((store.clone(), Client::new(&store)))
}

#[test]
fn the_overview_counts_with_all_digits_and_says_what_is_wrong() -> Outcome {
    assert_eq!(
        Client::new(&Store::temporary()?).get("overview").texts(".empty strong"),
        ["This store has no queue yet"]
    );
    let (_store, client) = with_jobs()?;
    client.post("do=pause&queue=q");
    let page = client.get("overview");
    assert_eq!(page.texts(".tiles dd"), ["2,450", "0", "0", "0", "50", "0"]);
    assert_eq!(page.texts(".troubles .plain"), ["q: 50 jobs failed", "q: paused, with 2,450 jobs ready"]);
    assert_eq!(page.texts(".chart .legend b")[3], "2,450");
    assert!(client.get("metrics").text.contains("sledq_jobs{queue=\"q\",state=\"failed\"} 50"));
    Ok(())
}

#[test]
fn pages_and_slices_lead_through_every_job_that_matches_once() -> Outcome {
    let (_store, client) = with_jobs()?;
    for (first, jobs, requests) in
        [("queue?queue=q&state=ready", 2450, 49), ("queue?queue=q&payload=rare", 25, 3)]
    {
        let pages = std::iter::successors(Some(client.get(first)), |page| {
            page.attributes("#continue, [rel=next]", "href").pop().map(|next| client.get(&next))
        });
        let ids = Vec::from_iter(pages.map(|page| page.texts("#jobs .id")));
        assert_eq!(
            (std::collections::BTreeSet::from_iter(ids.concat()).len(), ids.concat().len(), ids.len()),
            (jobs, jobs, requests)
        );
    }
    assert_eq!(client.get("queue?queue=q&id=7").texts("#jobs .id"), ["7"]);
    Ok(())
}

#[test]
fn selected_jobs_that_have_left_their_list_are_spared() -> Outcome {
    let (store, client) = with_jobs()?;
    store.cancel("2".parse()?)?;
    client.post("do=purge&queue=q&state=ready&id=2&id=3&confirmed=1");
    assert_eq!((store.job("2".parse()?)?.is_some(), store.job("3".parse()?)?.is_some()), (true, false));
    assert!(client.get("queue?queue=q&state=completed&id=1").texts("#jobs .id").is_empty());
    Ok(())
}

#[test]
fn a_group_of_errors_leads_to_its_jobs() -> Outcome {
    let (_store, client) = with_jobs()?;
    let page = client.get("errors?queue=q");
    assert_eq!(page.texts("#errors code"), ["a timeout", "exit code 1 … no such file"]);
    for link in page.attributes("#errors .num a", "href") {
        assert_eq!(client.get(&link).texts("#jobs .id").len(), 25);
    }
    Ok(())
}

#[test]
fn a_destructive_action_asks_with_its_number_and_spares_jobs_that_came_later() -> Outcome {
    let (store, client) = with_jobs()?;
    let queue = json_queue(&store, "q");
    assert_eq!(client.post("do=purge&queue=q").status, 400);
    let selected = client.post("do=cancel&queue=q&id=2&id=3&id=100");
    assert_eq!((selected.texts("h1"), queue.counts().cancelled), (vec!["Cancel 2 jobs?".to_owned()], 0));
    assert_eq!(client.post(&selected.form()).texts("main .notice"), ["Cancelled 2 jobs in the queue “q”."]);

    let mut question = client.post("do=purge&queue=q&all=1&payload=rare");
    while let Some(next) = question.attributes("#continue", "href").pop() {
        question = client.get(&next);
    }
    assert_eq!(question.texts("h1"), ["Purge 25 jobs?"]);
    queue.push(&json!("rare"))?;
    assert_eq!(client.post(&question.form()).texts("main .notice"), ["Purged 25 jobs from the queue “q”."]);
    let question = client.post("do=retry&queue=q&all=1&state=failed");
    assert_eq!(
        [question.texts("h1"), client.post(&question.form()).texts("main .notice")],
        [["Retry 25 jobs?"], ["Retried 25 jobs in the queue “q”."]]
    );
    Ok(())
}

#[test]
fn settings_are_stored_and_a_tighter_retention_asks_first() -> Outcome {
    let (store, client) = with_jobs()?;
    for form in [
        "do=limit&scope=queue&max_running=3",
        "do=limit&scope=group&group=g&interval=2s",
        "do=retries&attempts=4&first_wait=1s&lease=1m",
        "do=pause&group=g&time=1h",
    ] {
        assert_eq!(client.post(&format!("{form}&queue=q")).status, 200);
    }
    let (question, queue) = (client.post("do=retain&queue=q&failed_count=20"), json_queue(&store, "q"));
    assert!(question.texts("main .error")[0].contains("up to 30 jobs"));
    client.post(&question.form());
    let settings = queue.settings()?;
    assert_eq!(
        (settings.keep_failed(), queue.counts().failed, settings.max_attempts()),
        (Retention::newest(20), 20, 4)
    );
    assert_eq!(
        [settings.limits(), queue.group_limits("g")?],
        [Limits::new().max_running(3), Limits::new().min_interval(Duration::from_secs(2))]
    );
    assert_eq!(client.get("groups").texts("#groups .badge"), ["paused"]);
    Ok(())
}

#[test]
fn a_pushed_job_keeps_its_digits_and_can_be_hurried() -> Outcome {
    let store = Store::temporary()?;
    let (queue, client) = (json_queue(&store, "q"), Client::new(&store));
    let page = client.post(
        r#"do=push&queue=q&delay=1h&payload={"n":123456789012345678901234567890.0,"s":"[\",","e":[ ]}"#,
    );
    assert_eq!(
        page.texts("pre code"),
        ["{\n  \"n\": 123456789012345678901234567890.0,\n  \"s\": \"[\\\",\",\n  \"e\": []\n}"]
    );
    client.post("do=score&id=1&score=-5");
    client.post("do=run_now&id=1");
    assert_eq!(queue.jobs(State::Ready).next().unwrap()?.score(), -5);
    assert!(client.post("do=push&queue=q&payload=oops").texts("#problem")[0].contains("choose Text"));
    Ok(())
}

#[test]
fn a_job_shows_its_attempts_its_flow_and_its_worker() -> Outcome {
    let store = Store::temporary()?;
    fill(&store)?;
    let client = Client::new(&store);
    assert_eq!(
        client.get("job?id=3").texts(".timeline b"),
        ["Pushed", "The last attempt started", "Attempt 1 failed", "Failed for good"]
    );
    assert_eq!(
        client.get("job?id=7").texts(".graph text:not(.title)"),
        ["batch · open", "6 · ready", "7 · waiting"]
    );
    assert!(client.get("workers").texts("h2")[0].ends_with(&format!("(process {})", std::process::id())));
    Ok(())
}

#[test]
fn editing_a_schedule_keeps_what_the_form_does_not_show() -> Outcome {
    let store = Store::temporary()?;
    let (queue, client) = (json_queue(&store, "q"), Client::new(&store));
    queue.schedule_with(
        "s",
        Schedule::every(Duration::from_secs(3600))?,
        &json!("7"),
        JobOptions::new().group("g"),
    )?;
    assert_eq!(client.post("do=save_schedule&queue=q&name=s&every=2h&payload=1").status, 400);
    client.post("do=save_schedule&queue=q&name=s&edit=1&cron=0+9+29+2+*&missed=skip");
    assert_eq!(
        *queue.schedules()?[0].schedule(),
        Schedule::cron("0 9 29 2 *", "UTC")?.missed(MissedSlots::Skip)
    );
    client.post("do=run_schedule&queue=q&name=s");
    let claim = queue.try_claim()?.unwrap();
    assert_eq!((&*claim, claim.group()), (&json!("7"), Some("g")));
    client.post(&client.post("do=remove_schedule&queue=q&name=s").form());
    assert_eq!(queue.schedules()?, []);
    Ok(())
}

#[test]
fn the_push_form_offers_text_only_where_that_is_what_the_queue_holds() {
    let store = Store::temporary().unwrap();
    store.queue("texts").unwrap().push(&"a".to_owned()).unwrap();
    store.queue("numbers").unwrap().push(&1_u32).unwrap();
    json_queue(&store, "json");
    let client = Client::new(&store);
    let offers_text =
        |queue| client.get(&format!("push?queue={queue}")).text.contains(r#"value="text" selected"#);
    assert_eq!(["texts", "numbers", "json"].map(offers_text), [true, false, false]);
}
