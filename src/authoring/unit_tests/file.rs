//! Reads `tests/**/test*.yaml`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use regex::{Regex, regex};

use super::data::TestData;
use super::{UnitTest, Vars};
use crate::config::yaml::{Document, Key, RenderedYaml, fill, has_jinja};
use crate::config::{Config, Remarked, files_in, has_extension, read_text};
use crate::error::{Error, Remark, Result};
use crate::model::Bindings;
use crate::sql::Fragment;
use crate::sql::macros::Value;

fn gateway_pattern() -> &'static Regex {
    regex!(r#"(?m)^\s+gateway:\s*["']?([\w-]+)"#)
}

/// Numbers that JSON cannot hold, and that are therefore read as text.
fn odd_number_pattern() -> &'static Regex {
    regex!(r"(?im)(\w: +|^ *- +)(?:([-+]?)\.(inf|nan)|(-?\d{20,}))( *(?:[,}#]|$))")
}

pub fn find_tests(config: &Config) -> Result<Vec<PathBuf>> {
    let files = Error::gather(config.projects().map(|project| files_in(project, "tests")))?;
    Ok(files
        .into_iter()
        .flatten()
        .filter(|path| is_test_file(path))
        .collect())
}

pub(super) fn is_test_file(path: &Path) -> bool {
    has_extension(path, &["yaml", "yml"])
        && path
            .file_name()
            .is_some_and(|name| name.to_string_lossy().starts_with("test"))
}

/// Fails with the faults of all the files.
pub fn read_tests(config: &Config, paths: &[PathBuf]) -> Remarked<Result<Vec<UnitTest>>> {
    let read = |path: &PathBuf| {
        let owner = config
            .projects()
            .find(|project| path.starts_with(project.root.join("tests")));
        let config = owner.unwrap_or(config);
        Remarked::collect(|remarks| read_file(config, &read_text(config, path)?).pass_on(remarks))
    };
    let files: Vec<_> = paths.par_iter().map(read).collect();
    let mut distinct = BTreeSet::new();
    let files: Vec<_> = files
        .into_iter()
        .map(|file| file.pass_on(&mut distinct))
        .collect();
    let tests = Error::gather(files).map(|files| files.into_iter().flatten().collect());
    Remarked {
        value: tests,
        remarks: distinct.into_iter().collect(),
    }
}

pub(super) fn read_file(config: &Config, file: &Fragment) -> Remarked<Result<Vec<UnitTest>>> {
    Remarked::collect(|remarks| {
        let document = parse(config, file)?;
        let root = document.root();
        let tests = root
            .fields()
            .map_err(|error| error.hint("start each test with its name, as in `test_orders:`"))?;
        Error::gather(
            tests
                .iter()
                .map(|test| read_test(config, test).pass_on(remarks)),
        )
    })
}

pub(super) fn parse(config: &Config, file: &Fragment) -> Result<Document> {
    let read = || {
        let mut rendered = if has_jinja(&file.text) {
            fill_in(config, &file.text)?
        } else {
            RenderedYaml::plain(&file.text)
        };
        rendered.require_set()?;
        rendered.text = odd_number_pattern()
            .replace_all(&rendered.text, "${1}'${2}${3}${4}'${5}")
            .into_owned();
        Document::new(&file.file, &rendered)
    };
    read().map_err(|error| error.in_file(&file.file, &file.text))
}

fn fill_in(config: &Config, text: &str) -> Result<RenderedYaml> {
    let mut variables = config.defaults.variables.clone();
    if let Some(named) = gateway_pattern().captures(text) {
        let own = config
            .section("gateways")
            .get(&named[1])
            .get("variables")
            .fields()?;
        variables.extend(
            own.iter()
                .map(|key| (key.name().to_lowercase(), Value::from_json(key.value))),
        );
        variables.insert("gateway".to_owned(), Value::Text(named[1].to_lowercase()));
    }
    let as_text = |value| {
        if let Value::Text(text) = value {
            text
        } else {
            value.sql()
        }
    };
    let variables: BTreeMap<String, String> = variables
        .into_iter()
        .map(|(name, value)| (name, as_text(value)))
        .collect();
    let gateway = variables.get("gateway").cloned().unwrap_or_default();
    fill(text, &config.env_vars, |jinja| {
        jinja.add_function("gateway", move || gateway.clone());
        jinja.add_function(
            "var",
            move |name: String, default: Option<minijinja::Value>| {
                let unset = || {
                    minijinja::Error::new(
                        minijinja::ErrorKind::UndefinedError,
                        format!("`{name}` is not set"),
                    )
                };
                variables
                    .get(&name.to_lowercase())
                    .map(|text| text.as_str().into())
                    .or(default)
                    .ok_or_else(unset)
            },
        );
    })
}

fn read_test(config: &Config, test: &Key) -> Remarked<Result<UnitTest>> {
    Remarked::collect(|remarks| {
        let honoured = ["model", "description", "inputs", "outputs", "vars"];
        let without_effect = ["schema", "gateway"];
        remarks.extend(test.unknown_fields(&[&honoured[..], &without_effect].concat())?);
        if !test.paths_among(&without_effect)?.is_empty() {
            let notice = "a test's `schema` and `gateway` choose no database: tests run in memory, \
                on the embedded engine";
            remarks.push(Remark::Notice(notice.to_owned()));
        }
        let lacks =
            |key: &Key, what: &str| key.blame(Error::invalid(format!("the test has no {what}")));
        let model = test
            .get("model")
            .read(str::parse)?
            .ok_or_else(|| lacks(test, "`model`"))?;
        let mut inputs = BTreeMap::new();
        for input in test.get("inputs").fields()? {
            let name = input.name().parse().map_err(|error| input.blame(error))?;
            remarks.extend(TestData::unknown_fields(&input)?);
            if inputs
                .insert(name, TestData::read(config, &input, false)?)
                .is_some()
            {
                return Err(input.blame(Error::invalid("this input is given twice")));
            }
        }
        let section = test.get("outputs");
        remarks.extend(section.unknown_fields(&["query", "ctes", "partial"])?);
        let partial = section.get("partial").flag()?.unwrap_or_default();
        let ctes = section
            .get("ctes")
            .fields()?
            .into_iter()
            .map(|cte| (Some(cte.name().to_owned()), cte));
        let mut outputs: Vec<_> = ctes.collect();
        if section.get("query").is_given() {
            outputs.push((None, section.get("query")));
        }
        let outputs = Error::gather(outputs.into_iter().map(|(cte, key)| {
            remarks.extend(TestData::unknown_fields(&key)?);
            Ok((cte, TestData::read(config, &key, partial)?))
        }))?;
        if outputs.is_empty() {
            return Err(lacks(&section, "`query` or `ctes` under `outputs`")
                .hint("to expect no rows, write `query: []`"));
        }
        Ok(UnitTest {
            name: test.name().to_owned(),
            file: test.file.to_owned(),
            line: test.line(),
            model,
            description: test.get("description").text()?,
            inputs,
            outputs,
            vars: read_vars(&test.get("vars"))?,
        })
    })
}

pub(super) fn read_vars(section: &Key) -> Result<Vars> {
    let mut vars = Vars::default();
    for key in section.fields()? {
        let name = key.name().to_lowercase();
        // `start_ds` and its like say the same as `start`.
        let stem = name
            .split('_')
            .next()
            .filter(|_| Bindings::is_time_variable(&name));
        match stem.unwrap_or(&name) {
            "start" => vars.start = key.read(str::parse)?,
            "end" => vars.end = key.read(str::parse)?,
            "execution" if stem.is_some() => vars.execution_time = key.read(str::parse)?,
            "execution_time" | "latest" => vars.execution_time = key.read(str::parse)?,
            _ => {
                vars.others
                    .insert(name.clone(), Value::from_json(key.value));
            }
        }
    }
    match (&vars.start, &vars.end) {
        (Some(start), Some(end)) if start != end && start.is_after(end) => {
            Err(section.blame(Error::invalid("`start` is after `end`")))
        }
        _ => Ok(vars),
    }
}
