//! Unit tests and the linter, on demand and as the gate of a plan. Neither reads the state.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use crate::authoring::{
    Linter, Severity, TestResult, TestStatus, UnitTest, Violation, find_tests, read_tests,
};
use crate::error::{Error, Problem, Remark, Result};
use crate::model::Model;
use crate::name::ModelName;
use crate::project::{Definitions, KnownColumns, Selection};
use crate::workspace::Workspace;

/// Of each kind, in a diff.
pub const DIFF_ROWS: usize = 20;

/// With nothing given, all tests are run.
#[derive(Clone, Debug, Default)]
pub struct TestRequest {
    /// Each is `FILE`, `FILE::TEST`, a folder, or a model's file.
    pub tests: Vec<String>,
    /// Parts of `FILE::TEST`, or patterns with `*`.
    pub patterns: Vec<String>,
    pub select: Vec<String>,
}

impl Workspace {
    pub fn test(&self, request: &TestRequest) -> Result<Vec<TestResult>> {
        let config = &self.config;
        let engine = self.engine(Self::wall());
        let definitions = Definitions::read(config)?.ignore_remarks();
        let known_columns = KnownColumns::new(config, &definitions, &engine, None);
        let mut tests = if request.tests.is_empty() {
            self.tests_in(&find_tests(config)?)?
        } else {
            Vec::new()
        };
        for named_test in &request.tests {
            let mut named = self.tests_named(named_test, &known_columns)?;
            named.retain(|new| {
                !tests
                    .iter()
                    .any(|test| (&test.file, &test.name) == (&new.file, &new.name))
            });
            tests.extend(named);
        }
        if !request.select.is_empty() {
            let selected = Selection::of_snapshots(&config.root, [])
                .with_definitions(&definitions)
                .select(&request.select)?;
            tests.retain(|test| {
                known_columns
                    .model(&test.model)
                    .is_some_and(|model| selected.contains(&model.name))
            });
        }
        if !request.patterns.is_empty() {
            tests.retain(|test| {
                let id = format!("{}::{}", test.file, test.name);
                let fits = |part| {
                    glob::Pattern::new(&format!("*{}*", str::trim_matches(part, '*')))
                        .is_ok_and(|glob| glob.matches(&id))
                };
                request
                    .patterns
                    .iter()
                    .any(|part| id.contains(part) || fits(part))
            });
            if tests.is_empty() {
                return Err(Error::not_found(format!(
                    "no test matches {}",
                    request.patterns.join(" or ")
                ))
                .hint("`vulcan test -v` lists the tests"));
            }
        }
        Ok(self.run_tests(&tests, &known_columns))
    }

    /// `None` if the linter is not enabled. With no names, every model is linted.
    pub fn lint(&self, names: &[ModelName]) -> Result<Option<Vec<Violation>>> {
        let Some(linter) = self.linter()? else {
            return Ok(None);
        };
        let definitions = Definitions::read(&self.config)?.ignore_remarks();
        let engine = self.engine(Self::wall());
        let models: Vec<&Model> = match names {
            [] => {
                definitions.check()?;
                definitions.models.values().collect()
            }
            _ => Error::gather(
                names
                    .iter()
                    .collect::<BTreeSet<_>>()
                    .into_iter()
                    .map(|name| definitions.find(name)),
            )?,
        };
        linter
            .check(
                &KnownColumns::new(&self.config, &definitions, &engine, None),
                &models,
            )
            .map(Some)
    }

    /// Warns of what the linter only warns of, and fails with the rest, and with the `faults` that
    /// no rule covers.
    pub(in crate::workspace) fn require_clean(
        &self,
        linter: &Linter,
        known_columns: &KnownColumns,
        only: Option<&BTreeSet<ModelName>>,
        faults: Option<&Error>,
    ) -> Result<()> {
        let models = known_columns
            .definitions
            .models
            .values()
            .filter(|model| only.is_none_or(|only| only.contains(&model.name)));
        let violations = linter
            .check(known_columns, &models.collect::<Vec<_>>())
            .map_err(|error| faults.cloned().unwrap_or(error))?;
        let (errors, warnings): (Vec<_>, Vec<_>) = violations
            .into_iter()
            .partition(|violation| violation.severity == Severity::Error);
        self.remark(
            warnings
                .iter()
                .map(|violation| Remark::Warning(violation.error.to_string())),
        );
        let errors: Vec<Error> = errors
            .into_iter()
            .map(|violation| violation.error)
            .collect();
        let is_covered = |fault: &Problem| {
            errors
                .iter()
                .flat_map(Error::problems)
                .any(|other| other.place == fault.place)
        };
        let others = faults
            .filter(|faults| !faults.problems().iter().all(is_covered))
            .cloned();
        Error::all(errors.into_iter().chain(others))
    }

    pub(in crate::workspace) fn require_passing(
        &self,
        files: &[PathBuf],
        known_columns: &KnownColumns,
        only: Option<&BTreeSet<ModelName>>,
    ) -> Result<()> {
        let mut tests = self.tests_in(files)?;
        tests.retain(|test| {
            only.is_none_or(|only| {
                known_columns
                    .model(&test.model)
                    .is_some_and(|model| only.contains(&model.name))
            })
        });
        Error::all(
            self.run_tests(&tests, known_columns)
                .iter()
                .filter_map(|result| result.failure(DIFF_ROWS)),
        )
        .map_err(|error| error.hint("--skip-tests plans without the tests"))
    }

    pub(in crate::workspace) fn linter(&self) -> Result<Option<Linter>> {
        self.show(Linter::configured(&self.config))
    }

    fn tests_in(&self, files: &[PathBuf]) -> Result<Vec<UnitTest>> {
        self.show(read_tests(&self.config, files))
    }

    fn tests_named(&self, named_test: &str, known_columns: &KnownColumns) -> Result<Vec<UnitTest>> {
        let (path, name) = named_test
            .split_once("::")
            .map_or((named_test, None), |(path, name)| (path, Some(name)));
        let root = &self.config.root;
        let place = [&root.join(path), Path::new(path)]
            .into_iter()
            .find_map(|place| place.canonicalize().ok());
        let place = place.ok_or_else(|| {
            Error::not_found(format!("there is no file {path}")).hint("-k chooses tests by name")
        })?;
        let all = find_tests(&self.config)?;
        let mut tests = if place.is_dir() {
            self.tests_in(
                &all.into_iter()
                    .filter(|file| file.starts_with(&place))
                    .collect::<Vec<_>>(),
            )?
        } else if place
            .extension()
            .is_some_and(|extension| extension == "sql")
        {
            let is_there = |model: &Model| root.join(&model.definition.file) == place;
            let mut tests = self.tests_in(&all)?;
            tests.retain(|test| known_columns.model(&test.model).is_some_and(is_there));
            tests
        } else {
            self.tests_in(&[place])?
        };
        let Some(name) = name else { return Ok(tests) };
        let unknown = Error::not_found(format!("{path} has no test `{name}`"))
            .suggest(name, tests.iter().map(|test| &test.name));
        tests.retain(|test| test.name == name);
        if tests.is_empty() {
            Err(unknown)
        } else {
            Ok(tests)
        }
    }

    fn run_tests(&self, tests: &[UnitTest], known_columns: &KnownColumns) -> Vec<TestResult> {
        let results: Vec<TestResult> = tests
            .par_iter()
            .map(|test| test.run(known_columns))
            .collect();
        self.remark(
            results
                .iter()
                .filter(|result| result.status == TestStatus::Skipped)
                .map(|result| {
                    let TestResult {
                        name,
                        file,
                        line,
                        model,
                        ..
                    } = result;
                    Remark::Warning(format!(
                        "{file}:{line}: the test {name} is skipped, as there is no model {model}"
                    ))
                }),
        );
        results
    }
}
