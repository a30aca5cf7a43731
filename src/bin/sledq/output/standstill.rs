//! Why a queue gives no job, though it has some.

use sledq::UntypedQueue;

use crate::exit::Result;

/// Those that have spent their budget are listed early.
const GROUPS_TO_LOOK_AT: usize = 64;

/// A cause that only an operator can remove, with the way to do that.
pub fn standstill(queue: &UntypedQueue) -> Result<Option<String>> {
    let (stats, name) = (queue.stats()?, queue.name());
    if stats.counts.ready == 0 {
        return Ok(None);
    } else if let Some(id) = stats.held_up_by {
        return Ok(Some(format!(
            "queue {name:?} is held up by failed job {id}; retry, cancel or purge that"
        )));
    }
    let spent =
        queue.groups(GROUPS_TO_LOOK_AT)?.into_iter().find(|group| group.is_spent() && group.backlog > 0);
    Ok(spent.map(|group| {
        format!("group {:?} of queue {name:?} has spent its budget; see `sledq groups` and `sledq config --budget`", group.name)
    }))
}
