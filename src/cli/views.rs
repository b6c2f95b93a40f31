//! The text form of what commands report.

use super::terminal::{BOLD, DIM, GREEN, RED, YELLOW, fitted, paint, width};
use crate::apply::{OperationReport, Swept};
use crate::engine::Sample;
use crate::name::ModelName;
use crate::plan::{Action, Revert};
use crate::snapshot::Operation;
use crate::time::Timestamp;
use crate::workspace::{EnvironmentInfo, Info, LineageReport, LineageStep, TableDiff};

pub struct Tree {
    /// May have several lines.
    label: String,
    children: Vec<Tree>,
}

impl Tree {
    pub fn new(label: String, children: Vec<Tree>) -> Self {
        Self { label, children }
    }

    pub fn leaf(label: String) -> Self {
        Self::new(label, Vec::new())
    }

    pub fn unless_empty(&self) -> Option<String> {
        (!self.children.is_empty()).then(|| self.lines().join("\n"))
    }

    fn lines(&self) -> Vec<String> {
        let mut lines: Vec<String> = self.label.lines().map(str::to_owned).collect();
        for (index, child) in self.children.iter().enumerate() {
            let [first, rest] = if index + 1 == self.children.len() {
                ["└── ", "    "]
            } else {
                ["├── ", "│   "]
            };
            for (row, line) in child.lines().into_iter().enumerate() {
                lines.push(format!("{}{line}", if row == 0 { first } else { rest }));
            }
        }
        lines
    }
}

pub fn count(number: u64, noun: &str) -> String {
    let plural = if noun.ends_with("ch") { "es" } else { "s" };
    format!(
        "{} {noun}{}",
        indicatif::HumanCount(number),
        if number == 1 { "" } else { plural }
    )
}

pub fn time(at: Timestamp) -> String {
    at.strftime("%Y-%m-%d %H:%M:%S").to_string()
}

/// How serde spells a variant, for people.
pub fn words(variant: &impl serde::Serialize) -> String {
    serde_json::to_value(variant)
        .ok()
        .and_then(|name| name.as_str().map(|name| name.replace('_', " ")))
        .unwrap_or_default()
}

pub fn table<const N: usize>(
    columns: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> String {
    let rows: Vec<_> = rows
        .map(|row| row.into_iter().map(Some).collect())
        .collect();
    fitted(&Sample {
        columns: columns.map(str::to_owned).to_vec(),
        total: rows.len() as u64,
        rows,
    })
}

pub fn built(report: &OperationReport) -> String {
    let rows = report.built.iter().map(|built| built.rows).sum();
    if report.built.is_empty() {
        "built nothing".to_owned()
    } else {
        format!(
            "built {} ({})",
            count(report.built.len() as u64, "model"),
            count(rows, "row")
        )
    }
}

pub fn failures(report: &OperationReport) -> String {
    let list = |title: &str, names: &[ModelName]| {
        let shown: Vec<&str> = names.iter().take(10).map(|name| name.as_str()).collect();
        let more = if names.len() > shown.len() {
            format!(" and {} more", names.len() - shown.len())
        } else {
            String::new()
        };
        (!names.is_empty()).then(|| format!("\n{title}: {}{more}", shown.join(", ")))
    };
    [
        list("Failed", &report.failed),
        list("Skipped because of that", &report.skipped),
    ]
    .into_iter()
    .flatten()
    .collect()
}

pub fn environments(all: &[EnvironmentInfo]) -> String {
    if all.is_empty() {
        return "There are no environments yet. `vulcan plan` creates prod.".to_owned();
    }
    let row = |env: &EnvironmentInfo| {
        let name = if env.finalized {
            env.name.to_string()
        } else {
            format!("{} (not finalized)", env.name)
        };
        [
            name,
            env.models.to_string(),
            time(env.updated_at),
            env.expires_at.map_or("never".to_owned(), time),
        ]
    };
    table(
        ["environment", "models", "planned (UTC)", "expires (UTC)"],
        all.iter().map(row),
    )
}

pub fn history(operations: &[Operation]) -> String {
    if operations.is_empty() {
        return "Nothing has been applied yet.".to_owned();
    }
    // About what the other columns leave, or their names once each value has a line of its own.
    let most = width().map_or(80, |width| {
        width
            .saturating_sub(if width < 80 { 13 } else { 66 })
            .clamp(14, 80)
    });
    let row = |op: &Operation| {
        let what = op
            .error
            .as_ref()
            .and_then(|error| error.lines().next())
            .unwrap_or(&op.summary);
        let what = if what.chars().count() > most {
            what.chars().take(most - 1).chain(['…']).collect()
        } else {
            what.to_owned()
        };
        [
            op.id.to_string(),
            time(op.finished_at.unwrap_or(op.started_at)),
            words(&op.kind),
            op.environment.to_string(),
            words(&op.outcome),
            what,
        ]
    };
    table(
        [
            "id",
            "ended (UTC)",
            "operation",
            "environment",
            "outcome",
            "what",
        ],
        operations.iter().map(row),
    )
}

pub fn revert(revert: &Revert) -> String {
    let undone = revert.undone.iter().rev().map(|op| {
        Tree::leaf(format!(
            "{} {} of {}: {}",
            words(&op.kind),
            op.id,
            time(op.started_at),
            op.summary
        ))
    });
    let effects = revert.effects.iter().map(|effect| {
        let action = match effect.action {
            Action::Remove => paint(RED, "is removed"),
            Action::BringBack => paint(GREEN, "comes back"),
            Action::RestoreDefinition => "gets its earlier definition".to_owned(),
            Action::RestoreRows => "gets its earlier rows".to_owned(),
        };
        let dropped = (!effect.dropped.is_empty()).then(|| {
            paint(
                YELLOW,
                format_args!("; drops {} until the next run", effect.dropped),
            )
        });
        let kept = (!effect.kept.is_empty()).then(|| {
            format!(
                "; keeps its rows of {}, which cannot be built again",
                effect.kept
            )
        });
        Tree::leaf(format!(
            "{} {action}{}{}",
            effect.model,
            dropped.unwrap_or_default(),
            kept.unwrap_or_default()
        ))
    });
    let title = paint(
        BOLD,
        format_args!("Reverting `{}` undoes", revert.environment.name),
    );
    let sections = [
        Tree::new(title, undone.collect()).unless_empty(),
        Tree::new(paint(BOLD, "Models"), effects.collect()).unless_empty(),
    ];
    sections
        .into_iter()
        .flatten()
        .chain(["Nothing is computed, and no project file is touched.".to_owned()])
        .collect::<Vec<_>>()
        .join("\n\n")
}

pub fn info(info: &Info, verbose: bool, checked: bool) -> String {
    let state = match &info.environments {
        Some(names) => format!(" (opens; {})", count(names.len() as u64, "environment")),
        None if checked => " (made by the first plan)".to_owned(),
        None => String::new(),
    };
    let lines = [
        ("Project", Some(info.project.display().to_string())),
        ("Gateway", info.gateway.clone()),
        ("Dialect", Some(info.dialect.to_string())),
        ("Models", Some(info.models.to_string())),
        ("External models", Some(info.external_models.to_string())),
        ("Audits", Some(info.audits.to_string())),
        ("Warehouse", Some(info.warehouse.clone())),
        ("State", Some(format!("{}{state}", info.state.display()))),
        (
            "Memory limit",
            verbose.then(|| indicatif::HumanBytes(info.memory_limit as u64).to_string()),
        ),
        ("Threads", verbose.then(|| info.threads.to_string())),
    ];
    lines
        .into_iter()
        .filter_map(|(name, value)| Some(format!("{name}: {}\n", value?)))
        .collect()
}

pub fn describe_swept(swept: &Swept) -> String {
    let names: Vec<&str> = swept
        .environments
        .iter()
        .map(|name| name.as_str())
        .collect();
    let names = if names.is_empty() {
        String::new()
    } else {
        format!(" ({})", names.join(", "))
    };
    let environments = count(swept.environments.len() as u64, "environment");
    let versions = count(swept.versions as u64, "version");
    format!(
        "{environments}{names}, {versions} and {} ({})",
        count(swept.files as u64, "file"),
        indicatif::HumanBytes(swept.bytes)
    )
}

pub fn lineage(report: &LineageReport) -> String {
    fn trees(branches: &[LineageStep], rows_note: &str) -> Vec<Tree> {
        let depth = branches.first().map_or(0, |first| first.depth);
        let tree = |group: &[LineageStep]| {
            let note = if group[0].decides_rows {
                paint(DIM, rows_note)
            } else {
                String::new()
            };
            Tree::new(
                format!("{}{note}", group[0].name),
                trees(&group[1..], rows_note),
            )
        };
        branches
            .chunk_by(|_, next| next.depth > depth)
            .map(tree)
            .collect()
    }
    let side = |title: &str, branches, note| {
        let title = paint(BOLD, format_args!("{title} of {}", report.name));
        Tree::new(title.clone(), trees(branches, note))
            .unless_empty()
            .unwrap_or_else(|| format!("{title}: nothing"))
    };
    format!(
        "{}\n\n{}",
        side("Upstream", &report.upstream, " (decides the rows)"),
        side("Downstream", &report.downstream, " (its rows)")
    )
}

pub fn table_diff(diff: &TableDiff) -> String {
    let mut sections = vec![paint(
        BOLD,
        format_args!("{} (source) and {} (target)", diff.source, diff.target),
    )];
    sections.push(schema_changes(diff));
    let sizes = format!(
        "Rows: {} in the source, {} in the target",
        diff.source_rows, diff.target_rows
    );
    let Some(rows) = &diff.rows else {
        sections.push(format!(
            "{sizes}\nTo compare the rows, give the model a `grain`, or pass --on COLUMN."
        ));
        return sections.join("\n\n");
    };
    let classes = [
        (rows.equal, "equal"),
        (rows.different, "different"),
        (rows.only_in_source, "only in the source"),
        (rows.only_in_target, "only in the target"),
    ];
    let classes = classes.map(|(number, class)| Tree::leaf(format!("{number} {class}")));
    sections.extend(
        Tree::new(
            format!("{sizes}; matched by {}", rows.key.join(", ")),
            classes.into(),
        )
        .unless_empty(),
    );
    let rates = match_rates(diff);
    if !rates.is_empty() {
        sections.push(
            table(["column", "match"], rates.into_iter())
                .trim_end()
                .to_owned(),
        );
    }
    let samples = [
        ("Different", &rows.different_sample),
        ("Only in the source", &rows.only_in_source_sample),
        ("Only in the target", &rows.only_in_target_sample),
    ];
    let samples = samples
        .into_iter()
        .filter(|(_, sample)| !sample.rows.is_empty());
    sections.extend(
        samples.map(|(title, sample)| format!("{title}:\n{}", sample.to_string().trim_end())),
    );
    sections.join("\n\n")
}

fn schema_changes(diff: &TableDiff) -> String {
    let changes = diff
        .added_columns
        .iter()
        .chain(&diff.removed_columns)
        .chain(&diff.changed_columns);
    let columns = changes.map(|change| match (&change.source, &change.target) {
        (Some(from), Some(to)) => format!("changed {} from {from} to {to}", change.name),
        (Some(of), None) => paint(RED, format_args!("removed {} ({of})", change.name)),
        (None, of) => paint(
            GREEN,
            format_args!(
                "added {} ({})",
                change.name,
                of.as_deref().unwrap_or_default()
            ),
        ),
    });
    Tree::new("Schema".to_owned(), columns.map(Tree::leaf).collect())
        .unless_empty()
        .unwrap_or("Schema: the same".to_owned())
}

/// Rounded down, so that 100% means all.
pub fn match_rates(diff: &TableDiff) -> Vec<[String; 2]> {
    let columns = diff.rows.iter().flat_map(|rows| &rows.columns);
    columns
        .filter_map(|column| {
            Some([
                column.name.clone(),
                format!("{:.1}%", (column.match_rate? * 1000.0).floor() / 10.0),
            ])
        })
        .collect()
}
