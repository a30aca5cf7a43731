//! Worker processes that are killed and frozen, connections that are cut, and a server that crashes. All its tables are
//! published, and now and then a new client upgrades the functions.
//!
//! A worker acks each job together with the push of its number to another queue. So a job that is lost or
//! acked twice shows there. `SLEDQ_SEED` picks the faults, and `SLEDQ_LONG` asks for many more.

use std::process::{Child, Command, Stdio};

use sledq::{JobOptions, QueueOptions, State, Store};

use crate::relay::Relay;
use crate::server::{FOR_TESTS, Server};
use crate::{Outcome, drain, wait_until};

const URL_VARIABLE: &str = "SLEDQ_TEST_URL";

/// Its number, and padding. A worker may be frozen while it receives a large one.
type Job = (u32, String);

struct Worker(Child);

impl Worker {
    fn start(url: &str) -> Self {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(["campaign::"]).env(URL_VARIABLE, format!("{url}&session_timeout=1"));
        Self(command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap())
    }

    fn signal(&self, name: &str) {
        assert!(
            Command::new("sh")
                .args(["-c", &format!("kill -{name} {}", self.0.id())])
                .status()
                .unwrap()
                .success()
        );
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

fn work(url: &str) -> Outcome {
    // Its first connection may be cut, or meet a server that is starting.
    let store = std::iter::repeat_with(|| Store::connect_postgres(url)).find_map(Result::ok).unwrap();
    let (jobs, done) = (store.queue::<Job>("jobs")?, store.queue::<u32>("done")?);
    let _pool = store
        .pool(3)
        .serve(&jobs, move |(number, _), work| Ok(work.push(&done, &number).map(drop)?))
        .start()?;
    // This ends only if the parent is gone.
    Ok(std::io::stdin().read_line(&mut String::new()).map(drop)?)
}

#[test]
fn no_job_is_lost_or_doubled() -> Outcome {
    if let Ok(url) = std::env::var(URL_VARIABLE) {
        return work(&url);
    }
    let seed = std::env::var("SLEDQ_SEED").map_or(Ok(1), |seed| seed.parse())?;
    let rounds = if std::env::var_os("SLEDQ_LONG").is_some() { 150 } else { 12 };
    let (mut random, mut server) = (fastrand::Rng::with_seed(seed), Server::new(&FOR_TESTS));
    server.client().batch_execute("CREATE PUBLICATION p FOR ALL TABLES")?;
    let relay = Relay::to(&server, seed);
    let store = Store::connect_postgres(&relay.url())?;
    let (jobs, done) = (
        store.queue_with::<Job>("jobs", QueueOptions::new().max_attempts(u32::MAX))?,
        store.queue::<u32>("done")?,
    );
    let mut workers = [(); 3].map(|()| Worker::start(&relay.url()));
    let mut pushed = 0;
    relay.cut_one_in(150);
    for round in 0..rounds {
        let before = done.len();
        jobs.push_batch(&Vec::from_iter((pushed..pushed + 60).map(|number| (number, String::new()))))?;
        pushed += 60;
        for _ in 0..10 {
            let padding = "x".repeat(if random.u8(..5) == 0 { 400_000 } else { 0 });
            jobs.push_with(&(pushed, padding), JobOptions::new().score(random.i64(-3..3)))?;
            pushed += 1;
        }
        wait_until(|| done.len() > before);
        let worker = &mut workers[random.usize(..3)];
        match round % 4 {
            0 => *worker = Worker::start(&relay.url()),
            1 => {
                server.client().batch_execute("UPDATE sledq.store SET functions = functions - 1")?;
                *worker = Worker::start(&relay.url());
                Store::connect_postgres(&server.url())?;
            }
            2 => {
                worker.signal("STOP");
                // Until its session has ended and others have done its jobs. Its acks then come late.
                wait_until(|| jobs.counts().unfinished() == 0);
                worker.signal("CONT");
            }
            _ => server.restart_with(&[]),
        }
    }
    wait_until(|| jobs.counts().unfinished() == 0);
    relay.cut_one_in(0);
    let (totals, mut numbers) = (jobs.stats()?.totals, drain(&done));
    numbers.sort();
    println!(
        "seed {seed}: {rounds} rounds, {pushed} jobs, {} cuts, {} leases lost",
        relay.cuts(),
        totals.leases_lost
    );
    assert_eq!(numbers, Vec::from_iter(0..pushed));
    assert_eq!(
        (totals.pushed, totals.completed, jobs.counts().of(State::Failed)),
        (pushed.into(), pushed.into(), 0)
    );
    assert!(relay.cuts() > 0 && totals.leases_lost > 0, "no fault met a job");
    Ok(store.verify().map(drop)?)
}
