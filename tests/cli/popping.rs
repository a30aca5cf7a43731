use sledq::Store;

use crate::sandbox::Sandbox;

#[test]
fn an_empty_queue_has_its_own_exit_code() {
    let sandbox = Sandbox::new();
    sandbox.pipe("", "push s q").ok();
    assert_eq!(sandbox.run("pop s q").code, Some(4));
    assert_eq!(sandbox.run("pop s q --wait 1ms").code, Some(4));
}

#[test]
fn a_closed_pipe_loses_no_job() {
    let sandbox = Sandbox::new();
    sandbox.ok("push s q a b");
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = sandbox.command("pop s q -n 2").stdout(writer).output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    assert_eq!(sandbox.ok("pop s q -n 2"), "a\nb\n");
}

#[test]
fn a_waiting_pop_lets_a_push_in() {
    let sandbox = Sandbox::new();
    sandbox.ok("push s q a");
    let mut pop = sandbox.start("pop s q -n 2 --wait 1h");
    assert_eq!(pop.next_line(), "a\n");
    sandbox.ok("push s q b");
    assert_eq!(pop.finish().ok(), "b\n");
}

#[test]
fn text_passes_between_programs_and_the_command() {
    let sandbox = Sandbox::new();
    Store::open(sandbox.path("s")).unwrap().queue("theirs").unwrap().push(&"a".to_owned()).unwrap();
    assert_eq!(sandbox.ok("pop s theirs"), "a\n");
    sandbox.run("push s theirs 1 --json").ends(1, "cannot take JSON");
    for name in ["theirs", "ours"] {
        sandbox.ok(&format!("push s {name} b"));
        let queue = Store::open(sandbox.path("s")).unwrap().queue::<String>(name).unwrap();
        assert_eq!(queue.try_pop().unwrap().unwrap(), "b");
    }
}

#[test]
fn a_payload_that_is_not_text_is_never_lost() {
    let sandbox = Sandbox::new();
    // Without a shape, as the first release stored `(7_u8, 255_u8)`.
    let job = r#"{"job":{"queue":"q","id":1,"state":"ready","payload":{"base64":"B/8="}}}"#;
    sandbox
        .pipe(
            [
                r#"{"store":{"format":1,"next_id":2}}"#,
                r#"{"queue":{"settings":{"name":"q"}}}"#,
                job,
                r#"{"end":{}}"#,
            ]
            .join("\r"),
            "import s",
        )
        .ok();
    sandbox.run("pop s q").ends(1, "is not text");
    sandbox.run("work s q -- true").ends(1, "is not text");
    assert!(sandbox.ok("list s q").contains("base64:B/8="));
    assert_eq!(sandbox.json("list s q")[0]["attempts"], 0);
    assert_eq!(sandbox.json("pop s q")[0]["payload"]["base64"], "B/8=");
}
