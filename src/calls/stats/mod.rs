//! Counts, statistics and history.

use serde::{Deserialize, Serialize};
#[cfg(feature = "postgres")]
use serde_json::Value;

use crate::calls::call::{Call, Effect, Session};
use crate::engine::jobs::{history, listing};
use crate::engine::runtime::engine::Engine;
#[cfg(feature = "postgres")]
use crate::engine::state::activity::{HISTORY_SPAN, MINUTE, RECENT_PERIOD, RECENT_SPAN};
#[cfg(feature = "postgres")]
use crate::model::PrivateSerde;
use crate::model::{Error, HistoryRequest, Latency, QueueId, QueueStatus, Result, Sample, Stats, Wait};
#[cfg(feature = "postgres")]
use crate::postgres::{Server, sql};

/// In a session it does not wait long for the store, and replies with what was last known instead.
#[derive(Serialize, Deserialize)]
pub(crate) struct GetStatus {
    pub queue: QueueId,
}

impl Call for GetStatus {
    type Reply = QueueStatus;
    const EFFECT: Effect = Effect::Reads;

    fn on_engine(&self, engine: &Engine, _: Wait) -> Result<QueueStatus> {
        let status = engine.in_memory(|trees, state| {
            state.queues.get(self.queue).ok().map(|queue| QueueStatus {
                counts: queue.counts(trees),
                bound: queue.bound,
                is_closed: queue.is_closed(),
                is_stopped: queue.stopped,
                is_paused: queue.settings.paused,
                num_waiting: queue.waiters.num_takers + queue.waiters.num_pushers,
            })
        });
        Ok(status.ok_or(Error::StoreClosed)?.unwrap_or_else(QueueStatus::gone))
    }

    #[cfg(feature = "postgres")]
    fn on_server(&self, server: &Server, _: Wait) -> Result<QueueStatus> {
        server.status(self.queue)
    }

    fn in_session(&self, session: &impl Session, _: Wait) -> Result<QueueStatus> {
        let (queue, asked) = (self.queue, session.ask_briefly(self));
        if let Err(error @ (Error::QueueDeleted | Error::StoreClosed)) = asked {
            return Err(error);
        }
        let status = session.ledger(|ledger| {
            ledger.last_known.extend(asked.ok().map(|status| (queue, status)));
            let known = ledger.last_known.get(&queue).copied().unwrap_or_default();
            QueueStatus {
                is_stopped: known.is_stopped || ledger.stopped.contains(&queue),
                is_closed: known.is_closed || ledger.closed.contains(&queue),
                ..known
            }
        });
        status.ok_or(Error::Forked)
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct GetStats {
    pub queue: QueueId,
}

impl Call for GetStats {
    type Reply = Stats;
    const EFFECT: Effect = Effect::Reads;

    fn on_engine(&self, engine: &Engine, _: Wait) -> Result<Stats> {
        listing::stats(engine, self.queue)
    }

    #[cfg(feature = "postgres")]
    fn on_server(&self, server: &Server, _: Wait) -> Result<Stats> {
        server.stats(Some(self.queue))?.pop().ok_or(Error::QueueDeleted)
    }
}

/// In order of their names. A queue that is deleted meanwhile is left out.
#[derive(Serialize, Deserialize)]
pub(crate) struct ListStats;

impl Call for ListStats {
    type Reply = Vec<Stats>;
    const EFFECT: Effect = Effect::Reads;

    fn on_engine(&self, engine: &Engine, _: Wait) -> Result<Vec<Stats>> {
        let ids = engine.read(|_, state| Ok(Vec::from_iter(state.queues.iter().map(|queue| queue.id))))?;
        let all = ids.into_iter().map(|id| listing::stats(engine, id));
        all.filter(|stats| !matches!(stats, Err(Error::QueueDeleted))).collect()
    }

    #[cfg(feature = "postgres")]
    fn on_server(&self, server: &Server, _: Wait) -> Result<Vec<Stats>> {
        server.stats(None)
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct GetHistory(pub HistoryRequest);

impl Call for GetHistory {
    type Reply = Vec<Sample>;
    const EFFECT: Effect = Effect::Reads;

    fn on_engine(&self, engine: &Engine, _: Wait) -> Result<Vec<Sample>> {
        history::history(engine, self.0)
    }

    #[cfg(feature = "postgres")]
    fn on_server(&self, server: &Server, _: Wait) -> Result<Vec<Sample>> {
        const WHOLE_STORE: QueueId = QueueId(0);
        let (queue, period, span) = match self.0 {
            HistoryRequest::Recent => (WHOLE_STORE, RECENT_PERIOD, RECENT_SPAN),
            // The minute that the span begins in counts too.
            HistoryRequest::Minutes(queue, span) => {
                (queue.unwrap_or(WHOLE_STORE), MINUTE, span.saturating_add(MINUTE).min(HISTORY_SPAN))
            }
        };
        server.tidy()?;
        let sample = |mut row: Value| {
            // Our JSON has a time as text, and the server's as a number.
            row["start"] = row["start"].to_string().into();
            PrivateSerde::read(row).map_err(|error| server.corrupt(error))
        };
        server.read::<Vec<_>>(sql!("samples", queue, period, span))?.into_iter().map(sample).collect()
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct GetLatency {
    pub queue: QueueId,
}

impl Call for GetLatency {
    type Reply = Latency;
    const EFFECT: Effect = Effect::Reads;

    fn on_engine(&self, engine: &Engine, _: Wait) -> Result<Latency> {
        history::latency(engine, self.queue)
    }

    #[cfg(feature = "postgres")]
    fn on_server(&self, server: &Server, _: Wait) -> Result<Latency> {
        server.tidy()?;
        server.read(sql!("latency", self.queue))
    }
}
