//! sledq on PostgreSQL, beside a hand-written queue there and graphile-worker. Each trial starts a private server with the default settings.

#[path = "../../../../tests/support/server.rs"]
mod server;

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use sledq::{JobOptions, Limits, PersistentQueue, Store};

use self::server::Server;
use crate::trial::{Outcome, RATE, Trial, figures};

pub const CLAIM: &str = "claim µs";
const WORKERS: usize = 24;
const JOBS_PER_PUSH: usize = 1000;
const TIMED_CLAIMS: usize = 1000;

pub fn run(name: &str, trial: &Trial) -> Option<Outcome> {
    Some(match name {
        "server" => one_at_a_time(&trial.times(0.003)),
        "server by hand" => by_hand(&trial.times(0.003)),
        "server pool" => pool(&trial.times(0.05)),
        "graphile-worker" => graphile_worker(&trial.times(0.05), "default"),
        "graphile-worker in batches" => graphile_worker(&trial.times(0.05), "batched"),
        "server with 100 groups" => claim_beside_groups(trial, 100),
        "server with 10,000 groups" => claim_beside_groups(trial, 10_000),
        "new server" => claim_time(trial, 0, 0),
        "server with a million" => claim_time(trial, trial.jobs, 0),
        "server after a million" => claim_time(trial, 0, trial.jobs),
        _ => return None,
    })
}

fn open(server: &Server) -> Outcome<PersistentQueue<String>> {
    Ok(Store::connect_postgres(&server.url())?.queue("jobs")?)
}

fn fill(trial: &Trial, queue: &PersistentQueue<String>, jobs: usize) -> Outcome<()> {
    let batch = vec![trial.payload.clone(); JOBS_PER_PUSH];
    (0..jobs)
        .step_by(JOBS_PER_PUSH)
        .try_for_each(|from| Ok(queue.push_batch(&batch[..JOBS_PER_PUSH.min(jobs - from)]).map(drop)?))
}

/// Each of its three steps is a prepared statement and a commit.
fn by_hand(trial: &Trial) -> Outcome {
    let server = Server::new(&[]);
    let mut client = server.client();
    client.batch_execute(
        "CREATE TABLE jobs (id bigserial PRIMARY KEY, score bigint NOT NULL DEFAULT 0, attempts integer NOT NULL DEFAULT 0,
            leased_until timestamptz, payload bytea NOT NULL);
        CREATE INDEX ON jobs (score, id) WHERE leased_until IS NULL",
    )?;
    let push = client.prepare("INSERT INTO jobs (payload) VALUES ($1)")?;
    let claim = client.prepare(
        "UPDATE jobs SET leased_until = now() + interval '5 minutes', attempts = attempts + 1 WHERE id = (
            SELECT id FROM jobs WHERE leased_until IS NULL ORDER BY score, id LIMIT 1 FOR UPDATE SKIP LOCKED)
        RETURNING id, payload",
    )?;
    let ack = client.prepare("DELETE FROM jobs WHERE id = $1")?;
    trial.rate(|| {
        (0..trial.jobs).try_for_each(|_| client.execute(&push, &[&trial.payload.as_bytes()]).map(drop))?;
        (0..trial.jobs).try_for_each(|_| {
            let job = client.query_one(&claim, &[])?;
            trial.check(Some(job.get::<_, &[u8]>(1)))?;
            Ok(client.execute(&ack, &[&job.get::<_, i64>(0)]).map(drop)?)
        })
    })
}

fn one_at_a_time(trial: &Trial) -> Outcome {
    let server = Server::new(&[]);
    let queue = open(&server)?;
    trial.rate(|| {
        (0..trial.jobs).try_for_each(|_| queue.push(&trial.payload).map(drop))?;
        (0..trial.jobs).try_for_each(|_| {
            let claim = queue.try_claim()?.ok_or("a job is missing")?;
            trial.check(Some(&*claim))?;
            Ok(claim.ack()?)
        })
    })
}

/// The jobs are queued beforehand.
fn pool(trial: &Trial) -> Outcome {
    let server = Server::new(&[]);
    let queue = open(&server)?;
    fill(trial, &queue, trial.jobs)?;
    let rate = trial.rate(|| {
        Ok(queue
            .store()
            .pool(WORKERS)
            .serve(&queue, |_, _| Ok(()))
            .start()?
            .wait_until_finished()
            .map(drop)?)
    });
    if queue.stats()?.totals.completed != trial.jobs as u64 { Err("a job is missing".into()) } else { rate }
}

/// The time of a claim with `queued` more jobs behind it, after `passed` have gone through.
fn claim_time(trial: &Trial, queued: usize, passed: usize) -> Outcome {
    let server = Server::new(&[]);
    let queue = open(&server)?;
    for _ in 0..passed / JOBS_PER_PUSH {
        fill(trial, &queue, JOBS_PER_PUSH)?;
        queue.pop_batch(JOBS_PER_PUSH)?;
    }
    fill(trial, &queue, queued + TIMED_CLAIMS)?;
    time_claims(&queue)
}

/// The time of a claim while that many groups have a more urgent job that must wait for its interval.
fn claim_beside_groups(trial: &Trial, groups: usize) -> Outcome {
    let server = Server::new(&[]);
    let (queue, interval) = (open(&server)?, |time| Limits::new().min_interval(time));
    queue.set_default_group_limits(interval(Duration::from_secs(3600)))?;
    queue.set_group_limits("free", interval(Duration::ZERO))?;
    let mut pushes = queue.store().transaction();
    for group in (0..2 * groups).map(|job| (job % groups).to_string()) {
        pushes.push_with(&queue, &trial.payload, JobOptions::new().group(group))?;
    }
    pushes.commit()?;
    while queue.len() > groups {
        queue.pop_batch(JOBS_PER_PUSH)?;
    }
    for _ in 0..TIMED_CLAIMS {
        queue.push_with(&trial.payload, JobOptions::new().score(1).group("free"))?;
    }
    queue.store().compact()?;
    time_claims(&queue)
}

/// It gives no rate until `npm ci` has been run in `bench/graphile-worker`.
fn graphile_worker(trial: &Trial, form: &str) -> Outcome {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("graphile-worker");
    if !directory.join("node_modules").exists() {
        return Ok(figures([]));
    }
    let server = Server::new(&[]);
    let arguments = [&server.url(), form, &trial.jobs.to_string(), &WORKERS.to_string(), &trial.payload];
    let output = Command::new("node")
        .arg(directory.join("trial.mjs"))
        .args(arguments)
        .stderr(Stdio::inherit())
        .output()?;
    let seconds: f64 = str::from_utf8(&output.stdout)?.trim().parse()?;
    Ok(figures([(RATE, trial.jobs as f64 / seconds)]))
}

fn time_claims(queue: &PersistentQueue<String>) -> Outcome {
    let started = Instant::now();
    let claims = (0..TIMED_CLAIMS)
        .map(|_| queue.try_claim()?.ok_or("a job is missing".into()))
        .collect::<Outcome<Vec<_>>>()?;
    let seconds = started.elapsed().as_secs_f64() / claims.len() as f64;
    Ok(figures([(CLAIM, seconds * 1e6)]))
}
