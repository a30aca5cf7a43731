//! Finding a store's schema, and making or upgrading it on the way.

use std::time::{Duration, Instant};

use postgres::error::SqlState;
use postgres::types::Type;
use postgres::{Client, IsolationLevel};

use super::address::Address;
use super::connections::Connection;
use super::failure::Failure;
use super::script::{Sql, TABLES, script};
use crate::model::{Error, OpenMode, Result, StoreConfig};

/// Those in which rows come and go with every job.
pub const BUSY_TABLES: [&str; 9] =
    ["moves", "jobs", "bodies", "keys", "arrivals", "groups", "backlogs", "news", "edges"];
/// An upgrade that waits for a lock holds all calls up, so they get this long between its tries.
const PAUSE_BETWEEN_TRIES: Duration = Duration::from_secs(2);

/// The store that a session has opened.
#[derive(Clone, Copy)]
pub enum Identity {
    Of {
        store: i64,
        client_version: u32,
    },
    /// A session that only reads leaves schema 1 to the clients that are using it.
    SchemaOne,
}

enum Found {
    Store(Identity),
    Newer(u32),
    /// With the server's refusal.
    Outdated(String),
    Nothing,
    OtherTables,
    OldServer,
}

#[derive(Clone)]
struct Request {
    sql: &'static Sql,
    schema: String,
    quoted_schema: String,
    read_only: bool,
    may_create: bool,
}

/// An upgrade waits for its locks until `until`.
pub fn prepare(
    sql: &'static Sql,
    connection: &mut Connection,
    address: &Address,
    config: &StoreConfig,
    until: Instant,
) -> Result<Identity> {
    let (path, read_only) = (address.shown.clone(), config.read_only);
    let may_create = config.storage.mode == OpenMode::Create && !read_only;
    let request = Request {
        sql,
        schema: address.schema.clone(),
        quoted_schema: address.quoted_schema(),
        read_only,
        may_create,
    };
    let found = loop {
        let request = request.clone();
        connection.until = Some(Instant::now() + super::TIME_ALONE);
        match connection.with_client(move |client| request.find(client)) {
            Err(Failure::Contended(_)) if Instant::now() < until => std::thread::sleep(PAUSE_BETWEEN_TRIES),
            found => break found.map_err(|failure| failure.into_error(&path))?,
        }
    };
    let not_a_store = |reason: &str| Err(Error::NotAStore { path: path.clone(), reason: reason.to_owned() });
    match found {
        Found::Store(identity) => Ok(identity),
        Found::Newer(found) => Err(Error::NewerFormat { path, found, supported: sql.version }),
        Found::Outdated(refusal) => {
            let reason = format!(
                "{refusal}; this release must first make or upgrade the schema {:?}, so connect once as its owner, or have that role run the SQL that `sledq schema --name NAME` prints",
                address.schema
            );
            Err(Error::Server { path, reason })
        }
        Found::Nothing => not_a_store("the database has no such schema, or an empty one"),
        Found::OtherTables => not_a_store("the schema holds other tables; name another with ?schema=NAME"),
        Found::OldServer => Err(Error::Unsupported {
            reason: "sledq needs PostgreSQL 14 or later; upgrade the server".to_owned(),
        }),
    }
}

impl Request {
    fn find(&self, client: &mut Client) -> Result<Found, postgres::Error> {
        let (name, quoted) = ([(&self.schema as _, Type::TEXT)], &self.quoted_schema);
        let mut transaction =
            client.build_transaction().isolation_level(IsolationLevel::ReadCommitted).start()?;
        // So that a client which freezes here keeps no lock.
        transaction.batch_execute(
            "SET LOCAL idle_in_transaction_session_timeout = '10s'; SET LOCAL statement_timeout = 0",
        )?;
        // Of two first users, the second waits here and then finds the store.
        transaction
            .query_typed("SELECT pg_advisory_xact_lock(hashtextextended('sledq ' || $1, 0))", &name)?;
        let facts = transaction.query_typed_one(
            "SELECT current_setting('server_version_num')::integer >= 140000, count(c.oid) > 0,
                count(*) FILTER (WHERE c.relname IN ('store', 'dropped_queues')) = 2
            FROM pg_namespace n LEFT JOIN pg_class c ON c.relnamespace = n.oid WHERE n.nspname = $1",
            &name,
        )?;
        let is_current = match (facts.try_get(0)?, facts.try_get(1)?, facts.try_get(2)?) {
            (_, _, true) => {
                // Version 1 has only the first of these columns.
                let versions = format!(
                    "SELECT format, coalesce((s->>'functions')::integer, 1), coalesce((s->>'oldest_client')::integer, format)
                    FROM {quoted}.store t, to_jsonb(t) s"
                );
                let Some(stored) = transaction.query_typed_opt(&versions, &[])? else {
                    return Ok(Found::OtherTables);
                };
                let version = |column| stored.try_get::<_, i32>(column).map(i32::cast_unsigned);
                match (version(0)?, version(1)?, version(2)?) {
                    (_, _, oldest_client) if oldest_client > self.sql.version => {
                        return Ok(Found::Newer(oldest_client));
                    }
                    (1, ..) if self.read_only => return Ok(Found::Store(Identity::SchemaOne)),
                    (tables, functions, _) => tables >= TABLES && functions >= self.sql.version,
                }
            }
            (false, ..) => return Ok(Found::OldServer),
            (_, true, _) => return Ok(Found::OtherTables),
            _ if !self.may_create => return Ok(Found::Nothing),
            _ => false,
        };
        if !is_current && self.read_only {
            return Ok(Found::Outdated("this session only reads".to_owned()));
        } else if !is_current && let Err(error) = transaction.batch_execute(&script(self.sql, &self.schema)) {
            let refusal = error.as_db_error().filter(|said| *said.code() == SqlState::INSUFFICIENT_PRIVILEGE);
            return refusal.map(|said| Found::Outdated(said.message().to_owned())).ok_or(error);
        }
        let identity = format!("SELECT {quoted}.identity_of(id, tableoid) FROM {quoted}.store");
        let identity = transaction.query_typed_one(&identity, &[])?.try_get(0)?;
        transaction
            .commit()
            .map(|()| Found::Store(Identity::Of { store: identity, client_version: self.sql.version }))
    }
}
