//! Ranges of time and sets of them. A set is kept as ranges, never as the units in it.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Timestamp, Unit, minus_microsecond, show};

/// Half-open and never empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "[Timestamp; 2]", try_from = "[Timestamp; 2]")]
pub struct Interval {
    start: Timestamp,
    end: Timestamp,
}

impl Interval {
    pub const ALL: Self = Self {
        start: Timestamp::MIN,
        end: Timestamp::MAX,
    };

    pub fn new(start: Timestamp, end: Timestamp) -> Option<Self> {
        (start < end).then_some(Self { start, end })
    }

    /// The one interval of `unit` that ends at `end`.
    pub fn ending_at(end: Timestamp, unit: Unit) -> Self {
        Self::new(unit.add(end, -1), end).unwrap_or(Self::ALL)
    }

    pub fn start(self) -> Timestamp {
        self.start
    }

    pub fn end(self) -> Timestamp {
        self.end
    }

    pub fn end_of_last_day(self) -> Timestamp {
        Unit::Day.add(minus_microsecond(self.end), 1)
    }

    pub fn overlap(self, other: Self) -> Option<Self> {
        Self::new(self.start.max(other.start), self.end.min(other.end))
    }

    /// The smallest interval that holds both.
    pub fn hull(self, other: Self) -> Self {
        Self {
            start: self.start.min(other.start),
            end: self.end.max(other.end),
        }
    }

    pub fn contains(self, other: Self) -> bool {
        self.start <= other.start && other.end <= self.end
    }
}

impl From<Interval> for [Timestamp; 2] {
    fn from(interval: Interval) -> Self {
        [interval.start, interval.end]
    }
}

impl TryFrom<[Timestamp; 2]> for Interval {
    type Error = &'static str;

    fn try_from([start, end]: [Timestamp; 2]) -> Result<Self, Self::Error> {
        Self::new(start, end).ok_or("an interval must end after it starts")
    }
}

/// Whole days are shown as people give them, with the last day included.
impl fmt::Display for Interval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if [self.start, self.end]
            .iter()
            .any(|edge| Unit::Day.floor(*edge) != *edge)
        {
            let minute = "%Y-%m-%d %H:%M";
            return write!(
                f,
                "{} until {}",
                self.start.strftime(minute),
                self.end.strftime(minute)
            );
        }
        match Unit::Day.floor(minus_microsecond(self.end)) {
            last if last == self.start => f.write_str(&show(last)),
            last => write!(f, "{} to {}", show(self.start), show(last)),
        }
    }
}

/// Sorted, and no two ranges touch.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Vec<Interval>")]
pub struct IntervalSet(Vec<Interval>);

impl IntervalSet {
    pub fn between(start: Timestamp, end: Timestamp) -> Self {
        Interval::new(start, end).into_iter().collect()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = Interval> + '_ {
        self.0.iter().copied()
    }

    /// From the first start to the last end.
    pub fn span(&self) -> Option<Interval> {
        Some(self.0.first()?.hull(*self.0.last()?))
    }

    pub fn union(&self, other: &Self) -> Self {
        self.iter().chain(other.iter()).collect()
    }

    pub fn intersect(&self, other: &Self) -> Self {
        let overlaps = |range: Interval| {
            let first = other
                .0
                .partition_point(|candidate| candidate.end <= range.start);
            other.0[first..]
                .iter()
                .map_while(move |candidate| candidate.overlap(range))
        };
        Self(self.iter().flat_map(overlaps).collect())
    }

    pub fn without(&self, other: &Self) -> Self {
        let starts = std::iter::once(Timestamp::MIN).chain(other.iter().map(Interval::end));
        let ends = other.iter().map(Interval::start).chain([Timestamp::MAX]);
        self.intersect(&Self(
            starts
                .zip(ends)
                .filter_map(|(start, end)| Interval::new(start, end))
                .collect(),
        ))
    }

    /// The set, plus the whole of each of `parts` that it overlaps.
    pub fn with_whole(&self, parts: &[Interval]) -> Self {
        let touched = parts
            .iter()
            .filter(|part| !self.intersect(&(**part).into()).is_empty());
        self.union(&touched.copied().collect())
    }

    /// Every whole unit that the set touches.
    pub fn widen(&self, unit: Unit) -> Self {
        self.map(|range| (unit.floor(range.start), unit.ceil(range.end)))
    }

    /// Every whole unit that the set holds.
    pub fn narrow(&self, unit: Unit) -> Self {
        self.map(|range| (unit.ceil(range.start), unit.floor(range.end)))
    }

    /// Moves each range's edges outwards by a number of units.
    pub fn extend(&self, unit: Unit, back: u32, forward: u32) -> Self {
        self.map(|range| {
            (
                unit.add(range.start, -i64::from(back)),
                unit.add(range.end, forward.into()),
            )
        })
    }

    /// Cuts the ranges into runs of at most `size` units, in order.
    pub fn batches(&self, unit: Unit, size: Option<u32>) -> impl Iterator<Item = Interval> + '_ {
        self.iter().flat_map(move |range| {
            let from = move |start| {
                let end = size.map_or(range.end, |size| {
                    unit.add(start, size.into()).min(range.end)
                });
                Interval::new(start, end)
            };
            std::iter::successors(from(range.start), move |batch| from(batch.end))
        })
    }

    /// How many batches `batches` gives, without making them.
    pub fn batch_count(&self, unit: Unit, size: Option<u32>) -> u64 {
        self.iter()
            .map(|range| size.map_or(1, |size| unit.count(range).div_ceil(size.max(1).into())))
            .sum()
    }

    fn map(&self, edges: impl Fn(Interval) -> (Timestamp, Timestamp)) -> Self {
        self.iter()
            .map(edges)
            .filter_map(|(start, end)| Interval::new(start, end))
            .collect()
    }
}

impl From<Vec<Interval>> for IntervalSet {
    fn from(mut ranges: Vec<Interval>) -> Self {
        ranges.sort_by_key(|range| range.start);
        ranges.dedup_by(|next, kept| {
            let touches = next.start <= kept.end;
            if touches {
                *kept = kept.hull(*next);
            }
            touches
        });
        Self(ranges)
    }
}

impl FromIterator<Interval> for IntervalSet {
    fn from_iter<I: IntoIterator<Item = Interval>>(ranges: I) -> Self {
        ranges.into_iter().collect::<Vec<_>>().into()
    }
}

impl From<Interval> for IntervalSet {
    fn from(interval: Interval) -> Self {
        Self(vec![interval])
    }
}

impl fmt::Display for IntervalSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 4;
        let ranges: Vec<String> = self
            .iter()
            .take(SHOWN)
            .map(|range| range.to_string())
            .collect();
        f.write_str(&ranges.join(", "))?;
        if self.0.len() > SHOWN {
            write!(f, " and {} more", self.0.len() - SHOWN)
        } else {
            Ok(())
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;

    const HOURS: i64 = 120;

    fn hour(n: i64) -> Timestamp {
        Timestamp::from_second(n * 3600).unwrap()
    }

    /// The model that is too simple to be wrong: every hour, listed.
    fn hours(set: &IntervalSet) -> BTreeSet<i64> {
        set.iter()
            .flat_map(|range| range.start.as_second() / 3600..range.end.as_second() / 3600)
            .collect()
    }

    fn sets() -> impl Strategy<Value = IntervalSet> {
        let range = (-HOURS..HOURS, 1..60i64)
            .prop_map(|(at, length)| Interval::new(hour(at), hour(at + length)).unwrap());
        prop::collection::vec(range, 0..6).prop_map(IntervalSet::from)
    }

    fn is_normal(set: &IntervalSet) -> bool {
        set.0.windows(2).all(|pair| pair[0].end < pair[1].start)
    }

    proptest! {
        #[test]
        fn set_operations_agree_with_sets_of_hours(a in sets(), b in sets()) {
            prop_assert_eq!(hours(&a.union(&b)), &hours(&a) | &hours(&b));
            prop_assert_eq!(hours(&a.intersect(&b)), &hours(&a) & &hours(&b));
            prop_assert_eq!(hours(&a.without(&b)), &hours(&a) - &hours(&b));
            prop_assert!([a.union(&b), a.intersect(&b), a.without(&b)].iter().all(is_normal));
        }

        #[test]
        fn widening_takes_touched_days_and_narrowing_whole_ones(set in sets()) {
            let held = hours(&set);
            let day_of = |n: i64| n.div_euclid(24) * 24..n.div_euclid(24) * 24 + 24;
            let touched: BTreeSet<i64> = held.iter().flat_map(|n| day_of(*n)).collect();
            let is_in_whole_day = |n: &i64| day_of(*n).all(|m| held.contains(&m));
            let whole: BTreeSet<i64> = held.iter().copied().filter(is_in_whole_day).collect();
            prop_assert_eq!(hours(&set.widen(Unit::Day)), touched);
            prop_assert_eq!(hours(&set.narrow(Unit::Day)), whole);
        }

        #[test]
        fn batches_cover_the_set_once_and_in_order(
            set in sets(),
            size in prop::option::of(1..30u32),
        ) {
            let batches: Vec<Interval> = set.batches(Unit::Hour, size).collect();
            prop_assert!(batches.windows(2).all(|pair| pair[0].end <= pair[1].start));
            let fits = |batch: &Interval| {
                size.is_none_or(|size| Unit::Hour.count(*batch) <= u64::from(size))
            };
            prop_assert!(batches.iter().all(fits));
            prop_assert_eq!(batches.len() as u64, set.batch_count(Unit::Hour, size));
            prop_assert_eq!(IntervalSet::from(batches), set);
        }

        #[test]
        fn a_set_survives_being_stored(set in sets()) {
            let stored = serde_json::to_string(&set).unwrap();
            prop_assert_eq!(serde_json::from_str::<IntervalSet>(&stored).unwrap(), set);
        }
    }
}
