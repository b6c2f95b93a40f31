//! Conversions between Arrow types, implicit casts, and the common type of several values.

use arrow::datatypes::DataType::{self, *};
use arrow::datatypes::Fields;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Expr;

use super::value_kind::{ValueKind, common_kind};
use crate::binder::StatementBinder;
use crate::binder::scope::TypedExpr;
use crate::error::{Error, Result};
use crate::functions::cast::to_text;
use crate::functions::types::*;
use crate::functions::{Caster, can_cast};

/// Why values need a common type. DuckDB is stricter in some places than in others.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CoercionContext {
    /// CASE, COALESCE, the elements of a list.
    Choice,
    Equality,
    Ordering,
    SetOperation,
}

impl StatementBinder<'_> {
    pub fn cast(&self, value: TypedExpr, to: &DataType) -> Result<TypedExpr> {
        self.convert(value, to, true)
    }

    /// A cast that gives NULL for a value that does not convert, unless it is `strict`.
    pub fn convert(&self, value: TypedExpr, to: &DataType, strict: bool) -> Result<TypedExpr> {
        if value.ty == *to {
            return Ok(
                if matches!(value.kind, ValueKind::Untyped | ValueKind::Integer) {
                    value.with_kind(ValueKind::Plain)
                } else {
                    value
                },
            );
        }
        if !can_cast(&value.ty, to, self.dialect) {
            return Err(Error::invalid(format!(
                "cannot cast {} to {}",
                type_name(&value.ty),
                type_name(to)
            )));
        }
        let caster = Caster {
            dialect: self.dialect,
            strict,
        };
        match (&value.kind, value.expr.as_literal()) {
            (ValueKind::Untyped, Some(text)) => Ok(TypedExpr::literal(
                ScalarValue::try_from_array(&caster.array(&text.to_array()?, to)?, 0)?,
            )),
            (ValueKind::Numeric, _) if *to == TEXT => {
                let text = TypedExpr::new(caster.expr(value.expr, &value.ty, to), TEXT);
                self.overloaded("without trailing zeros", vec![text])
            }
            (
                ValueKind::Json | ValueKind::InUtc | ValueKind::Geometry | ValueKind::Fields(_),
                _,
            ) if *to == TEXT && self.rules().output.shows_subtypes => Ok(TypedExpr::new(
                to_text::text_of(value.expr, value.kind.subtype()),
                TEXT,
            )),
            _ => Ok(TypedExpr::new(
                caster.expr(value.expr, &value.ty, to),
                to.clone(),
            )),
        }
    }

    /// An implicit cast, or an error that says what `place` needs.
    pub fn coerce(&self, value: TypedExpr, to: &DataType, place: &str) -> Result<TypedExpr> {
        match self.cast_cost(&value, to) {
            Some(_) => self.cast(value, to),
            None => Err(Error::invalid(format!(
                "{place} must be {}, not {}",
                type_name(to),
                type_name(&value.ty)
            ))),
        }
    }

    /// The value as a boolean.
    pub fn condition(&self, value: TypedExpr, place: &str) -> Result<Expr> {
        if self.rules().coercion.casts_conditions && (value.ty.is_numeric() || value.ty == TEXT) {
            return Ok(self.cast(value, &Boolean)?.expr);
        }
        Ok(self.coerce(value, &Boolean, place)?.expr)
    }

    /// The cost of casting `value` to `to` implicitly, by which overloads are chosen. `None` if it
    /// takes an explicit cast.
    pub fn cast_cost(&self, value: &TypedExpr, to: &DataType) -> Option<u32> {
        match value.kind {
            ValueKind::Untyped if *to != TEXT => Some(match to {
                Timestamp(..) | Interval(_) => 20,
                Float64 => 21,
                _ => 25,
            }),
            _ => self.type_cast_cost(&value.ty, to),
        }
    }

    fn type_cast_cost(&self, from: &DataType, to: &DataType) -> Option<u32> {
        Some(match (from, to) {
            _ if from == to => 0,
            (Null, _) => 1,
            (_, Int64) if from.is_integer() || *from == HUGEINT => 2,
            (_, Float64) if from.is_numeric() => 5,
            (Date32, Timestamp(_, zone)) => {
                3 + u32::from(zone.is_some() != self.rules().coercion.dates_prefer_zone)
            }
            (&TIMESTAMP_NS, &TIMESTAMP) => 1,
            (Timestamp(..), Timestamp(..)) => 6,
            (List(from), List(to)) => self.type_cast_cost(from.data_type(), to.data_type())?,
            _ => return None,
        })
    }

    /// Casts the values to their common type.
    pub fn unify(
        &self,
        values: Vec<TypedExpr>,
        context: CoercionContext,
        place: &str,
    ) -> Result<Vec<TypedExpr>> {
        let ty = self.common_type(&values.iter().collect::<Vec<_>>(), context, place)?;
        let kind = common_kind(&values, &ty);
        values
            .into_iter()
            .map(|value| Ok(self.cast(value, &ty)?.with_kind(kind.clone())))
            .collect()
    }

    pub fn common_type(
        &self,
        values: &[&TypedExpr],
        context: CoercionContext,
        place: &str,
    ) -> Result<DataType> {
        // A literal takes the type of the other values where it can.
        let adapts = |value: &TypedExpr| {
            value.kind == ValueKind::Untyped
                || value.kind == ValueKind::Integer && self.rules().coercion.integer_literals_adapt
        };
        let merge = |ty: DataType, value: &TypedExpr| {
            self.wider_type(&ty, &value.ty, context).ok_or_else(|| {
                let one = type_name(&ty);
                let other = type_name(&value.ty);
                Error::invalid(format!("{place} cannot mix {one} and {other}"))
                    .hint("cast one of them")
            })
        };
        let mut ty = values
            .iter()
            .copied()
            .filter(|value| !adapts(value))
            .try_fold(Null, merge)?;
        for value in values
            .iter()
            .filter(|value| adapts(value) && value.kind == ValueKind::Integer)
        {
            let range = integer_range(&ty).zip(value.as_integer());
            if !range.is_some_and(|((least, greatest), value)| {
                (least..=greatest).contains(&value.into())
            }) {
                ty = merge(ty, value)?;
            }
        }
        let has_quoted_literal = values.iter().any(|value| value.kind == ValueKind::Untyped);
        if ty.is_null() && has_quoted_literal && !self.is_unknown(values.iter().copied()) {
            return Ok(TEXT);
        }
        Ok(ty)
    }

    /// Whether one of these stands for a column whose type is not known, so that no result type can
    /// be either.
    pub fn is_unknown<'v>(&self, values: impl IntoIterator<Item = &'v TypedExpr>) -> bool {
        self.has_unknown_types
            && values
                .into_iter()
                .any(|value| value.ty.is_null() && value.expr.as_literal().is_none())
    }

    /// The type that holds the values of both, if there is one.
    fn wider_type(
        &self,
        left: &DataType,
        right: &DataType,
        context: CoercionContext,
    ) -> Option<DataType> {
        let rules = &self.rules().coercion;
        Some(match (left, right) {
            _ if left == right => left.clone(),
            (Null, other) | (other, Null) => other.clone(),
            _ if left.is_numeric() && right.is_numeric() => {
                self.wider_number(left, right, context)?
            }
            (Boolean, other) | (other, Boolean)
                if rules.booleans_meet_integers && (other.is_integer() || *other == HUGEINT) =>
            {
                other.clone()
            }
            (&TIMESTAMP_NS, &TIMESTAMP) => TIMESTAMP_NS,
            (zoned @ Timestamp(_, Some(_)), &TIMESTAMP_NS) => zoned.clone(),
            (Date32 | Timestamp(_, None), later @ Timestamp(..))
            | (later @ Timestamp(..), Date32 | Timestamp(_, None)) => later.clone(),
            (Utf8View, _) | (_, Utf8View)
                if rules.text_meets_any_type && context == CoercionContext::SetOperation =>
            {
                TEXT
            }
            (Utf8View, other) | (other, Utf8View)
                if rules.text_meets_any_type && context == CoercionContext::Equality =>
            {
                other.clone()
            }
            (List(left), List(right)) => {
                list_of(self.wider_type(left.data_type(), right.data_type(), context)?)
            }
            (Struct(left), Struct(right)) => self.wider_struct(left, right, context)?,
            _ => {
                let (left_key, left_value) = entry_of(left)?;
                let (right_key, right_value) = entry_of(right)?;
                map_of(
                    self.wider_type(left_key, right_key, context)?,
                    self.wider_type(left_value, right_value, context)?,
                )
            }
        })
    }

    /// Fields are matched by name, or by position if one side is a row without names.
    fn wider_struct(
        &self,
        left: &Fields,
        right: &Fields,
        context: CoercionContext,
    ) -> Option<DataType> {
        let by_position = is_row(left) || is_row(right);
        if by_position && left.len() != right.len() {
            return None;
        }
        let (first, second) = if is_row(left) {
            (right, left)
        } else {
            (left, right)
        };
        let mut fields: Vec<_> = first
            .iter()
            .map(|field| (field.name().clone(), field.data_type().clone()))
            .collect();
        for (position, field) in second.iter().enumerate() {
            let matched = if by_position {
                Some(position)
            } else {
                fields
                    .iter()
                    .position(|(name, _)| name.eq_ignore_ascii_case(field.name()))
            };
            match matched {
                Some(index) => {
                    fields[index].1 =
                        self.wider_type(&fields[index].1, field.data_type(), context)?
                }
                None => fields.push((field.name().clone(), field.data_type().clone())),
            }
        }
        Some(struct_of(fields))
    }

    fn wider_number(
        &self,
        left: &DataType,
        right: &DataType,
        context: CoercionContext,
    ) -> Option<DataType> {
        let rules = &self.rules().coercion;
        if let (Some((left_min, left_max)), Some((right_min, right_max))) =
            (integer_range(left), integer_range(right))
        {
            let holds_both = |ty: &DataType| {
                integer_range(ty).is_some_and(|(min, max)| {
                    min <= left_min.min(right_min) && left_max.max(right_max) <= max
                })
            };
            let integers = [Int8, UInt8, Int16, UInt16, Int32, UInt32, Int64, UInt64];
            return Some(integers.into_iter().find(holds_both).unwrap_or(HUGEINT));
        }
        let compares = matches!(
            context,
            CoercionContext::Equality | CoercionContext::Ordering
        );
        let (Some((left_precision, left_scale)), Some((right_precision, right_scale))) =
            (decimal_shape(left), decimal_shape(right))
        else {
            let is_double = *left == Float64
                || *right == Float64
                || rules.real_meets_others_as_double && compares;
            return Some(if is_double { Float64 } else { Float32 });
        };
        let mut scale = left_scale.max(right_scale);
        let whole_digits =
            (left_precision as i8 - left_scale).max(right_precision as i8 - right_scale);
        // Where not all digits fit, DuckDB gives up decimals, except to compare or beside an
        // integer.
        let has_integer = [left, right]
            .iter()
            .any(|ty| ty.is_integer() || **ty == HUGEINT);
        if !rules.mixed_decimals_keep_scale && !compares && !has_integer {
            scale = scale.min(38 - whole_digits);
        }
        Some(Decimal128((whole_digits + scale).min(38) as u8, scale))
    }
}
