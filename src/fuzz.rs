//! The entry point for fuzzing job records.

use crate::job::Record;

/// Reads `bytes` as a job's record, and checks that it is written back the same.
pub fn record(bytes: &[u8]) {
    if let Some(record) = Record::decode(bytes) {
        assert_eq!(Record::decode(&record.encode()), Some(record));
    }
}
