//! The thread that sleeps until the next timer, and does what is due.

use std::time::{Duration, Instant};

use super::jobs::due::remove_expired;
use super::jobs::due_budget::DueBudget;
use super::jobs::history;
use super::jobs::schedules::fire_due;
use super::jobs::{batches, id_index};
use super::runtime::engine::Engine;
use super::runtime::engine_state::EngineState;
use super::runtime::step::Step;
use super::state::activity::MINUTE;
use super::state::alarm::Alarm;
use crate::model::{ClockListener, Now, Result, Wait, lesser};
use crate::storage::{Companion, Locked, Reservation};

/// Bounds what a power cut can take under `Durability::ProcessCrash`.
const SYNC_INTERVAL: Duration = Duration::from_secs(1);
/// A channel promises that its sync starts within 50 ms of a send. The rest is left for waking this thread.
const SEND_SYNC_DELAY: Duration = Duration::from_millis(30);
/// Timers that fall due in quick succession are dealt with together.
const TIMER_SPACING: Duration = Duration::from_millis(5);
/// How long it propagates outcomes before it looks at its other work.
const PROPAGATION_TIME: Duration = Duration::from_millis(50);
/// How long it works on timers before that, so that a long expiry does not delay the sync of a send.
const TIMER_TIME: Duration = Duration::from_millis(15);
const RETRY_INTERVAL: Duration = Duration::from_secs(1);

/// Ends when the store halts or closes.
pub(super) fn run(engine: &Engine) {
    let (mut not_before, mut is_failing) = (Instant::now(), false);
    let mut guard = engine.database.lock();
    while let Ok(Locked { state: EngineState { timers, flows, events, .. }, .. }) = guard.live() {
        let now = Now::new(&engine.clock);
        let sync_at = timers.unsynced_since.map(|since| since + SYNC_INTERVAL);
        let timer =
            lesser(timers.iter().next().map(|(time, _)| time), flows.timer()).filter(|_| !timers.are_held);
        let timer_is_due = timer.is_some_and(|time| time <= now.wall());
        let store_at = events.activity.unstored_since.map(|since| since + MINUTE);
        let send_sync_at = timers.unsynced_send.map(|since| since + SEND_SYNC_DELAY);
        if send_sync_at.is_some_and(|time| time <= Instant::now()) {
            timers.unsynced_send = None;
            // A failure halts the store, which tells every caller.
            let _ = guard.unlocked(|| engine.database.sync_commits());
        } else if store_at.is_some_and(|time| time <= Instant::now()) {
            // If this fails, it is tried again in a minute.
            events.activity.unstored_since = Some(Instant::now());
            guard.unlocked(|| store_history(engine));
        } else if sync_at.is_some_and(|time| time <= Instant::now()) {
            timers.unsynced_since = None;
            guard.unlocked(|| engine.in_memory(history::sample));
            // A failure halts the store, which tells every caller.
            let _ = guard.unlocked(|| engine.database.sync());
            if let Err(error) = guard.unlocked(|| id_index::sweep_if_worthwhile(engine))
                && !error.is_disk_full()
                && guard.live().is_ok()
            {
                guard.unlocked(|| error.report("cleaning the index of job ids"));
            }
        } else if timer_is_due && not_before <= Instant::now() {
            let started = Instant::now();
            let outcome = guard.unlocked(|| run_due_timers(engine, Some(started + TIMER_TIME)));
            if let Err(error) = &outcome
                && !is_failing
                && guard.live().is_ok()
            {
                guard.unlocked(|| error.report("schedules and clean-up are waiting"));
            }
            is_failing = outcome.is_err();
            // It rests as long as it worked, so that callers get the mutex. Slots meanwhile are missed.
            not_before = Instant::now()
                + started.elapsed().max(if is_failing { RETRY_INTERVAL } else { TIMER_SPACING });
        } else {
            let alarm = Alarm { wall: timer, tick: None };
            let timer_at = if timer_is_due { Some(not_before) } else { engine.real_time_of(alarm, &now) };
            let changed = timers.changed.clone();
            guard.sleep(&changed, [send_sync_at, sync_at, store_at, timer_at].into_iter().flatten().min());
        }
    }
}

fn store_history(engine: &Engine) {
    engine.in_memory(|_, state| state.events.activity.begin_storing());
    let stored = engine.run(Wait::Never, |step| history::store_next(step).map(Step::until));
    if let Err(error) = stored
        && !error.is_disk_full()
        && engine.database.lock().live().is_ok()
    {
        error.report("storing the history");
    }
}

fn run_due_timers(engine: &Engine, deadline: Option<Instant>) -> Result<()> {
    if engine.in_memory(|_, state| state.timers.are_held) == Some(true) {
        return Ok(());
    }
    let started = engine.clock.wall();
    // A queue whose schedule the disk has no room for must not hold up the others' clean-up.
    let (mut full_disk, mut passed_over) = (Ok(()), Vec::new());
    engine.run(Wait::Never, |step| {
        // The wall clock may have gone back since the start.
        let until = started.min(step.now.wall());
        let due = step.state.timers.iter().take_while(|(time, _)| *time <= until);
        let Some(id) = due.map(|(_, id)| id).find(|id| !passed_over.contains(id)) else {
            return Ok(Step::Done(()));
        };
        step.edit(id, Reservation::FOR_MOVES, |edit| {
            match if remove_expired(edit)? {
                fire_due(edit, until, &mut { DueBudget::UNLIMITED })
            } else {
                Ok(false)
            } {
                Err(error) if error.is_disk_full() => {
                    full_disk = Err(error);
                    passed_over.push(id);
                }
                fired => drop(fired?),
            }
            Ok(Step::until(deadline.is_some_and(|deadline| deadline <= Instant::now())))
        })
    })?;
    batches::remove_expired(engine)?;
    if engine.in_memory(|_, state| state.flows.has_abandoned_changes) == Some(true) {
        engine.propagate_all(&mut engine.database.lock(), Instant::now().checked_add(PROPAGATION_TIME))?;
    }
    full_disk
}

impl ClockListener for Engine {
    fn clock_moved(&self) {
        self.in_memory(history::sample);
        // If this fails, the timer thread, woken next, meets the same error and reports it.
        let _ = run_due_timers(self, None);
        self.in_memory(|_, state| state.wake_all());
    }
}
