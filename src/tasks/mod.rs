//! The async forms of the calls, and a pool of futures. None of it needs a particular executor.

mod channel;
mod claim;
mod dispatch;
pub(crate) mod pool;
mod push;
mod store;
mod take;
pub(crate) mod work;
