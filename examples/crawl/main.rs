//! A polite web crawler. Kill it at any time, and it resumes.
//!
//! ```text
//! cargo run --release --example crawl -- URL STATE
//!
//!   .--> links --fetchers--> pages --parsers--.
//!   '-----------------------------------------'
//! ```
//!
//! Each step's ack commits with what it pushes, so a kill loses no page. Fetchers get no link
//! while the page queue is full, and parsers never wait, so the circle cannot deadlock.

mod args;
mod fetch;
mod frontier;
mod http;
mod parse;
mod robots;
#[path = "../support/mod.rs"]
mod support;

use std::io::{self, BufWriter, Write};
use std::num::NonZero;
use std::process::ExitCode;
use std::thread;
use std::time::Duration;

use clap::Parser;
use sledq::{Backoff, QueueOptions, ServeOptions, State};

use crate::args::Args;
use crate::fetch::Fetcher;
use crate::frontier::{Frontier, Link};
use crate::support::{Result, Supervisor, note};

/// Kills use up attempts too, so this is far above `--attempts`. It only stops a page that
/// brings the process down every time.
const MAX_ATTEMPTS: u32 = 100;
const LONGEST_BACKOFF: Duration = Duration::from_secs(600);

fn main() -> ExitCode {
    support::exit_code("crawl", run(&Args::parse()))
}

fn run(args: &Args) -> Result<ExitCode> {
    let store = support::open_state(&args.state, "crawl", args.url.as_str().as_ref())?;
    let options = QueueOptions::new().max_attempts(MAX_ATTEMPTS);
    let backoff = Backoff::exponential(args.backoff, LONGEST_BACKOFF);
    let links = store.queue_with("links", options.clone().backoff(backoff))?;
    let at_once = Backoff::fixed(Duration::ZERO);
    let pages = store.sized_queue_with("pages", args.page_queue.get(), options.backoff(at_once))?;

    let frontier = Frontier::new(links.clone(), args)?;
    let fetcher = Fetcher::new(frontier.clone(), pages.clone(), args);
    let (fetchers, parsers) =
        (usize::from(args.fetchers), thread::available_parallelism().map_or(1, NonZero::get));
    let pool = store
        .pool(fetchers + parsers)
        .serve_with(&pages, ServeOptions::new().max_workers(parsers), move |page, work| {
            parse::follow_links(&page, &frontier, work)
        })
        .serve_with(&links, ServeOptions::new().max_workers(fetchers).feeds(&pages), move |link, work| {
            fetcher.visit(&link, work)
        });
    Supervisor::new().run(pool, || {
        let (links, pages) = (links.counts(), pages.counts());
        let (to_fetch, to_parse) = (links.unfinished(), pages.unfinished());
        format!("{} done, {} failed, {to_fetch} to fetch, {to_parse} to parse", links.completed, links.failed)
    })?;

    let fetched = print_statuses(&links)?;
    for job in links.jobs(State::Failed) {
        let job = job?;
        let (url, cause) = (job.payload::<Link>()?.url, job.last_error().unwrap_or_default());
        note(format_args!("crawl: cannot fetch {url}: {cause}"));
    }
    for job in pages.jobs(State::Failed) {
        let job = job?;
        let (url, cause) = (job.payload::<parse::Page>()?.link.url, job.last_error().unwrap_or_default());
        note(format_args!("crawl: cannot parse {url}: {cause}"));
    }
    store.close()?;
    if fetched == 0 {
        return Err("nothing was fetched; check the URL and its robots.txt, then use a new STATE".into());
    }
    Ok(ExitCode::SUCCESS)
}

/// Returns how many lines it printed.
fn print_statuses(links: &sledq::PersistentQueue<Link>) -> Result<u64> {
    let (mut out, mut lines) = (BufWriter::new(io::stdout().lock()), 0);
    for job in links.jobs(State::Completed) {
        let job = job?;
        // A link that robots.txt forbids is completed without a status.
        if let Some(status) = job.result::<u16>()? {
            writeln!(out, "{status} {}", job.payload::<Link>()?.url)?;
            lines += 1;
        }
    }
    out.flush()?;
    Ok(lines)
}
