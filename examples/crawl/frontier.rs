//! The link queue: which URLs get in, in what order, and how fast each host is worked.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use sledq::{Hold, JobOptions, Limits, PersistentQueue, Result, Work};
use url::{Position, Url};

use crate::args::Args;

const MAX_URL_BYTES: usize = 2048;
/// The limit on a group's name, and more than DNS allows.
const MAX_HOST_BYTES: usize = 255;

#[derive(Clone, Serialize, Deserialize)]
pub struct Link {
    pub url: Url,
    /// Links followed from the start URL.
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
    links: PersistentQueue<Link>,
    /// `None` admits every host.
    hosts: Option<Vec<String>>,
    max_depth: u32,
    delay: Duration,
}

impl Frontier {
    /// Sets the limits, and queues the start URL unless an earlier run did.
    pub fn new(links: PersistentQueue<Link>, args: &Args) -> Result<Self> {
        links.set_default_group_limits(
            Limits::new().max_running(args.per_host.get()).min_interval(args.delay),
        )?;
        let start = Link { url: args.url.clone(), depth: 0, redirects: 0 };
        links.push_unique(&start.url, &start, start.options())?;

        let hosts = args.hosts.iter().cloned().chain([host_of(&args.url).to_owned()]).collect();
        let (hosts, max_depth) = ((!args.any_host).then_some(hosts), args.max_depth.unwrap_or(u32::MAX));
        Ok(Self { links, hosts, max_depth, delay: args.delay })
    }

    /// Where `reference` leads from `base`, if the crawl may go there.
    pub fn resolve(&self, base: &Url, reference: &str) -> Option<Url> {
        let url = normalize(base.join(reference).ok()?)?;
        let in_scope = self.hosts.as_ref().is_none_or(|hosts| hosts.iter().any(|host| host == host_of(&url)));
        in_scope.then_some(url)
    }

    /// Queues `link` together with the ack of `work`, unless it was seen before or is too deep.
    pub fn add(&self, link: &Link, work: &mut Work) -> Result<()> {
        if link.depth > self.max_depth {
            return Ok(());
        }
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
