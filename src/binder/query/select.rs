//! One SELECT: its clauses are bound first, and then stacked in the order in which SQL evaluates them.

use datafusion::logical_expr::{Expr, LogicalPlan};
use sqlparser::ast::{self, Distinct, SelectFlavor, SelectItem};

use super::aliases::Aliases;
use super::limit::Ending;
use super::order::SortKey;
use crate::binder::expr::place;
use crate::binder::nodes::{extend, has_aggregate};
use crate::binder::scope::{Env, Named, Relation, Typed};
use crate::binder::{Planner, refuse, unsupported};
use crate::error::{Error, Result};

/// The select list. `aliases` are the columns that were named with AS.
#[derive(Default)]
struct Outputs {
    columns: Vec<Named>,
    aliases: Aliases,
    open: bool,
}

impl Planner<'_> {
    pub fn select(&mut self, select: &ast::Select, ending: &Ending, outer: Option<&Env>) -> Result<Relation> {
        refuse(&[
            (select.top.is_some(), "TOP"),
            (select.into.is_some(), "SELECT INTO"),
            (
                select.exclude.is_some() || select.select_modifiers.is_some() || select.value_table_mode.is_some(),
                "this form of SELECT",
            ),
            (!select.lateral_views.is_empty(), "LATERAL VIEW"),
            (select.prewhere.is_some(), "PREWHERE"),
            (!select.connect_by.is_empty(), "CONNECT BY"),
            (
                !select.cluster_by.is_empty() || !select.distribute_by.is_empty() || !select.sort_by.is_empty(),
                "CLUSTER, DISTRIBUTE or SORT BY",
            ),
        ])?;
        let input = self.tables(&select.from, outer)?;
        let earlier_aggregates = self.outer_aggregates.len();
        let env = Env { windows: &select.named_window, ..Env::new(&input, outer) };
        let Outputs { mut columns, aliases, open } = self.outputs(select, &env)?;
        let aliases = aliases.whole;

        let reusable = if !self.rules().queries.reuses_aliases { &[] } else { &aliases[..] };
        let totals: Vec<Named> = reusable.iter().filter(|alias| has_aggregate(&alias.value.expr)).cloned().collect();
        let early = Env { aliases: reusable, ..env };
        let late = Env { totals: &totals, ..early };
        let mut lent = self.take_outer_aggregates(earlier_aggregates, &input.plan);
        let condition = self.clause(select.selection.as_ref(), &early, "WHERE", false, false)?;
        if !self.take_outer_aggregates(earlier_aggregates, &input.plan).is_empty() {
            return Err(Error::invalid("an aggregate is not allowed in WHERE"));
        }
        let grouping = self.grouping(&select.group_by, &columns, &Env { aliases: &aliases, ..env })?;
        // In HAVING, a column that is grouped by hides an alias, and an alias hides any other column.
        let hides_column = |alias: &&Named| match self.find_column(&input.columns, &[], &alias.name) {
            Ok(Some(column)) => {
                let mut keys = grouping.iter().flat_map(|sets| sets.0.iter().flatten());
                let is_reusable = has_aggregate(&alias.value.expr) || !alias.value.expr.is_volatile();
                is_reusable && keys.all(|key| key.expr != column.value.expr)
            }
            _ => has_aggregate(&alias.value.expr),
        };
        let unhidden: Vec<Named> = reusable.iter().filter(hides_column).cloned().collect();
        let mut having =
            self.clause(select.having.as_ref(), &Env { totals: &unhidden, ..late }, "HAVING", true, false)?;
        let mut qualify = self.clause(select.qualify.as_ref(), &late, "QUALIFY", true, true)?;
        let mut order = self.sort_keys(ending, &columns, &late)?;
        let mut distinct_on: Option<Vec<Typed>> = match &select.distinct {
            Some(Distinct::On(keys)) => {
                let keys = keys.iter().map(|key| self.key_values(key, &columns, &late, "DISTINCT ON"));
                Some(keys.collect::<Result<Vec<_>>>()?.concat())
            }
            _ => None,
        };

        lent.extend(self.take_outer_aggregates(earlier_aggregates, &input.plan));

        let mut plan = self.restrict(input.plan.clone(), condition)?;
        let mut results: Vec<&mut Expr> = columns.iter_mut().map(|column| &mut column.value.expr).collect();
        results.extend(order.iter_mut().map(|key: &mut SortKey| &mut key.value.expr));
        results.extend(distinct_on.iter_mut().flatten().map(|key| &mut key.expr));
        if grouping.is_some()
            || having.is_some()
            || !lent.is_empty()
            || results.iter().map(|expr| &**expr).chain(&qualify).any(has_aggregate)
        {
            let exprs =
                results.iter_mut().map(|expr| &mut **expr).chain(&mut having).chain(&mut qualify).chain(&mut lent);
            plan = self.group(plan, grouping.unwrap_or_default(), exprs.collect(), &input.columns)?;
            if !lent.is_empty() {
                plan = extend(plan, lent)?;
            }
            plan = self.restrict(plan, having)?;
        }
        plan = self.windows(plan, results.iter_mut().map(|expr| &mut **expr).chain(&mut qualify).collect())?;
        plan = self.restrict(plan, qualify)?;
        let plan: LogicalPlan = self.unnest_outputs(plan, results)?;

        if select.distinct == Some(Distinct::Distinct) {
            distinct_on = Some(columns.iter().map(|column| column.value.clone()).collect());
            if self.rules().queries.distinct_sorts_only_by_outputs
                && order.iter().any(|key| columns.iter().all(|column| column.value.expr != key.value.expr))
            {
                return Err(Error::invalid("with SELECT DISTINCT, what ORDER BY uses must be in the select list"));
            }
        }
        Ok(Relation { open, ..self.finish(plan, columns, distinct_on, order, ending)? })
    }

    /// Those since `start` that are over the columns of `input`, each under the name by which its subquery reads it.
    fn take_outer_aggregates(&mut self, start: usize, input: &LogicalPlan) -> Vec<Expr> {
        let is_own =
            |(_, call): &mut (String, Expr)| call.column_refs().iter().all(|column| input.schema().has_column(column));
        self.outer_aggregates.extract_if(start.., is_own).map(|(name, call)| call.alias(name)).collect()
    }

    fn clause(
        &mut self,
        expr: Option<&ast::Expr>,
        env: &Env,
        clause: &str,
        aggregates: bool,
        windows: bool,
    ) -> Result<Option<Expr>> {
        let Some(expr) = expr else { return Ok(None) };
        let condition = match self.for_each_column(expr, env)? {
            Some(tests) => tests.into_iter().try_fold(Typed::literal(true).expr, |all, test| {
                self.condition(test.value, clause).map(|test| all.and(test))
            })?,
            None => self.predicate(expr, env, clause)?,
        };
        self.check_allowed(&condition, clause, aggregates, windows).map_err(|error| error.at(place(expr)))?;
        Ok(Some(condition))
    }

    fn outputs(&mut self, select: &ast::Select, env: &Env) -> Result<Outputs> {
        let mut outputs = Outputs::default();
        let everything = [SelectItem::Wildcard(Default::default())];
        let items = if select.flavor == SelectFlavor::FromFirstNoSelect { &everything[..] } else { &select.projection };
        for item in items {
            let env = Env {
                aliases: if !self.rules().queries.reuses_aliases { &[] } else { outputs.aliases.seen_by(item) },
                ..*env
            };
            let earlier = outputs.columns.len();
            match item {
                SelectItem::UnnamedExpr(expr) => outputs.columns.extend(self.output_columns(expr, None, &env)?),
                SelectItem::ExprWithAlias { expr, alias } => {
                    outputs.columns.extend(self.output_columns(
                        expr,
                        Some(self.dialect.syntax().spell(alias)),
                        &env,
                    )?);
                }
                SelectItem::Wildcard(options) => {
                    outputs.open |= env.scope.open;
                    outputs.columns.extend(self.star(None, options, &env)?);
                }
                SelectItem::QualifiedWildcard(qualifier, options) => {
                    let known = self.wrong_names.len();
                    outputs.columns.extend(self.star(Some(qualifier), options, &env)?);
                    outputs.open |= env.scope.open || self.wrong_names.len() > known;
                }
                SelectItem::ExprWithAliases { .. } => return Err(unsupported("more than one alias for a column")),
            }
            for column in &mut outputs.columns[earlier..] {
                let whole = outputs.aliases.fill_in(&column.value)?;
                let short = std::mem::replace(&mut column.value, whole).expr;
                if matches!(item, SelectItem::ExprWithAlias { .. }) {
                    self.add_alias(&mut outputs.aliases, column, short);
                }
            }
        }
        if outputs.columns.is_empty() && outputs.open {
            outputs.columns.push(Named::new("", Typed::null()));
        }
        refuse(&[(
            outputs.columns.is_empty() && !self.dialect.syntax().empty_select_list,
            "a SELECT without columns",
        )])?;
        Ok(outputs)
    }
}
