//! The program that reads a job is not the one that wrote it.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::net::IpAddr;
use std::time::{Duration, SystemTime};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sledq::{Error, QueueOptions, Schedule, State, Store};
use url::Url;
use uuid::Uuid;

use crate::support::*;

/// Defines types that can be payloads.
macro_rules! payloads {
    ($($item:item)*) => { $(#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)] $item)* };
}

/// What the next deploy pops. If that fails, the job must be kept with its bytes.
#[track_caller]
fn after_deploy<New: Serialize + DeserializeOwned>(
    old: impl Debug + PartialEq + Serialize + DeserializeOwned,
) -> Result<New, String> {
    fn same_type<T: DeserializeOwned>(_: &T, job: &sledq::Job) -> T {
        job.payload().unwrap()
    }
    let mut store = Fixture::local();
    let id = store.queue_with("q", QueueOptions::new().max_attempts(1)).unwrap().push(&old).unwrap();
    store.reopen();
    store.queue("q").unwrap().try_pop().map(Option::unwrap).map_err(|error| {
        let job = store.stored(id);
        assert!(
            matches!(error, Error::Decode { .. })
                && job.state() == State::Failed
                && same_type(&old, &job) == old
        );
        error.to_string()
    })
}

payloads! {
    struct Transfer { from: u32, to: u32, cents: u32 }
    struct Reordered { cents: u32, from: u32, to: u32 }
    struct Extended { from: u64, #[serde(default)] urgent: bool, to: u32, cents: Option<u32>, note: Option<String> }
}

const TRANSFER: Transfer = Transfer { from: 7, to: 9, cents: 500 };
const REORDERED: Reordered = Reordered { cents: 500, from: 7, to: 9 };
const EXTENDED: Extended = Extended { from: 7, urgent: false, to: 9, cents: Some(500), note: None };

#[test]
fn fields_are_found_by_name_in_both_directions() {
    assert_eq!(after_deploy(TRANSFER), Ok(REORDERED));
    assert_eq!(after_deploy(TRANSFER), Ok(EXTENDED));
    assert_eq!(after_deploy(Extended { urgent: true, note: Some("x".into()), ..EXTENDED }), Ok(TRANSFER));
}

#[track_caller]
fn assert_ambiguous<T: Debug>(read: Result<T, String>, old: &str, new: &str) {
    let message = read.unwrap_err();
    let advice = [format!("`#[serde(alias = \"{old}\")]` on `{new}`"), format!("keep `{old}` in the type")];
    assert!(advice.iter().all(|advice| message.contains(advice)), "{message}");
}

#[test]
fn a_field_that_may_be_renamed_or_replaced_fails_until_the_type_says_which() {
    payloads! {
        struct Before { path: String, dry_run: bool }
        struct After { path: String, #[serde(default)] force: bool }
        struct Moved { #[serde(default)] force: bool, #[serde(default)] tries: u8, path: String }
        struct Required { path: String, force: bool }
        struct Renamed { path: String, #[serde(alias = "dry_run")] force: bool }
        struct Replaced { path: String, #[serde(default)] force: bool, #[serde(default, skip_serializing)] dry_run: bool }
    }
    let path = || "/srv".to_owned();
    let old = || Before { path: path(), dry_run: true };
    assert_ambiguous(after_deploy::<After>(old()), "dry_run", "force");
    assert_ambiguous(after_deploy::<Moved>(old()), "dry_run", "force");
    assert_ambiguous(after_deploy::<Required>(old()), "dry_run", "force");
    assert_ambiguous(after_deploy::<Vec<Option<After>>>(vec![None, Some(old())]), "dry_run", "force");
    assert_eq!(after_deploy(old()), Ok(Renamed { path: path(), force: true }));
    assert_eq!(after_deploy(old()), Ok(Replaced { path: path(), force: false, dry_run: true }));
    let new = Replaced { path: path(), force: true, dry_run: false };
    assert_eq!(after_deploy(new.clone()), Ok(new));
}

#[test]
fn a_field_is_in_doubt_only_beside_a_missing_one_of_its_type() {
    payloads! {
        struct Old<T> { id: u32, old: T }
        struct New<T: Default> { id: u32, #[serde(default)] new: T }
        struct Aliased { #[serde(alias = "number")] id: u32 }
        #[derive(Default)] struct Point { x: u8 }
        #[derive(Default)] struct Size { width: u8 }
    }
    fn read<T: Default + Serialize + DeserializeOwned>(
        old: impl Debug + PartialEq + Serialize + DeserializeOwned,
    ) -> Result<T, String> {
        after_deploy::<New<T>>(Old { id: 1, old }).map(|read| read.new)
    }
    assert_eq!(read(7_u32), Ok(String::new()));
    assert_eq!(read(Some(7_u32)), Ok(None::<String>));
    assert_eq!(read(None::<u32>), Ok(None::<String>));
    assert_eq!(read(vec![7_u32]), Ok(Vec::<bool>::new()));
    assert_eq!(read(Point { x: 7 }), Ok(Size { width: 0 }));
    assert_eq!(after_deploy(Old { id: 1, old: 7_u32 }), Ok(Aliased { id: 1 }));
    assert_ambiguous(read::<Option<u32>>(Some(7_u32)), "old", "new");
    assert_ambiguous(read::<Option<u32>>(7_u32), "old", "new");
    assert_ambiguous(read::<u64>(Some(7_u32)), "old", "new");
    assert_ambiguous(read::<f64>(7_u8), "old", "new");
    assert_ambiguous(read::<Vec<Point>>(vec![Point { x: 7 }]), "old", "new");
    assert_ambiguous(read::<Uuid>(Uuid::max()), "old", "new");
    assert_ambiguous(read::<Duration>(MINUTE), "old", "new");
}

#[test]
fn no_field_is_read_by_its_position() {
    payloads! {
        struct Retyped { payer: i32, to: u32, cents: u32 }
        // serde lists the alias among the names, which are then as many as the stored ones.
        struct Aliased { #[serde(alias = "from")] payer: u32, cents: u32 }
    }
    assert!(after_deploy::<(u32, u32, u32)>(TRANSFER).unwrap_err().contains("invalid type"));
    assert_ambiguous(after_deploy::<Retyped>(TRANSFER), "from", "payer");
    assert_eq!(after_deploy(TRANSFER), Ok(Aliased { payer: 7, cents: 500 }));
}

#[test]
fn a_field_that_is_only_written_gives_its_value_to_none_that_is_only_read() -> Outcome {
    payloads! {
        struct Halves { #[serde(skip_deserializing)] dry_run: bool, #[serde(default, skip_serializing)] force: bool }
    }
    let store = Fixture::new();
    let pushed = store.queue("q")?.push(&Halves { dry_run: true, force: false });
    assert_fails!(pushed, Error::Encode { reason, .. } if reason.contains("`dry_run`") && reason.contains("`force`"));
    Ok(())
}

#[test]
fn a_type_that_writes_several_forms_is_not_read_by_position() {
    /// Its `Serialize` writes numbers of two widths, so no one shape describes it.
    #[derive(Clone, Debug, PartialEq)]
    struct Amount(u8);

    impl Serialize for Amount {
        fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
            if self.0 < 100 { out.serialize_u8(self.0) } else { out.serialize_u16(self.0.into()) }
        }
    }
    impl<'de> Deserialize<'de> for Amount {
        fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
            u8::deserialize(input).map(Self)
        }
    }
    payloads! {
        struct Before { low: Amount, high: Amount }
        struct After { high: Amount, low: Amount }
    }
    let (low, high) = (|| Amount(1), || Amount(200));
    assert_eq!(after_deploy(Before { low: low(), high: high() }), Ok(After { high: high(), low: low() }));
}

#[test]
fn a_variant_is_found_by_name_and_never_guessed() {
    payloads! {
        enum Before { Charge(u32), Refund { cents: u32 }, Ping }
        enum After { Void, #[serde(alias = "Refund")] Credit { cents: u64 }, Charge(u32) }
    }
    assert_eq!(after_deploy(Before::Charge(5)), Ok(After::Charge(5)));
    assert_eq!(after_deploy(Before::Refund { cents: 5 }), Ok(After::Credit { cents: 5 }));
    assert!(after_deploy::<After>(Before::Ping).unwrap_err().contains("unknown variant `Ping`"));
}

#[test]
fn a_value_that_no_longer_fits_names_its_place() {
    payloads! {
        struct Order<T> { lines: Vec<Line<T>> }
        struct Line<T> { quantity: T }
    }
    let order = |quantity: i32| Order { lines: vec![Line { quantity }] };
    assert_eq!(after_deploy(order(255)), Ok(Order { lines: vec![Line { quantity: 255_u8 }] }));
    assert!(
        after_deploy::<Order<u8>>(order(256)).unwrap_err().contains("in `lines.quantity`: invalid value")
    );
    assert!(after_deploy::<f32>(1e300).is_err());
    assert_eq!(after_deploy(0.1_f32), Ok(0.1_f64));
}

#[test]
fn recursive_types_and_types_that_validate_change_too() {
    payloads! {
        struct Page { id: Uuid, url: Url, at: SystemTime, wait: Duration, host: IpAddr, links: Vec<Page> }
        struct Seen { links: Vec<Seen>, host: IpAddr, wait: Duration, at: SystemTime, url: Url, id: Uuid }
    }
    let (id, url) = (Uuid::from_u128(0xABC << 100 | 1), Url::parse("https://example.com/a").unwrap());
    let (at, wait, host) = (start(), MINUTE, IpAddr::from([10, 0, 0, 1]));
    let page = |links| Page { id, url: url.clone(), at, wait, host, links };
    let seen = |links| Seen { id, url: url.clone(), at, wait, host, links };
    let pages = page(vec![page(vec![]), page(vec![page(vec![])])]);
    assert_eq!(after_deploy(pages.clone()), Ok(seen(vec![seen(vec![]), seen(vec![seen(vec![])])])));
    let json: Value = after_deploy(pages).unwrap();
    assert_eq!((&json["links"][1]["id"], &json["url"]), (&json!(id), &json!(url)));
}

#[test]
fn a_payload_reads_as_the_json_that_its_type_would_write() {
    payloads! {
        enum Step { Wait, Go(i8), Pair(char, f32), Named { big: u128 } }
        struct Meters(f64);
    }
    let steps = vec![Step::Wait, Step::Go(-1), Step::Pair('é', 0.1), Step::Named { big: 7 }];
    let value = (steps, BTreeMap::from([(-3, Some(Meters(1.5))), (4, None)]), (), c"a".to_owned());
    assert_eq!(
        after_deploy::<Value>(value.clone()),
        Ok(serde_json::from_str(&serde_json::to_string(&value).unwrap()).unwrap())
    );
}

#[test]
fn a_type_whose_halves_disagree_on_names_still_reads_itself() {
    payloads! { enum Mood { #[serde(rename(serialize = "up", deserialize = "UP"))] Up } }
    payloads! { #[serde(rename_all(serialize = "camelCase"))] struct User { full_name: Option<String> } }
    assert_eq!(after_deploy(Mood::Up), Ok(Mood::Up));
    let user = User { full_name: Some("Bo".into()) };
    assert_eq!(after_deploy(user.clone()), Ok(user));
}

#[test]
fn a_job_without_a_shape_is_read_by_position() -> Outcome {
    let store = Fixture::new();
    import_shapeless(&store, "q", "Bwn79AE=")?;
    store.queue("q")?.push(&REORDERED)?;
    assert_eq!(drain(&store.queue::<Transfer>("q")?), [TRANSFER, TRANSFER]);
    Ok(())
}

#[test]
fn results_change_too_and_any_json_reads_back() -> Outcome {
    let mut store = Fixture::new();
    let (queue, values) =
        (store.numbers(), [json!(1), json!({ "rows": 1 }), json!([null, "a", { "b": [0.5] }])]);
    let ids = queue.push_batch(&[0; 4])?;
    values.iter().try_for_each(|value| claim_now(&queue).ack_with(value))?;
    claim_now(&queue).ack_with(&TRANSFER)?;
    store.reopen();
    for (id, value) in ids.iter().zip(values) {
        assert_eq!(store.stored(*id).result()?, Some(value));
    }
    assert_eq!(store.stored(ids[3]).result()?, Some(REORDERED));
    Ok(())
}

#[test]
fn schedules_and_channels_change_too() -> Outcome {
    let mut store = Fixture::new();
    let (sender, _receiver) = store.channel("q")?;
    sender.send(TRANSFER)?;
    store.queue("q")?.schedule("hourly", Schedule::every(HOUR)?, &TRANSFER)?;
    store.reopen();
    store.clock.advance(HOUR);
    let (_, receiver) = store.channel::<Reordered>("q")?;
    assert_eq!(Vec::from_iter(receiver), [REORDERED, REORDERED]);
    Ok(())
}

#[test]
fn old_and_new_jobs_mix_in_every_copy_of_a_store() -> Outcome {
    let (store, dir) = (Fixture::new(), tempfile::tempdir()?);
    let jobs = 3 * many(400) as usize;
    for _ in 0..jobs / 3 {
        store
            .queue("q")?
            .push(&TRANSFER)
            .and(store.queue("q")?.push(&EXTENDED))
            .and(store.queue("q")?.push(&REORDERED))?;
    }
    let (mut export, imported) = (Vec::new(), Store::temporary()?);
    store.export(&mut export)?;
    imported.import(&export[..])?;
    let mut copies = vec![imported];
    // A server has no files to copy.
    if Backend::chosen() != Backend::Postgres {
        store.backup(dir.path().join("backup"))?;
        store.compact().and_then(|()| store.close())?;
        assert!(sledq::repair(store.path(), dir.path().join("repaired"))?.problems.is_empty());
        copies.extend([Store::open(dir.path().join("backup"))?, Store::open(dir.path().join("repaired"))?]);
    }

    for copy in copies {
        assert_eq!(copy.verify()?.jobs, jobs as u64);
        assert_eq!(
            listed(&copy.queue::<Transfer>("q")?, State::Ready),
            Vec::from_iter((0..jobs).map(|_| TRANSFER))
        );
        assert_eq!(drain(&copy.queue::<Extended>("q")?), Vec::from_iter((0..jobs).map(|_| EXTENDED)));
    }
    Ok(())
}

#[test]
fn an_import_that_lacks_a_shape_is_refused() -> Outcome {
    let store = Fixture::new();
    store.queue("q")?.push(&TRANSFER)?;
    let export = export_of(&store);
    let without = Vec::from_iter(export.lines().filter(|line| !line.starts_with(r#"{"shape""#))).join("\n");
    let broken = export.replace(r#""node":2"#, r#""node":9"#);
    for (text, reason) in [(without, "shape 1 of queue \"q\""), (broken, "do not fit together")] {
        assert_fails!(Store::temporary()?.import(text.as_bytes()), error @ Error::Invalid { .. } if error.to_string().contains(reason));
    }
    Ok(())
}

#[test]
fn threads_and_runs_that_see_other_variants_share_one_shape() -> Outcome {
    payloads! { enum Tree { Leaf(u8), Maybe(Option<Box<Tree>>), Fork(Vec<Tree>), Named { name: String } } }
    let (leaf, named) = (|| Tree::Leaf(1), || Tree::Named { name: "x".into() });
    let trees = [
        Tree::Fork(vec![]),
        Tree::Maybe(None),
        leaf(),
        Tree::Maybe(Some(named().into())),
        Tree::Fork(vec![Tree::Fork(vec![leaf()])]),
        named(),
    ];
    let mut store = Fixture::new();
    for tree in trees.clone() {
        let queue = store.queue("q")?;
        spawn(move || queue.push(&tree)).join()?;
        store.reopen();
    }
    assert_eq!(export_of(&store).matches(r#"{"shape":{"#).count(), 1);
    assert_eq!(drain(&store.queue::<Tree>("q")?), trees);
    Ok(())
}

#[test]
fn a_queue_takes_a_bounded_number_of_shapes_until_it_is_migrated() -> Outcome {
    /// Each number is a version of the type, with a field of its own name.
    #[derive(Deserialize)]
    #[serde(from = "BTreeMap<String, u32>")]
    struct Version {
        number: u32,
    }

    impl From<BTreeMap<String, u32>> for Version {
        fn from(fields: BTreeMap<String, u32>) -> Self {
            Self { number: fields.into_values().sum() }
        }
    }

    impl Serialize for Version {
        fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
            use serde::ser::SerializeStruct;
            let mut fields = out.serialize_struct("Version", 1)?;
            fields.serialize_field(format!("v{}", self.number).leak(), &self.number)?;
            fields.end()
        }
    }
    let store = Fixture::local();
    let push = |number| {
        let queue = store.queue::<Version>("q").unwrap();
        spawn(move || queue.push(&Version { number })).join()
    };
    (0..1024).try_for_each(|number| push(number).map(drop))?;
    assert_fails!(push(1024), error @ Error::Invalid { .. } if error.to_string().contains("Store::migrate"));
    store.migrate("q", Default::default(), |_: Value| 0_u8)?;
    push(1024)?;
    Ok(())
}
