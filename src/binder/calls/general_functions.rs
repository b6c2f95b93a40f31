//! Conditional functions, and others that take a value of any type.

use std::sync::Arc;

use arrow::datatypes::DataType::*;
use datafusion::functions as builtin;
use datafusion::logical_expr::{Expr, Operator, ScalarUDF};

use super::type_of::{duckdb_typeof, pg_typeof};
use crate::binder::StatementBinder;
use crate::binder::expr::equality::{needs_sort_key, sortable};
use crate::binder::nodes::has_aggregate;
use crate::binder::scope::{TypedExpr, exprs_of};
use crate::binder::size_limit::is_unsafe_to_copy;
use crate::binder::types::coerce::CoercionContext;
use crate::binder::types::value_kind::ValueKind;
use crate::error::Result;
use crate::functions::Kernel;
use crate::functions::numbers::arithmetic::Arithmetic;
use crate::functions::numbers::floats;
use crate::functions::registry::GeneralFn;
use crate::functions::text::hashing;
use crate::functions::types::*;

impl StatementBinder<'_> {
    pub fn general_function(
        &self,
        function: GeneralFn,
        name: &str,
        args: &[TypedExpr],
    ) -> Result<Option<TypedExpr>> {
        Ok(Some(match (function, args) {
            (GeneralFn::Coalesce, [_, ..]) | (GeneralFn::IfNull, [_, _]) => {
                self.coalesce(name, args)?
            }
            (GeneralFn::Greatest | GeneralFn::Least, [_, ..])
                if args.iter().any(needs_sort_key) =>
            {
                let list = self.call("list_value", args.to_vec())?;
                let is_greatest = function == GeneralFn::Greatest;
                return self.aggregate_list(if is_greatest { "max" } else { "min" }, list, &[]);
            }
            (GeneralFn::Greatest, [_, ..]) => self.among(builtin::core::greatest(), name, args)?,
            (GeneralFn::Least, [_, ..]) => self.among(builtin::core::least(), name, args)?,
            (GeneralFn::NullIf, [value, other]) => {
                let same = self.compare(value.clone(), Operator::Eq, other.clone())?;
                self.choose(vec![same], vec![TypedExpr::null(), value.clone()], name)?
            }
            (GeneralFn::If, [test, results @ ..]) if results.len() == 2 => {
                let test = self.condition(test.clone(), "the test of if")?;
                self.choose(vec![test], results.to_vec(), name)?
            }
            (GeneralFn::CountNulls | GeneralFn::CountNonNulls, [_, ..]) => {
                self.count_arguments(args, function == GeneralFn::CountNulls)?
            }
            (GeneralFn::TypeOf, [value]) => {
                self.about(value, duckdb_typeof(&value.ty, &value.kind.subtype()))?
            }
            (GeneralFn::Hash, [_, ..]) => self.hash_arguments(args)?,
            (GeneralFn::IsNan, [value]) => TypedExpr::boolean(floats::is_nan(value.expr.clone())),
            (GeneralFn::ConstantOrNull, [value, others @ ..]) if !others.is_empty() => {
                self.constant_or_null(name, value, others)?
            }
            (GeneralFn::CastToType, [value, model]) => self.cast(value.clone(), &model.ty)?,
            (GeneralFn::IsOtherBin, [bin]) => self.is_other_bin(name, bin)?,
            (GeneralFn::EnumCode, [value]) if matches!(value.kind, ValueKind::Enum(_)) => {
                sortable(value.clone())
            }
            (GeneralFn::EnumFirst | GeneralFn::EnumLast | GeneralFn::EnumRange, [value])
                if let ValueKind::Enum(labels) = &value.kind =>
            {
                self.enum_labels(function, labels)?
            }
            (GeneralFn::PgTypeOf, [value]) => self.about(value, pg_typeof(value))?,
            (GeneralFn::Try, [value]) => self.attempt(value)?,
            (GeneralFn::Raise, [message]) => self.raise(message.clone())?,
            (GeneralFn::Random, []) => {
                TypedExpr::new(builtin::math::random().call(Vec::new()), Float64)
            }
            (GeneralFn::Uuid, []) => {
                let uuid = TypedExpr::new(builtin::string::uuid().call(Vec::new()), Utf8);
                self.cast(uuid, &TEXT)?.with_kind(ValueKind::Uuid)
            }
            _ => return Ok(None),
        }))
    }

    /// `value`, unless one of `others` is NULL.
    fn constant_or_null(
        &self,
        name: &str,
        value: &TypedExpr,
        others: &[TypedExpr],
    ) -> Result<TypedExpr> {
        let all_present = others
            .iter()
            .map(|other| other.expr.clone().is_not_null())
            .reduce(Expr::and);
        self.choose(Vec::from_iter(all_present), vec![value.clone()], name)
    }

    fn is_other_bin(&self, name: &str, bin: &TypedExpr) -> Result<TypedExpr> {
        let Ok(other) = self.other_bin(&bin.ty) else {
            let is_known = bin.expr.clone().is_not_null();
            return self.choose(vec![is_known], vec![TypedExpr::literal(false)], name);
        };
        self.compare(bin.clone(), Operator::Eq, other)
            .map(TypedExpr::boolean)
    }

    /// The first label of an ENUM, its last, or all of them.
    fn enum_labels(&self, function: GeneralFn, labels: &[String]) -> Result<TypedExpr> {
        let labels = self.call("list_value", labels.iter().map(TypedExpr::text).collect())?;
        match function {
            GeneralFn::EnumFirst => self.call("list_first", vec![labels]),
            GeneralFn::EnumLast => self.call("list_last", vec![labels]),
            _ => Ok(labels),
        }
    }

    /// How many are NULL, or how many are not.
    fn count_arguments(&self, args: &[TypedExpr], nulls: bool) -> Result<TypedExpr> {
        let mut count = TypedExpr::literal(0);
        for arg in args {
            let test = if nulls {
                arg.expr.clone().is_null()
            } else {
                arg.expr.clone().is_not_null()
            };
            count = self.arithmetic(
                Arithmetic::Add,
                count,
                self.cast(TypedExpr::boolean(test), &Int32)?,
            )?;
        }
        Ok(count)
    }

    pub fn raise(&self, message: TypedExpr) -> Result<TypedExpr> {
        Ok(TypedExpr::new(
            Kernel::Raise.apply(vec![self.cast(message, &TEXT)?.expr], Null),
            Null,
        ))
    }

    fn hash_arguments(&self, args: &[TypedExpr]) -> Result<TypedExpr> {
        let hashed = args
            .iter()
            .map(|arg| self.as_hashed(arg.clone()))
            .collect::<Result<_>>()?;
        Ok(TypedExpr::new(hashing::hash(exprs_of(hashed)), UInt64))
    }

    fn as_hashed(&self, value: TypedExpr) -> Result<TypedExpr> {
        match (&value.kind, &value.ty) {
            (ValueKind::Enum(_), _) => Ok(sortable(value)),
            (ValueKind::Uuid, List(_)) => {
                self.map_list(value, |element, _| self.as_hashed(element))
            }
            (ValueKind::Uuid, Utf8View) => {
                Ok(TypedExpr::new(hashing::uuid_number(value.expr), HUGEINT))
            }
            _ => Ok(value),
        }
    }

    /// DataFusion's COALESCE computes each argument but the last twice.
    fn coalesce(&self, name: &str, args: &[TypedExpr]) -> Result<TypedExpr> {
        let mut args = self.unify(args.to_vec(), CoercionContext::Choice, name)?;
        if let Some(first_unsafe) = args[..args.len() - 1]
            .iter()
            .position(|arg| is_unsafe_to_copy(&arg.expr))
        {
            let mut rest = args.split_off(first_unsafe);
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
    fn about(&self, value: &TypedExpr, text: String) -> Result<TypedExpr> {
        if !has_aggregate(&value.expr) {
            return Ok(TypedExpr::text(text));
        }
        self.choose(
            vec![value.expr.clone().is_null()],
            vec![TypedExpr::text(&text), TypedExpr::text(text)],
            "typeof",
        )
    }

    /// A built-in that gives one of its arguments.
    fn among(&self, function: Arc<ScalarUDF>, name: &str, args: &[TypedExpr]) -> Result<TypedExpr> {
        let args = self.unify(args.to_vec(), CoercionContext::Choice, name)?;
        let shape = args[0].with_expr(Expr::default());
        Ok(if shape.ty.is_null() {
            self.unknown(args)
        } else {
            shape.with_expr(function.call(exprs_of(args)))
        })
    }
}
