//! The backend of a process that shares its store. It does all its waiting itself, so an owner holds
//! nothing for a blocked client but a note of what to wake it for.

use std::io::{BufRead, Write};
use std::path::Path;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crossbeam_channel::Receiver;
use parking_lot::Mutex;

use super::caller::{Caller, Effort};
use super::calls::{Calls, lent, with_plain_calls};
use super::ledger::{Ledger, PoolEntry};
use super::route::Route;
use crate::backend::interface::Backend;
use crate::backend::time_limit::TimeLimit;
use crate::backend::watches::Watches;
use crate::model::{
    Ack, BatchChange, BatchId, BatchStatus, BulkChange, Changed, Clock, Cursor, Durability, Encoded, Ending,
    Error, Event, GroupChange, GroupRule, GroupStatus, HistoryRequest, Job, JobChange, JobId, Latency,
    LeaseToken, LostClaims, Migrated, NewJob, OwnedSettlement, PageRequest, PoolEnd, PoolId, PoolSource,
    PoolStanding, PoolTake, Prerequisite, Progress, PushResults, QueueId, QueueInfo, QueueOptions,
    QueueSettings, QueueSignal, QueueStatus, Result, Ring, Sample, Schedule, ScheduleInfo, SendMode,
    SendOutcome, SettingChange, Settlement, Shape, SizeLimits, State, Stats, StoreConfig, TakeOutcome,
    TakeRequest, TakenJob, TakenJobs, Tick, ToMigrate, Topic, UniqueKey, Verified, Wait,
};

const POOL_END_WAIT: Duration = Duration::from_secs(1);

/// Clones share one session.
#[derive(Clone)]
pub(crate) struct Client {
    caller: Caller,
    watches: Arc<Watches>,
    /// Locked for the whole of a close, so that a second caller returns only when it is done.
    link_thread: Arc<Mutex<Option<JoinHandle<Result<()>>>>>,
    /// Keeps signals in the order that the ledger has them in.
    signalling: Arc<Mutex<()>>,
}

impl Client {
    pub fn open(path: &Path, config: &StoreConfig) -> Result<Self> {
        config.size_limits.check()?;
        let (rings, absolute) = (crossbeam_channel::unbounded(), std::path::absolute(path));
        let route = Route::new(absolute.unwrap_or_else(|_| path.to_owned()), config, rings.0.clone());
        let (keeper, kept) = (route.open()?, route.clone());
        let thread =
            std::thread::Builder::new().name("sledq-link".to_owned()).spawn(move || kept.keep(keeper));
        let link_thread =
            Arc::new(Mutex::new(Some(thread.map_err(|cause| Error::io("start a thread for", path, cause))?)));
        let watches = Watches::new(route.clock.clone(), route.clone(), rings);
        Ok(Self { caller: Caller::new(route), watches, link_thread, signalling: Arc::default() })
    }

    fn call<T>(&self, call: impl FnMut(&mut dyn Calls) -> Result<T>) -> Result<T> {
        self.caller.call(Effort::Full, call)
    }

    /// `None` in a forked child, where the lock may be taken for good.
    fn ledger<T>(&self, work: impl FnOnce(&mut Ledger) -> T) -> Option<T> {
        (!self.caller.home.is_left()).then(|| work(&mut self.caller.route.state.lock().ledger))
    }

    fn is_stopped(&self, queue: QueueId) -> bool {
        self.ledger(|ledger| ledger.stopped.contains(&queue)) == Some(true)
    }

    fn remember(&self, (queue, status): (QueueInfo, QueueStatus)) -> QueueInfo {
        self.ledger(|ledger| ledger.last_known.insert(queue.id, status));
        queue
    }

    /// A push that waits for room does so no longer once this process has stopped the queue.
    fn push<T>(&self, wait: Wait, mut push: impl FnMut(&mut dyn Calls, Wait) -> Result<T>) -> Result<T> {
        self.watches.block_until(
            wait,
            |_| None,
            |wait| match self.call(|calls| push(calls, wait)) {
                Err(Error::Full { queue, wanted, .. })
                    if wait.is_patient() && self.is_stopped(wanted.queue) =>
                {
                    Err(Error::Stopped { queue })
                }
                pushed => pushed,
            },
        )
    }

    /// So that a queue is not taken for empty just because its owner has gone since.
    fn note_pushes(&self, queues: impl Iterator<Item = QueueId>, acks: &[Ack]) {
        self.ledger(|ledger| {
            queues.for_each(|queue| ledger.last_known.entry(queue).or_default().counts.ready += 1);
            acks.iter().for_each(|ack| _ = ledger.claims.remove(&ack.token));
        });
    }

    /// A session that has given its claims up need not wait for an owner to learn that they are lost.
    fn has_any<'a>(&self, mut claims: impl Iterator<Item = &'a LeaseToken>) -> bool {
        self.ledger(|ledger| claims.any(|claim| ledger.claims.contains_key(claim))) != Some(false)
            || self.caller.route.state.lock().link.is_some()
            || !self.is_open()
    }

    fn forget_claims(&self, claims: &[(LeaseToken, OwnedSettlement)]) {
        self.ledger(|ledger| claims.iter().for_each(|(token, _)| _ = ledger.claims.remove(token)));
    }

    /// The ledger keeps the claims meanwhile, so that no owner gives their jobs to another.
    fn settle_later(&self, claims: Vec<(LeaseToken, OwnedSettlement)>) -> Result<()> {
        let this = self.clone();
        let settle = move || {
            let settled = loop {
                match this.call(|calls| calls.settle(&claims)) {
                    Err(Error::Unreachable { .. }) if this.has_any(claims.iter().map(|(token, _)| token)) => {
                    }
                    settled => break settled,
                }
            };
            this.forget_claims(&claims);
            settled.err().inspect(|error| error.report("a job that was popped may come again"));
        };
        std::thread::Builder::new()
            .name("sledq-overdue".to_owned())
            .spawn(settle)
            .map(drop)
            .map_err(Error::no_thread)
    }

    /// Whether the caller's timeout has ended, and no owner has been missed for longer than a call waits for one.
    fn is_briefly_silent(&self) -> bool {
        let route = &self.caller.route;
        TimeLimit::end().is_some_and(|end| end <= Instant::now())
            && route.state.lock().silent_since.is_none_or(|since| since.elapsed() < route.owner_wait())
    }

    /// For a call that changes nothing.
    fn read<T>(&self, call: impl FnMut(&mut dyn Calls) -> Result<T>) -> Result<T> {
        self.call(call).map_err(|error| error.in_doubt(false))
    }

    fn is_open(&self) -> bool {
        !self.caller.home.is_left() && self.caller.route.state.lock().end.is_none()
    }
}

fn note_claims(ledger: &mut Ledger, jobs: &[TakenJob]) {
    ledger.claims.extend(jobs.iter().map(|job| (job.token, Tick::default())));
}

macro_rules! forward {
    ($(fn $name:ident($($argument:ident: $by:ident $type:ty),*) -> $answer:ty;)*) => {$(
        fn $name(&self, $($argument: lent!($by $type)),*) -> Result<$answer> {
            self.call(|calls| calls.$name($($argument),*))
        }
    )*};
}

impl Backend for Client {
    with_plain_calls! { forward
        fn set_schedule(name: by_ref str, schedule: by_ref Schedule, job: by_ref NewJob) -> ();
        fn save_step(claim: by_value LeaseToken, name: by_ref str, result: by_ref Encoded) -> ();
    }

    fn path(&self) -> &Path {
        &self.caller.route.path
    }

    fn with_durability(self: Arc<Self>, durability: Durability) -> Arc<dyn Backend> {
        let mut client = Arc::unwrap_or_clone(self);
        client.caller.durability = durability;
        Arc::new(client)
    }

    fn size_limits(&self) -> SizeLimits {
        if self.caller.home.is_left() { SizeLimits::default() } else { self.caller.route.state.lock().limits }
    }

    fn clock(&self) -> &Clock {
        &self.caller.route.clock
    }

    fn is_live(&self) -> bool {
        self.caller.call(Effort::Brief, |calls| calls.is_live()).unwrap_or_else(|_| self.is_open())
    }

    fn events(&self, capacity: usize) -> Receiver<Event> {
        if !self.is_open() {
            return crossbeam_channel::bounded(1).1;
        }
        let events = self.caller.route.state.lock().events.listen(capacity);
        self.caller.tell(|_| true, |calls| calls.send_events());
        events
    }

    fn close(&self) -> Result<()> {
        let mut link_thread = self.link_thread.lock();
        let Some(thread) = link_thread.take() else { return Ok(()) };
        self.caller.route.close();
        self.caller.hang_up();
        // A panic has been printed, and has dropped the store.
        let closed = thread.join().unwrap_or(Ok(()));
        self.watches.close();
        self.caller.route.leave();
        closed
    }

    fn open_queue(&self, name: &str, options: &QueueOptions) -> Result<QueueInfo> {
        self.call(|calls| calls.open_queue(name, options)).map(|found| self.remember(found))
    }

    fn find_queue(&self, name: &str) -> Result<Option<QueueInfo>> {
        Ok(self.call(|calls| calls.find_queue(name))?.map(|found| self.remember(found)))
    }

    fn set_bound(&self, queue: QueueId, max: usize) -> Result<()> {
        let note = |ledger: &mut Ledger, (): &()| _ = ledger.bounds.insert(queue, max);
        self.caller.call_noting(Effort::Full, |_| {}, |calls, _| calls.set_bound(queue, max), Some(note))
    }

    fn signal(&self, queue: QueueId, signal: QueueSignal) {
        if !self.caller.home.is_left() {
            let _in_order = self.signalling.lock();
            self.caller.tell(|ledger| ledger.note(queue, signal), |calls| calls.signal(queue, signal));
            // A commit that waits for room in one queue may also push to this one.
            if matches!(signal, QueueSignal::Stop | QueueSignal::Close) {
                self.watches.ring(Ring::All);
            }
        }
    }

    fn close_when_finished(&self, queues: &[QueueId]) -> Result<()> {
        let note = |ledger: &mut Ledger, (): &()| _ = ledger.closing_sets.insert(queues.to_vec());
        self.caller.call_noting(
            Effort::Full,
            |_| {},
            |calls, _| calls.close_when_finished(queues),
            Some(note),
        )
    }

    fn status(&self, queue: QueueId) -> QueueStatus {
        let asked = self.caller.call(Effort::Brief, |calls| calls.status(queue));
        let status = self.ledger(|ledger| {
            ledger.last_known.extend(asked.as_ref().ok().map(|status| (queue, *status)));
            let known = ledger.last_known.get(&queue).copied().unwrap_or_default();
            QueueStatus {
                is_stopped: known.is_stopped || ledger.stopped.contains(&queue),
                is_closed: known.is_closed || ledger.closed.contains(&queue),
                ..known
            }
        });
        status.filter(|_| !matches!(asked, Err(Error::StoreClosed))).unwrap_or_else(QueueStatus::gone)
    }

    fn holds(&self, topic: Topic) -> Result<bool> {
        let holds = self.call(|calls| calls.holds(topic))?;
        Ok(holds
            || matches!(topic, Topic::Queue(queue, _) | Topic::Room(queue, ..) if self.is_stopped(queue)))
    }

    fn watches(&self) -> &Arc<Watches> {
        &self.watches
    }

    #[cfg(feature = "async")]
    fn prompt(&self) -> Option<&dyn Backend> {
        None
    }

    fn commit(&self, jobs: &[NewJob], acks: &[Ack], wait: Wait) -> Result<PushResults> {
        if !acks.is_empty() && !self.has_any(acks.iter().map(|ack| &ack.token)) {
            return Err(Error::LeaseLost);
        }
        let pushed = self.push(wait, |calls, wait| calls.commit(jobs, acks, wait))?;
        self.note_pushes(
            jobs.iter().zip(&pushed).filter(|(_, pushed)| pushed.is_new()).map(|(job, _)| job.queue),
            acks,
        );
        Ok(pushed)
    }

    fn send(&self, job: &NewJob, mode: SendMode) -> Result<SendOutcome> {
        let sent = match mode {
            SendMode::Buffered(wait) => {
                self.push(wait, |calls, wait| calls.send(job, SendMode::Buffered(wait)))
            }
            SendMode::TryRendezvous => self.call(|calls| calls.send(job, mode)),
        }?;
        self.note_pushes(matches!(sent, SendOutcome::Stored(_)).then_some(job.queue).into_iter(), &[]);
        Ok(sent)
    }

    fn hand_over(&self, queue: QueueId, message: JobId, wait: Wait) -> Result<SendOutcome> {
        let awaits = |sent: &SendOutcome| {
            (*sent == SendOutcome::NobodyWaiting).then_some(Topic::Handover(queue, message))
        };
        let ask = |wait| match self.is_stopped(queue) {
            true => self
                .call(|calls| calls.hand_over(queue, message, Wait::Never))
                .map(|sent| awaits(&sent).map_or(sent, |_| SendOutcome::Disconnected)),
            false => self.call(|calls| calls.hand_over(queue, message, wait)),
        };
        match self.watches.block_until(wait, awaits, ask)? {
            SendOutcome::NobodyWaiting if matches!(wait, Wait::For(_)) => ask(Wait::Never),
            sent => Ok(sent),
        }
    }

    fn take(&self, request: TakeRequest) -> Result<TakeOutcome<TakenJobs>> {
        let note = |ledger: &mut Ledger, taken: &TakeOutcome<TakenJobs>| {
            request.confirms.iter().for_each(|message| _ = ledger.claims.remove(message));
            if let TakeOutcome::Taken(jobs) = taken {
                note_claims(ledger, jobs);
            }
        };
        let taken = self.watches.block_until(
            request.wait,
            |taken| matches!(taken, TakeOutcome::Nothing).then(|| request.topic()),
            |wait| {
                if self.is_stopped(request.queue) && self.is_open() {
                    request.confirms.map(|message| self.settle(&[(message, Settlement::Pop)])).transpose()?;
                    return Ok(TakeOutcome::Ended);
                }
                self.caller.call_noting(
                    Effort::Full,
                    |_| {},
                    |calls, _| calls.take(TakeRequest { wait, ..request }),
                    Some(note),
                )
            },
        );
        match taken {
            // A worker that polls outlasts a change of owner, as one that waits does. A receiver must learn that
            // its last message is not confirmed.
            Err(Error::Unreachable { .. }) if !request.as_receiver && self.is_briefly_silent() => {
                Ok(TakeOutcome::Nothing)
            }
            // The next link returns whatever it has taken.
            taken => taken.map_err(|error| error.in_doubt(false)),
        }
    }

    fn settle(&self, claims: &[(LeaseToken, Settlement)]) -> Result<LostClaims> {
        if !self.has_any(claims.iter().map(|(token, _)| token)) {
            return Ok(LostClaims(claims.iter().map(|(token, _)| token.id).collect()));
        }
        // The owner logs it too, and with more details, but not where the one who ran the job would look.
        #[cfg(feature = "tracing")]
        for (token, settlement) in claims {
            if let Settlement::Retry { error, .. } | Settlement::Fail { error } = *settlement
                && self.caller.route.has_owner_elsewhere()
            {
                crate::model::log::trace!(WARN, id = token.id.0, error = error, "an attempt failed");
            }
        }
        let claims = Vec::from_iter(claims.iter().map(|(token, settlement)| (*token, settlement.owned())));
        let settled = self.call(|calls| calls.settle(&claims));
        if matches!(settled, Err(Error::Unreachable { .. })) && TimeLimit::cutoff().is_some() {
            return self.settle_later(claims).map(|()| LostClaims::default());
        }
        self.forget_claims(&claims);
        settled
    }

    fn extend(&self, claims: &[LeaseToken], duration: Duration) -> Result<LostClaims> {
        let until = self.clock().tick().plus(duration);
        let note = |ledger: &mut Ledger| {
            claims.iter().for_each(|claim| {
                ledger.claims.get_mut(claim).into_iter().for_each(|end| *end = until.max(*end))
            });
        };
        self.caller.call_noting(
            Effort::Full,
            note,
            |calls, _| calls.extend(claims, duration),
            None::<fn(&mut Ledger, &LostClaims)>,
        )
    }

    fn is_held(&self, claim: LeaseToken) -> bool {
        let is_known = || self.ledger(|ledger| ledger.claims.contains_key(&claim)) == Some(true);
        let is_held = is_known()
            && match self.caller.call(Effort::Brief, |calls| calls.holds(Topic::Lost(claim))) {
                Ok(is_lost) => !is_lost,
                Err(error) => !error.is_job_gone() && is_known(),
            };
        if !is_held {
            self.ledger(|ledger| ledger.claims.remove(&claim));
        }
        is_held
    }

    fn add_pool(&self, id: PoolId, sources: &[PoolSource]) -> Result<()> {
        let standing =
            PoolStanding { id, sources: sources.to_vec(), busy: Vec::new(), ends_when_finished: false };
        let note = |ledger: &mut Ledger, (): &()| {
            _ = ledger.pools.insert(id, PoolEntry { standing, busy: Default::default() })
        };
        self.caller.call_noting(Effort::Full, |_| {}, |calls, _| calls.add_pool(id, sources), Some(note))
    }

    fn take_for_pool(&self, id: PoolId, mut done: &[QueueId], max: usize, wait: Wait) -> Result<PoolTake> {
        let note = |ledger: &mut Ledger, taken: &PoolTake| {
            if let PoolTake::Taken(jobs) = taken {
                note_claims(ledger, jobs);
                if let Some(pool) = ledger.pools.get_mut(&id) {
                    jobs.iter().for_each(|job| *pool.busy.entry(job.token.queue).or_default() += 1);
                }
            }
        };
        self.watches.block_until(
            wait,
            |taken| matches!(taken, PoolTake::Nothing).then_some(Topic::Pool(id)),
            |wait| {
                if self.ledger(|ledger| ledger.pools.contains_key(&id)) == Some(false) && self.is_open() {
                    return Ok(PoolTake::Ended(Ending::Stopped));
                }
                let done = std::mem::take(&mut done);
                let note_done = |ledger: &mut Ledger| {
                    if let Some(pool) = ledger.pools.get_mut(&id) {
                        done.iter().for_each(|queue| {
                            pool.busy
                                .get_mut(queue)
                                .into_iter()
                                .for_each(|busy| *busy = busy.saturating_sub(1))
                        });
                    }
                };
                // A later owner has heard of `done` from the ledger.
                let take = |calls: &mut dyn Calls, is_first| {
                    calls.take_for_pool(id, if is_first { done } else { &[] }, max, wait)
                };
                self.caller.call_noting(Effort::Full, note_done, take, Some(note))
            },
        )
    }

    fn end_pool(&self, id: PoolId, when: PoolEnd) {
        let note = |ledger: &mut Ledger| match when {
            PoolEnd::Now => ledger.pools.remove(&id).is_some(),
            PoolEnd::WhenFinished => {
                ledger.pools.get_mut(&id).map(|pool| pool.standing.ends_when_finished = true).is_some()
            }
        };
        // The ledger keeps the pool from taking more, so a frozen owner need not hold its shutdown up.
        let _limit = TimeLimit::for_answers(POOL_END_WAIT);
        self.caller.tell(note, |calls| calls.end_pool(id, when));
        if when == PoolEnd::Now {
            self.watches.ring(Ring::Holds(Topic::Pool(id)));
        }
    }

    fn wait_for_job(&self, id: JobId, timeout: Duration) -> Result<Option<Job>> {
        self.watches.block_until(
            Wait::For(timeout),
            |job: &Option<Job>| job.is_none().then_some(Topic::End(id)),
            |_| self.read(|calls| calls.finished_job(id)),
        )
    }

    fn wait_for_batch(&self, batch: BatchId, timeout: Duration) -> Result<BatchStatus> {
        let awaits = |status: &BatchStatus| (!status.is_finished()).then_some(Topic::End(JobId(batch.0)));
        self.watches.block_until(Wait::For(timeout), awaits, |_| self.read(|calls| calls.batch_status(batch)))
    }

    fn backup(&self, path: &Path) -> Result<()> {
        // The owner has a working directory of its own.
        let path = std::path::absolute(path).map_err(|cause| Error::io("resolve", path, cause))?;
        self.call(|calls| calls.backup(&path))
    }

    fn export(&self, out: &mut dyn Write) -> Result<()> {
        self.caller.call(Effort::OneOwner, |calls| calls.export(out))
    }

    fn import(&self, input: &mut dyn BufRead) -> Result<u64> {
        self.caller.call(Effort::OneOwner, |calls| calls.import(input))
    }

    fn migrate(
        &self,
        name: &str,
        options: &QueueOptions,
        convert: &mut dyn FnMut(ToMigrate) -> Result<Migrated>,
    ) -> Result<u64> {
        self.caller.call(Effort::OneOwner, |calls| calls.migrate(name, options, convert))
    }
}
