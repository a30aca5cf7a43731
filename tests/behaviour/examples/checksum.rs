//! `examples/checksum` prints what `sha256sum` would, however often it is killed.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::process::{Command, Stdio};

use sledq::Store;
use tempfile::{TempDir, tempdir};

use crate::support::*;

/// The digest of "abc", which every file here holds.
const ABC: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";

/// A directory whose `tree` holds these files.
fn with_files(names: impl IntoIterator<Item = impl AsRef<Path>>) -> TempDir {
    let dir = tempdir().unwrap();
    for path in names.into_iter().map(|name| dir.path().join("tree").join(name)) {
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, "abc")).unwrap();
    }
    dir
}

fn checksum(dir: &TempDir, tree: &str, state: &str) -> Command {
    let mut command = example("checksum");
    command.current_dir(dir).args([tree, state]);
    command
}

fn line(name: &str) -> String {
    format!("{ABC}  tree/{name}")
}

#[test]
fn it_prints_each_regular_file_and_follows_no_link() -> Outcome {
    let dir = with_files(["a", "sub/deep/b c"]);
    let tree = dir.path().join("tree");
    symlink("a", tree.join("to a file"))?;
    symlink(".", tree.join("in a circle"))?;
    UnixListener::bind(tree.join("socket"))?;

    let finished = run(&mut checksum(&dir, "tree", "state"));
    assert_eq!(sorted(finished.lines()), [line("a"), line("sub/deep/b c")]);
    assert_eq!(finished.stderr.lines().last(), Some("2 of 2 files hashed"));
    Ok(())
}

#[test]
#[cfg_attr(target_os = "macos", ignore = "its file systems refuse names that are not UTF-8")]
fn odd_names_are_written_as_sha256sum_writes_them() {
    let dir = with_files([&b"a\\b"[..], b"c\nd", b"e\rf", b"g\xff"].map(OsStr::from_bytes));
    let output = run(&mut checksum(&dir, "tree", "state")).stdout;
    let escaped = |name| format!("\\{}\n", line(name)).into_bytes();
    let not_utf8 = [line("g").as_bytes(), b"\xff\n"].concat();
    assert_eq!(
        sorted(output.split_inclusive(|&byte| byte == b'\n')),
        [escaped(r"a\\b"), escaped(r"c\nd"), escaped(r"e\rf"), not_utf8]
    );
}

#[test]
fn a_finished_state_prints_again_without_hashing_anything() -> Outcome {
    let dir = with_files(["a"]);
    run(&mut checksum(&dir, "tree", "state"));
    fs::write(dir.path().join("tree/a"), "changed")?;
    assert_eq!(run(&mut checksum(&dir, "tree/", "state")).lines(), [line("a")]);
    Ok(())
}

#[test]
fn a_state_inside_the_directory_is_not_hashed() {
    let dir = with_files(["a"]);
    assert_eq!(run(&mut checksum(&dir, "tree", "./tree/state")).lines(), [line("a")]);
}

#[test]
fn what_cannot_be_read_is_reported_and_the_rest_goes_on() -> Outcome {
    // Even root cannot open a path that is too long. Moving a tree inwards makes one.
    let (dir, name) = (with_files(["a", "deep/b"]), "n".repeat(250));
    let (deep, outer) = (dir.path().join("tree/deep"), dir.path().join("outer"));
    for _ in 0..20 {
        fs::create_dir(&outer)?;
        fs::rename(&deep, outer.join(&name))?;
        fs::rename(&outer, &deep)?;
    }
    let finished = run(&mut checksum(&dir, "tree", "state"));
    assert_eq!((finished.code, String::from_utf8(finished.stdout)?), (Some(1), line("a") + "\n"));
    assert_eq!(finished.stderr.matches("cannot read \"tree/deep/").count(), 1, "{}", finished.stderr);
    Ok(())
}

#[test]
fn a_wrong_directory_or_state_is_refused() -> Outcome {
    let dir = with_files(["a", "sub/b"]);
    run(&mut checksum(&dir, "typo", "state")).assert_refused("cannot open \"typo\"");
    run(&mut checksum(&dir, "tree/a", "state")).assert_refused("is not a directory");
    assert!(!dir.path().join("state").exists());
    run(&mut checksum(&dir, "tree", "tree/sub")).assert_refused("is not a sledq store");

    run(&mut checksum(&dir, "tree", "state"));
    run(&mut checksum(&dir, "tree/sub", "state")).assert_refused("belongs to");
    Store::open(dir.path().join("foreign"))?.queue::<u32>("files")?;
    run(&mut checksum(&dir, "tree", "foreign")).assert_refused("another program");
    Ok(())
}

#[test]
fn it_resumes_after_kills_and_prints_each_file_once() -> Outcome {
    let names = Vec::from_iter((0..3000).map(|file| format!("{}/{file}", file % 2)));
    let dir = with_files(&names);
    // While this sparse file is so large, no run can finish before it is killed.
    let endless = File::options().write(true).open(dir.path().join("tree/0/0"))?;
    endless.set_len(1 << 38)?;
    let start = || Process::start(checksum(&dir, "tree", "state").stderr(Stdio::piped()));

    let creating_its_state = start();
    wait_until(|| dir.path().join("state").exists());
    creating_its_state.kill();
    let mut hashing = start();
    hashing.wait_for_note("files hashed");
    hashing.kill();

    endless.set_len(3)?;
    let finished = run(&mut checksum(&dir, "tree", "state"));
    assert_eq!(sorted(finished.lines()), sorted(names.iter().map(|name| line(name))));
    Ok(())
}

#[test]
fn a_state_that_an_earlier_release_was_killed_in_resumes() -> Outcome {
    let dir = with_files(["done", "running", "sub/not found yet"]);
    let store = Store::open(dir.path().join("state"))?;
    store.queue("checksum-subject")?.push(&dir.path().join("tree").canonicalize()?.into_os_string())?;
    store.queue("directories")?.push(&OsString::from("sub"))?;
    let files = store.queue("files")?;
    files.push_batch(&["done", "running"].map(OsString::from))?;
    claim_now(&files).ack_with(&[0_u8; 32])?;
    store.close()?;
    let done = format!("{}  tree/done", "0".repeat(64));
    assert_eq!(
        sorted(run(&mut checksum(&dir, "tree", "state")).lines()),
        [done, line("running"), line("sub/not found yet")]
    );
    Ok(())
}
