//! Reading bytes as an owner does, without acting on them.

use serde::Deserialize;

use super::conversation::SLACK_BYTES;
use super::message::Message;
use super::protocol::{Control, Opening, Request};
use super::{frame, greeting};
use crate::calls::{self, Call, Visitor};
use crate::model::shape_cache::ShapeCache;
use crate::model::{Migrated, Private, Result};

/// The names of all calls.
pub const CALLS: &[&str] = calls::NAMES;

/// Returns the number of frames that made sense as any message. A greeting in front is optional.
pub fn requests(mut bytes: &[u8]) -> usize {
    let mut greeted = bytes;
    if greeting::read(&mut greeted).is_ok() {
        bytes = greeted;
    }
    let (mut messages, mut body, shapes) = (0, Vec::new(), &mut ShapeCache::default());
    while frame::receive(&mut bytes, SLACK_BYTES, &mut body).is_ok() {
        let readings = [
            Message::new(&body, shapes).read_last::<Opening>().is_ok(),
            Message::new(&body, shapes).read_last::<Control>().is_ok(),
            Message::new(&body, shapes).read_last::<Private<Result<Migrated>>>().is_ok(),
            Message::new(&body, shapes).read::<Request>().is_ok(),
            CALLS.iter().any(|name| call_len(name, &body) == Some(body.len())),
        ];
        messages += usize::from(readings.contains(&true));
    }
    messages
}

/// How many of the first bytes are a call of that name, if any are.
pub fn call_len(name: &str, bytes: &[u8]) -> Option<usize> {
    struct CountRest<'a>(Message<'a>);
    impl<'a> Visitor<'a> for CountRest<'a> {
        type Output = Option<usize>;

        fn visit<C: Call + Deserialize<'a>>(mut self) -> Option<usize> {
            self.0.read::<C>().ok().map(|_| self.0.rest().len())
        }
    }
    Some(bytes.len() - calls::visit(name, CountRest(Message::new(bytes, &mut ShapeCache::default())))??)
}
