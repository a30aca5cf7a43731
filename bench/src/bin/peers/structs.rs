//! What shapes cost: a struct of ten fields is pushed and popped.

use bincode::config::standard;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use sledq::{Codec, QueueOptions};
use sledq_bench::{Currency, Order, order};

use crate::trial::{Outcome, Trial};

/// The next release of [`Order`], with two fields swapped, one widened and one added.
#[derive(Serialize, Deserialize)]
struct Changed {
    customer: u64,
    id: u64,
    email: String,
    cents: i64,
    currency: Currency,
    rate: f64,
    express: bool,
    #[serde(default)]
    gift: bool,
    note: Option<String>,
    items: Vec<u32>,
    address: String,
}

fn cycle<In: Serialize + DeserializeOwned, Out: Serialize + DeserializeOwned>(
    trial: &Trial,
    codec: Codec,
    push: impl Fn(&sledq::PersistentQueue<In>) -> Outcome<()>,
    is_right: impl Fn(Out) -> bool,
) -> Outcome {
    trial.rate(|| {
        let store = trial.store()?;
        let (pushes, pops) =
            (store.queue_with("jobs", QueueOptions::new().codec(codec))?, store.queue("jobs")?);
        (0..trial.jobs).try_for_each(|_| push(&pushes))?;
        if !(0..trial.jobs).all(|_| pops.try_pop().is_ok_and(|job| job.is_some_and(&is_right))) {
            return Err("a job is wrong or missing".into());
        }
        Ok(store.close()?)
    })
}

pub fn unchanged(trial: &Trial, codec: Codec) -> Outcome {
    let order = order();
    cycle(trial, codec, |queue| Ok(queue.push(&order).map(drop)?), |popped: Order| popped == order)
}

pub fn changed(trial: &Trial) -> Outcome {
    let order = order();
    cycle(
        trial,
        Codec::Bincode,
        |queue| Ok(queue.push(&order).map(drop)?),
        |popped: Changed| (popped.id, &popped.address) == (order.id, &order.address),
    )
}

/// bincode's own serde functions do what a push and a pop would without shapes. The queue only carries their bytes.
pub fn without_shapes(trial: &Trial) -> Outcome {
    let order = order();
    let decode = |bytes: &[u8]| {
        bincode::serde::decode_from_slice::<Order, _>(bytes, standard()).map(|(order, _)| order)
    };
    let push = |queue: &sledq::PersistentQueue<ByteBuf>| {
        let mut bytes = Vec::with_capacity(256);
        bincode::serde::encode_into_std_write(&order, &mut bytes, standard())?;
        Ok(queue.push(&ByteBuf::from(bytes)).map(drop)?)
    };
    cycle(trial, Codec::Bincode, push, |popped: ByteBuf| decode(&popped).is_ok_and(|popped| popped == order))
}
