//! Keeps a chain of CTEs that each read the last one twice from doubling at each step.
//!
//! The readers of a CTE share its nodes, but whatever walks the plan visits them once for each. So
//! a query that has come to repeat itself is sealed: it looks like a table, and only lineage and
//! planning look inside.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::TableReference;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::cte_worktable::CteWorkTable;
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, TableSource};

use super::decorrelate::outer_references;
use crate::binder::StatementBinder;
use crate::binder::nodes::{all_columns, has_node, project, sort};
use crate::error::Result;

/// A plan is sealed once it has this many steps, and visits its nodes this often on average.
const FROM_STEPS: usize = 200;
const FROM_VISITS: usize = 4;

struct Sealed {
    plan: Arc<LogicalPlan>,
    schema: SchemaRef,
}

impl TableSource for Sealed {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }
}

/// What the node stands for, if it is the scan of a sealed plan. It has the same columns, under
/// other names.
pub fn unsealed(node: &LogicalPlan) -> Option<&Arc<LogicalPlan>> {
    let LogicalPlan::TableScan(scan) = node else {
        return None;
    };
    scan.source
        .downcast_ref::<Sealed>()
        .map(|sealed| &sealed.plan)
}

impl StatementBinder<'_> {
    pub fn sealed_if_repetitive(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        if self.is_repetitive(&plan)? {
            self.sealed_in_order(plan)
        } else {
            Ok(plan)
        }
    }

    pub fn is_repetitive(&self, plan: &LogicalPlan) -> Result<bool> {
        Ok(self.binder.tables.may_seal() && repeats_itself(plan)?)
    }

    /// Seals the plan if it can be. Readers take over its order, so a sort stays outside the seal.
    pub fn sealed_in_order(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        if cannot_be_sealed(&plan) {
            return Ok(plan);
        }
        let plan = Arc::new(plan);
        match self.try_expose_order(&plan)? {
            Some((ordered, keys)) => project(
                sort(self.sealed(Arc::new(ordered))?, keys),
                all_columns(&plan),
            ),
            None => self.sealed(plan),
        }
    }

    fn sealed(&self, plan: Arc<LogicalPlan>) -> Result<LogicalPlan> {
        let names = plan.schema().columns();
        let fields = plan
            .schema()
            .fields()
            .iter()
            .map(|field| field.as_ref().clone().with_name(self.fresh_name("sealed")));
        let source = Sealed {
            schema: Arc::new(Schema::new(fields.collect::<Vec<_>>())),
            plan,
        };
        let table = TableReference::bare(self.fresh_name("sealed"));
        let scan = LogicalPlanBuilder::scan(table, Arc::new(source), None)?.build()?;
        let named = all_columns(&scan).into_iter().zip(names);
        project(
            scan,
            named
                .map(|(column, name)| column.alias_qualified(name.relation, name.name))
                .collect(),
        )
    }
}

fn repeats_itself(plan: &LogicalPlan) -> Result<bool> {
    let mut steps = 0;
    let mut nodes = HashSet::new();
    plan.apply_with_subqueries(|node| {
        steps += 1;
        nodes.insert(std::ptr::from_ref(node));
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(steps >= FROM_STEPS.max(FROM_VISITS * nodes.len()))
}

/// Whether it reads an outer query, draws random values or is a step of a recursion.
fn cannot_be_sealed(plan: &LogicalPlan) -> bool {
    !outer_references(plan).is_empty()
        || has_node(plan, |node| {
            let is_work_table = matches!(node, LogicalPlan::TableScan(scan)
                if source_as_provider(&scan.source).is_ok_and(|table| table.is::<CteWorkTable>()));
            is_work_table || node.expressions().iter().any(Expr::is_volatile)
        })
}
