//! kill -9 under mixed load, and during creation, recovery, checkpoints and compaction.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::SeqCst};

use fastrand::Rng;
use sledq::internal::{DiskObserver, DiskStep};
use sledq::{Durability, Store};

use crate::campaign::{self, Case, Tally, size};
use crate::workload::{Digest, Ledger, Workload};
use crate::{files, pipeline};

const LANES: u32 = 3;
const KILLS_PER_STORE: u32 = 10;

#[test]
fn a_killed_process_loses_nothing_and_tears_nothing() {
    campaign::run("kills", |tally| tally.get("kills") >= size(40, 2000), kill_one_store_again_and_again);
}

#[test]
fn a_killed_pipeline_of_channels_loses_nothing_and_repeats_one_message_for_each_consumer() {
    let places: &[&str] = if cfg!(unix) { &["own", "shared"] } else { &["own"] };
    let cases = (places.len() * pipeline::STYLES.len()) as u64;
    campaign::run(
        "killed pipelines",
        move |tally| tally.get("cases") >= cases,
        move |Case { number, mut rng }| {
            let (dir, mut tally, kills) = (tempfile::tempdir().unwrap(), Tally::default(), size(6, 200));
            let place = dir.path().join(places[number as usize % places.len()]);
            let style = pipeline::STYLES[number as usize / places.len()];
            let repeats = pipeline::kill_again_and_again(place.to_str().unwrap(), style, kills, &mut rng);
            tally.add("kills", kills.into());
            tally.add("repeats", repeats as u64);
            tally
        },
    );
}

fn kill_one_store_again_and_again(Case { mut rng, .. }: Case) -> Tally {
    let (dir, mut tally) = (tempfile::tempdir().unwrap(), Tally::default());
    let path = dir.path().join("store");
    // For each lane, the digest after its last confirmed commit and after the one under way.
    let mut allowed = [[Digest::default(); 2]; LANES as usize];
    for round in 0..KILLS_PER_STORE {
        let fuse = if round == 0 || rng.u32(0..4) == 0 { rng.i64(0..16) } else { rng.i64(16..200) };
        let moment = run_and_kill(&path, rng.u64(..), fuse, rng.u32(1..1500), &mut allowed, &mut tally);
        tally.add("kills", 1);
        tally.add(format!("kills during {moment}"), 1);

        // A copy leaves the recovery to the next child, which may be killed in it.
        let copy = dir.path().join(format!("copy-{round}"));
        files::write(&copy, &files::read(&path));
        let store = Store::open(&copy).unwrap();
        store.verify().unwrap();
        for (lane, allowed) in (0..).zip(&mut allowed) {
            let digest = Ledger::read(&store, lane).unwrap().digest;
            assert!(
                allowed.contains(&digest),
                "lane {lane} is at no confirmed commit after a kill during {moment}"
            );
            *allowed = [digest; 2];
        }
        drop(store);
        std::fs::remove_dir_all(copy).unwrap();
    }
    tally
}

/// Kills the child when its fuse burns down or it has begun `commits`. Returns what it was doing.
fn run_and_kill(
    path: &Path,
    seed: u64,
    fuse: i64,
    mut commits: u32,
    allowed: &mut [[Digest; 2]],
    tally: &mut Tally,
) -> String {
    let mut child = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", "kills::victim", "--ignored", "--nocapture"])
        .env("SLEDQ_VICTIM", format!("{seed} {fuse} {}", path.display()))
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut moment = None;
    for line in BufReader::new(child.stdout.take().unwrap()).lines() {
        let line = line.unwrap();
        let cause = match line.split(' ').collect::<Vec<_>>()[..] {
            ["@commit", lane, digest] => {
                let allowed = &mut allowed[lane.parse::<usize>().unwrap()];
                *allowed = [allowed[1], digest.parse().unwrap()];
                tally.add("commits", 1);
                commits = commits.saturating_sub(1);
                (commits == 0).then_some("commits")
            }
            ["@fuse", activity] => Some(activity),
            _ => None,
        };
        if let (Some(cause), None) = (cause, &moment) {
            child.kill().unwrap();
            moment = Some(cause.to_owned());
        }
    }
    let status = child.wait().unwrap();
    moment.unwrap_or_else(|| panic!("the child ended by itself: {status}"))
}

/// Asks to be killed at one of the steps that are not plain reads or writes.
struct Fuse {
    steps_left: AtomicI64,
    /// Whether the step waits for the kill, or races it.
    waits: bool,
    is_new: bool,
    is_open: AtomicBool,
}

impl DiskObserver for Fuse {
    fn before(&self, step: DiskStep, _: &Path) -> std::io::Result<()> {
        if !matches!(step, DiskStep::Read | DiskStep::Write) && self.steps_left.fetch_sub(1, SeqCst) == 0 {
            let activity = match std::thread::current().name() {
                _ if !self.is_open.load(SeqCst) => ["recovery", "creation"][usize::from(self.is_new)],
                Some("sledq-checkpoint") => "checkpoints",
                Some("compaction") => "compaction",
                _ => "commits",
            };
            println!("\n@fuse {activity}");
            if self.waits {
                loop {
                    std::thread::park();
                }
            }
        }
        Ok(())
    }
}

#[test]
#[ignore = "the child process of the test above"]
fn victim() {
    let Ok(orders) = std::env::var("SLEDQ_VICTIM") else { return };
    let [seed, fuse, path] = orders.splitn(3, ' ').collect::<Vec<_>>()[..] else { panic!("bad orders") };
    std::panic::set_hook(Box::new(|panic| {
        eprintln!("{panic}");
        std::process::exit(1);
    }));
    let mut rng = Rng::with_seed(seed.parse().unwrap());
    let is_new = !Path::new(path).join("sledq.manifest").exists();
    let fuse = Arc::new(Fuse {
        steps_left: fuse.parse::<i64>().unwrap().into(),
        waits: rng.bool(),
        is_new,
        is_open: false.into(),
    });
    let durability = match rng.u32(0..4) {
        0 => Durability::PowerLoss,
        1 => Durability::Accepted,
        _ => Durability::ProcessCrash,
    };
    let options = Store::options().durability(durability).tiny_checkpoints(rng.u64(16 << 10..256 << 10));
    let store = options.observe_disk(fuse.clone()).open(path).unwrap();
    fuse.is_open.store(true, SeqCst);

    if rng.u32(0..3) == 0 {
        let store = store.clone();
        let compact_for_ever = move || std::iter::repeat_with(|| store.compact()).for_each(Result::unwrap);
        std::thread::Builder::new().name("compaction".into()).spawn(compact_for_ever).unwrap();
    }
    std::thread::scope(|scope| {
        for lane in 0..LANES {
            let mut workload = Workload::attach(&store, lane, rng.fork(), 100_000).unwrap();
            scope.spawn(move || {
                loop {
                    workload.step(|digest| println!("\n@commit {lane} {digest}")).unwrap();
                }
            });
        }
    });
}
