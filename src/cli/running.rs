//! `run`, once or as a scheduler, and the commands that look at its work or hold it back.

use std::ops::ControlFlow;
use std::time::Duration;

use serde_json::{Value, json};

use super::activity::{CheckDetail, checks};
use super::arguments::{CheckIntervalsArgs, PauseArgs, RunArgs};
use super::stopping::{STOP, explain_ctrl_c, stop_on_signals};
use super::terminal::{BOLD, GREEN, paint, print, print_json, report, say, show};
use super::views;
use super::views::{Tree, count, time};
use crate::error::{Error, Result};
use crate::name::ModelName;
use crate::plan::{Missing, Outlook, Wait};
use crate::snapshot::Outcome;
use crate::time::{Timestamp, show as show_time};
use crate::workspace::{Idle, PendingWork, RunOutcome, RunRequest, Workspace};

/// How many waiting models a run names.
const LISTED: usize = 10;

/// Returns the exit status.
pub fn run(workspace: &Workspace, args: RunArgs) -> Result<u8> {
    let json = args.report.is_json();
    let request = RunRequest {
        env: args.environment,
        span: args.window.into(),
        select: args.select_model,
        no_auto_upstream: args.no_auto_upstream,
        ignore_cron: args.ignore_cron,
        force: args.force,
        ignore_signals: false,
        skip_janitor: args.skip_janitor,
        stop_on_env_update: args.exit_on_env_update.is_some(),
    };
    let stopped_by_update = if args.watch {
        stop_on_signals()?;
        watch(workspace, &request, json)?
    } else {
        explain_ctrl_c()?;
        let ran = workspace.run(&request)?;
        if json {
            print_json(&document(&ran))?
        } else {
            print(&text(&ran))?
        }
        if !ran.stopped_by_update
            && let Some(error) = ran.report.and_then(|report| report.error)
        {
            return Err(error);
        }
        ran.stopped_by_update
    };
    Ok(args
        .exit_on_env_update
        .filter(|_| stopped_by_update)
        .unwrap_or(0))
}

/// Prints each run that did something, and what it then waits for if that is news. JSON is one line
/// for each.
pub fn watch(workspace: &Workspace, request: &RunRequest, json: bool) -> Result<bool> {
    let mut stopped_by_update = false;
    let mut last = String::new();
    let tell = |ran: Result<&RunOutcome, &Error>, retry_in: Option<Duration>| {
        let error = ran.map_or_else(Some, |ran| ran.report.as_ref()?.error.as_ref());
        if let Ok(ran) = ran {
            let waits_for = waiting(&ran.pending);
            let is_news = waits_for != last;
            last = waits_for;
            stopped_by_update = ran.stopped_by_update;
            if ran.report.is_some() || stopped_by_update || is_news {
                // With nobody left to read it, the work still has to go on.
                let _ = print(&if json {
                    document(ran).to_string()
                } else {
                    format!("[{}] {}", time(Timestamp::now()), text(ran))
                });
            }
        }
        if let Some(error) = error {
            report(error, false);
        }
        if let Some(wait) = retry_in {
            say(&format!(
                "Trying again in {:.0} s.",
                wait.as_secs_f64().ceil()
            ));
        }
        if stopped_by_update {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    };
    workspace.watch(request, &STOP, tell)?;
    Ok(stopped_by_update)
}

pub fn check_intervals(workspace: &Workspace, args: CheckIntervalsArgs) -> Result<()> {
    let (pending, mut outlooks) = workspace.check_intervals(&RunRequest {
        env: args.environment,
        span: args.window.into(),
        select: args.select_model,
        ignore_signals: args.no_signals,
        ..RunRequest::default()
    })?;
    outlooks.sort_by(|left, right| left.model.cmp(&right.model));
    let document =
        json!({"models": outlooks, "next_due": pending.next_due, "late_data": pending.late_data});
    show(args.report.is_json(), &document, |_| {
        let lacking = tree(
            "Missing",
            outlooks
                .iter()
                .filter(|outlook| !outlook.missing.is_empty()),
            usize::MAX,
        );
        let none = if pending.reason == Some(Idle::NoModelSelected) {
            "The selection matches no model."
        } else {
            "No interval is missing."
        };
        format!(
            "{}\n{}",
            lacking.unwrap_or(none.to_owned()),
            next_due(&pending)
        )
    })
}

pub fn set_paused(workspace: &Workspace, args: PauseArgs, paused: bool) -> Result<()> {
    let changed = workspace.set_paused(&args.models, args.env, paused)?;
    show(
        args.report.is_json(),
        &json!({"paused": paused, "models": changed}),
        |_| match (changed.is_empty(), paused) {
            (true, true) => "Those models are paused already.".to_owned(),
            (true, false) => "None of those models is paused.".to_owned(),
            (false, true) => format!("Paused {}, until `vulcan resume`.", names(&changed)),
            (false, false) => format!("Resumed {}. The next run catches up.", names(&changed)),
        },
    )
}

fn document(ran: &RunOutcome) -> Value {
    let mut fields = json!(ran.report).as_object().cloned().unwrap_or_default();
    fields
        .entry("outcome")
        .or_insert(json!(Outcome::NothingToDo));
    fields.extend(json!(ran.pending).as_object().cloned().unwrap_or_default());
    fields.insert(
        "environment_updated".to_owned(),
        json!(ran.stopped_by_update),
    );
    if let Some(error) = ran.report.as_ref().and_then(|report| report.error.as_ref()) {
        fields.insert("errors".to_owned(), json!(error.problems()));
    }
    fields.into()
}

fn text(ran: &RunOutcome) -> String {
    let done = match (&ran.report, ran.pending.reason) {
        _ if ran.stopped_by_update => {
            return "Stopped, because the environment has been changed.".to_owned();
        }
        (Some(report), None) => {
            let unchanged = match report.unchanged.len() as u64 {
                0 => String::new(),
                number => format!(", and found {} unchanged", count(number, "model")),
            };
            let env = &report.environment;
            let built = views::built(report);
            match report.outcome {
                Outcome::Failure => {
                    format!(
                        "The run of `{env}` failed; it {built}{unchanged}.{}",
                        views::failures(report)
                    )
                }
                _ => format!("{} `{env}`: {built}{unchanged}.", paint(GREEN, "Ran")),
            }
        }
        (_, reason) => format!(
            "Nothing to do: {}.",
            match reason.unwrap_or(Idle::UpToDate) {
                Idle::UpToDate => "every interval is up to date",
                Idle::NotScheduled =>
                    "no model is scheduled to run yet, as its cron has not ticked",
                Idle::Paused => "the models that could run are paused or wait for a retry",
                Idle::BlockedBySignals => "the models that are due are blocked by signals",
                Idle::NoModelSelected => "the selection matches no model",
            }
        ),
    };
    let found = ran
        .report
        .as_ref()
        .and_then(|report| checks(&report.checks, CheckDetail::Brief));
    format!(
        "{}{done}\n{}",
        found.map(|text| text + "\n").unwrap_or_default(),
        waiting(&ran.pending)
    )
}

/// That a weekly model has not taken Tuesday yet is no news.
fn waiting(pending: &PendingWork) -> String {
    let is_held = |outlook: &&Outlook| {
        outlook.missing.iter().any(|missing| {
            matches!(
                missing.waits,
                Wait::Signal { .. } | Wait::Resume | Wait::Retry
            )
        })
    };
    tree("Held back", pending.waiting.iter().filter(is_held), LISTED)
        .map(|tree| tree + "\n")
        .unwrap_or_default()
        + &next_due(pending)
}

fn next_due(pending: &PendingWork) -> String {
    pending
        .next_due
        .map_or("No further work is scheduled.".to_owned(), |due| {
            format!("Next work is due at {} UTC.", time(due))
        })
}

fn tree<'a>(
    title: &str,
    mut outlooks: impl Iterator<Item = &'a Outlook>,
    most: usize,
) -> Option<String> {
    let leaf = |Missing { intervals, waits }: &Missing| {
        let why = match waits {
            Wait::Nothing => "is ready for the next run".to_owned(),
            Wait::Cron { until } => format!(
                "waits for its cron{}",
                until
                    .map(|tick| format!(", until {}", show_time(tick)))
                    .unwrap_or_default()
            ),
            Wait::Signal { signal } => format!("waits for the signal {signal}"),
            Wait::Resume => "is paused".to_owned(),
            Wait::Parents { models } => format!("waits for {}", names(models)),
            Wait::Retry => "has failed, and waits to be tried again".to_owned(),
            Wait::OtherIntervals => "waits for other intervals of the model".to_owned(),
            Wait::Prod => "waits for a run of prod, whose table it is".to_owned(),
        };
        Tree::leaf(format!("{intervals} {why}"))
    };
    let node = |outlook: &Outlook| {
        Tree::new(
            outlook.model.to_string(),
            outlook.missing.iter().map(leaf).collect(),
        )
    };
    let mut nodes: Vec<Tree> = outlooks.by_ref().take(most).map(node).collect();
    let more = outlooks.count();
    if more > 0 {
        nodes.push(Tree::leaf(format!(
            "… and {more} more (`vulcan check_intervals` lists them)"
        )));
    }
    Tree::new(paint(BOLD, title), nodes).unless_empty()
}

fn names<'a>(models: impl IntoIterator<Item = &'a ModelName>) -> String {
    models
        .into_iter()
        .map(ModelName::as_str)
        .collect::<Vec<_>>()
        .join(", ")
}
