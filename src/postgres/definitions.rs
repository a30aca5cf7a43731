//! Reading and changing the definitions of queues. Each call that relies on a cached definition names its version.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::model::{
    Encoding, Error, QueueId, QueueInfo, QueueOptions, QueueSettings, Result, ShapeNo, ShapeRole,
};
use crate::postgres::link::call::sql;
use crate::postgres::link::rows::Bytes;
use crate::postgres::remote::Remote;
use crate::postgres::state::definitions::Definition;

/// The version of each queue that some shapes were numbered by.
pub type Versions = BTreeMap<QueueId, i64>;

impl Remote {
    pub fn parse_definition(&self, (version, Bytes(body)): (i64, Bytes)) -> Result<Definition> {
        let definition = Definition::parse(version, &body).map_err(|error| self.corrupt(error))?;
        definition.settings.check_known().map(|()| definition)
    }

    /// As it is on the server now.
    pub fn definition(&self, queue: QueueId) -> Result<Arc<Definition>> {
        self.check_open()?;
        let known = self.definitions.lock().get(&queue).cloned();
        let newer = self.read::<Option<_>>(sql!(
            "definition",
            queue,
            known.as_ref().map_or(0, |known| known.version)
        ));
        let Some(newer) = newer.inspect_err(|error| self.forget_if_deleted(queue, error))? else {
            return known.ok_or(Error::QueueDeleted);
        };
        let newer = Arc::new(self.parse_definition(newer)?);
        self.definitions.lock().insert(queue, newer.clone());
        Ok(newer)
    }

    fn forget_if_deleted(&self, queue: QueueId, error: &Error) {
        if matches!(error, Error::QueueDeleted) {
            self.definitions.lock().remove(&queue);
        }
    }

    /// It asks the server only if it has none as new as `version`.
    pub fn definition_since(&self, queue: QueueId, version: i64) -> Result<Arc<Definition>> {
        self.check_open()?;
        let known = self.definitions.lock().get(&queue).filter(|known| known.version >= version).cloned();
        known.map_or_else(|| self.definition(queue), Ok)
    }

    /// `change` may be called again, if another client was faster. It says whether it changed anything.
    pub fn redefine(
        &self,
        queue: QueueId,
        mut change: impl FnMut(&mut Definition) -> Result<bool>,
    ) -> Result<Arc<Definition>> {
        loop {
            let old = self.definition(queue)?;
            let mut new = Definition { version: old.version + 1, ..(*old).clone() };
            if !change(&mut new)? {
                return Ok(old);
            }
            new.settings.check()?;
            if self.write(sql!("redefine", queue, old.version, new.rules(), new.body()))? {
                let new = Arc::new(new);
                self.definitions.lock().insert(queue, new.clone());
                return Ok(new);
            }
        }
    }

    pub fn change_settings(
        &self,
        queue: QueueId,
        change: impl Fn(&QueueSettings) -> Result<QueueSettings>,
    ) -> Result<QueueInfo> {
        let replace = |definition: &mut Definition| {
            let new = change(&definition.settings)?;
            Ok(std::mem::replace(&mut definition.settings, new) != definition.settings)
        };
        self.redefine(queue, replace).map(|definition| definition.info(queue))
    }

    pub fn queue_named(&self, name: &str) -> Result<Option<QueueId>> {
        Ok(self.read::<Option<u32>>(sql!("queue_named", name.as_bytes()))?.map(QueueId))
    }

    pub fn open_queue(&self, name: &str, options: &QueueOptions) -> Result<QueueInfo> {
        loop {
            match self
                .queue_named(name)?
                .map(|id| self.change_settings(id, |stored| options.apply(name, Some(stored))))
            {
                Some(Err(Error::QueueDeleted)) => {}
                Some(opened) => return opened,
                None => {
                    let new = Definition::new(options.apply(name, None)?);
                    new.settings.check()?;
                    self.run(sql!("make_queue", name.as_bytes(), new.rules(), new.body()))?;
                }
            }
        }
    }

    /// Numbers the shapes of these values, and hands the numbers to `write`. That gives `None` if a version is out
    /// of date, and is then called again.
    pub fn with_shapes<T>(
        &self,
        values: &[(QueueId, ShapeRole, &Encoding)],
        mut write: impl FnMut(&[ShapeNo], &Versions) -> Result<Option<T>>,
    ) -> Result<T> {
        loop {
            let (mut numbers, mut versions) = (Vec::with_capacity(values.len()), Versions::new());
            for &(queue, role, encoding) in values {
                let (number, version) = self.admit_shape(queue, role, encoding)?;
                numbers.push(number);
                // The oldest, so that the server notices a change between two of them.
                versions.entry(queue).or_insert(version);
            }
            if let Some(written) = write(&numbers, &versions)? {
                return Ok(written);
            }
            versions.keys().try_for_each(|&queue| self.definition(queue).map(drop))?;
        }
    }

    fn admit_shape(&self, queue: QueueId, role: ShapeRole, encoding: &Encoding) -> Result<(ShapeNo, i64)> {
        let mut definition = self.definition_since(queue, 0)?;
        loop {
            let version = definition.version;
            if let Some(number) = definition.shapes.number(role, encoding, &definition.settings) {
                return Ok((number, version));
            } else if let (number, None) = definition.shapes.plan(role, encoding)? {
                drop(definition);
                let mut cached = self.definitions.lock();
                if let Some((cached, shape)) =
                    cached.get_mut(&queue).filter(|cached| cached.version == version).zip(encoding.shape())
                {
                    Arc::make_mut(cached).shapes.remember(role, shape, number);
                }
                return Ok((number, version));
            }
            definition = self.redefine(queue, |new| {
                let (number, entry) = new.shapes.plan(role, encoding)?;
                Ok(entry.map(|entry| new.shapes.insert(number, entry)).is_some())
            })?;
        }
    }
}
