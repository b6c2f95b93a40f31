//! Tells which of two rows of a table is the version that its query would choose, by the table's own columns.

use datafusion::common::NullEquality;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Expr, JoinType, LogicalPlan, LogicalPlanBuilder};

use super::bounds::{BatchTime, Literals, conjuncts, contains};
use super::choices::{Choice, find_choices};
use super::conditions::Conditions;
use super::outline::Outline;
use super::pushdown::is_subquery;
use super::version_order::{Order, aliased, all_of, selected_key};
use crate::engine::Rows;
use crate::error::Result;
use crate::model::{Column, Window};
use crate::time::Interval;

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
    /// It chooses among the batch's rows alone.
    pub is_within_batch: bool,
}

impl Conditions<'_> {
    /// `None` unless the query deduplicates, and selects its key and what orders the versions.
    pub fn ranking(&self, batch: Interval) -> Option<Ranking> {
        let (columns, now) = (self.snapshot.query_columns(), self.engine.now);
        let outline = |interval| {
            Outline::through_full_models(self.engine, self.models, self.snapshot, Window { interval, now }).ok()
        };
        let own = outline(batch)?;
        // A dimension that is joined to facts may be deduplicated too, but it does not give their time.
        let deciding = match self.snapshot.model.kind.time_column() {
            Some(_) => self.key_columns(),
            None => (0..columns.len()).collect(),
        };
        let (found_by, choice) = deciding.into_iter().find_map(|at| Some((at, find_choices(&own.plan, at).pop()?)))?;
        let (key, order) = (selected_key(&choice, columns)?, Order::of(&own, &choice, columns));
        if order.is_empty() {
            return None;
        }
        let batch_time = Literals::of(&own.plan).beyond(&Literals::of(&outline(Window::made_up(0).interval)?.plan));
        let has_deletions = is_live(&choice, &batch_time).is_some();
        let is_within_batch = batch_time.is_in_plan(&choice.winners);
        Some(Ranking { columns: columns.to_vec(), key, order, found_by, batch_time, has_deletions, is_within_batch })
    }

    /// Whether a new file is one more to choose from, even where it has the ids of the one that it follows.
    pub(super) fn gathers_versions(&self) -> bool {
        self.ranking_by_unique_key(Window::made_up(1).interval).is_some()
    }

    /// That of a model that replaces its rows by the key of the versions.
    pub fn ranking_by_unique_key(&self, batch: Interval) -> Option<Ranking> {
        let (model, own) = (&self.snapshot.model, self.key_columns());
        let is_own = |key: &[usize]| key.iter().all(|at| own.contains(at)) && own.iter().all(|at| key.contains(at));
        model.kind.replaces_by_key().then(|| self.ranking(batch)).flatten().filter(|ranking| is_own(&ranking.key))
    }
}

/// What a chosen version must pass, whatever the batch.
fn is_live(choice: &Choice, batch_time: &BatchTime) -> Option<Expr> {
    let passed = match &choice.winners {
        LogicalPlan::Filter(filter) => conjuncts(&filter.predicate),
        _ => Vec::new(),
    };
    let is_of_others = |part: &Expr| is_subquery(part) || matches!(part, Expr::AggregateFunction(_));
    let is_own = |test: &&Expr| !passed.contains(test) && !batch_time.is_in(test) && !contains(test, is_of_others);
    conjunction(choice.above.tests.iter().filter(is_own).cloned())
}

impl Ranking {
    pub fn key(&self) -> Vec<Column> {
        self.key.iter().map(|at| self.columns[*at].clone()).collect()
    }

    fn compared(&self) -> impl Iterator<Item = usize> {
        let is_compared = |at: &usize| self.key.contains(at) || self.order.reads(&self.columns[*at]);
        (0..self.columns.len()).filter(is_compared)
    }

    /// `rows`, less those over which one of `rivals` wins.
    pub fn unbeaten<'e>(&self, rows: Rows<'e>, rivals: Rows<'e>) -> Result<Rows<'e>> {
        let (engine, bytes, all, key) =
            (rows.engine, rows.input_bytes + rivals.input_bytes, rows.columns()?, self.key());
        let compared: Vec<_> = self.compared().map(|at| self.columns[at].clone()).collect();
        let plan = aliased(rivals, &compared, "rivals")?.join_detailed(
            aliased(rows, &all, "own")?.build()?,
            JoinType::RightAnti,
            (all_of("rivals", &key), all_of("own", &key)),
            Some(self.order.wins(["rivals", "own"])?),
            NullEquality::NullEqualsNull,
        )?;
        Ok(Rows::named_by_schema(engine, plan.build()?, bytes))
    }

    /// The versions that are chosen and then left out. `query` reaches down to where they are chosen.
    pub fn deletions<'e>(&self, query: &Rows<'e>) -> Result<Option<Rows<'e>>> {
        let Some(choice) = find_choices(&query.plan, self.found_by).pop() else { return Ok(None) };
        let Some(is_live) = is_live(&choice, &self.batch_time) else { return Ok(None) };
        let values =
            self.compared().filter_map(|at| Some(choice.above.values[at].clone()?.alias(&self.columns[at].name)));
        let plan = LogicalPlanBuilder::from(choice.winners.clone()).filter(is_live.is_not_true())?.project(values)?;
        Ok(Some(Rows::named_by_schema(query.engine, plan.build()?, query.input_bytes).in_memory()?))
    }
}
