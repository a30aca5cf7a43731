use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};

use clap::Args;
use sledq::Store;
use sledq::web::Dashboard;

use crate::args::StoreArgs;
use crate::exit::{CommandError, Result, Status, stop_requests};
use crate::output::{note, print};
use crate::runner::spawn;

/// Tried first, so that a bookmark with SLEDQ_WEB_TOKEN keeps working.
const USUAL_PORT: u16 = 7533;
const TOKEN_VARIABLE: &str = "SLEDQ_WEB_TOKEN";

/// Serve a dashboard for the store, and print its address
#[derive(Args)]
#[command(after_help = "\
Whoever has the address can do all that the dashboard can. Its token is random, unless
SLEDQ_WEB_TOKEN gives one. It ends on Ctrl-C or SIGTERM.

Examples:
  sledq web jobs
  sledq web jobs --read-only --hide-payloads --listen 127.0.0.1:8080")]
pub struct Web {
    #[command(flatten)]
    store: StoreArgs,
    /// The address and port [default: 127.0.0.1:7533, or a free port]
    #[arg(long, value_name = "ADDRESS")]
    listen: Option<SocketAddr>,
    /// Also answer to this host name, as behind a proxy. It may be repeated
    #[arg(long, value_name = "NAME")]
    allow_host: Vec<String>,
    /// Refuse every change
    #[arg(long)]
    read_only: bool,
    /// Show and search no payload, result, step, output or command line
    #[arg(long)]
    hide_payloads: bool,
}

impl Web {
    pub fn run(self) -> Result {
        let usual = [USUAL_PORT, 0].map(|port| SocketAddr::from((Ipv4Addr::LOCALHOST, port)));
        let listener = TcpListener::bind(self.listen.as_ref().map_or(&usual[..], std::slice::from_ref));
        let listener = listener.map_err(|cause| {
            CommandError::new(format!("cannot listen there: {cause}; choose another address with --listen"))
        })?;
        let serve = |store: &Store| self.serve(store, listener);
        if self.read_only { self.store.look(serve) } else { self.store.with(serve) }
    }

    fn serve(&self, store: &Store, listener: TcpListener) -> Result {
        let (stop, mut address) = (stop_requests()?, listener.local_addr().map_err(cannot_serve)?);
        if !address.ip().is_loopback() {
            note("other machines can reach this, and without TLS in front of it they can read the token");
        }
        if address.ip().is_unspecified() {
            address.set_ip(if address.is_ipv4() {
                Ipv4Addr::LOCALHOST.into()
            } else {
                Ipv6Addr::LOCALHOST.into()
            });
        }
        let mut dashboard = Dashboard::new(store)
            .map_err(cannot_serve)?
            .read_only(self.read_only)
            .hide_payloads(self.hide_payloads);
        dashboard = self
            .allow_host
            .iter()
            .fold(dashboard.allow_host(&address.ip().to_string()), |dashboard, host| {
                dashboard.allow_host(host)
            });
        if let Some(token) = std::env::var_os(TOKEN_VARIABLE) {
            dashboard = dashboard
                .token(&token.to_string_lossy())
                .map_err(|cause| CommandError::new(format!("{TOKEN_VARIABLE}: {cause}")))?;
        }
        let (url, (failed, failure)) = (dashboard.url(address), crossbeam_channel::bounded(1));
        spawn(move || drop(failed.send(answer_for_ever(listener, dashboard))))?;
        print(&format!("{url}\n"))?;
        crossbeam_channel::select! {
            recv(stop) -> _ => Ok(Status::Done),
            recv(failure) -> ended => ended.unwrap_or(Ok(())).map(|()| Status::Error).map_err(cannot_serve),
        }
    }
}

fn answer_for_ever(listener: TcpListener, dashboard: Dashboard) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        axum::serve(
            tokio::net::TcpListener::from_std(listener)?,
            axum::Router::new().fallback_service(dashboard),
        )
        .await
    })
}

fn cannot_serve(cause: io::Error) -> CommandError {
    CommandError::new(format!("cannot serve the dashboard: {cause}"))
}
