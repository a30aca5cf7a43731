//! What each site's robots.txt allows. It is kept in memory, so each run asks afresh.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use texting_robots::Robot;
use url::{Origin, Url};

use crate::http::AGENT;

const LONGEST_CRAWL_DELAY_SECONDS: f32 = 3600.0;

pub struct Rules(Robot);

impl Rules {
    pub fn parse(text: &[u8]) -> Result<Self, String> {
        Robot::new(AGENT, text).map(Self).map_err(|error| format!("its robots.txt makes no sense: {error}"))
    }

    pub fn allow(&self, url: &Url) -> bool {
        self.0.allowed(url.as_str())
    }

    pub fn crawl_delay(&self) -> Option<Duration> {
        Duration::try_from_secs_f32(self.0.delay?.clamp(0.0, LONGEST_CRAWL_DELAY_SECONDS)).ok()
    }
}

#[derive(Default)]
pub struct KnownRules(Mutex<HashMap<Origin, Arc<Rules>>>);

impl KnownRules {
    pub fn get(&self, url: &Url) -> Option<Arc<Rules>> {
        self.0.lock().get(&url.origin()).cloned()
    }

    pub fn insert(&self, url: &Url, rules: Rules) {
        self.0.lock().insert(url.origin(), Arc::new(rules));
    }
}
