use clap::Args;
use sledq::Job;

use super::by_id::OneJob;
use crate::exit::{Result, Status};
use crate::output::job::JobJson;
use crate::output::{escape, json_line, moment, print};

/// Show all about one job
#[derive(Args)]
#[command(after_help = "Example:\n  sledq show jobs 42")]
pub struct Show {
    #[command(flatten)]
    target: OneJob,
    /// Print it as an object
    #[arg(long)]
    json: bool,
}

impl Show {
    pub fn run(self) -> Result {
        let id = self.target.id;
        let (job, awaited, steps) = self.target.store.look(|store| {
            Ok((self.target.find(store)?, store.prerequisites_of(id)?, store.step_names(id)?))
        })?;
        let mut json = JobJson::new(&job);
        (json.after, json.after_batches, json.steps) = (awaited.jobs, awaited.batches, steps);
        print(&if self.json { json_line(&json)? } else { describe(&job, &json) })?;
        Ok(Status::Done)
    }
}

fn describe(job: &Job, JobJson { after, after_batches, steps, .. }: &JobJson) -> String {
    let after = Vec::from_iter(
        after
            .iter()
            .map(|id| format!("job {id}"))
            .chain(after_batches.iter().map(|name| format!("batch {name:?}"))),
    );
    let fields = [
        ("id", Some(job.id().to_string())),
        ("queue", Some(job.queue().to_owned())),
        ("state", Some(job.state().to_string())),
        ("score", Some(job.score().to_string())),
        ("group", job.group().map(str::to_owned)),
        ("batch", job.batch().map(str::to_owned)),
        ("after", (!after.is_empty()).then(|| after.join(", "))),
        ("follows", job.follows().map(|id| format!("job {id}"))),
        ("attempts", Some(format!("{} of {}", job.attempts(), job.max_attempts()))),
        ("created", Some(moment(job.created()))),
        ("updated", Some(moment(job.updated()))),
        ("started", job.started().map(moment)),
        ("worker", job.worker().map(str::to_owned)),
        ("due", job.due().map(moment)),
        ("progress", job.progress().map(|progress| format!("{} of {}", progress.done, progress.total))),
        ("steps", (!steps.is_empty()).then(|| steps.join(", "))),
        ("payload", Some(job.any_payload().to_string())),
        ("result", job.any_result().map(|result| result.to_string())),
    ];
    let mut text = String::new();
    let mut add = |name: &str, value: &str| {
        text += &if value.is_empty() { format!("{name}\n") } else { format!("{name:<10}{}\n", escape(value)) }
    };
    for (name, value) in &fields {
        value.iter().for_each(|value| add(name, value));
    }
    for error in job.errors() {
        add("error", &format!("attempt {} at {}", error.attempt(), moment(error.at())));
        error.message().lines().for_each(|line| add("", &format!("  {line}")));
    }
    text
}
