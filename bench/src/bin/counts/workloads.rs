//! The work whose instructions are counted. Each workload fills a new store with `jobs` jobs, and empties it.

use std::hint::black_box;
use std::path::Path;

use sledq::{Durability, Hold, JobOptions, PersistentQueue, Store};
use sledq_bench::order;

pub type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

const PAYLOAD_BYTES: usize = 256;
const BATCH: usize = 100;
const SHALLOW_DEPTH: usize = 100;
const HOSTS: usize = 1000;

pub struct Workload {
    pub name: &'static str,
    pub run: fn(&Store, usize) -> Outcome,
    /// What `run` does besides calling sledq, which is taken off its count.
    pub harness: fn(usize) -> Outcome,
}

pub const ALL: [Workload; 8] = [
    Workload { name: "push, pop", run: |store, jobs| push_and_pop(store, jobs, jobs), harness: check_texts },
    Workload { name: "send, recv", run: send_and_receive, harness: clone_and_check_texts },
    Workload { name: "push, claim, ack", run: claim_and_ack, harness: check_texts },
    Workload { name: "a hundred to a call", run: in_batches, harness: check_texts },
    Workload { name: "a struct of ten fields", run: push_and_pop_orders, harness: check_orders },
    Workload { name: "a pool", run: work_in_a_pool, harness: check_texts },
    Workload { name: "unique pushes with groups", run: push_links, harness: make_links },
    Workload {
        name: "100 deep",
        run: |store, jobs| push_and_pop(store, jobs, SHALLOW_DEPTH),
        harness: check_texts,
    },
];

impl Workload {
    pub fn run_in(&self, directory: &Path, jobs: usize) -> Outcome {
        let store = Store::options().durability(Durability::ProcessCrash).open(directory)?;
        (self.run)(&store, jobs)?;
        Ok(store.close()?)
    }
}

fn text() -> String {
    let mut rng = fastrand::Rng::with_seed(1);
    (0..PAYLOAD_BYTES).map(|_| rng.alphanumeric()).collect()
}

#[inline(never)]
fn check<T: PartialEq>(found: Option<&T>, expected: &T) -> Outcome {
    if found == Some(expected) { Ok(()) } else { Err("a job is wrong or missing".into()) }
}

fn check_texts(jobs: usize) -> Outcome {
    let (found, expected) = (text(), text());
    (0..jobs).try_for_each(|_| check(black_box(Some(&found)), &expected))
}

fn clone_and_check_texts(jobs: usize) -> Outcome {
    let text = text();
    (0..jobs).try_for_each(|_| check(black_box(Some(&text.clone())), &text))
}

fn filled(store: &Store, jobs: usize, text: &String) -> Outcome<PersistentQueue<String>> {
    let queue = store.queue("jobs")?;
    (0..jobs).try_for_each(|_| queue.push(text).map(drop))?;
    Ok(queue)
}

fn push_and_pop(store: &Store, jobs: usize, depth: usize) -> Outcome {
    let text = text();
    let queue = filled(store, depth, &text)?;
    for index in 0..jobs {
        if index + depth < jobs {
            queue.push(&text)?;
        }
        check(queue.try_pop()?.as_ref(), &text)?;
    }
    Ok(())
}

fn send_and_receive(store: &Store, jobs: usize) -> Outcome {
    let (text, (sender, receiver)) = (text(), store.channel("jobs")?);
    (0..jobs).try_for_each(|_| sender.send(text.clone()))?;
    (0..jobs).try_for_each(|_| check(Some(&receiver.recv()?), &text))
}

fn claim_and_ack(store: &Store, jobs: usize) -> Outcome {
    let text = text();
    let queue = filled(store, jobs, &text)?;
    for _ in 0..jobs {
        let claim = queue.try_claim()?;
        check(claim.as_deref(), &text)?;
        claim.map_or(Ok(()), sledq::Claim::ack)?;
    }
    Ok(())
}

fn in_batches(store: &Store, jobs: usize) -> Outcome {
    let (text, queue) = (text(), store.queue::<String>("jobs")?);
    (0..jobs / BATCH).try_for_each(|_| queue.push_batch([&text; BATCH]).map(drop))?;
    for _ in 0..jobs / BATCH {
        let mut acks = store.transaction();
        for claim in queue.claim_batch(BATCH)? {
            check(Some(&*claim), &text)?;
            acks.ack(claim);
        }
        acks.commit()?;
    }
    check(Some(&queue.stats()?.totals.completed), &(jobs as u64))
}

/// One worker, so that no thread waits for another.
fn work_in_a_pool(store: &Store, jobs: usize) -> Outcome {
    let text = text();
    let queue = filled(store, jobs, &text)?;
    let handler = move |found: String, _: &mut sledq::Work| {
        check(Some(&found), &text).map_err(sledq::Failure::permanent)
    };
    store.pool(1).serve(&queue, handler).start()?.wait_until_finished()?;
    check(Some(&queue.stats()?.totals.completed), &(jobs as u64))
}

fn check_orders(jobs: usize) -> Outcome {
    let (found, expected) = (order(), order());
    (0..jobs).try_for_each(|_| check(black_box(Some(&found)), &expected))
}

fn push_and_pop_orders(store: &Store, jobs: usize) -> Outcome {
    let (order, queue) = (order(), store.queue("jobs")?);
    (0..jobs).try_for_each(|_| queue.push(&order).map(drop))?;
    (0..jobs).try_for_each(|_| check(queue.try_pop()?.as_ref(), &order))
}

/// A host and a URL of about 80 bytes. Every second one repeats an earlier one.
fn links(count: usize) -> impl Iterator<Item = (String, String)> {
    let mut rng = fastrand::Rng::with_seed(1);
    (0..count).map(move |index| {
        let page = if index % 2 == 0 { index / 2 } else { rng.usize(..=index / 2) };
        let mut rng = fastrand::Rng::with_seed(page as u64);
        let host = format!("www.site-{:05}.example.org", rng.usize(..HOSTS));
        let url = format!("https://{host}/articles/{:016x}/page-{page:09}.html", rng.u64(..));
        (host, url)
    })
}

fn make_links(jobs: usize) -> Outcome {
    links(jobs).for_each(|link| drop(black_box(link)));
    Ok(())
}

fn push_links(store: &Store, jobs: usize) -> Outcome {
    let queue = store.queue("links")?;
    for (host, url) in links(jobs) {
        queue.push_unique(&url, &url, JobOptions::new().group(&host).hold_key(Hold::Forever))?;
    }
    check(Some(&queue.len()), &(jobs / 2))
}
