//! `run` beside GNU parallel and xargs, which `.ci/run` installs.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;

use crate::sandbox::*;

const PATHS: &str = "a.txt\ndir/sub/b.tar.gz\n/c\n.profile\ndir.d/e\ndir/\n/\nf.\n../g h.i\na//b//\nd/.e\n'q' \"r\" $HOME\n-n\na.txt\n";

fn compare(flags: &str, command: &str, peer: &str) {
    let sandbox = Sandbox::new();
    std::fs::write(sandbox.path("in"), PATHS).unwrap();
    let (program, peer_flags) = peer.split_once(' ').unwrap();
    let mut theirs = Command::new(program);
    theirs.args(peer_flags.split(' ').chain(command.split(' '))).env("HOME", sandbox.path(""));
    let theirs = theirs.stdin(std::fs::File::open(sandbox.path("in")).unwrap()).output().unwrap();
    assert!(theirs.status.success() && !theirs.stdout.is_empty(), "{theirs:?}");
    assert_eq!(
        sandbox.pipe(PATHS, &format!("run s {flags} -- {command}")).ok(),
        String::from_utf8(theirs.stdout).unwrap(),
        "{command}"
    );
}

#[test]
#[ignore = "needs GNU parallel"]
fn placeholders_lists_and_tags_mean_what_they_do_in_gnu_parallel() {
    for (flags, words) in [
        ("-k", "{} {.} {/} {//} {/.} {#} {1} {1/.} x{}y{.}"),
        ("-k", "last"),
        ("-j 1", "{%} {}"),
        ("-k --tag", "{/} {#}"),
        ("-k -n 2", "{#} {2} {1.}"),
        ("-k -n 3", "{#} {.}"),
        ("-k", "{2}-{1.} {-1} {#} ::: a.b c/d ::: 1 2 3"),
        ("-k --tag", "all ::: a b ::: c d ::: e"),
    ] {
        compare(flags, &format!("printf [%s]\\n {words}"), &format!("parallel --will-cite -q {flags}"));
    }
}

#[test]
#[ignore = "needs GNU xargs"]
fn inputs_are_grouped_as_by_xargs() {
    for per_command in [1, 4, 100] {
        compare(&format!("-k -n {per_command}"), "echo first", &format!("xargs -d \\n -n {per_command}"));
    }
}

const AWKWARD_NAMES: [&str; 7] = [
    "plain.txt",
    "two words.txt",
    "it's.txt",
    "say \"hi\".txt",
    "$(touch pwned) `id`.txt",
    "a;b&c|d>e*.txt",
    "é\\ü.v2.txt",
];

/// Its output, whether it succeeded, its messages, and the files that it left.
fn run_idiom(idiom: &str, definition: &str) -> (Vec<String>, bool, String, BTreeMap<PathBuf, Vec<u8>>) {
    let sandbox = Sandbox::new();
    std::fs::create_dir_all(sandbox.path("work/logs/old one")).unwrap();
    let write = |name: &str, content: &str| sandbox.write(&format!("work/{name}"), content);
    for (index, name) in AWKWARD_NAMES.iter().enumerate() {
        write(name, &"pear 2\napple 1\n".repeat(index + 1));
    }
    ["logs/one.log", "logs/t wo.log", "logs/old one/x.log", "empty"].iter().for_each(|name| write(name, ""));
    write("names", &(AWKWARD_NAMES[..5].join("\n") + "\n"));
    write("numbers", "1\n2\n3\n");
    write("commands", "echo a | wc -c\ncd logs && ls > ../listing\n");
    write("table.csv", "name,size,note\nann, 1,it's fine\nbob lee,2,$HOME\n");
    write("renames.tsv", "two words.txt\tone 'word'.txt\nit's.txt\tits.txt\n");
    let script = format!("cd work; export HOME=$PWD/.. SHELL=$BASH LC_ALL=C.UTF-8; {definition}; {idiom}");
    let Ran { code, stdout, stderr } = sandbox.in_shell(&script).finish();
    let mut lines = Vec::from_iter(stdout.lines().map(str::to_owned));
    if !idiom.contains("-k ") {
        lines.sort();
    }
    let entries =
        walkdir::WalkDir::new(sandbox.path("work")).into_iter().map(|entry| entry.unwrap().into_path());
    let files = entries.map(|path| {
        (path.strip_prefix(sandbox.path("")).unwrap().to_owned(), std::fs::read(path).unwrap_or_default())
    });
    (lines, code == Some(0), stderr, files.collect())
}

#[test]
#[ignore = "needs GNU parallel"]
fn everyday_idioms_give_what_gnu_parallel_does_or_are_refused() {
    let ours = r#"PAR() { "$0" run ../store --shell "$@"; }"#;
    // It has no queues, and needs none for a second command.
    let theirs = r#"PAR() { [ "$1" = --queue ] && shift 2; parallel --will-cite "$@"; }"#;
    let idioms = Vec::from_iter(include_str!("idioms.txt").lines().filter(|line| !line.starts_with('#')));
    assert_eq!((idioms.len(), idioms.iter().filter(|idiom| idiom.starts_with('!')).count()), (60, 5));
    for idiom in idioms {
        let (lines, is_ok, messages, files) = run_idiom(idiom.trim_start_matches('!'), ours);
        let (their_lines, they_are_ok, _, their_files) =
            run_idiom(if idiom.starts_with('!') { "false" } else { idiom }, theirs);
        assert_eq!((lines, is_ok), (their_lines, they_are_ok), "{idiom}\n{messages}");
        assert!(files == their_files, "{idiom} leaves {:?}, not {:?}", files.keys(), their_files.keys());
        assert!(!idiom.starts_with('!') || messages.contains("; "), "{idiom} gets no advice: {messages}");
    }
}
