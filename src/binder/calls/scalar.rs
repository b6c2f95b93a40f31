//! Binds a scalar function whose arguments are bound: by the first form that takes them, or else by
//! the best overload.

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Expr;

use super::wrong_arguments;
use crate::binder::StatementBinder;
use crate::binder::expr::equality::sortable;
use crate::binder::scope::TypedExpr;
use crate::binder::types::value_kind::{ValueKind, collation_among};
use crate::error::{Code, Error, Result};
use crate::functions::registry::{Form, GeneralFn, Registry};
use crate::functions::types::{TEXT, type_name};
use crate::functions::{Kernel, KernelCall, Operand, Overload, typed_null};

impl StatementBinder<'_> {
    pub fn functions(&self) -> &'static Registry {
        Registry::of(self.dialect)
    }

    /// A scalar function by its SQL name.
    pub fn call(&self, name: &str, args: Vec<TypedExpr>) -> Result<TypedExpr> {
        if self.is_unknown(&args) {
            return Ok(self.unknown(args));
        }
        use GeneralFn::{Coalesce, If, IfNull, PgTypeOf, Try, TypeOf};
        let is_lazy = matches!(
            self.functions().forms(name),
            [Form::General(
                Coalesce | IfNull | If | Try | TypeOf | PgTypeOf
            )]
        );
        if is_lazy {
            self.call_with_collation(name, args)
        } else {
            self.without_repeats(args, |args| self.call_with_collation(name, args))
        }
    }

    /// Applies the collation of the arguments to a search, and hands it on to a result that is
    /// text.
    fn call_with_collation(&self, name: &str, mut args: Vec<TypedExpr>) -> Result<TypedExpr> {
        let is_flat = args.iter().all(|arg| !arg.ty.is_nested());
        let Some(collation) = collation_among(&args).filter(|_| is_flat) else {
            return self.call_registered(name, args);
        };
        if [
            "contains",
            "starts_with",
            "prefix",
            "ends_with",
            "suffix",
            "strpos",
            "instr",
        ]
        .contains(&name)
        {
            args = args
                .into_iter()
                .map(|arg| sortable(arg.with_kind(collation.clone())))
                .collect();
        }
        let value = self.call_registered(name, args)?;
        Ok(if value.ty == TEXT && value.kind == ValueKind::Plain {
            value.with_kind(collation)
        } else {
            value
        })
    }

    pub fn call_registered(&self, name: &str, args: Vec<TypedExpr>) -> Result<TypedExpr> {
        for form in self.functions().forms(name) {
            let value = match *form {
                Form::General(function) => self.general_function(function, name, &args)?,
                Form::Number(function) => self.number_function(function, name, &args)?,
                Form::Text(function) => self.text_function(function, name, &args)?,
                Form::Time(function) => self.time_function(function, name, &args)?,
                Form::Json(function) => self.json_function(function, name, &args)?,
                Form::List(function) => self.list_function(function, name, &args)?,
                Form::Struct(function) => self.struct_function(function, name, &args)?,
                Form::Map(function) => self.map_function(function, name, &args)?,
                // These need more of the call than its values, and `function` has taken them.
                Form::Clock(_)
                | Form::Lambda(_)
                | Form::Named(_)
                | Form::Rows(_)
                | Form::Aggregate
                | Form::Window => None,
            };
            if let Some(value) = value {
                return Ok(value);
            }
        }
        let value = self.overloaded(name, args)?;
        // An overload gives every length and position as a BIGINT.
        if value.ty == DataType::Int64 && self.rules().types.counts_are_integer {
            return self.cast(value, &DataType::Int32);
        }
        Ok(value)
    }

    /// The overload that needs the least casting.
    pub fn overloaded(&self, name: &str, args: Vec<TypedExpr>) -> Result<TypedExpr> {
        if self.is_unknown(&args) {
            return Ok(self.unknown(args));
        }
        let Some(function) = self.functions().get(name) else {
            return Err(self.unknown_function(name, &args));
        };
        let candidates = function.overloads.iter();
        let usable = candidates
            .filter_map(|(kernel, overload)| Some((self.cost(overload, &args)?, kernel, overload)));
        let Some((_, kernel, overload)) = usable.min_by_key(|(cost, ..)| *cost) else {
            return Err(no_overload(name, &args, &function.overloads));
        };
        let mut exprs = Vec::new();
        for (arg, to) in args.into_iter().zip(&overload.params) {
            exprs.push(self.cast(arg, to)?.expr);
        }
        check_pattern(name, &exprs, overload)?;
        let kernel = Kernel::Overload {
            name: kernel.to_string(),
        };
        Ok(TypedExpr::new(
            kernel.apply(exprs, overload.returns.clone()),
            overload.returns.clone(),
        ))
    }

    /// How far-fetched the casts are that the overload needs. `None` if it cannot take the
    /// arguments.
    fn cost(&self, overload: &Overload, args: &[TypedExpr]) -> Option<u32> {
        if overload.params.len() != args.len() {
            return None;
        }
        args.iter()
            .zip(&overload.params)
            .map(|(arg, to)| self.cast_cost(arg, to))
            .sum()
    }

    fn unknown_function(&self, name: &str, args: &[TypedExpr]) -> Error {
        if !name.starts_with(char::is_alphabetic) {
            return wrong_arguments(name, args);
        }
        let types: Vec<String> = args.iter().map(|arg| type_name(&arg.ty)).collect();
        let call = format!("{name}({})", types.join(", "));
        let message = format!(
            "the function `{call}` is unknown or not supported in the {} dialect",
            self.dialect
        );
        let similar = self
            .functions()
            .names()
            .filter(|known| known.len().abs_diff(name.len()) <= 2);
        Error::new(Code::UnknownFunction, message).suggest(name, similar)
    }

    /// A NULL of no type. It keeps `args`, which may hold aggregates and columns that the query
    /// depends on.
    pub fn unknown(&self, args: Vec<TypedExpr>) -> TypedExpr {
        let args = args.into_iter().map(|arg| arg.expr).collect();
        TypedExpr::new(typed_null(args, DataType::Null), DataType::Null)
    }

    /// `result`, or NULL where `value` is.
    pub fn unless_null(
        &self,
        value: &TypedExpr,
        result: TypedExpr,
        name: &str,
    ) -> Result<TypedExpr> {
        self.choose(vec![value.expr.clone().is_not_null()], vec![result], name)
    }
}

fn no_overload(name: &str, args: &[TypedExpr], overloads: &[(&str, &Overload)]) -> Error {
    let error = wrong_arguments(name, args);
    if overloads.is_empty() {
        return error;
    }
    if name.starts_with(char::is_alphabetic) {
        let signature = |(_, overload): &(_, &Overload)| {
            let params: Vec<String> = overload.params.iter().map(type_name).collect();
            format!("({})", params.join(", "))
        };
        let signatures: Vec<String> = overloads.iter().map(signature).collect();
        error.hint(format!("it takes {}", signatures.join(" or ")))
    } else if args
        .iter()
        .any(|arg| arg.kind == ValueKind::Plain && arg.ty == TEXT)
    {
        error.hint("cast the text, or join texts with ||")
    } else {
        error.hint("cast one of them")
    }
}

/// Tries a constant format, pattern or zone on a harmless value, so that a fault in it is found
/// before any row is read.
fn check_pattern(name: &str, args: &[Expr], overload: &Overload) -> Result<()> {
    let takes_pattern = name.contains("regex")
        || matches!(
            name,
            "strftime" | "try_strptime" | "to_char" | "timezone" | "similar to"
        );
    if !takes_pattern {
        return Ok(());
    }
    let subject = usize::from(name == "timezone");
    let mut samples = Vec::new();
    for (position, (arg, ty)) in args.iter().zip(&overload.params).enumerate() {
        let sample = if position == subject {
            ScalarValue::new_default(ty).ok()
        } else {
            arg.as_literal().cloned()
        };
        let Some(sample) = sample else { return Ok(()) };
        samples.push(Operand {
            values: sample.to_array()?,
            constant: true,
        });
    }
    (overload.run)(&KernelCall {
        args: samples,
        rows: 1,
        returns: &overload.returns,
        body: None,
    })?;
    Ok(())
}
