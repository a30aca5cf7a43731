//! An import is whole or absent.

use std::io::{self, BufReader, Read};

use sledq::{Error, JobOptions, Store};

use crate::support::*;

/// Two queues, of which the second waits for a batch in the first.
fn export() -> String {
    let store = Store::temporary().unwrap();
    let (batch, queue) = (store.batch("all").unwrap(), store.queue::<u32>("a").unwrap());
    (0..100).for_each(|number| _ = queue.push_with(&number, JobOptions::new().in_batch(&batch)).unwrap());
    store.queue("b").unwrap().push_with(&0, JobOptions::new().after_batch(&batch)).unwrap();
    export_of(&store)
}

/// Reads as `text`, and calls `halfway` once half of it is imported.
fn pausing(text: &str, halfway: impl FnMut()) -> impl io::BufRead {
    struct Pause<F>(F);

    impl<F: FnMut()> Read for Pause<F> {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            self.0();
            Ok(0)
        }
    }
    let (first, second) = text.as_bytes().split_at(text.len() / 2);
    BufReader::new(first.chain(Pause(halfway)).chain(second))
}

#[test]
fn one_that_is_killed_leaves_nothing_and_can_be_run_again() -> Outcome {
    let program = Program::new(|path| {
        let store = Store::open(path)?;
        store.queue::<u32>("earlier")?;
        store.import(pausing(&export(), || report_and_hang("halfway")))?;
        Ok(())
    });
    let (dir, repaired) = (tempfile::tempdir()?, tempfile::tempdir()?);
    program.start(dir.path()).report();
    assert_eq!(sledq::repair(dir.path(), repaired.path())?.jobs, 0);

    let store = Store::open(dir.path())?;
    let found = store.verify()?;
    assert_eq!((found.queues, found.jobs, found.batches), (1, 0, 0));
    assert_eq!(store.import(export().as_bytes())?, 101);
    store.close()?;
    assert_eq!(Store::open(dir.path())?.verify()?.jobs, 101);
    Ok(())
}

#[test]
fn nobody_takes_or_copies_a_part_of_one() -> Outcome {
    let (store, mut taker) = (Store::temporary()?, None);
    store.import(pausing(&export(), || {
        let queue = store.queue::<u32>("a").unwrap();
        assert_eq!(queue.try_pop().unwrap(), None);
        assert_fails!(store.export(io::sink()), Error::Importing);
        taker = Some(blocked(&queue, |queue| queue.pop()));
    }))?;
    assert_eq!(taker.unwrap().join()?, Some(0));
    Ok(())
}
