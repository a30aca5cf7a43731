//! The handler of the link queue: it turns a link into a status, and perhaps a page or a redirect.

use std::fmt::Display;
use std::path::PathBuf;
use std::time::Duration;

use sledq::{Failure, JobOptions, SizedQueue, Work};
use url::Url;

use crate::args::Args;
use crate::frontier::{Frontier, Link, UNTIL_ASKED, host_of, normalize};
use crate::html::{self, Document};
use crate::http::{Answer, Client, Response};
use crate::parse::Page;
use crate::robots::{KnownRules, Rules};
use crate::support::note;
use crate::{save, sitemap};

/// The error of a link whose server answered, followed by the status.
pub const BAD_STATUS: &str = "status ";
const NOT_MODIFIED: u16 = 304;
const MAX_REDIRECTS: u32 = 10;
/// One more than is parsed, which shows whether the last line was cut.
const MAX_ROBOTS_BYTES: u64 = robotxt::BYTE_LIMIT as u64 + 1;

pub struct Fetcher {
    client: Client,
    robots: KnownRules,
    frontier: Frontier,
    pages: SizedQueue<Page>,
    attempts: u32,
    max_page_bytes: u64,
    reads_sitemaps: bool,
    save_in: Option<PathBuf>,
}

impl Fetcher {
    pub fn new(frontier: Frontier, pages: SizedQueue<Page>, args: &Args) -> Self {
        Self {
            client: Client::new(args.timeout),
            robots: KnownRules::default(),
            frontier,
            pages,
            attempts: args.attempts,
            max_page_bytes: args.max_page_bytes,
            reads_sitemaps: args.sitemaps,
            save_in: args.save.clone(),
        }
    }

    pub fn visit(&self, link: &Link, work: &mut Work) -> Result<(), Failure> {
        match self.robots.get(&link.url) {
            Some(rules) if rules.allow(&link.url) => self.fetch(link, work),
            Some(_) => Ok(()),
            None => {
                let rules = Rules::parse(&self.fetch_robots(&link.url, work)?);
                self.frontier.set_host_delay(&link.url, rules.crawl_delay)?;
                if self.reads_sitemaps {
                    self.seed_sitemaps(&link.url, &rules)?;
                }
                self.robots.insert(&link.url, rules);
                // That request used up the host's turn, so the link waits for the next.
                Err(Failure::snooze(Duration::ZERO))
            }
        }
    }

    fn seed_sitemaps(&self, site: &Url, rules: &Rules) -> sledq::Result<()> {
        let usual = rules.sitemaps().is_empty().then_some("/sitemap.xml");
        let named = rules.sitemaps().iter().map(Url::as_str).chain(usual);
        named
            .filter_map(|name| self.frontier.resolve_on_hosts(site, name))
            .try_for_each(|url| self.frontier.seed(url))
    }

    fn fetch(&self, link: &Link, work: &mut Work) -> Result<(), Failure> {
        let file = self.save_in.as_ref().map(|directory| save::path(directory, &link.url));
        // A page that is still to be saved is needed even if it has not changed.
        let known = link.answer.as_ref().filter(|_| file.as_ref().is_none_or(|file| file.exists()));
        let response = self.get(&link.url, known, work)?;
        if response.is_transient() {
            return Err(self.setback(format_args!("{BAD_STATUS}{}", response.status()), work));
        } else if known.is_some() && response.status() == NOT_MODIFIED {
            work.repeat_after(UNTIL_ASKED);
            return Ok(());
        }
        work.repeat_with(UNTIL_ASKED, &Link { answer: Some(response.answer()), ..link.clone() })?;
        if let Some(location) = response.redirect() {
            self.follow_redirect(link, location, work)?;
        } else if response.is_success() {
            self.read_page(link, response, file, work)?;
        }
        Ok(())
    }

    fn follow_redirect(&self, link: &Link, location: &str, work: &mut Work) -> sledq::Result<()> {
        // A seed, such as a sitemap, may lie outside the paths, and so may the place that it has moved to.
        let resolve = if link.depth == 0 { Frontier::resolve_on_hosts } else { Frontier::resolve };
        match resolve(&self.frontier, &link.url, location) {
            Some(url) if link.redirects < MAX_REDIRECTS => {
                // If the target is missing, it is the page with the link that needs mending.
                let referrer = link.referrer.as_ref().unwrap_or(&link.url).clone();
                let target = Link::new(url, link.depth, Some(referrer));
                self.frontier.add(&Link { redirects: link.redirects + 1, ..target }, work)?;
            }
            None if link.depth == 0 => {
                note(format_args!("crawl: the start URL leads out of scope; start from {location:?}"))
            }
            _ => {}
        }
        Ok(())
    }

    fn read_page(
        &self,
        link: &Link,
        response: Response,
        file: Option<PathBuf>,
        work: &mut Work,
    ) -> Result<(), Failure> {
        let (content_type, is_html) = (response.content_type(), response.is_html());
        let mut text = String::new();
        if is_html || link.depth == 0 && sitemap::may_be_at(&link.url, &response) {
            let max_bytes = if is_html { self.max_page_bytes } else { sitemap::MAX_BYTES };
            let body = response.read(max_bytes).and_then(|body| sitemap::unpack(body, max_bytes));
            let body = body.map_err(|error| self.setback(error, work))?;
            text = html::decode(&body, content_type.as_ref());
            if let Some(file) = file.filter(|_| is_html && !Document::parse(&text).tells_robots("noindex")) {
                save::write(&file, &body)
                    .map_err(|cause| Failure::permanent(format_args!("cannot save {file:?}: {cause}")))?;
            }
        }
        if is_html || sitemap::is_one(&text) {
            let shallow_first = JobOptions::new().score(link.depth.into());
            work.push_with(&self.pages, &Page { link: link.clone(), html: text }, shallow_first)?;
        } else if link.depth == 0 {
            note(format_args!(
                "crawl: {} is neither HTML nor a sitemap, so it has no links to follow",
                link.url
            ));
        }
        Ok(())
    }

    /// A site without one allows everything. A site that cannot say allows nothing yet.
    fn fetch_robots(&self, site: &Url, work: &Work) -> Result<Vec<u8>, Failure> {
        let mut url = site.join("/robots.txt")?;
        for _ in 0..=MAX_REDIRECTS {
            let response = self.get(&url, None, work)?;
            if response.is_success() {
                return response.read(MAX_ROBOTS_BYTES).map_err(|error| self.setback(error, work));
            } else if response.is_transient() {
                return Err(self.setback(format_args!("{url} answers {}", response.status()), work));
            }
            // The file may be on any host, and still speaks for this one.
            match response.redirect().and_then(|location| normalize(url.join(location).ok()?)) {
                Some(target) => url = target,
                None => break,
            }
        }
        Ok(Vec::new())
    }

    /// `Retry-After` speaks for the whole host, so all its links wait and not only this one.
    fn get(&self, url: &Url, known: Option<&Answer>, work: &Work) -> Result<Response, Failure> {
        let response = self.client.get(url, known).map_err(|error| self.setback(error, work))?;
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
