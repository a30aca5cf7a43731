//! What is pushed or acked comes back as the same value, or is refused.

use std::collections::{HashMap, HashSet};
use std::fmt::Debug;
use std::net::IpAddr;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sledq::{Codec, Error, QueueOptions};

use crate::support::*;

const CODECS: [Codec; 2] = [Codec::Bincode, Codec::Json];

/// Returns false if the push is refused. Otherwise the value must come back equal.
#[track_caller]
fn is_stored<T: Debug + PartialEq + Serialize + DeserializeOwned>(codec: Codec, value: T) -> bool {
    let store = Fixture::local();
    let queue = store.queue_with("q", QueueOptions::new().codec(codec)).unwrap();
    match queue.push(&value) {
        Ok(_) => assert_eq!(drain(&queue), [value]),
        Err(Error::Encode { .. }) => return false,
        Err(other) => panic!("{other}"),
    }
    true
}

/// What a job that was acked with `value` gives as its result.
fn as_result<R: Serialize + DeserializeOwned>(codec: Codec, value: &R) -> sledq::Result<R> {
    let store = Fixture::local();
    let queue = store.queue_with("q", QueueOptions::new().codec(codec))?;
    let id = queue.push(&0_u8)?;
    claim_now(&queue).ack_with(value)?;
    Ok(store.stored(id).result()?.unwrap())
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct FirstSkipped(
    #[serde(default, skip_serializing_if = "Option::is_none")] Option<u32>,
    #[serde(default)] Option<u32>,
);

#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum BothSkipped {
    Range(
        #[serde(default, skip_serializing_if = "Option::is_none")] Option<u32>,
        #[serde(default, skip_serializing_if = "Option::is_none")] Option<u32>,
    ),
}

#[test]
fn a_tuple_whose_elements_would_move_up_is_refused() {
    for codec in CODECS {
        assert!(!is_stored(codec, FirstSkipped(None, Some(7))), "{codec}");
        assert!(!is_stored(codec, vec![Box::new(BothSkipped::Range(None, Some(7)))]), "{codec}");
        assert!(is_stored(codec, FirstSkipped(Some(1), Some(7))), "{codec}");
        assert_fails!(as_result(codec, &FirstSkipped(None, Some(7))), Error::Decode { .. });
    }
}

#[test]
fn json_takes_a_tuple_whose_last_element_alone_can_be_skipped() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct LastSkipped(u32, #[serde(default, skip_serializing_if = "Option::is_none")] Option<u32>);
    assert!(is_stored(Codec::Json, LastSkipped(1, None)));
}

#[test]
fn what_json_would_give_back_as_another_value_is_refused() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    #[serde(untagged)]
    enum Number {
        Small(u8),
        Large(u64),
    }
    fn three() -> u32 {
        3
    }
    fn is_zero(number: &u32) -> bool {
        *number == 0
    }
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Retries {
        #[serde(default = "three", skip_serializing_if = "is_zero")]
        left: u32,
    }
    assert!(!is_stored(Codec::Json, Some(f64::INFINITY)));
    assert!(!is_stored(Codec::Json, vec![Some(None::<u8>)]));
    assert!(!is_stored(Codec::Json, Some(())));
    assert!(!is_stored(Codec::Json, HashMap::from([(1, Some(Value::Null))])));
    assert!(!is_stored(Codec::Json, Number::Large(7)));
    assert!(!is_stored(Codec::Json, Retries { left: 0 }));
    assert!(is_stored(Codec::Json, Number::Large(700)));
    assert!(is_stored(Codec::Bincode, (Some(f64::INFINITY), Some(None::<u8>), Some(()))));
}

#[test]
fn the_order_of_a_hash_table_is_no_difference() {
    let set = HashSet::<_>::from_iter((0..50).map(|number| Some(number).filter(|number| *number > 0)));
    let map = HashMap::<_, _>::from_iter((0..50).map(|number| (number, vec![1; number])));
    assert!(CODECS.into_iter().all(|codec| is_stored(codec, (set.clone(), map.clone()))));
}

#[test]
fn a_field_that_is_written_and_never_read_must_have_nothing_to_lose() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Report {
        id: u32,
        #[serde(skip_deserializing)]
        total: u32,
    }
    for codec in CODECS {
        assert!(!is_stored(codec, Report { id: 1, total: 7 }), "{codec}");
        assert!(is_stored(codec, Report { id: 1, total: 0 }), "{codec}");
    }
}

#[test]
fn a_value_that_would_not_come_back_is_refused_after_any_number_that_did() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Report(u32, #[serde(skip_serializing_if = "Option::is_none")] Option<u32>);
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Sparse {
        #[serde(skip_serializing_if = "Vec::is_empty")]
        notes: Vec<u32>,
    }
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Written {
        #[serde(skip_deserializing)]
        total: u32,
    }
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    enum Command {
        Stop,
        #[serde(skip_deserializing)]
        Start,
    }
    #[track_caller]
    fn assert_refused_after<T: Debug + PartialEq + Serialize + DeserializeOwned>(good: T, bad: T) {
        let store = Fixture::local();
        let queue = store.queue("q").unwrap();
        for _ in 0..2 {
            queue.push_batch([&good; 3]).unwrap();
            assert_fails!(queue.push(&bad), Error::Encode { .. });
        }
        assert!(
            queue.try_iter().map(Result::unwrap).filter(|job| *job == good).count() == 6 && queue.is_empty()
        );
    }
    assert_refused_after(Report(1, Some(2)), Report(1, None));
    assert_refused_after(Sparse { notes: vec![1] }, Sparse { notes: vec![] });
    assert_refused_after(Written { total: 0 }, Written { total: 7 });
    assert_refused_after(vec![], vec![Written { total: 7 }]);
    assert_refused_after(Command::Stop, Command::Start);
    assert_refused_after(None, Some(serde_json::json!({ "a": 1 })));
}

#[test]
fn a_value_that_its_own_type_rejects_is_kept_as_a_failed_job() -> Outcome {
    #[derive(Debug, Serialize)]
    #[serde(transparent)]
    struct Percent(u8);
    impl<'de> Deserialize<'de> for Percent {
        fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
            let value = u8::deserialize(input)?;
            if value <= 100 { Ok(Self(value)) } else { Err(serde::de::Error::custom("above 100")) }
        }
    }
    let store = Fixture::new();
    let queue = store.queue("q")?;
    queue.push(&Percent(1)).and_then(|_| queue.try_pop())?;
    let id = queue.push(&Percent(101))?;
    assert_fails!(queue.try_pop(), Error::Decode { reason, .. } if reason.contains("above 100"));
    assert_eq!((queue.counts().failed, store.job(id)?.unwrap().payload::<u8>()?), (1, 101));
    Ok(())
}

#[test]
fn a_result_comes_back_whichever_codec_it_needs() -> Outcome {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    #[serde(tag = "type")]
    enum Answer {
        Found { host: IpAddr },
    }
    let (found, awkward) =
        (Answer::Found { host: [10, 0, 0, 1].into() }, (Some(f64::INFINITY), Some(None::<u8>)));
    for codec in CODECS {
        assert_eq!(as_result(codec, &found)?, found);
        assert_eq!(as_result(codec, &awkward)?, awkward);
        assert_eq!(as_result(codec, &f32::INFINITY)?, f32::INFINITY);
        let fits_neither = (Some(None::<u8>), serde_json::json!([1, "a"]));
        assert_fails!(as_result(codec, &fits_neither), Error::Encode { .. });
    }
    Ok(())
}
