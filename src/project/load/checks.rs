//! Reads files of checks, in both layouts: `checks:` by model and dimension, and `kind: dq` with
//! `rules`.

use std::collections::HashSet;

use regex::{Regex, regex};

use super::check_options::{known_options, read_options};
use crate::config::yaml::{Document, Key};
use crate::config::{Remarked, yaml};
use crate::error::{Error, Remark, Result};
use crate::model::Check;
use crate::name::ModelName;
use crate::sql::Fragment;

const DIMENSIONS: [&str; 8] = [
    "completeness",
    "validity",
    "accuracy",
    "consistency",
    "uniqueness",
    "timeliness",
    "conformity",
    "coverage",
];
/// Follows a model's name the second time that it is a key, which YAML would refuse.
const REPEATED: &str = " ~";

fn kind_dq_pattern() -> &'static Regex {
    regex!(r#"(?im)(^|[{,])\s*["']?kind["']?\s*:\s*["']?dq\b"#)
}

/// What one file, or one entry of it, says about one model.
pub struct ModelChecks {
    pub model: ModelName,
    pub checks: Vec<Check>,
    pub profiles: Vec<String>,
    pub file: String,
    pub line: usize,
}

/// Tells a file of checks from the other YAML files among the models, even if it does not parse.
pub fn is_dq(file: &Fragment) -> bool {
    file.text
        .lines()
        .any(|line| !line.trim_start().starts_with('#') && kind_dq_pattern().is_match(line))
}

pub fn read(file: &Fragment) -> Remarked<Result<Vec<ModelChecks>>> {
    let mut reader = ChecksReader {
        file,
        remarks: Vec::new(),
    };
    let checks = reader.read_file();
    Remarked {
        value: checks,
        remarks: reader.remarks,
    }
}

struct ChecksReader<'a> {
    file: &'a Fragment,
    remarks: Vec<Remark>,
}

impl ChecksReader<'_> {
    fn read_file(&mut self) -> Result<Vec<ModelChecks>> {
        let file = self.file;
        let document = Document::plain(&file.file, &with_distinct_models(&file.text));
        let document = document.map_err(|error| error.in_file(&file.file, &file.text))?;
        let top = document.root();
        if is_dq(file) {
            self.remarks.extend(top.unknown_fields(&[
                "kind",
                "name",
                "description",
                "depends_on",
                "filter",
                "profiles",
                "rules",
            ])?);
            let target = top.get("depends_on");
            let [model] = &target.texts()?[..] else {
                return Err(target.blame(Error::invalid(
                    "expected the one model that the rules are about",
                )));
            };
            return Ok(vec![self.model_checks(
                &top,
                model,
                target.line(),
                &[top.get("rules")],
            )?]);
        }
        if top.is_given()
            && !top
                .fields()?
                .iter()
                .any(|field| field.name().eq_ignore_ascii_case("checks"))
        {
            return Err(top.blame(Error::invalid("expected `checks:` or `kind: dq`")));
        }
        self.remarks.extend(top.unknown_fields(&["checks"])?);
        let mut entry = |entry: &Key| {
            let model = entry.name().split(REPEATED).next().unwrap_or_default();
            let line = entry.line();
            let entry = entry.unnamed();
            let is_rules = |field: &Key| {
                !["filter", "profiles"].contains(&field.name().to_lowercase().as_str())
            };
            let lists: Vec<Key> = entry.fields()?.into_iter().filter(is_rules).collect();
            self.remarks.extend(
                entry.unknown_fields(&[&DIMENSIONS[..], &["filter", "profiles"]].concat())?,
            );
            self.model_checks(&entry, model, line, &lists)
        };
        Error::gather(top.get("checks").fields()?.iter().map(&mut entry))
    }

    fn model_checks(
        &mut self,
        section: &Key,
        model: &str,
        line: usize,
        lists: &[Key],
    ) -> Result<ModelChecks> {
        let file = self.file.file.clone();
        let model = model
            .parse()
            .map_err(|error: Error| error.at_line(line).in_file(&file, &self.file.text))?;
        let filter = section.get("filter").text()?;
        let rules = lists.iter().flat_map(|list| {
            list.items()
                .into_iter()
                .map(move |item| (list.name(), item))
        });
        let checks = rules.map(|(list, item)| {
            self.check(
                &item,
                filter.as_ref(),
                Some(list).filter(|name| *name != "rules"),
            )
        });
        Ok(ModelChecks {
            model,
            checks: Error::gather(checks)?,
            profiles: section.get("profiles").texts()?,
            file,
            line,
        })
    }

    fn check(
        &mut self,
        item: &Key,
        filter: Option<&String>,
        dimension: Option<&str>,
    ) -> Result<Check> {
        let fields = if item.value.is_object() {
            item.fields()?
        } else {
            Vec::new()
        };
        let (rule, options) = match fields.first() {
            Some(first) => (first.name().to_owned(), first.unnamed()),
            None => (
                yaml::scalar(item.value).unwrap_or_default(),
                item.absent("").unnamed(),
            ),
        };
        let file = self.file;
        let line = options.line();
        let beside = fields.get(1).map(Key::name);
        let mut read = || {
            if let Some(option) = beside {
                return Err(Error::invalid(format!(
                    "`{option}` stands beside `{rule}`, not under it"
                ))
                .hint("indent a rule's options further than the rule"));
            }
            let mut check = Check {
                file: file.file.clone(),
                line,
                ..Check::of_rule(&rule)?
            };
            if let Some(name) = dimension {
                check
                    .options
                    .insert("dimension".to_owned(), name.to_lowercase());
            }
            if let Some(sql) = filter {
                check.options.insert("model filter".to_owned(), sql.clone());
                check.filters.push(sql.clone());
            }
            self.remarks
                .extend(options.unknown_fields(&known_options(&check))?);
            read_options(&mut check, &options)?;
            check.finish()?;
            Ok(check)
        };
        read().map_err(|error| error.at_line(line).in_file(&file.file, &file.text))
    }
}

/// Under `checks:` a model may have several entries, each with a filter of its own.
fn with_distinct_models(text: &str) -> String {
    let mut seen = HashSet::new();
    let mut indent = None;
    let mut is_inside = false;
    let line = |(number, line): (usize, &str)| {
        let code = line.trim_start();
        let depth = line.len() - code.len();
        if code.is_empty() || code.starts_with('#') {
            return line.to_owned();
        }
        if depth == 0 {
            is_inside = code.starts_with("checks");
        } else if is_inside
            && *indent.get_or_insert(depth) == depth
            && let Some((key, rest)) = code.split_once(':')
            && let model = key.trim().trim_matches(['"', '\''])
            && !seen.insert(model.to_owned())
        {
            return format!("{}{model}{REPEATED}{number}:{rest}", &line[..depth]);
        }
        line.to_owned()
    };
    text.lines()
        .enumerate()
        .map(line)
        .map(|line| line + "\n")
        .collect()
}
