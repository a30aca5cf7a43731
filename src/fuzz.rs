//! Entry points for the fuzz targets. Each also checks that what parses is written back the same.

use crate::job::Record;
pub use crate::storage::fuzz::{journal, run};

/// Reads `bytes` as a job's record.
pub fn record(bytes: &[u8]) {
    if let Some(record) = Record::decode(bytes) {
        assert_eq!(Record::decode(&record.encode()), Some(record));
    }
}
