//! `USING SAMPLE` and `TABLESAMPLE`. A seed gives the same rows each time, though not those that
//! the databases give.

use arrow::datatypes::DataType;
use datafusion::functions_window::row_number::row_number_udwf;
use datafusion::logical_expr::{Expr, LogicalPlan, lit};
use sqlparser::ast::{self, FunctionArg, FunctionArgExpr, TableSampleKind};

use super::star::call_arguments;
use crate::binder::nodes::{all_columns, extend, filter, limit, sort};
use crate::binder::scope::{BoundRelation, NameScope, TypedExpr, column};
use crate::binder::{StatementBinder, unsupported};
use crate::error::{Error, Result};
use crate::functions::text::hashing;
use crate::sql::SAMPLE;

/// The arguments of `USING SAMPLE`, which the parser gives as the last item of FROM.
pub fn sample_in(item: &ast::TableWithJoins) -> Option<&[FunctionArg]> {
    let ast::TableFactor::Table {
        name,
        args: Some(args),
        ..
    } = &item.relation
    else {
        return None;
    };
    (name.0.last()?.as_ident()?.value == SAMPLE).then_some(&args.args[..])
}

impl StatementBinder<'_> {
    pub fn table_sample(
        &mut self,
        relation: BoundRelation,
        clause: Option<&TableSampleKind>,
    ) -> Result<BoundRelation> {
        let Some(
            TableSampleKind::AfterTableAlias(sample) | TableSampleKind::BeforeTableAlias(sample),
        ) = clause
        else {
            return Ok(relation);
        };
        let args = sample
            .quantity
            .as_ref()
            .and_then(|quantity| call_arguments(&quantity.value, SAMPLE));
        self.sample(
            relation,
            args.ok_or_else(|| unsupported(format!("`{sample}`")))?,
        )
    }

    /// The arguments are the size, its unit, the method and the seed.
    pub fn sample(
        &mut self,
        relation: BoundRelation,
        args: &[FunctionArg],
    ) -> Result<BoundRelation> {
        let exprs = args.iter().filter_map(|arg| match arg {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Some(expr),
            _ => None,
        });
        let values = self.exprs(exprs, &NameScope::new(&BoundRelation::one_row()?, None))?;
        let Ok([size, unit, method, seed]) = <[TypedExpr; 4]>::try_from(values) else {
            return Err(unsupported("this form of sample"));
        };
        let seed = self.constant_integer(seed, "the seed of a sample")?;
        let (plan, drawn) = self.with_random_number(relation.plan, seed)?;
        let plan = match (unit.as_text(), method.as_text()) {
            (Some("rows"), Some("" | "reservoir")) => {
                let Some(rows @ 0..) = self.constant_integer(size, "the size of a sample")? else {
                    return Err(Error::invalid(
                        "the size of a sample cannot be NULL or negative",
                    ));
                };
                limit(sort(plan, vec![drawn.sort(true, false)]), 0, Some(rows))
            }
            (Some("percent"), Some(method @ ("" | "system" | "bernoulli" | "reservoir"))) => {
                let share =
                    self.overloaded("as percentage", vec![self.cast(size, &DataType::Float64)?])?;
                let share = TypedExpr::literal(self.constant(&share, "the size of a sample")?);
                if method == "reservoir" {
                    let (plan, total) = self.add_row_count(plan)?;
                    let (plan, position) = self.add_ranking(
                        plan,
                        row_number_udwf(),
                        Vec::new(),
                        vec![drawn.sort(true, false)],
                    )?;
                    let kept = self.cast(
                        self.overloaded("percent of", vec![share, total])?,
                        &DataType::UInt64,
                    )?;
                    filter(plan, [position.lt_eq(kept.expr)])?
                } else {
                    filter(plan, [(drawn * lit(100.0)).lt(share.expr)])?
                }
            }
            (unit, method) => {
                let unit = unit.unwrap_or_default();
                let method = method.unwrap_or_default();
                return Err(
                    unsupported(format!("a sample in {unit} by the method `{method}`")).hint(
                        "a number of rows takes reservoir; a percentage also takes system and \
                         bernoulli",
                    ),
                );
            }
        };
        Ok(BoundRelation { plan, ..relation })
    }

    /// Adds a number from 0 to 1. With a seed it follows from the row's values, so the order of the
    /// rows does not matter.
    fn with_random_number(
        &mut self,
        plan: LogicalPlan,
        seed: Option<i64>,
    ) -> Result<(LogicalPlan, Expr)> {
        let (plan, number) = match seed {
            None => (plan, self.call("random", Vec::new())?.expr),
            Some(seed) => {
                let row = hashing::hash([vec![lit(seed)], all_columns(&plan)].concat());
                let (plan, copy) =
                    self.add_ranking(plan, row_number_udwf(), vec![row.clone()], Vec::new())?;
                (plan, hashing::fraction(hashing::hash(vec![copy, row])))
            }
        };
        let name = self.fresh_name("drawn");
        Ok((extend(plan, [number.alias(&name)])?, column(&name)))
    }
}
