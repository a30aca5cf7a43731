//! Calls about the whole store. An export, an import and a migration are streams, and so no values.

#[cfg(feature = "postgres")]
mod export;
#[cfg(feature = "postgres")]
mod import;
#[cfg(feature = "postgres")]
mod migration;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::calls::call::{Call, Effect, Session, refuse_if};
use crate::engine::jobs::id_index;
use crate::engine::runtime::engine::Engine;
use crate::maintenance::{backup, verify};
use crate::model::{Error, Result, SizeLimits, Verified, Wait};
#[cfg(feature = "postgres")]
use crate::postgres::{Server, sql};

/// Whether it is neither halted nor closed.
#[derive(Serialize, Deserialize)]
pub(crate) struct IsLive;

impl Call for IsLive {
    type Reply = bool;
    const EFFECT: Effect = Effect::Reads;

    fn on_engine(&self, engine: &Engine, _: Wait) -> Result<bool> {
        match engine.database.lock().live() {
            Err(Error::StoreClosed) => Err(Error::StoreClosed),
            outcome => Ok(outcome.is_ok()),
        }
    }

    #[cfg(feature = "postgres")]
    fn on_server(&self, _: &Server, _: Wait) -> Result<bool> {
        Ok(true)
    }

    fn in_session(&self, session: &impl Session, _: Wait) -> Result<bool> {
        Ok(session.ask_briefly(self).unwrap_or_else(|_| session.is_open()))
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct SyncStore;

impl Call for SyncStore {
    type Reply = ();
    const EFFECT: Effect = Effect::Reads;

    fn on_engine(&self, engine: &Engine, _: Wait) -> Result<()> {
        engine.database.sync()
    }

    #[cfg(feature = "postgres")]
    fn on_server(&self, _: &Server, _: Wait) -> Result<()> {
        // PostgreSQL has synced every call by the time it returns.
        Ok(())
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Verify;

impl Call for Verify {
    type Reply = Verified;
    const EFFECT: Effect = Effect::Reads;

    fn on_engine(&self, engine: &Engine, _: Wait) -> Result<Verified> {
        verify::verify(engine)
    }

    #[cfg(feature = "postgres")]
    fn on_server(&self, server: &Server, _: Wait) -> Result<Verified> {
        server.tidy()?;
        let (verified, problem): (_, Option<String>) = server.read(sql!("verify"))?;
        problem.map_or(Ok(verified), |problem| Err(server.corrupt(problem)))
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Compact;

impl Call for Compact {
    type Reply = ();
    const EFFECT: Effect = Effect::Changes;

    fn on_engine(&self, engine: &Engine, _: Wait) -> Result<()> {
        id_index::sweep_before(engine, || engine.database.compact())
    }

    #[cfg(feature = "postgres")]
    fn on_server(&self, server: &Server, _: Wait) -> Result<()> {
        server.tidy().and_then(|()| server.vacuum())
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct DiskBytes;

impl Call for DiskBytes {
    type Reply = u64;
    const EFFECT: Effect = Effect::Reads;

    fn on_engine(&self, engine: &Engine, _: Wait) -> Result<u64> {
        engine.database.disk_bytes()
    }

    #[cfg(feature = "postgres")]
    fn on_server(&self, server: &Server, _: Wait) -> Result<u64> {
        server.read(sql!("disk_bytes"))
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Backup {
    #[serde(with = "crate::model::private_serde")]
    pub path: PathBuf,
}

impl Call for Backup {
    type Reply = ();
    const EFFECT: Effect = Effect::Changes;

    fn check(&self, _: SizeLimits) -> Result<()> {
        // It would land in the owner's working directory, which the client does not know.
        refuse_if(self.path.is_relative())
    }

    fn on_engine(&self, engine: &Engine, _: Wait) -> Result<()> {
        backup::backup(engine, &self.path)
    }

    #[cfg(feature = "postgres")]
    fn on_server(&self, server: &Server, _: Wait) -> Result<()> {
        let mut snapshot = export::Transaction::snapshot(server)?;
        backup::of_pieces(server.path(), &self.path, snapshot.ask(sql!("next_id"))?, |show| {
            snapshot.for_each_piece(show)
        })
    }

    fn in_session(&self, session: &impl Session, _: Wait) -> Result<()> {
        let path =
            std::path::absolute(&self.path).map_err(|cause| Error::io("resolve", &self.path, cause))?;
        session.ask(&Self { path }, Wait::Never)
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct MaxDiskBytes;

impl Call for MaxDiskBytes {
    type Reply = Option<u64>;
    const EFFECT: Effect = Effect::Reads;

    fn on_engine(&self, engine: &Engine, _: Wait) -> Result<Option<u64>> {
        engine.read(|storage, _| Ok(storage.trees().disk_cap().map(|cap| cap.bytes())))
    }

    #[cfg(feature = "postgres")]
    fn on_server(&self, _: &Server, _: Wait) -> Result<Option<u64>> {
        Ok(None)
    }
}
