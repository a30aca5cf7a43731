//! Making a call until some owner has answered it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::calls::{Calls, LinkNo};
use super::capacity::MAX_CALLS;
use super::connection::Connection;
use super::ledger::Ledger;
use super::link::{FarEnd, Link, Remote};
use super::route::Route;
use super::view::View;
use crate::model::{Durability, Error, HomeProcess, RequestId, Result};

/// Bounds how often one call follows the store to a new owner, since the call may be what ends them.
const MAX_TRIES: usize = 100;
/// How long a call that cannot fail waits for an owner, before it makes do with what is known.
const SHORT_WAIT: Duration = Duration::from_secs(1);
/// The pause after an owner had no connection to spare.
const CROWDED_PAUSE: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effort {
    /// It is sent again to each new owner, under one id.
    Full,
    /// It has read or written a part of a stream, and cannot start over.
    OneOwner,
    /// Its caller can do without an answer.
    Brief,
}

#[derive(Clone)]
pub struct Caller {
    pub route: Arc<Route>,
    pub home: HomeProcess,
    pub durability: Durability,
    free_slots: Arc<Mutex<Vec<Slot>>>,
    slot_freed: Arc<Condvar>,
}

struct Slot {
    last: RequestId,
    connection: Option<(LinkNo, Box<Connection>)>,
}

/// Goes back when it is dropped, also by a panic.
struct LentSlot<'a>(&'a Caller, Slot);

impl Drop for LentSlot<'_> {
    fn drop(&mut self) {
        self.0.free_slots.lock().push(Slot { last: self.1.last, connection: self.1.connection.take() });
        self.0.slot_freed.notify_one();
    }
}

impl Caller {
    pub fn new(route: Arc<Route>) -> Self {
        let slots =
            (0..MAX_CALLS).rev().map(|slot| Slot { last: RequestId { slot, number: 0 }, connection: None });
        Self {
            durability: route.config.storage.durability,
            route,
            home: HomeProcess::current(),
            free_slots: Arc::new(Mutex::new(slots.collect())),
            slot_freed: Arc::default(),
        }
    }

    pub fn call<T>(&self, effort: Effort, mut call: impl FnMut(&mut dyn Calls) -> Result<T>) -> Result<T> {
        self.call_noting(effort, |_| (), |calls, _| call(calls), None::<fn(&mut Ledger, &T)>)
    }

    /// Like [`call`](Self::call), for one that changes the ledger.
    ///
    /// `before` runs while there is a link, so the next owner hears of its change, and `call` is told
    /// whether it is on that link. An answer that `after` could not note in time is thrown away: the next
    /// owner frees the jobs that the ledger lacks.
    pub fn call_noting<T>(
        &self,
        effort: Effort,
        before: impl FnOnce(&mut Ledger),
        mut call: impl FnMut(&mut dyn Calls, bool) -> Result<T>,
        after: Option<impl FnOnce(&mut Ledger, &T)>,
    ) -> Result<T> {
        if self.home.is_left() {
            return Err(Error::Forked);
        }
        let (route, mut before, mut slot, mut session) = (&*self.route, Some(before), None, None);
        for _ in 0..MAX_TRIES {
            let mut state = route.state.lock();
            let Some(link) = route.wait_for_link(&mut state, self.patience(effort))? else { break };
            // What an earlier try did can be found only under its session.
            if *session.get_or_insert(link.session) != link.session {
                return Err(self.cut_short());
            }
            let is_first = before.take().map(|before| before(&mut state.ledger)).is_some();
            drop(state);

            match self.try_once(&link, &mut slot, effort, |calls| call(calls, is_first)) {
                Err(Error::StoreClosed) => route.drop_link(&link),
                Ok(answer) if after.is_some() => {
                    let mut state = route.state.lock();
                    if state.link.as_ref().is_some_and(|current| Arc::ptr_eq(current, &link)) {
                        after.into_iter().for_each(|after| after(&mut state.ledger, &answer));
                        return Ok(answer);
                    }
                }
                answer => return answer,
            }
            if effort == Effort::OneOwner {
                return Err(route.state.lock().end.clone().unwrap_or_else(|| self.cut_short()));
            }
        }
        Err(if effort == Effort::Brief { self.cut_short() } else { route.give_up(&mut route.state.lock()) })
    }

    fn patience(&self, effort: Effort) -> Duration {
        if effort == Effort::Brief { SHORT_WAIT } else { self.route.owner_wait() }
    }

    fn try_once<'a, T>(
        &'a self,
        link: &Link,
        slot: &mut Option<LentSlot<'a>>,
        effort: Effort,
        call: impl FnOnce(&mut dyn Calls) -> Result<T>,
    ) -> Result<T> {
        if let FarEnd::Here(_, attachment) = &link.end {
            // A stream goes at its caller's pace and takes no job, so a close need not wait for it.
            let _turn = Some(attachment.enter()?).filter(|_| effort != Effort::OneOwner);
            // It needs an id only if it was sent to another process before.
            return call(&mut View::new(attachment, slot.as_ref().map(|slot| slot.1.last), self.durability));
        }
        let slot = &mut slot.get_or_insert_with(|| self.borrow_slot()).1;
        let mut connection = match slot.connection.take() {
            Some((number, connection)) if number == link.number => connection,
            _ => Box::new(self.connect(link, self.patience(effort))?),
        };
        let mut remote = Remote {
            connection: &mut connection,
            request: slot.last,
            durability: self.durability,
            is_reusable: false,
        };
        let answer = call(&mut remote);
        slot.connection = (remote.is_reusable && connection.may_idle).then_some((link.number, connection));
        answer
    }

    /// An owner that is still there may have no connection to spare for now.
    fn connect(&self, link: &Link, patience: Duration) -> Result<Connection> {
        let started = Instant::now();
        loop {
            let connected = link.connect(&self.route.path);
            let is_current =
                || self.route.state.lock().link.as_ref().is_some_and(|current| current.number == link.number);
            match connected {
                Err(_) if !is_current() => return Err(Error::StoreClosed),
                Err(_) if started.elapsed() < patience => std::thread::sleep(CROWDED_PAUSE),
                connected => return connected,
            }
        }
    }

    fn borrow_slot(&self) -> LentSlot<'_> {
        let mut free = self.free_slots.lock();
        loop {
            match free.pop() {
                Some(mut slot) => {
                    slot.last.number += 1;
                    return LentSlot(self, slot);
                }
                None => self.slot_freed.wait(&mut free),
            }
        }
    }

    fn cut_short(&self) -> Error {
        let reason = "it left during the call; check whether that took effect, then make it again".to_owned();
        Error::Unreachable { path: self.route.path.clone(), reason }
    }

    /// Changes the ledger, and if `note` says so tells the owner. Without one, the next hears of it.
    pub fn tell(
        &self,
        note: impl FnOnce(&mut Ledger) -> bool,
        call: impl FnOnce(&mut dyn Calls) -> Result<()>,
    ) {
        if self.home.is_left() {
            return;
        }
        let mut state = self.route.state.lock();
        if note(&mut state.ledger) {
            state.untold += 1;
            let link = state.link.clone();
            drop(state);
            if let Some(link) = link
                && self.try_once(&link, &mut None, Effort::Brief, call).is_err()
            {
                self.route.drop_link(&link);
            }
        }
    }

    pub fn hang_up(&self) {
        self.free_slots.lock().iter_mut().for_each(|slot| slot.connection = None);
    }
}
