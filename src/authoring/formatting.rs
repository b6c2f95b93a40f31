//! `vulcan format`: which files are laid out, and in what style.

use std::collections::HashMap;
use std::path::PathBuf;

use rayon::prelude::*;
use regex::{Regex, regex};
use serde::Serialize;

use super::edit_files::EditableFile;
use crate::config::yaml::Key;
use crate::config::{Config, Remarked, files_in, has_extension, relative};
use crate::error::{Error, Remark, Result};
use crate::model::Kind;
use crate::project::Definitions;
use crate::sql::{FormatStyle, LetterCase, format};

const MAX_INDENT: usize = 16;
const KEYS: [&str; 8] = [
    "normalize",
    "pad",
    "indent",
    "normalize_functions",
    "leading_comma",
    "max_text_width",
    "append_newline",
    "no_rewrite_casts",
];

/// For audits, and for models that are disabled or cannot be read.
fn formatting_pattern() -> &'static Regex {
    regex!(r"(?i)\bformatting[\s:=]+(true|false)\b")
}

/// What is not given here comes from the config's `format:` section.
#[derive(Default)]
pub struct FormatRequest {
    /// Files or folders. None means all.
    pub paths: Vec<PathBuf>,
    /// Changes no file.
    pub check: bool,
    pub pad: Option<usize>,
    pub indent: Option<usize>,
    pub max_text_width: Option<usize>,
    pub leading_comma: bool,
    pub normalize: bool,
    pub normalize_functions: Option<LetterCase>,
    pub append_newline: bool,
}

#[derive(Default, Serialize)]
pub struct Formatted {
    pub changed: Vec<String>,
    pub unchanged: usize,
    /// Files that say `formatting false`.
    pub skipped: Vec<String>,
    /// The files that could not be laid out are as they were.
    #[serde(skip)]
    pub errors: Vec<Error>,
}

enum FileOutcome {
    Changed,
    Unchanged,
    Skipped,
}

pub fn format_files(
    config: &Config,
    request: &FormatRequest,
    style: &FormatStyle,
) -> Result<Formatted> {
    let definitions = Definitions::read(config)?.ignore_remarks();
    let models = definitions
        .models
        .values()
        .filter(|model| model.kind != Kind::Audit);
    let models: HashMap<&str, _> = models
        .map(|model| (model.definition.file.as_str(), model))
        .collect();
    let by_default = config
        .section("model_defaults")
        .get("formatting")
        .flag()?
        .unwrap_or(true);
    let paths = sql_files(config, &request.paths)?;

    let format_file = |path: &PathBuf| -> Result<FileOutcome> {
        let model = models.get(relative(config, path).as_str());
        if model.is_some_and(|model| !model.formatting) {
            return Ok(FileOutcome::Skipped);
        }
        let file = EditableFile::open(path, relative(config, path))?;
        if model.is_none() && !formatting_property(&file.text).unwrap_or(by_default) {
            return Ok(FileOutcome::Skipped);
        }
        let dialect = model.map_or(config.defaults.dialect(), |model| model.dialect);
        let text = format(&file.text, dialect.syntax(), style)
            .map_err(|error| error.in_file(&file.name, &file.text))?;
        if text == file.text {
            return Ok(FileOutcome::Unchanged);
        }
        if !request.check {
            file.replace(&text)?;
        }
        Ok(FileOutcome::Changed)
    };
    let outcomes: Vec<_> = paths.par_iter().map(format_file).collect();
    let mut formatted = Formatted::default();
    for (path, outcome) in paths.iter().zip(outcomes) {
        match outcome {
            Ok(FileOutcome::Changed) => formatted.changed.push(relative(config, path)),
            Ok(FileOutcome::Unchanged) => formatted.unchanged += 1,
            Ok(FileOutcome::Skipped) => formatted.skipped.push(relative(config, path)),
            Err(error) => formatted.errors.push(error),
        }
    }
    Ok(formatted)
}

/// The SQL files of models and audits that lie in one of `named`, or all of them if it is empty.
fn sql_files(config: &Config, named: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let folders = config
        .projects()
        .flat_map(|project| ["models", "audits"].map(|folder| files_in(project, folder)));
    let mut paths = Error::gather(folders)?.concat();
    paths.retain(|path| has_extension(path, &["sql"]));
    let wanted = Error::gather(named.iter().map(|name| {
        let mut places = [config.root.join(name)]
            .into_iter()
            .chain(name.canonicalize());
        let found = places.find(|place| paths.iter().any(|path| path.starts_with(place)));
        found.ok_or_else(|| {
            Error::not_found(format!("there is no model or audit at {}", name.display()))
                .hint("name a .sql file or a folder under models/ or audits/")
        })
    }))?;
    paths.retain(|path| wanted.is_empty() || wanted.iter().any(|place| path.starts_with(place)));
    Ok(paths)
}

fn formatting_property(text: &str) -> Option<bool> {
    formatting_pattern()
        .captures(text)
        .map(|found| found[1].eq_ignore_ascii_case("true"))
}

pub fn format_style(config: &Config, request: &FormatRequest) -> Remarked<Result<FormatStyle>> {
    Remarked::collect(|remarks| {
        let section = config.section("format");
        remarks.extend(section.unknown_fields(&KEYS)?);
        if section.get("no_rewrite_casts").flag()? == Some(false) {
            remarks.push(Remark::Notice(
                "casts are not rewritten, as that would change the models".to_owned(),
            ));
        }
        read_style(&section, request)
    })
}

fn read_style(section: &Key, request: &FormatRequest) -> Result<FormatStyle> {
    let is_on = |given: bool, key: &str| {
        Ok::<_, Error>(given || section.get(key).flag()?.unwrap_or_default())
    };
    let number = |given: Option<usize>, key: &str, default: usize, most: usize| {
        let read = |text: &str| {
            let number = text.parse().ok().filter(|number| *number <= most);
            number.ok_or_else(|| {
                Error::invalid(format!("expected a number up to {most}, found `{text}`"))
            })
        };
        match given {
            Some(given) => read(&given.to_string()).map_err(|error| error.context(key)),
            None => Ok(section.get(key).read(read)?.unwrap_or(default)),
        }
    };
    let functions = section.get("normalize_functions");
    let configured = if *functions.value == false {
        None
    } else {
        functions.read(str::parse)?
    };
    Ok(FormatStyle {
        pad: number(request.pad, "pad", 2, MAX_INDENT)?,
        indent: number(request.indent, "indent", 2, MAX_INDENT)?,
        max_text_width: number(
            request.max_text_width,
            "max_text_width",
            80,
            u32::MAX as usize / 2,
        )?,
        leading_comma: is_on(request.leading_comma, "leading_comma")?,
        normalize: is_on(request.normalize, "normalize")?,
        normalize_functions: request.normalize_functions.or(configured),
        append_newline: is_on(request.append_newline, "append_newline")?,
    })
}
