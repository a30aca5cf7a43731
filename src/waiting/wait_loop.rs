//! Making a call again each time that what it lacks may have come.

use std::future::ready;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::Thread;

use super::watches::{Awaiter, Watches};
use crate::model::{Deadline, Error, Result, RoomWanted, Ticket, Topic, Wait};

impl Watches {
    /// Repeats `attempt` while its answer names a topic in `awaits`, or a queue is full, and `wait`
    /// is not over. It then gives the last answer.
    pub async fn until<T, F: Future<Output = Result<T>>>(
        self: &Arc<Self>,
        wait: Wait,
        awaits: impl Fn(&T) -> Option<Topic>,
        mut attempt: impl FnMut(Wait) -> F,
    ) -> Result<T> {
        let deadline = match wait {
            Wait::Never | Wait::ByCaller(_) => return attempt(wait).await,
            Wait::For(timeout) => Some(Deadline::after(timeout, &self.clock)),
            Wait::Forever => None,
        };
        // The listener stays through the next attempt, which is this waiter's turn.
        let (mut place, mut listener) = (None, None);
        loop {
            let answer = attempt(Wait::ByCaller(place)).await;
            let topic = match &answer {
                Ok(answer) => awaits(answer),
                &Err(Error::Full { wanted: RoomWanted { queue, room, is_awaited: true, .. }, .. }) => {
                    let ticket = place.map_or_else(Ticket::draw, |(_, ticket)| ticket);
                    place = Some((queue, ticket));
                    Some(Topic::Room(queue, room, ticket))
                }
                Err(_) => None,
            };
            let Some(topic) =
                topic.filter(|_| !deadline.is_some_and(|deadline| deadline.has_come(self.clock.tick())))
            else {
                return answer;
            };
            listener.insert(self.listen(topic, Awaiter::Caller, deadline, Waker::noop().clone())?).await;
        }
    }

    /// Like [`until`](Self::until), on this thread.
    pub fn block_until<T>(
        self: &Arc<Self>,
        wait: Wait,
        awaits: impl Fn(&T) -> Option<Topic>,
        mut attempt: impl FnMut(Wait) -> Result<T>,
    ) -> Result<T> {
        let mut waiting = pin!(self.until(wait, awaits, |wait| ready(attempt(wait))));
        let mut waker = None;
        loop {
            match waiting.as_mut().poll(&mut Context::from_waker(waker.as_ref().unwrap_or(Waker::noop()))) {
                Poll::Ready(answer) => return answer,
                Poll::Pending if waker.is_some() => std::thread::park(),
                // Most calls never wait, and so make none.
                Poll::Pending => waker = Some(Waker::from(Arc::new(Unpark(std::thread::current())))),
            }
        }
    }
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// A waker that calls `on_wake`.
pub(crate) fn waker_from(on_wake: impl Fn() + Send + Sync + 'static) -> Waker {
    struct Calls<F>(F);
    impl<F: Fn()> Wake for Calls<F> {
        fn wake(self: Arc<Self>) {
            (self.0)();
        }
    }
    Waker::from(Arc::new(Calls(on_wake)))
}
