//! Keeping the session alive, and telling the server its signals.

use serde::de::IgnoredAny;
use serde_json::json;

use crate::model::{Error, Ledger, Result, Timestamp};
use crate::postgres::link::call::sql;
use crate::postgres::link::connections::Connection;
use crate::postgres::link::failure::Failure;
use crate::postgres::remote::{Form, Remote};
use crate::postgres::state::session::Signal;
use crate::waiting::TimeLimit;

impl Remote {
    /// Keeps the session alive, and this process's idea of the time with the server's.
    pub fn heartbeat(&self, connection: &mut Connection) -> Result<(), Failure> {
        let asked = std::time::SystemTime::now();
        let (is_known, now) = match self.read_only && !self.session.wants_events() {
            true => (true, self.ask(connection, &sql!("server_time"), Form::Read)?),
            false => self.ask(connection, &sql!("heartbeat"), Form::Read)?,
        };
        self.clock.agree(asked.into(), Timestamp(now));
        if is_known && !self.session.state.lock().must_join {
            return Ok(());
        } else if !is_known && self.session.wants_events() {
            self.session.events.lock().miss(1);
        }
        self.join(connection)
    }

    /// The ledger comes first, so that a session which joins again meanwhile does not take the signals back.
    pub fn note_and_signal(&self, signals: &[Signal], note: impl FnOnce(&mut Ledger)) -> Result<()> {
        let _in_order = self.session.signalling.lock();
        note(&mut self.session.state.lock().ledger);
        self.send_signals(signals, true)
    }

    /// If the server cannot be told now, the next heartbeat that gets through tells it.
    pub fn send_signals(&self, signals: &[Signal], is_on: bool) -> Result<()> {
        if self.read_only {
            return Ok(());
        }
        let _limit = TimeLimit::brief();
        let sent = self.read::<IgnoredAny>(sql!("set_signals", json!(signals), is_on));
        self.session.state.lock().must_join |= sent.is_err();
        self.is_untidy.store(true, std::sync::atomic::Ordering::Relaxed);
        self.waking.note_change();
        sent.map(drop)
            .or_else(|error| if matches!(error, Error::Unreachable { .. }) { Ok(()) } else { Err(error) })
    }

    /// Gives back the jobs of calls that failed while the server was away.
    pub fn release_after_outage(&self) -> Result<()> {
        let (state, _limit) = (|| self.session.state.lock(), TimeLimit::brief());
        while let Some((slot, request)) = { state().doubts.last().copied() } {
            self.upkeep::<IgnoredAny>(sql!("give_up", slot, request))?;
            state().doubts.retain(|doubt| *doubt != (slot, request));
        }
        let unsettled = std::mem::take(&mut state().unsettled);
        self.lapse(&unsettled).inspect_err(|_| state().unsettled.extend(&unsettled))
    }
}
