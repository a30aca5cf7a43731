use std::fs::File;

use rustix::process::Signal;
use sledq::EventKind;

use crate::sandbox::{Sandbox, await_event};

#[test]
fn the_payload_is_one_argument_and_meets_no_shell() {
    let sandbox = Sandbox::new();
    sandbox.pipe("a b; $(c) {}", "push s q").ok();
    assert_eq!(
        sandbox.ok("work s q --until-finished -- printf [%s] {} x{}"),
        "[a b; $(c) {}][xa b; $(c) {}]"
    );
    assert_eq!(sandbox.count("completed"), 1);
}

#[test]
fn the_json_summary_has_a_line_of_its_own() {
    for format in ["%s", r"%s\n"] {
        let sandbox = Sandbox::new();
        sandbox.ok("push s q x");
        let output = sandbox.ok(&format!("work s q --until-finished --json -- printf {format} {{}}"));
        assert!(output.starts_with("x\n{\"completed\":1,"), "{output}");
    }
}

#[test]
fn a_large_payload_goes_through_standard_input_but_fits_no_argument() {
    let (sandbox, line) = (Sandbox::new(), "x".repeat(3 << 20) + "\n");
    sandbox.pipe(&line, "push s q").ok();
    sandbox.run("work s q --until-finished -- echo {}").ends(3, "too long for an argument");
    sandbox.ok("retry s q");
    assert!(sandbox.ok("work s q --until-finished -- cat") == line);
}

#[test]
fn each_jobs_output_stays_together() {
    let sandbox = Sandbox::new();
    sandbox.ok("push s q a b");
    sandbox.make_gate();
    // They meet at the gate, between their two lines.
    let script = "read x; echo $x; if [ $x = a ]; then echo >gate; else read y <gate; fi; echo $x";
    let output = sandbox.ok(&format!("work s q -j 2 --until-finished $ {script}"));
    assert!(["a\na\nb\nb\n", "b\nb\na\na\n"].contains(&&*output), "{output}");
}

#[test]
fn failures_are_retried_and_keep_the_tail_of_their_stderr() {
    let sandbox = Sandbox::new();
    sandbox.ok("push s q 1 9 --attempts 3 --backoff 1h");
    let work = "work s q --until-finished --retry-delay 0s --permanent 8,9";
    let ran =
        sandbox.run(&format!("{work} $ read code; seq 9000 >&2; echo try $SLEDQ_ATTEMPT >&2; exit $code"));
    ran.ends(3, "0 jobs completed, 2 failed, 2 retried");
    let job = &sandbox.json("show s q 1")[0];
    let error = job["errors"][2]["message"].as_str().unwrap();
    assert!(error.starts_with("exit code 1\n") && error.ends_with("9000\ntry 3"), "{error}");
    assert_eq!(sandbox.json("show s q 2")[0]["attempts"], 1);
    sandbox.run("work s q --until-finished -- true").ends(3, "holds 2 failed jobs");
}

#[test]
fn a_time_limit_kills_a_job_that_will_not_stop() {
    let sandbox = Sandbox::new();
    sandbox.ok("push s q a --attempts 1");
    let ran = sandbox.run("work s q --until-finished --time-limit 200ms $ trap '' TERM; sleep 1000");
    ran.ends(3, "ran past its time limit of 200ms");
}

#[test]
fn the_rate_holds_back_starts_but_not_the_end() {
    let sandbox = Sandbox::new();
    sandbox.ok("push s q a b");
    let mut work = sandbox.start("work s q -j 2 --rate 1/h -- cat");
    assert_eq!(work.next_line(), "a\n");
    work.signal(Signal::INT);
    work.finish().ends(130, "1 job completed");
    assert_eq!(sandbox.ok("work s q --rate 1/h --until-finished -- cat"), "b\n");
}

#[test]
fn a_command_that_cannot_start_costs_no_attempt() {
    let sandbox = Sandbox::new();
    sandbox.ok("push s q a b c");
    sandbox.run("work s q -- ./missing {}").ends(1, "cannot start \"./missing\"");
    assert!(sandbox.json("list s q").iter().all(|job| job["state"] == "ready" && job["attempts"] == 0));
}

#[test]
fn the_first_interrupt_lets_running_jobs_finish() {
    let sandbox = Sandbox::new();
    sandbox.ok("push s q a b");
    sandbox.make_gate();
    let mut work = sandbox.start("work s q -j 1 $ cat gate");
    let gate = File::create(sandbox.path("gate")).unwrap();
    work.signal(Signal::INT);
    assert!(work.next_message().contains("finishing 1 running job"));
    drop(gate);
    work.finish().ends(130, "1 job completed");
    assert_eq!(sandbox.count("ready"), 1);
}

#[test]
fn the_second_interrupt_stops_the_whole_group_and_releases_the_job() {
    let sandbox = Sandbox::new();
    sandbox.ok("push s q a");
    sandbox.make_gate();
    let mut work = sandbox.start("work s q $ sleep 1000 >gate & wait");
    let gate = File::open(sandbox.path("gate")).unwrap();
    work.signal(Signal::INT);
    work.next_message();
    work.signal(Signal::INT);
    work.finish().ends(130, "1 put back");
    // It ends only once the grandchild is dead.
    assert_eq!(std::io::read_to_string(gate).unwrap(), "");
    assert_eq!(sandbox.json("list s q --state ready")[0]["attempts"], 0);
}

#[test]
fn the_second_interrupt_stops_a_run_whose_output_nobody_reads() {
    let sandbox = Sandbox::new();
    sandbox.ok("push s q a");
    let mut work = sandbox.start("work s q --json $ seq 100000");
    work.next_line();
    let _unread = work.0.stdout.take();
    work.signal(Signal::INT);
    work.next_message();
    work.signal(Signal::INT);
    work.finish().ends(130, "1 put back");
    assert_eq!(sandbox.json("list s q --state ready")[0]["attempts"], 0);
}

#[test]
fn a_rerun_resumes_after_kill_9() {
    let sandbox = Sandbox::new();
    sandbox.ok("push s q a b c");
    sandbox.make_gate();
    let work = sandbox.start("work s q -j 1 $ read x; [ $x = a ] || cat gate");
    let _gate = File::create(sandbox.path("gate")).unwrap();
    drop(work);
    assert_eq!(sandbox.ok("work s q -j 1 --until-finished -- cat"), "b\nc\n");
}

#[test]
fn a_second_worker_takes_over_when_the_owner_leaves() {
    let sandbox = Sandbox::new();
    let store = sandbox.serve();
    let events = store.events(16);
    sandbox.ok("push s q a");
    let mut work = sandbox.start("work s q -- cat");
    assert_eq!(work.next_line(), "a\n");
    await_event(&events, EventKind::Completed);
    drop(store);
    sandbox.ok("push s q b");
    assert_eq!(work.next_line(), "b\n");
}

#[test]
fn a_job_that_outlives_its_owner_is_not_started_twice() {
    let sandbox = Sandbox::new();
    let store = sandbox.serve();
    sandbox.ok("push s q a");
    sandbox.make_gate();
    let mut work = sandbox.start("work s q -j 2 $ read x; [ $x = b ] || cat gate; echo $x");
    let gate = File::create(sandbox.path("gate")).unwrap();
    drop(store);
    sandbox.ok("push s q b");
    assert_eq!(work.next_line(), "b\n");
    drop(gate);
    assert_eq!(work.next_line(), "a\n");
    work.signal(Signal::INT);
    work.finish().ends(130, "2 jobs completed");
}

#[test]
fn a_stalled_reader_of_stderr_holds_up_neither_a_time_limit_nor_an_interrupt() {
    let sandbox = Sandbox::new();
    let store = sandbox.serve();
    sandbox.ok("push s q loud quiet --attempts 1");
    sandbox.ok("push s q slow --attempts 1 --time-limit 1s");
    sandbox.make_gate();
    let events = store.events(16);
    let mut work = sandbox.start(
        "work s q -j 3 $ case $(cat) in loud) seq 100000 >&2;; quiet) cat gate; false;; slow) exec sleep 60;; esac",
    );
    work.next_message();
    // Now `quiet` fails, and the message about that has to wait.
    sandbox.write("gate", "");
    (0..2).for_each(|_| await_event(&events, EventKind::Failed));
    work.signal(Signal::TERM);
    await_event(&events, EventKind::Completed);
    assert_eq!(work.0.wait().unwrap().code(), Some(130));
}
