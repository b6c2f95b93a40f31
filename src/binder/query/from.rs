//! The items of FROM: tables, files, CTEs and subqueries.

use std::sync::Arc;

use sqlparser::ast::{self, FunctionArg, FunctionArgExpr, Spanned, TableAlias, TableFactor};

use super::decorrelate::outer_references;
use crate::binder::nodes::{all_columns, is_volatile};
use crate::binder::scope::{BoundRelation, NameScope, NamedExpr, TypedExpr};
use crate::binder::{StatementBinder, TablePlan, refuse, unsupported};
use crate::error::{Error, ErrorKind, Result};
use crate::functions::cast;
use crate::functions::types::canonical;

pub fn reads_files(function: &str) -> bool {
    function.starts_with("read_") || function == "parquet_scan"
}

/// The argument that `FROM 'file.csv'` stands for.
pub fn quoted_path(name: &ast::ObjectName) -> Option<FunctionArg> {
    let [part] = &name.0[..] else { return None };
    let path = part
        .as_ident()
        .filter(|ident| ident.quote_style == Some('\''))?;
    let value = ast::Value::SingleQuotedString(path.value.clone()).with_span(path.span);
    Some(FunctionArg::Unnamed(FunctionArgExpr::Expr(
        ast::Expr::Value(value),
    )))
}

impl StatementBinder<'_> {
    /// One item of FROM. `beside` sees the items to its left, for an item that may read them;
    /// `outer` does not.
    pub fn table_factor(
        &mut self,
        factor: &TableFactor,
        beside: Option<&NameScope>,
        outer: Option<&NameScope>,
    ) -> Result<BoundRelation> {
        match factor {
            TableFactor::Table { name, .. } => self
                .named_table(factor, beside)
                .map_err(|error| error.at(name.span())),
            TableFactor::Function {
                name,
                args,
                with_ordinality,
                alias,
                ..
            } => self
                .table_call(name, args, *with_ordinality, alias.as_ref(), beside)
                .map_err(|error| error.at(name.span())),
            TableFactor::UNNEST {
                alias,
                array_exprs,
                with_offset: false,
                with_ordinality,
                ..
            } => {
                let lists: Vec<_> = array_exprs.iter().collect();
                self.table_function("unnest", &lists, *with_ordinality, alias.as_ref(), beside)
                    .map_err(|error| error.at(factor.span()))
            }
            TableFactor::Derived {
                lateral,
                subquery,
                alias,
                sample,
            } => {
                let is_lateral = *lateral || self.rules().queries.subqueries_are_lateral;
                let relation = self.query(subquery, if is_lateral { beside } else { outer })?;
                let relation = self.table_sample(relation, sample.as_ref())?;
                self.aliased(relation, alias.as_ref(), &["unnamed_subquery".to_owned()])
            }
            TableFactor::NestedJoin {
                table_with_joins,
                alias,
            } => self.nested_join(table_with_joins, alias.as_ref(), outer),
            TableFactor::Pivot { .. } | TableFactor::Unpivot { .. } => {
                self.pivoted_table(factor, beside, outer)
            }
            other => Err(unsupported_in_from(other)),
        }
    }

    /// A table, or a call of a table function, with its sample.
    fn named_table(
        &mut self,
        factor: &TableFactor,
        beside: Option<&NameScope>,
    ) -> Result<BoundRelation> {
        let TableFactor::Table {
            name,
            alias,
            args,
            with_hints,
            version,
            with_ordinality,
            partitions,
            json_path,
            sample,
            index_hints,
        } = factor
        else {
            return Err(unsupported_in_from(factor));
        };
        let modified = !with_hints.is_empty()
            || version.is_some()
            || !partitions.is_empty()
            || json_path.is_some()
            || !index_hints.is_empty();
        refuse(&[(modified, "a hint or a version after a table")])?;
        let alias = alias.as_ref();
        let relation = match args {
            Some(args) => self.table_call(name, &args.args, *with_ordinality, alias, beside)?,
            None => self.table(name, alias)?,
        };
        self.table_sample(relation, sample.as_ref())
    }

    /// Joins in parentheses.
    fn nested_join(
        &mut self,
        joins: &ast::TableWithJoins,
        alias: Option<&TableAlias>,
        outer: Option<&NameScope>,
    ) -> Result<BoundRelation> {
        let mut relation = self.bind_from(std::slice::from_ref(joins), outer)?;
        if alias.is_none() {
            return Ok(relation);
        }
        relation.columns.retain(|column| !column.hidden);
        self.aliased(relation, alias, &[])
    }

    /// An item of FROM with PIVOT or UNPIVOT after it.
    fn pivoted_table(
        &mut self,
        factor: &TableFactor,
        beside: Option<&NameScope>,
        outer: Option<&NameScope>,
    ) -> Result<BoundRelation> {
        match factor {
            TableFactor::Pivot {
                table,
                aggregate_functions,
                value_column,
                value_source,
                default_on_null: None,
                alias,
            } => {
                let input = self.table_factor(table, beside, outer)?;
                let relation = self
                    .pivot(&input, aggregate_functions, value_column, value_source)
                    .map_err(|error| error.at(factor.span()))?;
                self.aliased(relation, alias.as_ref(), &[])
            }
            TableFactor::Unpivot {
                table,
                value,
                name,
                columns,
                null_inclusion,
                alias,
            } => {
                let input = self.table_factor(table, beside, outer)?;
                let keeps_nulls = *null_inclusion == Some(ast::NullInclusion::IncludeNulls);
                let relation = self
                    .unpivot(&input, value, name, columns, keeps_nulls)
                    .map_err(|error| error.at(name.span))?;
                self.aliased(relation, alias.as_ref(), &[])
            }
            other => Err(unsupported_in_from(other)),
        }
    }

    fn table(
        &mut self,
        name: &ast::ObjectName,
        alias: Option<&TableAlias>,
    ) -> Result<BoundRelation> {
        let parts = self.spell_all(name);
        let dialect = self.dialect;
        if let Some(path) = quoted_path(name) {
            let stem = std::path::Path::new(&parts[0])
                .file_stem()
                .map(|stem| stem.to_string_lossy().into_owned());
            return self.scan(
                self.binder.tables.file("", &[path]),
                name,
                alias,
                stem.as_slice(),
            );
        }
        let cte = self.ctes.iter_mut().rev().find(
            |cte| matches!(&parts[..], [only] if dialect.syntax().same_name(only, &cte.name)),
        );
        let Some(cte) = cte else {
            return self.scan(self.binder.tables.table(&parts), name, alias, &parts);
        };
        cte.reads += 1;
        if cte.reads == 2 && is_volatile(&cte.plan) && !outer_references(&cte.plan).is_empty() {
            let what = format!(
                "reading `{}` twice, when it draws random values for each row of an outer query,",
                cte.name
            );
            return Err(unsupported(what));
        }
        let plan = cte.plan.clone();
        let columns = cte.columns.clone();
        let has_unknown_columns = cte.has_unknown_columns;
        let relation = BoundRelation {
            has_unknown_columns,
            ..self.requalify(plan, columns, &parts[0])?
        };
        self.aliased(relation, alias, &parts)
    }

    fn table_call(
        &mut self,
        name: &ast::ObjectName,
        args: &[FunctionArg],
        ordinality: bool,
        alias: Option<&TableAlias>,
        beside: Option<&NameScope>,
    ) -> Result<BoundRelation> {
        let function = self
            .spell_all(name)
            .pop()
            .unwrap_or_default()
            .to_lowercase();
        if reads_files(&function) {
            refuse(&[(ordinality, "WITH ORDINALITY on a file")])?;
            return self.scan(
                self.binder.tables.file(&function, args),
                name,
                alias,
                &[function],
            );
        }
        let args = args.iter().map(|arg| match arg {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Ok(expr),
            other => Err(unsupported(format!("the argument `{other}` of {function}"))),
        });
        self.table_function(
            &function,
            &args.collect::<Result<Vec<_>>>()?,
            ordinality,
            alias,
            beside,
        )
    }

    /// A table or a file, in our types. One that does not exist is recorded, and stands in with any
    /// columns.
    fn scan(
        &mut self,
        found: Result<TablePlan>,
        name: &ast::ObjectName,
        alias: Option<&TableAlias>,
        table: &[String],
    ) -> Result<BoundRelation> {
        let TablePlan { plan, subtypes } = match found {
            Ok(table) => table,
            Err(error) if error.kind() == ErrorKind::NotFound => {
                self.record_unknown_name(
                    error
                        .suggest(&table.join("."), self.ctes.iter().map(|cte| &cte.name))
                        .at(name.span()),
                );
                return Ok(BoundRelation {
                    has_unknown_columns: true,
                    ..BoundRelation::one_row()?
                });
            }
            Err(error) => return Err(error),
        };
        let fields = plan.schema().fields().clone();
        self.has_unknown_types |= fields.iter().any(|field| field.data_type().is_null());
        let columns = fields.iter().zip(all_columns(&plan)).zip(&subtypes).map(
            |((field, column), subtype)| {
                let ty = canonical(field.data_type());
                let value = cast(column, field.data_type(), &ty, self.dialect);
                NamedExpr::new(
                    field.name(),
                    TypedExpr::new(value, ty).with_kind(subtype.into()),
                )
            },
        );
        let columns: Vec<NamedExpr> = columns.collect();
        let relation = if columns
            .iter()
            .all(|column| column.value.expr.try_as_col().is_some())
        {
            self.requalify(plan, columns, table.last().map_or("", String::as_str))?
        } else {
            self.output(plan, columns)?
        };
        self.aliased(relation, alias, table)
    }

    /// Names a relation by its alias, or else `table`. DuckDB numbers the columns whose names
    /// repeat.
    pub fn aliased(
        &self,
        mut relation: BoundRelation,
        alias: Option<&TableAlias>,
        table: &[String],
    ) -> Result<BoundRelation> {
        let table: Arc<[String]> = alias.map_or_else(
            || table.into(),
            |alias| [self.dialect.syntax().spell(&alias.name)].into(),
        );
        if let Some(alias) = alias {
            relation = self.rename_columns(relation, alias)?;
        }
        let mut taken = std::collections::HashSet::new();
        for column in &mut relation.columns {
            column.table = table.clone();
            if self.rules().queries.renames_repeated_columns {
                let stem = column.name.clone();
                let mut copies = 0;
                while !taken.insert(column.name.to_ascii_lowercase()) {
                    copies += 1;
                    column.name = format!("{stem}_{copies}");
                }
            }
        }
        Ok(relation)
    }
}

fn unsupported_in_from(factor: &TableFactor) -> Error {
    unsupported(format!("`{factor}` in FROM")).at(factor.span())
}
