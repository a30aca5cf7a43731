//! kill -9 of owners and clients at random, among processes that share one store.
//!
//! Each process pushes numbers, and claims them. It acks each in a transaction that also pushes the
//! number to `done`, so that an ack which counted twice, or not at all, shows there.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Sender};

use sledq::{Durability, QueueOptions, Store};

use crate::campaign::{self, Case, Tally, size};

const PROCESSES: usize = 4;
const KILLS_PER_STORE: u64 = 20;
/// A number is its process times this, plus a count.
const PER_PROCESS: u64 = 1 << 32;
const BATCH: u64 = 3;

#[test]
fn no_confirmed_push_is_lost_or_doubled_and_no_acked_job_returns() {
    campaign::run("takeovers", |tally| tally.get("kills") >= size(60, 3000), kill_at_random);
}

/// Killed when it is dropped.
struct Member(Child);

impl Member {
    fn start(path: &Path, number: u64, seed: u64, reports: Sender<String>) -> Self {
        let mut child = Command::new(std::env::current_exe().unwrap())
            .args(["--exact", "takeovers::member", "--ignored", "--nocapture"])
            .env("SLEDQ_VICTIM", format!("{number} {seed} {}", path.display()))
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
        std::thread::spawn(move || {
            lines.filter(|line| line.starts_with('@')).try_for_each(|line| reports.send(line))
        });
        Self(child)
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

fn kill_at_random(Case { mut rng, .. }: Case) -> Tally {
    let (dir, mut tally, (sender, reports)) =
        (tempfile::tempdir().unwrap(), Tally::default(), mpsc::channel());
    let (mut pushed, mut acked) = (BTreeSet::new(), BTreeSet::new());
    let mut hear = |report: String| match report.split_once(' ').unwrap() {
        ("@pushed", first) => pushed.extend((first.parse::<u64>().unwrap()..).take(BATCH as usize)),
        ("@acked", number) => {
            assert!(acked.insert(number.parse::<u64>().unwrap()), "{number} was acked twice")
        }
        _ => panic!("{report}"),
    };
    let (mut members, mut started) = (Vec::new(), 0);
    while tally.get("kills") < KILLS_PER_STORE {
        while members.len() < PROCESSES {
            started += 1;
            members.push(Member::start(dir.path(), started, rng.u64(..), sender.clone()));
        }
        reports.iter().take(rng.usize(1..400)).for_each(&mut hear);
        // Sometimes the next goes before a takeover can have ended.
        for _ in 0..rng.usize(1..=2) {
            let lock = std::fs::read_to_string(dir.path().join("sledq.lock")).unwrap();
            let owner = members.iter().position(|member| lock.trim() == member.0.id().to_string());
            let victim = owner.filter(|_| rng.bool()).unwrap_or_else(|| rng.usize(..members.len()));
            members.swap_remove(victim);
            tally.add("kills", 1);
            tally.add("kills of the owner", u64::from(owner == Some(victim)));
        }
    }
    drop((members, sender));
    reports.iter().for_each(hear);

    let store = Store::open(dir.path()).unwrap();
    store.verify().unwrap();
    let mut places = BTreeMap::new();
    for queue in ["todo", "done"] {
        for number in store.queue::<u64>(queue).unwrap().try_iter().map(Result::unwrap) {
            assert_eq!(places.insert(number, queue), None, "{number} is there twice");
        }
    }
    assert_eq!(pushed.iter().find(|number| !places.contains_key(number)), None, "a push is lost");
    assert_eq!(acked.iter().find(|number| places.get(number) != Some(&"done")), None, "an ack is lost");
    assert_eq!(places.len() as u64 % BATCH, 0, "a batch is torn");
    tally.add("pushes", pushed.len() as u64);
    tally.add("acks", acked.len() as u64);
    tally
}

/// No call of it may fail, whatever happens to the others.
#[test]
#[ignore = "the child process of the test above"]
fn member() {
    let orders = std::env::var("SLEDQ_VICTIM").unwrap_or_default();
    let [number, seed, path] = orders.splitn(3, ' ').collect::<Vec<_>>()[..] else { return };
    std::panic::set_hook(Box::new(|panic| {
        println!("\n@failed {}", panic.to_string().replace('\n', " "));
        std::process::exit(1);
    }));
    let mut rng = fastrand::Rng::with_seed(seed.parse().unwrap());
    let durability = if rng.u32(0..8) == 0 { Durability::PowerLoss } else { Durability::ProcessCrash };
    let store = Store::options()
        .shared(true)
        .durability(durability)
        .tiny_checkpoints(rng.u64(32 << 10..256 << 10))
        .open(path)
        .unwrap();
    let todo = store.queue_with::<u64>("todo", QueueOptions::new().max_attempts(u32::MAX)).unwrap();
    let done = store.queue::<u64>("done").unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            for claim in todo.claims().map(Result::unwrap) {
                let (number, mut transaction) = (*claim, store.transaction());
                transaction.push(&done, &number).unwrap();
                transaction.ack(claim);
                transaction.commit().unwrap();
                println!("\n@acked {number}");
            }
        });
        let next = done.clone();
        let pool = store.pool(2).on_error(|error| panic!("{error}"));
        let _pool = pool.serve(&todo, move |number, work| Ok(work.push(&next, &number)?)).start().unwrap();
        for first in (number.parse::<u64>().unwrap() * PER_PROCESS..).step_by(BATCH as usize) {
            todo.push_batch(&Vec::from_iter(first..first + BATCH)).unwrap();
            println!("\n@pushed {first}");
        }
    });
}
