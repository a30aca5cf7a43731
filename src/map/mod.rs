//! A parallel map that resumes. Each input is a job, whose unique key is a digest of its value and whose result is the closure's.
//!
//! A call first [sorts out](earlier) what earlier ones have left. Then the calling thread [pushes](feed) the inputs and notes
//! their [order], while [workers](work) run them. The [results] are read back in that order.

pub(crate) mod builder;
mod earlier;
mod feed;
mod id_set;
mod identity;
mod order;
mod progress;
pub(crate) mod results;
mod work;
