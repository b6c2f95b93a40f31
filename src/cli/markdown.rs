//! A plan and a table diff as a pull-request comment. All that comes from a project or its rows
//! stands inside code marks, where it can be no link, image, tag or mention.

use super::plan_view::{PlanDetail, build_summary};
use super::views::{count, match_rates, words};
use crate::engine::Sample;
use crate::plan::{ChangeKind, Plan};
use crate::workspace::TableDiff;

/// GitHub takes 65,536 characters, and a comment may hold a plan and a diff.
const MAX_BYTES: usize = 30_000;
const LISTED: usize = 50;
const MAX_CELL_CHARS: usize = 120;
const MAX_DIFF_LINES: usize = 80;

pub fn plan(plan: &Plan, warnings: &[String], detail: PlanDetail) -> String {
    let env = &plan.environment.name;
    let base = plan
        .compared_with
        .as_ref()
        .filter(|base| *base != env)
        .map(|base| format!(", compared with {}", code(base.as_str())));
    let mut blocks = vec![format!(
        "### Plan for {}{}",
        code(env.as_str()),
        base.unwrap_or_default()
    )];
    if plan.is_empty() {
        blocks.push("No changes.".to_owned());
        return joined(blocks, true);
    }
    blocks.extend(change_tables(plan, detail.every_model));
    let builds = plan
        .backfills()
        .map(|task| vec![code(task.snapshot.name()), build_summary(plan, task)]);
    blocks.push(
        table(&["To build", "Intervals"], builds, detail.every_model)
            .unwrap_or("Nothing needs building.".to_owned()),
    );
    blocks.extend(
        warnings
            .iter()
            .map(|warning| format!("**Warning:**\n\n{}", fenced("", warning))),
    );

    if detail.diffs {
        blocks.extend(folded_diffs(plan));
    }
    joined(blocks, detail.every_model)
}

/// The changes to models, to semantic definitions and to settings, each as a table.
fn change_tables(plan: &Plan, every_row: bool) -> Vec<String> {
    let mut blocks = Vec::new();
    let changes = plan.changes.iter().map(|change| {
        let is_judged = matches!(change.change, ChangeKind::Direct | ChangeKind::Indirect);
        let category = if is_judged {
            words(&change.category)
        } else {
            String::new()
        };
        vec![
            code(&change.model),
            words(&change.change),
            category,
            code(change.reasons.join("; ")),
        ]
    });
    blocks.extend(table(
        &["Model", "Change", "Category", "Why"],
        changes,
        every_row,
    ));
    let semantics = plan.semantic_changes.iter().map(|change| {
        vec![
            code(&change.name),
            words(&change.kind),
            words(&change.change),
        ]
    });
    blocks.extend(table(
        &["Definition", "Kind", "Change"],
        semantics,
        every_row,
    ));
    let settings = plan.setting_changes.iter().map(|setting| {
        [
            Some(&setting.name),
            setting.from.as_ref(),
            setting.to.as_ref(),
        ]
        .map(|text| text.map(code).unwrap_or_default())
        .into()
    });
    blocks.extend(table(&["Setting", "From", "To"], settings, every_row));
    blocks
}

fn folded_diffs(plan: &Plan) -> Vec<String> {
    let of_models = plan
        .changes
        .iter()
        .map(|change| (change.model.as_str(), &change.diff));
    let diffs = of_models.chain(
        plan.semantic_changes
            .iter()
            .map(|change| (change.name.as_str(), &change.diff)),
    );
    let folded = |(name, diff): (&str, &Option<String>)| {
        Some(format!(
            "<details><summary>Diff of\n\n{}\n</summary>\n\n{}\n\n</details>",
            code(name),
            fenced("diff", diff.as_ref()?)
        ))
    };
    diffs.filter_map(folded).collect()
}

/// How applying a plan went.
pub fn outcome(summary: &str, error: Option<&crate::error::Error>) -> String {
    let detail = |problem: &crate::error::Problem| {
        format!(
            "{problem}\n{}",
            problem.detail.as_deref().unwrap_or_default()
        )
    };
    let faults = error
        .iter()
        .flat_map(|error| error.problems())
        .map(|problem| fenced("", &detail(problem)));
    joined(
        [format!("**{summary}**")]
            .into_iter()
            .chain(faults)
            .collect(),
        false,
    )
}

pub fn table_diffs(diffs: &[TableDiff]) -> String {
    joined(diffs.iter().flat_map(table_diff).collect(), false)
}

fn table_diff(diff: &TableDiff) -> Vec<String> {
    let mut blocks = vec![format!(
        "### {} (source) and {} (target)",
        code(&diff.source),
        code(&diff.target)
    )];
    blocks.push(column_changes(diff));
    let sizes = format!(
        "{} in the source, {} in the target",
        count(diff.source_rows, "row"),
        diff.target_rows
    );
    let Some(rows) = &diff.rows else {
        blocks.push(format!(
            "{sizes}. To compare the rows, give the model a `grain`."
        ));
        return blocks;
    };
    blocks.push(format!(
        "{sizes}, matched by {}.",
        code(rows.key.join(", "))
    ));
    let counts = [
        rows.equal,
        rows.different,
        rows.only_in_source,
        rows.only_in_target,
    ]
    .map(|number| number.to_string());
    blocks.extend(table(
        &[
            "Equal",
            "Different",
            "Only in the source",
            "Only in the target",
        ],
        [counts.into()].into_iter(),
        true,
    ));
    let rates = match_rates(diff)
        .into_iter()
        .map(|[name, rate]| vec![code(name), rate]);
    blocks.extend(table(&["Column", "Match"], rates, false));
    let samples = [
        ("Different", &rows.different_sample),
        ("Only in the source", &rows.only_in_source_sample),
        ("Only in the target", &rows.only_in_target_sample),
    ];
    for (title, sample) in samples {
        blocks.extend(folded_sample(title, sample));
    }
    blocks
}

fn column_changes(diff: &TableDiff) -> String {
    let columns = diff
        .added_columns
        .iter()
        .chain(&diff.removed_columns)
        .chain(&diff.changed_columns)
        .map(|change| {
            let of = |side: &Option<String>| side.as_ref().map_or("absent".to_owned(), code);
            vec![code(&change.name), of(&change.source), of(&change.target)]
        });
    table(&["Column", "Source", "Target"], columns, false)
        .unwrap_or("The columns are the same.".to_owned())
}

/// `None` if the sample has no rows.
fn folded_sample(title: &str, sample: &Sample) -> Option<String> {
    let cells = |row: &Vec<Option<String>>| {
        row.iter()
            .map(|cell| cell.as_ref().map_or("NULL".to_owned(), code))
            .collect()
    };
    let names: Vec<String> = sample.columns.iter().map(code).collect();
    let rows = table(&names, sample.rows.iter().map(cells), false)?;
    Some(format!(
        "<details><summary>{title}</summary>\n\n{rows}\n\n</details>"
    ))
}

/// `None` if there are no rows.
fn table(
    titles: &[impl AsRef<str>],
    mut rows: impl Iterator<Item = Vec<String>>,
    every_row: bool,
) -> Option<String> {
    // A bar ends a cell even inside code marks.
    let line = |cells: Vec<String>| {
        format!(
            "| {} |",
            cells
                .iter()
                .map(|cell| cell.replace('|', "\\|"))
                .collect::<Vec<_>>()
                .join(" | ")
        )
    };
    let shown: Vec<String> = rows
        .by_ref()
        .take(if every_row { usize::MAX } else { LISTED })
        .map(line)
        .collect();
    if shown.is_empty() {
        return None;
    }
    let head = line(
        titles
            .iter()
            .map(|title| title.as_ref().to_owned())
            .collect(),
    );
    let mut text = format!(
        "{head}\n{}|\n{}",
        "|---".repeat(titles.len()),
        shown.join("\n")
    );
    let more = rows.count();
    if more > 0 {
        text += &format!("\n\n… and {more} more.");
    }
    Some(text)
}

/// On one line.
fn code(text: impl AsRef<str>) -> String {
    let whole = text
        .as_ref()
        .replace(char::is_control, " ")
        .replace("\\|", "\\ |");
    let mut shown: String = whole.chars().take(MAX_CELL_CHARS).collect();
    if shown.len() < whole.len() {
        shown.push('…');
    }
    match longest_run_of_backticks(&shown) {
        _ if shown.is_empty() => shown,
        0 => format!("`{shown}`"),
        run => format!("{0} {shown} {0}", "`".repeat(run + 1)),
    }
}

fn fenced(language: &str, text: &str) -> String {
    let mut lines = text
        .trim_end()
        .lines()
        .map(|line| line.chars().take(4 * MAX_CELL_CHARS).collect::<String>());
    let mut shown: Vec<String> = lines.by_ref().take(MAX_DIFF_LINES).collect();
    if lines.next().is_some() {
        shown.push("…".to_owned());
    }
    format!(
        "{0}{language}\n{1}\n{0}",
        "`".repeat(longest_run_of_backticks(text).max(2) + 1),
        shown.join("\n")
    )
}

fn longest_run_of_backticks(text: &str) -> usize {
    text.split(|ch| ch != '`').map(str::len).max().unwrap_or(0)
}

/// Whole blocks, for as long as they fit.
fn joined(blocks: Vec<String>, every_block: bool) -> String {
    let mut text = String::new();
    for block in blocks {
        if !every_block && text.len() + block.len() > MAX_BYTES {
            return text + "… The rest is too long for a comment.\n\n";
        }
        text += &(block + "\n\n");
    }
    text
}
