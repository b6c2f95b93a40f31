//! Window functions, their frames, and the Window nodes that compute them.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::functions_window::{cume_dist, lead_lag, nth_value, ntile, rank, row_number};
use datafusion::logical_expr::expr::{NullTreatment, WindowFunction, WindowFunctionParams};
use datafusion::logical_expr::{
    Expr, LogicalPlan, Operator, SortExpr, Window, WindowFrame, WindowFrameBound, WindowFrameUnits,
    WindowFunctionDefinition, lit,
};
use indexmap::{IndexMap, IndexSet};
use sqlparser::ast::{self, NamedWindowExpr, WindowSpec, WindowType};

use super::aggregates::Aggregation;
use super::calls::wrong_arguments;
use super::coerce::Meeting;
use super::nodes::{case, has_window, replace};
use super::order::SortKey;
use super::scope::{Env, Typed, column};
use super::{Planner, refuse, unsupported};
use crate::engine::functions::frame_lists::reduce_frame;
use crate::engine::functions::types::{INTERVAL, TEXT, TIMESTAMP, type_name};
use crate::error::{Error, Result};

pub const WINDOW_FUNCTIONS: &str =
    "row_number rank dense_rank rank_dense percent_rank cume_dist ntile lag lead first_value last_value nth_value";

pub fn is_window_function(name: &str) -> bool {
    WINDOW_FUNCTIONS.split(' ').any(|known| known == name)
}

/// A bound OVER clause.
#[derive(Clone)]
pub struct Over {
    partition_by: Vec<Expr>,
    order_by: Vec<SortExpr>,
    pub frame: WindowFrame,
}

impl Over {
    pub fn call(
        &self,
        function: WindowFunctionDefinition,
        args: Vec<Expr>,
        adjust: impl FnOnce(&mut WindowFunctionParams),
    ) -> Expr {
        let mut call = WindowFunction::new(function, args);
        call.params.partition_by = self.partition_by.clone();
        call.params.order_by = self.order_by.clone();
        call.params.window_frame = self.frame.clone();
        adjust(&mut call.params);
        call.into()
    }
}

/// Moves the work on lists that `value` collects over a window into the window function. Otherwise each row would
/// get a copy of its whole frame.
pub fn reduced_in_frame(value: Typed) -> Result<Typed> {
    let (mut body, mut args, mut shared) = (value.expr.clone(), IndexSet::new(), None);
    let mut movable = true;
    replace(&mut body, |part| match part {
        Expr::WindowFunction(call) if call.fun.name() == "array_agg" && !call.params.distinct => {
            let params = WindowFunctionParams { args: Vec::new(), ..call.params.clone() };
            movable &= *shared.get_or_insert_with(|| params.clone()) == params;
            Ok(Some(column(&format!("${}", args.insert_full(call.params.args[0].clone()).0))))
        }
        _ => {
            movable &= !matches!(part, Expr::WindowFunction(_) | Expr::Column(_) | Expr::OuterReferenceColumn(..));
            Ok(None)
        }
    })?;
    let Some(params) = shared.filter(|_| movable) else { return Ok(value) };
    let params = WindowFunctionParams { args: args.into_iter().collect(), ..params };
    Ok(value.like(WindowFunction { fun: reduce_frame(body, value.ty.clone()).into(), params }.into()))
}

impl Planner<'_> {
    pub(super) fn window(&mut self, window: &WindowType, env: &Env) -> Result<Over> {
        let spec = match window {
            WindowType::NamedWindow(name) => self.named_window(name, env.windows)?,
            WindowType::WindowSpec(spec) => self.inherit(spec, env.windows)?,
        };
        let partition_by = self.exprs(&spec.partition_by, env)?;
        let mut order = self.inner_order(&spec.order_by, env)?;
        for key in partition_by.iter().chain(order.iter().map(|key| &key.value)) {
            self.check_allowed(&key.expr, "OVER", true, false)?;
        }
        let frame = self.frame(spec.window_frame.as_ref(), &mut order, env)?;
        let partition_by =
            partition_by.into_iter().map(|key| key.expr).filter(|key| key.as_literal().is_none()).collect();
        Ok(Over { partition_by, order_by: order.into_iter().map(SortKey::sort).collect(), frame })
    }

    /// A definition sees only those before it, so there can be no cycle.
    fn named_window(&self, name: &ast::Ident, known: &[ast::NamedWindowDefinition]) -> Result<WindowSpec> {
        let same = |other: &ast::Ident| self.dialect.same_name(&self.dialect.spell(other), &self.dialect.spell(name));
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

    fn inherit(&self, spec: &WindowSpec, known: &[ast::NamedWindowDefinition]) -> Result<WindowSpec> {
        let Some(name) = &spec.window_name else { return Ok(spec.clone()) };
        let base = self.named_window(name, known)?;
        let overrides = !spec.partition_by.is_empty() && !base.partition_by.is_empty()
            || !spec.order_by.is_empty() && !base.order_by.is_empty()
            || base.window_frame.is_some();
        if overrides {
            return Err(Error::invalid(format!("the clauses of the window `{}` cannot be overridden", name.value))
                .at(name.span));
        }
        let (partition_by, order_by) =
            ([base.partition_by, spec.partition_by.clone()].concat(), [base.order_by, spec.order_by.clone()].concat());
        Ok(WindowSpec { window_name: None, partition_by, order_by, window_frame: spec.window_frame.clone() })
    }

    fn frame(&mut self, frame: Option<&ast::WindowFrame>, order: &mut [SortKey], env: &Env) -> Result<WindowFrame> {
        use ast::WindowFrameBound::{CurrentRow, Following, Preceding};
        let (units, start, end) = match frame {
            Some(frame) => (frame.units.into(), &frame.start_bound, frame.end_bound.as_ref().unwrap_or(&CurrentRow)),
            None => (WindowFrameUnits::Range, &Preceding(None), &CurrentRow),
        };
        let rank = |bound: &ast::WindowFrameBound| {
            [matches!(bound, CurrentRow), matches!(bound, Following(_))].iter().position(|is| *is)
        };
        if *start == Following(None) || *end == Preceding(None) || rank(start) > rank(end) {
            return Err(Error::invalid("the window frame starts after its end"));
        }
        let measured = [start, end].iter().any(|bound| matches!(bound, Preceding(Some(_)) | Following(Some(_))));
        let mut distance = DataType::UInt64;
        match (units, &mut *order) {
            (WindowFrameUnits::Rows, _) | (WindowFrameUnits::Groups, [_, ..]) => {}
            (_, []) if !measured => return Ok(WindowFrame::new(None)),
            (WindowFrameUnits::Range, [key]) if measured => {
                distance = match &key.value.ty {
                    DataType::Date32 | DataType::Timestamp(..) => INTERVAL,
                    ty if ty.is_integer() => DataType::Int64,
                    ty if ty.is_numeric() => ty.clone(),
                    ty => return Err(unsupported(format!("a RANGE with an offset over {}", type_name(ty)))),
                };
                let ty = match &key.value.ty {
                    DataType::Date32 => TIMESTAMP,
                    ty @ DataType::Timestamp(..) => ty.clone(),
                    _ => distance.clone(),
                };
                key.value = self.cast(key.value.clone(), &ty)?;
            }
            // Without offsets GROUPS means the same, and DataFusion can do it for keys of any type.
            (WindowFrameUnits::Range, [first, ..]) if !measured => {
                if !(first.value.ty.is_numeric()
                    || matches!(first.value.ty, TEXT | DataType::Date32 | DataType::Timestamp(..)))
                {
                    return Ok(WindowFrame::new_bounds(
                        WindowFrameUnits::Groups,
                        self.bound(start, &distance, env)?,
                        self.bound(end, &distance, env)?,
                    ));
                }
            }
            _ => return Err(Error::invalid(format!("a {units} frame with an offset needs one ORDER BY key"))),
        }
        Ok(WindowFrame::new_bounds(units, self.bound(start, &distance, env)?, self.bound(end, &distance, env)?))
    }

    fn bound(&mut self, bound: &ast::WindowFrameBound, distance: &DataType, env: &Env) -> Result<WindowFrameBound> {
        let mut offset = |offset: &Option<Box<ast::Expr>>| {
            let Some(offset) = offset else { return Ok(ScalarValue::try_from(distance)?) };
            let mut value = self.expr(offset, env)?;
            if *distance == INTERVAL && value.ty.is_integer() {
                value = self.call("to_days", vec![value])?;
            }
            let exact = self.compare(self.cast(value.clone(), distance)?, Operator::Eq, value.clone())?;
            let value = self.constant(&self.cast(value, distance)?, "a frame's offset")?;
            let exact = self.constant(&Typed::boolean(exact), "a frame's offset")? == ScalarValue::from(true);
            if !exact || value < ScalarValue::new_zero(distance)? {
                return Err(Error::invalid(format!(
                    "a frame's offset must be {} and not negative",
                    type_name(distance)
                )));
            }
            Ok(value)
        };
        Ok(match bound {
            ast::WindowFrameBound::CurrentRow => WindowFrameBound::CurrentRow,
            ast::WindowFrameBound::Preceding(by) => WindowFrameBound::Preceding(offset(by)?),
            ast::WindowFrameBound::Following(by) => WindowFrameBound::Following(offset(by)?),
        })
    }

    pub(super) fn window_function(&self, name: &str, call: Aggregation) -> Result<Typed> {
        let Some(mut over) = call.over else { return Err(Error::invalid(format!("{name} needs OVER"))) };
        refuse(&[(
            call.distinct || call.filter.is_some() || !call.order.is_empty(),
            &format!("DISTINCT, FILTER or ORDER BY inside {name}"),
        )])?;
        if !name.ends_with("value") && !matches!(name, "first" | "last") {
            // These ignore the frame, and this one lets rows stream.
            over.frame = WindowFrame::new(Some(true));
        }
        let nulls = call.ignore_nulls.then_some(NullTreatment::IgnoreNulls);
        let emit = |function: Arc<_>, args| {
            over.call(WindowFunctionDefinition::WindowUDF(function), args, |params| params.null_treatment = nulls)
        };
        let counted = |function, args| self.cast(Typed::new(emit(function, args), DataType::UInt64), &DataType::Int64);
        let positive = |value: &Typed| {
            let count = self.constant_integer(value.clone(), &format!("the number given to {name}"))?;
            count
                .filter(|count| *count > 0)
                .map(lit)
                .ok_or_else(|| Error::invalid(format!("the number given to {name} must be positive")))
        };
        match (name, &call.args[..]) {
            ("row_number", []) => counted(row_number::row_number_udwf(), Vec::new()),
            ("rank", []) => counted(rank::rank_udwf(), Vec::new()),
            ("dense_rank" | "rank_dense", []) => counted(rank::dense_rank_udwf(), Vec::new()),
            ("percent_rank", []) => Ok(Typed::new(emit(rank::percent_rank_udwf(), Vec::new()), DataType::Float64)),
            ("cume_dist", []) => Ok(Typed::new(emit(cume_dist::cume_dist_udwf(), Vec::new()), DataType::Float64)),
            ("ntile", [count]) => {
                let tile = counted(ntile::ntile_udwf(), vec![positive(count)?])?;
                self.cast(tile, if self.is_postgres() { &DataType::Int32 } else { &DataType::Int64 })
            }
            ("first_value" | "first", [value]) => {
                Ok(value.like(emit(nth_value::first_value_udwf(), vec![value.expr.clone()])))
            }
            ("last_value" | "last", [value]) => {
                Ok(value.like(emit(nth_value::last_value_udwf(), vec![value.expr.clone()])))
            }
            ("nth_value", [value, position]) => {
                Ok(value.like(emit(nth_value::nth_value_udwf(), vec![value.expr.clone(), positive(position)?])))
            }
            ("lag" | "lead", [value, options @ ..]) if options.len() <= 2 => {
                let offset = options.first().map_or(Ok(Some(1)), |offset| {
                    self.constant_integer(offset.clone(), &format!("the offset of {name}"))
                })?;
                let Some(offset) = offset.map(|offset| offset.clamp(-i64::from(i32::MAX), i32::MAX.into())) else {
                    return self.cast(Typed::null(), &value.ty);
                };
                let function = if (name == "lag") == (offset >= 0) { lead_lag::lag_udwf } else { lead_lag::lead_udwf };
                let shifted = |value: Expr| emit(function(), vec![value, lit(offset.abs())]);
                let Some(default) = options.get(1) else { return Ok(value.like(shifted(value.expr.clone()))) };
                let ty = match self.is_postgres() || value.ty.is_null() {
                    true => self.common_type(&[value, default], Meeting::Choice, name)?,
                    false => value.ty.clone(),
                };
                let (value, default) = (self.cast(value.clone(), &ty)?, self.cast(default.clone(), &ty)?);
                let marker = if call.ignore_nulls { value.expr.clone() } else { lit(true) };
                Ok(value.like(case([(shifted(marker).is_null(), default.expr)], Some(shifted(value.expr.clone())))))
            }
            (_, args) => Err(wrong_arguments(name, args)),
        }
    }

    /// Computes the window functions in `exprs`, one node for each way of sorting, and makes `exprs` read them.
    pub(super) fn windows(&mut self, input: LogicalPlan, exprs: Vec<&mut Expr>) -> Result<LogicalPlan> {
        let mut calls: IndexMap<Expr, String> = IndexMap::new();
        for expr in exprs.into_iter().filter(|expr| has_window(expr)) {
            replace(expr, |part| {
                let is_call = matches!(part, Expr::WindowFunction(_));
                Ok(is_call.then(|| column(calls.entry(part.clone()).or_insert_with(|| self.fresh_name("window")))))
            })?;
        }
        let (mut calls, names): (Vec<Expr>, Vec<String>) = calls.into_iter().unzip();
        let input = self.inherit_order(input, &mut calls)?;
        let mut plan = self.lift_subqueries(input, &mut calls, false)?;
        let mut nodes: IndexMap<_, Vec<Expr>> = IndexMap::new();
        for (call, name) in calls.into_iter().zip(names) {
            if let Expr::WindowFunction(function) = &call {
                let sorting = (function.params.partition_by.clone(), function.params.order_by.clone());
                nodes.entry(sorting).or_default().push(call.alias(name));
            }
        }
        // The longer order first: a later node can then often reuse it.
        nodes.sort_by_cached_key(|(partition, order), _| std::cmp::Reverse(partition.len() + order.len()));
        for calls in nodes.into_values() {
            plan = LogicalPlan::Window(Window::try_new(calls, Arc::new(plan))?);
        }
        Ok(plan)
    }
}
