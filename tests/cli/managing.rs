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
