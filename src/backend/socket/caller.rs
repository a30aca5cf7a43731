//! Making a call until some owner has answered it.

use std::io::{BufRead, ErrorKind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::capacity::MAX_CALLS;
use super::connection::Connection;
use super::exchange::{Exchange, Remote, Stall};
use super::link::{FarEnd, Link};
use super::protocol::LinkNo;
use super::route::{Route, RouteState};
use crate::model::{Durability, Error, HomeProcess, Ledger, RequestId, Result};
use crate::waiting::TimeLimit;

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

impl LentSlot<'_> {
    /// The slot stays taken.
    fn into_inner(self) -> Slot {
        let mut lent = std::mem::ManuallyDrop::new(self);
        Slot { last: lent.1.last, connection: lent.1.connection.take() }
    }
}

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

    pub fn call<T>(&self, effort: Effort, mut call: impl FnMut(Exchange) -> Result<T>) -> Result<T> {
        self.call_noting(effort, |_| (), |owner, _| call(owner), None::<fn(&mut Ledger, &T)>)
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
        mut call: impl FnMut(Exchange, bool) -> Result<T>,
        after: Option<impl FnOnce(&mut Ledger, &T)>,
    ) -> Result<T> {
        if self.home.in_forked_child() {
            return Err(Error::Forked);
        }
        let (route, mut before, mut slot, mut session) = (&*self.route, Some(before), None, None);
        let (cutoff, mut was_sent) = (TimeLimit::cutoff(), false);
        for _ in 0..MAX_TRIES {
            let mut state = route.state.lock();
            if cutoff.is_some_and(|cutoff| !route.wait_for_overdue(&mut state, cutoff)) {
                return Err(self.timed_out(&mut state).in_doubt(was_sent));
            }
            let time_left =
                cutoff.map_or(Duration::MAX, |cutoff| cutoff.saturating_duration_since(Instant::now()));
            let link = match route.wait_for_link(&mut state, self.patience(effort).min(time_left))? {
                Some(link) => link,
                None if time_left < self.patience(effort) => {
                    return Err(self.timed_out(&mut state).in_doubt(was_sent));
                }
                None => break,
            };
            // What an earlier try did can be found only under its session.
            if *session.get_or_insert(link.session) != link.session {
                return Err(self.cut_short());
            }
            let is_first = before.take().map(|before| before(&mut state.ledger)).is_some();
            drop(state);

            match self.try_once(&link, &mut slot, effort, cutoff, |owner| call(owner, is_first)) {
                Err(Error::StoreClosed) => route.drop_link(&link),
                Err(error @ Error::Unreachable { .. }) if was_sent => return Err(error.in_doubt(true)),
                Ok(answer) if after.is_some() => {
                    let mut state = route.state.lock();
                    if state.link.as_ref().is_some_and(|current| Arc::ptr_eq(current, &link)) {
                        after.into_iter().for_each(|after| after(&mut state.ledger, &answer));
                        return Ok(answer);
                    }
                }
                answer => return answer,
            }
            was_sent = true;
            if effort == Effort::OneOwner {
                return Err(route.state.lock().end.clone().unwrap_or_else(|| self.cut_short()));
            }
        }
        Err(if effort == Effort::Brief {
            self.cut_short()
        } else {
            route.give_up(&mut route.state.lock()).in_doubt(was_sent)
        })
    }

    fn patience(&self, effort: Effort) -> Duration {
        if effort == Effort::Brief { SHORT_WAIT } else { self.route.owner_wait() }
    }

    fn try_once<'a, T>(
        &'a self,
        link: &Arc<Link>,
        slot: &mut Option<LentSlot<'a>>,
        effort: Effort,
        cutoff: Option<Instant>,
        call: impl FnOnce(Exchange) -> Result<T>,
    ) -> Result<T> {
        if let FarEnd::Here(_, attachment) = &link.end {
            // A stream goes at its caller's pace and takes no job, so a close need not wait for it.
            let _turn = Some(attachment.enter()?).filter(|_| effort != Effort::OneOwner);
            // It needs an id only if it was sent to another process before.
            let local = attachment.local.for_request(slot.as_ref().map(|slot| slot.1.last), self.durability);
            return call(Exchange::Here(attachment, local));
        }
        let Some(mut lent) = slot.take().or_else(|| self.borrow_slot(cutoff)) else {
            return Err(self.leave_overdue(link, None));
        };
        let mut connection = match lent.1.connection.take() {
            Some((number, connection)) if number == link.number => connection,
            _ => match self.connect(link, self.patience(effort), cutoff) {
                Ok(connection) => Box::new(connection),
                Err(error) => {
                    // The next try needs the same id.
                    *slot = Some(lent);
                    return Err(error);
                }
            },
        };
        connection.set_cutoff(cutoff);
        let mut remote = Remote {
            connection: &mut connection,
            request: lent.1.last,
            durability: self.durability,
            is_reusable: false,
            stall: None,
        };
        let answer = call(Exchange::There(&mut remote));
        match remote.stall {
            Some(Stall::Unsent) => return Err(self.leave_overdue(link, None)),
            Some(Stall::Unanswered) => {
                return Err(self.leave_overdue(link, Some((lent, connection))).in_doubt(true));
            }
            None => {}
        }
        lent.1.connection = (remote.is_reusable && connection.may_idle).then_some((link.number, connection));
        *slot = Some(lent);
        answer
    }

    /// An owner that is still there may have no connection to spare for now.
    fn connect(&self, link: &Arc<Link>, patience: Duration, cutoff: Option<Instant>) -> Result<Connection> {
        let started = Instant::now();
        loop {
            match link.connect(&self.route.path, cutoff) {
                Err(_) if !self.is_current(link) => return Err(Error::StoreClosed),
                Err(_) if cutoff.is_some_and(|cutoff| cutoff <= Instant::now()) => {
                    return Err(self.leave_overdue(link, None));
                }
                Err(_) if started.elapsed() < patience => std::thread::sleep(CROWDED_PAUSE),
                connected => return connected,
            }
        }
    }

    fn is_current(&self, link: &Link) -> bool {
        self.route.state.lock().link.as_ref().is_some_and(|current| current.number == link.number)
    }

    /// `None` if all are still in use at `cutoff`.
    fn borrow_slot(&self, cutoff: Option<Instant>) -> Option<LentSlot<'_>> {
        let mut free = self.free_slots.lock();
        match cutoff {
            Some(cutoff) => _ = self.slot_freed.wait_while_until(&mut free, |free| free.is_empty(), cutoff),
            None => self.slot_freed.wait_while(&mut free, |free| free.is_empty()),
        }
        let mut slot = free.pop()?;
        slot.last.number += 1;
        Some(LentSlot(self, slot))
    }

    /// For a call that has outlasted its time limit. A thread of its own waits until the owner answers again: on the
    /// call's connection if it was sent, and otherwise on a new one.
    fn leave_overdue(&self, link: &Arc<Link>, sent: Option<(LentSlot, Box<Connection>)>) -> Error {
        let mut state = self.route.state.lock();
        let error = self.timed_out(&mut state);
        if sent.is_none() && state.overdue > 0 {
            return error;
        }
        state.overdue += 1;
        drop(state);
        // The slot stays taken, or the late call would overwrite the receipt of the slot's next.
        let sent = sent.map(|(slot, connection)| (slot.into_inner(), connection));
        let (caller, silent) = (self.clone(), link.clone());
        let wait = move || {
            if let Some((slot, mut connection)) = sent {
                let _slot = LentSlot(&caller, slot);
                connection.set_cutoff(None);
                // An owner that has left ends the wait too.
                while connection
                    .incoming
                    .bytes
                    .fill_buf()
                    .is_err_and(|error| error.kind() == ErrorKind::Interrupted)
                {}
                caller.route.end_overdue(&silent);
            } else {
                _ = caller.connect(&silent, Duration::MAX, None);
                caller.route.end_overdue(&silent);
            }
        };
        if std::thread::Builder::new().name("sledq-overdue".to_owned()).spawn(wait).is_err() {
            self.route.end_overdue(link);
        }
        error
    }

    fn timed_out(&self, state: &mut RouteState) -> Error {
        state.silent_since.get_or_insert_with(Instant::now);
        Error::unreachable(
            &self.route.path,
            "no owner has answered within the call's timeout; check that one runs",
        )
    }

    fn cut_short(&self) -> Error {
        Error::unreachable(&self.route.path, "it left during the call").in_doubt(true)
    }

    /// Changes the ledger, and if `note` says so tells the owner. Without one, the next hears of it.
    pub fn tell(&self, note: impl FnOnce(&mut Ledger) -> bool, call: impl FnOnce(Exchange) -> Result<()>) {
        if self.home.in_forked_child() {
            return;
        }
        let mut state = self.route.state.lock();
        if note(&mut state.ledger) {
            state.untold += 1;
            let cutoff = TimeLimit::cutoff();
            // The link is made anew after an overdue call.
            let link = state.link.clone().filter(|_| cutoff.is_none() || state.overdue == 0);
            drop(state);
            if let Some(link) = link
                && self.try_once(&link, &mut None, Effort::Brief, cutoff, call).is_err()
                && (cutoff.is_none() || self.route.state.lock().overdue == 0)
            {
                self.route.drop_link(&link);
            }
        }
    }

    pub fn hang_up(&self) {
        self.free_slots.lock().iter_mut().for_each(|slot| slot.connection = None);
    }
}
