//! A small store that holds every state and feature.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use sledq::{
    Backoff, Claim, Codec, Failure, Hold, JobOptions, Limits, ManualClock, MissedSlots, QueueOptions, Result,
    Retention, Schedule, Store, StoreOptions, When,
};

pub const HOUR: Duration = Duration::from_secs(3600);

/// Options with a clock that stands on 2026-01-01. Half of the sample is too little for a
/// checkpoint to come by itself, and enough for `compact` to make one.
pub fn options() -> StoreOptions {
    Store::options()
        .tiny_checkpoints(256 << 10)
        .clock(ManualClock::new(SystemTime::UNIX_EPOCH + Duration::from_secs(1_767_225_600)))
}

/// Fills `store`, partly before a checkpoint and partly after. Returns a claim that is still running.
pub fn fill(store: &Store) -> Result<Claim<String>> {
    let later = SystemTime::UNIX_EPOCH + Duration::from_secs(2_000_000_000);
    let settings = QueueOptions::new()
        .lease(HOUR)
        .max_attempts(4)
        .backoff(Backoff::fixed(HOUR))
        .keep_failed(Retention::newest(50).max_age(99 * HOUR));
    let texts = store.queue_with::<String>("texts", settings)?;
    let values = store.queue_with::<serde_json::Value>("välues\n", QueueOptions::new().codec(Codec::Json))?;
    store.queue::<u8>("deleted")?.push(&1)?;
    store.queue::<Vec<u8>>("bytes")?.push_batch(&[vec![], vec![0xFF, 0]])?;

    for round in ["sealed", "journaled"] {
        let push = |what: &str, options| texts.push_with(&format!("{round} {what}"), options);
        let first = || JobOptions::new().score(-9);
        let claim = || texts.try_claim().map(Option::unwrap);
        push("completed", first()).and_then(|_| claim()?.ack())?;
        push("with a result", first()).and_then(|_| claim()?.ack_with(&[1_u8, 2]))?;
        push("retried", first()).and_then(|_| claim()?.retry("once"))?;
        texts.push_unique(format!("{round} released"), &"failed".to_owned(), first())?;
        claim()?.fail("for good")?;
        store.cancel(push("cancelled", JobOptions::new())?)?;
        push(&"chunked ".repeat(5000), JobOptions::new().group("large"))?;
        push(
            "later",
            JobOptions::new().run_at(later).max_attempts(2).backoff(Backoff::default()).time_limit(HOUR),
        )?;
        for (name, hold) in
            [("unfinished", Hold::Unfinished), ("for ever", Hold::Forever), ("for a time", Hold::For(HOUR))]
        {
            texts.push_unique(
                format!("{round} {name}"),
                &name.to_owned(),
                JobOptions::new().group(name).score(5).hold_key(hold),
            )?;
        }
        values.push(&serde_json::json!({ "round": round, "pi": 3.25 }))?;
        let schedule = Schedule::every(HOUR)?.missed(MissedSlots::CatchUp(3)).skip_if_unfinished(true);
        texts.schedule_with(round, schedule, &"tick".to_owned(), JobOptions::new().score(2))?;
        texts.set_group_limits(round, Limits::new().max_running(2).rate(4, HOUR))?;
        if round == "sealed" {
            store.compact()?;
        }
    }
    #[cfg(feature = "cron")]
    values.schedule("mornings", Schedule::cron("0 9 * * 1-5", "Europe/Berlin")?, &serde_json::Value::Null)?;
    store.delete_queue("deleted")?;
    store.queue::<u8>("cleared")?.push(&1).and_then(|_| store.queue::<u8>("cleared")?.clear())?;
    assert!(store.queue::<(u64, u64, u64)>("bytes")?.try_pop().is_err());
    values.pause()?;
    texts.pause_group("large", later)?;
    texts.set_limits(Limits::new().max_running(9))?;
    texts.set_default_group_limits(Limits::new().max_running(3))?;

    texts.push_with(&"running".to_owned(), JobOptions::new().score(-9).group("alone"))?;
    let running = texts.try_claim()?.unwrap();
    running.report_progress(1, 3)?;
    Ok(running)
}

pub fn export(store: &Store) -> String {
    let mut text = Vec::new();
    store.export(&mut text).unwrap();
    String::from_utf8(text).unwrap()
}

/// Each file below `root`, by its relative path.
pub fn files(root: &Path) -> Vec<(PathBuf, Vec<u8>)> {
    let mut found = Vec::new();
    for entry in fs::read_dir(root).unwrap().map(|entry| entry.unwrap()) {
        let name = PathBuf::from(entry.file_name());
        match entry.path().is_dir() {
            true => {
                found.extend(files(&entry.path()).into_iter().map(|(path, bytes)| (name.join(path), bytes)))
            }
            false if !entry.path().is_file() => {}
            false => found.push((name, fs::read(entry.path()).unwrap())),
        }
    }
    found.sort();
    found
}

pub fn write_files(root: &Path, files: Vec<(PathBuf, Vec<u8>)>) {
    for (path, bytes) in files {
        fs::create_dir_all(root.join(&path).parent().unwrap()).unwrap();
        fs::write(root.join(path), bytes).unwrap();
    }
}

/// Adds a flow in each condition, partly before a checkpoint and partly after.
pub fn fill_flows(store: &Store) -> Result<()> {
    let (parts, merges) = (store.queue::<String>("parts")?, store.queue::<()>("merges")?);
    for round in ["sealed", "journaled"] {
        let batch = store.batch(round)?;
        let push =
            |text: &str, options: JobOptions| parts.push_with(&text.to_owned(), options.in_batch(&batch));
        let popped = push("popped", JobOptions::new())?;
        let failed = push(&"failed ".repeat(20_000), JobOptions::new())?;
        merges.push_with(&(), JobOptions::new().after(&[popped, failed]))?;
        merges.push_with(
            &(),
            JobOptions::new().after(&[popped]).after_batch(&batch).when(When::Finished).delay(HOUR),
        )?;
        parts.try_pop()?;
        parts.try_claim()?.unwrap().fail("no")?;

        push("parent", JobOptions::new())?;
        let (children, (done, has_run)) = (merges.clone(), std::sync::mpsc::channel());
        let pool = store.pool(1).serve(&parts, move |_, work| {
            work.step("receipt", || Ok::<_, Failure>((7_u8, round.to_owned())))?;
            done.send(())?;
            work.wait_for_children("child", |work| Ok(work.push(&children, &())?)).map(drop)
        });
        let pool = pool.start()?;
        has_run.recv().unwrap();
        pool.shutdown()?;
        if round == "sealed" {
            batch.seal().and(store.compact())?;
        }
    }
    Ok(())
}

#[derive(Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Page {
    pub url: String,
    pub depth: Option<u8>,
}

/// Adds what the other two samples lack, through a client of a shared store: shapes, a migration, history, the index
/// of ids, receipts and a session. Returns its running claim.
pub fn fill_as_client(store: &Store) -> Result<Claim<Page>> {
    (0..33).try_for_each(|number| store.queue::<()>(&format!("empty {number}")).map(drop))?;
    store.queue::<String>("pages")?.push(&"migrated".to_owned())?;
    let options = QueueOptions::new().version(1).keep_results(Retention::newest(9).max_bytes(1 << 20));
    store.migrate("pages", options, |url| Page { url, depth: None })?;
    let pages = store.queue::<Page>("pages")?;
    for round in ["sealed", "journaled"] {
        let page = Page { url: round.to_owned(), depth: Some(3) };
        let done = pages.push_with(&page, JobOptions::new().score(-1))?;
        pages.push_with(&page, JobOptions::new().after(&[done]))?;
        pages.try_claim()?.unwrap().ack_with(&page)?;
        pages.push_unique(round, &page, JobOptions::new().hold_key(Hold::UntilStarted))?;
        if round == "sealed" {
            store.queue::<String>("padding")?.push(&"x".repeat(200_000)).and(store.compact())?;
        }
    }
    Ok(pages.try_claim()?.unwrap())
}

/// What an earlier program pushed in place of a [`Page`].
#[derive(serde::Serialize, serde::Deserialize)]
struct OldPage {
    url: String,
}

/// Adds jobs and results of two shapes, partly before a checkpoint and partly after. Returns a running claim.
pub fn fill_shapes_and_flows(store: &Store) -> Result<Claim<Page>> {
    let pages = store.queue::<Page>("pages")?;
    let add = |round: &str| {
        let page = Page { url: format!("{round} new"), depth: Some(3) };
        pages.push_with(&page, JobOptions::new().score(-1))?;
        pages.try_claim()?.unwrap().ack_with(&page)?;
        store.queue("pages")?.push(&OldPage { url: format!("{round} old") }).and(pages.push(&page))
    };
    add("sealed")?;
    fill_flows(store)?;
    add("journaled")?;
    Ok(pages.try_claim()?.unwrap())
}
