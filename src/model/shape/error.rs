//! Why a value cannot be written or read, and where in it.

use std::fmt::{self, Display};

/// How deep values may nest. Each level takes stack, and a thread's 2 MiB must do in a debug build.
const MAX_DEPTH: u16 = 512;
/// A message names only the innermost fields.
const MAX_PATH_NAMES: usize = 8;

pub(crate) const SHORT_TUPLE: &str = "a tuple leaves out an element, and nothing says which; give its fields names, or drop `skip_serializing_if`";

pub(super) type Result<T, E = ValueError> = std::result::Result<T, E>;

/// Boxed, since every level of every value returns a result with room for it.
#[derive(Debug)]
pub(crate) struct ValueError(Box<Cause>);

#[derive(Debug)]
struct Cause {
    message: String,
    /// The fields and variants around it, innermost first.
    path: Vec<String>,
    limit: Option<Limit>,
}

/// A limit that a value has passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Limit {
    Depth,
    /// With the size at which writing stopped.
    Bytes(usize),
}

impl ValueError {
    #[cold]
    pub(super) fn new(message: impl Display) -> Self {
        Self(Box::new(Cause { message: message.to_string(), path: Vec::new(), limit: None }))
    }

    /// Notes the field or variant that it happened in. Elements have no name.
    #[cold]
    pub(super) fn within(mut self, name: &str) -> Self {
        if !name.is_empty() && self.0.path.len() < MAX_PATH_NAMES {
            self.0.path.push(name.to_owned());
        }
        self
    }

    #[cold]
    pub(super) fn too_large(bytes: usize) -> Self {
        let mut error = Self::new("it is too large");
        error.0.limit = Some(Limit::Bytes(bytes));
        error
    }

    pub(crate) fn limit(&self) -> Option<Limit> {
        self.0.limit
    }
}

/// How many options, newtypes, variants, sequences, maps and structs are around a value.
#[derive(Clone, Copy, Default)]
pub(super) struct Depth(u16);

impl Depth {
    #[inline]
    pub fn deeper(self) -> Result<Self> {
        if self.0 < MAX_DEPTH { Ok(Self(self.0 + 1)) } else { Err(too_deep()) }
    }
}

#[cold]
fn too_deep() -> ValueError {
    let mut error = ValueError::new(format_args!("it nests deeper than the limit of {MAX_DEPTH} levels"));
    error.0.limit = Some(Limit::Depth);
    error
}

impl Display for ValueError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.0.path.is_empty() && self.0.limit.is_none() {
            let names = Vec::from_iter(self.0.path.iter().rev().map(String::as_str));
            write!(f, "in `{}`: ", names.join("."))?;
        }
        f.write_str(&self.0.message)
    }
}

impl std::error::Error for ValueError {}

impl serde::ser::Error for ValueError {
    fn custom<T: Display>(message: T) -> Self {
        Self::new(message)
    }
}

impl serde::de::Error for ValueError {
    fn custom<T: Display>(message: T) -> Self {
        Self::new(message)
    }
}
