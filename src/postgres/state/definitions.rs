//! A queue's settings and shapes, as a client caches them.

use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::engine::state::shapes::Shapes;
use crate::model::{Encoding, QueueId, QueueInfo, QueueSettings, ShapeEntry, ShapeNo};

pub type Definitions = Mutex<FxHashMap<QueueId, Arc<Definition>>>;

#[derive(Clone)]
pub struct Definition {
    pub version: i64,
    pub settings: QueueSettings,
    pub shapes: Shapes,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Body {
    settings: QueueSettings,
    shapes: Vec<(ShapeNo, ShapeEntry)>,
}

impl Definition {
    pub fn new(settings: QueueSettings) -> Self {
        Self { version: 0, settings, shapes: Shapes::default() }
    }

    pub fn parse(version: i64, body: &[u8]) -> serde_json::Result<Self> {
        let Body { settings, shapes } = serde_json::from_slice(body)?;
        let mut definition = Self { version, ..Self::new(settings) };
        shapes.into_iter().for_each(|(number, entry)| definition.shapes.insert(number, entry));
        Ok(definition)
    }

    pub fn info(&self, id: QueueId) -> QueueInfo {
        QueueInfo::of(id, &self.settings)
    }

    pub fn encoding(&self, shape: ShapeNo) -> Encoding {
        self.shapes.encoding(shape, &self.settings)
    }

    /// The settings as the server reads them: without their text, which may hold a NUL.
    pub fn rules(&self) -> Value {
        json!(QueueSettings { name: Arc::default(), description: Arc::default(), ..self.settings.clone() })
    }

    pub fn body(&self) -> Vec<u8> {
        let shapes = self.shapes.iter().map(|(number, entry)| (number, entry.clone())).collect();
        json!(Body { settings: self.settings.clone(), shapes }).to_string().into_bytes()
    }
}
