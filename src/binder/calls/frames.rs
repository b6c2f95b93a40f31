//! The frame of a window, as DataFusion takes it or else for our own evaluator.

use arrow::compute::SortOptions;
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::expr::{WindowFunction, WindowFunctionParams};
use datafusion::logical_expr::{
    Expr, Operator, SortExpr, WindowFrame, WindowFrameBound, WindowFrameUnits,
    WindowFunctionDefinition, lit,
};
use sqlparser::ast;

use crate::binder::expr::Allowed;
use crate::binder::query::order::{SortKey, sorts};
use crate::binder::scope::{NameScope, TypedExpr};
use crate::binder::{StatementBinder, unsupported};
use crate::error::{Error, Result};
use crate::functions::aggregates::frames::{Edge, Exclusion, FrameSpec, Reduction};
use crate::functions::numbers::arithmetic::Arithmetic;
use crate::functions::types::{INTERVAL, TEXT, TIMESTAMP, type_name};

/// A bound OVER clause.
#[derive(Clone)]
pub struct Over {
    partition_by: Vec<Expr>,
    order_by: Vec<SortExpr>,
    first_key: Option<SortKey>,
    pub frame: WindowFrame,
    /// It takes the place of `frame` if there is an EXCLUDE, or an offset that is no fixed length.
    pub irregular: Option<Irregular>,
}

#[derive(Clone)]
pub struct Irregular {
    pub edges: [(Edge, Expr); 2],
    pub exclusion: Exclusion,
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

    /// Reduces the `values` of those rows in the frame for which `counts` holds.
    pub fn reduce(
        &self,
        frame: &Irregular,
        reduction: Reduction,
        values: Vec<Expr>,
        counts: Option<Expr>,
    ) -> Expr {
        let [(start, start_value), (end, end_value)] = frame.edges.clone();
        let order = self
            .order_by
            .iter()
            .map(|key| SortOptions::new(!key.asc, key.nulls_first))
            .collect();
        let function = FrameSpec {
            edges: [start, end],
            exclusion: frame.exclusion,
            order,
        }
        .function(reduction);
        let keys = self.order_by.iter().map(|key| key.expr.clone());
        let args = [start_value, end_value, counts.unwrap_or(lit(true))]
            .into_iter()
            .chain(keys)
            .chain(values);
        let whole_partition = WindowFrame::new(None);
        self.call(function.into(), args.collect(), |params| {
            params.window_frame = whole_partition
        })
    }
}

/// One end of a frame as it is written.
enum Bound {
    Unbounded,
    CurrentRow,
    Preceding(TypedExpr),
    Following(TypedExpr),
}

impl StatementBinder<'_> {
    pub fn over(
        &mut self,
        partition_by: Vec<Expr>,
        mut order: Vec<SortKey>,
        frame: Option<&ast::WindowFrame>,
        exclusion: Exclusion,
        scope: &NameScope,
    ) -> Result<Over> {
        use ast::WindowFrameBound::{CurrentRow, Following, Preceding};
        let (units, start, end) = match frame {
            Some(frame) => (
                frame.units.into(),
                &frame.start_bound,
                frame.end_bound.as_ref().unwrap_or(&CurrentRow),
            ),
            None => (WindowFrameUnits::Range, &Preceding(None), &CurrentRow),
        };
        check_bound_order(start, end)?;
        let has_offset = [start, end]
            .iter()
            .any(|bound| matches!(bound, Preceding(Some(_)) | Following(Some(_))));
        let is_whole_partition = units != WindowFrameUnits::Rows && order.is_empty() && !has_offset;
        if is_whole_partition && exclusion == Exclusion::NoOthers {
            return Ok(Over {
                partition_by,
                order_by: Vec::new(),
                first_key: None,
                frame: WindowFrame::new(None),
                irregular: None,
            });
        }
        let has_times = order
            .first()
            .is_some_and(|key| matches!(key.value.ty, DataType::Timestamp(..)));
        let (units, distance) = self.frame_units(units, &mut order, has_offset)?;
        let bounds = [
            self.bound(start, &distance, scope)?,
            self.bound(end, &distance, scope)?,
        ];
        let varies = |bound: &Bound| match bound {
            Bound::Preceding(by) | Bound::Following(by) => {
                self.is_variable(by) || has_times && self.has_months(by)
            }
            _ => false,
        };
        let (frame, irregular) = if exclusion == Exclusion::NoOthers && !bounds.iter().any(varies) {
            (self.constant_frame(units, bounds, &distance)?, None)
        } else {
            let [start, end] =
                bounds.map(|bound| self.edge(bound, units, order.first(), &distance));
            let edges = [start?, end?];
            (WindowFrame::new(None), Some(Irregular { edges, exclusion }))
        };
        Ok(Over {
            partition_by,
            first_key: order.first().cloned(),
            order_by: sorts(order),
            frame,
            irregular,
        })
    }

    /// The units to compute the frame in, and the type of its offsets. For a RANGE with an offset,
    /// this casts the key to a type that the offset can be added to.
    fn frame_units(
        &self,
        units: WindowFrameUnits,
        order: &mut [SortKey],
        has_offset: bool,
    ) -> Result<(WindowFrameUnits, DataType)> {
        use WindowFrameUnits::{Groups, Range, Rows};
        match (units, order) {
            (Rows, _) | (Groups, [_, ..]) => Ok((units, DataType::UInt64)),
            (_, []) if !has_offset => Ok((units, DataType::UInt64)),
            (Range, [key]) if has_offset => {
                let distance = range_offset_type(&key.value.ty)?;
                let ty = match &key.value.ty {
                    DataType::Date32 => TIMESTAMP,
                    ty @ DataType::Timestamp(..) => ty.clone(),
                    _ => distance.clone(),
                };
                key.value = self.cast(key.value.clone(), &ty)?;
                Ok((Range, distance))
            }
            // Without offsets GROUPS means the same, and DataFusion can do it for keys of any type.
            (Range, [first, ..]) if !has_offset => {
                let ty = &first.value.ty;
                let takes_range = ty.is_numeric()
                    || matches!(ty, &TEXT | DataType::Date32 | DataType::Timestamp(..));
                Ok((if takes_range { Range } else { Groups }, DataType::UInt64))
            }
            _ => Err(Error::invalid(format!(
                "a {units} frame with an offset needs one ORDER BY key"
            ))),
        }
    }

    fn constant_frame(
        &self,
        units: WindowFrameUnits,
        [start, end]: [Bound; 2],
        distance: &DataType,
    ) -> Result<WindowFrame> {
        use WindowFrameBound::{Following, Preceding};
        let unbounded = ScalarValue::try_from(distance)?;
        let start = self.constant_bound(start, Preceding(unbounded.clone()), distance)?;
        let end = self.constant_bound(end, Following(unbounded), distance)?;
        Ok(WindowFrame::new_bounds(units, start, end))
    }

    /// A month before 29 March at 8:00 is earlier than a month before 28 March at 20:00, and
    /// DataFusion's frames cannot move back.
    fn has_months(&self, offset: &TypedExpr) -> bool {
        let interval = self
            .cast(offset.clone(), &INTERVAL)
            .and_then(|offset| self.constant(&offset, "an offset"));
        match interval {
            Ok(ScalarValue::IntervalMonthDayNano(Some(interval))) => interval.months != 0,
            _ => false,
        }
    }

    fn bound(
        &mut self,
        bound: &ast::WindowFrameBound,
        distance: &DataType,
        scope: &NameScope,
    ) -> Result<Bound> {
        use ast::WindowFrameBound::{CurrentRow, Following, Preceding};
        let offset = match bound {
            CurrentRow => return Ok(Bound::CurrentRow),
            Preceding(None) | Following(None) => return Ok(Bound::Unbounded),
            Preceding(Some(offset)) | Following(Some(offset)) => offset,
        };
        let mut value = self.expr(offset, scope)?;
        self.check_allowed(&value.expr, "a frame's offset", Allowed::Aggregates)?;
        if *distance == INTERVAL && value.ty.is_integer() {
            value = self.call("to_days", vec![value])?;
        }
        Ok(if matches!(bound, Preceding(_)) {
            Bound::Preceding(value)
        } else {
            Bound::Following(value)
        })
    }

    fn constant_bound(
        &self,
        bound: Bound,
        unbounded: WindowFrameBound,
        distance: &DataType,
    ) -> Result<WindowFrameBound> {
        let offset = |value: TypedExpr| {
            let exact = self.compare(
                self.cast(value.clone(), distance)?,
                Operator::Eq,
                value.clone(),
            )?;
            let value = self.constant(&self.cast(value, distance)?, "a frame's offset")?;
            let exact = self.constant(&TypedExpr::boolean(exact), "a frame's offset")?
                == ScalarValue::from(true);
            if !exact || value < ScalarValue::new_zero(distance)? {
                return Err(Error::invalid(format!(
                    "a frame's offset must be {} and not negative",
                    type_name(distance)
                )));
            }
            Ok(value)
        };
        Ok(match bound {
            Bound::Unbounded => unbounded,
            Bound::CurrentRow => WindowFrameBound::CurrentRow,
            Bound::Preceding(by) => WindowFrameBound::Preceding(offset(by)?),
            Bound::Following(by) => WindowFrameBound::Following(offset(by)?),
        })
    }

    /// The same frame, for our own evaluator.
    pub fn as_irregular(&self, over: &Over) -> Result<Irregular> {
        let literal = |value: &ScalarValue| TypedExpr::literal(value.clone());
        let edge = |bound: &WindowFrameBound| {
            let (bound, distance) = match bound {
                WindowFrameBound::CurrentRow => (Bound::CurrentRow, DataType::Null),
                _ if bound.is_unbounded() => (Bound::Unbounded, DataType::Null),
                WindowFrameBound::Preceding(by) => (Bound::Preceding(literal(by)), by.data_type()),
                WindowFrameBound::Following(by) => (Bound::Following(literal(by)), by.data_type()),
            };
            self.edge(bound, over.frame.units, over.first_key.as_ref(), &distance)
        };
        Ok(Irregular {
            edges: [edge(&over.frame.start_bound)?, edge(&over.frame.end_bound)?],
            exclusion: Exclusion::NoOthers,
        })
    }

    fn edge(
        &self,
        bound: Bound,
        units: WindowFrameUnits,
        key: Option<&SortKey>,
        distance: &DataType,
    ) -> Result<(Edge, Expr)> {
        let steps = if units == WindowFrameUnits::Rows {
            Edge::Rows
        } else {
            Edge::Groups
        };
        let (offset, is_ahead) = match bound {
            Bound::Unbounded => return Ok((Edge::Unbounded, lit(0_i64))),
            Bound::CurrentRow => return Ok((steps, lit(0_i64))),
            Bound::Preceding(by) => (by, false),
            Bound::Following(by) => (by, true),
        };
        let distance = if *distance == DataType::UInt64 {
            &DataType::Int64
        } else {
            distance
        };
        let offset = self.cast(offset, distance)?;
        let is_valid = self.compare(
            offset.clone(),
            Operator::GtEq,
            TypedExpr::literal(ScalarValue::new_zero(distance)?),
        )?;
        let fault = self.raise(TypedExpr::text(
            "a frame's offset cannot be NULL or negative",
        ))?;
        let offset = self.choose(vec![is_valid], vec![offset, fault], "a frame's offset")?;
        match key.filter(|_| units == WindowFrameUnits::Range) {
            Some(key) => {
                let op = if is_ahead == key.ascending {
                    Arithmetic::Add
                } else {
                    Arithmetic::Subtract
                };
                Ok((
                    Edge::Value,
                    self.cast(
                        self.arithmetic(op, key.value.clone(), offset)?,
                        &key.value.ty,
                    )?
                    .expr,
                ))
            }
            None => Ok((
                steps,
                if is_ahead {
                    offset
                } else {
                    self.negate(offset)?
                }
                .expr,
            )),
        }
    }
}

fn check_bound_order(start: &ast::WindowFrameBound, end: &ast::WindowFrameBound) -> Result<()> {
    use ast::WindowFrameBound::{CurrentRow, Following, Preceding};
    let rank = |bound: &ast::WindowFrameBound| match bound {
        Preceding(_) => 0,
        CurrentRow => 1,
        Following(_) => 2,
    };
    if *start == Following(None) || *end == Preceding(None) || rank(start) > rank(end) {
        return Err(Error::invalid("the window frame starts after its end"));
    }
    Ok(())
}

fn range_offset_type(key: &DataType) -> Result<DataType> {
    match key {
        DataType::Date32 | DataType::Timestamp(..) => Ok(INTERVAL),
        ty if ty.is_integer() => Ok(DataType::Int64),
        ty if ty.is_numeric() => Ok(ty.clone()),
        ty => Err(unsupported(format!(
            "a RANGE with an offset over {}",
            type_name(ty)
        ))),
    }
}
