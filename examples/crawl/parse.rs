//! The handler of the page queue: it turns a page or a sitemap into links.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use sledq::{Failure, Work};
use url::Url;

use crate::frontier::{Frontier, Link};
use crate::html::Document;
use crate::sitemap::{self, Sitemap};
use crate::support::note;

/// As many as a sitemap may list. It keeps a page's links within one commit.
const MAX_LINKS: usize = 50_000;

#[derive(Serialize, Deserialize)]
pub struct Page {
    pub link: Link,
    /// Or the XML of a sitemap.
    pub html: String,
}

pub fn follow_links(page: &Page, frontier: &Frontier, work: &mut Work) -> Result<(), Failure> {
    let Link { url: here, depth, .. } = &page.link;
    let deeper = |url: Url| Link::new(url, depth.saturating_add(1), Some(here.clone()));
    if sitemap::is_one(&page.html) {
        let sitemap: Sitemap = quick_xml::de::from_str(&page.html).map_err(Failure::permanent)?;
        let parts =
            sitemap.sitemaps.iter().filter_map(|part| frontier.resolve_on_hosts(here, part.url.trim()));
        let pages = sitemap.pages.iter().filter_map(|page| frontier.resolve(here, page.url.trim()));
        return add_all(
            parts.map(|url| Link::new(url, *depth, Some(here.clone()))).chain(pages.map(deeper)),
            here,
            frontier,
            work,
        );
    }
    let document = Document::parse(&page.html);
    if document.tells_robots("nofollow") {
        note(format_args!("crawl: {here} asks robots not to follow its links"));
        return Ok(());
    }
    let base = document.base().and_then(|base| here.join(base).ok()).unwrap_or_else(|| here.clone());
    add_all(
        document.references().filter_map(|reference| frontier.resolve(&base, reference)).map(deeper),
        here,
        frontier,
        work,
    )
}

fn add_all(
    links: impl Iterator<Item = Link>,
    page: &Url,
    frontier: &Frontier,
    work: &mut Work,
) -> Result<(), Failure> {
    let mut seen = HashSet::new();
    let mut links = links.filter(|link| seen.insert(link.url.clone()));
    for link in links.by_ref().take(MAX_LINKS) {
        frontier.add(&link, work)?;
    }
    if links.next().is_some() {
        note(format_args!("crawl: following only the first {MAX_LINKS} links of {page}"));
    }
    Ok(())
}
