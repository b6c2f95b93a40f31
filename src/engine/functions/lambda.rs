//! Running a lambda on the elements of lists.
//!
//! Its body is an expression over the columns `$0`, `$1` ...: the parameters, then the values it captures.

use std::hash::{Hash, Hasher};
use std::sync::{Arc, OnceLock};

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Int64Array, RecordBatch, UInt32Array, new_null_array};
use arrow::compute::{interleave, take};
use arrow::datatypes::DataType;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::physical_expr::{PhysicalExpr, create_physical_expr};

use super::kernel::{Call, apply_to_any, apply_to_any_after_first, failure, returns_of};
use super::lists::{compact, pick};
use super::rows::{elements, into_lists};
use crate::engine::plan_words;
use crate::hash::Digest;

/// An expression over the columns `$0`, `$1` ..., planned when it first sees their types.
#[derive(Debug)]
pub struct Body {
    expr: Expr,
    planned: OnceLock<Arc<dyn PhysicalExpr>>,
}

impl Body {
    pub fn new(expr: Expr) -> Self {
        Self { expr, planned: OnceLock::new() }
    }

    /// Tells it from every other body, for the name of the function that runs it. DataFusion's own text for an
    /// expression would not, as it leaves out brackets.
    pub fn digest(&self) -> Digest {
        let mut hasher = crate::hash::Hasher::new("body");
        _ = self.expr.apply(|part| {
            let words = match part {
                Expr::Column(column) => Some(format!("column {}", column.name)),
                Expr::Alias(_) => return Ok(TreeNodeRecursion::Continue),
                _ => plan_words::node(part),
            };
            let returns = if let Expr::ScalarFunction(call) = part { returns_of(&call.func) } else { None };
            let mut children = 0;
            part.apply_children(|_| {
                children += 1;
                Ok(TreeNodeRecursion::Continue)
            })?;
            // Where we have no word, a digest that may move is better than one that two bodies share.
            hasher.text(words.unwrap_or_else(|| format!("{part:?}"))).field("children", Some(children));
            hasher.field("returns", returns.and_then(plan_words::data_type));
            Ok(TreeNodeRecursion::Continue)
        });
        hasher.finish()
    }

    pub fn run(&self, columns: Vec<ArrayRef>) -> Result<ArrayRef> {
        let columns = columns.into_iter().enumerate().map(|(position, values)| (format!("${position}"), values, true));
        let batch = RecordBatch::try_from_iter_with_nullable(columns)?;
        let planned = match self.planned.get() {
            Some(planned) => planned,
            None => {
                let planned = physical(self.expr.clone(), &DFSchema::try_from(batch.schema())?)?;
                self.planned.get_or_init(|| planned)
            }
        };
        planned.evaluate(&batch)?.into_array(batch.num_rows())
    }
}

impl PartialEq for Body {
    fn eq(&self, other: &Self) -> bool {
        self.expr == other.expr
    }
}

impl Eq for Body {}

impl Hash for Body {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.expr.hash(state);
    }
}

pub struct Lambda {
    pub body: Body,
    pub captures: Vec<Expr>,
}

/// An expression ready to run outside a plan. Simplifying it is needed, as COALESCE has no kernel.
pub fn physical(expr: Expr, schema: &DFSchema) -> Result<Arc<dyn PhysicalExpr>> {
    let context = SimplifyContext::builder().with_schema(Arc::new(schema.clone())).build();
    create_physical_expr(
        &ExprSimplifier::new(context).simplify(expr)?,
        schema,
        &ExecutionProps::new(),
        &Default::default(),
    )
}

impl Lambda {
    /// `rows` says which row's captures go with each value of the parameters. The captures are the last arguments.
    fn run(&self, call: &Call, mut params: Vec<ArrayRef>, rows: &UInt32Array) -> Result<ArrayRef> {
        for position in call.args.len() - self.captures.len()..call.args.len() {
            params.push(take(&call.array(position)?, rows, None)?);
        }
        self.body.run(params)
    }

    /// The body, which has no parameters, or NULL in the rows where it fails.
    pub fn attempt(self, ty: DataType) -> Expr {
        apply_to_any(format!("try({})", self.body.digest()), self.captures.clone(), ty, move |call| {
            self.attempt_rows(call, 0..call.rows as u32)
        })
    }

    /// Halves the rows until those that fail stand alone.
    fn attempt_rows(&self, call: &Call, rows: std::ops::Range<u32>) -> Result<ArrayRef> {
        let middle = rows.start.midpoint(rows.end);
        match self.run(call, Vec::new(), &rows.clone().collect()) {
            Err(_) if rows.len() == 1 => Ok(new_null_array(call.returns, 1)),
            Err(_) => Ok(arrow::compute::concat(&[
                &self.attempt_rows(call, rows.start..middle)?,
                &self.attempt_rows(call, middle..rows.end)?,
            ])?),
            values => values,
        }
    }

    /// The parameters are the element and its position.
    pub fn transform(self, list: Expr, ty: DataType) -> Expr {
        apply_to_any_after_first(
            format!("transform({})", self.body.digest()),
            [vec![list], self.captures.clone()].concat(),
            ty,
            move |call| {
                let lists = compact(call.array(0)?.as_list())?;
                let slots = || {
                    (0..call.rows)
                        .flat_map(|row| (1..=elements(&lists, row).len()).map(move |position| (row, position)))
                };
                let positions = Arc::new(Int64Array::from_iter_values(slots().map(|(_, position)| position as i64)));
                let rows = UInt32Array::from_iter_values(slots().map(|(row, _)| row as u32));
                let lengths: Vec<_> =
                    (0..call.rows).map(|row| lists.is_valid(row).then(|| elements(&lists, row).len())).collect();
                into_lists(self.run(call, vec![lists.values().clone(), positions], &rows)?, &lengths)
            },
        )
    }

    /// The parameters are the result so far, the element and its position. All rows advance together.
    pub fn reduce(self, list: Expr, ty: DataType) -> Expr {
        apply_to_any_after_first(
            format!("reduce({})", self.body.digest()),
            [vec![list], self.captures.clone()].concat(),
            ty,
            move |call| {
                let lists = compact(call.array(0)?.as_list())?;
                if (0..call.rows).any(|row| lists.is_valid(row) && elements(&lists, row).is_empty()) {
                    return Err(failure("cannot reduce an empty list"));
                }
                let mut results = pick(lists.values(), call.rows, |row| elements(&lists, row).next())?;
                for step in 1.. {
                    let going: BooleanArray =
                        (0..call.rows).map(|row| Some(elements(&lists, row).len() > step)).collect();
                    let rows: Vec<usize> = going.values().set_indices().collect();
                    if rows.is_empty() {
                        break;
                    }
                    let so_far = arrow::compute::filter(&results, &going)?;
                    let next = pick(lists.values(), rows.len(), |index| elements(&lists, rows[index]).nth(step))?;
                    let positions = Arc::new(Int64Array::from_value(step as i64 + 1, rows.len()));
                    let stepped =
                        self.run(call, vec![so_far, next, positions], &rows.iter().map(|row| *row as u32).collect())?;
                    let source = |row| rows.binary_search(&row).map_or((0, row), |index| (1, index));
                    results = interleave(&[&results, &stepped], &(0..call.rows).map(source).collect::<Vec<_>>())?;
                }
                Ok(results)
            },
        )
    }
}
