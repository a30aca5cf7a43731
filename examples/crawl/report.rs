//! What a crawl has found, in this run and all before it.

use std::io::{self, BufWriter, Write};

use sledq::{SizedQueue, State};

use crate::fetch::BAD_STATUS;
use crate::frontier::{Frontier, Link};
use crate::parse::Page;
use crate::support::{Result, note};

const MISSING: [u16; 2] = [404, 410];

/// Prints each URL that has a status, notes what went wrong, and returns how many it printed.
pub fn print(frontier: &Frontier, pages: &SizedQueue<Page>) -> Result<u64> {
    let (mut out, mut lines) = (BufWriter::new(io::stdout().lock()), 0);
    for job in frontier.links.jobs(State::Completed).chain(frontier.links.jobs(State::Failed)) {
        let job = job?;
        let (url, cause) = (job.payload::<Link>()?.url, job.last_error().unwrap_or_default());
        let status = if job.state() == State::Failed {
            note(format_args!("crawl: cannot fetch {url}: {cause}"));
            cause.strip_prefix(BAD_STATUS).and_then(|status| status.parse().ok())
        } else {
            // A link that robots.txt forbids is completed without one.
            job.result::<u16>()?
        };
        let Some(status) = status else { continue };
        writeln!(out, "{status} {url}")?;
        lines += 1;
        if MISSING.contains(&status)
            && let Some(referrer) = frontier.referrers.get(&url)?
        {
            note(format_args!("crawl: {referrer} links to {url}, which is missing"));
        }
    }
    out.flush()?;
    for job in pages.jobs(State::Failed) {
        let job = job?;
        let (url, cause) = (job.payload::<Page>()?.link.url, job.last_error().unwrap_or_default());
        note(format_args!("crawl: cannot parse {url}: {cause}"));
    }
    if frontier.links.counts().failed > 0 {
        note("crawl: to fetch those again, add --retry-failed");
    }
    Ok(lines)
}
