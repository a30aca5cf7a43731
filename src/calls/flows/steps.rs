//! The stored results of a job's steps.

use serde::{Deserialize, Serialize};

use crate::calls::call::{Call, Effect};
use crate::engine::jobs::steps;
use crate::engine::runtime::engine::Engine;
use crate::engine::runtime::step::Step;
use crate::engine::state::flow_layout::{parse_step, step_key};
use crate::engine::state::layout::STEPS;
use crate::model::{Codec, Encoded, Error, JobId, LeaseToken, Result, SizeLimits, Wait, check_name};
#[cfg(feature = "postgres")]
use crate::postgres::link::rows::{Text, step_encoding};
#[cfg(feature = "postgres")]
use crate::postgres::{Server, sql};
use crate::storage::Key;

const PAGE_STEPS: usize = 16;

/// It changes nothing if the job has a step of that name.
#[derive(Serialize, Deserialize)]
pub(crate) struct SaveStep {
    pub claim: LeaseToken,
    pub name: String,
    pub result: Encoded,
}

impl Call for SaveStep {
    type Reply = ();
    const EFFECT: Effect = Effect::Accepts;
    const IS_QUICK: bool = true;

    fn check(&self, limits: SizeLimits) -> Result<()> {
        check_name("step name", &self.name)
            .and(Codec::check_payload_size(self.result.bytes.len(), limits.payload_bytes))
    }

    fn on_engine(&self, engine: &Engine, _: Wait) -> Result<()> {
        steps::save(engine, self.claim, &self.name, &self.result)
    }

    #[cfg(feature = "postgres")]
    fn on_server(&self, server: &Server, _: Wait) -> Result<()> {
        let Self { claim: LeaseToken { queue, id, lease }, name, result } = self;
        server.run(sql!(
            "save_step",
            *queue,
            *id,
            *lease,
            name.as_bytes(),
            step_encoding(&result.encoding),
            &*result.bytes
        ))
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct LoadStep {
    pub job: JobId,
    pub name: String,
}

impl Call for LoadStep {
    type Reply = Option<Encoded>;
    const EFFECT: Effect = Effect::Reads;

    fn on_engine(&self, engine: &Engine, _: Wait) -> Result<Option<Encoded>> {
        let &Self { job, ref name } = self;
        let pinned = engine.read(|storage, _| {
            let value = storage.reader().get(STEPS, step_key(job, name))?;
            Ok(value
                .filter(|value| *value.head == *name.as_bytes())
                .map(|value| storage.trees().pin(&value.body)))
        })?;
        let Some(body) = pinned.map(|body| body.read().map_err(|error| error.about_job(job))).transpose()?
        else {
            return Ok(None);
        };
        parse_step(&body).map(Some).ok_or_else(|| {
            Error::corrupt(engine.database.path(), format!("a step of job {job} makes no sense"))
        })
    }

    #[cfg(feature = "postgres")]
    fn on_server(&self, server: &Server, _: Wait) -> Result<Option<Encoded>> {
        let step = server.read::<Option<_>>(sql!("load_step", self.job, self.name.as_bytes()))?;
        step.map(|step| server.step_result(&step)).transpose()
    }
}

/// Their names, sorted.
#[derive(Serialize, Deserialize)]
pub(crate) struct ListSteps {
    pub job: JobId,
}

impl Call for ListSteps {
    type Reply = Vec<String>;
    const EFFECT: Effect = Effect::Reads;

    fn on_engine(&self, engine: &Engine, _: Wait) -> Result<Vec<String>> {
        let (mut names, mut from) = (Vec::new(), Key { lane: step_key(self.job, "").lane, ..Key::MIN });
        engine.run(Wait::Never, |step| {
            let mut page = step.storage.reader().scan(STEPS, from, PAGE_STEPS)?;
            page.retain(|(key, _)| key.lane == from.lane);
            // Jobs whose ids agree in their low bits share a lane.
            names.extend(
                page.iter()
                    .filter(|(key, _)| key.id == self.job.0)
                    .map(|(_, step)| String::from_utf8_lossy(&step.head).into_owned()),
            );
            from = page.last().map_or(from, |(last, _)| last.successor());
            Ok(Step::until(page.is_empty()))
        })?;
        names.sort_unstable();
        Ok(names)
    }

    #[cfg(feature = "postgres")]
    fn on_server(&self, server: &Server, _: Wait) -> Result<Vec<String>> {
        Ok(server.read::<Vec<Text>>(sql!("step_names", self.job))?.into_iter().map(|name| name.0).collect())
    }
}
