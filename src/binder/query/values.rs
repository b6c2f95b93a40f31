//! `VALUES (1, 'a'), (2, 'b')`.

use std::sync::Arc;

use arrow::datatypes::{Field, Schema};
use datafusion::common::DFSchema;
use datafusion::logical_expr::{LogicalPlan, Union, Values};
use sqlparser::ast;

use super::set_operations::named_like;
use crate::binder::StatementBinder;
use crate::binder::expr::Allowed;
use crate::binder::nodes::all_columns;
use crate::binder::scope::{BoundRelation, NameScope, NamedExpr, TypedExpr};
use crate::binder::types::coerce::CoercionContext;
use crate::error::{Error, Result};

impl StatementBinder<'_> {
    pub(super) fn values(
        &mut self,
        values: &ast::Values,
        outer: Option<&NameScope>,
    ) -> Result<BoundRelation> {
        let nothing = BoundRelation::one_row()?;
        let width = values.rows.first().map_or(0, |row| row.content.len());
        let mut cells: Vec<Vec<TypedExpr>> = vec![Vec::new(); width];
        for row in &values.rows {
            if row.content.len() != width {
                return Err(Error::invalid("the rows of VALUES differ in length")
                    .at(row.opening_token.0.span));
            }
            for (column, value) in cells
                .iter_mut()
                .zip(self.exprs(&row.content, &NameScope::new(&nothing, outer))?)
            {
                self.check_allowed(&value.expr, "VALUES", Allowed::RowValues)?;
                column.push(value);
            }
        }
        let mut rows: Vec<Vec<NamedExpr>> = vec![Vec::new(); values.rows.len()];
        for (index, column) in cells.into_iter().enumerate() {
            let rules = &self.rules().queries;
            let name = format!(
                "{}{}",
                rules.values_column_prefix,
                rules.first_values_column + index
            );
            for (row, value) in
                rows.iter_mut()
                    .zip(self.unify(column, CoercionContext::Choice, "VALUES")?)
            {
                row.push(NamedExpr::new(&name, value));
            }
        }
        let is_constant = |cell: &NamedExpr| {
            self.constant(&cell.value, "VALUES").is_ok() && !cell.value.expr.is_volatile()
        };
        if rows.iter().flatten().all(is_constant) {
            return self.literal_rows(rows);
        }
        let mut rows = rows
            .into_iter()
            .map(|row| self.output(nothing.plan.clone(), row))
            .collect::<Result<Vec<_>>>()?;
        if rows.len() == 1 {
            return Ok(rows.remove(0));
        }
        let first = rows[0].clone();
        let inputs = rows
            .into_iter()
            .map(|row| named_like(row.plan, &first.plan).map(Arc::new))
            .collect::<Result<_>>()?;
        Ok(BoundRelation::new(
            LogicalPlan::Union(Union::try_new_with_loose_types(inputs)?),
            first.columns,
        ))
    }

    fn literal_rows(&mut self, rows: Vec<Vec<NamedExpr>>) -> Result<BoundRelation> {
        let mut columns = rows.first().cloned().unwrap_or_default();
        let fields = columns
            .iter()
            .map(|column| Field::new(self.fresh_name(&column.name), column.value.ty.clone(), true));
        let schema = DFSchema::try_from(Schema::new(fields.collect::<Vec<_>>()))?;
        let values = rows
            .into_iter()
            .map(|row| row.into_iter().map(|cell| cell.value.expr).collect())
            .collect();
        let plan = LogicalPlan::Values(Values {
            schema: Arc::new(schema),
            values,
        });
        for (column, field) in columns.iter_mut().zip(all_columns(&plan)) {
            column.value = column.value.with_expr(field);
        }
        Ok(BoundRelation::new(plan, columns))
    }
}
