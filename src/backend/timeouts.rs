//! Keeping a task's timeout while another process is frozen or away.

use std::future::{pending, poll_fn};
use std::pin::pin;
use std::task::Waker;
use std::time::Duration;

use futures_util::future::{Either, select};

use super::flavor::Backend;
use crate::model::{Deadline, Error, Result, Tick, Topic};
use crate::waiting::Awaiter;
use crate::waiting::{GRACE, TimeLimit};

/// Lets a helper thread give its own, more exact answer first.
const HEAD_START: Duration = Duration::from_millis(500);

/// What a call may have done if it is dropped before its answer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum IfDropped {
    NoEffect,
    InDoubt,
}

/// Gives the helper threads of `call` its time limit. It is dropped if it outlasts that all the same, as when
/// calls without a limit have taken every helper thread.
pub(crate) async fn within<T>(
    backend: &Backend,
    timeout: Duration,
    if_dropped: IfDropped,
    call: impl Future<Output = Result<T>>,
) -> Result<T> {
    let mut call = pin!(call);
    if backend.local().is_some() {
        return call.await;
    }
    let limit = TimeLimit::after(timeout);
    let limited = poll_fn(|context| {
        let _limit = limit.enter();
        call.as_mut().poll(context)
    });
    match select(limited, pin!(pass_real_time(backend, timeout.saturating_add(GRACE + HEAD_START)))).await {
        Either::Left((answer, _)) => answer,
        Either::Right(_) => {
            Err(Error::unreachable(backend.path(), "it has not answered within the call's timeout")
                .in_doubt(if_dropped == IfDropped::InDoubt))
        }
    }
}

/// A manual clock does not shorten it. It never ends once the store is closed, which ends all calls instead.
pub(crate) async fn pass_real_time(backend: &Backend, time: Duration) {
    let (watches, never) = (backend.watches(), Tick::default().plus(Duration::MAX));
    let deadline = Deadline { tick: never, ..Deadline::after(time, &watches.clock) };
    while !deadline.has_come(Tick::default()) {
        match watches.listen(Topic::Time, Awaiter::Relay, Some(deadline), Waker::noop().clone()) {
            Ok(timer) => timer.await,
            Err(_) => pending().await,
        }
    }
}
