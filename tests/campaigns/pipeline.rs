//! A pipeline of three channels that is written as for `std::sync::mpsc`, and killed again and again.
//! The tests of PostgreSQL use it too.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};

use fastrand::Rng;
use sledq::Store;
use sledq::mpsc::{Receiver, Sender};

const STAGES: usize = 3;
const CONSUMERS_PER_STAGE: usize = 2;
/// A life ends after up to this many messages have left the last stage.
const MOST_PER_LIFE: u32 = 40;

/// Its number, and a tag that is new in each send. The tag tells a repeated receive from a repeated send.
type Message = (u32, u64);

/// How the consumers of a stage get at its receiver.
pub const STYLES: &[&str] = &[
    "clones",
    "mutex",
    #[cfg(feature = "async")]
    "tasks",
];

/// `place` is a URL, or a directory whose name may end in `shared`. Returns how many messages were repeated.
pub fn kill_again_and_again(place: &str, style: &str, kills: u32, rng: &mut Rng) -> usize {
    // Enough that the first stage, which runs ahead, still has work in most lives.
    let numbers = Vec::from_iter(0..kills * MOST_PER_LIFE * 2);
    let store = open(place, 0);
    let messages = Vec::from_iter(numbers.iter().map(|&number| (number, rng.u64(..))));
    store.queue::<Message>("0").unwrap().push_batch(&messages).unwrap();
    // It stays as the owner of a shared store, so that only the victim's session ends.
    let _owner = place.ends_with("shared").then_some(store);

    let (mut received, mut finished, mut repeats) = (BTreeSet::new(), BTreeSet::new(), [0; STAGES]);
    for life in 0..=kills {
        let mut left = (life < kills).then(|| rng.u32(4..MOST_PER_LIFE));
        let mut child = Command::new(std::env::current_exe().unwrap())
            .args(["--exact", "pipeline::victim", "--ignored", "--nocapture"])
            .env("SLEDQ_PIPELINE", format!("{style} {place}"))
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        for line in BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap) {
            let ["@got", stage, number, tag] = line.split(' ').collect::<Vec<_>>()[..] else { continue };
            let stage: usize = stage.parse().unwrap();
            repeats[stage] += usize::from(!received.insert(tag.to_owned()));
            if stage == STAGES - 1 {
                finished.insert(number.parse::<u32>().unwrap());
                left = left.map(|left| left.saturating_sub(1));
            }
            if left == Some(0) {
                child.kill().unwrap();
            }
        }
        let status = child.wait().unwrap();
        assert!(left == Some(0) || status.success(), "the child failed: {status}");
        let allowed = life as usize * CONSUMERS_PER_STAGE;
        assert!(repeats.iter().all(|&repeats| repeats <= allowed), "{repeats:?} repeats after {life} kills");
    }
    assert_eq!(Vec::from_iter(numbers.iter().filter(|number| !finished.contains(number))), [&0; 0], "lost");
    repeats.iter().sum()
}

/// Each stage has a store of its own, as with `mpsc::channel(path)`, unless that is shared or on a server.
fn open(place: &str, stage: usize) -> Store {
    #[cfg(feature = "postgres")]
    if place.starts_with("postgres:") {
        return Store::connect_postgres(place).unwrap();
    }
    match place.ends_with("shared") {
        true => Store::options().shared(true).open(place).unwrap(),
        false => Store::open(format!("{place}/{stage}")).unwrap(),
    }
}

fn work(stage: usize, (number, tag): Message, next: &Option<Sender<Message>>) {
    println!("\n@got {stage} {number} {tag}");
    // So that the kill finds the early stages at work too.
    std::thread::sleep(std::time::Duration::from_micros(300));
    next.iter().for_each(|next| next.send((number, fastrand::u64(..))).unwrap());
}

fn consume(style: &str, stage: usize, receiver: Receiver<Message>, next: Option<Sender<Message>>) {
    let shared = Arc::new(Mutex::new(receiver.clone()));
    let start = |_| {
        let (receiver, shared, next) = (receiver.clone(), shared.clone(), next.clone());
        let is_locked = style == "mutex";
        std::thread::spawn(move || {
            let receive = || if is_locked { shared.lock().unwrap().recv() } else { receiver.recv() };
            std::iter::from_fn(|| receive().ok()).for_each(|message| work(stage, message, &next));
        })
    };
    #[cfg(feature = "async")]
    if style == "tasks" {
        let (receiver, mut tasks) = (Arc::new(receiver), tokio::task::JoinSet::new());
        return tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
            for (receiver, next) in std::iter::repeat_n((receiver, next), CONSUMERS_PER_STAGE) {
                tasks.spawn(async move {
                    while let Ok(message) = receiver.recv_async().await {
                        // The other task receives meanwhile, from the same receiver.
                        tokio::task::yield_now().await;
                        work(stage, message, &next);
                    }
                });
            }
            tasks.join_all().await;
        });
    }
    Vec::from_iter((0..CONSUMERS_PER_STAGE).map(start)).into_iter().for_each(|thread| thread.join().unwrap());
}

#[test]
#[ignore = "the child process of the pipeline's campaign"]
fn victim() {
    let Ok(orders) = std::env::var("SLEDQ_PIPELINE") else { return };
    let (style, place) = orders.split_once(' ').unwrap();
    let channels = [0, 1, 2].map(|stage| open(place, stage).channel::<Message>(&stage.to_string()).unwrap());
    std::thread::scope(|scope| {
        let mut next = None;
        for (stage, (sender, receiver)) in channels.into_iter().enumerate().rev() {
            let next = next.replace(sender);
            scope.spawn(move || consume(style, stage, receiver, next));
        }
    });
}
