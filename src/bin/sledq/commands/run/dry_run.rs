//! `run --dry-run`.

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
        let mut numbering = Numbering::new(queue, template, run.rules());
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
            match numbering.recognise(&entry)? {
                Recognition::Known(_) => {}
                Recognition::Changed(job) => numbering.add_again(entry, job.score()),
                Recognition::New | Recognition::Lost => numbering.add(entry),
            }
            numbering.take_commands().into_iter().try_for_each(print_new)?;
        }
        numbering.finish();
        numbering.take_commands().into_iter().try_for_each(print_new)
    };
    let printed =
        run.store.look_if_made(|store| print_all(owner.check(store, &run.queue, run.changes)?.as_ref()))?;
    if printed.is_none() {
        print_all(None)?;
    }
    run.then.iter().try_for_each(|step| print_line(step.show(&run.syntax)))?;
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
        if inputs.len() == run.grouping.max_inputs().get()
            || !matches!(jobs.peek(), Some(Ok(next)) if next.score() == job.score())
        {
            print_command(template, job.score(), &std::mem::take(&mut inputs))?;
        }
    }
    Ok(())
}

fn print_command(template: &Template, number: i64, inputs: &[Input]) -> Result<()> {
    print_line(template.show(&Context { inputs, number, slot: 1 }))
}

fn print_line(line: Result<Vec<u8>, String>) -> Result<()> {
    print_bytes(&[&line.map_err(CommandError::new)?[..], b"\n"].concat())
}
