//! A web site on the loopback address.

use std::io::Cursor;
use std::sync::Arc;
use std::thread;

use parking_lot::Mutex;
use tiny_http::{Header, Request, Response, Server};

pub type Reply = Response<Cursor<Vec<u8>>>;

pub struct Site {
    server: Arc<Server>,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Site {
    /// `answer` gets the path and how often it was asked for, from 1. `None` leaves the client waiting.
    pub fn serve(answer: impl Fn(&str, usize) -> Option<Reply> + Send + 'static) -> Self {
        Self::serve_requests(move |request, visit| answer(request.url(), visit))
    }

    pub fn serve_requests(answer: impl Fn(&Request, usize) -> Option<Reply> + Send + 'static) -> Self {
        let site = Self { server: Arc::new(Server::http("127.0.0.1:0").unwrap()), requests: Arc::default() };
        let (server, requests) = (site.server.clone(), site.requests.clone());
        thread::spawn(move || {
            let mut unanswered = Vec::new();
            for request in server.incoming_requests() {
                requests.lock().push(request.url().to_owned());
                let visit = requests.lock().iter().filter(|path| *path == request.url()).count();
                match answer(&request, visit) {
                    // The client may have been killed, or have read enough.
                    Some(reply) => drop(request.respond(reply)),
                    None => unanswered.push(request),
                }
            }
        });
        site
    }

    pub fn host(&self) -> String {
        self.server.server_addr().to_string()
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.host())
    }

    /// The paths asked for so far, in order.
    pub fn requests(&self) -> Vec<String> {
        self.requests.lock().clone()
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        self.server.unblock();
    }
}

pub fn reply(status: u16, headers: &[(&str, &str)], body: impl Into<Vec<u8>>) -> Option<Reply> {
    let mut reply = Response::from_data(body).with_status_code(status);
    headers.iter().for_each(|&(name, value)| reply.add_header(Header::from_bytes(name, value).unwrap()));
    Some(reply)
}

pub fn status(status: u16) -> Option<Reply> {
    reply(status, &[], "")
}

pub fn html(body: &str) -> Option<Reply> {
    reply(200, &[("Content-Type", "text/html; charset=utf-8")], body)
}

pub fn links_to(targets: &[impl AsRef<str>]) -> Option<Reply> {
    html(&targets.iter().map(|target| format!("<a href='{}'>link</a>", target.as_ref())).collect::<String>())
}
