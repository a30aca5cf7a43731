//! One GET request. Redirects are not followed here, as each target must pass the frontier.

use std::io::{self, Read};
use std::time::{Duration, SystemTime};

use ureq::{Agent, Body, Proxy};
use url::{Host, Url};

/// The name that robots.txt knows us by.
pub const AGENT: &str = "sledq-crawl";
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(24 * 3600);

pub struct Client {
    /// Uses the proxy that the environment names, if any.
    remote: Agent,
    /// A proxy's loopback address is not ours.
    local: Agent,
}

impl Client {
    pub fn new(timeout: Duration) -> Self {
        let agent = |proxy| {
            Agent::config_builder()
                .proxy(proxy)
                .user_agent(format!("{AGENT}/{}", env!("CARGO_PKG_VERSION")))
                .timeout_global(Some(timeout))
                .max_redirects(0)
                .http_status_as_error(false)
                .build()
                .new_agent()
        };
        Self { remote: agent(Proxy::try_from_env()), local: agent(None) }
    }

    pub fn get(&self, url: &Url) -> Result<Response, ureq::Error> {
        let agent = if is_loopback(url) { &self.local } else { &self.remote };
        agent.get(url.as_str()).call().map(Response)
    }
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.to_canonical().is_loopback(),
        Some(Host::Domain(name)) => name.trim_end_matches('.').rsplit('.').next() == Some("localhost"),
        None => false,
    }
}

pub struct Response(ureq::http::Response<Body>);

impl Response {
    pub fn status(&self) -> u16 {
        self.0.status().as_u16()
    }

    pub fn is_success(&self) -> bool {
        self.0.status().is_success()
    }

    /// Whether asking again later may get a better answer.
    pub fn is_transient(&self) -> bool {
        matches!(self.status(), 408 | 429 | 500..=599)
    }

    pub fn is_html(&self) -> bool {
        let mime = self.0.body().mime_type().unwrap_or_default().trim();
        ["text/html", "application/xhtml+xml"].iter().any(|html| mime.eq_ignore_ascii_case(html))
    }

    pub fn redirect(&self) -> Option<&str> {
        self.header("location").filter(|_| self.0.status().is_redirection())
    }

    /// The header holds either seconds or a date.
    pub fn retry_after(&self) -> Option<Duration> {
        let text = self.header("retry-after")?;
        let wait = match text.parse() {
            Ok(seconds) => Duration::from_secs(seconds),
            Err(_) => httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok()?,
        };
        Some(wait.min(LONGEST_RETRY_AFTER))
    }

    /// The start of the body. The limit counts decompressed bytes.
    pub fn read(self, max_bytes: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.0.into_body().into_reader().take(max_bytes).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    fn header(&self, name: &str) -> Option<&str> {
        str::from_utf8(self.0.headers().get(name)?.as_bytes()).ok().map(str::trim)
    }
}
