//! Changing a queue or one of its groups, and pushing to it.

use std::time::{Duration, SystemTime};

use sledq::{AnyPayload, Backoff, CoolDown, JobOptions, Limits, QueueOptions, Retention, Settings, State};

use super::super::params::{Params, missing};
use super::super::problem::{Problem, Result};
use super::super::retention::{RETENTIONS, RetentionKind};
use super::super::typed;
use super::super::visit::Visit;
use super::outcome::{Done, Question, ask_to_remove};

pub const ORDERS: [(Option<bool>, &str, &str); 3] =
    [(None, "", "not set"), (Some(true), "true", "yes"), (Some(false), "false", "no")];
/// A pause without an end lasts this long.
const CENTURY: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

/// Of the form's `payload`, which is text or JSON as its `format` says.
pub fn payload(visit: &Visit, queue: &str) -> Result<AnyPayload> {
    let rules = visit.store().payload_rules(queue)?;
    // A browser sends each line break of a text area as CRLF.
    let text = visit.params.require("payload")?.replace("\r\n", "\n");
    let payload =
        if visit.params.get("format") == Some("text") { rules.text(&text) } else { rules.json(&text) };
    payload.map_err(|error| Problem::bad_input(error.to_string().replace("drop --json", "choose Text")))
}

pub fn push(visit: &Visit) -> Result<Done> {
    let (params, queue) = (&visit.params, visit.queue()?);
    let mut options = visit.group()?.into_iter().fold(JobOptions::new(), JobOptions::group);
    options = params.read("score", typed::score)?.into_iter().fold(options, JobOptions::score);
    options = params.read("attempts", typed::positive)?.into_iter().fold(options, JobOptions::max_attempts);
    options = params.read("delay", typed::duration)?.into_iter().fold(options, JobOptions::delay);
    let pushed = queue.try_push_batch([(None, &payload(visit, queue.name())?)], options)?;
    let job = pushed.iter().fold(Params::default(), |params, pushed| params.with("id", pushed.id()));
    Ok(Done::changed("job", job, format!("Pushed this job to the queue “{}”.", queue.name())))
}

/// The group that the form is about, if it is not about the whole queue. That of the jobs without one has no name.
fn group<'a>(visit: &'a Visit) -> Result<Option<&'a str>> {
    match visit.group()? {
        None if visit.params.has("group") => Err(missing("group")),
        None if visit.params.get("scope") == Some("group") => Ok(Some("")),
        group => Ok(group),
    }
}

/// It leads to `page` of the queue, or to its groups. `say` gets what was changed, in words.
fn done(visit: &Visit, page: &'static str, say: impl Fn(&str) -> String) -> Result<Done> {
    let (queue, this) = (visit.params.require("queue")?, visit.params.only(&["queue"]));
    Ok(match group(visit)? {
        Some(group) => Done::changed("groups", this, say(&format!("the group “{group}” of “{queue}”"))),
        None if visit.params.get("scope") == Some("each_group") => {
            Done::changed(page, this, say(&format!("each group of “{queue}”")))
        }
        None => Done::changed(page, this, say(&format!("the queue “{queue}”"))),
    })
}

pub fn pause(visit: &Visit) -> Result<Done> {
    let (queue, time) =
        (visit.queue()?, visit.params.read("time", typed::duration)?.unwrap_or(CENTURY).min(CENTURY));
    let was_paused = match group(visit)? {
        Some(group) => queue.pause_group(group, SystemTime::now() + time).map(|()| false)?,
        None => (queue.settings()?.is_paused(), queue.pause()?).0,
    };
    let unchanged = format!("The queue “{}” was paused already.", queue.name());
    Ok(done(visit, "queue", |it| format!("Paused {it}."))?.or_unless(!was_paused, unchanged))
}

pub fn resume(visit: &Visit) -> Result<Done> {
    let queue = visit.queue()?;
    let (was_paused, ()) = match group(visit)? {
        Some(group) => (queue.group_paused_until(group)?.is_some(), queue.resume_group(group)?),
        None => (queue.settings()?.is_paused(), queue.resume()?),
    };
    let say =
        |it: &str| if was_paused { format!("Resumed {it}.") } else { format!("There was no pause of {it}.") };
    done(visit, "queue", say).map(|done| done.unchanged_unless(was_paused))
}

pub fn set_limits(visit: &Visit) -> Result<Done> {
    let (params, queue) = (&visit.params, visit.queue()?);
    let edited = |stored: Limits| {
        let running = params.edited("max_running", typed::positive, stored.get_max_running())?;
        let interval = params.edited("interval", typed::duration, stored.get_min_interval())?;
        let ordered = params.chosen("ordered", &ORDERS, stored.get_ordered())?;
        let limits = running.into_iter().fold(Limits::new(), Limits::max_running);
        let limits = ordered.into_iter().fold(limits, Limits::ordered);
        let limits = params
            .edited("budget", typed::whole, stored.get_budget())?
            .into_iter()
            .fold(limits, Limits::budget);
        let limits = cool_down(params, stored.get_cool_down())?.into_iter().fold(limits, Limits::cool_down);
        Ok::<_, Problem>(interval.into_iter().fold(limits, Limits::min_interval))
    };
    match params.require("scope")? {
        "group" => {
            let group = visit.group()?.ok_or_else(|| missing("group"))?;
            queue.set_group_limits(group, edited(queue.group_limits(group)?)?)?
        }
        "each_group" => queue.set_default_group_limits(edited(queue.settings()?.default_group_limits())?)?,
        _ => queue.set_limits(edited(queue.settings()?.limits())?)?,
    }
    done(visit, "settings", |it| format!("Saved the limits of {it}."))
}

fn cool_down(params: &Params, stored: Option<CoolDown>) -> Result<Option<CoolDown>> {
    let (least, longest) = super::super::format::rest_bounds(stored);
    let times = params.edited("rest_times", typed::factor, stored.map(|stored| stored.get_times()))?;
    let least = params.edited("least_rest", typed::duration, least)?;
    let longest = params.edited("longest_rest", typed::duration, longest)?;
    let times = times.or(least.map(|_| 0.0));
    Ok(times.map(|times| {
        CoolDown::times(times).between(least.unwrap_or_default(), longest.unwrap_or(Duration::MAX))
    }))
}

pub fn set_retries(visit: &Visit) -> Result<Done> {
    let (params, stored) = (&visit.params, visit.queue()?.settings()?);
    let first =
        params.edited("first_wait", typed::duration, Some(stored.backoff().get_first()))?.unwrap_or_default();
    let backoff = match params.edited("longest_wait", typed::duration, stored.backoff().get_cap())? {
        Some(cap) if cap < first => {
            return Err(Problem::bad_input("“Doubling up to” cannot be shorter than “First wait”."));
        }
        cap => cap.map_or(Backoff::fixed(first), |cap| Backoff::exponential(first, cap)),
    };
    let attempts = params
        .edited("attempts", typed::positive, Some(stored.max_attempts()))?
        .ok_or_else(|| missing("attempts"))?;
    let lease = params.edited("lease", typed::duration, Some(stored.lease()))?.unwrap_or(Duration::MAX);
    let time_limit =
        params.edited("time_limit", typed::duration, stored.time_limit())?.unwrap_or(Duration::MAX);
    let options = QueueOptions::new().max_attempts(attempts).backoff(backoff).lease(lease);
    store_options(visit, "settings for attempts", options.time_limit(time_limit))
}

fn retention(params: &Params, kind: &RetentionKind, settings: &Settings) -> Result<Retention> {
    let (stored, field) = ((kind.get)(settings), |part| format!("{}_{part}", kind.name));
    let count = params.edited(&field("count"), typed::whole, stored.get_max_count())?;
    let age = params.edited(&field("age"), typed::duration, stored.get_max_age())?;
    let bytes = params.edited(&field("bytes"), typed::size, stored.get_max_bytes())?;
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
    let consequence = "The new retention applies at once, and what it does not keep is removed for good.";
    Ok(ask_to_remove(visit, at_risk.iter().sum(), consequence))
}

pub(super) fn is_tighter<T: Ord>(new: Option<T>, old: Option<T>) -> bool {
    new.is_some_and(|new| old.is_none_or(|old| new < old))
}

pub fn set_retention(visit: &Visit) -> Result<Done> {
    let settings = visit.queue()?.settings()?;
    let set = |options, kind: &RetentionKind| {
        Ok::<_, Problem>((kind.set)(options, retention(&visit.params, kind, &settings)?))
    };
    store_options(visit, "retention", RETENTIONS.iter().try_fold(QueueOptions::new(), set)?)
}

pub(super) fn store_options(visit: &Visit, what: &str, options: QueueOptions) -> Result<Done> {
    visit.store().untyped_queue_with(visit.queue()?.name(), options)?;
    done(visit, "settings", |it| format!("Saved the {what} of {it}."))
}
