//! `run --then`. The final step is a job too, in a queue beside the inputs, so it is logged and runs only once.

use sledq::{Hold, JobOptions, Store, UntypedQueue};

use super::numbering::has_lost_jobs;
use super::{Run, ownership};
use crate::exit::{CommandError, Result, Status};
use crate::output::note;
use crate::run_queue::digest;
use crate::runner::record::Record;
use crate::runner::{CommandArgs, Extras, Inbox, Printing, Supervisor, Until, print_kept};
use crate::template::{Layout, Template, join_quoted, users_shell};

const DESCRIPTION: &str = "sledq run --then";

#[derive(Clone)]
pub struct FinalStep(String);

impl FinalStep {
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        if text.trim().is_empty() { Err("name a command") } else { Ok(Self(text.to_owned())) }
    }

    /// The program and its arguments.
    pub fn words(&self, syntax: &CommandArgs) -> Result<Vec<String>> {
        if syntax.has_shell() {
            let shell = users_shell().map_err(CommandError::usage)?;
            return Ok(vec![shell.to_string_lossy().into_owned(), "-c".to_owned(), self.0.clone()]);
        }
        let words = shlex::split(&self.0).filter(|words| !words.is_empty());
        let words =
            words.ok_or_else(|| CommandError::usage("in --then, name a command, and close each quote"))?;
        syntax
            .check_fixed(&words)
            .map_err(|refusal| refusal.reword(|message| format!("in --then, {message}")))?;
        Ok(words)
    }

    pub fn show(&self, syntax: &CommandArgs) -> Result<Vec<u8>, String> {
        if syntax.has_shell() {
            Ok(self.0.clone().into())
        } else {
            join_quoted(&shlex::split(&self.0).unwrap_or_default())
        }
    }

    /// It is due if all inputs have succeeded, and it has not run since the last of them.
    pub fn run_if_due(&self, run: &Run, inputs: &UntypedQueue, events: &Inbox) -> Result {
        let (stats, store) = (inputs.stats()?, inputs.store());
        if stats.counts.unfinished() + stats.counts.failed + stats.counts.cancelled > 0 {
            note("the final step waits until every input has succeeded");
            return Ok(Status::JobsFailed);
        }
        let name = queue_name(inputs.name());
        if let Some(other) = ownership::find_queue(store, &name)?
            && other.settings()?.description() != DESCRIPTION
        {
            return Err(CommandError::new(format!(
                "the final step needs the queue {name:?}, which belongs to another command; name another --queue"
            )));
        }
        let queue = run.open_queue(store, &name, DESCRIPTION.to_owned())?;
        let words = self.words(&run.syntax)?;
        let key = digest(serde_json::json!([words, stats.totals.completed]).to_string().as_bytes());
        if let Some(id) = queue.key_holder(&key)?
            && store.job(id)?.is_none()
            && has_lost_jobs(&queue.stats()?)
        {
            queue.forget_key(&key)?;
        }
        if let Some(id) = queue.key_holder(&key)? {
            if queue.stats()?.counts.unfinished() == 0 && run.missing_output().includes(store, id, None)? {
                print_kept(&Record::whole_stdout(store, id)?, None)?;
            }
        } else {
            // An earlier step that failed or was cut short is out of date.
            queue.clear()?;
            queue.purge(sledq::State::Failed, std::time::Duration::ZERO)?;
            store.queue(&name)?.push_unique(&key, &words, JobOptions::new().hold_key(Hold::Forever))?;
        }
        let template = Template::parse(&["{}"], Layout::Columns, None).map_err(CommandError::new)?;
        let summary = Supervisor::new(
            run.plan(&template, Until::Finished, Printing::AS_IT_COMES, false, Extras::default()),
            &queue,
            events,
        )?
        .run();
        match summary.failure {
            Some(failure @ CommandError::Error { .. }) => Err(failure),
            _ if summary.was_interrupted => Ok(Status::Interrupted),
            _ if queue.stats()?.counts.unfinished() > 0 => Ok(Status::CutShort),
            _ if queue.stats()?.counts.failed > 0 => {
                note(format_args!(
                    "the final step has failed; see `sledq log --queue {name}`, and run again with --retry-failed"
                ));
                Ok(Status::JobsFailed)
            }
            _ => Ok(Status::Done),
        }
    }
}

fn queue_name(inputs: &str) -> String {
    format!("{inputs}-then")
}

/// For a queue of inputs that is new. The final step of an earlier one of that name does not count for it.
pub fn forget(store: &Store, inputs: &str) -> Result<()> {
    let name = queue_name(inputs);
    if store.queue_names()?.contains(&name)
        && store.existing_untyped_queue(&name)?.settings()?.description() == DESCRIPTION
    {
        store.delete_queue(&name)?;
    }
    Ok(())
}
