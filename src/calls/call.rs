//! What makes a value a call.

use std::sync::Arc;

use parking_lot::MutexGuard;
use serde::Serialize;

use crate::engine::runtime::engine::Engine;
use crate::model::{
    Error, LeaseToken, Ledger, OwnedSettlement, PrivateSerde, QueueId, Result, SizeLimits, Topic, Wait,
};
#[cfg(feature = "postgres")]
use crate::postgres::Server;
use crate::waiting::Watches;

/// One whole operation on a store, with its arguments.
///
/// A backend in another process needs one round trip for it, and no caller holds a lock between two. It fails with
/// the same variant of [`Error`] on every backend.
pub(crate) trait Call: Listed + Serialize + Sized {
    type Reply: PrivateSerde;
    const EFFECT: Effect;
    /// Whether a task may try it on its own thread. It must then fail with `WouldBlock` where it would have to wait,
    /// as the engine's steps do and its reads do not.
    #[cfg_attr(not(feature = "async"), allow(dead_code))]
    const IS_QUICK: bool = false;

    /// All that a handle checks and the engine relies on. An owner checks it again, since a client may be faulty.
    fn check(&self, _limits: SizeLimits) -> Result<()> {
        Ok(())
    }

    /// What to wait for before making it again, if this is not yet the reply that its caller wants.
    fn awaits(&self, _reply: &Self::Reply) -> Option<Topic> {
        None
    }

    fn on_engine(&self, engine: &Engine, wait: Wait) -> Result<Self::Reply>;

    /// One try. The server holds nothing for a caller that waits.
    #[cfg(feature = "postgres")]
    fn on_server(&self, server: &Server, wait: Wait) -> Result<Self::Reply>;

    /// Makes it as the client of an owner or a server. A call that concerns the [`Ledger`] does more.
    fn in_session(&self, session: &impl Session, wait: Wait) -> Result<Self::Reply> {
        self.repeat(session, wait, |wait| session.ask(self, wait))
    }

    /// Repeats `attempt` for as long as its reply [awaits](Self::awaits) something and `wait` is not over.
    fn repeat(
        &self,
        session: &impl Session,
        wait: Wait,
        attempt: impl FnMut(Wait) -> Result<Self::Reply>,
    ) -> Result<Self::Reply> {
        session.watches().block_until(wait, |reply| self.awaits(reply), attempt)
    }
}

/// It stands in the list in `mod.rs`, so an owner can serve it.
pub(crate) trait Listed {
    /// What it is known by on the socket.
    const NAME: &'static str;
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Effect {
    /// If its reply is lost, nothing is in doubt.
    Reads,
    /// If a power cut undoes it, a job only runs again.
    Changes,
    /// It brings something that no retry would make again. By default it returns only once that is synced.
    Accepts,
}

/// One process's use of a store that is kept elsewhere, by an owner or a server.
pub(crate) trait Session {
    fn watches(&self) -> &Arc<Watches>;
    fn is_open(&self) -> bool;
    /// `None` in a forked child, where its lock may be taken for good.
    fn ledger<T>(&self, work: impl FnOnce(&mut Ledger) -> T) -> Option<T>;
    /// To hold while a signal is noted and told, so that the store gets them in the order of the ledger.
    fn lock_signals(&self) -> MutexGuard<'_, ()>;

    fn ask<C: Call>(&self, call: &C, wait: Wait) -> Result<C::Reply>;
    /// For a caller that can do without the reply, and so does not wait long for an owner or server.
    fn ask_briefly<C: Call>(&self, call: &C) -> Result<C::Reply>;
    /// Like [`ask`](Self::ask), for a call whose reply must reach the ledger before any new owner hears that.
    ///
    /// A new owner hears what `before` has noted from the ledger, so it gets `again` in place of `first`.
    fn exchange<C: Call>(
        &self,
        first_and_again: [&C; 2],
        wait: Wait,
        before: impl FnOnce(&mut Ledger),
        after: impl FnOnce(&mut Ledger, &C::Reply),
    ) -> Result<C::Reply>;
    /// Changes the ledger, and makes the call if `note` says so. If that fails, the ledger tells it later.
    fn tell<C: Call<Reply = ()>>(&self, call: &C, note: impl FnOnce(&mut Ledger) -> bool);

    fn ask_noting<C: Call>(
        &self,
        call: &C,
        wait: Wait,
        note: impl FnOnce(&mut Ledger, &C::Reply),
    ) -> Result<C::Reply> {
        self.exchange([call; 2], wait, |_| (), note)
    }

    fn has_stopped(&self, queue: QueueId) -> bool {
        self.ledger(|ledger| ledger.stopped.contains(&queue)) == Some(true)
    }

    // The rest is for a store whose owner may change.

    /// Whether it has given all these claims up, and need not wait for an owner to learn that they are lost.
    fn has_given_up(&self, _claims: impl Iterator<Item = LeaseToken>) -> bool {
        false
    }

    /// Whether the caller's timeout has ended, and no owner has been missed for longer than a call waits for one.
    fn is_between_owners(&self) -> bool {
        false
    }

    /// Goes on in the background with a settlement that has outlasted its caller's timeout, or fails with `error`.
    fn settle_later(&self, _claims: Vec<(LeaseToken, OwnedSettlement)>, error: Error) -> Result<()> {
        Err(error)
    }

    #[cfg(feature = "tracing")]
    fn has_engine_here(&self) -> bool {
        false
    }
}

/// For [`Call::check`].
pub(super) fn refuse_if(is_wrong: bool) -> Result<()> {
    let reason = "a client has made a call that makes no sense; use the same release in all processes";
    if is_wrong { Err(Error::invalid(reason)) } else { Ok(()) }
}
