//! Waiting for other threads, in ways that fail where they would hang.

use std::thread;
use std::time::Instant;

use crossbeam_channel::{Receiver, Sender};
use sledq::{Failure, PersistentQueue, Pool, Work};

use super::WATCHDOG;

#[track_caller]
pub fn wait_until(mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < WATCHDOG, "the condition never came true");
        thread::yield_now();
    }
}

/// A call on another thread.
pub struct Pending<T>(Receiver<T>);

impl<T> Pending<T> {
    #[track_caller]
    pub fn join(self) -> T {
        self.0.recv_timeout(WATCHDOG).expect("the call returns")
    }
}

pub fn spawn<T: Send + 'static>(call: impl FnOnce() -> T + Send + 'static) -> Pending<T> {
    let (sender, receiver) = crossbeam_channel::bounded(1);
    thread::spawn(move || drop(sender.send(call())));
    Pending(receiver)
}

/// Starts `call` on another thread, and returns once that is blocked on `queue`.
#[track_caller]
pub fn blocked<T: 'static, R: Send + 'static>(
    queue: &PersistentQueue<T>,
    call: impl FnOnce(PersistentQueue<T>) -> R + Send + 'static,
) -> Pending<R> {
    let (waiting, handle) = (queue.num_waiting(), queue.clone());
    let pending = spawn(move || call(handle));
    wait_until(|| queue.num_waiting() > waiting);
    pending
}

/// Runs the pool until its queues are finished.
#[track_caller]
pub fn finish(pool: Pool) {
    assert_eq!(spawn(move || pool.wait_until_finished()).join().unwrap().unfinished(), []);
}

/// Messages between a test and its handlers. Clones share them.
#[derive(Clone)]
pub struct Mailbox<T>(Sender<T>, Receiver<T>);

impl<T> Mailbox<T> {
    pub fn new() -> Self {
        let (sender, receiver) = crossbeam_channel::unbounded();
        Self(sender, receiver)
    }

    pub fn post(&self, message: T) {
        self.0.send(message).unwrap();
    }

    #[track_caller]
    pub fn next(&self) -> T {
        self.1.recv_timeout(WATCHDOG).expect("a message comes")
    }

    pub fn take_all(&self) -> Vec<T> {
        self.1.try_iter().collect()
    }
}

/// Holds handlers in the middle of their jobs until the test lets them go.
#[derive(Clone)]
pub struct Gate {
    arrivals: Mailbox<u32>,
    passes: Mailbox<()>,
}

impl Gate {
    pub fn new() -> Self {
        Self { arrivals: Mailbox::new(), passes: Mailbox::new() }
    }

    pub fn hold(&self, job: u32) {
        self.arrivals.post(job);
        self.passes.next();
    }

    /// A handler that is held, and then succeeds.
    pub fn handler(&self) -> impl Fn(u32, &mut Work) -> Result<(), Failure> + use<> {
        let gate = self.clone();
        move |job, _| {
            gate.hold(job);
            Ok(())
        }
    }

    /// Waits for a handler to arrive, and returns its job.
    #[track_caller]
    pub fn arrival(&self) -> u32 {
        self.arrivals.next()
    }

    pub fn let_through(&self, handlers: usize) {
        (0..handlers).for_each(|_| self.passes.post(()));
    }
}
