//! SQLite as a good job queue uses it: WAL, no sync on commit, prepared statements, a partial
//! index on what is ready, and one transaction for each step.

use fastrand::Rng;
use rusqlite::Connection;

use crate::ours::Scores;
use crate::trial::{ALL, BATCH, Outcome, Trial};

const SETTINGS: &str = "
    PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
    PRAGMA cache_size = -262144; PRAGMA temp_store = MEMORY; PRAGMA wal_autocheckpoint = 10000;";

pub const JOBS_SCHEMA: &str = "
    CREATE TABLE jobs (id INTEGER PRIMARY KEY, score INTEGER, running INTEGER, attempts INTEGER, payload TEXT);
    CREATE INDEX ready ON jobs (score, id) WHERE running = 0;";

pub fn open(trial: &Trial) -> Outcome<Connection> {
    let db = Connection::open(trial.path())?;
    // sledq has one owner too, so SQLite may keep its locks.
    db.execute_batch(&format!("PRAGMA locking_mode = EXCLUSIVE; {SETTINGS}"))?;
    Ok(db)
}

/// For several processes, which wait for each other's locks.
pub fn open_shared(trial: &Trial) -> Outcome<Connection> {
    let db = Connection::open(trial.path())?;
    db.busy_timeout(std::time::Duration::from_secs(600))?;
    db.execute_batch(SETTINGS)?;
    Ok(db)
}

pub fn jobs(trial: &Trial, scores: Scores) -> Outcome {
    trial.rate(|| {
        let db = open(trial)?;
        db.execute_batch(JOBS_SCHEMA)?;
        work_on(trial, &db, scores)
    })
}

/// Like [`jobs`], with a sync of each commit.
pub fn synced_jobs(trial: &Trial) -> Outcome {
    trial.rate(|| {
        let db = open(trial)?;
        db.execute_batch(&format!("PRAGMA synchronous = FULL; {JOBS_SCHEMA}"))?;
        work_on(trial, &db, Scores::Equal)
    })
}

pub fn work_on(trial: &Trial, db: &Connection, scores: Scores) -> Outcome<()> {
    let mut rng = Rng::with_seed(1);
    let mut insert = db.prepare("INSERT INTO jobs VALUES (NULL, ?, 0, 0, ?)")?;
    let mut claim = db.prepare(
        "UPDATE jobs SET running = 1, attempts = attempts + 1
             WHERE id = (SELECT id FROM jobs WHERE running = 0 ORDER BY score, id LIMIT 1)
             RETURNING id, payload",
    )?;
    let mut delete = db.prepare("DELETE FROM jobs WHERE id = ?")?;
    let push = |(): &mut ()| Ok(insert.execute((scores.next(&mut rng), &trial.payload)).map(drop)?);
    let take = |(): &mut ()| {
        let (id, payload): (i64, String) = claim.query_one([], |row| row.try_into())?;
        trial.check(Some(payload))?;
        Ok(delete.execute([id]).map(drop)?)
    };
    trial.cycle(&mut (), ALL, push, take)
}

/// The same with [`BATCH`] jobs to a transaction.
pub fn batches(trial: &Trial) -> Outcome {
    trial.rate(|| {
        let db = open(trial)?;
        db.execute_batch(JOBS_SCHEMA)?;
        let mut insert = db.prepare("INSERT INTO jobs VALUES (NULL, 0, 0, 0, ?)")?;
        let mut claim = db.prepare(
            "UPDATE jobs SET running = 1, attempts = attempts + 1
             WHERE id IN (SELECT id FROM jobs WHERE running = 0 ORDER BY score, id LIMIT ?)
             RETURNING id, payload",
        )?;
        let mut delete = db.prepare("DELETE FROM jobs WHERE id = ?")?;
        for _ in 0..trial.jobs / BATCH {
            let pushes = db.unchecked_transaction()?;
            (0..BATCH).try_for_each(|_| insert.execute([&trial.payload]).map(drop))?;
            pushes.commit()?;
        }
        for _ in 0..trial.jobs / BATCH {
            let claimed: Vec<(i64, String)> =
                claim.query_map([BATCH as i64], |row| row.try_into())?.collect::<Result<_, _>>()?;
            let acks = db.unchecked_transaction()?;
            for (id, payload) in claimed {
                trial.check(Some(payload))?;
                delete.execute([id])?;
            }
            acks.commit()?;
        }
        Ok(())
    })
}
