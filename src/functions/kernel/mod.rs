//! The one scalar UDF behind all of our functions. It runs a `Kernel`, which is plain data.
//!
//! The binder has already chosen the overload and cast the arguments, so a kernel has fixed types
//! and coerces nothing.

mod table;

use std::fmt;
use std::hash::{Hash, Hasher};

use arrow::array::{Array, ArrayRef, UInt64Array, new_empty_array};
use arrow::datatypes::DataType;
use datafusion::common::{DataFusionError, Result, ScalarValue};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
pub use table::{Kernel, TypedArguments};

use super::copy_size::take_within_limit;
use super::error::external;
use super::nested::lambda::LambdaBody;
use super::query_limits::begin_batch;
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
pub struct KernelCall<'a> {
    pub args: Vec<Operand>,
    pub rows: usize,
    pub returns: &'a DataType,
    /// The lambda's body, for `Kernel::Lambda`.
    pub body: Option<&'a LambdaBody>,
}

impl KernelCall<'_> {
    /// An argument with one value for each row.
    pub fn array(&self, position: usize) -> Result<ArrayRef> {
        let operand = &self.args[position];
        if operand.values.len() == self.rows {
            return Ok(operand.values.clone());
        }
        take_within_limit(&operand.values, &UInt64Array::from_value(0, self.rows))
    }

    pub fn arrays(&self) -> Result<Vec<ArrayRef>> {
        (0..self.args.len())
            .map(|position| self.array(position))
            .collect()
    }
}

impl Kernel {
    /// A call of this kernel on `args`.
    pub fn apply(self, args: Vec<Expr>, returns: DataType) -> Expr {
        KernelUdf::new(self, args.len(), returns, None).call(args)
    }
}

/// The same value, in a call that the optimizer cannot see through.
pub fn hidden(value: Expr, ty: DataType) -> Expr {
    Kernel::Hidden.apply(vec![value], ty)
}

/// The same value, in a call that the optimizer neither moves nor copies.
pub fn unmovable(value: Expr, ty: DataType) -> Expr {
    Kernel::Unmovable.apply(vec![value], ty)
}

/// The arguments of `new` are all that it takes to make the same function again.
pub struct KernelUdf {
    pub kernel: Kernel,
    pub returns: DataType,
    pub body: Option<LambdaBody>,
    name: String,
    signature: Signature,
}

impl KernelUdf {
    /// `body` is that of a `Kernel::Lambda`.
    pub fn new(
        kernel: Kernel,
        argument_count: usize,
        returns: DataType,
        body: Option<Expr>,
    ) -> Self {
        let is_volatile = matches!(kernel, Kernel::Unmovable | Kernel::TimeColumn { .. })
            || body.as_ref().is_some_and(Expr::is_volatile);
        let volatility = if is_volatile {
            Volatility::Volatile
        } else {
            Volatility::Immutable
        };
        let signature = match argument_count {
            0 => Signature::nullary(volatility),
            count => Signature::any(count, volatility),
        };
        Self {
            name: kernel.name(&returns),
            kernel,
            returns,
            body: body.map(LambdaBody::new),
            signature,
        }
    }

    /// `None` for a function of DataFusion's.
    pub fn of(function: &ScalarUDF) -> Option<&Self> {
        function.inner().downcast_ref()
    }

    /// Literals are computed at once, so that comparisons can see them. A failure is left for run
    /// time, as the expression may sit in a branch that is never taken.
    pub fn call(self, args: Vec<Expr>) -> Expr {
        let literals: Option<Vec<_>> = args
            .iter()
            .map(|arg| arg.as_literal().cloned().map(ColumnarValue::Scalar))
            .collect();
        match literals.map(|literals| self.evaluate(literals, 1)) {
            Some(Ok(ColumnarValue::Scalar(value))) => Expr::Literal(value, None),
            _ => ScalarUDF::new_from_impl(self).call(args),
        }
    }

    fn evaluate(&self, args: Vec<ColumnarValue>, rows: usize) -> Result<ColumnarValue> {
        let operand = |arg| match arg {
            ColumnarValue::Array(values) => Ok(Operand {
                values,
                constant: false,
            }),
            ColumnarValue::Scalar(value) => value.to_array().map(|values| Operand {
                values,
                constant: true,
            }),
        };
        let args = args.into_iter().map(operand).collect::<Result<Vec<_>>>()?;
        if rows == 0 {
            return Ok(ColumnarValue::Array(new_empty_array(&self.returns)));
        }
        let typed = match self.kernel.typed_arguments() {
            TypedArguments::All => args.len(),
            TypedArguments::First => 1,
            TypedArguments::None => 0,
        };
        // The optimizer probes filters with untyped NULLs, and takes an error as "cannot tell".
        if args
            .iter()
            .take(typed)
            .any(|arg| arg.values.data_type().is_null())
        {
            return Err(failure(format!(
                "{} cannot take a NULL of no type",
                self.name
            )));
        }
        let constant = args.iter().all(|arg| arg.constant)
            && self.signature.volatility == Volatility::Immutable;
        begin_batch();
        let rows = if constant { 1 } else { rows };
        let result = self.kernel.run(&KernelCall {
            args,
            rows,
            returns: &self.returns,
            body: self.body.as_ref(),
        })?;
        if constant {
            ScalarValue::try_from_array(&result, 0).map(ColumnarValue::Scalar)
        } else {
            Ok(ColumnarValue::Array(result))
        }
    }
}

impl ScalarUDFImpl for KernelUdf {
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

impl PartialEq for KernelUdf {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name && self.returns == other.returns
    }
}

impl Eq for KernelUdf {}

impl Hash for KernelUdf {
    fn hash<H: Hasher>(&self, state: &mut H) {
        // DataFusion shares common subexpressions by their hash and the function's name alone.
        (&self.name, &self.returns).hash(state);
    }
}

impl fmt::Debug for KernelUdf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}
