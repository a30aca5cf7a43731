use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;

use sledq::Store;

use crate::sandbox::Sandbox;

fn frame(body: &str) -> Vec<u8> {
    [&(body.len() as u32).to_le_bytes(), body.as_bytes()].concat()
}

fn connect(sandbox: &Sandbox, bytes: &[u8]) -> UnixStream {
    let mut stream = UnixStream::connect(sandbox.path("s/sledq.sock")).unwrap();
    stream.write_all(bytes).unwrap();
    stream
}

#[test]
fn it_is_private_works_under_a_long_path_and_goes_with_the_last_handle() {
    let (sandbox, deep) = (Sandbox::new(), format!("{0}/{0}", "d".repeat(200)));
    let store = Store::options().control_socket(true).open(sandbox.path(&deep)).unwrap();
    let socket = store.path().join("sledq.sock");
    assert_eq!(socket.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    sandbox.ok(&format!("push {deep} q a"));
    assert_eq!(store.queue::<String>("q").unwrap().len(), 1);
    drop(store);
    assert!(!socket.exists());
    assert_eq!(sandbox.ok(&format!("pop {deep} q --lock-wait 0s")), "a\n");
}

#[test]
fn a_malformed_client_is_told_so_and_hung_up_on() {
    let sandbox = Sandbox::new();
    let _store = sandbox.serve();
    for (bytes, reason) in [
        (frame("2"), "protocol 1, not 2"),
        ([frame("1"), u32::MAX.to_le_bytes().into()].concat(), "the limit is"),
        ([frame("1"), frame("{\"call\":7}")].concat(), "cannot read the request"),
    ] {
        let mut answer = Vec::new();
        connect(&sandbox, &bytes).read_to_end(&mut answer).unwrap();
        assert!(String::from_utf8_lossy(&answer).contains(reason), "{reason}");
    }
    sandbox.ok("push s q a");
}

#[test]
fn stalled_clients_hold_up_neither_commands_nor_the_close() {
    let sandbox = Sandbox::new();
    let store = sandbox.serve();
    sandbox.pipe("x".repeat(4 << 20), "push s q").ok();
    let _silent = connect(&sandbox, b"");
    let _halfway = connect(&sandbox, &[&frame("1"), &frame("\"export\"")[..6]].concat());
    let mut deaf = connect(&sandbox, &[frame("1"), frame("\"export\"")].concat());
    deaf.read_exact(&mut [0; 100]).unwrap();
    sandbox.ok("push s q a");
    store.close().unwrap();
    assert_eq!(sandbox.count("ready"), 2);
}

#[test]
fn connections_are_bounded() {
    let sandbox = Sandbox::new();
    let _store = sandbox.serve();
    let crowd: Vec<_> = (0..128).map(|_| connect(&sandbox, b"")).collect();
    sandbox.run("stats s --lock-wait 0s").ends(5, "already serves 128");
    drop(crowd);
    sandbox.ok("stats s --lock-wait 1m");
}

#[test]
fn the_fuzz_entry_reads_what_the_owner_reads() {
    let bytes = [frame("1"), frame("\"export\""), frame("{\"call\":{\"verify\":{}}}"), frame("{")].concat();
    assert_eq!(sledq::internal::fuzz_requests(&bytes), 2);
}

#[test]
fn a_queue_drains_where_no_socket_can_be_made() {
    let sandbox = Sandbox::new();
    sandbox.ok("push s q a");
    std::fs::create_dir(sandbox.path("s/sledq.sock")).unwrap();
    assert!(Store::options().control_socket(true).open(sandbox.path("s")).is_err());
    sandbox.run("work s q --until-finished -- true").ends(0, "without a control socket");
    assert_eq!(sandbox.count("completed"), 1);
}
