//! The ways a claim ends without an ack, and what its holder can do before that.

#[cfg(feature = "postgres")]
pub(crate) mod on_server;

use std::borrow::Cow;
use std::time::Duration;

use serde::{Deserialize, Serialize};
#[cfg(feature = "postgres")]
use serde_json::json;

use crate::calls::call::{Call, Effect, Session};
use crate::engine::jobs::{moves, settle};
use crate::engine::runtime::engine::Engine;
use crate::engine::state::layout::TreeKind;
use crate::engine::state::queue::QueueState;
use crate::model::{Error, LeaseToken, LostClaims, Progress, Result, Settlement, Topic, Wait};
#[cfg(feature = "postgres")]
use crate::postgres::{Server, sql};
use crate::storage::{Key, Reservation};
use crate::waiting::TimeLimit;

/// Ends the claims in one commit. After an error their leases have run out.
///
/// If a [`TimeLimit`] passes first, it goes on in the background and counts as done. A pop that failed
/// instead could lose its job, whose removal may be on its way.
#[derive(Serialize, Deserialize)]
pub(crate) struct Settle<'a>(#[serde(borrow)] pub Cow<'a, [(LeaseToken, Settlement<'a>)]>);

impl Call for Settle<'_> {
    type Reply = LostClaims;
    const EFFECT: Effect = Effect::Changes;
    const IS_QUICK: bool = true;

    fn on_engine(&self, engine: &Engine, _: Wait) -> Result<LostClaims> {
        settle::settle(engine, &self.0)
    }

    #[cfg(feature = "postgres")]
    fn on_server(&self, server: &Server, _: Wait) -> Result<LostClaims> {
        server.settle_in_time(&self.0)
    }

    fn in_session(&self, session: &impl Session, _: Wait) -> Result<LostClaims> {
        let claims = || self.0.iter().map(|(token, _)| *token);
        if session.has_given_up(claims()) {
            return Ok(LostClaims(claims().map(|token| token.id).collect()));
        }
        // The engine logs it too, and with more details, but not where the one who ran the job would look.
        #[cfg(feature = "tracing")]
        for (token, settlement) in &*self.0 {
            if let Settlement::Retry { error, .. } | Settlement::Fail { error } = *settlement
                && !session.has_engine_here()
            {
                crate::model::log::trace!(WARN, id = token.id.0, error = error, "an attempt failed");
            }
        }
        match session.ask(self, Wait::Never) {
            Err(error @ Error::Unreachable { .. }) if TimeLimit::cutoff().is_some() => {
                let owned = self.0.iter().map(|(token, settlement)| (*token, settlement.owned()));
                session.settle_later(owned.collect(), error).map(|()| LostClaims::default())
            }
            settled => {
                session.ledger(|ledger| ledger.remove_claims(claims()));
                settled
            }
        }
    }
}

/// Makes the lease last at least `duration` from now. A claim that had no deadline gets that one.
#[derive(Serialize, Deserialize)]
pub(crate) struct Extend {
    pub claims: Vec<LeaseToken>,
    pub duration: Duration,
}

impl Call for Extend {
    type Reply = LostClaims;
    const EFFECT: Effect = Effect::Changes;
    const IS_QUICK: bool = true;

    fn on_engine(&self, engine: &Engine, _: Wait) -> Result<LostClaims> {
        settle::extend(engine, &self.claims, self.duration)
    }

    #[cfg(feature = "postgres")]
    fn on_server(&self, server: &Server, _: Wait) -> Result<LostClaims> {
        server.write(sql!("extend", on_server::claim_rows(&self.claims), self.duration)).map(LostClaims)
    }

    fn in_session(&self, session: &impl Session, _: Wait) -> Result<LostClaims> {
        let until = session.watches().clock.tick().plus(self.duration);
        session.ledger(|ledger| {
            self.claims
                .iter()
                .for_each(|claim| _ = ledger.claims.entry(*claim).and_modify(|end| *end = until.max(*end)))
        });
        session.ask(self, Wait::Never)
    }
}

/// Counts claims that were taken as [`UnconfirmedLease`](crate::model::TakeMode::UnconfirmedLease).
#[derive(Serialize, Deserialize)]
pub(crate) struct Confirm {
    pub claims: Vec<LeaseToken>,
}

impl Call for Confirm {
    type Reply = ();
    const EFFECT: Effect = Effect::Changes;
    const IS_QUICK: bool = true;

    fn on_engine(&self, engine: &Engine, _: Wait) -> Result<()> {
        settle::confirm(engine, &self.claims)
    }

    #[cfg(feature = "postgres")]
    fn on_server(&self, server: &Server, _: Wait) -> Result<()> {
        server.run(sql!("confirm", on_server::claim_rows(&self.claims)))
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ReportProgress {
    pub claim: LeaseToken,
    pub progress: Progress,
}

impl Call for ReportProgress {
    type Reply = ();
    const EFFECT: Effect = Effect::Changes;
    const IS_QUICK: bool = true;

    fn on_engine(&self, engine: &Engine, _: Wait) -> Result<()> {
        engine.step(|step| {
            if !step.holds(self.claim)? {
                return Err(Error::LeaseLost);
            }
            step.edit(self.claim.queue, Reservation::FOR_MOVES, |edit| {
                moves::amend(edit, TreeKind::Running, Key::by_id(self.claim.id.0), |record| {
                    record.details.progress = Some(self.progress)
                })
            })
        })
    }

    #[cfg(feature = "postgres")]
    fn on_server(&self, server: &Server, _: Wait) -> Result<()> {
        let LeaseToken { queue, id, lease } = self.claim;
        server.run(sql!("report_progress", queue, id, lease, json!(self.progress)))
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct IsHeld {
    pub claim: LeaseToken,
}

impl Call for IsHeld {
    type Reply = bool;
    const EFFECT: Effect = Effect::Reads;
    const IS_QUICK: bool = true;

    fn awaits(&self, is_held: &bool) -> Option<Topic> {
        is_held.then_some(Topic::Lost(self.claim))
    }

    fn on_engine(&self, engine: &Engine, _: Wait) -> Result<bool> {
        let is_held = |queue: &QueueState| queue.leases.is_held(self.claim, || engine.clock.tick());
        engine
            .in_memory(|_, state| state.queues.get(self.claim.queue).is_ok_and(is_held))
            .ok_or(Error::StoreClosed)
    }

    #[cfg(feature = "postgres")]
    fn on_server(&self, server: &Server, _: Wait) -> Result<bool> {
        server.look(Topic::Lost(self.claim)).map(|(is_lost, _)| !is_lost)
    }

    fn in_session(&self, session: &impl Session, _: Wait) -> Result<bool> {
        let is_known = || session.ledger(|ledger| ledger.claims.contains_key(&self.claim)) == Some(true);
        // A claim is not lost just because the store cannot be asked.
        let is_held = is_known()
            && session.ask_briefly(self).unwrap_or_else(|error| !error.is_job_gone() && is_known());
        if !is_held {
            session.ledger(|ledger| ledger.remove_claims([self.claim]));
        }
        Ok(is_held)
    }
}
