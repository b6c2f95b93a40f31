//! The linter: runs the rules that the config's `linter:` section chooses.

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;
use serde::Serialize;

use super::lint_rules::{NEEDS_TESTS, RULES, Rule, Subject};
use super::unit_tests::file::{find_tests, read_tests};
use crate::config::{Config, Remarked, files_in, has_extension};
use crate::error::{Error, Remark, Result};
use crate::model::{Kind, Model, Window};
use crate::name::ModelName;
use crate::project::KnownColumns;
use crate::project::known_columns::with_parent_columns;

pub struct Linter {
    rules: Vec<(&'static str, Rule, Severity)>,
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
        let lists = [
            ("ignored_rules", None),
            ("warn_rules", Some(Severity::Warning)),
            ("rules", Some(Severity::Error)),
        ];
        let section = config.section("linter");
        let has_python = files_in(config, "linter")?
            .iter()
            .any(|path| has_extension(path, &["py"]));
        let mut chosen = BTreeMap::new();
        let mut skipped = BTreeSet::new();
        for (list, severity) in lists {
            let key = section.get(list);
            for name in key.texts()?.iter().map(|name| name.to_lowercase()) {
                let is_built_in = RULES.iter().any(|(rule, _)| *rule == name);
                if !is_built_in && name != "all" && !has_python {
                    let known = RULES.map(|(rule, _)| rule);
                    let error = Error::not_found(format!("there is no rule `{name}`"))
                        .suggest(&name, known);
                    return Err(
                        key.blame(error.hint(format!("the rules are {}", known.join(", "))))
                    );
                }
                if !is_built_in && has_python && severity.is_some() {
                    skipped.insert(if name == "all" {
                        "all of them".to_owned()
                    } else {
                        name.clone()
                    });
                }
                if chosen
                    .insert(name.clone(), severity)
                    .is_some_and(|other| other != severity)
                {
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
            remarks.push(Remark::Notice(format!(
                "the Python rules in linter/ are skipped: {names}"
            )));
        }
        let active =
            |(rule, check)| Some((rule, check, (*chosen.get(rule).or(chosen.get("all"))?)?));
        let rules = RULES.into_iter().filter_map(active).collect();
        Ok(Remarked {
            value: Self { rules },
            remarks,
        })
    }

    /// A query that cannot be read is an error, not a violation.
    pub fn check(&self, known_columns: &KnownColumns, models: &[&Model]) -> Result<Vec<Violation>> {
        let needs_tests = self.rules.iter().any(|(rule, ..)| *rule == NEEDS_TESTS);
        let files = if needs_tests {
            find_tests(known_columns.config)?
        } else {
            Vec::new()
        };
        let tests = read_tests(known_columns.config, &files).ignore_remarks()?;
        let tested = tests
            .iter()
            .filter_map(|test| Some(&known_columns.model(&test.model)?.name))
            .collect();
        let check = |model: &&Model| {
            let informed = with_parent_columns(model, &|name| known_columns.columns(name))?;
            let query = model
                .query
                .as_ref()
                .map(|_| informed.render(Window::made_up(0)))
                .transpose()?;
            let subject = Subject {
                model,
                query,
                known_columns,
                tested: &tested,
            };
            let applies = |rule: &str| {
                !model
                    .ignored_rules
                    .iter()
                    .any(|ignored| ignored == rule || ignored == "all")
            };
            let mut violations = Vec::new();
            for &(rule, check, severity) in self.rules.iter().filter(|(rule, ..)| applies(rule)) {
                for error in check(&subject) {
                    violations.push(Violation {
                        rule,
                        severity,
                        model: model.name.clone(),
                        error: error.context(rule),
                    });
                }
            }
            Ok(violations)
        };
        let found: Vec<_> = models
            .par_iter()
            .filter(|model| !matches!(model.kind, Kind::External | Kind::Audit))
            .map(check)
            .collect();
        Ok(Error::gather(found)?.into_iter().flatten().collect())
    }
}

fn only_problem<S: serde::Serializer>(error: &Error, to: S) -> Result<S::Ok, S::Error> {
    error.problems().first().serialize(to)
}
