//! A supervisor may start the next run before the killed one has let go of its files.

use sledq::PersistentQueue;
use tempfile::tempdir;

use crate::support::*;

#[test]
fn an_open_waits_for_an_owner_that_is_still_dying() -> Outcome {
    let program = Program::new(|path| {
        let queue = PersistentQueue::<u32>::open(path)?;
        queue.push(&1)?;
        // Memory that takes the system a while to free, which it does before it closes files.
        let ballast = vec![1_u8; 100 << 20];
        report_and_hang(std::hint::black_box(&ballast).len())
    });
    let dir = tempdir()?;
    for pushed in 1..=5 {
        let mut owner = program.start(dir.path());
        owner.report();
        owner.kill_without_waiting();
        assert_eq!(PersistentQueue::<u32>::open(dir.path())?.len(), pushed);
    }
    Ok(())
}
