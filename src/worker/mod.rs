//! A pool of threads that run closures on jobs.

pub(crate) mod builder;
pub(crate) mod failure;
pub(crate) mod plan;
pub(crate) mod pool;
mod run;
pub(crate) mod shared;
pub(crate) mod shutdown;
pub(crate) mod staged;
pub(crate) mod step_names;
mod steps;
pub(crate) mod test_work;
pub(crate) mod verdict;
pub(crate) mod work;
