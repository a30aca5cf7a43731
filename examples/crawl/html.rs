//! What a crawler needs to know of an HTML page.

use encoding_rs::{Encoding, UTF_8};
use html5ever::ParseOpts;
use html5ever::tendril::TendrilSink;
use mime::Mime;
use scraper::{ElementRef, Html, HtmlTreeSink};

use crate::http::AGENT;

/// HTML asks for the declaration to lie within this many bytes.
const DECLARATION_BYTES: usize = 1024;

/// By its byte-order mark, its header or its `<meta>`, in that order, and otherwise as UTF-8.
pub fn decode(bytes: &[u8], content_type: Option<&Mime>) -> String {
    let start = || Document::parse(&String::from_utf8_lossy(&bytes[..bytes.len().min(DECLARATION_BYTES)]));
    let declared = content_type.and_then(charset).or_else(|| start().encoding());
    declared.unwrap_or(UTF_8).decode(bytes).0.into_owned()
}

fn charset(content_type: &Mime) -> Option<&'static Encoding> {
    Encoding::for_label(content_type.get_param(mime::CHARSET)?.as_str().as_bytes())
}

pub struct Document(Html);

impl Document {
    pub fn parse(text: &str) -> Self {
        let mut options = ParseOpts::default();
        // We run no scripts, so what `<noscript>` holds is meant for us.
        options.tree_builder.scripting_enabled = false;
        Self(html5ever::parse_document(HtmlTreeSink::new(Html::new_document()), options).one(text))
    }

    pub fn base(&self) -> Option<&str> {
        self.elements("base").find_map(|base| base.attr("href"))
    }

    pub fn references(&self) -> impl Iterator<Item = &str> {
        let links =
            self.0.root_element().descendent_elements().filter_map(|element| match element.value().name() {
                "a" | "area" => element.attr("href"),
                "frame" | "iframe" => element.attr("src"),
                _ => None,
            });
        self.meta("http-equiv", "refresh").filter_map(refresh_target).chain(links)
    }

    /// Whether its meta robots say `word`, such as `nofollow`.
    pub fn tells_robots(&self, word: &str) -> bool {
        let mut words = self
            .meta("name", "robots")
            .chain(self.meta("name", AGENT))
            .flat_map(|content| content.split([',', ' ']));
        words.any(|said| said.eq_ignore_ascii_case(word) || said.eq_ignore_ascii_case("none"))
    }

    fn encoding(&self) -> Option<&'static Encoding> {
        let short =
            self.elements("meta").find_map(|meta| Encoding::for_label(meta.attr("charset")?.as_bytes()));
        let long =
            || self.meta("http-equiv", "content-type").find_map(|content| charset(&content.parse().ok()?));
        // A declaration that could be read as ASCII cannot be in UTF-16, whatever it says.
        short.or_else(long).map(Encoding::output_encoding)
    }

    /// The content of each `<meta>` whose `attribute` is `value`.
    fn meta(&self, attribute: &str, value: &str) -> impl Iterator<Item = &str> {
        let matches = move |meta: &ElementRef| {
            meta.attr(attribute).is_some_and(|found| found.eq_ignore_ascii_case(value))
        };
        self.elements("meta").filter(matches).filter_map(|meta| meta.attr("content"))
    }

    fn elements(&self, name: &str) -> impl Iterator<Item = ElementRef<'_>> {
        self.0.root_element().descendent_elements().filter(move |element| element.value().name() == name)
    }
}

/// Of `5; url='/next'` and its looser spellings.
fn refresh_target(content: &str) -> Option<&str> {
    let target = content.split_once([';', ','])?.1;
    let named = target.split_once('=').filter(|(name, _)| name.trim().eq_ignore_ascii_case("url"));
    Some(named.map_or(target, |(_, target)| target).trim().trim_matches(['\'', '"']))
}
