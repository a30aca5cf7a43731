//! Sitemaps and their indexes, as sitemaps.org defines them.

use std::io::{self, Read};

use flate2::read::GzDecoder;
use quick_xml::Reader;
use quick_xml::events::Event;
use serde::Deserialize;
use url::Url;

use crate::http::Response;

/// The protocol's limit.
pub const MAX_BYTES: u64 = 50 << 20;

#[derive(Deserialize)]
pub struct Sitemap {
    #[serde(default, rename = "url")]
    pub pages: Vec<Entry>,
    #[serde(default, rename = "sitemap")]
    pub sitemaps: Vec<Entry>,
}

#[derive(Deserialize)]
pub struct Entry {
    /// Empty if it is missing, which leads back to the sitemap itself.
    #[serde(default, rename = "loc")]
    pub url: String,
}

pub fn may_be_at(url: &Url, response: &Response) -> bool {
    [".xml", ".xml.gz"].iter().any(|ending| url.path().ends_with(ending))
        || response.content_type().is_some_and(|mime| mime.subtype() == mime::XML)
}

/// A sitemap may be a gzip file, apart from how it was sent.
pub fn unpack(bytes: Vec<u8>, max_bytes: u64) -> io::Result<Vec<u8>> {
    let (mut packed, mut unpacked) = (GzDecoder::new(&bytes[..]), Vec::new());
    if packed.header().is_none() {
        return Ok(bytes);
    }
    packed.by_ref().take(max_bytes).read_to_end(&mut unpacked).map(|_| unpacked)
}

/// Whether the text's root element is that of a sitemap or an index.
pub fn is_one(text: &str) -> bool {
    let mut reader = Reader::from_str(text);
    loop {
        match reader.read_event() {
            Ok(Event::Start(root)) => {
                return matches!(root.local_name().as_ref(), "urlset" | "sitemapindex");
            }
            Ok(Event::Eof) | Err(_) => return false,
            Ok(_) => {}
        }
    }
}
