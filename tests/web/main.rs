//! The dashboard: over HTTP values in this process, and in a real browser.

#![cfg(feature = "web")]

mod access;
#[cfg(all(feature = "cli", unix))]
mod browser;
mod client;
mod edits;
mod pages;
mod questions;

/// A second copy, outside the library, which compiles only while the dashboard uses nothing but the public API.
#[path = "../../src/web/mod.rs"]
#[allow(dead_code, reason = "it is only compiled")]
mod outside;
