//! The pieces that stored and exported forms are made of.

pub(super) mod escape;
pub(super) mod lines;
pub(crate) mod private_serde;
pub(crate) mod tagged;
pub(super) mod wire;
