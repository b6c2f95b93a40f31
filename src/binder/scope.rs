//! What binding gives (typed expressions, and relations with named columns), and which names an
//! expression can see.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, ScalarValue};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use sqlparser::ast;

use super::types::value_kind::ValueKind;
use crate::dialect::Dialect;
use crate::error::Result;
use crate::functions::types::HUGEINT;

/// A bound expression with its type.
#[derive(Clone, Debug, PartialEq)]
pub struct TypedExpr {
    pub expr: Expr,
    pub ty: DataType,
    pub kind: ValueKind,
}

impl TypedExpr {
    pub fn new(expr: Expr, ty: DataType) -> Self {
        Self {
            expr,
            ty,
            kind: ValueKind::Plain,
        }
    }

    pub fn boolean(expr: Expr) -> Self {
        Self::new(expr, DataType::Boolean)
    }

    pub fn literal(value: impl Into<ScalarValue>) -> Self {
        let value = value.into();
        Self {
            ty: value.data_type(),
            expr: Expr::Literal(value, None),
            kind: ValueKind::Plain,
        }
    }

    pub fn null() -> Self {
        Self::literal(ScalarValue::Null)
    }

    pub fn text(text: impl Into<String>) -> Self {
        Self::literal(ScalarValue::Utf8View(Some(text.into())))
    }

    pub fn with_kind(self, kind: ValueKind) -> Self {
        Self { kind, ..self }
    }

    /// Another expression of the same type, such as the column that holds this value. It does not
    /// adapt as a literal does.
    pub fn with_expr(&self, expr: Expr) -> Self {
        let kind = if matches!(self.kind, ValueKind::Untyped | ValueKind::Integer) {
            ValueKind::Plain
        } else {
            self.kind.clone()
        };
        Self {
            expr,
            ty: self.ty.clone(),
            kind,
        }
    }

    /// Whether it is of an integer type, HUGEINT among them.
    pub fn is_integer(&self) -> bool {
        self.ty.is_integer() || self.ty == HUGEINT && self.kind != ValueKind::Decimal
    }

    pub fn is_json(&self) -> bool {
        matches!(self.kind, ValueKind::Json | ValueKind::Jsonb) && self.ty == DataType::Utf8View
    }

    pub fn as_text(&self) -> Option<&str> {
        self.expr.as_literal()?.try_as_str()?
    }

    pub fn as_integer(&self) -> Option<i64> {
        if !self.ty.is_integer() {
            return None;
        }
        self.expr
            .as_literal()?
            .cast_to(&DataType::Int64)
            .ok()?
            .try_into()
            .ok()
    }
}

/// A value under the name by which SQL reaches it.
#[derive(Clone, Debug)]
pub struct NamedExpr {
    /// The parts of the table's name, or its alias.
    pub table: Arc<[String]>,
    pub name: String,
    pub value: TypedExpr,
    /// Whether it is a key of `USING`, which only a qualified name reaches.
    pub hidden: bool,
    /// Whether it is the only column of a function in FROM, so that the table's name stands for it
    /// too.
    pub is_whole_row: bool,
}

impl NamedExpr {
    pub fn new(name: impl Into<String>, value: TypedExpr) -> Self {
        Self {
            table: Arc::default(),
            name: name.into(),
            value,
            hidden: false,
            is_whole_row: false,
        }
    }

    /// Whether `qualifier` names this column's table. Either may be the shorter, as a catalog may
    /// be left out.
    pub fn is_in(&self, qualifier: &[String], dialect: Dialect) -> bool {
        let mut parts = self.table.iter().rev().zip(qualifier.iter().rev());
        let fits = qualifier.len() <= self.table.len() || self.table.len() > 1;
        fits && parts.all(|(part, written)| dialect.syntax().same_name(part, written))
    }
}

/// A plan, and the names for its columns. For a whole query they are the plan's fields, in order.
#[derive(Clone)]
pub struct BoundRelation {
    pub plan: LogicalPlan,
    pub columns: Vec<NamedExpr>,
    /// A table in it is unknown, so any name may be one of its columns.
    pub has_unknown_columns: bool,
}

impl BoundRelation {
    pub fn new(plan: LogicalPlan, columns: Vec<NamedExpr>) -> Self {
        Self {
            plan,
            columns,
            has_unknown_columns: false,
        }
    }

    pub fn one_row() -> Result<Self> {
        Ok(Self::new(
            LogicalPlanBuilder::empty(true).build()?,
            Vec::new(),
        ))
    }
}

/// The names that an expression can see.
#[derive(Clone, Copy)]
pub struct NameScope<'a> {
    /// The relation that the expression is computed on.
    pub input: &'a BoundRelation,
    /// The scope of the enclosing query.
    pub outer: Option<&'a NameScope<'a>>,
    /// A lambda's parameters. They hide columns.
    pub locals: &'a [NamedExpr],
    /// The aliases that hide columns, except inside an aggregate: those of aggregates, and in
    /// HAVING others too.
    pub overriding_aliases: &'a [NamedExpr],
    /// The aliases of the select list. A column of the same name hides one.
    pub aliases: &'a [NamedExpr],
    pub windows: &'a [ast::NamedWindowDefinition],
}

impl<'a> NameScope<'a> {
    pub fn new(input: &'a BoundRelation, outer: Option<&'a NameScope<'a>>) -> Self {
        Self {
            input,
            outer,
            locals: &[],
            overriding_aliases: &[],
            aliases: &[],
            windows: &[],
        }
    }

    /// This scope, and then those of the enclosing queries.
    pub fn levels(&self) -> impl Iterator<Item = &NameScope<'a>> {
        std::iter::successors(Some(self), |scope| scope.outer)
    }
}

/// The position of the column that a name such as DuckDB's `#1` stands for, counted from 0.
pub fn position_in(name: &str) -> Option<usize> {
    name.strip_prefix(crate::sql::POSITION)?
        .parse::<usize>()
        .ok()?
        .checked_sub(1)
}

pub fn column(name: &str) -> Expr {
    Expr::Column(Column::new_unqualified(name))
}

/// Turns the columns of `plan` in `expr` into references from a subquery.
pub fn as_outer(expr: Expr, plan: &LogicalPlan) -> Result<Expr> {
    let rewritten = expr.transform(|expr| match expr {
        Expr::Column(column) => {
            let field = plan
                .schema()
                .qualified_field_from_column(&column)?
                .1
                .clone();
            Ok(Transformed::yes(Expr::OuterReferenceColumn(field, column)))
        }
        other => Ok(Transformed::no(other)),
    });
    Ok(rewritten?.data)
}

pub fn exprs_of(values: Vec<TypedExpr>) -> Vec<Expr> {
    values.into_iter().map(|value| value.expr).collect()
}
