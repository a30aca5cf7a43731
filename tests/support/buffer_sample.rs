//! What format 3 and schema 2 have added, for their fixtures. Other suites use it too.

use std::time::{Duration, SystemTime};

use sledq::{
    Compression, CoolDown, Hold, JobOptions, Limits, ManualClock, OnDuplicate, QueueOptions, Result, State,
    Store, WhenFull,
};

const HOUR: Duration = Duration::from_secs(3600);
const ROUNDS: [&str; 2] = ["sealed", "journaled"];

/// It stands on 2026-01-01.
pub fn clock() -> ManualClock {
    ManualClock::new(SystemTime::UNIX_EPOCH + Duration::from_secs(1_767_225_600))
}

/// Partly before the checkpoint and partly after.
pub fn fill(store: &Store, checkpoint: fn(&Store) -> Result<()>) -> Result<()> {
    let capped = QueueOptions::new().max_bytes(2500).when_full(WhenFull::DropOldest).expire_after(2 * HOUR);
    let (lines, hooks) = (store.queue_with::<String>("lines", capped)?, store.queue::<u32>("hooks")?);
    let links = store
        .queue_with::<String>("links", QueueOptions::new().compression(Compression::Lz4).time_limit(HOUR))?;
    hooks.set_default_group_limits(Limits::new().ordered(true))?;
    links.set_default_group_limits(
        Limits::new().budget(1).cool_down(CoolDown::times(2.0).between(Duration::ZERO, HOUR)),
    )?;
    for round in ROUNDS {
        lines.push_batch(&["a".repeat(1000), "b".repeat(1000)])?;
        let member = JobOptions::new().group(round);
        (1..=2).try_for_each(|number| hooks.push_with(&number, member.clone()).map(drop))?;
        hooks.try_claim()?.unwrap().fail("it holds up the second")?;

        let updating = member.hold_key(Hold::Forever).on_duplicate(OnDuplicate::Replace);
        links.push_unique(round, &"first ".repeat(100), updating.clone())?;
        let running = links.try_claim()?.unwrap();
        links.push_unique(round, &"successor ".repeat(100), updating.clone())?;
        links.push_unique(format!("{round} beyond the budget"), &"left".to_owned(), updating)?;
        running.retry_after(HOUR, "in backoff")?;
        if round == "sealed" {
            store.queue::<String>("padding")?.push(&"x".repeat(200_000))?;
            store.queue::<String>("padding")?.clear()?;
            checkpoint(store)?;
        }
    }
    Ok(())
}

pub fn assert_it_goes_on(store: &Store, clock: &ManualClock) -> Result<()> {
    let (lines, hooks, links) =
        (store.queue::<String>("lines")?, store.queue::<u32>("hooks")?, store.queue::<String>("links")?);
    store.verify()?;
    assert_eq!(
        (lines.len(), lines.stats()?.totals.dropped, hooks.try_pop()?, links.try_pop()?),
        (2, 2, None, None)
    );
    assert_eq!(hooks.purge(State::Failed, Duration::ZERO).and_then(|_| hooks.pop_batch(9))?, [2, 2]);
    clock.advance(3 * HOUR);
    let mut fetched = links.try_iter().collect::<Result<Vec<_>>>()?;
    fetched.sort();
    assert_eq!(fetched, ["first ", "first ", "successor ", "successor "].map(|text| text.repeat(100)));
    assert_eq!((links.len(), lines.try_pop()?, lines.stats()?.totals.expired), (2, None, 2));
    store.verify().map(drop)
}
