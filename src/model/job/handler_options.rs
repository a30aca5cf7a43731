//! The options of a job that only its handler reads.
//!
//! Every backend, the socket and exports carry them as one piece of JSON, without looking inside. So a new one needs
//! only a field here, its setter on [`JobOptions`](super::options::JobOptions), and its getters.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::model::private_serde::JsonText;
use crate::model::{Error, Result, private_serde};

const MAX_BYTES: usize = 1 << 10;

/// Each field is optional, and is left out when it is not set.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct HandlerOptions {
    /// Those of later releases, which this one passes on.
    #[serde(flatten)]
    unknown: serde_json::Map<String, serde_json::Value>,
}

impl HandlerOptions {
    pub fn to_json(&self) -> String {
        serde_json::json!(self).to_string()
    }

    pub fn from_json(json: &[u8]) -> Option<Arc<Self>> {
        serde_json::from_slice(json).ok()
    }

    pub fn check(&self) -> Result<()> {
        Error::check_size("handler's options", self.to_json().len(), MAX_BYTES, "put that into the payload")
    }
}

private_serde!(Arc<HandlerOptions>: JsonText);
