//! The backend whose engine runs in this process.

use std::io::{BufRead, Write};
use std::path::Path;
use std::sync::Arc;

use crossbeam_channel::{Receiver, Sender};

use crate::calls::{Call, Effect};
use crate::engine::jobs::watch;
use crate::engine::lifecycle::OpenEngine;
use crate::engine::runtime::engine::Engine;
use crate::maintenance::migrate::Convert;
use crate::maintenance::{export, import, migrate};
use crate::model::{
    Caller, Durability, Event, Notification, Probed, QueueOptions, Result, SessionId, SizeLimits,
    StoreConfig, Topic, Wait,
};
use crate::waiting::{Probe, Watches};

/// Clones share one store.
#[derive(Clone)]
pub(crate) struct Local {
    engine: Engine,
    open: Arc<OpenEngine>,
    pub watches: Arc<Watches>,
}

impl Local {
    pub fn open(
        path: &Path,
        config: &StoreConfig,
        living_sessions: impl FnOnce() -> Result<Vec<SessionId>>,
    ) -> Result<Self> {
        let open = Arc::new(OpenEngine::open(path, config, living_sessions)?);
        let engine = Engine::clone(&open);
        let watches =
            Watches::new(engine.clock.clone(), Arc::new(engine.clone()), crossbeam_channel::unbounded());
        Ok(Self { engine, open, watches })
    }

    #[inline(always)]
    pub fn call<C: Call>(&self, call: &C, wait: Wait) -> Result<C::Reply> {
        match C::EFFECT {
            Effect::Accepts => self.engine.accept(|engine| call.on_engine(engine, wait)),
            Effect::Reads | Effect::Changes => call.on_engine(&self.engine, wait),
        }
    }

    #[inline(always)]
    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    #[cfg(any(unix, feature = "async"))]
    pub fn acting_for(&self, caller: Caller) -> Self {
        let mut local = self.clone();
        local.engine.caller = caller;
        local
    }

    /// For one call of a session. An owner that has chosen `PowerLoss` has chosen it for all.
    #[cfg(unix)]
    pub fn for_request(&self, request: Option<crate::model::RequestId>, durability: Durability) -> Self {
        let is_imposed = self.open.caller.durability == Durability::PowerLoss;
        let durability = if is_imposed { Durability::PowerLoss } else { durability };
        self.acting_for(Caller { request, durability, ..self.engine.caller })
    }

    pub fn set_durability(&mut self, durability: Durability) {
        self.engine.caller = Caller { durability, ..self.engine.caller };
    }

    pub fn path(&self) -> &Path {
        self.engine.database.path()
    }

    #[inline(always)]
    pub fn size_limits(&self) -> SizeLimits {
        self.engine.size_limits
    }

    pub fn events(&self, capacity: usize) -> Receiver<Event> {
        let events = self.engine.in_memory(|_, state| state.events.listen(capacity));
        events.unwrap_or_else(|| crossbeam_channel::bounded(1).1)
    }

    pub fn close(&self) -> Result<()> {
        let closed = self.open.close();
        self.watches.close();
        closed
    }

    pub fn export(&self, out: &mut dyn Write) -> Result<()> {
        export::export(&self.engine, out)
    }

    pub fn import(&self, input: &mut dyn BufRead) -> Result<u64> {
        self.engine.accept(|engine| import::import(engine, input))
    }

    pub fn migrate(&self, name: &str, options: &QueueOptions, convert: Convert) -> Result<u64> {
        self.engine.accept(|engine| migrate::migrate(engine, name, options, convert))
    }
}

impl Probe for Engine {
    /// After an error it holds, so that each waiter meets the error in its own call.
    fn probe(&self, topic: Topic, subscriptions: &Sender<Notification>) -> Probed {
        watch::probe(self, topic, Some(subscriptions)).unwrap_or(Probed::Holds)
    }

    fn forget(&self, topic: Topic) {
        watch::forget(self, topic);
    }
}
