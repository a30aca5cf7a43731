//! `examples/service` loses no report, whichever of its processes is restarted.

use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::support::*;

const REPORTS: usize = 240;

fn start_web(state: &Path) -> (Process, String) {
    let mut web = Process::start(example("service").arg("web").arg(state).args(["--port", "0"]));
    let url = web.output_after("listening on ");
    (web, url)
}

fn json_of(answer: Result<ureq::http::Response<ureq::Body>, ureq::Error>) -> Option<Value> {
    serde_json::from_str(&answer.ok()?.into_body().read_to_string().ok()?).ok()
}

#[test]
fn either_process_can_be_restarted_under_load() -> Outcome {
    let (state, ids) = (tempfile::tempdir()?, Mailbox::new());
    let agent = ureq::Agent::config_builder().proxy(None).build().new_agent();
    let start_worker = || Process::start(example("service").arg("worker").arg(state.path()));
    let ((mut web, url), mut worker) = (start_web(state.path()), start_worker());
    let url = Arc::new(Mutex::new(url));
    for client in 0..4 {
        let (agent, url, ids) = (agent.clone(), url.clone(), ids.clone());
        spawn(move || {
            for order in 0..REPORTS / 4 {
                wait_until(|| {
                    let request =
                        agent.post(format!("{}/reports", url.lock())).content_type("application/json");
                    let answer = request
                        .header("Idempotency-Key", format!("{client}-{order}"))
                        .send(r#"{"primes_below":10000}"#);
                    json_of(answer).map(|answer| ids.post(answer["id"].clone())).is_some()
                });
            }
        });
    }

    let mut accepted = Vec::new();
    for restart in 0..8 {
        accepted.extend((0..REPORTS / 8).map(|_| ids.next()));
        if restart % 2 == 0 {
            // Held, so that no request goes to a port that is free for others.
            let mut url = url.lock();
            web.kill();
            (web, *url) = start_web(state.path());
        } else {
            worker.kill();
            worker = start_worker();
        }
    }
    for id in accepted {
        let status = || json_of(agent.get(format!("{}/reports/{id}", url.lock())).call()).unwrap();
        wait_until(|| status()["state"] == "completed");
        assert_eq!(status()["result"], json!({ "primes": 1229 }));
    }
    assert_eq!(sledq::Store::connect(&state)?.stats()?[0].totals.pushed, REPORTS as u64);
    web.interrupt();
    assert!(web.wait().success());
    Ok(())
}
