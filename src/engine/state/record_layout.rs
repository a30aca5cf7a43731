//! The bytes of a job's record. `docs/internals/format.md` lists the fields.
//!
//! A claim and an ack change only times and the number of attempts. So they leave the record as it is, and add a stamp.

use std::sync::Arc;
use std::time::Duration;

use super::layout::TreeKind;
use crate::model::tagged::{Unreadable, skip_tagged_fields};
use crate::model::{
    Backoff, BatchId, Details, Error, FlowMarks, HandlerOptions, Holder, JobError, JobId, KeyLink,
    LazyDetails, LeaseNo, PrivateSerde, Progress, Reader, Record, Result, SessionId, ShapeNo, TakeMode,
    Timestamp, Writer, nanos,
};
use crate::storage::{Destination, Head, Key, Stamp, TreeId, Trees};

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

// The fields of the tagged area, in their order. They come before any that a later release adds.
const HANDLER_OPTIONS: u16 = 0xC000;
const CRASHED_AGAIN: u16 = 0xC001;
const EXPIRES_AT: u16 = 0x8001;
const KEEPS_PLACE: u16 = 0x8002;
const IN_BACKOFF: u16 = 0x8003;
const CHARGED: u16 = 0x8004;
const COMPRESSED: u16 = 0x8005;
const SUCCESSOR: u16 = 0x8006;
const FOLLOWS: u16 = 0x8007;
const HINTED_KEY: u16 = 0x8008;

// The labels of stamps, which no second set of bits can equal.
/// An attempt began.
const BEGAN: u16 = 1 << 8;
/// The attempt ended.
const ENDED: u16 = 1 << 9;

/// The flags, the creation time, and all the fields that are not details.
const MAX_BASE_BYTES: usize = 40;

/// By the number that a holder stores.
const HOLDING_MODES: [TakeMode; 6] = [
    TakeMode::Pop,
    TakeMode::Lease,
    TakeMode::UnconfirmedLease,
    TakeMode::UntilSettled,
    TakeMode::Blameless,
    TakeMode::InHand,
];

/// Where a ready job goes when an attempt begins.
#[inline(always)]
pub(crate) fn to_running(now: Timestamp) -> Destination {
    Destination {
        kind: TreeKind::Running as u8,
        is_ranked_by_time: false,
        stamp: Stamp { label: BEGAN, time: now.0 },
    }
}

/// Where a running job goes when it is acked without a result.
#[inline(always)]
pub(crate) fn to_completed(now: Timestamp) -> Destination {
    Destination {
        kind: TreeKind::Completed as u8,
        is_ranked_by_time: true,
        stamp: Stamp { label: ENDED, time: now.0 },
    }
}

pub(crate) fn encode_record(record: &Record) -> Head {
    encode_record_inlined(record)
}

/// [`encode_record`], for a new job, most of whose fields the compiler knows.
#[inline(always)]
pub(crate) fn encode_record_inlined(record: &Record) -> Head {
    let mut out = FieldWriter { out: Base { bytes: [0; _], len: 2 }, present: 0 };
    out.out.i64(record.created.0);
    out.put(SCORE, Some(record.score).filter(|&score| score != 0), Base::i64);
    out.put(UPDATED, Some(record.updated.0).filter(|&updated| updated != record.created.0), Base::i64);
    out.put(DUE, record.due.map(|due| due.0), Base::i64);
    out.put(ATTEMPTS, Some(record.attempts).filter(|&attempts| attempts != 0), Base::u32);
    out.put(SHAPE, Some(record.shape.0).filter(|&shape| shape != 0), Base::u16);
    let FieldWriter { out: mut base, present } = out;
    base.bytes[..2].copy_from_slice(&present.to_le_bytes());
    let head = Head::from_array(base.bytes, base.len);
    if record.details.get().is_none() && record.started.is_none() {
        return head;
    }
    encode_details(&record.details, record.started, FieldWriter { out: head, present })
}

/// On the socket a record travels as it is stored.
impl PrivateSerde for Record {
    fn write<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_bytes(&encode_record(self))
    }

    fn read<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        parse_record(serde::Deserialize::deserialize(input)?)
            .ok_or_else(|| serde::de::Error::custom("it is no record"))
    }
}

pub(crate) fn parse_record(head: &[u8]) -> Option<Record> {
    parse_record_inlined(head)
}

/// [`parse_record`], for the callers that every job passes.
#[inline(always)]
pub(crate) fn parse_record_inlined(head: &[u8]) -> Option<Record> {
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
    if has_details(fields.present) || !fields.input.is_empty() {
        let rest = parse_rest(fields.present, fields.input.rest(), record.updated).ok()?;
        (record.details, record.started, record.updated) = (rest.details, rest.started, rest.updated);
        record.attempts = record.attempts.saturating_add(rest.attempts);
    }
    Some(record)
}

/// The details, the tagged area and the stamps. They go to a record of their own, so that the caller's can stay in registers.
#[inline(never)]
fn parse_rest(present: u16, rest: &[u8], updated: Timestamp) -> Result<Record, Unreadable> {
    let mut record = Record { updated, ..Record::default() };
    let mut fields = FieldReader { present, input: Reader::new(rest) };
    if has_details(present) || fields.has_second_set() {
        (record.details, record.started) = decode_details(&mut fields).ok_or(Unreadable::Nonsense)?;
    }
    // Stamps have no top bit.
    if Reader::new(fields.input.rest()).u16().is_some_and(|tag| tag >= EXPIRES_AT) {
        decode_tagged(&mut fields.input, &mut record.details).ok_or(Unreadable::Nonsense)?;
    }
    skip_tagged_fields(&mut fields.input)?;
    while !fields.input.is_empty() {
        let Stamp { label, time } = Stamp::read(&mut fields.input).ok_or(Unreadable::Nonsense)?;
        match label {
            BEGAN => record.attempts = record.attempts.saturating_add(1),
            ENDED => {
                record.started = Some(record.updated);
                record.forget_holder();
            }
            _ => return Err(Unreadable::Nonsense),
        }
        record.updated = Timestamp(time);
    }
    Ok(record)
}

#[inline(never)]
fn decode_tagged<'a>(input: &mut Reader<'a>, details: &mut LazyDetails) -> Option<()> {
    // The outer `None` is a field that is cut short, the inner one a field that is absent.
    let mut field = |tag: u16| match input.rest().starts_with(&tag.to_le_bytes()) {
        true => input.u16().and_then(|_| input.short()).map(Some),
        false => Some(None::<&'a [u8]>),
    };
    if let Some(json) = field(HANDLER_OPTIONS)? {
        details.for_handler = Some(HandlerOptions::from_json(json)?);
    }
    if field(CRASHED_AGAIN)?.is_some() {
        details.crashed_again = true;
    }
    if let Some(time) = field(EXPIRES_AT)? {
        details.expires_at = Some(Timestamp(Reader::new(time).i64()?));
    }
    if field(KEEPS_PLACE)?.is_some() {
        details.keeps_place = true;
    }
    if field(IN_BACKOFF)?.is_some() {
        details.in_backoff = true;
    }
    if field(CHARGED)?.is_some() {
        details.is_charged = true;
    }
    if field(COMPRESSED)?.is_some() {
        details.is_compressed = true;
    }
    if let Some(id) = field(SUCCESSOR)? {
        details.successor = Some(JobId(Reader::new(id).u64()?));
    }
    if let Some(id) = field(FOLLOWS)? {
        details.follows = Some(JobId(Reader::new(id).u64()?));
    }
    if let Some(hash) = field(HINTED_KEY)? {
        details.hinted_key = Some(Reader::new(hash).i64()?);
    }
    Some(())
}

#[inline(always)]
fn has_details(present: u16) -> bool {
    present & !SHAPE >= MAX_ATTEMPTS
}

/// Whether the end of this running job concerns more than its own entry: a key, a successor or a flow. So does a head
/// that makes no sense. Its stamps do not matter.
#[inline(always)]
pub(crate) fn has_ties(head: &[u8]) -> bool {
    let is_bare = Reader::new(head).u16().is_some_and(|present| {
        let len = 10 + bytes_of(present & SCORE, 8) + bytes_of(present & SHAPE, 2);
        present & !(SCORE | SHAPE) == 0 && head.len() == len
    });
    !is_bare && parses_with_ties(head)
}

#[inline(never)]
fn parses_with_ties(head: &[u8]) -> bool {
    parse_record(head).is_none_or(|Record { details, .. }| {
        details.key.is_some() || !details.flow.is_none() || details.successor.is_some()
    })
}

/// Like [`parse_record`], for the head of a stored job, where nonsense means damage.
#[inline]
pub(crate) fn decode_record(trees: &Trees, key: Key, head: &[u8]) -> Result<Record> {
    parse_record(head).ok_or_else(|| unreadable_record(trees, key, head))
}

/// Says why a head cannot be [parsed](parse_record).
#[cold]
pub(crate) fn unreadable_record(trees: &Trees, key: Key, head: &[u8]) -> Error {
    let parsed = Reader::new(head).u16().and_then(|present| {
        let rest = head.get(shape_offset(present) + bytes_of(present & SHAPE, 2)..)?;
        Some(parse_rest(present, rest, Timestamp::default()))
    });
    match parsed {
        Some(Err(Unreadable::TooNew(field))) => field.refusal(format_args!("job {}", key.id)),
        _ => trees.corrupt(format!("the record of job {} makes no sense", key.id)),
    }
}

/// Reads that one field alone.
#[inline(always)]
pub(crate) fn shape_in(head: &[u8]) -> Option<ShapeNo> {
    let present = Reader::new(head).u16()?;
    if present & SHAPE == 0 {
        Some(ShapeNo::PLAIN)
    } else {
        Reader::new(head.get(shape_offset(present)..)?).u16().map(ShapeNo)
    }
}

#[inline(always)]
fn shape_offset(present: u16) -> usize {
    let times = bytes_of(present & UPDATED, 8) + bytes_of(present & DUE, 8);
    10 + bytes_of(present & SCORE, 8) + times + bytes_of(present & ATTEMPTS, 4)
}

/// What a field takes, given its flag.
#[inline(always)]
fn bytes_of(flag: u16, bytes: usize) -> usize {
    usize::from(flag != 0) * bytes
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
fn encode_details(details: &Details, started: Option<Timestamp>, mut out: FieldWriter<Head>) -> Head {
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
    let mut tagged = |tag, bytes: &[u8]| {
        out.out.u16(tag);
        out.out.short(bytes);
    };
    if let Some(options) = &details.for_handler {
        tagged(HANDLER_OPTIONS, options.to_json().as_bytes());
    }
    if details.crashed_again {
        tagged(CRASHED_AGAIN, &[]);
    }
    if let Some(time) = details.expires_at {
        tagged(EXPIRES_AT, &time.0.to_le_bytes());
    }
    if details.keeps_place {
        tagged(KEEPS_PLACE, &[]);
    }
    if details.in_backoff {
        tagged(IN_BACKOFF, &[]);
    }
    if details.is_charged {
        tagged(CHARGED, &[]);
    }
    if details.is_compressed {
        tagged(COMPRESSED, &[]);
    }
    if let Some(id) = details.successor {
        tagged(SUCCESSOR, &id.0.to_le_bytes());
    }
    if let Some(id) = details.follows {
        tagged(FOLLOWS, &id.0.to_le_bytes());
    }
    if let Some(hash) = details.hinted_key {
        tagged(HINTED_KEY, &hash.to_le_bytes());
    }
    out.out[..2].copy_from_slice(&out.present.to_le_bytes());
    out.out
}

/// Also gives the start of the last attempt, which is stored among them.
fn decode_details(fields: &mut FieldReader) -> Option<(LazyDetails, Option<Timestamp>)> {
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
    if fields.has_second_set() {
        fields.present = fields.input.u16()?;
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
    Some((details.into(), started))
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

struct Base {
    bytes: [u8; MAX_BASE_BYTES],
    len: usize,
}

impl Writer for Base {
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
    fn has_second_set(&self) -> bool {
        Reader::new(self.input.rest()).u16().is_some_and(|bits| (1..BEGAN).contains(&bits))
    }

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
        (details.crashed_again, details.expires_at, details.keeps_place) = (true, Some(Timestamp(8)), true);
        (details.in_backoff, details.is_charged, details.is_compressed) = (true, true, true);
        (details.successor, details.follows, details.hinted_key) = (Some(JobId(2)), Some(JobId(3)), Some(-4));
        details.flow = FlowMarks {
            batch: Some(BatchId(1)),
            linked: true,
            prerequisites: 2,
            not_before: Some(Timestamp(3)),
            blocked: true,
        };
        details.holder = Some(Holder { session: SessionId(256), lease: LeaseNo(2), mode: TakeMode::Lease });
        details.for_handler =
            HandlerOptions::from_json(format!(r#"{{"a":"{}"}}"#, "x".repeat(1016)).as_bytes());
        (0..20).for_each(|_| record.add_error(Timestamp(6), &"€".repeat(5000)));
        let head = encode_record(&record);
        assert!(head.len() <= MAX_HEAD_BYTES);
        assert_eq!(shape_in(&head), Some(record.shape));
        assert_eq!(parse_record(&head), Some(record));
        assert_eq!(parse_record(&head[..head.len() - 1]), None);
    }

    #[test]
    fn a_field_of_a_later_release_is_skipped_only_if_its_tag_allows_that() {
        for options in [JobOptions::new(), JobOptions::new().score(4).group("g")] {
            let record = Record::new(&options, ShapeNo::PLAIN, Timestamp(5));
            let running_with = |tag: u16| {
                let mut head = encode_record(&record);
                head.u16(tag);
                head.short(b"later");
                to_running(Timestamp(7)).stamp.write(&mut head);
                head
            };
            let running = Record { attempts: 1, updated: Timestamp(7), ..record.clone() };
            assert_eq!(parse_record(&running_with(0xC100)), Some(running));
            assert_eq!(parse_record(&running_with(0x8100)), None);
        }
    }

    #[test]
    fn stamps_begin_and_end_an_attempt_of_any_record() {
        let options = [JobOptions::new(), JobOptions::new().score(4), JobOptions::new().group("g")];
        for (options, started) in
            options.iter().flat_map(|options| [(options, None), (options, Some(Timestamp(2)))])
        {
            let ready = Record { started, ..Record::new(options, ShapeNo(1), Timestamp(5)) };
            let mut head = encode_record(&ready);
            to_running(Timestamp(7)).stamp.write(&mut head);
            let running = Record { attempts: 1, updated: Timestamp(7), ..ready };
            assert_eq!(parse_record(&head).as_ref(), Some(&running));
            assert!(!has_ties(&head) && has_ties(&head[..head.len() - 1]));
            to_completed(Timestamp(9)).stamp.write(&mut head);
            assert_eq!(
                parse_record(&head),
                Some(Record { updated: Timestamp(9), started: Some(Timestamp(7)), ..running })
            );
        }
    }
}
