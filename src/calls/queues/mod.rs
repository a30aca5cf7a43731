//! Making, changing and deleting queues.

pub(super) mod groups;
pub(super) mod keys;
pub(super) mod signals;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::calls::call::{Call, Effect, Session};
use crate::calls::stats::GetStatus;
use crate::engine::jobs::queues;
use crate::engine::runtime::engine::Engine;
use crate::engine::state::queue::QueueState;
#[cfg(feature = "postgres")]
use crate::model::{Codec, Compression, Error};
use crate::model::{QueueId, QueueInfo, QueueOptions, QueueSettings, Result, SettingChange, Shape, Wait};
#[cfg(feature = "postgres")]
use crate::postgres::link::rows::Text;
#[cfg(feature = "postgres")]
use crate::postgres::{Server, sql};
use crate::storage::Reservation;

/// The queue of that name, made if need be, with `options` stored.
#[derive(Serialize, Deserialize)]
pub(crate) struct OpenQueue {
    pub name: String,
    #[serde(with = "crate::model::private_serde")]
    pub options: QueueOptions,
}

impl Call for OpenQueue {
    type Reply = QueueInfo;
    const EFFECT: Effect = Effect::Changes;

    fn on_engine(&self, engine: &Engine, _: Wait) -> Result<QueueInfo> {
        // A queue without options is made again by whoever asks for it next.
        engine.accept_if(self.options != QueueOptions::new(), |engine| {
            queues::open(engine, &self.name, &self.options)
        })
    }

    #[cfg(feature = "postgres")]
    fn on_server(&self, server: &Server, _: Wait) -> Result<QueueInfo> {
        server.open_queue(&self.name, &self.options)
    }

    fn in_session(&self, session: &impl Session, _: Wait) -> Result<QueueInfo> {
        session.ask(self, Wait::Never).inspect(|queue| learn_status(session, queue.id))
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct FindQueue {
    pub name: String,
}

impl Call for FindQueue {
    type Reply = Option<QueueInfo>;
    const EFFECT: Effect = Effect::Reads;

    fn on_engine(&self, engine: &Engine, _: Wait) -> Result<Option<QueueInfo>> {
        engine.read(|_, state| Ok(state.queues.named(&self.name).map(QueueState::info)))
    }

    #[cfg(feature = "postgres")]
    fn on_server(&self, server: &Server, _: Wait) -> Result<Option<QueueInfo>> {
        match server
            .queue_named(&self.name)?
            .map(|id| server.definition(id).map(|definition| definition.info(id)))
        {
            Some(Err(Error::QueueDeleted)) => Ok(None),
            found => found.transpose(),
        }
    }

    fn in_session(&self, session: &impl Session, _: Wait) -> Result<Option<QueueInfo>> {
        Ok(session.ask(self, Wait::Never)?.inspect(|queue| learn_status(session, queue.id)))
    }
}

/// So that a new handle knows its queue's length, also if the store is out of reach when it is first asked.
fn learn_status(session: &impl Session, queue: QueueId) {
    if session.ledger(|ledger| ledger.last_known.contains_key(&queue)) == Some(false) {
        _ = GetStatus { queue }.in_session(session, Wait::Never);
    }
}

/// In order of their names.
#[derive(Serialize, Deserialize)]
pub(crate) struct ListQueues;

impl Call for ListQueues {
    type Reply = Vec<QueueInfo>;
    const EFFECT: Effect = Effect::Reads;

    fn on_engine(&self, engine: &Engine, _: Wait) -> Result<Vec<QueueInfo>> {
        engine.read(|_, state| Ok(state.queues.iter().map(QueueState::info).collect()))
    }

    #[cfg(feature = "postgres")]
    fn on_server(&self, server: &Server, _: Wait) -> Result<Vec<QueueInfo>> {
        let queues: Vec<(u32, Text, Codec, Option<Compression>)> = server.read(sql!("queue_list"))?;
        Ok(queues
            .into_iter()
            .map(|(id, name, codec, compression)| QueueInfo {
                id: QueueId(id),
                name: name.0.into(),
                codec,
                compression: compression.unwrap_or_default(),
            })
            .collect())
    }
}

/// Replies whether there was one.
#[derive(Serialize, Deserialize)]
pub(crate) struct DeleteQueue {
    pub name: String,
}

impl Call for DeleteQueue {
    type Reply = bool;
    const EFFECT: Effect = Effect::Accepts;

    fn on_engine(&self, engine: &Engine, _: Wait) -> Result<bool> {
        queues::delete(engine, &self.name)
    }

    #[cfg(feature = "postgres")]
    fn on_server(&self, server: &Server, _: Wait) -> Result<bool> {
        let was_there = server.write(sql!("delete_queue", self.name.as_bytes()).alone())?;
        while !server.upkeep::<bool>(sql!("clear_dropped_queues"))? {}
        Ok(was_there)
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct GetSettings {
    pub queue: QueueId,
}

impl Call for GetSettings {
    type Reply = QueueSettings;
    const EFFECT: Effect = Effect::Reads;

    fn on_engine(&self, engine: &Engine, _: Wait) -> Result<QueueSettings> {
        engine.read(|_, state| Ok(state.queues.get(self.queue)?.settings.clone()))
    }

    #[cfg(feature = "postgres")]
    fn on_server(&self, server: &Server, _: Wait) -> Result<QueueSettings> {
        Ok(server.definition(self.queue)?.settings.clone())
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ChangeSetting {
    pub queue: QueueId,
    pub change: SettingChange,
}

impl Call for ChangeSetting {
    type Reply = ();
    const EFFECT: Effect = Effect::Accepts;

    fn on_engine(&self, engine: &Engine, _: Wait) -> Result<()> {
        engine.step(|step| {
            let mut settings = step.queue(self.queue)?.settings.clone();
            self.change.apply(&mut settings);
            step.commit(Reservation::NONE, |changes| queues::store_settings(changes, settings).map(drop))
        })
    }

    #[cfg(feature = "postgres")]
    fn on_server(&self, server: &Server, _: Wait) -> Result<()> {
        let apply = |stored: &QueueSettings| {
            let mut settings = stored.clone();
            self.change.apply(&mut settings);
            Ok(settings)
        };
        server.change_settings(self.queue, apply).map(drop)
    }
}

/// The shape that the queue's payloads were last given.
#[derive(Serialize, Deserialize)]
pub(crate) struct NewestShape {
    pub queue: QueueId,
}

impl Call for NewestShape {
    type Reply = Option<Arc<Shape>>;
    const EFFECT: Effect = Effect::Reads;

    fn on_engine(&self, engine: &Engine, _: Wait) -> Result<Option<Arc<Shape>>> {
        engine.read(|_, state| {
            Ok(state.queues.get(self.queue)?.shapes.newest_pushed().map(|(_, shape)| shape.clone()))
        })
    }

    #[cfg(feature = "postgres")]
    fn on_server(&self, server: &Server, _: Wait) -> Result<Option<Arc<Shape>>> {
        Ok(server.definition(self.queue)?.shapes.newest_pushed().map(|(_, shape)| shape.clone()))
    }
}
