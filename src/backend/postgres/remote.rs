//! Making calls on the server, so that each takes effect once whatever becomes of the connection.
//!
//! A write commits its answer as a *receipt*. After a lost connection the client *recalls* it: it gets
//! that answer, or makes sure that the write never commits and sends it again.

use std::fmt::Write;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};
use postgres::Row;
use postgres::types::{FromSql, Json, ToSql, Type};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};

use super::link::address::Address;
use super::link::call::{Call, call};
use super::link::connections::{Connection, Connections, Dialer, Lent};
use super::link::failure::Failure;
use super::link::rows::{Fate, ShownJob};
use super::state::combiner::Combiner;
use super::state::definitions::Definitions;
use super::state::firing::Firing;
use super::state::pools::Pools;
use super::state::session::Session;
use super::state::waking::Waking;
use crate::model::{
    Clock, Error, HomeProcess, Result, SizeLimits, StoreConfig, Tick, nanos, unique_number, worker_name,
};

const USUAL_PATIENCE: Duration = Duration::from_secs(30);
/// Enough to connect again after the server has restarted.
const LEAST_PATIENCE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

/// A store on a server, as this process has it open.
pub struct Remote {
    pub dialer: Arc<Dialer>,
    connections: Connections,
    quoted_schema: String,
    pub clock: Clock,
    pub size_limits: SizeLimits,
    pub only_looks: bool,
    patience: Duration,
    home: HomeProcess,
    is_closed: AtomicBool,
    /// The numbers of takes are also those of their leases, so they start at random.
    last_request: AtomicI64,
    /// Set by a write, until its moves are folded and retention is applied.
    pub is_untidy: AtomicBool,
    pub tidying: Mutex<()>,
    beating: Mutex<()>,
    /// How many moves this process has folded since it last had the tables vacuumed.
    pub moves_folded: AtomicI64,
    pub session: Session,
    pub definitions: Definitions,
    pub waking: Waking,
    pub pools: Pools,
    pub settlements: Combiner<Vec<Value>, Result<Vec<Fate>>>,
    pub firing: Firing,
}

/// How a function is called, and what comes back.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Read,
    ReadJobs,
    /// It changes the store, and needs no receipt since doing it twice does no harm.
    Upkeep,
    Write,
    Take,
    Recall,
    RecallTake,
}

impl Remote {
    pub fn new(address: Address, config: &StoreConfig) -> Result<Self> {
        let (quoted_schema, dialer) = (address.quoted_schema(), Dialer::new(address)?);
        Ok(Self {
            connections: Connections::new(&dialer),
            dialer,
            quoted_schema,
            clock: config.clock.clone().map_or_else(Clock::of_server, Clock::Manual),
            size_limits: config.size_limits,
            only_looks: config.only_looks,
            patience: config.owner_wait.unwrap_or(USUAL_PATIENCE).min(Duration::from_secs(u32::MAX.into())),
            home: HomeProcess::current(),
            is_closed: false.into(),
            last_request: ((unique_number() >> 2) as i64).into(),
            is_untidy: false.into(),
            tidying: Mutex::default(),
            beating: Mutex::default(),
            moves_folded: 0.into(),
            session: Session::new(),
            definitions: Definitions::default(),
            waking: Waking::new(),
            pools: Pools::default(),
            settlements: Combiner::default(),
            firing: Firing::default(),
        })
    }

    pub fn path(&self) -> &Path {
        &self.dialer.address.shown
    }

    /// Comes before any lock, since in a forked child that may be taken for good.
    pub fn check_open(&self) -> Result<()> {
        match (self.home.is_left(), self.is_closed.load(Relaxed)) {
            (true, _) => Err(Error::Forked),
            (false, true) => Err(Error::StoreClosed),
            (false, false) => Ok(()),
        }
    }

    pub fn check_may_write(&self) -> Result<()> {
        self.check_open()?;
        if self.only_looks { Err(Error::only_looks()) } else { Ok(()) }
    }

    /// `None` once the store is closed.
    pub fn beating(&self) -> Option<MutexGuard<'_, ()>> {
        Some(self.beating.lock()).filter(|_| self.check_open().is_ok())
    }

    /// Fails every call from now on, and returns the connections once those under way have ended.
    pub fn refuse_calls(&self) -> Vec<Lent<'_>> {
        self.is_closed.store(true, Relaxed);
        let until = Instant::now() + self.patience.max(LEAST_PATIENCE);
        drop(self.beating.try_lock_until(until));
        (0..self.dialer.address.connections).map_while(|_| self.connections.lend(until)).collect()
    }

    pub fn read<T: DeserializeOwned>(&self, call: Call) -> Result<T> {
        self.persist(call.patience, |connection| self.ask(connection, &call, Form::Read))
    }

    pub fn read_jobs(&self, call: Call) -> Result<Vec<ShownJob>> {
        self.persist(call.patience, |connection| self.ask_for_jobs(connection, &call))
    }

    pub fn upkeep<T: DeserializeOwned>(&self, call: Call) -> Result<T> {
        self.persist(call.patience, |connection| self.ask(connection, &call, Form::Upkeep))
    }

    pub fn write<T: DeserializeOwned>(&self, call: Call) -> Result<T> {
        let answer = self.write_once(&call, [Form::Write, Form::Recall], |rows| self.answer(&rows))?;
        self.waking.note_change();
        Ok(answer)
    }

    /// A write with no answer.
    pub fn run(&self, call: Call) -> Result<()> {
        self.write::<IgnoredAny>(call).map(drop)
    }

    pub fn take_jobs(&self, call: Call) -> Result<Vec<ShownJob>> {
        let jobs = self.write_once(&call, [Form::Take, Form::RecallTake], |rows| self.jobs(&rows))?;
        if !jobs.is_empty() {
            self.waking.note_change();
        }
        Ok(jobs)
    }

    fn write_once<T>(
        &self,
        call: &Call,
        [form, recall]: [Form; 2],
        decode: impl Fn(Vec<Row>) -> Result<T>,
    ) -> Result<T> {
        self.check_may_write()?;
        // The slot and the number of a request whose answer was lost.
        let mut in_doubt = None;
        let done = self.persist(call.patience, |connection| {
            if let Some((slot, request)) = in_doubt {
                let rows = self.send(connection, &call!("recall", slot), recall, request)?;
                in_doubt = None;
                if !rows.is_empty() {
                    return Ok(decode(rows)?);
                }
            }
            // What was never sent is not in doubt.
            connection.connect()?;
            let request = self.last_request.fetch_add(1, Relaxed) + 1;
            let sent = self.send(connection, call, form, request);
            in_doubt = matches!(sent, Err(Failure::Lost(_))).then_some((connection.slot, request));
            Ok(decode(sent?)?)
        });
        self.is_untidy.store(true, Relaxed);
        in_doubt.into_iter().for_each(|(slot, request)| self.session.give_up_later(slot, request));
        done
    }

    /// Tries until it works or its time is over. It keeps one connection, so nobody replaces its receipt meanwhile.
    pub fn persist<T>(
        &self,
        patience: Option<Duration>,
        mut attempt: impl FnMut(&mut Connection) -> Result<T, Failure>,
    ) -> Result<T> {
        self.check_open()?;
        let until = Instant::now() + patience.unwrap_or(self.patience).min(self.patience).max(LEAST_PATIENCE);
        let all_in_use = || {
            Failure::Lost("all connections to it are waiting for an answer".to_owned())
                .into_error(self.path())
        };
        let (mut connection, mut pause) =
            (self.connections.lend(until).ok_or_else(all_in_use)?, Duration::ZERO);
        // A close may have come first.
        self.check_open()?;
        loop {
            let failure = match attempt(&mut connection) {
                Ok(answer) => {
                    self.spread_news(&mut connection);
                    return Ok(answer);
                }
                Err(Failure::Refused(error)) => return Err(error),
                Err(Failure::SessionEnded) => {
                    self.join(&mut connection).err().unwrap_or(Failure::SessionEnded)
                }
                Err(failure) => failure,
            };
            if Instant::now() + pause >= until || self.check_open().is_err() {
                return Err(failure.into_error(self.path()));
            }
            std::thread::sleep(pause.mul_f64(fastrand::f64()));
            pause = (2 * pause).clamp(Duration::from_millis(10), LONGEST_PAUSE);
        }
    }

    pub fn join(&self, connection: &mut Connection) -> Result<(), Failure> {
        let (name, timeout) = (worker_name(), self.dialer.address.session_timeout);
        let mut state = self.session.state.lock();
        let join = call!("join_store", name.as_bytes(), timeout, state.wants_events, json!(state.signals));
        state.must_join = false;
        drop(state);
        let joined = self.ask::<IgnoredAny>(connection, &join, Form::Read);
        self.session.state.lock().must_join |= joined.is_err();
        joined.map(drop)
    }

    /// The call that left them has committed, so a failure here is not its own. The next upkeep tries again.
    pub fn spread_news(&self, connection: &mut Connection) {
        if connection.take_news() && !self.only_looks {
            let spread = loop {
                match self.ask(connection, &call!("spread_news"), Form::Upkeep) {
                    Ok(false) => self.waking.note_change(),
                    ended => break ended,
                }
            };
            if let Err(Failure::Refused(error @ Error::Server { .. })) = spread {
                error.report("bringing flows up to date");
            }
            connection.take_news();
            self.is_untidy.store(true, Relaxed);
            self.waking.note_change();
        }
    }

    /// One try, on this connection.
    pub fn ask<T: DeserializeOwned>(
        &self,
        connection: &mut Connection,
        call: &Call,
        form: Form,
    ) -> Result<T, Failure> {
        Ok(self.answer(&self.send(connection, call, form, 0)?)?)
    }

    pub fn ask_for_jobs(&self, connection: &mut Connection, call: &Call) -> Result<Vec<ShownJob>, Failure> {
        Ok(self.jobs(&self.send(connection, call, Form::ReadJobs, 0)?)?)
    }

    fn send(
        &self,
        connection: &mut Connection,
        call: &Call,
        form: Form,
        request: i64,
    ) -> Result<Vec<Row>, Failure> {
        let access = match form {
            _ if call.is_alone => "alone",
            Form::Read | Form::ReadJobs => "read",
            _ => "write",
        };
        let manual = matches!(self.clock, Clock::Manual(_));
        let now = manual.then(|| self.clock.wall().0);
        let tick =
            manual.then(|| nanos(self.clock.tick().since(Tick::default())).min(i64::MAX as u64) as i64);
        let slot = connection.slot;
        let mut arguments: Vec<(&(dyn ToSql + Sync), Type)> = vec![
            (&self.quoted_schema, Type::TEXT),
            (&access, Type::TEXT),
            (&self.session.id, Type::INT8),
            (&request, Type::INT8),
            (&now, Type::INT8),
            (&tick, Type::INT8),
            (&slot, Type::INT8),
        ];
        let (schema, function) = (&self.quoted_schema, call.function);
        let mut invocation = format!("{schema}.{function}({schema}.begin_call($1, $2, $3, $4, $5, $6)");
        for (value, kind) in &call.arguments {
            arguments.push((&**value, kind.clone()));
            _ = write!(invocation, ", ${}", arguments.len());
        }
        invocation.push(')');
        let kept = || format!("{schema}.keep_answer($3, $7, $4, to_jsonb({invocation}))");
        let sql = match form {
            Form::Read | Form::Upkeep => format!("SELECT coalesce(to_jsonb({invocation}), 'null')"),
            Form::ReadJobs => format!("SELECT * FROM {invocation}"),
            Form::Write => format!("SELECT {}", kept()),
            Form::Take => format!("SELECT * FROM {schema}.jobs_taken($4, {})", kept()),
            Form::Recall => format!("SELECT * FROM {invocation} answer WHERE answer IS NOT NULL"),
            Form::RecallTake => format!("SELECT * FROM {schema}.jobs_taken($4, {invocation})"),
        };
        connection.query(&sql, &arguments)
    }

    fn answer<T: DeserializeOwned>(&self, rows: &[Row]) -> Result<T> {
        let row = rows.first().ok_or_else(|| self.corrupt("a call gave no answer"))?;
        self.column(row, 0).map(|Json(answer)| answer)
    }

    fn jobs(&self, rows: &[Row]) -> Result<Vec<ShownJob>> {
        let job = |row| {
            Ok(ShownJob::new(self.column::<Json<_>>(row, 0)?.0, self.column(row, 1)?, self.column(row, 2)?))
        };
        rows.iter().map(job).collect()
    }

    fn column<'r, T: FromSql<'r>>(&self, row: &'r Row, index: usize) -> Result<T> {
        row.try_get(index).map_err(|error| self.corrupt(std::error::Error::source(&error).unwrap_or(&error)))
    }

    pub fn corrupt(&self, detail: impl std::fmt::Display) -> Error {
        Error::corrupt(self.path(), detail.to_string())
    }
}
