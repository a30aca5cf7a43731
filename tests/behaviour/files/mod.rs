//! These look at the files of the chosen backend's store, which a server does not have.

mod damaged_payloads;
mod durability;
mod id_index;
