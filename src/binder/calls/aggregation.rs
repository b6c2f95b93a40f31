//! A bound call of an aggregate, and the calls of DataFusion that it is made of.

use std::sync::Arc;

use arrow::datatypes::DataType::*;
use datafusion::functions_aggregate as builtin;
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{AggregateUDF, Expr, SortExpr};

use super::frames::Over;
use crate::binder::expr::equality::{equality_key, needs_sort_key, sortable};
use crate::binder::query::order::{SortKey, sorts};
use crate::binder::scope::TypedExpr;
use crate::functions::aggregates::frames::Reduction;
use crate::functions::nested::lists::{first_of_each, sorted_by};
use crate::functions::types::list_of;

/// A call of an aggregate or a window function, with its parts bound.
#[derive(Clone, Default)]
pub struct Aggregation {
    pub args: Vec<TypedExpr>,
    pub distinct: bool,
    pub filter: Option<Expr>,
    pub order: Vec<SortKey>,
    pub within_group: bool,
    pub ignore_nulls: bool,
    pub over: Option<Over>,
}

impl Aggregation {
    pub fn inputs(&self) -> impl Iterator<Item = &Expr> {
        self.args
            .iter()
            .chain(self.order.iter().map(|key| &key.value))
            .map(|value| &value.expr)
            .chain(&self.filter)
    }

    /// `function` of `args` on this call's rows, in no order.
    pub(super) fn emit(&self, function: Arc<AggregateUDF>, args: Vec<Expr>) -> Expr {
        self.emit_ordered(function, args, &[])
    }

    pub(super) fn emit_ordered(
        &self,
        function: Arc<AggregateUDF>,
        args: Vec<Expr>,
        order: &[SortKey],
    ) -> Expr {
        let filter = self.filter.clone().map(Box::new);
        let order = sorts(order.iter().cloned());
        match &self.over {
            Some(
                over @ Over {
                    irregular: Some(frame),
                    ..
                },
            ) => over.reduce(
                frame,
                Reduction::Aggregate {
                    function,
                    distinct: self.distinct,
                },
                args,
                self.filter.clone(),
            ),
            Some(over) => over.call(function.into(), args, |params| {
                params.filter = filter;
                params.distinct = self.distinct;
            }),
            None => Expr::AggregateFunction(AggregateFunction::new_udf(
                function,
                args,
                self.distinct,
                filter,
                order,
                None,
            )),
        }
    }

    pub(super) fn only_where(&self, test: Expr) -> Self {
        let filter = match self.filter.clone() {
            Some(filter) => filter.and(test),
            None => test,
        };
        Self {
            filter: Some(filter),
            ..self.clone()
        }
    }

    pub(super) fn count(&self, value: &TypedExpr) -> TypedExpr {
        let counted = if self.distinct {
            equality_key(value.clone())
        } else {
            value.expr.clone()
        };
        TypedExpr::new(
            self.emit(builtin::count::count_udaf(), vec![counted]),
            Int64,
        )
    }

    /// Some of DataFusion's accumulators cannot forget a row, which a frame that slides needs.
    pub(super) fn slides(&self) -> bool {
        self.over
            .as_ref()
            .is_some_and(|over| !over.frame.is_ever_expanding())
    }

    /// The values as a list, in this call's order; NULL if there are none.
    pub fn collect(&self, value: &TypedExpr) -> TypedExpr {
        let shape = TypedExpr {
            ty: list_of(value.ty.clone()),
            ..value.with_expr(Expr::default())
        };
        let list =
            |call: &Self, expr: Expr| call.emit(builtin::array_agg::array_agg_udaf(), vec![expr]);
        // DataFusion's DISTINCT goes by bytes, and in a frame gives the values in no order.
        if self.distinct && (needs_sort_key(value) || value.ty.is_nested() || self.over.is_some()) {
            let all = Self {
                distinct: false,
                ..self.clone()
            };
            let values = all.collect(value);
            let keys = all.collect(&sortable(value.clone()));
            return shape.with_expr(first_of_each(values.expr, keys.expr, shape.ty.clone()));
        }
        let values = list(self, value.expr.clone());
        if self.order.is_empty() {
            return shape.with_expr(values);
        }
        // Collecting the keys beside the values and sorting afterwards is vectorised, unlike
        // DataFusion's ordered collection.
        let collected = |key: SortExpr| {
            key.with_expr(if self.distinct {
                values.clone()
            } else {
                list(self, key.expr.clone())
            })
        };
        let keys = sorts(self.order.iter().cloned())
            .into_iter()
            .map(collected)
            .collect();
        shape.with_expr(sorted_by(values, keys, shape.ty.clone()))
    }
}
