use crate::model::{Tick, Timestamp, lesser};

/// A moment to wake at, on either clock or both.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Alarm {
    pub wall: Option<Timestamp>,
    pub tick: Option<Tick>,
}

impl Alarm {
    pub fn or_sooner(self, other: Self) -> Self {
        Self { wall: lesser(self.wall, other.wall), tick: lesser(self.tick, other.tick) }
    }
}
