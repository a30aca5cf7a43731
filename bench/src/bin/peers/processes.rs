//! Stores that several processes use. The others are this program again, each playing a part.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use sledq::Store;

use crate::ours::{self, Queue};
use crate::sqlite;
use crate::trial::{ALL, Outcome, Trial, unsynced};

fn start(part: &str, trial: &Trial) -> Outcome<Child> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args(["--part", part, &trial.jobs.to_string()]).arg(&trial.dir);
    Ok(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?)
}

pub fn play(part: &str, trial: &Trial) -> Outcome<()> {
    match part {
        "owner" => {
            let _store = unsynced().control_socket(true).open(trial.path())?;
            println!("listening");
            // Until its parent hangs up.
            Ok(std::io::stdin().read_line(&mut String::new()).map(drop)?)
        }
        "shared" => one_by_one(trial, &unsynced().shared(true).open(trial.path())?),
        "sqlite" => sqlite::work_on(trial, &sqlite::open_shared(trial)?, ours::Scores::Equal),
        _ => Err(format!("there is no part named {part:?}").into()),
    }
}

fn one_by_one(trial: &Trial, store: &Store) -> Outcome<()> {
    let push = |queue: &mut Queue| Ok(queue.push(&trial.payload).map(drop)?);
    trial.cycle(&mut store.queue("jobs")?, ALL, push, |queue| ours::claim_and_ack(trial, queue))?;
    Ok(store.close()?)
}

fn as_client(trial: &Trial, work: fn(&Trial, &Store) -> Outcome<()>) -> Outcome {
    let mut owner = start("owner", trial)?;
    BufReader::new(owner.stdout.take().ok_or("no pipe")?).read_line(&mut String::new())?;
    let rate = trial.rate(|| work(trial, &unsynced().connect(trial.path())?));
    owner.wait()?;
    rate
}

pub fn socket(trial: &Trial) -> Outcome {
    as_client(trial, one_by_one)
}

pub fn socket_batches(trial: &Trial) -> Outcome {
    as_client(trial, ours::in_batches)
}

/// Each pushes its quarter of the jobs, claims and acks as many, and leaves.
pub fn four(trial: &Trial, part: &str) -> Outcome {
    if part == "sqlite" {
        sqlite::open_shared(trial)?.execute_batch(sqlite::JOBS_SCHEMA)?;
    }
    trial.rate(|| {
        for mut process in (0..4).map(|_| start(part, &trial.times(0.25))).collect::<Outcome<Vec<_>>>()? {
            if !process.wait()?.success() {
                return Err("a process failed".into());
            }
        }
        Ok(())
    })
}
