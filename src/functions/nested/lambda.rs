//! Running a lambda on the elements of lists.
//!
//! Its body is an expression over the columns `$0`, `$1` ...: the parameters, then the values it captures.

use std::hash::{Hash, Hasher};
use std::sync::{Arc, OnceLock};

use arrow::array::*;
use arrow::compute::interleave;
use arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, DataFusionError, Result, ScalarValue};
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{ColumnarValue, Expr, Volatility};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::physical_expr::{PhysicalExpr, create_physical_expr, expressions};
use indexmap::IndexSet;

use super::lists::{compact, pick};
use crate::engine::mend_expression;
use crate::functions::copy_size::take_within_limit;
use crate::functions::kernel::{Call, Operand, build, failure, returns_of};
use crate::functions::scalar::{elements, into_lists};
use crate::functions::stable_names;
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
                _ => stable_names::node(part),
            };
            let returns = if let Expr::ScalarFunction(call) = part { returns_of(&call.func) } else { None };
            let mut children = 0;
            part.apply_children(|_| {
                children += 1;
                Ok(TreeNodeRecursion::Continue)
            })?;
            // Where we have no word, a digest that may move is better than one that two bodies share.
            hasher.text(words.unwrap_or_else(|| format!("{part:?}"))).field("children", Some(children));
            hasher.field("returns", returns.and_then(stable_names::data_type));
            Ok(TreeNodeRecursion::Continue)
        });
        hasher.finish()
    }

    pub fn run(&self, columns: Vec<ArrayRef>) -> Result<ArrayRef> {
        let rows = columns.first().map_or(0, |values| values.len());
        self.run_on(columns.into_iter().map(|values| Operand { values, constant: false }).collect(), rows)
    }

    /// A constant takes the place of its column, so that it is not copied for each row.
    fn run_on(&self, columns: Vec<Operand>, rows: usize) -> Result<ArrayRef> {
        let planned = match self.planned.get() {
            Some(planned) => planned,
            None => {
                let schema = schema_of(columns.iter().map(|column| &column.values));
                let planned = physical(self.expr.clone(), &DFSchema::try_from(schema)?)?;
                self.planned.get_or_init(|| planned)
            }
        };
        let filled_in = planned.clone().transform_up(|part| {
            match part.downcast_ref::<expressions::Column>().map(|column| &columns[column.index()]) {
                Some(Operand { values, constant: true }) => {
                    Ok(Transformed::yes(expressions::lit(ScalarValue::try_from_array(values, 0)?)))
                }
                _ => Ok(Transformed::no(part)),
            }
        })?;
        let unread = || Arc::new(NullArray::new(rows)) as ArrayRef;
        let arrays: Vec<_> =
            columns.into_iter().map(|column| if column.constant { unread() } else { column.values }).collect();
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        let batch = RecordBatch::try_new_with_options(Arc::new(schema_of(arrays.iter())), arrays, &options)?;
        match filled_in.data.evaluate(&batch)? {
            ColumnarValue::Array(values) => Ok(values),
            ColumnarValue::Scalar(value) => take_within_limit(&value.to_array()?, &UInt64Array::from_value(0, rows)),
        }
    }
}

fn schema_of<'a>(columns: impl Iterator<Item = &'a ArrayRef>) -> Schema {
    let field =
        |(position, values): (usize, &ArrayRef)| Field::new(format!("${position}"), values.data_type().clone(), true);
    Schema::new(columns.enumerate().map(field).collect::<Vec<_>>())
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
    body: Body,
    pub captures: Vec<Expr>,
}

const CALL: &str = "let";

/// Whether `Lambda::call` made it.
pub fn is_call(expr: &Expr) -> bool {
    matches!(expr, Expr::ScalarFunction(call) if call.name().split_once('(').is_some_and(|(name, _)| name == CALL))
}

/// An expression ready to run outside a plan. Simplifying it is needed, as COALESCE has no kernel.
pub fn physical(expr: Expr, schema: &DFSchema) -> Result<Arc<dyn PhysicalExpr>> {
    let context = SimplifyContext::builder().with_schema(Arc::new(schema.clone())).build();
    create_physical_expr(
        &ExprSimplifier::new(context).simplify(mend_expression(expr, schema)?)?,
        schema,
        &ExecutionProps::new(),
        &Default::default(),
    )
}

impl Lambda {
    /// Whatever `body` reads from the query becomes an argument.
    pub fn new(params: &[Expr], body: Expr) -> Result<Self> {
        Self::capturing(params, body, |_| false)
    }

    /// Its literals are arguments too, where those who look for the batch's time in a plan will find them.
    pub fn with_open_literals(params: &[Expr], body: Expr) -> Result<Self> {
        Self::capturing(params, body, |part| {
            part.as_literal().is_some_and(|value| value.data_type() != DataType::Boolean)
        })
    }

    fn capturing(params: &[Expr], body: Expr, also: impl Fn(&Expr) -> bool) -> Result<Self> {
        use Expr::*;
        let mut captures: IndexSet<Expr> = IndexSet::new();
        let body = body.transform_down(|part| {
            let is_subquery = matches!(part, ScalarSubquery(_) | Exists(_) | SetComparison(_));
            let is_outside = matches!(
                part,
                Column(_) | OuterReferenceColumn(..) | AggregateFunction(_) | WindowFunction(_) | Unnest(_)
            );
            let position = match params.iter().position(|param| *param == part) {
                Some(position) => position,
                None if !is_outside && !is_subquery && !also(&part) => return Ok(Transformed::no(part)),
                None if part.exists(|inner| Ok(params.contains(inner)))? => {
                    return Err(failure(
                        "an aggregate, a window or a subquery of a lambda's parameter is not supported",
                    ));
                }
                None => params.len() + captures.insert_full(part).0,
            };
            let column = datafusion::common::Column::new_unqualified(format!("${position}"));
            Ok(Transformed::new(Column(column), true, TreeNodeRecursion::Jump))
        })?;
        Ok(Self { body: Body::new(body.data), captures: captures.into_iter().collect() })
    }

    /// A kernel whose arguments are `args` and then the captures.
    fn kernel(
        self,
        name: &str,
        args: Vec<Expr>,
        returns: DataType,
        typed_args: usize,
        run: fn(&Self, &Call) -> Result<ArrayRef>,
    ) -> Expr {
        let volatility = if self.body.expr.is_volatile() { Volatility::Volatile } else { Volatility::Immutable };
        let name = format!("{name}({})", self.body.digest());
        let args = [args, self.captures.clone()].concat();
        build(name, args, returns, typed_args, volatility, Arc::new(move |call| run(&self, call)))
    }

    /// `rows` says which row's captures go with each value of the parameters.
    fn run(&self, call: &Call, params: Vec<ArrayRef>, rows: &UInt64Array) -> Result<ArrayRef> {
        let mut columns: Vec<_> = params.into_iter().map(|values| Operand { values, constant: false }).collect();
        for capture in &call.args[call.args.len() - self.captures.len()..] {
            let values =
                if capture.constant { capture.values.clone() } else { take_within_limit(&capture.values, rows)? };
            columns.push(Operand { values, constant: capture.constant });
        }
        self.body.run_on(columns, rows.len())
    }

    /// The body for `args`, each of which is computed once however often the body uses it.
    pub fn call(self, args: Vec<Expr>, ty: DataType) -> Expr {
        self.kernel(CALL, args, ty, 0, |lambda, call| lambda.body.run_on(call.args.clone(), call.rows))
    }

    /// The body, which has no parameters, or NULL in the rows where it fails.
    pub fn attempt(self, ty: DataType) -> Expr {
        self.kernel("try", Vec::new(), ty, 0, |lambda, call| lambda.attempt_rows(call, 0..call.rows as u64))
    }

    /// Halves the rows until those that fail stand alone.
    fn attempt_rows(&self, call: &Call, rows: std::ops::Range<u64>) -> Result<ArrayRef> {
        let middle = rows.start.midpoint(rows.end);
        match self.run(call, Vec::new(), &rows.clone().collect()) {
            Err(error) if matches!(error.find_root(), DataFusionError::ResourcesExhausted(_)) => Err(error),
            Err(_) if rows.end - rows.start == 1 => Ok(new_null_array(call.returns, 1)),
            Err(_) => Ok(arrow::compute::concat(&[
                &self.attempt_rows(call, rows.start..middle)?,
                &self.attempt_rows(call, middle..rows.end)?,
            ])?),
            values => values,
        }
    }

    /// The parameters are the element and its position.
    pub fn transform(self, list: Expr, ty: DataType) -> Expr {
        self.kernel("transform", vec![list], ty, 1, |lambda, call| {
            let lists = compact(call.array(0)?.as_list())?;
            let slots = || {
                (0..call.rows).flat_map(|row| (1..=elements(&lists, row).len()).map(move |position| (row, position)))
            };
            let positions = Arc::new(Int64Array::from_iter_values(slots().map(|(_, position)| position as i64)));
            let rows = UInt64Array::from_iter_values(slots().map(|(row, _)| row as u64));
            let lengths: Vec<_> =
                (0..call.rows).map(|row| lists.is_valid(row).then(|| elements(&lists, row).len())).collect();
            into_lists(lambda.run(call, vec![lists.values().clone(), positions], &rows)?, &lengths)
        })
    }

    /// The parameters are the result so far, the element and its position. All rows advance together.
    pub fn reduce(self, list: Expr, ty: DataType) -> Expr {
        self.kernel("reduce", vec![list], ty, 1, |lambda, call| {
            let lists = compact(call.array(0)?.as_list())?;
            if (0..call.rows).any(|row| lists.is_valid(row) && elements(&lists, row).is_empty()) {
                return Err(failure("cannot reduce an empty list"));
            }
            let mut results = pick(lists.values(), call.rows, |row| elements(&lists, row).next())?;
            for step in 1.. {
                let going: BooleanArray = (0..call.rows).map(|row| Some(elements(&lists, row).len() > step)).collect();
                let rows: Vec<usize> = going.values().set_indices().collect();
                if rows.is_empty() {
                    break;
                }
                let so_far = arrow::compute::filter(&results, &going)?;
                let next = pick(lists.values(), rows.len(), |index| elements(&lists, rows[index]).nth(step))?;
                let positions = Arc::new(Int64Array::from_value(step as i64 + 1, rows.len()));
                let stepped =
                    lambda.run(call, vec![so_far, next, positions], &rows.iter().map(|row| *row as u64).collect())?;
                let source = |row| rows.binary_search(&row).map_or((0, row), |index| (1, index));
                results = interleave(&[&results, &stepped], &(0..call.rows).map(source).collect::<Vec<_>>())?;
            }
            Ok(results)
        })
    }
}
