//! Making the schema on first use, and checking and upgrading its version.

use postgres::types::Type;

use super::address::Address;
use super::connections::Connection;
use crate::model::{Error, OpenMode, Result, StoreConfig};

/// Stored in the table `store`. A change to any of the SQL needs a new one, and an upgrade from this.
const FORMAT: i32 = 2;
/// Those in which rows come and go with every job.
pub const BUSY_TABLES: [&str; 8] = ["moves", "jobs", "bodies", "keys", "arrivals", "groups", "news", "edges"];

enum Found {
    Store { format: i32 },
    Nothing,
    OtherTables,
    OldServer,
}

/// From version 1, in the caller's transaction. The functions hold no data, so all are simply replaced.
fn upgrade_script(files: &[&str], quoted_schema: &str) -> String {
    let statements = files.iter().flat_map(|file| file.split("\nCREATE "));
    let functions = statements.filter(|statement| statement.starts_with("FUNCTION "));
    let functions = String::from_iter(functions.map(|function| format!("CREATE OR REPLACE {function}\n")));
    let tables = include_str!("../sql/upgrade.sql");
    format!(
        "SET LOCAL search_path = {quoted_schema}; {tables} {functions} UPDATE store SET format = {FORMAT}"
    )
}

/// `files` are the SQL of all tables and functions.
pub fn prepare(
    files: &'static [&str],
    connection: &mut Connection,
    address: &Address,
    config: &StoreConfig,
) -> Result<()> {
    let (read_only, may_create) =
        (config.read_only, config.storage.mode == OpenMode::Create && !config.read_only);
    let (schema, quoted, path) = (address.schema.clone(), address.quoted_schema(), address.shown.clone());
    let found = connection.with_client(move |client| {
        let name = [(&schema as _, Type::TEXT)];
        let mut transaction = client.build_transaction().isolation_level(postgres::IsolationLevel::ReadCommitted).start()?;
        // Of two first users, the second waits here and then finds the store.
        transaction.query_typed("SELECT pg_advisory_xact_lock(hashtextextended('sledq ' || $1, 0))", &name)?;
        let facts = transaction.query_typed(
            "SELECT current_setting('server_version_num')::integer >= 140000, count(n.oid) > 0, count(c.oid) > 0,
                count(*) FILTER (WHERE c.relname IN ('store', 'dropped_queues')) = 2
            FROM pg_namespace n LEFT JOIN pg_class c ON c.relnamespace = n.oid WHERE n.nspname = $1",
            &name,
        )?;
        let [is_recent, has_schema, has_tables, is_store] = [0, 1, 2, 3].map(|column| facts[0].get::<_, bool>(column));
        let found = if is_store {
            let formats = transaction.query_typed(&format!("SELECT coalesce(max(format), 0) FROM {quoted}.store"), &[])?;
            match formats[0].try_get(0)? {
                // The calls that only read are the same in both versions.
                1 if read_only => Found::Store { format: FORMAT },
                1 => transaction.batch_execute(&upgrade_script(files, &quoted)).map(|()| Found::Store { format: FORMAT })?,
                format => Found::Store { format },
            }
        } else if !is_recent {
            Found::OldServer
        } else if has_tables {
            Found::OtherTables
        } else if !may_create {
            Found::Nothing
        } else {
            // A role may own a schema and have no right to make one.
            if !has_schema {
                transaction.batch_execute(&format!("CREATE SCHEMA {quoted}"))?;
            }
            transaction.batch_execute(&format!("SET LOCAL search_path = {quoted}; {} INSERT INTO store VALUES ({FORMAT})", files.concat()))?;
            Found::Store { format: FORMAT }
        };
        transaction.commit().map(|()| found)
    });
    let not_a_store = |reason: &str| Err(Error::NotAStore { path: path.clone(), reason: reason.to_owned() });
    match found.map_err(|failure| failure.into_error(&path))? {
        Found::Store { format: FORMAT } => Ok(()),
        Found::Store { format } if format > FORMAT => {
            Err(Error::NewerFormat { path, found: format as u32, supported: FORMAT as u32 })
        }
        Found::Nothing => not_a_store("the database has no such schema, or an empty one"),
        Found::Store { .. } | Found::OtherTables => {
            not_a_store("the schema holds other tables; name another with ?schema=NAME")
        }
        Found::OldServer => Err(Error::Unsupported {
            reason: "sledq needs PostgreSQL 14 or later; upgrade the server".to_owned(),
        }),
    }
}
