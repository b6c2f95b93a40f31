//! Queries that keep one *version* of each row, as `QUALIFY row_number() OVER (PARTITION BY id
//! ORDER BY updated_at DESC) = 1` does (`docs/lost-input.md`, "Deduplicated rows").
//!
//! Such a query cannot see a version whose file has gone. The model's table still has that version,
//! so the two are compared there. Where the table lacks the key, the state has the keys of each
//! interval.
//!
//! - `choices` finds each place where the query chooses a version, and its key and order.
//!   `window_choices`, `grouped_choices` and `self_comparisons` know the ways to write one.
//! - `version_order` finds that key and order among the model's own columns, and `unions` tells
//!   apart the choices in the branches of a `UNION`.
//! - `Versions`, in this file, compares versions that lie in different intervals.
//! - `ranking` compares versions that share an interval or a unique key. `ranked_keys` sets it up.
//! - `tombstones` remembers the versions that leave no row, such as deletions.
//! - `blends` finds rows that are made of several versions.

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
use datafusion::logical_expr::{
    Expr, ExprSchemable, JoinType, LogicalPlan, LogicalPlanBuilder, cast, lit, when,
};

use self::choices::{Choice, filtered, find_choices};
use self::ranking::liveness_test;
use self::tombstones::{WinnerSpec, Winners};
use self::unions::{UnionBranch, branches};
use self::version_order::{
    VersionOrder, aliased, all_qualified, qualified, selected_key, without_rows_like,
};
use super::conditions::Conditions;
use super::conditions::bounds::{BatchTime, bound};
use super::conditions::models::ModelInput;
use super::conditions::outline::Outline;
use super::lost_input::key_sets::SortedKeys;
use super::lost_input::shortfall::times_in;
use super::plans::{contains, is_date_or_timestamp, is_subquery, is_time, named, replace};
use crate::engine::Rows;
use crate::error::Result;
use crate::functions::key_numbers::combined_numbers;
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
    /// Where the query chooses them. Of several in a `UNION`, it is the first.
    choice: Choice,
    /// The branches that may filter out the version which they have chosen, as they do a deletion.
    with_deletions: Vec<UnionBranch>,
    columns: Vec<Column>,
    /// The position in `columns` of the time that two versions may differ in.
    time: usize,
    /// The positions of the key. `None` unless the model selects all of it, and its rows all come
    /// from one choice.
    key: Option<Vec<usize>>,
    order: VersionOrder,
    batch_time: BatchTime,
}

/// The versions that lose to one of another time, each as its key and its time.
pub struct Losers<'e>(Rows<'e>);

/// The keys in each interval, by its start.
type KeysByTime = BTreeMap<Timestamp, SortedKeys>;

impl Conditions<'_> {
    /// `None` unless versions that come from files, and lie in different intervals, take each
    /// other's place.
    pub fn versions(&self, batch: Interval) -> Option<Versions> {
        let columns = self.snapshot.query_columns();
        let outline = self.outline_through_full_models(batch)?;
        let time = self
            .placing_column()
            .or_else(|| self.compared_as_date(&outline))?;
        let mut choices = find_choices(&outline.plan, time);
        if choices.is_empty() {
            return None;
        }
        let other_batch = self.outline_through_full_models(Window::made_up(0).interval)?;
        let batch_time = BatchTime::between(&outline.plan, &other_batch.plan);
        // A choice among one batch's rows never meets a version of another batch.
        choices.retain(|choice| !batch_time.is_in_plan(&choice.winners));
        let paths_at_any_time = |input: &ModelInput| match input {
            ModelInput::Files(paths) => other_batch
                .inputs
                .values()
                .any(|known| known == input)
                .then(|| paths.clone()),
            ModelInput::Table(_) => None,
        };
        let inputs = choices
            .iter()
            .flat_map(|choice| outline.scans_below(&choice.winners))
            .flatten();
        let sources: Vec<_> = inputs.filter_map(paths_at_any_time).collect();
        if sources.is_empty() {
            return None;
        }
        let mut with_deletions = branches(&outline, &choices, &batch_time);
        with_deletions
            .retain(|branch| liveness_test(&choices[branch.position], &batch_time).is_some());
        let choice = choices.into_iter().next()?;

        Some(Versions {
            by_time: self.by_column(time),
            sources,
            columns: columns.to_vec(),
            time,
            key: selected_key(&choice, columns).filter(|_| !choice.above.is_in_union),
            with_deletions,
            order: VersionOrder::new(&outline, &choice, columns),
            batch_time,
            choice,
        })
    }

    /// The position of a text or number in the key that the query compares with dates after it has
    /// chosen.
    fn compared_as_date(&self, outline: &Outline) -> Option<usize> {
        let is_date = |limit: &Expr, data_type: &Type| {
            let row = LogicalPlanBuilder::empty(true)
                .project([limit.clone()])
                .ok()?
                .build()
                .ok()?;
            let text = Rows::named_by_schema(self.engine, row, 0)
                .sample(1)
                .ok()?
                .rows
                .pop()?
                .pop()??;
            TimeFormat::new(None, *data_type != Type::Text)
                .parse(&text)
                .ok()
        };
        self.key_columns().into_iter().find(|at| {
            let Some(Choice { above, .. }) = find_choices(&outline.plan, *at).pop() else {
                return false;
            };
            let column = &self.snapshot.query_columns()[*at];
            let value = above.values[*at].as_ref().map(without_casts);
            let mut bounds = above.tests.iter().filter_map(bound);
            bounds.any(|(tested, _, limit)| {
                Some(without_casts(tested)) == value && is_date(limit, &column.of).is_some()
            })
        })
    }

    pub fn outline_through_full_models(&self, interval: Interval) -> Option<Outline> {
        let window = Window {
            interval,
            now: self.engine.now,
        };
        Outline::through_full_models(self.engine, self.models, self.snapshot, window).ok()
    }

    /// Whether the versions that `batch` keeps all lie within it: the tests above the choice shut
    /// out the instants just before and after.
    pub fn lie_in(&self, versions: &Versions, batch: Interval) -> Option<bool> {
        let choice = &versions.choice;
        if choice.above.is_in_union {
            return None;
        }
        let time = versions.time;
        let is_by_day = !self.snapshot.query_columns()[time].of.is_timestamp();
        let time = without_casts(choice.above.values[time].as_ref()?);
        let time_type = time
            .get_type(choice.winners.schema())
            .ok()
            .filter(is_date_or_timestamp)?;
        let is_shut_out = |at: Timestamp| {
            let at = cast(
                lit(ScalarValue::TimestampMicrosecond(
                    Some(at.as_microsecond()),
                    None,
                )),
                time_type.clone(),
            );
            let tests = choice
                .above
                .tests
                .iter()
                .map(|test| replace(test, |part| (part == time).then(|| at.clone())));
            let tests =
                tests.filter(|test| !test.any_column_refs() && !contains(test, is_subquery));
            let row = LogicalPlanBuilder::empty(true)
                .project([lit(1)])
                .ok()?
                .build()
                .ok()?;
            Rows::named_by_schema(self.engine, filtered(&row, tests)?, 0)
                .is_empty()
                .ok()
        };
        let is_fine_enough = !is_by_day || self.snapshot.model.unit >= Unit::Day;
        Some(
            is_fine_enough
                && is_shut_out(minus_microsecond(batch.start()))?
                && is_shut_out(batch.end())?,
        )
    }
}

/// In each method, `query` is the model's own, with the queries of FULL models in the place of
/// their tables.
impl Versions {
    pub fn has_key(&self) -> bool {
        self.key.is_some()
    }

    pub fn key_names(&self) -> Vec<&str> {
        self.key
            .iter()
            .flatten()
            .map(|at| self.columns[*at].name.as_str())
            .collect()
    }

    /// True if the model's grain, or else its unique key, is the versions' key with their time, and
    /// false if it is the key alone. Otherwise `None`.
    pub fn has_row_for_each_time(&self, model: &Model) -> Option<bool> {
        let declared = if model.grain.is_empty() {
            model.kind.key()?
        } else {
            &model.grain
        };
        let mut others = model.columns_in(declared, &self.columns).ok()?;
        let key = self
            .key
            .as_ref()
            .filter(|key| key.iter().all(|at| others.contains(at)))?;
        others.retain(|at| !key.contains(at));
        if others.is_empty() {
            return Some(false);
        }
        others.contains(&self.time).then_some(true)
    }

    /// Whether the table's own rows show that a later version loses.
    pub fn keeps_first(&self) -> bool {
        self.has_key() && self.order.is_ascending()
    }

    /// Compares the versions that the query chooses for `times` with the `kept` rows. `None` if the
    /// model does not select the key.
    pub fn losers<'e>(
        &self,
        query: &Rows<'e>,
        times: &IntervalSet,
        kept: Rows<'e>,
    ) -> Result<Option<Losers<'e>>> {
        let (Some(key), Some(choice)) = (&self.key, self.choices(query).next()) else {
            return Ok(None);
        };
        let is_compared = |at: &usize| {
            *at == self.time || key.contains(at) || self.order.reads(&self.columns[*at])
        };
        let compared = (0..self.columns.len()).filter(is_compared);
        let values =
            compared.filter_map(|at| Some((choice.above.values[at].clone()?, &self.columns[at])));
        let values = values.map(|(value, column)| value.alias(&column.name));
        let new = self.during(
            query,
            LogicalPlanBuilder::from(choice.winners.clone()).project(values)?,
            times,
        )?;

        let key: Vec<Column> = key.iter().map(|at| self.columns[*at].clone()).collect();
        let engine = new.engine;
        let bytes = new.input_bytes + kept.input_bytes;
        let mut pairs = aliased(new, &self.columns, "new")?.join_detailed(
            aliased(kept, &self.columns, "kept")?.build()?,
            JoinType::Inner,
            (all_qualified("new", &key), all_qualified("kept", &key)),
            None,
            NullEquality::NullEqualsNull,
        )?;
        let [new_time, kept_time] =
            ["new", "kept"].map(|side| Expr::from(qualified(side, &self.columns[self.time])));
        pairs = pairs.filter(new_time.clone().not_eq(kept_time.clone()))?;

        let new_wins = self.order.wins(["new", "kept"])?;
        let time = when(new_wins.clone(), kept_time)
            .otherwise(new_time)?
            .alias(&self.columns[self.time].name);
        let keys = key
            .iter()
            .map(|column| Expr::from(qualified("new", column)).alias(&column.name));
        let plan = pairs
            .project(keys.chain([time, new_wins.is_null().alias(IS_UNDECIDED)]))?
            .build()?;
        Ok(Some(Losers(
            Rows::named_by_schema(engine, plan, bytes).in_memory()?,
        )))
    }

    /// Whether the query may leave out the version that it has chosen, as it does a deletion.
    pub fn has_deletions(&self) -> bool {
        !self.with_deletions.is_empty()
    }

    /// The winning versions of each branch that has deletions.
    pub fn winners<'e>(&self, query: &Rows<'e>, batch: Interval) -> Vec<Winners<'e>> {
        let mut identity = self.key.clone().unwrap_or_default();
        if !identity.contains(&self.time) {
            identity.push(self.time);
        }
        let choices: Vec<_> = self.choices(query).collect();
        let of_branch = |branch: &UnionBranch| {
            let choice = choices.get(branch.position)?;
            Winners::new(
                query,
                &WinnerSpec {
                    choice,
                    branch,
                    batch_time: &self.batch_time,
                    columns: &self.columns,
                    identity: &identity,
                    batch,
                    are_of_batch: false,
                },
            )
        };
        self.with_deletions.iter().filter_map(of_branch).collect()
    }

    /// The keys of the versions that count in each interval of `times`, by its start.
    pub fn counted_keys(
        &self,
        query: &Rows,
        times: &IntervalSet,
    ) -> Result<BTreeMap<Timestamp, KeySet>> {
        let keys = self.keys(query, times, true)?.into_iter();
        keys.map(|(start, keys)| Ok((start, keys.to_set()?)))
            .collect()
    }

    /// The intervals of `times` for which the query chooses a version whose key is in one of the
    /// `kept` sets.
    pub fn with_keys_of(
        &self,
        query: &Rows,
        times: &IntervalSet,
        kept: &[&KeySet],
    ) -> Result<IntervalSet> {
        let engine = query.engine;
        let unit = self.by_time.unit;
        let by_time = self.keys(query, times, false)?;
        let mut chosen: Vec<_> = by_time
            .iter()
            .flat_map(|(start, keys)| keys.iter().map(move |key| (key, start)))
            .collect();
        chosen.sort_unstable();
        let mut starts = HashSet::new();
        for set in kept {
            let find = |key| chosen.binary_search_by_key(&key, |(key, _)| *key).ok();
            starts.extend(
                engine
                    .load_keys(set)?
                    .iter()
                    .filter_map(find)
                    .map(|found| *chosen[found].1),
            );
        }
        Ok(starts
            .into_iter()
            .filter_map(|start| Interval::new(start, unit.add(start, 1)))
            .collect())
    }

    /// The keys of the chosen versions. With `only_counted`, it leaves out those that the query
    /// filters out further up, such as unpaid orders.
    fn keys(&self, query: &Rows, times: &IntervalSet, only_counted: bool) -> Result<KeysByTime> {
        let time = &self.columns[self.time];
        let model = &self.by_time;
        let mut found: BTreeMap<Timestamp, Vec<i64>> = BTreeMap::new();
        for (
            branch,
            Choice {
                winners,
                rule,
                above,
                ..
            },
        ) in self.choices(query).enumerate()
        {
            let tests = above
                .tests
                .iter()
                .filter(|test| only_counted && self.holds_at_any_time(test, &winners));
            let winners = filtered(&winners, tests.cloned()).unwrap_or(winners);
            // Each branch has keys of its own.
            let mut key = rule.key;
            if branch > 0 {
                key.push(lit(branch as u64));
            }
            let key = key
                .into_iter()
                .enumerate()
                .map(|(position, part)| part.alias(format!("key {position}")));
            let values = above.values[self.time]
                .iter()
                .map(|value| value.clone().alias(&time.name))
                .chain(key);
            let rows = self.during(
                query,
                LogicalPlanBuilder::from(winners).project(values)?,
                times,
            )?;
            rows.for_each(|batch| {
                let keys = combined_numbers(&batch.columns()[1..])?;
                for (at, key) in times_in(batch.column(0), time, &model.kind)?
                    .into_iter()
                    .zip(&keys)
                {
                    let Some((at, key)) = at.zip(key) else {
                        continue;
                    };
                    found.entry(model.unit.floor(at)).or_default().push(key);
                }
                Ok(())
            })?;
        }
        Ok(found
            .into_iter()
            .map(|(start, keys)| (start, SortedKeys::sorted(keys)))
            .collect())
    }

    /// Whether a test is on the row alone, and neither on a time nor on the rows that it is grouped
    /// with.
    fn holds_at_any_time(&self, test: &Expr, rows: &LogicalPlan) -> bool {
        let is_unsteady = |part: &Expr| {
            is_subquery(part) || matches!(part, Expr::AggregateFunction(_)) || is_time(part, rows)
        };
        !self.batch_time.is_in(test) && !contains(test, is_unsteady)
    }

    fn choices(&self, query: &Rows) -> impl Iterator<Item = Choice> {
        find_choices(&query.plan, self.time)
            .into_iter()
            .filter(|choice| !self.batch_time.is_in_plan(&choice.winners))
    }

    fn during<'e>(
        &self,
        query: &Rows<'e>,
        plan: LogicalPlanBuilder,
        times: &IntervalSet,
    ) -> Result<Rows<'e>> {
        Rows::named_by_schema(query.engine, plan.build()?, query.input_bytes)
            .during(&self.by_time.kind, times)
    }
}

impl<'e> Losers<'e> {
    /// The undecided losers, which are in a tie and may just as well have won, or else the decided
    /// ones.
    pub fn rows(&self, are_undecided: bool) -> Result<Rows<'e>> {
        let plan = LogicalPlanBuilder::from(self.0.plan.clone())
            .filter(named(IS_UNDECIDED).eq(lit(are_undecided)))?;
        Ok(Rows::named_by_schema(
            self.0.engine,
            plan.build()?,
            self.0.input_bytes,
        ))
    }

    /// `rows` without the decided losers.
    pub fn taken_out_of(&self, rows: Rows<'e>) -> Result<Rows<'e>> {
        let mut columns = self.0.columns()?;
        columns.pop();
        without_rows_like(rows, self.rows(false)?, &columns)
    }
}
