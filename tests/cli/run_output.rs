//! What a resumed `run` leaves in the file that its output goes to.

use std::fs::File;

use crate::sandbox::*;

fn numbers(last: u32) -> String {
    String::from_iter((1..=last).map(|number| format!("{number}\n")))
}

#[test]
fn the_same_line_gives_the_whole_output_after_a_kill() {
    for line in [
        "exec $0 run s -k -j 2 --from in -- sh job >out",
        "exec $0 run s -k -j 2 -- sh job < <(cat in) >out",
        "exec $0 run s -k -j 2 --from in -- sh job >>out",
    ] {
        let sandbox = Sandbox::new();
        sandbox.make_gate();
        sandbox.write("in", numbers(40));
        sandbox.write("job", "[ $1 != 20 -o -e again ] || cat gate; echo $1");
        let first = sandbox.in_shell(line);
        let _gate = File::create(sandbox.path("gate")).unwrap();
        drop(first);
        sandbox.write("again", "");
        for _ in 0..2 {
            sandbox.in_shell(line).finish().ok();
            assert_eq!(sandbox.read("out"), numbers(40), "{line}");
        }
    }
}

#[test]
fn earlier_output_keeps_its_place_and_its_tags_and_is_only_that_of_the_inputs_named() {
    let sandbox = Sandbox::new();
    sandbox.write("job", "echo $@; [ $1 != c -o -e mended ]");
    let run = |rest: &str| {
        let code = sandbox.in_shell(&format!("$0 run s -k --tag -n 2 {rest} >out")).finish().code;
        (code.unwrap(), sandbox.read("out"))
    };
    let all = "a b\ta b\nc d\tc d\ne\te\n";
    for _ in 0..2 {
        assert_eq!(run("-- sh job ::: a b c d e"), (3, all.to_owned()));
    }
    sandbox.write("mended", "");
    for _ in 0..2 {
        assert_eq!(
            run("--retry-failed --then 'echo end' -- sh job ::: a b c d e"),
            (0, format!("{all}end\n"))
        );
    }
    assert_eq!(run("-- sh job ::: e f"), (0, "e\te\nf\tf\n".to_owned()));
    assert_eq!(run("--earlier-output skip -- sh job ::: f g"), (0, "g\tg\n".to_owned()));
    assert_eq!(sandbox.ok("run s -k -n 2 --earlier-output print -- sh job ::: a b h"), "a b\nh\n");
}

#[cfg(target_os = "linux")]
#[test]
fn one_redirection_around_several_runs_gets_each_output_once() {
    let sandbox = Sandbox::new();
    for _ in 0..2 {
        sandbox
            .in_shell("{ echo title; $0 run s -k -- echo ::: a b; $0 run s -k -- echo ::: a b c; } >out")
            .finish()
            .ok();
        assert_eq!(sandbox.read("out"), "title\na\nb\nc\n");
    }
}

#[test]
fn earlier_output_that_the_log_lacks_is_refused_with_the_ways_out() {
    let sandbox = Sandbox::new();
    let run =
        |redirection: &str| sandbox.in_shell(&format!("$0 run s -- seq ::: 1 20000 {redirection}")).finish();
    run(">out").ok();
    run(">>out").ok();
    run(">out").ends(1, "kept only 65536 of its 108894 bytes; append with >>");
    sandbox.ok("purge s run 1 --yes");
    run(">out").ends(1, "the job has been purged");
}

/// The limit on a file's size kills the run at an exact byte of its output.
#[cfg(target_os = "linux")]
#[test]
fn output_that_a_kill_cut_off_is_continued_and_not_repeated() {
    for flags in ["-k", "-j 1 --tag"] {
        let sandbox = Sandbox::new();
        let _owner = sandbox.serve();
        let line = format!("$0 run s {flags} -- seq ::: 3 30000 2 >>out");
        assert_ne!(sandbox.in_shell(&format!("ulimit -c 0 -f 100; {line}")).finish().code, Some(0));
        assert_eq!(sandbox.read("out").len(), 100 << 10);
        sandbox.in_shell(&line).finish().ok();
        let whole = sandbox.ok(&format!("run s --queue whole {flags} -- seq ::: 3 30000 2"));
        assert!(sandbox.read("out") == whole, "{flags}");
    }
}

/// Standard error is printed next, and nobody reads it. So the kill comes between the output and the outcome.
#[cfg(target_os = "linux")]
#[test]
fn a_job_that_was_killed_after_it_printed_is_neither_printed_nor_run_again() {
    let sandbox = Sandbox::new();
    let line = "exec $0 run s -- sh -c 'echo $0 | tee -a ran; seq 100000 >&2' ::: a >>out";
    let mut first = sandbox.in_shell(line);
    assert_eq!(first.next_message(), "1\n");
    drop(first);
    sandbox.in_shell(&format!("echo restart >>out; {line}")).finish().ends(0, "1 job completed");
    assert_eq!(
        [sandbox.read("out"), sandbox.read("ran"), sandbox.ok("log s 1")],
        ["a\nrestart\n", "a\n", "a\n"]
    );
}
