//! The history and the histograms: sampling the [activity](crate::engine::state::activity), storing it, and reading it back.

use crate::engine::runtime::context::StepContext;
use crate::engine::runtime::engine::Engine;
use crate::engine::runtime::engine_state::EngineState;
use crate::engine::state::activity::{HISTORY_SPAN, MINUTE, RECENT_PERIOD, RECENT_SPAN, Samples};
use crate::engine::state::layout::{STORE_HISTORY, TreeKind, decode_json, encode_json, numbered};
use crate::engine::state::queue::QueueState;
use crate::model::{HistoryRequest, Latency, QueueId, Reader, Result, Sample, Timestamp};
use crate::storage::{Head, Key, Reservation, TreeId, Trees};

/// The histograms come after every minute.
const LATENCY_RANK: i64 = i64::MAX;
const DAY_MINUTES: usize = (HISTORY_SPAN.as_secs() / MINUTE.as_secs()) as usize;
/// Of a stored sample, with its key and what the journal adds.
const SAMPLE_BYTES: usize = 160;

/// Turns the tallies into samples.
pub(crate) fn sample(trees: &Trees, EngineState { queues, events, .. }: &mut EngineState) {
    let all = &mut events.activity;
    if all.tallied.is_empty() {
        return;
    }
    let backlog = queues.iter().map(|queue| queue.len(trees) as u64).sum();
    for id in std::mem::take(&mut all.tallied) {
        let Some(queue) = queues.get_mut(id) else { continue };
        let own_backlog = queue.len(trees) as u64;
        let Some((tally, minutes)) =
            queue.activity.as_mut().and_then(|own| Some((own.take_tally()?, &mut own.minutes)))
        else {
            continue;
        };
        minutes.add_minute(Sample { backlog: own_backlog, ..tally });
        all.minutes.add_minute(Sample { backlog, ..tally });
        all.recent.add(Sample { backlog, ..tally }, RECENT_PERIOD, RECENT_SPAN);
    }
}

/// Stores one queue's activity, and in the end the store's. Returns whether that was all.
pub(crate) fn store_next(step: &mut StepContext) -> Result<bool> {
    let Some(&id) = step.state.events.activity.storing.last() else {
        store_samples(step, STORE_HISTORY, step.state.events.activity.minutes.clone(), None)?;
        let all = &mut step.state.events.activity;
        all.minutes = Samples::default();
        all.unstored_since.take_if(|_| all.unstored.is_empty());
        return Ok(true);
    };
    if step.queue(id).is_ok_and(|queue| queue.activity.as_ref().is_some_and(|own| own.has_tally())) {
        sample(step.storage.trees(), step.state);
    }
    if let Some(own) = step.queue(id).ok().and_then(|queue| queue.activity.as_ref()) {
        let (minutes, latency) = (own.minutes.clone(), own.latency.clone());
        store_samples(step, id.tree(TreeKind::History), minutes, Some(latency))?;
    }
    step.state.queues.get_mut(id).into_iter().for_each(QueueState::rest);
    step.state.events.activity.storing.pop();
    Ok(false)
}

/// Adds to what is stored, and removes what is older than a day.
fn store_samples(
    step: &mut StepContext,
    tree: TreeId,
    minutes: Samples,
    latency: Option<Latency>,
) -> Result<()> {
    let (trees, cutoff) = (step.storage.reader(), step.now.wall().minus(HISTORY_SPAN));
    let (mut entries, mut replaced) = (Vec::new(), Vec::new());
    for minute in minutes.0.into_iter().filter(|minute| minute.start >= cutoff) {
        let (key, mut head) = (numbered(minute.start.0), Head::new());
        let stored = trees.head(tree, key)?.map(|stored| parse(trees, key, &stored)).transpose()?;
        replaced.extend(stored.map(|_| key));
        let mut sum = stored.unwrap_or_default();
        sum.add(minute);
        sum.write(&mut head);
        entries.push((key, head));
    }
    if let Some(mut latency) = latency.filter(|latency| *latency != Latency::default()) {
        let stored = stored_latency(trees, tree)?;
        replaced.extend(stored.as_ref().map(|_| numbered(LATENCY_RANK)));
        latency.add(&stored.unwrap_or_default());
        entries.push((numbered(LATENCY_RANK), encode_json(&latency)?));
    }
    if trees.first(tree).is_some_and(|first| first.rank < cutoff.0) {
        let page = trees.scan(tree, Key::MIN, DAY_MINUTES)?;
        replaced.extend(page.into_iter().map(|(key, _)| key).take_while(|key| key.rank < cutoff.0));
    }
    replaced.iter().try_for_each(|&key| trees.prefetch(tree, key))?;
    let bytes =
        (replaced.len() + entries.len()) * SAMPLE_BYTES + entries.last().map_or(0, |(_, head)| head.len());
    if entries.is_empty() {
        return Ok(());
    }
    step.commit(Reservation::to_grow(bytes), |changes| {
        replaced.iter().try_for_each(|&key| changes.commit.remove(tree, key))?;
        entries.into_iter().for_each(|(key, head)| changes.commit.put(tree, key, &head, &[]));
        Ok(())
    })
}

pub(crate) fn latency(engine: &Engine, id: QueueId) -> Result<Latency> {
    engine.read(|storage, state| {
        let own = &state.queues.get(id)?.activity;
        let mut latency = stored_latency(storage.reader(), id.tree(TreeKind::History))?.unwrap_or_default();
        own.iter().for_each(|own| latency.add(&own.latency));
        Ok(latency)
    })
}

pub(crate) fn history(engine: &Engine, request: HistoryRequest) -> Result<Vec<Sample>> {
    let now = engine.clock.wall();
    let (samples, from) = engine.read(|storage, state| {
        sample(storage.trees(), state);
        let HistoryRequest::Minutes(queue, span) = request else {
            return Ok((state.events.activity.recent.clone(), now.minus(RECENT_SPAN)));
        };
        let (tree, unstored) = match queue {
            Some(id) => {
                (id.tree(TreeKind::History), state.queues.get(id)?.activity.as_ref().map(|own| &own.minutes))
            }
            None => (STORE_HISTORY, Some(&state.events.activity.minutes)),
        };
        // The minute that the span begins in counts too.
        let from = now.minus(span.saturating_add(MINUTE).min(HISTORY_SPAN));
        let mut samples = stored_samples(storage.reader(), tree, from, now)?;
        unstored.iter().flat_map(|minutes| &minutes.0).for_each(|minute| samples.add_minute(*minute));
        Ok((samples, from))
    })?;
    Ok(samples.0.into_iter().filter(|sample| from < sample.start && sample.start <= now).collect())
}

fn stored_samples(trees: &mut Trees, tree: TreeId, from: Timestamp, to: Timestamp) -> Result<Samples> {
    let (mut samples, mut from) = (Samples::default(), numbered(from.0));
    loop {
        let mut page = trees.scan(tree, from, DAY_MINUTES)?;
        page.retain(|(key, _)| key.rank <= to.0 && key.rank != LATENCY_RANK);
        let Some((last, _)) = page.last() else { return Ok(samples) };
        from = last.successor();
        page.iter().try_for_each(|(key, value)| {
            parse(trees, *key, &value.head).map(|sample| samples.0.push_back(sample))
        })?;
    }
}

fn stored_latency(trees: &mut Trees, tree: TreeId) -> Result<Option<Latency>> {
    trees.head(tree, numbered(LATENCY_RANK))?.map(|head| decode_json(trees, &head)).transpose()
}

fn parse(trees: &Trees, key: Key, head: &[u8]) -> Result<Sample> {
    Sample::read(Timestamp(key.rank), &mut Reader::new(head))
        .ok_or_else(|| trees.corrupt("a sample of the history makes no sense"))
}
