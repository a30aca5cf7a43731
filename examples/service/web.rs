//! The server. It only pushes jobs and looks them up.

use std::io;
use std::net::Ipv4Addr;
use std::time::Duration;

use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::routing::{get, post};
use axum::{Json, Router};
use futures_util::FutureExt;
use serde_json::{Value, json};
use sledq::{Hold, JobId, JobOptions, PersistentQueue};
use tokio::net::TcpListener;

use crate::report::{MAX_BOUND, Order, Report};

const KEY_LIFETIME: std::time::Duration = std::time::Duration::from_secs(3600);

type Reports = PersistentQueue<Order>;

#[derive(Clone)]
struct Service {
    reports: Reports,
    /// Set if the store is on PostgreSQL.
    #[cfg(feature = "postgres")]
    orders: Option<std::sync::Arc<crate::orders::Orders>>,
}

type Answer = Result<(StatusCode, Json<Value>), (StatusCode, String)>;

pub async fn serve(
    reports: Reports,
    #[cfg_attr(not(feature = "postgres"), expect(unused_variables))] url: Option<&str>,
    port: u16,
    stopped: impl Future<Output = ()> + Send + 'static,
) -> io::Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await.map_err(|error| {
        io::Error::other(format!("cannot listen on port {port}: {error}; choose another with --port"))
    })?;
    let routes = Router::new().route("/reports", post(order)).route("/reports/{id}", get(status));
    #[cfg(feature = "web")]
    let routes = {
        let dashboard = sledq::web::Dashboard::new(reports.store())?.mounted_at("/queues")?;
        println!("the dashboard is at {}", dashboard.url(listener.local_addr()?));
        routes.nest_service("/queues", dashboard)
    };
    let service = Service {
        reports,
        #[cfg(feature = "postgres")]
        orders: match url {
            Some(url) => Some(crate::orders::Orders::open(url).await.map_err(io::Error::other)?.into()),
            None => None,
        },
    };
    println!("listening on http://{}", listener.local_addr()?);
    let stopped = stopped.shared();
    tokio::select! {
    served = axum::serve(listener, routes.with_state(service)).with_graceful_shutdown(stopped.clone()) => served,
    // A client that never ends its request must not keep the server up.
    () = stopped.then(|()| tokio::time::sleep(Duration::from_secs(2))) => Ok(()),
    }
}

/// A client that got no answer sends its request again with the same `Idempotency-Key`, and gets the same id.
async fn order(State(service): State<Service>, headers: HeaderMap, Json(order): Json<Order>) -> Answer {
    if order.primes_below > MAX_BOUND {
        return Err((StatusCode::UNPROCESSABLE_ENTITY, format!("primes_below is at most {MAX_BOUND}")));
    }
    let key = headers.get("idempotency-key").map(|key| key.to_str()).transpose();
    let key = key.map_err(|_| (StatusCode::BAD_REQUEST, "the Idempotency-Key must be ASCII".to_owned()))?;
    Ok((StatusCode::ACCEPTED, Json(json!({ "id": service.accept(key, &order).await? }))))
}

impl Service {
    async fn accept(&self, key: Option<&str>, order: &Order) -> Result<JobId, (StatusCode, String)> {
        let (reports, options) = (&self.reports, JobOptions::new().hold_key(Hold::For(KEY_LIFETIME)));
        #[cfg(feature = "postgres")]
        if let Some(orders) = &self.orders {
            let push = match key {
                Some(key) => reports.prepare_push_unique(key, order, options),
                None => reports.prepare_push(order, options),
            };
            let added = orders.add(order, push.map_err(refusal)?).await;
            return added.map_err(|error| (StatusCode::SERVICE_UNAVAILABLE, error.to_string()));
        }
        match key {
            Some(key) => reports.push_unique_async(key, order, options).await.map(|pushed| pushed.id()),
            None => reports.push_async(order).await,
        }
        .map_err(refusal)
    }
}

async fn status(State(Service { reports, .. }): State<Service>, Path(id): Path<JobId>) -> Answer {
    let job = reports.store().job_async(id).await.map_err(refusal)?;
    let job = job.ok_or_else(|| (StatusCode::NOT_FOUND, format!("there is no report {id}")))?;
    let status = json!({
        "state": job.state(),
        "progress": job.progress(),
        "result": job.result::<Report>().map_err(refusal)?,
        "error": job.last_error(),
    });
    Ok((StatusCode::OK, Json(status)))
}

fn refusal(error: sledq::Error) -> (StatusCode, String) {
    let is_the_clients = matches!(error, sledq::Error::Invalid { .. } | sledq::Error::TooLarge { .. });
    (
        if is_the_clients { StatusCode::BAD_REQUEST } else { StatusCode::SERVICE_UNAVAILABLE },
        error.to_string(),
    )
}
