//! A schedule pushes one job for each slot, whatever the clock or a restart does.

use std::collections::HashMap;

use sledq::{Error, JobOptions, MissedSlots, Schedule, State};

use crate::support::*;

fn hourly() -> Schedule {
    Schedule::every(HOUR).unwrap()
}

#[test]
fn an_interval_keeps_its_beat_with_no_consumer() -> Outcome {
    let store = Fixture::new();
    let queue = store.numbers();
    queue.schedule("tick", hourly(), &1)?;
    store.clock.advance(HOUR - INSTANT);
    assert_eq!(queue.len(), 0);
    store.clock.advance(MINUTE);
    assert_eq!(queue.len(), 1);

    let [info] = &queue.schedules()?[..] else { panic!("there is one schedule") };
    assert_eq!(
        (info.name(), info.schedule(), info.next_slot()),
        ("tick", &hourly(), Some(start() + 2 * HOUR))
    );
    assert_eq!(info.last_job(), Some(claim_now(&queue).id()));
    Ok(())
}

#[test]
fn its_jobs_take_its_options_and_ignore_a_bound() -> Outcome {
    let store = Fixture::new();
    let queue = store.sized_queue("numbers", 1)?;
    queue.push(&0)?;
    let options = JobOptions::new().score(-3).group("tenant").max_attempts(2).delay(MINUTE);
    queue.schedule_with("tick", hourly(), &1, options)?;
    store.clock.advance(HOUR);

    let job = queue.jobs(State::Scheduled).next().unwrap()?;
    assert_eq!((job.score(), job.group(), job.max_attempts()), (-3, Some("tenant"), 2));
    assert_eq!(job.due(), Some(start() + HOUR + MINUTE));
    Ok(())
}

#[test]
fn a_slot_fires_once_though_the_clock_goes_back_and_the_store_reopens() -> Outcome {
    let mut store = Fixture::new();
    store.numbers().schedule("tick", hourly(), &1)?;
    store.clock.advance(HOUR);
    store.clock.set(start());
    store.reopen();
    store.numbers().schedule("tick", hourly(), &1)?;
    store.clock.advance(HOUR);
    assert_eq!(drain(&store.numbers()), [1]);
    Ok(())
}

#[test]
fn three_missed_slots_follow_the_policy_whether_or_not_it_is_registered_again() -> Outcome {
    let policies = [
        (MissedSlots::RunOnce, 1),
        (MissedSlots::Skip, 0),
        (MissedSlots::CatchUp(2), 2),
        (MissedSlots::CatchUp(9), 3),
    ];
    for (policy, jobs) in policies {
        for registers_again in [true, false] {
            let mut store = Fixture::new();
            store.numbers().schedule("tick", hourly().missed(policy), &1)?;
            store.reopen_after(3 * HOUR + 10 * MINUTE);
            let queue = store.numbers();
            if registers_again {
                queue.schedule("tick", hourly().missed(policy), &1)?;
            }
            assert_eq!(drain(&queue).len(), jobs, "{policy:?}");
            let next_slots = Vec::from_iter(queue.schedules()?.iter().map(|info| info.next_slot()));
            assert_eq!(next_slots, [Some(start() + 4 * HOUR)]);
        }
    }
    Ok(())
}

#[test]
fn a_payload_that_encodes_differently_at_each_start_misses_no_slot() -> Outcome {
    let mut store = Fixture::new();
    let payload = || HashMap::<_, _>::from_iter((0..20_u32).map(|number| (number, number)));
    for _ in 0..10 {
        store.queue("q")?.schedule("daily", Schedule::every(DAY)?, &payload())?;
        store.reopen_after(DAY);
    }
    store.queue("q")?.schedule("daily", Schedule::every(DAY)?, &payload())?;
    assert_eq!(drain(&store.queue::<HashMap<u32, u32>>("q")?), vec![payload(); 10]);
    Ok(())
}

#[test]
fn only_a_changed_rule_discards_missed_slots() -> Outcome {
    let mut store = Fixture::new();
    let catching_up = |every| Schedule::every(every).unwrap().missed(MissedSlots::CatchUp(10));
    store.numbers().schedule("tick", hourly(), &1)?;
    store.reopen_after(3 * HOUR + 10 * MINUTE);
    store.numbers().schedule_with("tick", catching_up(HOUR), &2, JobOptions::new().max_attempts(2))?;
    assert_eq!((store.numbers().len(), drain(&store.numbers())), (3, vec![2; 3]));
    store.clock.advance(50 * MINUTE);
    assert_eq!(drain(&store.numbers()), [2]);

    store.reopen_after(5 * HOUR);
    store.numbers().schedule("tick", catching_up(2 * HOUR), &3)?;
    assert_eq!(store.numbers().try_pop()?, None);
    store.clock.advance(2 * HOUR);
    assert_eq!(drain(&store.numbers()), [3]);
    Ok(())
}

#[test]
fn a_jump_of_fifty_years_is_capped_and_ends_no_lease() -> Outcome {
    let store = Fixture::new();
    let queue = store.numbers();
    queue.push(&0)?;
    let running = claim_now(&queue);
    queue.schedule("tick", Schedule::every(SECOND)?.missed(MissedSlots::CatchUp(100)), &1)?;
    store.clock.set(start() + 50 * 365 * DAY);
    assert_eq!(drain(&queue), [1; 100]);
    Ok(running.ack()?)
}

#[test]
fn slots_can_be_skipped_while_the_last_job_is_unfinished() -> Outcome {
    let store = Fixture::new();
    let queue = store.numbers();
    queue.schedule("tick", Schedule::every(MINUTE)?.skip_if_unfinished(true), &1)?;
    let after_a_slot = || {
        store.clock.advance(MINUTE);
        census(&queue)
    };
    assert_eq!([after_a_slot(), after_a_slot()], ["1 ready"; 2]);
    let claim = claim_now(&queue);
    assert_eq!(after_a_slot(), "1 running");
    claim.ack()?;
    assert_eq!(after_a_slot(), "1 ready, 1 completed");
    Ok(())
}

#[test]
fn a_removed_schedule_leaves_its_jobs_and_stays_removed() -> Outcome {
    let mut store = Fixture::new();
    store.numbers().schedule("tick", hourly(), &1)?;
    store.clock.advance(HOUR);
    assert!(store.numbers().remove_schedule("tick")?);
    store.reopen_after(DAY);
    assert!(!store.numbers().remove_schedule("tick")?);
    assert_eq!(drain(&store.numbers()), [1]);
    Ok(())
}

#[test]
fn thousands_of_tenants_each_get_their_own_slots() -> Outcome {
    let mut store = Fixture::new();
    let queue = store.numbers();
    let tenants = many(3000).max(600);
    for tenant in 0..tenants {
        queue.schedule(&format!("tenant {tenant}"), Schedule::every((1 + tenant % 2) * HOUR)?, &tenant)?;
    }
    store.reopen();
    let queue = store.numbers();
    store.clock.advance(HOUR);
    assert_eq!(sorted(drain(&queue)), Vec::from_iter((0..tenants).step_by(2)));
    store.clock.advance(HOUR);
    assert_eq!(sorted(drain(&queue)), Vec::from_iter(0..tenants));
    Ok(())
}

#[test]
fn senseless_schedules_are_refused() -> Outcome {
    let store = Fixture::new();
    let queue = store.numbers();
    assert_fails!(Schedule::every(NO_TIME), Error::Invalid { .. });
    for cap in [0, 10_001] {
        assert_fails!(
            queue.schedule("tick", hourly().missed(MissedSlots::CatchUp(cap)), &1),
            Error::Invalid { .. }
        );
    }
    assert_eq!(queue.schedules()?, []);
    Ok(())
}

#[test]
fn a_schedule_found_overdue_still_fires_by_itself_after_the_clock_goes_back() -> Outcome {
    let (mut fixture, hour) = (Fixture::new(), std::time::Duration::from_secs(3600));
    fixture.numbers().schedule("hourly", Schedule::every(hour)?, &1)?;
    fixture.reopen_after(hour);
    fixture.clock.set(start());
    assert_eq!(fixture.numbers().try_pop()?, None);
    fixture.clock.advance(hour);
    assert_eq!(fixture.numbers().len(), 1);
    Ok(())
}
