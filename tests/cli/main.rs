//! The `sledq` command, run as a user would run it.

#![cfg(feature = "cli")]

mod conventions;
mod flows;
mod input;
mod kills;
mod live_store;
mod managing;
mod operating;
mod other_users;
mod peers;
mod popping;
mod run_files;
mod run_inputs;
mod run_numbers;
mod run_output;
mod run_shell;
mod running;
mod sandbox;
mod shell_syntax;
mod socket;
mod structs;
mod terminal;
mod transferring;
mod working;
