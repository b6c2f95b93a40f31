//! The linter: the built-in rules, and the config's `linter:` section that chooses among them.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use rayon::prelude::*;
use serde::Serialize;
use sqlparser::ast::{Expr, Query, SelectItem, Spanned};
use sqlparser::tokenizer::{Span, Token};

use super::unit_tests::file::{find_tests, read_tests};
use crate::config::Remarked;
use crate::config::{Config, files_in, has_extension};
use crate::error::{Code, Error, Problem, Remark, Result};
use crate::model::{Kind, Model, Window};
use crate::name::ModelName;
use crate::project::outlines::{informed, outer_selects, shape};
use crate::project::{Outlines, tables_of};
use crate::sql::output_name;

type Check = fn(&Subject) -> Vec<Error>;

const NEEDS_TESTS: &str = "nomissingunittest";
const RULES: [(&str, Check); 7] = [
    ("ambiguousorinvalidcolumn", wrong_columns),
    ("invalidselectstarexpansion", unknown_star),
    ("noambiguousprojections", ambiguous_projections),
    ("nomissingaudits", missing_audits),
    ("nomissingexternalmodels", unlisted_tables),
    (NEEDS_TESTS, missing_test),
    ("noselectstar", any_star),
];

pub struct Linter {
    rules: Vec<(&'static str, Check, Severity)>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Error,
    Warning,
}

#[derive(Serialize)]
pub struct Violation {
    pub rule: &'static str,
    pub severity: Severity,
    pub model: ModelName,
    /// One problem, whose message starts with the rule's name.
    #[serde(flatten, serialize_with = "only_problem")]
    pub error: Error,
}

/// What a rule looks at.
struct Subject<'a> {
    model: &'a Model,
    /// `None` for a seed.
    query: Option<Query>,
    outlines: &'a Outlines<'a>,
    tested: &'a HashSet<&'a ModelName>,
}

impl Linter {
    /// `None` unless the config enables it.
    pub fn configured(config: &Config) -> Remarked<Result<Option<Self>>> {
        Remarked::collect(|remarks| {
            let section = config.section("linter");
            remarks.extend(section.unknown_fields(&[
                "enabled",
                "rules",
                "warn_rules",
                "ignored_rules",
                "use_project_index",
            ])?);
            if section.get("enabled").flag()? != Some(true) {
                return Ok(None);
            }
            Ok(Some(Self::with_chosen_rules(config)?.pass_on(remarks)))
        })
    }

    fn with_chosen_rules(config: &Config) -> Result<Remarked<Self>> {
        let lists =
            [("ignored_rules", None), ("warn_rules", Some(Severity::Warning)), ("rules", Some(Severity::Error))];
        let section = config.section("linter");
        let has_python = files_in(config, "linter")?.iter().any(|path| has_extension(path, &["py"]));
        let mut chosen = BTreeMap::new();
        let mut skipped = BTreeSet::new();
        for (list, severity) in lists {
            let key = section.get(list);
            for name in key.texts()?.iter().map(|name| name.to_lowercase()) {
                let is_built_in = RULES.iter().any(|(rule, _)| *rule == name);
                if !is_built_in && name != "all" && !has_python {
                    let known = RULES.map(|(rule, _)| rule);
                    let error = Error::not_found(format!("there is no rule `{name}`")).suggest(&name, known);
                    return Err(key.blame(error.hint(format!("the rules are {}", known.join(", ")))));
                }
                if !is_built_in && has_python && severity.is_some() {
                    skipped.insert(if name == "all" { "all of them".to_owned() } else { name.clone() });
                }
                if chosen.insert(name.clone(), severity).is_some_and(|other| other != severity) {
                    return Err(key.blame(
                        Error::invalid(format!("`{name}` is in two lists"))
                            .hint("keep it in one of rules, warn_rules and ignored_rules"),
                    ));
                }
            }
        }
        let mut remarks = Vec::new();
        if !skipped.is_empty() {
            let names = skipped.into_iter().collect::<Vec<_>>().join(", ");
            remarks.push(Remark::Notice(format!("the Python rules in linter/ are skipped: {names}")));
        }
        let active = |(rule, check)| Some((rule, check, (*chosen.get(rule).or(chosen.get("all"))?)?));
        let rules = RULES.into_iter().filter_map(active).collect();
        Ok(Remarked { value: Self { rules }, remarks })
    }

    /// A query that cannot be read is an error, not a violation.
    pub fn check(&self, outlines: &Outlines, models: &[&Model]) -> Result<Vec<Violation>> {
        let needs_tests = self.rules.iter().any(|(rule, ..)| *rule == NEEDS_TESTS);
        let files = if needs_tests { find_tests(outlines.config)? } else { Vec::new() };
        let tests = read_tests(outlines.config, &files).ignore_remarks()?;
        let tested = tests.iter().filter_map(|test| Some(&outlines.model(&test.model)?.name)).collect();
        let check = |model: &&Model| {
            let informed = informed(model, &|name| outlines.columns(name))?;
            let query = model.query.as_ref().map(|_| informed.render(Window::made_up(0))).transpose()?;
            let subject = Subject { model, query, outlines, tested: &tested };
            let applies = |rule: &str| !model.ignored_rules.iter().any(|ignored| ignored == rule || ignored == "all");
            let found = self.rules.iter().filter(|(rule, ..)| applies(rule)).flat_map(|&(rule, check, severity)| {
                let violation = move |error: Error| Violation {
                    rule,
                    severity,
                    model: model.name.clone(),
                    error: error.context(rule),
                };
                check(&subject).into_iter().map(violation)
            });
            Ok(found.collect::<Vec<_>>())
        };
        let found: Vec<_> =
            models.par_iter().filter(|model| !matches!(model.kind, Kind::External | Kind::Audit)).map(check).collect();
        Ok(Error::gather(found)?.into_iter().flatten().collect())
    }
}

fn only_problem<S: serde::Serializer>(error: &Error, to: S) -> Result<S::Ok, S::Error> {
    error.problems().first().serialize(to)
}

impl Subject<'_> {
    fn in_query(&self, span: Span, message: String) -> Error {
        self.model.locate(Error::invalid(message).at(span))
    }

    fn in_header(&self, message: String) -> Error {
        let file = &self.model.definition;
        let tokens = crate::sql::tokenize(&file.text, self.model.dialect.syntax()).unwrap_or_default();
        file.locate(Error::invalid(message).at(tokens.first().map_or(Span::empty(), |token| token.span)))
    }

    fn star(&self) -> Option<Span> {
        let items = outer_selects(self.query.as_ref()?).into_iter().flat_map(|select| &select.projection);
        items.into_iter().find_map(|item| match item {
            SelectItem::Wildcard(star) | SelectItem::QualifiedWildcard(_, star) => Some(star.wildcard_token.0.span),
            _ => None,
        })
    }

    fn tables(&self) -> BTreeMap<ModelName, Span> {
        self.query.iter().flat_map(|query| tables_of(query.clone(), self.model.dialect)).rev().collect()
    }

    /// The tables that the query reads and whose columns are not known.
    fn opaque_tables(&self) -> Vec<String> {
        let opaque = self.tables().into_keys().filter(|name| self.outlines.columns(name).is_none());
        opaque.map(|name| name.to_string()).collect()
    }
}

fn wrong_columns(subject: &Subject) -> Vec<Error> {
    let Subject { model, outlines, .. } = subject;
    // A project that has been typed has no wrong name.
    let Some(query) = subject.query.as_ref().filter(|_| outlines.project.is_none()) else { return Vec::new() };
    let Err(error) = outlines.engine.type_query(query, model.dialect, &|name| shape(name, outlines.columns(name)))
    else {
        return Vec::new();
    };
    let is_about_a_column = |problem: &&Problem| {
        matches!(problem.code, Code::UnknownColumn | Code::UnknownQualifier | Code::AmbiguousColumn)
    };
    let violation = |problem: &Problem| {
        let at = |place: &crate::error::Place, width: usize| (place.line as u64, (place.column + width) as u64).into();
        let span = problem.place.as_ref().map(|place| Span::new(at(place, 0), at(place, place.width)));
        let error = subject.in_query(span.unwrap_or(Span::empty()), problem.message.clone());
        problem.hint.iter().fold(error, Error::hint)
    };
    error.problems().iter().filter(is_about_a_column).map(violation).collect()
}

fn unknown_star(subject: &Subject) -> Vec<Error> {
    let violation = |star| {
        let tables = Some(subject.opaque_tables().join(", ")).filter(|tables| !tables.is_empty())?;
        let message = format!("`*` cannot be expanded, as the columns of {tables} are not known");
        Some(subject.in_query(star, message).hint("give each source a `path` or `columns` in external_models.yaml"))
    };
    subject.star().and_then(violation).into_iter().collect()
}

fn ambiguous_projections(subject: &Subject) -> Vec<Error> {
    let first = subject.query.as_ref().and_then(|query| outer_selects(query).first().copied());
    let mut seen = HashSet::new();
    let violation = |item: &SelectItem| match (output_name(item), item) {
        (Some(name), _) => (!seen.insert(subject.model.dialect.syntax().spell(name)))
            .then(|| subject.in_query(name.span, format!("two columns are named `{}`", name.value))),
        (None, SelectItem::UnnamedExpr(Expr::Value(_))) => None,
        // Where the query can be typed, the column gets a name of the engine's making.
        (None, SelectItem::UnnamedExpr(value)) if !subject.opaque_tables().is_empty() => {
            Some(subject.in_query(value.span(), format!("`{value}` has no name")).hint("add `AS name`"))
        }
        _ => None,
    };
    first.iter().flat_map(|select| &select.projection).filter_map(violation).collect()
}

fn missing_audits(subject: &Subject) -> Vec<Error> {
    let model = subject.model;
    let lacks = model.audits.is_empty() && model.kind != Kind::Embedded;
    let hint = "add some, as in `audits (not_null(columns := (id)))`";
    lacks.then(|| subject.in_header(format!("{} has no audits", model.name)).hint(hint)).into_iter().collect()
}

fn unlisted_tables(subject: &Subject) -> Vec<Error> {
    let declared = subject.model.depends_on.iter().map(|name| (name.clone(), Span::empty()));
    let tables: BTreeMap<ModelName, Span> = declared.chain(subject.tables()).collect();
    let violation = |(name, span)| {
        let message = format!("{name} is neither a model nor listed in external_models.yaml");
        subject.in_query(span, message).hint("`vulcan create_external_models` lists it")
    };
    tables.into_iter().filter(|(name, _)| !subject.outlines.is_declared(name)).map(violation).collect()
}

fn missing_test(subject: &Subject) -> Vec<Error> {
    let name = &subject.model.name;
    let lacks = subject.query.is_some() && !subject.tested.contains(name);
    let hint = "`vulcan create_test` writes one";
    lacks.then(|| subject.in_header(format!("{name} has no unit test")).hint(hint)).into_iter().collect()
}

fn any_star(subject: &Subject) -> Vec<Error> {
    let violation =
        |star| subject.in_query(star, format!("{} selects `*`", subject.model.name)).hint("name the columns");
    // One that a macro or a template gives was not written.
    let is_written = |star: &Span| {
        let tokens = subject.model.query.as_ref().and_then(|query| query.tokens(subject.model.dialect.syntax()).ok());
        tokens.into_iter().flatten().any(|token| token.token == Token::Mul && token.span == *star)
    };
    subject.star().filter(is_written).map(violation).into_iter().collect()
}
