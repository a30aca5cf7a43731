use std::io::{BufRead, Write};
use std::path::Path;
use std::sync::Arc;

use crossbeam_channel::Receiver;

use super::local::Local;
use crate::calls::Call;
use crate::maintenance::migrate::Convert;
use crate::model::{Clock, Durability, Event, QueueOptions, Result, SizeLimits, Wait};
use crate::waiting::Watches;

/// A store, as this process has it open. Clones share it.
///
/// Callers check and encode what they push. A backend checks all that depends on what is stored.
#[derive(Clone)]
pub(crate) enum Backend {
    Local(Local),
    #[cfg(unix)]
    Socket(super::socket::client::Client),
    #[cfg(feature = "postgres")]
    Postgres(super::postgres::client::Client),
}

/// For what each kind has under the same name.
macro_rules! each {
    ($backend:expr, |$inner:ident| $body:expr) => {
        match $backend {
            Backend::Local($inner) => $body,
            #[cfg(unix)]
            Backend::Socket($inner) => $body,
            #[cfg(feature = "postgres")]
            Backend::Postgres($inner) => $body,
        }
    };
}

impl Backend {
    /// Makes a call that waits for nothing but the disk, or the process that keeps the store.
    #[inline(always)]
    pub fn call<C: Call>(&self, call: &C) -> Result<C::Reply> {
        self.call_waiting(call, Wait::Never)
    }

    #[inline(always)]
    pub fn call_waiting<C: Call>(&self, call: &C, wait: Wait) -> Result<C::Reply> {
        each!(self, |backend| backend.call(call, wait))
    }

    /// `None` if its calls may have to wait for another process.
    #[inline(always)]
    pub(super) fn local(&self) -> Option<&Local> {
        #[allow(irrefutable_let_patterns, reason = "on some systems there is no other kind")]
        if let Self::Local(local) = self { Some(local) } else { None }
    }

    /// Its directory as an absolute path, or its URL.
    pub fn path(&self) -> &Path {
        each!(self, |backend| backend.path())
    }

    /// Equal for two backends only if they have one store.
    pub fn canonical_name(&self) -> &Path {
        #[cfg(feature = "postgres")]
        if let Self::Postgres(client) = self {
            return &client.canonical_name;
        }
        self.path()
    }

    /// `None` unless it is on a server.
    #[cfg(feature = "postgres")]
    pub fn quoted_schema(&self) -> Option<String> {
        if let Self::Postgres(client) = self { Some(client.dialer.address.quoted_schema()) } else { None }
    }

    /// The same store, for calls that wait for the disk as `durability` says.
    pub fn with_durability(&self, durability: Durability) -> Self {
        let mut view = self.clone();
        each!(&mut view, |backend| backend.set_durability(durability));
        view
    }

    #[inline(always)]
    pub fn size_limits(&self) -> SizeLimits {
        each!(self, |backend| backend.size_limits())
    }

    #[inline]
    pub fn watches(&self) -> &Arc<Watches> {
        each!(self, |backend| &backend.watches)
    }

    #[inline]
    pub fn clock(&self) -> &Clock {
        &self.watches().clock
    }

    /// On a closed store the receiver is disconnected from the start.
    pub fn events(&self, capacity: usize) -> Receiver<Event> {
        each!(self, |backend| backend.events(capacity))
    }

    /// Releases all claims, and fails every call from now on. A second close does nothing.
    pub fn close(&self) -> Result<()> {
        each!(self, |backend| backend.close())
    }

    pub fn export(&self, out: &mut dyn Write) -> Result<()> {
        each!(self, |backend| backend.export(out))
    }

    /// Returns the number of jobs.
    pub fn import(&self, input: &mut dyn BufRead) -> Result<u64> {
        each!(self, |backend| backend.import(input))
    }

    /// Shows `convert` each payload of the queue, and returns how many jobs it converted.
    pub fn migrate(&self, name: &str, options: &QueueOptions, convert: Convert) -> Result<u64> {
        each!(self, |backend| backend.migrate(name, options, convert))
    }
}
