use std::io::Write;

use sledq::{EventKind, Store};

use crate::sandbox::{Sandbox, await_event};

fn utf16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(to_bytes).collect()
}

#[test]
fn files_give_the_same_jobs_however_they_were_saved() {
    let sandbox = Sandbox::new();
    for saved in [
        b"a b\n\xc3\xa9".to_vec(),
        "\u{feff}a b\r\n\r\n \r\né\r\n".into(),
        "a b\ré\r".into(),
        utf16("\u{feff}a b\r\né\r\n", u16::to_le_bytes),
        utf16("\u{feff}a b\né", u16::to_be_bytes),
    ] {
        std::fs::write(sandbox.path("in"), &saved).unwrap();
        sandbox.ok("push s q --from in");
        sandbox.pipe(&saved, "push s q").ok();
        assert_eq!(sandbox.ok("pop s q -n 9"), "a b\né\n".repeat(2));
    }
}

#[test]
fn nul_separated_names_keep_their_line_breaks() {
    let sandbox = Sandbox::new();
    sandbox.pipe("a\nb\0 \0", "push s q -0").ok();
    assert_eq!(sandbox.ok("pop s q -0 -n 9"), "a\nb\0 \0");
    sandbox.pipe("a\0b\0", "push s q").ends(1, "use -0");
}

#[test]
fn json_numbers_keep_their_digits() {
    let (sandbox, json) = (Sandbox::new(), "{\"n\": 123456789012345678901234567890.10}\n");
    sandbox.pipe(json, "push s q --json").ok();
    assert_eq!(sandbox.ok("pop s q"), json);
}

#[test]
fn a_bad_line_in_a_file_stores_nothing() {
    let sandbox = Sandbox::new();
    std::fs::write(sandbox.path("in"), "1\n".repeat(2000) + "\n{\n").unwrap();
    let ran = sandbox.run("push s q --json --from in");
    ran.ends(1, "line 2002: this is not JSON");
    ran.ends(1, "nothing was stored");
    assert!(!sandbox.path("s").exists());
}

#[test]
fn a_bad_line_in_a_pipe_says_what_was_stored() {
    let sandbox = Sandbox::new();
    let ran = sandbox.pipe(b"a\n\nb\n\xe9\nc\n", "push s q");
    ran.ends(1, "line 4: it is not UTF-8");
    ran.ends(1, "stored 2 jobs up to line 3, and nothing after it");
    assert_eq!(sandbox.ok("pop s q -n 9"), "a\nb\n");
}

#[test]
fn broken_utf16_is_refused() {
    let input = [utf16("\u{feff}a\n", u16::to_le_bytes), vec![0x00, 0xD8, b'b', 0]].concat();
    Sandbox::new().pipe(input, "push s q").ends(1, "line 2: cannot read it");
}

#[test]
fn an_endless_line_is_refused_at_the_owners_limit() {
    let sandbox = Sandbox::new();
    let _store =
        Store::options().control_socket(true).max_payload_bytes(1000).open(sandbox.path("s")).unwrap();
    sandbox.run("push s q --from /dev/zero").ends(1, "line 1: it is longer than the payload limit of 1000");
}

#[test]
fn a_slow_pipe_commits_each_line_as_it_comes() {
    let sandbox = Sandbox::new();
    let store = sandbox.serve();
    let (events, mut push) = (store.events(16), sandbox.start("push s q"));
    for piece in ["a\n", "b\nhalf a li"] {
        push.0.stdin.as_mut().unwrap().write_all(piece.as_bytes()).unwrap();
        await_event(&events, EventKind::Pushed);
    }
    push.finish().ends(0, "pushed 3 jobs");
}

#[test]
fn flags_order_delay_and_deduplicate_jobs() {
    let sandbox = Sandbox::new();
    for push in [
        "d --priority low",
        "c c --unique --hold forever",
        "b --score -1",
        "a --priority high",
        "x --delay 1h30m",
    ] {
        sandbox.ok(&format!("push s q {push}"));
    }
    sandbox.ok("push s q y --at 2200-01-01T01:00:00+01:00 --group g --attempts 2");
    assert_eq!(sandbox.ok("pop s q -n 9"), "a\nb\nc\nd\n");
    sandbox.run("push s q c --unique").ends(0, "pushed 0 jobs, and passed over 1 duplicate");
    let last = &sandbox.json("list s q")[1];
    assert_eq!((&last["due"], &last["group"]), (&"2200-01-01T00:00:00.000Z".into(), &"g".into()));
    assert_eq!(last["max_attempts"], 2);
}

#[test]
fn json_nests_no_deeper_than_a_program_can_read() {
    let (sandbox, nested) =
        (Sandbox::new(), |levels| format!(r#"{}"\"[["{}"#, "[".repeat(levels), "]".repeat(levels)));
    for line in ["push s q --json", "run s --json -- true"] {
        for levels in [128, 100_000] {
            sandbox.pipe(nested(levels), line).ends(1, "deeper than the limit of 127 levels");
        }
        sandbox.pipe(nested(127), line).ok();
    }
    let popped = sandbox.serve().queue::<serde_json::Value>("q").unwrap().try_pop().unwrap();
    assert_eq!(popped.unwrap().to_string(), nested(127));
}
