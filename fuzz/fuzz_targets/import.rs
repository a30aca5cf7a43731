//! Whatever an import accepts must verify, export as something that imports, and be claimable.

#![no_main]

use sledq::{Error, ManualClock, Store};

fn export(store: &Store) -> Vec<u8> {
    let mut text = Vec::new();
    store.export(&mut text).unwrap();
    text
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let dir = tempfile::tempdir().unwrap();
    let options = Store::options().clock(ManualClock::new(std::time::UNIX_EPOCH));
    let store = options.open(dir.path().join("first")).unwrap();
    match store.import(bytes) {
        Ok(_) => drop(store.verify().unwrap()),
        Err(Error::Invalid { .. }) => return assert!(store.queue_names().unwrap().is_empty()),
        Err(other) => panic!("{other}"),
    }
    let second = options.open(dir.path().join("second")).unwrap();
    second.import(&export(&store)[..]).unwrap();
    for name in store.queue_names().unwrap() {
        let queue = store.queue::<String>(&name).unwrap();
        for _ in 0..8 {
            match queue.try_claim() {
                Ok(claim) => drop(claim),
                Err(error) => assert!(matches!(error, Error::Decode { .. }), "{error}"),
            }
        }
    }
    store.verify().unwrap();
});
