//! A dashboard for a store, as a service that any HTTP server can mount.
//!
//! ```
//! let store = sledq::Store::temporary()?;
//! let dashboard = sledq::web::Dashboard::new(&store)?.mounted_at("/queues")?.read_only(true);
//! println!("{}", dashboard.url("localhost:3000"));
//! let routes: axum::Router = axum::Router::new().nest_service("/queues", dashboard);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod actions;
mod census;
mod format;
mod guard;
mod labels;
mod notice;
mod params;
mod position;
mod problem;
mod retention;
mod routes;
mod run_queue;
mod selection;
mod typed;
mod views;
mod visit;

use std::convert::Infallible;
use std::fmt::{self, Display};
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full, Limited};
use sledq::Store;

/// The crate whose requests and responses [`Dashboard`] takes and gives.
pub use http;

use self::census::CensusCache;
use self::guard::Guard;
use self::position::Trail;

/// Of a form, and so of a payload that is pushed from one.
const MAX_BODY_BYTES: usize = 1 << 20;
const MIN_TOKEN_CHARS: usize = 16;

/// The pages of the dashboard, as a `tower::Service` that needs no particular executor. Clones share one token.
///
/// It answers only those who have its [URL](Self::url), and by default only under a loopback name.
/// It keeps its store open.
#[derive(Clone)]
#[must_use]
pub struct Dashboard {
    store: Store,
    guard: Guard,
    hides_payloads: bool,
    census: Arc<CensusCache>,
    trail: Arc<Trail>,
}

impl Dashboard {
    /// With a random token. It fails only if the system has no randomness to give.
    pub fn new(store: &Store) -> io::Result<Self> {
        let mut secret = [0; 24];
        getrandom::fill(&mut secret)
            .map_err(|cause| io::Error::other(format!("cannot make a token: {cause}")))?;
        let guard = Guard::new(BASE64_URL_SAFE_NO_PAD.encode(secret));
        Ok(Self {
            store: store.clone(),
            guard,
            hides_payloads: false,
            census: Arc::default(),
            trail: Arc::default(),
        })
    }

    /// Replaces the random token, so that the URL outlives a restart. It needs 16 or more letters, digits, `-` or `_`.
    pub fn token(mut self, token: &str) -> io::Result<Self> {
        if !(MIN_TOKEN_CHARS..=256).contains(&token.len()) || !is_plain(token) {
            return Err(invalid("a token needs 16 to 256 characters, each a letter, a digit, - or _"));
        }
        self.guard.token = token.to_owned();
        Ok(self)
    }

    /// The path under which browsers see it, such as `/admin/queues`. The root by default.
    pub fn mounted_at(mut self, path: &str) -> io::Result<Self> {
        let path = path.strip_suffix('/').unwrap_or(path);
        if !path.is_empty() && !path.strip_prefix('/').is_some_and(|path| path.split('/').all(is_plain)) {
            return Err(invalid(
                "write the dashboard's path as /admin/queues, with only letters, digits, - and _ in its parts",
            ));
        }
        self.guard.base = path.to_owned();
        Ok(self)
    }

    /// Also answers to this name or address, on any port. Put TLS in front of it, or the token travels in the clear.
    pub fn allow_host(mut self, host: &str) -> Self {
        self.guard.hosts.push(host.to_owned());
        self
    }

    /// Whether it refuses every change. Off by default.
    pub fn read_only(mut self, is_read_only: bool) -> Self {
        self.guard.is_read_only = is_read_only;
        self
    }

    /// Whether payloads, results, steps, output and queues' descriptions are neither shown nor searched. An error then
    /// shows only its first line, up to any text in quotes. Off by default.
    pub fn hide_payloads(self, hides_payloads: bool) -> Self {
        Self { hides_payloads, ..self }
    }

    /// The URL to open, for a server at `address`. Whoever has it can do all that the dashboard can.
    pub fn url(&self, address: impl Display) -> String {
        format!("http://{address}{}/overview?token={}", self.guard.base, self.guard.token)
    }

    /// Answers one request on this thread, for a server that is not async. It may wait for the store.
    pub fn respond(&self, request: Request<Vec<u8>>) -> Response<Vec<u8>> {
        let (head, body) = request.into_parts();
        routes::respond(self, &head, Some(&body[..]).filter(|body| body.len() <= MAX_BODY_BYTES))
    }
}

fn is_plain(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
}

fn invalid(advice: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, advice)
}

impl<B> tower_service::Service<Request<B>> for Dashboard
where
    B: http_body::Body<Data: Send, Error: Into<Box<dyn std::error::Error + Send + Sync>>> + Send + 'static,
{
    type Response = Response<Full<Bytes>>;
    type Error = Infallible;
    type Future = Pin<Box<dyn Future<Output = Result<Self::Response, Infallible>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let (dashboard, (head, body)) = (self.clone(), request.into_parts());
        Box::pin(async move {
            // A stranger's body is never read.
            let limit = if dashboard.guard.admit(&head).is_ok() { MAX_BODY_BYTES } else { 0 };
            let body = Limited::new(body, limit).collect().await.ok().map(|body| body.to_bytes());
            let response =
                blocking::unblock(move || routes::respond(&dashboard, &head, body.as_deref())).await;
            Ok(response.map(|body| Full::new(body.into())))
        })
    }
}

impl fmt::Debug for Dashboard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Dashboard").field("store", &self.store).finish_non_exhaustive()
    }
}
