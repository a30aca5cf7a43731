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

    /// A server may or may not have taken the mount's path off.
    pub fn locate<'a>(&self, request: &'a Parts) -> Place<'a> {
        let path = request.uri.path();
        let below_base =
            path.strip_prefix(&self.base).filter(|rest| rest.is_empty() || rest.starts_with('/'));
        let path = below_base.unwrap_or(path).trim_start_matches('/');
        let (directory, page) = path.split_once('/').unwrap_or((path, ""));
        let has_secret = self.is_signature("path", directory);
        Place { page: if has_secret { page } else { path }, has_secret }
    }

    /// Where the pages are, without a slash at its end.
    pub fn directory(&self, with_secret: bool) -> String {
        if with_secret { format!("{}/{}", self.base, self.sign("path")) } else { self.base.clone() }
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
        let is_script = header(request, AUTHORIZATION)
            .and_then(|value| value.strip_prefix("Bearer "))
            .is_some_and(|token| self.is_token(token));
        let is_browser = self.locate(request).has_secret && self.has_cookie(request);
        let is_read = matches!(request.method, Method::GET | Method::HEAD);
        if is_read && Params::of_query(&request.uri)?.get("token").is_some_and(|token| self.is_token(token)) {
            return Ok(Admitted::ByLink);
        } else if !is_script && !is_browser {
            let advice = "Open the whole address that the program printed, with its token. Each start makes a new one.";
            return Err(Problem::new(StatusCode::UNAUTHORIZED, advice));
        }
        // A browser names the origin of each write. Only a script, which has no cookie to be abused, may name none.
        let is_ours = |origin: &str| {
            origin.split_once("://").is_some_and(|(_, origin)| origin.eq_ignore_ascii_case(host))
        };
        match request.method {
            _ if is_read => Ok(Admitted::ByHeader),
            Method::POST if self.is_read_only => {
                Err(Problem::new(StatusCode::FORBIDDEN, "This dashboard is read-only."))
            }
            Method::POST if header(request, ORIGIN).map_or(is_script, is_ours) => Ok(Admitted::ByHeader),
            Method::POST => Err(Problem::new(
                StatusCode::FORBIDDEN,
                "This change was asked for by another site, and was not made.",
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

    pub fn cookie(&self) -> String {
        format!(
            "{COOKIE_NAME}={}; Path={}; HttpOnly; SameSite=Lax",
            self.sign("cookie"),
            self.directory(true)
        )
    }
}

fn header(request: &Parts, name: HeaderName) -> Option<&str> {
    request.headers.get(name).map(|value| value.to_str().unwrap_or_default())
}
