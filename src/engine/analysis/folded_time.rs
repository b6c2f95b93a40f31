//! Keeps the time visible to lineage in expressions that the binder would fold into a constant.
//!
//! `isodow(current_date) // 6` is 0 at most times. So for tracing, such an expression is wrapped in
//! one that has the same value, is never folded, and holds its text and which of two renderings it
//! is from.

use std::ops::ControlFlow;

use sqlparser::ast::helpers::attached_token::AttachedToken;
use sqlparser::ast::{
    CaseWhen, Expr, Query, TableFactor, Value, Visit, VisitMut, VisitorMut, visit_expressions,
};

use crate::binder::reads_files;
use crate::functions::registry::is_aggregate;

const CLOCKS: &str = "now today age current_date current_time current_timestamp current_localtime \
    localtime current_localtimestamp localtimestamp get_current_time get_current_timestamp \
    transaction_timestamp statement_timestamp clock_timestamp";

/// Wraps the constants that depend on the time. `queries` are one query at two times. Returns
/// whether it wrapped any.
pub fn mark(queries: &mut [Query; 2]) -> bool {
    let texts = queries.each_mut().map(|query| {
        let mut texts = Vec::new();
        each_computed_constant(query, |expr| {
            texts.push((expr.to_string(), reads_clock(expr)))
        });
        texts
    });
    let is_timed = |position: usize| {
        let [first, second] = texts.each_ref().map(|texts| texts.get(position));
        first != second || first.is_some_and(|(_, reads_clock)| *reads_clock)
    };
    let mut has_marked = false;
    for (which, query) in queries.iter_mut().enumerate() {
        let mut position = 0;
        each_computed_constant(query, |expr| {
            if is_timed(position) {
                *expr = marked(expr, format!("{which} {expr}"));
                has_marked = true;
            }
            position += 1;
        });
    }
    has_marked
}

fn marked(expr: &Expr, mark: String) -> Expr {
    let condition = Expr::IsNull(Box::new(Expr::value(Value::SingleQuotedString(mark))));
    Expr::Case {
        case_token: AttachedToken::empty(),
        end_token: AttachedToken::empty(),
        operand: None,
        conditions: vec![CaseWhen {
            condition,
            result: expr.clone(),
        }],
        else_result: Some(Box::new(expr.clone())),
    }
}

fn is_clock(expr: &Expr) -> bool {
    let name = match expr {
        Expr::Identifier(name)
            if name.quote_style.is_none() && name.value.len() > "today".len() =>
        {
            name.value.clone()
        }
        Expr::Function(call) => call
            .name
            .0
            .last()
            .map(ToString::to_string)
            .unwrap_or_default(),
        _ => return false,
    };
    CLOCKS
        .split_ascii_whitespace()
        .any(|clock| clock.eq_ignore_ascii_case(&name))
}

fn contains(sql: &impl Visit, wanted: impl Fn(&Expr) -> bool) -> bool {
    visit_expressions(sql, |part| {
        if wanted(part) {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    })
    .is_break()
}

pub fn reads_clock(sql: &impl Visit) -> bool {
    contains(sql, is_clock)
}

fn reads_rows(expr: &Expr) -> bool {
    match expr {
        Expr::Identifier(_) => !is_clock(expr),
        Expr::Function(call) => {
            let name = call.name.to_string().to_lowercase();
            call.over.is_some()
                || is_aggregate(&name)
                || ["unnest", "columns"].contains(&name.as_str())
        }
        Expr::CompoundIdentifier(_)
        | Expr::Subquery(_)
        | Expr::Exists { .. }
        | Expr::InSubquery { .. } => true,
        // The binder takes rows apart.
        Expr::Tuple(_) => true,
        _ => false,
    }
}

/// Whether it is a literal or the clock, cast or not. Those need no mark, as they differ between
/// any two times.
fn is_plain(expr: &Expr) -> bool {
    match expr {
        Expr::Nested(inner) | Expr::Cast { expr: inner, .. } => is_plain(inner),
        Expr::Value(_) | Expr::TypedString(_) => true,
        other => is_clock(other),
    }
}

/// Visits the largest expressions that read no rows, except in the arguments of sources.
fn each_computed_constant(query: &mut Query, each: impl FnMut(&mut Expr)) {
    let _ = query.visit(&mut Constants {
        each,
        depth: 0,
        is_in_source: false,
        is_in_call: false,
    });
}

struct Constants<F> {
    each: F,
    /// How deep the visitor is within a constant expression, or 0.
    depth: usize,
    is_in_source: bool,
    /// In a table function even plain arguments are marked. They are folded together, and a series
    /// up to either made-up date may be the same empty one.
    is_in_call: bool,
}

impl<F: FnMut(&mut Expr)> VisitorMut for Constants<F> {
    type Break = ();

    fn pre_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<()> {
        self.is_in_source = matches!(
            table,
            TableFactor::Table { name, .. } if reads_files(&name.to_string().to_lowercase())
        );
        self.is_in_call = matches!(
            table,
            TableFactor::Table { args: Some(_), .. } | TableFactor::Function { .. }
        );
        ControlFlow::Continue(())
    }

    fn post_visit_table_factor(&mut self, _: &mut TableFactor) -> ControlFlow<()> {
        self.is_in_source = false;
        self.is_in_call = false;
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        if self.depth > 0 || !contains(expr, reads_rows) {
            self.depth += 1;
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        if self.depth == 1 && !self.is_in_source && (self.is_in_call || !is_plain(expr)) {
            (self.each)(expr);
        }
        self.depth = self.depth.saturating_sub(1);
        ControlFlow::Continue(())
    }
}
