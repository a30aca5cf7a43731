//! What a page says about the change that led to it. It travels in the URL, signed, so that a link cannot put its
//! own words on a page.

use super::guard::Guard;
use super::params::Params;

/// No link passes these on. The script adds the last, and takes all of them out of the address.
pub const FIELDS: [&str; 4] = ["notice", "unchanged", "signature", "scroll"];

pub struct Notice {
    pub text: String,
    pub has_changed: bool,
}

impl Notice {
    pub fn of(params: &Params, guard: &Guard) -> Option<Self> {
        let notice = Self { text: params.get("notice")?.to_owned(), has_changed: !params.has("unchanged") };
        guard.is_signature(&notice.signed_text(), params.get("signature")?).then_some(notice)
    }

    pub fn add_to(&self, params: &Params, guard: &Guard) -> Params {
        let params = params.with("notice", &self.text).with("signature", guard.sign(&self.signed_text()));
        if self.has_changed { params } else { params.with("unchanged", 1) }
    }

    /// The prefix keeps it apart from the guard's own secrets.
    fn signed_text(&self) -> String {
        format!("notice {} {}", self.has_changed, self.text)
    }
}
