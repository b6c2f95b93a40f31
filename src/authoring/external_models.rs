//! `vulcan create_external_models`: brings `external_models.yaml` up to date by editing its text, so comments stay.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;
use serde::Serialize;
use serde_json::{Value, json};

use super::edit_files::{Editable, yaml_text};
use crate::config::yaml;
use crate::error::{Error, Result};
use crate::model::{Column, Model, Type, Window};
use crate::name::{EnvName, ModelName, NameIndex};
use crate::project::external_entries::{self, Listed};
use crate::project::{Hook, Outlines, Stage, hook_statements, model_statements, tables_of};
use crate::sql::Fragment;

static FLOW_COLUMNS: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\bcolumns:\s*\{[^{}]*\}").expect("a valid pattern"));
static BLOCK_COLUMNS: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^([ -]*)columns:\s*(#.*)?\s*$").expect("a valid pattern"));

type Columns = Vec<(String, String)>;

#[derive(Serialize)]
pub struct Listing {
    pub file: String,
    pub added: Vec<ModelName>,
    /// Entries whose `columns` changed.
    pub refreshed: Vec<ModelName>,
    /// Tables that models read, and whose files are not known.
    pub without_path: Vec<ModelName>,
}

/// With `strict`, a table without a path is an error. After an error the file is as it was.
pub fn list_externals(outlines: &Outlines, strict: bool) -> Result<Listing> {
    let config = outlines.config;
    let name = external_entries::main_file(config);
    let file = Editable::open(&config.root.join(name), name.to_owned())?;
    let without_path = unlocated(outlines)?;
    if strict {
        let refuse = |name| Error::not_found(format!("{name} is no model, and has no `path` in {}", file.name));
        Error::all(without_path.iter().map(refuse))?;
    }
    let added: Vec<ModelName> = without_path.iter().filter(|name| !outlines.is_declared(name)).cloned().collect();

    let read = |text: &str| yaml::read(&file.name, text, &config.env_vars).map(|document| document.value);
    let mut intended = read(&file.text)?.as_array().cloned().unwrap_or_default();
    let (head, mut entries, margin) = entries_of(&file.text);
    let mut refreshed = Vec::new();
    let located = external_entries::in_file(config, &Fragment::whole(&file.name, &file.text))?
        .into_iter()
        .filter(|entry| entry.has_path);
    let found = Error::gather(located.map(|entry| Ok((columns_now(outlines, &entry)?, entry))))?;
    for (columns, entry) in found.into_iter().filter(|(columns, entry)| *columns != entry.columns) {
        if let (Some(text), Some(Value::Object(fields))) =
            (entries.get_mut(entry.position), intended.get_mut(entry.position))
        {
            *text = with_columns(text, &entry.columns, &columns);
            fields.insert("columns".to_owned(), columns.into_iter().collect());
        }
        refreshed.push(entry.name);
    }
    entries.extend(added.iter().map(|name| format!("{margin}- name: {}\n", yaml_text(name.as_str()))));
    intended.extend(added.iter().map(|name| json!({"name": name})));

    if !added.is_empty() || !refreshed.is_empty() {
        let text = head + &entries.concat();
        if entries.len() != intended.len() || read(&text).ok() != Some(Value::Array(intended)) {
            return Err(Error::invalid(format!("{} is laid out in a way that cannot be edited safely", file.name))
                .hint("start each entry on a line of its own, with `- name:`"));
        }
        file.replace(&text)?;
    }
    Ok(Listing { file: file.name, added, refreshed, without_path })
}

/// The tables that models read, but that no model, file or statement makes.
fn unlocated(outlines: &Outlines) -> Result<Vec<ModelName>> {
    let settings = &outlines.definitions.settings;
    let window = Window::made_up(0);
    let env = EnvName::prod();
    let mut read = BTreeSet::new();
    let mut statements =
        hook_statements(settings, Hook::BeforeAll, &env, outlines.definitions.models.keys(), window.now)?;
    for model in outlines.definitions.models.values() {
        let query = model.query.as_ref().map(|_| model.render(window)).transpose()?;
        read.extend(query.into_iter().flat_map(|query| tables_of(query, model.dialect)).map(|(name, _)| name));
        read.extend(model.depends_on.iter().cloned());
        for fragments in [&model.pre_statements, &model.post_statements] {
            statements.extend(model_statements(model, fragments, window, Stage::Creating, &env)?);
        }
    }
    let made = NameIndex::new(statements.iter().filter_map(|(statement, _)| statement.target()));
    Ok(read.into_iter().filter(|name| outlines.model(name).is_none() && made.find(name).is_none()).collect())
}

/// The files' columns. A type that the user gave stays while the values can take it.
fn columns_now(outlines: &Outlines, entry: &Listed) -> Result<Columns> {
    let Some(model) = outlines.model(&entry.name) else { return Ok(entry.columns.clone()) };
    let engine = outlines.engine;
    let bare = Model { columns: Vec::new(), ..model.clone() };
    let no_table = |name: &ModelName| Error::bug(format!("an external model read {name}"));
    let found = engine.describe(&bare, &|name| Err(no_table(name)), None)?.columns;
    let can_take = |column: &Column, of: Type| {
        let rounds = matches!((&column.of, &of), (Type::Float | Type::Double | Type::Decimal(_, 1..), Type::Int(_)));
        let cast_all = || {
            let query = bare.render(Window::since(engine.now, engine.now))?;
            let rows = engine.query_on(&query, bare.dialect, engine.now, &|name| Err(no_table(name)))?;
            rows.padded_to(&[Column::new(&column.name, of.clone())], bare.dialect)?.for_each(|_| Ok(()))
        };
        column.of.fits(&of) || of == Type::Text || !rounds && cast_all().is_ok()
    };
    let is_named = |name: &str, column: &Column| name.eq_ignore_ascii_case(&column.name);
    let kept = entry.columns.iter().filter_map(|(name, sql)| {
        let column = found.iter().find(|column| is_named(name, column))?;
        let stays = engine.parse_type(sql, model.dialect).is_ok_and(|of| can_take(column, of));
        Some((name.clone(), if stays { sql.clone() } else { column.of.to_string() }))
    });
    let new = found.iter().filter(|column| !entry.columns.iter().any(|(name, _)| is_named(name, column)));
    Ok(kept.chain(new.map(|column| (column.name.clone(), column.of.to_string()))).collect())
}

fn indent_of(line: &str) -> usize {
    line.len() - line.trim_start_matches(' ').len()
}

fn is_content(line: &str) -> bool {
    !line.trim().is_empty() && !line.trim_start().starts_with('#')
}

/// What comes before the list, the text of each entry, and the list's margin.
fn entries_of(text: &str) -> (String, Vec<String>, String) {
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
fn with_columns(entry: &str, old: &Columns, new: &Columns) -> String {
    let pair = |(name, of): &(String, String)| format!("{}: {}", yaml_text(name), yaml_text(of));
    let flow = format!("columns: {{{}}}", new.iter().map(pair).collect::<Vec<_>>().join(", "));
    let mut lines: Vec<String> = entry.lines().map(str::to_owned).collect();
    let is_flow = entry.trim_start_matches([' ', '-']).starts_with('{');
    let in_use = FLOW_COLUMNS.find_iter(entry).find(|found| {
        let line = entry[..found.start()].rsplit('\n').next().unwrap_or_default();
        is_flow || line.trim_start_matches([' ', '-']).is_empty()
    });
    if let Some(found) = in_use {
        return [&entry[..found.start()], &flow, &entry[found.end()..]].concat();
    }
    if let Some((inside, rest)) = entry.rsplit_once('}').filter(|_| is_flow) {
        return format!("{}, {flow}}}{rest}", inside.trim_end().trim_end_matches(','));
    }
    let key_start = |line: &String| line.find(|ch| ch != ' ' && ch != '-').filter(|_| is_content(line));
    let margin = lines.iter().find_map(key_start).unwrap_or(2);
    let is_key = |line: &String| BLOCK_COLUMNS.captures(line).is_some_and(|found| found[1].len() == margin);
    let start = 1 + lines.iter().position(is_key).unwrap_or_else(|| {
        let end = lines.iter().rposition(|line| is_content(line)).map_or(0, |last| last + 1);
        lines.insert(end, format!("{}columns:", " ".repeat(margin)));
        end
    });
    let inside = lines[start..].iter().take_while(|line| !is_content(line) || indent_of(line) > margin).count();
    let used = lines[start..start + inside].iter().rposition(|line| is_content(line)).map_or(0, |last| last + 1);
    let block = &lines[start..start + used];
    let margin = " ".repeat(block.iter().find(|line| is_content(line)).map_or(margin + 2, |line| indent_of(line)));
    let mut written = old.iter();
    let edited = block.iter().filter_map(|line| {
        let Some(before) = is_content(line).then(|| written.next()).flatten() else { return Some(line.clone()) };
        let now = new.iter().find(|(name, _)| *name == before.0)?;
        let comment = line.find(" #").map_or("", |at| &line[at..]);
        Some(if now == before { line.clone() } else { format!("{margin}{}{comment}", pair(now)) })
    });
    let added = new.iter().filter(|(name, _)| !old.iter().any(|(before, _)| before == name));
    let edited: Vec<String> = edited.chain(added.map(|column| format!("{margin}{}", pair(column)))).collect();
    lines.splice(start..start + used, edited);
    lines.join("\n") + "\n"
}
