//! Reading a `postgres://` URL.

use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use postgres::Config;
use postgres::config::{Host, SslMode};

use super::tls::Trust;
use crate::model::{Error, Result};

const MAX_SCHEMA_BYTES: usize = 63;
/// How long the network may say nothing before a connection counts as lost.
const SILENCE: Duration = Duration::from_secs(10);

/// What the schema's functions need. A queue's size changes faster than its statistics do, so no plan may depend on them.
pub const SETTINGS: &[&str] = &[
    "plan_cache_mode=force_generic_plan",
    "enable_seqscan=off",
    "enable_bitmapscan=off",
    "enable_sort=off",
    "jit=off",
    "bytea_output=hex",
    "lock_timeout=10s",
];

/// It has no `Debug`, since it holds the password.
pub struct Address {
    pub config: Config,
    pub schema: String,
    pub trust: Trust,
    /// Set for a pooler that gives each transaction another connection.
    pub is_pooled: bool,
    pub connections: usize,
    pub session_timeout: Duration,
    /// The URL without its password, for messages.
    pub shown: PathBuf,
}

impl Address {
    pub fn parse(url: &str) -> Result<Self> {
        // With an `@` anywhere else, a part of the password would be taken for the host, and be shown.
        let host_at = url.find('@').unwrap_or(0);
        let is_in_query = url[..host_at].matches('/').count() > 2 || url[..host_at].contains("password=");
        if !(url.starts_with("postgres://") || url.starts_with("postgresql://"))
            || url.matches('@').count() > 1
            || is_in_query
        {
            return Err(bad_url(
                "write it as postgres://USER:PASSWORD@HOST/DATABASE, with any other @ as %40, and a / in the password as %2F",
            ));
        }
        let query_at = url[host_at..].find('?').map_or(url.len(), |at| host_at + at);
        let mut query = Query(url[query_at..].split(['?', '&']).filter(|field| !field.is_empty()).collect());

        let schema = query.take("schema")?.unwrap_or_else(|| "sledq".to_owned());
        if !(1..=MAX_SCHEMA_BYTES).contains(&schema.len()) || schema.contains('\0') {
            return Err(bad_url("the name of a schema has from 1 to 63 bytes, and no NUL"));
        }
        let roots = query.take("sslrootcert")?;
        let (ssl_mode, trust) = match query.take::<String>("sslmode")?.as_deref() {
            Some("disable") => (SslMode::Disable, Trust::Anyone),
            Some("prefer") | None if roots.is_none() => (SslMode::Prefer, Trust::Anyone),
            Some("require") if roots.is_none() => (SslMode::Require, Trust::Anyone),
            Some("require" | "verify-ca") => (SslMode::Require, Trust::Issuer(roots)),
            Some("verify-full") | None => (SslMode::Require, Trust::IssuerAndName(roots)),
            Some(_) => {
                return Err(bad_url(
                    "sslmode is disable, require, verify-ca, verify-full or, without sslrootcert, prefer",
                ));
            }
        };
        let is_pooled = query.take("pgbouncer")?.unwrap_or(false);
        let connections = query.take("connections")?.unwrap_or(8_u8).into();
        let session_timeout = Duration::from_secs(query.take("session_timeout")?.unwrap_or(30_u32).into());
        if connections == 0 || session_timeout.is_zero() {
            return Err(bad_url("connections and session_timeout are at least 1"));
        }

        let mut config =
            Config::from_str(&format!("{}?{}", &url[..query_at], query.0.join("&"))).map_err(|error| {
                bad_url(&std::error::Error::source(&error).map_or(String::new(), ToString::to_string))
            })?;
        fill_in(config.ssl_mode(ssl_mode));
        let shown = show(&config, &schema)?.into();
        let mut address = Self { config, schema, trust, is_pooled, connections, session_timeout, shown };
        if !is_pooled {
            address.config.options(&address.startup_options());
        }
        Ok(address)
    }

    /// They spare each call the work of making these settings.
    fn startup_options(&self) -> String {
        let escape =
            |c: char| (c == '\\' || c.is_ascii() && c.is_whitespace()).then_some('\\').into_iter().chain([c]);
        let search_path = String::from_iter(self.quoted_schema().chars().flat_map(escape));
        let given = self.config.get_options().unwrap_or_default();
        format!("{given} -c search_path={search_path} -c {}", SETTINGS.join(" -c "))
    }

    /// The only name that is ever written into a statement.
    pub fn quoted_schema(&self) -> String {
        format!("\"{}\"", self.schema.replace('"', "\"\""))
    }
}

/// The fields that the `postgres` crate does not know are taken out, and it gets the rest.
struct Query<'a>(Vec<&'a str>);

impl Query<'_> {
    fn take<T: FromStr>(&mut self, name: &str) -> Result<Option<T>> {
        let fields = self.0.extract_if(.., |field| field.split('=').next() == Some(name));
        let parse =
            |field: &str| percent_decode_str(field.split_once('=')?.1).decode_utf8().ok()?.parse().ok();
        fields
            .last()
            .map(|field| parse(field).ok_or_else(|| bad_url(&format!("{name} cannot have that value"))))
            .transpose()
    }
}

fn fill_in(config: &mut Config) {
    if let (None, Ok(password)) = (config.get_password(), std::env::var("PGPASSWORD")) {
        config.password(password);
    }
    if config.get_application_name().is_none() {
        config.application_name("sledq");
    }
    let (connect, send) = (config.get_connect_timeout().copied(), config.get_tcp_user_timeout().copied());
    config.connect_timeout(connect.unwrap_or(SILENCE)).tcp_user_timeout(send.unwrap_or(SILENCE));
    config.keepalives_idle(config.get_keepalives_idle().min(SILENCE));
    config.keepalives_interval(config.get_keepalives_interval().unwrap_or(SILENCE / 5));
}

fn show(config: &Config, schema: &str) -> Result<String> {
    let host = match config.get_hosts().first() {
        Some(Host::Tcp(name)) => name.clone(),
        #[cfg(unix)]
        Some(Host::Unix(directory)) => directory.to_string_lossy().replace('/', "%2F"),
        None => return Err(bad_url("it names no host; for a Unix socket, add ?host=DIRECTORY")),
    };
    let user = config.get_user().map_or(String::new(), |user| format!("{user}@"));
    let (port, database) =
        (config.get_ports().first().unwrap_or(&5432), config.get_dbname().unwrap_or_default());
    Ok(format!("postgres://{user}{host}:{port}/{database}?schema={schema}"))
}

fn bad_url(problem: &str) -> Error {
    Error::invalid(format!("cannot use that PostgreSQL URL: {problem}"))
}
