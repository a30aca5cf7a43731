//! An error crosses the socket as the variant that it left as.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::model::{Codec, Error, JobId, PrivateSerde, RoomWanted, private_serde};

/// Far more than the library has. The limit keeps a faulty peer from filling the memory.
const MAX_PHRASES: usize = 256;
const MAX_PHRASE_BYTES: usize = 256;
/// The kinds that sledq itself gives an error. Those of the system follow from their number.
const KINDS: [ErrorKind; 6] = [
    ErrorKind::Other,
    ErrorKind::InvalidData,
    ErrorKind::UnexpectedEof,
    ErrorKind::NotFound,
    ErrorKind::PermissionDenied,
    ErrorKind::StorageFull,
];

/// Under this name, serde does not try to borrow it from the message.
type Phrase = &'static str;

/// A new variant goes at the end, since the others are known by their places.
#[derive(Serialize, Deserialize)]
#[serde(remote = "Error")]
#[rustfmt::skip]
enum ErrorWire {
    Locked { #[serde(with = "private_serde")] path: PathBuf, pid: Option<u32> },
    Unreachable { #[serde(with = "private_serde")] path: PathBuf, reason: String, is_in_doubt: bool },
    Server { #[serde(with = "private_serde")] path: PathBuf, reason: String },
    Unsupported { reason: String },
    NotAStore { #[serde(with = "private_serde")] path: PathBuf, reason: String },
    NewerFormat { #[serde(with = "private_serde")] path: PathBuf, found: u32, supported: u32 },
    Corrupt { #[serde(with = "private_serde")] path: PathBuf, detail: String },
    PartialCopy { #[serde(with = "private_serde")] path: PathBuf, lost: String },
    DiskFull { #[serde(with = "private_serde")] path: PathBuf, #[serde(with = "private_serde")] cause: Arc<io::Error> },
    Io { #[serde(deserialize_with = "phrase")] action: Phrase, #[serde(with = "private_serde")] path: PathBuf, #[serde(with = "private_serde")] cause: Arc<io::Error> },
    Stream { #[serde(deserialize_with = "phrase")] action: Phrase, #[serde(with = "private_serde")] cause: Arc<io::Error> },
    StoreClosed,
    StoreGone { #[serde(with = "private_serde")] path: PathBuf },
    Forked,
    WouldBlock,
    Importing,
    Full { queue: String, max: usize, wanted: RoomWanted },
    BatchTooLarge { queue: String, jobs: usize, max: usize },
    Closed { queue: String },
    Stopped { queue: String },
    QueueDeleted,
    NoSuchQueue { queue: String },
    NoSuchJob { id: JobId },
    MembersGone { batch: String, jobs: u64 },
    NoSuchBatch { batch: String },
    BatchSealed { batch: String },
    LeaseLost,
    Encode { codec: Codec, reason: String },
    Decode { id: JobId, codec: Codec, reason: String },
    CodecMismatch { queue: String, stored: Codec, requested: Codec },
    TooLarge { #[serde(deserialize_with = "phrase")] what: Phrase, bytes: usize, limit: usize, #[serde(deserialize_with = "phrase")] advice: Phrase },
    Invalid { reason: String },
    InputFailed { position: u64, input: String, reason: String, others: String },
}
private_serde!(Error: ErrorWire);

/// serde's own form refuses a path that is not UTF-8.
impl PrivateSerde for PathBuf {
    fn write<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        self.as_os_str().serialize(out)
    }

    fn read<'de, D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        OsString::deserialize(input).map(Self::from)
    }
}

#[derive(Serialize, Deserialize)]
enum Cause {
    System(i32),
    Own { kind: usize, message: String },
}

impl PrivateSerde for Arc<io::Error> {
    fn write<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let kind = KINDS.iter().position(|&kind| kind == self.kind()).unwrap_or(0);
        self.raw_os_error()
            .map_or_else(|| Cause::Own { kind, message: self.to_string() }, Cause::System)
            .serialize(out)
    }

    fn read<'de, D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        Ok(Self::new(match Cause::deserialize(input)? {
            Cause::System(number) => io::Error::from_raw_os_error(number),
            Cause::Own { kind, message } => {
                io::Error::new(*KINDS.get(kind).unwrap_or(&ErrorKind::Other), message)
            }
        }))
    }
}

/// Some fields of an error are phrases of the program that made it. Each is kept once, for good.
fn phrase<'de, D: Deserializer<'de>>(input: D) -> Result<Phrase, D::Error> {
    static PHRASES: Mutex<BTreeSet<Phrase>> = Mutex::new(BTreeSet::new());
    let (text, mut phrases) = (String::deserialize(input)?, PHRASES.lock());
    if phrases.len() < MAX_PHRASES && text.len() <= MAX_PHRASE_BYTES && !phrases.contains(&*text) {
        phrases.insert(text.clone().leak());
    }
    phrases.get(&*text).copied().ok_or_else(|| de::Error::custom("it has too many phrases"))
}
