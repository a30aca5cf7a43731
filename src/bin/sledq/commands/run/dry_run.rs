//! `run --dry-run`.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use sledq::{Filter, State, UntypedQueue};

use super::Run;
use super::inputs::Arrivals;
use super::numbering::{Command, Numbering, Recognition};
use super::ownership::Owner;
use crate::exit::{CommandError, Result, Status};
use crate::output::print_bytes;
use crate::template::{Context, Input, Template};

pub fn print_commands(run: &Run, template: &Template, owner: &Owner, mut arrivals: Arrivals) -> Result {
    let mut print_all = |queue: Option<&UntypedQueue>| {
        queue.map(|queue| print_queued(run, template, queue)).transpose()?;
        let mut numbering = Numbering::new(queue, template, run.max_args);
        numbering.catch_up()?;
        let print_new = |Command { number, inputs }| {
            print_command(
                template,
                number,
                &Vec::from_iter(inputs.iter().map(|entry| Input::of_json(&entry.payload))),
            )
        };
        for entry in &mut arrivals {
            let entry = entry?;
            if !matches!(numbering.recognise(&entry)?, Recognition::Known(_)) {
                numbering.add(entry);
            }
            numbering.take_commands().into_iter().try_for_each(print_new)?;
        }
        numbering.end_command();
        numbering.take_commands().into_iter().try_for_each(print_new)
    };
    let printed =
        run.store.look_if_made(|store| print_all(owner.check(store, &run.queue, run.changes)?.as_ref()))?;
    if printed.is_none() {
        print_all(None)?;
    }
    run.then
        .iter()
        .try_for_each(|step| print_words(&Vec::from_iter(step.words.iter().map(OsString::from))))?;
    Ok(Status::Done)
}

/// What earlier runs have left to do.
fn print_queued(run: &Run, template: &Template, queue: &UntypedQueue) -> Result<()> {
    let states =
        [State::Ready, State::Scheduled].into_iter().chain(run.retry_failed.then_some(State::Failed));
    let (mut jobs, mut inputs) =
        (queue.find(states.fold(Filter::new(), Filter::state)).peekable(), Vec::new());
    while let Some(job) = jobs.next().transpose()? {
        inputs.push(Input::of_job(job.id(), &job.any_payload())?);
        if inputs.len() == run.max_args.get()
            || !matches!(jobs.peek(), Some(Ok(next)) if next.score() == job.score())
        {
            print_command(template, job.score(), &std::mem::take(&mut inputs))?;
        }
    }
    Ok(())
}

fn print_command(template: &Template, number: i64, inputs: &[Input]) -> Result<()> {
    print_words(&template.fill(&Context { inputs, number, slot: 1 }).map_err(CommandError::new)?)
}

/// Quoted, so that a shell would read them back as they are.
fn print_words(words: &[OsString]) -> Result<()> {
    let line = shlex::bytes::try_join(words.iter().map(|word| word.as_bytes()));
    let line = line.map_err(|_| CommandError::new("an argument cannot hold an input's NUL; remove it"))?;
    print_bytes(&[&line[..], b"\n"].concat())
}
