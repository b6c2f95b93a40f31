//! The key and the order by which a query chooses among versions, in the model's own columns.

use datafusion::common::{NullEquality, ScalarValue};
use datafusion::logical_expr::{
    Expr, ExprSchemable, JoinType, LogicalPlan, LogicalPlanBuilder, Operator, SortExpr,
    binary_expr, lit, when,
};

use super::choices::Choice;
use super::window_choices::RANKS;
use crate::dialect::Dialect;
use crate::engine::Rows;
use crate::engine::analysis::conditions::outline::Outline;
use crate::engine::analysis::plans::{contains, is_subquery, is_time, nodes_where, replace};
use crate::error::Result;
use crate::functions::without_casts;
use crate::model::{Column, Type};

/// The qualifier that tells the model's columns from those of its input. It appears in plans.
const TABLE: &str = "own table";

/// The order of the versions, as far as the model selects its values.
#[derive(Default)]
pub struct VersionOrder {
    sorts: Vec<SortExpr>,
    /// It tells apart all the versions that the query does.
    pub is_complete: bool,
}

/// The positions of the choice's key among the model's `columns`, if it is all there.
pub fn selected_key(choice: &Choice, columns: &[Column]) -> Option<Vec<usize>> {
    let key = choice
        .rule
        .key
        .iter()
        .map(|part| Some(column_with(choice, part, columns, Type::is_key_like)?.0));
    key.collect()
}

impl VersionOrder {
    pub fn new(outline: &Outline, choice: &Choice, columns: &[Column]) -> Self {
        let mut sorts = Vec::new();
        if reads_losers_too(outline, choice) {
            return Self::default();
        }
        for sort in choice.rule.sorts() {
            let keeps_order = |of: &Type| {
                of.is_temporal() || (*of == Type::Text && is_time(&sort.expr, &choice.winners))
            };
            let selected = column_with(choice, &sort.expr, columns, keeps_order);
            let value = selected.map(|(at, _)| qualified(TABLE, &columns[at]).into());
            let Some(value) = value.or_else(|| computed_from(choice, &sort.expr, columns)) else {
                break;
            };
            sorts.push(sort.with_expr(value));
            // Versions of one day may still differ in their timestamps.
            if selected.is_some_and(|(_, is_cast)| is_cast) {
                return Self {
                    sorts,
                    is_complete: false,
                };
            }
        }
        Self {
            is_complete: !sorts.is_empty() && sorts.len() == choice.rule.sorts().count(),
            sorts,
        }
    }

    /// A complete order, from each sort and the column that holds its value.
    pub fn by_columns<'s>(sorts: impl Iterator<Item = (&'s SortExpr, &'s Column)>) -> Self {
        Self {
            sorts: sorts
                .map(|(sort, column)| sort.with_expr(qualified(TABLE, column).into()))
                .collect(),
            is_complete: true,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.sorts.is_empty()
    }

    pub fn is_ascending(&self) -> bool {
        self.sorts.first().is_some_and(|sort| sort.asc)
    }

    pub fn reads(&self, column: &Column) -> bool {
        self.sorts
            .iter()
            .flat_map(|sort| sort.expr.column_refs())
            .any(|read| read.name == column.name)
    }

    /// Whether the row of the first side comes before that of the second. It is NULL for a tie.
    pub fn wins(&self, sides: [&str; 2]) -> Result<Expr> {
        let mut wins = lit(ScalarValue::Boolean(None));
        for sort in self.sorts.iter().rev() {
            let on = |side: &str| {
                replace(&sort.expr, |part| {
                    Some(part.try_as_col()?.with_relation(side.into()).into())
                })
            };
            let [first, second] = sides.map(on);
            let comes_first = if sort.asc { Operator::Lt } else { Operator::Gt };
            wins = when(
                binary_expr(first.clone(), Operator::IsNotDistinctFrom, second.clone()),
                wins,
            )
            .when(first.clone().is_null(), lit(sort.nulls_first))
            .when(second.clone().is_null(), lit(!sort.nulls_first))
            .otherwise(binary_expr(first, comes_first, second))?;
        }
        Ok(wins)
    }
}

/// `wanted` in the model's columns, if it is made of nothing else, as
/// `coalesce(updated_at, created_at)` may be.
fn computed_from(choice: &Choice, wanted: &Expr, columns: &[Column]) -> Option<Expr> {
    let selected = |part: &Expr| {
        let column = &columns[column_with(choice, part, columns, |_| false)?.0];
        (part.get_type(choice.winners.schema()).ok()? == column.of.arrow())
            .then(|| qualified(TABLE, column).into())
    };
    let value = replace(wanted, selected);
    let is_selected = value
        .column_refs()
        .iter()
        .all(|column| column.relation == Some(TABLE.into()));
    (is_selected && !value.is_volatile() && !contains(&value, is_subquery)).then_some(value)
}

/// Whether the query makes a row of more than the version that wins. A new row, which lacks the
/// lost versions, must then not replace the stored one.
fn reads_losers_too(outline: &Outline, choice: &Choice) -> bool {
    let blends = |function: &Expr| match function.clone().unalias() {
        Expr::WindowFunction(call) => {
            !RANKS.contains(&call.fun.name()) && choice.rule.window.as_ref() != Some(function)
        }
        _ => false,
    };
    let has_blend = |node: &LogicalPlan| {
        matches!(
            node,
            LogicalPlan::Window(node) if node.window_expr.iter().any(blends)
        )
    };
    let within = outline.scans_below(&choice.winners);
    let everywhere = outline
        .scans_below(&outline.plan)
        .into_iter()
        .filter(|scan| within.contains(scan));
    everywhere.count() > within.len() || !nodes_where(&outline.plan, has_blend).is_empty()
}

/// The position of the model's column that holds `wanted`, and whether it holds only a cast of it.
/// A cast counts if its type `will_do`.
fn column_with(
    choice: &Choice,
    wanted: &Expr,
    columns: &[Column],
    will_do: impl Fn(&Type) -> bool,
) -> Option<(usize, bool)> {
    let wanted = choice.traced(wanted);
    let found = choice
        .above
        .values
        .iter()
        .zip(columns)
        .enumerate()
        .filter_map(|(position, (value, column))| {
            let value = choice.traced(value.as_ref()?);
            let is_cast = value != wanted;
            (!is_cast || (will_do(&column.of) && *without_casts(&value) == wanted))
                .then_some((position, is_cast))
        });
    found.min_by_key(|(_, is_cast)| *is_cast)
}

/// The `columns` of `rows`, as the table `side` of a join.
pub fn aliased(rows: Rows, columns: &[Column], side: &str) -> Result<LogicalPlanBuilder> {
    Ok(LogicalPlanBuilder::from(rows.padded_to(columns, Dialect::DuckDb)?.plan).alias(side)?)
}

/// `rows`, less those that equal one of `others` in `columns`.
pub fn without_rows_like<'e>(
    rows: Rows<'e>,
    others: Rows<'e>,
    columns: &[Column],
) -> Result<Rows<'e>> {
    let engine = rows.engine;
    let bytes = rows.input_bytes + others.input_bytes;
    let all = rows.columns()?;
    let left = aliased(others, columns, "others")?.join_detailed(
        aliased(rows, &all, "all")?.build()?,
        JoinType::RightAnti,
        (
            all_qualified("others", columns),
            all_qualified("all", columns),
        ),
        None,
        NullEquality::NullEqualsNull,
    )?;
    Ok(Rows::named_by_schema(engine, left.build()?, bytes))
}

/// `column` in the table `side` of a join.
pub fn qualified(side: &str, column: &Column) -> datafusion::common::Column {
    datafusion::common::Column::new(Some(side), &column.name)
}

pub fn all_qualified(side: &str, columns: &[Column]) -> Vec<datafusion::common::Column> {
    columns
        .iter()
        .map(|column| qualified(side, column))
        .collect()
}
