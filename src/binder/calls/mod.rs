//! Function calls: taking one apart, and finding what implements it.

pub mod aggregates;
mod frames;
mod general_functions;
mod json_functions;
mod lambdas;
mod list_functions;
mod map_functions;
mod number_functions;
mod reductions;
mod struct_functions;
pub mod table_functions;
mod text_functions;
mod time_functions;
mod window;

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use arrow::datatypes::{DataType, Field};
use datafusion::common::{Column, ScalarValue};
use datafusion::logical_expr::Expr;
use sqlparser::ast::{
    self, DuplicateTreatment, FunctionArg, FunctionArgExpr, FunctionArgumentClause, FunctionArguments, NullTreatment,
};

use self::aggregates::{Aggregation, aggregate_names, is_aggregate};
use self::table_functions::each_element;
use self::window::{WINDOW_FUNCTIONS, is_window_function};
use super::expr::equality::sortable;
use super::nodes::replace;
use super::scope::{Env, Typed};
use super::types::kind::{Kind, collation_among};
use super::{Planner, refuse, unsupported};
use crate::error::{Error, Result};
use crate::functions::types::{TEXT, type_name};
use crate::functions::{Call, Operand, Overload, apply, overloads, typed_null};

/// Each name's overloads, with the name of the kernel of each.
static OVERLOADS: LazyLock<HashMap<&'static str, Vec<(String, &'static Overload)>>> = LazyLock::new(|| {
    let mut by_name: HashMap<_, Vec<_>> = HashMap::new();
    for overload in overloads() {
        let params: Vec<String> = overload.params.iter().map(type_name).collect();
        let dialect = overload.only.map(|dialect| format!("{dialect} ")).unwrap_or_default();
        let kernel =
            format!("{dialect}{}[{}]", overload.names.split(", ").next().unwrap_or_default(), params.join(","));
        for name in overload.names.split(", ") {
            by_name.entry(name).or_default().push((kernel.clone(), overload));
        }
    }
    by_name
});

/// The commonest functions that have no overloads, for hints.
const OTHER_NAMES: &str =
    "abs ceil coalesce concat concat_ws date_part date_trunc floor greatest least lower nullif round trunc upper";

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

pub fn wrong_arguments(name: &str, args: &[Typed]) -> Error {
    let types: Vec<String> = args.iter().map(|arg| type_name(&arg.ty)).collect();
    match &types[..] {
        [left, right] if !name.starts_with(char::is_alphabetic) => {
            Error::invalid(format!("cannot apply {name} to {left} and {right}"))
        }
        _ => Error::invalid(format!("{name} cannot take ({})", types.join(", "))),
    }
}

/// Tries a constant format, pattern or zone on a harmless value, so that a fault in it is found before any row is read.
fn check_pattern(name: &str, args: &[Expr], overload: &Overload) -> Result<()> {
    let takes_pattern =
        name.contains("regex") || matches!(name, "strftime" | "try_strptime" | "to_char" | "timezone" | "similar to");
    let subject = usize::from(name == "timezone");
    let sample = |(position, (arg, ty)): (usize, (&Expr, &DataType))| match arg.as_literal() {
        _ if position == subject => ScalarValue::new_default(ty).ok(),
        literal => literal.cloned(),
    };
    let samples = args.iter().zip(&overload.params).enumerate().map(sample);
    if let Some(samples) = takes_pattern.then(|| samples.collect::<Option<Vec<_>>>()).flatten() {
        let operand = |value: &ScalarValue| Ok(Operand { values: value.to_array()?, constant: true });
        (overload.run)(&Call {
            args: samples.iter().map(operand).collect::<Result<_>>()?,
            rows: 1,
            returns: &overload.returns,
        })?;
    }
    Ok(())
}

impl Planner<'_> {
    /// `receiver` is what stands before the dot in a chained call.
    pub fn function(&mut self, function: &ast::Function, mut receiver: Option<Typed>, env: &Env) -> Result<Typed> {
        let parts: Vec<_> = function.name.0.iter().filter_map(|part| part.as_ident().cloned()).collect();
        let Some((name, qualifier)) = parts.split_last() else { return Err(unsupported("this function name")) };
        let name = name.value.to_lowercase();
        if !matches!(qualifier, [schema] if ["pg_catalog", "main"].contains(&&*schema.value.to_lowercase()))
            && !qualifier.is_empty()
        {
            let value = if self.is_postgres() { None } else { self.try_name(qualifier, env)? };
            receiver = Some(value.ok_or_else(|| Error::invalid(format!("unknown function `{}`", function.name)))?);
        }
        refuse(&[(function.parameters != FunctionArguments::None, "a second list of arguments")])?;
        if let FunctionArguments::Subquery(query) = &function.args {
            refuse(&[(name != "array", "a subquery without its own parentheses")])?;
            return self.list_subquery(query, env);
        }
        let arguments = self.arguments(function)?;
        if let Some(table) = &arguments.whole_row {
            receiver = Some(self.name(table, env)?);
        }
        if is_aggregate(&name) || is_window_function(&name) {
            let call = self.aggregation(function, &arguments, receiver, env)?;
            let is_outer = call.over.is_none()
                && call.inputs().any(Expr::contains_outer)
                && !call.inputs().any(Expr::any_column_refs);
            if is_outer && !is_window_function(&name) {
                let value = self.aggregate_function(&name, call)?;
                return self.lend_to_outer_query(value);
            }
            return if is_window_function(&name)
                || function.over.is_some() && call.order.is_empty() && matches!(&*name, "first" | "last")
            {
                self.window_function(&name, call)
            } else {
                self.aggregate_function(&name, call)
            };
        }
        let aggregates = function.over.is_some() || function.filter.is_some() || !function.within_group.is_empty();
        if aggregates
            || arguments.star
            || arguments.distinct
            || arguments.ignore_nulls
            || !arguments.order_by.is_empty()
        {
            return Err(Error::invalid(format!("`{name}` is not a known aggregate or window function")));
        }
        if let Some(value) = self.call_with_syntax(&name, receiver.as_ref(), &arguments, env)? {
            return Ok(value);
        }
        if let Some(parameter) = arguments.names.iter().flatten().next() {
            return Err(unsupported(format!("the named argument `{parameter}` of {name}")));
        }
        let args: Vec<Typed> = receiver.into_iter().chain(self.unpacked(arguments.exprs, env)?).collect();
        if let Some(now) = args.is_empty().then(|| self.clock(&name)).flatten() {
            return Ok(now);
        }
        if let ([digits], "current_timestamp" | "localtimestamp" | "current_time" | "localtime") = (&args[..], &*name) {
            let now = self.clock(&name);
            return self.overloaded("round seconds", now.into_iter().chain([digits.clone()]).collect());
        }
        if let ([moment], "age") = (&args[..], &*name) {
            let today = self.clock("current_date");
            return self.call("age", today.into_iter().chain([moment.clone()]).collect());
        }
        if !matches!(&*name, "range" | "generate_series") || self.is_postgres() {
            match self.row_lists(&name, &args)?.as_deref() {
                Some([list]) => return each_element(list.value.clone()),
                Some(_) => {
                    return Err(
                        unsupported(format!("{name} with several columns in a select list")).hint("put it in FROM")
                    );
                }
                None => {}
            }
        }
        self.call(&name, args)
    }

    fn arguments<'q>(&self, function: &'q ast::Function) -> Result<Arguments<'q>> {
        let mut arguments = Arguments {
            ignore_nulls: function.null_treatment == Some(NullTreatment::IgnoreNulls),
            ..Arguments::default()
        };
        let FunctionArguments::List(list) = &function.args else { return Ok(arguments) };
        arguments.distinct = list.duplicate_treatment == Some(DuplicateTreatment::Distinct);
        for written in &list.args {
            let (name, arg) = match written {
                FunctionArg::Unnamed(arg) => (None, arg),
                FunctionArg::Named { name, arg, .. }
                | FunctionArg::ExprNamed { name: ast::Expr::Identifier(name), arg, .. } => {
                    (Some(self.dialect.syntax().spell(name)), arg)
                }
                FunctionArg::ExprNamed { .. } => return Err(unsupported(format!("the argument `{written}`"))),
            };
            match arg {
                FunctionArgExpr::Expr(expr) => {
                    arguments.exprs.push(expr);
                    arguments.names.push(name);
                }
                FunctionArgExpr::Wildcard if list.args.len() == 1 => arguments.star = true,
                FunctionArgExpr::QualifiedWildcard(table) if list.args.len() == 1 && self.is_postgres() => {
                    arguments.whole_row = table.0.iter().map(|part| part.as_ident().cloned()).collect();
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
        receiver: Option<Typed>,
        env: &Env,
    ) -> Result<Aggregation> {
        refuse(&[(arguments.names.iter().any(Option::is_some), "a named argument of an aggregate")])?;
        let env = &Env { totals: if function.over.is_some() { env.totals } else { &[] }, ..*env };
        let within_group = !function.within_group.is_empty();
        let call = Aggregation {
            args: receiver.into_iter().chain(self.exprs(arguments.exprs.iter().copied(), env)?).collect(),
            order: self.inner_order(if within_group { &function.within_group } else { arguments.order_by }, env)?,
            filter: function.filter.as_ref().map(|filter| self.predicate(filter, env, "FILTER")).transpose()?,
            over: function.over.as_ref().map(|window| self.window(window, env)).transpose()?,
            distinct: arguments.distinct,
            ignore_nulls: arguments.ignore_nulls,
            within_group,
        };
        let place = if call.over.is_some() { "a window function's arguments" } else { "an aggregate" };
        for input in call.inputs() {
            self.check_allowed(input, place, call.over.is_some(), false)?;
        }
        Ok(call)
    }

    /// An aggregate of only an outer query's columns is one of that query's, and a constant here.
    fn lend_to_outer_query(&mut self, value: Typed) -> Result<Typed> {
        let name = self.fresh_name("aggregate");
        let mut call = value.expr.clone();
        replace(&mut call, |part| match part {
            Expr::OuterReferenceColumn(_, column) => Ok(Some(Expr::Column(column.clone()))),
            _ => Ok(None),
        })?;
        let field = Arc::new(Field::new(&name, value.ty.clone(), true));
        let reference = Expr::OuterReferenceColumn(field, Column::new_unqualified(&name));
        self.outer_aggregates.push((name, call));
        Ok(value.like(reference))
    }

    /// A scalar function by its SQL name.
    pub fn call(&self, name: &str, args: Vec<Typed>) -> Result<Typed> {
        if self.is_unknown(&args) {
            return Ok(self.unknown(args));
        }
        let is_lazy = matches!(name, "coalesce" | "ifnull" | "if" | "try" | "typeof" | "pg_typeof");
        if is_lazy { self.call_once(name, args) } else { self.without_repeats(args, |args| self.call_once(name, args)) }
    }

    fn call_once(&self, name: &str, mut args: Vec<Typed>) -> Result<Typed> {
        let collation = collation_among(&args).filter(|_| args.iter().all(|arg| !arg.ty.is_nested()));
        let searches = ["contains", "starts_with", "prefix", "ends_with", "suffix", "strpos", "instr"].contains(&name);
        if let Some(kind) = collation.as_ref().filter(|_| searches) {
            args = args.into_iter().map(|arg| sortable(arg.of_kind(kind.clone()))).collect();
        }
        let value = self.call_in_families(name, args)?;
        Ok(match collation {
            Some(kind) if value.ty == TEXT && value.kind == Kind::Plain => value.of_kind(kind),
            _ => value,
        })
    }

    fn call_in_families(&self, name: &str, args: Vec<Typed>) -> Result<Typed> {
        let families = [
            Self::general_function,
            Self::number_function,
            Self::text_function,
            Self::time_function,
            Self::json_function,
            Self::list_function,
            Self::struct_function,
            Self::map_function,
        ];
        for family in families {
            if let Some(value) = family(self, name, &args)? {
                return Ok(value);
            }
        }
        let value = self.overloaded(name, args)?;
        // PostgreSQL counts and measures in INTEGER.
        if self.is_postgres() && value.ty == DataType::Int64 { self.cast(value, &DataType::Int32) } else { Ok(value) }
    }

    /// The overload that needs the least casting.
    pub fn overloaded(&self, name: &str, args: Vec<Typed>) -> Result<Typed> {
        if self.is_unknown(&args) {
            return Ok(self.unknown(args));
        }
        let named = OVERLOADS.get(name).map_or(&[][..], Vec::as_slice);
        let candidates = || named.iter().filter(|(_, overload)| overload.only.is_none_or(|only| only == self.dialect));
        let cost = |overload: &Overload| -> Option<u32> {
            (overload.params.len() == args.len())
                .then(|| args.iter().zip(&overload.params).map(|(arg, to)| self.distance(arg, to)).sum())?
        };
        let best =
            candidates().filter_map(|candidate| Some((cost(candidate.1)?, candidate))).min_by_key(|(cost, _)| *cost);
        let Some((_, (kernel, overload))) = best else {
            if candidates().next().is_none() {
                return Err(self.unknown_function(name, &args));
            }
            let signature = |(_, overload): &(_, &Overload)| {
                format!("({})", overload.params.iter().map(type_name).collect::<Vec<_>>().join(", "))
            };
            let hint = match name.starts_with(char::is_alphabetic) {
                true => format!("it takes {}", candidates().map(signature).collect::<Vec<_>>().join(" or ")),
                false if args.iter().any(|arg| arg.kind == Kind::Plain && arg.ty == DataType::Utf8View) => {
                    "cast the text, or join texts with ||".to_owned()
                }
                false => "cast one of them".to_owned(),
            };
            return Err(wrong_arguments(name, &args).hint(hint));
        };
        let args: Vec<Expr> = args
            .into_iter()
            .zip(&overload.params)
            .map(|(arg, to)| Ok(self.cast(arg, to)?.expr))
            .collect::<Result<_>>()?;
        check_pattern(name, &args, overload)?;
        Ok(Typed::new(apply(kernel, args, overload.returns.clone(), overload.run), overload.returns.clone()))
    }

    fn unknown_function(&self, name: &str, args: &[Typed]) -> Error {
        if !name.starts_with(char::is_alphabetic) {
            return wrong_arguments(name, args);
        }
        let types: Vec<String> = args.iter().map(|arg| type_name(&arg.ty)).collect();
        let message = format!(
            "the function `{name}({})` is unknown or not supported in the {} dialect",
            types.join(", "),
            self.dialect
        );
        let usable = |overloads: &[(String, &Overload)]| {
            overloads.iter().any(|(_, overload)| overload.only.is_none_or(|only| only == self.dialect))
        };
        let named = OVERLOADS
            .iter()
            .filter(|(name, overloads)| !name.contains(' ') && usable(overloads))
            .map(|(name, _)| *name);
        let known = named
            .chain(aggregate_names())
            .chain(WINDOW_FUNCTIONS.split(' '))
            .chain(OTHER_NAMES.split_ascii_whitespace());
        let similar: Vec<&str> = known.filter(|known| known.len().abs_diff(name.len()) <= 2).collect();
        if similar.contains(&name) {
            wrong_arguments(name, args)
        } else {
            Error::invalid(message).suggest(name, similar)
        }
    }

    /// A NULL of no type. It keeps `args`, which may hold aggregates and columns that the query depends on.
    pub fn unknown(&self, args: Vec<Typed>) -> Typed {
        let args = args.into_iter().map(|arg| arg.expr).collect();
        Typed::new(typed_null(args, DataType::Null), DataType::Null)
    }
}
