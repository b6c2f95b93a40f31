//! `vulcan check` and `vulcan history`, and the text form of what checks found.

use indexmap::IndexSet;
use serde_json::json;

use super::arguments::{CheckArgs, HistoryArgs};
use super::terminal::{BOLD, GREEN, RED, YELLOW, paint, show};
use super::views;
use super::views::{Tree, count, table, time, words};
use crate::engine::{Sample, cell_text};
use crate::error::{Error, Result};
use crate::snapshot::{CheckOutcome, CheckResult, Inspection, ModelRun, OpId};
use crate::state::OperationDetails;
use crate::workspace::Workspace;

const HISTORY_ROWS: usize = 50;

/// How much is said about checks. Those that did not pass are always listed.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum CheckDetail {
    Brief,
    WithSamples,
    Everything,
}

pub fn check(workspace: &Workspace, args: CheckArgs) -> Result<()> {
    let found = workspace.check(&args.select, args.env, args.execution_time.as_ref())?;
    let failed = found
        .iter()
        .flat_map(|found| &found.checks)
        .filter(|check| check.outcome.is_failure())
        .count();
    let detail = if args.verbose > 0 {
        CheckDetail::Everything
    } else {
        CheckDetail::WithSamples
    };
    show(
        args.report.is_json(),
        &json!({"failed": failed, "checks": found}),
        |_| checks(&found, detail).unwrap_or("The project has no checks.".to_owned()),
    )?;
    if failed == 0 {
        Ok(())
    } else {
        Err(
            Error::invalid(format!("{} did not pass", count(failed as u64, "check")))
                .hint("mend the rows or the rules, then run `vulcan check` again"),
        )
    }
}

pub fn history(workspace: &Workspace, args: HistoryArgs) -> Result<()> {
    let json = args.report.is_json();
    if let Some(id) = args.id {
        return show(
            json,
            &workspace.operation_details(OpId(id))?,
            operation_text,
        );
    }
    let mut operations = workspace.history(args.env.as_ref())?;
    let limit = args
        .limit
        .unwrap_or(if json { usize::MAX } else { HISTORY_ROWS });
    let older = operations.len().saturating_sub(limit);
    operations.truncate(limit);
    let more = if older > 0 {
        format!("… and {older} older (--limit lists more)")
    } else {
        String::new()
    };
    show(json, &operations, |operations| {
        views::history(operations) + &more
    })
}

pub fn checks(all: &[Inspection], detail: CheckDetail) -> Option<String> {
    let result = |check: &CheckResult| {
        let style = match check.outcome {
            CheckOutcome::Pass => GREEN,
            CheckOutcome::Warn => YELLOW,
            CheckOutcome::Fail | CheckOutcome::Error => RED,
        };
        let samples =
            (detail > CheckDetail::Brief && !check.samples.is_empty()).then(|| samples(check));
        let outcome = paint(style, check.outcome.name());
        Tree::leaf(format!(
            "{outcome} {}: {}\n{}",
            check.name,
            check.finding(),
            samples.unwrap_or_default()
        ))
    };
    let model = |found: &Inspection| {
        let listed = found.checks.iter().filter(|check| {
            detail == CheckDetail::Everything || check.outcome != CheckOutcome::Pass
        });
        Tree::new(found.model.to_string(), listed.map(result).collect())
            .unless_empty()
            .map(Tree::leaf)
    };
    let mut sections = Vec::new();
    if all.iter().any(|found| !found.checks.is_empty()) {
        let title = format!("{} {}", paint(BOLD, "Checks:"), CheckOutcome::summary(all));
        sections.push(
            Tree::new(title.clone(), all.iter().filter_map(model).collect())
                .unless_empty()
                .unwrap_or(title),
        );
    }
    let mut profiled = IndexSet::new();
    for found in all {
        profiled.extend(
            found
                .profiles
                .iter()
                .filter_map(|figure| Some((&found.model, figure.column.as_ref()?))),
        );
    }
    if !profiled.is_empty() {
        sections.push(format!(
            "{} {}",
            paint(BOLD, "Profiled:"),
            count(profiled.len() as u64, "column")
        ));
    }
    (!sections.is_empty()).then(|| sections.join("\n"))
}

fn samples(check: &CheckResult) -> String {
    let columns = check
        .samples
        .iter()
        .take(1)
        .flat_map(|row| row.keys().cloned())
        .collect();
    let rows: Vec<_> = check
        .samples
        .iter()
        .map(|row| row.values().map(cell_text).collect())
        .collect();
    Sample {
        columns,
        total: rows.len() as u64,
        rows,
    }
    .to_string()
}

fn operation_text(
    OperationDetails {
        operation: op,
        models,
        checks: found,
    }: &OperationDetails,
) -> String {
    let title = paint(
        BOLD,
        format_args!("{} {} of `{}`:", words(&op.kind), op.id, op.environment),
    );
    let facts = [
        ("Started", Some(format!("{} UTC", time(op.started_at)))),
        (
            "Ended",
            op.finished_at.map(|at| format!("{} UTC", time(at))),
        ),
        (
            "Execution time",
            Some(format!("{} UTC", time(op.execution_time))),
        ),
        (
            "Summary",
            Some(op.summary.clone()).filter(|summary| !summary.is_empty()),
        ),
    ];
    let facts = facts
        .into_iter()
        .filter_map(|(name, value)| Some(format!("\n{name}: {}", value?)));
    let head = format!(
        "{title} {}{}",
        words(&op.outcome),
        facts.collect::<String>()
    );

    let row = |run: &ModelRun| {
        let passed = run
            .audits
            .iter()
            .filter(|audit| audit.failing_rows == 0)
            .count();
        [
            run.model.to_string(),
            words(&run.outcome),
            if run.intervals.is_empty() {
                String::new()
            } else {
                run.intervals.to_string()
            },
            indicatif::HumanCount(run.rows).to_string(),
            indicatif::HumanBytes(run.bytes).to_string(),
            format!("{:.2}", run.seconds),
            if run.audits.is_empty() {
                String::new()
            } else {
                format!("{passed} of {} passed", run.audits.len())
            },
        ]
    };
    let columns = [
        "model",
        "outcome",
        "intervals",
        "rows",
        "bytes",
        "seconds",
        "audits",
    ];
    let table =
        (!models.is_empty()).then(|| table(columns, models.iter().map(row)).trim_end().to_owned());
    let audits = models.iter().flat_map(|run| {
        let failed = run.audits.iter().filter(|audit| audit.failing_rows > 0);
        failed.map(|audit| {
            Tree::leaf(format!(
                "{} on {}: {}",
                audit.name,
                run.model,
                audit.finding()
            ))
        })
    });
    let reasons = models.iter().flat_map(|run| {
        run.reasons.iter().map(|reason| {
            Tree::leaf(format!(
                "{}, {}: {}",
                run.model, reason.intervals, reason.why
            ))
        })
    });
    let errors = op
        .error
        .iter()
        .chain(models.iter().filter_map(|run| run.error.as_ref()))
        .flat_map(|text| text.lines());
    let errors = errors
        .collect::<IndexSet<_>>()
        .into_iter()
        .map(|line| Tree::leaf(line.to_owned()));
    let sections = [
        Some(head),
        table,
        Tree::new(paint(BOLD, "Built again"), reasons.collect()).unless_empty(),
        Tree::new(paint(BOLD, "Failed audits"), audits.collect()).unless_empty(),
        checks(found, CheckDetail::Everything),
        Tree::new(paint(BOLD, "Errors"), errors.collect()).unless_empty(),
    ];
    sections
        .into_iter()
        .flatten()
        .collect::<Vec<_>>()
        .join("\n\n")
}
