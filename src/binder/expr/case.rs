//! CASE, both as the user writes it and as other functions are defined in terms of it.

use arrow::datatypes::DataType;
use datafusion::logical_expr::{Expr, Operator};
use sqlparser::ast;

use super::lazy_conditions::{guarded, lazy_case, may_fail};
use super::place;
use crate::binder::Planner;
use crate::binder::nodes::case;
use crate::binder::scope::{Env, Typed, exprs_of};
use crate::binder::size_limit::is_deep;
use crate::binder::types::coerce::Meeting;
use crate::error::Result;

impl Planner<'_> {
    pub(super) fn case(
        &mut self,
        operand: Option<&ast::Expr>,
        branches: &[ast::CaseWhen],
        otherwise: Option<&ast::Expr>,
        env: &Env,
    ) -> Result<Typed> {
        let operand = operand.map(|operand| self.expr(operand, env)).transpose()?;
        let mut conditions = Vec::new();
        for branch in branches {
            conditions.push(match operand {
                Some(_) => self.expr(&branch.condition, env)?,
                None => Typed::boolean(self.predicate(&branch.condition, env, "WHEN")?),
            });
        }
        let results = self.exprs(branches.iter().map(|branch| &branch.result).chain(otherwise), env)?;
        let Some(operand) = operand else { return self.choose(exprs_of(conditions), results, "CASE") };
        let is_deep = is_deep(&operand.expr);
        let choose = |operand: Typed| {
            let tests = conditions.into_iter().zip(branches).map(|(value, branch)| {
                self.compare(operand.clone(), Operator::Eq, value).map_err(|error| error.at(place(&branch.condition)))
            });
            self.choose(tests.collect::<Result<_>>()?, results, "CASE")
        };
        if is_deep { self.computed_once(operand, choose) } else { choose(operand) }
    }

    /// The result of the first test that holds. One more result than tests is the ELSE.
    pub fn choose(&self, mut tests: Vec<Expr>, results: Vec<Typed>, place: &str) -> Result<Typed> {
        let mut results = self.unify(results, Meeting::Choice, place)?;
        // DataFusion copies the tests of a CASE, so a deep one is computed beforehand, with the rest as its own CASE.
        if let Some(deep) = tests.iter().position(|test| is_deep(test) && !test.is_volatile()) {
            let mut later_tests = tests.split_off(deep);
            let later_results = results.split_off(deep);
            let rest = self.computed_once(Typed::boolean(guarded(later_tests[0].clone())), |test| {
                later_tests[0] = test.expr;
                self.choose(later_tests, later_results, place)
            });
            results.push(rest?);
        }
        let shape = match results.first() {
            Some(first) if first.ty != DataType::Null => first.like(Expr::default()),
            _ => return Ok(self.unknown(results)),
        };
        let mut results = results.into_iter().map(|result| result.expr);
        let branches: Vec<_> = tests.into_iter().map(guarded).zip(results.by_ref()).collect();
        let otherwise = results.next();
        // Only the first test is computed for every row.
        let needs_short_circuit =
            branches.iter().flat_map(|(test, result)| [test, result]).skip(1).chain(&otherwise).any(may_fail);
        Ok(shape.like(match shape.ty {
            _ if branches.is_empty() => otherwise.unwrap_or_default(),
            DataType::Boolean if needs_short_circuit => lazy_case(branches, otherwise),
            _ => case(branches, otherwise),
        }))
    }
}
