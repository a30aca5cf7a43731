//! The examples do what they say. They open their own stores.

#[cfg(unix)]
mod checksum;
mod crawl;
mod crawl_pages;
#[cfg(all(unix, feature = "async"))]
mod service;
#[cfg(unix)]
mod ship;
mod showcase;
mod word_count;
