use serde_json::value::RawValue;

/// Far more than a system takes as one argument.
pub const MAX_INPUT_BYTES: usize = 1 << 20;

/// An input as it is stored.
pub struct Entry {
    /// What a later run knows it by.
    pub key: String,
    pub payload: Box<RawValue>,
}
