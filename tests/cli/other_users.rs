//! Stores that belong to somebody else, or that cannot be written.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::sandbox::Sandbox;

const NOBODY: u32 = 65_534;

fn all_under(path: &Path) -> Vec<PathBuf> {
    let below = fs::read_dir(path).into_iter().flatten().flat_map(|entry| all_under(&entry.unwrap().path()));
    below.chain([path.to_owned()]).collect()
}

/// With an index, a data file, and a job in the journal.
fn fill(sandbox: &Sandbox) {
    sandbox.pipe(format!("{}\n", "x".repeat(1000)).repeat(2000), "push s q").ok();
    sandbox.ok("push s q last");
}

#[test]
fn looking_works_on_a_store_that_cannot_be_written() {
    let sandbox = Sandbox::new();
    fill(&sandbox);
    let export = sandbox.ok("export s");
    // Root can write anything, so it runs a copy of the command as another user.
    // Another process copies it, since a file that we have had open for writing may be too busy to run.
    assert!(
        Command::new("cp")
            .arg(env!("CARGO_BIN_EXE_sledq"))
            .arg(sandbox.path("sledq"))
            .status()
            .unwrap()
            .success()
    );
    let set_modes = |mode: u32| {
        for path in all_under(&sandbox.path("s")) {
            fs::set_permissions(
                &path,
                Permissions::from_mode(if path.is_dir() { mode | 0o111 } else { mode }),
            )
            .unwrap();
        }
    };
    fs::set_permissions(sandbox.path(""), Permissions::from_mode(0o777)).unwrap();
    set_modes(0o444);
    let run = |line: &str| {
        let mut command = Command::new(sandbox.path("sledq"));
        command.current_dir(sandbox.path("")).args(line.split(' '));
        if rustix::process::geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        let output = command.output().unwrap();
        (output.status.code().unwrap(), String::from_utf8(output.stdout).unwrap())
    };
    assert!(run("export s") == (0, export));
    for line in ["stats s", "list s q -n 1", "show s q 1", "schedule list s", "verify s", "backup s copy"] {
        assert_eq!(run(line).0, 0, "{line}");
    }
    assert_eq!(run("pop s q"), (1, String::new()));
    set_modes(0o644);
}

#[test]
fn new_files_are_as_private_as_the_manifest() {
    let sandbox = Sandbox::new();
    sandbox.ok("push s q first");
    for path in all_under(&sandbox.path("s")).iter().filter(|path| path.is_file()) {
        fs::set_permissions(path, Permissions::from_mode(0o600)).unwrap();
    }
    fill(&sandbox);
    for entry in fs::read_dir(sandbox.path("s")).unwrap().map(Result::unwrap) {
        assert_eq!(entry.metadata().unwrap().mode() & 0o077, 0, "{entry:?}");
    }
}

#[test]
fn looking_leaves_a_store_of_the_last_format_to_its_program() {
    let sandbox = Sandbox::new();
    let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1");
    assert!(Command::new("cp").arg("-r").arg(fixture).arg(sandbox.path("s")).status().unwrap().success());
    let manifest = || fs::read(sandbox.path("s/sledq.manifest")).unwrap();
    let before = manifest();
    for line in ["stats s", "verify s", "export s", "backup s copy"] {
        sandbox.ok(line);
        assert!(manifest() == before, "{line}");
    }
    sandbox.ok("compact s");
    assert!(manifest() != before);
}

#[test]
#[ignore = "gives files away, which needs root"]
fn a_backup_is_closed_to_a_group_that_the_store_does_not_have() {
    let sandbox = Sandbox::new();
    fill(&sandbox);
    chown(sandbox.path("s"), None, Some(NOBODY)).unwrap();
    fs::set_permissions(sandbox.path("s"), Permissions::from_mode(0o750)).unwrap();
    sandbox.ok("backup s copy");
    assert_eq!(sandbox.path("copy").metadata().unwrap().mode() & 0o077, 0);
}

#[test]
#[ignore = "gives files away, which needs root"]
fn a_store_that_root_makes_in_a_users_directory_is_that_users() {
    let sandbox = Sandbox::new();
    fill(&sandbox);
    for (line, directory) in [("backup s copy", "copy"), ("push new q job", "new")] {
        fs::create_dir(sandbox.path(directory)).unwrap();
        chown(sandbox.path(directory), Some(NOBODY), Some(NOBODY)).unwrap();
        sandbox.ok(line);
        for path in all_under(&sandbox.path(directory)) {
            assert_eq!(path.metadata().unwrap().uid(), NOBODY, "{path:?}");
        }
    }
}

#[test]
#[ignore = "gives files away, which needs root"]
fn root_leaves_no_file_that_the_stores_user_cannot_write() {
    let sandbox = Sandbox::new();
    fill(&sandbox);
    all_under(&sandbox.path("s")).iter().for_each(|path| chown(path, Some(NOBODY), Some(NOBODY)).unwrap());
    fill(&sandbox);
    for line in ["stats s", "pop s q -n 2000", "compact s", "verify s"] {
        sandbox.ok(line);
        let of_others =
            all_under(&sandbox.path("s")).into_iter().filter(|path| path.metadata().unwrap().uid() != NOBODY);
        assert_eq!(Vec::from_iter(of_others), Vec::<std::path::PathBuf>::new(), "{line}");
    }
}
