//! A pool of threads that run closures on jobs.

pub(crate) mod builder;
pub(crate) mod failure;
pub(crate) mod pool;
mod run;
pub(crate) mod shared;
pub(crate) mod shutdown;
mod staged;
mod steps;
pub(crate) mod test_work;
pub(crate) mod work;
