//! What `retry` and `cancel` share.

use sledq::JobId;
use sledq::internal::command::{Answer, FaultKind};

use crate::exit::{CommandError, Result, Status};

/// Goes on after a job that cannot be changed, as `rm` does. Returns how many were.
pub fn change_each(
    ids: &[JobId],
    refusal: &str,
    mut change: impl FnMut(JobId) -> Answer<bool>,
) -> Result<(u64, Status)> {
    let (mut changed, mut status) = (0, Status::Done);
    for &id in ids {
        match change(id) {
            Ok(true) => changed += 1,
            Ok(false) => status = CommandError::new(format!("job {id} {refusal}")).report(),
            Err(fault) if fault.kind == FaultKind::Other => status = CommandError::from(fault).report(),
            Err(fault) => return Err(fault.into()),
        }
    }
    Ok((changed, status))
}
