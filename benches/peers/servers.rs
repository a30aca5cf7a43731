//! beanstalkd and Redis, each started here on the loopback address with its log on, and driven
//! by one client that waits for each answer.

use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use crate::trial::{ALL, Figures, Outcome, Trial};

struct Server {
    process: Child,
    connection: Option<BufReader<TcpStream>>,
}

impl Server {
    /// `None` if the program is not installed. The port is the last argument.
    fn start(command: &mut Command) -> Outcome<Option<Self>> {
        let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
        let process = match command.arg(address.port().to_string()).stdout(Stdio::null()).spawn() {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            spawned => spawned?,
        };
        let (mut server, deadline) =
            (Self { process, connection: None }, Instant::now() + Duration::from_secs(10));
        let stream = loop {
            match TcpStream::connect(address) {
                Err(_) if Instant::now() < deadline => std::thread::sleep(Duration::from_millis(10)),
                connected => break connected?,
            }
        };
        stream.set_nodelay(true)?;
        server.connection = Some(BufReader::new(stream));
        Ok(Some(server))
    }

    /// Sends a request, and returns the rest of the answer's first line after `expected`.
    fn ask(&mut self, request: &str, expected: &str) -> Outcome<String> {
        let connection = self.connection.as_mut().ok_or("not connected")?;
        connection.get_mut().write_all(request.as_bytes())?;
        let mut line = String::new();
        connection.read_line(&mut line)?;
        Ok(line.strip_prefix(expected).ok_or_else(|| format!("the server said {line:?}"))?.trim().to_owned())
    }

    fn read_payload(&mut self, trial: &Trial) -> Outcome<()> {
        let mut body = vec![0; trial.payload.len() + 2];
        self.connection.as_mut().ok_or("not connected")?.read_exact(&mut body)?;
        trial.check(body.strip_suffix(b"\r\n"))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

pub fn beanstalkd(trial: &Trial) -> Outcome {
    // It syncs its log once a second, as sledq does.
    let started = Server::start(Command::new("beanstalkd").arg("-b").arg(&trial.dir).args([
        "-f",
        "1000",
        "-l",
        "127.0.0.1",
        "-p",
    ]))?;
    let Some(mut server) = started else { return Ok(Figures::new()) };
    let put = format!("put 0 0 300 {}\r\n{}\r\n", trial.payload.len(), trial.payload);
    let take = |server: &mut Server| {
        let reserved = server.ask("reserve\r\n", "RESERVED")?;
        server.read_payload(trial)?;
        server
            .ask(&format!("delete {}\r\n", reserved.split(' ').next().unwrap_or_default()), "DELETED")
            .map(drop)
    };
    trial.rate(|| trial.cycle(&mut server, ALL, |server| server.ask(&put, "INSERTED").map(drop), take))
}

pub fn redis(trial: &Trial) -> Outcome {
    let options =
        ["--appendonly", "yes", "--appendfsync", "everysec", "--save", "", "--bind", "127.0.0.1", "--port"];
    let started = Server::start(Command::new("redis-server").arg("--dir").arg(&trial.dir).args(options))?;
    let Some(mut server) = started else { return Ok(Figures::new()) };
    let command = |words: &[&str]| {
        words
            .iter()
            .fold(format!("*{}\r\n", words.len()), |all, word| format!("{all}${}\r\n{word}\r\n", word.len()))
    };
    let push = command(&["LPUSH", "ready", &trial.payload]);
    let claim = command(&["LMOVE", "ready", "running", "RIGHT", "LEFT"]);
    let ack = command(&["LREM", "running", "1", &trial.payload]);
    let take = |server: &mut Server| {
        server.ask(&claim, "$")?;
        server.read_payload(trial)?;
        server.ask(&ack, ":1").map(drop)
    };
    trial.rate(|| trial.cycle(&mut server, ALL, |server| server.ask(&push, ":").map(drop), take))
}
