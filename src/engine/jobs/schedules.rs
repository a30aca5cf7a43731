//! Registering and firing schedules. Pushing a slot's job and moving the schedule on are one
//! commit, so a slot fires once whatever a crash or the clock does.

use super::by_id::find_among;
use super::due_budget::DueBudget;
use super::push::add_job;
use crate::engine::policy::groups;
use crate::engine::policy::schedules::stored_payload;
use crate::engine::runtime::context::QueueEdit;
use crate::engine::runtime::engine::Engine;
use crate::engine::state::layout::TreeKind;
use crate::engine::state::schedules::StoredSchedule;
use crate::model::{
    Error, JobId, NewJob, PushResults, Pushed, QueueId, Result, Schedule, ScheduleInfo, ShapeRole, Timestamp,
};
use crate::storage::{Reservation, Trees};

/// Caps the bytes that one catch-up may push, as a schedule's payload can be large.
const MAX_CATCH_UP_BYTES: usize = 256 << 20;
/// An estimate of what a schedule's job adds to a commit, besides its payload.
const JOB_OVERHEAD_BYTES: usize = 512;

/// Adds a schedule that pushes `job`, or replaces the one of that name.
pub(crate) fn set(engine: &Engine, name: &str, schedule: &Schedule, job: &NewJob) -> Result<()> {
    let timetable = schedule.rule.compile()?;
    let wanted = ScheduleInfo::new(name, schedule, &job.options)?;
    engine.step(|step| {
        if step.state.is_importing {
            return Err(Error::Importing);
        }
        let (now, mut info) = (step.now.wall(), wanted.clone());
        info.next = timetable.after(now, now);
        info.shape = step.admit_shape(job.queue, ShapeRole::Pushed, &job.payload.encoding)?;
        if let Some(old) = step.state.queues.get(job.queue)?.schedules.get(name) {
            info.follow(&old.info);
            // A program registers its schedules at each start, which must work on a full disk too.
            if stored_payload(step.storage.reader(), job.queue, old)? == job.payload.bytes {
                if old.info == info && old.timetable.is_some() {
                    return Ok(());
                }
                let schedule =
                    StoredSchedule { number: old.number, info, timetable: Some(timetable.clone()) };
                return step
                    .edit(job.queue, Reservation::FOR_MOVES, |edit| edit.schedules().update(schedule));
            }
        }
        step.edit(job.queue, Reservation::to_grow(job.payload.bytes.len()), |edit| {
            edit.schedules().store(info, Some(timetable.clone()), job.payload.bytes.clone())
        })
    })?;
    // What it has missed is dealt with by its policy.
    engine.step(|step| {
        step.edit(job.queue, Reservation::NONE, |edit| {
            edit.schedules().schedules.arm(name);
            fire_if_due(edit, name).map(drop).or_else(ignore_full_disk)
        })
    })
}

/// Pushes the job of a schedule, and leaves its slots as they are. `None` if there is no such schedule.
pub(crate) fn run_now(engine: &Engine, id: QueueId, name: &str) -> Result<Option<JobId>> {
    let pushed = engine.step(|step| {
        if let Some(pushed) = step.earlier_answer()? {
            return Ok(pushed);
        }
        let queue = step.state.queues.get(id)?;
        let Some(mut schedule) = queue.schedules.get(name).cloned() else { return Ok(PushResults::new()) };
        if step.state.is_importing {
            return Err(Error::Importing);
        } else if queue.is_closed() {
            return Err(Error::Closed { queue: queue.name() });
        }
        let (trees, options) = (step.storage.reader(), &schedule.info.options);
        groups::prefetch_join(trees, queue, options.group.as_deref(), options.effective_score())?;
        let payload = stored_payload(trees, id, &schedule)?;
        step.commit(Reservation::to_grow(payload.len() + JOB_OVERHEAD_BYTES).with_ids(1), |changes| {
            let (mut edit, info) = (changes.queue(id)?, &mut schedule.info);
            let job = add_job(&mut edit, &payload, info.shape, &info.options, None, None)?;
            info.last_job = Some(job);
            edit.schedules().update(schedule)?;
            changes.keep_answer(PushResults::from_elem(Pushed::New(job), 1))
        })
    })?;
    Ok(pushed.first().map(|pushed| pushed.id()))
}

/// Fires what waited for a taker, and what a taker would otherwise wait for. The rest is left to the
/// timer thread, since schedules may fall due faster than they can fire.
///
/// A full disk must not stop a taker from draining. The slots then stay due, and the timer thread reports it.
pub(super) fn fire_due_for_taker(edit: &mut QueueEdit, budget: &mut DueBudget) -> Result<bool> {
    edit.queue.schedules.arm_overdue();
    if !edit.queue.schedules.is_catching_up && edit.first(TreeKind::Ready).is_some() {
        return Ok(true);
    }
    let is_done =
        fire_due(edit, edit.now.wall(), budget).or_else(|error| ignore_full_disk(error).map(|()| true))?;
    edit.queue.schedules.is_catching_up &= !is_done;
    Ok(is_done)
}

/// Fires a slice of the schedules that were due by `until`, and returns whether that was all of them. After
/// [`Error::DiskFull`], what was done before can still commit.
pub(crate) fn fire_due(edit: &mut QueueEdit, until: Timestamp, budget: &mut DueBudget) -> Result<bool> {
    while let Some((slot, name)) = edit.queue.schedules.next_slot()
        && slot <= until
        && !budget.is_spent()
        && !edit.queue.is_closed()
    {
        if edit.commit.is_full() {
            return Ok(false);
        }
        let name = name.to_owned();
        budget.spend(1 + fire_if_due(edit, &name)?);
    }
    Ok(true)
}

/// Returns how many jobs it pushed.
fn fire_if_due(edit: &mut QueueEdit, name: &str) -> Result<usize> {
    let now = edit.now.wall();
    let is_due = |schedule: &&StoredSchedule| schedule.info.next <= now && !edit.queue.is_closed();
    let Some(mut schedule) = edit.queue.schedules.get(name).filter(is_due).cloned() else { return Ok(0) };
    let Some(timetable) = schedule.timetable.clone() else { return Ok(0) };
    let queue = &*edit.queue;
    let read = |trees: &mut Trees| {
        let ScheduleInfo { options, last_job, schedule: rule, .. } = &schedule.info;
        groups::prefetch_join(trees, queue, options.group.as_deref(), options.effective_score())?;
        let is_skipped = rule.skip_if_unfinished && is_unfinished(trees, queue.id, *last_job)?;
        Ok((stored_payload(trees, queue.id, &schedule)?, is_skipped))
    };
    let Some((payload, is_skipped)) = edit.commit.try_read(read)? else { return Ok(0) };
    let (info, job_bytes) = (&mut schedule.info, payload.len() + JOB_OVERHEAD_BYTES);
    let max_jobs = if info.schedule.skip_if_unfinished {
        usize::from(!is_skipped)
    } else {
        1 + MAX_CATCH_UP_BYTES / job_bytes
    };
    let jobs = timetable.jobs_due(info.next, now, info.schedule.missed).min(max_jobs);
    edit.commit.make_room(Reservation::to_grow(jobs * job_bytes).with_ids(jobs))?;

    for _ in 0..jobs {
        info.last_job = Some(add_job(edit, &payload, info.shape, &info.options, None, None)?);
    }
    info.next = timetable.after(now, info.next);
    edit.schedules().update(schedule).map(|()| jobs)
}

fn is_unfinished(trees: &mut Trees, queue: QueueId, job: Option<JobId>) -> Result<bool> {
    let kinds = [TreeKind::Running, TreeKind::Ready, TreeKind::Scheduled, TreeKind::Waiting];
    job.map_or(Ok(false), |id| Ok(find_among(trees, queue, &kinds, id, 0)?.is_some()))
}

fn ignore_full_disk(error: Error) -> Result<()> {
    if error.is_disk_full() { Ok(()) } else { Err(error) }
}
