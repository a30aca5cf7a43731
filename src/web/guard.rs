//! Who may ask for what. Every request passes [`Guard::admit`], and only a POST can change anything.
//!
//! A browser sends a cookie to every port of a host, so other servers there could replay it. A browser therefore
//! needs two secrets, both derived from the token: one in its cookie, and one as a directory in the path.

use std::net::IpAddr;

use http::header::{AUTHORIZATION, COOKIE, HOST, ORIGIN};
use http::request::Parts;
use http::uri::Authority;
use http::{HeaderName, Method, StatusCode};
use siphasher::sip128::SipHasher;
use subtle::ConstantTimeEq;

use super::params::Params;
use super::problem::{Problem, Result};

/// They go with every answer.
pub const HEADERS: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    ("x-content-type-options", "nosniff"),
    // With `no-referrer`, a browser would hide the origin of our own forms.
    ("referrer-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cache-control", "no-store"),
];

const COOKIE_NAME: &str = "sledq";

#[derive(Clone)]
pub struct Guard {
    pub token: String,
    /// Without a slash at its end.
    pub base: String,
    pub hosts: Vec<String>,
    pub is_read_only: bool,
}

/// What a request's path asks for.
pub struct Place<'a> {
    pub page: &'a str,
    pub has_secret: bool,
}

pub enum Admitted {
    /// The token is in the URL, from where it must move to a cookie.
    ByLink,
    ByHeader,
}

impl Guard {
    pub fn new(token: String) -> Self {
        Self { token, base: String::new(), hosts: Vec::new(), is_read_only: false }
    }

    /// Only the end of the path counts, since a server or a proxy may or may not have taken its start off.
    pub fn locate<'a>(&self, request: &'a Parts) -> Place<'a> {
        let mut parts = request.uri.path().rsplit('/');
        let page = parts.next().unwrap_or_default();
        Place { page, has_secret: self.is_signature("path", parts.next().unwrap_or_default()) }
    }

    /// The directory of a browser's pages.
    pub fn secret(&self) -> String {
        self.sign("path")
    }

    /// Only a holder of the token can make it, and it does not give the token away.
    pub fn sign(&self, text: &str) -> String {
        let key = SipHasher::new().hash(self.token.as_bytes()).as_bytes();
        format!("{:032x}", SipHasher::new_with_key(&key).hash(text.as_bytes()).as_u128())
    }

    pub fn is_signature(&self, text: &str, given: &str) -> bool {
        given.as_bytes().ct_eq(self.sign(text).as_bytes()).into()
    }

    pub fn admit(&self, request: &Parts) -> Result<Admitted> {
        let host =
            header(request, HOST).or(request.uri.authority().map(Authority::as_str)).unwrap_or_default();
        self.check_host(host)?;
        let is_script = header(request, AUTHORIZATION).and_then(|value| value.split_once(' ')).is_some_and(
            |(scheme, token)| scheme.eq_ignore_ascii_case("bearer") && self.is_token(token.trim()),
        );
        let is_browser = self.locate(request).has_secret && self.has_cookie(request);
        let is_read = matches!(request.method, Method::GET | Method::HEAD);
        if is_read && Params::of_query(&request.uri)?.get("token").is_some_and(|token| self.is_token(token)) {
            return Ok(Admitted::ByLink);
        } else if !is_script && !is_browser {
            let advice = "Open the whole address that the program printed, with its token. Each start makes a new one.";
            return Err(Problem::new(StatusCode::UNAUTHORIZED, advice));
        }
        match request.method {
            _ if is_read => Ok(Admitted::ByHeader),
            Method::POST if self.is_read_only => {
                Err(Problem::new(StatusCode::FORBIDDEN, "This dashboard is read-only."))
            }
            // Only a script, which has no cookie to be abused, may name no origin.
            Method::POST if is_from_our_page(request, host).unwrap_or(is_script) => Ok(Admitted::ByHeader),
            Method::POST => Err(Problem::new(
                StatusCode::FORBIDDEN,
                format_args!(
                    "This change was not made, since it came from a page of {}, and was sent to {host}. If both are this dashboard, have its proxy pass the Host header on.",
                    header(request, ORIGIN).unwrap_or("no origin")
                ),
            )),
            _ => Err(Problem::new(StatusCode::METHOD_NOT_ALLOWED, "Use GET or POST.")),
        }
    }

    /// Any site can point its own name at the loopback address, and would then count as our origin.
    fn check_host(&self, host: &str) -> Result<()> {
        let authority = host.parse::<Authority>().ok().filter(|_| !host.contains('@'));
        let name = authority.as_ref().map_or("", Authority::host).trim_matches(['[', ']']);
        let mut allowed = self.hosts.iter().map(|host| host.trim_matches(['[', ']'])).chain(["localhost"]);
        if name.parse().is_ok_and(|address: IpAddr| address.is_loopback())
            || !name.is_empty() && allowed.any(|host| host.eq_ignore_ascii_case(name))
        {
            return Ok(());
        }
        Err(Problem::new(
            StatusCode::FORBIDDEN,
            "This dashboard does not answer to that host name. Use localhost, or start it with --allow-host.",
        ))
    }

    fn is_token(&self, given: &str) -> bool {
        given.as_bytes().ct_eq(self.token.as_bytes()).into()
    }

    fn has_cookie(&self, request: &Parts) -> bool {
        let lines = request.headers.get_all(COOKIE).into_iter();
        let lines = Vec::from_iter(lines.map(|line| String::from_utf8_lossy(line.as_bytes())));
        let mut cookies =
            lines.iter().flat_map(|line| line.split(';')).filter_map(|cookie| cookie.trim().split_once('='));
        cookies.any(|(name, value)| name == COOKIE_NAME && self.is_signature("cookie", value))
    }

    /// For an answer from within the [secret](Self::secret) directory. It names no path, so a browser keeps it to that
    /// directory, wherever a proxy has put it.
    pub fn cookie(&self) -> String {
        format!("{COOKIE_NAME}={}; HttpOnly; SameSite=Lax", self.sign("cookie"))
    }
}

/// `None` if the request does not say where it came from.
fn is_from_our_page(request: &Parts, host: &str) -> Option<bool> {
    // A browser's own verdict needs no Host header, but it gives one only over TLS and on localhost.
    if let Some(site) = header(request, HeaderName::from_static("sec-fetch-site")) {
        return Some(site == "same-origin");
    }
    let origin =
        header(request, ORIGIN)?.split_once("://").and_then(|(_, origin)| origin.parse::<Authority>().ok());
    // A proxy may drop the port from the Host header. The secret directory then keeps other ports out.
    Some(origin.is_some_and(|origin| {
        [origin.as_str(), origin.host()].iter().any(|ours| ours.eq_ignore_ascii_case(host))
    }))
}

fn header(request: &Parts, name: HeaderName) -> Option<&str> {
    request.headers.get(name).map(|value| value.to_str().unwrap_or_default())
}
