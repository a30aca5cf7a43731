//! Moments and clocks.

pub(super) mod clock;
pub(super) mod instants;
