//! Pools. One [`Dispatcher`](dispatcher::Dispatcher) takes a pool's jobs and stores their outcomes. [`threads`] and
//! `tasks` only run the handlers.

#[cfg(feature = "async")]
mod attempt;
pub(crate) mod builder;
pub(crate) mod dispatcher;
pub(crate) mod failure;
pub(crate) mod plan;
pub(crate) mod pool;
#[cfg(feature = "async")]
pub(crate) mod pool_async;
mod sets;
pub(crate) mod shutdown;
mod staged;
mod step_names;
mod steps;
#[cfg(feature = "async")]
mod tasks;
pub(crate) mod test_work;
mod threads;
mod verdict;
pub(crate) mod work;
#[cfg(feature = "async")]
pub(crate) mod work_async;
