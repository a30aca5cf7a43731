//! The rules that decide which job may be stored, start or stay. Each keeps its own trees in step
//! with memory, and none moves a job.

pub(crate) mod flows;
pub(crate) mod groups;
pub(crate) mod id_index;
pub(crate) mod keys;
pub(crate) mod order;
pub(crate) mod pools;
pub(crate) mod retention;
pub(crate) mod schedules;
pub(crate) mod shapes;
