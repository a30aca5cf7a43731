//! One GET request. Redirects are not followed here, as each target must pass the frontier.

use std::io::{self, Read};
use std::time::{Duration, SystemTime};

use mime::Mime;
use serde::{Deserialize, Serialize};
use ureq::tls::TlsConfig;
use ureq::{Agent, Body, Proxy};
use url::{Host, Url};

/// The name that robots.txt knows us by.
pub const AGENT: &str = "sledq-crawl";
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(24 * 3600);

/// A status, and what a server needs to tell whether the page has changed since.
#[derive(Clone, Serialize, Deserialize)]
pub struct Answer {
    pub status: u16,
    etag: Option<String>,
    last_modified: Option<String>,
}

pub struct Client {
    /// Uses the proxy that the environment names, if any.
    remote: Agent,
    /// A proxy's loopback address is not ours.
    local: Agent,
}

impl Client {
    pub fn new(timeout: Duration) -> Self {
        #[expect(
            deprecated,
            reason = "it lacks post-quantum key exchange, which public pages can do without"
        )]
        let ring = rustls::crypto::ring::default_provider();
        let tls = TlsConfig::builder().unversioned_rustls_crypto_provider(ring.into()).build();
        let agent = |proxy| {
            Agent::config_builder()
                .tls_config(tls.clone())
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

    /// The status is 304 if the page has not changed since the `known` answer.
    pub fn get(&self, url: &Url, known: Option<&Answer>) -> Result<Response, ureq::Error> {
        let agent = if is_loopback(url) { &self.local } else { &self.remote };
        let mut request = agent.get(url.as_str());
        if let Some(Answer { etag, last_modified, .. }) = known {
            request = etag.iter().fold(request, |request, etag| request.header("If-None-Match", etag));
            request =
                last_modified.iter().fold(request, |request, time| request.header("If-Modified-Since", time));
        }
        request.call().map(Response)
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

    /// One that names no type is taken for HTML, as a browser would most often take it.
    pub fn is_html(&self) -> bool {
        self.content_type()
            .is_none_or(|mime| ["text/html", "application/xhtml+xml"].contains(&mime.essence_str()))
    }

    pub fn content_type(&self) -> Option<Mime> {
        self.header("content-type")?.parse().ok()
    }

    pub fn answer(&self) -> Answer {
        let [etag, last_modified] = ["etag", "last-modified"]
            .map(|name| self.header(name).filter(|_| self.is_success()).map(str::to_owned));
        Answer { status: self.status(), etag, last_modified }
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

    pub fn header(&self, name: &str) -> Option<&str> {
        str::from_utf8(self.0.headers().get(name)?.as_bytes()).ok().map(str::trim)
    }
}
