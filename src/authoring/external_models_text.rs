//! Edits the text of `external_models.yaml` in place, so that comments and layout stay.

use regex::{Regex, regex};

use super::edit_files::yaml_text;

fn flow_columns_pattern() -> &'static Regex {
    regex!(r"\bcolumns:\s*\{[^{}]*\}")
}

fn block_columns_pattern() -> &'static Regex {
    regex!(r"^([ -]*)columns:\s*(#.*)?\s*$")
}

/// Names and types.
pub type Columns = Vec<(String, String)>;

/// What comes before the list, the text of each entry, and the list's margin.
pub fn entries_of(text: &str) -> (String, Vec<String>, String) {
    let is_item = |line: &&str| line.trim() == "-" || line.trim_start().starts_with("- ");
    let margin = text.lines().find(is_item).map_or(0, indent_of);
    let mut head = String::new();
    let mut entries = Vec::new();
    for line in text.lines().filter(|line| line.trim_end() != "[]") {
        if is_item(&line) && indent_of(line) == margin {
            entries.push(String::new());
        }
        *entries.last_mut().unwrap_or(&mut head) += &format!("{line}\n");
    }
    (head, entries, " ".repeat(margin))
}

/// The entry's text with `new` for its `old` columns, which keep their order.
pub fn with_columns(entry: &str, old: &Columns, new: &Columns) -> String {
    let flow = format!(
        "columns: {{{}}}",
        new.iter().map(pair).collect::<Vec<_>>().join(", ")
    );

    let is_flow = entry.trim_start_matches([' ', '-']).starts_with('{');
    let in_use = flow_columns_pattern().find_iter(entry).find(|found| {
        let line = entry[..found.start()]
            .rsplit('\n')
            .next()
            .unwrap_or_default();
        is_flow || line.trim_start_matches([' ', '-']).is_empty()
    });
    if let Some(found) = in_use {
        return [&entry[..found.start()], &flow, &entry[found.end()..]].concat();
    }
    if let Some((inside, rest)) = entry.rsplit_once('}').filter(|_| is_flow) {
        return format!(
            "{}, {flow}}}{rest}",
            inside.trim_end().trim_end_matches(',')
        );
    }
    with_block_columns(entry, old, new)
}

/// For columns that stand one to a line. A line that stays keeps its comment.
fn with_block_columns(entry: &str, old: &Columns, new: &Columns) -> String {
    let mut lines: Vec<String> = entry.lines().map(str::to_owned).collect();
    let key_start = |line: &String| {
        line.find(|ch| ch != ' ' && ch != '-')
            .filter(|_| is_content(line))
    };
    let margin = lines.iter().find_map(key_start).unwrap_or(2);
    let is_key = |line: &String| {
        block_columns_pattern()
            .captures(line)
            .is_some_and(|found| found[1].len() == margin)
    };
    let key_line = match lines.iter().position(is_key) {
        Some(position) => position,
        None => {
            let end = end_of_content(&lines);
            lines.insert(end, format!("{}columns:", " ".repeat(margin)));
            end
        }
    };
    let start = key_line + 1;
    let inside = lines[start..]
        .iter()
        .take_while(|line| !is_content(line) || indent_of(line) > margin)
        .count();
    let used = end_of_content(&lines[start..start + inside]);
    let block = &lines[start..start + used];
    let margin = " ".repeat(
        block
            .iter()
            .find(|line| is_content(line))
            .map_or(margin + 2, |line| indent_of(line)),
    );
    let mut old_columns = old.iter();
    let mut edited = Vec::new();
    for line in block {
        let before = if is_content(line) {
            old_columns.next()
        } else {
            None
        };
        let Some(before) = before else {
            edited.push(line.clone());
            continue;
        };
        match new.iter().find(|(name, _)| *name == before.0) {
            Some(now) if now == before => edited.push(line.clone()),
            Some(now) => {
                let comment = line.find(" #").map_or("", |at| &line[at..]);
                edited.push(format!("{margin}{}{comment}", pair(now)));
            }
            None => {}
        }
    }
    let added = new
        .iter()
        .filter(|(name, _)| !old.iter().any(|(before, _)| before == name));
    edited.extend(added.map(|column| format!("{margin}{}", pair(column))));
    lines.splice(start..start + used, edited);
    lines.join("\n") + "\n"
}

fn pair((name, of): &(String, String)) -> String {
    format!("{}: {}", yaml_text(name), yaml_text(of))
}

/// The position after the last line that is neither blank nor a comment.
fn end_of_content(lines: &[String]) -> usize {
    lines
        .iter()
        .rposition(|line| is_content(line))
        .map_or(0, |last| last + 1)
}

fn indent_of(line: &str) -> usize {
    line.len() - line.trim_start_matches(' ').len()
}

fn is_content(line: &str) -> bool {
    !line.trim().is_empty() && !line.trim_start().starts_with('#')
}
