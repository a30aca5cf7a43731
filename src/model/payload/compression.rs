//! Compressing one payload. It is stored as its plain length, a checksum of that length, and one LZ4 block.

use serde::{Deserialize, Serialize};

use crate::model::{Codec, Error, JobId, Reader, Result, SharedBuffer, SharedBytes, Writer};

const HEADER_BYTES: usize = 8;
/// The header, the mark in the record, and a little for the trouble.
const LEAST_GAIN_BYTES: usize = 32;
/// No byte of a block stands for more than this many.
const MAX_RATIO: usize = 255;

/// How a queue [compresses](crate::QueueOptions::compression) its payloads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Compression {
    /// They are stored as their codec wrote them.
    #[default]
    None,
    /// Fast, and good for text such as HTML or JSON.
    Lz4,
}

impl Compression {
    /// `None` if the payload is to be stored as it is.
    pub(crate) fn compress(self, plain: &[u8]) -> Option<SharedBytes> {
        let most = plain.len().checked_sub(LEAST_GAIN_BYTES).filter(|_| self == Self::Lz4)?;
        let len = u32::try_from(plain.len()).ok()?;
        let block = Some(lz4_flex::block::compress(plain)).filter(|block| block.len() <= most)?;
        let mut stored = SharedBuffer::with_capacity(HEADER_BYTES + block.len());
        stored.u32(len);
        stored.u32(checksum(len));
        stored.bytes(&block);
        Some(stored.split())
    }
}

/// The payload of job `id`, as `codec` wrote it.
pub(crate) fn decompress(id: JobId, codec: Codec, stored: &[u8]) -> Result<Vec<u8>> {
    let mut input = Reader::new(stored);
    let mut read = || {
        let (len, check, block) = (input.u32()?, input.u32()?, input.rest());
        // The length decides how much memory this takes, so it is checked first.
        let is_sound = check == checksum(len) && len as usize <= block.len().saturating_mul(MAX_RATIO);
        let plain = is_sound.then(|| lz4_flex::block::decompress(block, len as usize))?.ok()?;
        (plain.len() == len as usize).then_some(plain)
    };
    read().ok_or_else(|| Error::Decode { id, codec, reason: "its compressed payload is damaged".to_owned() })
}

fn checksum(len: u32) -> u32 {
    crc32fast::hash(&len.to_le_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(stored: &[u8]) -> Option<Vec<u8>> {
        decompress(JobId(1), Codec::Json, stored).ok()
    }

    #[test]
    fn the_payload_that_shrinks_most_is_within_the_ratio() {
        let zeros = vec![0; 16 << 20];
        assert_eq!(read(&Compression::Lz4.compress(&zeros).unwrap()), Some(zeros));
    }

    #[test]
    fn a_length_that_is_wrong_or_impossible_is_refused() {
        let stored = Compression::Lz4.compress(&[7; 1000]).unwrap();
        for bit in 0..8 * HEADER_BYTES {
            let mut damaged = stored.to_vec();
            damaged[bit / 8] ^= 1 << (bit % 8);
            assert_eq!(read(&damaged), None);
        }
        for len in [0, 999, 1001, u32::MAX] {
            let header = [len, checksum(len)].map(u32::to_le_bytes).concat();
            assert_eq!(read(&[&header, &stored[HEADER_BYTES..]].concat()), None);
        }
        (0..stored.len()).for_each(|len| assert_eq!(read(&stored[..len]), None));
    }
}
