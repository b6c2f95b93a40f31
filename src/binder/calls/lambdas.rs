//! Lambdas, and the other calls whose arguments are more than values.

use arrow::datatypes::DataType;
use datafusion::logical_expr::Expr;
use sqlparser::ast;

use super::Arguments;
use crate::binder::nodes::replace;
use crate::binder::scope::{NameScope, NamedExpr, TypedExpr, column, exprs_of};
use crate::binder::size_limit::{is_costly, occurrences};
use crate::binder::{StatementBinder, refuse, unsupported};
use crate::error::{Error, Result};
use crate::functions::nested::lambda::BoundLambda;
use crate::functions::nested::lists;
use crate::functions::registry::{Form, LambdaFn, NamedFn};
use crate::functions::types::{element_of, list_of, type_name};

impl StatementBinder<'_> {
    /// `None` for a function that takes only values.
    pub fn call_with_syntax(
        &mut self,
        name: &str,
        receiver: Option<&TypedExpr>,
        arguments: &Arguments,
        scope: &NameScope,
    ) -> Result<Option<TypedExpr>> {
        let at = arguments
            .exprs
            .iter()
            .position(|expr| matches!(expr, ast::Expr::Lambda(_)));
        if let Some((at, ast::Expr::Lambda(lambda))) = at.map(|at| (at, arguments.exprs[at])) {
            let others = arguments
                .exprs
                .iter()
                .enumerate()
                .filter(|(position, _)| *position != at)
                .map(|(_, expr)| *expr);
            let args: Vec<TypedExpr> = receiver
                .cloned()
                .into_iter()
                .chain(self.exprs(others, scope)?)
                .collect();
            return self.call_with_lambda(name, &args, lambda, scope).map(Some);
        }
        let [Form::Named(function)] = *self.functions().forms(name) else {
            return Ok(None);
        };
        let mut args: Vec<_> = arguments
            .names
            .iter()
            .cloned()
            .zip(self.exprs(arguments.exprs.iter().copied(), scope)?)
            .collect();
        if function == NamedFn::MakeInterval {
            return self.make_interval(args).map(Some);
        }
        // `struct_insert` and `struct_update` start from the struct that is their first argument.
        let mut base = receiver.cloned();
        let mut exprs = &arguments.exprs[..];
        if function != NamedFn::StructPack && base.is_none() && !args.is_empty() {
            base = Some(args.remove(0).1);
            exprs = &exprs[1..];
        }
        let mut fields = Vec::new();
        for ((name, value), expr) in args.into_iter().zip(exprs) {
            fields.push((name.unwrap_or_else(|| self.column_name(expr, scope)), value));
        }
        let replaces = function == NamedFn::StructUpdate;
        self.without_repeats(Vec::from_iter(base), |mut base| {
            self.pack(base.pop(), fields, replaces)
        })
        .map(Some)
    }

    fn call_with_lambda(
        &mut self,
        name: &str,
        args: &[TypedExpr],
        lambda: &ast::LambdaFunction,
        scope: &NameScope,
    ) -> Result<TypedExpr> {
        if self.is_unknown(args) {
            return Ok(self.unknown(args.to_vec()));
        }
        let (function, mut list) = self.lambda_function_and_list(name, args)?;
        if list.ty.is_null() {
            list = self.cast(list, &list_of(DataType::Null))?;
        }
        let (element, position) = self.parameters(&list)?;
        let params = if function == LambdaFn::Reduce {
            vec![self.parameters(&list)?.0, element, position]
        } else {
            vec![element, position]
        };
        refuse(&[(
            lambda.params.len() > params.len() || lambda.params.len() < params.len() - 1,
            &format!("this number of parameters in the lambda of {name}"),
        )])?;
        let mut shown = params.clone();
        if args.len() == 2 {
            // The initial value has no position.
            shown[2] = self.call("subtract", vec![params[2].clone(), TypedExpr::literal(1)])?;
        }
        let named = lambda.params.iter().zip(&shown).map(|(param, value)| {
            NamedExpr::new(self.dialect.syntax().spell(&param.name), value.clone())
        });
        let locals: Vec<NamedExpr> = scope.locals.iter().cloned().chain(named).collect();
        let body = self.expr(
            &lambda.body,
            &NameScope {
                locals: &locals,
                ..*scope
            },
        )?;
        match function {
            LambdaFn::Filter => self.filtered(list, &params, body),
            LambdaFn::Reduce => {
                let body = self.cast(body, &params[0].ty)?;
                Ok(body.with_expr(
                    self.compile(&params, body.expr.clone())?
                        .reduce(list.expr, body.ty.clone()),
                ))
            }
            LambdaFn::Transform => self.transformed(list, &params, body),
        }
    }

    /// The function, and the list that it runs over. An initial value becomes the first element.
    fn lambda_function_and_list(
        &self,
        name: &str,
        args: &[TypedExpr],
    ) -> Result<(LambdaFn, TypedExpr)> {
        match (self.functions().forms(name), args) {
            (&[Form::Lambda(function)], [list]) => Ok((function, list.clone())),
            ([Form::Lambda(LambdaFn::Reduce)], [list, initial]) => {
                let has_list = list.expr.clone().is_not_null();
                let has_both = has_list.and(initial.expr.clone().is_not_null());
                let with_initial =
                    self.call("list_prepend", vec![initial.clone(), list.clone()])?;
                let list = self.choose(vec![has_both], vec![with_initial], name)?;
                Ok((LambdaFn::Reduce, list))
            }
            _ => Err(unsupported(format!(
                "{name} with a lambda and {} other arguments",
                args.len()
            ))),
        }
    }

    /// DuckDB's `TRY(value)`.
    pub fn attempt(&self, value: &TypedExpr) -> Result<TypedExpr> {
        let lambda = self.compile(&[], value.expr.clone())?;
        if lambda.captures.is_empty() && !value.expr.is_volatile() {
            return self.constant(value, "TRY").map_or_else(
                |_| self.cast(TypedExpr::null(), &value.ty),
                |_| Ok(value.clone()),
            );
        }
        Ok(value.with_expr(lambda.attempt(value.ty.clone())))
    }

    /// Stand-ins for an element of `list` and its position.
    fn parameters(&self, list: &TypedExpr) -> Result<(TypedExpr, TypedExpr)> {
        let ty = element_of(&list.ty).ok_or_else(|| {
            Error::invalid(format!(
                "a list is needed here, not {}",
                type_name(&list.ty)
            ))
        })?;
        let element = TypedExpr {
            expr: column(&self.fresh_name("element")),
            ty: ty.clone(),
            kind: list.kind.clone(),
        };
        Ok((
            element,
            TypedExpr::new(column(&self.fresh_name("position")), DataType::Int64),
        ))
    }

    /// The list of what `body` makes of each element and its position.
    pub fn map_list(
        &self,
        list: TypedExpr,
        body: impl FnOnce(TypedExpr, TypedExpr) -> Result<TypedExpr>,
    ) -> Result<TypedExpr> {
        let (element, position) = self.parameters(&list)?;
        self.transformed(
            list,
            &[element.clone(), position.clone()],
            body(element, position)?,
        )
    }

    pub fn filter_list(
        &self,
        list: TypedExpr,
        test: impl FnOnce(TypedExpr, TypedExpr) -> Result<TypedExpr>,
    ) -> Result<TypedExpr> {
        let (element, position) = self.parameters(&list)?;
        self.filtered(
            list,
            &[element.clone(), position.clone()],
            test(element, position)?,
        )
    }

    fn transformed(
        &self,
        list: TypedExpr,
        params: &[TypedExpr],
        body: TypedExpr,
    ) -> Result<TypedExpr> {
        let shape = TypedExpr {
            ty: list_of(body.ty.clone()),
            ..body.with_expr(Expr::default())
        };
        if body.expr == params[0].expr {
            return Ok(shape.with_expr(list.expr));
        }
        Ok(shape.with_expr(
            self.compile(params, body.expr)?
                .transform(list.expr, shape.ty.clone()),
        ))
    }

    fn filtered(
        &self,
        list: TypedExpr,
        params: &[TypedExpr],
        test: TypedExpr,
    ) -> Result<TypedExpr> {
        let test = TypedExpr::boolean(self.condition(test, "the test of a filter")?);
        self.without_repeats(vec![list], |lists| {
            let list = &lists[0];
            let mask = self.transformed(lists[0].clone(), params, test)?;
            Ok(list.with_expr(lists::keep_where(
                list.expr.clone(),
                mask.expr,
                list.ty.clone(),
            )))
        })
    }

    fn compile(&self, params: &[TypedExpr], body: Expr) -> Result<BoundLambda> {
        Ok(BoundLambda::new(&exprs_of(params.to_vec()), body)?)
    }

    /// What `body` makes of `value`, which is computed once however often `body` uses it.
    pub fn computed_once(
        &self,
        value: TypedExpr,
        body: impl FnOnce(TypedExpr) -> Result<TypedExpr>,
    ) -> Result<TypedExpr> {
        let param = value.with_expr(column(&self.fresh_name("value")));
        let result = body(param.clone())?;
        let lambda = BoundLambda::with_open_literals(&[param.expr], result.expr.clone())?;
        Ok(result.with_expr(lambda.call(vec![value.expr], result.ty.clone())))
    }

    /// Many functions are written in terms of others, and use an argument several times. Nested,
    /// they would grow exponentially, and a random argument would be drawn anew.
    pub fn without_repeats(
        &self,
        args: Vec<TypedExpr>,
        body: impl FnOnce(Vec<TypedExpr>) -> Result<TypedExpr>,
    ) -> Result<TypedExpr> {
        if !args.iter().any(is_costly) {
            return body(args);
        }
        let stand_in = |arg: &TypedExpr| {
            if self.is_variable(arg) || arg.expr.is_volatile() {
                arg.with_expr(column(&self.fresh_name("value")))
            } else {
                arg.clone()
            }
        };
        let params: Vec<TypedExpr> = args.iter().map(stand_in).collect();
        let mut result = body(params.clone())?;
        let stood_in: Vec<_> = params
            .into_iter()
            .zip(args)
            .filter(|(param, arg)| param.expr != arg.expr)
            .collect();
        if stood_in
            .iter()
            .any(|(param, arg)| is_costly(arg) && occurrences(&result.expr, &param.expr) > 1)
        {
            let (params, args): (Vec<Expr>, Vec<Expr>) = stood_in
                .into_iter()
                .map(|(param, arg)| (param.expr, arg.expr))
                .unzip();
            return Ok(result.with_expr(
                BoundLambda::with_open_literals(&params, result.expr.clone())?
                    .call(args, result.ty.clone()),
            ));
        }
        replace(&mut result.expr, |part| {
            Ok(stood_in
                .iter()
                .find(|(param, _)| param.expr == *part)
                .map(|(_, arg)| arg.expr.clone()))
        })?;
        Ok(result)
    }
}
