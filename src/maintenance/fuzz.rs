//! Entry points for fuzzing the parsers of stored bytes.

use crate::engine::state::record_layout::{encode_record, parse_record};
pub use crate::storage::fuzz::{journal, run};

/// Reads `bytes` as a job's record, and checks that it is written back the same.
pub fn record(bytes: &[u8]) {
    if let Some(record) = parse_record(bytes) {
        assert_eq!(parse_record(&encode_record(&record)), Some(record));
    }
}
