//! The aliases of a select list, which its later items may reuse. An alias is copied into each use,
//! so a chain of them could double with each item. A costly one is bound as a parameter instead,
//! and computed once for each item.

use std::ops::ControlFlow;

use datafusion::logical_expr::Expr;
use sqlparser::ast;

use crate::binder::StatementBinder;
use crate::binder::nodes::replace;
use crate::binder::scope::{NamedExpr, TypedExpr, column};
use crate::binder::size_limit::{is_costly, occurrences};
use crate::error::Result;
use crate::functions::nested::lambda::BoundLambda;

#[derive(Default)]
pub struct Aliases {
    /// Each alias with its whole expression.
    pub whole: Vec<NamedExpr>,
    /// The same aliases, with a parameter in the place of each costly expression.
    short: Vec<NamedExpr>,
    parameters: Vec<Parameter>,
}

/// A stand-in for a costly alias.
struct Parameter {
    name: Expr,
    /// The alias's expression in terms of the parameters before it.
    short: Expr,
    whole: Expr,
}

impl Aliases {
    /// The aliases as `item` may use them. A subquery can read only columns, so an item with one
    /// gets no parameters.
    pub fn seen_by(&self, item: &ast::SelectItem) -> &[NamedExpr] {
        let subquery = |expr: &ast::Expr| match expr {
            ast::Expr::Subquery(_) | ast::Expr::Exists { .. } | ast::Expr::InSubquery { .. } => {
                ControlFlow::Break(())
            }
            ast::Expr::Function(call)
                if matches!(call.args, ast::FunctionArguments::Subquery(_)) =>
            {
                ControlFlow::Break(())
            }
            _ => ControlFlow::Continue(()),
        };
        if self.parameters.is_empty() || ast::visit_expressions(item, subquery).is_break() {
            &self.whole
        } else {
            &self.short
        }
    }

    /// Replaces each parameter in `value` with its expression, which is computed once if it is used
    /// twice.
    pub fn fill_in(&self, value: &TypedExpr) -> Result<TypedExpr> {
        let mut expr = value.expr.clone();
        for Parameter { name, short, whole } in self.parameters.iter().rev() {
            replace(&mut expr, |part| match part {
                Expr::AggregateFunction(_) | Expr::WindowFunction(_) | Expr::Unnest(_) => {
                    substituted(part.clone(), name, whole).map(Some)
                }
                _ => Ok(None),
            })?;
            expr = match occurrences(&expr, name) {
                0 | 1 => substituted(expr, name, short)?,
                _ => BoundLambda::with_open_literals(std::slice::from_ref(name), expr)?
                    .call(vec![short.clone()], value.ty.clone()),
            };
        }
        Ok(TypedExpr {
            expr,
            ..value.clone()
        })
    }
}

fn substituted(mut expr: Expr, name: &Expr, value: &Expr) -> Result<Expr> {
    replace(&mut expr, |part| Ok((part == name).then(|| value.clone())))?;
    Ok(expr)
}

impl StatementBinder<'_> {
    /// Lets later items use `alias`. `short` is its expression before the parameters were filled
    /// in.
    pub fn add_alias(&self, aliases: &mut Aliases, alias: &NamedExpr, short: Expr) {
        let value = &alias.value;
        let mut shown = alias.clone();
        if is_costly(value) && self.is_variable(value) && !value.expr.is_volatile() {
            let name = column(&self.fresh_name("alias"));
            shown.value = value.with_expr(name.clone());
            aliases.parameters.push(Parameter {
                name,
                short,
                whole: value.expr.clone(),
            });
        }
        aliases.whole.push(alias.clone());
        aliases.short.push(shown);
    }
}
