//! Draining a queue into one of another store.

use sledq::{Backoff, Error, JobOptions, State, Store};

use crate::support::*;

#[test]
fn jobs_arrive_in_order_with_their_options_once_they_are_due() -> Outcome {
    let (outbox, central) = (Fixture::new(), Fixture::new());
    let (from, to) = (outbox.numbers(), central.numbers());
    from.push_batch(&[1, 2])?;
    let options = JobOptions::new().score(-1).group("a").max_attempts(3).backoff(Backoff::fixed(HOUR));
    from.push_with(&0, options.time_limit(MINUTE))?;
    from.push_with(&3, JobOptions::new().delay(HOUR))?;
    assert_eq!((from.try_forward(&to)?, census(&from)), (3, "1 scheduled".to_owned()));

    let first = claim_now(&to);
    assert_eq!(
        (*first, first.score(), first.group(), first.max_attempts(), first.time_limit()),
        (0, -1, Some("a"), 3, Some(MINUTE))
    );
    outbox.clock.advance(HOUR);
    assert_eq!((from.try_forward(&to)?, drain(&to)), (1, vec![1, 2, 3]));
    Ok(())
}

#[test]
fn a_job_that_arrived_and_was_not_removed_does_not_arrive_again() -> Outcome {
    let (outbox, central) = (Fixture::new(), Fixture::new());
    outbox.numbers().push_batch(&[1, 2])?;
    // What a forwarder finds after a kill between its two commits.
    let before_the_kill = Store::temporary()?;
    before_the_kill.import(export_of(&outbox).as_bytes())?;
    outbox.numbers().try_forward(&central.numbers())?;
    assert_eq!(central.numbers().try_pop()?, Some(1));

    let again = before_the_kill.queue::<u32>("numbers")?;
    again.try_forward(&central.numbers())?;
    assert_eq!((again.is_finished(), drain(&central.numbers())), (true, vec![2]));
    Ok(())
}

#[test]
fn what_does_not_fit_stays_behind() -> Outcome {
    let (outbox, central) = (Fixture::new(), Fixture::with(Store::options().max_payload_bytes(100)));
    let (from, to) = (outbox.queue::<String>("texts")?, central.sized_queue::<String>("texts", 2)?);
    from.push_batch(&["x".repeat(200), "a".to_owned(), "b".to_owned(), "c".to_owned()])?;
    assert_fails!(from.try_forward(&to), Error::Full { .. });
    assert_eq!(
        (drain(&to), census(&from)),
        (vec!["a".to_owned(), "b".to_owned()], "1 ready, 1 failed".to_owned())
    );
    assert_eq!(from.jobs(State::Ready).next().unwrap()?.attempts(), 0);
    assert_fails!(from.try_forward(&from), Error::Invalid { .. });
    Ok(())
}
