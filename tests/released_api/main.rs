//! The API of release 7f68a38, item by item. If this stops compiling, so does some user's program.
//!
//! Nothing here runs. Add the items of each new release, and never change a line that is here.

#![allow(dead_code, clippy::implied_bounds_in_impls)]

mod data;
mod functions;
mod traits;

use std::convert::identity;
use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::io::{BufRead, Write};
use std::ops::Deref;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::Serialize;
use serde::de::DeserializeOwned;
use sledq::*;
