//! The limits of a queue and of its groups, as flags.

use std::time::Duration;

use clap::Args;
use serde_json::json;
use sledq::{CoolDown, Limits, Settings, UntypedQueue};

use super::{Shown, time};
use crate::args;
use crate::output::moment;

#[derive(Args)]
#[command(next_help_heading = "Limits")]
#[group(requires = "queue")]
pub struct LimitArgs {
    /// The most jobs that run at once, or none for no limit
    #[arg(long, value_name = "N", value_parser = max_running)]
    max_running: Option<Limit<u32>>,
    /// The most starts in a time, such as 10/s, or none for no limit
    #[arg(long, value_name = "N/TIME", value_parser = min_interval)]
    rate: Option<Limit<Duration>>,
    /// Run one job or set at a time, and let none pass a job that is retried or has failed
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    ordered: Option<bool>,
    /// How many of a group's jobs may ever start, or none
    #[arg(long, value_name = "N", value_parser = budget, requires = "groups")]
    budget: Option<Limit<u64>>,
    /// A group's rest after each job, as a multiple of the job's time: 5x or 5x,1s..30s, or none
    #[arg(long, value_name = "Nx[,TIME..TIME]", value_parser = cool_down, requires = "groups")]
    cool_down: Option<Limit<CoolDown>>,
    /// The limits are for this group, not for the queue as a whole
    #[arg(long, value_name = "NAME", value_parser = args::name(), group = "groups")]
    group: Option<String>,
    /// The limits are for each group that has none of its own
    #[arg(long, group = "groups")]
    each_group: bool,
}

/// `None` removes it.
#[derive(Clone, Copy)]
struct Limit<T>(Option<T>);

impl LimitArgs {
    pub fn change_anything(&self) -> bool {
        self.max_running.is_some()
            || self.rate.is_some()
            || self.ordered.is_some()
            || self.budget.is_some()
            || self.cool_down.is_some()
    }

    pub fn apply(&self, queue: &UntypedQueue) -> sledq::Result<()> {
        match &self.group {
            Some(group) => queue.set_group_limits(group, self.changed(queue.group_limits(group)?)),
            None if self.each_group => {
                queue.set_default_group_limits(self.changed(queue.settings()?.default_group_limits()))
            }
            None => queue.set_limits(self.changed(queue.settings()?.limits())),
        }
    }

    fn changed(&self, old: Limits) -> Limits {
        fn set<T>(
            limits: Limits,
            new: Option<Limit<T>>,
            old: Option<T>,
            set: fn(Limits, T) -> Limits,
        ) -> Limits {
            new.map_or(old, |new| new.0).into_iter().fold(limits, set)
        }
        let mut limits = self.ordered.or(old.get_ordered()).into_iter().fold(Limits::new(), Limits::ordered);
        limits = set(limits, self.max_running, old.get_max_running(), Limits::max_running);
        limits = set(limits, self.rate, old.get_min_interval(), Limits::min_interval);
        limits = set(limits, self.budget, old.get_budget(), Limits::budget);
        set(limits, self.cool_down, old.get_cool_down(), Limits::cool_down)
    }

    pub fn shown(&self, queue: &UntypedQueue, settings: &Settings) -> sledq::Result<Shown> {
        let named = |names: &[&'static str], limits: Limits| {
            let values = [
                json!(limits.get_max_running()),
                json!(limits.get_min_interval().map(rate_of)),
                json!(limits.get_ordered()),
                json!(limits.get_budget()),
                json!(limits.get_cool_down().map(rest_of)),
            ];
            Vec::from_iter(names.iter().copied().zip(values))
        };
        let mut all = named(&["max_running", "rate", "ordered"], settings.limits());
        all.extend(named(
            &[
                "each_group_max_running",
                "each_group_rate",
                "each_group_ordered",
                "each_group_budget",
                "each_group_cool_down",
            ],
            settings.default_group_limits(),
        ));
        if let Some(group) = &self.group {
            all.extend(named(
                &["group_max_running", "group_rate", "group_ordered", "group_budget", "group_cool_down"],
                queue.group_limits(group)?,
            ));
            all.push(("group_paused_until", json!(queue.group_paused_until(group)?.map(moment))));
        }
        Ok(all)
    }
}

/// As a whole number of starts a second or a minute, if it is one to the nanosecond.
fn rate_of(interval: Duration) -> String {
    let in_period = |(unit, seconds): (&str, u64)| {
        let period = Duration::from_secs(seconds);
        let starts = period.div_duration_f64(interval).round() as u32;
        (period.checked_div(starts)?.abs_diff(interval).as_nanos() <= 1).then(|| format!("{starts}/{unit}"))
    };
    [("s", 1), ("m", 60)].into_iter().find_map(in_period).unwrap_or_else(|| format!("1/{}", time(interval)))
}

fn rest_of(cool_down: CoolDown) -> String {
    let times = cool_down.get_times();
    match cool_down.get_between() {
        (Duration::ZERO, Duration::MAX) => format!("{times}x"),
        (min, Duration::MAX) => format!("{times}x,{}..", time(min)),
        (min, max) => format!("{times}x,{}..{}", time(min), time(max)),
    }
}

fn or_none<T>(
    text: &str,
    parse: impl FnOnce(&str) -> Result<T, &'static str>,
) -> Result<Limit<T>, &'static str> {
    (text != "none").then(|| parse(text)).transpose().map(Limit)
}

fn max_running(text: &str) -> Result<Limit<u32>, &'static str> {
    or_none(text, |text| text.parse().ok().filter(|&jobs| jobs > 0).ok_or("write a number from 1, or none"))
}

fn min_interval(text: &str) -> Result<Limit<Duration>, &'static str> {
    or_none(text, args::start_interval)
}

fn budget(text: &str) -> Result<Limit<u64>, &'static str> {
    or_none(text, |text| text.parse().map_err(|_| "write a number of jobs, or none"))
}

fn cool_down(text: &str) -> Result<Limit<CoolDown>, &'static str> {
    let parse = |text: &str| {
        let (times, bounds) = text.split_once(',').unwrap_or((text, ".."));
        let times: f64 = times.strip_suffix('x')?.parse().ok()?;
        let bound = |text: &str, open| if text.is_empty() { Some(open) } else { args::duration(text).ok() };
        let (min, max) = bounds.split_once("..")?;
        let (min, max) = (bound(min, Duration::ZERO)?, bound(max, Duration::MAX)?);
        (times.is_finite() && times >= 0.0 && min <= max).then(|| CoolDown::times(times).between(min, max))
    };
    or_none(text, |text| {
        parse(text).ok_or("write a multiple, and perhaps a least and a longest time, as in 5x or 5x,1s..30s")
    })
}
