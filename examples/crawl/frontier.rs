//! The link queue: which URLs get in, in what order, and how fast each host is worked.

use std::collections::HashSet;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use sledq::{Durability, Filter, Hold, JobOptions, Limits, PersistentQueue, Result, State, Work};
use url::{Position, Url};

use crate::args::Args;
use crate::notes::Notes;

const MAX_URL_BYTES: usize = 2048;
/// The limit on a group's name, and more than DNS allows.
const MAX_HOST_BYTES: usize = 255;

#[derive(Clone, Serialize, Deserialize)]
pub struct Link {
    pub url: Url,
    /// Links followed from a seed.
    pub depth: u32,
    /// Redirects followed since the last link.
    pub redirects: u32,
}

impl Link {
    /// Never twice, shallow pages first, and hosts in turn.
    fn options(&self) -> JobOptions {
        JobOptions::new().hold_key(Hold::Forever).score(self.depth.into()).group(host_of(&self.url))
    }
}

#[derive(Clone)]
pub struct Frontier {
    pub links: PersistentQueue<Link>,
    /// The first page that was seen to lead to each URL.
    pub referrers: Notes<Url>,
    /// `None` admits every host.
    hosts: Option<HashSet<String>>,
    /// Without any, every path is admitted.
    paths: Vec<String>,
    max_depth: u32,
    delay: Duration,
}

impl Frontier {
    /// Sets the limits, and queues the seeds that no earlier run did.
    pub fn new(links: PersistentQueue<Link>, seeds: &[Url], args: &Args) -> Result<Self> {
        // Whatever a power cut takes of these calls, the next run makes again.
        let links = links.with_durability(Durability::ProcessCrash);
        links.set_default_group_limits(
            Limits::new().max_running(args.per_host.get()).min_interval(args.delay),
        )?;
        let hosts =
            args.hosts.iter().cloned().chain(seeds.iter().map(|seed| host_of(seed).to_owned())).collect();
        let frontier = Self {
            referrers: Notes(links.store().queue("referrers")?),
            links,
            hosts: (!args.any_host).then_some(hosts),
            paths: args.under.clone(),
            max_depth: args.max_depth.unwrap_or(u32::MAX),
            delay: args.delay,
        };
        seeds.iter().try_for_each(|seed| frontier.seed(seed.clone()))?;
        Ok(frontier)
    }

    pub fn seed(&self, url: Url) -> Result<()> {
        let link = Link { url, depth: 0, redirects: 0 };
        self.links.push_unique(&link.url, &link, link.options()).map(drop)
    }

    /// Replaces each link that was fetched longer than `age` ago with one that is ready.
    pub fn fetch_again(&self, age: Duration) -> Result<()> {
        for job in self.links.find(Filter::new().state(State::Completed).older_than(age)) {
            let job = job?;
            let link: Link = job.payload()?;
            // With this key, a run that is killed between these two calls and repeated adds the link only once.
            self.links.push_unique(
                format!("again {}", job.id()),
                &link,
                link.options().hold_key(Hold::Unfinished),
            )?;
            self.links.store().purge(job.id())?;
        }
        Ok(())
    }

    /// Where `reference` leads from `base`, if the crawl may go there.
    pub fn resolve(&self, base: &Url, reference: &str) -> Option<Url> {
        let is_under = |url: &Url, path| {
            url.path().strip_prefix(path).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        self.resolve_on_hosts(base, reference)
            .filter(|url| self.paths.is_empty() || self.paths.iter().any(|path| is_under(url, path)))
    }

    /// For a sitemap, which may lie above the paths that it lists.
    pub fn resolve_on_hosts(&self, base: &Url, reference: &str) -> Option<Url> {
        normalize(base.join(reference).ok()?)
            .filter(|url| self.hosts.as_ref().is_none_or(|hosts| hosts.contains(host_of(url))))
    }

    /// Queues `link` together with the ack of `work`, unless it was seen before or is too deep.
    pub fn add(&self, link: &Link, referrer: &Url, work: &mut Work) -> Result<()> {
        if link.depth > self.max_depth {
            return Ok(());
        }
        self.referrers.add(&link.url, referrer, work)?;
        work.push_unique(&self.links, &link.url, link, link.options())
    }

    pub fn pause_host(&self, url: &Url, pause: Duration) -> Result<()> {
        self.links.pause_group(host_of(url), SystemTime::now() + pause)
    }

    /// A host can ask for a longer delay than ours, but not for a shorter one.
    pub fn set_host_delay(&self, url: &Url, delay: Option<Duration>) -> Result<()> {
        let longer = delay.filter(|&delay| delay > self.delay);
        let limits = longer.map_or(Limits::new(), |delay| Limits::new().min_interval(delay));
        self.links.set_group_limits(host_of(url), limits)
    }
}

/// The form in which a URL is queued, or `None` if it cannot be crawled.
pub fn normalize(mut url: Url) -> Option<Url> {
    url.set_fragment(None);
    let fits = url.as_str().len() <= MAX_URL_BYTES && host_of(&url).len() <= MAX_HOST_BYTES;
    (fits && matches!(url.scheme(), "http" | "https")).then_some(url)
}

/// With the port, unless it is the scheme's own: so a move from http to https stays on the host.
pub fn host_of(url: &Url) -> &str {
    &url[Position::BeforeHost..Position::AfterPort]
}
