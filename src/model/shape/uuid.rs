//! The text of a UUID, whose type writes bytes for bincode and text for JSON.

pub(super) const UUID_BYTES: usize = 16;

pub(super) fn uuid_text(bytes: [u8; UUID_BYTES]) -> String {
    let hex = format!("{:032x}", u128::from_be_bytes(bytes));
    [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
}

pub(super) fn parse_uuid(text: &str) -> Option<[u8; UUID_BYTES]> {
    let bytes = u128::from_str_radix(&text.replace('-', ""), 16).ok()?.to_be_bytes();
    uuid_text(bytes).eq_ignore_ascii_case(text).then_some(bytes)
}
