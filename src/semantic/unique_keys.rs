//! Whether a join "to one" can give a row several partners after all, as one to a table of versions
//! does.

use sqlparser::ast::{BinaryOperator, Expr};

use super::Layer;
use super::expression::{Sql, as_reference, conjuncts};
use super::grouping::select;
use super::joins::JoinStep;
use crate::model::Type;

impl Layer<'_> {
    /// Whether the join may repeat a row. False only if the joined table is known to hold each key
    /// once.
    pub fn may_repeat(&self, step: &JoinStep) -> bool {
        step.fans_out()
            || self
                .repeated_keys(step)
                .is_none_or(|query| !(self.has_no_rows)(&query))
    }

    /// A query for the keys that repeat in the joined table. `None` if the join equates no columns.
    fn repeated_keys(&self, step: &JoinStep) -> Option<String> {
        let condition = self
            .parse_definition(step.defined_in, step.condition)
            .ok()?;
        let key: Vec<Sql> = conjuncts(&condition)
            .into_iter()
            .filter_map(|test| self.equated(test, step))
            .collect();
        if key.is_empty() {
            return None;
        }
        let columns: Vec<String> = key.iter().map(|column| column.text.clone()).collect();
        let are_set: Vec<Sql> = key
            .iter()
            .map(|column| column.map(|name| format!("{name} IS NOT NULL")))
            .collect();
        let keys = select(
            &columns,
            &self.table(step.to).ok()?,
            &are_set,
            columns.len(),
        );
        Some(format!("{keys}\nHAVING count(*) > 1"))
    }

    /// The column of `step.to` that `test` equates with one of `step.from`.
    fn equated(&self, test: &Expr, step: &JoinStep) -> Option<Sql> {
        let Expr::BinaryOp {
            left,
            op: BinaryOperator::Eq,
            right,
        } = test
        else {
            return None;
        };
        // Under a cast two keys may become one, as '1' and '01' do.
        let is_exact = match (self.column_type(left)?, self.column_type(right)?) {
            (Type::Int(_), Type::Int(_)) => true,
            (Type::Float | Type::Double | Type::Interval, _) => false,
            (left, right) => left == right,
        };
        let sides = [as_reference(left)?, as_reference(right)?];
        let (model, column) = sides.into_iter().find(|(model, _)| *model == step.to)?;
        let reads_other_side = sides.iter().any(|(model, _)| *model == step.from);
        (is_exact && reads_other_side).then(|| Sql::column(model, column))
    }
}
