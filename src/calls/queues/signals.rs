//! What is said about a queue and not stored. It lasts as long as the session that says it.

use serde::{Deserialize, Serialize};

use crate::calls::call::{Call, Effect, Session};
use crate::engine::jobs::signals;
use crate::engine::runtime::engine::Engine;
#[cfg(feature = "postgres")]
use crate::model::check_bound;
use crate::model::{Notification, QueueId, QueueSignal, Result, Wait};
#[cfg(feature = "postgres")]
use crate::postgres::Server;
#[cfg(feature = "postgres")]
use crate::postgres::state::session::{Signal, SignalKind};

#[derive(Serialize, Deserialize)]
pub(crate) struct SetBound {
    pub queue: QueueId,
    pub max: usize,
}

impl Call for SetBound {
    type Reply = ();
    const EFFECT: Effect = Effect::Changes;

    fn on_engine(&self, engine: &Engine, _: Wait) -> Result<()> {
        signals::set_bound(engine, self.queue, self.max)
    }

    #[cfg(feature = "postgres")]
    fn on_server(&self, server: &Server, _: Wait) -> Result<()> {
        check_bound(self.max)?;
        server.definition(self.queue)?;
        server.note_and_signal(&[Signal::bound(self.queue, self.max)], |ledger| {
            _ = ledger.bounds.insert(self.queue, self.max)
        })
    }

    fn in_session(&self, session: &impl Session, _: Wait) -> Result<()> {
        session.ask_noting(self, Wait::Never, |ledger, ()| _ = ledger.bounds.insert(self.queue, self.max))
    }
}

/// Closes these queues once all of them are finished at the same instant.
#[derive(Serialize, Deserialize)]
pub(crate) struct CloseWhenFinished {
    pub queues: Vec<QueueId>,
}

impl Call for CloseWhenFinished {
    type Reply = ();
    const EFFECT: Effect = Effect::Changes;

    fn on_engine(&self, engine: &Engine, _: Wait) -> Result<()> {
        signals::close_when_finished(engine, &self.queues)
    }

    #[cfg(feature = "postgres")]
    fn on_server(&self, server: &Server, _: Wait) -> Result<()> {
        let members = Vec::from_iter(Signal::closing(&self.queues));
        server.note_and_signal(&members, |ledger| _ = ledger.closing_sets.insert(self.queues.clone()))
    }

    fn in_session(&self, session: &impl Session, _: Wait) -> Result<()> {
        session
            .ask_noting(self, Wait::Never, |ledger, ()| _ = ledger.closing_sets.insert(self.queues.clone()))
    }
}

/// It cannot fail.
#[derive(Serialize, Deserialize)]
pub(crate) struct SignalQueue {
    pub queue: QueueId,
    pub signal: QueueSignal,
}

impl Call for SignalQueue {
    type Reply = ();
    const EFFECT: Effect = Effect::Changes;

    fn on_engine(&self, engine: &Engine, _: Wait) -> Result<()> {
        signals::signal(engine, self.queue, self.signal);
        Ok(())
    }

    #[cfg(feature = "postgres")]
    fn on_server(&self, server: &Server, _: Wait) -> Result<()> {
        match self.signal {
            QueueSignal::Close => server.send_signals(&[Signal::new(self.queue, SignalKind::Closed)], true),
            // Ctrl-C on one machine must not end the work of the others.
            QueueSignal::Stop => Ok(()),
            QueueSignal::Attach(side) => server.send_signals(&[Signal::of_end(self.queue, side)], true),
            QueueSignal::Detach(side) => server.send_signals(&[Signal::of_end(self.queue, side)], false),
        }
    }

    fn in_session(&self, session: &impl Session, _: Wait) -> Result<()> {
        if session.is_open() {
            let _in_order = session.lock_signals();
            session.tell(self, |ledger| ledger.note(self.queue, self.signal));
            // A commit that waits for room in one queue may also push to this one.
            if matches!(self.signal, QueueSignal::Stop | QueueSignal::Close) {
                session.watches().notify(Notification::All);
            }
        }
        Ok(())
    }
}
