//! `sledq web` in headless Chromium, which `.ci/run` installs.
#![cfg(unix)]

#[path = "../support/built.rs"]
mod built;
#[path = "../support/sample_jobs.rs"]
mod sample_jobs;

use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use fantoccini::{ClientBuilder, Locator};
use hyper_util::client::legacy::connect::HttpConnector;
use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::json;
use sledq::Store;
use tempfile::TempDir;

use crate::sample_jobs::{fill, json_queue};

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

/// Only a broken test waits this long.
const PATIENCE: Duration = Duration::from_secs(60);

/// It is killed with all that it has started.
struct Server(Child);

impl Server {
    /// Gives the rest of the line that holds `mark`.
    fn start(command: &mut Command, mark: &str) -> Outcome<(Self, String)> {
        let mut server = Self(command.stdout(Stdio::piped()).process_group(0).spawn()?);
        let mut lines = BufReader::new(server.0.stdout.as_mut().unwrap()).lines();
        let rest =
            lines.find_map(|line| Some(line.ok()?.split_once(mark)?.1.to_owned())).ok_or("it has ended")?;
        Ok((server, rest))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = kill_process_group(Pid::from_child(&self.0), Signal::KILL);
        let _ = self.0.wait();
    }
}

struct Browser {
    page: fantoccini::Client,
    /// The program whose store the dashboard shows. It opens that after the dashboard has.
    store: Store,
    web: Option<Server>,
    _driver: Server,
    _dir: TempDir,
}

impl Browser {
    async fn start() -> Outcome<Self> {
        let dir = tempfile::tempdir()?;
        let path = dir.path().join("store");
        Store::open(&path)?.close()?;
        let (web, url) = Server::start(
            crate::built::built("sledq").arg("web").arg(&path).args(["--listen", "127.0.0.1:0"]),
            "http://",
        )?;
        let store = Store::options().control_socket(true).open(&path)?;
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
        Ok(Self { page, store, web: Some(web), _driver: driver, _dir: dir })
    }

    /// Waits for an expression of JavaScript to hold. In it, `text(selector)` is an element's text.
    async fn until(&self, condition: &str) {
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

    async fn click(&self, selector: &str) -> Outcome {
        Ok(self.page.find(Locator::Css(selector)).await?.click().await?)
    }

    async fn type_in(&self, selector: &str, keys: &str) -> Outcome {
        Ok(self.page.find(Locator::Css(selector)).await?.send_keys(keys).await?)
    }
}

#[tokio::test]
async fn live_updates_keep_the_selection_and_what_is_typed() -> Outcome {
    let mut browser = Browser::start().await?;
    browser.until("text('.empty').includes('no queue yet') && !location.href.includes('token')").await;
    let queue = json_queue(&browser.store, "q");
    queue.push_batch(&[json!("a"), json!("b")])?;
    browser.until("text('.tiles .ready dd') == '2'").await;

    browser.page.goto("queue?queue=q").await?;
    browser.click("input[name=id][value='2']").await?;
    browser.type_in("input[name=error]", "half a wo").await?;
    queue.push(&json!("c"))?;
    browser.until("text('#states .ready b') == '3' && document.activeElement.value == 'half a wo'").await;
    browser.click("button[value=purge]").await?;
    browser.until("text('h1') == 'Purge 1 job?'").await;
    assert_eq!(queue.len(), 3);
    browser.click("main button").await?;
    browser.until("text('main .notice') == 'Purged 1 job from the queue “q”.'").await;
    assert_eq!(queue.try_iter().collect::<sledq::Result<Vec<_>>>()?, ["a", "c"]);

    browser.web = None;
    browser.until("text('#offline').includes('out of date')").await;
    Ok(())
}

#[tokio::test]
async fn a_search_goes_on_by_itself_and_can_be_stopped() -> Outcome {
    let browser = Browser::start().await?;
    let queue = json_queue(&browser.store, "q");
    queue.push_batch(&Vec::from_iter(
        (1..=60_000).map(|id| if id % 20_000 == 0 { json!("rare") } else { json!(id) }),
    ))?;
    browser.page.goto("queue?queue=q").await?;
    browser.type_in("body", "/rare\n").await?;
    browser.until("document.querySelectorAll('#jobs .id').length == 3 && !text('.searching')").await;

    // Within one turn of the page's event loop, so that the slice cannot arrive first.
    let restart_and_stop = "byId('tail').replaceWith(byId('tail', new DOMParser().parseFromString(arguments[0], 'text/html'))); carrySearchOn(); byId('stop').click()";
    let first_slice = browser
        .page
        .execute_async("fetch(location.href).then((page) => page.text()).then(arguments[0])", Vec::new())
        .await?;
    browser.page.execute(restart_and_stop, vec![first_slice]).await?;
    browser
        .until("!byId('continue').hidden && text('.searching span') == 'Looked at 1,000 of 60,000 jobs'")
        .await;

    browser.click("#matching").await?;
    browser.click("button[value=cancel]").await?;
    browser.until("text('h1') == 'Cancel 3 jobs?'").await;
    browser.click("main button").await?;
    browser.until("text('main .notice') == 'Cancelled 3 jobs in the queue “q”.'").await;
    Ok(())
}

#[tokio::test]
async fn a_refused_form_says_why_and_keeps_its_text() -> Outcome {
    let browser = Browser::start().await?;
    json_queue(&browser.store, "q");
    browser.page.goto("push?queue=q").await?;
    browser.type_in("textarea", "[1,\n2").await?;
    browser.click("button[value=push]").await?;
    browser.until("text('[role=alert]').includes('not JSON')").await;
    browser.type_in("textarea", "]").await?;
    browser.type_in("input[name=group]", "g\n").await?;
    browser.until("text('h1') == 'Job 1 ready' && text('pre') == '[\\n  1,\\n  2\\n]'").await;
    Ok(())
}

#[tokio::test]
async fn every_screen_fits_a_phone_and_runs_nothing_of_the_stores() -> Outcome {
    let browser = Browser::start().await?;
    fill(&browser.store)?;
    let name = String::from_iter(form_urlencoded::byte_serialize(browser.store.queue_names()?[0].as_bytes()));
    browser.page.set_window_size(390, 800).await?;
    for page in
        "overview queue errors charts groups settings push job flows schedules schedule workers".split(' ')
    {
        // An alert would fail the next command.
        browser
            .page
            .goto(&format!("{page}?queue={name}{}", if page == "job" { "&id=7" } else { "" }))
            .await?;
        browser
            .until(
                "text('.brand') && innerWidth <= 500 && document.documentElement.scrollWidth <= innerWidth",
            )
            .await;
    }
    Ok(())
}

#[tokio::test]
async fn a_double_click_changes_one_group_and_its_notice_moves_nothing() -> Outcome {
    let browser = Browser::start().await?;
    let queue = json_queue(&browser.store, "q");
    for group in 10..50 {
        queue.push_with(&json!(1), sledq::JobOptions::new().group(format!("g{group}")))?;
    }
    browser.page.goto("groups?queue=q").await?;
    let button = "document.querySelector('form:has([value=g40]) button')";
    let place = format!("return {button}.getBoundingClientRect().top");
    browser.page.execute(&format!("{button}.scrollIntoView({{ block: 'center' }})"), Vec::new()).await?;
    let before = browser.page.execute(&place, Vec::new()).await?;
    browser.click("form:has([value=g40]) button").await?;
    browser.until("text('main .notice') && document.readyState == 'complete'").await;
    assert_eq!(browser.page.execute(&place, Vec::new()).await?, before);

    // The second click of the pair, which meets the next page's button in the same place.
    let second_click = format!(
        "{button}.dispatchEvent(new MouseEvent('click', {{ detail: 2, bubbles: true, cancelable: true }})); return {button}.form.ariaBusy"
    );
    assert_eq!(browser.page.execute(&second_click, Vec::new()).await?, json!(null));
    let paused = queue.groups(100)?.into_iter().filter(|group| group.paused_until().is_some());
    assert_eq!(Vec::from_iter(paused.map(|group| group.name)), ["g40"]);
    Ok(())
}

#[tokio::test]
async fn enter_on_a_ticked_job_changes_nothing() -> Outcome {
    let browser = Browser::start().await?;
    let queue = json_queue(&browser.store, "q");
    queue.push(&json!(1)).and_then(|_| queue.try_claim()?.unwrap().fail("no"))?;
    browser.page.goto("queue?queue=q&state=failed").await?;
    browser.page.execute("window.requests = []; const send = fetch; fetch = (url, options) => (requests.push(url), send(url, options))", Vec::new()).await?;
    browser.click("input[name=id][value='1']").await?;
    browser.type_in("input[name=id][value='1']", "\n").await?;
    assert_eq!(
        browser.page.execute("return window.requests?.includes('act')", Vec::new()).await?,
        json!(false)
    );
    assert_eq!(queue.counts().failed, 1);
    Ok(())
}
