//! The rows in which two tables differ, summed up by the values of a few columns.

use arrow::array::{AsArray, RecordBatch};
use arrow::compute::concat_batches;
use arrow::datatypes::Int64Type;
use datafusion::functions_aggregate::sum::sum;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, lit};

use crate::dialect::Dialect;
use crate::engine::analysis::plans::named;
use crate::engine::{Engine, Rows};
use crate::error::Result;
use crate::functions::row_digest;
use crate::model::{Column, find_column};

const NET: &str = "net rows";
const DIGEST: &str = "row digest";

/// The rows before a change and after it. Those that both sides have may be left out of both.
#[derive(Clone)]
pub struct Delta<'e> {
    pub old: Option<Rows<'e>>,
    pub new: Option<Rows<'e>>,
}

/// What `Delta::differences` compares and reports.
pub struct DeltaOptions<'a> {
    /// The columns whose values are reported.
    pub by: &'a [Column],
    /// Further columns in which rows may differ.
    pub compared: &'a [Column],
    /// Reports the rows that went apart from those that came, which takes memory for each row and
    /// not for each value.
    pub tells_removals: bool,
    /// Only the rows that pass this are compared.
    pub filter: Option<Expr>,
}

impl Delta<'_> {
    /// The values of `by` at which the sides differ, and in a last column how many more rows the
    /// new side has there.
    pub fn differences(&self, engine: &Engine, comparison: &DeltaOptions) -> Result<RecordBatch> {
        let mut compared = comparison.compared.to_vec();
        compared.retain(|column| {
            !comparison.by.contains(column) && self.old.is_some() && self.new.is_some()
        });
        let mut both: Option<LogicalPlanBuilder> = None;
        for (rows, sign) in [(&self.old, -1), (&self.new, 1)] {
            let Some(rows) = rows else { continue };
            let side = signed(rows, comparison, &compared, sign)?;
            both = Some(match both {
                Some(old) => old.union(side)?,
                None => side.into(),
            });
        }
        let Some(both) = both else {
            return Ok(RecordBatch::new_empty(crate::sources::arrow_schema(&[])));
        };

        let by: Vec<Expr> = comparison
            .by
            .iter()
            .map(|column| named(&column.name))
            .collect();
        let net = sum(named(NET)).alias(NET);
        let differing = if comparison.tells_removals {
            both.aggregate([&by[..], &[named(DIGEST)]].concat(), [net.clone()])?
                .filter(named(NET).not_eq(lit(0_i64)))?
                .aggregate([&by[..], &[named(NET).gt(lit(0_i64))]].concat(), [net])?
        } else {
            both.aggregate(
                by.clone(),
                [net, sum(named(NET) * named(DIGEST)).alias(DIGEST)],
            )?
            .filter(
                named(NET)
                    .not_eq(lit(0_i64))
                    .or(named(DIGEST).not_eq(lit(0_i64))),
            )?
        };
        let plan = differing
            .project(by.into_iter().chain([named(NET)]))?
            .build()?;
        let bytes = self
            .old
            .iter()
            .chain(&self.new)
            .map(|rows| rows.input_bytes)
            .sum();
        let batches = Rows::named_by_schema(engine, plan, bytes).batches()?;
        Ok(concat_batches(&batches[0].schema(), &batches)?)
    }
}

/// The last column of `Delta::differences`: how many more rows the new side has.
pub fn net_rows(differences: &RecordBatch) -> &[i64] {
    let last = differences
        .columns()
        .last()
        .and_then(|column| column.as_primitive_opt::<Int64Type>());
    last.map_or(&[], |net| net.values())
}

/// One side of a delta: its `by` columns, a digest of the `compared` ones, and `sign` as each row's
/// count.
fn signed(
    rows: &Rows,
    comparison: &DeltaOptions,
    compared: &[Column],
    sign: i64,
) -> Result<LogicalPlan> {
    let mut columns = [comparison.by, compared].concat();
    let filtered = comparison.filter.iter().flat_map(Expr::column_refs);
    let filtered: Vec<&str> = filtered.map(|column| column.name.as_str()).collect();
    let mut further = rows.columns()?;
    further.retain(|column| {
        filtered.contains(&column.name.as_str()) && find_column(&columns, &column.name).is_none()
    });
    columns.extend(further);
    let plan = if columns.is_empty() {
        rows.clone()
    } else {
        rows.clone().padded_to(&columns, Dialect::DuckDb)?
    }
    .plan;
    let mut side = LogicalPlanBuilder::from(plan);
    if let Some(filter) = &comparison.filter {
        side = side.filter(filter.clone())?;
    }
    let by = comparison
        .by
        .iter()
        .map(|column| named(&column.name).alias(&column.name));
    let digest = row_digest(compared.iter().map(|column| named(&column.name)).collect());
    Ok(side
        .project(by.chain([digest.alias(DIGEST), lit(sign).alias(NET)]))?
        .build()?)
}
