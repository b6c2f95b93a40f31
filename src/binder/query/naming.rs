//! The names of columns that have no alias.

use sqlparser::ast::{
    self, AccessExpr, BinaryOperator, FunctionArg, FunctionArgExpr, FunctionArguments,
};

use crate::binder::StatementBinder;
use crate::binder::scope::NameScope;
use crate::binder::types::type_names::resolve;
use crate::dialect::ColumnNames;
use crate::functions::types::type_name;

impl StatementBinder<'_> {
    pub fn column_name(&self, expr: &ast::Expr, scope: &NameScope) -> String {
        match self.rules().queries.column_names {
            ColumnNames::ByExpression => self.name_by_expression(expr, scope),
            ColumnNames::ByFunctionOrColumn => self
                .postgres_name(expr)
                .unwrap_or_else(|| "?column?".to_owned()),
        }
    }

    fn name_by_expression(&self, expr: &ast::Expr, scope: &NameScope) -> String {
        let name = match expr {
            ast::Expr::Nested(inner) => return self.column_name(inner, scope),
            ast::Expr::Identifier(name) => Some((name, None)),
            ast::Expr::CompoundIdentifier(parts) => {
                parts.last().map(|name| (name, parts.iter().nth_back(1)))
            }
            _ => None,
        };
        let Some((name, table)) = name else {
            return self.duckdb_text(expr);
        };
        // A column keeps the case in which it was defined.
        let qualifier: Vec<String> = table.map(|table| table.value.clone()).into_iter().collect();
        let defined = self
            .find_column(&scope.input.columns, &qualifier, &name.value)
            .ok()
            .flatten();
        defined.map_or(&name.value, |column| &column.name).clone()
    }

    fn postgres_name(&self, expr: &ast::Expr) -> Option<String> {
        use ast::Expr as Sql;
        let spell = |name: &ast::Ident| self.dialect.syntax().spell(name);
        match expr {
            Sql::Identifier(name) => Some(spell(name)),
            Sql::CompoundIdentifier(parts) => parts.last().map(spell),
            Sql::CompoundFieldAccess { root, access_chain } => {
                let field = access_chain.iter().rev().find_map(|step| match step {
                    AccessExpr::Dot(field) => Some(field),
                    AccessExpr::Subscript(_) => None,
                });
                self.postgres_name(field.unwrap_or(root))
            }
            Sql::Function(function) => self.spell_all(&function.name).pop(),
            Sql::Nested(inner) | Sql::Collate { expr: inner, .. } => self.postgres_name(inner),
            Sql::Cast {
                expr, data_type, ..
            } => Some(self.postgres_cast_name(expr, data_type)),
            Sql::TypedString(typed) => Some(cast_column_name(&typed.data_type)),
            Sql::Subquery(query) => match query.body.as_select()?.projection.first()? {
                ast::SelectItem::ExprWithAlias { alias, .. } => Some(spell(alias)),
                ast::SelectItem::UnnamedExpr(expr) => self.postgres_name(expr),
                _ => None,
            },
            Sql::Case { else_result, .. } => match else_result.as_deref() {
                Some(
                    result @ (Sql::Identifier(_) | Sql::CompoundIdentifier(_) | Sql::Function(_)),
                ) => self.postgres_name(result),
                _ => Some("case".to_owned()),
            },
            _ => postgres_keyword_name(expr).map(str::to_owned),
        }
    }

    fn postgres_cast_name(&self, value: &ast::Expr, ty: &ast::DataType) -> String {
        use ast::Expr as Sql;
        // The name of these forms gives way to the type's, unless it is that of a column.
        let has_weak_name = matches!(
            value,
            Sql::Cast { .. } | Sql::Case { .. } | Sql::TypedString(_) | Sql::Interval(_)
        );
        match self.postgres_name(value) {
            Some(name) if !has_weak_name || name_of_column(value) == Some(&name) => name,
            _ => cast_column_name(ty),
        }
    }

    /// DuckDB names a column by its own rendering of the expression. The common forms are rendered
    /// alike here.
    #[recursive::recursive]
    pub fn duckdb_text(&self, expr: &ast::Expr) -> String {
        use ast::Expr as Sql;
        match expr {
            Sql::Nested(inner) => self.duckdb_text(inner),
            Sql::BinaryOp { left, op, right } => {
                let op = if *op == BinaryOperator::NotEq {
                    "!=".to_owned()
                } else {
                    op.to_string()
                };
                format!(
                    "({} {op} {})",
                    self.duckdb_text(left),
                    self.duckdb_text(right)
                )
            }
            Sql::IsNull(value) => format!("({} IS NULL)", self.duckdb_text(value)),
            Sql::IsNotNull(value) => format!("({} IS NOT NULL)", self.duckdb_text(value)),
            Sql::Cast {
                kind,
                expr: value,
                data_type,
                ..
            } => {
                let ty = resolve(data_type, self.dialect)
                    .map_or_else(|_| data_type.to_string(), |ty| type_name(&ty));
                let prefix = if *kind == ast::CastKind::TryCast {
                    "TRY_"
                } else {
                    ""
                };
                format!("{prefix}CAST({} AS {ty})", self.duckdb_text(value))
            }
            Sql::Function(ast::Function {
                name,
                args: FunctionArguments::List(list),
                over: None,
                filter: None,
                ..
            }) if list.clauses.is_empty() => {
                let name = name.to_string().to_lowercase();
                let arg = |arg: &FunctionArg| match arg {
                    FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => self.duckdb_text(expr),
                    other => other.to_string(),
                };
                let args = list.args.iter().map(arg).collect::<Vec<_>>().join(", ");
                let distinct =
                    if list.duplicate_treatment == Some(ast::DuplicateTreatment::Distinct) {
                        "DISTINCT "
                    } else {
                        ""
                    };
                match (name.as_str(), args.as_str()) {
                    ("count", "*" | "") => "count_star()".to_owned(),
                    ("coalesce" | "ifnull", _) => format!("COALESCE({args})"),
                    _ => format!("{name}({distinct}{args})"),
                }
            }
            other => other.to_string(),
        }
    }
}

/// The column under any casts.
fn name_of_column(expr: &ast::Expr) -> Option<&String> {
    match expr {
        ast::Expr::Cast { expr, .. } | ast::Expr::Nested(expr) => name_of_column(expr),
        ast::Expr::Identifier(name) => Some(&name.value),
        ast::Expr::CompoundIdentifier(parts) => parts.last().map(|name| &name.value),
        _ => None,
    }
}

/// PostgreSQL's name for the column of a form with a grammar of its own.
fn postgres_keyword_name(expr: &ast::Expr) -> Option<&'static str> {
    use ast::Expr as Sql;
    Some(match expr {
        Sql::Trim {
            trim_where: Some(ast::TrimWhereField::Leading),
            ..
        } => "ltrim",
        Sql::Trim {
            trim_where: Some(ast::TrimWhereField::Trailing),
            ..
        } => "rtrim",
        Sql::Trim { .. } => "btrim",
        Sql::Substring {
            shorthand: true, ..
        } => "substr",
        Sql::Substring { .. } => "substring",
        Sql::Extract { .. } => "extract",
        Sql::Position { .. } => "position",
        Sql::Overlay { .. } => "overlay",
        Sql::Ceil { .. } => "ceil",
        Sql::Floor { .. } => "floor",
        Sql::AtTimeZone { .. } => "timezone",
        Sql::Exists { negated: false, .. } => "exists",
        Sql::Interval(_) => "interval",
        Sql::Array(_) => "array",
        Sql::Tuple(_) => "row",
        _ => return None,
    })
}

fn cast_column_name(ty: &ast::DataType) -> String {
    let written = ty.to_string().to_lowercase();
    let name = match written.split(['(', '[']).next().unwrap_or_default() {
        "smallint" => "int2",
        "int" | "integer" => "int4",
        "bigint" => "int8",
        "real" => "float4",
        "float" | "double precision" => "float8",
        "decimal" => "numeric",
        "boolean" => "bool",
        "character varying" => "varchar",
        "char" | "character" => "bpchar",
        "timestamp with time zone" => "timestamptz",
        "timestamp without time zone" => "timestamp",
        other => other,
    };
    name.to_owned()
}
