//! Running users' code on a thread that must outlive it.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// The error is the panic's message.
#[inline(always)]
pub(crate) fn catch_panic<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(work)).map_err(into_message)
}

#[cold]
fn into_message(panic: Box<dyn Any + Send>) -> String {
    let text =
        panic.downcast_ref::<&str>().copied().or_else(|| panic.downcast_ref::<String>().map(String::as_str));
    let message = text.unwrap_or("no message").to_owned();
    // The value may panic as it is dropped, and so may the value of that panic.
    if let Err(second) = catch_unwind(AssertUnwindSafe(|| drop(panic))) {
        std::mem::forget(second);
    }
    message
}
