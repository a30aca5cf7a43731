//! What each site's robots.txt allows, by RFC 9309. It is kept in memory, so each run asks afresh.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use robotxt::Robots;
use url::{Origin, Position, Url};

use crate::http::AGENT;

const LONGEST_CRAWL_DELAY: Duration = Duration::from_secs(3600);
/// The RFC's limit on how long a copy may be used.
const MAX_AGE: Duration = Duration::from_secs(24 * 3600);

pub struct Rules {
    robots: Robots,
    pub crawl_delay: Option<Duration>,
    fetched: Instant,
}

impl Rules {
    pub fn parse(text: &[u8]) -> Self {
        // `robotxt` lets a Crawl-delay end a group's list of agents, which the RFC forbids.
        let is_delay =
            |line: &&[u8]| line.trim_ascii_start().to_ascii_lowercase().starts_with(b"crawl-delay");
        let lines = text.split_inclusive(|byte| b"\r\n".contains(byte));
        let without_delays = Vec::from_iter(lines.filter(|line| !is_delay(line))).concat();
        Self {
            robots: Robots::parse(&without_delays, AGENT),
            crawl_delay: Robots::parse(text, AGENT).crawl_delay().map(|delay| delay.min(LONGEST_CRAWL_DELAY)),
            fetched: Instant::now(),
        }
    }

    pub fn allow(&self, url: &Url) -> bool {
        // A rule can name these two only by their escapes, and `robotxt` compares them as they are.
        self.robots.is_allowed(&url[Position::BeforePath..].replace('*', "%2A").replace('$', "%24"))
    }

    pub fn sitemaps(&self) -> &[Url] {
        self.robots.sitemaps()
    }
}

#[derive(Default)]
pub struct KnownRules(Mutex<HashMap<Origin, Arc<Rules>>>);

impl KnownRules {
    pub fn get(&self, url: &Url) -> Option<Arc<Rules>> {
        self.0.lock().get(&url.origin()).filter(|rules| rules.fetched.elapsed() < MAX_AGE).cloned()
    }

    pub fn insert(&self, url: &Url, rules: Rules) {
        self.0.lock().insert(url.origin(), Arc::new(rules));
    }
}
