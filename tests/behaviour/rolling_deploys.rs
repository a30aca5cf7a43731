//! During a deploy, an old worker meets the jobs of a new producer. They wait for a new worker.

use serde::{Deserialize, Serialize};
use sledq::{Codec, Error, QueueOptions, State};

use crate::support::*;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum Old {
    Charge(u32),
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum New {
    Refund(u32),
    Charge(u32),
}

#[test]
fn a_new_variant_is_retried_with_backoff_however_it_is_taken() -> Outcome {
    let takes: &[fn(&Fixture)] = &[
        |store| assert_fails!(store.queue::<Old>("q").unwrap().try_pop(), Error::Decode { .. }),
        |store| assert_fails!(store.queue::<Old>("q").unwrap().try_claim(), Error::Decode { .. }),
        |store| assert_fails!(store.queue::<Old>("q").unwrap().pop_batch(9), Error::Decode { .. }),
        |store| assert!(store.channel::<Old>("q").unwrap().1.try_recv().is_err()),
        #[cfg(feature = "async")]
        |store| {
            let claimed = futures_executor::block_on(store.queue::<Old>("q").unwrap().try_claim_async());
            assert_fails!(claimed, Error::Decode { .. })
        },
        |store| {
            let (errors, queue) = (Mailbox::new(), store.queue::<Old>("q").unwrap());
            let reports = errors.clone();
            let pool = store.pool(1).on_error(move |error| reports.post(error.clone()));
            let pool = pool.serve(&queue, |_, _| Ok(())).start().unwrap();
            assert!(matches!(errors.next(), Error::Decode { .. }));
            assert_eq!(pool.shutdown().unwrap().failed(), 0);
        },
    ];
    for codec in [Codec::Bincode, Codec::Json] {
        for (number, take) in takes.iter().enumerate() {
            let store = Fixture::new();
            let queue = store.queue_with("q", QueueOptions::new().codec(codec))?;
            let id = queue.push(&New::Refund(5))?;
            take(&store);
            assert_eq!(
                (store.stored(id).state(), store.stored(id).attempts()),
                (State::Scheduled, 1),
                "{codec} {number}"
            );
            store.clock.advance(HOUR);
            assert_eq!(drain(&queue), [New::Refund(5)]);
        }
    }
    Ok(())
}

#[test]
fn only_a_job_of_the_newer_shape_waits_and_only_while_it_has_attempts() -> Outcome {
    #[derive(Debug, Serialize, Deserialize)]
    struct Before {
        id: u32,
        fax: String,
    }
    #[derive(Debug, Serialize, Deserialize)]
    struct After {
        id: u32,
        urgent: bool,
    }
    let store = Fixture::new();
    let (before, after) = (store.queue_with("q", QueueOptions::new().max_attempts(2))?, store.queue("q")?);
    let old = before.push(&Before { id: 1, fax: String::new() })?;
    let new = after.push(&After { id: 2, urgent: true })?;
    assert_fails!(after.try_pop(), Error::Decode { id, .. } if id == old);
    assert_fails!(before.try_pop(), Error::Decode { id, .. } if id == new);
    assert_eq!([old, new].map(|id| store.stored(id).state()), [State::Failed, State::Scheduled]);

    store.clock.advance(HOUR);
    assert_fails!(before.try_pop(), Error::Decode { id, .. } if id == new);
    assert_eq!(store.stored(new).payload::<After>()?.id, 2);
    assert_eq!(census(&before), "2 failed");
    Ok(())
}
