//! The backend of a process that shares its store. It does all its waiting itself, so an owner holds
//! nothing for a blocked client but a note of what to wake it for.

use std::io::{BufRead, Write};
use std::path::Path;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Instant;

use crossbeam_channel::Receiver;
use parking_lot::{Mutex, MutexGuard};

use super::caller::{Caller, Effort};
use super::exchange::Exchange;
use super::route::Route;
use crate::calls::{Call, Effect, Session, Settle};
use crate::maintenance::migrate::Convert;
use crate::model::{
    Durability, Error, Event, LeaseToken, Ledger, OwnedSettlement, QueueOptions, Result, SizeLimits,
    StoreConfig, Wait,
};
use crate::waiting::{TimeLimit, Watches};

/// Clones share one session.
#[derive(Clone)]
pub(crate) struct Client {
    caller: Caller,
    pub watches: Arc<Watches>,
    /// Locked for the whole of a close, so that a second caller returns only when it is done.
    link_thread: Arc<Mutex<Option<JoinHandle<Result<()>>>>>,
    signalling: Arc<Mutex<()>>,
}

impl Client {
    pub fn open(path: &Path, config: &StoreConfig) -> Result<Self> {
        config.size_limits.check()?;
        let (notifications, absolute) = (crossbeam_channel::unbounded(), std::path::absolute(path));
        let route = Route::new(absolute.unwrap_or_else(|_| path.to_owned()), config, notifications.0.clone());
        let (keeper, kept) = (route.open()?, route.clone());
        let thread =
            std::thread::Builder::new().name("sledq-link".to_owned()).spawn(move || kept.keep(keeper));
        let link_thread =
            Arc::new(Mutex::new(Some(thread.map_err(|cause| Error::io("start a thread for", path, cause))?)));
        let watches = Watches::new(route.clock.clone(), route.clone(), notifications);
        Ok(Self { caller: Caller::new(route), watches, link_thread, signalling: Arc::default() })
    }

    #[inline(never)]
    pub fn call<C: Call>(&self, call: &C, wait: Wait) -> Result<C::Reply> {
        call.in_session(self, wait)
    }

    pub fn path(&self) -> &Path {
        &self.caller.route.path
    }

    pub fn set_durability(&mut self, durability: Durability) {
        self.caller.durability = durability;
    }

    pub fn size_limits(&self) -> SizeLimits {
        if self.caller.home.in_forked_child() {
            SizeLimits::default()
        } else {
            self.caller.route.state.lock().limits
        }
    }

    pub fn events(&self, capacity: usize) -> Receiver<Event> {
        if !self.is_open() {
            return crossbeam_channel::bounded(1).1;
        }
        let events = self.caller.route.state.lock().events.listen(capacity);
        self.caller.tell(|_| true, |owner| owner.send_events());
        events
    }

    pub fn close(&self) -> Result<()> {
        let mut link_thread = self.link_thread.lock();
        let Some(thread) = link_thread.take() else { return Ok(()) };
        self.caller.route.close();
        self.caller.hang_up();
        // A panic has been printed, and has dropped the store.
        let closed = thread.join().unwrap_or(Ok(()));
        self.watches.close();
        self.caller.route.leave();
        closed
    }

    pub fn export(&self, out: &mut dyn Write) -> Result<()> {
        self.caller.call(Effort::OneOwner, |owner| match owner {
            Exchange::Here(_, local) => local.export(out),
            Exchange::There(remote) => remote.export(out),
        })
    }

    pub fn import(&self, input: &mut dyn BufRead) -> Result<u64> {
        self.caller.call(Effort::OneOwner, |owner| match owner {
            Exchange::Here(_, local) => local.import(input),
            Exchange::There(remote) => remote.import(input),
        })
    }

    pub fn migrate(&self, name: &str, options: &QueueOptions, convert: Convert) -> Result<u64> {
        self.caller.call(Effort::OneOwner, |owner| match owner {
            Exchange::Here(_, local) => local.migrate(name, options, convert),
            Exchange::There(remote) => remote.migrate(name, options, convert),
        })
    }
}

impl Session for Client {
    fn watches(&self) -> &Arc<Watches> {
        &self.watches
    }

    fn is_open(&self) -> bool {
        !self.caller.home.in_forked_child() && self.caller.route.state.lock().end.is_none()
    }

    fn ledger<T>(&self, work: impl FnOnce(&mut Ledger) -> T) -> Option<T> {
        (!self.caller.home.in_forked_child()).then(|| work(&mut self.caller.route.state.lock().ledger))
    }

    fn lock_signals(&self) -> MutexGuard<'_, ()> {
        self.signalling.lock()
    }

    fn ask<C: Call>(&self, call: &C, wait: Wait) -> Result<C::Reply> {
        let reply = self.caller.call(Effort::Full, |owner| owner.call(call, wait));
        if C::EFFECT == Effect::Reads { reply.map_err(|error| error.in_doubt(false)) } else { reply }
    }

    fn ask_briefly<C: Call>(&self, call: &C) -> Result<C::Reply> {
        self.caller.call(Effort::Brief, |owner| owner.call(call, Wait::Never))
    }

    fn exchange<C: Call>(
        &self,
        [first, again]: [&C; 2],
        wait: Wait,
        before: impl FnOnce(&mut Ledger),
        after: impl FnOnce(&mut Ledger, &C::Reply),
    ) -> Result<C::Reply> {
        let call = |owner: Exchange, is_first| owner.call(if is_first { first } else { again }, wait);
        self.caller.call_noting(Effort::Full, before, call, Some(after))
    }

    fn tell<C: Call<Reply = ()>>(&self, call: &C, note: impl FnOnce(&mut Ledger) -> bool) {
        self.caller.tell(note, |owner| owner.call(call, Wait::Never));
    }

    fn has_given_up(&self, mut claims: impl Iterator<Item = LeaseToken>) -> bool {
        self.ledger(|ledger| claims.any(|claim| ledger.claims.contains_key(&claim))) == Some(false)
            && self.caller.route.state.lock().link.is_none()
            && self.is_open()
    }

    fn is_between_owners(&self) -> bool {
        let route = &self.caller.route;
        TimeLimit::end().is_some_and(|end| end <= Instant::now())
            && route.state.lock().silent_since.is_none_or(|since| since.elapsed() < route.owner_wait())
    }

    /// The ledger keeps the claims meanwhile, so that no owner gives their jobs to another.
    fn settle_later(&self, claims: Vec<(LeaseToken, OwnedSettlement)>, _: Error) -> Result<()> {
        let this = self.clone();
        let settle = move || {
            let call =
                Settle(claims.iter().map(|(token, settlement)| (*token, settlement.borrowed())).collect());
            let tokens = || claims.iter().map(|(token, _)| *token);
            let settled = loop {
                match this.ask(&call, Wait::Never) {
                    Err(Error::Unreachable { .. }) if !this.has_given_up(tokens()) => {}
                    settled => break settled,
                }
            };
            this.ledger(|ledger| ledger.remove_claims(tokens()));
            settled.err().inspect(|error| error.report("a job that was popped may come again"));
        };
        std::thread::Builder::new()
            .name("sledq-overdue".to_owned())
            .spawn(settle)
            .map(drop)
            .map_err(Error::no_thread)
    }

    #[cfg(feature = "tracing")]
    fn has_engine_here(&self) -> bool {
        !self.caller.home.in_forked_child() && !self.caller.route.has_owner_elsewhere()
    }
}
