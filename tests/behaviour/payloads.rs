//! A payload comes back equal, or its push fails, or its job is kept with the reason.

use std::collections::BTreeMap;
use std::fmt::Debug;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;
use sledq::{Codec, Error, JobId, PersistentQueue, QueueOptions, State};

use crate::support::*;

fn queue_of<T: Serialize + DeserializeOwned>(store: &Fixture, codec: Codec) -> PersistentQueue<T> {
    store.queue_with(&codec.to_string(), QueueOptions::new().codec(codec)).unwrap()
}

/// Stores 1, something that is no `u32`, and 3. Returns the id of the odd one.
fn push_good_bad_good(store: &Fixture) -> sledq::Result<JobId> {
    store.numbers().push(&1)?;
    let bad = store.queue("numbers")?.push(&"two".to_owned())?;
    store.numbers().push(&3).and(Ok(bad))
}

#[test]
fn every_size_survives_a_reopen() -> Outcome {
    let mut store = Fixture::new();
    let sizes = [0, 1, 255, 32_767, 32_768, 32_769, 100_000, 3 << 20];
    let texts = sizes.map(|size| "0123456789abc".repeat(size / 13 + 1)[..size].to_owned());
    store.queue("texts")?.push_batch(&texts)?;
    store.queue("units")?.push(&())?;
    store.reopen();

    assert!(drain(&store.queue::<String>("texts")?) == texts);
    let units = store.queue::<()>("units")?;
    assert_eq!(units.jobs(State::Ready).next().unwrap()?.payload_bytes().len(), 0);
    assert_eq!(drain(&units), [()]);
    Ok(())
}

#[test]
fn both_codecs_keep_awkward_values_exactly() -> Outcome {
    let store = Fixture::new();
    let value = (u128::MAX, i64::MIN, 0.1 + 0.2, "\0\"é😀".to_owned(), BTreeMap::from([(1_u8, Some('x'))]));
    for codec in [Codec::Bincode, Codec::Json] {
        let queue = queue_of(&store, codec);
        queue.push(&value)?;
        assert_eq!(queue.try_pop()?.as_ref(), Some(&value), "{codec}");
    }
    Ok(())
}

#[test]
fn a_queue_keeps_its_codec() -> Outcome {
    let mut store = Fixture::new();
    queue_of(&store, Codec::Json).push(&[1, 2])?;
    store.reopen();
    assert_fails!(
        store.queue_with::<[u32; 2]>("JSON", QueueOptions::new().codec(Codec::Bincode)),
        Error::CodecMismatch { stored: Codec::Json, requested: Codec::Bincode, .. }
    );
    assert_eq!(store.stored(store.queue("JSON")?.push(&[3, 4])?).payload_bytes(), b"[3,4]");
    Ok(())
}

#[test]
fn an_undecodable_job_is_kept_and_can_be_retried() -> Outcome {
    let store = Fixture::new();
    let bad = push_good_bad_good(&store)?;
    let [first, second, third] = Vec::from_iter(store.numbers().try_iter()).try_into().unwrap();
    assert_eq!((first?, third?), (1, 3));
    assert_fails!(&second, Error::Decode { id, .. } if *id == bad);

    let job = store.stored(bad);
    assert_eq!((job.state(), job.payload_bytes()), (State::Failed, &b"\x03two"[..]));
    assert_eq!(job.last_error(), Some(second.unwrap_err().to_string().as_str()));
    assert!(store.retry(bad)?);
    assert_eq!(drain(&store.queue::<String>("numbers")?), ["two"]);
    Ok(())
}

#[test]
fn a_batch_ends_before_an_undecodable_job() -> Outcome {
    let store = Fixture::new();
    let queue = store.numbers();
    push_good_bad_good(&store)?;
    assert_eq!(queue.pop_batch(10)?, [1]);
    assert_fails!(queue.claim_batch(10), Error::Decode { .. });
    assert_eq!(census(&queue), "1 ready, 1 failed");
    let claim = claim_now(&queue);
    assert_eq!((*claim, claim.attempt()), (3, 1));
    Ok(())
}

#[test]
fn a_channel_skips_an_undecodable_message() -> Outcome {
    let store = Fixture::new();
    push_good_bad_good(&store)?;
    let (_, receiver) = store.channel::<u32>("numbers")?;
    assert_eq!(Vec::from_iter(receiver), [1, 3]);
    assert_eq!(census(&store.numbers()), "1 failed");
    Ok(())
}

#[test]
fn a_pool_reports_an_undecodable_job_and_goes_on() -> Outcome {
    let store = Fixture::new();
    let (bad, errors) = (push_good_bad_good(&store)?, Mailbox::new());
    let reports = errors.clone();
    let pool = store.pool(1).on_error(move |error| reports.post(error.clone()));
    finish(pool.serve(&store.numbers(), |_, _| Ok(())).start()?);
    assert!(matches!(errors.take_all()[..], [Error::Decode { id, .. }] if id == bad));
    assert_eq!(census(&store.numbers()), "2 completed, 1 failed");
    Ok(())
}

#[test]
fn both_codecs_read_a_struct_that_gained_a_field() -> Outcome {
    #[derive(Serialize, Deserialize)]
    struct Before {
        to: u32,
    }
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct After {
        to: u32,
        #[serde(default)]
        urgent: bool,
    }
    let mut store = Fixture::new();
    queue_of(&store, Codec::Json).push(&Before { to: 7 })?;
    let id = queue_of(&store, Codec::Bincode).push(&Before { to: 7 })?;
    store.reopen();

    assert_eq!(queue_of(&store, Codec::Json).pop()?, Some(After { to: 7, urgent: false }));
    assert_eq!(store.stored(id).payload::<Before>()?.to, 7);
    assert_eq!(queue_of(&store, Codec::Bincode).pop()?, Some(After { to: 7, urgent: false }));
    Ok(())
}

#[track_caller]
fn assert_needs_json<T: Debug + PartialEq + Serialize + DeserializeOwned>(value: T) {
    let store = Fixture::new();
    let (bincode, json) = (queue_of(&store, Codec::Bincode), queue_of(&store, Codec::Json));
    assert_fails!(bincode.push(&value), Error::Encode { codec: Codec::Bincode, .. });
    assert_eq!(bincode.len(), 0);
    json.push(&value).unwrap();
    assert_eq!(drain(&json), [value]);
}

#[test]
fn what_bincode_cannot_read_back_fails_at_the_push() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Flattened {
        #[serde(flatten)]
        extra: BTreeMap<String, u32>,
    }
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    #[serde(untagged)]
    enum Untagged {
        Number(u32),
    }
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    #[serde(tag = "type")]
    enum Tagged {
        Mail { to: u32 },
    }
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Skipping {
        #[serde(skip_serializing_if = "Option::is_none")]
        note: Option<u32>,
    }
    assert_needs_json(Flattened { extra: BTreeMap::from([("a".to_owned(), 1)]) });
    assert_needs_json(Untagged::Number(1));
    assert_needs_json(Tagged::Mail { to: 1 });
    assert_needs_json(Skipping { note: None });
    assert_needs_json(json!({ "a": [1, null] }));
}

#[test]
fn a_skipped_field_is_refused_even_if_the_rest_would_read_as_another_value() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Order {
        #[serde(skip_serializing_if = "Option::is_none")]
        coupon: Option<u32>,
        customer: u32,
        items: Vec<u32>,
    }
    // bincode writes 0, 2, 1, 9, which also reads as no coupon, customer 2 and the item 9.
    assert_needs_json(Order { coupon: None, customer: 0, items: vec![1, 9] });
    // And 1, 2, 1, 0 reads as coupon 2, customer 1 and no items.
    assert_needs_json(vec![Some(Order { coupon: None, customer: 1, items: vec![1, 0] })]);
}

#[test]
fn what_json_cannot_read_back_fails_at_the_push() {
    let store = Fixture::new();
    assert_fails!(queue_of(&store, Codec::Json).push(&f64::NAN), Error::Encode { .. });
    assert_fails!(queue_of(&store, Codec::Json).push(&BTreeMap::from([((1, 2), 3)])), Error::Encode { .. });
}

#[test]
fn undecodable_jobs_cost_a_batch_no_more_than_their_number() -> Outcome {
    let store = Fixture::new();
    let (numbers, texts) = (store.numbers(), store.queue::<String>("numbers")?);
    texts.push_batch(&vec![String::new(); 300])?;
    numbers.push_batch(&Vec::from_iter(0..150))?;
    store.clock.advance(SECOND);
    (0..300).for_each(|_| assert_fails!(numbers.claim_batch(100), Error::Decode { .. }));
    // A job that was given back has been ready since then. No call took one that it could not use.
    assert!(numbers.jobs(State::Ready).all(|job| job.unwrap().updated() == start()));
    let batch = numbers.claim_batch(100)?;
    assert_eq!(Vec::from_iter(batch.iter().map(|claim| **claim)), Vec::from_iter(0..100));
    let totals = numbers.stats()?.totals;
    assert_eq!((totals.claimed, totals.failed), (100, 300));
    Ok(())
}

#[derive(Debug, Default, Serialize, Deserialize)]
struct Chain {
    next: Vec<Chain>,
}

impl Chain {
    fn new(links: usize) -> Self {
        (1..links).fold(Self::default(), |chain, _| Self { next: vec![chain] })
    }
}

/// Without recursion.
impl Drop for Chain {
    fn drop(&mut self) {
        while let Some(mut link) = self.next.pop() {
            self.next.append(&mut link.next);
        }
    }
}

#[test]
fn a_value_that_nests_too_deep_is_refused_at_the_push() -> Outcome {
    let store = Fixture::new();
    // Each link is a struct and a sequence.
    for (codec, most_links, limit) in
        [(Codec::Bincode, 256, "limit of 512"), (Codec::Json, 63, "limit of 127")]
    {
        let queue = queue_of(&store, codec);
        for links in [most_links + 1, 40_000] {
            assert_fails!(queue.push(&Chain::new(links)), error @ Error::Encode { .. } if error.to_string().contains(limit));
        }
        let id = queue.push(&Chain::new(most_links))?;
        assert!(store.stored(id).payload::<serde_json::Value>()?.is_object());
        assert_fails!(claim_now(&queue).ack_with(&Chain::new(40_000)), Error::Encode { .. });
    }
    Ok(())
}

#[test]
fn a_stored_value_that_nests_too_deep_fails_its_job_and_not_the_process() -> Outcome {
    let store = Fixture::new();
    // In base64, 45,000 times the byte 1: a sequence of one, in a sequence of one, and so on.
    import_shapeless(&store, "chains", &"AQEB".repeat(15_000))?;
    assert_fails!(store.queue::<Chain>("chains")?.pop(), error @ Error::Decode { .. } if error.to_string().contains("limit of 512"));
    assert_eq!(
        store.queue::<Chain>("chains")?.jobs(State::Failed).next().unwrap()?.payload_bytes().len(),
        45_000
    );
    Ok(())
}
