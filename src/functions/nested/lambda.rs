//! Running a lambda on the elements of lists.
//!
//! Its body is an expression over the columns `$0`, `$1` ...: the parameters, then the values it
//! captures.

use std::hash::{Hash, Hasher};
use std::sync::{Arc, OnceLock};

use arrow::array::*;
use arrow::compute::interleave;
use arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, DataFusionError, Result, ScalarValue, internal_err};
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{ColumnarValue, Expr};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::physical_expr::{PhysicalExpr, create_physical_expr, expressions};
use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

use super::selection::{compact, pick};
use crate::functions::copy_size::take_within_limit;
use crate::functions::kernel::{Kernel, KernelCall, KernelUdf, Operand, TypedArguments, failure};
use crate::functions::safe_expressions::mend_expression;
use crate::functions::scalar::{elements, into_lists};
use crate::functions::stable_names;
use crate::hash::Digest;

/// An expression over the columns `$0`, `$1` ..., planned when it first sees their types.
#[derive(Debug)]
pub struct LambdaBody {
    pub expr: Expr,
    planned: OnceLock<Arc<dyn PhysicalExpr>>,
}

impl LambdaBody {
    pub fn new(expr: Expr) -> Self {
        Self {
            expr,
            planned: OnceLock::new(),
        }
    }

    /// A digest that tells this body from every other, for the name of the function that runs it.
    /// DataFusion's own text for an expression would not do, as it leaves out brackets.
    pub fn digest(&self) -> Digest {
        let mut hasher = crate::hash::Hasher::new("body");
        _ = self.expr.apply(|part| {
            let words = match part {
                Expr::Column(column) => Some(format!("column {}", column.name)),
                Expr::Alias(_) => return Ok(TreeNodeRecursion::Continue),
                _ => stable_names::node(part),
            };
            let returns = if let Expr::ScalarFunction(call) = part {
                KernelUdf::of(&call.func).map(|udf| &udf.returns)
            } else {
                None
            };
            let mut children = 0;
            part.apply_children(|_| {
                children += 1;
                Ok(TreeNodeRecursion::Continue)
            })?;
            // Where we have no word, a digest that may move is better than one that two bodies
            // share.
            hasher
                .text(words.unwrap_or_else(|| format!("{part:?}")))
                .field("children", Some(children));
            hasher.field("returns", returns.and_then(stable_names::data_type));
            Ok(TreeNodeRecursion::Continue)
        });
        hasher.finish()
    }

    pub fn run(&self, columns: Vec<ArrayRef>) -> Result<ArrayRef> {
        let rows = columns.first().map_or(0, |values| values.len());
        self.run_on(
            columns
                .into_iter()
                .map(|values| Operand {
                    values,
                    constant: false,
                })
                .collect(),
            rows,
        )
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
            match part
                .downcast_ref::<expressions::Column>()
                .map(|column| &columns[column.index()])
            {
                Some(Operand {
                    values,
                    constant: true,
                }) => Ok(Transformed::yes(expressions::lit(
                    ScalarValue::try_from_array(values, 0)?,
                ))),
                _ => Ok(Transformed::no(part)),
            }
        })?;
        let unread = || Arc::new(NullArray::new(rows)) as ArrayRef;
        let arrays: Vec<_> = columns
            .into_iter()
            .map(|column| {
                if column.constant {
                    unread()
                } else {
                    column.values
                }
            })
            .collect();
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        let batch = RecordBatch::try_new_with_options(
            Arc::new(schema_of(arrays.iter())),
            arrays,
            &options,
        )?;
        match filled_in.data.evaluate(&batch)? {
            ColumnarValue::Array(values) => Ok(values),
            ColumnarValue::Scalar(value) => {
                take_within_limit(&value.to_array()?, &UInt64Array::from_value(0, rows))
            }
        }
    }
}

fn schema_of<'a>(columns: impl Iterator<Item = &'a ArrayRef>) -> Schema {
    let field = |(position, values): (usize, &ArrayRef)| {
        Field::new(format!("${position}"), values.data_type().clone(), true)
    };
    Schema::new(columns.enumerate().map(field).collect::<Vec<_>>())
}

impl PartialEq for LambdaBody {
    fn eq(&self, other: &Self) -> bool {
        self.expr == other.expr
    }
}

impl Eq for LambdaBody {}

impl Hash for LambdaBody {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.expr.hash(state);
    }
}

/// A body, and the values from the query that it reads. Its methods build the call that runs it.
pub struct BoundLambda {
    body: LambdaBody,
    pub captures: Vec<Expr>,
}

/// Whether `BoundLambda::call` made it.
pub fn is_call(expr: &Expr) -> bool {
    let Expr::ScalarFunction(call) = expr else {
        return false;
    };
    KernelUdf::of(&call.func).is_some_and(|udf| {
        matches!(
            udf.kernel,
            Kernel::Lambda {
                op: LambdaOp::Call,
                ..
            }
        )
    })
}

/// An expression ready to run outside a plan. Simplifying it is needed, as COALESCE has no kernel.
pub fn physical(expr: Expr, schema: &DFSchema) -> Result<Arc<dyn PhysicalExpr>> {
    let context = SimplifyContext::builder()
        .with_schema(Arc::new(schema.clone()))
        .build();
    create_physical_expr(
        &ExprSimplifier::new(context).simplify(mend_expression(expr, schema)?)?,
        schema,
        &ExecutionProps::new(),
        &Default::default(),
    )
}

impl BoundLambda {
    /// Whatever `body` reads from the query becomes an argument.
    pub fn new(params: &[Expr], body: Expr) -> Result<Self> {
        Self::capturing(params, body, |_| false)
    }

    /// Like `new`, but literals become arguments too, so that the search for a batch's time in a
    /// plan can see them.
    pub fn with_open_literals(params: &[Expr], body: Expr) -> Result<Self> {
        Self::capturing(params, body, |part| {
            part.as_literal()
                .is_some_and(|value| value.data_type() != DataType::Boolean)
        })
    }

    fn capturing(
        params: &[Expr],
        body: Expr,
        also_captures: impl Fn(&Expr) -> bool,
    ) -> Result<Self> {
        use Expr::*;
        let mut captures: IndexSet<Expr> = IndexSet::new();
        let body = body.transform_down(|part| {
            let is_subquery = matches!(part, ScalarSubquery(_) | Exists(_) | SetComparison(_));
            let is_outside = matches!(
                part,
                Column(_)
                    | OuterReferenceColumn(..)
                    | AggregateFunction(_)
                    | WindowFunction(_)
                    | Unnest(_)
            );
            let position = match params.iter().position(|param| *param == part) {
                Some(position) => position,
                None if !is_outside && !is_subquery && !also_captures(&part) => {
                    return Ok(Transformed::no(part));
                }
                None if part.exists(|inner| Ok(params.contains(inner)))? => {
                    return Err(failure(
                        "an aggregate, a window or a subquery of a lambda's parameter is not \
                         supported",
                    ));
                }
                None => params.len() + captures.insert_full(part).0,
            };
            let column = datafusion::common::Column::new_unqualified(format!("${position}"));
            Ok(Transformed::new(
                Column(column),
                true,
                TreeNodeRecursion::Jump,
            ))
        })?;
        Ok(Self {
            body: LambdaBody::new(body.data),
            captures: captures.into_iter().collect(),
        })
    }

    /// A kernel whose arguments are `args` and then the captures.
    fn kernel(self, op: LambdaOp, mut args: Vec<Expr>, returns: DataType) -> Expr {
        let kernel = Kernel::Lambda {
            op,
            captures: self.captures.len(),
            digest: self.body.digest(),
        };
        args.extend(self.captures);
        KernelUdf::new(kernel, args.len(), returns, Some(self.body.expr)).call(args)
    }

    /// The body for `args`, each of which is computed once however often the body uses it.
    pub fn call(self, args: Vec<Expr>, ty: DataType) -> Expr {
        self.kernel(LambdaOp::Call, args, ty)
    }

    /// The body, which has no parameters, or NULL in the rows where it fails.
    pub fn attempt(self, ty: DataType) -> Expr {
        self.kernel(LambdaOp::Try, Vec::new(), ty)
    }

    /// The parameters are the element and its position.
    pub fn transform(self, list: Expr, ty: DataType) -> Expr {
        self.kernel(LambdaOp::Transform, vec![list], ty)
    }

    /// The parameters are the result so far, the element and its position.
    pub fn reduce(self, list: Expr, ty: DataType) -> Expr {
        self.kernel(LambdaOp::Reduce, vec![list], ty)
    }
}

/// What a kernel does with a lambda's body. Each has a method of `BoundLambda`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum LambdaOp {
    Call,
    Try,
    Transform,
    Reduce,
}

impl LambdaOp {
    pub fn name(self) -> &'static str {
        match self {
            Self::Call => "let",
            Self::Try => "try",
            Self::Transform => "transform",
            Self::Reduce => "reduce",
        }
    }

    pub fn typed_arguments(self) -> TypedArguments {
        match self {
            Self::Call | Self::Try => TypedArguments::None,
            Self::Transform | Self::Reduce => TypedArguments::First,
        }
    }

    /// The last `captures` arguments are the values that the body reads from the query.
    pub fn run(self, call: &KernelCall, captures: usize) -> Result<ArrayRef> {
        let Some(body) = call.body else {
            return internal_err!("a lambda has no body");
        };
        let batch = LambdaBatch {
            call,
            body,
            captures: &call.args[call.args.len() - captures..],
        };
        match self {
            Self::Call => body.run_on(call.args.clone(), call.rows),
            Self::Try => batch.attempt(0..call.rows as u64),
            Self::Transform => batch.transform(),
            Self::Reduce => batch.reduce(),
        }
    }
}

/// One batch of rows for a lambda.
struct LambdaBatch<'a> {
    call: &'a KernelCall<'a>,
    body: &'a LambdaBody,
    captures: &'a [Operand],
}

impl LambdaBatch<'_> {
    /// `rows` says which row's captures go with each value of the parameters.
    fn run(&self, params: Vec<ArrayRef>, rows: &UInt64Array) -> Result<ArrayRef> {
        let mut columns: Vec<_> = params
            .into_iter()
            .map(|values| Operand {
                values,
                constant: false,
            })
            .collect();
        for capture in self.captures {
            let values = if capture.constant {
                capture.values.clone()
            } else {
                take_within_limit(&capture.values, rows)?
            };
            columns.push(Operand {
                values,
                constant: capture.constant,
            });
        }
        self.body.run_on(columns, rows.len())
    }

    /// Halves the rows until those that fail stand alone.
    fn attempt(&self, rows: std::ops::Range<u64>) -> Result<ArrayRef> {
        let middle = rows.start.midpoint(rows.end);
        match self.run(Vec::new(), &rows.clone().collect()) {
            Err(error) if matches!(error.find_root(), DataFusionError::ResourcesExhausted(_)) => {
                Err(error)
            }
            Err(_) if rows.end - rows.start == 1 => Ok(new_null_array(self.call.returns, 1)),
            Err(_) => {
                let first_half = self.attempt(rows.start..middle)?;
                let second_half = self.attempt(middle..rows.end)?;
                Ok(arrow::compute::concat(&[&first_half, &second_half])?)
            }
            values => values,
        }
    }

    fn transform(&self) -> Result<ArrayRef> {
        let call = self.call;
        let lists = compact(call.array(0)?.as_list())?;
        let slots = || {
            (0..call.rows).flat_map(|row| {
                (1..=elements(&lists, row).len()).map(move |position| (row, position))
            })
        };
        let positions = Arc::new(Int64Array::from_iter_values(
            slots().map(|(_, position)| position as i64),
        ));
        let rows = UInt64Array::from_iter_values(slots().map(|(row, _)| row as u64));
        let lengths: Vec<_> = (0..call.rows)
            .map(|row| lists.is_valid(row).then(|| elements(&lists, row).len()))
            .collect();
        into_lists(
            self.run(vec![lists.values().clone(), positions], &rows)?,
            &lengths,
        )
    }

    /// All rows advance together, one element at a time.
    fn reduce(&self) -> Result<ArrayRef> {
        let call = self.call;
        let lists = compact(call.array(0)?.as_list())?;
        if (0..call.rows).any(|row| lists.is_valid(row) && elements(&lists, row).is_empty()) {
            return Err(failure("cannot reduce an empty list"));
        }
        let mut results = pick(lists.values(), call.rows, |row| {
            elements(&lists, row).next()
        })?;
        for step in 1.. {
            let has_more: BooleanArray = (0..call.rows)
                .map(|row| Some(elements(&lists, row).len() > step))
                .collect();
            let rows: Vec<usize> = has_more.values().set_indices().collect();
            if rows.is_empty() {
                break;
            }
            let so_far = arrow::compute::filter(&results, &has_more)?;
            let next = pick(lists.values(), rows.len(), |index| {
                elements(&lists, rows[index]).nth(step)
            })?;
            let positions = Arc::new(Int64Array::from_value(step as i64 + 1, rows.len()));
            let stepped = self.run(
                vec![so_far, next, positions],
                &rows.iter().map(|row| *row as u64).collect(),
            )?;
            let source = |row| {
                rows.binary_search(&row)
                    .map_or((0, row), |index| (1, index))
            };
            results = interleave(
                &[&results, &stepped],
                &(0..call.rows).map(source).collect::<Vec<_>>(),
            )?;
        }
        Ok(results)
    }
}
