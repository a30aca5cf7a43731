//! Random graphs, batches and ways out of a queue, against rules that are applied until nothing changes.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use sledq::{Claim, Error, JobId, JobOptions, PersistentQueue, QueueOptions, Retention, State, Store, When};

use super::{Log, Setup, kind_of};
use crate::backend::Opened;

pub(super) fn episode(setup: Setup, rng: Rng) -> Log {
    let mut episode = Episode::new(setup, rng);
    for _ in 0..setup.operations {
        episode.operate();
        episode.model.settle();
        episode.compare();
    }
    episode.store.verify().unwrap();
    episode.log
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Node {
    Job(JobId),
    Batch(usize),
}

#[derive(Debug)]
struct Job {
    queue: usize,
    state: State,
    is_gone: bool,
    /// Cancelled for a prerequisite.
    is_blocked: bool,
    batch: Option<usize>,
    after: Vec<Node>,
    when: When,
}

#[derive(Clone, Copy, Default)]
struct Batch {
    sealed: bool,
    cancelled: bool,
}

#[derive(Default)]
struct Model {
    jobs: BTreeMap<JobId, Job>,
    batches: Vec<Batch>,
}

impl Model {
    fn members(&self, batch: usize) -> impl Iterator<Item = (JobId, &Job)> {
        self.jobs.iter().filter(move |(_, job)| job.batch == Some(batch)).map(|(id, job)| (*id, job))
    }

    /// Whether it has succeeded, once it is finished.
    fn outcome(&self, node: Node) -> Option<bool> {
        match node {
            Node::Job(id) => Some(self.jobs[&id].state)
                .filter(|state| state.is_finished())
                .map(|state| state == State::Completed),
            Node::Batch(batch) => {
                let Batch { sealed, cancelled } = self.batches[batch];
                let members = self
                    .members(batch)
                    .map(|(id, _)| self.outcome(Node::Job(id)))
                    .collect::<Option<Vec<_>>>()?;
                (sealed || cancelled).then_some(!cancelled && !members.contains(&false))
            }
        }
    }

    /// Whether a job that has yet to complete depends on it, and would run with the outcome that it has.
    fn is_pinned(&self, node: Node) -> bool {
        let would_run = |job: &Job| job.when == When::Finished || self.outcome(node) != Some(false);
        self.jobs.values().any(|job| {
            !job.is_gone && job.state != State::Completed && job.after.contains(&node) && would_run(job)
        })
    }

    fn is_needed(&self, id: JobId) -> bool {
        let is_read = |batch| self.jobs[&id].state == State::Completed || self.outcome(batch) == Some(false);
        self.is_pinned(Node::Job(id))
            || self.jobs[&id]
                .batch
                .map(Node::Batch)
                .is_some_and(|batch| self.is_pinned(batch) && is_read(batch))
    }

    fn next_state(&self, job: &Job) -> Option<State> {
        let mut outcomes = job.after.iter().map(|&node| self.outcome(node));
        let is_doomed =
            || job.when == When::Succeeded && job.after.iter().any(|&node| self.outcome(node) == Some(false));
        match job.state {
            _ if job.is_gone => None,
            State::Cancelled if job.is_blocked && !is_doomed() => Some(State::Waiting),
            State::Waiting if is_doomed() => Some(State::Cancelled),
            State::Waiting if outcomes.all(|outcome| outcome.is_some()) => Some(State::Ready),
            _ => None,
        }
    }

    /// Jobs that wait again come first, since they may hold back one that would be released.
    fn settle(&mut self) {
        while let Some((id, state)) = (self.jobs.iter())
            .filter_map(|(id, job)| Some((*id, self.next_state(job)?)))
            .min_by_key(|(_, state)| (*state != State::Waiting, *state == State::Ready))
        {
            self.set(id, state).is_blocked = state == State::Cancelled;
        }
    }

    fn set(&mut self, id: JobId, state: State) -> &mut Job {
        let job = self.jobs.get_mut(&id).unwrap();
        (job.state, job.is_blocked) = (state, false);
        job
    }

    fn stored(&self, wanted: impl Fn(&Job) -> bool) -> Vec<JobId> {
        self.jobs.iter().filter(|(_, job)| !job.is_gone && wanted(job)).map(|(id, _)| *id).collect()
    }
}

struct Episode {
    claims: Vec<Claim<()>>,
    setup: Setup,
    store: Opened,
    dir: tempfile::TempDir,
    model: Model,
    rng: Rng,
    log: Log,
}

fn open(setup: Setup, dir: &tempfile::TempDir) -> Opened {
    setup.backend.open(&Store::options().tiny_checkpoints(8 << 10), dir.path())
}

impl Episode {
    fn new(setup: Setup, rng: Rng) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let model = Model { batches: vec![Batch::default()], ..Model::default() };
        Self { setup, store: open(setup, &dir), dir, claims: Vec::new(), model, rng, log: Log::default() }
    }

    fn queue(&self, index: usize) -> PersistentQueue<()> {
        let all = Retention::all();
        self.store
            .queue_with(
                &index.to_string(),
                QueueOptions::new().keep_completed(all).keep_failed(all).keep_cancelled(all),
            )
            .unwrap()
    }

    fn batch(&self, index: usize) -> sledq::Batch {
        self.store.batch(&index.to_string()).unwrap()
    }

    fn recent_batch(&mut self) -> usize {
        self.rng.usize(self.model.batches.len().saturating_sub(3)..self.model.batches.len())
    }

    fn recent_job(&mut self) -> Option<JobId> {
        self.model.jobs.keys().rev().nth(self.rng.usize(..15)).copied()
    }

    fn operate(&mut self) {
        let queue = self.rng.usize(..2);
        match self.rng.u32(0..200) {
            0..65 => self.push(queue),
            65..105 => self.take(queue),
            105..145 => self.settle_claim(),
            145..177 => self.change_by_id(),
            177..191 => self.change_batch(),
            191..195 => self.model.batches.push(Batch::default()),
            195..197 => self.remove_in_bulk(queue),
            choice if self.setup.reopens => self.reopen(choice == 199),
            _ => {}
        }
    }

    fn push(&mut self, queue: usize) {
        let when = if self.rng.u32(0..3) == 0 { When::Finished } else { When::Succeeded };
        let batch = self.rng.bool().then(|| self.recent_batch());
        let mut after =
            Vec::from_iter((0..self.rng.usize(..3)).filter_map(|_| self.recent_job().map(Node::Job)));
        after.extend((self.rng.u32(0..6) == 0).then(|| Node::Batch(self.recent_batch())));
        let options = after.iter().fold(JobOptions::new().when(when), |options, node| match *node {
            Node::Job(id) => options.after(&[id]),
            Node::Batch(batch) => options.after_batch(&self.batch(batch)),
        });
        let options = batch.into_iter().fold(options, |options, batch| options.in_batch(&self.batch(batch)));

        let is_closed = batch
            .is_some_and(|batch| self.model.batches[batch].sealed || self.model.batches[batch].cancelled);
        let names_a_gone_job =
            after.iter().any(|node| matches!(node, Node::Job(id) if self.model.jobs[id].is_gone));
        let is_circle = batch.is_some_and(|batch| self.leads_to(&after, batch));
        let pushed = self.queue(queue).push_with(&(), options);
        self.log.open_answers.extend(pushed.as_ref().err().map(kind_of));
        match pushed {
            Err(Error::BatchSealed { .. }) if is_closed => {}
            Err(Error::NoSuchJob { .. }) if names_a_gone_job => {}
            Err(Error::Invalid { .. }) if is_circle => self.log.tally.add("circles refused", 1),
            Ok(id) if !is_closed && !names_a_gone_job => {
                let job = Job {
                    queue,
                    state: State::Waiting,
                    is_gone: false,
                    is_blocked: false,
                    batch,
                    after,
                    when,
                };
                assert!(
                    !batch.is_some_and(|batch| self.waits_for(&job.after, batch)),
                    "job {id} waits for its own batch"
                );
                self.model.jobs.insert(id, job);
            }
            other => panic!("a push gave {other:?}"),
        }
    }

    /// Along any edges that there ever were.
    fn leads_to(&self, nodes: &[Node], batch: usize) -> bool {
        self.reaches(nodes, batch, |_| true)
    }

    /// Along the edges of jobs that may still run.
    fn waits_for(&self, nodes: &[Node], batch: usize) -> bool {
        self.reaches(nodes, batch, |job| !job.is_gone && job.state != State::Completed)
    }

    fn reaches(&self, nodes: &[Node], batch: usize, follows: fn(&Job) -> bool) -> bool {
        let (mut seen, mut next) = (nodes.to_vec(), 0);
        while let Some(&node) = seen.get(next) {
            let more = match node {
                Node::Job(id) => Some(&self.model.jobs[&id])
                    .filter(|job| follows(job))
                    .map(|job| job.after.clone())
                    .unwrap_or_default(),
                Node::Batch(batch) => self.model.members(batch).map(|(id, _)| Node::Job(id)).collect(),
            };
            seen.extend(Vec::from_iter(more.into_iter().filter(|node| !seen.contains(node))));
            next += 1;
        }
        seen.contains(&Node::Batch(batch))
    }

    fn take(&mut self, queue: usize) {
        let next = self.model.stored(|job| job.queue == queue && job.state == State::Ready).first().copied();
        if self.rng.u32(0..5) == 0 {
            assert_eq!(self.queue(queue).try_pop().unwrap().is_some(), next.is_some());
            return next.into_iter().for_each(|id| self.model.set(id, State::Completed).is_gone = true);
        }
        let claim = self.queue(queue).try_claim().unwrap();
        assert_eq!(claim.as_ref().map(Claim::id), next);
        next.into_iter().for_each(|id| _ = self.model.set(id, State::Running));
        self.claims.extend(claim);
    }

    fn settle_claim(&mut self) {
        if !self.claims.is_empty() {
            let claim = self.claims.swap_remove(self.rng.usize(..self.claims.len()));
            let (id, succeeds) = (claim.id(), self.rng.u32(0..5) > 0);
            if succeeds { claim.ack() } else { claim.fail("no") }.unwrap();
            self.model.set(id, if succeeds { State::Completed } else { State::Failed });
        }
    }

    fn cancel(&mut self, id: JobId) {
        self.model.set(id, State::Cancelled);
        self.claims.retain(|claim| claim.id() != id);
    }

    fn change_by_id(&mut self) {
        let Some(id) = self.recent_job() else { return };
        let Job { state, is_gone, .. } = self.model.jobs[&id];
        if self.rng.u32(0..5) == 0 {
            assert_eq!(self.store.cancel(id).unwrap(), !state.is_finished());
            (!state.is_finished()).then(|| self.cancel(id));
        } else {
            let applies = !is_gone && matches!(state, State::Failed | State::Cancelled);
            assert_eq!(self.store.retry(id).unwrap(), applies);
            applies.then(|| self.model.set(id, State::Waiting));
        }
    }

    fn change_batch(&mut self) {
        let index = self.recent_batch();
        let members = |wanted: fn(State) -> bool| {
            self.model.stored(|job| job.batch == Some(index) && wanted(job.state))
        };
        match self.rng.u32(0..5) {
            0 => {
                let unfinished = members(|state| !state.is_finished());
                assert_eq!(self.batch(index).cancel().unwrap(), unfinished.len() as u64);
                self.model.batches[index].cancelled |= self.model.outcome(Node::Batch(index)).is_none();
                unfinished.into_iter().for_each(|id| self.cancel(id));
            }
            1..3 => {
                let failed = members(|state| matches!(state, State::Failed | State::Cancelled));
                assert_eq!(self.batch(index).retry().unwrap(), failed.len() as u64);
                self.model.batches[index].cancelled = false;
                failed.into_iter().for_each(|id| _ = self.model.set(id, State::Waiting));
            }
            _ => self.model.batches[index].sealed = self.batch(index).seal().is_ok(),
        }
    }

    fn remove_in_bulk(&mut self, queue: usize) {
        let state = [State::Completed, State::Failed, State::Cancelled][self.rng.usize(..3)];
        let ids = self.model.stored(|job| job.queue == queue && job.state == state);
        let needed = Vec::from_iter(ids.iter().copied().filter(|&id| self.model.is_needed(id)));
        let purged = self.queue(queue).purge(state, Duration::ZERO).unwrap();
        let (left, gone): (Vec<_>, Vec<_>) =
            ids.iter().partition(|&&id| self.store.job(id).unwrap().is_some());
        assert_eq!(purged, gone.len() as u64);
        self.log.open_answers.push(format!("a purge of {purged} jobs"));
        gone.iter().for_each(|&id| self.model.set(id, state).is_gone = true);
        // A job that only another of them needed may go or stay, as the purge meets the two.
        assert!(left.iter().all(|id| needed.contains(id)), "{left:?} stayed");
        assert!(!gone.iter().any(|&id| self.model.is_needed(id)), "one of {gone:?} was needed");
    }

    /// `as_copy` goes on with an import of the store's export.
    fn reopen(&mut self, as_copy: bool) {
        let mut export = Vec::new();
        self.store.verify().and(self.store.export(&mut export)).and(self.store.close()).unwrap();
        for claim in std::mem::take(&mut self.claims) {
            self.model.set(claim.id(), State::Ready);
        }
        if as_copy {
            self.dir = tempfile::tempdir().unwrap();
        }
        self.store = open(self.setup, &self.dir);
        if as_copy {
            self.store.import(&export[..]).unwrap();
        }
        self.log.tally.add(if as_copy { "imports" } else { "reopens" }, 1);
    }

    fn compare(&mut self) {
        let totals = self.store.stats().unwrap().into_iter().map(|stats| stats.totals);
        self.log.open_answers.push(format!("{:?}", Vec::from_iter(totals)));
        if let Some((place, &id)) = self.model.stored(|_| true).iter().enumerate().nth(self.rng.usize(..40)) {
            let (dependents, awaited) =
                (self.store.dependents(id, 99).unwrap(), self.store.prerequisites_of(id).unwrap());
            let counts = (dependents.len(), awaited.jobs.len(), awaited.batches);
            self.log.open_answers.push(format!("stored job number {place} has the edges {counts:?}"));
        }
        let listed = (0..2).flat_map(|queue| self.queue(queue).all_jobs()).map(Result::unwrap);
        let states = BTreeMap::from_iter(listed.map(|job| (job.id(), job.state())));
        for (id, job) in &self.model.jobs {
            assert_eq!(states.get(id), Some(&job.state).filter(|_| !job.is_gone), "job {id}, {job:?}");
        }
        for index in 0..self.model.batches.len() {
            let status = self.batch(index).status().unwrap();
            assert_eq!(
                status.is_finished().then(|| status.has_succeeded()),
                self.model.outcome(Node::Batch(index))
            );
            for &state in State::ALL {
                assert_eq!(
                    status.counts.of(state),
                    self.model.members(index).filter(|(_, job)| job.state == state).count() as u64
                );
            }
        }
    }
}
