//! The options under a check's rule.

use crate::config::yaml;
use crate::config::yaml::Key;
use crate::error::{Error, Result};
use crate::model::{Check, CheckMetric, Comparison, Criterion, Threshold};

const MAX_SAMPLES: usize = 1000;
const GENERAL: [&str; 12] = [
    "name",
    "dimension",
    "description",
    "tags",
    "owner",
    "attributes",
    "severity",
    "filter",
    "warn",
    "fail",
    "warn_only",
    "samples limit",
];
const MISSING: [&str; 2] = ["missing values", "missing regex"];
const VALID: [&str; 9] = [
    "valid values",
    "invalid values",
    "valid min",
    "valid max",
    "valid length",
    "valid min length",
    "valid max length",
    "valid regex",
    "invalid regex",
];
const FAILED_ROWS: [&str; 2] = ["fail query", "fail condition"];

pub fn known_options(check: &Check) -> Vec<&'static str> {
    let own = match check.metric {
        CheckMetric::Missing { .. } => MISSING.to_vec(),
        CheckMetric::Invalid { .. } => [&MISSING[..], &VALID].concat(),
        CheckMetric::FailedRows { .. } => FAILED_ROWS.to_vec(),
        _ => Vec::new(),
    };
    [&GENERAL[..], &own].concat()
}

pub fn read_options(check: &mut Check, options: &Key) -> Result<()> {
    let attributes = options.get("attributes");
    keep_as_written(check, options)?;

    check.name = options
        .get("name")
        .text()?
        .filter(|name| !name.is_empty())
        .unwrap_or_else(|| check.rule.clone());
    check.filters.extend(options.get("filter").text()?);
    check.fail_when = options
        .get("fail")
        .read(|text| check.read_threshold(text))?;
    check.warn_when = options
        .get("warn")
        .read(|text| check.read_threshold(text))?;
    let only_warns = options
        .get("severity")
        .or(attributes.get("severity"))
        .read(only_warns)?;
    check.warn_only = options
        .get("warn_only")
        .flag()?
        .or(only_warns)
        .unwrap_or_default();
    check.samples = options
        .get("samples limit")
        .read(|text| whole_number(text, MAX_SAMPLES))?
        .unwrap_or(check.samples);

    read_metric_options(check, options)
}

/// Keeps the options and the attributes as text.
fn keep_as_written(check: &mut Check, options: &Key) -> Result<()> {
    let known = known_options(check);
    let attributes = options.get("attributes");
    let is_kept = |key: &Key| {
        known.contains(&key.name().to_lowercase().as_str()) && key.name() != "attributes"
    };
    for key in attributes
        .fields()?
        .into_iter()
        .chain(options.fields()?.into_iter().filter(is_kept))
    {
        let text = yaml::scalar(key.value).unwrap_or_else(|| yaml::json_text(key.value));
        if key.is_given() {
            check.options.insert(key.name().to_lowercase(), text);
        }
    }
    check.options.remove("name");
    Ok(())
}

/// Reads the options that only some metrics have.
fn read_metric_options(check: &mut Check, options: &Key) -> Result<()> {
    match &mut check.metric {
        CheckMetric::Missing { missing, .. } => *missing = criteria(options, &MISSING)?,
        CheckMetric::Invalid { missing, valid, .. } => {
            *missing = criteria(options, &MISSING)?;
            *valid = criteria(options, &VALID)?;
            if valid.is_empty() {
                return Err(Error::invalid("nothing says which values are valid")
                    .hint(format!("add one of: {}", VALID.join(", "))));
            }
        }
        CheckMetric::FailedRows { query } => {
            match (
                options.get("fail query").text()?,
                options.get("fail condition").text()?,
            ) {
                (Some(sql), None) => *query = Some(sql),
                (None, Some(condition)) => check.filters.push(condition),
                _ => {
                    return Err(Error::invalid(
                        "`failed rows` needs either `fail query` or `fail condition`",
                    ));
                }
            }
        }
        _ => {}
    }
    Ok(())
}

fn criteria(options: &Key, names: &[&str]) -> Result<Vec<Criterion>> {
    let criterion = |key: Key| {
        let text = || key.text().map(Option::unwrap_or_default);
        let length = |comparison| -> Result<_> {
            let bound = key
                .read(|text| whole_number(text, u32::MAX as usize))?
                .unwrap_or_default();
            Ok(Criterion::Length(Threshold::new(comparison, bound as f64)))
        };
        let criterion = match key.name().split_once(' ').map_or("", |(_, what)| what) {
            "values" if key.texts()?.is_empty() => {
                return Err(key.blame(Error::invalid("expected some values")));
            }
            "values" => Criterion::Among(key.texts()?),
            "min" => Criterion::AtLeast(text()?),
            "max" => Criterion::AtMost(text()?),
            "length" => length(Comparison::Equal)?,
            "min length" => length(Comparison::AtLeast)?,
            "max length" => length(Comparison::AtMost)?,
            _ => Criterion::Matches(text()?),
        };
        Ok(if key.name().starts_with("invalid") {
            Criterion::Not(Box::new(criterion))
        } else {
            criterion
        })
    };
    names
        .iter()
        .map(|name| options.get(name))
        .filter(Key::is_given)
        .map(criterion)
        .collect()
}

fn only_warns(severity: &str) -> Result<bool> {
    match severity.to_lowercase().as_str() {
        "warning" | "warn" | "info" | "low" => Ok(true),
        "error" | "critical" | "high" | "medium" => Ok(false),
        _ => Err(Error::invalid(format!(
            "expected error or warning, found `{severity}`"
        ))),
    }
}

fn whole_number(text: &str, most: usize) -> Result<usize> {
    let number = text.parse().ok().filter(|number| *number <= most);
    number.ok_or_else(|| {
        Error::invalid(format!(
            "expected a whole number up to {most}, found `{text}`"
        ))
    })
}
