//! Posts the lines of standard input to an HTTP endpoint, in order and in batches. While the endpoint is down they wait on
//! the disk, in at most 100 MiB and for at most a week. Kill it at any time, and it goes on with what it has stored.
//!
//! ```sh
//! tail -F app.log | cargo run --release --example ship -- STATE http://localhost:8080/lines
//! ```

use std::io::{self, BufRead};
use std::process::ExitCode;
use std::time::Duration;

use sledq::{Backoff, Durability, Failure, Limits, QueueOptions, Store, Take, WhenFull};

fn main() -> ExitCode {
    let shipped = match &Vec::from_iter(std::env::args())[1..] {
        [state, url] if url.starts_with("http://") => ship(state, url.clone()),
        _ => Err("give a directory for the state, and a URL that begins with http://".into()),
    };
    shipped.map_err(|error| eprintln!("ship: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn ship(state: &str, url: String) -> Result<(), Box<dyn std::error::Error>> {
    let capped = Store::options().max_disk_bytes(100 << 20).durability(Durability::ProcessCrash);
    let store = capped.control_socket(true).open(state)?;
    let options =
        QueueOptions::new().when_full(WhenFull::DropOldest).expire_after(Duration::from_hours(7 * 24));
    let backoff = Backoff::exponential(Duration::from_millis(10), Duration::from_secs(30));
    let lines = store.queue_with::<Vec<u8>>("lines", options.max_attempts(u32::MAX).backoff(backoff))?;
    lines.set_limits(Limits::new().ordered(true))?;

    // A redirect would turn the POST into a GET, without the lines.
    let http = ureq::Agent::config_builder().max_redirects(0).timeout_global(Some(Duration::from_secs(30)));
    let (http, take) =
        (http.build().new_agent(), Take::up_to(500).bytes(1 << 20).linger(Duration::from_millis(200)));
    let post = store.pool(1).serve_many(&lines, take, move |batch, _| {
        let status = http.post(&url).send([batch.join(&b'\n'), vec![b'\n']].concat())?.status();
        if status.is_success() { Ok(()) } else { Err(Failure::retry(status)) }
    });
    let pool = post.start()?;

    for line in io::stdin().lock().split(b'\n') {
        lines.push(&line?)?;
    }
    pool.wait_until_finished()?;
    let totals = lines.stats()?.totals;
    eprintln!("ship: {} sent, {} dropped, {} expired", totals.completed, totals.dropped, totals.expired);
    Ok(())
}
