//! What a crawl has found, in this run and all before it.

use std::io::{self, BufWriter, Write};

use sledq::{SizedQueue, State};

use crate::fetch::BAD_STATUS;
use crate::frontier::{Frontier, Link};
use crate::parse::Page;
use crate::support::{Result, note};

const MAX_HOSTS: usize = 100;
const MISSING: [u16; 2] = [404, 410];

/// Prints each URL that has a status, notes what went wrong, and returns how many it printed.
pub fn print(frontier: &Frontier, pages: &SizedQueue<Page>) -> Result<u64> {
    let (mut out, mut lines) = (BufWriter::new(io::stdout().lock()), 0);
    for job in [State::Completed, State::Scheduled, State::Failed]
        .into_iter()
        .flat_map(|state| frontier.links.jobs(state))
    {
        let job = job?;
        let (link, cause) = (job.payload::<Link>()?, job.last_error().unwrap_or_default());
        let status = match job.state() {
            State::Scheduled => link.answer.as_ref().map(|answer| answer.status),
            _ if frontier.is_superseded(&job, &link)? => None,
            State::Failed => {
                note(format_args!("crawl: cannot fetch {}: {cause}", link.url));
                cause.strip_prefix(BAD_STATUS).and_then(|status| status.parse().ok())
            }
            // A link that robots.txt forbids is completed without one.
            _ => job.result::<u16>()?,
        };
        let Some(status) = status else { continue };
        writeln!(out, "{status} {}", link.url)?;
        lines += 1;
        if let Some(referrer) = link.referrer.filter(|_| MISSING.contains(&status)) {
            note(format_args!("crawl: {referrer} links to {}, which is missing", link.url));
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
    for host in frontier.links.groups(MAX_HOSTS)?.iter().filter(|host| host.is_spent() && host.backlog > 0) {
        note(format_args!(
            "crawl: {} has had its budget, with {} links left; raise --budget to go on",
            host.name, host.backlog
        ));
    }
    Ok(lines)
}
