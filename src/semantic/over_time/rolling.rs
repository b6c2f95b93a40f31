//! Rolling windows: each row is put into every bucket of time whose window holds it.

use super::axis::{BUCKET, BUCKET_END, Buckets, MICROSECOND, TIME, TimeAxis, extreme};
use crate::error::{Error, Result};
use crate::semantic::expression::{ColumnRef, Sql};
use crate::semantic::grouping::{GroupedQuery, RowSelection, subquery};
use crate::semantic::{RollingWindow, WindowReach};

impl RowSelection<'_> {
    fn join_buckets(&mut self, buckets: &str) {
        self.bucket_join = format!("\nCROSS JOIN {} AS \"#buckets\"", subquery(buckets));
    }

    /// Keeps the rows whose `time` lies in the window around `anchor`.
    fn keep_window(&mut self, window: RollingWindow, time: &Sql, anchor: &str) {
        for (reach, comparison, sign) in [(window.trailing, ">=", '-'), (window.leading, "<", '+')]
        {
            let edge = match reach {
                Some(WindowReach::Unbounded(_)) => continue,
                Some(WindowReach::By(period)) => format!("{anchor} {sign} {}", period.interval()),
                None => anchor.to_owned(),
            };
            self.conditions
                .push(time.map(|time| format!("{time} {comparison} {edge}")));
        }
    }
}

impl GroupedQuery<'_, '_> {
    /// Makes `selection` give each bucket the rows in its window.
    pub fn apply_window(&self, window: RollingWindow, selection: &mut RowSelection) -> Result<()> {
        if let Some((day, periods)) = self.calendar_periods(selection)? {
            selection.join_buckets(&periods);
            selection.keep_window(
                window,
                &day,
                if window.from_start {
                    BUCKET
                } else {
                    BUCKET_END
                },
            );
            return Ok(());
        }
        let Some(axis) = &self.axis else {
            return self.without_anchor(window, selection);
        };
        let Some(anchor) = axis.anchor(window) else {
            return self.without_anchor(window, selection);
        };
        self.check_axis(axis)?;
        self.check_conditions()?;
        if let Some(buckets) = &axis.buckets {
            let starts = self.bucket_starts(axis, buckets, window)?;
            let starts = self.describe_buckets(selection, &axis.time, buckets.period, starts)?;
            for (position, key) in &buckets.keys {
                selection.keys[*position] = key.map(|key| key.replace(TIME, BUCKET));
            }
            selection.join_buckets(&starts);
        } else {
            self.refuse_date_dimensions(selection)?;
        }
        selection.keep_window(window, &axis.time, &anchor);
        Ok(())
    }

    /// With no time to count a window from, only a running total has a value: that of the rows
    /// which pass the conditions.
    fn without_anchor(&self, window: RollingWindow, selection: &mut RowSelection) -> Result<()> {
        // Each group would get only its own rows.
        let mut columns = self.keys.iter().flat_map(|key| &key.columns);
        if let Some((_, name)) = columns.find(|column| self.layer.holds_times(column)) {
            return Err(no_buckets(name));
        }
        if window.trailing != Some(WindowReach::UNBOUNDED) || window.from_start {
            return Err(Error::invalid(
                "a measure with a rolling window needs a time to move along",
            )
            .hint(
                "add a time dimension with a granularity or a date range; in SQL, group by \
                 date_trunc(...) or give WHERE both ends of a range",
            ));
        }
        self.refuse_date_dimensions(selection)?;
        selection.conditions.extend(self.rows_in_range());
        self.check_conditions()
    }

    /// Refuses a condition that would take rows out of a window though it may mean a range.
    fn check_conditions(&self) -> Result<()> {
        let moves_along = |column: &&ColumnRef| {
            self.axis
                .as_ref()
                .is_none_or(|axis| axis.time.columns.contains(column))
        };
        match self.cut_times.iter().find(moves_along) {
            Some((_, name)) => Err(window_cut_short(name)),
            None => Ok(()),
        }
    }

    /// Refuses the groups and conditions that would cut a window into pieces.
    fn check_axis(&self, axis: &TimeAxis) -> Result<()> {
        let name = axis
            .time
            .columns
            .first()
            .map_or("time", |(_, name)| name.as_str());
        let described = axis
            .buckets
            .as_ref()
            .map_or(&[][..], |buckets| &buckets.keys);
        for (position, key) in self.keys.iter().enumerate() {
            if self.layer.is_about_time(key, &axis.time)
                && described.iter().all(|(known, _)| *known != position)
            {
                return Err(no_buckets(name));
            }
        }
        // By cohort and age, the window would move along the cohorts.
        let mut times = self
            .keys
            .iter()
            .flat_map(|key| &key.columns)
            .filter(|column| self.layer.holds_times(column));
        let is_nearer = |(model, name): &&ColumnRef| {
            self.distance(&Sql::column(model, name)) < self.distance(&axis.time)
        };
        if let Some((_, nearer)) = times.find(is_nearer) {
            return Err(no_buckets(nearer));
        }
        if axis.range.as_ref().is_some_and(|range| !range.is_complete) {
            return Err(Error::invalid(format!(
                "WHERE cuts `{name}` into too many ranges for a rolling window"
            ))
            .hint(
                "compare whole buckets, as GROUP BY has them; to leave out rows, give the measure \
                 `filters`",
            ));
        }
        // A week is put in the month of its start, but a plain measure puts each row in its own:
        // they would not line up.
        if let Some(buckets) = &axis.buckets
            && let Some(other) = buckets
                .periods
                .iter()
                .find(|other| !buckets.period.nests_in(**other))
            && self
                .aggregates
                .iter()
                .any(|aggregate| aggregate.window.is_none())
        {
            return Err(Error::invalid(format!(
                "buckets of {} do not fit into those of {other}, so a rolling measure and a plain \
                 one would differ in their groups",
                buckets.period
            ))
            .hint(format!(
                "group by one of the two; in SQL, take parts of the bucket, as in \
                 year(date_trunc('week', {name}))"
            )));
        }
        Ok(())
    }

    /// A query for the buckets in the range. An end that is open is where the rows end.
    fn bucket_starts(
        &self,
        axis: &TimeAxis,
        buckets: &Buckets,
        window: RollingWindow,
    ) -> Result<String> {
        let spans = axis.range.as_ref().map_or(&[][..], |range| &range.spans);
        let step = buckets.period.interval();
        let start = spans
            .iter()
            .map(|span| span.start.clone())
            .collect::<Option<_>>();
        let end = spans
            .iter()
            .map(|span| span.end.clone())
            .collect::<Option<_>>();
        // A range may be far wider than the rows, and a bucket that reaches none only costs time.
        let first = match (
            start.and_then(|all| extreme("least", all)),
            reached("first_row", '-', window.leading),
        ) {
            (None, _) => "first_row".to_owned(),
            (Some(start), None) => start,
            (Some(start), Some(reached)) => format!("greatest({start}, {reached} - {step})"),
        };
        let last = match (
            end.and_then(|all| extreme("greatest", all)),
            reached("last_row", '+', window.trailing),
        ) {
            (None, _) => "last_row".to_owned(),
            (Some(end), None) => format!("{end} - {MICROSECOND}"),
            (Some(end), Some(reached)) => format!("least({end} - {MICROSECOND}, {reached})"),
        };
        let table = self
            .layer
            .table(axis.time.models().next().unwrap_or_default())?;
        let rows = format!(
            "SELECT min({0}) AS first_row, max({0}) AS last_row FROM {table}",
            axis.time.text
        );
        let earliest = format!(
            "CAST({} AS TIMESTAMP)",
            buckets.start_of_time.replace(TIME, &first)
        );
        let ends =
            format!("SELECT {earliest} AS earliest, {last} AS latest FROM ({rows}) AS extent");
        let bounds = format!("earliest, latest, {step}");
        let series = self
            .layer
            .dialect
            .rules()
            .generated
            .series_in_select
            .replace("{bounds}", &bounds);
        let all = format!("SELECT {series} AS bucket FROM ({ends}) AS ends");
        let all = format!("SELECT CAST(bucket AS TIMESTAMP) AS {BUCKET} FROM ({all}) AS series");
        let Some(range) = &axis.range else {
            return Ok(all);
        };
        Ok(format!(
            "SELECT {BUCKET} FROM ({all}) AS starts WHERE {}",
            range.meets_bucket(buckets.period)
        ))
    }
}

fn window_cut_short(time: &str) -> Error {
    Error::invalid(format!(
        "WHERE tests `{time}` in a way that would cut a rolling window short"
    ))
    .hint(format!(
        "write a range, as in {time} >= '2026-01-01' AND {time} < '2026-02-01'; to leave out rows, \
         use a segment or the measure's `filters`"
    ))
}

fn no_buckets(time: &str) -> Error {
    Error::invalid(format!(
        "a rolling window needs each group to be one bucket of `{time}`, and these are not"
    ))
    .hint(format!(
        "group by date_trunc('month', {time}) or CAST({time} AS DATE), and write other expressions \
         of `{time}` over that; in JSON, give it a granularity and leave it out of `dimensions`"
    ))
}

/// The furthest anchor whose window can hold `row`, if there is one.
fn reached(row: &str, sign: char, reach: Option<WindowReach>) -> Option<String> {
    match reach {
        Some(WindowReach::Unbounded(_)) => None,
        // A month before 31 March is in February, and a month after that is three days short.
        Some(WindowReach::By(period)) => Some(format!(
            "{row} {sign} {} {sign} INTERVAL '3 days'",
            period.interval()
        )),
        None => Some(row.to_owned()),
    }
}
