//! When a model's intervals become due.

use std::cell::RefCell;
use std::collections::HashMap;

use croner::parser::{CronParser, Seconds};
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use super::{Timestamp, Unit};
use crate::error::{Error, Result};

/// Enough ticks to meet February in a monthly schedule, and both gaps of a twice-daily one.
const TICKS_SAMPLED: usize = 14;

thread_local! {
    /// Thousands of models ask the same few schedules about the same instant.
    static LAST_ANSWERS: RefCell<HashMap<Cron, (Timestamp, Timestamp)>> = RefCell::default();
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Cron {
    pub expression: String,
    pub zone: Option<String>,
}

impl Cron {
    pub fn new(expression: &str, zone: Option<&str>) -> Result<Self> {
        let cron = Self {
            expression: expression.trim().to_owned(),
            zone: zone.map(str::to_owned),
        };
        cron.last_tick(Timestamp::UNIX_EPOCH)?;
        Ok(cron)
    }

    /// The latest tick at or before `now`.
    pub fn last_tick(&self, now: Timestamp) -> Result<Timestamp> {
        if let Some((asked_at, tick)) = LAST_ANSWERS.with_borrow(|known| known.get(self).copied())
            && asked_at == now
        {
            return Ok(tick);
        }
        let tick = self.find_last_tick(now)?;
        LAST_ANSWERS.with_borrow_mut(|known| known.insert(self.clone(), (now, tick)));
        Ok(tick)
    }

    fn find_last_tick(&self, now: Timestamp) -> Result<Timestamp> {
        let now = Timestamp::from_second(now.as_second())
            .unwrap_or(now)
            .to_zoned_datetime(self.time_zone()?);
        let tick = self
            .pattern()?
            .find_previous_occurrence(&now, true)
            .map_err(|_| self.refused("it never ticks"))?;
        Ok(tick.timestamp())
    }

    /// The earliest tick after `now`.
    pub fn next_tick(&self, now: Timestamp) -> Option<Timestamp> {
        let now = Timestamp::from_second(now.as_second())
            .ok()?
            .to_zoned_datetime(self.time_zone().ok()?);
        Some(
            self.pattern()
                .ok()?
                .find_next_occurrence(&now, false)
                .ok()?
                .timestamp(),
        )
    }

    /// The longest unit that fits between any two ticks.
    pub fn unit(&self) -> Result<Unit> {
        let from = Timestamp::UNIX_EPOCH.to_zoned_datetime(TimeZone::UTC);
        let ticks: Vec<i64> = self
            .pattern()?
            .iter_after(from)
            .take(TICKS_SAMPLED)
            .map(|tick| tick.timestamp().as_second())
            .collect();
        Ok(Unit::fitting(
            ticks
                .windows(2)
                .map(|pair| pair[1] - pair[0])
                .min()
                .unwrap_or(i64::MAX),
        ))
    }

    fn pattern(&self) -> Result<croner::Cron> {
        let expression = if self.expression == "@midnight" {
            "@daily"
        } else {
            &self.expression
        };
        let parser = CronParser::builder()
            .seconds(Seconds::Disallowed)
            .sloppy_ranges(true)
            .build();
        parser
            .parse(expression)
            .map_err(|cause| self.refused(cause))
    }

    fn time_zone(&self) -> Result<TimeZone> {
        let Some(zone) = &self.zone else {
            return Ok(TimeZone::UTC);
        };
        super::zone(zone).ok_or_else(|| {
            Error::invalid(format!("`{zone}` is not a time zone"))
                .hint("use a name such as 'Europe/Oslo'")
        })
    }

    fn refused(&self, cause: impl std::fmt::Display) -> Error {
        Error::invalid(format!(
            "`{}` is not a usable cron expression: {cause}",
            self.expression
        ))
        .hint(
            "write five fields, as in '0 6 * * *', or @hourly, @daily, @weekly, @monthly or \
             @yearly",
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_unit_follows_the_shortest_gap() {
        let unit = |expression| Cron::new(expression, None).unwrap().unit().unwrap();
        assert_eq!(unit("*/5 * * * *"), Unit::FiveMinute);
        assert_eq!(unit("0 6,18 * * *"), Unit::Hour);
        assert_eq!(unit("@weekly"), Unit::Day);
        assert_eq!(unit("@monthly"), Unit::Month);
        assert_eq!(unit("@yearly"), Unit::Year);
    }

    #[test]
    fn a_tick_counts_from_its_own_instant_and_in_its_own_zone() {
        let tick = |zone, now: &str| {
            Cron::new("0 6 * * *", zone)
                .unwrap()
                .last_tick(now.parse().unwrap())
                .unwrap()
        };
        assert_eq!(
            tick(None, "2026-01-04T06:00:00.5Z").to_string(),
            "2026-01-04T06:00:00Z"
        );
        assert_eq!(
            tick(None, "2026-01-04T05:59:59Z").to_string(),
            "2026-01-03T06:00:00Z"
        );
        assert_eq!(
            tick(Some("Europe/Oslo"), "2026-07-04T05:00:00Z").to_string(),
            "2026-07-04T04:00:00Z"
        );
    }

    #[test]
    fn every_tick_comes_once_and_in_order_when_the_clocks_change() {
        for (expression, day, expected) in [
            (
                "30 2 * * *",
                "2026-03-28T12:00:00Z",
                ["03-29 01:00", "03-30 00:30", "03-31 00:30"],
            ),
            (
                "30 2 * * *",
                "2026-10-24T12:00:00Z",
                ["10-25 00:30", "10-26 01:30", "10-27 01:30"],
            ),
            (
                "0 * * * *",
                "2026-03-28T23:30:00Z",
                ["03-29 00:00", "03-29 01:00", "03-29 02:00"],
            ),
            (
                "0 * * * *",
                "2026-10-24T23:30:00Z",
                ["10-25 00:00", "10-25 01:00", "10-25 02:00"],
            ),
        ] {
            let cron = Cron::new(expression, Some("Europe/Oslo")).unwrap();
            let ticks: Vec<Timestamp> =
                std::iter::successors(day.parse().ok(), |at| cron.next_tick(*at))
                    .skip(1)
                    .take(3)
                    .collect();
            assert_eq!(
                ticks
                    .iter()
                    .map(|tick| tick.strftime("%m-%d %H:%M").to_string())
                    .collect::<Vec<_>>(),
                expected
            );
            for pair in ticks.windows(2) {
                for second in (pair[0].as_second()..pair[1].as_second()).step_by(600) {
                    let now = Timestamp::from_second(second).unwrap();
                    assert_eq!(
                        (cron.last_tick(now).unwrap(), cron.next_tick(now)),
                        (pair[0], Some(pair[1])),
                        "{expression} at {now}"
                    );
                }
            }
        }
    }

    #[test]
    fn a_schedule_that_never_ticks_is_refused() {
        assert!(Cron::new("0 0 31 2 *", None).is_err());
    }
}
