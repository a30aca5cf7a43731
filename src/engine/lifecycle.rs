//! Opening and closing.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::JoinHandle;

use parking_lot::Mutex;

use super::step::{Patience, Step, Txn};
use super::{Core, Engine, Guarded, Outcome, Signals};
use crate::clock::{Clock, Follower, Now};
use crate::storage::{self, Effort};
use crate::{Error, Result};

pub(crate) struct Config {
    pub storage: storage::Config,
    pub clock: Clock,
    pub max_payload_bytes: usize,
    pub max_commit_bytes: usize,
}

/// An open engine with its two threads.
pub(crate) struct Running {
    pub engine: Arc<Engine>,
    pub path: PathBuf,
    /// Locked for the whole of a close, so that a second caller returns only when it is done.
    threads: Mutex<Vec<JoinHandle<()>>>,
}

impl Running {
    pub fn open(path: &Path, config: Config) -> Result<Self> {
        let syncs_every_commit = config.storage.syncs_every_commit;
        let (storage, checkpointer, syncer) = storage::open(path, config.storage)?;
        let path = storage.disk().root().to_owned();
        let mut core = Core {
            storage,
            queues: Default::default(),
            names: Default::default(),
            touched: Vec::new(),
            bulletin: Default::default(),
            agenda: Default::default(),
            rosters: Default::default(),
            next_roster: 0,
            endings: Vec::new(),
            stalled: None,
            importing: false,
            unsynced_since: None,
        };
        Txn { core: &mut core, now: &Now::new(&config.clock), may_sleep: false }.load_queues()?;

        let engine = Arc::new(Engine {
            guarded: Mutex::new(Guarded { core: Some(core), halted: None }),
            traffic: Default::default(),
            checkpointer: Mutex::new(Some(checkpointer)),
            syncer,
            signals: Signals::default(),
            clock: config.clock,
            syncs_every_commit,
            max_payload_bytes: config.max_payload_bytes,
            max_commit_bytes: config.max_commit_bytes,
        });
        let running = Self { engine, path, threads: Mutex::default() };
        running
            .start()
            .inspect_err(|error| drop(running.engine.halt(&mut running.engine.lock(), error.clone())))
            .inspect_err(|_| drop(running.close()))?;
        Ok(running)
    }

    fn start(&self) -> Result<()> {
        let engine = &self.engine;
        self.spawn("sledq-checkpoint", Engine::keep_checkpointing)?;
        let queues: Vec<_> = engine.lock().live()?.queues.keys().copied().collect();
        for id in queues {
            engine.run(Patience::None, |txn| {
                let done = txn.edit(id)?.settle_running(&Outcome::Lost { crashed: true })?;
                engine.plan_chores(txn.core, id);
                Ok(Step::until(done))
            })?;
        }
        if let Clock::Manual(clock) = &engine.clock {
            clock.follow(Arc::downgrade(engine) as std::sync::Weak<dyn Follower>);
        }
        self.spawn("sledq-timekeeper", Engine::keep_time)
    }

    fn spawn(&self, name: &str, body: fn(&Engine)) -> Result<()> {
        let (engine, path) = (self.engine.clone(), self.path.clone());
        let thread = std::thread::Builder::new().name(name.to_owned()).spawn(move || {
            // Writers wait for these threads, so a bug in one must not pass in silence.
            if catch_unwind(AssertUnwindSafe(|| body(&engine))).is_err() {
                engine.halt(
                    &mut engine.lock(),
                    Error::io("maintain", &path, std::io::Error::other("a background thread panicked")),
                );
            }
        });
        self.threads.lock().push(thread.map_err(|cause| Error::io("start a thread for", &self.path, cause))?);
        Ok(())
    }

    /// Syncs and lets go of the store. A second call does nothing.
    pub fn close(&self) -> Result<()> {
        let engine = &self.engine;
        let mut threads = self.threads.lock();
        {
            let mut guard = engine.lock();
            if guard.core.is_none() {
                return Ok(());
            }
            // A failure halts the store, and is returned below.
            if let Err(error) = engine.release_all_claims(&mut guard) {
                engine.halt(&mut guard, error);
            }
            engine.halt(&mut guard, Error::StoreClosed);
        }
        // They catch their own panics.
        threads.drain(..).for_each(|thread| drop(thread.join()));

        if engine
            .lock()
            .sound()
            .is_ok_and(|core| core.stalled.is_none() && core.storage.wants_checkpoint_before_closing())
        {
            // On a full disk the journal stays, and holds everything. Other errors halt.
            let _ = engine.checkpoint(Effort::Normal);
        }
        let mut checkpointer = engine.checkpointer.lock();
        let mut guard = engine.lock();
        let outcome = guard.sound().and_then(|core| core.storage.close());
        guard.core = None;
        *checkpointer = None;
        outcome
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Err(error) = self.close() {
            error.report("closing the store");
        }
    }
}

impl Guarded {
    /// Like `live`, but also while the store is closing.
    pub fn sound(&mut self) -> Result<&mut Core> {
        match (&self.halted, &mut self.core) {
            (None | Some(Error::StoreClosed), Some(core)) => Ok(core),
            (halted, _) => Err(halted.clone().unwrap_or(Error::StoreClosed)),
        }
    }
}

impl Engine {
    /// A close is no crash, so it costs the running jobs no attempt.
    fn release_all_claims(&self, guard: &mut Guarded) -> Result<()> {
        let queues: Vec<_> = guard.live()?.queues.keys().copied().collect();
        for id in queues {
            loop {
                let now = Now::new(&self.clock);
                let released = Txn { core: guard.live()?, now: &now, may_sleep: false }
                    .edit(id)?
                    .settle_running(&Outcome::Release);
                if self.conclude(guard, released)? {
                    break;
                }
            }
        }
        Ok(())
    }

    /// Whether the store is neither halted nor closed.
    pub fn is_live(&self) -> bool {
        self.lock().live().is_ok()
    }

    pub fn wall_time(&self) -> crate::time::Timestamp {
        self.clock.wall()
    }

    pub fn tick(&self) -> crate::time::Tick {
        self.clock.tick()
    }
}
