//! A backlog is not read to be counted or to give its first job, and idle queues are small. Linux tells what a
//! process has read and what it holds.

use std::fs;

use sledq::{Durability, PersistentQueue, Store};
use tempfile::tempdir;

use crate::support::*;

#[test]
fn a_reopen_a_count_and_a_pop_read_little_of_it() -> Outcome {
    const JOBS: usize = 100_000;
    const JOB_BYTES: usize = 1000;
    let program = Program::new(|path| {
        let queue = PersistentQueue::<String>::open(path)?;
        assert_eq!((queue.len(), queue.pop()?.map(|job| job.len())), (JOBS, Some(JOB_BYTES)));
        let counters = fs::read_to_string("/proc/self/io")?;
        report_and_hang(counters.lines().find_map(|line| line.strip_prefix("rchar: ")).unwrap())
    });
    let dir = tempdir()?;
    let (queue, batch) = (PersistentQueue::open(dir.path())?, vec!["x".repeat(JOB_BYTES); 1000]);
    (0..JOBS / batch.len()).try_for_each(|_| queue.push_batch(&batch).map(drop))?;
    drop(queue);

    let bytes_read: usize = program.start(dir.path()).report().parse()?;
    assert!(bytes_read < JOBS * JOB_BYTES / 4, "{bytes_read} bytes were read");
    Ok(())
}

#[test]
fn an_idle_queue_takes_little_memory() -> Outcome {
    const QUEUES: usize = 4000;
    let program = Program::new(|path| {
        let _store = Store::options().memory_bytes(16 << 20).open(path)?;
        let status = fs::read_to_string("/proc/self/status")?;
        report_and_hang(
            status.lines().find_map(|line| line.strip_prefix("RssAnon:")?.strip_suffix("kB")).unwrap(),
        )
    });
    let dir = tempdir()?;
    let kib_after_more_queues = |round: usize| -> Result<usize, Box<dyn std::error::Error>> {
        let store = Store::options().durability(Durability::ProcessCrash).open(dir.path())?;
        for number in 0..QUEUES {
            // Each is left with a shape, a completed job and a history.
            let queue = store.queue(&format!("tenant {round}.{number}"))?;
            queue.push(&(number, "text".to_owned()))?;
            claim_now(&queue).ack()?;
        }
        store.close()?;
        Ok(program.start(dir.path()).report().trim().parse()?)
    };
    let (before, after) = (kib_after_more_queues(0)?, kib_after_more_queues(1)?);
    let bytes = after.saturating_sub(before) * 1024 / QUEUES;
    assert!(bytes < 6 << 10, "each takes {bytes} bytes");
    Ok(())
}
