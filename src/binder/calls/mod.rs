//! Function calls: taking one apart, and passing it to the form that the registry gives for its
//! name.

pub mod aggregates;
mod aggregation;
mod frames;
mod general_functions;
mod json_casts;
mod json_functions;
mod json_rows;
mod lambdas;
mod list_functions;
mod list_operations;
mod map_functions;
mod number_functions;
mod reductions;
mod scalar;
mod statistics;
mod struct_functions;
pub mod table_functions;
mod text_functions;
mod time_functions;
mod type_of;
mod window;

use std::sync::Arc;

use arrow::datatypes::Field;
use datafusion::common::Column;
use datafusion::logical_expr::Expr;
use sqlparser::ast::{
    self, DuplicateTreatment, FunctionArg, FunctionArgExpr, FunctionArgumentClause,
    FunctionArguments, NullTreatment,
};

use self::aggregation::Aggregation;
use self::table_functions::each_element;
use super::expr::Allowed;
use super::nodes::replace;
use super::scope::{NameScope, TypedExpr};
use super::{StatementBinder, refuse, unsupported};
use crate::error::{Code, Error, Result};
use crate::functions::registry::{Form, RowsFn};
use crate::functions::types::type_name;

/// A call's arguments and the clauses among them, not yet bound.
#[derive(Default)]
pub struct Arguments<'q> {
    pub exprs: Vec<&'q ast::Expr>,
    /// The name before `:=` or `=>` for each of `exprs`.
    pub names: Vec<Option<String>>,
    pub star: bool,
    /// The `t` of `t.*`.
    pub whole_row: Option<Vec<ast::Ident>>,
    pub distinct: bool,
    pub order_by: &'q [ast::OrderByExpr],
    pub ignore_nulls: bool,
}

pub fn wrong_arguments(name: &str, args: &[TypedExpr]) -> Error {
    let types: Vec<String> = args.iter().map(|arg| type_name(&arg.ty)).collect();
    match &types[..] {
        [left, right] if !name.starts_with(char::is_alphabetic) => {
            Error::invalid(format!("cannot apply {name} to {left} and {right}"))
        }
        _ => Error::invalid(format!("{name} cannot take ({})", types.join(", "))),
    }
}

/// Whether the call is written as only that of an aggregate or a window function can be.
fn has_aggregate_clauses(function: &ast::Function, arguments: &Arguments) -> bool {
    function.over.is_some()
        || function.filter.is_some()
        || !function.within_group.is_empty()
        || arguments.star
        || arguments.distinct
        || arguments.ignore_nulls
        || !arguments.order_by.is_empty()
}

impl StatementBinder<'_> {
    /// `receiver` is what stands before the dot in a chained call.
    pub fn function(
        &mut self,
        function: &ast::Function,
        mut receiver: Option<TypedExpr>,
        scope: &NameScope,
    ) -> Result<TypedExpr> {
        let parts: Vec<_> = function
            .name
            .0
            .iter()
            .filter_map(|part| part.as_ident().cloned())
            .collect();
        let Some((name, qualifier)) = parts.split_last() else {
            return Err(unsupported("this function name"));
        };
        let name = name.value.to_lowercase();
        if let Some(value) = self.method_receiver(function, qualifier, scope)? {
            receiver = Some(value);
        }
        refuse(&[(
            function.parameters != FunctionArguments::None,
            "a second list of arguments",
        )])?;
        if let FunctionArguments::Subquery(query) = &function.args {
            refuse(&[(name != "array", "a subquery without its own parentheses")])?;
            return self.list_subquery(query, scope);
        }
        let arguments = self.arguments(function)?;
        if let Some(table) = &arguments.whole_row {
            receiver = Some(self.name(table, scope)?);
        }
        if matches!(
            self.functions().forms(&name),
            [Form::Aggregate | Form::Window]
        ) {
            let call = self.aggregation(function, &arguments, receiver, scope)?;
            return self.aggregate_or_window(&name, call);
        }
        if has_aggregate_clauses(function, &arguments) {
            return Err(Error::invalid(format!(
                "`{name}` is not a known aggregate or window function"
            )));
        }
        if let Some(value) = self.call_with_syntax(&name, receiver.as_ref(), &arguments, scope)? {
            return Ok(value);
        }
        if let Some(parameter) = arguments.names.iter().flatten().next() {
            return Err(unsupported(format!(
                "the named argument `{parameter}` of {name}"
            )));
        }
        let args: Vec<TypedExpr> = receiver
            .into_iter()
            .chain(self.unpacked(arguments.exprs, scope)?)
            .collect();
        if let Some(value) = self.call_with_clock(&name, &args) {
            return value;
        }
        match self.rows_in_select(&name, &args)? {
            Some(value) => Ok(value),
            None => self.call(&name, args),
        }
    }

    /// The value of `x` in `x.f()`. `None` if the function's name is bare, or in a built-in schema.
    fn method_receiver(
        &mut self,
        function: &ast::Function,
        qualifier: &[ast::Ident],
        scope: &NameScope,
    ) -> Result<Option<TypedExpr>> {
        let is_plain_call = match qualifier {
            [] => true,
            [schema] => ["pg_catalog", "main"].contains(&&*schema.value.to_lowercase()),
            _ => false,
        };
        if is_plain_call {
            return Ok(None);
        }
        if self.dialect.syntax().method_calls
            && let Some(value) = self.try_name(qualifier, scope)?
        {
            return Ok(Some(value));
        }
        let message = format!("unknown function `{}`", function.name);
        Err(Error::new(Code::UnknownFunction, message))
    }

    fn aggregate_or_window(&mut self, name: &str, call: Aggregation) -> Result<TypedExpr> {
        let takes_frame_order =
            call.over.is_some() && call.order.is_empty() && matches!(name, "first" | "last");
        if takes_frame_order || self.functions().forms(name) == [Form::Window] {
            return self.window_function(name, call);
        }
        let is_outer = call.over.is_none()
            && call.inputs().any(Expr::contains_outer)
            && !call.inputs().any(Expr::any_column_refs);
        let value = self.aggregate_function(name, call)?;
        if is_outer {
            self.lend_to_outer_query(value)
        } else {
            Ok(value)
        }
    }

    /// `None` unless the call reads the clock.
    fn call_with_clock(&mut self, name: &str, args: &[TypedExpr]) -> Option<Result<TypedExpr>> {
        match (name, args) {
            (_, []) => self.clock(name).map(Ok),
            ("current_timestamp" | "localtimestamp" | "current_time" | "localtime", [digits]) => {
                let now = self.clock(name)?;
                Some(self.overloaded("round seconds", vec![now, digits.clone()]))
            }
            ("age", [moment]) => {
                let today = self.clock("current_date")?;
                Some(self.call("age", vec![today, moment.clone()]))
            }
            _ => None,
        }
    }

    /// `None` unless the function gives rows when it stands in a select list.
    fn rows_in_select(&self, name: &str, args: &[TypedExpr]) -> Result<Option<TypedExpr>> {
        if self.rows_function(name) == Some(RowsFn::Series)
            && !self.rules().queries.series_gives_rows_in_select
        {
            return Ok(None);
        }
        match self.row_lists(name, args)?.as_deref() {
            None => Ok(None),
            Some([list]) => each_element(list.value.clone()).map(Some),
            Some(_) => Err(
                unsupported(format!("{name} with several columns in a select list"))
                    .hint("put it in FROM"),
            ),
        }
    }

    fn arguments<'q>(&self, function: &'q ast::Function) -> Result<Arguments<'q>> {
        let mut arguments = Arguments {
            ignore_nulls: function.null_treatment == Some(NullTreatment::IgnoreNulls),
            ..Arguments::default()
        };
        let FunctionArguments::List(list) = &function.args else {
            return Ok(arguments);
        };
        arguments.distinct = list.duplicate_treatment == Some(DuplicateTreatment::Distinct);
        for written in &list.args {
            let (name, arg) = match written {
                FunctionArg::Unnamed(arg) => (None, arg),
                FunctionArg::Named { name, arg, .. }
                | FunctionArg::ExprNamed {
                    name: ast::Expr::Identifier(name),
                    arg,
                    ..
                } => (Some(self.dialect.syntax().spell(name)), arg),
                FunctionArg::ExprNamed { .. } => {
                    return Err(unsupported(format!("the argument `{written}`")));
                }
            };
            match arg {
                FunctionArgExpr::Expr(expr) => {
                    arguments.exprs.push(expr);
                    arguments.names.push(name);
                }
                FunctionArgExpr::Wildcard if list.args.len() == 1 => arguments.star = true,
                FunctionArgExpr::QualifiedWildcard(table)
                    if list.args.len() == 1 && self.rules().queries.whole_row_arguments =>
                {
                    arguments.whole_row = table
                        .0
                        .iter()
                        .map(|part| part.as_ident().cloned())
                        .collect();
                }
                _ => return Err(unsupported(format!("the argument `{written}`"))),
            }
        }
        for clause in &list.clauses {
            match clause {
                FunctionArgumentClause::OrderBy(keys) => arguments.order_by = keys,
                FunctionArgumentClause::IgnoreOrRespectNulls(nulls) => {
                    arguments.ignore_nulls = *nulls == NullTreatment::IgnoreNulls
                }
                other => return Err(unsupported(format!("`{other}` in a function call"))),
            }
        }
        Ok(arguments)
    }

    fn aggregation(
        &mut self,
        function: &ast::Function,
        arguments: &Arguments,
        receiver: Option<TypedExpr>,
        scope: &NameScope,
    ) -> Result<Aggregation> {
        refuse(&[(
            arguments.names.iter().any(Option::is_some),
            "a named argument of an aggregate",
        )])?;
        let scope = &NameScope {
            overriding_aliases: if function.over.is_some() {
                scope.overriding_aliases
            } else {
                &[]
            },
            ..*scope
        };
        let within_group = !function.within_group.is_empty();
        let call = Aggregation {
            args: receiver
                .into_iter()
                .chain(self.exprs(arguments.exprs.iter().copied(), scope)?)
                .collect(),
            order: self.inner_order(
                if within_group {
                    &function.within_group
                } else {
                    arguments.order_by
                },
                scope,
            )?,
            filter: function
                .filter
                .as_ref()
                .map(|filter| self.predicate(filter, scope, "FILTER"))
                .transpose()?,
            over: function
                .over
                .as_ref()
                .map(|window| self.window(window, scope))
                .transpose()?,
            distinct: arguments.distinct,
            ignore_nulls: arguments.ignore_nulls,
            within_group,
        };
        let place = if call.over.is_some() {
            "a window function's arguments"
        } else {
            "an aggregate"
        };
        let allowed = if call.over.is_some() {
            Allowed::Aggregates
        } else {
            Allowed::RowValues
        };
        for input in call.inputs() {
            self.check_allowed(input, place, allowed)?;
        }
        Ok(call)
    }

    /// An aggregate of only an outer query's columns is one of that query's, and a constant here.
    fn lend_to_outer_query(&mut self, value: TypedExpr) -> Result<TypedExpr> {
        let name = self.fresh_name("aggregate");
        let mut call = value.expr.clone();
        replace(&mut call, |part| match part {
            Expr::OuterReferenceColumn(_, column) => Ok(Some(Expr::Column(column.clone()))),
            _ => Ok(None),
        })?;
        let field = Arc::new(Field::new(&name, value.ty.clone(), true));
        let reference = Expr::OuterReferenceColumn(field, Column::new_unqualified(&name));
        self.outer_aggregates.push((name, call));
        Ok(value.with_expr(reference))
    }
}
