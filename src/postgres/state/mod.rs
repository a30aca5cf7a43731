//! What this process keeps in memory of a store on a server.

pub mod ahead;
pub mod combiner;
pub mod definitions;
pub mod firing;
pub mod pools;
pub mod session;
pub mod waking;
