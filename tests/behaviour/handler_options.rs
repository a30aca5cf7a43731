//! The options that only a handler reads pass whole through a release that does not know them.

use serde_json::{Value, json};
use sledq::{Error, JobOptions, Schedule, Store};

use crate::support::*;

/// An export with one job and one schedule, to which a later release has given `options`.
fn later_export(options: &Value) -> String {
    let store = Store::temporary().unwrap();
    let queue = store.queue::<u32>("numbers").unwrap();
    queue.push_with(&1, JobOptions::new().max_attempts(77)).unwrap();
    queue.schedule_with("s", Schedule::every(HOUR).unwrap(), &2, JobOptions::new().max_attempts(77)).unwrap();
    let export = export_of(&store).replace(":77", &format!(":77,\"for_handler\":{options}"));
    assert_eq!(export.matches("for_handler").count(), 2, "{export}");
    export
}

#[test]
fn they_stay_with_a_job_through_retries_and_come_with_each_run_of_a_schedule() -> Outcome {
    let (mut store, options) = (Fixture::new(), json!({ "later": ["\0é", 1.5] }));
    store.import(later_export(&options).as_bytes())?;
    claim_now(&store.numbers()).retry_after(NO_TIME, "again")?;
    claim_now(&store.numbers()).ack()?;
    let next_run = store.numbers().schedules()?[0].next_slot().unwrap();
    store.clock.set(next_run);
    claim_now(&store.numbers()).fail("no")?;
    store.reopen();
    assert_eq!(export_of(&store).matches(&format!("\"for_handler\":{options}")).count(), 3);
    Ok(store.verify().map(drop)?)
}

#[test]
fn more_than_a_kibibyte_of_them_is_refused() {
    let export = later_export(&json!({ "later": "x".repeat(1024) }));
    assert_fails!(Fixture::new().import(export.as_bytes()), error @ Error::Invalid { .. } if error.to_string().contains("handler's options"));
}
