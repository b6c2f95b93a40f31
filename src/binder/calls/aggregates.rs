//! Aggregate functions, on their own or over a window.
//!
//! The common ones run as accumulators. The others collect a list for each group, and reduce it
//! with the list function of the same name.

use std::sync::Arc;

use arrow::datatypes::DataType::*;
use datafusion::functions_aggregate as builtin;
use datafusion::logical_expr::{AggregateUDF, Expr, lit};

use super::aggregation::Aggregation;
use super::window::reduced_in_frame;
use super::wrong_arguments;
use crate::binder::expr::equality::needs_sort_key;
use crate::binder::query::order::SortKey;
use crate::binder::scope::TypedExpr;
use crate::binder::types::value_kind::ValueKind;
use crate::binder::{StatementBinder, refuse};
use crate::error::{Error, Result};
use crate::functions::aggregates::sum::checked_sum;
use crate::functions::numbers::arithmetic::{Arithmetic, mean};
use crate::functions::numbers::floats;
use crate::functions::types::{TEXT, decimal_shape};

pub fn count_rows() -> Expr {
    builtin::count::count_udaf().call(vec![lit(1_i64)])
}

impl StatementBinder<'_> {
    pub fn aggregate_function(&self, name: &str, mut call: Aggregation) -> Result<TypedExpr> {
        refuse(&[(call.ignore_nulls, "IGNORE NULLS in an aggregate")])?;
        if !name.starts_with("count") && self.is_unknown(&call.args) {
            let counts = call
                .args
                .iter()
                .map(|arg| Ok(call.count(&self.cast(arg.clone(), &TEXT)?)));
            return Ok(self.unknown(counts.collect::<Result<_>>()?));
        }
        self.order_into_arguments(name, &mut call)?;
        if call.distinct
            && call.order.iter().any(|key| {
                call.args
                    .first()
                    .is_none_or(|arg| arg.expr != key.value.expr)
            })
        {
            return Err(Error::invalid(
                "with DISTINCT, an aggregate can be ordered only by its argument",
            ));
        }
        let untyped = match name {
            "bool_and" | "bool_or" | "every" => Boolean,
            "string_agg" | "group_concat" | "listagg" => TEXT,
            _ if self.rules().coercion.null_aggregates_as_text
                && !matches!(name, "sum" | "avg") =>
            {
                TEXT
            }
            _ => Int32,
        };
        let args = call.args.iter().map(|arg| {
            self.cast(
                arg.clone(),
                if arg.ty.is_null() { &untyped } else { &arg.ty },
            )
        });
        let args = args.collect::<Result<Vec<_>>>()?;
        let value = match self.accumulated(name, &args, &call)? {
            Some(value) => value,
            None => self.collected(name, &args, &call)?,
        };
        match (&call.over, name) {
            (None, _) => Ok(value),
            (_, "entropy") => self.call(
                "coalesce",
                vec![reduced_in_frame(value)?, TypedExpr::literal(0.0)],
            ),
            _ => reduced_in_frame(value),
        }
    }

    /// `percentile_cont(0.5) WITHIN GROUP (ORDER BY x DESC)` becomes `percentile_cont(x, 0.5,
    /// true)`.
    fn order_into_arguments(&self, name: &str, call: &mut Aggregation) -> Result<()> {
        let is_ordered_set = matches!(
            name,
            "mode" | "percentile_cont" | "percentile_disc" | "quantile_cont" | "quantile_disc"
        );
        if call.within_group && is_ordered_set {
            let Ok([key]) = <[SortKey; 1]>::try_from(std::mem::take(&mut call.order)) else {
                return Err(Error::invalid(format!(
                    "WITHIN GROUP of {name} takes one key"
                )));
            };
            call.args.insert(0, key.value);
            // Of equally frequent values, `mode` gives the first in that order.
            if !key.ascending || name == "mode" && self.rules().numbers.mode_takes_first_seen {
                call.args.push(TypedExpr::literal(!key.ascending));
            }
        } else if call.within_group && !matches!(name, "listagg" | "string_agg")
            || name.starts_with("percentile")
        {
            return Err(Error::invalid(format!(
                "WITHIN GROUP belongs with mode, percentile_cont and percentile_disc, and they \
                 need it; this is {name}"
            )));
        }
        if let ("quantile" | "quantile_cont" | "quantile_disc", [key]) = (name, &call.order[..])
            && !key.ascending
        {
            call.args.push(TypedExpr::literal(true));
        }
        Ok(())
    }

    fn accumulated(
        &self,
        name: &str,
        args: &[TypedExpr],
        call: &Aggregation,
    ) -> Result<Option<TypedExpr>> {
        if let Some(value) = self.value_of_one_row(name, args, call)? {
            return Ok(Some(value));
        }
        let same = |function, value: &TypedExpr| {
            value.with_expr(call.emit(function, vec![value.expr.clone()]))
        };
        Ok(Some(match (name, args) {
            ("count" | "count_star", []) => call.count(&TypedExpr::literal(1_i64)),
            ("count" | "approx_count_distinct", [value]) => Aggregation {
                distinct: call.distinct || name != "count",
                ..call.clone()
            }
            .count(value),
            ("count_if" | "countif", [test]) => {
                let test = TypedExpr::boolean(self.condition(test.clone(), name)?);
                self.sum(&self.cast(test, &Int32)?, call)?
            }
            ("sum", [value]) if value.ty == Boolean && self.rules().numbers.sums_booleans => {
                self.sum(&self.cast(value.clone(), &Int32)?, call)?
            }
            ("sum", [value]) if value.ty.is_numeric() => self.sum(value, call)?,
            ("avg" | "mean", [value]) if value.ty.is_numeric() => self.average(value, call)?,
            ("min" | "max", [value]) if needs_sort_key(value) || value.ty.is_nested() => {
                self.extreme(value, value, name == "min", &only_non_null(call, value))?
            }
            ("min" | "max", [value]) if value.ty.is_floating() => {
                self.extreme_float(value, name == "min", call)?
            }
            ("min", [value]) => same(builtin::min_max::min_udaf(), value),
            ("max", [value]) => same(builtin::min_max::max_udaf(), value),
            ("bool_and" | "every" | "bool_or", [test]) => {
                let test =
                    self.coerce(test.clone(), &Boolean, &format!("the argument of {name}"))?;
                same(min_or_max(name != "bool_or"), &test)
            }
            ("bit_and", [value]) if value.ty.is_integer() && !call.slides() => {
                same(builtin::bit_and_or_xor::bit_and_udaf(), value)
            }
            ("bit_or", [value]) if value.ty.is_integer() && !call.slides() => {
                same(builtin::bit_and_or_xor::bit_or_udaf(), value)
            }
            ("bit_xor", [value]) if value.ty.is_integer() && !call.slides() && !call.distinct => {
                same(builtin::bit_and_or_xor::bit_xor_udaf(), value)
            }
            ("grouping" | "grouping_id", [_, ..]) if call.over.is_none() => {
                let keys = args.iter().map(|arg| arg.expr.clone()).collect();
                let bits = call.emit(builtin::grouping::grouping_udaf(), keys);
                self.cast(TypedExpr::new(bits, Int32), &self.count_type())?
            }
            _ => return self.statistic(name, args, call),
        }))
    }

    /// The aggregates that choose a row and give its value, such as `first` and `arg_min`.
    fn value_of_one_row(
        &self,
        name: &str,
        args: &[TypedExpr],
        call: &Aggregation,
    ) -> Result<Option<TypedExpr>> {
        let least = name.contains("min");
        Ok(Some(match (name, args) {
            ("first" | "arbitrary" | "last", [value]) => self.pick(value, name == "last", call)?,
            ("any_value", [_])
                if call.over.is_some() && call.order.is_empty() && call.filter.is_none() =>
            {
                let call = Aggregation {
                    ignore_nulls: true,
                    distinct: false,
                    ..call.clone()
                };
                self.window_function("first_value", call)?
            }
            ("any_value", [value]) => self.pick(value, false, &only_non_null(call, value))?,
            ("arg_min" | "argmin" | "min_by" | "arg_max" | "argmax" | "max_by", [value, key]) => {
                let call = only_non_null(&only_non_null(call, key), value);
                self.extreme(value, key, least, &call)?
            }
            ("arg_min_null" | "arg_max_null", [value, key]) => {
                self.extreme(value, key, least, &only_non_null(call, key))?
            }
            ("arg_min_nulls_last" | "arg_max_nulls_last", [value, key]) => {
                self.extreme(value, key, least, call)?
            }
            _ => return Ok(None),
        }))
    }

    fn sum(&self, value: &TypedExpr, call: &Aggregation) -> Result<TypedExpr> {
        let Some((_, scale)) = decimal_shape(&value.ty) else {
            let doubles = self.cast(value.clone(), &Float64)?;
            let total = if call.distinct || !call.order.is_empty() {
                self.overloaded("list_sum", vec![call.collect(&doubles)])?
            } else {
                let function = if call.slides() {
                    floats::sliding_sum()
                } else {
                    builtin::sum::sum_udaf()
                };
                doubles.with_expr(call.emit(function, vec![doubles.expr.clone()]))
            };
            return self.cast(
                total,
                if self.rules().numbers.sums_stay_narrow {
                    &value.ty
                } else {
                    &Float64
                },
            );
        };
        let ty =
            if self.rules().numbers.sums_stay_narrow && matches!(value.ty, Int8 | Int16 | Int32) {
                Int64
            } else {
                Decimal128(38, scale)
            };
        let kind = if value.kind == ValueKind::Numeric {
            ValueKind::Numeric
        } else {
            ValueKind::of_number(&ty, [value])
        };
        Ok(TypedExpr {
            expr: call.emit(checked_sum(ty.clone()), vec![value.expr.clone()]),
            ty,
            kind,
        })
    }

    fn average(&self, value: &TypedExpr, call: &Aggregation) -> Result<TypedExpr> {
        let Some((_, scale)) = decimal_shape(&value.ty) else {
            let total = self.sum(&self.cast(value.clone(), &Float64)?, call)?;
            let count = self.cast(call.count(value), &Float64)?;
            return self.arithmetic(Arithmetic::Divide, total, count);
        };
        let ty = Decimal128(38, scale);
        let total = TypedExpr::new(
            call.emit(checked_sum(ty.clone()), vec![value.expr.clone()]),
            ty,
        );
        if self.rules().numbers.exact_statistics {
            return self.arithmetic(Arithmetic::Divide, total, call.count(value));
        }
        Ok(TypedExpr::new(
            mean(total.expr, call.count(value).expr),
            Float64,
        ))
    }

    /// The first or the last value in the call's order.
    fn pick(&self, value: &TypedExpr, last: bool, call: &Aggregation) -> Result<TypedExpr> {
        if call.over.is_some() {
            let element = self.call(
                "list_extract",
                vec![
                    call.collect(value),
                    TypedExpr::literal(if last { -1_i64 } else { 1 }),
                ],
            )?;
            return Ok(value.with_expr(element.expr));
        }
        let function = if last {
            builtin::first_last::last_value_udaf()
        } else {
            builtin::first_last::first_value_udaf()
        };
        Ok(value.with_expr(
            Aggregation {
                distinct: false,
                ..call.clone()
            }
            .emit_ordered(function, vec![value.expr.clone()], &call.order),
        ))
    }

    /// The value in the row with the least or the greatest key.
    fn extreme(
        &self,
        value: &TypedExpr,
        key: &TypedExpr,
        least: bool,
        call: &Aggregation,
    ) -> Result<TypedExpr> {
        let order = std::iter::once(SortKey {
            value: key.clone(),
            ascending: least,
            nulls_first: false,
        })
        .chain(call.order.clone());
        self.pick(
            value,
            false,
            &Aggregation {
                order: order.collect(),
                distinct: false,
                ..call.clone()
            },
        )
    }

    /// By an integer that sorts as SQL sorts floats, with NaN as the greatest.
    fn extreme_float(
        &self,
        value: &TypedExpr,
        least: bool,
        call: &Aggregation,
    ) -> Result<TypedExpr> {
        let rank = floats::to_rank(self.cast(value.clone(), &Float64)?.expr);
        let best = floats::from_rank(call.emit(min_or_max(least), vec![rank]));
        self.cast(TypedExpr::new(best, Float64), &value.ty)
    }

    fn collected(&self, name: &str, args: &[TypedExpr], call: &Aggregation) -> Result<TypedExpr> {
        let present = |value| only_non_null(call, value);
        match (name, args) {
            ("list" | "array_agg", [value]) => Ok(call.collect(value)),
            (
                "min" | "max" | "arg_min" | "argmin" | "min_by" | "arg_max" | "argmax" | "max_by",
                [value, .., count],
            ) if args.len() == if name.len() == 3 { 2 } else { 3 } => {
                let key = &args[args.len() - 2];
                let call = only_non_null(&present(value), key);
                self.top_values(name, value, key, count, call)
            }
            ("string_agg" | "group_concat" | "listagg", [value, separator @ ..])
                if separator.len() <= 1 =>
            {
                let separator = self.aggregate_separator(name, separator.first())?;
                self.join_texts(present(value).collect(value), separator, TypedExpr::null())
            }
            ("arg_min_nulls_last" | "arg_max_nulls_last", [value, key, count]) => {
                self.top_values(name, value, key, count, call.clone())
            }
            ("json_group_structure", [json]) => Ok(self
                .overloaded("json structure of all", vec![present(json).collect(json)])?
                .with_kind(ValueKind::Json)),
            ("geomean" | "geometric_mean", [value]) => {
                let logarithm = self.call("ln", vec![value.clone()])?;
                self.call("exp", vec![self.average(&logarithm, call)?])
            }
            ("weighted_avg" | "wavg", [value, weight]) => {
                let product =
                    self.arithmetic(Arithmetic::Multiply, value.clone(), weight.clone())?;
                let total = self.sum(&product, call)?;
                let weights = self.sum(weight, &present(value))?;
                self.arithmetic(Arithmetic::Divide, total, weights)
            }
            (
                "json_agg" | "jsonb_agg" | "json_group_array" | "json_object_agg"
                | "jsonb_object_agg" | "json_group_object",
                _,
            ) => self.json_aggregate(name, args, call),
            (_, [value, options @ ..]) => {
                for option in options.iter() {
                    self.constant(option, &format!("an option of {name}"))?;
                }
                self.aggregate_list(name, call.collect(value), options)?
                    .ok_or_else(|| wrong_arguments(name, args))
            }
            _ => Err(wrong_arguments(name, args)),
        }
    }

    /// A list of the values in the `count` rows with the least or the greatest keys.
    fn top_values(
        &self,
        name: &str,
        value: &TypedExpr,
        key: &TypedExpr,
        count: &TypedExpr,
        call: Aggregation,
    ) -> Result<TypedExpr> {
        let order = vec![SortKey {
            value: key.clone(),
            ascending: name.contains("min"),
            nulls_first: false,
        }];
        let ranked = Aggregation { order, ..call }.collect(value);
        let args = vec![ranked, TypedExpr::literal(1_i64), count.clone()];
        self.call("array_slice", args)
    }

    /// The separator of `string_agg`, which must be a constant.
    fn aggregate_separator(&self, name: &str, written: Option<&TypedExpr>) -> Result<TypedExpr> {
        let separator = written.cloned().unwrap_or_else(|| TypedExpr::text(","));
        self.constant(&separator, &format!("the separator of {name}"))?;
        if self.rules().text.null_separator_is_empty {
            self.call("coalesce", vec![separator, TypedExpr::text("")])
        } else {
            Ok(separator)
        }
    }
}

/// `call` over only the rows in which `value` is not NULL.
fn only_non_null(call: &Aggregation, value: &TypedExpr) -> Aggregation {
    call.only_where(value.expr.clone().is_not_null())
}

fn min_or_max(least: bool) -> Arc<AggregateUDF> {
    if least {
        builtin::min_max::min_udaf()
    } else {
        builtin::min_max::max_udaf()
    }
}
