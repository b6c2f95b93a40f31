//! Resolves names: finds the semantic models, members and columns that a query or a definition
//! refers to.

use std::collections::{BTreeMap, BTreeSet};

use sqlparser::ast::Expr;

use super::expression::{
    ColumnRef, Sql, as_call, as_reference, in_duckdb, name_parts, raw, reference, rewrite, to_sql,
};
use super::over_time::date_dimensions::DateJoinCache;
use super::{Dimension, Measure, Segment, SemanticModel, Semantics, expression};
use crate::dialect::Dialect;
use crate::error::{Code, Error, Result};
use crate::model::{Column, Type, find_column};
use crate::name::ModelName;
use crate::sql::{quote_name, quote_table};

/// The semantic definitions, together with the columns of their models.
#[derive(Clone)]
pub struct Layer<'a> {
    pub(super) semantics: &'a Semantics,
    columns: BTreeMap<&'a str, &'a [Column]>,
    is_aggregate: fn(&str) -> bool,
    /// Whether a query is known to give no rows.
    pub(super) has_no_rows: &'a (dyn Fn(&str) -> bool + Sync),
    /// Definitions may use members that queries cannot.
    pub(super) shows_hidden: bool,
    /// The dialect of queries, and of the SQL that they compile to.
    pub(super) dialect: Dialect,
    pub(super) date_joins: DateJoinCache,
}

/// A dimension, a measure or a segment of a semantic model.
#[derive(Clone, Copy)]
pub struct Member<'a> {
    pub model: &'a str,
    pub name: &'a str,
    pub role: MemberRole<'a>,
}

#[derive(Clone, Copy)]
pub enum MemberRole<'a> {
    Dimension(&'a Column, Option<&'a Dimension>),
    Measure(&'a Measure),
    Segment(&'a Segment),
}

// Lists of the roles that `Layer::member` may look for.
pub const DIMENSION: &[&str] = &["dimension"];
pub const MEASURE: &[&str] = &["measure"];
pub const SEGMENT: &[&str] = &["segment"];
pub const DIMENSION_OR_MEASURE: &[&str] = &["dimension", "measure"];

impl<'a> Layer<'a> {
    pub fn new(
        semantics: &'a Semantics,
        columns_of: impl Fn(&ModelName) -> Option<&'a [Column]>,
        is_aggregate: fn(&str) -> bool,
    ) -> Self {
        let columns = |(name, semantic): (&'a String, &SemanticModel)| {
            (
                name.as_str(),
                columns_of(&semantic.model).unwrap_or_default(),
            )
        };
        let columns = semantics.models.iter().map(columns).collect();
        Self {
            semantics,
            columns,
            is_aggregate,
            has_no_rows: &|_| false,
            shows_hidden: false,
            dialect: semantics.dialect,
            date_joins: DateJoinCache::default(),
        }
    }

    /// Lets the layer ask about the rows, to write cheaper SQL. That SQL is right only while
    /// `has_no_rows` gives the same answers.
    pub fn looking_at_rows(self, has_no_rows: &'a (dyn Fn(&str) -> bool + Sync)) -> Self {
        Self {
            has_no_rows,
            ..self
        }
    }

    /// For a client that speaks only PostgreSQL's SQL. Definitions in DuckDB's keep their meaning.
    pub fn for_postgres(self) -> Self {
        Self {
            dialect: Dialect::Postgres,
            ..self
        }
    }

    /// Makes `sql` from a definition keep its meaning inside a query. The two differ only where the
    /// definitions are in DuckDB's dialect (see `WireDialect`).
    pub(super) fn in_definition_dialect(&self, sql: &str) -> String {
        if self.has_one_dialect() {
            sql.to_owned()
        } else {
            in_duckdb(sql)
        }
    }

    /// Whether queries are in the same dialect as the definitions.
    pub(super) fn has_one_dialect(&self) -> bool {
        self.dialect == self.semantics.dialect
    }

    pub(super) fn calls_aggregate(&self, expr: &Expr) -> bool {
        as_call(expr).is_some_and(|(name, _)| (self.is_aggregate)(&name))
    }

    pub(super) fn model(&self, name: &str) -> Result<(&'a str, &'a SemanticModel)> {
        find_by_name(&self.semantics.models, name).ok_or_else(|| {
            let error = Error::new(
                Code::UnknownTable,
                format!("there is no semantic model `{name}`"),
            );
            let hint = if self.semantics.models.is_empty() {
                "none is applied: define one in semantics/, then run `vulcan plan`".to_owned()
            } else {
                format!(
                    "there are {}",
                    self.columns.keys().copied().collect::<Vec<_>>().join(", ")
                )
            };
            error.suggest(name, self.columns.keys()).hint(hint)
        })
    }

    /// The model's table with its alias, as it stands in FROM.
    pub(super) fn table(&self, model: &str) -> Result<String> {
        let table = quote_table(&self.model(model)?.1.model);
        Ok(format!("{table} AS {}", quote_name(model)))
    }

    pub(super) fn columns_of(&self, model: &str) -> &'a [Column] {
        self.columns.get(model).copied().unwrap_or_default()
    }

    /// The type of the column that `expr` refers to, if it is a reference to one.
    pub(super) fn column_type(&self, expr: &Expr) -> Option<&'a Type> {
        let (model, name) = as_reference(expr)?;
        self.column(model, name).ok().map(|column| &column.of)
    }

    /// Whether the column is a date or a timestamp.
    pub(super) fn holds_times(&self, (model, name): &ColumnRef) -> bool {
        self.column(model, name)
            .is_ok_and(|column| column.of.is_temporal())
    }

    /// Any column, be it a dimension or not.
    pub(super) fn column(&self, model: &str, name: &str) -> Result<&'a Column> {
        let (model, semantic) = self.model(model)?;
        let columns = self.columns_of(model);
        find_column(columns, name)
            .map(|index| &columns[index])
            .ok_or_else(|| {
                Error::new(
                    Code::UnknownColumn,
                    format!("{} has no column `{name}`", semantic.model),
                )
                .suggest(name, columns.iter().map(|column| &column.name))
            })
    }

    /// The members of a model that a query may name.
    pub fn members(&self, model: &str) -> Vec<Member<'a>> {
        let Ok((model, semantic)) = self.model(model) else {
            return Vec::new();
        };
        let is_among = |names: &[String], column: &Column| {
            names
                .iter()
                .any(|name| name.eq_ignore_ascii_case(&column.name))
        };
        let is_dimension = |column: &&Column| {
            (semantic.includes.is_empty() || is_among(&semantic.includes, column))
                && !is_among(&semantic.excludes, column)
        };
        let columns = self.columns_of(model).iter();
        let dimensions = columns
            .filter(|column| self.shows_hidden || is_dimension(column))
            .map(|column| {
                let settings = find_by_name(&semantic.dimensions, &column.name)
                    .map(|(_, dimension)| dimension);
                (
                    &column.name,
                    MemberRole::Dimension(column, settings),
                    settings.is_some_and(|settings| settings.hidden),
                )
            });
        let measures = semantic
            .measures
            .iter()
            .map(|(name, measure)| (name, MemberRole::Measure(measure), measure.hidden));
        let segments = semantic
            .segments
            .iter()
            .map(|(name, segment)| (name, MemberRole::Segment(segment), segment.hidden));
        let shown = dimensions
            .chain(measures)
            .chain(segments)
            .filter(|(.., hidden)| self.shows_hidden || !hidden);
        shown
            .map(|(name, role, _)| Member { model, name, role })
            .collect()
    }

    /// Finds `model.name`, or a bare name that only one of the models `among` has. Of the `roles`,
    /// the earlier wins.
    pub(super) fn member(
        &self,
        written: &str,
        roles: &[&str],
        among: &[&str],
    ) -> Result<Member<'a>> {
        self.find_member(written, roles, among)
            .map_err(|error| error.about_member(written))
    }

    fn find_member(&self, written: &str, roles: &[&str], among: &[&str]) -> Result<Member<'a>> {
        let (models, name) = match written.split_once('.') {
            Some((model, name)) => (vec![self.model(model)?.0], name),
            None => (among.to_vec(), written),
        };
        let all: Vec<Member> = models
            .into_iter()
            .flat_map(|model| self.members(model))
            .collect();
        let mut namesakes: Vec<&Member> = all
            .iter()
            .filter(|member| member.name.eq_ignore_ascii_case(name))
            .collect();
        namesakes.sort_by_key(|member| member.name != name);
        for role in roles {
            let mut fitting = namesakes
                .iter()
                .filter(|member| member.role.name() == *role);
            let Some(first) = fitting.next() else {
                continue;
            };
            return match fitting.find(|other| other.model != first.model) {
                None => Ok(**first),
                Some(other) => Err(Error::invalid(format!(
                    "`{written}` could be {first} or {other}"
                ))),
            };
        }
        let wanted = roles.join(" or ");
        if let Some(other) = namesakes.first() {
            return Err(Error::invalid(format!(
                "`{written}` is a {}, not a {wanted}",
                other.role.name()
            )));
        }
        let known = all
            .iter()
            .filter(|member| roles.contains(&member.role.name()))
            .map(|member| member.name);
        Err(Error::new(
            Code::UnknownColumn,
            format!("there is no {wanted} `{written}`"),
        )
        .suggest(name, known))
    }

    pub(super) fn model_names(&self) -> Vec<&'a str> {
        self.columns.keys().copied().collect()
    }

    /// Parses an expression of a definition in the model `defined_in`, and makes references of its
    /// names.
    pub(super) fn parse_definition(&self, defined_in: &str, text: &str) -> Result<Expr> {
        let mut expr = expression::parse(text, self.semantics.dialect)?;
        let layer = self.with_hidden();
        rewrite(&mut expr, |expr| {
            let (model, name) = match name_parts(expr) {
                Some([name]) => (defined_in, name),
                Some([model, name]) => (model.value.as_str(), name),
                _ => return Ok(None),
            };
            let member = layer.member(
                &format!("{model}.{}", name.value),
                DIMENSION_OR_MEASURE,
                &[],
            );
            match member {
                Ok(member) => Ok(Some(reference(member.model, member.name))),
                // A bare word may be something else, such as a lambda's parameter.
                Err(_) if name.quote_style.is_none() => Ok(None),
                Err(_) => {
                    self.column(model, &name.value)?;
                    Ok(None)
                }
            }
        })?;
        Ok(expr)
    }

    /// Writes out `expr`, whose references must all be to columns.
    pub(super) fn row_sql(&self, expr: &Expr) -> Result<Sql> {
        let mut columns = BTreeSet::new();
        let mut write = |form: fn(Sql) -> String| {
            let mut written = expr.clone();
            rewrite(&mut written, |expr| {
                let Some((model, name)) = as_reference(expr) else {
                    return Ok(None);
                };
                let column = Sql::column(model, &self.column(model, name)?.name);
                columns.extend(column.columns.clone());
                Ok(Some(raw(form(column))))
            })?;
            Ok::<_, Error>(to_sql(written))
        };
        Ok(Sql {
            text: write(|column| column.text)?,
            flat: write(|column| column.flat)?,
            columns,
        })
    }

    /// The column that `expr` reads, if it reads exactly one.
    pub(super) fn only_column(&self, expr: &Expr) -> Option<ColumnRef> {
        let mut columns = self.row_sql(expr).ok()?.columns;
        if columns.len() == 1 {
            columns.pop_first()
        } else {
            None
        }
    }

    pub(super) fn condition(&self, defined_in: &str, text: &str) -> Result<Sql> {
        Ok(self
            .row_sql(&self.parse_definition(defined_in, text)?)?
            .map(|sql| format!("({sql})")))
    }

    pub(super) fn with_hidden(&self) -> Self {
        Self {
            shows_hidden: true,
            ..self.clone()
        }
    }
}

impl Member<'_> {
    pub(super) fn is_measure(&self) -> bool {
        matches!(self.role, MemberRole::Measure(_))
    }

    pub(super) fn has_name_of(&self, other: &Member) -> bool {
        self.model == other.model && self.name == other.name
    }
}

impl MemberRole<'_> {
    pub fn name(self) -> &'static str {
        match self {
            Self::Dimension(..) => "dimension",
            Self::Measure(_) => "measure",
            Self::Segment(_) => "segment",
        }
    }
}

impl std::fmt::Display for Member<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}.{}", self.model, self.name)
    }
}

/// The entry of exactly this name, else of one that differs only in case.
pub(super) fn find_by_name<'m, T>(
    all: &'m BTreeMap<String, T>,
    name: &str,
) -> Option<(&'m str, &'m T)> {
    let found = all.get_key_value(name).or_else(|| {
        all.iter()
            .find(|(known, _)| known.eq_ignore_ascii_case(name))
    });
    found.map(|(name, value)| (name.as_str(), value))
}
