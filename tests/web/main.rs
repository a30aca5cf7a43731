//! The dashboard, over HTTP values in this process. `tests/browser` tries it in Chromium.

#![cfg(feature = "web")]

mod access;
mod client;
mod edits;
mod incidents;
mod pages;
mod questions;
#[path = "../support/sample_jobs.rs"]
mod sample_jobs;

/// A second copy, outside the library, which compiles only while the dashboard uses nothing but the public API.
#[path = "../../src/web/mod.rs"]
#[allow(dead_code, reason = "it is only compiled")]
mod outside;
