//! Lambdas, and the other calls whose arguments are more than values.

use arrow::datatypes::DataType;
use datafusion::logical_expr::Expr;
use indexmap::IndexSet;
use sqlparser::ast;

use super::calls::Arguments;
use super::nodes::{contains, replace};
use super::scope::{Env, Named, Typed, column};
use super::subquery::subquery_of;
use super::{Planner, refuse, unsupported};
use crate::engine::functions::lambda::{Body, Lambda};
use crate::engine::functions::lists;
use crate::engine::functions::types::{element_of, list_of, type_name};
use crate::error::{Error, Result};

impl Planner<'_> {
    /// `None` for a function that takes only values.
    pub(super) fn call_with_syntax(
        &mut self,
        name: &str,
        receiver: Option<&Typed>,
        arguments: &Arguments,
        env: &Env,
    ) -> Result<Option<Typed>> {
        let at = arguments.exprs.iter().position(|expr| matches!(expr, ast::Expr::Lambda(_)));
        if let Some((at, ast::Expr::Lambda(lambda))) = at.map(|at| (at, arguments.exprs[at])) {
            let others =
                arguments.exprs.iter().enumerate().filter(|(position, _)| *position != at).map(|(_, expr)| *expr);
            let args: Vec<Typed> = receiver.cloned().into_iter().chain(self.exprs(others, env)?).collect();
            return self.call_with_lambda(name, &args, lambda, env).map(Some);
        }
        if !matches!(name, "struct_pack" | "struct_insert" | "struct_update" | "make_interval") {
            return Ok(None);
        }
        let mut args: Vec<_> =
            arguments.names.iter().cloned().zip(self.exprs(arguments.exprs.iter().copied(), env)?).collect();
        if name == "make_interval" {
            return self.make_interval(args).map(Some);
        }
        let skipped = usize::from(name != "struct_pack" && receiver.is_none() && !args.is_empty());
        let base = receiver.cloned().or(args.drain(..skipped).next().map(|(_, base)| base));
        let field = |((name, value), expr): ((Option<String>, Typed), &&ast::Expr)| {
            (name.unwrap_or_else(|| self.column_name(expr, env)), value)
        };
        self.pack(base, args.into_iter().zip(&arguments.exprs[skipped..]).map(field).collect(), name == "struct_update")
            .map(Some)
    }

    fn call_with_lambda(
        &mut self,
        name: &str,
        args: &[Typed],
        lambda: &ast::LambdaFunction,
        env: &Env,
    ) -> Result<Typed> {
        let function = name.trim_start_matches("list_").trim_start_matches("array_");
        let mut list = match (function, args) {
            _ if self.is_unknown(args) => return Ok(self.unknown(args.to_vec())),
            ("transform" | "apply" | "filter" | "reduce", [list]) => list.clone(),
            ("reduce", [list, initial]) => self.call("list_prepend", vec![initial.clone(), list.clone()])?,
            _ => return Err(unsupported(format!("{name} with a lambda and {} other arguments", args.len()))),
        };
        if list.ty.is_null() {
            list = self.cast(list, &list_of(DataType::Null))?;
        }
        let (element, position) = self.parameters(&list)?;
        let params = if function == "reduce" {
            vec![self.parameters(&list)?.0, element, position]
        } else {
            vec![element, position]
        };
        let most = params.len() - usize::from(args.len() == 2);
        refuse(&[(
            lambda.params.len() > most || lambda.params.len() < params.len() - 1,
            &format!("this number of parameters in the lambda of {name}"),
        )])?;
        let named = lambda
            .params
            .iter()
            .zip(&params)
            .map(|(param, value)| Named::new(self.dialect.spell(&param.name), value.clone()));
        let locals: Vec<Named> = env.locals.iter().cloned().chain(named).collect();
        let body = self.expr(&lambda.body, &Env { locals: &locals, ..*env })?;
        match function {
            "filter" => self.filtered(list, &params, body),
            "reduce" => {
                let body = self.cast(body, &params[0].ty)?;
                Ok(body.like(self.compile(&params, body.expr.clone())?.reduce(list.expr, body.ty.clone())))
            }
            _ => self.transformed(list, &params, body),
        }
    }

    /// DuckDB's `TRY(value)`.
    pub(super) fn attempt(&self, value: &Typed) -> Result<Typed> {
        let lambda = self.compile(&[], value.expr.clone())?;
        if lambda.captures.is_empty() {
            return self
                .constant(value, "TRY")
                .map_or_else(|_| self.cast(Typed::null(), &value.ty), |_| Ok(value.clone()));
        }
        Ok(value.like(lambda.attempt(value.ty.clone())))
    }

    /// Stand-ins for an element of `list` and its position.
    fn parameters(&self, list: &Typed) -> Result<(Typed, Typed)> {
        let ty = element_of(&list.ty)
            .ok_or_else(|| Error::invalid(format!("a list is needed here, not {}", type_name(&list.ty))))?;
        let element = Typed { expr: column(&self.fresh_name("element")), ty: ty.clone(), kind: list.kind };
        Ok((element, Typed::new(column(&self.fresh_name("position")), DataType::Int64)))
    }

    /// The list of what `body` makes of each element and its position.
    pub(super) fn map_list(&self, list: Typed, body: impl FnOnce(Typed, Typed) -> Result<Typed>) -> Result<Typed> {
        let (element, position) = self.parameters(&list)?;
        self.transformed(list, &[element.clone(), position.clone()], body(element, position)?)
    }

    pub(super) fn filter_list(&self, list: Typed, test: impl FnOnce(Typed, Typed) -> Result<Typed>) -> Result<Typed> {
        let (element, position) = self.parameters(&list)?;
        self.filtered(list, &[element.clone(), position.clone()], test(element, position)?)
    }

    fn transformed(&self, list: Typed, params: &[Typed], body: Typed) -> Result<Typed> {
        let shape = Typed { ty: list_of(body.ty.clone()), ..body.like(Expr::default()) };
        if body.expr == params[0].expr {
            return Ok(shape.like(list.expr));
        }
        Ok(shape.like(self.compile(params, body.expr)?.transform(list.expr, shape.ty.clone())))
    }

    fn filtered(&self, list: Typed, params: &[Typed], test: Typed) -> Result<Typed> {
        let mask =
            self.transformed(list.clone(), params, Typed::boolean(self.condition(test, "the test of a filter")?))?;
        Ok(list.like(lists::keep_where(list.expr.clone(), mask.expr, list.ty.clone())))
    }

    /// Whatever `body` reads from the query becomes an argument.
    fn compile(&self, params: &[Typed], mut body: Expr) -> Result<Lambda> {
        refuse(&[(body.is_volatile(), "a random value inside a lambda")])?;
        let param = |expr: &Expr| params.iter().position(|param| param.expr == *expr);
        let mut captures: IndexSet<Expr> = IndexSet::new();
        replace(&mut body, |part| {
            let outside = matches!(
                part,
                Expr::Column(_)
                    | Expr::OuterReferenceColumn(..)
                    | Expr::AggregateFunction(_)
                    | Expr::WindowFunction(_)
                    | Expr::Unnest(_)
            );
            let position = match param(part) {
                Some(position) => position,
                None if outside || subquery_of(part).is_some() => {
                    refuse(&[(
                        contains(part, |expr| param(expr).is_some()),
                        "an aggregate, a window or a subquery of a lambda's parameter",
                    )])?;
                    params.len() + captures.insert_full(part.clone()).0
                }
                None => return Ok(None),
            };
            Ok(Some(column(&format!("${position}"))))
        })?;
        Ok(Lambda { body: Body::new(body), captures: captures.into_iter().collect() })
    }
}
