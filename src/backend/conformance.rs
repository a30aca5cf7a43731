//! What every backend owes its callers beyond what the typed handles show: the batch forms, and
//! errors that keep their variant.

use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use super::flavor::Backend;
use super::open::OpenStore;
use crate::calls::{AddPool, ChangeJob, DeleteQueue, Extend, GetJob, OpenQueue, SetBound, WaitForJob};
use crate::model::{
    Ack, Encoded, Encoding, Error, JobChange, JobId, JobOptions, LeaseToken, LostClaims, ManualClock, NewJob,
    PoolId, PoolSource, PoolTake, QueueId, QueueOptions, QueueSignal, Retention, Settlement, Sharing, State,
    StoreConfig, TakeMode, TakeRequest, Topic, Wait,
};
use crate::waiting::Awaiter;

const LEASE: Duration = Duration::from_secs(60);

struct Subject {
    backend: Arc<Backend>,
    queue: QueueId,
    clock: ManualClock,
}

#[cfg(all(unix, feature = "postgres"))]
#[path = "../../tests/support/server.rs"]
mod server;

/// Runs `test` on a queue with three jobs, once for each backend. With `SLEDQ_BACKEND=postgres`, a server is one.
fn for_each_local_backend(test: impl Fn(&Subject, [JobId; 3])) {
    let ways: &[_] =
        if cfg!(unix) { &[Sharing::Always, Sharing::WhenFree, Sharing::Never] } else { &[Sharing::Always] };
    for &sharing in ways {
        let (dir, clock) = (tempfile::tempdir().unwrap(), ManualClock::new(UNIX_EPOCH));
        let config = StoreConfig { clock: Some(clock.clone()), ..StoreConfig::default() };
        let open = |config| OpenStore::open(dir.path(), &config).unwrap();
        let _owner =
            (sharing == Sharing::Never).then(|| open(StoreConfig { control_socket: true, ..config.clone() }));
        with_three_jobs(
            &open(StoreConfig {
                is_shared: sharing == Sharing::WhenFree,
                only_connects: sharing == Sharing::Never,
                ..config
            }),
            clock,
            &test,
        );
    }
}

fn for_each_backend(test: impl Fn(&Subject, [JobId; 3])) {
    for_each_local_backend(&test);
    #[cfg(all(unix, feature = "postgres"))]
    if std::env::var_os("SLEDQ_BACKEND").is_some_and(|backend| backend == "postgres") {
        let (url, clock) = (server::Server::shared().new_url(), ManualClock::new(UNIX_EPOCH));
        let config = StoreConfig { clock: Some(clock.clone()), ..StoreConfig::default() };
        with_three_jobs(&OpenStore::connect_postgres(&url, &config).unwrap(), clock, &test);
    }
}

fn with_three_jobs(store: &OpenStore, clock: ManualClock, test: impl Fn(&Subject, [JobId; 3])) {
    let backend = store.backend(Default::default()).clone();
    let queue =
        backend.call(&OpenQueue { name: "q".into(), options: QueueOptions::new().lease(LEASE) }).unwrap().id;
    let subject = Subject { backend, queue, clock };
    let pushed = subject.backend.commit(&[1, 2, 3].map(|byte| subject.job(byte)), &[], Wait::Never).unwrap();
    test(&subject, [0, 1, 2].map(|index| pushed[index].id()));
}

impl Subject {
    fn job(&self, byte: u8) -> NewJob {
        let payload = Encoded { bytes: vec![byte].into(), encoding: Encoding::Bincode(None) };
        NewJob { queue: self.queue, payload, options: JobOptions::new().into(), key: None }
    }

    fn claim_all(&self) -> Vec<LeaseToken> {
        let request = TakeRequest { max: 9, ..TakeRequest::new(self.queue, TakeMode::Lease, Wait::Never) };
        self.backend.take(request).unwrap().into_option().unwrap().iter().map(|job| job.token).collect()
    }

    fn states(&self, ids: &[JobId]) -> Vec<Option<State>> {
        ids.iter().map(|&id| self.backend.call(&GetJob { id }).unwrap().map(|job| job.state())).collect()
    }
}

#[test]
fn a_batch_of_settlements_passes_over_lost_claims() {
    for_each_backend(|subject, ids| {
        let claims = subject.claim_all();
        assert_eq!(
            subject.backend.call(&ChangeJob { id: ids[1], change: JobChange::Cancel }).unwrap().jobs,
            1
        );
        let endings = [Settlement::Pop, Settlement::Release, Settlement::Fail { error: "no" }];
        let lost = subject.backend.settle(&Vec::from_iter(claims.into_iter().zip(endings))).unwrap();
        assert_eq!(lost, LostClaims(vec![ids[1]]));
        assert_eq!(subject.states(&ids), [None, Some(State::Cancelled), Some(State::Failed)]);
    });
}

#[test]
fn a_batch_of_extensions_keeps_only_the_claims_that_it_names() {
    for_each_backend(|subject, ids| {
        let claims = subject.claim_all();
        assert_eq!(
            subject.backend.call(&Extend { claims: claims[..2].to_vec(), duration: 2 * LEASE }).unwrap(),
            LostClaims::default()
        );
        subject.clock.advance(LEASE);
        assert_eq!(
            Vec::from_iter(claims.iter().map(|claim| subject.backend.is_held(*claim))),
            [true, true, false]
        );
        assert_eq!(
            subject.backend.call(&Extend { claims: claims.to_vec(), duration: LEASE }).unwrap(),
            LostClaims(vec![ids[2]])
        );
    });
}

#[test]
fn one_lost_claim_refuses_a_whole_commit() {
    for_each_backend(|subject, ids| {
        let acks = Vec::from_iter(subject.claim_all().into_iter().map(|token| Ack::new(token, None)));
        subject.backend.call(&ChangeJob { id: ids[2], change: JobChange::Cancel }).unwrap();
        assert!(matches!(
            subject.backend.commit(&[subject.job(4)], &acks, Wait::Never),
            Err(Error::LeaseLost)
        ));
        let counts = subject.backend.status(subject.queue).counts;
        assert_eq!((counts.ready, counts.running, counts.completed), (0, 2, 0));
    });
}

#[test]
fn a_pool_takes_a_batch_within_its_cap() {
    for_each_backend(|Subject { backend, queue, .. }, ids| {
        let source = PoolSource {
            queue: *queue,
            weight: None,
            max_workers: 2,
            feeds: Vec::new(),
            mode: TakeMode::UntilSettled,
            fetches_ahead: false,
            lingers_for: None,
        };
        let pool = PoolId(1);
        backend.call(&AddPool { id: pool, sources: vec![source] }).unwrap();
        let take = |done: &[QueueId]| {
            let PoolTake::Taken(jobs) =
                backend.call(&crate::calls::TakeForPool { id: pool, done: done.into(), max: 9 }).unwrap()
            else {
                panic!("it ended")
            };
            Vec::from_iter(jobs.iter().map(|job| job.id()))
        };
        assert_eq!(take(&[]), ids[..2]);
        assert_eq!(take(&[*queue]), ids[2..]);
    });
}

#[test]
fn refusals_keep_their_variant() {
    for_each_backend(|subject @ Subject { backend, queue, .. }, _| {
        let push =
            |jobs| backend.commit(&Vec::from_iter((0..jobs).map(|byte| subject.job(byte))), &[], Wait::Never);
        backend.call(&SetBound { queue: *queue, max: 3 }).unwrap();
        assert!(matches!(push(1), Err(Error::Full { max: 3, .. })));
        assert!(matches!(push(4), Err(Error::BatchTooLarge { jobs: 4, .. })));
        assert!(matches!(
            backend.call_waiting(&WaitForJob { id: JobId(99) }, Wait::For(LEASE)),
            Err(Error::NoSuchJob { .. })
        ));
        backend.signal(*queue, QueueSignal::Close);
        assert!(matches!(push(1), Err(Error::Closed { .. })));
        backend.call(&DeleteQueue { name: "q".into() }).unwrap();
        assert!(matches!(push(1), Err(Error::QueueDeleted)));
        backend.close().unwrap();
        assert!(matches!(push(1), Err(Error::StoreClosed)));
    });
}

#[test]
fn a_job_that_is_awaited_outlasts_its_retention_until_the_waiter_has_left() {
    for_each_local_backend(|Subject { backend, queue, .. }, [first, ..]| {
        let listen = |topic| {
            let (woke, wakes) = crossbeam_channel::unbounded();
            let waker = crate::waiting::waker_from(move || _ = woke.send(()));
            (backend.watches().listen(topic, Awaiter::Caller, None, waker).unwrap(), wakes)
        };
        // Topics are dealt with in order, so once one that holds has been answered, all before it have arrived.
        let catch_up = || {
            let (_listener, wakes) = listen(Topic::End(JobId(u64::MAX)));
            wakes.recv().unwrap()
        };
        let options = QueueOptions::new().keep_completed(Retention::newest(0));
        backend.call(&OpenQueue { name: "q".into(), options }).unwrap();
        let (waiter, wakes) = listen(Topic::End(first));
        catch_up();

        let taken = backend.take(TakeRequest::new(*queue, TakeMode::Lease, Wait::Never)).unwrap();
        backend.ack_or_drop(&Ack::new(taken.into_option().unwrap()[0].token, None)).unwrap();
        wakes.recv().unwrap();
        catch_up();
        let outcome = || backend.call(&WaitForJob { id: first }).map(|job| job.unwrap().state());
        assert_eq!(
            (backend.call(&GetJob { id: first }).unwrap().is_none(), outcome().unwrap()),
            (true, State::Completed)
        );

        drop(waiter);
        catch_up();
        assert!(matches!(outcome(), Err(Error::NoSuchJob { .. })));
    });
}
