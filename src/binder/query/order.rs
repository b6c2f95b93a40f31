//! ORDER BY and DISTINCT, and the last steps of a query, which apply them and its LIMIT.

use datafusion::functions_window::row_number::row_number_udwf;
use datafusion::logical_expr::{LogicalPlan, SortExpr, lit};
use sqlparser::ast::{self, OrderByKind, OrderByOptions};

use super::limit::OrderAndLimit;
use crate::binder::StatementBinder;
use crate::binder::expr::Allowed;
use crate::binder::expr::equality::{equality_key, sortable};
use crate::binder::nodes::{filter, project};
use crate::binder::scope::{BoundRelation, NameScope, NamedExpr, TypedExpr, position_in};
use crate::error::{Code, Error, Result};

#[derive(Clone)]
pub struct SortKey {
    pub value: TypedExpr,
    pub ascending: bool,
    pub nulls_first: bool,
}

impl SortKey {
    /// A NULL inside a list or a struct is the greatest value, wherever the key's own NULLs go.
    /// Arrow puts both alike.
    fn sorts(self) -> Vec<SortExpr> {
        if !self.value.ty.is_nested() || self.nulls_first != self.ascending {
            return vec![SortExpr::new(
                sortable(self.value).expr,
                self.ascending,
                self.nulls_first,
            )];
        }
        let nulls = SortExpr::new(self.value.expr.clone().is_null(), !self.nulls_first, false);
        vec![
            nulls,
            SortExpr::new(sortable(self.value).expr, self.ascending, !self.ascending),
        ]
    }
}

pub fn sorts(keys: impl IntoIterator<Item = SortKey>) -> Vec<SortExpr> {
    keys.into_iter().flat_map(SortKey::sorts).collect()
}

impl StatementBinder<'_> {
    /// NULL sorts last, except that PostgreSQL counts it as the greatest value.
    fn sort_key(&self, value: TypedExpr, options: OrderByOptions) -> SortKey {
        let ascending = options.asc.unwrap_or(true);
        SortKey {
            value,
            ascending,
            nulls_first: options
                .nulls_first
                .unwrap_or(self.rules().queries.nulls_first_when_descending && !ascending),
        }
    }

    /// The ORDER BY of an aggregate or a window.
    pub fn inner_order(
        &mut self,
        keys: &[ast::OrderByExpr],
        scope: &NameScope,
    ) -> Result<Vec<SortKey>> {
        keys.iter()
            .map(|key| {
                self.expr(&key.expr, scope)
                    .map(|value| self.sort_key(value, key.options))
            })
            .collect()
    }

    pub fn sort_keys(
        &mut self,
        order_and_limit: &OrderAndLimit,
        columns: &[NamedExpr],
        scope: &NameScope,
    ) -> Result<Vec<SortKey>> {
        match order_and_limit.order_by {
            None => Ok(Vec::new()),
            Some(OrderByKind::All(options)) => Ok(columns
                .iter()
                .map(|column| self.sort_key(column.value.clone(), *options))
                .collect()),
            Some(OrderByKind::Expressions(keys)) => {
                let mut order = Vec::new();
                for key in keys {
                    let values = self.key_values(&key.expr, columns, scope, "ORDER BY")?;
                    order.extend(
                        values
                            .into_iter()
                            .map(|value| self.sort_key(value, key.options)),
                    );
                }
                Ok(order)
            }
        }
    }

    /// What one item of ORDER BY or DISTINCT ON stands for.
    pub fn key_values(
        &mut self,
        key: &ast::Expr,
        columns: &[NamedExpr],
        scope: &NameScope,
        clause: &str,
    ) -> Result<Vec<TypedExpr>> {
        if let ast::Expr::Collate { expr, collation } = key {
            let value = self.output_or_expr(expr, columns, scope, clause)?;
            return Ok(vec![self.collate(value, collation)?]);
        }
        Ok(match self.for_each_column(key, scope)? {
            Some(each) => each.into_iter().map(|column| column.value).collect(),
            None => vec![self.output_or_expr(key, columns, scope, clause)?],
        })
    }

    /// An output column by its name or position, or else an expression on the input.
    fn output_or_expr(
        &mut self,
        expr: &ast::Expr,
        columns: &[NamedExpr],
        scope: &NameScope,
        clause: &str,
    ) -> Result<TypedExpr> {
        if let ast::Expr::Identifier(name) = expr {
            let spelled = self.dialect.syntax().spell(name);
            if let Some(column) = position_in(&spelled).and_then(|position| columns.get(position)) {
                return Ok(column.value.clone());
            }
            let mut found = columns
                .iter()
                .rev()
                .filter(|column| self.dialect.syntax().same_name(&column.name, &spelled));
            if let Some(last) = found.next() {
                let aliased = scope
                    .aliases
                    .iter()
                    .any(|alias| self.dialect.syntax().same_name(&alias.name, &spelled));
                if !aliased && found.any(|other| other.value.expr != last.value.expr) {
                    return Err(Error::new(
                        Code::AmbiguousColumn,
                        format!("`{spelled}` is ambiguous in {clause}"),
                    )
                    .at(name.span));
                }
                return Ok(last.value.clone());
            }
        }
        self.position_or_expr(expr, columns, scope, clause)
    }

    pub fn position_or_expr(
        &mut self,
        expr: &ast::Expr,
        columns: &[NamedExpr],
        scope: &NameScope,
        clause: &str,
    ) -> Result<TypedExpr> {
        let ast::Expr::Value(ast::ValueWithSpan {
            value: ast::Value::Number(digits, _),
            span,
        }) = expr
        else {
            return self.expr(expr, scope);
        };
        match digits
            .parse::<usize>()
            .ok()
            .and_then(|position| columns.get(position.checked_sub(1)?))
        {
            Some(column) => Ok(column.value.clone()),
            None if scope.input.has_unknown_columns => Ok(TypedExpr::null()),
            None => Err(Error::invalid(format!(
                "{clause} {digits} is not a position from 1 to {}",
                columns.len()
            ))
            .at(*span)),
        }
    }

    /// Orders and limits a set operation, VALUES or a query in parentheses.
    pub fn order_result(
        &mut self,
        relation: BoundRelation,
        order_and_limit: &OrderAndLimit,
        outer: Option<&NameScope>,
    ) -> Result<BoundRelation> {
        if order_and_limit.order_by.is_none()
            && order_and_limit.fetch.is_none()
            && order_and_limit.skip.is_none()
        {
            return Ok(relation);
        }
        let order = self.sort_keys(
            order_and_limit,
            &relation.columns,
            &NameScope::new(&relation, outer),
        )?;
        for key in order.iter() {
            self.check_allowed(&key.value.expr, "this ORDER BY", Allowed::RowValues)?;
        }
        Ok(BoundRelation {
            has_unknown_columns: relation.has_unknown_columns,
            ..self.finish_query(
                relation.plan,
                relation.columns,
                None,
                order,
                order_and_limit,
            )?
        })
    }

    /// Computes the output columns and applies DISTINCT, ORDER BY and LIMIT. A key that is not
    /// among the columns is computed beside them, and dropped at the end.
    pub fn finish_query(
        &mut self,
        input: LogicalPlan,
        mut columns: Vec<NamedExpr>,
        distinct_on: Option<Vec<TypedExpr>>,
        order: Vec<SortKey>,
        order_and_limit: &OrderAndLimit,
    ) -> Result<BoundRelation> {
        let width = columns.len();
        let whole_rows = distinct_on
            .as_ref()
            .is_some_and(|keys| keys.iter().eq(columns.iter().map(|column| &column.value)));
        let order_positions: Vec<usize> = order
            .iter()
            .map(|key| find_or_add(&mut columns, &key.value))
            .collect();
        let distinct_positions: Vec<usize> = distinct_on
            .iter()
            .flatten()
            .map(|key| find_or_add(&mut columns, key))
            .collect();
        let BoundRelation {
            mut plan,
            mut columns,
            ..
        } = self.output(input, columns)?;
        // A key may have another collation than the column that holds it.
        let in_column =
            |key: &TypedExpr, position: usize| key.with_expr(columns[position].value.expr.clone());
        let order = order.into_iter().zip(order_positions);
        let sorts = sorts(order.map(|(key, position)| SortKey {
            value: in_column(&key.value, position),
            ..key
        }));

        if whole_rows && columns.len() == width {
            plan = self.distinct_rows(plan, &columns)?;
        } else if let Some(keys) = distinct_on {
            let keys = keys.iter().zip(distinct_positions);
            let keys = keys
                .map(|(key, position)| equality_key(in_column(key, position)))
                .collect();
            let (input, inherited) = self.expose_order(plan)?;
            let (ranked, position) = self.add_ranking(
                input,
                row_number_udwf(),
                keys,
                [sorts.clone(), inherited].concat(),
            )?;
            plan = filter(ranked, [position.eq(lit(1_u64))])?;
        }
        plan = self.sort_and_limit(plan, sorts, order_and_limit)?;
        columns.truncate(width);
        if plan.schema().fields().len() > width {
            plan = project(
                plan,
                columns
                    .iter()
                    .map(|column| column.value.expr.clone())
                    .collect(),
            )?;
        }
        Ok(BoundRelation::new(plan, columns))
    }
}

/// The position of the column that holds `key`, which is added if there is none.
fn find_or_add(columns: &mut Vec<NamedExpr>, key: &TypedExpr) -> usize {
    if let Some(position) = columns
        .iter()
        .position(|column| column.value.expr == key.expr)
    {
        return position;
    }
    columns.push(NamedExpr::new("key", key.clone()));
    columns.len() - 1
}
