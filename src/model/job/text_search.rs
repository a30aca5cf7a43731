//! Looking for text in a payload or an error.

use serde_json::Value;

use crate::model::Content;

#[derive(Clone, Copy)]
pub(super) struct TextSearch<'a> {
    pub wanted: &'a str,
    /// See [`Filter::loosely`](crate::Filter::loosely).
    pub is_loose: bool,
}

impl TextSearch<'_> {
    pub fn is_in_payload(self, payload: &Content) -> bool {
        match payload {
            Content::Text(text) => self.is_in(text),
            Content::Opaque(bytes) if self.is_loose => self.is_in(&String::from_utf8_lossy(bytes)),
            Content::Opaque(bytes) => memchr::memmem::find(bytes, self.wanted.as_bytes()).is_some(),
            // Its source may spell a character as an escape.
            Content::Json(json) => {
                payload.text().is_some_and(|text| self.is_in(&text))
                    || json.get().contains('\\')
                        && serde_json::from_str(json.get()).is_ok_and(|value: Value| {
                            self.is_in_a_string(&value)
                                || !value.is_string() && self.is_in(&value.to_string())
                        })
            }
        }
    }

    fn is_in_a_string(self, value: &Value) -> bool {
        match value {
            Value::String(text) => self.is_in(text),
            Value::Array(items) => items.iter().any(|item| self.is_in_a_string(item)),
            Value::Object(fields) => {
                fields.iter().any(|(name, item)| self.is_in(name) || self.is_in_a_string(item))
            }
            _ => false,
        }
    }

    pub fn is_in(self, text: &str) -> bool {
        let is_exact = text.contains(self.wanted);
        if is_exact || !self.is_loose {
            return is_exact;
        }
        let (text, wanted) = (fold_case(text), fold_case(self.wanted));
        let (core, is_edge) = (wanted.trim(), |next: Option<char>| next.is_none_or(|c| !c.is_alphanumeric()));
        !core.is_empty()
            && text.match_indices(core).any(|(start, _)| {
                (wanted.starts_with(core) || is_edge(text[..start].chars().next_back()))
                    && (wanted.ends_with(core) || is_edge(text[start + core.len()..].chars().next()))
            })
    }
}

/// Upper case, since the lower case of a Greek sigma depends on its place in the word.
fn fold_case(text: &str) -> String {
    text.to_uppercase()
}
