use http::StatusCode;
use sledq::{Batch, Counts, State};

use super::super::format::jobs;
use super::super::problem::{Problem, Result};
use super::super::visit::Visit;
use super::outcome::{Done, Question};

/// A question says "at least" beyond this.
const MAX_DEPENDENTS: usize = 1000;

fn batch(visit: &Visit) -> Result<Batch> {
    Ok(visit.store().existing_batch(visit.params.require("batch")?)?)
}

fn unsuccessful(counts: Counts) -> u64 {
    counts.failed + counts.cancelled
}

fn done(visit: &Visit, text: String) -> Done {
    Done::changed("batch", visit.params.only(&["batch"]), text)
}

pub fn seal(visit: &Visit) -> Result<Done> {
    let batch = batch(visit)?;
    let (name, was_open) = (batch.name(), !batch.is_sealed()?);
    batch.seal()?;
    Ok(done(visit, format!("Sealed the batch “{name}”."))
        .or_unless(was_open, format!("The batch “{name}” was sealed already.")))
}

pub fn ask_retry(visit: &Visit) -> Result<Option<Question>> {
    let status = batch(visit)?.status()?;
    let (name, members) = (&status.name, unsuccessful(status.counts));
    let text = if members == 0 {
        format!("Reopen the batch “{name}”")
    } else {
        format!("Retry {}", jobs(members))
    };
    let question = Question::new(visit, text, "Jobs that were cancelled for this batch wait again.");
    Ok(Some(Question { form: question.form.with("counted", members), ..question }))
}

pub fn retry(visit: &Visit) -> Result<Done> {
    let batch = batch(visit)?;
    let (name, before) = (batch.name(), batch.status()?);
    if visit.params.parse("counted")?.is_some_and(|counted: u64| unsuccessful(before.counts) > counted) {
        let advice =
            "More jobs have failed than were counted, so nothing was changed. Go back and ask again.";
        return Err(Problem::new(StatusCode::CONFLICT, advice));
    }
    let (answer, after) = (batch.retry()?, batch.counts()?);
    // A member that was purged still counts as cancelled, and one that waits for a failed job elsewhere is cancelled again.
    let still_cancelled = after.cancelled.min(before.counts.cancelled);
    let retried = answer.min(unsuccessful(before.counts) - still_cancelled);
    let mut text = match retried {
        0 if before.cancelled => format!("Reopened the batch “{name}”."),
        _ => format!("Retried {} in the batch “{name}”.", jobs(retried)),
    };
    if retried < unsuccessful(before.counts) {
        text += " The others are gone, or cannot run yet.";
    }
    Ok(done(visit, text).unchanged_unless(retried > 0 || before.cancelled))
}

pub fn ask_cancel(visit: &Visit) -> Result<Option<Question>> {
    // It has no number, since a batch that is at work grows and shrinks, and is cancelled whole.
    let text = format!("Cancel the batch “{}”", batch(visit)?.name());
    let consequence = "All members that are unfinished by then are cancelled, and so are the jobs that need it to succeed. A retry brings all of them back.";
    Ok(Some(Question::new(visit, text, consequence)))
}

pub fn cancel(visit: &Visit) -> Result<Done> {
    let batch = batch(visit)?;
    let (name, was_finished) = (batch.name(), batch.status()?.is_finished());
    let text = format!("Cancelled the batch “{name}” and {}.", jobs(batch.cancel()?));
    let has_changed = !was_finished && batch.status()?.cancelled;
    Ok(done(visit, text).or_unless(has_changed, format!("The batch “{name}” had finished already.")))
}

pub fn ask_deletion(visit: &Visit) -> Result<Option<Question>> {
    let batch = batch(visit)?;
    let (dependents, mut stranded) = (batch.dependents(MAX_DEPENDENTS)?, 0);
    if !batch.status()?.has_succeeded() {
        for &id in &dependents {
            stranded += u64::from(visit.store().job(id)?.is_some_and(|job| job.state() == State::Cancelled));
        }
    }
    let bound = if dependents.len() == MAX_DEPENDENTS { "At least " } else { "" };
    let warning = (stranded > 0).then(|| {
        format!("{bound}{} that waited for it can then never run. To keep that possible, retry the batch instead.", jobs(stranded))
    });
    let consequence = "Its members are left to their queues' retention, which may remove them at once.";
    Ok(Some(Question {
        warning,
        ..Question::new(visit, format!("Delete the batch “{}”", batch.name()), consequence)
    }))
}

pub fn delete(visit: &Visit) -> Result<Done> {
    let name = visit.params.require("batch")?;
    Ok(Done::changed("flows", Default::default(), format!("Deleted the batch “{name}”."))
        .or_unless(visit.store().delete_batch(name)?, format!("The batch “{name}” was gone already.")))
}
