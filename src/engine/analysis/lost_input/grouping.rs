//! Whether a model's rows come from its input one by one, are picked among others, or are summed.
//! That decides how much a lost input row can affect.

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, LogicalPlan};

use crate::engine::analysis::conditions::Conditions;
use crate::engine::analysis::conditions::aggregates::is_having;
use crate::engine::analysis::conditions::bounds::BatchTime;
use crate::engine::analysis::conditions::models::ModelInput;
use crate::engine::analysis::conditions::outline::Outline;
use crate::engine::analysis::deduplication::blends::blends;
use crate::engine::analysis::plans::{
    aggregate_values, columns_of, contains, definition, is_subquery, is_time, nodes_where,
    substitute,
};
use crate::functions::without_casts;
use crate::model::Window;
use crate::snapshot::Snapshot;
use crate::time::Interval;

/// How a model's rows come from those of its sources.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum RowGrouping {
    /// One by one.
    None,
    /// A row may stand for others, as the latest of a key does.
    Picks,
    /// A row may be made of several, and be wrong if one is missing.
    Sums,
}

impl Conditions<'_> {
    /// Whether a new row of `input` that changes the result would do so even without the input's
    /// other rows.
    pub fn shows_each_row_of(&self, input: &ModelInput) -> bool {
        self.scans_unless_picking()
            .is_some_and(|scans| scans.iter().filter(|scan| *scan == input).count() == 1)
    }

    /// The input of each scan, through FULL models too. `None` if whether a row counts may depend
    /// on other rows.
    pub fn scans_unless_picking(&self) -> Option<Vec<ModelInput>> {
        let outline = self.made_up_outline_through_full_models().ok()?;
        let has_subquery = |node: &LogicalPlan| match node {
            LogicalPlan::Filter(filter) => contains(&filter.predicate, is_subquery),
            _ => false,
        };
        let scans = outline
            .scans_below(&outline.plan)
            .into_iter()
            .flatten()
            .cloned()
            .collect();
        nodes_where(&outline.plan, |node| picks_rows(node) || has_subquery(node))
            .is_empty()
            .then_some(scans)
    }

    /// The strongest grouping in the model or in one of its `non_incremental_ancestors`.
    pub fn grouping(&self) -> RowGrouping {
        let in_model = |model: &Snapshot| match Outline::new(
            self.engine,
            self.models,
            model,
            Window::made_up(0),
        ) {
            Ok(outline) => grouping_in(&outline.plan),
            Err(_) if model.model.kind.seed_content().is_some() => RowGrouping::None,
            Err(_) => RowGrouping::Sums,
        };
        let above = self.non_incremental_ancestors();
        match above
            .map(in_model)
            .fold(in_model(self.snapshot), RowGrouping::max)
        {
            RowGrouping::Picks if self.blends_all_days() == Some(true) => RowGrouping::Sums,
            grouping => grouping,
        }
    }

    /// Whether the query makes a row of several that the batch's time has not chosen.
    fn blends_all_days(&self) -> Option<bool> {
        let plan = self
            .outline_through_full_models(Window::made_up(0).interval)?
            .plan;
        let blends = blends(&plan);
        if blends.is_empty() {
            return None;
        }
        let other = self
            .outline_through_full_models(Window::made_up(1).interval)?
            .plan;
        let time = BatchTime::between(&plan, &other);
        Some(blends.iter().any(|node| !time.is_in_plan(node)))
    }

    /// The name of a column in the unique key that is the day or month of a source's rows. No row
    /// then counts for a later key, even if the query has no filter on its time.
    pub fn period_in_key(&self) -> Option<String> {
        let plan = self
            .outline_through_full_models(Window::made_up(0).interval)?
            .plan;
        let columns = self.snapshot.query_columns();
        let is_period = |at: &usize| {
            columns[*at].of.is_temporal()
                && groups_by_period(columns_of(&plan).swap_remove(*at), &plan)
        };
        let position = self.key_columns().into_iter().find(is_period)?;
        Some(columns[position].name.clone())
    }

    /// Whether the query sums rows of `input` that the batch's time has not chosen, as for a
    /// customer's lifetime total.
    pub(super) fn sums_all_days(&self, input: &ModelInput, batch: Interval) -> Option<bool> {
        let outline = |interval| {
            Outline::new(
                self.engine,
                self.models,
                self.snapshot,
                Window {
                    interval,
                    now: self.engine.now,
                },
            )
            .ok()
        };
        let Outline { plan, inputs, .. } = outline(batch)?;
        let time = BatchTime::between(&plan, &outline(Window::made_up(0).interval)?.plan);
        let takes_all = |sum: &LogicalPlan| {
            let mut found = false;
            sum.apply(|node| {
                if let LogicalPlan::TableScan(scan) = node {
                    found |= inputs.get(scan.table_name.table()) == Some(input);
                }
                let chooses = !matches!(node, LogicalPlan::Projection(_))
                    && node.expressions().iter().any(|expr| time.is_in(expr));
                Ok(if chooses {
                    TreeNodeRecursion::Jump
                } else {
                    TreeNodeRecursion::Continue
                })
            })?;
            Ok(found)
        };
        let blends = blends(&plan);
        let is_sum =
            |node: &LogicalPlan| grouping_of(node) == RowGrouping::Sums || blends.contains(node);
        plan.exists(|node| {
            if is_sum(node) {
                takes_all(node)
            } else {
                Ok(false)
            }
        })
        .ok()
    }
}

/// Whether the node keeps or drops a row depending on the other rows.
pub fn picks_rows(node: &LogicalPlan) -> bool {
    match node {
        LogicalPlan::Limit(_) => true,
        LogicalPlan::Filter(filter) => is_having(filter),
        _ => grouping_of(node) == RowGrouping::Picks,
    }
}

fn grouping_in(plan: &LogicalPlan) -> RowGrouping {
    let mut found = RowGrouping::None;
    // The visitor cannot fail.
    _ = plan.apply(|node| {
        found = found.max(grouping_of(node));
        Ok(TreeNodeRecursion::Continue)
    });
    found
}

pub fn grouping_of(node: &LogicalPlan) -> RowGrouping {
    let picks = |function: &Expr| match function.clone().unalias() {
        Expr::AggregateFunction(call) => {
            ["max", "first_value", "last_value"].contains(&call.func.name())
        }
        _ => false,
    };
    match node {
        LogicalPlan::Aggregate(node) if !node.aggr_expr.iter().all(picks) => RowGrouping::Sums,
        LogicalPlan::Aggregate(_) | LogicalPlan::Window(_) | LogicalPlan::Distinct(_) => {
            RowGrouping::Picks
        }
        _ => RowGrouping::None,
    }
}

/// Whether `column` groups a scan by its first date or timestamp, or by the start of that one's
/// day or month.
fn groups_by_period(column: Expr, plan: &LogicalPlan) -> bool {
    let (column, LogicalPlan::Aggregate(node)) = definition(column, plan) else {
        return false;
    };
    let grouped = substitute(&column, &node.schema, &aggregate_values(node));
    let (value, scan @ LogicalPlan::TableScan(_)) = definition(grouped, &node.input) else {
        return false;
    };
    let time = match without_casts(&value) {
        Expr::ScalarFunction(call) if call.name().contains("_start_of_") => {
            call.args.first().map(without_casts)
        }
        value => Some(value),
    };
    time.is_some() && time == columns_of(scan).iter().find(|column| is_time(column, scan))
}
