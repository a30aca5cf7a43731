//! A job: its id, options, states and record, and how jobs are picked out.

pub(super) mod backoff;
pub(super) mod cursor;
pub(super) mod details;
pub(super) mod error_summary;
pub(super) mod filter;
pub(super) mod flow;
pub(super) mod handler_options;
pub(super) mod holder;
pub(super) mod id;
pub(super) mod options;
pub(super) mod parse;
pub(super) mod record;
pub(super) mod state;
mod text_search;
pub(super) mod unique_key;
pub(super) mod view;
