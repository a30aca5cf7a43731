use sledq::Batch;

use super::super::format::jobs;
use super::super::params::Params;
use super::super::problem::Result;
use super::super::visit::Visit;
use super::{Destination, Question};

fn batch(visit: &Visit) -> Result<Batch> {
    Ok(visit.store().existing_batch(visit.params.require("batch")?)?)
}

pub fn ask(visit: &Visit) -> Result<Option<Question>> {
    let counts = batch(visit)?.counts()?;
    let (text, consequence, button) = match visit.params.require("do")? {
        "retry_batch" => (
            format!("Retry {}?", jobs(counts.failed + counts.cancelled)),
            "Jobs that were cancelled for this batch wait again.",
            "Retry",
        ),
        "cancel_batch" => (
            format!("Cancel the batch and {}?", jobs(counts.unfinished())),
            "Jobs that need it to succeed are cancelled too. A retry brings all of them back.",
            "Cancel the batch",
        ),
        _ => (
            format!("Delete the batch of {}?", jobs(counts.completed + counts.failed + counts.cancelled)),
            "They are left to their queues' retention, which may remove them at once.",
            "Delete",
        ),
    };
    Ok(Some(Question::new(visit, text, consequence, button)))
}

pub fn seal(visit: &Visit) -> Result<Destination> {
    batch(visit)?.seal()?;
    Ok(("batch", visit.params.only(&["batch"])))
}

pub fn retry(visit: &Visit) -> Result<Destination> {
    Ok(("batch", visit.params.only(&["batch"]).with("n", batch(visit)?.retry()?)))
}

pub fn cancel(visit: &Visit) -> Result<Destination> {
    Ok(("batch", visit.params.only(&["batch"]).with("n", batch(visit)?.cancel()?)))
}

pub fn delete(visit: &Visit) -> Result<Destination> {
    visit.store().delete_batch(batch(visit)?.name())?;
    Ok(("flows", Params::default()))
}
