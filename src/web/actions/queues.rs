//! Changing a queue or one of its groups, and pushing to it.

use std::time::{Duration, SystemTime};

use sledq::{AnyPayload, Backoff, CoolDown, JobOptions, Limits, QueueOptions, Retention, Settings, State};

use super::super::format::jobs;
use super::super::params::Params;
use super::super::problem::{Problem, Result};
use super::super::retention::{RETENTIONS, RetentionKind};
use super::super::visit::Visit;
use super::{Destination, Question};

/// A pause without an end lasts this long.
const CENTURY: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

/// Of the form's `payload`, which is text or JSON as its `format` says.
pub fn payload(visit: &Visit) -> Result<AnyPayload> {
    let rules = visit.store().payload_rules(visit.params.require("queue")?)?;
    // A browser sends each line break of a text area as CRLF.
    let text = visit.params.require("payload")?.replace("\r\n", "\n");
    let payload =
        if visit.params.get("format") == Some("text") { rules.text(&text) } else { rules.json(&text) };
    payload.map_err(|error| Problem::bad_input(error.to_string().replace("drop --json", "choose Text")))
}

pub fn push(visit: &Visit) -> Result<Destination> {
    let (params, queue) = (&visit.params, visit.queue()?);
    let mut options = params.get("group").into_iter().fold(JobOptions::new(), JobOptions::group);
    options = params.parse("score")?.into_iter().fold(options, JobOptions::score);
    options = params.parse("attempts")?.into_iter().fold(options, JobOptions::max_attempts);
    options = params.duration("delay")?.into_iter().fold(options, JobOptions::delay);
    let pushed = queue.try_push_batch([(None, &payload(visit)?)], options)?;
    Ok(("job", pushed.iter().fold(Params::default(), |params, pushed| params.with("id", pushed.id()))))
}

pub fn pause(visit: &Visit) -> Result<Destination> {
    let (queue, time) = (visit.queue()?, visit.params.duration("time")?.unwrap_or(CENTURY).min(CENTURY));
    visit
        .params
        .get("group")
        .map_or_else(|| queue.pause(), |group| queue.pause_group(group, SystemTime::now() + time))?;
    Ok(back(visit, "queue"))
}

pub fn resume(visit: &Visit) -> Result<Destination> {
    let queue = visit.queue()?;
    visit.params.get("group").map_or_else(|| queue.resume(), |group| queue.resume_group(group))?;
    Ok(back(visit, "queue"))
}

pub fn set_limits(visit: &Visit) -> Result<Destination> {
    let (params, queue) = (&visit.params, visit.queue()?);
    let edited = |stored: Limits| {
        let running = params.edited("max_running", Params::parse, stored.get_max_running())?;
        let interval = params.edited("interval", Params::duration, stored.get_min_interval())?;
        let ordered = params.edited("ordered", Params::parse, stored.get_ordered())?;
        let limits = running.into_iter().fold(Limits::new(), Limits::max_running);
        let limits = ordered.into_iter().fold(limits, Limits::ordered);
        let limits = params
            .edited("budget", Params::parse, stored.get_budget())?
            .into_iter()
            .fold(limits, Limits::budget);
        let limits = cool_down(params, stored.get_cool_down())?.into_iter().fold(limits, Limits::cool_down);
        Ok::<_, Problem>(interval.into_iter().fold(limits, Limits::min_interval))
    };
    match params.require("scope")? {
        "group" => {
            let group = params.require("group")?;
            queue.set_group_limits(group, edited(queue.group_limits(group)?)?)?
        }
        "each_group" => queue.set_default_group_limits(edited(queue.settings()?.default_group_limits())?)?,
        _ => queue.set_limits(edited(queue.settings()?.limits())?)?,
    }
    Ok(back(visit, "settings"))
}

fn cool_down(params: &Params, stored: Option<CoolDown>) -> Result<Option<CoolDown>> {
    let (least, longest) = super::super::format::rest_bounds(stored);
    let times = params.edited("rest_times", Params::parse, stored.map(|stored| stored.get_times()))?;
    let least = params.edited("least_rest", Params::duration, least)?;
    let longest = params.edited("longest_rest", Params::duration, longest)?;
    let times = times.or(least.map(|_| 0.0));
    Ok(times.map(|times| {
        CoolDown::times(times).between(least.unwrap_or_default(), longest.unwrap_or(Duration::MAX))
    }))
}

pub fn set_retries(visit: &Visit) -> Result<Destination> {
    let (params, stored) = (&visit.params, visit.queue()?.settings()?);
    let first = params
        .edited("first_wait", Params::duration, Some(stored.backoff().get_first()))?
        .unwrap_or_default();
    let backoff = match params.edited("longest_wait", Params::duration, stored.backoff().get_cap())? {
        Some(cap) if cap < first => {
            return Err(Problem::bad_input("The longest wait cannot be shorter than the first."));
        }
        cap => cap.map_or(Backoff::fixed(first), |cap| Backoff::exponential(first, cap)),
    };
    let attempts = params.edited("attempts", Params::parse_required, stored.max_attempts())?;
    let lease = params.edited("lease", Params::duration, Some(stored.lease()))?.unwrap_or(Duration::MAX);
    store_options(visit, QueueOptions::new().max_attempts(attempts).backoff(backoff).lease(lease))
}

fn retention(params: &Params, kind: &RetentionKind, settings: &Settings) -> Result<Retention> {
    let (stored, field) = ((kind.get)(settings), |part| format!("{}_{part}", kind.name));
    let count = params.edited(&field("count"), Params::parse, stored.get_max_count())?;
    let age = params.edited(&field("age"), Params::duration, stored.get_max_age())?;
    let bytes = params.edited(&field("bytes"), Params::parse, stored.get_max_bytes())?;
    let retention =
        age.into_iter().fold(count.map_or(Retention::all(), Retention::newest), Retention::max_age);
    Ok(bytes.into_iter().fold(retention, Retention::max_bytes))
}

pub fn ask_retention(visit: &Visit) -> Result<Option<Question>> {
    let queue = visit.queue()?;
    let (settings, counts, mut at_risk) = (queue.settings()?, queue.stats()?.counts, [0; State::ALL.len()]);
    for kind in RETENTIONS {
        let (old, new, held) =
            ((kind.get)(&settings), retention(&visit.params, &kind, &settings)?, counts.of(kind.state));
        let may_remove_any = is_tighter(new.get_max_age(), old.get_max_age())
            || is_tighter(new.get_max_bytes(), old.get_max_bytes());
        let surplus = new
            .get_max_count()
            .filter(|_| is_tighter(new.get_max_count(), old.get_max_count()))
            .map_or(0, |max| held.saturating_sub(max));
        // Jobs with and without a result are counted together.
        let at_risk = &mut at_risk[kind.state as usize];
        *at_risk = held.min(*at_risk + if may_remove_any { held } else { surplus });
    }
    let text = |at_risk| format!("Remove up to {}?", jobs(at_risk));
    let consequence = "The new retention applies at once, and what it does not keep is removed for good.";
    Ok(Some(at_risk.iter().sum())
        .filter(|&at_risk| at_risk > 0)
        .map(|at_risk| Question::new(visit, text(at_risk), consequence, "Save and remove")))
}

pub(super) fn is_tighter<T: Ord>(new: Option<T>, old: Option<T>) -> bool {
    new.is_some_and(|new| old.is_none_or(|old| new < old))
}

pub fn set_retention(visit: &Visit) -> Result<Destination> {
    let settings = visit.queue()?.settings()?;
    let set = |options, kind: &RetentionKind| {
        Ok::<_, Problem>((kind.set)(options, retention(&visit.params, kind, &settings)?))
    };
    store_options(visit, RETENTIONS.iter().try_fold(QueueOptions::new(), set)?)
}

pub(super) fn store_options(visit: &Visit, options: QueueOptions) -> Result<Destination> {
    visit.store().untyped_queue_with(visit.queue()?.name(), options)?;
    Ok(back(visit, "settings"))
}

/// `page` of the queue, or its groups if the change was to one of those. A form on the groups of all queues has
/// the place in that list as `from`.
fn back(visit: &Visit, page: &'static str) -> Destination {
    if visit.params.has("from") {
        return ("groups", visit.params.only(&["from"]));
    }
    (if visit.params.has("group") { "groups" } else { page }, visit.params.only(&["queue", "state"]))
}
