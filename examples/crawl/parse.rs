//! The handler of the page queue: it turns a page into links.

use std::collections::HashSet;

use scraper::{ElementRef, Html};
use serde::{Deserialize, Serialize};
use sledq::{Failure, Work};

use crate::frontier::{Frontier, Link};
use crate::support::note;

/// Keeps a page's links within one commit, even if all are of the greatest length.
const MAX_LINKS: usize = 50_000;

#[derive(Serialize, Deserialize)]
pub struct Page {
    pub link: Link,
    pub html: String,
}

pub fn follow_links(page: &Page, frontier: &Frontier, work: &mut Work) -> Result<(), Failure> {
    let document = Html::parse_document(&page.html);
    let elements = || document.root_element().descendent_elements();
    let base = elements()
        .filter(|element| element.value().name() == "base")
        .find_map(|element| page.link.url.join(element.attr("href")?).ok())
        .unwrap_or_else(|| page.link.url.clone());

    let mut seen = HashSet::new();
    let mut urls = elements()
        .filter_map(|element| frontier.resolve(&base, reference(element)?))
        .filter(|url| seen.insert(url.clone()));
    for url in urls.by_ref().take(MAX_LINKS) {
        frontier.add(&Link { url, depth: page.link.depth.saturating_add(1), redirects: 0 }, work)?;
    }
    if urls.next().is_some() {
        note(format_args!("crawl: following only the first {MAX_LINKS} links of {}", page.link.url));
    }
    Ok(())
}

fn reference(element: ElementRef<'_>) -> Option<&str> {
    match element.value().name() {
        "a" | "area" => element.attr("href"),
        "frame" | "iframe" => element.attr("src"),
        _ => None,
    }
}
