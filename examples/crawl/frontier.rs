//! The link queue: which URLs get in, in what order, and how fast each host is worked.

use std::collections::HashSet;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use sledq::{
    CoolDown, Durability, Filter, Hold, Job, JobOptions, Limits, OnDuplicate, PersistentQueue, Result, State,
    Work,
};
use url::{Position, Url};

use crate::args::Args;
use crate::http::Answer;

const MAX_URL_BYTES: usize = 2048;
/// The limit on a group's name, and more than DNS allows.
const MAX_HOST_BYTES: usize = 255;
const LONGEST_REST: Duration = Duration::from_secs(30);
/// A link that was fetched stays in the queue, due this far ahead. So a shorter way to it, or a recrawl, can bring it back.
pub const UNTIL_ASKED: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

#[derive(Clone, Serialize, Deserialize)]
pub struct Link {
    pub url: Url,
    /// Links followed from a seed.
    pub depth: u32,
    /// Redirects followed since the last link.
    pub redirects: u32,
    /// The page that leads here by the fewest links.
    #[serde(default)]
    pub referrer: Option<Url>,
    /// To its last fetch.
    #[serde(default)]
    pub answer: Option<Answer>,
}

impl Link {
    pub fn new(url: Url, depth: u32, referrer: Option<Url>) -> Self {
        Self { url, depth, redirects: 0, referrer, answer: None }
    }

    /// Shallow pages first, and hosts in turn. A URL is queued again only at a lesser depth, which its links then get too.
    fn options(&self) -> JobOptions {
        let once = JobOptions::new().hold_key(Hold::Forever).on_duplicate(OnDuplicate::IfMoreUrgent);
        once.score(self.depth.into()).group(host_of(&self.url))
    }
}

#[derive(Clone)]
pub struct Frontier {
    pub links: PersistentQueue<Link>,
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
        let mut limits = Limits::new().max_running(args.per_host.get()).min_interval(args.delay);
        limits = args.budget.into_iter().fold(limits, Limits::budget);
        if args.delay_factor() > 0.0 {
            limits =
                limits.cool_down(CoolDown::times(args.delay_factor()).between(Duration::ZERO, LONGEST_REST));
        }
        links.set_default_group_limits(limits)?;
        let hosts =
            args.hosts.iter().cloned().chain(seeds.iter().map(|seed| host_of(seed).to_owned())).collect();
        let frontier = Self {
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
        let link = Link::new(url, 0, None);
        self.links.push_unique(&link.url, &link, link.options()).map(drop)
    }

    /// Makes each link ready that had its turn longer than `age` ago.
    pub fn fetch_again(&self, age: Duration) -> Result<()> {
        let older = |state| self.links.find(Filter::new().state(state).older_than(age));
        for job in older(State::Scheduled) {
            self.links.store().reschedule(job?.id(), SystemTime::UNIX_EPOCH)?;
        }
        // A link that has ended, as one that robots.txt has forbidden, needs a new job. A kill between these calls repeats them.
        for job in older(State::Completed) {
            let job = job?;
            let link: Link = job.payload()?;
            if !self.is_superseded(&job, &link)? {
                self.links.forget_key(&link.url)?;
                self.links.push_unique(&link.url, &link, link.options())?;
            }
            self.links.store().purge(job.id())?;
        }
        Ok(())
    }

    /// Whether another job has the URL now, as when a shorter way was found during its fetch.
    pub fn is_superseded(&self, job: &Job, link: &Link) -> Result<bool> {
        let holder = self.links.key_holder(&link.url)?.filter(|&holder| holder != job.id());
        holder.map_or(Ok(false), |holder| Ok(self.links.store().job(holder)?.is_some()))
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

    /// Queues `link` together with the ack of `work`, unless it is too deep, or was seen at no greater depth.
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
