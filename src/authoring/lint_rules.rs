//! The linter's built-in rules. Each looks at one model, and returns its violations as errors.

use std::collections::{BTreeMap, HashSet};

use sqlparser::ast::{Expr, Query, SelectItem, Spanned};
use sqlparser::tokenizer::{Span, Token};

use crate::error::{Code, Error, Problem};
use crate::model::{Kind, Model};
use crate::name::ModelName;
use crate::project::known_columns::{outer_selects, shape};
use crate::project::{KnownColumns, tables_of};
use crate::sql::output_name;

pub type Rule = fn(&Subject) -> Vec<Error>;

pub const NEEDS_TESTS: &str = "nomissingunittest";
pub const RULES: [(&str, Rule); 7] = [
    ("ambiguousorinvalidcolumn", wrong_columns),
    ("invalidselectstarexpansion", unknown_star),
    ("noambiguousprojections", ambiguous_projections),
    ("nomissingaudits", missing_audits),
    ("nomissingexternalmodels", unlisted_tables),
    (NEEDS_TESTS, missing_test),
    ("noselectstar", any_star),
];

/// What a rule looks at.
pub struct Subject<'a> {
    pub model: &'a Model,
    /// `None` for a seed.
    pub query: Option<Query>,
    pub known_columns: &'a KnownColumns<'a>,
    pub tested: &'a HashSet<&'a ModelName>,
}

impl Subject<'_> {
    fn in_query(&self, span: Span, message: String) -> Error {
        self.model.locate(Error::invalid(message).at(span))
    }

    fn in_header(&self, message: String) -> Error {
        let file = &self.model.definition;
        let tokens =
            crate::sql::tokenize(&file.text, self.model.dialect.syntax()).unwrap_or_default();
        file.locate(
            Error::invalid(message).at(tokens.first().map_or(Span::empty(), |token| token.span)),
        )
    }

    fn star(&self) -> Option<Span> {
        let items = outer_selects(self.query.as_ref()?)
            .into_iter()
            .flat_map(|select| &select.projection);
        items.into_iter().find_map(|item| match item {
            SelectItem::Wildcard(star) | SelectItem::QualifiedWildcard(_, star) => {
                Some(star.wildcard_token.0.span)
            }
            _ => None,
        })
    }

    fn tables(&self) -> BTreeMap<ModelName, Span> {
        self.query
            .iter()
            .flat_map(|query| tables_of(query.clone(), self.model.dialect))
            .rev()
            .collect()
    }

    /// The tables that the query reads and whose columns are not known.
    fn tables_of_unknown_columns(&self) -> Vec<String> {
        let opaque = self
            .tables()
            .into_keys()
            .filter(|name| self.known_columns.columns(name).is_none());
        opaque.map(|name| name.to_string()).collect()
    }
}

fn wrong_columns(subject: &Subject) -> Vec<Error> {
    let Subject {
        model,
        known_columns,
        ..
    } = subject;
    // A project that has been typed has no wrong name.
    let Some(query) = subject
        .query
        .as_ref()
        .filter(|_| known_columns.project.is_none())
    else {
        return Vec::new();
    };
    let Err(error) = known_columns
        .engine
        .type_query(query, model.dialect, &|name| {
            shape(name, known_columns.columns(name))
        })
    else {
        return Vec::new();
    };
    let is_about_a_column = |problem: &&Problem| {
        matches!(
            problem.code,
            Code::UnknownColumn | Code::UnknownQualifier | Code::AmbiguousColumn
        )
    };
    let violation = |problem: &Problem| {
        let at = |place: &crate::error::Place, width: usize| {
            (place.line as u64, (place.column + width) as u64).into()
        };
        let span = problem
            .place
            .as_ref()
            .map(|place| Span::new(at(place, 0), at(place, place.width)));
        let error = subject.in_query(span.unwrap_or(Span::empty()), problem.message.clone());
        match &problem.hint {
            Some(hint) => error.hint(hint),
            None => error,
        }
    };
    error
        .problems()
        .iter()
        .filter(is_about_a_column)
        .map(violation)
        .collect()
}

fn unknown_star(subject: &Subject) -> Vec<Error> {
    let Some(star) = subject.star() else {
        return Vec::new();
    };
    let tables = subject.tables_of_unknown_columns().join(", ");
    if tables.is_empty() {
        return Vec::new();
    }
    let message = format!("`*` cannot be expanded, as the columns of {tables} are not known");
    vec![
        subject
            .in_query(star, message)
            .hint("give each source a `path` or `columns` in external_models.yaml"),
    ]
}

fn ambiguous_projections(subject: &Subject) -> Vec<Error> {
    let first = subject
        .query
        .as_ref()
        .and_then(|query| outer_selects(query).first().copied());
    let mut seen = HashSet::new();
    let violation = |item: &SelectItem| match (output_name(item), item) {
        (Some(name), _) => (!seen.insert(subject.model.dialect.syntax().spell(name))).then(|| {
            subject.in_query(name.span, format!("two columns are named `{}`", name.value))
        }),
        (None, SelectItem::UnnamedExpr(Expr::Value(_))) => None,
        // Where the query can be typed, the column gets a name of the engine's making.
        (None, SelectItem::UnnamedExpr(value))
            if !subject.tables_of_unknown_columns().is_empty() =>
        {
            Some(
                subject
                    .in_query(value.span(), format!("`{value}` has no name"))
                    .hint("add `AS name`"),
            )
        }
        _ => None,
    };
    first
        .iter()
        .flat_map(|select| &select.projection)
        .filter_map(violation)
        .collect()
}

fn missing_audits(subject: &Subject) -> Vec<Error> {
    let model = subject.model;
    if !model.audits.is_empty() || model.kind == Kind::Embedded {
        return Vec::new();
    }
    let error = subject.in_header(format!("{} has no audits", model.name));
    vec![error.hint("add some, as in `audits (not_null(columns := (id)))`")]
}

fn unlisted_tables(subject: &Subject) -> Vec<Error> {
    let declared = subject
        .model
        .depends_on
        .iter()
        .map(|name| (name.clone(), Span::empty()));
    let tables: BTreeMap<ModelName, Span> = declared.chain(subject.tables()).collect();
    let violation = |(name, span)| {
        let message = format!("{name} is neither a model nor listed in external_models.yaml");
        subject
            .in_query(span, message)
            .hint("`vulcan create_external_models` lists it")
    };
    tables
        .into_iter()
        .filter(|(name, _)| !subject.known_columns.is_declared(name))
        .map(violation)
        .collect()
}

fn missing_test(subject: &Subject) -> Vec<Error> {
    let name = &subject.model.name;
    if subject.query.is_none() || subject.tested.contains(name) {
        return Vec::new();
    }
    vec![
        subject
            .in_header(format!("{name} has no unit test"))
            .hint("`vulcan create_test` writes one"),
    ]
}

fn any_star(subject: &Subject) -> Vec<Error> {
    let violation = |star| {
        subject
            .in_query(star, format!("{} selects `*`", subject.model.name))
            .hint("name the columns")
    };
    // One that a macro or a template gives was not written.
    let is_written = |star: &Span| {
        let tokens = subject
            .model
            .query
            .as_ref()
            .and_then(|query| query.tokens(subject.model.dialect.syntax()).ok());
        tokens
            .into_iter()
            .flatten()
            .any(|token| token.token == Token::Mul && token.span == *star)
    };
    subject
        .star()
        .filter(is_written)
        .map(violation)
        .into_iter()
        .collect()
}
