//! Which inputs `run` takes for new, and how it groups and numbers them.

use std::io::Write;
use std::time::Duration;

use sledq::State;

use crate::sandbox::*;

#[test]
fn runs_that_overlap_never_share_a_number() {
    let sandbox = Sandbox::new();
    let mut first = sandbox.start("run s $ echo {#} {} >>numbers; echo {}");
    first.0.stdin.as_mut().unwrap().write_all(b"a\n").unwrap();
    assert_eq!(first.next_line(), "a\n");
    sandbox.pipe("b\n", "run s $ echo {#} {} >>numbers; echo {}").ok();
    first.0.stdin.as_mut().unwrap().write_all(b"b\nc\n").unwrap();
    first.finish().ends(0, "1 input known from before");
    assert_eq!(sandbox.read("numbers"), "1 a\n2 b\n3 c\n");

    let inputs = |from: u32| String::from_iter((from..from + 100).map(|input| format!("{input}\n")));
    let runs =
        [0, 50, 100, 150].map(|from| sandbox.feed(inputs(from), "run s --queue q -n 3 -- echo {#} {}"));
    let printed = runs.map(|run| run.finish().ok()).concat();
    let numbers =
        std::collections::HashSet::<_>::from_iter(printed.lines().map(|line| line.split(' ').next()));
    assert_eq!(
        (numbers.len(), printed.split_whitespace().count() - numbers.len()),
        (printed.lines().count(), 250)
    );
}

#[test]
fn a_purged_input_is_new_again_unless_it_had_completed() {
    for (flags, inputs, field) in [
        ("", "ok\nbad\nbad\n", "{}"),
        (" --json", "{\"z\": \"ok\"}\n{\"z\": \"bad\"}\n{\"z\": \"bad\"}\n", "{z}"),
        (" --csv", "z,a\nok,1\nbad,2\nbad,2\n", "{z}"),
    ] {
        let sandbox = Sandbox::new();
        let line = format!("run s --then uname{flags} $ echo {field} >>ran; test {field} = ok");
        sandbox.pipe(inputs, &line).ends(3, "2 failed");
        for purge in ["purge s run --state completed,failed --yes", "purge s run 5 --yes"] {
            sandbox.ok(purge);
            sandbox.pipe(inputs, &line).ends(3, "the final step waits");
        }
        assert_eq!(["ok", "bad"].map(|input| sandbox.read("ran").matches(input).count()), [1, 5], "{flags}");
    }
}

#[test]
fn an_input_or_a_final_step_that_a_program_has_purged_is_new_again() {
    let (sandbox, line) = (Sandbox::new(), "run s --then false -- test ok = ::: ok bad");
    let purge_failed = |queue| {
        let queue = sandbox.serve().existing_untyped_queue(queue).unwrap();
        assert_eq!(queue.purge(State::Failed, Duration::ZERO).unwrap(), 1);
    };
    sandbox.run(line).ends(3, "1 failed");
    purge_failed("run");
    assert_eq!(sandbox.ok("run s --dry-run -- test ok = ::: ok bad"), "test ok '=' bad\n");
    sandbox.run(line).ends(3, "0 jobs completed, 1 failed, 0 retried; 1 input known");

    let line = "run s --queue q --then false -- true ::: a";
    sandbox.run(line).ends(3, "the final step has failed");
    purge_failed("q-then");
    sandbox.run(line).ends(3, "the final step has failed");
}

#[test]
fn an_input_that_is_running_is_not_forgotten() {
    let sandbox = Sandbox::new();
    sandbox.make_gate();
    let run = sandbox.start("run s -- cat ::: gate");
    let gate = std::fs::File::create(sandbox.path("gate")).unwrap();
    sandbox.run("forget s run gate").ends(1, "is running as job 1");
    drop(gate);
    run.finish().ends(0, "1 job completed");
}

#[test]
fn a_command_that_would_be_too_long_is_split() {
    let sandbox = Sandbox::new();
    sandbox.write("in", String::from_iter((0..3000).map(|name| format!("{name:0200}\n"))));
    // On Linux, the arguments may take a quarter of the stack.
    let run = |stack: u32, rest: &str| {
        sandbox.in_shell(&format!("ulimit -s {stack}; $0 run s -k -n 3000 --from in {rest}")).finish()
    };
    let printed = run(2048, "-- sh -c 'echo $0 $#' {#} {}").ok();
    let lines = Vec::from_iter(printed.lines().map(|line| line.split_once(' ').unwrap()));
    assert_eq!(Vec::from_iter(lines.iter().map(|(number, _)| *number)), ["1", "2"]);
    assert_eq!(lines.iter().map(|(_, inputs)| inputs.parse::<u32>().unwrap()).sum::<u32>(), 3000);

    run(8192, "--queue q -- false").ends(3, "3000 failed");
    run(2048, "--queue q --new-command --retry-failed -- true").ends(0, "3000 jobs completed");
}

#[test]
fn more_jobs_than_there_are_descriptors_run_fewer_at_a_time() {
    let sandbox = Sandbox::new();
    sandbox.make_gate();
    for (queue, ulimit, message) in
        [("hard", "-n", "the limit on open files allows"), ("soft", "-Sn", "100 jobs completed")]
    {
        // Each job waits for a line, and the lines come only once as many have begun as the limit allows.
        let gate = std::fs::File::options().read(true).write(true).open(sandbox.path("gate")).unwrap();
        let mut run = sandbox.in_shell(&format!(
            "ulimit {ulimit} 160; $0 run s --queue {queue} -j 100 --line-buffer -- sh -c 'echo; read x <gate' ::: {{1..100}}"
        ));
        (0..if queue == "soft" { 100 } else { 10 }).for_each(|_| assert_eq!(run.next_line(), "\n"));
        (&gate).write_all(&[b'\n'; 100]).unwrap();
        run.finish().ends(0, message);
    }
}
