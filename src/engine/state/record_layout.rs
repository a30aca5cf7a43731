//! The bytes of a job's record. `docs/format.md` lists the fields.

use std::sync::Arc;
use std::time::Duration;

use crate::model::{
    Backoff, BatchId, Details, FlowMarks, Holder, JobError, KeyLink, LazyDetails, LeaseNo, Progress, Reader,
    Record, Result, SessionId, ShapeNo, TakeMode, Timestamp, Writer, nanos,
};
use crate::storage::{Head, INLINE_HEAD_BYTES, Key, TreeId, Trees};

// A bit for each field that is present. They follow the creation time in this order, except that
// the shape comes right after the attempts.
const SCORE: u16 = 1;
const UPDATED: u16 = 1 << 1;
const DUE: u16 = 1 << 2;
const ATTEMPTS: u16 = 1 << 3;
const MAX_ATTEMPTS: u16 = 1 << 4;
const BACKOFF: u16 = 1 << 5;
const BACKOFF_CAP: u16 = 1 << 6;
const TIME_LIMIT: u16 = 1 << 7;
const GROUP: u16 = 1 << 8;
const HELD_KEY: u16 = 1 << 9;
const RELEASED_KEY: u16 = 1 << 10;
const PROGRESS: u16 = 1 << 11;
const RESULT: u16 = 1 << 12;
const ERRORS: u16 = 1 << 13;
const CRASHED: u16 = 1 << 14;
const SHAPE: u16 = 1 << 15;

// If any of these is present, a second set of bits follows the fields above.
const RESULT_SHAPE: u16 = 1;
const KEY_UNTIL_START: u16 = 1 << 1;
const BATCH: u16 = 1 << 2;
const LINKED: u16 = 1 << 3;
const NOT_BEFORE: u16 = 1 << 4;
const BLOCKED: u16 = 1 << 5;
const HOLDER: u16 = 1 << 6;
const STARTED: u16 = 1 << 7;
/// Those bits and the start, which is all that most finished jobs add.
const STARTED_BYTES: usize = size_of::<u16>() + size_of::<i64>();

/// By the number that a holder stores.
const HOLDING_MODES: [TakeMode; 6] = [
    TakeMode::Pop,
    TakeMode::Lease,
    TakeMode::UnconfirmedLease,
    TakeMode::UntilSettled,
    TakeMode::Blameless,
    TakeMode::InHand,
];

#[inline]
pub(crate) fn encode_record(record: &Record) -> Head {
    let mut out = FieldWriter { out: InlineHead { bytes: [0; INLINE_HEAD_BYTES], len: 2 }, present: 0 };
    out.out.i64(record.created.0);
    out.put(SCORE, Some(record.score).filter(|&score| score != 0), InlineHead::i64);
    out.put(UPDATED, Some(record.updated.0).filter(|&updated| updated != record.created.0), InlineHead::i64);
    out.put(DUE, record.due.map(|due| due.0), InlineHead::i64);
    out.put(ATTEMPTS, Some(record.attempts).filter(|&attempts| attempts != 0), InlineHead::u32);
    out.put(SHAPE, Some(record.shape.0).filter(|&shape| shape != 0), InlineHead::u16);
    let FieldWriter { out: mut head, present } = out;
    if record.details.get().is_some() || record.started.is_some() && !head.has_room(STARTED_BYTES) {
        let out = FieldWriter { out: Head::from_buf_and_len(head.bytes, head.len), present };
        return encode_details(record, out);
    }
    if let Some(started) = record.started {
        head.u16(STARTED);
        head.i64(started.0);
    }
    head.bytes[..2].copy_from_slice(&present.to_le_bytes());
    Head::from_buf_and_len(head.bytes, head.len)
}

#[inline]
pub(crate) fn parse_record(head: &[u8]) -> Option<Record> {
    let mut input = Reader::new(head);
    let mut fields = FieldReader { present: input.u16()?, input };
    let created = fields.input.i64()?;
    let mut record = Record {
        created: Timestamp(created),
        score: fields.get(SCORE, Reader::i64)?.unwrap_or(0),
        updated: Timestamp(fields.get(UPDATED, Reader::i64)?.unwrap_or(created)),
        due: fields.get(DUE, Reader::i64)?.map(Timestamp),
        attempts: fields.get(ATTEMPTS, Reader::u32)?.unwrap_or(0),
        shape: ShapeNo(fields.get(SHAPE, Reader::u16)?.unwrap_or(0)),
        details: LazyDetails::default(),
        started: None,
    };
    if fields.present & !SHAPE >= MAX_ATTEMPTS || !fields.input.is_empty() {
        (record.details, record.started) = decode_details(fields)?;
    }
    Some(record)
}

/// Like [`parse_record`], for the head of a stored job, where nonsense means damage.
#[inline]
pub(crate) fn decode_record(trees: &Trees, key: Key, head: &[u8]) -> Result<Record> {
    parse_record(head).ok_or_else(|| trees.corrupt(format!("the record of job {} makes no sense", key.id)))
}

/// Reads that one flag alone.
#[inline]
pub(crate) fn has_crashed(head: &[u8]) -> bool {
    Reader::new(head).u16().is_some_and(|present| present & CRASHED != 0)
}

/// The record of the job at `key`, if there is one.
pub(crate) fn record_at(trees: &mut Trees, tree: TreeId, key: Key) -> Result<Option<Record>> {
    trees.head(tree, key)?.map(|head| decode_record(trees, key, &head)).transpose()
}

#[inline(never)]
fn encode_details(Record { details, started, .. }: &Record, mut out: FieldWriter<Head>) -> Head {
    let duration = |head: &mut Head, duration| head.u64(nanos(duration));
    out.put(MAX_ATTEMPTS, details.max_attempts, Head::u32);
    out.put(BACKOFF, details.backoff.map(|backoff| backoff.first), duration);
    out.put(BACKOFF_CAP, details.backoff.and_then(|backoff| backoff.cap), duration);
    out.put(TIME_LIMIT, details.time_limit, duration);
    out.put(GROUP, details.group.as_deref().map(str::as_bytes), Head::short);
    match &details.key {
        Some(KeyLink::Held(hash)) => out.put(HELD_KEY, Some(*hash), Head::i64),
        Some(KeyLink::Released(key)) => out.put(RELEASED_KEY, Some(key.as_bytes()), Head::short),
        None => {}
    }
    out.put(PROGRESS, details.progress, |head, progress| {
        head.u64(progress.done);
        head.u64(progress.total);
    });
    out.put(RESULT, details.result_bytes, Head::u32);
    out.put(ERRORS, Some(&details.errors).filter(|errors| !errors.is_empty()), |head, errors| {
        head.u8(errors.len() as u8);
        for error in errors {
            head.u32(error.attempt);
            head.i64(error.at.0);
            head.short(error.message.as_bytes());
        }
    });
    out.put(CRASHED, details.crashed.then_some(()), |_, ()| {});

    let mut more = FieldWriter { out: Head::new(), present: 0 };
    more.put(RESULT_SHAPE, Some(details.result_shape.0).filter(|&shape| shape != 0), Head::u16);
    more.put(KEY_UNTIL_START, details.key_until_start.then_some(()), |_, ()| {});
    let flow = details.flow;
    more.put(BATCH, flow.batch.map(|batch| batch.0), Head::u64);
    more.put(LINKED, flow.linked.then_some(flow.prerequisites), Head::u32);
    more.put(NOT_BEFORE, flow.not_before.map(|time| time.0), Head::i64);
    more.put(BLOCKED, flow.blocked.then_some(()), |_, ()| {});
    more.put(HOLDER, details.holder, |head, holder| {
        head.u64(holder.session.0);
        head.u64(holder.lease.0);
        head.u8(HOLDING_MODES.iter().position(|&mode| mode == holder.mode).unwrap_or(0) as u8);
    });
    more.put(STARTED, started.map(|time| time.0), Head::i64);
    if more.present != 0 {
        out.out.u16(more.present);
        out.out.bytes(&more.out);
    }
    out.out[..2].copy_from_slice(&out.present.to_le_bytes());
    out.out
}

/// Also gives the start of the last attempt, which is stored among them.
#[inline(never)]
fn decode_details(mut fields: FieldReader) -> Option<(LazyDetails, Option<Timestamp>)> {
    let mut started = None;
    let duration = |input: &mut Reader| input.u64().map(Duration::from_nanos);
    let mut details = Details {
        max_attempts: fields.get(MAX_ATTEMPTS, Reader::u32)?,
        backoff: match fields.get(BACKOFF, duration)? {
            Some(first) => Some(Backoff { first, cap: fields.get(BACKOFF_CAP, duration)? }),
            None => None,
        },
        time_limit: fields.get(TIME_LIMIT, duration)?,
        group: fields.get(GROUP, Reader::text)?.map(Arc::from),
        key: match fields.get(HELD_KEY, Reader::i64)? {
            Some(hash) => Some(KeyLink::Held(hash)),
            None => fields.get(RELEASED_KEY, Reader::text)?.map(|key| KeyLink::Released(key.into())),
        },
        progress: fields.get(PROGRESS, |input| Some(Progress { done: input.u64()?, total: input.u64()? }))?,
        result_bytes: fields.get(RESULT, Reader::u32)?,
        errors: fields.get(ERRORS, read_errors)?.unwrap_or_default(),
        crashed: fields.present & CRASHED != 0,
        ..Details::default()
    };
    if !fields.input.is_empty() {
        fields.present = fields.input.u16().filter(|&more| more != 0)?;
        details.result_shape = ShapeNo(fields.get(RESULT_SHAPE, Reader::u16)?.unwrap_or(0));
        details.key_until_start = fields.present & KEY_UNTIL_START != 0;
        details.flow = FlowMarks {
            batch: fields.get(BATCH, Reader::u64)?.map(BatchId),
            linked: fields.present & LINKED != 0,
            prerequisites: fields.get(LINKED, Reader::u32)?.unwrap_or(0),
            not_before: fields.get(NOT_BEFORE, Reader::i64)?.map(Timestamp),
            blocked: fields.present & BLOCKED != 0,
        };
        details.holder = fields.get(HOLDER, |input| {
            Some(Holder {
                session: SessionId(input.u64()?),
                lease: LeaseNo(input.u64()?),
                mode: *HOLDING_MODES.get(usize::from(input.u8()?))?,
            })
        })?;
        started = fields.get(STARTED, Reader::i64)?.map(Timestamp);
    }
    fields.input.is_empty().then(|| (details.into(), started))
}

fn read_errors(input: &mut Reader) -> Option<Vec<JobError>> {
    (0..input.u8()?)
        .map(|_| {
            Some(JobError {
                attempt: input.u32()?,
                at: Timestamp(input.i64()?),
                message: input.text()?.to_owned(),
            })
        })
        .collect()
}

/// Room for the flags and all the fields that are not details.
struct InlineHead {
    bytes: [u8; INLINE_HEAD_BYTES],
    len: usize,
}

impl InlineHead {
    #[inline]
    fn has_room(&self, bytes: usize) -> bool {
        self.len + bytes <= INLINE_HEAD_BYTES
    }
}

impl Writer for InlineHead {
    #[inline]
    fn bytes(&mut self, bytes: &[u8]) {
        self.bytes[self.len..][..bytes.len()].copy_from_slice(bytes);
        self.len += bytes.len();
    }
}

struct FieldWriter<W> {
    out: W,
    present: u16,
}

impl<W> FieldWriter<W> {
    #[inline]
    fn put<T>(&mut self, bit: u16, value: Option<T>, write: impl FnOnce(&mut W, T)) {
        if let Some(value) = value {
            self.present |= bit;
            write(&mut self.out, value);
        }
    }
}

struct FieldReader<'a> {
    input: Reader<'a>,
    present: u16,
}

impl<'a> FieldReader<'a> {
    /// The outer `None` is a field that is cut short, the inner one a field that is absent.
    #[inline]
    fn get<T>(&mut self, bit: u16, read: impl FnOnce(&mut Reader<'a>) -> Option<T>) -> Option<Option<T>> {
        if self.present & bit == 0 { Some(None) } else { read(&mut self.input).map(Some) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::JobOptions;
    use crate::storage::MAX_HEAD_BYTES;

    #[test]
    fn the_largest_record_fits_a_head_and_comes_back_equal() {
        let second = Duration::from_secs(1);
        let options = JobOptions::new()
            .score(-3)
            .delay(second)
            .max_attempts(4)
            .backoff(Backoff::default())
            .time_limit(second);
        let mut record = Record {
            updated: Timestamp(9),
            attempts: 2,
            ..Record::new(&options.group("g".repeat(255)), ShapeNo(3), Timestamp(5))
        };
        let details = &mut *record.details;
        details.key = Some(KeyLink::Released("k".repeat(8 << 10).into()));
        (details.progress, details.result_bytes, details.crashed) =
            (Some(Progress { done: 1, total: 2 }), Some(7), true);
        (details.result_shape, details.key_until_start) = (ShapeNo(4), true);
        details.flow = FlowMarks {
            batch: Some(BatchId(1)),
            linked: true,
            prerequisites: 2,
            not_before: Some(Timestamp(3)),
            blocked: true,
        };
        details.holder = Some(Holder { session: SessionId(256), lease: LeaseNo(2), mode: TakeMode::Lease });
        (0..20).for_each(|_| record.add_error(Timestamp(6), &"€".repeat(5000)));
        let head = encode_record(&record);
        assert!(head.len() <= MAX_HEAD_BYTES);
        assert_eq!(parse_record(&head), Some(record));
        assert_eq!(parse_record(&head[..head.len() - 1]), None);
    }
}
