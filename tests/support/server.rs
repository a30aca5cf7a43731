//! A private PostgreSQL server, from the installed binaries. The other suites and the benchmark use it too.
#![allow(dead_code, reason = "each of them uses a part")]

use std::io::Write;
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

const NOBODY: u32 = 65534;
/// Runs a server until its standard input says so or is closed, so that it cannot outlive the test.
const KEEPER: &str = r#"dir=$1 signal=$2; shift 2; "$@" & read -r word; kill -"$signal" $!; wait; [ "$word" = keep ] || rm -rf "$dir""#;
/// The tests crash the server, never the machine.
pub const FOR_TESTS: [&str; 2] = ["fsync=off", "max_connections=400"];

pub struct Server {
    dir: PathBuf,
    pub port: u16,
    settings: Vec<String>,
    running: Option<Keeper>,
}

/// A process that is stopped when this is dropped.
pub struct Keeper(Child);

impl Server {
    /// It listens on a Unix socket in its directory, where it asks for no password, and on the loopback address.
    pub fn new(settings: &[&str]) -> Self {
        let dir = tempfile::Builder::new().prefix("sledq-pg-").tempdir().unwrap().keep();
        let mut server = Self {
            dir,
            port: free_port(),
            settings: settings.iter().map(|setting| setting.to_string()).collect(),
            running: None,
        };
        server.give(&server.dir);
        let made = server
            .command(program("initdb"))
            .args(["--no-sync", "-U", "sledq", "-E", "UTF8", "--locale=C"])
            .args(["--auth-local=trust", "--auth-host=scram-sha-256", "data"])
            .output()
            .unwrap();
        assert!(made.status.success(), "{}", String::from_utf8_lossy(&made.stderr));
        server.start();
        server
    }

    /// One for all the tests of this process that leave it running.
    pub fn shared() -> &'static Self {
        static SHARED: OnceLock<Server> = OnceLock::new();
        SHARED.get_or_init(|| Self::new(&FOR_TESTS))
    }

    /// Of a store that nobody has used.
    pub fn new_url(&self) -> String {
        static MADE: AtomicU32 = AtomicU32::new(0);
        format!("{}&schema=store_{}", self.url(), MADE.fetch_add(1, Relaxed))
    }

    pub fn url(&self) -> String {
        format!("postgres://sledq@/postgres?host={}&port={}", self.dir.display(), self.port)
    }

    /// Starts PgBouncer for transaction pooling, with `more` in its settings. Gives its URL.
    pub fn pooler(&self, more: &str) -> (Keeper, String) {
        let (port, users) = (free_port(), self.write("users", "\"sledq\" \"\"\n"));
        let settings = format!(
            "[databases]\n* = host={} port={}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n\
            auth_type = trust\nauth_file = {}\npool_mode = transaction\ndefault_pool_size = 3\nserver_round_robin = 1\n{more}\n",
            self.dir.display(),
            self.port,
            users.display()
        );
        let file = self.write(&format!("pgbouncer-{port}.ini"), &settings);
        let (keeper, url) = (
            self.keep(Command::new(program("pgbouncer")).arg(file), "KILL"),
            format!("postgres://sledq@127.0.0.1:{port}"),
        );
        self.await_answer(&format!("{url}/postgres"));
        (keeper, url)
    }

    pub fn socket(&self) -> PathBuf {
        self.dir.join(format!(".s.PGSQL.{}", self.port))
    }

    pub fn client(&self) -> postgres::Client {
        postgres::Client::connect(&self.url(), postgres::NoTls).unwrap()
    }

    pub fn start(&mut self) {
        let mut command = Command::new(program("postgres"));
        command.args(["-D", "data", "-h", "127.0.0.1", "-p", &self.port.to_string(), "-k"]).arg(&self.dir);
        command.args(self.settings.iter().flat_map(|setting| ["-c", setting]));
        self.running = Some(self.keep(&command, "QUIT"));
        self.await_answer(&self.url());
    }

    /// With no checkpoint, as in a crash.
    pub fn crash(&mut self) {
        self.running = None;
    }

    pub fn restart_with(&mut self, settings: &[&str]) {
        self.crash();
        self.settings.extend(settings.iter().map(|setting| setting.to_string()));
        self.start();
    }

    /// Writes a file that only the server's user can read.
    pub fn write(&self, name: &str, text: &str) -> PathBuf {
        let path = self.dir.join(name);
        let mut file = std::os::unix::fs::OpenOptionsExt::mode(
            std::fs::File::options().create(true).append(true),
            0o600,
        )
        .open(&path)
        .unwrap();
        file.write_all(text.as_bytes()).unwrap();
        self.give(&path);
        path
    }

    /// Runs a program as the server's user and in its directory. `signal` ends it at once.
    pub fn keep(&self, program: &Command, signal: &str) -> Keeper {
        let log = std::fs::File::options().create(true).append(true).open(self.dir.join("log")).unwrap();
        let mut command = self.command("sh");
        command
            .args(["-c", KEEPER, "sh"])
            .arg(&self.dir)
            .arg(signal)
            .arg(program.get_program())
            .args(program.get_args());
        Keeper(command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(log).spawn().unwrap())
    }

    pub fn await_answer(&self, url: &str) {
        let started = Instant::now();
        // On a thread of its own, since the caller may be inside a runtime.
        let answers = || {
            std::thread::scope(|scope| {
                scope.spawn(|| postgres::Client::connect(url, postgres::NoTls).is_ok()).join().unwrap()
            })
        };
        while !answers() {
            assert!(
                started.elapsed() < Duration::from_secs(60),
                "{}",
                std::fs::read_to_string(self.dir.join("log")).unwrap()
            );
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    /// PostgreSQL does not run as root.
    fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        if is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command.current_dir(&self.dir);
        command
    }

    fn give(&self, path: &Path) {
        if is_root() {
            chown(path, Some(NOBODY), Some(NOBODY)).unwrap();
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.crash();
        std::fs::remove_dir_all(&self.dir).unwrap();
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        self.0.stdin.take().unwrap().write_all(b"keep\n").unwrap();
        self.0.wait().unwrap();
    }
}

fn is_root() -> bool {
    tempfile::tempfile().unwrap().metadata().unwrap().uid() == 0
}

pub fn free_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// Debian keeps them off the path.
pub fn program(name: &str) -> PathBuf {
    let debian = std::fs::read_dir("/usr/lib/postgresql")
        .into_iter()
        .flatten()
        .map(|version| version.unwrap().path().join("bin"));
    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut places =
        std::env::split_paths(&path).chain(debian).chain(["/usr/sbin".into()]).map(|dir| dir.join(name));
    places
        .find(|program| program.exists())
        .unwrap_or_else(|| panic!("{name} is not installed; see docs/internals/testing.md"))
}
