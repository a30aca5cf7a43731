//! What a store keeps on the heap. It is a program of its own, because it counts every allocation.
#![allow(unsafe_code, clippy::unwrap_used)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use sledq::{Durability, Store};

struct Counting(AtomicUsize);

// SAFETY: the system's allocator does all the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        self.0.fetch_add(layout.size(), Relaxed);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        self.0.fetch_sub(layout.size(), Relaxed);
        // SAFETY: as above.
        unsafe { System.dealloc(memory, layout) }
    }
}

#[global_allocator]
static HEAP: Counting = Counting(AtomicUsize::new(0));

#[test]
fn claims_keep_no_runs_alive_that_the_cache_has_let_go() -> sledq::Result<()> {
    const BUDGET_BYTES: usize = 16 << 20;
    let dir = tempfile::tempdir().unwrap();
    let open = || Store::options().durability(Durability::ProcessCrash).memory_bytes(BUDGET_BYTES).open(&dir);
    let queues_of = |store: &Store| -> sledq::Result<Vec<_>> {
        (0..100).map(|name| store.queue::<String>(&name.to_string())).collect()
    };
    let store = open()?;
    for queue in queues_of(&store)? {
        queue.push_batch([&"x".repeat(200); 140])?;
    }
    store.close()?;

    // The first runs of all queues together are larger than the cache, so each claim reads one.
    let (queues, before) = (queues_of(&open()?)?, HEAP.0.load(Relaxed));
    for queue in queues.iter().cycle().take(2000) {
        queue.try_claim()?.unwrap().ack()?;
        assert!(HEAP.0.load(Relaxed) < before + BUDGET_BYTES);
    }
    Ok(())
}
