//! One moment of the store as items, for an export or a backup.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use crate::engine::state::flow_layout::NodeId;
use crate::maintenance::{FlowItem, Item, Piece, Show};
use crate::model::{
    BatchId, BatchSettings, Counts, JobId, KeyEntry, KeyHold, QueueId, Result, State, Timestamp, When,
};
use crate::postgres::jobs::StepRow;
use crate::postgres::link::call::{SqlCall, sql};
use crate::postgres::link::connections::{Connection, NO_SLOT};
use crate::postgres::link::rows::{BEFORE_ALL, Bytes, RuleRow, ShownJob, Text};
use crate::postgres::remote::{Form, Remote};

/// A transaction of many calls, on a connection of its own. Dropping it rolls it back.
pub struct Transaction<'a> {
    remote: &'a Remote,
    connection: Connection,
}

#[derive(Deserialize)]
struct BatchRow {
    id: BatchId,
    name: Text,
    sealed: bool,
    cancelled: bool,
    keep_for: Duration,
    finished_at: Option<i64>,
    members: u64,
    gone: Counts,
}

#[derive(Deserialize)]
struct KeyRow {
    digest: Bytes,
    key: Text,
    job: JobId,
    expiry: Option<i64>,
    is_forever: bool,
}

#[derive(Deserialize)]
struct EdgeRow {
    dependent: JobId,
    prerequisite: u64,
    needs_success: bool,
    gone_as: Option<String>,
}

impl Remote {
    pub fn export(&self, out: &mut dyn std::io::Write) -> Result<()> {
        let mut snapshot = Transaction::snapshot(self)?;
        crate::maintenance::export::of_pieces(out, snapshot.ask(sql!("next_id"))?, |show| {
            snapshot.for_each_piece(show)
        })
    }
}

impl<'a> Transaction<'a> {
    pub fn begin(remote: &'a Remote, statement: &str) -> Result<Self> {
        remote.tidy()?;
        let mut transaction = Self { remote, connection: Connection::new(&remote.dialer, NO_SLOT) };
        transaction.connection.is_in_transaction = true;
        remote
            .connections
            .open(&mut transaction.connection)
            .map_err(|failure| failure.into_error(remote.path()))?;
        transaction.execute(statement).map(|()| transaction)
    }

    pub fn snapshot(remote: &'a Remote) -> Result<Self> {
        Self::begin(remote, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
    }

    pub fn execute(&mut self, statement: &str) -> Result<()> {
        self.connection
            .execute(statement.to_owned())
            .map_err(|failure| failure.into_error(self.remote.path()))
    }

    pub fn ask<T: DeserializeOwned>(&mut self, call: SqlCall) -> Result<T> {
        self.remote.check_open()?;
        self.remote
            .ask(&mut self.connection, &call, Form::Read)
            .map_err(|failure| failure.into_error(self.remote.path()))
    }

    pub fn for_each_piece(&mut self, show: Show) -> Result<()> {
        for BatchRow { id, name, sealed, cancelled, keep_for, finished_at, members, gone } in
            self.ask::<Vec<_>>(sql!("export_batches"))?
        {
            let settings = BatchSettings {
                name: name.0.into(),
                sealed,
                cancelled,
                keep_for,
                finished_at: finished_at.map(Timestamp),
            };
            show(Piece::Flow(FlowItem::Batch { id, settings, gone, members }))?;
        }
        for (id, ..) in self.ask::<Vec<(u32, IgnoredAny, IgnoredAny, IgnoredAny)>>(sql!("queue_list"))? {
            self.show_queue(QueueId(id), show)?;
        }
        self.show_edges(show)?;
        let mut after = (JobId(0), Text::default());
        while let Some(step) =
            self.ask::<Vec<StepRow>>(sql!("export_steps", after.0, after.1.0.as_bytes()))?.pop()
        {
            show(Piece::Flow(FlowItem::Step {
                job: step.job,
                name: step.name.0.as_str().into(),
                result: self.remote.step_result(&step)?,
            }))?;
            after = (step.job, step.name);
        }
        Ok(())
    }

    fn show_queue(&mut self, queue: QueueId, show: Show) -> Result<()> {
        let remote = self.remote;
        let definition = remote.parse_definition(self.ask(sql!("definition", queue, 0_i64))?)?;
        let mut show = |item| show(Piece::Of(&definition.settings, item));
        show(Item::Queue {
            settings: definition.settings.clone(),
            totals: self.ask(sql!("export_totals", queue))?,
        })?;
        definition
            .shapes
            .iter()
            .try_for_each(|(number, entry)| show(Item::Shape { number, entry: entry.clone() }))?;
        self.ask::<Vec<RuleRow>>(sql!("export_rules", queue))?
            .into_iter()
            .try_for_each(|rule| show(Item::Group(rule.into())))?;
        for row in self.ask::<Vec<_>>(sql!("schedule_list", queue))? {
            let name = remote.schedule_info(&row)?.name;
            let schedule =
                remote.stored_schedule(self.ask(sql!("schedule_named", queue, name.as_bytes()))?)?;
            show(Item::Schedule { info: schedule.info, payload: schedule.payload.into() })?;
        }
        self.show_jobs(queue, &mut show)?;
        let mut after = Vec::new();
        while let keys = self.ask::<Vec<KeyRow>>(sql!("export_keys", queue, after))?
            && let Some(last) = keys.last()
        {
            after = last.digest.0.clone();
            for KeyRow { key, job, expiry, is_forever, .. } in keys {
                let hold = if is_forever {
                    KeyHold::Forever
                } else {
                    expiry.map(Timestamp).map_or(KeyHold::Unfinished, KeyHold::Until)
                };
                show(Item::Key { key: key.0.into(), entry: KeyEntry { job, hold, hint: None } })?;
            }
        }
        Ok(())
    }

    fn show_jobs(&mut self, queue: QueueId, show: &mut dyn FnMut(Item) -> Result<()>) -> Result<()> {
        let place = |job: &ShownJob| (job.row.lane, job.record.score, job.row.id);
        let mut show =
            |ShownJob { row, record, body, .. }, state| show(Item::Job { id: row.id, state, record, body });
        // A claim means nothing in a copy, so there a running job is ready, as after a close.
        let mut running = BTreeMap::new();
        self.for_each_job(queue, State::Running, |mut job| {
            job.record.attempts = job.record.attempts.saturating_sub(1);
            running.insert(place(&job), job);
            Ok(())
        })?;
        self.for_each_job(queue, State::Ready, |job| {
            running
                .extract_if(..place(&job), |_, _| true)
                .try_for_each(|(_, earlier)| show(earlier, State::Ready))?;
            show(job, State::Ready)
        })?;
        running.into_values().try_for_each(|job| show(job, State::Ready))?;
        let mut others = State::ALL.iter().filter(|state| !matches!(state, State::Ready | State::Running));
        others.try_for_each(|&state| self.for_each_job(queue, state, |job| show(job, state)))
    }

    fn for_each_job(
        &mut self,
        queue: QueueId,
        state: State,
        mut show: impl FnMut(ShownJob) -> Result<()>,
    ) -> Result<()> {
        let (mut lane, mut rank, mut id) = BEFORE_ALL;
        loop {
            let page = self.remote.ask_for_jobs(
                &mut self.connection,
                &sql!("page", queue, state, lane, rank, id, false, 1024_usize),
            );
            let page = page.map_err(|failure| failure.into_error(self.remote.path()))?;
            let Some(ShownJob { row: last, .. }) = page.last() else { return Ok(()) };
            (lane, rank, id) = (last.lane.into(), last.rank, last.id.0 as i64);
            page.into_iter().try_for_each(&mut show)?;
        }
    }

    fn show_edges(&mut self, show: Show) -> Result<()> {
        let mut after = (JobId(0), JobId(0));
        while let edges = self.ask::<Vec<EdgeRow>>(sql!("export_edges", after.0, after.1))?
            && let Some(last) = edges.last()
        {
            after = (last.dependent, JobId(last.prerequisite));
            for EdgeRow { dependent, prerequisite, needs_success, gone_as } in edges {
                let (id, when) =
                    (NodeId(prerequisite), if needs_success { When::Succeeded } else { When::Finished });
                gone_as.map_or(Ok(()), |outcome| {
                    show(Piece::Flow(FlowItem::Gone { id, succeeded: outcome == "succeeded" }))
                })?;
                show(Piece::Flow(FlowItem::Edge { job: dependent, after: id, when }))?;
            }
        }
        Ok(())
    }
}
