//! What a store keeps on the heap. It is a program of its own, because it counts every allocation.
#![allow(unsafe_code, clippy::unwrap_used)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use sledq::{Durability, Store};

const BUDGET_BYTES: usize = 16 << 20;

struct Counting {
    bytes: AtomicUsize,
    peak: AtomicUsize,
}

// SAFETY: the system's allocator does all the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        self.peak.fetch_max(self.bytes.fetch_add(layout.size(), Relaxed) + layout.size(), Relaxed);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        self.bytes.fetch_sub(layout.size(), Relaxed);
        // SAFETY: as above.
        unsafe { System.dealloc(memory, layout) }
    }
}

#[global_allocator]
static HEAP: Counting = Counting { bytes: AtomicUsize::new(0), peak: AtomicUsize::new(0) };
/// Each test would count the others' allocations too.
static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());

fn open(dir: impl AsRef<Path>) -> sledq::Result<Store> {
    Store::options().durability(Durability::ProcessCrash).memory_bytes(BUDGET_BYTES).open(dir)
}

#[test]
fn claims_keep_no_runs_alive_that_the_cache_has_let_go() -> sledq::Result<()> {
    let (_turn, dir) = (ONE_AT_A_TIME.lock(), tempfile::tempdir().unwrap());
    let queues_of = |store: &Store| -> sledq::Result<Vec<_>> {
        (0..100).map(|name| store.queue::<String>(&name.to_string())).collect()
    };
    let store = open(&dir)?;
    for queue in queues_of(&store)? {
        queue.push_batch([&"x".repeat(200); 140])?;
    }
    store.close()?;

    // The first runs of all queues together are larger than the cache, so each claim reads one.
    let (queues, before) = (queues_of(&open(&dir)?)?, HEAP.bytes.load(Relaxed));
    for queue in queues.iter().cycle().take(2000) {
        queue.try_claim()?.unwrap().ack()?;
        assert!(HEAP.bytes.load(Relaxed) < before + BUDGET_BYTES);
    }
    Ok(())
}

#[test]
fn a_close_releases_more_claims_than_fit_in_memory() -> sledq::Result<()> {
    const JOBS: usize = 3000;
    let (_turn, dir) = (ONE_AT_A_TIME.lock(), tempfile::tempdir().unwrap());
    let (store, payload) = (open(&dir)?, "x".repeat(20_000));
    let queue = store.queue::<String>("pages")?;
    (0..JOBS).try_for_each(|_| queue.push(&payload).map(drop))?;
    let _claims = queue.claims().take(JOBS).collect::<sledq::Result<Vec<_>>>()?;
    let late = std::thread::spawn({
        let queue = queue.clone();
        move || queue.claim().map(drop)
    });

    let before = HEAP.bytes.load(Relaxed);
    HEAP.peak.store(before, Relaxed);
    store.close()?;
    assert!(HEAP.peak.load(Relaxed) < before + BUDGET_BYTES);
    // The close lets go of the mutex on the way. If others could claim meanwhile, it might never end.
    assert!(matches!(late.join().unwrap(), Err(sledq::Error::StoreClosed)));
    assert_eq!(open(&dir)?.queue::<String>("pages")?.counts().ready, JOBS as u64);
    Ok(())
}
