//! One store holds many queues, which can be listed and deleted.

use sledq::{Error, Hold, JobOptions, QueueOptions, Schedule};

use crate::support::*;

#[test]
fn queues_with_similar_names_keep_their_own_jobs() -> Outcome {
    let mut store = Fixture::new();
    let names = ["../a", "A", "a", "a\0", "a/b", "ab", "队列"];
    for (number, name) in names.iter().enumerate() {
        store.queue(name)?.push(&number)?;
    }
    store.reopen();

    assert_eq!(store.queue_names()?, names);
    for (number, name) in names.iter().enumerate() {
        assert_eq!(drain(&store.queue::<usize>(name)?), [number]);
    }
    Ok(())
}

#[test]
fn a_deleted_queue_leaves_nothing_to_its_namesake() -> Outcome {
    let mut store = Fixture::new();
    let old = store.numbers();
    let id = old.push_unique("key", &1, JobOptions::new().hold_key(Hold::Forever))?.id();
    old.schedule("tick", Schedule::every(HOUR)?, &2)?;
    let claim = claim_now(&old);
    old.pause()?;

    assert!(store.delete_queue("numbers")?);
    assert!(!store.delete_queue("numbers")?);
    store.numbers().push(&3)?;
    assert_fails!(old.push(&4), Error::QueueDeleted);
    assert_fails!(claim.ack(), Error::QueueDeleted);

    store.reopen_after(DAY);
    assert!(store.job(id)?.is_none());
    assert_eq!(store.numbers().key_holder("key")?, None);
    assert_eq!(drain(&store.numbers()), [3]);
    Ok(())
}

#[test]
fn options_are_stored_and_changed_one_at_a_time() -> Outcome {
    let mut store = Fixture::new();
    store.queue_with::<u32>("numbers", QueueOptions::new().max_attempts(3))?;
    store.reopen();
    store.queue_with::<u32>("numbers", QueueOptions::new().lease(HOUR))?;
    assert_eq!(store.stored(store.numbers().push(&1)?).max_attempts(), 3);
    Ok(())
}

#[test]
fn senseless_options_make_no_queue() -> Outcome {
    let store = Fixture::new();
    assert_fails!(store.queue::<u32>(""), Error::Invalid { .. });
    assert_fails!(store.sized_queue::<u32>("q", 0), Error::Invalid { .. });
    for options in [QueueOptions::new().max_attempts(0), QueueOptions::new().lease(NO_TIME)] {
        assert_fails!(store.queue_with::<u32>("q", options), Error::Invalid { .. });
    }
    assert_eq!(store.queue_names()?, [""; 0]);
    Ok(())
}
