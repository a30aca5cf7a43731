//! Telling the consumers of a channel apart, and noticing that one has panicked or ended.
//!
//! A consumer holds only its message and perhaps an `Arc` of the receiver, so no destructor of ours runs as it
//! unwinds. A panic hook sees that instead.

use std::cell::OnceCell;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

/// A thread or task that receives, by an address that is its own for as long as it lives.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct ConsumerId(pub usize);

/// What must hear that a thread has ended.
pub(super) trait ThreadEnd: Send + Sync {
    fn thread_ended(self: Arc<Self>, thread: ConsumerId);
}

#[derive(Default)]
pub(super) struct ConsumerThread {
    panics: AtomicU64,
    /// Whether a send of its own has met a disconnect since it last received.
    pub has_failed_to_send: AtomicBool,
    listeners: Mutex<Vec<Weak<dyn ThreadEnd>>>,
}

thread_local!(static CURRENT: OnceCell<Arc<ConsumerThread>> = const { OnceCell::new() });

static IS_HOOKED: AtomicBool = AtomicBool::new(false);
/// How often the program has replaced our hook, without calling it from its own.
static HOOKS_LOST: AtomicU64 = AtomicU64::new(0);
static PANICS: AtomicU64 = AtomicU64::new(0);

/// Like [`ConsumerThread::panics`] for all threads, since a task may run on any of them.
pub(super) fn panics_anywhere() -> u64 {
    if !IS_HOOKED.load(Relaxed) {
        count_panics();
    }
    PANICS.load(SeqCst) + HOOKS_LOST.load(SeqCst)
}

/// For a send that has given its message back for good.
#[cold]
pub(super) fn note_failed_send() {
    let _ = CURRENT
        .try_with(|current| current.get().map(|thread| thread.has_failed_to_send.store(true, Relaxed)));
}

impl ConsumerThread {
    #[inline]
    pub fn current() -> Arc<Self> {
        if !IS_HOOKED.load(Relaxed) {
            count_panics();
        }
        // One that receives in the destructor of a thread-local is a consumer of its own.
        CURRENT.try_with(|current| current.get_or_init(Self::start).clone()).unwrap_or_default()
    }

    fn start() -> Arc<Self> {
        let thread = Arc::<Self>::default();
        #[cfg(unix)]
        notice_end(&thread);
        thread
    }

    #[inline]
    pub fn id(&self) -> ConsumerId {
        ConsumerId(std::ptr::from_ref(self).addr())
    }

    /// It rises when the thread panics, and when it could have done so unseen.
    #[inline]
    pub fn panics(&self) -> u64 {
        self.panics.load(SeqCst) + HOOKS_LOST.load(SeqCst)
    }

    pub fn tell_of_end(&self, listener: Weak<dyn ThreadEnd>) {
        let mut listeners = self.listeners.lock();
        listeners.retain(|other| other.strong_count() > 0);
        listeners.push(listener);
    }
}

/// Puts a hook in front of the program's, which it goes on to call.
#[cold]
fn count_panics() {
    struct Hooked;
    impl Drop for Hooked {
        fn drop(&mut self) {
            HOOKS_LOST.fetch_add(1, SeqCst);
            IS_HOOKED.store(false, SeqCst);
        }
    }
    // Other threads wait here, so that none has a message before the hook is there.
    static INSTALLING: Mutex<()> = Mutex::new(());
    let _installing = INSTALLING.lock();
    if IS_HOOKED.load(SeqCst) || std::thread::panicking() {
        return;
    }
    let (hooked, next) = (Hooked, std::panic::take_hook());
    std::panic::set_hook(Box::new(move |panic| {
        let _ = &hooked;
        PANICS.fetch_add(1, SeqCst);
        let _ = CURRENT.try_with(|current| current.get().map(|thread| thread.panics.fetch_add(1, SeqCst)));
        next(panic);
    }));
    IS_HOOKED.store(true, SeqCst);
}

/// A thread-local's destructor would also run in `process::exit`, in the middle of the work on a message. That of a
/// POSIX key runs only when its thread ends. Without one, the message is confirmed when its receiver is dropped.
#[cfg(unix)]
#[allow(unsafe_code)]
fn notice_end(thread: &Arc<ConsumerThread>) {
    extern "C" fn at_end(thread: *mut libc::c_void) {
        // SAFETY: the key's values all come from `Arc::into_raw` below, and each is handed over once.
        let thread = unsafe { Arc::from_raw(thread.cast::<ConsumerThread>()) };
        let listeners = std::mem::take(&mut *thread.listeners.lock());
        listeners.iter().filter_map(Weak::upgrade).for_each(|listener| listener.thread_ended(thread.id()));
    }
    static KEY: std::sync::LazyLock<Option<libc::pthread_key_t>> = std::sync::LazyLock::new(|| {
        let mut key = 0;
        // SAFETY: `key` is valid for the write.
        (unsafe { libc::pthread_key_create(&mut key, Some(at_end)) } == 0).then_some(key)
    });
    if let Some(key) = *KEY {
        // SAFETY: the key exists. The call fails only if memory has run out.
        unsafe { libc::pthread_setspecific(key, Arc::into_raw(thread.clone()).cast()) };
    }
}
