//! Reading an export into the store, in one transaction. A temporary local store checks it first.

use std::io::BufRead;

use rustc_hash::FxHashMap;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::export::Transaction;
use crate::calls::schedules::on_server::store_call;
use crate::maintenance::import::stage;
use crate::maintenance::{FlowItem, Item, Piece};
use crate::model::{KeyEntry, KeyHold, Private, QueueId, Record, Result, SharedBytes, When};
use crate::postgres::link::call::{SqlCall, sql};
use crate::postgres::link::rows::{JobRow, Text, step_encoding};
use crate::postgres::remote::Remote;
use crate::postgres::state::definitions::Definition;

const SLICE_ROWS: usize = 1024;
const SLICE_BYTES: usize = 4 << 20;

struct Import<'a> {
    transaction: Transaction<'a>,
    /// The one whose items are coming.
    queue: (QueueId, Definition),
    /// The prerequisites that have left the store, and whether each had succeeded.
    gone: FxHashMap<u64, bool>,
    slice: Slice,
}

#[derive(Default)]
struct Slice {
    jobs: Vec<JobRow>,
    bodies: Vec<(Record, SharedBytes)>,
    keys: Vec<Value>,
    edges: Vec<Value>,
    bytes: usize,
}

impl Remote {
    pub fn import(&self, input: &mut dyn BufRead) -> Result<u64> {
        self.check_may_write()?;
        while !self.upkeep::<bool>(sql!("clear_dropped_queues"))? {}
        let transaction = Transaction::begin(self, "BEGIN ISOLATION LEVEL READ COMMITTED")?;
        let no_queue = (QueueId(0), Definition::new(Default::default()));
        let mut import =
            Import { transaction, queue: no_queue, gone: FxHashMap::default(), slice: Slice::default() };
        import.run(sql!("begin_import"))?;
        let (jobs, next_id) = stage(input, self.size_limits, &mut |piece| import.add(piece))?;
        import.store_slice()?;
        import.run(sql!("finish_import", next_id as i64))?;
        import.transaction.execute("COMMIT")?;
        self.waking.note_change();
        // It propagates the outcomes in flows too. The import has happened, so a failure is left to the next upkeep.
        _ = self.tidy_now();
        Ok(jobs)
    }
}

impl Import<'_> {
    fn run(&mut self, call: SqlCall) -> Result<()> {
        self.transaction.ask::<IgnoredAny>(call).map(drop)
    }

    fn add(&mut self, piece: Piece) -> Result<()> {
        match piece {
            Piece::Of(_, item) => self.add_item(item)?,
            Piece::Flow(item) => self.add_flow_item(item)?,
        }
        let Slice { jobs, keys, edges, bytes, .. } = &self.slice;
        if jobs.len() + keys.len() + edges.len() >= SLICE_ROWS || *bytes >= SLICE_BYTES {
            self.store_slice()
        } else {
            Ok(())
        }
    }

    fn add_item(&mut self, item: Item) -> Result<()> {
        let (queue, definition) = (self.queue.0, &mut self.queue.1);
        match item {
            Item::Queue { settings, totals } => {
                let new = Definition::new(settings);
                let id = self.transaction.ask(sql!("import_queue", new.settings.name.as_bytes(), new.rules(), new.body(), json!(Private(totals))))?;
                let (version, _): (_, IgnoredAny) = self.transaction.ask(sql!("definition", QueueId(id), 0_i64))?;
                self.queue = (QueueId(id), Definition { version, ..new });
            }
            Item::Shape { number, entry } => {
                definition.shapes.insert(number, entry);
                let redefine = sql!("redefine", queue, definition.version, definition.rules(), definition.body());
                definition.version += 1;
                self.run(redefine)?;
            }
            Item::Group(rule) => {
                let change = json!({ "limits": Private(rule.limits), "paused_until": rule.paused_until.map(|time| time.0), "used": rule.used });
                self.run(sql!("change_group", queue, rule.name.as_bytes(), change))?;
            }
            Item::Schedule { info, payload } => {
                let version = definition.version;
                self.run(store_call(queue, version, None, &info, &payload))?;
            }
            Item::Job { id, state, record, body } => {
                self.slice.jobs.push(JobRow::of(queue, id, state, &record));
                self.slice.bytes += body.len();
                self.slice.bodies.push((record, body));
            }
            Item::Key { key, entry: KeyEntry { job, hold, .. } } => self.slice.keys.push(json!({
                "queue": queue.0, "key": Text::from(&*key), "job": job, "is_forever": hold == KeyHold::Forever,
                "expiry": if let KeyHold::Until(time) = hold { Some(time.0) } else { None },
            })),
        }
        Ok(())
    }

    fn add_flow_item(&mut self, item: FlowItem) -> Result<()> {
        match item {
            FlowItem::Batch { id, settings, gone, .. } => self.run(sql!("import_batch", json!({
                "id": id, "name": Text::from(&*settings.name), "sealed": settings.sealed, "cancelled": settings.cancelled,
                "keep_for": settings.keep_for, "finished_at": settings.finished_at.map(|time| time.0), "gone": gone,
            })))?,
            FlowItem::Gone { id, succeeded } => _ = self.gone.insert(id.0, succeeded),
            FlowItem::Edge { job, after, when } => self.slice.edges.push(json!({
                "dependent": job, "prerequisite": after.0, "needs_success": when == When::Succeeded,
                "gone_as": self.gone.get(&after.0).map(|&succeeded| if succeeded { "succeeded" } else { "failed" }),
            })),
            FlowItem::Step { job, name, result } => self.run(sql!("import_step", job, name.as_bytes(), step_encoding(&result.encoding), &*result.bytes))?,
        }
        Ok(())
    }

    fn store_slice(&mut self) -> Result<()> {
        let Slice { jobs, bodies, keys, edges, .. } = std::mem::take(&mut self.slice);
        let (payloads, results): (Vec<_>, Vec<_>) =
            bodies.iter().map(|(record, body)| record.split_body(body).unwrap_or_default()).unzip();
        self.run(sql!("import_slice", json!(jobs), payloads, results, Value::from(keys), Value::from(edges)))
    }
}
