//! libpq's connection parameters, from a URL, a service file and the environment, in that order.

pub mod password_file;
mod service_file;
mod url;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::str::FromStr;

use crate::model::{Error, Result};

/// Each with the variable that gives its default, if it has one.
const OF_LIBPQ: [(&str, &str); 41] = [
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("port", "PGPORT"),
    ("dbname", "PGDATABASE"),
    ("user", "PGUSER"),
    ("password", "PGPASSWORD"),
    ("passfile", "PGPASSFILE"),
    ("service", "PGSERVICE"),
    ("options", "PGOPTIONS"),
    ("application_name", "PGAPPNAME"),
    ("fallback_application_name", ""),
    ("client_encoding", "PGCLIENTENCODING"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("keepalives", ""),
    ("keepalives_idle", ""),
    ("keepalives_interval", ""),
    ("keepalives_count", ""),
    ("tcp_user_timeout", ""),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
    ("load_balance_hosts", "PGLOADBALANCEHOSTS"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("sslmode", "PGSSLMODE"),
    ("sslnegotiation", "PGSSLNEGOTIATION"),
    ("sslcompression", "PGSSLCOMPRESSION"),
    ("sslcert", "PGSSLCERT"),
    ("sslcertmode", "PGSSLCERTMODE"),
    ("sslkey", "PGSSLKEY"),
    ("sslpassword", ""),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcrl", "PGSSLCRL"),
    ("sslcrldir", "PGSSLCRLDIR"),
    ("sslsni", "PGSSLSNI"),
    ("ssl_min_protocol_version", "PGSSLMINPROTOCOLVERSION"),
    ("ssl_max_protocol_version", "PGSSLMAXPROTOCOLVERSION"),
    ("requiressl", "PGREQUIRESSL"),
    ("requirepeer", "PGREQUIREPEER"),
    ("require_auth", "PGREQUIREAUTH"),
    ("gssencmode", "PGGSSENCMODE"),
    ("gsslib", "PGGSSLIB"),
    ("gssdelegation", "PGGSSDELEGATION"),
    ("krbsrvname", "PGKRBSRVNAME"),
];
const OF_SLEDQ: [&str; 5] = ["schema", "connections", "session_timeout", "prefetch", "pgbouncer"];

/// It has no `Debug`, since it holds the password.
#[derive(Default)]
pub struct Parameters(BTreeMap<&'static str, String>);

impl Parameters {
    pub fn of(url: &str) -> Result<Self> {
        let mut parameters = Self::default();
        for (name, value) in url::parse(url)? {
            // JDBC's way to say it, which libpq takes too.
            let (name, value) = if (&*name, &*value) == ("ssl", "true") {
                ("sslmode", "require".to_owned())
            } else {
                (&*name, value)
            };
            parameters.0.insert(known(name)?, value);
        }
        let names_its_issuers = parameters.get("sslrootcert").is_some();
        if let Some(service) = parameters.get("service").map(str::to_owned).or_else(|| variable("PGSERVICE"))
        {
            for (name, value) in service_file::read(&service)? {
                parameters.0.entry(known(&name)?).or_insert(value);
            }
        }
        for (name, value) in OF_LIBPQ.into_iter().filter_map(|(name, from)| Some((name, variable(from)?))) {
            parameters.0.entry(name).or_insert(value);
        }
        // For such a URL libpq would still go on in plain text.
        if names_its_issuers || parameters.get("sslrootcert") == Some("system") {
            parameters.0.entry("sslmode").or_insert("verify-full".to_owned());
        } else if parameters.get("requiressl") == Some("1") {
            parameters.0.entry("sslmode").or_insert("require".to_owned());
        }
        Ok(parameters)
    }

    /// An empty value asks for the default.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    pub fn is_empty(&self, name: &str) -> bool {
        self.0.get(name).is_some_and(String::is_empty)
    }

    pub fn parse<T: FromStr>(&self, name: &str) -> Result<Option<T>> {
        let parse =
            |value: &str| value.trim().parse().map_err(|_| bad(format!("{name} cannot have that value")));
        self.get(name).map(parse).transpose()
    }

    /// What its word stands for, if it is given.
    pub fn choose<T: Copy>(&self, name: &str, words: &[(&str, T)]) -> Result<Option<T>> {
        let Some(given) = self.get(name) else { return Ok(None) };
        let all = || Vec::from_iter(words.iter().map(|(word, _)| *word)).join(", ");
        let chosen = words.iter().find(|(word, _)| *word == given);
        chosen.map(|(_, value)| Some(*value)).ok_or_else(|| bad(format!("{name} must be one of: {}", all())))
    }

    /// A value for each host.
    pub fn list(&self, name: &str) -> Vec<&str> {
        self.get(name).into_iter().flat_map(|list| list.split(',')).map(str::trim).collect()
    }

    /// The file that it names, or else the usual one.
    pub fn file(&self, name: &str, usual: Option<PathBuf>) -> Option<PathBuf> {
        self.get(name).map(PathBuf::from).or(usual)
    }
}

/// The name is not shown, since a password with a `?` in the wrong place would be.
fn known(name: &str) -> Result<&'static str> {
    let mut names = OF_LIBPQ.into_iter().map(|(name, _)| name).chain(OF_SLEDQ);
    let problem = || {
        format!(
            "one of its fields is known neither to libpq nor to sledq, which adds {}",
            OF_SLEDQ.join(", ")
        )
    };
    names.find(|known| *known == name).ok_or_else(|| bad(problem()))
}

fn variable(name: &str) -> Option<String> {
    (!name.is_empty())
        .then(|| std::env::var_os(name))
        .flatten()
        .map(|value| value.to_string_lossy().into_owned())
}

/// One of the user's files. Windows has them all in one folder, under names of their own.
pub fn users_file(on_unix: &str, on_windows: &str) -> Option<PathBuf> {
    if cfg!(windows) {
        Some(PathBuf::from(variable("APPDATA")?).join("postgresql").join(on_windows))
    } else {
        Some(std::env::home_dir()?.join(on_unix))
    }
}

/// libpq uses no secret that others can read. It lets root share a key with a group.
pub fn is_exposed(file: &std::fs::Metadata, is_key: bool) -> bool {
    #[cfg(unix)]
    {
        use std::os::unix::fs::MetadataExt;
        file.mode() & if is_key && file.uid() == 0 { 0o037 } else { 0o077 } != 0
    }
    #[cfg(not(unix))]
    {
        _ = (file, is_key);
        false
    }
}

pub fn bad(problem: impl std::fmt::Display) -> Error {
    Error::invalid(format!("cannot use that PostgreSQL URL, or a PG variable that completes it: {problem}"))
}
