//! Taking jobs out, and looking whether that or anything else is worth trying.

#[cfg(feature = "postgres")]
pub(crate) mod on_server;

use serde::{Deserialize, Serialize};

use crate::calls::call::{Call, Effect, Session, refuse_if};
use crate::calls::settle::Settle;
use crate::engine::jobs::{take, watch};
use crate::engine::runtime::engine::Engine;
use crate::model::{
    Error, Probed, Result, Settlement, SizeLimits, TakeOutcome, TakeRequest, TakenJobs, Topic, Wait,
};
#[cfg(feature = "postgres")]
use crate::postgres::Server;

#[derive(Serialize, Deserialize)]
pub(crate) struct TakeJobs(pub TakeRequest);

impl Call for TakeJobs {
    type Reply = TakeOutcome<TakenJobs>;
    const EFFECT: Effect = Effect::Changes;
    const IS_QUICK: bool = true;

    fn check(&self, _: SizeLimits) -> Result<()> {
        refuse_if(self.0.max == 0)
    }

    fn awaits(&self, taken: &Self::Reply) -> Option<Topic> {
        matches!(taken, TakeOutcome::Nothing).then(|| self.0.topic())
    }

    fn on_engine(&self, engine: &Engine, wait: Wait) -> Result<TakeOutcome<TakenJobs>> {
        let mut jobs = TakenJobs::new();
        Ok(take::take(engine, &TakeRequest { wait, ..self.0 }, &mut jobs)?.map(|()| jobs))
    }

    #[cfg(feature = "postgres")]
    fn on_server(&self, server: &Server, _: Wait) -> Result<TakeOutcome<TakenJobs>> {
        // First, so that a kill between the two commits repeats one message and not two.
        self.0.confirms.map(|message| server.settle_in_time(&[(message, Settlement::Pop)])).transpose()?;
        server.take(self.0)
    }

    fn in_session(&self, session: &impl Session, wait: Wait) -> Result<TakeOutcome<TakenJobs>> {
        let mut request = self.0;
        let taken = self.repeat(session, wait, |wait| {
            let call = Self(request);
            let confirms = request.confirms.take();
            if session.has_stopped(request.queue) && session.is_open() {
                let confirm = |message| {
                    Settle(vec![(message, Settlement::Pop)].into()).in_session(session, Wait::Never)
                };
                return confirms.map(confirm).transpose().map(|_| TakeOutcome::Ended);
            }
            session.ask_noting(&call, wait, |ledger, taken| {
                ledger.remove_claims(confirms);
                if let TakeOutcome::Taken(jobs) = taken {
                    ledger.add_claims(jobs);
                }
            })
        });
        match taken {
            // A worker that polls outlasts a change of owner, as one that waits does. A receiver must learn that
            // its last message is not confirmed.
            Err(Error::Unreachable { .. }) if !request.as_receiver && session.is_between_owners() => {
                Ok(TakeOutcome::Nothing)
            }
            // Whatever it has taken goes back once the store is reached again.
            taken => taken.map_err(|error| error.in_doubt(false)),
        }
    }
}

/// Whether the topic holds now.
#[derive(Serialize, Deserialize)]
pub(crate) struct Holds(pub Topic);

impl Call for Holds {
    type Reply = bool;
    const EFFECT: Effect = Effect::Reads;
    const IS_QUICK: bool = true;

    fn awaits(&self, holds: &Self::Reply) -> Option<Topic> {
        (!holds).then_some(self.0)
    }

    fn on_engine(&self, engine: &Engine, _: Wait) -> Result<bool> {
        Ok(watch::probe(engine, self.0, None)? == Probed::Holds)
    }

    #[cfg(feature = "postgres")]
    fn on_server(&self, server: &Server, _: Wait) -> Result<bool> {
        server.look(self.0).map(|(holds, _)| holds)
    }

    fn in_session(&self, session: &impl Session, _: Wait) -> Result<bool> {
        Ok(session.ask(self, Wait::Never)?
            || session.ledger(|ledger| ledger.has_stopped(self.0)) == Some(true))
    }
}
