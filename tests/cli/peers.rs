//! `run` beside GNU parallel and xargs, which `.ci/run` installs.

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
