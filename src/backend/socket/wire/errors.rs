//! An error arrives as the variant that it left as.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::sync::Arc;

use parking_lot::Mutex;

use super::codec::{Get, In, Out, Put, fields, plain, variants};
use crate::model::{Error, RoomWanted};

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

variants! {
    Error {
        0 Locked { path, pid },
        1 Unreachable { path, reason, is_in_doubt },
        2 Unsupported { reason },
        3 NotAStore { path, reason },
        4 NewerFormat { path, found, supported },
        5 Corrupt { path, detail },
        6 DiskFull { path, cause },
        7 Io { action, path, cause },
        8 Stream { action, cause },
        9 StoreClosed,
        10 StoreGone { path },
        11 Forked,
        12 NeedsDisk,
        13 Importing,
        14 Full { queue, max, wanted },
        15 BatchTooLarge { queue, jobs, max },
        16 Closed { queue },
        17 Stopped { queue },
        18 QueueDeleted,
        19 NoSuchQueue { queue },
        20 NoSuchJob { id },
        21 NoSuchBatch { batch },
        22 BatchSealed { batch },
        23 LeaseLost,
        24 Encode { codec, reason },
        25 Decode { id, codec, reason },
        26 CodecMismatch { queue, stored, requested },
        27 TooLarge { what, bytes, limit, advice },
        28 Invalid { reason },
        29 Server { path, reason },
        30 PartialCopy { path, lost },
        31 MembersGone { batch, jobs },
    }
}

fields! {
    RoomWanted { queue, jobs }
}

plain! {
    Arc<io::Error>: |error, out| {
        let kind = KINDS.iter().position(|&kind| kind == error.kind()).unwrap_or(0) as u8;
        error.raw_os_error().map(i32::cast_unsigned).ok_or((kind, error.to_string())).put(out);
    }, |input| Some(Arc::new(match input.get::<Result<u32, (u8, String)>>()? {
        Ok(number) => io::Error::from_raw_os_error(number.cast_signed()),
        Err((kind, message)) => io::Error::new(*KINDS.get(usize::from(kind))?, message),
    }));
}

/// Some fields of an error are phrases of the program that made it. Each is kept once, for good.
impl Get for &'static str {
    fn get(input: &mut In) -> Option<Self> {
        static PHRASES: Mutex<BTreeSet<&'static str>> = Mutex::new(BTreeSet::new());
        let (text, mut phrases) = (input.get::<String>()?, PHRASES.lock());
        if phrases.len() < MAX_PHRASES && text.len() <= MAX_PHRASE_BYTES && !phrases.contains(&*text) {
            phrases.insert(text.clone().leak());
        }
        phrases.get(&*text).copied()
    }
}
