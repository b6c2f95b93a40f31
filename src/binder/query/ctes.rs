//! WITH and WITH RECURSIVE.

use std::sync::Arc;

use arrow::datatypes::Schema;
use datafusion::common::TableReference;
use datafusion::datasource::cte_worktable::CteWorkTable;
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder, RecursiveQuery};
use sqlparser::ast::{self, SetExpr, SetOperator, SetQuantifier};

use super::set_operations::check_width;
use crate::binder::nodes::project;
use crate::binder::scope::{BoundRelation, NameScope, NamedExpr};
use crate::binder::{StatementBinder, refuse};
use crate::error::{Error, Result};
use crate::sql::{name_parts, visit_tables};

pub struct Cte {
    pub name: String,
    /// The same `Arc` for each reader, so that it is computed once.
    pub plan: Arc<LogicalPlan>,
    pub columns: Vec<NamedExpr>,
    pub has_unknown_columns: bool,
    /// How often the query has named it so far.
    pub reads: usize,
}

impl Cte {
    fn new(name: String, relation: BoundRelation) -> Self {
        Self {
            name,
            plan: Arc::new(relation.plan),
            columns: relation.columns,
            has_unknown_columns: relation.has_unknown_columns,
            reads: 0,
        }
    }
}

impl StatementBinder<'_> {
    /// Puts the CTEs of a WITH in scope.
    pub(super) fn define_ctes(
        &mut self,
        with: &ast::With,
        outer: Option<&NameScope>,
    ) -> Result<()> {
        let depth = self.ctes.len();
        for cte in &with.cte_tables {
            let name = self.dialect.syntax().spell(&cte.alias.name);
            if self.ctes[depth..]
                .iter()
                .any(|other| self.dialect.syntax().same_name(&other.name, &name))
            {
                return Err(Error::invalid(format!("the CTE `{name}` is defined twice"))
                    .at(cte.alias.name.span));
            }
            let recursive = if with.recursive {
                self.recursive_cte(&name, cte, outer)?
            } else {
                None
            };
            let relation = match recursive {
                Some(relation) => relation,
                None => {
                    let relation = self.query(&cte.query, outer)?;
                    self.rename_columns(relation, &cte.alias)?
                }
            };
            let plan = self.with_order_on_top(relation.plan)?;
            self.ctes
                .push(Cte::new(name, BoundRelation { plan, ..relation }));
        }
        Ok(())
    }

    /// `None` if the CTE does not read itself.
    fn recursive_cte(
        &mut self,
        name: &str,
        cte: &ast::Cte,
        outer: Option<&NameScope>,
    ) -> Result<Option<BoundRelation>> {
        let SetExpr::SetOperation {
            left,
            op: SetOperator::Union,
            set_quantifier,
            right,
        } = &*cte.query.body
        else {
            return Ok(None);
        };
        // Binding uses up names and counts reads of CTEs, so a plain UNION must not be bound here
        // and then again.
        let second_half = ast::Query {
            body: right.clone(),
            ..*cte.query.clone()
        };
        if !self.names_table(second_half, name) {
            return Ok(None);
        }
        let first = self.body(left, outer)?;
        let first = self.with_storable_types(first)?;
        let first = self.rename_columns(first, &cte.alias)?;
        let table = self.fresh_name(name);
        let previous_rows = work_table_scan(&table, &first.plan)?;
        self.ctes.push(Cte::new(
            name.to_owned(),
            BoundRelation::new(previous_rows, first.columns.clone()),
        ));
        let next = self.body(right, outer);
        let reads = self.ctes.pop().map_or(0, |cte| cte.reads);
        let next = next?;
        if reads == 0 {
            return Ok(None);
        }
        let query = &cte.query;
        refuse(&[
            (reads > 1, "a recursive CTE that reads itself twice"),
            (
                query.order_by.is_some() || query.limit_clause.is_some() || query.with.is_some(),
                "WITH, ORDER BY or LIMIT in a recursive CTE",
            ),
        ])?;
        let distinct = *set_quantifier != SetQuantifier::All;
        self.recursive_union(table, first, next, distinct).map(Some)
    }

    /// The rows of `first`, and then those of `next`, which reads the previous ones as `table`.
    fn recursive_union(
        &self,
        table: String,
        first: BoundRelation,
        next: BoundRelation,
        distinct: bool,
    ) -> Result<BoundRelation> {
        check_width(&first, &next, "UNION")?;
        let targets = first.columns.iter().zip(first.plan.schema().fields());
        let mut exprs = Vec::new();
        for (column, (target, field)) in next.columns.into_iter().zip(targets) {
            let value = self.cast(column.value, &target.value.ty)?;
            exprs.push(value.expr.alias(field.name()));
        }
        let step = Arc::new(project(next.plan, exprs)?);
        let recursion = RecursiveQuery::try_new(table, Arc::new(first.plan), step, distinct)?;
        let plan = LogicalPlan::RecursiveQuery(recursion);
        Ok(BoundRelation::new(plan, first.columns))
    }

    fn names_table(&self, mut query: ast::Query, wanted: &str) -> bool {
        let syntax = self.dialect.syntax();
        let mut is_named = false;
        visit_tables(&mut query, syntax, &mut |table| {
            if let ast::TableFactor::Table {
                name, args: None, ..
            } = table
                && let [only] = &name_parts(name, syntax)[..]
            {
                is_named |= syntax.same_name(only, wanted);
            }
        });
        is_named
    }
}

/// Reads the rows that the last step of a recursion gave, which have the columns of `first_step`.
fn work_table_scan(name: &str, first_step: &LogicalPlan) -> Result<LogicalPlan> {
    let fields = first_step
        .schema()
        .fields()
        .iter()
        .map(|field| field.as_ref().clone().with_nullable(true));
    let table = CteWorkTable::new(name, Arc::new(Schema::new(fields.collect::<Vec<_>>())));
    let scan = LogicalPlanBuilder::scan(
        TableReference::bare(name),
        provider_as_source(Arc::new(table)),
        None,
    )?;
    Ok(scan.build()?)
}
