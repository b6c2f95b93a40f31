//! The commands that change rows: `plan` and `revert`, which show what they will do and ask first.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::arguments::ReviewFormat;
use super::plan_view::Detail;
use super::stopping::explain_ctrl_c;
use super::terminal::{GREEN, ask, can_ask, confirm, needless, paint, print, print_json, remark, say};
use super::{activity, arguments, markdown, plan_view, views};
use crate::apply::Report;
use crate::error::{Error, Remark, Result};
use crate::plan::{Category, ChangeKind};
use crate::snapshot::OpId;
use crate::workspace::{PlanRequest, Planned, Workspace};

pub fn plan(workspace: &Workspace, given: arguments::Plan) -> Result<()> {
    explain_ctrl_c()?;
    let defaults = workspace.config.plan;
    let json = given.format == ReviewFormat::Json;
    let auto_apply = given.auto_apply || defaults.auto_apply;
    let may_ask = !given.no_prompts;
    let detail = Detail { diffs: !given.no_diff && !defaults.no_diff, every_model: given.verbose > 0 };
    needless(given.include_unmodified, "--include-unmodified is always on: an environment has every model");
    let is_markdown = given.format == ReviewFormat::Markdown;
    let planned = workspace.plan(&PlanRequest {
        env: given.environment,
        create_from: given.create_from,
        span: given.window.into(),
        select: given.select_model,
        restate: given.restate_model,
        backfill_only: given.backfill_model,
        allow_destructive: given.allow_destructive_model,
        allow_additive: given.allow_additive_model,
        skip_backfill: given.skip_backfill,
        empty_backfill: given.empty_backfill,
        forward_only: given.forward_only,
        effective_from: given.effective_from,
        enable_preview: given.enable_preview,
        no_gaps: given.no_gaps,
        min_intervals: given.min_intervals,
        run: given.run,
        ignore_cron: given.ignore_cron,
        skip_tests: given.skip_tests,
        test_changed_only: given.test_changed_only,
        skip_linter: given.skip_linter,
        // The lock is never held at a prompt.
        hold_lock: auto_apply && !given.explain && !given.no_auto_categorization,
    });
    let tell_of_refusal = |error: &Error| {
        if is_markdown {
            _ = print(&markdown::outcome("No plan could be made.", Some(error)))
        }
    };
    let mut planned = planned.inspect_err(tell_of_refusal)?;
    if given.no_auto_categorization {
        categorize(&mut planned, may_ask && !defaults.no_prompts)?;
    }

    let warnings = planned.warnings();
    let plan = &planned.plan;
    let env = planned.plan.environment.name.clone();
    let mut document = if json { plan_view::json(plan, &warnings, detail) } else { Value::Null };
    document["late_data"] = json!(planned.late_data);
    let asks = !auto_apply && !given.explain && !plan.is_empty();
    match (json, plan.is_empty()) {
        _ if is_markdown => print(&markdown::plan(plan, &warnings, detail))?,
        (false, true) => print(&format!("No changes: `{env}` matches the project, and has nothing to build."))?,
        (false, false) if given.explain => {
            print(&format!("{}\n\n{}", plan_view::text(plan, detail), plan_view::steps(plan)))?
        }
        (false, false) => print(&format!("{}\n\n", plan_view::text(plan, detail)))?,
        (true, _) if asks && may_ask && can_ask() => say(&plan_view::text(plan, detail)),
        (true, _) => {}
    }
    for warning in warnings {
        remark(&Remark::Warning(warning));
    }
    needless(given.explain && given.auto_apply, "nothing is applied: --explain and --dry-run only show the plan");
    let agreed = if asks {
        confirm(&format!("Apply this plan to `{env}`?"), may_ask, "--auto-apply")
    } else {
        Ok(!given.explain)
    };
    let report = agreed.and_then(|agreed| if agreed { workspace.apply(planned) } else { Ok(None) });
    if is_markdown {
        return finish_comment(report);
    }
    finish(json, document, report, |report| match (report.promoted, &report.error) {
        (true, None) => format!("{} to `{env}`: {}.", paint(GREEN, "Applied"), views::built(report)),
        (true, Some(_)) => format!(
            "`{env}` was switched over, but is not finalized. The next plan runs the remaining statements again."
        ),
        (false, _) => format!(
            "The plan failed, and `{env}` is unchanged. The next plan reuses the batches that passed, \
 unless their source is mended.{}",
            views::failures(report)
        ),
    })
}

fn finish_comment(report: Result<Option<Report>>) -> Result<()> {
    let (summary, error) = match report {
        Ok(None) => return Ok(()),
        Ok(Some(report)) if report.error.is_none() => {
            for found in activity::checks(&report.checks, activity::Detail::Brief).iter() {
                say(found);
            }
            (format!("Applied: {}.", views::built(&report)), None)
        }
        Ok(Some(Report { error, .. })) => ("The plan failed.".to_owned(), error),
        Err(error) => ("The plan was not applied.".to_owned(), Some(error)),
    };
    print(&markdown::outcome(&summary, error.as_ref())).and(error.map_or(Ok(()), Err))
}

/// Asks for a verdict on each direct change.
fn categorize(planned: &mut Planned, may_ask: bool) -> Result<()> {
    let mut verdicts = BTreeMap::new();
    let is_open = |category| matches!(category, Category::Breaking | Category::NonBreaking);
    for change in
        planned.plan.changes.iter().filter(|change| change.change == ChangeKind::Direct && is_open(change.category))
    {
        let unanswered = || {
            Error::invalid(format!("the change to {} has no category, and none can be asked for", change.model))
                .hint("plan in a terminal without --no-prompts, or leave out --no-auto-categorization")
        };
        if !may_ask || !can_ask() {
            return Err(unanswered());
        }
        say(&format!("{} is directly modified:\n{}", change.model, change.diff.as_deref().unwrap_or_default()));
        say(
            "[1] breaking: build it and everything downstream again\n[2] non-breaking: build only it again\n[3] forward-only: keep the rows that are built",
        );
        let verdict = loop {
            match ask(&format!("Which is it? (the analysis finds it {})", change.category.name()))
                .ok_or_else(unanswered)?
                .as_str()
            {
                "1" => break Category::Breaking,
                "2" => break Category::NonBreaking,
                "3" => break Category::ForwardOnly,
                _ => say("Answer 1, 2 or 3."),
            }
        };
        verdicts.insert(change.model.clone(), verdict);
    }
    planned.categorize(verdicts)
}

pub fn revert(workspace: &Workspace, given: arguments::Revert) -> Result<()> {
    let planned = workspace.plan_revert(
        given.environment,
        given.to.map(OpId),
        &given.allow_destructive_model,
        given.auto_apply && !given.explain,
    )?;
    let revert = &planned.revert;
    let json = given.report.is_json();
    let env = revert.environment.name.clone();
    let undone = revert.undone.iter().map(|operation| operation.id);
    let document = json!({"environment": env, "undoes": undone.collect::<Vec<_>>(), "models": revert.effects});
    let asks = !given.auto_apply && !given.explain;
    if !json {
        print(&views::revert(revert))?;
    } else if asks && !given.no_prompts && can_ask() {
        say(&views::revert(revert));
    }
    let agreed =
        if asks { confirm(&format!("Revert `{env}`?"), !given.no_prompts, "--auto-apply") } else { Ok(!given.explain) };
    let report = agreed.and_then(|agreed| agreed.then(|| workspace.revert(planned)).transpose());
    finish(json, document, report, |report| match report.error {
        None => format!(
            "{} `{env}`. Another `vulcan revert` undoes this; `vulcan plan` applies the files again.",
            paint(GREEN, "Reverted")
        ),
        Some(_) => format!("The revert failed, and `{env}` is unchanged."),
    })
}

/// Prints how it went, as text or added to `document`, and fails if the operation did.
fn finish(
    json: bool,
    mut document: Value,
    report: Result<Option<Report>>,
    as_text: impl FnOnce(&Report) -> String,
) -> Result<()> {
    let (error, report) = match report {
        Ok(report) => (report.as_ref().and_then(|report| report.error.clone()), report),
        Err(error) => (Some(error), None),
    };
    if let (true, Some(fields)) = (json, document.as_object_mut()) {
        fields.extend(json!(report).as_object().cloned().unwrap_or_default());
        fields.extend(error.as_ref().map(|error| ("errors".to_owned(), json!(error.problems()))));
        print_json(&document)?;
    } else if let Some(report) = &report {
        for found in activity::checks(&report.checks, activity::Detail::Brief).iter() {
            print(found)?;
        }
        print(&as_text(report))?;
    }
    error.map_or(Ok(()), Err)
}
