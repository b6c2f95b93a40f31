//! Values that must be known while binding.

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::DataType;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::Expr;

use super::subquery::subquery_of;
use crate::binder::StatementBinder;
use crate::binder::nodes::contains;
use crate::binder::scope::TypedExpr;
use crate::error::{Error, Result};
use crate::functions::nested::lambda::physical;

impl StatementBinder<'_> {
    /// Whether the value reads a column, an aggregate, a window function or a subquery.
    pub fn is_variable(&self, value: &TypedExpr) -> bool {
        contains(&value.expr, |expr| {
            matches!(
                expr,
                Expr::Column(_)
                    | Expr::OuterReferenceColumn(..)
                    | Expr::AggregateFunction(_)
                    | Expr::WindowFunction(_)
            ) || subquery_of(expr).is_some()
        })
    }

    /// The value of an expression that reads no column.
    pub fn constant(&self, value: &TypedExpr, what: &str) -> Result<ScalarValue> {
        if let Some(literal) = value.expr.as_literal() {
            return Ok(literal.clone());
        }
        if self.is_variable(value) {
            return Err(Error::invalid(format!("{what} must be a constant")));
        }
        let schema = DFSchema::empty();
        let options = RecordBatchOptions::new().with_row_count(Some(1));
        let row = RecordBatch::try_new_with_options(schema.inner().clone(), Vec::new(), &options);
        let evaluate = || {
            let result = physical(value.expr.clone(), &schema)?.evaluate(&row?)?;
            ScalarValue::try_from_array(&result.into_array(1)?, 0)
        };
        Ok(evaluate()?)
    }

    /// `None` for NULL.
    pub fn constant_integer(&self, value: TypedExpr, what: &str) -> Result<Option<i64>> {
        let value = self.cast(value, &DataType::Int64)?;
        Ok(self.constant(&value, what)?.try_into().ok())
    }

    pub fn constant_list(&self, list: &TypedExpr, what: &str) -> Result<Vec<TypedExpr>> {
        let ScalarValue::List(list) = self.constant(list, what)? else {
            return Err(Error::invalid(format!("{what} must be a list")));
        };
        let items = list.value(0);
        (0..items.len())
            .map(|index| {
                Ok(TypedExpr::literal(ScalarValue::try_from_array(
                    &items, index,
                )?))
            })
            .collect()
    }

    pub fn constant_text(&self, value: &TypedExpr, what: &str) -> Result<String> {
        let text = self
            .constant(value, what)?
            .try_as_str()
            .flatten()
            .map(str::to_owned);
        text.ok_or_else(|| Error::invalid(format!("{what} must be text")))
    }
}
