//! Variances, covariances and regressions.

use arrow::datatypes::DataType::{self, *};
use datafusion::functions_aggregate as builtin;

use super::aggregation::Aggregation;
use super::wrong_arguments;
use crate::binder::scope::TypedExpr;
use crate::binder::{StatementBinder, refuse};
use crate::error::Result;

impl StatementBinder<'_> {
    /// `None` for any other aggregate.
    pub(super) fn statistic(
        &self,
        name: &str,
        args: &[TypedExpr],
        call: &Aggregation,
    ) -> Result<Option<TypedExpr>> {
        let (function, arity) = match name {
            "stddev" | "stddev_samp" | "variance" | "var_samp" => {
                (builtin::variance::var_samp_udaf(), 1)
            }
            "stddev_pop" | "var_pop" => (builtin::variance::var_pop_udaf(), 1),
            "corr" | "covar_pop" => (builtin::covariance::covar_pop_udaf(), 2),
            "covar_samp" => (builtin::covariance::covar_samp_udaf(), 2),
            _ => match self
                .binder
                .state
                .aggregate_functions()
                .get(name)
                .filter(|_| name.starts_with("regr_"))
            {
                Some(function) => (function.clone(), 2),
                None => return Ok(None),
            },
        };
        if args.len() != arity || !args.iter().all(|arg| arg.ty.is_numeric()) {
            return Err(wrong_arguments(name, args));
        }
        let doubles = args
            .iter()
            .map(|arg| self.cast(arg.clone(), &Float64))
            .collect::<Result<Vec<_>>>()?;
        if let [y, x] = &doubles[..] {
            refuse(&[(call.distinct, &format!("DISTINCT in {name}"))])?;
            if let Some(value) = self.correlation(name, y, x, call)? {
                return Ok(Some(value));
            }
        }
        let mut value = if arity == 1 && (call.slides() || call.distinct) {
            self.overloaded(
                if name.ends_with("pop") {
                    "list_var_pop"
                } else {
                    "list_var_samp"
                },
                vec![call.collect(&doubles[0])],
            )?
        } else {
            let ty: DataType = if name == "regr_count" {
                UInt64
            } else {
                Float64
            };
            TypedExpr::new(
                self.afresh(call)?
                    .emit(function, doubles.into_iter().map(|arg| arg.expr).collect()),
                ty,
            )
        };
        if name.starts_with("stddev") {
            value = self.overloaded("sqrt", vec![value])?;
        }
        Ok(Some(match args {
            _ if name == "regr_count" => self.cast(value, &Int64)?,
            [exact] if self.rules().numbers.exact_statistics && !exact.ty.is_floating() => {
                self.numeric(value)?
            }
            _ => value,
        }))
    }

    /// Taking rows out of a running statistic loses digits, so a frame that slides is computed
    /// afresh.
    fn afresh(&self, call: &Aggregation) -> Result<Aggregation> {
        let mut afresh = call.clone();
        if let Some(over) = afresh.over.as_mut().filter(|_| call.slides()) {
            over.irregular = Some(self.as_irregular(over)?);
        }
        Ok(afresh)
    }

    /// The statistics of two values that divide by a variance. DataFusion's lose digits, and give
    /// NULL where it is 0.
    fn correlation(
        &self,
        name: &str,
        y: &TypedExpr,
        x: &TypedExpr,
        call: &Aggregation,
    ) -> Result<Option<TypedExpr>> {
        if !matches!(name, "corr" | "regr_r2" | "regr_slope") {
            return Ok(None);
        }
        let pairs = call.only_where(
            y.expr
                .clone()
                .is_not_null()
                .and(x.expr.clone().is_not_null()),
        );
        let covariance = self.afresh(&pairs)?.emit(
            builtin::covariance::covar_pop_udaf(),
            vec![y.expr.clone(), x.expr.clone()],
        );
        let variance = |value: &TypedExpr| {
            self.aggregate_function(
                "var_pop",
                Aggregation {
                    args: vec![value.clone()],
                    order: Vec::new(),
                    ..pairs.clone()
                },
            )
        };
        let value = self.overloaded(
            &format!("finish {name}"),
            vec![
                TypedExpr::new(covariance, Float64),
                variance(y)?,
                variance(x)?,
            ],
        )?;
        Ok(Some(value))
    }
}
