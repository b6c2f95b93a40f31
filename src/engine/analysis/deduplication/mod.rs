//! A query that keeps one version of each row, as `QUALIFY row_number() OVER (PARTITION BY id ...) = 1` does.
//!
//! It cannot see a version whose file has gone. The model's table still has that one, so the two are compared there.
//! Where the table lacks the key, the state has the keys of each interval.

pub mod blends;
mod choices;
mod grouped_choices;
mod ranked_keys;
pub mod ranking;
mod self_comparisons;
pub mod tombstones;
mod unions;
mod version_order;
mod window_choices;

use std::collections::{BTreeMap, HashSet};

use datafusion::common::{NullEquality, ScalarValue};
use datafusion::logical_expr::{Expr, ExprSchemable, JoinType, LogicalPlan, LogicalPlanBuilder, cast, lit, when};

use self::choices::{Choice, filtered, find_choices};
use self::ranking::is_live;
use self::tombstones::Winners;
use self::unions::{Branch, branches};
use self::version_order::{Order, aliased, all_of, of, selected_key, without_rows_like};
use super::conditions::Conditions;
use super::conditions::bounds::{BatchTime, Literals, bound};
use super::conditions::models::Input;
use super::conditions::outline::Outline;
use super::lost_input::key_sets::{Keys, combined_numbers};
use super::lost_input::shortfall::times_in;
use super::plans::{contains, is_moment, is_subquery, is_time, named, replace};
use crate::engine::Rows;
use crate::error::Result;
use crate::functions::without_casts;
use crate::model::{Column, Model, Type, Window};
use crate::snapshot::KeySet;
use crate::time::{Interval, IntervalSet, TimeFormat, Timestamp, Unit, minus_microsecond};

const IS_UNDECIDED: &str = "is undecided";

/// How the versions of a row are told apart by the model's own columns.
pub struct Versions {
    /// The model, as one by the time that two versions may differ in.
    pub by_time: Model,
    /// The paths of the sources that the versions come from.
    pub sources: Vec<Vec<String>>,
    /// The first, where a `UNION` has several.
    choice: Choice,
    /// Those that may leave out the version that they have chosen, as they do a deletion.
    with_deletions: Vec<Branch>,
    columns: Vec<Column>,
    /// A position in `columns`, like those below.
    time: usize,
    /// `None` unless the model selects all of it, and its rows all come from one choice.
    key: Option<Vec<usize>>,
    order: Order,
    batch_time: BatchTime,
}

/// The versions that give way to one of another time, each by its key and time.
pub struct Losers<'e>(Rows<'e>);

/// By the start of each interval.
type KeysByTime = BTreeMap<Timestamp, Keys>;

impl Conditions<'_> {
    /// `None` unless versions that come from files, and lie in different intervals, take each other's place.
    pub fn versions(&self, batch: Interval) -> Option<Versions> {
        let columns = self.snapshot.query_columns();
        let own = self.outline_through_full_models(batch)?;
        let time = self.placing_column().or_else(|| self.compared_as_date(&own))?;
        let mut choices = Some(find_choices(&own.plan, time)).filter(|choices| !choices.is_empty())?;
        let other = self.outline_through_full_models(Window::made_up(0).interval)?;
        let batch_time = Literals::of(&own.plan).beyond(&Literals::of(&other.plan));
        // Such a one chooses among one batch's rows, and other batches have their own.
        choices.retain(|choice| !batch_time.is_in_plan(&choice.winners));
        let paths_at_any_time = |input: &Input| match input {
            Input::Files(paths) => other.inputs.values().any(|known| known == input).then(|| paths.clone()),
            Input::Table(_) => None,
        };
        let inputs = choices.iter().flat_map(|choice| own.scans_below(&choice.winners)).flatten();
        let sources: Vec<_> = inputs.filter_map(paths_at_any_time).collect();
        let mut with_deletions = branches(&own, &choices, &batch_time);
        with_deletions.retain(|branch| is_live(&choices[branch.position], &batch_time).is_some());
        let choice = choices.into_iter().next().filter(|_| !sources.is_empty())?;

        Some(Versions {
            by_time: self.by_column(time),
            sources,
            columns: columns.to_vec(),
            time,
            key: selected_key(&choice, columns).filter(|_| !choice.above.is_in_union),
            with_deletions,
            order: Order::of(&own, &choice, columns),
            batch_time,
            choice,
        })
    }

    /// The position of a source's text or number in the key, which the query compares with dates once it has chosen.
    fn compared_as_date(&self, own: &Outline) -> Option<usize> {
        let is_date = |limit: &Expr, of: &Type| {
            let row = LogicalPlanBuilder::empty(true).project([limit.clone()]).ok()?.build().ok()?;
            let text = Rows::named_by_schema(self.engine, row, 0).sample(1).ok()?.rows.pop()?.pop()??;
            TimeFormat::new(None, *of != Type::Text).parse(&text).ok()
        };
        self.key_columns().into_iter().find(|at| {
            let Some(Choice { above, .. }) = find_choices(&own.plan, *at).pop() else { return false };
            let column = &self.snapshot.query_columns()[*at];
            let value = above.values[*at].as_ref().map(without_casts);
            let mut bounds = above.tests.iter().filter_map(bound);
            bounds
                .any(|(tested, _, limit)| Some(without_casts(tested)) == value && is_date(limit, &column.of).is_some())
        })
    }

    pub fn outline_through_full_models(&self, interval: Interval) -> Option<Outline> {
        let window = Window { interval, now: self.engine.now };
        Outline::through_full_models(self.engine, self.models, self.snapshot, window).ok()
    }

    /// Whether the tests above the choice shut out the times just before and after `batch`.
    pub fn lie_in(&self, versions: &Versions, batch: Interval) -> Option<bool> {
        let choice = Some(&versions.choice).filter(|choice| !choice.above.is_in_union)?;
        let time = versions.time;
        let is_by_day = !self.snapshot.query_columns()[time].of.is_timestamp();
        let time = without_casts(choice.above.values[time].as_ref()?);
        let of = time.get_type(choice.winners.schema()).ok().filter(is_moment)?;
        let is_shut_out = |at: Timestamp| {
            let at = cast(lit(ScalarValue::TimestampMicrosecond(Some(at.as_microsecond()), None)), of.clone());
            let tests = choice.above.tests.iter().map(|test| replace(test, |part| (part == time).then(|| at.clone())));
            let tests = tests.filter(|test| !test.any_column_refs() && !contains(test, is_subquery));
            let row = LogicalPlanBuilder::empty(true).project([lit(1)]).ok()?.build().ok()?;
            Rows::named_by_schema(self.engine, filtered(&row, tests)?, 0).is_empty().ok()
        };
        let is_fine_enough = !is_by_day || self.snapshot.model.unit >= Unit::Day;
        Some(is_fine_enough && is_shut_out(minus_microsecond(batch.start()))? && is_shut_out(batch.end())?)
    }
}

/// In each method, `query` is the model's own, with the queries of FULL models in the place of their tables.
impl Versions {
    pub fn has_key(&self) -> bool {
        self.key.is_some()
    }

    pub fn key_names(&self) -> Vec<&str> {
        self.key.iter().flatten().map(|at| self.columns[*at].name.as_str()).collect()
    }

    /// Whether the model's grain, or else its unique key, is the versions' key with their time. `None` unless it is one of the two.
    pub fn has_row_for_each_time(&self, model: &Model) -> Option<bool> {
        let declared = if model.grain.is_empty() { model.kind.key()? } else { &model.grain };
        let mut others = model.columns_in(declared, &self.columns).ok()?;
        let key = self.key.as_ref().filter(|key| key.iter().all(|at| others.contains(at)))?;
        others.retain(|at| !key.contains(at));
        (others.is_empty() || others.contains(&self.time)).then_some(!others.is_empty())
    }

    /// Whether the table's own rows show that a later version loses.
    pub fn keeps_first(&self) -> bool {
        self.has_key() && self.order.is_ascending()
    }

    /// Holds the versions that the query chooses for `times` against the `kept` rows. `None` with no key to go by.
    pub fn losers<'e>(&self, query: &Rows<'e>, times: &IntervalSet, kept: Rows<'e>) -> Result<Option<Losers<'e>>> {
        let (Some(key), Some(choice)) = (&self.key, self.choices(query).next()) else { return Ok(None) };
        let is_compared = |at: &usize| *at == self.time || key.contains(at) || self.order.reads(&self.columns[*at]);
        let compared = (0..self.columns.len()).filter(is_compared);
        let values = compared.filter_map(|at| Some((choice.above.values[at].clone()?, &self.columns[at])));
        let values = values.map(|(value, column)| value.alias(&column.name));
        let new = self.during(query, LogicalPlanBuilder::from(choice.winners.clone()).project(values)?, times)?;

        let key: Vec<Column> = key.iter().map(|at| self.columns[*at].clone()).collect();
        let engine = new.engine;
        let bytes = new.input_bytes + kept.input_bytes;
        let mut pairs = aliased(new, &self.columns, "new")?.join_detailed(
            aliased(kept, &self.columns, "kept")?.build()?,
            JoinType::Inner,
            (all_of("new", &key), all_of("kept", &key)),
            None,
            NullEquality::NullEqualsNull,
        )?;
        let [new_time, kept_time] = ["new", "kept"].map(|side| Expr::from(of(side, &self.columns[self.time])));
        pairs = pairs.filter(new_time.clone().not_eq(kept_time.clone()))?;

        let new_wins = self.order.wins(["new", "kept"])?;
        let time = when(new_wins.clone(), kept_time).otherwise(new_time)?.alias(&self.columns[self.time].name);
        let keys = key.iter().map(|column| Expr::from(of("new", column)).alias(&column.name));
        let plan = pairs.project(keys.chain([time, new_wins.is_null().alias(IS_UNDECIDED)]))?.build()?;
        Ok(Some(Losers(Rows::named_by_schema(engine, plan, bytes).in_memory()?)))
    }

    /// Whether the query may leave out the version that it has chosen, as it does a deletion.
    pub fn has_deletions(&self) -> bool {
        !self.with_deletions.is_empty()
    }

    pub fn winners<'e>(&self, query: &Rows<'e>, batch: Interval) -> Vec<Winners<'e>> {
        let mut identity = self.key.clone().unwrap_or_default();
        identity.extend(Some(self.time).filter(|time| !identity.contains(time)));
        let choices: Vec<_> = self.choices(query).collect();
        let of_branch = |branch: &Branch| {
            let choice = (choices.get(branch.position)?, branch, &self.batch_time);
            Winners::of(query, choice, (&self.columns, &identity), (batch, false))
        };
        self.with_deletions.iter().filter_map(of_branch).collect()
    }

    /// The keys of the versions that count in each interval of `times`, by its start.
    pub fn counted_keys(&self, query: &Rows, times: &IntervalSet) -> Result<BTreeMap<Timestamp, KeySet>> {
        let keys = self.keys(query, times, true)?.into_iter();
        keys.map(|(start, keys)| Ok((start, keys.to_set()?))).collect()
    }

    /// Those of `times` for which the query chooses a version with a key in one of the `kept` sets.
    pub fn with_keys_of(&self, query: &Rows, times: &IntervalSet, kept: &[&KeySet]) -> Result<IntervalSet> {
        let engine = query.engine;
        let unit = self.by_time.unit;
        let by_time = self.keys(query, times, false)?;
        let mut chosen: Vec<_> =
            by_time.iter().flat_map(|(start, keys)| keys.iter().map(move |key| (key, start))).collect();
        chosen.sort_unstable();
        let mut starts = HashSet::new();
        for set in kept {
            let find = |key| chosen.binary_search_by_key(&key, |(key, _)| *key).ok();
            starts.extend(engine.load_keys(set)?.iter().filter_map(find).map(|found| *chosen[found].1));
        }
        Ok(starts.into_iter().filter_map(|start| Interval::new(start, unit.add(start, 1))).collect())
    }

    /// With `only_counted`, without the versions that the query leaves out further up, as it may unpaid orders.
    fn keys(&self, query: &Rows, times: &IntervalSet, only_counted: bool) -> Result<KeysByTime> {
        let time = &self.columns[self.time];
        let model = &self.by_time;
        let mut found: BTreeMap<Timestamp, Vec<i64>> = BTreeMap::new();
        for (branch, Choice { winners, rule, above, .. }) in self.choices(query).enumerate() {
            let tests = above.tests.iter().filter(|test| only_counted && self.holds_at_any_time(test, &winners));
            let winners = filtered(&winners, tests.cloned()).unwrap_or(winners);
            // Each branch has keys of its own.
            let key = rule.key.into_iter().chain((branch > 0).then(|| lit(branch as u64)));
            let key = key.enumerate().map(|(position, part)| part.alias(format!("key {position}")));
            let values = above.values[self.time].iter().map(|value| value.clone().alias(&time.name)).chain(key);
            let rows = self.during(query, LogicalPlanBuilder::from(winners).project(values)?, times)?;
            rows.for_each(|batch| {
                let keys = combined_numbers(&batch.columns()[1..])?;
                for (at, key) in times_in(batch.column(0), time, &model.kind)?.into_iter().zip(&keys) {
                    let Some((at, key)) = at.zip(key) else { continue };
                    found.entry(model.unit.floor(at)).or_default().push(key);
                }
                Ok(())
            })?;
        }
        Ok(found.into_iter().map(|(start, keys)| (start, Keys::sorted(keys))).collect())
    }

    /// Whether a test is on the row alone, and neither on a time nor on the rows that it is grouped with.
    fn holds_at_any_time(&self, test: &Expr, rows: &LogicalPlan) -> bool {
        let is_unsteady =
            |part: &Expr| is_subquery(part) || matches!(part, Expr::AggregateFunction(_)) || is_time(part, rows);
        !self.batch_time.is_in(test) && !contains(test, is_unsteady)
    }

    fn choices(&self, query: &Rows) -> impl Iterator<Item = Choice> {
        find_choices(&query.plan, self.time).into_iter().filter(|choice| !self.batch_time.is_in_plan(&choice.winners))
    }

    fn during<'e>(&self, query: &Rows<'e>, plan: LogicalPlanBuilder, times: &IntervalSet) -> Result<Rows<'e>> {
        Rows::named_by_schema(query.engine, plan.build()?, query.input_bytes).during(&self.by_time.kind, times)
    }
}

impl<'e> Losers<'e> {
    /// Those that may just as well have won, or else the others.
    pub fn rows(&self, are_undecided: bool) -> Result<Rows<'e>> {
        let plan = LogicalPlanBuilder::from(self.0.plan.clone()).filter(named(IS_UNDECIDED).eq(lit(are_undecided)))?;
        Ok(Rows::named_by_schema(self.0.engine, plan.build()?, self.0.input_bytes))
    }

    /// The undecided ones stay.
    pub fn taken_out_of(&self, rows: Rows<'e>) -> Result<Rows<'e>> {
        let mut columns = self.0.columns()?;
        columns.pop();
        without_rows_like(rows, self.rows(false)?, &columns)
    }
}
