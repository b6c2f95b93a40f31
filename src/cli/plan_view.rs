//! A plan for people and for programs.

use serde_json::{Value, json};

use super::terminal::{BOLD, DIM, GREEN, RED, YELLOW, paint};
use super::views::{Tree, count};
use crate::plan::{Category, Change, ChangeKind, Plan, SemanticChange, Task};
use crate::snapshot::{RESTATED, Reason};

/// How many models of one group are listed, unless all are asked for.
const LISTED: usize = 30;

#[derive(Clone, Copy)]
pub struct PlanDetail {
    pub diffs: bool,
    pub every_model: bool,
}

pub fn json(plan: &Plan, warnings: &[String], detail: PlanDetail) -> Value {
    let backfill = |task: &Task| {
        json!({
            "model": task.snapshot.name(),
            "intervals": task.all_intervals(),
            "preview": task.preview,
            "batches": task.batch_count(),
            "whole": task.is_whole(),
            "reasons": task.reasons,
        })
    };
    let audited = plan.tasks.iter().filter(|task| !task.audits.is_empty());
    let marked = plan
        .tasks
        .iter()
        .filter(|task| task.marks_done() && !task.intervals.is_empty());
    let mut document = changes_json(plan, detail);
    document["backfill"] = plan.backfills().map(backfill).collect();
    let in_doubt = plan.tasks.iter().filter(|task| !task.may_redo.is_empty());
    document["may_backfill"] = in_doubt
        .map(|task| {
            json!({
                "model": task.snapshot.name(),
                "intervals": (!task.is_whole()).then_some(&task.may_redo),
            })
        })
        .collect();
    document["marked_done"] = marked
        .map(|task| json!({"model": task.snapshot.name(), "intervals": task.intervals}))
        .collect();
    document["restated"] = json!(plan.restated.keys().collect::<Vec<_>>());
    document["audits"] = audited
        .map(|task| json!({"model": task.snapshot.name(), "audits": audit_names(task)}))
        .collect();
    document["warnings"] = json!(warnings);
    document
}

pub fn changes_json(plan: &Plan, detail: PlanDetail) -> Value {
    let changes = plan.changes.iter().map(|change| Change {
        diff: change.diff.clone().filter(|_| detail.diffs),
        ..change.clone()
    });
    let semantics = plan.semantic_changes.iter().map(|change| SemanticChange {
        diff: change.diff.clone().filter(|_| detail.diffs),
        ..change.clone()
    });
    json!({
        "environment": plan.environment.name,
        "new": plan.is_new,
        "unfinalized": plan.was_unfinalized,
        "changes": changes.collect::<Vec<_>>(),
        "settings": plan.setting_changes,
        "semantics": semantics.collect::<Vec<_>>(),
    })
}

pub fn changes(plan: &Plan, detail: PlanDetail) -> String {
    let env = &plan.environment.name;
    let title = match (&plan.compared_with, plan.is_new) {
        (Some(base), true) if base != env => format!("New environment `{env}`, made from `{base}`"),
        (_, true) => format!("New environment `{env}`"),
        _ if !plan.has_differences() => {
            format!("The project has no differences from `{env}`")
        }
        _ => format!("Differences from `{env}`"),
    };
    let mut sections = vec![paint(BOLD, title)];
    if plan.was_unfinalized {
        sections.push(format!(
            "`{env}` is not finalized: its last plan was promoted, but the statements after that \
             did not finish."
        ));
    }
    let groups = plan
        .changes
        .chunk_by(|left, right| left.change == right.change)
        .map(|group| {
            Tree::new(
                heading(group[0].change),
                listed(
                    group.iter().map(|change| change_node(change, detail)),
                    detail,
                ),
            )
        });
    let settings = plan.setting_changes.iter().map(|setting| {
        let mut text = setting.name.clone();
        for (value, sign, style) in [(&setting.from, '-', RED), (&setting.to, '+', GREEN)] {
            for line in value.as_deref().unwrap_or_default().lines() {
                text += &format!("\n{}", paint(style, format_args!("  {sign}{line}")));
            }
        }
        Tree::leaf(text)
    });
    sections.extend(Tree::new(paint(BOLD, "Models"), groups.collect()).unless_empty());
    for (kind, title) in [("semantic_model", "Semantic models"), ("metric", "Metrics")] {
        let changes: Vec<_> = plan
            .semantic_changes
            .iter()
            .filter(|change| change.kind == kind)
            .collect();
        let node = |change: &&SemanticChange| {
            let reasons =
                (!change.reasons.is_empty()).then(|| format!(": {}", change.reasons.join("; ")));
            with_diff(
                change.name.clone() + &reasons.unwrap_or_default(),
                change.diff.as_ref(),
                detail,
            )
        };
        let groups = changes.chunk_by(|left, right| left.change == right.change);
        let groups = groups.map(|group| {
            Tree::new(
                heading(group[0].change),
                listed(group.iter().map(node), detail),
            )
        });
        sections.extend(Tree::new(paint(BOLD, title), groups.collect()).unless_empty());
    }
    sections.extend(Tree::new(paint(BOLD, "Settings"), settings.collect()).unless_empty());
    sections.join("\n\n")
}

fn heading(change: ChangeKind) -> String {
    match change {
        ChangeKind::Added => paint(GREEN, "Added"),
        ChangeKind::Removed => paint(RED, "Removed"),
        ChangeKind::Direct => paint(YELLOW, "Directly modified"),
        ChangeKind::Indirect => paint(YELLOW, "Indirectly modified"),
        ChangeKind::Metadata => paint(DIM, "Metadata updated"),
    }
}

fn change_node(change: &Change, detail: PlanDetail) -> Tree {
    let mut text = change.model.to_string();
    if matches!(change.change, ChangeKind::Direct | ChangeKind::Indirect) {
        let style = if matches!(
            change.category,
            Category::Breaking | Category::IndirectBreaking
        ) {
            RED
        } else {
            GREEN
        };
        text += &format!(" ({})", paint(style, change.category.name()));
        if !change.reasons.is_empty() {
            text += &format!(": {}", change.reasons.join("; "));
        }
    }
    with_diff(text, change.diff.as_ref(), detail)
}

fn with_diff(mut text: String, diff: Option<&String>, detail: PlanDetail) -> Tree {
    for line in diff
        .iter()
        .filter(|_| detail.diffs)
        .flat_map(|diff| diff.lines())
    {
        let style = match line.chars().next() {
            Some('+') => GREEN,
            Some('-') => RED,
            _ => DIM,
        };
        text += &format!("\n  {}", paint(style, line));
    }
    Tree::leaf(text)
}

pub fn text(plan: &Plan, detail: PlanDetail) -> String {
    let section = |title: &str, nodes: &mut dyn Iterator<Item = Tree>| {
        Tree::new(paint(BOLD, title), listed(nodes, detail)).unless_empty()
    };
    let line = |task: &Task, what: String| Tree::leaf(format!("{}: {what}", task.snapshot.name()));
    let build = |task: &Task| line(task, build_summary(plan, task));
    let tasks = || {
        plan.tasks
            .iter()
            .filter(|task| task.snapshot.model.kind.is_stored())
    };
    let mut marked = tasks()
        .filter(|task| task.marks_done() && !task.intervals.is_empty())
        .map(|task| line(task, task.intervals.to_string()));
    let left_stale = tasks().filter(|task| !task.redo.is_empty() && task.intervals.is_empty());
    let mut left_stale = left_stale.map(|task| {
        line(
            task,
            if task.is_whole() {
                "all rows".to_owned()
            } else {
                task.redo.to_string()
            },
        )
    });
    let mut in_doubt = tasks()
        .filter(|task| !task.may_redo.is_empty())
        .map(|task| {
            line(
                task,
                if task.is_whole() {
                    "all rows".to_owned()
                } else {
                    format!("at most {}", task.may_redo)
                },
            )
        });
    let mut audited = plan
        .tasks
        .iter()
        .filter(|task| !task.audits.is_empty())
        .map(|task| line(task, audit_names(task).join(", ")));
    let sections = [
        Some(changes(plan, detail)),
        section("To build", &mut plan.backfills().map(build))
            .or_else(|| Some("Nothing needs building.".to_owned())),
        section(
            "To build again if rows that they read turn out to differ",
            &mut in_doubt,
        ),
        section("To count as done, with nothing computed", &mut marked),
        section("To mark stale, for a later run", &mut left_stale),
        section("Audits to run on the stored rows", &mut audited),
        (plan.changes.len().max(plan.backfills().count()) > LISTED)
            .then(|| format!("{} {}", paint(BOLD, "In all:"), plan.summary())),
    ];
    sections
        .into_iter()
        .flatten()
        .collect::<Vec<_>>()
        .join("\n\n")
}

pub fn build_summary(plan: &Plan, task: &Task) -> String {
    let mut notes = Vec::new();
    if task.batch_count() > 1 {
        notes.push(count(task.batch_count(), "batch"));
    }
    if !task.redo.is_empty() && !plan.restated.is_empty() {
        let whole = format!(
            "rebuilt whole, as a {} model cannot restate a window",
            task.snapshot.model.kind
        );
        notes.push(if task.is_whole() {
            whole
        } else {
            "restated".to_owned()
        });
    }
    for Reason { intervals, why } in task.reasons.iter().filter(|reason| reason.why != RESTATED) {
        let is_all = task.is_whole() || *intervals == task.all_intervals();
        notes.push(if is_all {
            why.clone()
        } else {
            format!("{intervals}: {why}")
        });
    }
    if task.preview {
        notes.push("preview".to_owned());
    }
    if task.starts_afresh() {
        notes.push("from the start".to_owned());
    }
    if let Some(partial) = task.partial() {
        notes.push(format!("{partial} as far as it has got"));
    }
    let what = if task.is_whole() {
        "full refresh".to_owned()
    } else {
        task.all_intervals().to_string()
    };
    if notes.is_empty() {
        what
    } else {
        format!("{what} ({})", notes.join(", "))
    }
}

/// What applying does, in order.
pub fn steps(plan: &Plan) -> String {
    let settings = &plan.environment.settings;
    let env = &plan.environment.name;
    let hooks =
        |name: &str, number: usize| format!("Run {name} ({})", count(number as u64, "statement"));
    let models = |number: usize| count(number as u64, "model");
    let drafts = plan.backfills().filter(|task| task.draft).count();
    let unserved = plan.backfills().count() - drafts;
    let audited = plan
        .tasks
        .iter()
        .filter(|task| !task.audits.is_empty())
        .count();
    let mut steps = Vec::new();
    if !settings.before_all.is_empty() {
        steps.push(hooks("before_all", settings.before_all.len()));
    }
    if unserved > 0 {
        steps.push(format!(
            "Build and audit {} where no reader sees them, committing each batch",
            models(unserved)
        ));
    }
    if drafts > 0 {
        steps.push(format!("Build and audit {} as a draft", models(drafts)));
    }
    if audited > 0 {
        steps.push(format!("Audit the stored rows of {}", models(audited)));
    }
    steps.push(format!("Switch `{env}` over in one transaction"));
    if !settings.after_all.is_empty() {
        steps.push(hooks("after_all", settings.after_all.len()));
    }
    let numbered = steps
        .into_iter()
        .enumerate()
        .map(|(index, step)| format!("\n{}. {step}", index + 1));
    paint(BOLD, "Steps") + &numbered.collect::<String>()
}

fn audit_names(task: &Task) -> Vec<&str> {
    task.audits
        .iter()
        .filter_map(|position| task.snapshot.model.audits.get(*position))
        .map(|audit| audit.name.as_str())
        .collect()
}

fn listed(mut nodes: impl Iterator<Item = Tree>, detail: PlanDetail) -> Vec<Tree> {
    let mut shown: Vec<Tree> = nodes
        .by_ref()
        .take(if detail.every_model {
            usize::MAX
        } else {
            LISTED
        })
        .collect();
    let more = nodes.count();
    if more > 0 {
        shown.push(Tree::leaf(paint(
            DIM,
            format_args!("… and {more} more (-v lists them)"),
        )));
    }
    shown
}
