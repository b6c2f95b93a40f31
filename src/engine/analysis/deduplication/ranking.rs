//! Tells which of two rows of a table is the version that its query would choose, by the table's
//! own columns.

use std::cmp::Reverse;

use datafusion::common::NullEquality;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Expr, JoinType, LogicalPlan, LogicalPlanBuilder, lit};

use super::choices::{Choice, find_choices, find_ranked_choices};
use super::tombstones::{WinnerSpec, Winners};
use super::unions::UnionBranch;
use super::version_order::{VersionOrder, aliased, all_qualified, qualified, without_rows_like};
use crate::engine::Rows;
use crate::engine::analysis::conditions::bounds::{BatchTime, conjuncts};
use crate::engine::analysis::plans::{contains, is_subquery};
use crate::error::Result;
use crate::model::{Column, Type};
use crate::time::Interval;

const WINS_TIES: &str = "wins ties";

/// One place where the query chooses versions, by a key that the model's columns hold. Each `usize`
/// here is a position in `columns`.
pub struct Ranking {
    pub columns: Vec<Column>,
    pub key: Vec<usize>,
    /// The parts of `key` in which the query's versions may differ. Only those that agree in them
    /// replace each other.
    pub rest: Vec<usize>,
    /// The columns by which the row of a version is found in a batch.
    pub identity: Vec<usize>,
    pub order: VersionOrder,
    /// The column by which the choice was found.
    pub found_by: usize,
    pub branch: UnionBranch,
    pub batch_time: BatchTime,
    /// Whether the query may leave out the version that it has chosen, as it does a deletion.
    pub has_deletions: bool,
    /// Whether a version from a later batch can be taken to win, where the table's columns do not
    /// tell.
    pub later_wins: bool,
    /// It has deletions, and chooses among the batch's rows alone.
    pub is_within_batch: bool,
    /// The model's columns, or else the order of the batches, tell which version wins.
    pub has_winner: bool,
    pub is_in_union: bool,
    /// Its key does not identify a row: another branch may have the same key, or a part of the key
    /// is not selected.
    pub shares_keys: bool,
    /// Each of the model's rows has a version of its own, which gives its unique key.
    pub is_by_unique_key: bool,
    /// The batch's time chooses among its versions.
    pub is_timed: bool,
    /// Every winner must leave a tombstone: its files may go one by one, and neither the batch's
    /// time nor a stored row tells which version wins.
    pub all_leave_tombstones: bool,
}

/// The one of `positions` whose value the most choices decide, with those choices. If there is
/// none, the choices that a column only comes through count.
pub fn deciding_choices(plan: &LogicalPlan, positions: &[usize]) -> Option<(usize, Vec<Choice>)> {
    let found = |find: fn(&LogicalPlan, usize) -> Vec<Choice>| {
        let each = positions
            .iter()
            .map(|at| (*at, find(plan, *at)))
            .filter(|(_, choices)| !choices.is_empty());
        each.min_by_key(|(_, choices)| Reverse(choices.len()))
    };
    found(find_choices).or_else(|| found(find_ranked_choices))
}

/// The test that a chosen version must pass, whatever the batch. One that fails it is a deletion.
pub fn liveness_test(choice: &Choice, batch_time: &BatchTime) -> Option<Expr> {
    let passed = match &choice.winners {
        LogicalPlan::Filter(filter) => conjuncts(&filter.predicate),
        _ => Vec::new(),
    };
    let is_deletion_test =
        |test: &&Expr| !passed.contains(test) && !batch_time.is_in(test) && is_of_row(test);
    conjunction(choice.above.tests.iter().filter(is_deletion_test).cloned())
}

/// The tests that a chosen version must pass to be in the batch.
pub fn tests_of_batch(choice: &Choice, batch_time: &BatchTime) -> Vec<Expr> {
    choice
        .above
        .tests
        .iter()
        .filter(|test| batch_time.is_in(test) && is_of_row(test))
        .cloned()
        .collect()
}

fn is_of_row(test: &Expr) -> bool {
    !contains(test, |part| {
        is_subquery(part) || matches!(part, Expr::AggregateFunction(_))
    })
}

impl Ranking {
    pub fn key(&self) -> Vec<Column> {
        self.key
            .iter()
            .map(|at| self.columns[*at].clone())
            .collect()
    }

    fn choice_in(&self, query: &Rows) -> Option<Choice> {
        deciding_choices(&query.plan, &[self.found_by])?
            .1
            .into_iter()
            .nth(self.branch.position)
    }

    /// The columns of the key and of the order.
    fn compared(&self) -> impl Iterator<Item = usize> {
        let is_compared =
            |at: &usize| self.key.contains(at) || self.order.reads(&self.columns[*at]);
        (0..self.columns.len()).filter(is_compared)
    }

    /// Whether the model selects what orders the versions, or the start of it.
    pub fn has_order(&self) -> bool {
        !self.order.is_empty()
    }

    /// `rows` without those that one of `rivals` wins over. The rivals may come from `deletions`.
    pub fn unbeaten<'e>(&self, rows: Rows<'e>, rivals: Rows<'e>) -> Result<Rows<'e>> {
        let engine = rows.engine;
        let bytes = rows.input_bytes + rivals.input_bytes;
        let all = rows.columns()?;
        let key = self.key();
        let wins_ties = Column::new(WINS_TIES, Type::Boolean);
        let compared: Vec<_> = self
            .compared()
            .map(|at| self.columns[at].clone())
            .chain([wins_ties.clone()])
            .collect();
        let wins = self.order.wins(["rivals", "own"])?;
        let mut rivals = aliased(rivals, &compared, "rivals")?;
        if let Some((at, label)) = &self.branch.label {
            rivals = rivals
                .filter(Expr::from(qualified("rivals", &self.columns[*at])).eq(label.clone()))?;
        }
        let plan = rivals.join_detailed(
            aliased(rows, &all, "own")?.build()?,
            JoinType::RightAnti,
            (all_qualified("rivals", &key), all_qualified("own", &key)),
            Some(
                wins.clone()
                    .or(wins.is_null().and(qualified("rivals", &wins_ties).into())),
            ),
            NullEquality::NullEqualsNull,
        )?;
        Ok(Rows::named_by_schema(engine, plan.build()?, bytes))
    }

    /// The winning version of each key. `query` must reach down to where they are chosen.
    pub fn winners<'e>(&self, query: &Rows<'e>, batch: Interval) -> Option<Winners<'e>> {
        let mut choice = self.choice_in(query)?;
        choice.rule.key.extend(
            self.rest
                .iter()
                .filter_map(|at| choice.above.values[*at].clone()),
        );
        let spec = WinnerSpec {
            choice: &choice,
            branch: &self.branch,
            batch_time: &self.batch_time,
            columns: &self.columns,
            identity: &self.identity,
            batch,
            are_of_batch: self.is_within_batch,
        };
        let mut winners = Winners::new(query, &spec)?;
        winners.all_leave_tombstones = self.all_leave_tombstones;
        Some(winners)
    }

    /// `deletions`, less those with the key of one of `outranked`.
    pub fn without_keys_of<'e>(
        &self,
        deletions: Rows<'e>,
        outranked: Rows<'e>,
    ) -> Result<Rows<'e>> {
        without_rows_like(deletions, outranked, &self.key())
    }

    /// The versions that are chosen and then filtered out. `query` must reach down to where they
    /// are chosen.
    ///
    /// `is_latest` says that each stored version is earlier than the batch, or will be read again.
    /// `only_of_batch` leaves out the deletions of other intervals.
    pub fn deletions<'e>(
        &self,
        query: &Rows<'e>,
        is_latest: bool,
        only_of_batch: bool,
    ) -> Result<Option<Rows<'e>>> {
        let Some(choice) = self.choice_in(query) else {
            return Ok(None);
        };
        let Some(is_live) = liveness_test(&choice, &self.batch_time) else {
            return Ok(None);
        };
        let is_of_batch = tests_of_batch(&choice, &self.batch_time)
            .into_iter()
            .fold(lit(true), Expr::and);
        let wins_ties = lit(is_latest && self.later_wins).and(is_of_batch.clone());
        let counts = if only_of_batch {
            is_of_batch
        } else {
            lit(true)
        };
        let values = self.compared().filter_map(|at| {
            Some(
                choice.above.values[at]
                    .clone()?
                    .alias(&self.columns[at].name),
            )
        });
        let deleted = LogicalPlanBuilder::from(choice.winners.clone())
            .filter(is_live.is_not_true().and(counts))?;
        let plan = deleted.project(values.chain([wins_ties.alias(WINS_TIES)]))?;
        Ok(Some(
            Rows::named_by_schema(query.engine, plan.build()?, query.input_bytes).in_memory()?,
        ))
    }
}
