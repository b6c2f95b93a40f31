//! Times that a query reads from a table and may bound its rows by, as in
//! `day <= (SELECT max(day) FROM payments)`.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{
    Expr, LogicalPlan, LogicalPlanBuilder, Projection, Subquery, WindowFunctionDefinition, lit,
};

use super::Conditions;
use super::models::{ModelInput, Models};
use super::outline::{Outline, planned_source};
use crate::engine::Rows;
use crate::engine::analysis::plans::{
    columns_of, definition, for_each_node, is_date_or_timestamp, replace,
};
use crate::error::{Error, Result};
use crate::name::ModelName;
use crate::snapshot::{Manifest, Snapshot};
use crate::time::Timestamp;

/// A query for one date or timestamp.
pub struct Watermark {
    query: LogicalPlan,
    /// It is the `max` of a column.
    pub is_latest_row: bool,
}

impl Watermark {
    pub fn reads(&self, input: &ModelInput, inputs: &HashMap<String, ModelInput>) -> bool {
        let is_scan = |node: &LogicalPlan| {
            Ok(matches!(
                node,
                LogicalPlan::TableScan(scan) if inputs.get(scan.table_name.table()) == Some(input)
            ))
        };
        self.query.exists(is_scan).unwrap_or(false)
    }
}

impl Models {
    /// A cheap look at the SQL's text, which rules out most models without binding their queries.
    pub fn may_have_watermarks(&self, snapshot: &Snapshot) -> bool {
        let texts = self
            .with_views(snapshot)
            .into_iter()
            .flat_map(|reader| &reader.model.query);
        texts
            .map(|sql| sql.text.to_lowercase())
            .any(|sql| sql.contains("max") || sql.matches("select").count() > 1)
    }
}

impl Conditions<'_> {
    /// The value of each watermark, in the order in which `with_watermarks` meets them. `None`
    /// stands for one that cannot be read by itself.
    pub fn read_watermarks(&self, table_of: &TableOf) -> Vec<Option<Timestamp>> {
        let mut values = Vec::new();
        if self.snapshot.model.reads_itself || !self.models.may_have_watermarks(self.snapshot) {
            return values;
        }
        if let Ok(outline) = self.made_up_outline() {
            let mut read = |watermark: &Watermark, inputs: &HashMap<String, ModelInput>| {
                let value = self.read_watermark(watermark, inputs, table_of).ok();
                values.push(value);
                value
            };
            _ = with_watermarks(outline, &mut read);
        }
        values
    }

    fn read_watermark(
        &self,
        watermark: &Watermark,
        inputs: &HashMap<String, ModelInput>,
        table_of: &TableOf,
    ) -> Result<Timestamp> {
        let mut scans = HashMap::new();
        let mut bytes = 0;
        let mut names = Vec::new();
        for_each_node(&watermark.query, |node| {
            if let LogicalPlan::TableScan(scan) = node {
                names.push(scan.table_name.clone());
            }
        });
        for name in names {
            let input = inputs
                .get(name.table())
                .ok_or_else(|| Error::not_found("it reads a plain table"))?;
            let rows = self.rows_of(input, table_of)?;
            bytes += rows.input_bytes;
            scans.insert(
                name.clone(),
                LogicalPlanBuilder::from(rows.plan).alias(name)?.build()?,
            );
        }
        let filled = watermark
            .query
            .clone()
            .transform_up_with_subqueries(|node| match &node {
                LogicalPlan::TableScan(scan) => {
                    Ok(Transformed::yes(scans[&scan.table_name].clone()))
                }
                _ => node.recompute_schema().map(Transformed::yes),
            })?;
        let value = columns_of(&filled.data)
            .into_iter()
            .map(|column| column.alias("watermark"));
        let plan = LogicalPlanBuilder::from(filled.data)
            .project(value)?
            .build()?;
        let rows = Rows::named_by_schema(self.engine, plan, bytes);
        let column = rows
            .columns()?
            .pop()
            .ok_or_else(|| Error::bug("a watermark has no column"))?;
        // NULL lets no row through, and neither does a time before all rows.
        Ok(rows
            .span_in(&column)?
            .map_or(Timestamp::UNIX_EPOCH, |span| span.start()))
    }

    /// The rows that `input` has now.
    pub fn rows_of(&self, input: &ModelInput, table_of: &TableOf) -> Result<Rows<'_>> {
        match input {
            ModelInput::Table(name) => {
                table_of(name).and_then(|table| self.engine.scan(&table, &table.files))
            }
            ModelInput::Files(paths) => {
                let planned = planned_source(&self.models.with_views(self.snapshot), paths);
                let ((source, columns), dialect) =
                    planned.ok_or_else(|| Error::not_found("its path holds a time"))?;
                self.engine.planned_source_rows(source, dialect, columns)
            }
        }
    }
}

/// Gives a parent's table as it is now.
pub type TableOf<'t> = dyn Fn(&ModelName) -> Result<Arc<Manifest>> + 't;
type ValueOf<'v> = dyn FnMut(&Watermark, &HashMap<String, ModelInput>) -> Option<Timestamp> + 'v;

/// The outline with a literal in the place of each watermark for which `value_of` gives a time.
pub fn with_watermarks(outline: Outline, value_of: &mut ValueOf) -> Result<Outline> {
    // `replace` takes a function that cannot be mutable.
    let value_of = RefCell::new(value_of);
    let literal = |watermark: Watermark| {
        let data_type = watermark
            .query
            .schema()
            .fields()
            .first()?
            .data_type()
            .clone();
        if !is_date_or_timestamp(&data_type) {
            return None;
        }
        let at = value_of.borrow_mut()(&watermark, &outline.inputs)?;
        ScalarValue::TimestampMicrosecond(Some(at.as_microsecond()), None)
            .cast_to(&data_type)
            .ok()
            .map(lit)
    };
    let plan = outline.plan.transform_up_with_subqueries(|node| {
        if let Some(filled_in) = fill_in_latest_rows(&node, &literal)? {
            return Ok(Transformed::yes(filled_in));
        }
        node.map_expressions(|expr| {
            Ok(Transformed::yes(replace(&expr, |part| {
                subquery_as_constant(part, &literal)
            })))
        })
    })?;
    Ok(Outline {
        plan: plan.data,
        ..outline
    })
}

/// A projection of literals in the place of a node that only takes the `max` of columns.
fn fill_in_latest_rows(
    node: &LogicalPlan,
    literal: &dyn Fn(Watermark) -> Option<Expr>,
) -> datafusion::common::Result<Option<LogicalPlan>> {
    let Some((input, maxima)) = latest_rows(node) else {
        return Ok(None);
    };
    let value = |max: Expr| {
        let query = LogicalPlanBuilder::from(input.clone())
            .aggregate(Vec::<Expr>::new(), [max])
            .ok()?;
        literal(Watermark {
            query: query.build().ok()?,
            is_latest_row: true,
        })
    };
    let Some(values) = maxima.into_iter().map(value).collect::<Option<Vec<_>>>() else {
        return Ok(None);
    };
    let below = match node {
        LogicalPlan::Window(_) => input,
        _ => LogicalPlanBuilder::empty(true).build()?,
    };
    let mut columns = columns_of(&below);
    let names = node.schema().iter().skip(columns.len());
    for (value, (table, field)) in values.into_iter().zip(names) {
        columns.push(value.alias_qualified(table.cloned(), field.name()));
    }
    let projection = Projection::try_new_with_schema(columns, below.into(), node.schema().clone())?;
    Ok(Some(LogicalPlan::Projection(projection)))
}

/// The value of a scalar subquery that is a constant by now, or is a watermark.
fn subquery_as_constant(expr: &Expr, literal: &dyn Fn(Watermark) -> Option<Expr>) -> Option<Expr> {
    let Expr::ScalarSubquery(Subquery {
        subquery,
        outer_ref_columns,
        ..
    }) = expr
    else {
        return None;
    };
    match definition(columns_of(subquery).pop()?, subquery) {
        (value, LogicalPlan::EmptyRelation(_)) => Some(value),
        _ if outer_ref_columns.is_empty() => literal(Watermark {
            query: LogicalPlan::clone(subquery),
            is_latest_row: false,
        }),
        _ => None,
    }
}

/// The input and the aggregates of a node that only takes the `max` of columns over all its rows.
fn latest_rows(node: &LogicalPlan) -> Option<(LogicalPlan, Vec<Expr>)> {
    let as_max = |function: &Expr| match function.clone().unalias() {
        Expr::AggregateFunction(call) if call.func.name() == "max" => Some(function.clone()),
        Expr::WindowFunction(call)
            if call.params.partition_by.is_empty() && call.params.order_by.is_empty() =>
        {
            let WindowFunctionDefinition::AggregateUDF(function) = &call.fun else {
                return None;
            };
            (function.name() == "max" && call.params.filter.is_none())
                .then(|| function.call(call.params.args.clone()))
        }
        _ => None,
    };
    let (input, functions) = match node {
        LogicalPlan::Aggregate(node) if node.group_expr.is_empty() => {
            (&node.input, &node.aggr_expr)
        }
        LogicalPlan::Window(node) => (&node.input, &node.window_expr),
        _ => return None,
    };
    Some((
        LogicalPlan::clone(input),
        functions.iter().map(as_max).collect::<Option<_>>()?,
    ))
}
