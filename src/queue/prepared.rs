//! Pushes that the caller runs in a PostgreSQL transaction of its own.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::handle::PersistentQueue;
use crate::model::{Codec, Error, JobOptions, Result, Start, nanos};

/// A statement that pushes one job, from [`prepare_push`](PersistentQueue::prepare_push).
///
/// Run [`sql`](Self::sql) with [`argument`](Self::argument) as its one parameter, in the database of the store. It gives one
/// row, with the job's id as a `bigint`. Each run pushes the job again.
#[derive(Clone, Debug)]
#[must_use = "nothing is pushed until the statement is run"]
pub struct PreparedPush {
    sql: String,
    argument: String,
}

impl PreparedPush {
    /// The statement. It is the same for all pushes to one store, and holds nothing of the job.
    pub fn sql(&self) -> &str {
        &self.sql
    }

    /// Its parameter `$1`, of the type `text`.
    pub fn argument(&self) -> &str {
        &self.argument
    }
}

/// # In your own transaction
///
/// These need a store on PostgreSQL. They do not call the server, so a task can use them too.
impl<T: Serialize + DeserializeOwned> PersistentQueue<T> {
    /// A push to run with any driver, so that the job commits or rolls back together with your own rows.
    ///
    /// The job is stored as JSON whatever the queue's codec, and cannot be part of a flow. The statement fails if the
    /// queue is closed or full, since it cannot wait.
    ///
    /// ```no_run
    /// # use sledq::{JobOptions, Store};
    /// # let url = "postgres://app@db.example.com/app";
    /// # let mut client = postgres::Client::connect(url, postgres::NoTls)?;
    /// let mail = Store::connect_postgres(url)?.queue::<String>("mail")?;
    /// let push = mail.prepare_push(&"ada@example.com".to_owned(), JobOptions::new())?;
    ///
    /// let mut transaction = client.transaction()?;
    /// transaction.execute("INSERT INTO users VALUES ('ada@example.com')", &[])?;
    /// transaction.execute(push.sql(), &[&push.argument()])?;
    /// transaction.commit()?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn prepare_push(&self, value: &T, options: JobOptions) -> Result<PreparedPush> {
        self.prepare_statement(None, value, options)
    }

    /// Like [`prepare_push`](Self::prepare_push), with a [unique key](Self::push_unique). If that is taken, the statement
    /// pushes nothing and gives the holder's id. Other pushes of the key wait until your transaction ends.
    ///
    /// An [update](JobOptions::on_duplicate) holds nobody up. It is applied after your commit, before any job is next taken.
    pub fn prepare_push_unique(
        &self,
        key: impl AsRef<str>,
        value: &T,
        options: JobOptions,
    ) -> Result<PreparedPush> {
        self.prepare_statement(Some(key.as_ref()), value, options)
    }

    fn prepare_statement(&self, key: Option<&str>, value: &T, options: JobOptions) -> Result<PreparedPush> {
        let schema = self.backend().quoted_schema().ok_or_else(|| Error::Unsupported {
            reason: "only a store on PostgreSQL can join your transaction; on this one, use `push`"
                .to_owned(),
        })?;
        if options.batch().is_some() || !options.prerequisites().is_empty() {
            return Err(Error::invalid(
                "a flow would be held up for as long as your transaction is open; prepare a plain job whose handler starts the flow",
            ));
        }
        if [Some(self.name()), key, options.group.as_deref()]
            .into_iter()
            .flatten()
            .any(|text| text.contains('\0'))
        {
            return Err(Error::invalid(
                "PostgreSQL's text cannot hold a NUL; leave it out of the queue's name, the key and the group",
            ));
        }
        let job = self.prepare_uncompressed(
            None,
            key,
            |_, max_bytes| Codec::Json.encode_payload(value, max_bytes),
            options,
        )?;
        let options = &*job.options;
        let (hold, hold_for) = options.hold.in_sql();
        let argument = json!({
            "queue": self.name(),
            "payload": String::from_utf8_lossy(&job.payload.bytes),
            "score": options.effective_score(),
            "delay": if let Start::After(delay) = options.start { Some(nanos(delay)) } else { None },
            "run_at": if let Start::At(time) = options.start { Some(time.0) } else { None },
            "max_attempts": options.max_attempts,
            "backoff": options.backoff.as_ref().map(|backoff| nanos(backoff.first)),
            "backoff_cap": options.backoff.as_ref().and_then(|backoff| backoff.cap).map(nanos),
            "time_limit": options.time_limit.map(nanos),
            "expire_after": options.expire_after,
            "group": options.group,
            "key": key,
            "hold": hold,
            "on_duplicate": options.on_duplicate,
            "hold_for": hold_for.map(nanos),
            "for_handler": options.for_handler.as_ref().map(|options| options.to_json()),
        });
        Ok(PreparedPush {
            sql: format!("SELECT {schema}.push_prepared($1::text)"),
            argument: argument.to_string(),
        })
    }
}
