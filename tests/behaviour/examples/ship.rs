//! `examples/ship` delivers what it has stored in order, through a bad server and kills.

use std::io::Write;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use parking_lot::Mutex;
use sledq::Store;
use tempfile::{TempDir, tempdir};
use tiny_http::{Response, Server};

use crate::support::*;

/// It refuses each third request, with a redirect or an error, and all of them while it is down.
struct Endpoint {
    server: Arc<Server>,
    is_down: Arc<AtomicBool>,
    batches: Arc<Mutex<Vec<Vec<Vec<u8>>>>>,
}

impl Endpoint {
    fn start() -> Self {
        let endpoint = Self {
            server: Arc::new(Server::http("127.0.0.1:0").unwrap()),
            is_down: Arc::default(),
            batches: Arc::default(),
        };
        let (server, is_down, batches) =
            (endpoint.server.clone(), endpoint.is_down.clone(), endpoint.batches.clone());
        std::thread::spawn(move || {
            for (index, mut request) in server.incoming_requests().enumerate() {
                let (mut body, length) = (Vec::new(), request.body_length());
                let is_whole = request.as_reader().read_to_end(&mut body).ok() == length;
                let status = if index % 6 == 0 {
                    302
                } else if index % 3 == 0 || is_down.load(SeqCst) {
                    503
                } else {
                    200
                };
                if status == 200 && is_whole {
                    batches.lock().push(body.split_inclusive(|&byte| byte == b'\n').map(Vec::from).collect());
                }
                let moved = tiny_http::Header::from_bytes("Location", "/").unwrap();
                // The client may have been killed.
                drop(request.respond(Response::empty(status).with_header(moved)));
            }
        });
        endpoint
    }

    fn ship(&self, dir: &TempDir) -> Command {
        let mut command = example("ship");
        command.arg(dir.path()).arg(format!("http://{}/", self.server.server_addr())).stdin(Stdio::piped());
        command
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        self.server.unblock();
    }
}

#[test]
fn it_posts_lines_as_they_are() -> Outcome {
    let (endpoint, dir) = (Endpoint::start(), tempdir()?);
    let mut child = endpoint.ship(&dir).stderr(Stdio::piped()).spawn()?;
    child.stdin.take().unwrap().write_all(b"one\r\n\n\xff\nlast")?;
    assert_eq!(spawn(|| child.wait_with_output()).join()?.stderr, b"ship: 4 sent, 0 dropped, 0 expired\n");
    assert_eq!(endpoint.batches.lock().concat().concat(), b"one\r\n\n\xff\nlast\n");
    run(example("ship").arg(dir.path()).arg("https://localhost/")).assert_refused("begins with http://");
    Ok(())
}

#[test]
fn every_stored_line_arrives_in_order_and_only_a_batch_in_flight_at_a_kill_twice() -> Outcome {
    const KILLS: usize = 20;
    const LINES_A_RUN: usize = 1500;
    let (endpoint, dir) = (Endpoint::start(), tempdir()?);
    for kill in 0..KILLS {
        endpoint.is_down.store((8..12).contains(&kill), SeqCst);
        let (mut child, before) = (endpoint.ship(&dir).spawn()?, endpoint.batches.lock().len());
        // It is more than a pipe holds, so the write ends only once some of it is stored.
        let lines =
            String::from_iter((0..LINES_A_RUN).map(|line| format!("{:0100}\n", kill * LINES_A_RUN + line)));
        child.stdin.as_mut().unwrap().write_all(lines.as_bytes())?;
        wait_until(|| {
            kill % 2 == 1 || endpoint.is_down.load(SeqCst) || endpoint.batches.lock().len() > before
        });
        child.kill()?;
        child.wait()?;
    }
    run(&mut endpoint.ship(&dir)).lines();

    let (mut arrived, mut repeats) = (Vec::<Vec<u8>>::new(), 0);
    for batch in endpoint.batches.lock().iter() {
        assert!(batch.is_sorted());
        let (old, new) = batch.split_at(batch.partition_point(|line| arrived.last() >= Some(line)));
        assert!(old.iter().all(|line| arrived.binary_search(line).is_ok()), "a line is out of order");
        repeats += old.len();
        arrived.extend_from_slice(new);
    }
    assert!(repeats <= KILLS * 500, "{repeats}");
    let totals = Store::open(dir.path())?.stats()?[0].totals;
    assert_eq!((totals.pushed, totals.completed), (arrived.len() as u64, arrived.len() as u64));
    Ok(())
}
