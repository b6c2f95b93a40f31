//! How many rows a source file has for each day. It is all that is known of them once the file is
//! overwritten.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::time::{Interval, IntervalSet, Timestamp, Unit};

const HOURS_KEPT: usize = 48;
const HOUR: i64 = 3600;
const DAY: i64 = 24 * HOUR;

/// By the number of the day or hour since 1970.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RowCounts {
    days: BTreeMap<i64, u64>,
    /// The latest hours, kept for a reader whose intervals are shorter than a day.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    hours: BTreeMap<i64, u64>,
    /// The hours around the time of counting that have rows, kept for any reader.
    #[serde(default, skip_serializing_if = "IntervalSet::is_empty")]
    recent_hours: IntervalSet,
}

impl RowCounts {
    pub fn new(by_hour: BTreeMap<i64, u64>, unit: Unit, now: Timestamp) -> Self {
        let mut days = BTreeMap::new();
        for (hour, rows) in &by_hour {
            *days.entry(hour.div_euclid(24)).or_default() += rows;
        }
        let this_hour = now.as_second() / HOUR;
        let hours_kept = if unit < Unit::Day { HOURS_KEPT } else { 0 };
        let latest = by_hour.range(..=this_hour).rev().take(hours_kept);
        let reach = HOURS_KEPT as i64;
        let recent = by_hour
            .range(this_hour - reach..this_hour + reach)
            .filter_map(|(hour, _)| span(*hour, HOUR));
        Self {
            days,
            hours: latest.map(|(hour, rows)| (*hour, *rows)).collect(),
            recent_hours: recent.collect(),
        }
    }

    /// The last hour with rows that has ended by then, or else the last such day.
    pub fn last_before(&self, time: Timestamp) -> Option<Interval> {
        let hours = self.recent_hours.intersect(&IntervalSet::between(
            Timestamp::MIN,
            Unit::Hour.floor(time),
        ));
        let hour = hours
            .span()
            .and_then(|hours| Interval::new(Unit::Hour.add(hours.end(), -1), hours.end()));
        if hour.is_some() {
            return hour;
        }
        let (day, _) = self
            .days
            .range(..time.as_second().div_euclid(DAY))
            .next_back()?;
        day_span(*day)
    }

    /// The days and hours for which `now` has fewer rows.
    pub fn fewer_in(&self, now: &Self) -> IntervalSet {
        // If `now` has as many hours as are kept, it says nothing about earlier ones.
        let first_kept = if now.hours.len() == HOURS_KEPT {
            now.hours.keys().next()
        } else {
            None
        };
        let hours = self.hours.range(first_kept.copied().unwrap_or(i64::MIN)..);
        let hours = hours.filter(|(hour, rows)| now.hours.get(hour) < Some(rows));
        let days = self
            .days
            .iter()
            .filter(|(day, rows)| now.days.get(day) < Some(rows));
        hours
            .filter_map(|(hour, _)| span(*hour, HOUR))
            .chain(days.filter_map(|(day, _)| day_span(*day)))
            .collect()
    }

    /// The days that have rows.
    pub fn days(&self) -> IntervalSet {
        self.days.keys().filter_map(|day| day_span(*day)).collect()
    }

    /// The rows of the days that have ended by then.
    pub fn before(&self, time: Timestamp) -> u64 {
        self.days
            .range(..time.as_second().div_euclid(DAY))
            .map(|(_, rows)| rows)
            .sum()
    }
}

pub(super) fn day_span(day: i64) -> Option<Interval> {
    span(day, DAY)
}

fn span(number: i64, seconds: i64) -> Option<Interval> {
    let [start, end] =
        [number, number + 1].map(|number| Timestamp::from_second(number * seconds).ok());
    Interval::new(start?, end?)
}
