//! The fields of a URL or a form.

use std::fmt::Display;
use std::str::FromStr;
use std::time::Duration;

use http::{StatusCode, Uri};

use super::problem::{Problem, Result};

const MAX_QUERY_BYTES: usize = 8 << 10;
const MAX_FIELDS: usize = 300;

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

    /// What `read` makes of the field if it was edited, and otherwise `stored`. So a form undoes no change that was
    /// made since it was shown.
    pub fn edited<T>(&self, name: &str, read: fn(&Self, &str) -> Result<T>, stored: T) -> Result<T> {
        if self.is_edited(name) { read(self, name) } else { Ok(stored) }
    }

    pub fn require(&self, name: &str) -> Result<&str> {
        self.get(name).ok_or_else(|| Problem::bad_input(format_args!("Fill in the {}.", label(name))))
    }

    pub fn parse<T: FromStr>(&self, name: &str) -> Result<Option<T>> {
        self.parse_all(name).map(|all| all.into_iter().next())
    }

    pub fn parse_all<T: FromStr>(&self, name: &str) -> Result<Vec<T>> {
        let unreadable = |_| {
            Problem::bad_input(format_args!("The field \"{}\" has a value that it cannot take.", label(name)))
        };
        self.iter()
            .filter(|(key, _)| *key == name)
            .map(|(_, value)| value.trim().parse().map_err(unreadable))
            .collect()
    }

    pub fn parse_required<T: FromStr>(&self, name: &str) -> Result<T> {
        self.require(name)?;
        self.parse(name)?.ok_or(Problem::bad_input("A field is missing."))
    }

    pub fn duration(&self, name: &str) -> Result<Option<Duration>> {
        let advice = |_| {
            Problem::bad_input(format_args!(
                "Write \"{}\" with its unit, such as 500ms, 90s, 1h30m or 7d.",
                label(name)
            ))
        };
        self.get(name).map(|text| humantime::parse_duration(text).map_err(advice)).transpose()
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
            .extend_pairs(self.iter())
            .finish()
    }
}

/// The hidden field with the value that the field `name` was shown with.
pub fn original_of(name: &str) -> String {
    format!("was_{name}")
}

fn label(name: &str) -> String {
    name.replace('_', " ")
}
