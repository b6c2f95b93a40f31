//! GROUP BY, and the Aggregate node that the expressions above it are made to read from.

use std::sync::Arc;

use datafusion::common::Column;
use datafusion::functions_aggregate::first_last::first_value_udaf;
use datafusion::logical_expr::{Aggregate, Expr, GroupingSet, LogicalPlan};
use indexmap::{IndexMap, IndexSet};
use sqlparser::ast::{self, FunctionArg, FunctionArgExpr, GroupByExpr};
use sqlparser::tokenizer::Span;

use super::star::call_arguments;
use crate::binder::calls::aggregates::count_rows;
use crate::binder::expr::equality::{equality_key, needs_equality_key};
use crate::binder::expr::subquery::subquery_of;
use crate::binder::expr::{Allowed, place};
use crate::binder::nodes::{
    all_columns, case, contains, has_aggregate, has_window, project, replace,
};
use crate::binder::scope::{NameScope, NamedExpr, TypedExpr, column};
use crate::binder::{StatementBinder, refuse};
use crate::error::{Error, Result};

const MOST_SETS: usize = 4096;

/// The keys of each grouping set. A plain GROUP BY is one set.
pub struct GroupBy {
    pub sets: Vec<Vec<TypedExpr>>,
}

impl Default for GroupBy {
    fn default() -> Self {
        Self {
            sets: vec![Vec::new()],
        }
    }
}

/// The distinct keys of all grouping sets.
#[derive(Default)]
struct GroupKeys {
    /// For each key, the column that holds it in the Aggregate node.
    columns: IndexMap<Expr, Expr>,
    /// For each key whose equal values can differ in Arrow, what the rows are grouped by in its
    /// place.
    equality_keys: IndexMap<Expr, Expr>,
}

impl StatementBinder<'_> {
    pub fn grouping(
        &mut self,
        clause: &GroupByExpr,
        columns: &[NamedExpr],
        scope: &NameScope,
    ) -> Result<Option<GroupBy>> {
        let (GroupByExpr::All(modifiers) | GroupByExpr::Expressions(_, modifiers)) = clause;
        refuse(&[(!modifiers.is_empty(), "a modifier after GROUP BY")])?;
        let GroupByExpr::Expressions(items, _) = clause else {
            return Ok(group_by_all(columns, &scope.input.plan));
        };
        if items.is_empty() {
            return Ok(None);
        }
        let mut sets = vec![Vec::new()];
        for item in items {
            let choices = self.grouping_item(item, columns, scope)?;
            refuse(&[(
                sets.len() * choices.len() > MOST_SETS,
                "more than 4096 grouping sets",
            )])?;
            sets = sets
                .iter()
                .flat_map(|set| {
                    choices
                        .iter()
                        .map(move |choice| [&set[..], choice].concat())
                })
                .collect();
        }
        Ok(Some(GroupBy { sets }))
    }

    /// The grouping sets that one item of GROUP BY stands for.
    fn grouping_item(
        &mut self,
        item: &ast::Expr,
        columns: &[NamedExpr],
        scope: &NameScope,
    ) -> Result<Vec<Vec<TypedExpr>>> {
        if let ast::Expr::GroupingSets(sets) = item {
            let mut all = Vec::new();
            for set in sets {
                let nested = if let [only] = &set[..] {
                    nested_sets(only)
                } else {
                    None
                };
                let set = nested.unwrap_or_else(|| ast::Expr::Tuple(set.clone()));
                all.extend(self.grouping_item(&set, columns, scope)?);
            }
            return Ok(all);
        }
        let mut keys = |exprs: &[ast::Expr]| -> Result<Vec<TypedExpr>> {
            let key = |expr| {
                let key = self.position_or_expr(expr, columns, scope, "GROUP BY")?;
                if has_aggregate(&key.expr) || has_window(&key.expr) {
                    self.check_allowed(&key.expr, "GROUP BY", Allowed::RowValues)
                        .map_err(|error| error.at(place(expr)))?;
                }
                Ok(key)
            };
            exprs.iter().map(key).collect()
        };
        let lists = match item {
            ast::Expr::Rollup(lists) | ast::Expr::Cube(lists) => lists
                .iter()
                .map(|list| keys(list))
                .collect::<Result<Vec<_>>>()?,
            ast::Expr::Tuple(items) => vec![keys(items)?],
            _ => vec![keys(std::slice::from_ref(item))?],
        };
        Ok(match item {
            ast::Expr::Rollup(_) => (0..=lists.len())
                .rev()
                .map(|length| lists[..length].concat())
                .collect(),
            ast::Expr::Cube(_) => {
                refuse(&[(
                    lists.len() > MOST_SETS.ilog2() as usize,
                    "a CUBE of more than 12 keys",
                )])?;
                let subset = |mask: usize| {
                    lists
                        .iter()
                        .enumerate()
                        .filter(move |(bit, _)| mask >> bit & 1 == 0)
                };
                (0..1 << lists.len())
                    .map(|mask| subset(mask).flat_map(|(_, list)| list.clone()).collect())
                    .collect()
            }
            _ => lists,
        })
    }

    /// Aggregates `input`, and rewrites `exprs` to read the keys and the aggregates that they use.
    pub fn group(
        &mut self,
        input: LogicalPlan,
        grouping: GroupBy,
        exprs: Vec<&mut Expr>,
        names: &[NamedExpr],
    ) -> Result<LogicalPlan> {
        let keys = self.group_keys(&grouping);
        let calls = self.extract_aggregates(exprs, &grouping, &keys, &input, names)?;
        let (mut calls, call_names): (Vec<Expr>, Vec<String>) = calls.into_iter().unzip();
        for call in &mut calls {
            resolve_grouping_call(call, &keys.columns)?;
        }
        let key_columns: Vec<Expr> = keys.columns.values().cloned().collect();
        let mut key_exprs: Vec<Expr> = keys
            .columns
            .keys()
            .map(|key| keys.equality_keys.get(key).unwrap_or(key).clone())
            .collect();

        let input = self.inherit_order(input, &mut calls)?;
        let mut plan = self.unnest_outputs(input, key_exprs.iter_mut().collect())?;
        plan = self.lift_subqueries(plan, key_exprs.iter_mut().chain(&mut calls), false)?;
        if key_exprs != key_columns {
            plan = project_keys(plan, key_exprs, &key_columns, &calls)?;
        }
        let group = match &grouping.sets[..] {
            [_] => key_columns,
            sets => {
                let columns_of = |set: &Vec<TypedExpr>| {
                    let columns: IndexSet<_> = set
                        .iter()
                        .filter_map(|key| keys.columns.get(&key.expr).cloned())
                        .collect();
                    columns.into_iter().collect()
                };
                vec![Expr::GroupingSet(GroupingSet::GroupingSets(
                    sets.iter().map(columns_of).collect(),
                ))]
            }
        };
        self.aggregate_node(plan, group, calls, call_names)
    }

    fn group_keys(&self, grouping: &GroupBy) -> GroupKeys {
        let mut keys = GroupKeys::default();
        for key in grouping.sets.iter().flatten() {
            if needs_equality_key(key) {
                keys.equality_keys
                    .insert(key.expr.clone(), equality_key(key.clone()));
            }
            let is_column = matches!(key.expr, Expr::Column(_)) && !needs_equality_key(key);
            let key_column = if is_column {
                key.expr.clone()
            } else {
                column(&self.fresh_name("key"))
            };
            keys.columns.entry(key.expr.clone()).or_insert(key_column);
        }
        keys
    }

    /// Replaces the keys and the aggregates in `exprs` with columns. Returns the aggregates, with
    /// their columns' names.
    fn extract_aggregates(
        &self,
        exprs: Vec<&mut Expr>,
        grouping: &GroupBy,
        keys: &GroupKeys,
        input: &LogicalPlan,
        names: &[NamedExpr],
    ) -> Result<IndexMap<Expr, String>> {
        let mut calls: IndexMap<Expr, String> = IndexMap::new();
        let mut column_for = |call: Expr| {
            column(
                calls
                    .entry(call)
                    .or_insert_with(|| self.fresh_name("aggregate")),
            )
        };
        for expr in exprs {
            // A constant is a key only as a whole column, and only a set without it makes it NULL.
            let is_constant_key = grouping.sets.len() > 1 && expr.as_literal().is_some();
            replace(expr, |part| match keys.columns.get(part) {
                _ if matches!(part, Expr::AggregateFunction(_)) => {
                    Ok(Some(column_for(part.clone())))
                }
                // Where equal keys can differ, the group shows one of them.
                Some(key) if keys.equality_keys.contains_key(part) => {
                    let shown = column_for(first_value_udaf().call(vec![part.clone()]));
                    Ok(Some(case([(key.clone().is_not_null(), shown)], None)))
                }
                Some(key) if is_constant_key || part.as_literal().is_none() => {
                    Ok(Some(key.clone()))
                }
                _ => {
                    self.check_grouped(part, &keys.columns, input, names)?;
                    Ok(None)
                }
            })?;
        }
        Ok(calls)
    }

    fn aggregate_node(
        &mut self,
        input: LogicalPlan,
        group: Vec<Expr>,
        mut calls: Vec<Expr>,
        mut names: Vec<String>,
    ) -> Result<LogicalPlan> {
        if calls.is_empty() && group.is_empty() {
            calls.push(count_rows());
            names.push(self.fresh_name("count"));
        }
        // DataFusion rewrites DISTINCT aggregates and GROUPING only where they have no alias.
        let is_special = |expr: &Expr| match expr {
            Expr::AggregateFunction(call) => call.params.distinct || call.func.name() == "grouping",
            _ => false,
        };
        let schema_names = || {
            calls
                .iter()
                .map(|call| call.schema_name().to_string())
                .collect::<IndexSet<_>>()
        };
        let aliases_afterwards =
            calls.iter().any(is_special) && schema_names().len() == calls.len();
        if !aliases_afterwards {
            let calls = calls
                .into_iter()
                .zip(names)
                .map(|(call, name)| call.alias(name))
                .collect();
            return Ok(LogicalPlan::Aggregate(Aggregate::try_new(
                Arc::new(input),
                group,
                calls,
            )?));
        }
        let plan = LogicalPlan::Aggregate(Aggregate::try_new(Arc::new(input), group, calls)?);
        let mut exprs = all_columns(&plan);
        let calls = exprs.split_off(exprs.len() - names.len());
        exprs.retain(|key| {
            key.try_as_col()
                .is_none_or(|key| key.name != Aggregate::INTERNAL_GROUPING_ID)
        });
        exprs.extend(
            calls
                .into_iter()
                .zip(names)
                .map(|(call, name)| call.alias(name)),
        );
        project(plan, exprs)
    }

    /// Fails if `part` is a column, or a subquery that reads one, that is no key.
    fn check_grouped(
        &self,
        part: &Expr,
        keys: &IndexMap<Expr, Expr>,
        input: &LogicalPlan,
        names: &[NamedExpr],
    ) -> Result<()> {
        let reads = subquery_of(part).map_or(std::slice::from_ref(part), |subquery| {
            &subquery.outer_ref_columns
        });
        let ungrouped = reads.iter().find_map(|read| match read {
            Expr::Column(column) => Some(column),
            Expr::OuterReferenceColumn(_, column) if input.schema().has_column(column) => {
                let key = Expr::Column(column.clone());
                (keys.get(&key) != Some(&key)).then_some(column)
            }
            _ => None,
        });
        let Some(ungrouped) = ungrouped else {
            return Ok(());
        };
        let named = names.iter().find(|named| {
            contains(&named.value.expr, |expr| {
                expr.try_as_col() == Some(ungrouped)
            })
        });
        let name = named.map_or(&ungrouped.name, |named| &named.name);
        let span = ungrouped
            .spans()
            .first()
            .map_or(Span::empty(), crate::binder::sql_span);
        Err(Error::invalid(format!(
            "the column `{name}` must be in GROUP BY or inside an aggregate"
        ))
        .at(span))
    }
}

/// The keys of GROUP BY ALL: the output columns that read the input's row, and have no aggregate or
/// window function.
fn group_by_all(columns: &[NamedExpr], input: &LogicalPlan) -> Option<GroupBy> {
    let is_from_input = |read: &Expr| match read {
        Expr::OuterReferenceColumn(_, column) => input.schema().has_column(column),
        _ => false,
    };
    let reads_row = |part: &Expr| match subquery_of(part) {
        Some(subquery) => subquery.outer_ref_columns.iter().any(is_from_input),
        None => matches!(part, Expr::Column(_)),
    };
    let is_key = |TypedExpr { expr, .. }: &TypedExpr| {
        !has_aggregate(expr) && !has_window(expr) && contains(expr, reads_row)
    };
    let keys: Vec<_> = columns
        .iter()
        .map(|column| column.value.clone())
        .filter(is_key)
        .collect();
    if keys.is_empty() {
        None
    } else {
        Some(GroupBy { sets: vec![keys] })
    }
}

/// Computes the keys into `key_columns`, and keeps only those and the columns that `calls` read.
fn project_keys(
    input: LogicalPlan,
    keys: Vec<Expr>,
    key_columns: &[Expr],
    calls: &[Expr],
) -> Result<LogicalPlan> {
    let mut needed: IndexSet<Expr> = IndexSet::new();
    for (key, column) in keys.into_iter().zip(key_columns) {
        needed.insert(if key == *column {
            key
        } else {
            key.alias(column.schema_name().to_string())
        });
    }
    let is_read = |column: &Column| calls.iter().any(|call| call.column_refs().contains(column));
    needed.extend(
        input
            .schema()
            .columns()
            .into_iter()
            .filter(is_read)
            .map(Expr::Column),
    );
    project(input, needed.into_iter().collect())
}

/// Inside GROUPING SETS, the parser takes `ROLLUP (...)` and `CUBE (...)` for calls.
fn nested_sets(item: &ast::Expr) -> Option<ast::Expr> {
    let lists = |name| {
        let list = |arg: &FunctionArg| match arg {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(ast::Expr::Tuple(keys))) => {
                Some(keys.clone())
            }
            FunctionArg::Unnamed(FunctionArgExpr::Expr(key)) => Some(vec![key.clone()]),
            _ => None,
        };
        call_arguments(item, name)?
            .iter()
            .map(list)
            .collect::<Option<Vec<_>>>()
    };
    lists("rollup")
        .map(ast::Expr::Rollup)
        .or_else(|| lists("cube").map(ast::Expr::Cube))
}

/// Points the arguments of `GROUPING(...)` at the keys.
fn resolve_grouping_call(call: &mut Expr, keys: &IndexMap<Expr, Expr>) -> Result<()> {
    if let Expr::AggregateFunction(call) = call
        && call.func.name() == "grouping"
    {
        for arg in &mut call.params.args {
            *arg = keys
                .get(arg)
                .cloned()
                .ok_or_else(|| Error::invalid("the arguments of GROUPING must be in GROUP BY"))?;
        }
    }
    Ok(())
}
