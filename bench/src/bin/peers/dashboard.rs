//! `sledq web` beside a program that owns the store.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use sledq::Store;

use crate::trial::{ALL, Figures, Outcome, Trial, figures, percentile, unsynced};
use crate::{ours, shell};

pub const PAGE: &str = "page";
const TOKEN: &str = "the-benchmarks-token";
const REQUESTS: usize = 51;
/// As the page's script does.
const UPDATE_INTERVAL: Duration = Duration::from_secs(2);
const PAGES: [&str; 12] = [
    "overview",
    "overview?range=1d",
    "queue?queue=jobs",
    "queue?queue=jobs&state=ready",
    "queue?queue=jobs&payload=nowhere",
    "errors?queue=jobs",
    "charts?queue=jobs",
    "job?id=1",
    "flows",
    "groups",
    "schedules",
    "workers",
];

struct Web {
    process: Child,
    root: String,
    agent: ureq::Agent,
}

impl Web {
    fn start(trial: &Trial) -> Outcome<Option<Self>> {
        let Some(mut web) = shell::sledq() else { return Ok(None) };
        web.arg("web").arg(trial.path()).args(["--listen", "127.0.0.1:0"]).env("SLEDQ_WEB_TOKEN", TOKEN);
        let (mut process, mut url) = (web.stdout(Stdio::piped()).spawn()?, String::new());
        BufReader::new(process.stdout.take().ok_or("no pipe")?).read_line(&mut url)?;
        let root = url.split_once("overview").ok_or("it printed no URL")?.0.to_owned();
        Ok(Some(Self { process, root, agent: ureq::Agent::config_builder().proxy(None).build().new_agent() }))
    }

    fn get(&self, page: &str) -> Outcome<Duration> {
        let (started, request) = (Instant::now(), self.agent.get(format!("{}{page}", self.root)));
        request.header("Authorization", format!("Bearer {TOKEN}")).call()?.body_mut().read_to_vec()?;
        Ok(started.elapsed())
    }
}

impl Drop for Web {
    fn drop(&mut self) {
        // It may have ended by itself.
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

fn owned(trial: &Trial) -> Outcome<Store> {
    Ok(unsynced().control_socket(true).open(trial.path())?)
}

/// The median time of the slowest page, with the trial's jobs spread over `queues`. Without any, of the overview.
pub fn slowest_page(trial: &Trial, queues: usize) -> Outcome {
    let store = owned(trial)?;
    for number in 0..queues {
        let queue = store.queue(&if number == 0 { "jobs".to_owned() } else { format!("queue {number}") })?;
        (0..trial.jobs / queues).try_for_each(|_| queue.push(&trial.payload).map(drop))?;
    }
    let (Some(web), mut slowest) = (Web::start(trial)?, 0.0_f64) else { return Ok(Figures::new()) };
    for page in &PAGES[..if queues == 0 { 1 } else { PAGES.len() }] {
        let mut times = (0..REQUESTS).map(|_| web.get(page)).collect::<Outcome<Vec<_>>>()?;
        slowest = slowest.max(percentile(&mut times, 0.5) / 1000.0);
    }
    Ok(figures([(PAGE, slowest)]))
}

/// Push, claim and ack, while the overview and the queue's page are open or while they are not.
pub fn work(trial: &Trial, is_watched: bool) -> Outcome {
    let mut queue = owned(trial)?.queue("jobs")?;
    let (Some(web), (done, ended)) = (Web::start(trial)?, mpsc::channel::<()>()) else {
        return Ok(Figures::new());
    };
    let watcher = std::thread::spawn(move || {
        loop {
            PAGES[..3]
                .iter()
                .step_by(2)
                .filter(|_| is_watched)
                .try_for_each(|page| web.get(page).map(drop))?;
            if ended.recv_timeout(UPDATE_INTERVAL) != Err(RecvTimeoutError::Timeout) {
                return Outcome::Ok(());
            }
        }
    });
    let push = |queue: &mut ours::Queue| Ok(queue.push(&trial.payload).map(drop)?);
    let rate = trial.rate(|| trial.cycle(&mut queue, ALL, push, |queue| ours::claim_and_ack(trial, queue)));
    drop(done);
    watcher.join().map_err(|_| "the watcher has panicked")?.and(rate)
}
