//! Cron expressions, by croner and jiff.

use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule, Seconds, Year};
use jiff::tz::{TimeZone, TimeZoneDatabase};

use crate::model::{Error, Result, Timestamp};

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
            .sloppy_ranges(true)
            .fixed_time_rule(FixedTimeRule::NoWildcard)
            .build();
        let cron = parser.parse(expression).map_err(|error| {
            Error::invalid(format!("{expression:?} is not a cron expression: {}; the fields are [second] minute hour day month weekday", error.to_string().trim_end_matches('.')))
        })?;
        let zone = find_zone(jiff::tz::db(), zone)?;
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

fn find_zone(database: &TimeZoneDatabase, name: &str) -> Result<TimeZone> {
    if ["UTC", "Etc/UTC"].iter().any(|utc| utc.eq_ignore_ascii_case(name)) {
        return Ok(TimeZone::UTC);
    }
    database.get(name).map_err(|error| {
        Error::invalid(if database.is_definitively_empty() {
            format!("the time zone {name:?} needs a time zone database, and this system has none; install tzdata, set TZDIR, or use \"UTC\"")
        } else {
            format!("unknown time zone {name:?}: {error}; use an IANA name such as \"Europe/Berlin\" or \"UTC\"")
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn without_a_database_utc_works_and_other_zones_name_what_is_missing() {
        assert_eq!(find_zone(&TimeZoneDatabase::none(), "UTC").unwrap(), TimeZone::UTC);
        let error = find_zone(&TimeZoneDatabase::none(), "Europe/Berlin").unwrap_err();
        assert!(error.to_string().contains("install tzdata"), "{error}");
    }
}
