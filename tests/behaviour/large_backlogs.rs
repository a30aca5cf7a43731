//! A backlog is not read to be counted or to give its first job. Linux tells what a process has read.

use std::fs;

use sledq::PersistentQueue;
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
