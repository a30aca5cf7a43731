//! What must hold while a store's owner or server is frozen. The PostgreSQL tests use these too.
//!
//! `freeze` stops the other side until its result is dropped. The store's `lock_wait` outlasts the watchdog.

use std::cell::RefCell;
use std::sync::mpsc::channel;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use sledq::mpsc::{RecvTimeoutError, SendTimeoutError};
use sledq::{Error, Store};

type Outcome = Result<(), Box<dyn std::error::Error>>;

const MOMENT: Duration = Duration::from_millis(50);
/// Only a hang takes this long.
const WATCHDOG: Duration = Duration::from_secs(25);

/// Starts `call` on a thread. Calling the result waits for it, and panics if it hangs.
fn start<T: Send + 'static>(call: impl FnOnce() -> T + Send + 'static) -> impl FnOnce() -> T {
    let (answer_tx, answer_rx) = channel();
    std::thread::spawn(move || answer_tx.send(call()));
    move || answer_rx.recv_timeout(WATCHDOG).expect("the call keeps its timeout")
}

/// Whether a call has come back with nothing, and says that it had no effect.
fn is_in_vain<T>(answer: sledq::Result<Option<T>>) -> bool {
    matches!(answer, Ok(None) | Err(Error::Unreachable { is_in_doubt: false, .. }))
}

pub fn every_timeout_holds<F>(store: &Store, freeze: impl FnOnce() -> F) -> Outcome {
    let (queue, batch) = (store.queue::<u32>("q")?, store.batch("open")?);
    let (sender, receiver) = store.sync_channel::<u32>("channel", 10)?;
    let id = queue.push_batch(&[1, 2, 3, 4])?[0];
    sender.send(1)?;

    let frozen = freeze();
    let mut calls = Vec::<Box<dyn FnOnce() -> bool>>::new();
    macro_rules! in_vain {
        ($($handle:ident => $call:expr,)*) => {$({
            let $handle = $handle.clone();
            calls.push(Box::new(start(move || is_in_vain($call))));
        })*};
    }
    in_vain! {
        queue => queue.pop_timeout(MOMENT),
        queue => queue.claim_timeout(MOMENT),
        store => store.wait_for_job(id, MOMENT),
        batch => batch.wait(MOMENT).map(|is_finished| is_finished.then_some(())),
    }
    #[cfg(feature = "async")]
    {
        use futures_executor::block_on;
        in_vain! {
            queue => block_on(queue.pop_timeout_async(MOMENT)),
            queue => block_on(queue.claim_timeout_async(MOMENT)),
            store => block_on(store.wait_for_job_async(id, MOMENT)),
            batch => block_on(batch.wait_async(MOMENT)).map(|is_finished| is_finished.then_some(())),
        }
    }
    let receiving = start(move || (receiver.recv_timeout(MOMENT), receiver));
    assert_eq!(
        Vec::from_iter(calls.into_iter().map(|call| call())).iter().position(|is_in_vain| !is_in_vain),
        None
    );
    let (received, receiver) = receiving();
    assert_eq!(received, Err(RecvTimeoutError::Timeout));
    // By now the silence is known, so nothing more is sent into it.
    let (sent, _sender) = start(move || (sender.send_timeout(2, MOMENT), sender))();
    assert!(matches!(sent, Err(SendTimeoutError::Timeout(2))), "{sent:?}");

    drop(frozen);
    let claims = Vec::from_iter((0..4).map(|_| {
        start({
            let queue = queue.clone();
            move || queue.claim()
        })()
        .unwrap()
        .unwrap()
    }));
    let mut jobs = Vec::from_iter(claims.iter().map(|claim| (**claim, claim.attempt())));
    jobs.sort();
    assert_eq!(jobs, [(1, 1), (2, 1), (3, 1), (4, 1)]);
    assert_eq!(start(move || (receiver.recv(), receiver.try_recv().is_err()))(), (Ok(1), true));
    Ok(())
}

pub fn a_push_says_whether_it_may_be_stored<F>(store: &Store, freeze: impl FnOnce() -> F) -> Outcome {
    let queue = store.queue::<u32>("q")?;
    queue.push(&0)?;
    let frozen = freeze();
    let push = |number| {
        let queue = queue.clone();
        match start(move || queue.push_timeout(&number, MOMENT))() {
            Err(Error::Unreachable { is_in_doubt, .. }) => is_in_doubt,
            other => panic!("{other:?}"),
        }
    };
    assert_eq!([push(1), push(2)], [true, false]);
    #[cfg(feature = "async")]
    {
        let queue = queue.clone();
        let pushed = start(move || futures_executor::block_on(queue.push_timeout_async(&3, MOMENT)))();
        assert!(matches!(pushed, Err(Error::Unreachable { is_in_doubt: false, .. })), "{pushed:?}");
    }
    drop(frozen);
    queue.push(&4)?;
    let mut stored = queue.try_iter().collect::<sledq::Result<Vec<_>>>()?;
    stored.retain(|number| *number != 1);
    assert_eq!(stored, [0, 4]);
    Ok(())
}

/// A pop decodes its job and then removes it, and this freezes the other side in between.
pub fn a_pop_that_has_its_job_delivers_it_once<F: Send + 'static>(
    store: &Store,
    freeze: impl FnOnce() -> F + Send + 'static,
) -> Outcome {
    thread_local!(static ON_DECODING: RefCell<Option<Box<dyn FnOnce()>>> = const { RefCell::new(None) });

    #[derive(Serialize, Deserialize)]
    #[serde(from = "u32")]
    struct Watched(u32);

    impl From<u32> for Watched {
        fn from(number: u32) -> Self {
            ON_DECODING.take().into_iter().for_each(|call| call());
            Self(number)
        }
    }
    let (queue, (frozen_tx, frozen_rx)) = (store.queue::<Watched>("q")?, channel());
    queue.push(&Watched(7))?;
    let popping = queue.clone();
    let popped = start(move || {
        ON_DECODING.set(Some(Box::new(move || frozen_tx.send(freeze()).unwrap())));
        popping.pop_timeout(MOMENT)
    })();
    assert_eq!(popped?.map(|job| job.0), Some(7));
    drop(frozen_rx.recv()?);

    queue.close();
    // This ends once no job is running.
    assert!(start(move || queue.pop())()?.is_none());
    Ok(())
}

pub fn a_pool_keeps_its_shutdown_timeout<F>(store: &Store, freeze: impl FnOnce() -> F) -> Outcome {
    let (queue, (started_tx, started_rx)) = (store.queue::<u32>("q")?, channel());
    queue.push(&1)?;
    let threads =
        store.pool(1).shutdown_timeout(MOMENT).serve(&store.queue::<u32>("idle")?, |_, _| Ok(())).start()?;
    #[cfg(feature = "async")]
    let (stopper, running) = {
        let hang = move |_, _| {
            started_tx.send(()).unwrap();
            std::future::pending()
        };
        let tasks = store.async_pool(2).shutdown_timeout(MOMENT).serve(&queue, hang).start()?;
        let started = (tasks.stopper(), start(move || futures_executor::block_on(tasks.run())));
        started_rx.recv_timeout(WATCHDOG)?;
        started
    };
    #[cfg(not(feature = "async"))]
    drop((started_tx.send(()), started_rx));

    let frozen = freeze();
    start(move || threads.shutdown())()?;
    #[cfg(feature = "async")]
    {
        start(move || stopper.stop())();
        assert_eq!(running()?.unfinished().len(), 1);
    }
    drop(frozen);
    let claim = start(move || queue.claim())()?.unwrap();
    assert_eq!((*claim, claim.attempt()), (1, 1));
    Ok(())
}
