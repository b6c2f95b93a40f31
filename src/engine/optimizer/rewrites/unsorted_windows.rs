//! A window with PARTITION BY and no ORDER BY sees each partition's rows in the order of the input,
//! as in `row_number() OVER (PARTITION BY id) = 1`. DataFusion's sort is not stable, so the rows
//! are numbered first.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::Transformed;
use datafusion::functions_window::row_number::row_number_udwf;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::{Expr, LogicalPlan, Projection, Window, ident};

use crate::binder::is_unsorted_window;

const POSITION: &str = "position in the input";

pub fn sort_by_input(plan: LogicalPlan) -> Result<LogicalPlan> {
    let plan = plan.transform_up_with_subqueries(|node| match node {
        LogicalPlan::Window(window) if is_unsorted_window(&window) => {
            sorted(window).map(Transformed::yes)
        }
        other => Ok(Transformed::no(other)),
    });
    Ok(plan?.data)
}

fn sorted(window: Window) -> Result<LogicalPlan> {
    let columns = window.schema.columns();
    let width = window.input.schema().fields().len();
    let number = Expr::from(WindowFunction::new(row_number_udwf(), Vec::new())).alias(POSITION);
    let numbered = LogicalPlan::Window(Window::try_new(vec![number], window.input)?);
    let calls = window
        .window_expr
        .into_iter()
        .zip(&columns[width..])
        .map(|(call, column)| {
            let mut call = call.unalias();
            if let Expr::WindowFunction(call) = &mut call {
                call.params.order_by.push(ident(POSITION).sort(true, false));
            }
            call.alias(&column.name)
        });
    let sorted = LogicalPlan::Window(Window::try_new(calls.collect(), Arc::new(numbered))?);
    Projection::try_new(
        columns.into_iter().map(Expr::Column).collect(),
        Arc::new(sorted),
    )
    .map(LogicalPlan::Projection)
}
