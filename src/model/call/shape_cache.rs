//! A shape crosses a connection once, and not with each job. serde gives a value no context, so the connection's
//! memory of its shapes is lent to the thread while it writes or reads a message.

use std::cell::RefCell;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::model::private_serde::Ref;
use crate::model::{Encoding, Private, Shape};

/// A shape's place follows from its serial at the sender.
const PLACES: usize = 64;

/// The shapes that have gone one way over a connection.
#[derive(Default)]
pub(crate) struct ShapeCache(Vec<Option<Arc<Shape>>>);

thread_local!(static LENT: RefCell<ShapeCache> = RefCell::default());

#[derive(Serialize, Deserialize)]
enum Sent<S> {
    Json,
    Shapeless,
    Known { place: u8 },
    New { place: u8, shape: S },
}

impl ShapeCache {
    #[cfg(unix)]
    pub fn lend<T>(&mut self, work: impl FnOnce() -> T) -> T {
        self.0.resize(PLACES, None);
        // A thread that is ending has no cache, and sends each shape whole.
        let mut swap = || _ = LENT.try_with(|lent| std::mem::swap(&mut *lent.borrow_mut(), self));
        swap();
        let done = work();
        swap();
        done
    }

    /// Returns the one that was there, and puts `new` in its place if that is given.
    fn exchange(place: u8, new: Option<&Arc<Shape>>) -> Option<Arc<Shape>> {
        let exchange = |lent: &RefCell<Self>| {
            let mut cache = lent.borrow_mut();
            let known = cache.0.get_mut(usize::from(place))?;
            new.map_or(known.clone(), |new| known.replace(new.clone()))
        };
        LENT.try_with(exchange).ok().flatten()
    }
}

pub fn serialize<S: Serializer>(encoding: &Encoding, out: S) -> Result<S::Ok, S::Error> {
    match encoding {
        Encoding::Json => Sent::Json,
        Encoding::Bincode(None) => Sent::Shapeless,
        Encoding::Bincode(Some(shape)) => {
            let place = shape.serial().place_among(PLACES) as u8;
            match ShapeCache::exchange(place, Some(shape)) {
                Some(known) if known.serial() == shape.serial() => Sent::Known { place },
                _ => Sent::New { place, shape: Ref(shape) },
            }
        }
    }
    .serialize(out)
}

pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Encoding, D::Error> {
    let shape = match Sent::deserialize(input)? {
        Sent::Json => return Ok(Encoding::Json),
        Sent::Shapeless => return Ok(Encoding::Bincode(None)),
        Sent::Known { place } => ShapeCache::exchange(place, None),
        Sent::New { place, shape: Private(shape) } => {
            ShapeCache::exchange(place, Some(&shape));
            Some(shape)
        }
    };
    shape
        .map(|shape| Encoding::Bincode(Some(shape)))
        .ok_or_else(|| de::Error::custom("its shape was never sent"))
}
