//! Keeping the session alive, and telling the server its signals.

use std::collections::BTreeSet;

use serde::de::IgnoredAny;
use serde_json::json;

use crate::backend::postgres::link::call::call;
use crate::backend::postgres::link::connections::Connection;
use crate::backend::postgres::link::failure::Failure;
use crate::backend::postgres::remote::{Form, Remote};
use crate::backend::postgres::state::session::{Signal, SignalKind};
use crate::backend::time_limit::TimeLimit;
use crate::model::{Error, QueueId, QueueSignal, Result, Timestamp, check_bound};

impl Remote {
    /// Keeps the session alive, and this process's idea of the time with the server's.
    pub fn heartbeat(&self, connection: &mut Connection) -> Result<(), Failure> {
        let asked = std::time::SystemTime::now();
        let (is_known, now) = match self.read_only && !self.session.wants_events() {
            true => (true, self.ask(connection, &call!("server_time"), Form::Read)?),
            false => self.ask(connection, &call!("heartbeat"), Form::Read)?,
        };
        self.clock.agree(asked.into(), Timestamp(now));
        if is_known && !self.session.state.lock().must_join {
            return Ok(());
        } else if !is_known && self.session.wants_events() {
            self.session.events.lock().miss(1);
        }
        self.join(connection)
    }

    /// If the server cannot be told now, the next heartbeat that gets through tells it.
    pub fn set_signals(&self, signals: &[Signal], is_on: bool) -> Result<()> {
        self.check_open()?;
        let _in_order = self.session.signalling.lock();
        self.send_signals(signals, is_on)
    }

    fn send_signals(&self, signals: &[Signal], is_on: bool) -> Result<()> {
        let mut state = self.session.state.lock();
        for signal in signals {
            // A new bound replaces the old.
            let (lowest, highest) = (Signal { value: 0, ..*signal }, Signal { value: i64::MAX, ..*signal });
            let old = state
                .signals
                .range(lowest..=highest)
                .next()
                .copied()
                .filter(|_| signal.kind != SignalKind::Closing);
            old.into_iter().for_each(|old| _ = state.signals.remove(&old));
            state.signals.extend(is_on.then_some(*signal));
        }
        drop(state);
        if self.read_only {
            return Ok(());
        }
        let _limit = TimeLimit::brief();
        let sent = self.read::<IgnoredAny>(call!("set_signals", json!(signals), is_on));
        self.session.state.lock().must_join |= sent.is_err();
        self.is_untidy.store(true, std::sync::atomic::Ordering::Relaxed);
        self.waking.note_change();
        sent.map(drop)
            .or_else(|error| if matches!(error, Error::Unreachable { .. }) { Ok(()) } else { Err(error) })
    }

    pub fn set_bound(&self, queue: QueueId, max: usize) -> Result<()> {
        check_bound(max)?;
        self.definition(queue)?;
        self.set_signals(
            &[Signal { value: max.try_into().unwrap_or(i64::MAX), ..Signal::new(queue, SignalKind::Bound) }],
            true,
        )
    }

    pub fn close_when_finished(&self, queues: &[QueueId]) -> Result<()> {
        // The same queues get the same number, so a program that keeps asking adds nothing.
        let set = std::hash::BuildHasher::hash_one(&rustc_hash::FxBuildHasher, BTreeSet::from_iter(queues));
        let member = |&queue| Signal { value: (set >> 1) as i64, ..Signal::new(queue, SignalKind::Closing) };
        self.set_signals(&Vec::from_iter(queues.iter().map(member)), true)
    }

    pub fn signal(&self, queue: QueueId, signal: QueueSignal) -> Result<()> {
        self.check_open()?;
        let (side, is_made) = match signal {
            QueueSignal::Close => return self.set_signals(&[Signal::new(queue, SignalKind::Closed)], true),
            // Ctrl-C on one machine must not end the work of the others.
            QueueSignal::Stop => {
                self.session.state.lock().stopped.insert(queue);
                return Ok(());
            }
            QueueSignal::Attach(side) => (side, true),
            QueueSignal::Detach(side) => (side, false),
        };
        let (_in_order, end) = (self.session.signalling.lock(), Signal::of_end(queue, side));
        let mut state = self.session.state.lock();
        let ends = state.ends.entry(end).or_default();
        *ends = if is_made { *ends + 1 } else { ends.saturating_sub(1) };
        let is_first_or_last = *ends == usize::from(is_made);
        drop(state);
        if is_first_or_last { self.send_signals(&[end], is_made) } else { Ok(()) }
    }

    /// Gives back the jobs of calls that failed while the server was away.
    pub fn make_amends(&self) -> Result<()> {
        let (state, _limit) = (|| self.session.state.lock(), TimeLimit::brief());
        while let Some((slot, request)) = { state().doubts.last().copied() } {
            self.upkeep::<IgnoredAny>(call!("give_up", slot, request))?;
            state().doubts.retain(|doubt| *doubt != (slot, request));
        }
        let unsettled = std::mem::take(&mut state().unsettled);
        self.lapse(&unsettled).inspect_err(|_| state().unsettled.extend(&unsettled))
    }
}
