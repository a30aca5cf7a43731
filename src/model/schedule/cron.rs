//! Cron expressions, by croner and jiff.

use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule, Seconds, Year};
use jiff::tz::TimeZone;

use crate::model::error::{Error, Result};
use crate::model::time::Timestamp;

pub(crate) struct ZonedCron {
    cron: Cron,
    zone: TimeZone,
}

impl ZonedCron {
    pub fn parse(expression: &str, zone: &str) -> Result<Self> {
        // As in Vixie cron, `30 1,2 * * *` names fixed times, which a clock change neither
        // repeats nor skips.
        let parser = CronParser::builder()
            .seconds(Seconds::Optional)
            .year(Year::Disallowed)
            .fixed_time_rule(FixedTimeRule::NoWildcard)
            .build();
        let cron = parser.parse(expression).map_err(|error| {
            Error::invalid(format!("{expression:?} is not a cron expression: {error}; the fields are [second] minute hour day month weekday"))
        })?;
        let zone = TimeZone::get(zone).map_err(|error| {
            Error::invalid(format!(
                "unknown time zone {zone:?}: {error}; use an IANA name such as \"Europe/Berlin\" or \"UTC\""
            ))
        })?;
        let parsed = Self { cron, zone };
        // It has no year field, so one that matches at all does so after any date.
        match parsed.after(Timestamp(0)) {
            Some(_) => Ok(parsed),
            None => Err(Error::invalid(format!(
                "the cron expression {expression:?} never matches a date; check its day and month"
            ))),
        }
    }

    pub fn after(&self, time: Timestamp) -> Option<Timestamp> {
        const NANOS_PER_SECOND: i64 = 1_000_000_000;
        let start = jiff::ZonedDateTime::new(
            jiff::Timestamp::from_second(time.0.div_euclid(NANOS_PER_SECOND)).ok()?,
            self.zone.clone(),
        );
        let next = self.cron.find_next_occurrence(&start, false).ok()?;
        next.timestamp().as_second().checked_mul(NANOS_PER_SECOND).map(Timestamp).filter(|&next| next > time)
    }
}
