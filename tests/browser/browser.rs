//! A dashboard, and a browser that has opened it.

use std::io::{BufRead, BufReader};
use std::net::TcpStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use fantoccini::elements::Element;
use fantoccini::error::CmdError;
use fantoccini::{ClientBuilder, Locator};
use hyper_util::client::legacy::connect::HttpConnector;
use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::json;
use sledq::Store;
use tempfile::TempDir;

use crate::server::{self, free_port};

pub type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

/// Only a broken test waits this long.
const PATIENCE: Duration = Duration::from_secs(60);

/// It is killed with all that it has started.
pub struct Server(Child);

impl Server {
    /// Gives the rest of the line that holds `mark`.
    fn start(command: &mut Command, mark: &str) -> Outcome<(Self, String)> {
        let mut server = Self(command.stdout(Stdio::piped()).process_group(0).spawn()?);
        let mut lines = BufReader::new(server.0.stdout.as_mut().unwrap()).lines();
        let rest =
            lines.find_map(|line| Some(line.ok()?.split_once(mark)?.1.to_owned())).ok_or("it has ended")?;
        Ok((server, rest))
    }

    pub fn signal(&self, signal: Signal) -> Outcome {
        Ok(kill_process_group(Pid::from_child(&self.0), signal)?)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.signal(Signal::KILL);
        let _ = self.0.wait();
    }
}

#[derive(Clone, Copy)]
pub enum Setup {
    Local,
    /// On PostgreSQL, and behind nginx under `/jobs/`. That drops the port from the `Host` header.
    Proxied,
}

pub struct Browser {
    pub page: fantoccini::Client,
    /// The program whose store the dashboard shows. It opens that after the dashboard has.
    pub store: Store,
    pub web: Option<Server>,
    _proxy: Option<Server>,
    _driver: Server,
    _dir: TempDir,
}

/// Gives its own address too.
fn start_proxy(dir: &Path, dashboard: &str) -> Outcome<(Server, String)> {
    let address = format!("127.0.0.1:{}", free_port());
    let temporary = String::from_iter(
        ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path bodies; ")),
    );
    let location =
        format!("location /jobs/ {{ proxy_pass http://{dashboard}/; proxy_set_header Host $host; }}");
    let http = format!("access_log off; {temporary} server {{ listen {address}; {location} }}");
    std::fs::write(
        dir.join("nginx.conf"),
        format!("daemon off; master_process off; pid pid; events {{}} http {{ {http} }}"),
    )?;
    let mut nginx = Command::new("/usr/sbin/nginx");
    let mut proxy =
        Server(nginx.arg("-p").arg(dir).args(["-c", "nginx.conf", "-e", "stderr"]).process_group(0).spawn()?);
    while TcpStream::connect(&address).is_err() {
        assert_eq!(proxy.0.try_wait()?, None, "nginx has ended");
    }
    Ok((proxy, address))
}

impl Browser {
    pub async fn start(setup: Setup) -> Outcome<Self> {
        let dir = tempfile::tempdir()?;
        let place = match setup {
            Setup::Local => dir.path().join("store").display().to_string(),
            Setup::Proxied => server::Server::shared().new_url(),
        };
        let open = || match setup {
            Setup::Local => Store::options().control_socket(true).open(&place),
            Setup::Proxied => Store::connect_postgres(&place),
        };
        open()?.close()?;
        let (web, mut url) = Server::start(
            crate::built::built("sledq").args(["web", &place, "--listen", "127.0.0.1:0"]),
            "http://",
        )?;
        let (store, mut proxy) = (open()?, None);
        if let (Setup::Proxied, Some((dashboard, page))) = (setup, url.split_once('/')) {
            let (server, address) = start_proxy(dir.path(), dashboard)?;
            (proxy, url) = (Some(server), format!("{address}/jobs/{page}"));
        }
        let (driver, port) = Server::start(
            Command::new("chromedriver").arg("--port=0").env("TMPDIR", dir.path()),
            "started successfully on port ",
        )?;
        let mut args = vec![
            "--headless",
            "--no-proxy-server",
            "--disable-dev-shm-usage",
            "--disable-gpu",
            "--no-first-run",
        ];
        args.extend([
            "--disable-quic",
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
        ]);
        // Chromium does not start as root with its sandbox.
        args.extend(
            (std::os::unix::fs::MetadataExt::uid(&dir.path().metadata()?) == 0).then_some("--no-sandbox"),
        );
        let options = json!({ "goog:chromeOptions": { "args": args } });
        let page = ClientBuilder::new(HttpConnector::new())
            .capabilities(serde_json::from_value(options)?)
            .connect(&format!("http://127.0.0.1:{}", port.trim_end_matches('.')))
            .await?;
        page.goto(&format!("http://{url}")).await?;
        Ok(Self { page, store, web: Some(web), _proxy: proxy, _driver: driver, _dir: dir })
    }

    /// Waits for an expression of JavaScript to hold. In it, `text(selector)` is an element's text.
    pub async fn until(&self, condition: &str) {
        let (script, began) = (
            format!(
                "const text = (s) => document.querySelector(s)?.textContent ?? ''; return Boolean({condition})"
            ),
            Instant::now(),
        );
        // It fails while one page gives way to the next.
        while self.page.execute(&script, Vec::new()).await.ok() != Some(json!(true)) {
            assert!(began.elapsed() < PATIENCE, "never held: {condition}\n{:?}", self.page.source().await);
        }
    }

    pub async fn click(&self, selector: &str) -> Outcome {
        self.on(selector, async |element| element.click().await).await
    }

    pub async fn type_in(&self, selector: &str, keys: &str) -> Outcome {
        self.on(selector, async |element| element.send_keys(keys).await).await
    }

    /// An update may replace the element between the finding and the action.
    async fn on(&self, selector: &str, action: impl AsyncFn(Element) -> Result<(), CmdError>) -> Outcome {
        loop {
            match action(self.page.find(Locator::Css(selector)).await?).await {
                Err(error) if error.is_stale_element_reference() => {}
                outcome => return Ok(outcome?),
            }
        }
    }
}
