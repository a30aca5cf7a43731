//! Cron expressions mean what they mean in a crontab, in any time zone.

use std::time::SystemTime;

use sledq::{Error, MissedSlots, Schedule};

use crate::support::*;

/// Asserts the first slots after `from`, and that each pushes one job. All times are in UTC.
#[track_caller]
fn assert_slots(expression: &str, zone: &str, from: &str, slots: &[&str]) {
    let time = |text: &str| humantime::parse_rfc3339_weak(text).unwrap();
    let text = |time: SystemTime| humantime::format_rfc3339_seconds(time).to_string();
    let store = Fixture::local();
    let queue = store.numbers();
    store.clock.set(time(from));
    queue.schedule("cron", Schedule::cron(expression, zone).unwrap(), &1).unwrap();
    for slot in slots.iter().map(|slot| time(slot)) {
        assert_eq!(queue.schedules().unwrap()[0].next_slot().map(text), Some(text(slot)));
        store.clock.set(slot);
        assert_eq!(drain(&queue), [1]);
    }
}

#[test]
fn weekdays_one_to_five_are_monday_to_friday() {
    let (thursday, friday, monday) = ("2024-01-04 09:00:00", "2024-01-05 09:00:00", "2024-01-08 09:00:00");
    assert_slots("0 9 * * 1-5", "UTC", thursday, &[friday, monday]);
}

#[test]
fn sunday_is_both_zero_and_seven() {
    for expression in ["0 0 * * 0", "0 0 * * 7", "0 0 * * SUN"] {
        assert_slots(
            expression,
            "UTC",
            "2024-01-01 00:00:00",
            &["2024-01-07 00:00:00", "2024-01-14 00:00:00"],
        );
    }
}

#[test]
fn with_both_day_fields_either_one_matches() {
    let slots = ["2024-01-12 00:00:00", "2024-01-13 00:00:00", "2024-01-19 00:00:00"];
    assert_slots("0 0 13 * 5", "UTC", "2024-01-06 00:00:00", &slots);
}

#[test]
fn a_sixth_field_comes_first_and_is_the_seconds() {
    assert_slots(
        "*/20 * * * * *",
        "UTC",
        "2024-01-01 00:00:20.5",
        &["2024-01-01 00:00:40", "2024-01-01 00:01:00"],
    );
}

#[test]
fn the_29th_of_february_waits_for_a_leap_year() {
    assert_slots("0 0 29 2 *", "UTC", "2024-03-01 00:00:00", &["2028-02-29 00:00:00"]);
}

#[test]
fn a_time_that_spring_skips_fires_as_the_gap_ends() {
    let slots = ["2024-03-30 01:30:00", "2024-03-31 01:00:00", "2024-04-01 00:30:00"];
    assert_slots("30 2 * * *", "Europe/Berlin", "2024-03-30 00:00:00", &slots);
}

#[test]
fn a_time_that_autumn_repeats_fires_once() {
    let slots = ["2024-10-27 00:30:00", "2024-10-28 01:30:00"];
    assert_slots("30 2 * * *", "Europe/Berlin", "2024-10-26 12:00:00", &slots);
    // Nor does it fire again for one who asks during the repeat.
    assert_slots("30 2 * * *", "Europe/Berlin", "2024-10-27 01:10:00", &slots[1..]);
}

#[test]
fn an_hourly_rule_fires_every_hour_through_both_changes() {
    let spring = ["2024-03-31 00:30:00", "2024-03-31 01:30:00", "2024-03-31 02:30:00"];
    assert_slots("30 * * * *", "Europe/Berlin", "2024-03-31 00:00:00", &spring);
    let autumn = ["2024-10-27 00:30:00", "2024-10-27 01:30:00", "2024-10-27 02:30:00"];
    assert_slots("30 * * * *", "Europe/Berlin", "2024-10-27 00:00:00", &autumn);
}

#[test]
fn every_second_for_fifty_years_is_capped() -> Outcome {
    for (policy, jobs) in [(MissedSlots::RunOnce, 1), (MissedSlots::Skip, 1), (MissedSlots::CatchUp(50), 50)]
    {
        let store = Fixture::new();
        store.numbers().schedule(
            "cron",
            Schedule::cron("* * * * * *", "Asia/Kolkata")?.missed(policy),
            &1,
        )?;
        store.clock.set(start() + 50 * 365 * DAY);
        assert_eq!(drain(&store.numbers()).len(), jobs, "{policy:?}");
    }
    Ok(())
}

#[test]
fn a_bad_expression_or_zone_is_refused_with_the_reason() {
    for (expression, zone, why) in [
        ("0 0 30 2 *", "UTC", "never matches"),
        ("60 * * * *", "UTC", "not a cron expression"),
        ("*/0 * * * *", "UTC", "not a cron expression"),
        ("* * * *", "UTC", "not a cron expression"),
        ("", "UTC", "not a cron expression"),
        ("* * * * *", "Europe/Atlantis", "unknown time zone"),
    ] {
        assert_fails!(Schedule::cron(expression, zone), Error::Invalid { reason, .. } if reason.contains(why));
    }
}

#[test]
fn a_step_may_start_at_a_number() {
    let at = |times: &[&str]| Vec::from_iter(times.iter().map(|time| format!("2024-01-01 {time}:00")));
    for (expression, from, times) in [
        ("2/17 * * * *", "00:00", at(&["00:02", "00:19", "00:36", "00:53", "01:02"])),
        ("* 0/15 * * *", "00:58", at(&["00:59", "15:00", "15:01"])),
    ] {
        assert_slots(expression, "UTC", &at(&[from])[0], &Vec::from_iter(times.iter().map(String::as_str)));
    }
}

#[test]
fn the_rest_of_the_manuals_dialect_means_what_it_says() {
    for (expression, days) in [
        ("0 0 L * *", ["01-31", "02-29"]),
        ("0 0 6W * *", ["01-05", "02-06"]),
        ("0 0 * * 5L", ["01-26", "02-23"]),
        ("0 0 * * MON#2", ["01-08", "02-12"]),
        ("0 0 13 * +5", ["09-13", "12-13"]),
        ("0 0 1 mar,JUN ?", ["03-01", "06-01"]),
        ("@monthly", ["02-01", "03-01"]),
        // Odd days, and also Tuesdays. Vixie cron would take only the Tuesdays that are odd days.
        ("0 0 */2 * 2", ["01-02", "01-03"]),
    ] {
        assert_slots(
            expression,
            "UTC",
            "2024-01-01 00:00:00",
            &days.map(|day| format!("2024-{day} 00:00:00")).each_ref().map(String::as_str),
        );
    }
}
