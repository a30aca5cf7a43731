//! Random types change in random ways. A job reads as it would from JSON, or fails and is kept.

mod dynamic;
mod generate;

use fastrand::Rng;
use sledq::{Error, QueueOptions, State, Store};

use self::dynamic::{Payload, Type, Val};
use self::generate::{Change, change, random_struct, random_value};
use crate::support::{Fixture, many};

fn cases() -> u64 {
    many(3000).max(100).into()
}

/// Pushes `value` as `old`, and pops it as `new`. Returns also what JSON makes of that.
fn deploy(
    store: &Store,
    seed: u64,
    old: &Type,
    value: &Val,
    new: &Type,
) -> (Result<Val, String>, Option<Val>) {
    let (queue, payload) = (
        store.queue_with::<Payload>(&seed.to_string(), QueueOptions::new().max_attempts(1)).unwrap(),
        Payload::new(old, value),
    );
    let id = queue.push(&payload).unwrap();
    let bytes = store.job(id).unwrap().unwrap().payload_bytes().to_vec();
    let json = serde_json::to_string(&payload).unwrap();
    Payload::read_as(new);
    let popped = queue.try_pop().map(|popped| popped.unwrap().value).map_err(|error| {
        let job = store.job(id).unwrap().unwrap();
        assert!(
            matches!(error, Error::Decode { .. })
                && job.state() == State::Failed
                && job.payload_bytes() == bytes
        );
        error.to_string()
    });
    (popped, serde_json::from_str::<Payload>(&json).ok().map(|payload| payload.value))
}

/// Each case has its own thread, since a thread learns one shape for each Rust type.
fn for_each_case<T: Send>(case: impl Fn(&Store, u64, &mut Rng) -> T + Sync) -> Vec<T> {
    let store = Fixture::with(Store::options());
    let run = |seed| {
        std::thread::scope(|scope| {
            scope.spawn(|| case(&store, seed, &mut Rng::with_seed(seed))).join().unwrap()
        })
    };
    (0..cases()).map(run).collect()
}

#[test]
fn a_changed_type_reads_what_json_would_give_it_or_names_what_does_not_fit() {
    let were_read = for_each_case(|store, seed, rng| {
        let old = random_struct(rng);
        let (value, mut new) = (random_value(rng, &old), old.clone());
        // A field that is added and one that is removed could together be a rename.
        let (last, count) =
            [(Change::AddField, 4), (Change::RemoveField, 4), (Change::Replace, 1)][rng.usize(..3)];
        for _ in 0..rng.usize(1..=count) {
            let kind = if count == 1 || rng.u8(..3) == 0 {
                last
            } else {
                rng.choice(Change::HARMLESS_TOGETHER).unwrap()
            };
            change(rng, &mut new, kind);
        }
        let (popped, from_json) = deploy(store, seed, &old, &value, &new);
        assert_eq!(
            popped.as_ref().ok(),
            from_json.as_ref(),
            "seed {seed}: {popped:?}\n{old:?}\n{value:?}\n{new:?}"
        );
        let names_its_place =
            |message: &String| ["in `", "field `", "variant `"].iter().any(|name| message.contains(name));
        assert!(popped.as_ref().err().is_none_or(names_its_place), "seed {seed}: {popped:?}");
        popped.is_ok()
    });
    let read = were_read.iter().filter(|was_read| **was_read).count() as u64;
    assert!(
        (cases() / 3..cases() * 9 / 10).contains(&read),
        "both outcomes must be common, and {read} were read"
    );
}

#[test]
fn a_renamed_field_never_takes_a_value_by_its_position() {
    let were_in_doubt = for_each_case(|store, seed, rng| {
        let old = random_struct(rng);
        let (value, mut new) = (random_value(rng, &old), old.clone());
        (0..rng.usize(1..4)).for_each(|_| change(rng, &mut new, Change::RenameField));
        let (popped, from_json) = deploy(store, seed, &old, &value, &new);
        let is_in_doubt = popped.as_ref().is_err_and(|message| message.contains("serde(alias"));
        assert!(is_in_doubt || popped.as_ref().ok() == from_json.as_ref(), "seed {seed}: {popped:?}");
        is_in_doubt
    });
    let in_doubt = were_in_doubt.iter().filter(|was| **was).count() as u64;
    assert!(in_doubt > cases() / 2, "most renames must be noticed, and {in_doubt} were");
}
