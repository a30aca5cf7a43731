//! What the library has to say when there is no caller to tell.

use std::io::{self, Write};
use std::sync::Arc;

use parking_lot::RwLock;

use super::panics::catch_panic;

type Handler = Arc<dyn Fn(&str) + Send + Sync>;

static HANDLER: RwLock<Option<Handler>> = RwLock::new(None);

/// Sends the library's warnings to `handler`, for the whole process.
///
/// A warning is about an error that no call could return, as in a destructor or on a background thread. Without a
/// handler it goes to the `tracing` subscriber, if that feature is on and there is one, and otherwise to standard error.
///
/// `handler` may be called while a store is locked, so it must not use one.
///
/// ```
/// sledq::on_warning(|warning| println!("queue trouble: {warning}"));
/// ```
pub fn on_warning(handler: impl Fn(&str) + Send + Sync + 'static) {
    *HANDLER.write() = Some(Arc::new(handler));
}

pub(crate) fn warn(warning: &str) {
    let handler = HANDLER.read().clone();
    if let Some(handler) = handler {
        // The panic has been printed, and must not end one of the store's threads.
        return drop(catch_panic(|| handler(warning)));
    }
    #[cfg(feature = "tracing")]
    if tracing::enabled!(target: "sledq", tracing::Level::WARN) {
        return trace!(WARN, "{warning}");
    }
    // Unlike `eprintln!`, this cannot panic inside a destructor.
    let _ = writeln!(io::stderr(), "sledq: {warning}");
}

/// An event for `tracing`, or nothing without that feature. A subscriber may be slow, so never hold the store's mutex.
macro_rules! trace {
    ($level:ident, $($field:ident = $value:expr,)* $message:literal) => {{
        #[cfg(feature = "tracing")]
        tracing::event!(target: "sledq", tracing::Level::$level, $($field = $value,)* $message);
        #[cfg(not(feature = "tracing"))]
        let _ = || {
            $(let _ = &$value;)*
        };
    }};
}
pub(crate) use trace;

/// The span of one attempt.
#[cfg(feature = "tracing")]
#[inline]
pub(crate) fn attempt_span(queue: &str, id: crate::model::JobId, attempt: u32) -> tracing::Span {
    tracing::info_span!(target: "sledq", "attempt", queue, id = id.0, attempt)
}
