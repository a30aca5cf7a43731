//! The fields of a URL or a form.

use std::fmt::Display;
use std::str::FromStr;

use http::{StatusCode, Uri};

use super::labels::in_a_sentence;
use super::problem::{Problem, Result};
use super::typed;

const MAX_QUERY_BYTES: usize = 8 << 10;
const MAX_FIELDS: usize = 300;

type Reader<T> = fn(&str) -> typed::Reading<T>;

#[derive(Clone, Default)]
pub struct Params(Vec<(String, String)>);

impl Params {
    pub fn of_query(uri: &Uri) -> Result<Self> {
        let query = Some(uri.query().unwrap_or_default()).filter(|query| query.len() <= MAX_QUERY_BYTES);
        Self::of_form(
            query
                .ok_or(Problem::new(
                    StatusCode::URI_TOO_LONG,
                    "The address is longer than 8 KiB. Search for less text.",
                ))?
                .as_bytes(),
        )
    }

    /// A field that was left empty counts as absent.
    pub fn of_form(form: &[u8]) -> Result<Self> {
        let fields = form_urlencoded::parse(form).into_owned().filter(|(_, value)| !value.is_empty());
        let fields =
            Some(Vec::from_iter(fields.take(MAX_FIELDS + 1))).filter(|fields| fields.len() <= MAX_FIELDS);
        fields
            .map(Self)
            .ok_or(Problem::bad_input("There are too many fields. Select fewer jobs, or use a search."))
    }

    pub fn of(name: &str, value: impl Display) -> Self {
        Self::default().with(name, value)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.iter().find(|(key, _)| *key == name).map(|(_, value)| value)
    }

    pub fn has(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    /// Whether the field differs from what its form showed, which the form sends along.
    pub fn is_edited(&self, name: &str) -> bool {
        let text = |name: &str| self.get(name).map(|text| text.replace("\r\n", "\n"));
        text(name) != text(&original_of(name))
    }

    /// What `read` makes of a field that a person has filled in. `None` if it is blank, or says that there is no limit.
    pub fn read<T>(&self, name: &str, read: Reader<T>) -> Result<Option<T>> {
        let text = self.get(name).map(str::trim).filter(|text| !typed::is_none(text));
        let refusal = |advice| Problem::bad_input(format_args!("Write {} {advice}.", in_a_sentence(name)));
        text.map(|text| read(text).map_err(refusal)).transpose()
    }

    pub fn read_required<T>(&self, name: &str, read: Reader<T>) -> Result<T> {
        self.read(name, read)?.ok_or_else(|| missing(name))
    }

    /// Like [`read`](Self::read) if the field was edited, and otherwise `stored`. So a form undoes no change that was
    /// made since it was shown.
    pub fn edited<T>(&self, name: &str, read: Reader<T>, stored: Option<T>) -> Result<Option<T>> {
        if self.is_edited(name) { self.read(name, read) } else { Ok(stored) }
    }

    /// Like [`edited`](Self::edited), for one of a few values, each with its name in the form and its label.
    pub fn chosen<T: Copy>(&self, name: &str, choices: &[(T, &str, &str)], stored: T) -> Result<T> {
        let chosen = choices.iter().find(|(_, value, _)| self.get(name).unwrap_or_default() == *value);
        if self.is_edited(name) {
            chosen.map(|(choice, ..)| *choice).ok_or_else(|| missing(name))
        } else {
            Ok(stored)
        }
    }

    pub fn require(&self, name: &str) -> Result<&str> {
        self.get(name).ok_or_else(|| missing(name))
    }

    pub fn parse<T: FromStr>(&self, name: &str) -> Result<Option<T>> {
        self.parse_all(name).map(|all| all.into_iter().next())
    }

    pub fn parse_all<T: FromStr>(&self, name: &str) -> Result<Vec<T>> {
        let unreadable =
            |_| Problem::bad_input(format_args!("{} has a value that it cannot take.", in_a_sentence(name)));
        self.iter()
            .filter(|(key, _)| *key == name)
            .map(|(_, value)| value.trim().parse().map_err(unreadable))
            .collect()
    }

    pub fn with(&self, name: &str, value: impl Display) -> Self {
        self.without(&[name]).adding(name, value)
    }

    /// Keeps the values that the field has.
    pub fn adding(mut self, name: &str, value: impl Display) -> Self {
        self.0.push((name.to_owned(), value.to_string()));
        self
    }

    pub fn without(&self, names: &[&str]) -> Self {
        Self(self.0.iter().filter(|(name, _)| !names.contains(&name.as_str())).cloned().collect())
    }

    pub fn only(&self, names: &[&str]) -> Self {
        Self(self.0.iter().filter(|(name, _)| names.contains(&name.as_str())).cloned().collect())
    }

    /// All pages lie side by side, so this works wherever the dashboard is mounted.
    pub fn url(&self, page: &str) -> String {
        if self.0.is_empty() {
            return page.to_owned();
        }
        form_urlencoded::Serializer::for_suffix(format!("{page}?"), page.len() + 1)
            .extend_pairs(self.iter().filter(|(_, value)| !value.is_empty()))
            .finish()
    }
}

/// The hidden field with the value that the field `name` was shown with.
pub fn original_of(name: &str) -> String {
    format!("was_{name}")
}

pub fn missing(name: &str) -> Problem {
    Problem::bad_input(format_args!("Fill in {}.", in_a_sentence(name)))
}
