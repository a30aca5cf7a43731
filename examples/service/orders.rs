//! The service's own table. An order's row and its job commit together, so neither is ever there alone.

use std::error::Error;

use sledq::{JobId, PreparedPush};
use tokio::sync::Mutex;
use tokio_postgres::{Client, Config, NoTls};

use crate::report::Order;

type Outcome<T> = Result<T, Box<dyn Error + Send + Sync>>;

/// One connection without TLS keeps the example short. A real service has a pool of them.
pub struct Orders {
    config: Config,
    client: Mutex<Client>,
}

impl Orders {
    pub async fn open(url: &str) -> Outcome<Self> {
        let config: Config = url.parse()?;
        let client = connect(&config).await?;
        client
            .batch_execute(
                "CREATE TABLE IF NOT EXISTS orders (job bigint PRIMARY KEY, primes_below bigint NOT NULL)",
            )
            .await?;
        Ok(Self { config, client: Mutex::new(client) })
    }

    pub async fn add(&self, order: &Order, push: PreparedPush) -> Outcome<JobId> {
        let mut client = self.client.lock().await;
        if client.is_closed() {
            *client = connect(&self.config).await?;
        }
        let transaction = client.transaction().await?;
        let job: i64 = transaction.query_one(push.sql(), &[&push.argument()]).await?.get(0);
        // A repeated request gets the job of the first, whose row is there.
        let insert = "INSERT INTO orders VALUES ($1, $2) ON CONFLICT DO NOTHING";
        transaction.execute(insert, &[&job, &i64::try_from(order.primes_below)?]).await?;
        transaction.commit().await?;
        Ok(job.to_string().parse()?)
    }
}

async fn connect(config: &Config) -> Outcome<Client> {
    let (client, connection) = config.connect(NoTls).await?;
    tokio::spawn(connection);
    Ok(client)
}
