//! `run` and `log`.

use rustix::process::Signal;
use serde_json::json;

use crate::sandbox::*;

#[test]
fn the_same_line_skips_what_is_finished_and_adds_what_is_new() {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.pipe("a\nb\na\n", "run s -k -- echo {#} {}").ok(), "1 a\n2 b\n3 a\n");
    assert_eq!(sandbox.pipe("a\nb\na\n", "run s -k -- echo {#} {}").ok(), "");
    let ran = sandbox.pipe("c\na\na\nb\na\n", "run s -k -- echo {#} {}");
    ran.ends(0, "2 jobs completed, 0 failed, 0 retried; 3 inputs known from before");
    assert_eq!(ran.stdout, "4 c\n5 a\n");
    sandbox.ok("forget s run b");
    assert_eq!(sandbox.pipe("a\nb\n", "run s -k -- echo {#} {}").ok(), "6 b\n");
}

#[test]
fn a_forgotten_input_runs_again_as_often_as_it_is_listed() {
    let (sandbox, long) = (Sandbox::new(), "x".repeat(5000));
    for input in ["a", &long] {
        let run = || sandbox.pipe(format!("{input}\n").repeat(3), "run s -- echo {}").ok();
        assert_eq!(run().lines().count(), 3);
        sandbox.ok(&format!("forget s run {input}"));
        assert_eq!(run().lines().count(), 3);
    }
}

#[test]
fn a_failure_is_redone_only_when_asked() {
    let (sandbox, script) = (Sandbox::new(), "$ echo {}; test {} = a -o -e mended");
    let run = |flags: &str| sandbox.pipe("a\nb\n", &format!("run s -k {flags}{script}"));
    for printed in ["a\nb\n", ""] {
        let ran = run("");
        ran.ends(3, "--retry-failed");
        assert_eq!(ran.stdout, printed);
    }
    std::fs::write(sandbox.path("mended"), "").unwrap();
    assert_eq!(run("--retry-failed ").ok(), "b\n");
}

#[test]
fn a_retried_job_keeps_its_turn_and_prints_only_its_last_attempt() {
    let ran = Sandbox::new().pipe(
        "a\nb\nc\n",
        "run s -k -j 3 --attempts 3 $ echo {} $SLEDQ_ATTEMPT; test {} != a -o $SLEDQ_ATTEMPT = 3",
    );
    assert_eq!(ran.ok(), "a 3\nb 1\nc 1\n");
}

#[test]
fn kills_cost_no_attempt() {
    let (sandbox, line) =
        (Sandbox::new(), "run s --line-buffer $ echo {} $SLEDQ_ATTEMPT; test -e done || read line <gate");
    sandbox.make_gate();
    for _ in 0..3 {
        let mut run = sandbox.feed("a\n", line);
        assert_eq!(run.next_line(), "a 1\n");
        run.signal(Signal::KILL);
        run.0.wait().unwrap();
    }
    std::fs::write(sandbox.path("done"), "").unwrap();
    assert_eq!(sandbox.pipe("a\n", line).ok(), "a 1\n");
}

#[test]
fn another_command_is_refused_with_the_ways_out() {
    let sandbox = Sandbox::new();
    sandbox.run("run s -- false ::: a").ends(3, "failed");
    for line in ["run s -- echo ::: a", "run s -n 2 -- false ::: a", "run s --dry-run -- false x ::: a"] {
        sandbox
            .run(line)
            .ends(1, "belongs to another command: sledq run -- false; give this one its own with --queue");
    }
    assert_eq!(sandbox.ok("run s --queue other -- echo ::: a"), "a\n");
    assert_eq!(sandbox.ok("run s --new-command --retry-failed -- echo ::: a"), "a\n");
    sandbox.ok("push s q a");
    sandbox.run("run s --queue q --new-command -- echo ::: b").ends(1, "was not made by `sledq run`");
    sandbox.run("log s --queue q").ends(1, "has no log");
}

#[test]
fn inputs_are_worked_as_they_arrive() {
    let sandbox = Sandbox::new();
    let mut run = sandbox.start("run s -- echo");
    for line in ["a\n", "b\n"] {
        std::io::Write::write_all(run.0.stdin.as_mut().unwrap(), line.as_bytes()).unwrap();
        assert_eq!(run.next_line(), line);
    }
    run.finish().ends(0, "2 jobs completed");
}

#[test]
fn output_is_kept_in_order_although_the_first_job_ends_last() {
    let sandbox = Sandbox::new();
    sandbox.make_gate();
    let script = "case {} in a) read line <gate;; c) echo >gate;; esac; printf '{}1\\n{}2'; echo {}3 >&2";
    let ran = sandbox.pipe("a\nb\nc\n", &format!("run s -k -j 2 --tag $ {script}"));
    assert!(ran.stderr.starts_with("a\ta3\nb\tb3\nc\tc3\n"), "{ran:?}");
    assert_eq!(ran.ok(), "a\ta1\na\ta2\nb\tb1\nb\tb2\nc\tc1\nc\tc2\n");
}

#[test]
fn a_closed_pipe_ends_a_job_that_prints_for_ever() {
    let sandbox = Sandbox::new();
    let mut run = sandbox.start("run s --queue q --line-buffer -- yes ::: a");
    assert_eq!(run.next_line(), "a\n");
    drop(run.0.stdout.take());
    assert_eq!((run.finish().code, sandbox.count("ready")), (Some(141), 1));
}

#[test]
fn a_closed_pipe_is_no_success_while_work_is_left() {
    let sandbox = Sandbox::new();
    sandbox.ok("push s q a b c");
    for (line, code) in [
        ("run s -j 1 -- echo ::: a b c", 141),
        ("run s --queue then --then true -- echo ::: a", 141),
        ("run s --queue last --then yes -- true ::: a", 141),
        ("work s q -j 1 --until-finished -- cat", 141),
        ("work s q -j 2 --until-finished -- cat", 0),
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        assert_eq!(
            sandbox.command(line).stdout(writer).output().unwrap().status.code(),
            Some(code),
            "{line}"
        );
    }
    assert_eq!(sandbox.ok("run s -k -- echo ::: a b c"), "b\nc\n");
}

#[test]
fn it_halts_after_so_many_failures_and_can_go_on() {
    let sandbox = Sandbox::new();
    sandbox.run("run s --queue q -j 1 --halt 2 -- false ::: a b c d e").ends(3, "halted after 2 failures");
    assert_eq!(sandbox.count("failed"), 2);
    sandbox.run("run s --queue q -- false ::: a b c d e").ends(3, "holds 5 failed jobs");
}

#[test]
fn halting_takes_the_forms_of_gnu_parallel() {
    let sandbox = Sandbox::new();
    sandbox.run("run s -j 1 --halt soon,fail=2 -- false ::: a b c d").ends(3, "halted after 2 failures");
    sandbox.make_gate();
    let script = "case {} in slow) exec sleep 60 >gate;; *) : <gate; false;; esac";
    let ran =
        sandbox.pipe("slow\nbad\nlater\n", &format!("run s --queue q -j 2 --halt now,fail=1 $ {script}"));
    ran.ends(3, "0 jobs completed, 1 failed, 0 retried, 1 put back");
    assert_eq!(sandbox.count("ready"), 2);
    sandbox.run("run s --halt now,success=1 -- false ::: a").ends(2, "now,fail=N");
    assert!(sandbox.ok("run --help").contains("GNU parallel reads 2 as now,fail=1"));
}

#[test]
fn a_dry_run_prints_what_is_left_and_changes_nothing() {
    let sandbox = Sandbox::new();
    assert_eq!(
        sandbox.pipe("a b\nc\n", "run s --dry-run --then true -- test c !=").ok(),
        "test c '!=' 'a b'\ntest c '!=' c\ntrue\n"
    );
    assert!(!sandbox.path("s").exists());
    sandbox.pipe("a b\nc\n", "run s -- test c !=").ends(3, "1 failed");
    let before = sandbox.ok("export s");
    assert_eq!(
        sandbox.pipe("a b\nc\nd\n", "run s --dry-run --retry-failed -- test c !=").ok(),
        "test c '!=' c\ntest c '!=' d\n"
    );
    assert_eq!(sandbox.ok("export s"), before);
}

#[test]
fn inputs_that_share_a_command_are_resumed_one_by_one_under_new_numbers() {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.ok("run s -k -n 2 -- echo {#} {} ::: a b c"), "1 a b\n2 c\n");
    assert_eq!(sandbox.ok("run s -k -n 2 -- echo {#} {} ::: a x b c y z"), "4 x y\n5 z\n");
    assert_eq!(sandbox.ok("log s 2"), "1 a b\n");
}

#[test]
fn the_final_step_runs_once_after_all_have_succeeded_and_again_after_new_inputs() {
    let sandbox = Sandbox::new();
    let run = |flags: &str, inputs| {
        sandbox.pipe(inputs, &format!("run s --then uname{flags} $ test {{}} != b -o -e mended"))
    };
    run("", "a\nb\n").ends(3, "the final step waits");
    std::fs::write(sandbox.path("mended"), "").unwrap();
    let printed = [run(" --retry-failed", "a\nb\n"), run("", "a\nb\n"), run("", "a\nb\nc\n")]
        .map(|ran| ran.ok().lines().count());
    assert_eq!(printed, [1, 0, 1]);
    sandbox.run("run s --queue q --then false -- true ::: a").ends(3, "sledq log --queue q-then");
    sandbox.ok("run s --queue q --then true -- true ::: a");
    let mut piped = sandbox.command("run s");
    assert_eq!(piped.args(["--then", "cat a > b", "--", "true"]).output().unwrap().status.code(), Some(2));
}

#[test]
fn the_log_has_each_ending_and_output_up_to_its_size() {
    let sandbox = Sandbox::new();
    sandbox
        .pipe("0\n7\n", "run s -j 1 --keep-output 4 $ printf abcdefg; printf 1234567 >&2; exit {}")
        .ends(3, "1 failed");
    let log = sandbox.json("log s");
    for (line, (state, code)) in log.iter().zip([("completed", 0), ("failed", 7)]) {
        assert_eq!(
            (&line["state"], &line["exit_code"], &line["input"]["json"]),
            (&json!(state), &json!(code), &json!(code.to_string()))
        );
        assert_eq!(
            (&line["stdout"], &line["stderr"]),
            (&json!({ "bytes": 7, "text": "abcd" }), &json!({ "bytes": 7, "text": "4567" }))
        );
        assert!(
            line["seconds"].as_f64() > Some(0.0)
                && line["started"].as_str().unwrap().parse::<jiff::Timestamp>().is_ok()
        );
    }
    assert_eq!((log.len(), sandbox.ok("log s --failed").lines().count()), (2, 2));
    let one = sandbox.run("log s 2");
    one.ends(0, "only the first 4 of 7 bytes");
    assert_eq!(one.stdout, "abcd");
}

#[test]
fn more_than_a_thousand_finished_jobs_are_remembered() {
    let (sandbox, inputs) =
        (Sandbox::new(), String::from_iter((0..1100).map(|number| format!("{number}\n"))));
    assert_eq!(sandbox.pipe(&inputs, "run s -k -j 8 -- echo").ok(), inputs);
    assert_eq!((sandbox.pipe(&inputs, "run s -- echo").ok().len(), sandbox.json("log s").len()), (0, 1100));
}

#[test]
fn inputs_that_are_cancelled_forgotten_purged_or_dropped_count_as_the_manual_says() {
    let (sandbox, line) = (Sandbox::new(), "run s -j 1 --halt 1 --then uname -- test -e ::: a b");
    sandbox.run(line).ends(3, "1 input left");
    sandbox.ok("forget s run a");
    sandbox.ok("cancel s run 2");
    ["a", "b"].map(|name| std::fs::write(sandbox.path(name), "")).into_iter().for_each(Result::unwrap);
    sandbox.run(line).ends(
        3,
        "1 job completed, 0 failed, 0 retried; 1 input known from before\nthe queue holds 1 cancelled job",
    );
    for (change, final_steps) in
        [("retry s run 2", 1), ("purge s run --state completed --yes", 0), ("drop s run --yes", 1)]
    {
        sandbox.ok(change);
        assert_eq!(sandbox.ok(line).lines().count(), final_steps, "{change}");
    }
}

#[test]
fn a_queue_keeps_its_directory_until_it_is_told_of_a_move() {
    let sandbox = Sandbox::new();
    for directory in ["a", "b"] {
        std::fs::create_dir(sandbox.path(directory)).unwrap();
        ["1", "2", "3"].iter().for_each(|name| sandbox.write(&format!("{directory}/{name}"), ""));
    }
    let run_in = |directory: &str, rest: &str| {
        let mut command = sandbox.command(&format!("run ../s -j 1 {rest}"));
        Running(command.current_dir(sandbox.path(directory)).spawn().unwrap()).finish()
    };
    let files = |directory| std::fs::read_dir(sandbox.path(directory)).unwrap().count();
    run_in("a", "--halt 1 -- rm ::: 1 nope 2").ends(3, "1 input left");
    for flags in ["", "--new-command ", "--dry-run "] {
        run_in("b", &format!("{flags}-- rm ::: 1 3")).ends(1, "add --new-directory if the files have moved");
    }
    assert_eq!((files("a"), files("b")), (2, 3));

    std::fs::rename(sandbox.path("a"), sandbox.path("moved")).unwrap();
    run_in("moved", "--new-directory -- rm ::: 1").ends(3, "1 job completed");
    run_in("moved", "-- rm ::: 3").ends(3, "1 job completed");
    assert_eq!(files("moved"), 0);
}

#[test]
fn a_queue_that_names_no_directory_takes_that_of_its_next_run() {
    let sandbox = Sandbox::new();
    let options = sledq::QueueOptions::new().codec(sledq::Codec::Json).description("sledq run -- echo");
    sandbox.serve().queue_with("run", options).unwrap().push(&"left".to_owned()).unwrap();
    assert_eq!(sandbox.ok("run s -k -- echo ::: new"), "left\nnew\n");
    let mut elsewhere = sandbox.command("run . -- echo ::: a");
    Running(elsewhere.current_dir(sandbox.path("s")).spawn().unwrap())
        .finish()
        .ends(1, "belongs to the directory");
}
