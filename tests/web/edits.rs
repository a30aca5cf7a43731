//! A form changes only what was edited in it.

use std::time::Duration;

use serde_json::{Value, json};
use sledq::{JobOptions, Limits, MissedSlots, PersistentQueue, QueueOptions, Retention, Schedule, Store};

use crate::client::*;

type Outcome = sledq::Result<()>;

const HOUR: Duration = Duration::from_secs(3600);

fn start() -> sledq::Result<(PersistentQueue<Value>, Client)> {
    let store = Store::temporary()?;
    Ok((json_queue(&store, "q"), Client::new(&store)))
}

fn form_of(action: &str) -> String {
    format!("form:has(button[value={action}])")
}

#[test]
fn one_limit_of_a_group_is_set_or_cleared_without_the_other() -> Outcome {
    let ((queue, client), form) = (start()?, form_of("limit"));
    queue.set_group_limits("g", Limits::new().min_interval(HOUR))?;
    let page = client.get("groups?queue=q");
    client.post(&page.filled_in(&form, &[("group", "g"), ("max_running", "3")]));
    assert_eq!(queue.group_limits("g")?, Limits::new().min_interval(HOUR).max_running(3));

    let editing = client.get(page.attributes("#groups a.button", "href")[0].split('#').next().unwrap());
    assert_eq!(editing.attributes("[name=max_running], [name=interval]", "value"), ["3", "1h"]);
    client.post(&editing.filled_in(&form, &[("interval", "")]));
    assert_eq!(queue.group_limits("g")?, Limits::new().max_running(3));
    Ok(())
}

#[test]
fn a_spent_budget_is_shown_and_can_be_raised_without_losing_the_cool_down() -> Outcome {
    let ((queue, client), form) = (start()?, form_of("limit"));
    let cool_down = sledq::CoolDown::times(2.5).between(Duration::ZERO, HOUR);
    queue.set_group_limits("g", Limits::new().budget(0).cool_down(cool_down))?;
    queue.push_with(&json!(1), JobOptions::new().group("g"))?;
    let editing = client.get("groups?queue=q&edit=g");
    assert_eq!(editing.texts("#groups .badge"), ["budget spent"]);
    client.post(&editing.filled_in(&form, &[("budget", "1")]));
    assert_eq!(
        (queue.group_limits("g")?, queue.try_pop()?),
        (Limits::new().budget(1).cool_down(cool_down), Some(json!(1)))
    );
    client.post(&editing.filled_in(&form, &[("rest_times", "")]));
    assert_eq!(queue.group_limits("g")?, Limits::new().budget(1));
    Ok(())
}

#[test]
fn a_form_of_settings_does_not_undo_what_was_changed_meanwhile() -> Outcome {
    let (queue, client) = start()?;
    let page = client.get("settings?queue=q");
    queue.set_limits(Limits::new().min_interval(HOUR))?;
    queue
        .store()
        .untyped_queue_with("q", QueueOptions::new().lease(HOUR).keep_completed(Retention::all()))?;
    client.post(&page.filled_in("form:has([name=scope][value=queue])", &[("max_running", "2")]));
    client.post(&page.filled_in(&form_of("retries"), &[("attempts", "4")]));
    client.post(&page.filled_in(&form_of("retain"), &[("failed_count", "7")]));
    let settings = queue.settings()?;
    assert_eq!(
        (settings.limits(), settings.max_attempts(), settings.lease()),
        (Limits::new().min_interval(HOUR).max_running(2), 4, HOUR)
    );
    assert_eq!([settings.keep_completed(), settings.keep_failed()], [Retention::all(), Retention::newest(7)]);
    Ok(())
}

#[test]
fn an_empty_lease_is_none() -> Outcome {
    let (queue, client) = start()?;
    assert_eq!(client.get("settings?queue=q").attributes("[name=lease]", "value"), [""; 0]);
    for (typed, lease) in [("1h", HOUR), ("", Duration::MAX)] {
        client.post(&client.get("settings?queue=q").filled_in(&form_of("retries"), &[("lease", typed)]));
        assert_eq!(queue.settings()?.lease(), lease);
    }
    Ok(())
}

#[test]
fn a_schedules_payload_keeps_its_type_and_its_line_breaks() -> Outcome {
    for (payload, edited) in [
        (json!("42"), json!("43")),
        (json!(42), json!(43)),
        (json!("42\r\nb"), json!("43\r\nb")),
        (json!("\n42\nb"), json!("\n43\nb")),
    ] {
        let (queue, client) = start()?;
        queue.schedule_with("s", Schedule::every(HOUR)?, &payload, JobOptions::new().group("g"))?;
        let save = |typed: &[(&str, &str)]| {
            client.post(&client.get("schedule?queue=q&name=s").filled_in(&form_of("save_schedule"), typed));
            let job = queue.store().job(queue.run_schedule("s")?.unwrap())?.unwrap();
            assert_eq!(job.group(), Some("g"));
            job.payload::<Value>()
        };
        assert_eq!(save(&[("every", "2h")])?, payload);
        let typed = client.get("schedule?queue=q&name=s").texts("textarea")[0].replace("42", "43");
        assert_eq!(save(&[("payload", &typed)])?, edited);
        assert_eq!(queue.schedules()?[0].schedule().get_interval(), Some(2 * HOUR));
    }
    Ok(())
}

#[test]
fn saving_a_schedule_neither_undoes_a_change_nor_brings_it_back() -> Outcome {
    let (queue, client) = start()?;
    queue.schedule("s", Schedule::every(HOUR)?, &json!("old"))?;
    let form =
        client.get("schedule?queue=q&name=s").filled_in(&form_of("save_schedule"), &[("missed", "skip")]);
    queue.schedule("s", Schedule::every(2 * HOUR)?.skip_if_unfinished(true), &json!("new"))?;
    client.post(&form);
    assert_eq!(
        *queue.schedules()?[0].schedule(),
        Schedule::every(2 * HOUR)?.skip_if_unfinished(true).missed(MissedSlots::Skip)
    );
    queue.run_schedule("s")?;
    assert_eq!(queue.try_pop()?, Some(json!("new")));

    queue.remove_schedule("s")?;
    assert_eq!((client.post(&form).status, queue.schedules()?), (404, Vec::new()));
    Ok(())
}

#[test]
fn a_notice_names_its_object_and_a_link_cannot_word_one() -> Outcome {
    let (queue, client) = start()?;
    queue.push_with(&json!(1), JobOptions::new().group("g"))?;
    let paused = client.post(&client.get("groups").filled_in("#groups td form", &[]));
    assert_eq!(paused.texts("main .notice"), ["Paused the group “g” of “q”."]);
    assert_eq!(paused.texts("h1"), ["Groups"], "it stays on the page of all queues");
    queue.pause()?;
    assert_eq!(client.post("do=resume&queue=q").texts("main .notice"), ["Resumed the queue “q”."]);
    assert_eq!(client.get("groups?notice=Paused+everything.&signature=0").texts("main .notice"), [""; 0]);
    Ok(())
}

#[test]
fn a_backlog_is_limited_after_a_question_and_what_it_loses_is_shown() -> Outcome {
    let (queue, client) = start()?;
    queue.push_batch(&vec![json!("x".repeat(1000)); 3])?;
    let typed = [("max_bytes", "2500"), ("when_full", "drop_oldest"), ("expire_after", "7d")];
    let question = client.post(&client.get("settings?queue=q").filled_in(&form_of("backlog"), &typed));
    assert_eq!(
        (question.texts("main .error"), queue.settings()?.max_bytes()),
        (
            vec!["At this moment that is up to 3 jobs. Those that come later are removed too.".to_owned()],
            None
        )
    );
    client.post(&question.filled_in("main form", &[]));
    assert_eq!(queue.settings()?.expire_after(), Some(7 * 24 * HOUR));

    assert_eq!(client.get("overview").texts("#removed"), [""; 0]);
    queue.push(&json!("y".repeat(1000)))?;
    for page in ["overview", "queue?queue=q"] {
        assert_eq!(client.get(page).texts("#removed"), ["2 jobs dropped to make room so far."]);
    }
    client.post(&client.get("settings?queue=q").filled_in(&form_of("backlog"), &[("max_bytes", "")]));
    assert_eq!(
        (queue.settings()?.max_bytes(), queue.settings()?.when_full()),
        (None, sledq::WhenFull::DropOldest)
    );
    Ok(())
}

#[test]
fn order_survives_an_edit_of_other_limits_and_a_job_that_holds_it_up_is_named() -> Outcome {
    let ((queue, client), form) = (start()?, "form:has([name=scope][value=each_group])");
    for typed in [("ordered", "true"), ("max_running", "2")] {
        client.post(&client.get("settings?queue=q").filled_in(form, &[typed]));
    }
    assert_eq!(queue.settings()?.default_group_limits(), Limits::new().ordered(true).max_running(2));

    let id = queue.push_with(&json!(1), JobOptions::new().group("g"))?;
    queue.claim()?.unwrap().fail("for good")?;
    let link = format!("job?id={id}");
    assert_eq!(client.get("overview").attributes(".troubles a", "href")[0], link);
    assert_eq!(client.get("queue?queue=q").attributes(".standstill a", "href"), [link]);
    assert_eq!(client.get("groups?queue=q").texts("#groups .badge"), ["held up"]);
    Ok(())
}

#[test]
fn numbers_sizes_and_names_are_taken_as_people_write_them() -> Outcome {
    let (queue, client) = start()?;
    let save = |page: &str, action, typed: &[(&str, &str)]| {
        client.post(&client.get(page).filled_in(&form_of(action), typed))
    };
    save("settings?queue=q", "backlog", &[("max_bytes", " 50 MiB"), ("compression", "lz4")]);
    save("settings?queue=q", "retries", &[("attempts", "1,000"), ("time_limit", "1.5 Hours")]);
    let shown = client.get("settings?queue=q").attributes(
        "[name=max_bytes], [name=compression] [selected], [name=attempts], [name=time_limit]",
        "value",
    );
    assert_eq!(
        (queue.settings()?.max_bytes(), shown.join("|")),
        (Some(50 << 20), "50MiB|lz4|1000|1h 30m".to_owned())
    );

    queue.push_with(&json!(1), JobOptions::new().group("spaced "))?;
    save("push?queue=q", "push", &[("payload", "2"), ("score", "high"), ("group", "g ")]);
    for group in ["g ", "spaced "] {
        save("groups?queue=q", "limit", &[("group", group), ("budget", "2 000")]);
    }
    assert_eq!([queue.group_limits("g")?, queue.group_limits("spaced ")?], [Limits::new().budget(2000); 2]);
    assert_eq!(
        queue.try_claim()?.map(|claim| (claim.group().map(str::to_owned), claim.score())),
        Some((Some("g".to_owned()), -1 << 40))
    );

    for (action, field, typed, refusal) in [
        ("retries", "attempts", "1,5", "Write “Attempts” as a whole number, such as 1000 or 1,000."),
        (
            "retries",
            "longest_wait",
            "5M",
            "Write “Doubling up to” with min or months, since M could be either.",
        ),
        (
            "retain",
            "failed_bytes",
            "0,500 GiB",
            "Write “Bytes” under “Failed” as a size, such as 4096, 64KiB or 2MB.",
        ),
    ] {
        assert_eq!(save("settings?queue=q", action, &[(field, typed)]).texts("#problem"), [refusal]);
    }
    Ok(())
}
