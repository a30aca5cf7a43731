use std::fs::File;

use sledq::{EventKind, Store};

use crate::sandbox::{PATIENCE, Sandbox, await_event};

#[test]
fn output_is_the_same_through_the_socket() {
    let sandbox = Sandbox::new();
    sandbox.ok("push s q a b --attempts 1 --group g");
    sandbox.run("work s q --until-finished -- grep a").ends(3, "1 failed");
    sandbox.ok("schedule add s q daily c --cron @yearly");
    // Each command, its exit code, and a part of what it says.
    let commands = [
        ("stats s", 0, "\nq          0          0        0          1       1          0       -\n"),
        ("stats s --prometheus", 0, r#"sledq_jobs{queue="q",state="failed"} 1"#),
        ("list s q --json", 0, r#""payload":{"json":"b"}"#),
        ("show s q 2", 0, "state     failed\n"),
        ("show s q 9", 1, "there is no job 9"),
        ("schedule list s", 0, "q      daily  "),
        ("export s", 0, "\n{\"end\":{}}\n"),
        ("pop s q", 4, ""),
    ];
    let alone = commands.map(|(line, code, part)| {
        let ran = sandbox.run(line);
        let said = if code == 0 { &ran.stdout } else { &ran.stderr };
        assert!(ran.code == Some(code) && said.contains(part), "{line}: {ran:?}");
        ran
    });
    let _store = sandbox.serve();
    assert_eq!(commands.map(|(line, ..)| sandbox.run(line)), alone);
}

#[test]
fn an_owner_without_a_socket_is_named() {
    let sandbox = Sandbox::new();
    let _store = Store::open(sandbox.path("s")).unwrap();
    let ran = sandbox.run("stats s --lock-wait 0s");
    ran.ends(5, &format!("process {}", std::process::id()));
    ran.ends(5, "control_socket(true)");
}

#[test]
fn short_commands_started_together_take_turns() {
    let sandbox = Sandbox::new();
    let pushes: Vec<_> = (10..22).map(|n| sandbox.start(&format!("push s q {n} --lock-wait 1m"))).collect();
    pushes.into_iter().for_each(|push| push.finish().ends(0, "pushed 1 job"));
    let pops: Vec<_> = (0..6).map(|_| sandbox.start("pop s q -n 2 --lock-wait 1m")).collect();
    let output: String = pops.into_iter().map(|pop| pop.finish().ok()).collect();
    let mut popped: Vec<u32> = output.lines().map(|line| line.parse().unwrap()).collect();
    popped.sort_unstable();
    assert_eq!(popped, Vec::from_iter(10..22));
}

#[test]
fn the_claims_of_a_killed_worker_end_with_it() {
    let sandbox = Sandbox::new();
    let store = sandbox.serve();
    sandbox.ok("push s q a");
    sandbox.make_gate();
    let work = sandbox.start("work s q $ cat gate");
    let _gate = File::create(sandbox.path("gate")).unwrap();
    drop(work);
    let claim = store.queue::<String>("q").unwrap().claim_timeout(PATIENCE).unwrap().unwrap();
    assert_eq!(claim.attempt(), 2);
}

#[test]
fn until_finished_waits_for_the_owners_running_jobs() {
    let sandbox = Sandbox::new();
    let store = sandbox.serve();
    sandbox.ok("push s q a b");
    let claim = store.queue::<String>("q").unwrap().claim().unwrap().unwrap();
    let events = store.events(16);
    let work = sandbox.start("work s q --until-finished -- cat");
    await_event(&events, EventKind::Completed);
    claim.release().unwrap();
    assert_eq!(work.finish().ok(), "b\na\n");
}

#[test]
fn a_push_to_a_full_queue_waits_and_does_not_hold_up_the_close() {
    let sandbox = Sandbox::new();
    let store = sandbox.serve();
    let queue = store.sized_queue::<String>("q", 2).unwrap();
    let mut push = sandbox.start("push s q a b c d e f");
    assert!(push.next_message().contains("waiting for room"));
    for payload in ["a", "b", "c"] {
        assert_eq!(queue.pop_timeout(PATIENCE).unwrap().unwrap(), payload);
    }
    store.close().unwrap();
    push.finish().ends(0, "pushed 6 jobs");
    assert_eq!(sandbox.ok("pop s q -n 9"), "d\ne\nf\n");
}

#[test]
fn work_hands_the_store_to_a_program_and_its_running_job_counts() {
    let sandbox = Sandbox::new();
    sandbox.ok("push s q a");
    sandbox.make_gate();
    let work = sandbox.start("work s q --until-finished $ cat gate");
    let gate = File::create(sandbox.path("gate")).unwrap();
    let queue = sandbox.serve().queue::<String>("q").unwrap();
    assert_eq!(queue.counts().running, 1);
    drop(gate);
    work.finish().ends(0, "1 job completed");
    assert_eq!((queue.counts().completed, queue.stats().unwrap().totals.claimed), (1, 1));
}

#[test]
fn serve_owns_a_store_for_clients_and_stands_by_while_a_program_has_it() {
    let sandbox = Sandbox::new();
    let mut serve = sandbox.start("serve s");
    assert!(serve.next_message().contains("serving"));
    let queue = Store::connect(sandbox.path("s")).unwrap().queue::<u32>("q").unwrap();
    queue.push(&1).unwrap();
    assert_eq!(sandbox.serve().queue("q").unwrap().pop().unwrap(), Some(1));
    queue.push(&2).unwrap();
    serve.signal(rustix::process::Signal::TERM);
    serve.finish().ok();
    assert_eq!(sandbox.ok("pop s q"), "2\n");
}
