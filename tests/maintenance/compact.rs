//! What compaction does to large stores is in the levelling and kill campaigns.

use sledq::Store;

#[test]
fn compacting_a_tiny_store_does_not_make_it_larger() {
    let dir = tempfile::tempdir().unwrap();
    let store = Store::open(dir.path()).unwrap();
    store.queue::<u8>("jobs").unwrap().push(&1).unwrap();
    let before = store.disk_bytes().unwrap();
    store.compact().unwrap();
    assert_eq!(store.disk_bytes().unwrap(), before);
}
