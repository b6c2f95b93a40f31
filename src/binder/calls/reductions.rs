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
        let element = TypedExpr {
            expr: Expr::default(),
            ty: element_of(&list.ty).cloned().unwrap_or(Null),
            kind: list.kind.clone(),
        };
        let present = || {
            self.filter_list(list.clone(), |element, _| {
                Ok(TypedExpr::boolean(element.expr.is_not_null()))
            })
        };
        let at =
            |list: TypedExpr, position: i64| self.element_at(list, TypedExpr::literal(position));
        let (options, descending) = match options {
            [rest @ .., last] if last.ty == Boolean => {
                (rest, Some(*last == TypedExpr::literal(true)))
            }
            _ => (options, None),
        };
        let is_ordered = descending.is_some();
        let descending = descending == Some(true);
        let ordered = element.ty.is_numeric() || element.ty.is_temporal();
        Ok(Some(match (name, options) {
            ("count", []) => self.call("len", vec![present()?])?,
            ("approx_count_distinct", []) => self.call("list_unique", vec![list])?,
            ("list" | "array_agg", []) => self.choose(
                vec![self.call("len", vec![list.clone()])?.expr.gt(lit(0_i64))],
                vec![list],
                name,
            )?,
            ("fsum" | "sumkahan" | "kahan_sum" | "favg", [])
                if element.ty.is_numeric() || element.ty.is_null() =>
            {
                self.overloaded(
                    if name == "favg" {
                        "list_favg"
                    } else {
                        "list_fsum"
                    },
                    vec![list],
                )?
            }
            ("approx_top_k", [count]) => list.with_expr(reductions::most_frequent(
                list.expr.clone(),
                self.cast(count.clone(), &Int64)?.expr,
                list.ty.clone(),
            )),
            ("histogram" | "histogram_exact", [bins]) => {
                self.histogram_in_bins(list, &element.ty, bins, name == "histogram_exact")?
            }
            ("first" | "arbitrary", []) => at(list, 1)?,
            ("last", []) => at(list, -1)?,
            ("any_value", []) => {
                element.with_expr(lists::first_present(list.expr, element.ty.clone()))
            }
            ("min" | "max", []) if needs_sort_key(&element) => at(
                self.call(
                    if name == "min" {
                        "list_sort"
                    } else {
                        "list_reverse_sort"
                    },
                    vec![list],
                )?,
                1,
            )?,
            ("min" | "bool_and", []) => {
                self.quantile(list, &TypedExpr::literal(0.0), false, false)?
            }
            ("max" | "bool_or", []) => {
                self.quantile(list, &TypedExpr::literal(1.0), false, false)?
            }
            ("sum" | "avg" | "mean", []) if element.ty == INTERVAL => self.overloaded(
                if name == "sum" {
                    "list_sum"
                } else {
                    "list_avg"
                },
                vec![list],
            )?,
            ("sum", []) if element.ty.is_floating() => self.overloaded("list_sum", vec![list])?,
            ("sum", []) if element.ty.is_numeric() || element.ty.is_null() => {
                let ty = Decimal128(38, decimal_shape(&element.ty).map_or(0, |(_, scale)| scale));
                let kind = ValueKind::of_number(&ty, [&element]);
                TypedExpr {
                    expr: reductions::exact_sum(
                        self.cast(list, &list_of(ty.clone()))?.expr,
                        ty.clone(),
                    ),
                    ty,
                    kind,
                }
            }
            ("avg" | "mean", []) if element.ty.is_numeric() || element.ty.is_null() => self
                .arithmetic(
                    Arithmetic::Divide,
                    self.call("list_sum", vec![list.clone()])?,
                    self.call("list_count", vec![list])?,
                )?,
            ("avg" | "mean", [])
                if matches!(element.ty, Date32 | Timestamp(..))
                    && self.rules().times.averages_moments =>
            {
                self.mean_of_moments(list, &element.ty)?
            }
            ("string_agg", [] | [_]) => {
                let any = at(present()?, 1)?.expr.is_not_null();
                let joined = self.join_texts(
                    list,
                    options
                        .first()
                        .cloned()
                        .unwrap_or_else(|| TypedExpr::text(",")),
                    TypedExpr::null(),
                )?;
                self.choose(vec![any], vec![joined], name)?
            }
            ("median", []) => self.quantile(list, &TypedExpr::literal(0.5), ordered, false)?,
            ("quantile_cont" | "percentile_cont", [fraction]) if ordered => {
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
            ("mode", []) => {
                let tie = if self.rules().numbers.mode_takes_first_seen && !is_ordered {
                    Tie::First
                } else if descending {
                    Tie::Greatest
                } else {
                    Tie::Least
                };
                element.with_expr(reductions::mode(list.expr, element.ty.clone(), tie))
            }
            ("histogram", [])
                if let (ValueKind::Enum(labels), &TEXT) = (&element.kind, &element.ty) =>
            {
                self.histogram_of_labels(list, labels)?
            }
            ("histogram", []) => {
                let ty = map_of(element.ty, UInt64);
                TypedExpr::new(reductions::histogram(list.expr, ty.clone()), ty)
            }
            ("entropy", []) => TypedExpr::new(reductions::entropy(list.expr), Float64),
            ("bit_and" | "bit_or" | "bit_xor", [])
                if element.ty.is_integer() || element.ty.is_null() =>
            {
                self.cast(
                    self.overloaded(&format!("list_{name}"), vec![list])?,
                    if element.ty.is_null() {
                        &Int32
                    } else {
                        &element.ty
                    },
                )?
            }
            (
                "product" | "variance" | "var_samp" | "var_pop" | "stddev" | "stddev_samp"
                | "stddev_pop" | "sem" | "skewness" | "kurtosis" | "kurtosis_pop",
                [],
            ) => {
                return Ok(self.overloaded(&format!("list_{name}"), vec![list]).ok());
            }
            _ => return Ok(None),
        }))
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
