//! The worker. Any number of them can run.

use std::time::Duration;

use sledq::{AsyncWork, Failure, PersistentQueue};

use crate::report::{Order, Report, count_primes};

const NUMBERS_PER_PART: u64 = 100_000;
/// A report that needs longer gets its attempt back, and starts over in the next worker.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(2);

pub async fn work(
    reports: &PersistentQueue<Order>,
    stopped: impl Future<Output = ()> + Send + 'static,
) -> sledq::Result<()> {
    let workers = std::thread::available_parallelism().map_or(1, usize::from);
    let pool = reports
        .store()
        .async_pool(workers)
        .serve(reports, report)
        .shutdown_timeout(SHUTDOWN_TIMEOUT)
        .start()?;
    let stopper = pool.stopper();
    tokio::spawn(async move {
        stopped.await;
        stopper.stop();
    });
    pool.run().await.map(drop)
}

async fn report(Order { primes_below }: Order, work: AsyncWork) -> Result<(), Failure> {
    let mut primes = 0;
    for start in (0..primes_below).step_by(NUMBERS_PER_PART as usize) {
        let end = primes_below.min(start + NUMBERS_PER_PART);
        // Handlers share a thread, so the computing goes to another.
        primes += tokio::task::spawn_blocking(move || count_primes(start..end)).await?;
        // This fails once the job is cancelled.
        work.report_progress(end, primes_below).await?;
    }
    Ok(work.set_result(&Report { primes })?)
}
