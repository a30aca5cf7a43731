//! At a limit a call works. Past it, the error names the limit and nothing is stored.

use std::cell::Cell;
use std::iter;

use serde::{Deserialize, Serialize, Serializer};
use sledq::{Codec, Error, JobOptions, QueueOptions, Store};

use crate::support::*;

#[test]
fn a_payload_may_have_64_mib() -> Outcome {
    const LIMIT: usize = 64 << 20;
    const LENGTH_PREFIX: usize = 5;
    let mut store = Fixture::with(Store::options());
    let mut text = "x".repeat(LIMIT - LENGTH_PREFIX + 1);
    assert_fails!(store.queue("texts")?.push(&text), Error::TooLarge { what: "payload", limit: LIMIT, .. });
    text.pop();
    store.queue("texts")?.push(&text)?;
    store.reopen();
    assert!(drain(&store.queue::<String>("texts")?) == [text]);
    Ok(())
}

#[test]
fn a_lowered_limit_holds_for_results_but_not_for_stored_jobs() -> Outcome {
    let mut store = Fixture::new();
    let text = "x".repeat(1000);
    store.queue("texts")?.push(&text)?;
    store.reopen_with(Store::options().max_payload_bytes(100));

    let queue = store.queue::<String>("texts")?;
    let claim = claim_now(&queue);
    assert_eq!(*claim, text);
    assert_fails!(claim.ack_with(&text), Error::TooLarge { limit: 100, .. });
    assert_eq!(census(&queue), "1 scheduled");
    Ok(())
}

#[test]
fn encoding_stops_as_a_value_passes_the_limit() -> Outcome {
    /// Writes a million bytes, and counts how many it was asked for.
    #[derive(Deserialize)]
    struct Long(Cell<usize>);

    impl Serialize for Long {
        fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
            out.collect_seq((0..1_000_000).map(|_| self.0.update(|count| count + 1)).map(|()| 7_u8))
        }
    }
    let store = Fixture::with(Store::options().max_payload_bytes(1000));
    for codec in [Codec::Bincode, Codec::Json] {
        let (name, long) = (codec.to_string(), Long(Cell::new(0)));
        let queue = store.queue_with(&name, QueueOptions::new().codec(codec))?;
        assert_fails!(queue.push(&long), Error::TooLarge { what: "payload", limit: 1000, .. });
        assert!(long.0.take() <= 1001, "{codec}");

        let numbers = store.queue(&name)?;
        numbers.push(&0_u8)?;
        assert_fails!(claim_now(&numbers).ack_with(&long), Error::TooLarge { limit: 1000, .. });
        assert!(long.0.take() <= 1001, "{codec}");
    }
    Ok(())
}

#[test]
fn an_endless_batch_ends_at_the_commit_limit() {
    let store = Fixture::with(Store::options().max_commit_bytes(1 << 16));
    let queue = store.numbers();
    assert_fails!(queue.push_batch(iter::repeat(&1)), Error::TooLarge { what: "commit", limit: 65_536, .. });
    assert_eq!(queue.len(), 0);
}

#[test]
fn names_may_have_255_bytes_and_keys_8_kib() -> Outcome {
    let mut store = Fixture::new();
    let (name, key) = ("n".repeat(255), "k".repeat(8192));
    let in_group = |group: &str| JobOptions::new().group(group);
    let queue = store.queue::<u32>(&name)?;
    let id = queue.push_unique(&key, &1, in_group(&name))?.id();

    let (long_name, long_key) = (name.clone() + "n", key.clone() + "k");
    assert_fails!(store.queue::<u32>(&long_name), Error::TooLarge { what: "queue name", limit: 255, .. });
    assert_fails!(queue.push_with(&2, in_group(&long_name)), Error::TooLarge { what: "group name", .. });
    assert_fails!(queue.push_unique(long_key, &3, in_group("")), Error::TooLarge { limit: 8192, .. });

    store.reopen();
    assert_eq!(store.queue::<u32>(&name)?.key_holder(key)?, Some(id));
    assert_eq!(store.stored(id).group(), Some(name.as_str()));
    Ok(())
}
