use std::io;

use sledq::{Error, Store};

use crate::sample::{self, export};

fn sample_export() -> String {
    let dir = tempfile::tempdir().unwrap();
    let store = sample::options().open(dir.path()).unwrap();
    let _running = sample::fill(&store).unwrap();
    export(&store)
}

fn empty_store() -> (tempfile::TempDir, Store) {
    let dir = tempfile::tempdir().unwrap();
    let store = sample::options().open(dir.path()).unwrap();
    (dir, store)
}

#[test]
fn export_import_export_gives_the_same_text_also_after_a_reopen() {
    let (text, (dir, store)) = (sample_export(), empty_store());
    assert_eq!(store.import(text.as_bytes()).unwrap(), 25);
    assert_eq!(export(&store), text);
    store.close().unwrap();
    let store = sample::options().open(dir.path()).unwrap();
    assert_eq!(export(&store), text);
    store.verify().unwrap();
}

#[test]
fn no_number_in_an_export_is_too_large_for_a_float() {
    fn largest(value: &serde_json::Value) -> f64 {
        let inner = value
            .as_array()
            .into_iter()
            .flatten()
            .chain(value.as_object().into_iter().flat_map(|o| o.values()));
        inner.map(largest).fold(value.as_f64().unwrap_or(0.0).abs(), f64::max)
    }
    for line in sample_export().lines() {
        assert!(largest(&serde_json::from_str(line).unwrap()) < 2_f64.powi(53), "{line}");
    }
}

#[test]
fn an_export_saved_on_windows_imports_the_same() {
    let (text, (_dir, store)) = (sample_export(), empty_store());
    store.import(format!("\u{feff}{}", text.trim_end().replace('\n', "\r\n\r\n")).as_bytes()).unwrap();
    assert_eq!(export(&store), text);
}

#[test]
fn a_bad_export_is_refused_by_its_line_and_leaves_nothing() {
    let text = sample_export();
    let lines: Vec<_> = text.lines().collect();
    let job = lines.iter().position(|line| line.starts_with(r#"{"job""#)).unwrap();
    let with_line = |line: &str| [&lines[..=job], &[line], &lines[job + 1..]].concat().join("\n");
    let cases = [
        (lines[..lines.len() - 1].join("\n"), lines.len() - 1, "cut short"),
        (lines[1..].join("\n"), 1, "starts with"),
        (text.repeat(2), lines.len() + 1, "second export"),
        (with_line("{"), job + 2, "not a line of an export"),
        (with_line(lines[job]), job + 2, "appears twice"),
        (
            with_line(r#"{"job":{"queue":"bytes","id":900,"state":"ready","payload":{"text":""}}}"#),
            job + 2,
            "next id",
        ),
        (
            with_line(r#"{"job":{"queue":"other","id":1,"state":"ready","payload":{"text":""}}}"#),
            job + 2,
            "before it is defined",
        ),
        (
            with_line(r#"{"job":{"queue":"bytes","id":1,"state":"scheduled","payload":{"text":""}}}"#),
            job + 2,
            "due time",
        ),
        (with_line(r#"{"queue":{"settings":{"name":"new","max_atempts":3}}}"#), job + 2, "max_atempts"),
        (with_line(r#"{"queue":{"settings":{"name":"new","limits":{"running":3}}}}"#), job + 2, "running"),
        (with_line(r#"{"group":{"queue":"bytes","rule":{"name":"g","paused":true}}}"#), job + 2, "paused"),
        (with_line(r#"{"queue":{"settings":{"name":"new"},"totals":{"pushd":3}}}"#), job + 2, "pushd"),
    ];
    for (input, line, reason) in cases {
        let (_dir, store) = empty_store();
        let message = store.import(input.as_bytes()).unwrap_err().to_string();
        assert!(message.starts_with(&format!("line {line}: ")) && message.contains(reason), "{message}");
        assert_eq!(store.queue_names().unwrap(), [""; 0]);
    }
}

#[test]
fn a_key_that_its_job_would_never_free_is_refused() {
    let text = sample_export();
    let line = text.lines().find(|line| line.ends_with(r#""hold":"unfinished"}}"#)).unwrap();
    for (from, to) in [(r#""key":""#, r#""key":"edited "#), (r#""texts""#, r#""bytes""#)] {
        let (_dir, store) = empty_store();
        let edited = text.replace(line, &line.replace(from, to));
        let message = store.import(edited.as_bytes()).unwrap_err().to_string();
        assert!(message.contains("is not held by the job"), "{message}");
    }
}

#[test]
fn an_import_never_mixes_with_stored_jobs() {
    let (_dir, store) = empty_store();
    let queue = store.queue::<u8>("texts").unwrap();
    queue.push(&7).unwrap();
    assert!(matches!(store.import(sample_export().as_bytes()), Err(Error::Invalid { .. })));
    assert_eq!(queue.try_pop().unwrap(), Some(7));
}

#[test]
fn a_push_during_an_import_is_refused_and_not_lost_with_it() {
    struct PushThenEnd<'a>(&'a sledq::PersistentQueue<u8>);
    impl io::Read for PushThenEnd<'_> {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            assert!(matches!(self.0.push(&1), Err(Error::Importing)));
            Ok(0)
        }
    }
    let (text, (_dir, store)) = (sample_export(), empty_store());
    let queue = store.queue::<u8>("texts").unwrap();
    let header = text.split_inclusive('\n').next().unwrap();
    let input = io::Read::chain(header.as_bytes(), PushThenEnd(&queue));
    assert!(matches!(store.import(io::BufReader::new(input)), Err(Error::Invalid { .. })));
    queue.push(&2).unwrap();
}

#[test]
fn an_endless_line_is_refused() {
    let dir = tempfile::tempdir().unwrap();
    let store = Store::options().max_payload_bytes(100).open(dir.path()).unwrap();
    let message = store.import(io::BufReader::new(io::repeat(b'x'))).unwrap_err().to_string();
    assert!(message.contains("the limit is"), "{message}");
}

#[test]
fn a_writer_that_fails_is_reported_and_the_store_goes_on() {
    let (_dir, store) = empty_store();
    assert!(matches!(store.export(&mut [0; 4][..]), Err(Error::Stream { .. })));
    store.verify().unwrap();
}

#[test]
fn an_import_takes_the_line_ends_that_a_push_does() {
    let text = sample_export();
    for line_end in ["\r", "\r\n", "\n \n"] {
        let (_dir, store) = empty_store();
        store.import(format!("\u{feff}{}", text.replace('\n', line_end)).as_bytes()).unwrap();
        assert_eq!(export(&store), text, "{line_end:?}");
    }
}
