//! The commands that check or write the project's own files.

use serde_json::json;

use super::arguments::{
    AuditArgs, CreateExternalModelsArgs, CreateTestArgs, FormatArgs, LintArgs, TestArgs,
};
use super::terminal::{GREEN, RED, YELLOW, notice_if, paint, render, render_warning, show};
use super::views::count;
use crate::authoring::{FormatRequest, NewTest, Severity, TestResult, TestStatus};
use crate::error::{Code, Error, Result};
use crate::name::ModelName;
use crate::workspace::{AuditReport, DIFF_ROWS, TestRequest, Workspace};

pub fn audit(workspace: &Workspace, args: AuditArgs) -> Result<()> {
    let audited = workspace.audit(&args.model, args.env, &args.window.into())?;
    let failed = || audited.iter().filter(|audited| audited.failing_rows > 0);
    let blocking = failed().filter(|audited| audited.blocking).count() as u64;
    show(
        args.report.is_json(),
        &json!({"failed": failed().count(), "audits": audited}),
        |_| {
            let entry = |AuditReport {
                             model,
                             audit,
                             blocking,
                             failing_rows,
                             sample,
                         }: &AuditReport| {
                let status = if *blocking {
                    paint(RED, "failed")
                } else {
                    paint(YELLOW, "failed, and does not block")
                };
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
                .chain([format!(
                    "{}: {} passed, {failures} failed.",
                    count(all as u64, "audit"),
                    all - failures
                )])
                .collect()
        },
    )?;
    if blocking == 0 {
        Ok(())
    } else {
        Err(
            Error::invalid(format!("{} failed", count(blocking, "blocking audit")))
                .hint("mend the source or the model, then `vulcan plan --restate-model MODEL`"),
        )
    }
}

pub fn test(workspace: &Workspace, args: TestArgs) -> Result<()> {
    notice_if(
        args.preserve_fixtures,
        "--preserve-fixtures has no effect: a test's inputs exist only in memory",
    );
    let results = workspace.test(&TestRequest {
        tests: args.tests,
        patterns: args.patterns,
        select: args.select_model,
    })?;
    let number = |status| {
        results
            .iter()
            .filter(|result| result.status == status)
            .count()
    };
    let [passed, failed, skipped] =
        [TestStatus::Passed, TestStatus::Failed, TestStatus::Skipped].map(number);
    let document =
        json!({"passed": passed, "failed": failed, "skipped": skipped, "tests": results});
    show(args.report.is_json(), &document, |_| {
        let skipped = if skipped > 0 {
            format!(", {skipped} skipped")
        } else {
            String::new()
        };
        let total = match results.len() {
            0 => "There are no tests. They go into tests/test_*.yaml; \
                  `vulcan create_test` writes one."
                .to_owned(),
            all => format!(
                "{}: {passed} passed, {failed} failed{skipped}.",
                count(all as u64, "test")
            ),
        };
        test_lines(&results, args.verbose > 0) + &total
    })?;
    if failed == 0 {
        Ok(())
    } else {
        Err(
            Error::invalid(format!("{} failed", count(failed as u64, "test")))
                .hint("mend the model or the expected rows; `vulcan test -k NAME` runs one test"),
        )
    }
}

/// Each failure in full, and then a line for each test that failed, or with `verbose` for all.
fn test_lines(results: &[TestResult], verbose: bool) -> String {
    let line = |result: &TestResult| {
        let status = match result.status {
            TestStatus::Passed => paint(GREEN, "passed "),
            TestStatus::Failed => paint(RED, "failed "),
            TestStatus::Skipped => paint(YELLOW, "skipped"),
        };
        format!("{status} {}::{}\n", result.file, result.name)
    };
    let failures = results
        .iter()
        .filter_map(|result| result.failure(if verbose { usize::MAX } else { DIFF_ROWS }));
    let failures = failures.flat_map(|error| {
        error
            .problems()
            .iter()
            .map(|problem| render(problem) + "\n\n")
            .collect::<Vec<_>>()
    });
    let listed = results
        .iter()
        .filter(|result| verbose || result.status == TestStatus::Failed)
        .map(line);
    failures.chain(listed).collect()
}

pub fn create_test(workspace: &Workspace, args: CreateTestArgs) -> Result<()> {
    let pairs = |flat: &[String]| {
        flat.as_chunks()
            .0
            .iter()
            .map(|[name, value]| (name.clone(), value.clone()))
            .collect::<Vec<_>>()
    };
    let queries = Error::gather(
        pairs(&args.query)
            .into_iter()
            .map(|(table, sql)| Ok((table.parse()?, sql))),
    )?;
    let CreateTestArgs {
        model,
        name,
        path,
        include_ctes,
        overwrite,
        var,
        report,
        ..
    } = args;
    let new = NewTest {
        name,
        path,
        vars: pairs(&var),
        include_ctes,
        overwrite,
    };
    let (name, file) = workspace
        .create_test(&model, &queries, &new)
        .map_err(|error| {
            let hint = "give each table that the model reads, as in: \
                --query TABLE 'SELECT * FROM TABLE LIMIT 5'";
            error.rehint(Code::MissingTestInput, hint)
        })?;
    show(
        report.is_json(),
        &json!({"name": name, "file": file}),
        |_| format!("Wrote the test {name} to {file}."),
    )
}

pub fn lint(workspace: &Workspace, args: LintArgs) -> Result<()> {
    notice_if(
        args.use_project_index,
        "--use-project-index has no effect: there is no index to keep",
    );
    let found = workspace.lint(&args.model)?;
    notice_if(
        found.is_none(),
        "the linter is off: set `enabled: true` and `rules` under `linter` in config.yaml",
    );
    let violations = found.as_deref().unwrap_or_default();
    let errors = violations
        .iter()
        .filter(|violation| violation.severity == Severity::Error)
        .count() as u64;
    show(
        args.report.is_json(),
        &json!({"enabled": found.is_some(), "violations": violations}),
        |_| {
            let shown = violations.iter().flat_map(|violation| {
                let render = if violation.severity == Severity::Error {
                    render
                } else {
                    render_warning
                };
                violation
                    .error
                    .problems()
                    .iter()
                    .map(move |problem| render(problem) + "\n\n")
            });
            let total = match found {
                None => "Nothing was linted.".to_owned(),
                Some(_) => format!(
                    "{}, {}.",
                    count(errors, "error"),
                    count(violations.len() as u64 - errors, "warning")
                ),
            };
            shown.chain([total]).collect()
        },
    )?;
    if errors == 0 {
        Ok(())
    } else {
        Err(
            Error::invalid(format!("the linter found {}", count(errors, "error")))
                .hint("mend the models, or list the rule in their `ignored_rules`"),
        )
    }
}

pub fn format(workspace: &Workspace, args: FormatArgs) -> Result<()> {
    if args.transpile.is_some() {
        return Err(Error::invalid("--transpile is not supported")
            .hint("each model runs in its own dialect"));
    }
    notice_if(
        args.rewrite_casts,
        "--rewrite-casts has no effect: it would change the models",
    );
    let FormatArgs {
        files: paths,
        check,
        pad,
        indent,
        max_text_width,
        leading_comma,
        normalize,
        ..
    } = args;
    let FormatArgs {
        normalize_functions,
        append_newline,
        report,
        ..
    } = args;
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
    document["errors"] = json!(
        formatted
            .errors
            .iter()
            .flat_map(Error::problems)
            .collect::<Vec<_>>()
    );
    show(report.is_json(), &document, |_| {
        let verb = if check { "would change" } else { "changed" };
        let total = format!(
            "{changed} {verb}, {} in order, {} skipped.",
            formatted.unchanged,
            formatted.skipped.len()
        );
        formatted
            .changed
            .iter()
            .map(|file| format!("{verb} {file}\n"))
            .chain([total])
            .collect()
    })?;
    let mut errors = formatted.errors;
    if check && !formatted.changed.is_empty() {
        errors.push(
            Error::invalid(format!("`vulcan format` would change {changed}"))
                .hint("run it without --check"),
        );
    }
    Error::all(errors)
}

pub fn create_external_models(workspace: &Workspace, args: CreateExternalModelsArgs) -> Result<()> {
    show(
        args.report.is_json(),
        &workspace.create_external_models(args.strict)?,
        |listing| {
            let lines = |verb: &str, names: &[ModelName]| {
                names
                    .iter()
                    .map(|name| format!("{verb} {name}\n"))
                    .collect::<String>()
            };
            match lines("added", &listing.added)
                + &lines("refreshed the columns of", &listing.refreshed)
            {
                changes if changes.is_empty() => format!("Nothing to change in {}.", listing.file),
                changes => format!("{changes}Wrote {}.", listing.file),
            }
        },
    )
}
