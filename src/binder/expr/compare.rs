//! Comparisons. A literal takes the column's type wherever that changes no answer, so that Parquet
//! statistics apply.

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, Operator, binary_expr, lit};

use super::equality::{needs_equality_key, sortable};
use super::records::row_fields;
use crate::binder::StatementBinder;
use crate::binder::nodes::case;
use crate::binder::scope::TypedExpr;
use crate::binder::types::coerce::CoercionContext;
use crate::binder::types::value_kind::{ValueKind, collation_among, common_kind};
use crate::error::{Error, Result};
use crate::functions::Caster;
use crate::functions::nested::compare_nested;
use crate::functions::time::nanoseconds::Nanos;
use crate::functions::types::{TEXT, TIMESTAMP, TIMESTAMP_NS, decimal_shape, type_name};

impl StatementBinder<'_> {
    pub fn compare(&self, left: TypedExpr, op: Operator, right: TypedExpr) -> Result<Expr> {
        if let (Some(left), Some(right)) = (row_fields(&left), row_fields(&right))
            && self.rules().queries.rows_compare_by_fields
        {
            return self.compare_rows(left, op, right);
        }
        let left = self.json_beside(left, &right.ty)?;
        let right = self.json_beside(right, &left.ty)?;
        // The rest expects a UUID on the left, and otherwise a literal on the right.
        let has_literal_first =
            left.expr.as_literal().is_some() && right.expr.as_literal().is_none();
        if left.kind != ValueKind::Uuid
            && (right.kind == ValueKind::Uuid || has_literal_first)
            && let Some(swapped) = op.swap()
        {
            return self.compare(right, swapped, left);
        }
        self.compare_in_common_type(left, op, right)
    }

    fn compare_in_common_type(
        &self,
        left: TypedExpr,
        op: Operator,
        right: TypedExpr,
    ) -> Result<Expr> {
        let is_ordering = matches!(
            op,
            Operator::Lt | Operator::LtEq | Operator::Gt | Operator::GtEq
        );
        let context = if is_ordering {
            CoercionContext::Ordering
        } else {
            CoercionContext::Equality
        };
        let (ty, right) = self.comparable(&left, right, context)?;
        if matches!(ty, DataType::Timestamp(..))
            && (left.ty == TIMESTAMP_NS || right.ty == TIMESTAMP_NS)
        {
            let left = self.in_nanoseconds(left, matches!(op, Operator::GtEq | Operator::Lt))?;
            let right = self.in_nanoseconds(right, matches!(op, Operator::LtEq | Operator::Gt))?;
            return Ok(binary_expr(left.expr, op, right.expr));
        }
        if let Some(narrow) = self.narrowed(&right, &left.ty, &ty) {
            return Ok(binary_expr(sortable(left).expr, op, sortable(narrow).expr));
        }
        if is_ordering
            && left.ty == DataType::Date32
            && matches!(ty, DataType::Timestamp(..))
            && right.expr.as_literal().is_some()
        {
            // The literal is past midnight, so a date is either at or before its day, or after.
            let op = if matches!(op, Operator::Lt | Operator::LtEq) {
                Operator::LtEq
            } else {
                Operator::Gt
            };
            let day = self.cast(right, &DataType::Date32)?;
            return Ok(binary_expr(left.expr, op, day.expr));
        }
        let ty = if ty.is_null() { DataType::Int32 } else { ty };
        let kind = if is_ordering || ty.is_nested() {
            common_kind([&left, &right], &ty)
        } else {
            collation_among([&left, &right]).unwrap_or(ValueKind::Plain)
        };
        let key =
            |value| Ok::<_, Error>(sortable(self.cast(value, &ty)?.with_kind(kind.clone())).expr);
        let left = key(left)?;
        let right = key(right)?;
        Ok(if ty.is_nested() && op != Operator::Eq {
            compare_nested(left, op, right)
        } else {
            binary_expr(left, op, right)
        })
    }

    /// In DuckDB, JSON beside a number, a boolean or a time is read as one.
    fn json_beside(&self, value: TypedExpr, other: &DataType) -> Result<TypedExpr> {
        let is_scalar = other.is_numeric() || other.is_temporal() || *other == DataType::Boolean;
        if value.is_json() && is_scalar && self.rules().coercion.json_meets_scalars {
            return self.cast_from_json(value, other, &ValueKind::Plain, true);
        }
        Ok(value)
    }

    /// One side of a comparison with a TIMESTAMP_NS. `is_last` says that it is the last time of a
    /// range.
    fn in_nanoseconds(&self, value: TypedExpr, is_last: bool) -> Result<TypedExpr> {
        let may_have_nanoseconds = match value.expr.as_literal() {
            Some(ScalarValue::TimestampNanosecond(Some(nanos), _)) => Nanos(*nanos).rest() != 0,
            Some(ScalarValue::Utf8View(Some(text))) => {
                Nanos::read(text, self.dialect).is_some_and(|nanos| nanos.rest() != 0)
            }
            _ => value.ty == TIMESTAMP_NS || value.ty == TEXT,
        };
        if may_have_nanoseconds {
            return self.cast(value, &TIMESTAMP_NS);
        }
        let name = if is_last && !self.is_variable(&value) {
            "nanoseconds up to"
        } else {
            "nanoseconds to compare"
        };
        self.overloaded(name, vec![self.cast(value, &TIMESTAMP)?])
    }

    /// Gives `right` the form in which it compares with `left`. Text is in normal form beside a
    /// UUID. In PostgreSQL, a quoted literal is read with all its digits beside a DECIMAL, and is
    /// in normal form beside JSONB.
    fn settled_beside(&self, left: &TypedExpr, right: TypedExpr) -> Result<TypedExpr> {
        match left.ty {
            _ if left.kind == ValueKind::Uuid && right.kind == ValueKind::Untyped => {
                self.overloaded("as uuid", vec![right])
            }
            _ if left.kind == ValueKind::Uuid => self.beside_uuid(right),
            _ if right.kind != ValueKind::Untyped
                || !self.rules().coercion.quoted_literals_keep_precision =>
            {
                Ok(right)
            }
            DataType::Decimal128(..) => self.numeric(right),
            _ if left.kind == ValueKind::Jsonb => self.cast_to_json(right, true, true),
            _ => Ok(right),
        }
    }

    /// Text in the normal form of the UUID that it spells. Other text stays, and equals none.
    pub fn beside_uuid(&self, value: TypedExpr) -> Result<TypedExpr> {
        if value.ty != TEXT || value.kind == ValueKind::Uuid {
            return Ok(value);
        }
        self.overloaded("as uuid if it is one", vec![value])
    }

    /// The type in which two values compare, and `right` with its type settled if it was a quoted
    /// literal.
    fn comparable(
        &self,
        left: &TypedExpr,
        right: TypedExpr,
        context: CoercionContext,
    ) -> Result<(DataType, TypedExpr)> {
        let right = self.settled_beside(left, right)?;
        let ty = self
            .common_type(&[left, &right], context, "a comparison")
            .map_err(|_| {
                Error::invalid(format!(
                    "cannot compare {} with {}",
                    type_name(&left.ty),
                    type_name(&right.ty)
                ))
                .hint("cast one of them")
            })?;
        Ok((ty, right))
    }

    /// The literal `value` in the type `narrow`, if comparing in that type gives the same answer as
    /// in `common`.
    fn narrowed(
        &self,
        value: &TypedExpr,
        narrow: &DataType,
        common: &DataType,
    ) -> Option<TypedExpr> {
        let literal = value.expr.as_literal()?;
        let types = [narrow, common, &value.ty];
        let are_exact_numbers = types.iter().all(|ty| decimal_shape(ty).is_some());
        let are_times = types
            .iter()
            .all(|ty| matches!(ty, DataType::Date32 | DataType::Timestamp(..)));
        if !are_exact_numbers && !are_times {
            return None;
        }
        let caster = Caster {
            dialect: self.dialect,
            strict: true,
        };
        let written = literal.to_array().ok()?;
        let narrowed = caster.array(&written, narrow).ok()?;
        if *caster.array(&narrowed, &value.ty).ok()? != *written {
            return None;
        }
        ScalarValue::try_from_array(&narrowed, 0)
            .ok()
            .map(TypedExpr::literal)
    }

    /// Rows compare field by field, and a NULL that is reached makes the answer NULL.
    pub fn compare_rows(
        &self,
        left: Vec<TypedExpr>,
        op: Operator,
        right: Vec<TypedExpr>,
    ) -> Result<Expr> {
        if left.len() != right.len() {
            return Err(Error::invalid(format!(
                "cannot compare rows of {} and {} values",
                left.len(),
                right.len()
            )));
        }
        let mut rest: Option<Expr> = None;
        for (left, right) in left.into_iter().zip(right).rev() {
            let here = self.compare(left.clone(), op, right.clone())?;
            rest = Some(match (rest, op) {
                (None, _) => here,
                (Some(rest), Operator::Eq | Operator::IsNotDistinctFrom) => here.and(rest),
                (Some(rest), Operator::NotEq | Operator::IsDistinctFrom) => here.or(rest),
                (Some(rest), _) => case(
                    [(self.compare(left, Operator::Eq, right)?, rest)],
                    Some(here),
                ),
            });
        }
        rest.ok_or_else(|| Error::invalid("cannot compare empty rows"))
    }

    pub fn in_list(&self, value: TypedExpr, list: Vec<TypedExpr>) -> Result<Expr> {
        let value = if list.iter().any(|item| item.kind == ValueKind::Uuid) {
            self.beside_uuid(value)?
        } else {
            value
        };
        if value.ty.is_nested()
            || value.ty.is_null()
            || needs_equality_key(&value)
            || list.iter().any(needs_equality_key)
        {
            let tests = list
                .into_iter()
                .map(|item| self.compare(value.clone(), Operator::Eq, item));
            let tests = tests.collect::<Result<Vec<_>>>()?;
            return Ok(tests.into_iter().reduce(Expr::or).unwrap_or(lit(false)));
        }
        let list = list
            .into_iter()
            .map(|item| self.settled_beside(&value, item))
            .collect::<Result<Vec<_>>>()?;
        let all: Vec<&TypedExpr> = std::iter::once(&value).chain(&list).collect();
        let ty = self.common_type(&all, CoercionContext::Equality, "IN")?;
        let value = self.json_beside(value, &ty)?;
        let narrowed: Option<Vec<_>> = list
            .iter()
            .map(|item| Some(self.narrowed(item, &value.ty, &ty)?.expr))
            .collect();
        if let Some(narrowed) = narrowed {
            return Ok(value.expr.in_list(narrowed, false));
        }
        let list = list
            .into_iter()
            .map(|item| Ok(self.cast(item, &ty)?.expr))
            .collect::<Result<_>>()?;
        Ok(self.cast(value, &ty)?.expr.in_list(list, false))
    }
}
