//! Pushes and acks, in any number and in one commit.

use super::done::{complete, complete_row};
use super::prefetch::{self, Goal};
use super::push_plan::{BarePlan, PushPlan, unless_deleted};
use super::{moves, repeats, shedding, tally};
use crate::engine::runtime::context::{Changes, QueueEdit, StepContext};
use crate::engine::runtime::engine::Engine;
use crate::engine::runtime::step::Step;
use crate::engine::runtime::turn::Turn;
use crate::engine::state::layout::TreeKind;
use crate::model::{
    Ack, Error, EventKind, FlowMarks, Hold, JobId, JobOptions, LeaseToken, NewJob, PushResults, Pushed,
    Record, Result, Sequel, ShapeNo, UniqueKey, Wait,
};
use crate::storage::{LockBackoff, MAX_INLINE_BYTES, Reservation};

/// Commits all of it or none, and leaves the answers in `results`. It waits for a full queue only if there is no ack in it.
#[inline(never)]
pub(crate) fn commit(
    engine: &Engine,
    jobs: &[NewJob],
    acks: &[Ack],
    wait: Wait,
    results: &mut PushResults,
) -> Result<()> {
    let backoff = if acks.is_empty() { LockBackoff::LONG } else { LockBackoff::BRIEF };
    shedding::making_room(
        engine,
        wait.waits_indefinitely() || !acks.is_empty(),
        #[inline(always)]
        || {
            engine.run_in_turn(
                backoff,
                wait,
                #[inline(always)]
                |step, turn| commit_step(step, turn, jobs, acks, results),
            )
        },
    )
}

/// Like [`commit`] with one bare push, which is spared what it takes to wait for room and to answer many. `None` if the
/// job needs any of that, or if it is a message and its channel has no receiver. Nothing has happened then.
#[inline(always)]
pub(crate) fn push_at_once(
    engine: &Engine,
    job: &NewJob,
    wait: Wait,
    is_message: bool,
) -> Result<Option<JobId>> {
    let is_small = job.payload.bytes.len() <= MAX_INLINE_BYTES;
    if !(job.is_bare()
        && is_small
        && engine.caller.request.is_none()
        && matches!(wait, Wait::Forever | Wait::Never))
    {
        return Ok(None);
    }
    match engine.run_with(
        LockBackoff::LONG,
        wait,
        #[inline(always)]
        |step| push_step(step, job, is_message),
    ) {
        Err(Error::DiskFull { .. }) => Ok(None),
        pushed => pushed,
    }
}

#[inline(never)]
fn push_step(step: &mut StepContext, job: &NewJob, is_message: bool) -> Result<Step<Option<JobId>>> {
    let plan = BarePlan::of(step, &Turn::default(), std::slice::from_ref(job), &[]);
    let Some(BarePlan { shape, reservation }) = plan else { return Ok(Step::Done(None)) };
    if is_message {
        if step.queue(job.queue)?.receivers == 0 {
            return Ok(Step::Done(None));
        }
        step.note_send();
    }
    let id = step.edit(
        job.queue,
        reservation,
        #[inline(always)]
        |edit| {
            let id = add_uncounted(edit, &job.payload.bytes, shape, JobOptions::DEFAULT, None, None)?;
            tally::count(edit, EventKind::Pushed, 1);
            Ok(id)
        },
    )?;
    Ok(Step::Done(Some(id)))
}

/// Like [`commit`] with one bare ack, which is spared all that pushes need.
#[inline(always)]
pub(crate) fn ack(engine: &Engine, token: LeaseToken) -> Result<()> {
    let acked = engine.run(
        Wait::Never,
        #[inline(always)]
        |step| ack_step(step, token),
    );
    match acked {
        Err(Error::DiskFull { .. }) => ack_on_full_disk(engine, token),
        acked => acked,
    }
}

#[cold]
fn ack_on_full_disk(engine: &Engine, token: LeaseToken) -> Result<()> {
    commit(engine, &[], &[Ack::new(token, None)], Wait::Never, &mut PushResults::new())
}

#[inline(never)]
fn ack_step(step: &mut StepContext, token: LeaseToken) -> Result<Step<()>> {
    debug_assert!(step.caller.request.is_none(), "a session's call needs a receipt");
    if !step.holds(token)? {
        return Err(Error::LeaseLost);
    }
    step.edit(
        token.queue,
        Reservation::FOR_MOVES,
        #[inline(always)]
        |edit| {
            prefetch::for_ack(edit, token.id)?;
            complete_row(edit, token.id, 1)
        },
    )?;
    Ok(Step::Done(()))
}

/// `results` is empty, and has the answers once it is done.
#[inline(always)]
pub(super) fn commit_step(
    step: &mut StepContext,
    turn: &mut Turn,
    jobs: &[NewJob],
    acks: &[Ack],
    results: &mut PushResults,
) -> Result<Step<()>> {
    if let Some(earlier) = step.earlier_answer()? {
        *results = earlier;
        turn.end(step);
        return Ok(Step::Done(()));
    }
    for ack in acks {
        if !step.holds(ack.token)? {
            return Err(unless_deleted(step, jobs, Error::LeaseLost));
        }
    }
    let is_bare = jobs.first().is_none_or(NewJob::is_bare);
    if is_bare {
        commit_bare(step, turn, jobs, acks, results)
    } else {
        commit_planned(step, turn, jobs, acks, results)
    }
}

#[inline(never)]
fn commit_bare(
    step: &mut StepContext,
    turn: &mut Turn,
    jobs: &[NewJob],
    acks: &[Ack],
    results: &mut PushResults,
) -> Result<Step<()>> {
    let Some(BarePlan { shape, reservation }) = BarePlan::of(step, turn, jobs, acks) else {
        return commit_planned(step, turn, jobs, acks, results);
    };
    step.commit(
        reservation,
        #[inline(always)]
        |changes| {
            if !acks.is_empty() {
                prefetch::for_claims(changes, acks, |ack| (ack.token, Goal::Finished(TreeKind::Completed)))?;
            }
            if let Some(first) = jobs.first() {
                add_bare_jobs(&mut changes.queue(first.queue)?, jobs, shape, results)?;
            }
            if !acks.is_empty() {
                apply_acks(changes, acks, &[])?;
            }
            changes.keep_copy_of(results)
        },
    )?;
    turn.end(step);
    Ok(Step::Done(()))
}

#[inline(always)]
fn add_bare_jobs(
    edit: &mut QueueEdit,
    jobs: &[NewJob],
    shape: ShapeNo,
    results: &mut PushResults,
) -> Result<()> {
    let first = edit.commit.next_id();
    for job in jobs {
        add_uncounted(edit, &job.payload.bytes, shape, JobOptions::DEFAULT, None, None)?;
    }
    results.extend((first..first + jobs.len() as u64).map(|id| Pushed::New(JobId(id))));
    tally::count(edit, EventKind::Pushed, jobs.len());
    Ok(())
}

#[inline(never)]
fn commit_planned(
    step: &mut StepContext,
    turn: &mut Turn,
    jobs: &[NewJob],
    acks: &[Ack],
    results: &mut PushResults,
) -> Result<Step<()>> {
    let mut plan = PushPlan::default();
    let reservation = match plan.make(step, turn, jobs, acks)? {
        Step::Done(reservation) => reservation,
        not_yet => return Ok(not_yet.map(drop)),
    };
    if plan.duplicates.len() == jobs.len()
        && acks.is_empty()
        && plan.links.is_none()
        && plan.updates.is_empty()
        && !step.caller.read_only
    {
        // Most links that a crawler finds are known.
        plan.duplicates.iter().for_each(|(_, holder)| results.push(Pushed::Duplicate(holder.id(results))));
        plan.successors.name_in(results, jobs);
        turn.end(step);
        return Ok(Step::Done(()));
    }
    step.commit(reservation, |changes| {
        if plan.has_blobs || !acks.iter().all(Ack::is_bare) {
            let payloads =
                jobs.iter().enumerate().filter(|(push, _)| plan.stores(*push)).map(|(_, job)| &job.payload);
            let values = acks.iter().flat_map(Ack::values).map(|(_, value)| value);
            changes.commit.require_blobs(payloads.chain(values).map(|value| &value.bytes))?;
        }
        let goal = |ack: &Ack| match ack.result {
            _ if ack.repeat().is_some() => Goal::Requeued,
            Some(_) => Goal::Finished(TreeKind::Results),
            None => Goal::Finished(TreeKind::Completed),
        };
        if !acks.is_empty() {
            prefetch::for_claims(changes, acks, |ack| (ack.token, goal(ack)))?;
        }

        for NewJob { queue, key, .. } in plan.heirs.iter().map(|&index| &jobs[index]) {
            key.iter().try_for_each(|key| changes.queue(*queue)?.keys().remove(key))?;
        }
        add_planned_jobs(changes, jobs, &plan, results)?;
        if let Some(links) = &plan.links {
            links.give_nodes(changes)?;
        }
        if !plan.successors.0.is_empty() || !plan.updates.is_empty() {
            apply_updates(changes, jobs, &mut plan, results)?;
        }
        if let Some(links) = &plan.links {
            links.add_edges(changes, jobs, results)?;
        }
        if !acks.is_empty() {
            apply_acks(changes, acks, &plan.shapes[jobs.len()..])?;
        }
        changes.keep_copy_of(results)
    })?;
    turn.end(step);
    Ok(Step::Done(()))
}

#[inline(never)]
fn apply_updates(
    changes: &mut Changes,
    jobs: &[NewJob],
    plan: &mut PushPlan,
    results: &mut PushResults,
) -> Result<()> {
    for update in &plan.updates {
        update.apply(changes, jobs, &plan.shapes, results, &mut plan.successors)?;
    }
    plan.successors.name_in(results, jobs);
    Ok(())
}

#[inline(always)]
fn add_planned_jobs(
    changes: &mut Changes,
    jobs: &[NewJob],
    plan: &PushPlan,
    results: &mut PushResults,
) -> Result<()> {
    let mut duplicates = plan.duplicates.iter().peekable();
    for (index, NewJob { queue, payload, options, key }) in jobs.iter().enumerate() {
        let pushed = match duplicates.next_if(|(at, _)| *at == index) {
            Some((_, holder)) => Pushed::Duplicate(holder.id(results)),
            None => {
                let flow = plan.links.as_ref().map(|links| links.marks(index, options));
                Pushed::New(add_job(
                    &mut changes.queue(*queue)?,
                    &payload.bytes,
                    plan.shapes[index],
                    options,
                    key.as_ref(),
                    flow,
                )?)
            }
        };
        results.push(pushed);
    }
    Ok(())
}

/// `shapes` has one for each of their values.
#[inline(never)]
fn apply_acks(changes: &mut Changes, acks: &[Ack], shapes: &[ShapeNo]) -> Result<()> {
    let mut shapes = shapes.iter().copied();
    for row in acks.chunk_by(|a, b| b.token.follows(a.token) && a.is_bare() && b.is_bare()) {
        let Ack { token, result, sequel } = &row[0];
        let result = result.as_ref().and_then(|result| Some((&result.bytes, shapes.next()?)));
        match sequel.as_deref() {
            Some(Sequel::WaitsAs(_)) => {}
            Some(Sequel::Repeats(repeat)) => {
                let shape = repeat.payload.as_ref().and_then(|_| shapes.next());
                repeats::repeat(&mut changes.queue(token.queue)?, token.id, repeat, shape, result)?
            }
            None if result.is_some() => complete(&mut changes.queue(token.queue)?, token.id, result)?,
            None => complete_row(&mut changes.queue(token.queue)?, token.id, row.len())?,
        }
    }
    Ok(())
}

/// Stores a job whose key, if it has one, is free. The commit has an id for it.
#[inline(never)]
pub(super) fn add_job(
    edit: &mut QueueEdit,
    payload: &[u8],
    shape: ShapeNo,
    options: &JobOptions,
    key: Option<&UniqueKey>,
    flow: Option<FlowMarks>,
) -> Result<JobId> {
    add_uncounted(edit, payload, shape, options, key, flow)
        .inspect(|_| _ = tally::count(edit, EventKind::Pushed, 1))
}

/// Inlined for a bare job, all that depends on its options folds away.
#[inline(always)]
fn add_uncounted(
    edit: &mut QueueEdit,
    payload: &[u8],
    shape: ShapeNo,
    options: &JobOptions,
    key: Option<&UniqueKey>,
    flow: Option<FlowMarks>,
) -> Result<JobId> {
    let id = JobId(edit.commit.take_id());
    let mut record = Record::new(options, shape, edit.now.wall());
    tally::tell_of_move(edit, EventKind::Pushed, id);
    let mut kind = if record.due.is_some() { TreeKind::Scheduled } else { TreeKind::Ready };
    if let Some(key) = key {
        let hold = options.effective_hold();
        edit.keys().take(key, id, &mut record, hold, !options.on_duplicate.keeps())?;
        if hold == Hold::UntilStarted {
            record.details.key_until_start = true;
        }
    }
    if let Some(flow) = flow.filter(|flow| !flow.is_none()) {
        record.details.flow = flow;
        if flow.prerequisites > 0 {
            (record.details.flow.not_before, kind) = (record.due.take(), TreeKind::Waiting);
            tally::event(edit, EventKind::Waited, id);
        }
    }
    moves::add(edit, id, &record, kind, payload).map(|()| id)
}
