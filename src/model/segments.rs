//! Cuts a batch where the query changes: at a branch on the date, and where a source's path holds
//! another time.
//!
//! Every interval of a day or more is rendered. Shorter ones are rendered day by day, and searched
//! where two differ, unless the query shows that it changes within days.

use std::collections::BTreeSet;

use super::rendering::{Renderer, Rendering};
use super::{Model, Window};
use crate::error::Result;
use crate::time::{Interval, IntervalSet, Timestamp, Unit, minus_microsecond};

struct Cutter<'a> {
    models: Vec<&'a Model>,
    renderers: Vec<Renderer<'a>>,
    unit: Unit,
    now: Timestamp,
}

/// How the queries are rendered for one interval.
struct RenderedInterval {
    start: Timestamp,
    renderings: Vec<Rendering>,
}

impl Model {
    /// False if `segments` never cuts.
    pub fn may_have_segments(&self) -> bool {
        self.has_batches() && (!self.embedded.is_empty() || self.varies_with_time())
    }

    /// The batches of `times`, each cut into its segments where that can be done.
    pub fn batches(&self, times: &IntervalSet, now: Timestamp) -> Vec<Interval> {
        let segments = |batch| self.segments(batch, now).unwrap_or_else(|_| vec![batch]);
        times
            .batches(self.unit, self.batch_size)
            .flat_map(segments)
            .collect()
    }

    /// Cuts `interval` into the segments for each of which one rendering of the query is right.
    pub fn segments(&self, interval: Interval, now: Timestamp) -> Result<Vec<Interval>> {
        if self.unit.count(interval) < 2 || !self.may_have_segments() {
            return Ok(vec![interval]);
        }
        let mut models: Vec<&Model> = self.embedded.iter().collect();
        if self.varies_with_time() {
            models.push(self);
        }
        let renderers = models.iter().copied().map(Renderer::new).collect();
        let cutter = Cutter {
            models,
            renderers,
            unit: self.unit,
            now,
        };
        let edges: Vec<Timestamp> = [interval.start()]
            .into_iter()
            .chain(cutter.changes(interval))
            .chain([interval.end()])
            .collect();
        let mut segments = Vec::new();
        for segment in edges
            .windows(2)
            .filter_map(|pair| Interval::new(pair[0], pair[1]))
        {
            cutter.add_segment(segment, &mut segments);
        }
        Ok(segments)
    }
}

impl Cutter<'_> {
    fn render(&self, interval: Interval) -> Vec<Rendering> {
        self.renderers
            .iter()
            .map(|renderer| {
                renderer.render(Window {
                    interval,
                    now: self.now,
                })
            })
            .collect()
    }

    fn sample(&self, within: Timestamp) -> RenderedInterval {
        let interval = Interval::ending_at(self.unit.add(within, 1), self.unit);
        RenderedInterval {
            start: interval.start(),
            renderings: self.render(interval),
        }
    }

    /// The starts of the intervals that are rendered otherwise than the one before.
    fn changes(&self, interval: Interval) -> Vec<Timestamp> {
        let mut times: BTreeSet<Timestamp> = starts(interval, self.step(interval)).collect();
        times.insert(self.unit.floor(minus_microsecond(interval.end())));
        // A condition may hold for only a part of a day that it names.
        for date in self.models.iter().flat_map(|model| model.dates_written()) {
            let day = Interval::ending_at(Unit::Day.add(date, 1), Unit::Day);
            times.extend(
                day.overlap(interval)
                    .into_iter()
                    .flat_map(|part| starts(part, self.unit)),
            );
        }
        self.changes_between(times.into_iter())
    }

    /// How far apart the samples may be.
    fn step(&self, interval: Interval) -> Unit {
        if self.unit >= Unit::Day {
            return self.unit;
        }
        let first_day = Interval::new(interval.start(), Unit::Hour.add(interval.start(), 25));
        let first_day = first_day
            .and_then(|day| day.overlap(interval))
            .unwrap_or(interval);
        let mut changes = self.changes_between(starts(first_day, self.unit));
        changes.retain(|time| Unit::Day.floor(*time) != *time);
        let names = |word: &str| {
            self.models
                .iter()
                .any(|model| model.written_text().contains(word))
        };
        if names(".minute")
            || changes
                .iter()
                .filter(|time| Unit::Hour.floor(**time) != **time)
                .count()
                > 1
        {
            self.unit
        } else if names("_hour") || names(".hour") || changes.len() > 1 {
            Unit::Hour
        } else {
            Unit::Day
        }
    }

    fn changes_between(&self, times: impl Iterator<Item = Timestamp>) -> Vec<Timestamp> {
        let mut changes = Vec::new();
        let mut earlier = None;
        for later in times.map(|time| self.sample(time)) {
            if let Some(earlier) = &earlier {
                self.search(earlier, &later, &mut changes);
            }
            earlier = Some(later);
        }
        changes
    }

    fn search(
        &self,
        earlier: &RenderedInterval,
        later: &RenderedInterval,
        changes: &mut Vec<Timestamp>,
    ) {
        if earlier.renderings == later.renderings {
            return;
        }
        let Some(between) = Interval::new(earlier.start, later.start) else {
            return;
        };
        let count = self.unit.count(between) as i64;
        // Most changes are at midnight or on the hour, where the samples are.
        if count == 1
            || self.sample(self.unit.add(later.start, -1)).renderings == earlier.renderings
        {
            changes.push(later.start);
            return;
        }
        let middle = self.sample(self.unit.add(earlier.start, count / 2));
        self.search(earlier, &middle, changes);
        self.search(&middle, later, changes);
    }

    /// Halves a segment until it is rendered as its first interval is. A condition such as
    /// `@start_ds = @end_ds` needs that.
    fn add_segment(&self, segment: Interval, segments: &mut Vec<Interval>) {
        let count = self.unit.count(segment) as i64;
        let shapes =
            |renderings: Vec<Rendering>| renderings.into_iter().map(|rendering| rendering.shape);
        if count < 2
            || shapes(self.render(segment)).eq(shapes(self.sample(segment.start()).renderings))
        {
            segments.push(segment);
            return;
        }
        let middle = self.unit.add(segment.start(), count / 2);
        for half in [
            Interval::new(segment.start(), middle),
            Interval::new(middle, segment.end()),
        ]
        .into_iter()
        .flatten()
        {
            self.add_segment(half, segments);
        }
    }
}

/// The interval's start, and that of each later `step` in it.
fn starts(interval: Interval, step: Unit) -> impl Iterator<Item = Timestamp> {
    std::iter::successors(Some(interval.start()), move |start| {
        Some(step.add(*start, 1))
    })
    .take_while(move |start| *start < interval.end())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Defaults, read_model};
    use crate::sql::Fragment;

    /// The times at which the first quarter of 2026 is cut.
    fn cuts(unit: &str, query: &str) -> Vec<String> {
        let text = format!(
            "MODEL (name s.m, kind INCREMENTAL_BY_TIME_RANGE (time_column t), \
             interval_unit {unit});\n{query}"
        );
        let defaults = Defaults::new(Default::default()).unwrap();
        let model = read_model(&Fragment::whole("m.sql", &text), &defaults, &[])
            .unwrap()
            .models
            .remove(0);
        let [start, end] =
            ["2026-01-01T00:00:00Z", "2026-04-01T00:00:00Z"].map(|time| time.parse().unwrap());
        let segments = model
            .segments(Interval::new(start, end).unwrap(), end)
            .unwrap();
        segments[1..]
            .iter()
            .map(|segment| segment.start().strftime("%m-%d %H:%M").to_string())
            .collect()
    }

    #[test]
    fn a_time_that_is_only_a_value_cuts_nothing() {
        for query in [
            "SELECT t FROM read_csv('a.csv') WHERE t BETWEEN @start_ts AND @end_ts",
            "@DEF(since, @start_ts); SELECT @IF(1 = 1, t) FROM a \
             WHERE t >= @since AND n < @end_millis",
            "JINJA_QUERY_BEGIN; {% set last = end_dt %} SELECT t FROM a WHERE t <= '{{ last }}' \
             JINJA_END;",
        ] {
            assert_eq!(cuts("five_minute", query), [""; 0], "{query}");
        }
    }

    #[test]
    fn a_batch_is_cut_where_the_query_changes() {
        assert_eq!(
            cuts("day", "SELECT @IF(@start_ds >= '2026-02-10', 1, 2) AS t"),
            ["02-10 00:00"]
        );
        let part_of_a_day = "SELECT @IF(@start_ts >= '2026-02-10 10:05' \
            AND @start_ts < '2026-02-10 11:00', 1, 2) AS t";
        assert_eq!(
            cuts("five_minute", part_of_a_day),
            ["02-10 10:05", "02-10 11:00"]
        );
        let monthly = "JINJA_QUERY_BEGIN; \
            FROM read_csv('in/{{ start_date.strftime('%Y-%m') }}.csv') JINJA_END;";
        assert_eq!(cuts("five_minute", monthly), ["02-01 00:00", "03-01 00:00"]);
        assert_eq!(
            cuts("hour", "FROM read_csv('in/' || @start_ds || '.csv')").len(),
            89
        );
        assert_eq!(
            cuts("half_hour", "SELECT @IF(@start_hour = 3, 1, 2) AS t").len(),
            180
        );
        assert_eq!(
            cuts("day", "SELECT @IF(@start_ds = @end_ds, 1, 2) AS t").len(),
            89
        );
    }
}
