use crate::sandbox::Sandbox;

fn filled() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.ok("push s q a b c --unique --attempts 1");
    sandbox.ok("cancel s q 2");
    sandbox.run("work s q --until-finished -- grep -q a").ends(3, "1 failed");
    sandbox.ok("push s q d --unique --delay 1d");
    sandbox.ok("schedule add s q daily e --every 1d");
    sandbox
}

#[test]
fn export_import_export_gives_the_same_text() {
    let sandbox = filled();
    let export = sandbox.ok("export s");
    let windows = format!("\u{feff}{}", export.replace('\n', "\r\n"));
    let saved: Vec<_> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    sandbox.pipe(saved, "import copy").ends(0, "imported 4 jobs");
    assert_eq!(sandbox.ok("export copy"), export);
}

#[test]
fn a_failed_import_leaves_nothing_and_a_live_store_takes_a_whole_one() {
    let (export, sandbox) = (filled().ok("export s"), Sandbox::new());
    let store = sandbox.serve();
    let cut_short = export.replace("{\"end\":{}}\n", "");
    sandbox.pipe(&cut_short, "import s").ends(1, "cut short");
    sandbox.pipe(cut_short + &"nonsense\n".repeat(200_000), "import s").ends(1, "nothing was imported");
    assert!(store.queue_names().unwrap().is_empty());
    sandbox.pipe(&export, "import s").ok();
    assert_eq!(sandbox.ok("export s"), export);
}

#[test]
fn a_live_store_can_be_compacted_verified_and_backed_up() {
    let sandbox = filled();
    let _store = sandbox.serve();
    assert!(sandbox.json("compact s")[0]["bytes_after"].is_u64());
    assert_eq!(sandbox.json("verify s")[0]["jobs"], 4);
    sandbox.ok("backup s copy");
    assert_eq!(sandbox.ok("export copy"), sandbox.ok("export s"));
}

#[test]
fn damage_is_found_and_repaired() {
    let sandbox = filled();
    std::fs::write(sandbox.path("s/sledq.manifest"), "scribbled over").unwrap();
    sandbox.run("verify s").ends(6, "is damaged");
    sandbox.run("repair s new").ends(6, "may come back");
    assert_eq!(sandbox.json("verify new")[0]["jobs"], 4);
}

#[test]
fn a_repair_that_drops_records_fails_and_names_their_queue() {
    let sandbox = Sandbox::new();
    sandbox.pipe("x".repeat(4 << 20), "push s videos").ok();
    sandbox.ok("push s mail a");
    sandbox.run("repair s sound").ends(0, "copied 2 jobs");
    for path in std::fs::read_dir(sandbox.path("s")).unwrap().map(|entry| entry.unwrap().path()) {
        let mut bytes = std::fs::read(&path).unwrap_or_default();
        if let Some(payload) = memchr::memmem::find(&bytes, &[b'x'; 100]) {
            bytes[payload + 50] = b'y';
            std::fs::write(path, bytes).unwrap();
        }
    }
    sandbox.run("repair s new").ends(6, "of queue \"videos\" is damaged");
    assert_eq!(sandbox.ok("pop new mail"), "a\n");
}
