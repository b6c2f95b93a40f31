//! Tells which of two rows of a table is the version that its query would choose, by the table's own columns.

use datafusion::common::NullEquality;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Expr, JoinType, LogicalPlan, LogicalPlanBuilder, lit};

use super::bounds::{BatchTime, Literals, conjuncts, contains};
use super::choices::{Choice, find_choices, find_ranked_choice};
use super::conditions::Conditions;
use super::outline::Outline;
use super::pushdown::is_subquery;
use super::tombstones::Winners;
use super::version_order::{Order, aliased, all_of, of, selected_key};
use crate::engine::Rows;
use crate::error::Result;
use crate::model::{Column, Type, Window};
use crate::time::Interval;

const WINS_TIES: &str = "wins ties";

pub struct Ranking {
    columns: Vec<Column>,
    /// Positions in `columns`, like those below.
    key: Vec<usize>,
    order: Order,
    /// The column by which the choice was found.
    found_by: usize,
    batch_time: BatchTime,
    /// Whether the query may leave out the version that it has chosen, as it does a deletion.
    pub has_deletions: bool,
    /// Whether a version from a later batch can be taken to win, where the table's columns do not tell.
    later_wins: bool,
    /// It has deletions, and chooses among the batch's rows alone.
    pub is_within_batch: bool,
}

impl Conditions<'_> {
    /// `None` unless the query deduplicates, and selects its key.
    pub fn ranking(&self, batch: Interval) -> Option<Ranking> {
        let (columns, own) = (self.snapshot.query_columns(), self.outline_through_full_models(batch)?);
        // A dimension that is joined to facts may be deduplicated too, but it does not give their time.
        let deciding = match self.snapshot.model.kind.time_column() {
            Some(_) => self.key_columns(),
            None => (0..columns.len()).collect(),
        };
        let (found_by, choice) = deciding_choice(&own.plan, &deciding)?;
        let (key, order) = (selected_key(&choice, columns)?, Order::of(&own, &choice, columns));
        let first_sort = choice.rule.order.iter().find(|sort| !choice.rule.key.contains(&sort.expr));
        let takes_greatest = first_sort.map_or(choice.rule.takes_greatest, |sort| !sort.asc);
        if order.is_empty() && !takes_greatest {
            return None;
        }
        let moving = |other: Outline| Literals::of(&own.plan).beyond(&Literals::of(&other.plan));
        // A row that the clock shuts out is no deletion either.
        let batch_time =
            moving(Outline::through_full_models(self.engine, self.models, self.snapshot, Window::made_up(0)).ok()?);
        let is_live = is_live(&choice, &batch_time);
        let of_batch = || self.outline_through_full_models(Window::made_up(0).interval).map(moving);
        let is_within_batch =
            is_live.is_some() && batch_time.is_in_plan(&choice.winners) && of_batch()?.is_in_plan(&choice.winners);
        // A best score that must pass a mark is no deletion, as an earlier batch may have had a better one.
        let tests_order = is_live.iter().zip(first_sort).any(|(test, sort)| contains(test, |part| *part == sort.expr));
        Some(Ranking {
            columns: columns.to_vec(),
            key,
            order,
            found_by,
            has_deletions: is_live.is_some(),
            later_wins: takes_greatest && !tests_order,
            is_within_batch,
            batch_time,
        })
    }

    /// Whether a new file is one more to choose from, even where it has the ids of the one that it follows.
    pub(super) fn gathers_versions(&self) -> bool {
        self.ranking_by_unique_key(Window::made_up(1).interval).is_some_and(|ranking| ranking.has_order())
    }

    /// That of a model that replaces its rows by the key of the versions.
    pub fn ranking_by_unique_key(&self, batch: Interval) -> Option<Ranking> {
        let (model, own) = (&self.snapshot.model, self.key_columns());
        let is_own = |key: &[usize]| key.iter().all(|at| own.contains(at)) && own.iter().all(|at| key.contains(at));
        model.kind.replaces_by_key().then(|| self.ranking(batch)).flatten().filter(|ranking| is_own(&ranking.key))
    }
}

/// With the first of `positions` whose value it decides, or else that comes through it.
fn deciding_choice(plan: &LogicalPlan, positions: &[usize]) -> Option<(usize, Choice)> {
    let by_value = positions.iter().find_map(|at| Some((*at, find_choices(plan, *at).pop()?)));
    by_value.or_else(|| positions.iter().find_map(|at| Some((*at, find_ranked_choice(plan, *at)?))))
}

/// What a chosen version must pass, whatever the batch.
pub(super) fn is_live(choice: &Choice, batch_time: &BatchTime) -> Option<Expr> {
    let passed = match &choice.winners {
        LogicalPlan::Filter(filter) => conjuncts(&filter.predicate),
        _ => Vec::new(),
    };
    let is_own = |test: &&Expr| !passed.contains(test) && !batch_time.is_in(test) && is_of_row(test);
    conjunction(choice.above.tests.iter().filter(is_own).cloned())
}

/// What it must pass to be in the batch.
pub(super) fn tests_of_batch(choice: &Choice, batch_time: &BatchTime) -> Vec<Expr> {
    choice.above.tests.iter().filter(|test| batch_time.is_in(test) && is_of_row(test)).cloned().collect()
}

fn is_of_row(test: &Expr) -> bool {
    !contains(test, |part| is_subquery(part) || matches!(part, Expr::AggregateFunction(_)))
}

impl Ranking {
    pub fn key(&self) -> Vec<Column> {
        self.key.iter().map(|at| self.columns[*at].clone()).collect()
    }

    fn compared(&self) -> impl Iterator<Item = usize> {
        let is_compared = |at: &usize| self.key.contains(at) || self.order.reads(&self.columns[*at]);
        (0..self.columns.len()).filter(is_compared)
    }

    /// Whether the model selects what orders the versions, or the start of it.
    pub fn has_order(&self) -> bool {
        !self.order.is_empty()
    }

    /// `rows`, less those over which one of `rivals` wins. Those may be `deletions`.
    pub fn unbeaten<'e>(&self, rows: Rows<'e>, rivals: Rows<'e>) -> Result<Rows<'e>> {
        let (engine, bytes, all, key) =
            (rows.engine, rows.input_bytes + rivals.input_bytes, rows.columns()?, self.key());
        let wins_ties = Column::new(WINS_TIES, Type::Boolean);
        let compared: Vec<_> = self.compared().map(|at| self.columns[at].clone()).chain([wins_ties.clone()]).collect();
        let wins = self.order.wins(["rivals", "own"])?;
        let plan = aliased(rivals, &compared, "rivals")?.join_detailed(
            aliased(rows, &all, "own")?.build()?,
            JoinType::RightAnti,
            (all_of("rivals", &key), all_of("own", &key)),
            Some(wins.clone().or(wins.is_null().and(of("rivals", &wins_ties).into()))),
            NullEquality::NullEqualsNull,
        )?;
        Ok(Rows::named_by_schema(engine, plan.build()?, bytes))
    }

    /// `query` reaches down to where they are chosen.
    pub fn winners<'e>(&self, query: &Rows<'e>, batch: Interval) -> Option<Winners<'e>> {
        let (_, choice) = deciding_choice(&query.plan, &[self.found_by])?;
        let identity = (&self.columns[..], &self.key[..]);
        Winners::of(query, (&choice, &self.batch_time), identity, (batch, self.is_within_batch))
    }

    /// The versions that are chosen and then left out. `query` reaches down to where they are chosen. With `is_latest`,
    /// each stored version is earlier than the batch, or will be read again. With `only_of_batch`, the
    /// deletions of other intervals are left out.
    pub fn deletions<'e>(&self, query: &Rows<'e>, is_latest: bool, only_of_batch: bool) -> Result<Option<Rows<'e>>> {
        let Some((_, choice)) = deciding_choice(&query.plan, &[self.found_by]) else { return Ok(None) };
        let Some(is_live) = is_live(&choice, &self.batch_time) else { return Ok(None) };
        let is_of_batch = tests_of_batch(&choice, &self.batch_time).into_iter().fold(lit(true), Expr::and);
        let wins_ties = lit(is_latest && self.later_wins).and(is_of_batch.clone());
        let counts = if only_of_batch { is_of_batch } else { lit(true) };
        let values =
            self.compared().filter_map(|at| Some(choice.above.values[at].clone()?.alias(&self.columns[at].name)));
        let deleted = LogicalPlanBuilder::from(choice.winners.clone()).filter(is_live.is_not_true().and(counts))?;
        let plan = deleted.project(values.chain([wins_ties.alias(WINS_TIES)]))?;
        Ok(Some(Rows::named_by_schema(query.engine, plan.build()?, query.input_bytes).in_memory()?))
    }
}
