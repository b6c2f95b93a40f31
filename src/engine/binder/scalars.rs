//! Conditional, numeric and text functions whose types depend on their arguments.

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::DataType::{self, *};
use datafusion::functions as builtin;
use datafusion::logical_expr::{Expr, Operator, ScalarUDF};

use super::Planner;
use super::calls::wrong_arguments;
use super::coerce::Meeting;
use super::compare::sortable;
use super::nodes::has_aggregate;
use super::scope::{Kind, Typed};
use crate::engine::functions::arithmetic::Arithmetic;
use crate::engine::functions::printf::Template;
use crate::engine::functions::rounding::Rounding;
use crate::engine::functions::types::*;
use crate::engine::functions::{Call, apply, failure, lists, strings};
use crate::error::Result;

fn exprs(values: Vec<Typed>) -> Vec<Expr> {
    values.into_iter().map(|value| value.expr).collect()
}

impl Planner<'_> {
    pub(super) fn general_function(&self, name: &str, args: &[Typed]) -> Result<Option<Typed>> {
        let duckdb = !self.is_postgres();
        Ok(Some(match (name, args) {
            // DataFusion's COALESCE computes each argument twice.
            ("coalesce" | "ifnull", [_, ..]) if args.iter().any(|arg| arg.expr.is_volatile()) => {
                let list = self.call("list_value", args.to_vec())?;
                let ty = element_of(&list.ty).cloned().unwrap_or(Null);
                Typed::new(lists::first_present(list.expr, ty.clone()), ty)
            }
            ("coalesce", [_, ..]) | ("ifnull", [_, _]) => self.among(builtin::core::coalesce(), name, args)?,
            ("greatest" | "least", [first, rest @ ..]) if args.iter().any(|arg| arg.ty == INTERVAL) => {
                let op = if name == "greatest" { Operator::Gt } else { Operator::Lt };
                rest.iter().try_fold(first.clone(), |best, next| {
                    let better =
                        self.compare(next.clone(), op, best.clone())?.or(sortable(best.clone()).expr.is_null());
                    self.choose(vec![better], vec![next.clone(), best], name)
                })?
            }
            ("greatest", [_, ..]) => self.among(builtin::core::greatest(), name, args)?,
            ("least", [_, ..]) => self.among(builtin::core::least(), name, args)?,
            ("nullif", [value, _]) if value.expr.is_volatile() => self.among(builtin::core::nullif(), name, args)?,
            ("nullif", [value, other]) => {
                let same = self.compare(value.clone(), Operator::Eq, other.clone())?;
                self.choose(vec![same], vec![Typed::null(), value.clone()], name)?
            }
            ("if", [test, results @ ..]) if duckdb && results.len() == 2 => {
                self.choose(vec![self.condition(test.clone(), "the test of if")?], results.to_vec(), name)?
            }
            ("num_nulls" | "num_nonnulls", [_, ..]) => args.iter().try_fold(Typed::literal(0), |count, arg| {
                let test =
                    if name == "num_nulls" { arg.expr.clone().is_null() } else { arg.expr.clone().is_not_null() };
                self.arithmetic(Arithmetic::Add, count, self.cast(Typed::boolean(test), &Int32)?)
            })?,
            ("typeof", [value]) if duckdb => {
                let name = if value.is_json() {
                    "JSON".to_owned()
                } else if value.ty.is_null() {
                    "\"NULL\"".to_owned()
                } else {
                    type_name(&value.ty)
                };
                self.about(value, name)?
            }
            ("pg_typeof", [value]) if !duckdb => self.about(value, postgres_type_name(value))?,
            ("try", [value]) if duckdb => self.attempt(value)?,
            ("error", [message]) if duckdb => {
                let raise = |call: &Call| {
                    Err(failure(call.args[0].values.as_string_view().iter().flatten().next().unwrap_or_default()))
                };
                Typed::new(apply("raise", vec![self.cast(message.clone(), &TEXT)?.expr], Null, raise), Null)
            }
            ("random", []) => Typed::new(builtin::math::random().call(Vec::new()), Float64),
            ("uuid" | "uuidv4" | "gen_random_uuid", []) => {
                self.cast(Typed::new(builtin::string::uuid().call(Vec::new()), Utf8), &TEXT)?
            }
            _ => return Ok(None),
        }))
    }

    /// A constant that describes `value`. An aggregate in it still makes the query one.
    fn about(&self, value: &Typed, text: String) -> Result<Typed> {
        if !has_aggregate(&value.expr) {
            return Ok(Typed::text(text));
        }
        self.choose(vec![value.expr.clone().is_null()], vec![Typed::text(&text), Typed::text(text)], "typeof")
    }

    /// A built-in that gives one of its arguments.
    fn among(&self, function: Arc<ScalarUDF>, name: &str, args: &[Typed]) -> Result<Typed> {
        let args = self.unify(args.to_vec(), Meeting::Choice, name)?;
        let shape = args[0].like(Expr::default());
        Ok(if shape.ty.is_null() { self.unknown(args) } else { shape.like(function.call(exprs(args))) })
    }

    pub(super) fn number_function(&self, name: &str, args: &[Typed]) -> Result<Option<Typed>> {
        let exact = |value: &Typed| decimal_shape(&value.ty).is_some();
        Ok(Some(match (name, args) {
            ("pi", []) => Typed::literal(std::f64::consts::PI),
            ("abs", [value]) => self.negate(value.clone(), true)?,
            ("mod", [left, right]) => self.arithmetic(Arithmetic::Remainder, left.clone(), right.clone())?,
            ("add", [left, right]) => self.arithmetic(Arithmetic::Add, left.clone(), right.clone())?,
            ("subtract", [left, right]) => self.arithmetic(Arithmetic::Subtract, left.clone(), right.clone())?,
            ("multiply", [left, right]) => self.arithmetic(Arithmetic::Multiply, left.clone(), right.clone())?,
            ("divide", [left, right]) => self.arithmetic(Arithmetic::IntegerDivide, left.clone(), right.clone())?,
            ("div", [left, right]) if self.is_postgres() => {
                let (left, right) = (self.numeric(left.clone())?, self.numeric(right.clone())?);
                let whole = self.arithmetic(
                    Arithmetic::Subtract,
                    left.clone(),
                    self.arithmetic(Arithmetic::Remainder, left, right.clone())?,
                )?;
                self.cast(self.arithmetic(Arithmetic::Divide, whole, right)?, &HUGEINT)?
            }
            ("factorial", [_]) => self.cast(self.overloaded(name, args.to_vec())?, &HUGEINT)?,
            ("trim_scale", [value]) if self.is_postgres() => self.numeric(value.clone())?.of_kind(Kind::Numeric),
            ("xor", [left, right]) => self.bitwise(left.clone(), Operator::BitwiseXor, right.clone())?,
            ("round", [value, digits @ ..]) if digits.len() <= 1 => {
                self.round(Rounding::Nearest, value, digits.first())?
            }
            ("trunc", [value, digits @ ..]) if digits.len() <= 1 => {
                self.round(Rounding::TowardZero, value, digits.first())?
            }
            ("round_even" | "roundbankers", [value, digits]) => {
                self.round(Rounding::Even, &self.cast(value.clone(), &Float64)?, Some(digits))?
            }
            ("floor", [value]) => self.round(Rounding::Down, value, None)?,
            ("ceil" | "ceiling", [value]) => self.round(Rounding::Up, value, None)?,
            ("sign", [value]) => {
                let ty = if !self.is_postgres() {
                    Int8
                } else if matches!(value.ty, Decimal128(..)) {
                    Decimal128(1, 0)
                } else {
                    Float64
                };
                self.cast(self.overloaded(name, args.to_vec())?, &ty)?
            }
            ("gcd" | "lcm", [left, right]) if self.is_postgres() => self.cast(
                self.overloaded(name, args.to_vec())?,
                &self.common_type(&[left, right], Meeting::Choice, name)?,
            )?,
            // With a NUMERIC argument PostgreSQL gives a NUMERIC, which can be rounded to some decimals.
            ("sqrt" | "exp" | "ln" | "log" | "log10" | "power" | "pow", [_, ..])
                if self.is_postgres()
                    && args.iter().all(exact)
                    && (name == "log" && args.len() == 2 || args.iter().any(|arg| !arg.ty.is_integer())) =>
            {
                self.numeric(self.overloaded(name, args.to_vec())?)?
            }
            _ => return Ok(None),
        }))
    }

    fn round(&self, mode: Rounding, value: &Typed, digits: Option<&Typed>) -> Result<Typed> {
        let postgres = self.is_postgres();
        let value = match &value.ty {
            Float32 if !postgres => value.clone(),
            Decimal128(..) => value.clone(),
            ty if ty.is_integer() && postgres && digits.is_some() => self.numeric(value.clone())?,
            ty if ty.is_integer() && !postgres && matches!(mode, Rounding::Nearest | Rounding::TowardZero) => {
                value.clone()
            }
            _ => self
                .coerce(value.clone(), &Float64, "the value to round")
                .map_err(|_| wrong_arguments(mode.name(), std::slice::from_ref(value)))?,
        };
        let digits = digits.map_or(Ok(Typed::literal(0_i64)), |digits| {
            self.coerce(digits.clone(), &Int64, "the number of decimals")
        })?;
        let mode = if postgres && value.ty == Float64 && mode == Rounding::Nearest && digits.as_integer() == Some(0) {
            Rounding::Even
        } else {
            mode
        };
        let (ty, kind): (DataType, _) = match (&value.ty, digits.as_integer()) {
            (Decimal128(precision, scale), Some(digits)) => {
                let kept = digits.clamp(0, if postgres { 38 } else { (*scale).into() }) as i8;
                let precision = if postgres { (*precision as i8 - scale + kept + 1).min(38) as u8 } else { *precision };
                (Decimal128(precision, kept), Kind::Plain)
            }
            (Decimal128(_, scale), None) if postgres => (Decimal128(38, *scale), Kind::Numeric),
            (ty, _) => (ty.clone(), Kind::Plain),
        };
        Ok(Typed { expr: mode.expr(value.expr, digits.expr, ty.clone()), ty, kind })
    }

    pub(super) fn text_function(&self, name: &str, args: &[Typed]) -> Result<Option<Typed>> {
        let texts = || args.iter().map(|arg| self.displayed(arg.clone())).collect::<Result<Vec<_>>>();
        Ok(Some(match (name, args) {
            ("concat", [_, ..]) if self.is_postgres() || args.iter().all(|arg| element_of(&arg.ty).is_none()) => {
                Typed::new(strings::join(Typed::text("").expr, exprs(texts()?)), TEXT)
            }
            ("concat_ws", [_, _, ..]) => {
                let mut texts = exprs(texts()?);
                Typed::new(strings::join(texts.remove(0), texts), TEXT)
            }
            ("printf" | "format", [template, values @ ..]) => {
                let template = self.coerce(template.clone(), &TEXT, &format!("the first argument of {name}"))?;
                let (style, values) = match name {
                    _ if self.is_postgres() => (Template::Postgres, texts()?.split_off(1)),
                    "printf" => (Template::Percent, values.to_vec()),
                    _ => (Template::Braces, values.to_vec()),
                };
                Typed::new(style.expr(template.expr, exprs(values)), TEXT)
            }
            ("quote_literal" | "quote_nullable", [value]) if value.ty != TEXT => {
                self.call(name, vec![self.cast(value.clone(), &TEXT)?])?
            }
            ("to_char", [number, format]) if number.ty.is_numeric() => {
                self.overloaded("number to_char", vec![self.cast(number.clone(), &TEXT)?, format.clone()])?
            }
            ("regexp_extract", [text, pattern, names]) if element_of(&names.ty).is_some() => {
                let groups = self.constant_list(names, "the names of the groups")?.into_iter().zip(1..);
                let field = |(name, group): (Typed, i64)| {
                    let value =
                        self.overloaded("regexp_extract", vec![text.clone(), pattern.clone(), Typed::literal(group)])?;
                    Ok((self.constant_text(&name, "the name of a group")?, value))
                };
                let fields = self.pack(None, groups.map(field).collect::<Result<_>>()?, false)?;
                self.choose(vec![text.expr.clone().is_not_null()], vec![fields], name)?
            }
            ("to_number", [_, _]) => self.numeric(self.overloaded(name, args.to_vec())?)?,
            ("to_hex", [number]) if self.is_postgres() && number.ty == Int32 => {
                self.overloaded("narrow to_hex", args.to_vec())?
            }
            ("lower" | "lcase" | "upper" | "ucase", [text]) => {
                let text = self.coerce(text.clone(), &TEXT, &format!("the argument of {name}"))?;
                Typed::new(strings::change_case(text.expr, name.starts_with('u'), self.dialect), TEXT)
            }
            _ => return Ok(None),
        }))
    }

    /// A value as the database prints it, which for PostgreSQL's booleans is not their cast to text.
    pub(super) fn displayed(&self, value: Typed) -> Result<Typed> {
        let shorten = self.is_postgres() && value.ty == Boolean;
        let text = self.cast(value, &TEXT)?;
        if shorten { self.overloaded("left", vec![text, Typed::literal(1)]) } else { Ok(text) }
    }
}

fn postgres_type_name(value: &Typed) -> String {
    let name = match (&value.ty, value.kind) {
        (List(element), _) => {
            return format!("{}[]", postgres_type_name(&Typed::new(Expr::default(), element.data_type().clone())));
        }
        (Null, _) | (_, Kind::Untyped) => "unknown",
        (_, Kind::Json) => "json",
        (_, Kind::Jsonb) => "jsonb",
        (Float32, _) => "real",
        (Float64, _) => "double precision",
        (Decimal128(..), _) => "numeric",
        (Utf8View, _) => "text",
        (BinaryView, _) => "bytea",
        (Time64(_), _) => "time without time zone",
        (Timestamp(_, None), _) => "timestamp without time zone",
        (Struct(_), _) => "record",
        (other, _) => return type_name(other).to_lowercase(),
    };
    name.to_owned()
}
