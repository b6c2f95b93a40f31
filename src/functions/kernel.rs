//! The one scalar UDF behind all of our functions.
//!
//! The binder has already chosen the overload and cast the arguments, so a kernel has fixed types and coerces nothing.
//! A name stands for one behaviour: whatever else decides the result must be an argument or the return type.
//! Stored lineage hashes the names, so they stay as they are.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, UInt64Array, new_empty_array};
use arrow::datatypes::DataType;
use datafusion::common::{DataFusionError, Result, ScalarValue};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

use super::copy_size::take_within_limit;
use super::error::external;
use crate::error::{Code, Error};

/// An error about a user's data.
pub fn failure(message: impl Into<String>) -> DataFusionError {
    DataFusionError::Execution(message.into())
}

/// A value that a cast does not take.
pub fn cannot_convert(message: String) -> DataFusionError {
    external(Error::new(Code::CannotConvert, message))
}

/// One argument. A constant holds a single value for all rows.
#[derive(Clone)]
pub struct Operand {
    pub values: ArrayRef,
    pub constant: bool,
}

impl Operand {
    pub fn index(&self, row: usize) -> usize {
        if self.constant { 0 } else { row }
    }
}

/// One batch of work for a kernel.
pub struct Call<'a> {
    pub args: Vec<Operand>,
    pub rows: usize,
    pub returns: &'a DataType,
}

impl Call<'_> {
    /// An argument with one value for each row.
    pub fn array(&self, position: usize) -> Result<ArrayRef> {
        let operand = &self.args[position];
        if operand.values.len() == self.rows {
            return Ok(operand.values.clone());
        }
        take_within_limit(&operand.values, &UInt64Array::from_value(0, self.rows))
    }

    pub fn arrays(&self) -> Result<Vec<ArrayRef>> {
        (0..self.args.len()).map(|position| self.array(position)).collect()
    }
}

/// Applies `run` to `args`. Literals are computed at once, so that comparisons can see them; a failure is left for
/// run time, as the expression may sit in a branch that is never taken.
pub fn apply(
    name: impl Into<String>,
    args: Vec<Expr>,
    returns: DataType,
    run: impl Fn(&Call) -> Result<ArrayRef> + Send + Sync + 'static,
) -> Expr {
    build(name.into(), args, returns, usize::MAX, Volatility::Immutable, Arc::new(run))
}

/// `apply`, for a kernel that works on arguments of any type, even Arrow's NULL type.
pub fn apply_to_any(
    name: impl Into<String>,
    args: Vec<Expr>,
    returns: DataType,
    run: impl Fn(&Call) -> Result<ArrayRef> + Send + Sync + 'static,
) -> Expr {
    build(name.into(), args, returns, 0, Volatility::Immutable, Arc::new(run))
}

/// `apply_to_any`, for a kernel that relies on the type of its first argument.
pub fn apply_to_any_after_first(
    name: impl Into<String>,
    args: Vec<Expr>,
    returns: DataType,
    run: impl Fn(&Call) -> Result<ArrayRef> + Send + Sync + 'static,
) -> Expr {
    build(name.into(), args, returns, 1, Volatility::Immutable, Arc::new(run))
}

/// The same value, in a call that the optimizer cannot see through.
pub fn hidden(value: Expr, ty: DataType) -> Expr {
    apply_to_any("hidden", vec![value], ty, |call| call.array(0))
}

/// The same value, in a call that the optimizer neither moves nor copies.
pub fn unmovable(value: Expr, ty: DataType) -> Expr {
    build("unmovable".to_owned(), vec![value], ty, 0, Volatility::Volatile, Arc::new(|call| call.array(0)))
}

/// `typed_args` says how many of the first arguments must have a type.
pub fn build(
    name: String,
    args: Vec<Expr>,
    returns: DataType,
    typed_args: usize,
    volatility: Volatility,
    run: Arc<Run>,
) -> Expr {
    let signature = match args.len() {
        0 => Signature::nullary(volatility),
        count => Signature::any(count, volatility),
    };
    let kernel = Kernel { name, returns, typed_args, signature, run };
    let literals: Option<Vec<_>> =
        args.iter().map(|arg| arg.as_literal().cloned().map(ColumnarValue::Scalar)).collect();
    match literals.map(|literals| kernel.evaluate(literals, 1)) {
        Some(Ok(ColumnarValue::Scalar(value))) => Expr::Literal(value, None),
        _ => ScalarUDF::new_from_impl(kernel).call(args),
    }
}

/// The type that `function` gives, if it is a kernel.
pub fn returns_of(function: &ScalarUDF) -> Option<&DataType> {
    function.inner().downcast_ref::<Kernel>().map(|kernel| &kernel.returns)
}

type Run = dyn Fn(&Call) -> Result<ArrayRef> + Send + Sync;

struct Kernel {
    name: String,
    returns: DataType,
    typed_args: usize,
    signature: Signature,
    run: Arc<Run>,
}

impl Kernel {
    fn evaluate(&self, args: Vec<ColumnarValue>, rows: usize) -> Result<ColumnarValue> {
        let operand = |arg| match arg {
            ColumnarValue::Array(values) => Ok(Operand { values, constant: false }),
            ColumnarValue::Scalar(value) => value.to_array().map(|values| Operand { values, constant: true }),
        };
        let args = args.into_iter().map(operand).collect::<Result<Vec<_>>>()?;
        if rows == 0 {
            return Ok(ColumnarValue::Array(new_empty_array(&self.returns)));
        }
        // The optimizer probes filters with untyped NULLs, and takes an error as "cannot tell".
        if args.iter().take(self.typed_args).any(|arg| arg.values.data_type().is_null()) {
            return Err(failure(format!("{} cannot take a NULL of no type", self.name)));
        }
        let constant = args.iter().all(|arg| arg.constant) && self.signature.volatility == Volatility::Immutable;
        crate::functions::query_limits::begin_batch();
        let result = (self.run)(&Call { args, rows: if constant { 1 } else { rows }, returns: &self.returns })?;
        if constant {
            ScalarValue::try_from_array(&result, 0).map(ColumnarValue::Scalar)
        } else {
            Ok(ColumnarValue::Array(result))
        }
    }
}

impl ScalarUDFImpl for Kernel {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.returns.clone())
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        self.evaluate(args.args, args.number_rows)
    }
}

impl PartialEq for Kernel {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name && self.returns == other.returns
    }
}

impl Eq for Kernel {}

impl Hash for Kernel {
    fn hash<H: Hasher>(&self, state: &mut H) {
        // DataFusion shares common subexpressions by their hash and the function's name alone.
        (&self.name, &self.returns).hash(state);
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}
