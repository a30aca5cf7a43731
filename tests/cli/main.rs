//! The `sledq` command, run as a user would run it.

#![cfg(feature = "cli")]

mod conventions;
mod flows;
mod input;
mod live_store;
mod managing;
mod other_users;
mod popping;
mod sandbox;
mod socket;
mod structs;
mod transferring;
mod working;
