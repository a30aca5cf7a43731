//! beanstalkd and Redis, each started here on the loopback address with its log on, and driven
//! by one client that waits for each answer.

use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use crate::trial::{ALL, Figures, Outcome, Trial};

trait Stream: Read + Write {}
impl<S: Read + Write> Stream for S {}

struct Server {
    process: Child,
    connection: Option<BufReader<Box<dyn Stream>>>,
}

impl Server {
    /// The port is the last argument.
    fn on_a_port(command: &mut Command) -> Outcome<Option<Self>> {
        let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
        let connect =
            || TcpStream::connect(address).and_then(|stream| stream.set_nodelay(true).map(|()| stream));
        Self::start(command.arg(address.port().to_string()), connect)
    }

    /// `None` if the program is not installed.
    fn start<S: Stream + 'static>(
        command: &mut Command,
        connect: impl Fn() -> std::io::Result<S>,
    ) -> Outcome<Option<Self>> {
        let process = match command.stdout(Stdio::null()).spawn() {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            spawned => spawned?,
        };
        let (mut server, deadline) =
            (Self { process, connection: None }, Instant::now() + Duration::from_secs(10));
        let stream = loop {
            match connect() {
                Err(_) if Instant::now() < deadline => std::thread::sleep(Duration::from_millis(10)),
                connected => break connected?,
            }
        };
        server.connection = Some(BufReader::new(Box::new(stream)));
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
    let started = Server::on_a_port(Command::new("beanstalkd").arg("-b").arg(&trial.dir).args([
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

fn redis_server(trial: &Trial) -> Command {
    let mut command = Command::new("redis-server");
    command.arg("--dir").arg(&trial.dir).args([
        "--appendonly",
        "yes",
        "--appendfsync",
        "everysec",
        "--save",
        "",
    ]);
    command
}

pub fn redis(trial: &Trial) -> Outcome {
    drive_redis(trial, Server::on_a_port(redis_server(trial).args(["--bind", "127.0.0.1", "--port"]))?)
}

#[cfg(unix)]
pub fn redis_on_its_socket(trial: &Trial) -> Outcome {
    let connect = || std::os::unix::net::UnixStream::connect(trial.path());
    drive_redis(
        trial,
        Server::start(redis_server(trial).args(["--port", "0", "--unixsocket"]).arg(trial.path()), connect)?,
    )
}

fn drive_redis(trial: &Trial, started: Option<Server>) -> Outcome {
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
