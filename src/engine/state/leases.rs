//! Who holds each running job, and until when. A reopen ends all leases but those of living sessions.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use super::job_map::JobMap;
use crate::model::{Holder, JobId, LeaseNo, LeaseToken, SessionId, TakeMode, Tick, Timestamp};
use crate::storage::Lane;

/// How far a job is suspected of killing its process, having been running in a crash.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Suspicion {
    Crashed,
    /// Another crash would fail it.
    LastAttempt,
}

pub(crate) struct Lease {
    pub number: LeaseNo,
    pub session: Option<SessionId>,
    pub mode: TakeMode,
    /// `None` if it lasts as long as its holder.
    pub expiry: Option<Tick>,
    pub lane: Lane,
    pub suspicion: Option<Suspicion>,
    pub start: AttemptStart,
}

#[derive(Clone, Copy)]
pub(crate) struct AttemptStart {
    pub at: Timestamp,
    pub number: u32,
    pub ready_since: Timestamp,
}

impl AttemptStart {
    /// For `ready_since`, if that was under an earlier owner.
    pub const UNKNOWN: Timestamp = Timestamp::MAX;

    pub fn waited(self) -> Option<Duration> {
        (self.ready_since != Self::UNKNOWN).then(|| self.at.since(self.ready_since))
    }
}

#[derive(Default)]
pub(crate) struct Leases {
    by_job: JobMap<Lease>,
    expiries: BTreeSet<(Tick, JobId)>,
    suspects: BTreeSet<(Suspicion, JobId)>,
    messages_in_hand: u64,
    granted: u64,
}

impl Leases {
    pub fn shrink_if_empty(&mut self) {
        if self.len() == 0 {
            *self = Self { granted: self.granted, ..Self::default() };
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.by_job.len()
    }

    #[inline]
    pub fn messages_in_hand(&self) -> u64 {
        self.messages_in_hand
    }

    pub fn is_in_hand(&self, id: JobId) -> bool {
        self.by_job.get(id).is_some_and(|lease| lease.mode == TakeMode::InHand)
    }

    /// They start from the time, so that a token from before a reopen matches no later lease.
    #[inline]
    pub fn next_number(&mut self) -> LeaseNo {
        if self.granted == 0 {
            self.granted = Timestamp::from(SystemTime::now()).0.unsigned_abs();
        }
        self.granted += 1;
        LeaseNo(self.granted)
    }

    #[inline(always)]
    pub fn grant(&mut self, id: JobId, lease: Lease) {
        if lease.suspicion.is_some() || lease.expiry.is_some() {
            self.list(id, lease.suspicion, lease.expiry);
        }
        self.messages_in_hand += u64::from(lease.mode == TakeMode::InHand);
        self.by_job.insert(id, lease);
    }

    #[inline(never)]
    fn list(&mut self, id: JobId, suspicion: Option<Suspicion>, expiry: Option<Tick>) {
        self.suspects.extend(suspicion.map(|suspicion| (suspicion, id)));
        self.expiries.extend(expiry.map(|expiry| (expiry, id)));
    }

    #[inline(never)]
    fn unlist(&mut self, id: JobId, suspicion: Option<Suspicion>, expiry: Option<Tick>) {
        suspicion.map(|suspicion| self.suspects.remove(&(suspicion, id)));
        expiry.map(|expiry| self.expiries.remove(&(expiry, id)));
    }

    pub fn start_of(&self, id: JobId) -> Option<AttemptStart> {
        self.by_job.get(id).map(|lease| lease.start)
    }

    pub fn oldest_start(&self) -> Option<Timestamp> {
        self.by_job.iter().map(|(_, lease)| lease.start.at).min()
    }

    pub fn lanes(&self) -> impl Iterator<Item = Lane> {
        self.by_job.iter().map(|(_, lease)| lease.lane)
    }

    pub fn holders(&self) -> impl Iterator<Item = (JobId, Holder)> {
        self.by_job.iter().filter_map(|(id, lease)| {
            Some((id, Holder { session: lease.session?, lease: lease.number, mode: lease.mode }))
        })
    }

    /// Whether the token still holds its job. `now` is asked only if the lease can run out.
    #[inline(always)]
    pub fn is_held(&self, token: LeaseToken, now: impl FnOnce() -> Tick) -> bool {
        self.by_job.get(token.id).is_some_and(|lease| {
            lease.number == token.lease && lease.expiry.is_none_or(|expiry| now() < expiry)
        })
    }

    /// The lane that its job came from, if the token's lease has not been ended.
    pub fn lane_of(&self, token: LeaseToken) -> Option<Lane> {
        self.by_job.get(token.id).filter(|lease| lease.number == token.lease).map(|lease| lease.lane)
    }

    pub fn has_lapsed(&self, id: JobId, now: Tick) -> bool {
        self.by_job.get(id).and_then(|lease| lease.expiry).is_some_and(|expiry| expiry <= now)
    }

    pub fn change_expiry(&mut self, id: JobId, change: impl FnOnce(Option<Tick>) -> Option<Tick>) {
        if let Some(lease) = self.by_job.get_mut(id) {
            if let Some(old) = lease.expiry {
                self.expiries.remove(&(old, id));
            }
            lease.expiry = change(lease.expiry);
            self.expiries.extend(lease.expiry.map(|expiry| (expiry, id)));
        }
    }

    /// Ends the job's lease, if it has one. Returns the lane that the job came from, and when its attempt began.
    #[inline(always)]
    pub fn end(&mut self, id: JobId) -> Option<(Lane, Timestamp)> {
        let lease = self.by_job.remove(id)?;
        self.messages_in_hand -= u64::from(lease.mode == TakeMode::InHand);
        if lease.suspicion.is_some() || lease.expiry.is_some() {
            self.unlist(id, lease.suspicion, lease.expiry);
        }
        Some((lease.lane, lease.start.at))
    }

    #[inline]
    pub fn worst_suspicion(&self) -> Option<Suspicion> {
        self.suspects.last().map(|(suspicion, _)| *suspicion)
    }

    #[inline]
    pub fn can_expire(&self) -> bool {
        !self.expiries.is_empty()
    }

    #[inline]
    pub fn next_expiry(&self) -> Option<(Tick, JobId)> {
        self.expiries.first().copied()
    }
}
