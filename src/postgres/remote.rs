//! Making calls on the server, so that each takes effect once whatever becomes of the connection.
//!
//! A write commits its answer as a *receipt*. After a lost connection the client *recalls* it: it gets
//! that answer, or makes sure that the write never commits and sends it again.

use std::cell::Cell;
use std::fmt::Write;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};
use postgres::Row;
use postgres::types::{FromSql, Json};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::json;

use super::link::address::Address;
use super::link::call::{Argument, SqlCall, sql};
use super::link::connections::{Connection, Connections, Lent, NO_SLOT};
use super::link::dialer::Dialer;
use super::link::failure::Failure;
use super::link::rows::{ClaimEnd, Fate, JobContext, ShownJob};
use super::link::schema::Identity;
use super::state::ahead::Ahead;
use super::state::combiner::Combiner;
use super::state::definitions::Definitions;
use super::state::firing::Firing;
use super::state::pools::Pools;
use super::state::session::{Session, SessionState};
use super::state::waking::Waking;
use crate::model::{
    Clock, Error, HomeProcess, QueueId, Result, SizeLimits, StoreConfig, Tick, nanos, unique_number,
    worker_name,
};
use crate::waiting::TimeLimit;

const USUAL_PATIENCE: Duration = Duration::from_secs(30);
/// Enough to connect again after the server has restarted.
const LEAST_PATIENCE: Duration = Duration::from_millis(500);
/// A call that has been trying for this long says so.
const TIME_TO_WARNING: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);
/// Beyond this, each write first does a slice of the tidying. Otherwise fast writers would outrun it for good, no
/// vacuum would follow, and each claim would wade through more dead rows.
const MAX_SLICES_BEHIND: u32 = 1;

thread_local!(static ENDS_CLAIMS: Cell<bool> = const { Cell::new(false) });

/// A store on a server, as this process has it open.
pub struct Remote {
    pub dialer: Arc<Dialer>,
    pub connections: Connections,
    /// Set once the schema is found.
    pub identity: OnceLock<Identity>,
    quoted_schema: String,
    pub clock: Clock,
    pub size_limits: SizeLimits,
    pub read_only: bool,
    pub patience: Duration,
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
    /// How many slices of tidying in a row have left more to do.
    slices_behind: AtomicU32,
    pub session: Session,
    pub definitions: Definitions,
    pub waking: Waking,
    pub pools: Pools,
    pub ahead: Ahead,
    pub settlements: Combiner<Vec<ClaimEnd>, Result<Vec<Fate>>>,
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
    /// A write that gives jobs, and keeps its receipt itself.
    Take,
    Recall,
}

impl Remote {
    pub fn new(address: Address, config: &StoreConfig) -> Self {
        let (quoted_schema, dialer) = (address.quoted_schema(), Dialer::new(address));
        Self {
            connections: Connections::new(&dialer),
            dialer,
            quoted_schema,
            clock: config.clock.clone().map_or_else(Clock::of_server, Clock::Manual),
            size_limits: config.size_limits,
            read_only: config.read_only,
            patience: config.owner_wait.unwrap_or(USUAL_PATIENCE).min(Duration::from_secs(u32::MAX.into())),
            home: HomeProcess::current(),
            is_closed: false.into(),
            last_request: ((unique_number() >> 2) as i64).into(),
            is_untidy: false.into(),
            tidying: Mutex::default(),
            beating: Mutex::default(),
            moves_folded: 0.into(),
            slices_behind: 0.into(),
            session: Session::new(),
            definitions: Definitions::default(),
            waking: Waking::new(),
            pools: Pools::default(),
            ahead: Ahead::new(),
            identity: OnceLock::new(),
            settlements: Combiner::default(),
            firing: Firing::default(),
        }
    }

    pub fn path(&self) -> &Path {
        &self.dialer.address.shown
    }

    /// Comes before any lock, since in a forked child that may be taken for good.
    pub fn check_open(&self) -> Result<()> {
        match (self.home.in_forked_child(), self.is_closed.load(Relaxed)) {
            (true, _) => Err(Error::Forked),
            (false, true) => Err(Error::StoreClosed),
            (false, false) => Ok(()),
        }
    }

    pub fn check_may_write(&self) -> Result<()> {
        self.check_open()?;
        if self.read_only { Err(Error::read_only()) } else { Ok(()) }
    }

    /// `None` once the store is closed.
    pub fn beating(&self) -> Option<MutexGuard<'_, ()>> {
        Some(self.beating.lock()).filter(|_| self.check_open().is_ok())
    }

    /// Fails every call from now on, and returns the connections once those under way have ended.
    pub fn refuse_calls(&self) -> Vec<Lent<'_>> {
        self.is_closed.store(true, Relaxed);
        let patience = if self.dialer.health.is_silent() { Duration::ZERO } else { self.patience };
        let until = Instant::now() + patience.max(LEAST_PATIENCE);
        drop(self.beating.try_lock_until(until));
        (0..self.dialer.address.connections).map_while(|_| self.connections.lend(until)).collect()
    }

    pub fn read<T: DeserializeOwned>(&self, call: SqlCall) -> Result<T> {
        self.persist(|connection| self.ask(connection, &call, Form::Read))
    }

    pub fn read_jobs(&self, call: SqlCall) -> Result<Vec<ShownJob>> {
        self.persist(|connection| self.ask_for_jobs(connection, &call))
    }

    pub fn upkeep<T: DeserializeOwned>(&self, call: SqlCall) -> Result<T> {
        self.persist(|connection| self.ask(connection, &call, Form::Upkeep))
    }

    pub fn write<T: DeserializeOwned>(&self, call: SqlCall) -> Result<T> {
        let answer = self.write_once(&call, Form::Write, |_, rows, _| Ok(self.answer(&rows)?))?;
        self.waking.note_change();
        Ok(answer)
    }

    /// A write with no answer.
    pub fn run(&self, call: SqlCall) -> Result<()> {
        self.write::<IgnoredAny>(call).map(drop)
    }

    pub fn take_jobs(&self, queue: QueueId, call: SqlCall) -> Result<Vec<ShownJob>> {
        let jobs = self.write_once(&call, Form::Take, |connection, rows, request| {
            // A receipt has one column, and a take whose jobs would not fit its answer has left some out.
            let has_job =
                |row: &Row| row.len() > 1 && matches!(row.try_get::<_, Option<&[u8]>>(1), Ok(Some(_)));
            match rows.iter().all(has_job) {
                true => Ok(self.jobs(&rows)?),
                false => Ok(self.jobs(&self.send(
                    connection,
                    &sql!("jobs_of_take", queue),
                    Form::ReadJobs,
                    request,
                )?)?),
            }
        })?;
        if !jobs.is_empty() {
            self.waking.note_change();
        }
        Ok(jobs)
    }

    /// `decode` gets the rows of the answer or of its receipt, and the request's number.
    fn write_once<T>(
        &self,
        call: &SqlCall,
        form: Form,
        decode: impl Fn(&mut Connection, Vec<Row>, i64) -> Result<T, Failure>,
    ) -> Result<T> {
        self.check_may_write()?;
        // The number of a request that may have committed, and whose answer the caller does not have.
        let (mut in_doubt, mut slot) = (None, NO_SLOT);
        let done = self.persist(|connection| {
            // These are the calls whose speed counts, and one with no timeout can wait for its socket to fail.
            connection.until = connection.until.filter(|_| TimeLimit::end().is_some());
            if let Some(request) = in_doubt {
                let receipt = self.send(connection, &sql!("recall"), Form::Recall, request)?;
                if !receipt.is_empty() {
                    return decode(connection, receipt, request);
                }
                in_doubt = None;
            }
            if self.slices_behind.load(Relaxed) > MAX_SLICES_BEHIND && TimeLimit::end().is_none() {
                self.tidy_slice(connection)?;
            }
            let request = self.last_request.fetch_add(1, Relaxed) + 1;
            let sent = self.send(connection, call, form, request);
            (in_doubt, slot) =
                (matches!(sent, Ok(_) | Err(Failure::Lost(_))).then_some(request), connection.slot);
            decode(connection, sent?, request)
        });
        self.is_untidy.store(true, Relaxed);
        done.map_err(|error| {
            let Some(request) = in_doubt else { return error };
            // Giving up on a take returns its jobs, so only another write stays in doubt.
            self.session.give_up_later(slot, request);
            match error {
                _ if form == Form::Take => error,
                Error::Unreachable { .. } => error.in_doubt(true),
                other => Error::unreachable(self.path(), format!("its answer was lost, and then: {other}"))
                    .in_doubt(true),
            }
        })
    }

    fn end_of_patience(&self) -> Instant {
        let now = Instant::now();
        TimeLimit::end().into_iter().fold(now + self.patience, Instant::min).max(now + LEAST_PATIENCE)
    }

    /// For a lock whose holder may be waiting for the server, with more patience than this caller has.
    pub fn lock_in_time<'l, T>(&self, lock: &'l Mutex<T>) -> Result<MutexGuard<'l, T>> {
        self.wait_for(self.end_of_patience(), |look| lock.try_lock_for(look))
    }

    /// For what other calls are using. While the server answers them, this one's turn will come.
    fn wait_for<T>(&self, until: Instant, mut get: impl FnMut(Duration) -> Option<T>) -> Result<T> {
        loop {
            match self.dialer.health.wait_for(Some(until), &mut get) {
                None if self.never_gives_up() => self.check_open()?,
                got => return got.ok_or_else(|| Failure::silence().into_error(self.path())),
            }
        }
    }

    /// Makes the calls that end claims. While this process has a pool they outlast any outage, or its jobs would run again.
    pub fn ending_claims<T>(&self, calls: impl FnOnce() -> T) -> T {
        let (outer, done) = (ENDS_CLAIMS.replace(true), calls());
        ENDS_CLAIMS.set(outer);
        done
    }

    fn never_gives_up(&self) -> bool {
        ENDS_CLAIMS.get() && TimeLimit::end().is_none() && !self.pools.lock().is_empty()
    }

    /// Tries until it works or its time is over. It keeps one connection, so nobody replaces its receipt meanwhile.
    pub fn persist<T>(&self, mut attempt: impl FnMut(&mut Connection) -> Result<T, Failure>) -> Result<T> {
        self.check_open()?;
        if TimeLimit::is_spent() {
            return Err(Failure::silence().into_error(self.path()));
        }
        let (began, until, mut pause) = (Instant::now(), self.end_of_patience(), Duration::ZERO);
        let mut connection = self.wait_for(until, |look| self.connections.lend(Instant::now() + look))?;
        // A close may have come first.
        self.check_open()?;
        loop {
            connection.until = Some(until);
            // It is opened first, since what was never sent is not in doubt.
            let failure = match if self.dialer.health.is_silent() {
                Err(Failure::silence())
            } else {
                self.connections.open(&mut connection).and_then(|()| attempt(&mut connection))
            } {
                Ok(answer) => {
                    self.propagate_outcomes(&mut connection);
                    return Ok(answer);
                }
                Err(Failure::Refused(error @ Error::Server { .. })) => {
                    // A statement that is under way as the schema is dropped or upgraded fails in any of many ways.
                    return Err(
                        match self.ask::<IgnoredAny>(&mut connection, &sql!("server_time"), Form::Read) {
                            Err(Failure::Refused(
                                cause @ (Error::StoreGone { .. } | Error::NewerFormat { .. }),
                            )) => cause,
                            _ => error,
                        },
                    );
                }
                Err(Failure::Refused(error)) => return Err(error),
                Err(Failure::SessionEnded) => {
                    self.join(&mut connection).err().unwrap_or(Failure::SessionEnded)
                }
                Err(failure) => failure,
            };
            if Instant::now() + pause >= until && !self.never_gives_up() || self.check_open().is_err() {
                if matches!(failure, Failure::Lost(_)) {
                    self.dialer.health.note_absence();
                }
                return Err(failure.into_error(self.path()));
            }
            if matches!(failure, Failure::Lost(_))
                && began.elapsed() > TIME_TO_WARNING
                && self.dialer.health.should_warn()
            {
                failure.into_error(self.path()).report("still trying");
            }
            std::thread::sleep(pause.mul_f64(fastrand::f64()));
            pause = (2 * pause).clamp(Duration::from_millis(10), LONGEST_PAUSE);
        }
    }

    pub fn join(&self, connection: &mut Connection) -> Result<(), Failure> {
        let (name, timeout) = (worker_name(), self.dialer.address.session_timeout);
        let to_say = |state: &SessionState| (state.wants_events, json!(state.signals()));
        loop {
            let mut state = self.session.state.lock();
            let said = to_say(&state);
            state.must_join = false;
            drop(state);
            let join = sql!("join_store", name.as_bytes(), timeout, said.0, said.1.clone());
            let joined = self.ask::<IgnoredAny>(connection, &join, Form::Read);
            let mut state = self.session.state.lock();
            state.must_join |= joined.is_err();
            // It may have overwritten what another thread has said meanwhile.
            if joined.is_err() || to_say(&state) == said {
                return joined.map(drop);
            }
        }
    }

    /// Returns whether that was all.
    pub fn tidy_slice(&self, connection: &mut Connection) -> Result<bool, Failure> {
        let (is_done, moves): (bool, i64) = self.ask(connection, &sql!("tidy"), Form::Upkeep)?;
        self.moves_folded.fetch_add(moves, Relaxed);
        self.slices_behind
            .store(if is_done { 0 } else { self.slices_behind.load(Relaxed).saturating_add(1) }, Relaxed);
        Ok(is_done)
    }

    /// The call that left them has committed, so a failure here is not its own. The next upkeep tries again.
    pub fn propagate_outcomes(&self, connection: &mut Connection) {
        if connection.take_outcome_changes() && !self.read_only {
            let propagated = loop {
                match self.ask(connection, &sql!("propagate_outcomes"), Form::Upkeep) {
                    Ok(false) => self.waking.note_change(),
                    ended => break ended,
                }
            };
            if let Err(Failure::Refused(error @ Error::Server { .. })) = propagated {
                error.report("bringing flows up to date");
            }
            connection.take_outcome_changes();
            self.is_untidy.store(true, Relaxed);
            self.waking.note_change();
        }
    }

    /// One try, on this connection.
    pub fn ask<T: DeserializeOwned>(
        &self,
        connection: &mut Connection,
        call: &SqlCall,
        form: Form,
    ) -> Result<T, Failure> {
        Ok(self.answer(&self.send(connection, call, form, 0)?)?)
    }

    pub fn ask_for_jobs(
        &self,
        connection: &mut Connection,
        call: &SqlCall,
    ) -> Result<Vec<ShownJob>, Failure> {
        Ok(self.jobs(&self.send(connection, call, Form::ReadJobs, 0)?)?)
    }

    fn send(
        &self,
        connection: &mut Connection,
        call: &SqlCall,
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
        let (schema, function) = (&self.quoted_schema, call.function);
        let settings = self.dialer.is_pooled().then_some(&self.dialer.settings[..]);
        let (opening, first) = match self.identity.get() {
            Some(&Identity::Of { store, client_version }) => (
                "open_call",
                vec![settings.bind(), access.bind(), i64::from(client_version).bind(), store.bind()],
            ),
            _ => (
                "begin_call",
                vec![schema.as_str().bind(), Some(&self.dialer.settings[..]).bind(), access.bind()],
            ),
        };
        let receipt = [self.session.id.bind(), connection.slot.bind(), request.bind()];
        let caller = [&first[..], &receipt, &[now.bind(), tick.bind()]].concat();
        let arguments = [&caller[..], &call.arguments].concat();
        let mut invocation = format!("{schema}.{function}({schema}.{opening}($1");
        (1..caller.len()).for_each(|index| _ = write!(invocation, ", ${}", index + 1));
        invocation.push(')');
        (caller.len()..arguments.len()).for_each(|index| _ = write!(invocation, ", ${}", index + 1));
        invocation.push(')');
        let sql = match form {
            Form::Read | Form::Upkeep => format!("SELECT coalesce(to_jsonb({invocation}), 'null')"),
            Form::ReadJobs | Form::Take => format!("SELECT * FROM {invocation}"),
            Form::Write => format!("SELECT {schema}.keep_answer($5, $6, $7, to_jsonb({invocation}))"),
            Form::Recall => format!("SELECT * FROM {invocation} answer WHERE answer IS NOT NULL"),
        };
        connection.query(sql, arguments)
    }

    fn answer<T: DeserializeOwned>(&self, rows: &[Row]) -> Result<T> {
        let row = rows.first().ok_or_else(|| self.corrupt("a call gave no answer"))?;
        self.column(row, 0).map(|Json(answer)| answer)
    }

    fn jobs(&self, rows: &[Row]) -> Result<Vec<ShownJob>> {
        let job = |row| {
            let name = |column| {
                self.column::<Option<_>>(row, column)
                    .map(|name| name.map(|name| String::from_utf8_lossy(name).into()))
            };
            let context =
                JobContext { version: self.column(row, 3)?, batch_name: name(4)?, worker: name(5)? };
            Ok(ShownJob::new(
                self.column::<Json<_>>(row, 0)?.0,
                self.column(row, 1)?,
                self.column(row, 2)?,
                context,
            ))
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
