//! Aggregates of one list's elements: `list_sum`, `list_aggregate`, and the finish of a collected
//! aggregate.

use std::sync::Arc;

use arrow::datatypes::DataType::{self, *};
use datafusion::logical_expr::{Expr, lit};

use crate::binder::StatementBinder;
use crate::binder::expr::equality::{needs_sort_key, sortable};
use crate::binder::scope::TypedExpr;
use crate::binder::types::value_kind::ValueKind;
use crate::error::Result;
use crate::functions::aggregates::reductions;
use crate::functions::aggregates::reductions::Tie;
use crate::functions::nested::lists;
use crate::functions::numbers::arithmetic::Arithmetic;
use crate::functions::types::*;

impl StatementBinder<'_> {
    /// `None` if there is no such aggregate for these arguments. A last option that is a boolean
    /// says whether the order is descending.
    pub fn aggregate_list(
        &self,
        name: &str,
        list: TypedExpr,
        options: &[TypedExpr],
    ) -> Result<Option<TypedExpr>> {
        let element = element_stand_in(&list);
        let (options, descending) = match options {
            [rest @ .., last] if last.ty == Boolean => {
                (rest, Some(*last == TypedExpr::literal(true)))
            }
            _ => (options, None),
        };
        Ok(Some(match (name, options) {
            ("count", []) => self.call("len", vec![self.non_null_elements(list)?])?,
            ("approx_count_distinct", []) => self.call("list_unique", vec![list])?,
            ("list" | "array_agg", []) => {
                let has_elements = self.call("len", vec![list.clone()])?.expr.gt(lit(0_i64));
                self.choose(vec![has_elements], vec![list], name)?
            }
            ("sum" | "avg" | "mean" | "fsum" | "sumkahan" | "kahan_sum" | "favg", []) => {
                return self.list_sum_or_mean(name, list, &element);
            }
            ("approx_top_k", [count]) => {
                let count = self.cast(count.clone(), &Int64)?.expr;
                list.with_expr(reductions::most_frequent(
                    list.expr.clone(),
                    count,
                    list.ty.clone(),
                ))
            }
            ("histogram", []) => self.list_histogram(list, element)?,
            ("histogram" | "histogram_exact", [bins]) => {
                self.histogram_in_bins(list, &element.ty, bins, name == "histogram_exact")?
            }
            ("first" | "arbitrary", []) => self.element_at(list, TypedExpr::literal(1_i64))?,
            ("last", []) => self.element_at(list, TypedExpr::literal(-1_i64))?,
            ("any_value", []) => {
                element.with_expr(lists::first_present(list.expr, element.ty.clone()))
            }
            ("string_agg", [] | [_]) => self.list_string_agg(list, options.first())?,
            ("mode", []) => {
                let tie = self.mode_tie(descending);
                element.with_expr(reductions::mode(list.expr, element.ty.clone(), tie))
            }
            ("entropy", []) => TypedExpr::new(reductions::entropy(list.expr), Float64),
            ("bit_and" | "bit_or" | "bit_xor", [])
                if element.ty.is_integer() || element.ty.is_null() =>
            {
                let bits = self.overloaded(&format!("list_{name}"), vec![list])?;
                let ty = if element.ty.is_null() {
                    Int32
                } else {
                    element.ty
                };
                self.cast(bits, &ty)?
            }
            (
                "product" | "variance" | "var_samp" | "var_pop" | "stddev" | "stddev_samp"
                | "stddev_pop" | "sem" | "skewness" | "kurtosis" | "kurtosis_pop",
                [],
            ) => return Ok(self.overloaded(&format!("list_{name}"), vec![list]).ok()),
            _ => return self.order_statistic(name, list, options, descending == Some(true)),
        }))
    }

    /// `None` if elements of this type have no such sum or mean.
    fn list_sum_or_mean(
        &self,
        name: &str,
        list: TypedExpr,
        element: &TypedExpr,
    ) -> Result<Option<TypedExpr>> {
        let is_number = element.ty.is_numeric() || element.ty.is_null();
        let is_moment = matches!(element.ty, Date32 | Timestamp(..));
        Ok(Some(match name {
            "fsum" | "sumkahan" | "kahan_sum" if is_number => {
                self.overloaded("list_fsum", vec![list])?
            }
            "favg" if is_number => self.overloaded("list_favg", vec![list])?,
            "sum" if element.ty == INTERVAL || element.ty.is_floating() => {
                self.overloaded("list_sum", vec![list])?
            }
            "sum" if is_number => {
                let ty = Decimal128(38, decimal_shape(&element.ty).map_or(0, |(_, scale)| scale));
                let kind = ValueKind::of_number(&ty, [element]);
                let decimals = self.cast(list, &list_of(ty.clone()))?;
                let expr = reductions::exact_sum(decimals.expr, ty.clone());
                TypedExpr { expr, ty, kind }
            }
            "avg" | "mean" if element.ty == INTERVAL => self.overloaded("list_avg", vec![list])?,
            "avg" | "mean" if is_number => {
                let total = self.call("list_sum", vec![list.clone()])?;
                let count = self.call("list_count", vec![list])?;
                self.arithmetic(Arithmetic::Divide, total, count)?
            }
            "avg" | "mean" if is_moment && self.rules().times.averages_moments => {
                self.mean_of_moments(list, &element.ty)?
            }
            _ => return Ok(None),
        }))
    }

    /// The aggregates that rank the elements: extremes, quantiles and the median deviation.
    fn order_statistic(
        &self,
        name: &str,
        list: TypedExpr,
        options: &[TypedExpr],
        descending: bool,
    ) -> Result<Option<TypedExpr>> {
        let element = element_stand_in(&list);
        let can_interpolate = element.ty.is_numeric() || element.ty.is_temporal();
        let first = |sorted| self.element_at(sorted, TypedExpr::literal(1_i64));
        Ok(Some(match (name, options) {
            ("min", []) if needs_sort_key(&element) => first(self.call("list_sort", vec![list])?)?,
            ("max", []) if needs_sort_key(&element) => {
                first(self.call("list_reverse_sort", vec![list])?)?
            }
            ("min" | "bool_and", []) => {
                self.quantile(list, &TypedExpr::literal(0.0), false, false)?
            }
            ("max" | "bool_or", []) => {
                self.quantile(list, &TypedExpr::literal(1.0), false, false)?
            }
            ("median", []) => {
                self.quantile(list, &TypedExpr::literal(0.5), can_interpolate, false)?
            }
            ("quantile_cont" | "percentile_cont", [fraction]) if can_interpolate => {
                self.quantile(list, fraction, true, descending)?
            }
            ("quantile" | "approx_quantile" | "quantile_disc" | "percentile_disc", [fraction]) => {
                self.quantile(list, fraction, false, descending)?
            }
            ("mad", []) if element.ty.is_temporal() && element.ty != INTERVAL => {
                let deviation = self.call("list_mad", vec![self.as_microseconds(list)?])?;
                let span = self.call("to_microseconds", vec![self.cast(deviation, &Int64)?])?;
                self.overloaded("hours as days", vec![span])?
            }
            ("mad", []) if element.ty.is_numeric() => {
                let median = self.call("list_median", vec![list.clone()])?;
                let distances = self.map_list(list, |value, _| {
                    self.abs(self.arithmetic(Arithmetic::Subtract, value, median)?)
                })?;
                self.call("list_median", vec![distances])?
            }
            _ => return Ok(None),
        }))
    }

    fn non_null_elements(&self, list: TypedExpr) -> Result<TypedExpr> {
        self.filter_list(list, |element, _| {
            Ok(TypedExpr::boolean(element.expr.is_not_null()))
        })
    }

    /// NULL if all the elements are.
    fn list_string_agg(&self, list: TypedExpr, separator: Option<&TypedExpr>) -> Result<TypedExpr> {
        let present = self.non_null_elements(list.clone())?;
        let first = self.element_at(present, TypedExpr::literal(1_i64))?;
        let separator = separator.cloned().unwrap_or_else(|| TypedExpr::text(","));
        let joined = self.join_texts(list, separator, TypedExpr::null())?;
        self.choose(vec![first.expr.is_not_null()], vec![joined], "string_agg")
    }

    /// Which of equally frequent values is the mode. `descending` is `None` if no order is given.
    fn mode_tie(&self, descending: Option<bool>) -> Tie {
        match descending {
            None if self.rules().numbers.mode_takes_first_seen => Tie::First,
            Some(true) => Tie::Greatest,
            _ => Tie::Least,
        }
    }

    fn list_histogram(&self, list: TypedExpr, element: TypedExpr) -> Result<TypedExpr> {
        if let (ValueKind::Enum(labels), &TEXT) = (&element.kind, &element.ty) {
            return self.histogram_of_labels(list, labels);
        }
        let ty = map_of(element.ty, UInt64);
        Ok(TypedExpr::new(
            reductions::histogram(list.expr, ty.clone()),
            ty,
        ))
    }

    fn as_microseconds(&self, moments: TypedExpr) -> Result<TypedExpr> {
        self.map_list(moments, |moment, _| self.call("epoch_us", vec![moment]))
    }

    /// That of dates is a TIMESTAMP.
    fn mean_of_moments(&self, list: TypedExpr, element: &DataType) -> Result<TypedExpr> {
        let micros = self.call("list_avg", vec![self.as_microseconds(list)?])?;
        let mean = self.call("make_timestamp", vec![self.cast(micros, &Int64)?])?;
        if *element == Date32 {
            Ok(mean)
        } else {
            self.cast(mean, element)
        }
    }

    fn histogram_in_bins(
        &self,
        list: TypedExpr,
        element: &DataType,
        bins: &TypedExpr,
        exact: bool,
    ) -> Result<TypedExpr> {
        let bins = self.call("list_distinct", vec![self.cast(bins.clone(), &list.ty)?])?;
        let bins = self.call("list_sort", vec![bins])?;
        let other = self.other_bin(element)?;
        let ty = map_of(element.clone(), UInt64);
        Ok(TypedExpr::new(
            reductions::binned(vec![list.expr, bins.expr, other.expr], exact, ty.clone()),
            ty,
        ))
    }

    /// The keys are in the order of the ENUM.
    fn histogram_of_labels(&self, list: TypedExpr, labels: &Arc<[String]>) -> Result<TypedExpr> {
        let by_code = self.call("list_histogram", vec![sortable(list)])?;
        self.computed_once(by_code, |by_code| {
            let codes = self.call("map_keys", vec![by_code.clone()])?;
            let keys = self.map_list(codes, |code, _| self.label_at(code, labels))?;
            self.call("map", vec![keys, self.call("map_values", vec![by_code])?])
        })
    }

    /// The key under which a histogram counts the values that fit no bin.
    pub fn other_bin(&self, ty: &DataType) -> Result<TypedExpr> {
        let text = match ty {
            Utf8View | BinaryView => String::new(),
            List(_) => "[]".to_owned(),
            Float32 | Float64 | Date32 | Timestamp(..) => "infinity".to_owned(),
            _ => match integer_range(ty) {
                Some((_, greatest)) => greatest.to_string(),
                None => {
                    return Err(crate::binder::unsupported(format!(
                        "a histogram with bins of {}",
                        type_name(ty)
                    )));
                }
            },
        };
        self.cast(TypedExpr::text(text), ty)
    }

    /// The label of an ENUM at a position from 0.
    fn label_at(&self, code: TypedExpr, labels: &Arc<[String]>) -> Result<TypedExpr> {
        let all = self.call("list_value", labels.iter().map(TypedExpr::text).collect())?;
        let label = self.call(
            "list_extract",
            vec![all, self.call("add", vec![code, TypedExpr::literal(1)])?],
        )?;
        Ok(label.with_kind(ValueKind::Enum(labels.clone())))
    }

    /// One quantile, or a list of them for a list of fractions.
    fn quantile(
        &self,
        list: TypedExpr,
        fraction: &TypedExpr,
        continuous: bool,
        descending: bool,
    ) -> Result<TypedExpr> {
        if element_of(&fraction.ty).is_some() {
            let mut quantiles = Vec::new();
            for fraction in self.constant_list(fraction, "the quantiles")? {
                quantiles.push(self.quantile(list.clone(), &fraction, continuous, descending)?);
            }
            let quantiles = self.call("list_value", quantiles)?;
            let least = self.quantile(list, &TypedExpr::literal(0.0), false, false)?;
            return self.unless_null(&least, quantiles, "quantile");
        }
        if let (ValueKind::Enum(labels), Some(&TEXT)) = (&list.kind, element_of(&list.ty)) {
            return self.label_at(
                self.quantile(sortable(list.clone()), fraction, false, descending)?,
                labels,
            );
        }
        let ty: DataType = match element_of(&list.ty).cloned().unwrap_or(Null) {
            ty if !continuous => ty,
            Date32 => TIMESTAMP,
            ty @ Decimal128(..)
                if (ty != HUGEINT || list.kind == ValueKind::Decimal)
                    && self.rules().numbers.quantiles_keep_decimals =>
            {
                ty
            }
            ty if ty.is_numeric() => Float64,
            ty => ty,
        };
        let list = self.cast(list, &list_of(ty.clone()))?;
        let fraction = self.coerce(fraction.clone(), &Float64, "a quantile")?;
        Ok(TypedExpr {
            expr: reductions::quantile(
                list.expr,
                fraction.expr,
                ty.clone(),
                continuous,
                descending,
            ),
            ty,
            kind: list.kind.clone(),
        })
    }
}

/// The type and kind of the elements of `list`, with a placeholder for the expression.
fn element_stand_in(list: &TypedExpr) -> TypedExpr {
    TypedExpr {
        expr: Expr::default(),
        ty: element_of(&list.ty).cloned().unwrap_or(Null),
        kind: list.kind.clone(),
    }
}
