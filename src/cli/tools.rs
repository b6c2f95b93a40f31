//! The commands that check or write the project's own files.

use serde_json::json;

use super::arguments::{Audit, CreateExternalModels, CreateTest, Format, Lint, Test};
use super::terminal::{GREEN, RED, YELLOW, needless, paint, render, render_warning, show};
use super::views::count;
use crate::authoring::{FormatRequest, NewTest, Severity, Status, TestResult};
use crate::error::{Code, Error, Result};
use crate::name::ModelName;
use crate::workspace::{Audited, DIFF_ROWS, TestRequest, Workspace};

pub fn audit(workspace: &Workspace, given: Audit) -> Result<()> {
    let audited = workspace.audit(&given.model, given.env, &given.window.into())?;
    let failed = || audited.iter().filter(|audited| audited.failing_rows > 0);
    let blocking = failed().filter(|audited| audited.blocking).count() as u64;
    show(given.report.is_json(), &json!({"failed": failed().count(), "audits": audited}), |_| {
        let entry = |Audited { model, audit, blocking, failing_rows, sample }: &Audited| {
            let status = if *blocking { paint(RED, "failed") } else { paint(YELLOW, "failed, and does not block") };
            format!(
                "{audit} on {model} {status}: it found {}\n{}\n\n",
                count(*failing_rows, "row"),
                sample.to_string().trim_end()
            )
        };
        let all = audited.len();
        let failures = failed().count();
        failed()
            .map(entry)
            .chain([format!("{}: {} passed, {failures} failed.", count(all as u64, "audit"), all - failures)])
            .collect()
    })?;
    if blocking == 0 {
        Ok(())
    } else {
        Err(Error::invalid(format!("{} failed", count(blocking, "blocking audit")))
            .hint("mend the source or the model, then `vulcan plan --restate-model MODEL`"))
    }
}

pub fn test(workspace: &Workspace, given: Test) -> Result<()> {
    needless(given.preserve_fixtures, "--preserve-fixtures has no effect: a test's inputs exist only in memory");
    let results =
        workspace.test(&TestRequest { tests: given.tests, patterns: given.patterns, select: given.select_model })?;
    let number = |status| results.iter().filter(|result| result.status == status).count();
    let [passed, failed, skipped] = [Status::Passed, Status::Failed, Status::Skipped].map(number);
    let document = json!({"passed": passed, "failed": failed, "skipped": skipped, "tests": results});
    show(given.report.is_json(), &document, |_| {
        let line = |result: &TestResult| {
            let status = match result.status {
                Status::Passed => paint(GREEN, "passed "),
                Status::Failed => paint(RED, "failed "),
                Status::Skipped => paint(YELLOW, "skipped"),
            };
            format!("{status} {}::{}\n", result.file, result.name)
        };
        let failures =
            results.iter().filter_map(|result| result.failure(if given.verbose > 0 { usize::MAX } else { DIFF_ROWS }));
        let failures = failures
            .flat_map(|error| error.problems().iter().map(|problem| render(problem) + "\n\n").collect::<Vec<_>>());
        let listed = results.iter().filter(|result| given.verbose > 0 || result.status == Status::Failed).map(line);
        let skipped = if skipped > 0 { format!(", {skipped} skipped") } else { String::new() };
        let total = match results.len() {
            0 => "There are no tests. They go into tests/test_*.yaml; `vulcan create_test` writes one.".to_owned(),
            all => format!("{}: {passed} passed, {failed} failed{skipped}.", count(all as u64, "test")),
        };
        failures.chain(listed).chain([total]).collect()
    })?;
    if failed == 0 {
        Ok(())
    } else {
        Err(Error::invalid(format!("{} failed", count(failed as u64, "test")))
            .hint("mend the model or the expected rows; `vulcan test -k NAME` runs one test"))
    }
}

pub fn create_test(workspace: &Workspace, given: CreateTest) -> Result<()> {
    let pairs = |flat: &[String]| {
        flat.as_chunks().0.iter().map(|[name, value]| (name.clone(), value.clone())).collect::<Vec<_>>()
    };
    let queries = Error::gather(pairs(&given.query).into_iter().map(|(table, sql)| Ok((table.parse()?, sql))))?;
    let CreateTest { model, name, path, include_ctes, overwrite, var, report, .. } = given;
    let new = NewTest { name, path, vars: pairs(&var), include_ctes, overwrite };
    let (name, file) = workspace.create_test(&model, &queries, &new).map_err(|error| {
        let hint = "give each table that the model reads, as in: --query TABLE 'SELECT * FROM TABLE LIMIT 5'";
        error.rehint(Code::MissingTestInput, hint)
    })?;
    show(report.is_json(), &json!({"name": name, "file": file}), |_| format!("Wrote the test {name} to {file}."))
}

pub fn lint(workspace: &Workspace, given: Lint) -> Result<()> {
    needless(given.use_project_index, "--use-project-index has no effect: there is no index to keep");
    let found = workspace.lint(&given.model)?;
    needless(found.is_none(), "the linter is off: set `enabled: true` and `rules` under `linter` in config.yaml");
    let violations = found.as_deref().unwrap_or_default();
    let errors = violations.iter().filter(|violation| violation.severity == Severity::Error).count() as u64;
    show(given.report.is_json(), &json!({"enabled": found.is_some(), "violations": violations}), |_| {
        let shown = violations.iter().flat_map(|violation| {
            let render = if violation.severity == Severity::Error { render } else { render_warning };
            violation.error.problems().iter().map(move |problem| render(problem) + "\n\n")
        });
        let total = match found {
            None => "Nothing was linted.".to_owned(),
            Some(_) => format!("{}, {}.", count(errors, "error"), count(violations.len() as u64 - errors, "warning")),
        };
        shown.chain([total]).collect()
    })?;
    if errors == 0 {
        Ok(())
    } else {
        Err(Error::invalid(format!("the linter found {}", count(errors, "error")))
            .hint("mend the models, or list the rule in their `ignored_rules`"))
    }
}

pub fn format(workspace: &Workspace, given: Format) -> Result<()> {
    if given.transpile.is_some() {
        return Err(Error::invalid("--transpile is not supported").hint("each model runs in its own dialect"));
    }
    needless(given.rewrite_casts, "--rewrite-casts has no effect: it would change the models");
    let Format { files: paths, check, pad, indent, max_text_width, leading_comma, normalize, .. } = given;
    let Format { normalize_functions, append_newline, report, .. } = given;
    let formatted = workspace.format(&FormatRequest {
        paths,
        check,
        pad,
        indent,
        max_text_width,
        leading_comma,
        normalize,
        normalize_functions,
        append_newline,
    })?;
    let changed = count(formatted.changed.len() as u64, "file");
    let mut document = json!(formatted);
    document["errors"] = json!(formatted.errors.iter().flat_map(Error::problems).collect::<Vec<_>>());
    show(report.is_json(), &document, |_| {
        let verb = if check { "would change" } else { "changed" };
        let total = format!("{changed} {verb}, {} in order, {} skipped.", formatted.unchanged, formatted.skipped.len());
        formatted.changed.iter().map(|file| format!("{verb} {file}\n")).chain([total]).collect()
    })?;
    let untidy = (check && !formatted.changed.is_empty())
        .then(|| Error::invalid(format!("`vulcan format` would change {changed}")).hint("run it without --check"));
    Error::all(formatted.errors.into_iter().chain(untidy))
}

pub fn create_external_models(workspace: &Workspace, given: CreateExternalModels) -> Result<()> {
    show(given.report.is_json(), &workspace.create_external_models(given.strict)?, |listing| {
        let lines =
            |verb: &str, names: &[ModelName]| names.iter().map(|name| format!("{verb} {name}\n")).collect::<String>();
        match lines("added", &listing.added) + &lines("refreshed the columns of", &listing.refreshed) {
            changes if changes.is_empty() => format!("Nothing to change in {}.", listing.file),
            changes => format!("{changes}Wrote {}.", listing.file),
        }
    })
}
