//! Fetching events from this session's inbox.

use std::time::Duration;

use crossbeam_channel::Receiver;
use serde::Deserialize;

use crate::model::{Event, JobEvent, JobId, Result, Timestamp, Totals};
use crate::postgres::link::call::sql;
use crate::postgres::link::connections::Connection;
use crate::postgres::link::failure::Failure;
use crate::postgres::link::rows::Text;
use crate::postgres::remote::{Form, Remote};
use crate::waiting::TimeLimit;

#[derive(Deserialize)]
struct EventRow {
    kind: usize,
    queue: Text,
    id: JobId,
    at: i64,
    attempt: u32,
    duration: Option<Duration>,
    error: Option<Text>,
}

impl Remote {
    pub fn events(&self, capacity: usize) -> Receiver<Event> {
        if self.check_open().is_err() {
            return crossbeam_channel::bounded(1).1;
        }
        // What has happened so far is not for this listener.
        let caught_up = self.tidy_now().and_then(|()| self.deliver_events());
        let events = self.session.events.lock().listen(capacity);
        self.session.state.lock().wants_events = true;
        if caught_up.and_then(|()| self.persist(|connection| self.join(connection))).is_err() {
            self.session.state.lock().must_join = true;
            self.session.events.lock().miss(1);
        }
        events
    }

    pub fn deliver_events(&self) -> Result<()> {
        if !self.session.wants_events() {
            return Ok(());
        }
        let _limit = TimeLimit::brief();
        // Its connection first, as the heartbeat has when it takes this lock.
        self.persist(|connection| self.deliver_events_on(connection))
    }

    pub fn deliver_events_on(&self, connection: &mut Connection) -> Result<(), Failure> {
        let (mut events, kinds) =
            (self.session.events.lock(), Totals::default().by_kind().map(|(kind, _)| kind));
        loop {
            connection.connect()?;
            let rows: Vec<EventRow> =
                self.ask(connection, &sql!("collect_events"), Form::Read).inspect_err(|_| events.miss(1))?;
            if rows.is_empty() {
                break;
            }
            for EventRow { kind, queue, id, at, attempt, duration, error } in rows {
                let kind = *kinds.get(kind).ok_or_else(|| self.corrupt("an event is of no known kind"))?;
                let error = error.map(|error| error.0.into());
                events.post(|| JobEvent {
                    kind,
                    queue: queue.0.into(),
                    id,
                    at: Timestamp(at),
                    attempt,
                    duration,
                    error,
                });
            }
            events.publish();
        }
        if !events.has_listeners() {
            let mut state = self.session.state.lock();
            state.must_join |= std::mem::take(&mut state.wants_events);
        }
        Ok(())
    }
}
