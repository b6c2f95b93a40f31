//! One SELECT: its clauses are bound first, and then stacked in the order in which SQL evaluates
//! them.

use datafusion::logical_expr::{Expr, LogicalPlan};
use sqlparser::ast::{self, Distinct, SelectFlavor, SelectItem};

use super::aliases::Aliases;
use super::grouping::GroupBy;
use super::limit::OrderAndLimit;
use super::order::SortKey;
use crate::binder::expr::{Allowed, place};
use crate::binder::nodes::{extend, has_aggregate};
use crate::binder::scope::{BoundRelation, NameScope, NamedExpr, TypedExpr};
use crate::binder::{StatementBinder, refuse, unsupported};
use crate::error::{Error, Result};

/// The select list. `aliases` are the columns that were named with AS.
#[derive(Default)]
struct SelectList {
    columns: Vec<NamedExpr>,
    aliases: Aliases,
    has_unknown_columns: bool,
}

/// The clauses of a SELECT, bound to its input.
struct SelectClauses {
    columns: Vec<NamedExpr>,
    has_unknown_columns: bool,
    /// WHERE.
    condition: Option<Expr>,
    grouping: Option<GroupBy>,
    having: Option<Expr>,
    qualify: Option<Expr>,
    order: Vec<SortKey>,
    distinct_on: Option<Vec<TypedExpr>>,
    /// Aggregates that are written in its subqueries, but read only its own input.
    subquery_aggregates: Vec<Expr>,
}

impl StatementBinder<'_> {
    pub fn select(
        &mut self,
        select: &ast::Select,
        order_and_limit: &OrderAndLimit,
        outer: Option<&NameScope>,
    ) -> Result<BoundRelation> {
        refuse_unsupported_clauses(select)?;
        let input = self.bind_from(&select.from, outer)?;
        let mut clauses = self.bind_clauses(select, order_and_limit, &input, outer)?;
        let plan = self.stack_clauses(&input, &mut clauses)?;

        let SelectClauses {
            columns,
            has_unknown_columns,
            order,
            mut distinct_on,
            ..
        } = clauses;
        if select.distinct == Some(Distinct::Distinct) {
            distinct_on = Some(columns.iter().map(|column| column.value.clone()).collect());
            let is_output = |key: &SortKey| {
                columns
                    .iter()
                    .any(|column| column.value.expr == key.value.expr)
            };
            if self.rules().queries.distinct_sorts_only_by_outputs && !order.iter().all(is_output) {
                return Err(Error::invalid(
                    "with SELECT DISTINCT, what ORDER BY uses must be in the select list",
                ));
            }
        }
        Ok(BoundRelation {
            has_unknown_columns,
            ..self.finish_query(plan, columns, distinct_on, order, order_and_limit)?
        })
    }

    fn bind_clauses(
        &mut self,
        select: &ast::Select,
        order_and_limit: &OrderAndLimit,
        input: &BoundRelation,
        outer: Option<&NameScope>,
    ) -> Result<SelectClauses> {
        let earlier_aggregates = self.outer_aggregates.len();
        let scope = NameScope {
            windows: &select.named_window,
            ..NameScope::new(input, outer)
        };
        let SelectList {
            columns,
            aliases,
            has_unknown_columns,
        } = self.select_list(select, &scope)?;
        let mut subquery_aggregates = self.take_outer_aggregates(earlier_aggregates, &input.plan);

        let aliases = aliases.whole;
        let reusable = if self.rules().queries.reuses_aliases {
            &aliases[..]
        } else {
            &[]
        };
        let overriding_aliases: Vec<NamedExpr> = reusable
            .iter()
            .filter(|alias| has_aggregate(&alias.value.expr))
            .cloned()
            .collect();
        let before_grouping = NameScope {
            aliases: reusable,
            ..scope
        };
        let after_grouping = NameScope {
            overriding_aliases: &overriding_aliases,
            ..before_grouping
        };

        let condition = self.where_clause(select, &before_grouping, earlier_aggregates)?;
        let in_group_by = NameScope {
            aliases: &aliases,
            ..scope
        };
        let grouping = self.grouping(&select.group_by, &columns, &in_group_by)?;
        let having = self.having_clause(select, &after_grouping, grouping.as_ref())?;
        let qualify = self.qualify_clause(select, &after_grouping)?;
        let order = self.sort_keys(order_and_limit, &columns, &after_grouping)?;
        let distinct_on = self.distinct_on_keys(select, &columns, &after_grouping)?;
        subquery_aggregates.extend(self.take_outer_aggregates(earlier_aggregates, &input.plan));
        Ok(SelectClauses {
            columns,
            has_unknown_columns,
            condition,
            grouping,
            having,
            qualify,
            order,
            distinct_on,
            subquery_aggregates,
        })
    }

    /// `earlier_aggregates` is the number of outer aggregates that waited before this SELECT.
    fn where_clause(
        &mut self,
        select: &ast::Select,
        scope: &NameScope,
        earlier_aggregates: usize,
    ) -> Result<Option<Expr>> {
        let written = select.selection.as_ref();
        let condition = self.clause(written, scope, "WHERE", Allowed::RowValues)?;
        let aggregates = self.take_outer_aggregates(earlier_aggregates, &scope.input.plan);
        if !aggregates.is_empty() {
            return Err(Error::invalid("an aggregate is not allowed in WHERE"));
        }
        Ok(condition)
    }

    fn having_clause(
        &mut self,
        select: &ast::Select,
        scope: &NameScope,
        grouping: Option<&GroupBy>,
    ) -> Result<Option<Expr>> {
        let overrides =
            |alias: &&NamedExpr| self.overrides_column_in_having(alias, scope.input, grouping);
        let overriding: Vec<NamedExpr> = scope.aliases.iter().filter(overrides).cloned().collect();
        let scope = NameScope {
            overriding_aliases: &overriding,
            ..*scope
        };
        let written = select.having.as_ref();
        self.clause(written, &scope, "HAVING", Allowed::Aggregates)
    }

    fn qualify_clause(&mut self, select: &ast::Select, scope: &NameScope) -> Result<Option<Expr>> {
        let written = select.qualify.as_ref();
        self.clause(written, scope, "QUALIFY", Allowed::AggregatesAndWindows)
    }

    fn distinct_on_keys(
        &mut self,
        select: &ast::Select,
        columns: &[NamedExpr],
        scope: &NameScope,
    ) -> Result<Option<Vec<TypedExpr>>> {
        let Some(Distinct::On(keys)) = &select.distinct else {
            return Ok(None);
        };
        let mut values = Vec::new();
        for key in keys {
            values.extend(self.key_values(key, columns, scope, "DISTINCT ON")?);
        }
        Ok(Some(values))
    }

    /// In HAVING, a column that is grouped by hides an alias, and an alias hides any other column.
    fn overrides_column_in_having(
        &self,
        alias: &NamedExpr,
        input: &BoundRelation,
        grouping: Option<&GroupBy>,
    ) -> bool {
        let is_aggregate = has_aggregate(&alias.value.expr);
        let Ok(Some(column)) = self.find_column(&input.columns, &[], &alias.name) else {
            return is_aggregate;
        };
        let is_reusable = is_aggregate || !alias.value.expr.is_volatile();
        let is_key = grouping.is_some_and(|grouping| {
            grouping
                .sets
                .iter()
                .flatten()
                .any(|key| key.expr == column.value.expr)
        });
        is_reusable && !is_key
    }

    /// Plans WHERE, GROUP BY, HAVING, window functions, QUALIFY and UNNEST, which it takes out of
    /// `clauses`. The columns and the keys that stay there are rewritten to read the plan that it
    /// returns.
    fn stack_clauses(
        &mut self,
        input: &BoundRelation,
        clauses: &mut SelectClauses,
    ) -> Result<LogicalPlan> {
        let grouping = clauses.grouping.take();
        let mut having = clauses.having.take();
        let mut qualify = clauses.qualify.take();
        let mut subquery_aggregates = std::mem::take(&mut clauses.subquery_aggregates);
        let mut results: Vec<&mut Expr> = clauses
            .columns
            .iter_mut()
            .map(|column| &mut column.value.expr)
            .collect();
        results.extend(clauses.order.iter_mut().map(|key| &mut key.value.expr));
        results.extend(
            clauses
                .distinct_on
                .iter_mut()
                .flatten()
                .map(|key| &mut key.expr),
        );

        let mut plan = self.filter_rows(input.plan.clone(), clauses.condition.take())?;
        let is_aggregated = grouping.is_some()
            || having.is_some()
            || !subquery_aggregates.is_empty()
            || results
                .iter()
                .map(|expr| &**expr)
                .chain(&qualify)
                .any(has_aggregate);
        if is_aggregated {
            let mut exprs: Vec<&mut Expr> = results.iter_mut().map(|expr| &mut **expr).collect();
            exprs.extend(
                having
                    .iter_mut()
                    .chain(&mut qualify)
                    .chain(&mut subquery_aggregates),
            );
            plan = self.group(plan, grouping.unwrap_or_default(), exprs, &input.columns)?;
            if !subquery_aggregates.is_empty() {
                plan = extend(plan, subquery_aggregates)?;
            }
            plan = self.filter_rows(plan, having)?;
        }
        plan = self.windows(
            plan,
            results
                .iter_mut()
                .map(|expr| &mut **expr)
                .chain(&mut qualify)
                .collect(),
        )?;
        plan = self.filter_rows(plan, qualify)?;
        self.unnest_outputs(plan, results)
    }

    /// Takes the waiting aggregates from `start` on that read only `input`, each under the name by
    /// which its subquery reads it.
    fn take_outer_aggregates(&mut self, start: usize, input: &LogicalPlan) -> Vec<Expr> {
        let reads_input = |(_, call): &mut (String, Expr)| {
            call.column_refs()
                .iter()
                .all(|column| input.schema().has_column(column))
        };
        self.outer_aggregates
            .extract_if(start.., reads_input)
            .map(|(name, call)| call.alias(name))
            .collect()
    }

    /// The condition of WHERE, HAVING or QUALIFY. With `COLUMNS(...)` it must hold for each column.
    fn clause(
        &mut self,
        expr: Option<&ast::Expr>,
        scope: &NameScope,
        clause: &str,
        allowed: Allowed,
    ) -> Result<Option<Expr>> {
        let Some(expr) = expr else { return Ok(None) };
        let condition = match self.for_each_column(expr, scope)? {
            Some(tests) => {
                let mut all = TypedExpr::literal(true).expr;
                for test in tests {
                    all = all.and(self.condition(test.value, clause)?);
                }
                all
            }
            None => self.predicate(expr, scope, clause)?,
        };
        self.check_allowed(&condition, clause, allowed)
            .map_err(|error| error.at(place(expr)))?;
        Ok(Some(condition))
    }

    fn select_list(&mut self, select: &ast::Select, scope: &NameScope) -> Result<SelectList> {
        let mut outputs = SelectList::default();
        let everything = [SelectItem::Wildcard(Default::default())];
        let items = if select.flavor == SelectFlavor::FromFirstNoSelect {
            &everything[..]
        } else {
            &select.projection
        };
        for item in items {
            let aliases = if self.rules().queries.reuses_aliases {
                outputs.aliases.seen_by(item)
            } else {
                &[]
            };
            let scope = NameScope { aliases, ..*scope };
            let earlier = outputs.columns.len();
            match item {
                SelectItem::UnnamedExpr(expr) => outputs
                    .columns
                    .extend(self.output_columns(expr, None, &scope)?),
                SelectItem::ExprWithAlias { expr, alias } => {
                    let alias = self.dialect.syntax().spell(alias);
                    outputs
                        .columns
                        .extend(self.output_columns(expr, Some(alias), &scope)?);
                }
                SelectItem::Wildcard(options) => {
                    outputs.has_unknown_columns |= scope.input.has_unknown_columns;
                    outputs.columns.extend(self.star(None, options, &scope)?);
                }
                SelectItem::QualifiedWildcard(qualifier, options) => {
                    let known = self.unknown_names.len();
                    outputs
                        .columns
                        .extend(self.star(Some(qualifier), options, &scope)?);
                    outputs.has_unknown_columns |=
                        scope.input.has_unknown_columns || self.unknown_names.len() > known;
                }
                SelectItem::ExprWithAliases { .. } => {
                    return Err(unsupported("more than one alias for a column"));
                }
            }
            for column in &mut outputs.columns[earlier..] {
                let whole = outputs.aliases.fill_in(&column.value)?;
                let short = std::mem::replace(&mut column.value, whole).expr;
                if matches!(item, SelectItem::ExprWithAlias { .. }) {
                    self.add_alias(&mut outputs.aliases, column, short);
                }
            }
        }
        if outputs.columns.is_empty() && outputs.has_unknown_columns {
            outputs.columns.push(NamedExpr::new("", TypedExpr::null()));
        }
        refuse(&[(
            outputs.columns.is_empty() && !self.dialect.syntax().empty_select_list,
            "a SELECT without columns",
        )])?;
        Ok(outputs)
    }
}

fn refuse_unsupported_clauses(select: &ast::Select) -> Result<()> {
    refuse(&[
        (select.top.is_some(), "TOP"),
        (select.into.is_some(), "SELECT INTO"),
        (
            select.exclude.is_some()
                || select.select_modifiers.is_some()
                || select.value_table_mode.is_some(),
            "this form of SELECT",
        ),
        (!select.lateral_views.is_empty(), "LATERAL VIEW"),
        (select.prewhere.is_some(), "PREWHERE"),
        (!select.connect_by.is_empty(), "CONNECT BY"),
        (
            !select.cluster_by.is_empty()
                || !select.distribute_by.is_empty()
                || !select.sort_by.is_empty(),
            "CLUSTER, DISTRIBUTE or SORT BY",
        ),
    ])
}
