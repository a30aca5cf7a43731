//! Between bincode and JSON, for the command, which does not know the Rust type.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::buffer::Buffer;
use super::error::{Depth, Result, ValueError};
use super::graph::{Graph, Kind, Node, NodeId, Shape, Slot};
use super::read::read_with;
use super::reader::Leeway;
use super::uuid::parse_uuid;

type Object<'a> = BTreeMap<String, &'a RawValue>;

impl Shape {
    /// `None` if JSON cannot hold the value, as when the keys of a map are tuples.
    pub(crate) fn to_json(&self, bytes: &[u8]) -> Option<Box<RawValue>> {
        let json = read_with(bytes, Some(self), Leeway::LikeJson, |reader| {
            serde_json::value::to_raw_value(&serde_transcode::Transcoder::new(reader))
                .map_err(ValueError::new)
        });
        json.ok().map(|json| json.value)
    }

    /// Fails unless the JSON fits. `None` if it does as far as the shape goes, and also fills a
    /// part that no value has shown yet.
    pub(crate) fn fit_json(&self, json: &RawValue) -> Result<Option<Vec<u8>>> {
        let mut fitting = Fitting {
            graph: &self.graph,
            buffer: Buffer::new(Default::default(), usize::MAX),
            has_unknown_part: false,
        };
        fitting.value(NodeId::ROOT, json, Depth::default())?;
        Ok((!fitting.has_unknown_part).then_some(fitting.buffer.bytes.to_vec()))
    }
}

struct Fitting<'a> {
    graph: &'a Graph,
    buffer: Buffer,
    has_unknown_part: bool,
}

impl Fitting<'_> {
    fn value(&mut self, node: NodeId, json: &RawValue, depth: Depth) -> Result<()> {
        let (node, depth) = (&self.graph[node], depth.deeper()?);
        match node.kind {
            Kind::Unknown => self.has_unknown_part = true,
            Kind::Empty | Kind::Unit => parse::<()>(json)?,
            Kind::Bool => self.leaf::<bool>(json)?,
            Kind::I8 => self.leaf::<i8>(json)?,
            Kind::I16 => self.leaf::<i16>(json)?,
            Kind::I32 => self.leaf::<i32>(json)?,
            Kind::I64 => self.leaf::<i64>(json)?,
            Kind::I128 => self.leaf::<i128>(json)?,
            Kind::U8 => self.leaf::<u8>(json)?,
            Kind::U16 => self.leaf::<u16>(json)?,
            Kind::U32 => self.leaf::<u32>(json)?,
            Kind::U64 => self.leaf::<u64>(json)?,
            Kind::U128 => self.leaf::<u128>(json)?,
            Kind::F32 => self.leaf::<f32>(json)?,
            Kind::F64 => self.leaf::<f64>(json)?,
            Kind::Char => self.leaf::<char>(json)?,
            Kind::Str => self.leaf::<String>(json)?,
            Kind::Bytes => self.leaf::<Vec<u8>>(json)?,
            Kind::Uuid => {
                let uuid =
                    parse_uuid(&parse::<String>(json)?).ok_or_else(|| ValueError::new("it is not a UUID"))?;
                self.buffer.append(&uuid[..])?;
            }
            Kind::Option => {
                let inner = parse::<Option<&RawValue>>(json)?;
                self.buffer.append(inner.is_some())?;
                inner.map_or(Ok(()), |inner| self.value(node.slots[0].node, inner, depth))?;
            }
            Kind::Seq | Kind::Tuple => self.elements(node, &parse::<Vec<_>>(json)?, depth)?,
            Kind::Map => self.entries(node, &parse(json)?, depth)?,
            Kind::Struct => self.fields(node, &parse(json)?, depth)?,
            Kind::Enum => self.variant(node, json, depth)?,
        }
        Ok(())
    }

    fn leaf<T: for<'de> Deserialize<'de> + bincode::Encode>(&mut self, json: &RawValue) -> Result<()> {
        self.buffer.append(parse::<T>(json)?)
    }

    fn slot(&mut self, slot: &Slot, json: &RawValue, depth: Depth) -> Result<()> {
        self.value(slot.node, json, depth).map_err(|error| error.within(&slot.name))
    }

    fn elements(&mut self, node: &Node, elements: &[&RawValue], depth: Depth) -> Result<()> {
        if node.kind == Kind::Seq {
            self.buffer.append(elements.len())?;
        } else if elements.len() != node.slots.len() {
            return Err(ValueError::new(format!(
                "it has {} elements, not {}",
                elements.len(),
                node.slots.len()
            )));
        }
        node.slots.iter().cycle().zip(elements).try_for_each(|(slot, json)| self.slot(slot, json, depth))
    }

    fn entries(&mut self, node: &Node, object: &Object, depth: Depth) -> Result<()> {
        self.buffer.append(object.len())?;
        let key_kind = self.graph[node.slots[0].node].kind;
        let is_text = matches!(key_kind, Kind::Unknown | Kind::Char | Kind::Str | Kind::Uuid | Kind::Enum);
        for (key, value) in object {
            let json = if is_text {
                serde_json::value::to_raw_value(key)
            } else {
                RawValue::from_string(key.clone())
            };
            let json =
                json.map_err(|_| ValueError::new(format!("the key {key:?} is not {}", key_kind.describe())))?;
            self.slot(&node.slots[0], &json, depth)?;
            self.slot(&node.slots[1], value, depth)?;
        }
        Ok(())
    }

    fn fields(&mut self, node: &Node, object: &Object, depth: Depth) -> Result<()> {
        if let Some(name) = object.keys().find(|name| !node.slots.iter().any(|slot| slot.is_named(name))) {
            return Err(ValueError::new(format!("unknown field `{name}`, expected {}", names(node))));
        }
        node.slots.iter().try_for_each(|slot| match object.get(&*slot.name) {
            Some(json) => self.slot(slot, json, depth),
            None if self.graph[slot.node].kind == Kind::Option => self.buffer.append(false),
            None => Err(ValueError::new(format!("missing field `{}`", slot.name))),
        })
    }

    fn variant(&mut self, node: &Node, json: &RawValue, depth: Depth) -> Result<()> {
        let (name, content) = match (parse::<String>(json), parse::<Object>(json)) {
            (Ok(name), _) => (name, None),
            (_, Ok(mut object)) if object.len() == 1 => {
                object.pop_first().map(|(name, content)| (name, Some(content))).unwrap_or_default()
            }
            _ => return Err(ValueError::new(format!("it names none of the variants {}", names(node)))),
        };
        let slot = node.slots.iter().find(|slot| slot.is_named(&name)).ok_or_else(|| {
            ValueError::new(format!("unknown variant `{name}`; the queue has only seen {}", names(node)))
        })?;
        self.buffer.append(slot.tag.unwrap_or_default())?;
        match content {
            Some(content) => self.slot(slot, content, depth),
            None if self.graph[slot.node].kind == Kind::Empty => Ok(()),
            None => Err(ValueError::new(format!("the variant `{name}` needs a value"))),
        }
    }
}

fn parse<'a, T: Deserialize<'a>>(json: &'a RawValue) -> Result<T> {
    serde_json::from_str(json.get()).map_err(|error| {
        // The position is within this part of the value, and would mislead.
        let message = error.to_string();
        ValueError::new(message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause))
    })
}

fn names(node: &Node) -> String {
    Vec::from_iter(node.slots.iter().map(|slot| format!("`{}`", slot.name))).join(", ")
}
