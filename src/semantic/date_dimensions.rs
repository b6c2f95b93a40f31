//! Date dimensions: models that are joined by a time alone. Their columns describe a rolling measure's buckets, as the
//! parts of its own time do. Taken for those of a row, they would split a window or cut it short.

use std::collections::BTreeSet;

use sqlparser::ast::{BinaryOperator, Expr};

use super::expression::{Sql, as_reference, conjuncts, reference};
use super::grouping::{Grouping, Selection, nested};
use super::joins::Step;
use super::rolling::{Axis, BUCKET, Buckets, window_cut_short};
use super::{Grain, Layer};
use crate::error::{Error, Result};
use crate::model::Type;

/// The names of a number or a text that stands for a day.
const KEY_ENDINGS: [&str; 6] = ["datekey", "dateid", "datesk", "daykey", "dayid", "daysk"];

/// Starts the name of a key that the query for the buckets gives.
const ABOUT: &str = "\"#about_";

struct DateDimension<'a> {
    model: &'a str,
    /// The time that leads to it, unless a key does.
    joined_time: Option<(String, String)>,
    /// Its column that equals the day of that time.
    day: Option<(String, String)>,
}

impl<'a> Layer<'a> {
    fn date_dimension(&self, step: &Step<'a>) -> Option<DateDimension<'a>> {
        let condition = self.read(step.defined.0, step.defined.1).ok().filter(|_| !step.fans_out())?;
        let [Expr::BinaryOp { left, op: BinaryOperator::Eq, right }] = conjuncts(&condition)[..] else { return None };
        let side = |model: &str| {
            [left, right].into_iter().find_map(|side| {
                let mut columns = self.row(side).ok()?.columns;
                let column = columns.pop_first().filter(|(own, _)| own == model && columns.is_empty())?;
                Some((column, self.rounded(side)))
            })
        };
        let ((from, from_rounded), (to, _)) = (side(step.from)?, side(step.to)?);
        let is_key = |(_, name): &(String, String)| {
            KEY_ENDINGS.iter().any(|ending| name.to_lowercase().replace('_', "").ends_with(ending))
        };
        if ![&from, &to].into_iter().any(|column| self.holds_times(column) || is_key(column)) {
            return None;
        }
        let is_daily = from_rounded.period == Some(Grain::Day.into()) && as_reference(from_rounded.time).is_some();
        let day = (is_daily && self.holds_times(&to)).then_some(to);
        Some(DateDimension { model: step.to, joined_time: self.holds_times(&from).then_some(from), day })
    }

    /// Those on the way from `owner` to `models`.
    fn date_dimensions<'m>(&self, owner: &str, models: impl Iterator<Item = &'m str>) -> Vec<DateDimension<'a>> {
        let tree = self.tree(owner, models).unwrap_or_default();
        tree.iter().filter_map(|step| self.date_dimension(step)).collect()
    }
}

impl Grouping<'_, '_> {
    fn rolling_owners(&self) -> BTreeSet<&str> {
        self.aggregates.iter().filter(|each| each.window.is_some()).map(|each| each.owner.as_str()).collect()
    }

    /// How many joins lie between the rolling measures and `time`, not counting one to a date dimension.
    pub(super) fn distance(&self, time: &Sql) -> usize {
        let trees = self.rolling_owners().into_iter().filter_map(|owner| self.layer.tree(owner, time.models()).ok());
        trees.flatten().filter(|step| self.layer.date_dimension(step).is_none()).count()
    }

    /// The columns among `others` that a date dimension's join puts on the same day as `time`.
    pub(super) fn same_days(&self, time: &Sql, others: &Sql) -> Vec<Expr> {
        let models = || time.models().chain(others.models());
        let dimensions =
            self.rolling_owners().into_iter().flat_map(|owner| self.layer.date_dimensions(owner, models()));
        let pairs = dimensions.filter_map(|dimension| dimension.joined_time.zip(dimension.day));
        let both_ways = pairs.flat_map(|(joined, day)| [(joined.clone(), day.clone()), (day, joined)]);
        let same = both_ways.filter(|(one, other)| time.columns.contains(one) && others.columns.contains(other));
        same.map(|(_, (model, name))| reference(&model, &name)).collect()
    }

    /// Moves the keys and conditions that read a date dimension from the rows of `selection` to the query for its
    /// buckets, `starts`.
    pub(super) fn move_to_buckets(&self, selection: &mut Selection, starts: &mut String) -> Result<()> {
        let time = self.axis.as_ref().map(|axis| axis.time.clone()).unwrap_or_default();
        let read = self.keys.iter().chain(&self.conditions).chain([&time]).flat_map(Sql::models);
        let mut moved = Vec::new();
        for dimension in self.layer.date_dimensions(selection.owner, read) {
            let holds_time = time.models().any(|model| model == dimension.model);
            let is_of_other_time = dimension.joined_time.as_ref().is_some_and(|own| !time.columns.contains(own));
            if holds_time && let Some(joined) = &dimension.joined_time {
                self.check_unread(joined)?;
            }
            if holds_time || !is_of_other_time || self.axis.is_none() {
                moved.extend(self.describe_by(&dimension, &time, selection, starts)?);
            }
        }
        let mut positions = 0..;
        selection.conditions.retain(|_| positions.next().is_some_and(|position| !moved.contains(&position)));
        Ok(())
    }

    /// Windows move along a date dimension's day, so the time that leads to it is no ordinary column.
    fn check_unread(&self, joined: &(String, String)) -> Result<()> {
        if self.cut_times.contains(joined) {
            return Err(window_cut_short(&joined.1));
        }
        let time = Sql::column(&joined.0, &joined.1);
        if self.keys.iter().any(|key| self.layer.is_about_time(key, &time)) {
            return Err(Error::invalid(format!("groups of `{}` would split a rolling window", joined.1))
                .hint("take every date in GROUP BY from one model"));
        }
        Ok(())
    }

    /// Returns the positions of the conditions that now pick buckets.
    fn describe_by(
        &self,
        dimension: &DateDimension,
        time: &Sql,
        selection: &mut Selection,
        starts: &mut String,
    ) -> Result<Vec<usize>> {
        let model = dimension.model;
        let reads = |sql: &Sql| sql.columns.difference(&time.columns).any(|(own, _)| own == model);
        let keys: Vec<usize> = (0..self.keys.len()).filter(|position| reads(&self.keys[*position])).collect();
        let tests: Vec<usize> = self.where_tests.iter().copied().filter(|at| reads(&self.conditions[*at])).collect();
        let conditions: Vec<Sql> = tests.iter().map(|position| self.conditions[*position].clone()).collect();
        let all = || keys.iter().map(|position| &self.keys[*position]).chain(&conditions);
        if all().next().is_none() {
            return Ok(tests);
        }

        let own_day = time.columns.iter().find(|column| {
            column.0 == model && self.layer.column(model, &column.1).is_ok_and(|column| column.of == Type::Date)
        });
        let reads_others = all().flat_map(Sql::models).any(|other| other != model);
        let (Some(Axis { buckets: Some(Buckets { period, .. }), .. }), Some((_, day)), false) =
            (&self.axis, own_day.or(dimension.day.as_ref()), reads_others)
        else {
            return Err(Error::invalid(format!(
                "these columns of {model} would split a rolling window or cut it short"
            ))
            .hint(format!(
                "group by a date of {model} or its date_trunc too, and keep other models out of those \
                     expressions; to leave out rows, use a segment or the measure's `filters`"
            )));
        };

        let mut columns = Vec::new();
        for position in keys {
            let name = format!("{ABOUT}{position}\"");
            columns.push(format!("{} AS {name}", self.keys[position].text));
            selection.keys[position] = self.keys[position].map(|_| name.clone());
        }
        let passes = if conditions.is_empty() { "TRUE".to_owned() } else { Sql::joined(&conditions, "AND").text };
        columns.push(format!("coalesce({passes}, FALSE) AS passes"));
        let day = format!("CAST({} AS TIMESTAMP)", Sql::column(model, day).text);
        let described = format!(
            "SELECT DISTINCT starts.*, {}\nFROM {} AS starts\nLEFT JOIN {} ON {day} + INTERVAL '1 day' > {BUCKET} AND {day} < {BUCKET} + {}",
            columns.join(", "),
            nested(starts),
            self.layer.table(model)?,
            period.interval()
        );
        let counted = format!(
            "SELECT *, count(*) OVER (PARTITION BY {BUCKET}) AS kinds\nFROM {} AS described",
            nested(&described)
        );
        let message = format!(
            "what the query reads of {model} changes within a bucket, which would split a rolling window; \
             group by shorter buckets, or leave out rows with a segment"
        );
        let kept: Vec<&str> =
            selection.keys.iter().map(|key| key.text.as_str()).filter(|key| key.starts_with(ABOUT)).collect();
        *starts = format!(
            "SELECT {}\nFROM {} AS counted\nWHERE CASE WHEN kinds = 1 THEN passes ELSE {} END",
            [&[BUCKET], &kept[..]].concat().join(", "),
            nested(&counted),
            self.layer.failure(&message, "kinds")
        );
        Ok(tests)
    }
}
