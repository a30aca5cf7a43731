//! The files that `run` watches and writes, across runs.

use crate::sandbox::*;

#[test]
fn an_input_runs_again_when_its_file_has_changed_and_keeps_its_place() {
    let (sandbox, line) = (Sandbox::new(), "run s -k --if-changed -- cat ::: a b c");
    ["a", "b", "c"].iter().for_each(|name| sandbox.write(name, format!("{name}\n")));
    assert_eq!([sandbox.ok(line), sandbox.ok(line)], ["a\nb\nc\n", ""]);
    sandbox.write("a", "A2\n");
    std::fs::remove_file(sandbox.path("c")).unwrap();
    assert_eq!(
        [sandbox.ok(&line.replace("-k", "--dry-run")), sandbox.ok(line), sandbox.ok(line)],
        ["cat a\n", "A2\n", ""]
    );
    assert_eq!(sandbox.ok("log s --output"), "A2\nb\nc\n");
    sandbox.run(&line.replace("-k", "-X")).ends(2, "needs a command for each input");
}

#[test]
fn the_job_log_of_another_program_is_not_taken_for_resumed() {
    let (sandbox, line) = (Sandbox::new(), "run s --resume --joblog log -- echo ::: a");
    assert_eq!([sandbox.ok(line), sandbox.ok(line)], ["a\n", ""]);
    let log = sandbox.read("log");
    sandbox.run(&line.replace("run s", "run other")).ends(1, "resumes only from its store");
    assert_eq!(sandbox.read("log"), log);
}

#[test]
fn a_failed_input_and_one_of_a_run_without_the_flag_are_watched_too() {
    let sandbox = Sandbox::new();
    ["a", "b", "c"].iter().for_each(|name| sandbox.write(name, if *name == "b" { "no\n" } else { "yes\n" }));
    let date = |name, seconds: u64| {
        let file = std::fs::File::options().write(true).open(sandbox.path(name)).unwrap();
        file.set_modified(std::time::UNIX_EPOCH + std::time::Duration::from_secs(seconds)).unwrap()
    };
    date("c", 0);
    sandbox.run("run s -- grep -H yes ::: a b c").ends(3, "1 failed");
    sandbox.write("b", "yes\n");
    ["a", "b"].into_iter().for_each(|name| date(name, 1 << 33));
    assert_eq!(sandbox.ok("run s -k --if-changed -- grep -H yes ::: a b c"), "a:yes\nb:yes\n");
    sandbox.run("run s --queue own --if-changed -- touch ::: c").ends(0, "has changed while it ran");
}

#[test]
fn a_job_log_has_each_command_once_whatever_became_of_the_file() {
    let sandbox = Sandbox::new();
    let columns = || {
        let log = sandbox.read("log");
        let mut rows = Vec::from_iter(
            log.lines()
                .skip(1)
                .map(|row| Vec::from_iter(row.split('\t')))
                .map(|row| [row[0], row[6], row[8]].join("|")),
        );
        rows.sort();
        rows
    };
    sandbox.run_words("run s -n 2 --joblog log -- test -n :::", &["a", "-o", "tab\there"]);
    assert_eq!(columns(), ["1|2|test -n a -o", "2|0|test -n 'tab\\there'"]);
    sandbox.write("log", "torn by a kill");
    sandbox.run("run s -n 2 --joblog log -- test -n ::: c");
    assert_eq!(columns(), ["1|2|test -n a -o", "2|0|test -n 'tab\\there'", "4|0|test -n c"]);
    sandbox.run("run s -n 2 --joblog +log -- test -n ::: d");
    assert_eq!(columns().len(), 4);
}

#[test]
fn results_are_whole_and_stay_in_their_directory() {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.ok("run s --results out --keep-output 1B -- echo ::: .. ../x"), "");
    assert_eq!([sandbox.read("out/1/\\../stdout"), sandbox.read("out/1/..\\_x/stdout")], ["..\n", "../x\n"]);
    sandbox.ok("run s --results named/{#}.txt -- echo ::: a");
    assert_eq!([sandbox.read("named/3.txt"), sandbox.read("named/3.txt.err")], ["a\n", ""]);
    sandbox
        .run(&format!("run s --results out -- echo ::: {} b", "x".repeat(300)))
        .ends(3, "name the files by {#}");
    assert_eq!(sandbox.read("out/1/b/stdout"), "b\n");
}

#[test]
fn the_log_prints_all_output_in_order_and_says_what_is_missing() {
    let sandbox = Sandbox::new();
    sandbox
        .pipe("a\nb\nlong\n", "run s -j 1 --keep-output 3B $ test -e ok -o $0 != a && echo $0")
        .ends(3, "1 failed");
    sandbox.write("ok", "");
    sandbox.pipe("", "run s --retry-failed $ test -e ok -o $0 != a && echo $0").ok();
    let printed = sandbox.run("log s --output");
    printed.ends(1, "1 job whose output was cut");
    assert_eq!(printed.stdout, "a\nb\nlon");

    sandbox.ok("push s q one two");
    sandbox.run("log s --queue q").ends(1, "--keep-output");
    sandbox.ok("work s q --until-finished --keep-output 1KiB -- echo {}");
    assert_eq!(sandbox.ok("log s --queue q --output"), "one\ntwo\n");
}

#[test]
fn lists_from_files_resume_and_a_blank_line_is_never_passed_over_in_silence() {
    let sandbox = Sandbox::new();
    sandbox.write("a", "\u{feff}1\r\n2\r\n\r\n");
    assert_eq!(sandbox.ok("run s -k -- echo :::: a :::+ x y z"), "1 x\n2 y\n");
    sandbox.write("a", "1\n2\n3\n");
    assert_eq!(sandbox.ok("run s -k -- echo :::: a :::+ x y z"), "3 z\n");
    sandbox.write("a", "1\n\n3\n");
    sandbox.run("run s -- echo :::: a :::+ x y z").ends(1, "line 2: it is blank");
    sandbox.run("run s --queue one -a a -- echo").ends(0, "line 2 is blank");
}
