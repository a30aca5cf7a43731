//! Each function and method, called with no more than its released bounds.

use super::*;

mod backoff {
    use super::*;

    const fn fixed(delay: Duration) -> Backoff {
        Backoff::fixed(delay)
    }
    const fn exponential(first: Duration, cap: Duration) -> Backoff {
        Backoff::exponential(first, cap)
    }
}

mod claim {
    use super::*;

    fn id<T>(this: &Claim<T>) -> JobId {
        this.id()
    }
    fn attempt<T>(this: &Claim<T>) -> u32 {
        this.attempt()
    }
    fn group<T>(this: &Claim<T>) -> Option<&str> {
        this.group()
    }
    fn extend<T>(this: &Claim<T>, duration: Duration) -> Result<()> {
        this.extend(duration)
    }
    fn report_progress<T>(this: &Claim<T>, done: u64, total: u64) -> Result<()> {
        this.report_progress(done, total)
    }
    fn ack<T>(this: Claim<T>) -> Result<()> {
        this.ack()
    }
    fn ack_with<T, R: Serialize + ?Sized>(this: Claim<T>, result: &R) -> Result<()> {
        this.ack_with(result)
    }
    fn retry<T>(this: Claim<T>, error: impl Display) -> Result<()> {
        this.retry(error)
    }
    fn retry_after<T>(this: Claim<T>, delay: Duration, error: impl Display) -> Result<()> {
        this.retry_after(delay, error)
    }
    fn fail<T>(this: Claim<T>, error: impl Display) -> Result<()> {
        this.fail(error)
    }
    fn release<T>(this: Claim<T>) -> Result<()> {
        this.release()
    }
    fn snooze<T>(this: Claim<T>, delay: Duration) -> Result<()> {
        this.snooze(delay)
    }
}

mod counts {
    use super::*;

    fn of(this: &Counts, state: State) -> u64 {
        this.of(state)
    }
    fn unfinished(this: &Counts) -> u64 {
        this.unfinished()
    }
}

mod failure {
    use super::*;

    fn retry(error: impl Display) -> Failure {
        Failure::retry(error)
    }
    fn retry_after(delay: Duration, error: impl Display) -> Failure {
        Failure::retry_after(delay, error)
    }
    fn permanent(error: impl Display) -> Failure {
        Failure::permanent(error)
    }
    fn snooze(delay: Duration) -> Failure {
        Failure::snooze(delay)
    }
}

mod job {
    use super::*;

    fn id(this: &Job) -> JobId {
        this.id()
    }
    fn queue(this: &Job) -> &str {
        this.queue()
    }
    fn state(this: &Job) -> State {
        this.state()
    }
    fn score(this: &Job) -> i64 {
        this.score()
    }
    fn group(this: &Job) -> Option<&str> {
        this.group()
    }
    fn attempts(this: &Job) -> u32 {
        this.attempts()
    }
    fn max_attempts(this: &Job) -> u32 {
        this.max_attempts()
    }
    fn created(this: &Job) -> SystemTime {
        this.created()
    }
    fn updated(this: &Job) -> SystemTime {
        this.updated()
    }
    fn due(this: &Job) -> Option<SystemTime> {
        this.due()
    }
    fn errors(this: &Job) -> &[JobError] {
        this.errors()
    }
    fn last_error(this: &Job) -> Option<&str> {
        this.last_error()
    }
    fn progress(this: &Job) -> Option<Progress> {
        this.progress()
    }
    fn payload<T: DeserializeOwned>(this: &Job) -> Result<T> {
        this.payload()
    }
    fn result<R: DeserializeOwned>(this: &Job) -> Result<Option<R>> {
        this.result()
    }
    fn payload_bytes(this: &Job) -> &[u8] {
        this.payload_bytes()
    }
    fn result_bytes(this: &Job) -> Option<&[u8]> {
        this.result_bytes()
    }
    fn codec(this: &Job) -> Codec {
        this.codec()
    }
    fn cursor(this: &Job) -> Cursor {
        this.cursor()
    }
}

mod job_error {
    use super::*;

    fn attempt(this: &JobError) -> u32 {
        this.attempt()
    }
    fn at(this: &JobError) -> SystemTime {
        this.at()
    }
    fn message(this: &JobError) -> &str {
        this.message()
    }
}

mod job_event {
    use super::*;

    fn kind(this: &JobEvent) -> EventKind {
        this.kind()
    }
    fn queue(this: &JobEvent) -> &str {
        this.queue()
    }
    fn id(this: &JobEvent) -> JobId {
        this.id()
    }
}

mod job_options {
    use super::*;

    fn new() -> JobOptions {
        JobOptions::new()
    }
    fn score(this: JobOptions, score: i64) -> JobOptions {
        this.score(score)
    }
    fn priority(this: JobOptions, priority: Priority) -> JobOptions {
        this.priority(priority)
    }
    fn delay(this: JobOptions, delay: Duration) -> JobOptions {
        this.delay(delay)
    }
    fn run_at(this: JobOptions, time: SystemTime) -> JobOptions {
        this.run_at(time)
    }
    fn max_attempts(this: JobOptions, attempts: u32) -> JobOptions {
        this.max_attempts(attempts)
    }
    fn backoff(this: JobOptions, backoff: Backoff) -> JobOptions {
        this.backoff(backoff)
    }
    fn time_limit(this: JobOptions, limit: Duration) -> JobOptions {
        this.time_limit(limit)
    }
    fn group(this: JobOptions, group: impl AsRef<str>) -> JobOptions {
        this.group(group)
    }
    fn hold_key(this: JobOptions, hold: Hold) -> JobOptions {
        this.hold_key(hold)
    }
}

mod jobs {
    use super::*;

    fn after(this: Jobs, cursor: Cursor) -> Jobs {
        this.after(cursor)
    }
}

mod limits {
    use super::*;

    fn new() -> Limits {
        Limits::new()
    }
    fn max_running(this: Limits, jobs: u32) -> Limits {
        this.max_running(jobs)
    }
    fn min_interval(this: Limits, interval: Duration) -> Limits {
        this.min_interval(interval)
    }
    fn rate(this: Limits, starts: u32, period: Duration) -> Limits {
        this.rate(starts, period)
    }
}

mod manual_clock {
    use super::*;

    fn new(start: SystemTime) -> ManualClock {
        ManualClock::new(start)
    }
    fn now(this: &ManualClock) -> SystemTime {
        this.now()
    }
    fn advance(this: &ManualClock, duration: Duration) {
        this.advance(duration)
    }
    fn set(this: &ManualClock, time: SystemTime) {
        this.set(time)
    }
}

mod missed {
    use super::*;

    fn count(this: &Missed) -> u64 {
        this.count()
    }
}

mod persistent_queue {
    use super::*;

    fn jobs<T>(this: &PersistentQueue<T>, state: State) -> Jobs {
        this.jobs(state)
    }
    fn all_jobs<T>(this: &PersistentQueue<T>) -> Jobs {
        this.all_jobs()
    }
    fn clear<T>(this: &PersistentQueue<T>) -> Result<u64> {
        this.clear()
    }
    fn purge<T>(this: &PersistentQueue<T>, state: State, min_age: Duration) -> Result<u64> {
        this.purge(state, min_age)
    }
    fn retry_all<T>(this: &PersistentQueue<T>, state: State, min_age: Duration) -> Result<u64> {
        this.retry_all(state, min_age)
    }
    fn pause<T>(this: &PersistentQueue<T>) -> Result<()> {
        this.pause()
    }
    fn resume<T>(this: &PersistentQueue<T>) -> Result<()> {
        this.resume()
    }
    fn is_paused<T>(this: &PersistentQueue<T>) -> bool {
        this.is_paused()
    }
    fn set_limits<T>(this: &PersistentQueue<T>, limits: Limits) -> Result<()> {
        this.set_limits(limits)
    }
    fn set_default_group_limits<T>(this: &PersistentQueue<T>, limits: Limits) -> Result<()> {
        this.set_default_group_limits(limits)
    }
    fn set_group_limits<T>(this: &PersistentQueue<T>, group: &str, limits: Limits) -> Result<()> {
        this.set_group_limits(group, limits)
    }
    fn pause_group<T>(this: &PersistentQueue<T>, group: &str, until: SystemTime) -> Result<()> {
        this.pause_group(group, until)
    }
    fn resume_group<T>(this: &PersistentQueue<T>, group: &str) -> Result<()> {
        this.resume_group(group)
    }
    fn key_holder<T>(this: &PersistentQueue<T>, key: impl AsRef<str>) -> Result<Option<JobId>> {
        this.key_holder(key)
    }
    fn forget_key<T>(this: &PersistentQueue<T>, key: impl AsRef<str>) -> Result<bool> {
        this.forget_key(key)
    }
    fn schedules<T>(this: &PersistentQueue<T>) -> Result<Vec<ScheduleInfo>> {
        this.schedules()
    }
    fn remove_schedule<T>(this: &PersistentQueue<T>, name: &str) -> Result<bool> {
        this.remove_schedule(name)
    }
    fn push<T: Serialize + DeserializeOwned>(this: &PersistentQueue<T>, value: &T) -> Result<JobId> {
        this.push(value)
    }
    fn push_with<T: Serialize + DeserializeOwned>(
        this: &PersistentQueue<T>,
        value: &T,
        options: JobOptions,
    ) -> Result<JobId> {
        this.push_with(value, options)
    }
    fn try_push<T: Serialize + DeserializeOwned>(this: &PersistentQueue<T>, value: &T) -> Result<JobId> {
        this.try_push(value)
    }
    fn push_timeout<T: Serialize + DeserializeOwned>(
        this: &PersistentQueue<T>,
        value: &T,
        timeout: Duration,
    ) -> Result<JobId> {
        this.push_timeout(value, timeout)
    }
    fn push_batch<'a, T: Serialize + DeserializeOwned + 'a>(
        this: &PersistentQueue<T>,
        values: impl IntoIterator<Item = &'a T>,
    ) -> Result<Vec<JobId>> {
        this.push_batch(values)
    }
    fn push_unique<T: Serialize + DeserializeOwned>(
        this: &PersistentQueue<T>,
        key: impl AsRef<str>,
        value: &T,
        options: JobOptions,
    ) -> Result<Pushed> {
        this.push_unique(key, value, options)
    }
    fn push_unique_batch<'a, T: Serialize + DeserializeOwned + 'a, K: AsRef<str>>(
        this: &PersistentQueue<T>,
        jobs: impl IntoIterator<Item = (K, &'a T)>,
        options: JobOptions,
    ) -> Result<Vec<Pushed>> {
        this.push_unique_batch(jobs, options)
    }
    fn schedule<T: Serialize + DeserializeOwned>(
        this: &PersistentQueue<T>,
        name: &str,
        schedule: Schedule,
        value: &T,
    ) -> Result<()> {
        this.schedule(name, schedule, value)
    }
    fn schedule_with<T: Serialize + DeserializeOwned>(
        this: &PersistentQueue<T>,
        name: &str,
        schedule: Schedule,
        value: &T,
        options: JobOptions,
    ) -> Result<()> {
        this.schedule_with(name, schedule, value, options)
    }
    fn pop<T: DeserializeOwned>(this: &PersistentQueue<T>) -> Result<Option<T>> {
        this.pop()
    }
    fn try_pop<T: DeserializeOwned>(this: &PersistentQueue<T>) -> Result<Option<T>> {
        this.try_pop()
    }
    fn pop_timeout<T: DeserializeOwned>(this: &PersistentQueue<T>, timeout: Duration) -> Result<Option<T>> {
        this.pop_timeout(timeout)
    }
    fn pop_batch<T: DeserializeOwned>(this: &PersistentQueue<T>, max: usize) -> Result<Vec<T>> {
        this.pop_batch(max)
    }
    fn claim<T: DeserializeOwned>(this: &PersistentQueue<T>) -> Result<Option<Claim<T>>> {
        this.claim()
    }
    fn try_claim<T: DeserializeOwned>(this: &PersistentQueue<T>) -> Result<Option<Claim<T>>> {
        this.try_claim()
    }
    fn claim_timeout<T: DeserializeOwned>(
        this: &PersistentQueue<T>,
        timeout: Duration,
    ) -> Result<Option<Claim<T>>> {
        this.claim_timeout(timeout)
    }
    fn claim_batch<T: DeserializeOwned>(this: &PersistentQueue<T>, max: usize) -> Result<Vec<Claim<T>>> {
        this.claim_batch(max)
    }
    fn iter<T: DeserializeOwned>(this: &PersistentQueue<T>) -> Iter<'_, T> {
        this.iter()
    }
    fn try_iter<T: DeserializeOwned>(this: &PersistentQueue<T>) -> TryIter<'_, T> {
        this.try_iter()
    }
    fn claims<T: DeserializeOwned>(this: &PersistentQueue<T>) -> Claims<'_, T> {
        this.claims()
    }
    fn open<T: Serialize + DeserializeOwned>(path: impl AsRef<Path>) -> Result<PersistentQueue<T>> {
        PersistentQueue::open(path)
    }
    fn name<T>(this: &PersistentQueue<T>) -> &str {
        this.name()
    }
    fn store<T>(this: &PersistentQueue<T>) -> &Store {
        this.store()
    }
    fn len<T>(this: &PersistentQueue<T>) -> usize {
        this.len()
    }
    fn is_empty<T>(this: &PersistentQueue<T>) -> bool {
        this.is_empty()
    }
    fn is_finished<T>(this: &PersistentQueue<T>) -> bool {
        this.is_finished()
    }
    fn counts<T>(this: &PersistentQueue<T>) -> Counts {
        this.counts()
    }
    fn stats<T>(this: &PersistentQueue<T>) -> Result<Stats> {
        this.stats()
    }
    fn num_waiting<T>(this: &PersistentQueue<T>) -> usize {
        this.num_waiting()
    }
    fn close<T>(this: &PersistentQueue<T>) {
        this.close()
    }
    fn is_closed<T>(this: &PersistentQueue<T>) -> bool {
        this.is_closed()
    }
    fn is_stopped<T>(this: &PersistentQueue<T>) -> bool {
        this.is_stopped()
    }
    fn stop<T>(this: &PersistentQueue<T>) {
        this.stop()
    }
}

mod pool {
    use super::*;

    fn wait(this: &Pool) -> Result<Shutdown> {
        this.wait()
    }
    fn wait_until_finished(this: &Pool) -> Result<Shutdown> {
        this.wait_until_finished()
    }
    fn shutdown(this: &Pool) -> Result<Shutdown> {
        this.shutdown()
    }
    fn stopper(this: &Pool) -> Stopper {
        this.stopper()
    }
    fn workers(this: &Pool) -> Vec<WorkerStatus> {
        this.workers()
    }
}

mod pool_builder {
    use super::*;

    fn serve<T: DeserializeOwned, H: Fn(T, &mut Work<'_>) -> Result<(), Failure> + Send + Sync + 'static>(
        this: PoolBuilder,
        queue: &PersistentQueue<T>,
        handler: H,
    ) -> PoolBuilder {
        this.serve(queue, handler)
    }
    fn serve_with<
        T: DeserializeOwned,
        H: Fn(T, &mut Work<'_>) -> Result<(), Failure> + Send + Sync + 'static,
    >(
        this: PoolBuilder,
        queue: &PersistentQueue<T>,
        options: ServeOptions,
        handler: H,
    ) -> PoolBuilder {
        this.serve_with(queue, options, handler)
    }
    fn shutdown_timeout(this: PoolBuilder, timeout: Duration) -> PoolBuilder {
        this.shutdown_timeout(timeout)
    }
    fn on_error(this: PoolBuilder, report: impl Fn(&Error) + Send + Sync + 'static) -> PoolBuilder {
        this.on_error(report)
    }
    fn start(this: PoolBuilder) -> Result<Pool> {
        this.start()
    }
}

mod pushed {
    use super::*;

    fn id(this: Pushed) -> JobId {
        this.id()
    }
    fn is_new(this: Pushed) -> bool {
        this.is_new()
    }
}

mod queue_options {
    use super::*;

    fn new() -> QueueOptions {
        QueueOptions::new()
    }
    fn codec(this: QueueOptions, codec: Codec) -> QueueOptions {
        this.codec(codec)
    }
    fn lease(this: QueueOptions, lease: Duration) -> QueueOptions {
        this.lease(lease)
    }
    fn max_attempts(this: QueueOptions, attempts: u32) -> QueueOptions {
        this.max_attempts(attempts)
    }
    fn backoff(this: QueueOptions, backoff: Backoff) -> QueueOptions {
        this.backoff(backoff)
    }
    fn keep_completed(this: QueueOptions, retention: Retention) -> QueueOptions {
        this.keep_completed(retention)
    }
    fn keep_results(this: QueueOptions, retention: Retention) -> QueueOptions {
        this.keep_results(retention)
    }
    fn keep_failed(this: QueueOptions, retention: Retention) -> QueueOptions {
        this.keep_failed(retention)
    }
    fn keep_cancelled(this: QueueOptions, retention: Retention) -> QueueOptions {
        this.keep_cancelled(retention)
    }
}

mod retention {
    use super::*;

    const fn all() -> Retention {
        Retention::all()
    }
    const fn newest(count: u64) -> Retention {
        Retention::newest(count)
    }
    const fn max_age(this: Retention, age: Duration) -> Retention {
        this.max_age(age)
    }
}

mod schedule {
    use super::*;

    #[cfg(feature = "cron")]
    fn cron(expression: &str, zone: &str) -> Result<Schedule> {
        Schedule::cron(expression, zone)
    }
    fn every(interval: Duration) -> Result<Schedule> {
        Schedule::every(interval)
    }
    fn missed(this: Schedule, missed: MissedSlots) -> Schedule {
        this.missed(missed)
    }
    fn skip_if_unfinished(this: Schedule, skip: bool) -> Schedule {
        this.skip_if_unfinished(skip)
    }
}

mod schedule_info {
    use super::*;

    fn name(this: &ScheduleInfo) -> &str {
        this.name()
    }
    fn schedule(this: &ScheduleInfo) -> &Schedule {
        this.schedule()
    }
    fn next_slot(this: &ScheduleInfo) -> Option<SystemTime> {
        this.next_slot()
    }
    fn last_job(this: &ScheduleInfo) -> Option<JobId> {
        this.last_job()
    }
}

mod serve_options {
    use super::*;

    fn new() -> ServeOptions {
        ServeOptions::new()
    }
    fn weight(this: ServeOptions, weight: u32) -> ServeOptions {
        this.weight(weight)
    }
    fn max_workers(this: ServeOptions, workers: usize) -> ServeOptions {
        this.max_workers(workers)
    }
    fn feeds<U>(this: ServeOptions, queue: &SizedQueue<U>) -> ServeOptions {
        this.feeds(queue)
    }
}

mod shutdown {
    use super::*;

    fn unfinished(this: &Shutdown) -> &[JobId] {
        this.unfinished()
    }
}

mod sized_queue {
    use super::*;

    fn open<T: Serialize + DeserializeOwned>(path: impl AsRef<Path>, max: usize) -> Result<SizedQueue<T>> {
        SizedQueue::open(path, max)
    }
    fn max<T>(this: &SizedQueue<T>) -> usize {
        this.max()
    }
    fn set_max<T>(this: &SizedQueue<T>, max: usize) -> Result<()> {
        this.set_max(max)
    }
    fn wait_for_room<T>(this: &SizedQueue<T>) -> Result<()> {
        this.wait_for_room()
    }
}

mod state {
    use super::*;

    const ALL: &[State] = State::ALL;
    fn is_finished(this: State) -> bool {
        this.is_finished()
    }
}

mod stopper {
    use super::*;

    fn stop(this: &Stopper) {
        this.stop()
    }
}

mod store {
    use super::*;

    fn channel<T: Serialize + DeserializeOwned>(
        this: &Store,
        name: &str,
    ) -> Result<(mpsc::Sender<T>, mpsc::Receiver<T>)> {
        this.channel(name)
    }
    fn sync_channel<T: Serialize + DeserializeOwned>(
        this: &Store,
        name: &str,
        bound: usize,
    ) -> Result<(mpsc::SyncSender<T>, mpsc::Receiver<T>)> {
        this.sync_channel(name, bound)
    }
    fn open(path: impl AsRef<Path>) -> Result<Store> {
        Store::open(path)
    }
    fn options() -> StoreOptions {
        Store::options()
    }
    fn path(this: &Store) -> &Path {
        this.path()
    }
    fn queue<T: Serialize + DeserializeOwned>(this: &Store, name: &str) -> Result<PersistentQueue<T>> {
        this.queue(name)
    }
    fn queue_with<T: Serialize + DeserializeOwned>(
        this: &Store,
        name: &str,
        options: QueueOptions,
    ) -> Result<PersistentQueue<T>> {
        this.queue_with(name, options)
    }
    fn sized_queue<T: Serialize + DeserializeOwned>(
        this: &Store,
        name: &str,
        max: usize,
    ) -> Result<SizedQueue<T>> {
        this.sized_queue(name, max)
    }
    fn sized_queue_with<T: Serialize + DeserializeOwned>(
        this: &Store,
        name: &str,
        max: usize,
        options: QueueOptions,
    ) -> Result<SizedQueue<T>> {
        this.sized_queue_with(name, max, options)
    }
    fn queue_names(this: &Store) -> Result<Vec<String>> {
        this.queue_names()
    }
    fn delete_queue(this: &Store, name: &str) -> Result<bool> {
        this.delete_queue(name)
    }
    fn stats(this: &Store) -> Result<Vec<Stats>> {
        this.stats()
    }
    fn transaction(this: &Store) -> Transaction {
        this.transaction()
    }
    fn close_when_finished(this: &Store, names: &[&str]) -> Result<()> {
        this.close_when_finished(names)
    }
    fn job(this: &Store, id: JobId) -> Result<Option<Job>> {
        this.job(id)
    }
    fn wait_for_job(this: &Store, id: JobId, timeout: Duration) -> Result<Option<Job>> {
        this.wait_for_job(id, timeout)
    }
    fn cancel(this: &Store, id: JobId) -> Result<bool> {
        this.cancel(id)
    }
    fn retry(this: &Store, id: JobId) -> Result<bool> {
        this.retry(id)
    }
    fn reschedule(this: &Store, id: JobId, time: SystemTime) -> Result<bool> {
        this.reschedule(id, time)
    }
    fn set_score(this: &Store, id: JobId, score: i64) -> Result<bool> {
        this.set_score(id, score)
    }
    fn events(this: &Store, capacity: usize) -> crossbeam_channel::Receiver<Event> {
        this.events(capacity)
    }
    fn sync(this: &Store) -> Result<()> {
        this.sync()
    }
    fn verify(this: &Store) -> Result<Verified> {
        this.verify()
    }
    fn compact(this: &Store) -> Result<()> {
        this.compact()
    }
    fn disk_bytes(this: &Store) -> Result<u64> {
        this.disk_bytes()
    }
    fn close(this: &Store) -> Result<()> {
        this.close()
    }
    fn backup(this: &Store, path: impl AsRef<Path>) -> Result<()> {
        this.backup(path)
    }
    fn export(this: &Store, out: impl Write) -> Result<()> {
        this.export(out)
    }
    fn import(this: &Store, input: impl BufRead) -> Result<u64> {
        this.import(input)
    }
    fn pool(this: &Store, threads: usize) -> PoolBuilder {
        this.pool(threads)
    }
}

mod store_options {
    use super::*;

    fn durability(this: StoreOptions, durability: Durability) -> StoreOptions {
        this.durability(durability)
    }
    fn clock(this: StoreOptions, clock: ManualClock) -> StoreOptions {
        this.clock(clock)
    }
    fn create(this: StoreOptions, create: bool) -> StoreOptions {
        this.create(create)
    }
    fn max_payload_bytes(this: StoreOptions, bytes: usize) -> StoreOptions {
        this.max_payload_bytes(bytes)
    }
    fn max_commit_bytes(this: StoreOptions, bytes: usize) -> StoreOptions {
        this.max_commit_bytes(bytes)
    }
    fn key_cache_bytes(this: StoreOptions, bytes: usize) -> StoreOptions {
        this.key_cache_bytes(bytes)
    }
    fn control_socket(this: StoreOptions, listen: bool) -> StoreOptions {
        this.control_socket(listen)
    }
    fn open(this: &StoreOptions, path: impl AsRef<Path>) -> Result<Store> {
        this.open(path)
    }
}

mod transaction {
    use super::*;

    fn push<T: Serialize + DeserializeOwned>(
        this: &mut Transaction,
        queue: &PersistentQueue<T>,
        value: &T,
    ) -> Result<()> {
        this.push(queue, value)
    }
    fn push_with<T: Serialize + DeserializeOwned>(
        this: &mut Transaction,
        queue: &PersistentQueue<T>,
        value: &T,
        options: JobOptions,
    ) -> Result<()> {
        this.push_with(queue, value, options)
    }
    fn push_unique<T: Serialize + DeserializeOwned>(
        this: &mut Transaction,
        queue: &PersistentQueue<T>,
        key: impl AsRef<str>,
        value: &T,
        options: JobOptions,
    ) -> Result<()> {
        this.push_unique(queue, key, value, options)
    }
    fn ack<T>(this: &mut Transaction, claim: Claim<T>) {
        this.ack(claim)
    }
    fn ack_with<T, R: Serialize + ?Sized>(this: &mut Transaction, claim: Claim<T>, result: &R) -> Result<()> {
        this.ack_with(claim, result)
    }
    fn commit(this: Transaction) -> Result<Vec<Pushed>> {
        this.commit()
    }
    fn try_commit(this: Transaction) -> Result<Vec<Pushed>> {
        this.try_commit()
    }
}

mod work {
    use super::*;

    fn id<'a>(this: &Work<'a>) -> JobId {
        this.id()
    }
    fn attempt<'a>(this: &Work<'a>) -> u32 {
        this.attempt()
    }
    fn group<'s, 'a>(this: &'s Work<'a>) -> Option<&'s str> {
        this.group()
    }
    fn is_cancelled<'a>(this: &Work<'a>) -> bool {
        this.is_cancelled()
    }
    fn is_timed_out<'a>(this: &Work<'a>) -> bool {
        this.is_timed_out()
    }
    fn is_shutting_down<'a>(this: &Work<'a>) -> bool {
        this.is_shutting_down()
    }
    fn should_stop<'a>(this: &Work<'a>) -> bool {
        this.should_stop()
    }
    fn heartbeat<'a>(this: &Work<'a>) {
        this.heartbeat()
    }
    fn report_progress<'a>(this: &Work<'a>, done: u64, total: u64) -> Result<()> {
        this.report_progress(done, total)
    }
    fn set_result<'a, R: Serialize + ?Sized>(this: &mut Work<'a>, result: &R) -> Result<()> {
        this.set_result(result)
    }
    fn push<'a, T: Serialize + DeserializeOwned>(
        this: &mut Work<'a>,
        queue: &PersistentQueue<T>,
        value: &T,
    ) -> Result<()> {
        this.push(queue, value)
    }
    fn push_with<'a, T: Serialize + DeserializeOwned>(
        this: &mut Work<'a>,
        queue: &PersistentQueue<T>,
        value: &T,
        options: JobOptions,
    ) -> Result<()> {
        this.push_with(queue, value, options)
    }
    fn push_unique<'a, T: Serialize + DeserializeOwned>(
        this: &mut Work<'a>,
        queue: &PersistentQueue<T>,
        key: impl AsRef<str>,
        value: &T,
        options: JobOptions,
    ) -> Result<()> {
        this.push_unique(queue, key, value, options)
    }
}

mod worker_status {
    use super::*;

    fn job(this: &WorkerStatus) -> Option<JobId> {
        this.job()
    }
    fn last_heartbeat(this: &WorkerStatus) -> SystemTime {
        this.last_heartbeat()
    }
}

mod mpsc_receiver {
    use super::*;

    fn recv<T: DeserializeOwned>(this: &mpsc::Receiver<T>) -> Result<T, std::sync::mpsc::RecvError> {
        this.recv()
    }
    fn try_recv<T: DeserializeOwned>(this: &mpsc::Receiver<T>) -> Result<T, std::sync::mpsc::TryRecvError> {
        this.try_recv()
    }
    fn recv_timeout<T: DeserializeOwned>(
        this: &mpsc::Receiver<T>,
        timeout: Duration,
    ) -> Result<T, std::sync::mpsc::RecvTimeoutError> {
        this.recv_timeout(timeout)
    }
    fn claim<T: DeserializeOwned>(this: &mpsc::Receiver<T>) -> Result<Claim<T>, std::sync::mpsc::RecvError> {
        this.claim()
    }
    fn iter<T>(this: &mpsc::Receiver<T>) -> mpsc::Iter<'_, T> {
        this.iter()
    }
    fn try_iter<T>(this: &mpsc::Receiver<T>) -> mpsc::TryIter<'_, T> {
        this.try_iter()
    }
    fn error<T>(this: &mpsc::Receiver<T>) -> Option<Error> {
        this.error()
    }
}

mod mpsc_sender {
    use super::*;

    fn send<T: Serialize + DeserializeOwned>(
        this: &mpsc::Sender<T>,
        message: T,
    ) -> Result<(), std::sync::mpsc::SendError<T>> {
        this.send(message)
    }
    fn error<T>(this: &mpsc::Sender<T>) -> Option<Error> {
        this.error()
    }
}

mod mpsc_sync_sender {
    use super::*;

    fn send<T: Serialize + DeserializeOwned>(
        this: &mpsc::SyncSender<T>,
        message: T,
    ) -> Result<(), std::sync::mpsc::SendError<T>> {
        this.send(message)
    }
    fn try_send<T: Serialize + DeserializeOwned>(
        this: &mpsc::SyncSender<T>,
        message: T,
    ) -> Result<(), std::sync::mpsc::TrySendError<T>> {
        this.try_send(message)
    }
    fn error<T>(this: &mpsc::SyncSender<T>) -> Option<Error> {
        this.error()
    }
}

fn channel<T: Serialize + DeserializeOwned>(
    path: impl AsRef<Path>,
) -> Result<(mpsc::Sender<T>, mpsc::Receiver<T>)> {
    sledq::mpsc::channel(path)
}

fn sync_channel<T: Serialize + DeserializeOwned>(
    path: impl AsRef<Path>,
    bound: usize,
) -> Result<(mpsc::SyncSender<T>, mpsc::Receiver<T>)> {
    sledq::mpsc::sync_channel(path, bound)
}

fn repair(damaged: impl AsRef<Path>, new: impl AsRef<Path>) -> Result<Repaired> {
    sledq::repair(damaged, new)
}
