//! Conditional functions, and others that take a value of any type.

use std::sync::Arc;

use arrow::datatypes::DataType::*;
use datafusion::functions as builtin;
use datafusion::logical_expr::{Expr, Operator, ScalarUDF};

use super::type_of::{duckdb_typeof, pg_typeof};
use crate::binder::Planner;
use crate::binder::expr::equality::{has_own_order, sortable};
use crate::binder::nodes::has_aggregate;
use crate::binder::scope::{Typed, exprs_of};
use crate::binder::size_limit::is_deep;
use crate::binder::types::coerce::Meeting;
use crate::binder::types::kind::Kind;
use crate::error::Result;
use crate::functions::Kernel;
use crate::functions::numbers::arithmetic::Arithmetic;
use crate::functions::numbers::floats;
use crate::functions::registry::GeneralFn;
use crate::functions::text::hashing;
use crate::functions::types::*;

impl Planner<'_> {
    pub fn general_function(&self, function: GeneralFn, name: &str, args: &[Typed]) -> Result<Option<Typed>> {
        Ok(Some(match (function, args) {
            (GeneralFn::Coalesce, [_, ..]) | (GeneralFn::IfNull, [_, _]) => self.coalesce(name, args)?,
            (GeneralFn::Greatest | GeneralFn::Least, [_, ..]) if args.iter().any(has_own_order) => {
                let list = self.call("list_value", args.to_vec())?;
                return self.aggregate_list(if function == GeneralFn::Greatest { "max" } else { "min" }, list, &[]);
            }
            (GeneralFn::Greatest, [_, ..]) => self.among(builtin::core::greatest(), name, args)?,
            (GeneralFn::Least, [_, ..]) => self.among(builtin::core::least(), name, args)?,
            (GeneralFn::NullIf, [value, other]) => {
                let same = self.compare(value.clone(), Operator::Eq, other.clone())?;
                self.choose(vec![same], vec![Typed::null(), value.clone()], name)?
            }
            (GeneralFn::If, [test, results @ ..]) if results.len() == 2 => {
                self.choose(vec![self.condition(test.clone(), "the test of if")?], results.to_vec(), name)?
            }
            (GeneralFn::CountNulls | GeneralFn::CountNonNulls, [_, ..]) => {
                self.count_arguments(args, function == GeneralFn::CountNulls)?
            }
            (GeneralFn::TypeOf, [value]) => self.about(value, duckdb_typeof(&value.ty, &value.kind.subtype()))?,
            (GeneralFn::Hash, [_, ..]) => {
                let hashed = args.iter().map(|arg| self.as_hashed(arg.clone())).collect::<Result<_>>()?;
                Typed::new(hashing::hash(exprs_of(hashed)), UInt64)
            }
            (GeneralFn::IsNan, [value]) => Typed::boolean(floats::is_nan(value.expr.clone())),
            (GeneralFn::ConstantOrNull, [value, others @ ..]) if !others.is_empty() => {
                let all_present = others.iter().map(|other| other.expr.clone().is_not_null()).reduce(Expr::and);
                self.choose(Vec::from_iter(all_present), vec![value.clone()], name)?
            }
            (GeneralFn::CastToType, [value, model]) => self.cast(value.clone(), &model.ty)?,
            (GeneralFn::IsOtherBin, [bin]) => match self.other_bin(&bin.ty) {
                Ok(other) => Typed::boolean(self.compare(bin.clone(), Operator::Eq, other)?),
                Err(_) => self.choose(vec![bin.expr.clone().is_not_null()], vec![Typed::literal(false)], name)?,
            },
            (GeneralFn::EnumCode, [value @ Typed { kind: Kind::Enum(_), .. }]) => sortable(value.clone()),
            (
                GeneralFn::EnumFirst | GeneralFn::EnumLast | GeneralFn::EnumRange,
                [Typed { kind: Kind::Enum(labels), .. }],
            ) => {
                let labels = self.call("list_value", labels.iter().map(Typed::text).collect())?;
                match function {
                    GeneralFn::EnumFirst => self.call("list_first", vec![labels])?,
                    GeneralFn::EnumLast => self.call("list_last", vec![labels])?,
                    _ => labels,
                }
            }
            (GeneralFn::PgTypeOf, [value]) => self.about(value, pg_typeof(value))?,
            (GeneralFn::Try, [value]) => self.attempt(value)?,
            (GeneralFn::Raise, [message]) => self.raise(message.clone())?,
            (GeneralFn::Random, []) => Typed::new(builtin::math::random().call(Vec::new()), Float64),
            (GeneralFn::Uuid, []) => {
                self.cast(Typed::new(builtin::string::uuid().call(Vec::new()), Utf8), &TEXT)?.of_kind(Kind::Uuid)
            }
            _ => return Ok(None),
        }))
    }

    /// How many are NULL, or how many are not.
    fn count_arguments(&self, args: &[Typed], nulls: bool) -> Result<Typed> {
        let mut count = Typed::literal(0);
        for arg in args {
            let test = if nulls { arg.expr.clone().is_null() } else { arg.expr.clone().is_not_null() };
            count = self.arithmetic(Arithmetic::Add, count, self.cast(Typed::boolean(test), &Int32)?)?;
        }
        Ok(count)
    }

    pub fn raise(&self, message: Typed) -> Result<Typed> {
        Ok(Typed::new(Kernel::Raise.apply(vec![self.cast(message, &TEXT)?.expr], Null), Null))
    }

    fn as_hashed(&self, value: Typed) -> Result<Typed> {
        match (&value.kind, &value.ty) {
            (Kind::Enum(_), _) => Ok(sortable(value)),
            (Kind::Uuid, List(_)) => self.map_list(value, |element, _| self.as_hashed(element)),
            (Kind::Uuid, Utf8View) => Ok(Typed::new(hashing::uuid_number(value.expr), HUGEINT)),
            _ => Ok(value),
        }
    }

    /// DataFusion's COALESCE computes each argument but the last twice.
    fn coalesce(&self, name: &str, args: &[Typed]) -> Result<Typed> {
        let mut args = self.unify(args.to_vec(), Meeting::Choice, name)?;
        if let Some(deep) = args[..args.len() - 1].iter().position(|arg| is_deep(&arg.expr)) {
            let mut rest = args.split_off(deep);
            args.push(self.computed_once(rest[0].clone(), |value| {
                rest[0] = value;
                self.coalesce(name, &rest)
            })?);
            if let [only] = &args[..] {
                return Ok(only.clone());
            }
        }
        self.among(builtin::core::coalesce(), name, &args)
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
