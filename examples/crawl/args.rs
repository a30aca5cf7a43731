//! The command line.

use std::num::NonZero;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PathBufValueParser, TypedValueParser};
use clap::{Parser, value_parser};
use url::Url;

use crate::frontier;

/// Crawls from each URL, then prints `STATUS URL` for each URL fetched.
#[derive(Parser)]
#[command(allow_missing_positional = true)]
pub struct Args {
    /// Where to start
    #[arg(value_name = "URL", value_parser = start_url, required_unless_present = "seed_file")]
    urls: Vec<Url>,
    /// Where to keep the progress: a new directory, or that of an earlier run from the same first URL
    #[arg(value_parser = PathBufValueParser::new().try_map(not_a_url))]
    pub state: PathBuf,

    /// Also start from the URLs in this file, one a line
    #[arg(long = "seeds", value_name = "FILE")]
    seed_file: Option<PathBuf>,
    /// Also start from each site's sitemaps
    #[arg(long)]
    pub sitemaps: bool,
    /// Follow only links to this path and below it; may be repeated
    #[arg(long, value_name = "PATH", value_parser = path)]
    pub under: Vec<String>,
    /// Save each HTML page below this directory
    #[arg(long, value_name = "DIR")]
    pub save: Option<PathBuf>,
    /// Fetch again what failed in earlier runs
    #[arg(long)]
    pub retry_failed: bool,
    /// Fetch again what was fetched longer ago than this, if it has changed
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    pub refetch_older_than: Option<Duration>,
    /// Also crawl this host; may be repeated
    #[arg(long = "host", value_name = "HOST[:PORT]", value_parser = host)]
    pub hosts: Vec<String>,
    /// Follow links to every host
    #[arg(long)]
    pub any_host: bool,
    /// Follow at most this many links from URL
    #[arg(long, value_name = "LINKS")]
    pub max_depth: Option<u32>,
    /// Ask each host for at most this many URLs, over all runs
    #[arg(long, value_name = "PAGES")]
    pub budget: Option<u64>,

    /// The least time between two requests to one host; 0ms turns it off
    #[arg(long, value_name = "TIME", default_value = "500ms", value_parser = duration)]
    pub delay: Duration,
    /// After a request, leave its host alone for this many times as long as it took [default: 2, or 0 without a delay]
    #[arg(long, value_name = "TIMES", value_parser = factor)]
    delay_factor: Option<f64>,
    /// Requests at once to one host
    #[arg(long, value_name = "N", default_value = "1")]
    pub per_host: NonZero<u32>,
    /// Requests at once in all
    #[arg(long, value_name = "N", default_value_t = 16, value_parser = value_parser!(u16).range(1..=1024))]
    pub fetchers: u16,

    /// How long one request may take
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = duration)]
    pub timeout: Duration,
    /// Tries for a URL that times out or answers 408, 429 or 5xx
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = value_parser!(u32).range(1..=50))]
    pub attempts: u32,
    /// The wait before the second try, doubled for each after it
    #[arg(long, value_name = "TIME", default_value = "1s", value_parser = duration)]
    pub backoff: Duration,

    /// Read no more of a page than this
    #[arg(long, value_name = "BYTES", default_value_t = 8 << 20, value_parser = value_parser!(u64).range(1..=16 << 20))]
    pub max_page_bytes: u64,
    /// Stop fetching while this many pages wait to be parsed
    #[arg(long, value_name = "PAGES", default_value = "64")]
    pub page_queue: NonZero<usize>,
}

impl Args {
    pub fn delay_factor(&self) -> f64 {
        self.delay_factor.unwrap_or(if self.delay.is_zero() { 0.0 } else { 2.0 })
    }

    /// At least one.
    pub fn seeds(&self) -> Result<Vec<Url>, String> {
        let mut seeds = self.urls.clone();
        if let Some(file) = &self.seed_file {
            let bytes = std::fs::read(file).map_err(|cause| format!("cannot read {file:?}: {cause}"))?;
            let (text, _, is_garbled) = encoding_rs::UTF_8.decode(&bytes);
            if is_garbled || text.contains('\0') {
                return Err(format!("{file:?} is not UTF-8; save it as that"));
            }
            let lines = text.split(['\n', '\r']).map(|line| line.trim_start_matches('\u{feff}').trim());
            for line in lines.filter(|line| !line.is_empty() && !line.starts_with('#')) {
                seeds.push(start_url(line).map_err(|reason| format!("{line:?} in {file:?}: {reason}"))?);
            }
        }
        if seeds.is_empty() {
            Err("the file of seeds is empty; put a URL on each line".to_owned())
        } else {
            Ok(seeds)
        }
    }
}

/// As a URL spells it, and without a slash at its end.
fn path(text: &str) -> Result<String, &'static str> {
    let url = Url::parse(&format!("http://host{text}")).ok().filter(|_| text.starts_with('/'));
    url.map(|url| url.path().trim_end_matches('/').to_owned()).ok_or("write it as /docs")
}

fn not_a_url(state: PathBuf) -> Result<PathBuf, &'static str> {
    if state.to_string_lossy().contains("://") {
        Err("the last argument is a directory for the progress; add one")
    } else {
        Ok(state)
    }
}

fn start_url(text: &str) -> Result<Url, String> {
    let url = Url::parse(text).map_err(|error| format!("{error}; write it as https://example.com/"))?;
    frontier::normalize(url).ok_or_else(|| "use an http or https URL of at most 2,048 bytes".to_owned())
}

fn host(text: &str) -> Result<String, &'static str> {
    let url = Url::parse(&format!("http://{text}")).ok().filter(|url| url.path() == "/");
    url.map(|url| frontier::host_of(&url).to_owned()).ok_or("write it as example.com or example.com:8080")
}

fn factor(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|times| (0.0..=1000.0).contains(times)).ok_or("write a number from 0 to 1000")
}

fn duration(text: &str) -> Result<Duration, String> {
    match humantime::parse_duration(text) {
        Ok(duration) if duration <= Duration::from_secs(24 * 3600) => Ok(duration),
        Ok(_) => Err("use at most a day".to_owned()),
        Err(error) => Err(format!("{error}; write it as 250ms or 2s")),
    }
}
