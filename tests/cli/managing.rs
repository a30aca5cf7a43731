use crate::sandbox::Sandbox;

#[test]
fn cancelled_jobs_can_be_retried() {
    let sandbox = Sandbox::new();
    sandbox.ok("push s q a b c");
    sandbox.ok("push s other d");
    sandbox.run("cancel s q 1 99 2").ends(1, "there is no job 99");
    let other = &sandbox.json("list s other")[0]["id"];
    sandbox.run(&format!("cancel s q {other}")).ends(1, "is in queue \"other\"");
    assert_eq!(sandbox.count("cancelled"), 2);
    sandbox.run("retry s q 3").ends(1, "neither failed nor cancelled");
    sandbox.ok("retry s q 1");
    assert_eq!(sandbox.json("retry s q --state cancelled")[0]["retried"], 1);
    assert_eq!(sandbox.count("ready"), 3);
}

#[test]
fn purge_needs_consent() {
    let sandbox = Sandbox::new();
    sandbox.ok("push s q a b");
    sandbox.pipe("y\n", "purge s q --state ready").ends(1, "add --yes");
    assert_eq!(sandbox.json("purge s q --state ready --older-than 1d --yes")[0]["purged"], 0);
    assert_eq!(sandbox.json("purge s q --state ready,failed --yes")[0]["purged"], 2);
}

#[test]
fn a_paused_queue_hands_out_nothing() {
    let sandbox = Sandbox::new();
    sandbox.ok("push s q a");
    sandbox.ok("pause s q");
    assert_eq!(sandbox.run("pop s q").code, Some(4));
    sandbox.ok("resume s q");
    assert_eq!(sandbox.ok("pop s q"), "a\n");
}

#[test]
fn a_listing_spans_pages() {
    let sandbox = Sandbox::new();
    sandbox.pipe("x\n".repeat(2500), "push s q").ok();
    assert!(sandbox.json("list s q").iter().map(|job| job["id"].as_u64().unwrap()).eq(1..=2500));
    assert_eq!(sandbox.ok("list s q -n 1500").lines().count(), 1501);
}

#[test]
fn schedules_push_until_they_are_removed() {
    let sandbox = Sandbox::new();
    sandbox.ok("push s other x");
    sandbox.run("schedule add s q tick a --cron nonsense").ends(1, "not a cron expression");
    sandbox.ok("schedule add s q tick a --every 50ms");
    assert_eq!(sandbox.ok("pop s q -n 2 --wait 1m"), "a\na\n");
    assert_eq!(sandbox.json("schedule list s")[0]["rule"], "every 50ms");
    sandbox.ok("schedule remove s q tick");
    sandbox.run("schedule remove s q tick").ends(1, "no schedule named");
}

#[test]
fn watching_shows_rates_and_keeps_nobody_out() {
    let sandbox = Sandbox::new();
    sandbox.ok("push s q a");
    let mut watch = sandbox.start("stats s --watch --interval 50ms");
    assert!(watch.next_line().contains("OUT/S"));
    sandbox.ok("pop s q");
    assert!((0..1000).any(|_| watch.next_line().contains('█')));
    drop(watch.0.stdout.take());
    watch.finish().ok();
}

#[test]
fn a_push_updates_the_job_of_its_key() {
    let sandbox = Sandbox::new();
    sandbox.ok("push s q old --key k --score 5 --delay 1h");
    sandbox.ok("push s q new --key k --score 5 --on-duplicate replace");
    sandbox.ok("push s q later --key k --score 6 --on-duplicate if-more-urgent");
    assert_eq!(sandbox.ok("pop s q -n 9"), "new\n");
    sandbox.run("push s q a --on-duplicate replace").ends(2, "--key");
}

#[test]
fn a_budget_holds_a_group_and_is_shown_with_the_way_out() {
    let sandbox = Sandbox::new();
    sandbox.ok("push s q a b c --group host");
    sandbox.run("config s q --budget 1").ends(2, "--each-group");
    sandbox.ok("config s q --each-group --budget 1 --cool-down 0x,0s..1m");
    let settings =
        &sandbox.json("config s q --each-group --max-running 2 --time-limit 1m --compression lz4")[0];
    let shown = ["each_group_budget", "each_group_cool_down", "time_limit", "compression"]
        .map(|name| settings[name].to_string());
    assert_eq!(shown, ["1", "\"0x,0s..1m\"", "\"1m\"", "\"lz4\""]);

    sandbox.ok("work s q --until-idle --repeat-after 1d -- true");
    assert_eq!(["ready", "scheduled"].map(|state| sandbox.count(state)), [2, 1]);
    let group = &sandbox.json("groups s q host")[0];
    assert_eq!(["backlog", "used", "budget"].map(|name| group[name].as_u64()), [2, 1, 1].map(Some));
    assert!(sandbox.ok("groups s q").contains("its budget"));
    sandbox.run("pop s q").ends(4, "has spent its budget");
    sandbox.ok("config s q --group host --budget 2");
    assert_eq!(sandbox.ok("pop s q -n 9"), "b\n");
}

#[test]
fn a_worker_and_a_pop_name_the_job_that_holds_their_queue_up() {
    let sandbox = Sandbox::new();
    sandbox.ok("push s q a b --attempts 1 --expire-after none");
    sandbox.ok("config s q --ordered");
    let mut worker = sandbox.start("work s q --until-finished -- false");
    while !worker.next_message().contains("held up by failed job 1") {}
    sandbox.run("pop s q").ends(4, "held up by failed job 1");
}

#[test]
fn a_cap_can_come_first_and_a_refused_push_does_not_say_that_it_waits() {
    let sandbox = Sandbox::new();
    sandbox.ok("config s --max-disk-bytes 16MiB");
    sandbox.ok("push s q a");
    sandbox.ok("config s q --max-bytes 60 --when-full refuse");
    let refused = sandbox.run("push s q b");
    refused.ends(1, "`max_bytes` of 60");
    assert!(!refused.stderr.contains("waiting"));
}

#[test]
fn why_names_each_cause_and_a_command_that_removes_it() {
    let sandbox = Sandbox::new();
    sandbox.ok("push s q a --group g --batch b");
    sandbox.ok("push s later b --delay 1h");
    sandbox.ok("push s plain c");
    sandbox.ok("config s plain --each-group --budget 0");
    sandbox.run("why s q").ends(0, "nothing is held back");
    for stop in ["pause s q", "pause s q --group g", "config s q --group g --budget 0"] {
        sandbox.ok(stop);
    }
    for (target, cause) in [
        ("q --group g", "group \"g\" of queue \"q\" is paused"),
        ("q", "queue \"q\" is paused"),
        ("--batch b", "spent its budget"),
        ("--job 3", "not due"),
        ("plain", "spent its budget"),
    ] {
        let finding = sandbox.json(&format!("why s {target}")).remove(0);
        assert!(finding["cause"].as_str().unwrap().contains(cause), "{finding}");
        let command = finding["remedy"].as_str().unwrap().split('`').nth(1).unwrap();
        sandbox.ok(&command.replace("sledq ", "").replace("STORE", "s").replace(" N", " 5"));
    }
    assert_eq!((sandbox.ok("why s"), sandbox.ok("pop s later")), (String::new(), "b\n".to_owned()));
    assert_eq!(sandbox.ok("pop s plain"), "c\n");
}

#[test]
fn a_search_is_loose_except_where_it_removes_jobs() {
    let sandbox = Sandbox::new();
    sandbox.ok(r#"push s q --json {"to":"M\u00fcller"}"#);
    let found = |line: &str| sandbox.run_words(line, &["--payload", "müller "]).ok().lines().count();
    assert_eq!(["list s q --ids", "list s q --ids --exact"].map(found), [1, 0]);
    for (text, left) in [("müller", 1), ("Müller", 0)] {
        sandbox.ok(&format!("purge s q --state ready --yes --payload {text}"));
        assert_eq!(sandbox.count("ready"), left);
    }
}

#[test]
fn all_groups_are_listed_however_many() {
    let sandbox = Sandbox::new();
    let store = sandbox.serve();
    let (queue, mut commit) = (store.queue::<u32>("q").unwrap(), store.transaction());
    (0..2100).for_each(|number| {
        commit.push_with(&queue, &1, sledq::JobOptions::new().group(format!("g{number}"))).unwrap()
    });
    commit.commit().unwrap();
    let groups = sandbox.json("groups s q");
    assert_eq!(groups.iter().filter(|group| group["backlog"] == 1).count(), 2100);
}
