//! The SQL that measures checks and profiles.
//!
//! Only filters and a `fail query` are SQL from the user, and each is expanded on its own. Names
//! and values are quoted, and no macro is run over them.

use std::ops::ControlFlow;

use sqlparser::ast::{Query, SetExpr, TableFactor, VisitMut, VisitorMut};

use super::check::{AGGREGATES, Check, CheckMetric, Criterion};
use super::generated::{UserSql, user_sql};
use super::{Bindings, Column, Model, Type, Window, find_column};
use crate::error::{Error, Result};
use crate::name::{ModelName, NameIndex};
use crate::sql::{bracketed, quote_name, quote_table, quote_text, tokenize, written};

/// A model's table, as SQL is written about it.
#[derive(Clone, Copy)]
pub struct Measured<'a> {
    pub model: &'a Model,
    pub columns: &'a [Column],
    pub window: Window,
}

/// How a check gets its number.
pub struct CheckSql {
    /// An aggregate over the table, so that all of a model's can share one scan. Without one, the
    /// number is that of the offenders.
    pub aggregate: Option<String>,
    /// The rows at fault.
    pub offenders: Option<Query>,
    /// The number is a percentage of this aggregate.
    pub out_of: Option<String>,
}

impl Measured<'_> {
    pub fn measure(&self, check: &Check) -> Result<CheckSql> {
        let filters = check
            .filters
            .iter()
            .map(|sql| self.condition(sql))
            .collect::<Result<Vec<_>>>()?;
        let aggregated = |sql: &str| (Some(filtered(sql, &filters)), None);
        let counted = |condition: Option<String>| -> Result<_> {
            let all: Vec<String> = filters.iter().cloned().chain(condition).collect();
            let offenders = self.parse(&self.rows_where(&all))?;
            Ok((Some(filtered("count(*)", &all)), Some(offenders)))
        };
        let (aggregate, offenders) = match &check.metric {
            CheckMetric::RowCount => aggregated("count(*)"),
            CheckMetric::Missing {
                column, missing, ..
            } => counted(Some(self.is_missing(column, missing)?))?,
            CheckMetric::Invalid {
                column,
                missing,
                valid,
                ..
            } => counted(Some(self.is_invalid(column, missing, valid)?))?,
            CheckMetric::Duplicates { columns, .. } => {
                (None, Some(self.repeated(columns, &filters)?))
            }
            CheckMetric::Aggregate { function, column } => {
                aggregated(&self.aggregate(function, column)?)
            }
            CheckMetric::Percentile { column, fraction } => {
                let value = format!("CAST({} AS DOUBLE PRECISION)", self.number(column)?);
                aggregated(&format!(
                    "percentile_cont({fraction:?}) WITHIN GROUP (ORDER BY {value})"
                ))
            }
            CheckMetric::Freshness { column } => (Some(self.latest_epoch(column, &filters)?), None),
            CheckMetric::FailedRows { query: None } => counted(None)?,
            CheckMetric::FailedRows { query: Some(sql) } => {
                (None, Some(self.fail_query(sql, &filters)?))
            }
        };
        let is_percent = check.metric.is_percent();
        Ok(CheckSql {
            aggregate,
            offenders,
            out_of: is_percent.then(|| filtered("count(*)", &filters)),
        })
    }

    fn rows_where(&self, conditions: &[String]) -> String {
        let condition = if conditions.is_empty() {
            "TRUE".to_owned()
        } else {
            conditions.join(" AND ")
        };
        format!("SELECT * FROM {} WHERE {condition}", self.table())
    }

    /// The aggregate for the column's latest time, in seconds since 1970.
    fn latest_epoch(&self, column: &str, filters: &[String]) -> Result<String> {
        let time = self.typed(column, "a date or a timestamp", Type::is_temporal)?;
        let latest = filtered(&format!("max({time})"), filters);
        Ok(format!("date_part('epoch', CAST({latest} AS TIMESTAMP))"))
    }

    /// A `fail query`, which sees only those of the model's rows that pass the filters.
    fn fail_query(&self, sql: &str, filters: &[String]) -> Result<Query> {
        let mut query = Bindings::of(self.model, self.window)
            .query(&Check::fragment(sql), self.model.dialect)?;
        if filters.is_empty() {
            return Ok(query);
        }
        let mut filter = FilterModelRows {
            of: self,
            own: NameIndex::new([&self.model.name]),
            rows: self.rows_where(filters),
        };
        match query.visit(&mut filter) {
            ControlFlow::Break(error) => Err(error),
            ControlFlow::Continue(()) => Ok(query),
        }
    }

    /// One row, with a column for each aggregate.
    pub fn scan(&self, aggregates: &[&str]) -> Result<Query> {
        let named: Vec<String> = aggregates
            .iter()
            .enumerate()
            .map(|(at, sql)| format!("{sql} AS \"#{at}\""))
            .collect();
        self.parse(&format!(
            "SELECT {} FROM {}",
            named.join(", "),
            self.table()
        ))
    }

    /// The values that occur more than once, the commonest first, each with its count. A NULL
    /// repeats nothing.
    pub fn repeated(&self, columns: &[String], filters: &[String]) -> Result<Query> {
        let names = columns
            .iter()
            .map(|name| self.name(name))
            .collect::<Result<Vec<_>>>()?;
        let kept: Vec<_> = names
            .iter()
            .map(|name| format!("{name} IS NOT NULL"))
            .chain(filters.to_vec())
            .collect();
        let key = names.join(", ");
        let table = self.table();
        let kept = kept.join(" AND ");
        self.parse(&format!(
            "SELECT {key}, count(*) AS \"(rows)\" FROM {table} WHERE {kept} GROUP BY {key} \
             HAVING count(*) > 1 ORDER BY \"(rows)\" DESC, {key}"
        ))
    }

    pub fn aggregate(&self, function: &str, column: &str) -> Result<String> {
        let found = AGGREGATES.iter().find(|(name, _)| *name == function);
        let (_, sql) =
            found.ok_or_else(|| Error::corrupt(format!("there is no aggregate `{function}`")))?;
        let takes_any = function.ends_with("count") || function.ends_with("length");
        Ok(sql.replace(
            '#',
            &if takes_any {
                self.name(column)
            } else {
                self.number(column)
            }?,
        ))
    }

    pub fn column(&self, name: &str) -> Result<&Column> {
        find_column(self.columns, name)
            .map(|index| &self.columns[index])
            .ok_or_else(|| {
                Error::not_found(format!("{} has no column `{name}`", self.model.name))
                    .suggest(name, self.columns.iter().map(|column| &column.name))
            })
    }

    fn name(&self, column: &str) -> Result<String> {
        self.column(column).map(|column| quote_name(&column.name))
    }

    fn number(&self, column: &str) -> Result<String> {
        self.typed(column, "a number", is_number)
    }

    fn typed(&self, column: &str, wanted: &str, fits: fn(&Type) -> bool) -> Result<String> {
        match &self.column(column)?.of {
            of if fits(of) => self.name(column),
            of => Err(Error::invalid(format!("`{column}` is {of}, not {wanted}"))),
        }
    }

    fn table(&self) -> String {
        quote_table(&self.model.name)
    }

    fn parse(&self, sql: &str) -> Result<Query> {
        let dialect = self.model.dialect;
        UserSql {
            dialect,
            tokenize: &|sql| tokenize(sql, dialect.syntax()),
        }
        .parse(sql)
    }

    /// In brackets that it cannot close.
    fn condition(&self, sql: &str) -> Result<String> {
        let tokens = Bindings::of(self.model, self.window)
            .expand(&Check::fragment(sql), self.model.dialect)?;
        let condition = format!("({})", written(&tokens));
        match bracketed(&tokenize(&condition, self.model.dialect.syntax())?) {
            Some(_) => Ok(user_sql(&condition)),
            None => Err(Error::invalid(format!(
                "the brackets of `{}` do not match",
                sql.trim()
            ))),
        }
    }

    fn is_missing(&self, column: &str, missing: &[Criterion]) -> Result<String> {
        let others = missing
            .iter()
            .map(|criterion| self.meets(column, criterion));
        let all = [Ok(format!("{} IS NULL", self.name(column)?))]
            .into_iter()
            .chain(others);
        Ok(format!(
            "({})",
            all.collect::<Result<Vec<_>>>()?.join(" OR ")
        ))
    }

    fn is_invalid(
        &self,
        column: &str,
        missing: &[Criterion],
        valid: &[Criterion],
    ) -> Result<String> {
        let valid = valid
            .iter()
            .map(|criterion| self.meets(column, criterion))
            .collect::<Result<Vec<_>>>()?;
        let is_missing = self.is_missing(column, missing)?;
        Ok(format!(
            "NOT {is_missing} AND NOT ({})",
            valid.join(" AND ")
        ))
    }

    fn meets(&self, column: &str, criterion: &Criterion) -> Result<String> {
        let name = self.name(column)?;
        let of = &self.column(column)?.of;
        let text = format!("CAST({name} AS TEXT)");
        let literal = |value: &String| match value.trim().parse::<f64>() {
            _ if !is_number(of) => Ok(quote_text(value)),
            Ok(number) if number.is_finite() => Ok(format!("({})", value.trim())),
            _ => Err(Error::invalid(format!(
                "`{column}` is {of}, and `{value}` is not a number"
            ))),
        };
        Ok(match criterion {
            Criterion::Among(values) => {
                format!(
                    "{name} IN ({})",
                    values
                        .iter()
                        .map(literal)
                        .collect::<Result<Vec<_>>>()?
                        .join(", ")
                )
            }
            // As text, '10' would be less than '9'.
            Criterion::AtLeast(bound) | Criterion::AtMost(bound)
                if *of == Type::Text && bound.parse::<f64>().is_ok() =>
            {
                return Err(Error::invalid(format!("`{column}` is {of}, not a number")));
            }
            Criterion::AtLeast(bound) => format!("{name} >= {}", literal(bound)?),
            Criterion::AtMost(bound) => format!("{name} <= {}", literal(bound)?),
            Criterion::Length(length) => {
                let bound = |(comparison, bound): &(super::Comparison, f64)| {
                    format!("length({text}) {} {bound}", comparison.symbol())
                };
                format!(
                    "({})",
                    length
                        .bounds
                        .iter()
                        .map(bound)
                        .collect::<Vec<_>>()
                        .join(" AND ")
                )
            }
            Criterion::Matches(pattern) => {
                let function = self.model.dialect.rules().generated.regex_test;
                format!("{function}({text}, {})", quote_text(pattern))
            }
            Criterion::Not(inner) => format!("NOT ({})", self.meets(column, inner)?),
        })
    }
}

/// The aggregate over the rows that meet all the conditions.
fn filtered(aggregate: &str, conditions: &[String]) -> String {
    if conditions.is_empty() {
        return aggregate.to_owned();
    }
    format!("{aggregate} FILTER (WHERE {})", conditions.join(" AND "))
}

pub fn is_number(of: &Type) -> bool {
    matches!(
        of,
        Type::Int(_) | Type::UInt(_) | Type::Float | Type::Double | Type::Decimal(..)
    )
}

/// Puts the filtered rows in the place of the model, wherever a query names it.
struct FilterModelRows<'a> {
    of: &'a Measured<'a>,
    own: NameIndex,
    rows: String,
}

impl VisitorMut for FilterModelRows<'_> {
    type Break = Error;

    fn post_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<Error> {
        let TableFactor::Table {
            name,
            alias,
            args: None,
            ..
        } = &*table
        else {
            return ControlFlow::Continue(());
        };
        let parts: Vec<&str> = name
            .0
            .iter()
            .filter_map(|part| Some(part.as_ident()?.value.as_str()))
            .collect();
        if !ModelName::from_parts(&parts).is_ok_and(|name| self.own.find(&name).is_some()) {
            return ControlFlow::Continue(());
        }
        let alias = alias.as_ref().map_or_else(
            || quote_name(self.of.model.name.table()),
            ToString::to_string,
        );
        match self
            .of
            .parse(&format!("SELECT * FROM ({}) {alias}", self.rows))
            .map(|query| *query.body)
        {
            Ok(SetExpr::Select(mut select)) if !select.from.is_empty() => {
                *table = select.from.remove(0).relation
            }
            other => {
                return ControlFlow::Break(
                    other
                        .err()
                        .unwrap_or_else(|| Error::bug("a filter was lost")),
                );
            }
        }
        ControlFlow::Continue(())
    }
}
