//! A relay to the server that cuts connections, before a request arrives or before its answer does.

use std::io::{Read, Write};
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::thread;

use parking_lot::{Condvar, Mutex};
use tempfile::TempDir;

use crate::server::Server;

pub struct Relay {
    dir: TempDir,
    faults: Arc<Faults>,
}

struct Faults {
    /// One in so many messages is the last. 0 for none.
    odds: AtomicU32,
    cuts: AtomicU32,
    /// What becomes of the next message that holds these bytes.
    trap: Mutex<Option<(&'static [u8], Trap)>>,
    is_frozen: Mutex<bool>,
    thawed: Condvar,
    random: Mutex<fastrand::Rng>,
}

pub enum Trap {
    /// It arrives. Its connection is then cut, after this has run.
    Cut(Box<dyn FnOnce() + Send>),
    /// The relay freezes before it.
    Freeze,
}

impl Relay {
    pub fn to(server: &Server, seed: u64) -> Self {
        let (dir, socket) = (TempDir::new().unwrap(), server.socket());
        let listener = UnixListener::bind(dir.path().join(".s.PGSQL.5432")).unwrap();
        let faults = Arc::new(Faults {
            odds: 0.into(),
            cuts: 0.into(),
            trap: None.into(),
            is_frozen: false.into(),
            thawed: Condvar::new(),
            random: fastrand::Rng::with_seed(seed).into(),
        });
        let shared = faults.clone();
        thread::spawn(move || {
            for client in listener.incoming().map_while(Result::ok) {
                let Ok(server) = UnixStream::connect(&socket) else { continue };
                for (from, to) in [(&client, &server), (&server, &client)] {
                    let (from, to, faults) =
                        (from.try_clone().unwrap(), to.try_clone().unwrap(), shared.clone());
                    thread::spawn(move || faults.pass_on(from, to));
                }
            }
        });
        Self { dir, faults }
    }

    pub fn url(&self) -> String {
        format!("postgres://sledq@/postgres?host={}", self.dir.path().display())
    }

    pub fn cut_one_in(&self, messages: u32) {
        self.faults.odds.store(messages, Relaxed);
    }

    /// Until that is dropped, all connections stay open and carry nothing, as with a frozen server or a dead network.
    pub fn freeze(&self) -> Frozen {
        *self.faults.is_frozen.lock() = true;
        Frozen(self.faults.clone())
    }

    /// Dropping the result ends any freeze.
    pub fn set_trap(&self, bait: &'static [u8], trap: Trap) -> Frozen {
        *self.faults.trap.lock() = Some((bait, trap));
        Frozen(self.faults.clone())
    }

    pub fn is_frozen(&self) -> bool {
        *self.faults.is_frozen.lock()
    }

    pub fn cuts(&self) -> u32 {
        self.faults.cuts.load(Relaxed)
    }
}

pub struct Frozen(Arc<Faults>);

impl Drop for Frozen {
    fn drop(&mut self) {
        *self.0.is_frozen.lock() = false;
        self.0.thawed.notify_all();
    }
}

impl Faults {
    fn pass_on(self: Arc<Self>, mut from: UnixStream, mut to: UnixStream) {
        let mut buffer = vec![0; 64 << 10];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            let sprung = self
                .trap
                .lock()
                .take_if(|(bait, _)| buffer[..length].windows(bait.len()).any(|part| part == *bait));
            match sprung {
                Some((_, Trap::Cut(then))) => {
                    *self.is_frozen.lock() = true;
                    _ = to.write_all(&buffer[..length]);
                    then();
                    _ = from.shutdown(Shutdown::Both);
                    drop(Frozen(self.clone()));
                    break;
                }
                Some((_, Trap::Freeze)) => *self.is_frozen.lock() = true,
                None => {}
            }
            self.thawed.wait_while(&mut self.is_frozen.lock(), |is_frozen| *is_frozen);
            let odds = self.odds.load(Relaxed);
            if odds > 0 && self.random.lock().u32(..odds) == 0 {
                self.cuts.fetch_add(1, Relaxed);
                break;
            } else if to.write_all(&buffer[..length]).is_err() {
                break;
            }
        }
        [from, to].iter().for_each(|stream| _ = stream.shutdown(Shutdown::Both));
    }
}
