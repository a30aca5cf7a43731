//! The protocol. After the [greeting](super::greeting), a connection says what it is for with an [`Opening`].
//!
//! A session has one connection that lasts as long as its link, with [`Control`]s one way and [`Notice`]s
//! the other. On each of its others it sends one [`Request`] at a time, and gets a `Result` back.

use serde::{Deserialize, Serialize};

use crate::model::{
    Codec, Durability, Encoded, JobEvent, QueueOptions, RequestId, SessionId, SessionSnapshot, Topic, Wait,
    private_serde,
};

#[derive(Serialize, Deserialize)]
pub enum Opening {
    /// The answer is the owner's size limits.
    Attach(Hello),
    /// For the calls of a session's link.
    Calls(SessionId, LinkNo),
    /// Asks a guest to hand the store over.
    StepDown,
}

/// Rises with each link of a session. The calls of an earlier one are refused.
pub type LinkNo = u64;

#[derive(Serialize, Deserialize)]
pub struct Hello {
    pub session: SessionId,
    pub link: LinkNo,
    pub read_only: bool,
    pub wants_events: bool,
    pub snapshot: SessionSnapshot,
}

#[derive(Serialize, Deserialize)]
pub enum Control {
    /// For one [`Notice::Holds`].
    Watch(Topic),
    Unwatch(Topic),
    /// The owner ends the session, and then hangs up.
    Goodbye,
}

#[derive(Serialize, Deserialize)]
pub enum Notice {
    Holds(Topic),
    Event(#[serde(with = "private_serde")] JobEvent),
    Missed(u64),
}

#[derive(Serialize, Deserialize)]
pub enum Request<'a> {
    /// The call's value follows in the same message. Since it goes by its name, a new call needs no new protocol.
    Call {
        id: RequestId,
        #[serde(with = "private_serde")]
        durability: Durability,
        wait: Wait,
        name: &'a str,
    },
    /// A stream comes before the answer.
    Export,
    /// A stream follows, and the connection ends after the answer.
    Import,
    /// Each [`Unmigrated`] gets a `Result<Migrated>`. A `None` comes before the answer.
    Migrate(String, #[serde(with = "private_serde")] Box<QueueOptions>),
    /// Has the link's notices carry events from now on.
    SendEvents,
}

/// A [`ToMigrate`](crate::model::ToMigrate) that can travel.
#[derive(Serialize, Deserialize)]
pub struct Unmigrated {
    pub payload: Encoded,
    pub is_old: bool,
    pub target: Codec,
    pub max_bytes: usize,
}
