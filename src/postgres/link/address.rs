//! Where a store is, and how to connect to it.

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use postgres::Config;
use postgres::config::{ChannelBinding, SslNegotiation};

use super::conninfo::{Parameters, bad, password_file, users_file};
use super::tls::Tls;
use crate::model::Result;

const MAX_SCHEMA_BYTES: usize = 63;
/// How long the network may say nothing before a connection counts as lost.
const SILENCE: Duration = Duration::from_secs(10);

/// It has no `Debug`, since it holds the password.
pub struct Address {
    /// All but the host.
    config: Config,
    password_file: Option<PathBuf>,
    pub hosts: Vec<Host>,
    pub shuffles_hosts: bool,
    /// What the server must be. The second is settled for if no host is the first.
    pub wanted: &'static [ServerKind],
    pub tls: Tls,
    pub schema: String,
    /// Set for a pooler that gives each transaction another connection.
    pub is_pooled: bool,
    pub connections: usize,
    pub session_timeout: Duration,
    /// The most jobs that a pool fetches ahead.
    pub prefetch: usize,
    /// The URL without its password, for messages.
    pub shown: PathBuf,
}

pub struct Host {
    /// For a Unix socket, its directory.
    name: String,
    ip: Option<IpAddr>,
    port: u16,
}

/// The values of `target_session_attrs`.
#[derive(Clone, Copy)]
pub enum ServerKind {
    Any,
    Writable(bool),
    Standby(bool),
}

impl Address {
    pub fn parse(url: &str) -> Result<Self> {
        use ServerKind::{Any, Standby, Writable};

        let given = Parameters::of(url)?;
        refuse_what_is_missing_here(&given)?;
        let schema =
            check_schema(given.get("schema").unwrap_or(if given.is_empty("schema") { "" } else { "sledq" }))
                .map_err(bad)?;
        let connections = given.parse("connections")?.unwrap_or(8_u8).into();
        let session_timeout = Duration::from_secs(given.parse("session_timeout")?.unwrap_or(30_u32).into());
        if connections == 0 || session_timeout.is_zero() {
            return Err(bad("connections and session_timeout are at least 1"));
        }
        let kinds: [(_, &[_]); 6] = [
            ("any", &[Any]),
            ("read-write", &[Writable(true)]),
            ("read-only", &[Writable(false)]),
            ("primary", &[Standby(false)]),
            ("standby", &[Standby(true)]),
            ("prefer-standby", &[Standby(true), Any]),
        ];
        let (config, hosts) = (config(&given)?, hosts(&given)?);
        let [user, database] = [config.get_user(), config.get_dbname()].map(Option::unwrap_or_default);
        let (host, port) = (hosts[0].name.replace('/', "%2F"), hosts[0].port);
        Ok(Self {
            shown: format!("postgres://{user}@{host}:{port}/{database}?schema={schema}").into(),
            password_file: given.file("passfile", users_file(".pgpass", "pgpass.conf")),
            shuffles_hosts: given.choose("load_balance_hosts", &[("disable", false), ("random", true)])?
                == Some(true),
            wanted: given.choose("target_session_attrs", &kinds)?.unwrap_or(&[Any]),
            tls: Tls::of(&given)?,
            schema: schema.to_owned(),
            is_pooled: given.parse("pgbouncer")?.unwrap_or(false),
            prefetch: given.parse("prefetch")?.unwrap_or(1000_u16).into(),
            config,
            hosts,
            connections,
            session_timeout,
        })
    }

    /// The password file is read each time, since passwords are rotated. The text says why it could not be used.
    pub fn config_for(&self, host: &Host) -> (Config, Option<String>) {
        let mut config = self.config.clone();
        config.host(&host.name).port(host.port);
        host.ip.map(|ip| config.hostaddr(ip));
        let Some(file) = self.password_file.as_ref().filter(|_| config.get_password().is_none()) else {
            return (config, None);
        };
        let [user, database] =
            [self.config.get_user(), self.config.get_dbname()].map(Option::unwrap_or_default);
        let name = if host.name == usual_host() { "localhost" } else { &host.name };
        let found = password_file::look_up(file, [name, &host.port.to_string(), database, user]);
        found.iter().flatten().for_each(|password| _ = config.password(password));
        (config, found.err())
    }

    pub fn quoted_schema(&self) -> String {
        quote_name(&self.schema)
    }
}

impl Host {
    pub fn is_unix_socket(&self) -> bool {
        self.name.starts_with('/') && self.ip.is_none()
    }
}

pub fn check_schema(name: &str) -> Result<&str, &'static str> {
    let fits = (1..=MAX_SCHEMA_BYTES).contains(&name.len()) && !name.contains('\0');
    if fits { Ok(name) } else { Err("the name of a schema has from 1 to 63 bytes, and no NUL") }
}

/// The schema's is the only name that is ever written into a statement.
fn quote_name(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// To pass over one of these would be less safe than psql is.
fn refuse_what_is_missing_here(given: &Parameters) -> Result<()> {
    let demands = ["requirepeer", "require_auth"].into_iter().filter(|name| given.get(name).is_some());
    let modes = ["gssencmode", "sslcertmode"].into_iter().filter(|name| given.get(name) == Some("require"));
    let refusal =
        |name| bad(format!("sledq cannot do what {name} demands; leave it out, and use sslmode=verify-full"));
    demands.chain(modes).next().map_or(Ok(()), |name| Err(refusal(name)))
}

fn config(given: &Parameters) -> Result<Config> {
    let mut config = Config::new();
    let user = given.get("user").map(str::to_owned).or_else(|| whoami::username().ok());
    let user = user.ok_or_else(|| bad("it names no user, and this process has no name; name one"))?;
    config.user(&user).dbname(given.get("dbname").unwrap_or(&user));
    given.get("password").map(|password| config.password(password));
    given.get("options").map(|options| config.options(options));
    config.application_name(
        given.get("application_name").or(given.get("fallback_application_name")).unwrap_or("sledq"),
    );

    let bindings = [
        ("disable", ChannelBinding::Disable),
        ("prefer", ChannelBinding::Prefer),
        ("require", ChannelBinding::Require),
    ];
    given.choose("channel_binding", &bindings)?.map(|binding| config.channel_binding(binding));
    let negotiations = [("postgres", SslNegotiation::Postgres), ("direct", SslNegotiation::Direct)];
    given.choose("sslnegotiation", &negotiations)?.map(|negotiation| config.ssl_negotiation(negotiation));

    // Where libpq would wait for ever, a call must still learn that the network is gone.
    let time = |name, unit: Duration| -> Result<_> {
        let count = given.parse::<i32>(name)?.and_then(|count| u32::try_from(count).ok());
        Ok(count.filter(|&count| count > 0).map(|count| unit * count))
    };
    let second = Duration::from_secs(1);
    config.connect_timeout(time("connect_timeout", second)?.unwrap_or(SILENCE));
    config.tcp_user_timeout(time("tcp_user_timeout", second / 1000)?.unwrap_or(SILENCE));
    config.keepalives(given.parse::<i32>("keepalives")? != Some(0));
    config.keepalives_idle(time("keepalives_idle", second)?.unwrap_or(SILENCE));
    config.keepalives_interval(time("keepalives_interval", second)?.unwrap_or(SILENCE / 5));
    given.parse("keepalives_count")?.filter(|&count| count > 0).map(|count| config.keepalives_retries(count));
    Ok(config)
}

fn hosts(given: &Parameters) -> Result<Vec<Host>> {
    let [names, ips, ports] = ["host", "hostaddr", "port"].map(|name| given.list(name));
    let count = names.len().max(ips.len()).max(1);
    if ![0, count].contains(&names.len())
        || ![0, count].contains(&ips.len())
        || ![0, 1, count].contains(&ports.len())
    {
        return Err(bad(
            "its lists of hosts, addresses and ports differ in length; give each host one of each",
        ));
    }
    let host = |index: usize| {
        let [name, ip, port] = [&names, &ips, &ports]
            .map(|list| list.get(index).or(list.first()).copied().filter(|item| !item.is_empty()));
        Ok(Host {
            name: name.or(ip).unwrap_or(usual_host()).to_owned(),
            ip: ip.map(str::parse).transpose().map_err(|_| bad("hostaddr must be an IP address"))?,
            port: port
                .map_or(Ok(5432), str::parse)
                .map_err(|_| bad("a port is a number; in a password, write / as %2F"))?,
        })
    };
    (0..count).map(host).collect()
}

/// libpq is built with the first by Debian and Red Hat, and with the second by PostgreSQL itself.
fn usual_host() -> &'static str {
    let directories = ["/var/run/postgresql", "/tmp"].into_iter().filter(|_| cfg!(unix));
    { directories }.find(|directory| Path::new(directory).is_dir()).unwrap_or("localhost")
}
