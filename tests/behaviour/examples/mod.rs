//! The examples do what they say. They open their own stores.

#[cfg(unix)]
mod checksum;
mod crawl;
mod crawl_pages;
#[cfg(all(unix, feature = "async"))]
mod service;
mod showcase;
mod word_count;
