//! Searching for jobs, and changing them and their queues.

use std::time::Duration;

use rustix::process::Signal;
use serde_json::json;
use sledq::{Limits, Retention};

use crate::sandbox::*;

/// Jobs 1 to 3 have failed, and 4 and 6 are ready. The batch has taken id 5.
fn with_jobs() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.ok("push s q acme-1 acme-2 other-1 --attempts 1");
    sandbox.run("work s q -j 1 --until-finished -I @ $ p=@; exit ${p#*-}").ends(3, "3 failed");
    sandbox.ok("push s q acme-3 --group g");
    sandbox.ok("push s q other-2 --batch b");
    sandbox
}

#[test]
fn filters_choose_the_jobs_that_are_listed() {
    let sandbox = with_jobs();
    for (flags, ids) in [
        ("--payload acme --state failed", "1 2"),
        ("--state failed --newest-first -n 2", "3 2"),
        ("--error 2", "2"),
        ("--group g", "4"),
        ("--batch b", "6"),
        ("--older-than 1h", ""),
        ("--newer-than 1h --payload other", "6 3"),
        ("3 1", "3 1"),
    ] {
        assert_eq!(sandbox.ok(&format!("list s q --ids {flags}")).trim().replace('\n', " "), ids, "{flags}");
    }
    let by_error = [
        json!({ "jobs": 2, "example": 1, "error": "exit code 1" }),
        json!({ "jobs": 1, "example": 2, "error": "exit code 2" }),
    ];
    assert_eq!(sandbox.json("list s q --by-error"), by_error);
}

#[test]
fn a_dry_run_counts_what_the_change_then_does() {
    for (line, done, jobs) in [
        ("retry s q --payload acme", "retried", 2),
        ("cancel s q --payload acme", "cancelled", 1),
        ("purge s q --yes --state failed,ready --payload other", "purged", 2),
        ("purge s q --yes 1 4", "purged", 2),
    ] {
        let sandbox = with_jobs();
        let before = sandbox.ok("export s");
        assert_eq!(sandbox.json(&format!("{line} --dry-run")), [json!({ done: jobs, "dry_run": true })]);
        assert_eq!(sandbox.ok(&format!("{line} --dry-run")).lines().count(), 1 + jobs);
        assert_eq!(sandbox.ok("export s"), before);
        assert_eq!(sandbox.json(line), [json!({ done: jobs })]);
        assert_ne!(sandbox.ok("export s"), before);
    }
}

#[test]
fn no_ids_on_standard_input_mean_no_jobs() {
    let sandbox = with_jobs();
    for line in ["retry s q -", "cancel s q -", "purge s q - --yes", "reschedule s q -"] {
        sandbox.pipe("\n", line).ends(0, " 0 jobs");
    }
    assert_eq!(sandbox.pipe("", "list s q - --json").ok(), "");
    sandbox.pipe("1\nID STATE\n", "retry s q -").ends(1, "line 2 holds more than ids");
    sandbox.pipe("\u{feff}1\r\n 3\r\n", "retry s q -").ends(0, "retried 2 jobs");
    for line in [
        "cancel s q",
        "cancel s q --kill",
        "retry s q --payload=",
        "retry s q 1 --error x",
        "purge s q --payload a --yes",
    ] {
        assert_eq!(sandbox.run(line).code, Some(2), "{line}");
    }
}

#[test]
fn an_id_is_enough_to_show_a_job_or_wait_for_it() {
    let sandbox = with_jobs();
    assert_eq!(sandbox.ok("show s 2"), sandbox.ok("show s q 2"));
    sandbox.run("wait s 2").ends(3, "exit code 2");
    sandbox.run("wait s q 4 --timeout 1ms").ends(1, "not finished");
    sandbox.run("wait s 99").ends(1, "no job 99");
    let (store, wait) = (sandbox.serve(), sandbox.start("wait s 4"));
    store
        .queue::<String>("q")
        .unwrap()
        .claim_batch(2)
        .unwrap()
        .into_iter()
        .for_each(|job| job.ack_with("sent").unwrap());
    assert_eq!(wait.finish().ok(), "sent\n");
}

#[test]
fn settings_are_changed_one_at_a_time_and_shown_as_they_are_written() {
    let sandbox = with_jobs();
    sandbox.ok("config s q --lease 90s --attempts 2 --backoff 1s..1m --keep-failed 7d,2,1KiB --max-running 3 --rate 10/s");
    sandbox.ok("config s q --each-group --max-running 1");
    sandbox.ok("config s q --group g --rate 1/5s");
    let shown = &sandbox.json("config s q --rate none")[0];
    assert_eq!(
        [&shown["lease"], &shown["backoff"], &shown["keep_failed"], &shown["rate"]],
        [&json!("1m30s"), &json!("1s..1m"), &json!("2,7days,1KiB"), &json!(null)]
    );
    assert_eq!(&sandbox.json("config s q --lease 1m30s --keep-failed 2,7days,1KiB")[0], shown);
    let queue = sandbox.serve().existing_untyped_queue("q").unwrap();
    let settings = queue.settings().unwrap();
    assert_eq!(
        settings.keep_failed(),
        Retention::newest(2).max_age(Duration::from_secs(7 * 24 * 3600)).max_bytes(1024)
    );
    assert_eq!(
        [settings.limits(), settings.default_group_limits()],
        [3, 1].map(|jobs| Limits::new().max_running(jobs))
    );
    assert_eq!(
        (settings.max_attempts(), queue.group_limits("g").unwrap()),
        (2, Limits::new().min_interval(Duration::from_secs(5)))
    );
    sandbox.run("config s q --keep-failed week").ends(2, "1000,7d,50MiB");
}

#[test]
fn jobs_schedules_groups_keys_and_queues_are_steered() {
    let sandbox = Sandbox::new();
    sandbox.ok("push s q a b --unique");
    sandbox.ok("push s q c --at 9999-12-31T23:59:59Z --group g");
    sandbox.ok("score s q 2 --to -1");
    sandbox.ok("reschedule s q 1 --delay 1h");
    sandbox.ok("reschedule s q 3");
    sandbox.ok("pause s q --group g");
    sandbox.ok("schedule add s q daily d --every 1d");
    sandbox.ok("schedule run s q daily");
    assert_eq!(sandbox.ok("pop s q -n 9"), "b\nd\n");
    sandbox.ok("resume s q --group g");
    assert_eq!(sandbox.ok("pop s q -n 9"), "c\n");
    sandbox.run("forget s q a b").ends(1, "\"b\" is not taken");
    sandbox.run("push s q a --unique").ends(0, "pushed 1 job");
    sandbox.run("drop s q").ends(1, "add --yes");
    sandbox.ok("drop s q --yes");
    assert_eq!(sandbox.ok("stats s --json"), "");
}

#[test]
fn events_are_followed_until_ctrl_c() {
    let sandbox = with_jobs();
    let mut follow = sandbox.start("events s q --json");
    assert!(follow.next_message().starts_with("following"));
    sandbox.ok("push s elsewhere a");
    sandbox.ok("cancel s q 4");
    let event: serde_json::Value = serde_json::from_str(&follow.next_line()).unwrap();
    assert_eq!(
        [&event["event"], &event["queue"], &event["id"]],
        [&json!("cancelled"), &json!("q"), &json!(4)]
    );
    follow.signal(Signal::INT);
    assert_eq!(follow.finish().ok(), "");
}

#[test]
fn the_man_page_has_the_nested_commands_and_their_flags() {
    let page = Sandbox::new().ok("man");
    assert!(page.contains(".SH \"SLEDQ SCHEDULE RUN\"") && page.contains(r"\-\-keep\-order"));
}

#[test]
fn a_lease_can_be_set_and_taken_away() {
    let sandbox = Sandbox::new();
    sandbox.ok("push s q a");
    let leases = ["", " --lease 90s", " --lease none"]
        .map(|flag| sandbox.json(&format!("config s q{flag}"))[0]["lease"].clone());
    assert_eq!(leases, [None, Some("1m30s"), None].map(serde_json::Value::from));
    assert!(sandbox.ok("config s q").contains("\nlease                   none\n"));
}

#[test]
fn config_caps_a_queue_and_its_store_and_stats_counts_what_goes() {
    let sandbox = Sandbox::new();
    sandbox.ok("push s q first --expire-after 1ns");
    let settings =
        &sandbox.json("config s q --max-bytes 1KiB --when-full drop-oldest --expire-after 1h --ordered")[0];
    assert_eq!(
        ["max_bytes", "when_full", "expire_after"].map(|name| &settings[name]),
        ["1KiB", "drop-oldest", "1h"]
    );
    assert_eq!(sandbox.json("config s q --max-running 3")[0]["ordered"], true);
    assert_eq!(sandbox.run("pop s q").stdout, "");
    for letter in ["a", "b", "c"] {
        sandbox.ok(&format!("push s q {}", letter.repeat(400)));
    }
    let table = sandbox.ok("stats s");
    let last_two = |line: &str| Vec::from_iter(line.split_whitespace().skip(8)).join(" ");
    assert_eq!(Vec::from_iter(table.lines().map(last_two)), ["DROPPED EXPIRED", "1 1"]);
    assert!((800..1024).contains(&sandbox.json("stats s q")[0]["bytes"].as_u64().unwrap()));
    assert!(sandbox.json("config s q --max-bytes none")[0]["max_bytes"].is_null());

    sandbox.run("config s --max-disk-bytes 1MiB").ends(1, "16 MiB");
    sandbox.run("config s --max-bytes 1MiB").ends(2, "<QUEUE>");
    sandbox.ok("config s --max-disk-bytes 20MiB");
    assert_eq!(sandbox.ok("config s"), "max-disk-bytes          20MiB\n");
    let _owner = sandbox.serve();
    sandbox.run("config s --max-disk-bytes none").ends(1, "only the process that owns");
}
