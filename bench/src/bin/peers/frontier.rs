//! A crawl frontier: unique URLs, and groups.

use std::time::Duration;

use fastrand::Rng;
use sledq::{Hold, JobOptions, Limits};

use crate::ours;
use crate::sqlite;
use crate::trial::{Outcome, Trial};

/// Pushes URLs of about 80 bytes over 100,000 hosts. Every second one repeats any earlier one,
/// which is the worst case for a cache.
fn push_urls(trial: &Trial, mut push: impl FnMut(&str, &String) -> Outcome<bool>) -> Outcome<()> {
    let mut rng = Rng::with_seed(1);
    for index in 0..trial.jobs {
        let is_new = index % 2 == 0;
        let page = if is_new { index / 2 } else { rng.usize(..=index / 2) };
        let mut page_rng = Rng::with_seed(page as u64);
        let host = format!("www.site-{:05}.example.org", page_rng.usize(..100_000));
        let url = format!("https://{host}/articles/{:016x}/page-{page:09}.html", page_rng.u64(..));
        if push(&host, &url)? != is_new {
            return Err(format!("{url} got the wrong answer").into());
        }
    }
    Ok(())
}

pub fn our_urls(trial: &Trial) -> Outcome {
    trial.rate(|| {
        let queue = trial.queue()?;
        push_urls(trial, |host, url| {
            Ok(queue.push_unique(url, url, JobOptions::new().group(host).hold_key(Hold::Forever))?.is_new())
        })?;
        Ok(queue.store().close()?)
    })
}

pub fn sqlite_urls(trial: &Trial) -> Outcome {
    trial.rate(|| {
        let db = sqlite::open(trial)?;
        // A real frontier would need an index by host as well.
        db.execute_batch("CREATE TABLE links (id INTEGER PRIMARY KEY, host TEXT, url TEXT UNIQUE)")?;
        let mut insert = db.prepare("INSERT OR IGNORE INTO links VALUES (NULL, ?, ?)")?;
        push_urls(trial, |host, url| Ok(insert.execute((host, url))? == 1))
    })
}

/// Claims and acks jobs that were pushed to `groups` groups at random. A throttled group's jobs
/// come first in push order, and stay.
pub fn claims(trial: &Trial, groups: usize, throttled_jobs: usize) -> Outcome {
    let (queue, mut rng) = (trial.queue()?, Rng::with_seed(1));
    queue.set_group_limits("throttled", Limits::new().min_interval(Duration::from_secs(86_400)))?;
    for _ in 0..throttled_jobs {
        queue.push_with(&trial.payload, JobOptions::new().group("throttled"))?;
    }
    queue.try_pop()?;
    for _ in 0..trial.jobs {
        queue.push_with(&trial.payload, JobOptions::new().group(format!("host-{}", rng.usize(..groups))))?;
    }
    queue.store().sync()?;
    trial.rate(|| (0..trial.jobs).try_for_each(|_| ours::claim_and_ack(trial, &queue)))
}
