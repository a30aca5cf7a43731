//! The handler of the link queue: it turns a link into a status, and perhaps a page or a redirect.

use std::fmt::Display;
use std::time::Duration;

use sledq::{Failure, SizedQueue, Work};
use url::Url;

use crate::args::Args;
use crate::frontier::{Frontier, Link, host_of};
use crate::http::{Client, Response};
use crate::parse::Page;
use crate::robots::{KnownRules, Rules};
use crate::support::note;

const MAX_REDIRECTS: u32 = 10;
const MAX_ROBOTS_BYTES: u64 = 500 << 10;

pub struct Fetcher {
    client: Client,
    robots: KnownRules,
    frontier: Frontier,
    pages: SizedQueue<Page>,
    attempts: u32,
    max_page_bytes: u64,
}

impl Fetcher {
    pub fn new(frontier: Frontier, pages: SizedQueue<Page>, args: &Args) -> Self {
        let (client, robots) = (Client::new(args.timeout), KnownRules::default());
        Self { client, robots, frontier, pages, attempts: args.attempts, max_page_bytes: args.max_page_bytes }
    }

    pub fn visit(&self, link: &Link, work: &mut Work) -> Result<(), Failure> {
        match self.robots.get(&link.url) {
            Some(rules) if rules.allow(&link.url) => self.fetch(link, work),
            Some(_) => Ok(()),
            None => {
                let rules = Rules::parse(&self.fetch_robots(&link.url, work)?).map_err(Failure::permanent)?;
                self.frontier.set_host_delay(&link.url, rules.crawl_delay())?;
                self.robots.insert(&link.url, rules);
                // That request used up the host's turn, so the link waits for the next.
                Err(Failure::snooze(Duration::ZERO))
            }
        }
    }

    fn fetch(&self, link: &Link, work: &mut Work) -> Result<(), Failure> {
        let response = self.get(&link.url, work)?;
        if response.is_transient() && work.attempt() < self.attempts {
            return Err(Failure::retry(format_args!("status {}", response.status())));
        }
        work.set_result(&response.status())?;

        if let Some(location) = response.redirect() {
            match self.frontier.resolve(&link.url, location) {
                Some(url) if link.redirects < MAX_REDIRECTS => {
                    self.frontier
                        .add(&Link { url, depth: link.depth, redirects: link.redirects + 1 }, work)?;
                }
                None if link.depth == 0 => {
                    note(format_args!("crawl: the start URL leads out of scope; start from {location:?}"));
                }
                _ => {}
            }
        } else if response.is_success() && response.is_html() {
            let body = response.read(self.max_page_bytes).map_err(|error| self.setback(error, work))?;
            let html = String::from_utf8_lossy(&body).into_owned();
            work.push(&self.pages, &Page { link: link.clone(), html })?;
        }
        Ok(())
    }

    /// A site without one allows everything. A site that cannot say allows nothing yet.
    fn fetch_robots(&self, site: &Url, work: &Work) -> Result<Vec<u8>, Failure> {
        let mut url = site.join("/robots.txt")?;
        for _ in 0..=MAX_REDIRECTS {
            let response = self.get(&url, work)?;
            if response.is_success() {
                return response.read(MAX_ROBOTS_BYTES).map_err(|error| self.setback(error, work));
            } else if response.is_transient() {
                return Err(self.setback(format_args!("status {} for {url}", response.status()), work));
            }
            match response.redirect().and_then(|location| self.frontier.resolve(&url, location)) {
                Some(target) => url = target,
                None => break,
            }
        }
        Ok(Vec::new())
    }

    /// `Retry-After` speaks for the whole host, so all its links wait and not only this one.
    fn get(&self, url: &Url, work: &Work) -> Result<Response, Failure> {
        let response = self.client.get(url).map_err(|error| self.setback(error, work))?;
        if let Some(pause) = response.retry_after().filter(|_| response.is_transient()) {
            self.frontier.pause_host(url, pause)?;
            note(format_args!("crawl: {} asks for a pause of {pause:.0?}", host_of(url)));
        }
        Ok(response)
    }

    fn setback(&self, error: impl Display, work: &Work) -> Failure {
        if work.attempt() < self.attempts { Failure::retry(error) } else { Failure::permanent(error) }
    }
}
