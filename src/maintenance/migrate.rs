//! Rewriting a queue's payloads while it stays in use.
//!
//! Each round reads a snapshot, converts outside the store's mutex, and stores in slices. The
//! round that finds nothing old is the last, since nothing old can be made any more.

use super::item::{Item, decode_item};
use crate::engine::jobs::migration::{Migration, Replacement};
use crate::engine::jobs::queues;
use crate::engine::runtime::engine::Engine;
use crate::engine::state::layout::TreeKind;
use crate::engine::state::shapes::Shapes;
use crate::model::{
    Encoded, Error, JobId, Migrated, QueueOptions, QueueSettings, Record, Result, ScheduleInfo, ShapeNo,
    ShapeRole, State, ToMigrate, decompress,
};
use crate::storage::{Key, TreesSnapshot};

const SLICE_JOBS: usize = 512;
const SLICE_BYTES: usize = 256 << 10;

pub(crate) type Convert<'a> = &'a mut dyn FnMut(ToMigrate) -> Result<Migrated>;

/// Returns how many jobs were converted.
pub(crate) fn migrate(engine: &Engine, name: &str, options: &QueueOptions, convert: Convert) -> Result<u64> {
    let Some(migration) = Migration::begin(engine, name, options)? else {
        // The options of a migration that is long done must not undo those of a later one.
        let exists = engine.read(|_, state| Ok(state.queues.named(name).is_some()))?;
        return if exists { Ok(0) } else { queues::open(engine, name, options).map(|_| 0) };
    };
    let (mut converted, mut is_first) = (0, true);
    loop {
        let (mut trees, shapes, settings) = engine.read(|storage, state| {
            let queue = state.queues.get(migration.queue)?;
            Ok((TreesSnapshot::of(storage), queue.shapes.clone(), queue.settings.clone()))
        })?;
        let mut round =
            Round::new(&migration, convert, shapes, settings, engine.size_limits.payload_bytes, is_first);
        round.read(&mut trees)?;
        let (jobs, has_met_old) = round.finish()?;
        (converted, is_first) = (converted + jobs, false);
        if !has_met_old {
            return migration.finish().map(|()| converted);
        }
    }
}

/// Where a round stores what it has converted.
pub(crate) trait Rewriting {
    /// How it finds a job again.
    type Place;

    /// Says for each whether it was stored. One whose job has changed or gone is passed over.
    fn replace_jobs(&self, replacements: &[Replacement<Self::Place>]) -> Result<Vec<bool>>;
    /// Does nothing if the schedule was registered again since it had the shape `old`.
    fn replace_schedule(&self, name: &str, old: ShapeNo, payload: &Encoded) -> Result<()>;
}

impl Rewriting for Migration<'_> {
    type Place = (TreeKind, Key);

    fn replace_jobs(&self, replacements: &[Replacement]) -> Result<Vec<bool>> {
        Migration::replace_jobs(self, replacements)
    }

    fn replace_schedule(&self, name: &str, old: ShapeNo, payload: &Encoded) -> Result<()> {
        Migration::replace_schedule(self, name, old, payload)
    }
}

pub(crate) struct Round<'a, M: Rewriting> {
    migration: &'a M,
    convert: Convert<'a>,
    pub shapes: Shapes,
    settings: QueueSettings,
    max_bytes: usize,
    /// The first also looks at what is not old. After an interruption, the old program may have
    /// run again and pushed it.
    is_first: bool,
    has_met_old: bool,
    slice: Slice<M::Place>,
    converted: u64,
}

struct Slice<Place> {
    replacements: Vec<Replacement<Place>>,
    /// One for each replacement.
    is_converted: Vec<bool>,
    bytes: usize,
}

impl<Place> Default for Slice<Place> {
    fn default() -> Self {
        Self { replacements: Vec::new(), is_converted: Vec::new(), bytes: 0 }
    }
}

impl Round<'_, Migration<'_>> {
    fn read(&mut self, trees: &mut TreesSnapshot) -> Result<()> {
        // Schedules come first, since they make more of what they hold.
        for kind in [TreeKind::Schedules].into_iter().chain(TreeKind::JOBS) {
            trees.for_each(self.migration.queue.tree(kind), |trees, key, value| {
                let body = trees.load(&value.body).map_err(|error| error.about_job(JobId(key.id)))?;
                match decode_item(kind, key, &value.head, body) {
                    Some(Item::Schedule { info, payload }) => self.schedule(&info, &payload),
                    Some(Item::Job { id, state, record, body }) => {
                        self.job((kind, key), id, state, record, &body)
                    }
                    _ => {
                        Err(trees
                            .corrupt(format!("an entry of queue {:?} makes no sense", self.settings.name)))
                    }
                }
            })?;
        }
        Ok(())
    }
}

impl<'a, M: Rewriting> Round<'a, M> {
    pub fn new(
        migration: &'a M,
        convert: Convert<'a>,
        shapes: Shapes,
        settings: QueueSettings,
        max_bytes: usize,
        is_first: bool,
    ) -> Self {
        Self {
            migration,
            convert,
            shapes,
            settings,
            max_bytes,
            is_first,
            has_met_old: false,
            slice: Slice::default(),
            converted: 0,
        }
    }

    /// Returns how many jobs it converted, and whether it met anything old.
    pub fn finish(mut self) -> Result<(u64, bool)> {
        self.store_slice().map(|()| (self.converted, self.has_met_old))
    }

    fn convert(&mut self, shape: ShapeNo, bytes: &[u8]) -> Result<Migrated> {
        // Pushes from SQL keep their number, so only the first round can take them for old.
        let is_old = self.shapes.is_retired(shape) && (shape != ShapeNo::JSON || self.is_first);
        self.has_met_old |= is_old;
        if !is_old && !self.is_first {
            return Ok(Migrated::Unchanged);
        }
        let encoding = &self.shapes.encoding(shape, &self.settings);
        (self.convert)(ToMigrate {
            bytes,
            encoding,
            is_old,
            target: self.settings.codec,
            max_bytes: self.max_bytes,
        })
    }

    pub fn schedule(&mut self, info: &ScheduleInfo, payload: &[u8]) -> Result<()> {
        match self.convert(info.shape, payload)? {
            Migrated::Converted(new) | Migrated::Rewritten(new) => {
                self.migration.replace_schedule(&info.name, info.shape, &new)
            }
            Migrated::Unchanged => Ok(()),
            Migrated::Unreadable(reason) => Err(Error::invalid(format!(
                "cannot migrate the payload of schedule {:?}: {reason}; register it again or remove it, then migrate again",
                info.name
            ))),
        }
    }

    pub fn job(&mut self, place: M::Place, id: JobId, state: State, old: Record, body: &[u8]) -> Result<()> {
        let (payload, result) = old.split_body(body).unwrap_or((body, None));
        let plain = old.details.is_compressed.then(|| decompress(id, self.settings.codec, payload));
        let migrated = match &plain {
            Some(Err(_)) => Migrated::Unreadable("its compressed payload is damaged".to_owned()),
            Some(Ok(plain)) => self.convert(old.shape, plain)?,
            None => self.convert(old.shape, payload)?,
        };
        let (is_converted, stored) =
            (matches!(migrated, Migrated::Converted(_)), self.shapes.encoding(old.shape, &self.settings));
        let (Encoded { bytes, encoding }, role) = match migrated {
            Migrated::Converted(new) | Migrated::Rewritten(new) => (new, ShapeRole::Pushed),
            Migrated::Unreadable(reason) if !state.is_finished() => {
                // So that what was converted is not converted again.
                self.store_slice()?;
                let reason = format!(
                    "{reason}, and the migration stops here; make `Old` fit it, or cancel the job if it is not wanted"
                );
                return Err(Error::Decode { id, codec: stored.codec(), reason });
            }
            // It stays as it is, under a shape that outlives the migration.
            Migrated::Unreadable(_) if self.shapes.is_retired(old.shape) => {
                (Encoded { bytes: payload.into(), encoding: stored }, ShapeRole::Kept)
            }
            Migrated::Unreadable(_) | Migrated::Unchanged => return Ok(()),
        };
        let compressed =
            (role == ShapeRole::Pushed).then(|| self.settings.compression.compress(&bytes)).flatten();
        let is_compressed = compressed.is_some() || role == ShapeRole::Kept && old.details.is_compressed;
        let bytes = compressed.unwrap_or(bytes);
        let body = result.map_or_else(|| bytes.clone(), |result| [&bytes, result].concat().into());
        let result_encoding = result.map(|_| self.shapes.encoding(old.details.result_shape, &self.settings));
        self.slice.bytes += body.len();
        self.slice.is_converted.push(is_converted);
        self.slice.replacements.push(Replacement {
            place,
            old,
            body,
            encoding,
            is_compressed,
            role,
            result_encoding,
        });
        if self.slice.replacements.len() == SLICE_JOBS || self.slice.bytes >= SLICE_BYTES {
            self.store_slice()
        } else {
            Ok(())
        }
    }

    fn store_slice(&mut self) -> Result<()> {
        let Slice { replacements, is_converted, .. } = std::mem::take(&mut self.slice);
        if !replacements.is_empty() {
            let stored = self.migration.replace_jobs(&replacements)?;
            self.converted +=
                stored.into_iter().zip(is_converted).filter(|pair| *pair == (true, true)).count() as u64;
        }
        Ok(())
    }
}
