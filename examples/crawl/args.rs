//! The command line.

use std::num::NonZero;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Parser, value_parser};
use url::Url;

use crate::frontier;

/// Crawls from URL, then prints `STATUS URL` for each URL fetched.
#[derive(Parser)]
pub struct Args {
    /// Where to start
    #[arg(value_parser = start_url)]
    pub url: Url,
    /// Where to keep the progress: a new directory, or that of an earlier run from URL
    pub state: PathBuf,

    /// Also crawl this host; may be repeated
    #[arg(long = "host", value_name = "HOST[:PORT]", value_parser = host)]
    pub hosts: Vec<String>,
    /// Follow links to every host
    #[arg(long)]
    pub any_host: bool,
    /// Follow at most this many links from URL
    #[arg(long, value_name = "LINKS")]
    pub max_depth: Option<u32>,

    /// The least time between two requests to one host; 0ms turns it off
    #[arg(long, value_name = "TIME", default_value = "500ms", value_parser = duration)]
    pub delay: Duration,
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

fn start_url(text: &str) -> Result<Url, String> {
    let url = Url::parse(text).map_err(|error| format!("{error}; write it as https://example.com/"))?;
    frontier::normalize(url).ok_or_else(|| "use an http or https URL of at most 2,048 bytes".to_owned())
}

fn host(text: &str) -> Result<String, &'static str> {
    let url = Url::parse(&format!("http://{text}")).ok().filter(|url| url.path() == "/");
    url.map(|url| frontier::host_of(&url).to_owned()).ok_or("write it as example.com or example.com:8080")
}

fn duration(text: &str) -> Result<Duration, String> {
    match humantime::parse_duration(text) {
        Ok(duration) if duration <= Duration::from_secs(24 * 3600) => Ok(duration),
        Ok(_) => Err("use at most a day".to_owned()),
        Err(error) => Err(format!("{error}; write it as 250ms or 2s")),
    }
}
