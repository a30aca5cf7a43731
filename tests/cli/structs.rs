//! The command shows and takes a program's structs as JSON.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::json;
use sledq::Store;
use uuid::Uuid;

use crate::sandbox::Sandbox;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Mail {
    to: String,
    id: Uuid,
    cents: u128,
    via: Via,
    sizes: BTreeMap<u8, (f32, char)>,
    note: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Via {
    Post,
    Relay { port: u16 },
}

const JSON: &str = r#"{"to":"a","id":"00000000-0000-0000-0000-00000000000a","cents":340282366920938463463374607431768211455,"via":{"Relay":{"port":25}},"sizes":{"1":[0.1,"x"]},"note":null}"#;

fn mail() -> Mail {
    serde_json::from_str(JSON).unwrap()
}

/// Runs `test` on a queue with one mail, once on a closed store and once through a program's socket.
fn with_a_mail(test: impl Fn(&Sandbox, &dyn Fn() -> Store)) {
    for is_live in [false, true] {
        let sandbox = Sandbox::new();
        let owner = is_live.then(|| sandbox.serve());
        let open = || owner.clone().unwrap_or_else(|| Store::open(sandbox.path("s")).unwrap());
        open().queue("q").unwrap().push(&mail()).unwrap();
        test(&sandbox, &open);
    }
}

fn drain(store: Store) -> Vec<Mail> {
    store.queue("q").unwrap().try_iter().map(Result::unwrap).collect()
}

#[test]
fn list_show_pop_and_work_give_json() {
    with_a_mail(|sandbox, open| {
        open().queue::<Mail>("q").unwrap().claim().unwrap().unwrap().ack_with(&Via::Post).unwrap();
        open().queue("q").unwrap().push_batch(&[mail(), mail(), mail()]).unwrap();
        assert!(sandbox.ok("list s q").contains(&JSON[..50]));
        assert!(sandbox.ok("show s q 1").contains(&format!("payload   {JSON}\nresult    Post\n")));
        let shown = &sandbox.json("show s q 1")[0];
        assert_eq!(
            (&shown["payload"]["json"]["via"], &shown["result"]["json"]),
            (&json!({ "Relay": { "port": 25 } }), &json!("Post"))
        );
        assert!(shown["payload"]["base64"].is_string());

        assert_eq!(sandbox.ok("pop s q"), format!("{JSON}\n"));
        assert_eq!(sandbox.json("pop s q")[0]["payload"], shown["payload"]);
        assert_eq!(sandbox.ok("work s q --until-finished -- cat"), format!("{JSON}\n"));
    });
}

#[test]
fn json_that_fits_is_stored_for_the_program() {
    with_a_mail(|sandbox, open| {
        // The queue has seen no note yet, so it cannot know how one is stored.
        let (without_note, with_note) =
            (JSON.replace(r#","note":null"#, ""), JSON.replace("null", r#""hi""#));
        sandbox.pipe(format!("{without_note}\n{with_note}"), "push s q --json").ok();
        sandbox.pipe(JSON, "push s q").ok();
        sandbox.ok(&format!("schedule add s q daily {JSON} --every 1d --json"));
        assert_eq!(drain(open()), [mail(), mail(), Mail { note: Some("hi".into()), ..mail() }, mail()]);
    });
}

#[test]
fn anything_else_is_refused() {
    with_a_mail(|sandbox, open| {
        sandbox.run("push s q hello").ends(1, "cannot take text");
        sandbox.run("schedule add s q daily hello --every 1d").ends(1, "cannot take text");
        for (from, to, reason) in [
            (r#""to":"a","#, "", "missing field `to`"),
            (r#""to""#, r#""too""#, "unknown field `too`"),
            ("25}", "65536}", "in `via.Relay.port`: invalid value"),
            ("Relay", "Pigeon", "unknown variant `Pigeon`"),
            ("0a\"", "0z\"", "in `id`: it is not a UUID"),
            (r#"[0.1,"x"]"#, "[0.1]", "it has 1 elements, not 2"),
        ] {
            sandbox.pipe(JSON.replace(from, to), "push s q --json").ends(1, reason);
        }
        assert_eq!(drain(open()), [mail()]);
    });
}

#[test]
fn an_import_names_a_queue_that_it_never_declared() {
    let job = r#"{"job":{"queue":"mail","id":1,"state":"ready","payload":{"json":1}}}"#;
    let lines = [r#"{"store":{"format":1,"next_id":2}}"#, job].join("\n");
    Sandbox::new().pipe(lines, "import s").ends(1, "line 2: queue \"mail\" is used before it is defined");
}
