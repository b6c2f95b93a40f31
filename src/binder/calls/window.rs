//! Window functions, and the Window nodes that compute them.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::functions_window::{cume_dist, lead_lag, nth_value, ntile, rank, row_number};
use datafusion::logical_expr::expr::{NullTreatment, WindowFunction, WindowFunctionParams};
use datafusion::logical_expr::{
    Expr, LogicalPlan, Window, WindowFrame, WindowFunctionDefinition, WindowUDF, lit,
};
use indexmap::{IndexMap, IndexSet};
use sqlparser::ast::{self, NamedWindowExpr, WindowSpec, WindowType};

use super::aggregation::Aggregation;
use super::frames::{Irregular, Over};
use super::wrong_arguments;
use crate::binder::expr::Allowed;
use crate::binder::expr::equality::equality_key;
use crate::binder::nodes::{case, has_window, replace};
use crate::binder::scope::{NameScope, TypedExpr, column};
use crate::binder::types::coerce::CoercionContext;
use crate::binder::{StatementBinder, refuse};
use crate::error::{Error, Result};
use crate::functions::aggregates::frame_lists::reduce_frame;
use crate::functions::aggregates::frames::{Edge, Exclusion, Reduction};
use crate::sql::split_exclusion;

/// Moves the work on lists that `value` collects over a window into the window function. Otherwise
/// each row would get a copy of its whole frame.
pub fn reduced_in_frame(value: TypedExpr) -> Result<TypedExpr> {
    let mut body = value.expr.clone();
    let mut args = IndexSet::new();
    let mut shared = None;
    let mut movable = true;
    replace(&mut body, |part| match part {
        Expr::WindowFunction(call) if call.fun.name() == "array_agg" && !call.params.distinct => {
            let params = WindowFunctionParams {
                args: Vec::new(),
                ..call.params.clone()
            };
            movable &= *shared.get_or_insert_with(|| params.clone()) == params;
            Ok(Some(column(&format!(
                "${}",
                args.insert_full(call.params.args[0].clone()).0
            ))))
        }
        _ => {
            movable &= !matches!(
                part,
                Expr::WindowFunction(_) | Expr::Column(_) | Expr::OuterReferenceColumn(..)
            );
            Ok(None)
        }
    })?;
    let Some(params) = shared.filter(|_| movable) else {
        return Ok(value);
    };
    let params = WindowFunctionParams {
        args: args.into_iter().collect(),
        ..params
    };
    Ok(value.with_expr(
        WindowFunction {
            fun: reduce_frame(body, value.ty.clone()).into(),
            params,
        }
        .into(),
    ))
}

impl StatementBinder<'_> {
    pub fn window(&mut self, window: &WindowType, scope: &NameScope) -> Result<Over> {
        let spec = match window {
            WindowType::NamedWindow(name) => self.named_window(name, scope.windows)?,
            WindowType::WindowSpec(spec) => self.inherit(spec, scope.windows)?,
        };
        let partition_by = self.exprs(&spec.partition_by, scope)?;
        let order = self.inner_order(&spec.order_by, scope)?;
        for key in partition_by
            .iter()
            .chain(order.iter().map(|key| &key.value))
        {
            self.check_allowed(&key.expr, "OVER", Allowed::Aggregates)?;
        }
        let exclusion = match spec
            .window_name
            .as_ref()
            .and_then(|name| split_exclusion(&name.value))
        {
            Some(("current row", _)) => Exclusion::CurrentRow,
            Some(("group", _)) => Exclusion::Group,
            Some(("ties", _)) => Exclusion::Ties,
            _ => Exclusion::NoOthers,
        };
        let partition_by = partition_by
            .into_iter()
            .map(equality_key)
            .filter(|key| key.as_literal().is_none())
            .collect();
        self.over(
            partition_by,
            order,
            spec.window_frame.as_ref(),
            exclusion,
            scope,
        )
    }

    /// A definition sees only those before it, so there can be no cycle.
    fn named_window(
        &self,
        name: &ast::Ident,
        known: &[ast::NamedWindowDefinition],
    ) -> Result<WindowSpec> {
        let same = |other: &ast::Ident| {
            self.dialect.syntax().same_name(
                &self.dialect.syntax().spell(other),
                &self.dialect.syntax().spell(name),
            )
        };
        let Some(position) = known.iter().position(|definition| same(&definition.0)) else {
            let names = known.iter().map(|definition| &definition.0.value);
            return Err(Error::not_found(format!("unknown window `{}`", name.value))
                .suggest(&name.value, names)
                .at(name.span));
        };
        match &known[position].1 {
            NamedWindowExpr::NamedWindow(other) => self.named_window(other, &known[..position]),
            NamedWindowExpr::WindowSpec(spec) => self.inherit(spec, &known[..position]),
        }
    }

    fn inherit(
        &self,
        spec: &WindowSpec,
        known: &[ast::NamedWindowDefinition],
    ) -> Result<WindowSpec> {
        let Some(mut name) = spec.window_name.clone() else {
            return Ok(spec.clone());
        };
        match split_exclusion(&name.value) {
            Some((_, "")) => return Ok(spec.clone()),
            Some((_, base)) => name.value = base.to_owned(),
            None => {}
        }
        let base = self.named_window(&name, known)?;
        let overrides = !spec.partition_by.is_empty() && !base.partition_by.is_empty()
            || !spec.order_by.is_empty() && !base.order_by.is_empty()
            || base.window_frame.is_some();
        if overrides {
            return Err(Error::invalid(format!(
                "the clauses of the window `{}` cannot be overridden",
                name.value
            ))
            .at(name.span));
        }
        let partition_by = [base.partition_by, spec.partition_by.clone()].concat();
        let order_by = [base.order_by, spec.order_by.clone()].concat();
        Ok(WindowSpec {
            partition_by,
            order_by,
            ..spec.clone()
        })
    }

    pub fn window_function(&self, name: &str, call: Aggregation) -> Result<TypedExpr> {
        let Some(mut over) = call.over.clone() else {
            return Err(Error::invalid(format!("{name} needs OVER")));
        };
        let reads_frame = name.ends_with("value") || matches!(name, "first" | "last");
        refuse(&[
            (
                call.distinct || call.filter.is_some(),
                &format!("DISTINCT or FILTER in {name}"),
            ),
            (
                !call.order.is_empty() && !reads_frame,
                &format!("ORDER BY among the arguments of {name}"),
            ),
        ])?;
        if !reads_frame {
            // This frame lets rows stream.
            over.frame = WindowFrame::new(Some(true));
            over.irregular = None;
        } else if let Some(value) = self.value_in_frame(name, &call, &mut over)? {
            return Ok(value);
        }
        self.built_in_window(name, &call, &over)
    }

    /// A call of one of DataFusion's window functions, or of `lag` or `lead`.
    fn built_in_window(&self, name: &str, call: &Aggregation, over: &Over) -> Result<TypedExpr> {
        let emit = |function, args| built_in_call(over, function, args, call.ignore_nulls);
        let counted = |function, args| {
            let count = TypedExpr::new(emit(function, args), DataType::UInt64);
            self.cast(count, &DataType::Int64)
        };
        let fraction = |function| TypedExpr::new(emit(function, Vec::new()), DataType::Float64);
        let positive = |value| self.positive_argument(name, value);
        match (name, &call.args[..]) {
            ("row_number", []) => counted(row_number::row_number_udwf(), Vec::new()),
            ("rank", []) => counted(rank::rank_udwf(), Vec::new()),
            ("dense_rank" | "rank_dense", []) => counted(rank::dense_rank_udwf(), Vec::new()),
            ("percent_rank", []) => Ok(fraction(rank::percent_rank_udwf())),
            ("cume_dist", []) => Ok(fraction(cume_dist::cume_dist_udwf())),
            ("ntile", [count]) if count.ty.is_null() => {
                self.cast(TypedExpr::null(), &DataType::Int64)
            }
            ("ntile", [count]) => {
                let tile = counted(ntile::ntile_udwf(), vec![positive(count)?])?;
                self.cast(tile, &self.count_type())
            }
            ("first_value" | "first", [value]) => {
                let args = vec![value.expr.clone()];
                Ok(value.with_expr(emit(nth_value::first_value_udwf(), args)))
            }
            ("last_value" | "last", [value]) => {
                let args = vec![value.expr.clone()];
                Ok(value.with_expr(emit(nth_value::last_value_udwf(), args)))
            }
            ("nth_value", [value, position]) => {
                let args = vec![value.expr.clone(), positive(position)?];
                Ok(value.with_expr(emit(nth_value::nth_value_udwf(), args)))
            }
            ("lag" | "lead", [value, offset, default @ ..])
                if default.len() <= 1 && self.is_variable(offset) =>
            {
                let what = format!("IGNORE NULLS in {name} with an offset that is no constant");
                refuse(&[(call.ignore_nulls, &what)])?;
                self.shift_by_variable(name, over, value, offset, default.first())
            }
            ("lag" | "lead", [value, options @ ..]) if options.len() <= 2 => {
                self.shift_by_constant(name, over, value, options, call.ignore_nulls)
            }
            (_, args) => Err(wrong_arguments(name, args)),
        }
    }

    fn positive_argument(&self, name: &str, value: &TypedExpr) -> Result<Expr> {
        let what = format!("the number given to {name}");
        match self.constant_integer(value.clone(), &what)? {
            Some(count) if count > 0 => Ok(lit(count)),
            _ => Err(Error::invalid(format!("{what} must be positive"))),
        }
    }

    /// `lag` or `lead` by an offset that differs between rows: a frame of one row.
    fn shift_by_variable(
        &self,
        name: &str,
        over: &Over,
        value: &TypedExpr,
        offset: &TypedExpr,
        default: Option<&TypedExpr>,
    ) -> Result<TypedExpr> {
        let offset = self.cast(offset.clone(), &DataType::Int64)?;
        let steps = if name == "lag" {
            self.negate(offset.clone())?
        } else {
            offset.clone()
        };
        let edge = (Edge::Rows, steps.expr);
        let frame = Irregular {
            edges: [edge.clone(), edge],
            exclusion: Exclusion::NoOthers,
        };
        let shifted = |value: Expr| over.reduce(&frame, Reduction::Last, vec![value], None);
        let Some(default) = default else {
            return Ok(value.with_expr(shifted(value.expr.clone())));
        };
        let is_outside = shifted(lit(true)).is_null().and(offset.expr.is_not_null());
        let inside = value.with_expr(shifted(value.expr.clone()));
        self.choose(vec![is_outside], vec![default.clone(), inside], name)
    }

    /// `lag` or `lead`. `options` are the offset and the default, as far as they are given.
    fn shift_by_constant(
        &self,
        name: &str,
        over: &Over,
        value: &TypedExpr,
        options: &[TypedExpr],
        ignore_nulls: bool,
    ) -> Result<TypedExpr> {
        let offset = match options.first() {
            Some(offset) => {
                self.constant_integer(offset.clone(), &format!("the offset of {name}"))?
            }
            None => Some(1),
        };
        let Some(offset) = offset else {
            return self.cast(TypedExpr::null(), &value.ty);
        };
        let offset = offset.clamp(-i64::from(i32::MAX), i32::MAX.into());
        if offset == 0 {
            return Ok(value.clone());
        }
        let function = if (name == "lag") == (offset >= 0) {
            lead_lag::lag_udwf
        } else {
            lead_lag::lead_udwf
        };
        let shifted = |value: Expr| {
            let args = vec![value, lit(offset.abs())];
            built_in_call(over, function(), args, ignore_nulls)
        };
        let Some(default) = options.get(1) else {
            return Ok(value.with_expr(shifted(value.expr.clone())));
        };
        let ty = if self.rules().coercion.lag_default_widens || value.ty.is_null() {
            self.common_type(&[value, default], CoercionContext::Choice, name)?
        } else {
            value.ty.clone()
        };
        let value = self.cast(value.clone(), &ty)?;
        let default = self.cast(default.clone(), &ty)?;
        let marker = if ignore_nulls {
            value.expr.clone()
        } else {
            lit(true)
        };
        let is_outside = shifted(marker).is_null();
        let inside = shifted(value.expr.clone());
        Ok(value.with_expr(case([(is_outside, default.expr)], Some(inside))))
    }

    /// `first_value`, `last_value` or `nth_value`, where DataFusion's cannot do it.
    fn value_in_frame(
        &self,
        name: &str,
        call: &Aggregation,
        over: &mut Over,
    ) -> Result<Option<TypedExpr>> {
        let (value, position) = match (name, &call.args[..]) {
            ("nth_value", [value, position]) => {
                (value, self.cast(position.clone(), &DataType::Int64)?)
            }
            ("first_value" | "first", [value]) => (value, TypedExpr::literal(1_i64)),
            ("last_value" | "last", [value]) => (value, TypedExpr::literal(-1_i64)),
            _ => return Err(wrong_arguments(name, &call.args)),
        };
        let counts = call.ignore_nulls.then(|| value.expr.clone().is_not_null());
        if !call.order.is_empty() {
            let sorted = Aggregation {
                filter: counts,
                ..call.clone()
            }
            .collect(value);
            return reduced_in_frame(self.element_at(sorted, position)?).map(Some);
        }
        let is_plain =
            name != "nth_value" || position.as_integer().is_some_and(|position| position > 0);
        let frame = match over.irregular.take() {
            Some(frame) => frame,
            None if is_plain => return Ok(None),
            None => self.as_irregular(over)?,
        };
        let reduction = if name.starts_with("last") {
            Reduction::Last
        } else {
            Reduction::Nth
        };
        Ok(Some(value.with_expr(over.reduce(
            &frame,
            reduction,
            vec![value.expr.clone(), position.expr],
            counts,
        ))))
    }

    /// Computes the window functions in `exprs`, one node for each way of sorting, and makes
    /// `exprs` read them.
    pub fn windows(&mut self, input: LogicalPlan, exprs: Vec<&mut Expr>) -> Result<LogicalPlan> {
        let mut calls: IndexMap<Expr, String> = IndexMap::new();
        for expr in exprs.into_iter().filter(|expr| has_window(expr)) {
            replace(expr, |part| {
                let is_call = matches!(part, Expr::WindowFunction(_));
                Ok(is_call.then(|| {
                    column(
                        calls
                            .entry(part.clone())
                            .or_insert_with(|| self.fresh_name("window")),
                    )
                }))
            })?;
        }
        let (mut calls, names): (Vec<Expr>, Vec<String>) = calls.into_iter().unzip();
        let input = self.inherit_order(input, &mut calls)?;
        let mut plan = self.lift_subqueries(input, &mut calls, false)?;
        let mut nodes: IndexMap<_, Vec<Expr>> = IndexMap::new();
        for (call, name) in calls.into_iter().zip(names) {
            if let Expr::WindowFunction(function) = &call {
                let sorting = (
                    function.params.partition_by.clone(),
                    function.params.order_by.clone(),
                );
                nodes.entry(sorting).or_default().push(call.alias(name));
            }
        }
        // The longer order first: a later node can then often reuse it.
        nodes.sort_by_cached_key(|(partition, order), _| {
            std::cmp::Reverse(partition.len() + order.len())
        });
        for calls in nodes.into_values() {
            plan = LogicalPlan::Window(Window::try_new(calls, Arc::new(plan))?);
        }
        Ok(plan)
    }
}

fn built_in_call(
    over: &Over,
    function: Arc<WindowUDF>,
    args: Vec<Expr>,
    ignore_nulls: bool,
) -> Expr {
    let function = WindowFunctionDefinition::WindowUDF(function);
    let nulls = ignore_nulls.then_some(NullTreatment::IgnoreNulls);
    over.call(function, args, |params| params.null_treatment = nulls)
}
