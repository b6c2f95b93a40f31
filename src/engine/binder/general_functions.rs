//! Conditional functions, and others that take a value of any type.

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::DataType::*;
use datafusion::functions as builtin;
use datafusion::logical_expr::{Expr, Operator, ScalarUDF};

use super::Planner;
use super::coerce::Meeting;
use super::compare::sortable;
use super::nodes::has_aggregate;
use super::scope::{Kind, Typed, exprs_of};
use crate::engine::functions::arithmetic::Arithmetic;
use crate::engine::functions::types::*;
use crate::engine::functions::{Call, apply, failure, lists};
use crate::error::Result;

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
            ("pg_typeof", [value]) if !duckdb => self.about(value, pg_typeof(value))?,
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
        Ok(if shape.ty.is_null() { self.unknown(args) } else { shape.like(function.call(exprs_of(args))) })
    }
}

fn pg_typeof(value: &Typed) -> String {
    let name = match (&value.ty, value.kind) {
        (List(element), _) => {
            return format!("{}[]", pg_typeof(&Typed::new(Expr::default(), element.data_type().clone())));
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
