//! The index from ids to queues does not grow with the jobs that are gone.

use crate::many_queues::{assert_found, queues};
use crate::support::*;

#[test]
fn the_index_forgets_jobs_that_are_gone_and_keeps_the_others() -> Outcome {
    let store = Fixture::new();
    let all = queues(&store, 400);
    let mut kept = Vec::new();
    let mut churn = || -> sledq::Result<u64> {
        for queue in all[40..].iter().cycle().take(8_000) {
            queue.push(&0).and_then(|_| queue.try_pop())?;
        }
        kept.push((all[39].push(&0)?, "39".to_owned()));
        store.compact()?;
        Ok(std::fs::read_dir(store.path())
            .unwrap()
            .flatten()
            .filter(|file| file.file_name().to_string_lossy().starts_with("data-"))
            .map(|file| file.metadata().unwrap().len())
            .sum())
    };
    // An entry for each job of a round would take 240,000 bytes.
    let (first, second) = (churn()?, churn()?);
    assert!(second < first + 40_000, "{first}, {second}");
    assert_found(&store, &kept);
    Ok(())
}
