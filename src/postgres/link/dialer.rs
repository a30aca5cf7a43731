//! Opening a connection: finding the host, and learning whether a pooler stands before it.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;
use postgres::config::SslMode;
use postgres::{Client, Config, NoTls, Statement};
use postgres_openssl::MakeTlsConnector;

use super::address::{Address, Host, ServerKind};
use super::failure::Failure;
use super::health::Health;
use crate::model::Error;

/// What the schema's functions need. A queue's size changes faster than its statistics do, so no plan may depend on them.
const SETTINGS: [&str; 7] = [
    "plan_cache_mode=force_generic_plan",
    "enable_seqscan=off",
    "enable_bitmapscan=off",
    "enable_sort=off",
    "jit=off",
    "bytea_output=hex",
    "lock_timeout=10s",
];

/// How to reach the server.
pub struct Dialer {
    pub address: Address,
    pub health: Health,
    /// Those that a connection gets at its start, and that behind a pooler each call makes.
    pub settings: Vec<String>,
    is_pooled: AtomicBool,
    /// It is made again after a failure, since certificates are renewed.
    tls: Mutex<Option<MakeTlsConnector>>,
}

/// A connection that is open.
pub struct Socket {
    pub client: Client,
    pub statements: HashMap<String, Statement>,
    /// Set when a statement has changed an outcome in a flow.
    pub has_outcome_changes: Arc<AtomicBool>,
    /// Set if a statement on its own would not be `read committed`.
    pub needs_begin: bool,
}

impl Dialer {
    pub fn new(address: Address) -> Arc<Self> {
        let search_path = format!("search_path={},pg_temp", address.quoted_schema());
        let settings = SETTINGS.map(str::to_owned).into_iter().chain([search_path]).collect();
        let is_pooled = address.is_pooled.into();
        Arc::new(Self { address, health: Health::default(), settings, is_pooled, tls: Mutex::default() })
    }

    /// It is known once a connection has been opened.
    pub fn is_pooled(&self) -> bool {
        self.is_pooled.load(Relaxed)
    }

    pub fn dial(&self) -> Result<Socket, Failure> {
        let mut hosts = Vec::from_iter(&self.address.hosts);
        if self.address.shuffles_hosts {
            fastrand::shuffle(&mut hosts);
        }
        let mut failure = Failure::silence();
        for (kind, host) in
            self.address.wanted.iter().flat_map(|kind| hosts.iter().map(move |host| (*kind, host)))
        {
            match self.dial_host(host, kind) {
                Err(passing @ (Failure::Lost(_) | Failure::Crowded(_))) => failure = passing,
                done => return done.inspect_err(|_| *self.tls.lock() = None),
            }
        }
        Err(failure)
    }

    fn dial_host(&self, host: &Host, wanted: ServerKind) -> Result<Socket, Failure> {
        let (mut config, unused_file) = self.address.config_for(host);
        let (has_outcome_changes, was_pooled) = (Arc::<AtomicBool>::default(), self.is_pooled());
        let heard = has_outcome_changes.clone();
        config.notice_callback(move |notice| {
            _ = heard.fetch_or(notice.message() == "outcomes changed", Relaxed)
        });
        if !was_pooled {
            config.options(&self.startup_options(config.get_options().unwrap_or_default()));
        }
        let mut client = match self.connect(&mut config, host) {
            Err(Failure::Refused(Error::Server { reason, .. }))
                if !was_pooled && reason.starts_with("unsupported startup parameter") =>
            {
                self.is_pooled.store(true, Relaxed);
                return self.dial_host(host, wanted);
            }
            Err(Failure::Refused(Error::Server { path, reason })) if let Some(why) = unused_file => {
                return Err(Error::Server { path, reason: format!("{reason}; {why}") }.into());
            }
            connected => connected?,
        };
        let facts = client.query_typed(
            "SELECT current_setting('enable_sort') = 'off', current_setting('transaction_isolation') = 'read committed',
                current_setting('transaction_read_only') = 'off', pg_is_in_recovery()",
            &[],
        );
        let facts = facts.map_err(|error| Failure::of(&error, &self.address.shown))?;
        let [has_settings, is_read_committed, is_writable, is_standby] = [0, 1, 2, 3]
            .map(|column| facts.first().is_some_and(|facts| facts.try_get(column).is_ok_and(|holds| holds)));
        // Only a pooler drops them in silence.
        self.is_pooled.fetch_or(!has_settings, Relaxed);
        match wanted {
            ServerKind::Writable(wanted) if wanted != is_writable => {}
            ServerKind::Standby(wanted) if wanted != is_standby => {}
            _ => {
                let needs_begin = !is_read_committed;
                return Ok(Socket { client, statements: HashMap::new(), has_outcome_changes, needs_begin });
            }
        }
        Err(Failure::Lost("no host is what target_session_attrs asks for".to_owned()))
    }

    fn connect(&self, config: &mut Config, host: &Host) -> Result<Client, Failure> {
        let mut failure = None;
        for &mode in if host.is_unix_socket() { &[SslMode::Disable] } else { self.address.tls.attempts() } {
            let connected = match mode {
                SslMode::Disable => config.ssl_mode(mode).connect(NoTls),
                _ => config.ssl_mode(mode).connect(self.connector()?),
            };
            match connected.map_err(|error| Failure::of(&error, &self.address.shown)) {
                Err(refused @ Failure::Refused(_)) => _ = failure.get_or_insert(refused),
                done => return done,
            }
        }
        Err(failure.unwrap_or_else(Failure::silence))
    }

    fn connector(&self) -> Result<MakeTlsConnector, Error> {
        let mut kept = self.tls.lock();
        let connector = kept.take().map_or_else(|| self.address.tls.connector(), Ok)?;
        Ok(kept.insert(connector).clone())
    }

    /// Ours come last, and so count.
    fn startup_options(&self, given: &str) -> String {
        let escape =
            |c: char| (c == '\\' || c.is_ascii() && c.is_whitespace()).then_some('\\').into_iter().chain([c]);
        let settings =
            self.settings.iter().map(String::as_str).chain(["default_transaction_isolation=read committed"]);
        settings.fold(given.to_owned(), |options, setting| {
            format!("{options} -c {}", String::from_iter(setting.chars().flat_map(escape)))
        })
    }
}
