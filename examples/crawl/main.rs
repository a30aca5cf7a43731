//! A polite web crawler. Kill it at any time, and it resumes.
//!
//! ```text
//! cargo run --release --example crawl -- URL... STATE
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
mod html;
mod http;
mod parse;
mod report;
mod robots;
mod save;
mod sitemap;
#[path = "../support/mod.rs"]
mod support;

use std::num::NonZero;
use std::process::ExitCode;
use std::thread;
use std::time::Duration;

use clap::Parser;
use sledq::{Backoff, Compression, QueueOptions, ServeOptions, State};

use crate::args::Args;
use crate::fetch::Fetcher;
use crate::frontier::Frontier;
use crate::support::{Result, Supervisor};

/// Kills use up attempts too, so this is far above `--attempts`. It only stops a page that
/// brings the process down every time.
const MAX_ATTEMPTS: u32 = 100;
const LONGEST_BACKOFF: Duration = Duration::from_secs(600);

fn main() -> ExitCode {
    support::exit_code("crawl", run(&Args::parse()))
}

fn run(args: &Args) -> Result<ExitCode> {
    let seeds = args.seeds()?;
    let store = support::open_state(&args.state, "crawl", seeds[0].as_str().as_ref())?;
    let options = QueueOptions::new().max_attempts(MAX_ATTEMPTS);
    let backoff = Backoff::exponential(args.backoff, LONGEST_BACKOFF);
    let links = store.queue_with("links", options.clone().backoff(backoff))?;
    let for_pages = options.backoff(Backoff::fixed(Duration::ZERO)).compression(Compression::Lz4);
    let pages = store.sized_queue_with("pages", args.page_queue.get(), for_pages)?;

    let frontier = Frontier::new(links.clone(), &seeds, args)?;
    if args.retry_failed {
        links.retry_all(State::Failed, Duration::ZERO)?;
    }
    args.refetch_older_than.map_or(Ok(()), |age| frontier.fetch_again(age))?;
    let (fetcher, found) = (Fetcher::new(frontier.clone(), pages.clone(), args), frontier.clone());
    let (fetchers, parsers) =
        (usize::from(args.fetchers), thread::available_parallelism().map_or(1, NonZero::get));
    let pool = store
        .pool(fetchers + parsers)
        .serve_with(&pages, ServeOptions::new().max_workers(parsers), move |page, work| {
            parse::follow_links(&page, &found, work)
        })
        .serve_with(&links, ServeOptions::new().max_workers(fetchers).feeds(&pages), move |link, work| {
            fetcher.visit(&link, work)
        });
    Supervisor::new().run(pool, || {
        let (links, pages) = (links.counts(), pages.counts());
        let (tried, to_fetch) = (links.scheduled + links.completed, links.ready + links.running);
        format!(
            "{tried} tried, {} failed, {to_fetch} to fetch, {} to parse",
            links.failed,
            pages.unfinished()
        )
    })?;

    let fetched = report::print(&frontier, &pages)?;
    if fetched == 0 {
        let advice = if links.counts().failed + links.counts().ready > 0 {
            "see above"
        } else {
            "check the URL and its robots.txt, then use a new STATE"
        };
        return Err(format!("nothing was fetched; {advice}").into());
    }
    store.close()?;
    Ok(ExitCode::SUCCESS)
}
