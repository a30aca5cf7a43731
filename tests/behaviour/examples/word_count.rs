//! `examples/word_count` merges all files or none, however often it is killed.

use std::fs;
use std::process::{Command, Stdio};

use sledq::Store;
use tempfile::{TempDir, tempdir};

use crate::support::*;

fn word_count(dir: &TempDir) -> Command {
    let mut command = example("word_count");
    command.current_dir(dir).args([".", "state"]);
    command
}

#[test]
fn it_counts_words_however_their_files_were_saved() -> Outcome {
    let dir = tempdir()?;
    fs::create_dir(dir.path().join("sub"))?;
    fs::write(dir.path().join("a"), "\u{feff}Tea, café\r\ntea")?;
    fs::write(
        dir.path().join("sub/b"),
        Vec::from_iter("\u{feff}CAFÉ".encode_utf16().flat_map(u16::to_le_bytes)),
    )?;
    for _ in 0..2 {
        assert_eq!(run(&mut word_count(&dir)).lines(), ["2 café", "2 tea"]);
    }
    Ok(())
}

#[test]
fn it_prints_nothing_while_a_file_cannot_be_read_and_all_once_it_can() -> Outcome {
    let dir = tempdir()?;
    fs::write(dir.path().join("a"), "tea")?;
    {
        // As if the file had gone between the listing and the reading.
        let store = Store::open(dir.path().join("state"))?;
        store.queue("word_count-subject")?.push(&dir.path().canonicalize()?.into_os_string())?;
        let member = sledq::JobOptions::new().in_batch(&store.batch("files")?);
        store.queue("files")?.push_with(&dir.path().join("b").into_os_string(), member)?;
    }
    run(&mut word_count(&dir)).assert_refused("cannot read");
    fs::write(dir.path().join("b"), "tea")?;
    assert_eq!(run(&mut word_count(&dir)).lines(), ["2 tea"]);
    Ok(())
}

#[test]
fn it_resumes_after_a_kill_and_counts_each_file_once() -> Outcome {
    let dir = tempdir()?;
    (0..2000).try_for_each(|file| fs::write(dir.path().join(file.to_string()), "tea"))?;
    let process = Process::start(word_count(&dir).stderr(Stdio::null()));
    wait_until(|| dir.path().join("state/sledq.manifest").exists());
    process.kill();
    assert_eq!(run(&mut word_count(&dir)).lines(), ["2000 tea"]);
    Ok(())
}
