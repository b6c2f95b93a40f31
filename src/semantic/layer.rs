//! The definitions beside the columns of their models: what a name means.

use std::collections::{BTreeMap, BTreeSet};

use sqlparser::ast::Expr;

use super::expression::{Sql, as_reference, in_duckdb, name_parts, raw, reference, rewrite, spelled};
use super::{Dimension, Measure, Segment, SemanticModel, Semantics, expression};
use crate::dialect::Dialect;
use crate::error::{Code, Error, Result};
use crate::model::{Column, Type, find_column};
use crate::name::ModelName;
use crate::sql::{quote_name, quote_table};

#[derive(Clone)]
pub struct Layer<'a> {
    pub(super) semantics: &'a Semantics,
    columns: BTreeMap<&'a str, &'a [Column]>,
    pub(super) is_aggregate: fn(&str) -> bool,
    /// Whether a query is known to give no rows.
    pub(super) has_no_rows: &'a (dyn Fn(&str) -> bool + Sync),
    /// Definitions may use members that queries cannot.
    pub(super) shows_hidden: bool,
    /// Of queries, and of the SQL that they mean.
    pub(super) dialect: Dialect,
}

#[derive(Clone, Copy)]
pub struct Member<'a> {
    pub model: &'a str,
    pub name: &'a str,
    pub role: Role<'a>,
}

#[derive(Clone, Copy)]
pub enum Role<'a> {
    Dimension(&'a Column, Option<&'a Dimension>),
    Measure(&'a Measure),
    Segment(&'a Segment),
}

pub const DIMENSION: &[&str] = &["dimension"];
pub const MEASURE: &[&str] = &["measure"];
pub const SEGMENT: &[&str] = &["segment"];

impl<'a> Layer<'a> {
    pub fn new(
        semantics: &'a Semantics,
        columns_of: impl Fn(&ModelName) -> Option<&'a [Column]>,
        is_aggregate: fn(&str) -> bool,
    ) -> Self {
        let columns = |(name, semantic): (&'a String, &SemanticModel)| {
            (name.as_str(), columns_of(&semantic.model).unwrap_or_default())
        };
        let columns = semantics.models.iter().map(columns).collect();
        Self {
            semantics,
            columns,
            is_aggregate,
            has_no_rows: &|_| false,
            shows_hidden: false,
            dialect: semantics.dialect,
        }
    }

    /// Lets it look at the rows, to write cheaper SQL. That is right only while `has_no_rows` gives the same answers.
    pub fn looking_at_rows(self, has_no_rows: &'a (dyn Fn(&str) -> bool + Sync)) -> Self {
        Self { has_no_rows, ..self }
    }

    /// For a client that speaks only PostgreSQL's SQL. Definitions in DuckDB's keep their meaning.
    pub fn for_postgres(self) -> Self {
        Self { dialect: Dialect::Postgres, ..self }
    }

    /// `sql` comes from a definition, and is to stand in a query.
    pub(super) fn defined(&self, sql: &str) -> String {
        if self.dialect == self.semantics.dialect { sql.to_owned() } else { in_duckdb(sql) }
    }

    pub(super) fn model(&self, name: &str) -> Result<(&'a str, &'a SemanticModel)> {
        named(&self.semantics.models, name).ok_or_else(|| {
            let error = Error::new(Code::UnknownTable, format!("there is no semantic model `{name}`"));
            let hint = if self.semantics.models.is_empty() {
                "none is applied: define one in semantics/, then run `vulcan plan`".to_owned()
            } else {
                format!("there are {}", self.columns.keys().copied().collect::<Vec<_>>().join(", "))
            };
            error.suggest(name, self.columns.keys()).hint(hint)
        })
    }

    /// As it stands in FROM.
    pub(super) fn table(&self, model: &str) -> Result<String> {
        let table = quote_table(&self.model(model)?.1.model);
        Ok(format!("{table} AS {}", quote_name(model)))
    }

    pub(super) fn columns_of(&self, model: &str) -> &'a [Column] {
        self.columns.get(model).copied().unwrap_or_default()
    }

    /// If `expr` is a reference to a column.
    pub(super) fn column_type(&self, expr: &Expr) -> Option<&'a Type> {
        let (model, name) = as_reference(expr)?;
        self.column(model, name).ok().map(|column| &column.of)
    }

    /// Any column, be it a dimension or not.
    pub(super) fn column(&self, model: &str, name: &str) -> Result<&'a Column> {
        let (model, semantic) = self.model(model)?;
        let columns = self.columns_of(model);
        find_column(columns, name).map(|index| &columns[index]).ok_or_else(|| {
            Error::new(Code::UnknownColumn, format!("{} has no column `{name}`", semantic.model))
                .suggest(name, columns.iter().map(|column| &column.name))
        })
    }

    /// Those that a query may name.
    pub fn members(&self, model: &str) -> Vec<Member<'a>> {
        let Ok((model, semantic)) = self.model(model) else { return Vec::new() };
        let is_among =
            |names: &[String], column: &Column| names.iter().any(|name| name.eq_ignore_ascii_case(&column.name));
        let is_dimension = |column: &&Column| {
            (semantic.includes.is_empty() || is_among(&semantic.includes, column))
                && !is_among(&semantic.excludes, column)
        };
        let columns = self.columns_of(model).iter();
        let dimensions = columns.filter(|column| self.shows_hidden || is_dimension(column)).map(|column| {
            let said = named(&semantic.dimensions, &column.name).map(|(_, dimension)| dimension);
            (&column.name, Role::Dimension(column, said), said.is_some_and(|said| said.hidden))
        });
        let measures = semantic.measures.iter().map(|(name, measure)| (name, Role::Measure(measure), measure.hidden));
        let segments = semantic.segments.iter().map(|(name, segment)| (name, Role::Segment(segment), segment.hidden));
        let shown = dimensions.chain(measures).chain(segments).filter(|(.., hidden)| self.shows_hidden || !hidden);
        shown.map(|(name, role, _)| Member { model, name, role }).collect()
    }

    /// `model.name`, or a name that only one of `among` has. Of the `roles`, the earlier wins.
    pub(super) fn member(&self, written: &str, roles: &[&str], among: &[&str]) -> Result<Member<'a>> {
        let find = || {
            let (models, name) = match written.split_once('.') {
                Some((model, name)) => (vec![self.model(model)?.0], name),
                None => (among.to_vec(), written),
            };
            let all: Vec<Member> = models.into_iter().flat_map(|model| self.members(model)).collect();
            let mut same: Vec<&Member> = all.iter().filter(|member| member.name.eq_ignore_ascii_case(name)).collect();
            same.sort_by_key(|member| member.name != name);
            for role in roles {
                let mut fitting = same.iter().filter(|member| member.role.name() == *role);
                let Some(first) = fitting.next() else { continue };
                return match fitting.find(|other| other.model != first.model) {
                    None => Ok(**first),
                    Some(other) => Err(Error::invalid(format!("`{written}` could be {first} or {other}"))),
                };
            }
            let wanted = roles.join(" or ");
            let known = all.iter().filter(|member| roles.contains(&member.role.name()));
            Err(match same.first() {
                Some(other) => Error::invalid(format!("`{written}` is a {}, not a {wanted}", other.role.name())),
                None => Error::new(Code::UnknownColumn, format!("there is no {wanted} `{written}`"))
                    .suggest(name, known.map(|member| member.name)),
            })
        };
        find().map_err(|error| error.about_member(written))
    }

    pub(super) fn model_names(&self) -> Vec<&'a str> {
        self.columns.keys().copied().collect()
    }

    /// An expression of a definition in `own`, with its names as references.
    pub(super) fn read(&self, own: &str, text: &str) -> Result<Expr> {
        let mut expr = expression::parse(text, self.semantics.dialect)?;
        let layer = self.with_hidden();
        rewrite(&mut expr, |expr| {
            let (model, name) = match name_parts(expr) {
                Some([name]) => (own, name),
                Some([model, name]) => (model.value.as_str(), name),
                _ => return Ok(None),
            };
            let member = layer.member(&format!("{model}.{}", name.value), &["dimension", "measure"], &[]);
            match member {
                Ok(member) => Ok(Some(reference(member.model, member.name))),
                // A bare word may be something else, such as a lambda's parameter.
                Err(_) if name.quote_style.is_none() => Ok(None),
                Err(_) => self.column(model, &name.value).map(|_| None),
            }
        })?;
        Ok(expr)
    }

    /// The references in `expr` as columns.
    pub(super) fn row(&self, expr: &Expr) -> Result<Sql> {
        let mut columns = BTreeSet::new();
        let mut write = |form: fn(Sql) -> String| {
            let mut written = expr.clone();
            rewrite(&mut written, |expr| {
                let Some((model, name)) = as_reference(expr) else { return Ok(None) };
                let column = Sql::column(model, &self.column(model, name)?.name);
                columns.extend(column.columns.clone());
                Ok(Some(raw(form(column))))
            })?;
            Ok::<_, Error>(spelled(written))
        };
        Ok(Sql { text: write(|column| column.text)?, flat: write(|column| column.flat)?, columns })
    }

    pub(super) fn condition(&self, own: &str, text: &str) -> Result<Sql> {
        Ok(self.row(&self.read(own, text)?)?.map(|sql| format!("({sql})")))
    }

    pub(super) fn with_hidden(&self) -> Self {
        Self { shows_hidden: true, ..self.clone() }
    }
}

impl Role<'_> {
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
pub(super) fn named<'m, T>(all: &'m BTreeMap<String, T>, name: &str) -> Option<(&'m str, &'m T)> {
    let found = all.get_key_value(name).or_else(|| all.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)));
    found.map(|(name, value)| (name.as_str(), value))
}
