//! The commands that change rows: `plan` and `revert`, which show what they will do and ask first.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::arguments::ReviewFormat;
use super::plan_view::PlanDetail;
use super::stopping::explain_ctrl_c;
use super::terminal::{
    GREEN, ask, can_ask, confirm, notice_if, paint, print, print_json, remark, say,
};
use super::{activity, arguments, markdown, plan_view, views};
use crate::apply::OperationReport;
use crate::error::{Error, Remark, Result};
use crate::name::EnvName;
use crate::plan::{Category, ChangeKind};
use crate::snapshot::OpId;
use crate::workspace::{PlanRequest, Planned, Workspace};

pub fn plan(workspace: &Workspace, args: arguments::PlanArgs) -> Result<()> {
    explain_ctrl_c()?;
    let defaults = workspace.config.plan;
    let auto_apply = args.auto_apply || defaults.auto_apply;
    let may_ask = !args.no_prompts;
    let detail = PlanDetail {
        diffs: !args.no_diff && !defaults.no_diff,
        every_model: args.verbose > 0,
    };
    notice_if(
        args.include_unmodified,
        "--include-unmodified is always on: an environment has every model",
    );

    let planned = workspace.plan(&plan_request(&args, auto_apply));
    if let (Err(error), ReviewFormat::Markdown) = (&planned, args.format) {
        _ = print(&markdown::outcome("No plan could be made.", Some(error)));
    }
    let mut planned = planned?;
    if args.no_auto_categorization {
        categorize(&mut planned, may_ask && !defaults.no_prompts)?;
    }
    let asks = !auto_apply && !args.explain && !planned.plan.is_empty();
    let document = show_plan(&planned, &args, detail, asks && may_ask)?;
    notice_if(
        args.explain && args.auto_apply,
        "nothing is applied: --explain and --dry-run only show the plan",
    );

    let env = planned.plan.environment.name.clone();
    let agreed = if asks {
        confirm(
            &format!("Apply this plan to `{env}`?"),
            may_ask,
            "--auto-apply",
        )
    } else {
        Ok(!args.explain)
    };
    let report = agreed.and_then(|agreed| {
        if agreed {
            workspace.apply(planned)
        } else {
            Ok(None)
        }
    });
    if args.format == ReviewFormat::Markdown {
        return finish_comment(report);
    }
    finish(
        args.format == ReviewFormat::Json,
        document,
        report,
        |report| plan_outcome(&env, report),
    )
}

fn plan_request(args: &arguments::PlanArgs, auto_apply: bool) -> PlanRequest {
    PlanRequest {
        env: args.environment.clone(),
        create_from: args.create_from.clone(),
        span: args.window.clone().into(),
        select: args.select_model.clone(),
        restate: args.restate_model.clone(),
        backfill_only: args.backfill_model.clone(),
        allow_destructive: args.allow_destructive_model.clone(),
        allow_additive: args.allow_additive_model.clone(),
        skip_backfill: args.skip_backfill,
        empty_backfill: args.empty_backfill,
        forward_only: args.forward_only,
        effective_from: args.effective_from.clone(),
        enable_preview: args.enable_preview,
        no_gaps: args.no_gaps,
        min_intervals: args.min_intervals,
        run: args.run,
        ignore_cron: args.ignore_cron,
        skip_tests: args.skip_tests,
        test_changed_only: args.test_changed_only,
        skip_linter: args.skip_linter,
        // The lock is never held at a prompt.
        hold_lock: auto_apply && !args.explain && !args.no_auto_categorization,
    }
}

/// Prints the plan and its warnings. As JSON it is returned instead, to be printed together with
/// its outcome.
fn show_plan(
    planned: &Planned,
    args: &arguments::PlanArgs,
    detail: PlanDetail,
    will_ask: bool,
) -> Result<Value> {
    let plan = &planned.plan;
    let env = &plan.environment.name;
    let warnings = planned.warnings();
    let mut document = Value::Null;
    match args.format {
        ReviewFormat::Markdown => print(&markdown::plan(plan, &warnings, detail))?,
        ReviewFormat::Json => {
            document = plan_view::json(plan, &warnings, detail);
            document["late_data"] = json!(planned.late_data);
            if will_ask && can_ask() {
                say(&plan_view::text(plan, detail));
            }
        }
        ReviewFormat::Text if plan.is_empty() => print(&format!(
            "No changes: `{env}` matches the project, and has nothing to build."
        ))?,
        ReviewFormat::Text if args.explain => print(&format!(
            "{}\n\n{}",
            plan_view::text(plan, detail),
            plan_view::steps(plan)
        ))?,
        ReviewFormat::Text => print(&format!("{}\n\n", plan_view::text(plan, detail)))?,
    }
    for warning in warnings {
        remark(&Remark::Warning(warning));
    }
    Ok(document)
}

fn plan_outcome(env: &EnvName, report: &OperationReport) -> String {
    match (report.promoted, &report.error) {
        (true, None) => format!(
            "{} to `{env}`: {}.",
            paint(GREEN, "Applied"),
            views::built(report)
        ),
        (true, Some(_)) => format!(
            "`{env}` was switched over, but is not finalized. The next plan runs the remaining \
             statements again."
        ),
        (false, _) => format!(
            "The plan failed, and `{env}` is unchanged. The next plan reuses the batches that \
             passed, unless their source is mended.{}",
            views::failures(report)
        ),
    }
}

fn finish_comment(report: Result<Option<OperationReport>>) -> Result<()> {
    let (summary, error) = match report {
        Ok(None) => return Ok(()),
        Ok(Some(report)) if report.error.is_none() => {
            if let Some(found) = activity::checks(&report.checks, activity::CheckDetail::Brief) {
                say(&found);
            }
            (format!("Applied: {}.", views::built(&report)), None)
        }
        Ok(Some(OperationReport { error, .. })) => ("The plan failed.".to_owned(), error),
        Err(error) => ("The plan was not applied.".to_owned(), Some(error)),
    };
    print(&markdown::outcome(&summary, error.as_ref()))?;
    error.map_or(Ok(()), Err)
}

/// Asks for a verdict on each direct change.
fn categorize(planned: &mut Planned, may_ask: bool) -> Result<()> {
    let mut verdicts = BTreeMap::new();
    let is_open = |category| matches!(category, Category::Breaking | Category::NonBreaking);
    for change in planned
        .plan
        .changes
        .iter()
        .filter(|change| change.change == ChangeKind::Direct && is_open(change.category))
    {
        let unanswered = || {
            Error::invalid(format!(
                "the change to {} has no category, and none can be asked for",
                change.model
            ))
            .hint("plan in a terminal without --no-prompts, or leave out --no-auto-categorization")
        };
        if !may_ask || !can_ask() {
            return Err(unanswered());
        }
        say(&format!(
            "{} is directly modified:\n{}",
            change.model,
            change.diff.as_deref().unwrap_or_default()
        ));
        say(
            "[1] breaking: build it and everything downstream again\n[2] non-breaking: build only \
             it again\n[3] forward-only: keep the rows that are built",
        );
        let verdict = loop {
            match ask(&format!(
                "Which is it? (the analysis finds it {})",
                change.category.name()
            ))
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

pub fn revert(workspace: &Workspace, args: arguments::RevertArgs) -> Result<()> {
    let planned = workspace.plan_revert(
        args.environment,
        args.to.map(OpId),
        &args.allow_destructive_model,
        args.auto_apply && !args.explain,
    )?;
    let revert = &planned.revert;
    let json = args.report.is_json();
    let env = revert.environment.name.clone();
    let undone = revert.undone.iter().map(|operation| operation.id);
    let document =
        json!({"environment": env, "undoes": undone.collect::<Vec<_>>(), "models": revert.effects});
    let asks = !args.auto_apply && !args.explain;
    if !json {
        print(&views::revert(revert))?;
    } else if asks && !args.no_prompts && can_ask() {
        say(&views::revert(revert));
    }
    let agreed = if asks {
        confirm(
            &format!("Revert `{env}`?"),
            !args.no_prompts,
            "--auto-apply",
        )
    } else {
        Ok(!args.explain)
    };
    let report = agreed.and_then(|agreed| agreed.then(|| workspace.revert(planned)).transpose());
    finish(json, document, report, |report| match report.error {
        None => format!(
            "{} `{env}`. Another `vulcan revert` undoes this; `vulcan plan` applies the files \
             again.",
            paint(GREEN, "Reverted")
        ),
        Some(_) => format!("The revert failed, and `{env}` is unchanged."),
    })
}

/// Prints how it went, as text or added to `document`, and fails if the operation did.
fn finish(
    json: bool,
    mut document: Value,
    report: Result<Option<OperationReport>>,
    as_text: impl FnOnce(&OperationReport) -> String,
) -> Result<()> {
    let (error, report) = match report {
        Ok(report) => (
            report.as_ref().and_then(|report| report.error.clone()),
            report,
        ),
        Err(error) => (Some(error), None),
    };
    if let (true, Some(fields)) = (json, document.as_object_mut()) {
        fields.extend(json!(report).as_object().cloned().unwrap_or_default());
        if let Some(error) = &error {
            fields.insert("errors".to_owned(), json!(error.problems()));
        }
        print_json(&document)?;
    } else if let Some(report) = &report {
        if let Some(found) = activity::checks(&report.checks, activity::CheckDetail::Brief) {
            print(&found)?;
        }
        print(&as_text(report))?;
    }
    error.map_or(Ok(()), Err)
}
