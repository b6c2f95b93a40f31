//! CASE, both as the user writes it and as other functions are defined in terms of it.

use arrow::datatypes::DataType;
use datafusion::logical_expr::{Expr, Operator};
use sqlparser::ast;

use super::lazy_conditions::{guarded, lazy_case, may_fail};
use super::place;
use crate::binder::StatementBinder;
use crate::binder::nodes::case;
use crate::binder::scope::{NameScope, TypedExpr, exprs_of};
use crate::binder::size_limit::is_unsafe_to_copy;
use crate::binder::types::coerce::CoercionContext;
use crate::error::Result;

impl StatementBinder<'_> {
    pub(super) fn case(
        &mut self,
        operand: Option<&ast::Expr>,
        branches: &[ast::CaseWhen],
        otherwise: Option<&ast::Expr>,
        scope: &NameScope,
    ) -> Result<TypedExpr> {
        let operand = operand
            .map(|operand| self.expr(operand, scope))
            .transpose()?;
        let mut conditions = Vec::new();
        for branch in branches {
            conditions.push(match operand {
                Some(_) => self.expr(&branch.condition, scope)?,
                None => TypedExpr::boolean(self.predicate(&branch.condition, scope, "WHEN")?),
            });
        }
        let results = self.exprs(
            branches
                .iter()
                .map(|branch| &branch.result)
                .chain(otherwise),
            scope,
        )?;
        let Some(operand) = operand else {
            return self.choose(exprs_of(conditions), results, "CASE");
        };
        let must_compute_once = is_unsafe_to_copy(&operand.expr);
        let choose = |operand: TypedExpr| {
            let tests = conditions.into_iter().zip(branches).map(|(value, branch)| {
                self.compare(operand.clone(), Operator::Eq, value)
                    .map_err(|error| error.at(place(&branch.condition)))
            });
            self.choose(tests.collect::<Result<_>>()?, results, "CASE")
        };
        if must_compute_once {
            self.computed_once(operand, choose)
        } else {
            choose(operand)
        }
    }

    /// The result of the first test that holds. One more result than tests is the ELSE.
    pub fn choose(
        &self,
        mut tests: Vec<Expr>,
        results: Vec<TypedExpr>,
        place: &str,
    ) -> Result<TypedExpr> {
        let mut results = self.unify(results, CoercionContext::Choice, place)?;
        // DataFusion copies the tests of a CASE, so one that is unsafe to copy is computed
        // beforehand, with the rest as its own CASE.
        if let Some(first_unsafe) = tests
            .iter()
            .position(|test| is_unsafe_to_copy(test) && !test.is_volatile())
        {
            let mut later_tests = tests.split_off(first_unsafe);
            let later_results = results.split_off(first_unsafe);
            let rest = self.computed_once(
                TypedExpr::boolean(guarded(later_tests[0].clone())),
                |test| {
                    later_tests[0] = test.expr;
                    self.choose(later_tests, later_results, place)
                },
            );
            results.push(rest?);
        }
        let shape = match results.first() {
            Some(first) if first.ty != DataType::Null => first.with_expr(Expr::default()),
            _ => return Ok(self.unknown(results)),
        };
        let mut results = results.into_iter().map(|result| result.expr);
        let branches: Vec<_> = tests
            .into_iter()
            .map(guarded)
            .zip(results.by_ref())
            .collect();
        let otherwise = results.next();
        // Only the first test is computed for every row.
        let needs_short_circuit = branches
            .iter()
            .flat_map(|(test, result)| [test, result])
            .skip(1)
            .chain(&otherwise)
            .any(may_fail);
        Ok(shape.with_expr(match shape.ty {
            _ if branches.is_empty() => otherwise.unwrap_or_default(),
            DataType::Boolean if needs_short_circuit => lazy_case(branches, otherwise),
            _ => case(branches, otherwise),
        }))
    }
}
