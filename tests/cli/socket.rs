use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;

use sledq::Store;
use sledq::internal::fuzz;

use crate::sandbox::Sandbox;

const GREETING: &[u8] = b"3";
const EXPORT: &[u8] = &[1];

fn frames(bodies: &[&[u8]]) -> Vec<u8> {
    bodies.iter().flat_map(|body| [&(body.len() as u32).to_le_bytes(), *body].concat()).collect()
}

fn read_frame(mut stream: &UnixStream) -> std::io::Result<Vec<u8>> {
    let mut length = [0; 4];
    stream.read_exact(&mut length)?;
    let mut body = vec![0; u32::from_le_bytes(length) as usize];
    stream.read_exact(&mut body).map(|()| body)
}

/// A client that has introduced itself properly, and can then say anything.
struct Session {
    _presence: File,
    _link: UnixStream,
}

impl Session {
    /// 0x100 and 1, in bincode.
    const ID_AND_LINK: [u8; 4] = [251, 0, 1, 1];

    fn start(sandbox: &Sandbox) -> Self {
        let presence = File::create(sandbox.path("s/session-0000000000000100")).unwrap();
        presence.lock().unwrap();
        // Two flags and seven empty lists follow, and an empty name.
        let link = connect(sandbox, &frames(&[GREETING, &[&[0], &Self::ID_AND_LINK[..], &[0; 10]].concat()]));
        (0..2).for_each(|_| drop(read_frame(&link).unwrap()));
        Self { _presence: presence, _link: link }
    }

    fn connect(&self, sandbox: &Sandbox, bytes: &[u8]) -> UnixStream {
        let mut stream = connect(sandbox, &frames(&[GREETING, &[&[1], &Self::ID_AND_LINK[..]].concat()]));
        read_frame(&stream).unwrap();
        stream.write_all(bytes).unwrap();
        stream
    }
}

/// A request in slot 0, with the default durability and no wait.
fn call(number: u32, name: &str, arguments: &[u8]) -> Vec<u8> {
    [&[0, 0, 252], &number.to_le_bytes()[..], &[1, 0, name.len() as u8], name.as_bytes(), arguments].concat()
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
        (frames(&[b"1"]), "protocol 3, not 1"),
        ([frames(&[GREETING]), u32::MAX.to_le_bytes().into()].concat(), "the limit is"),
        (frames(&[GREETING, &[9]]), "cannot read the request"),
    ] {
        let mut answer = Vec::new();
        connect(&sandbox, &bytes).read_to_end(&mut answer).unwrap();
        assert!(String::from_utf8_lossy(&answer).contains(reason), "{reason}");
    }
    sandbox.ok("push s q a");
}

#[test]
fn a_field_of_a_later_release_is_skipped_only_if_its_tag_allows_that() {
    let sandbox = Sandbox::new();
    let _store = sandbox.serve();
    sandbox.ok("push s the-queue a");
    let session = Session::start(&sandbox);
    let field = |tag: u16| [&tag.to_le_bytes()[..], &[1, 0, 9]].concat();
    for (request, answer) in [
        ([EXPORT, &field(0x8001)].concat(), "upgrade sledq"),
        ([EXPORT, &field(0xC001)].concat(), "the-queue"),
        (call(1, "ListQueues", &field(0x8001)), "upgrade sledq"),
        (call(2, "ListQueues", &field(0xC001)), "the-queue"),
        (call(3, "LaterCall", &[1, 2, 3]), "lacks the call \"LaterCall\"; upgrade sledq"),
    ] {
        let stream = session.connect(&sandbox, &frames(&[&request]));
        assert!(String::from_utf8_lossy(&read_frame(&stream).unwrap()).contains(answer), "{answer}");
    }
}

#[test]
fn stalled_clients_hold_up_neither_commands_nor_the_close() {
    let sandbox = Sandbox::new();
    let store = sandbox.serve();
    sandbox.pipe("x".repeat(4 << 20), "push s q").ok();
    let _silent = connect(&sandbox, b"");
    let session = Session::start(&sandbox);
    let _halfway = session.connect(&sandbox, &frames(&[EXPORT])[..3]);
    let mut deaf = session.connect(&sandbox, &frames(&[EXPORT]));
    deaf.read_exact(&mut [0; 100]).unwrap();
    sandbox.ok("push s q a");
    store.close().unwrap();
    assert_eq!(sandbox.count("ready"), 2);
}

#[test]
fn random_calls_leave_the_store_sound() {
    const ROUNDS: usize = 100;
    const LARGEST: &[u8] = &[253, 255, 255, 255, 255, 255, 255, 255, 255];
    let (sandbox, mut rng) = (Sandbox::new(), fastrand::Rng::with_seed(1));
    // The owner is a process that works in the sandbox, so no call can write to the test's own directory.
    let mut owner = sandbox.start("serve s");
    assert!(owner.next_message().contains("serving"));
    let session = Session::start(&sandbox);
    sandbox.ok("push s q a b c --batch b");
    let (mut stream, mut never_done) = (session.connect(&sandbox, b""), Vec::from(fuzz::CALLS));
    // The other calls soon remove the jobs and the batch that these two need.
    let names = ["WaitForJob", "WaitForBatch"].repeat(ROUNDS).into_iter().chain(fuzz::CALLS.repeat(ROUNDS));
    for (number, name) in (1..).zip(names) {
        // Mostly small numbers, which name things that exist, until they are the arguments of that call.
        let mut draw = || {
            let values = [&[0][..], &[0], &[0], &[0], &[1], &[1], &[1], &[2], &[3], &[4], &[6], LARGEST];
            // A call with many optional fields is seldom hit unless most bytes are 0 or 1.
            let choices = if rng.u8(0..16) == 0 { 5 } else { values.len() };
            let bytes = Vec::from_iter((0..64).flat_map(|_| values[rng.usize(..choices)]).copied());
            Some(bytes[..fuzz::call_len(name, &bytes)?].to_vec())
        };
        let arguments = (0..100_000).find_map(|_| draw()).unwrap_or_else(|| panic!("no bytes are a {name}"));
        stream.write_all(&frames(&[&call(number, name, &arguments)])).unwrap();
        match read_frame(&stream).as_deref() {
            Ok([0, ..]) => never_done.retain(|other| *other != name),
            Ok([1, ..]) => {}
            other => panic!("{name} with {arguments:?} got {other:?}"),
        }
    }
    assert_eq!(
        never_done,
        ["ReportProgress", "SaveStep", "Backup"],
        "only these need a claim or an absolute path"
    );
    sandbox.ok("verify s");
    sandbox.ok("push s other a");
    let made = std::fs::read_dir(sandbox.path("")).unwrap().map(|entry| entry.unwrap().file_name());
    assert_eq!(Vec::from_iter(made), ["s"], "a backup went to a relative path");
    assert!(owner.0.try_wait().unwrap().is_none());
}

#[test]
fn connections_are_bounded() {
    let sandbox = Sandbox::new();
    let _store = sandbox.serve();
    let crowd: Vec<_> = (0..512).map(|_| connect(&sandbox, b"")).collect();
    sandbox.run("stats s --lock-wait 0s").ends(5, "already serves 512");
    drop(crowd);
    sandbox.ok("stats s --lock-wait 1m");
}

#[test]
fn the_fuzz_entry_reads_what_the_owner_reads() {
    let bytes = frames(&[GREETING, EXPORT, &[2], &[255]]);
    assert_eq!(fuzz::requests(&bytes), 2);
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
