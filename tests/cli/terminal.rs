//! What the terminal and the parent process do to `work` and its jobs.

use rustix::process::{Pid, Signal, WaitOptions, waitpid};

use crate::sandbox::*;

fn with_one_job() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.ok("push s q a --attempts 1");
    sandbox.make_gate();
    sandbox
}

/// Waits for a job to write to the gate.
fn hear(sandbox: &Sandbox) -> String {
    std::fs::read_to_string(sandbox.path("gate")).unwrap()
}

#[test]
fn a_hangup_or_quit_reaches_the_jobs_and_fails_none() {
    for (signal, name) in [(Signal::HUP, "HUP"), (Signal::QUIT, "QUIT")] {
        let sandbox = with_one_job();
        let job = format!(
            "exec 2>&-; trap 'echo {name} >gate; kill $!; exit 1' {name}; sleep 60 & echo >gate; wait # {{}}"
        );
        let work = sandbox.feed("a", &format!("run s $ {job}"));
        hear(&sandbox);
        work.signal(signal);
        assert_eq!((hear(&sandbox).trim(), work.finish().code), (name, None));
        assert_eq!(sandbox.json("stats s run")[0]["counts"]["ready"], 1);
    }
}

#[test]
fn ctrl_z_and_fg_reach_the_jobs() {
    let sandbox = with_one_job();
    let job = "trap 'echo stop >gate' TSTP; trap 'echo go >gate; kill $!; exit 0' CONT; (trap '' TSTP; echo >gate; exec sleep 60) & while :; do wait; done";
    let work = sandbox.start(&format!("work s q --until-finished $ {job}"));
    hear(&sandbox);
    work.signal(Signal::TSTP);
    assert_eq!(hear(&sandbox), "stop\n");
    assert!(waitpid(Some(Pid::from_child(&work.0)), WaitOptions::UNTRACED).unwrap().unwrap().1.stopped());
    work.signal(Signal::CONT);
    assert_eq!(hear(&sandbox), "go\n");
    work.finish().ends(0, "1 job completed");
}

#[test]
fn it_works_under_nohup_and_with_sigchld_ignored() {
    let sandbox = with_one_job();
    let work =
        sandbox.in_shell("trap '' HUP CHLD; exec $0 work s q --until-finished -- sh -c 'kill -HUP $PPID $$'");
    work.finish().ends(0, "1 job completed");
}

#[cfg(target_os = "linux")]
#[test]
fn a_job_that_reads_the_terminal_fails_at_once() {
    let sandbox = with_one_job();
    let work = format!(
        "{} work s q --until-finished -- sh -c 'stty sane </dev/tty; head -n 1 /dev/tty'",
        env!("CARGO_BIN_EXE_sledq")
    );
    let mut work = sandbox.in_shell(&format!("exec timeout 60 script -qec \"{work}\" /dev/null"));
    let _keys = work.0.stdin.take();
    assert_eq!(work.finish().code, Some(3));
    assert!(sandbox.ok("show s 1").contains("/dev/tty"));
}

#[cfg(target_os = "linux")]
#[test]
fn a_time_limit_holds_beside_the_bar_while_nobody_reads_the_output() {
    let sandbox = Sandbox::new();
    sandbox.ok("push s q loud brief");
    sandbox.ok("push s q slow --attempts 1 --time-limit 2s");
    sandbox.make_gate();
    // `brief` redraws the bar after `loud` has filled the pipe, which is not read until `slow` is stopped.
    let job = "read x; case $x in
        loud) seq 100000 ;;
        brief) cat begun ;;
        slow) exec sleep 60 >gate ;;
    esac";
    std::fs::write(sandbox.path("job"), job).unwrap();
    let work = format!(
        "mkfifo begun; {} work s q -j 3 --until-finished -- sh job | (head -c 1; : >begun; cat gate - >/dev/null)",
        env!("CARGO_BIN_EXE_sledq")
    );
    let mut work = sandbox.in_shell(&format!("TERM=xterm exec timeout 30 script -qec \"{work}\" /dev/null"));
    let _keys = work.0.stdin.take();
    assert_eq!(work.finish().code, Some(0));
    assert!(sandbox.ok("list s q --state failed --json").contains("time limit"));
}

#[test]
fn a_job_that_exits_and_leaves_a_child_with_its_output_is_completed_once() {
    let ran = with_one_job().run("work s q --until-finished --time-limit 1s $ echo once; sleep 60 &");
    ran.ends(0, "1 job completed, 0 failed, 0 retried");
    assert_eq!(ran.stdout, "once\n");
}

#[test]
fn cancel_with_kill_ends_the_process() {
    let sandbox = with_one_job();
    let work = sandbox.start(
        "work s q --until-finished $ trap 'echo ended >gate; exit' TERM; sleep 600 & echo >gate; wait",
    );
    hear(&sandbox);
    sandbox.run("cancel s q --state running --kill").ends(0, "cancelled 1 job");
    assert_eq!(hear(&sandbox), "ended\n");
    work.finish().ends(0, "job 1 was cancelled");
    assert_eq!(sandbox.count("cancelled"), 1);
}

#[cfg(target_os = "linux")]
#[test]
fn a_purge_spares_the_jobs_that_came_while_it_asked() {
    use std::io::{BufRead, BufReader, Write};

    let sandbox = with_one_job();
    let mut purge = sandbox.in_shell("exec timeout 60 script -qec \"$0 purge s q --state ready\" /dev/null");
    let mut question = Vec::new();
    BufReader::new(purge.0.stdout.as_mut().unwrap()).read_until(b'?', &mut question).unwrap();
    assert!(question.starts_with(b"Remove 1 ready job"));
    sandbox.ok("push s q later");
    let mut keys = purge.0.stdin.take().unwrap();
    keys.write_all(b"y\n").unwrap();
    purge.finish().ok();
    assert_eq!(sandbox.ok("pop s q -n 9"), "later\n");
}

#[cfg(target_os = "linux")]
#[test]
fn the_bar_has_the_total_of_a_file_before_all_of_it_is_queued() {
    let sandbox = Sandbox::new();
    sandbox.write("in", String::from_iter((0..200_000).map(|line| format!("{line}\n"))));
    let run = format!("{} run s -j 1 --halt 1 --from in -- false", env!("CARGO_BIN_EXE_sledq"));
    let mut run = sandbox.in_shell(&format!("TERM=xterm exec script -qec 'stty cols 120; {run}' /dev/null"));
    let _keys = run.0.stdin.take();
    let screen = run.finish().stdout;
    assert!(screen.contains("/200,000"), "{screen}");
}
