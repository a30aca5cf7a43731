//! Commits that have two reasons to be refused, in each order. All backends must name the same one.

use std::time::Duration;

use sledq::{JobOptions, Store, Transaction};

use super::kind_of;
use crate::backend::Backend;

/// Adds something to the commit for which it must be refused. Its queues and batches get this name.
type Fault = fn(&Store, &str, &mut Transaction);

const FAULTS: [(&str, Fault); 9] = [
    ("LeaseLost", |store, name, commit| {
        let queue = store.queue(name).unwrap();
        let id = queue.push(&()).unwrap();
        commit.ack(queue.claim().unwrap().unwrap());
        store.cancel(id).unwrap();
    }),
    ("QueueDeleted", |store, name, commit| {
        push(store, name, commit, JobOptions::new());
        store.delete_queue(name).unwrap();
    }),
    ("Closed", |store, name, commit| {
        push(store, name, commit, JobOptions::new());
        store.queue::<()>(name).unwrap().close();
    }),
    ("Full", |store, name, commit| {
        store.sized_queue(name, 1).unwrap().push(&()).unwrap();
        push(store, name, commit, JobOptions::new());
    }),
    ("BatchTooLarge", |store, name, commit| {
        store.sized_queue::<()>(name, 1).unwrap();
        (0..2).for_each(|_| push(store, name, commit, JobOptions::new()));
    }),
    ("NoSuchBatch", |store, name, commit| {
        push(store, name, commit, JobOptions::new().after_batch(&store.batch(name).unwrap()));
        store.delete_batch(name).unwrap();
    }),
    ("BatchSealed", |store, name, commit| {
        let batch = store.batch(name).unwrap();
        push(store, name, commit, JobOptions::new().in_batch(&batch));
        batch.seal().unwrap();
    }),
    ("NoSuchJob", |store, name, commit| {
        let queue = store.queue(name).unwrap();
        push(store, name, commit, JobOptions::new().after(&[queue.push(&()).unwrap()]));
        queue.purge(sledq::State::Ready, Duration::ZERO).unwrap();
    }),
    ("Invalid", |store, name, commit| {
        let batch = store.batch(name).unwrap();
        push(store, name, commit, JobOptions::new().in_batch(&batch).after_batch(&batch));
    }),
];

fn push(store: &Store, queue: &str, commit: &mut Transaction, options: JobOptions) {
    commit.push_with(&store.queue(queue).unwrap(), &(), options).unwrap();
}

/// Each pair of faults, with the one that was named.
fn refusals(backend: Backend) -> Vec<[String; 3]> {
    let dir = tempfile::tempdir().unwrap();
    let store = backend.open(&Store::options(), dir.path());
    let pairs = FAULTS.iter().flat_map(|first| FAULTS.iter().map(move |second| [first, second]));
    let refusal = |[(first, add_first), (second, add_second)]: [&(&str, Fault); 2]| {
        let (names, mut commit) =
            ([1, 2].map(|part| format!("{first} {second} {part}")), store.transaction());
        // So that the order of the queues' numbers is not that of the pushes.
        store.queue::<()>(&names[1]).unwrap();
        add_first(&store, &names[0], &mut commit);
        add_second(&store, &names[1], &mut commit);
        let named = kind_of(&commit.try_commit().unwrap_err());
        assert!(named == *first || named == *second, "{first} and {second} gave {named}");
        [first.to_string(), second.to_string(), named]
    };
    pairs.map(refusal).collect()
}

pub fn compare(backend: Backend) {
    let local = refusals(Backend::Local);
    let differing = Vec::from_iter(refusals(backend).into_iter().filter(|refusal| !local.contains(refusal)));
    assert!(differing.is_empty(), "{differing:?}");
}
