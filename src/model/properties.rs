//! What each property of `MODEL (...)` and of its kind means.

use std::collections::BTreeMap;

use sqlparser::tokenizer::Token;

use super::audit::AuditCall;
use super::header::{Property, Value, properties};
use super::{DeclaredColumn, Kind, Model, OnChange, Setting};
use crate::error::{Error, Result};
use crate::hash::Digest;
use crate::sql::{canonical, parse_data_type};
use crate::time::{Cron, Unit};

/// Kept and fingerprinted, with no effect on rows.
const LABELS: [&str; 9] = [
    "owner",
    "description",
    "column_descriptions",
    "column_tags",
    "column_terms",
    "terms",
    "references",
    "project",
    "profiles",
];
/// These steer a warehouse or a tool that is not here, and change no row.
pub const WITHOUT_EFFECT: [&str; 10] = [
    "partitioned_by",
    "clustered_by",
    "table_format",
    "storage_format",
    "physical_properties",
    "virtual_properties",
    "session_properties",
    "gateway",
    "optimize_query",
    "batch_concurrency",
];
/// These would change rows, so passing over them is not an option.
const UNSUPPORTED: [&str; 4] = ["signals", "blueprints", "auto_restatement_cron", "auto_restatement_intervals"];
const KIND_PROPERTIES: [&str; 6] =
    ["batch_size", "lookback", "forward_only", "disable_restatement", "on_destructive_change", "on_additive_change"];
const GENERAL: [&str; 19] = [
    "formatting",
    "ignored_rules",
    "name",
    "kind",
    "dialect",
    "cron",
    "cron_tz",
    "interval_unit",
    "start",
    "end",
    "audits",
    "assertions",
    "columns",
    "depends_on",
    "stamp",
    "enabled",
    "tags",
    "grain",
    "grains",
];
const KINDS: [&str; 4] = ["FULL", "VIEW", "SEED", "INCREMENTAL_BY_TIME_RANGE"];

/// A model while its properties are being read: first the project's defaults, then its own.
#[derive(Clone)]
pub struct Draft {
    pub model: Model,
    pub enabled: bool,
    pub audits: Vec<AuditCall>,
    /// The properties that were given and do nothing here.
    pub without_effect: Vec<String>,
    explicit_unit: bool,
}

impl Draft {
    pub fn new(model: Model) -> Self {
        Self { model, enabled: true, audits: Vec::new(), without_effect: Vec::new(), explicit_unit: false }
    }

    pub fn apply_all(&mut self, properties: &[Property]) -> Result<()> {
        Error::all(
            properties
                .iter()
                .filter_map(|property| self.apply(property).map_err(|e| e.at(property.value.span())).err()),
        )
    }

    fn apply(&mut self, property: &Property) -> Result<()> {
        let (model, value) = (&mut self.model, property.value);
        let texts = || value.items().into_iter().map(Value::text).collect::<Result<Vec<_>>>();
        match property.name.as_str() {
            "name" => model.name = value.name()?,
            "kind" => self.apply_kind(value)?,
            "dialect" => model.dialect = value.parse()?,
            "cron" => {
                model.cron = Cron::new(&value.text()?, model.cron.zone.as_deref())?;
                if !self.explicit_unit {
                    model.unit = model.cron.unit()?;
                }
            }
            "cron_tz" => model.cron = Cron::new(&model.cron.expression, Some(&value.text()?))?,
            "interval_unit" => (model.unit, self.explicit_unit) = (value.parse::<Unit>()?, true),
            "start" => model.start = Some(value.parse()?),
            "end" => model.end = Some(value.parse()?),
            "audits" | "assertions" => {
                self.audits.extend(Error::gather(value.items().into_iter().map(AuditCall::read))?)
            }
            "columns" => model.columns = declared_columns(value, model)?,
            "depends_on" => model.depends_on = value.items().into_iter().map(Value::name).collect::<Result<_>>()?,
            "stamp" => model.stamp = Some(value.text()?),
            "enabled" => self.enabled = value.flag()?,
            "tags" => model.tags = texts()?,
            "ignored_rules" => model.ignored_rules = texts()?.iter().map(|rule| rule.to_lowercase()).collect(),
            "formatting" => model.formatting = value.flag()?,
            "grain" | "grains" => model.grain = grain(value),
            "batch_size" => model.batch_size = Some(value.number(1)?),
            "lookback" => model.lookback = value.number(0)?,
            "forward_only" => model.forward_only = value.flag()?,
            "disable_restatement" => model.disable_restatement = value.flag()?,
            "on_destructive_change" => model.on_destructive_change = on_change(value)?,
            "on_additive_change" => model.on_additive_change = on_change(value)?,
            "allow_partials" if !value.flag()? => {}
            name @ ("owner" | "description") => _ = model.labels.insert(name.to_owned(), value.text()?),
            name if LABELS.contains(&name) => _ = model.labels.insert(name.to_owned(), canonical(value.0)),
            name if WITHOUT_EFFECT.contains(&name) => self.without_effect.push(name.to_owned()),
            name if UNSUPPORTED.contains(&name) || name == "allow_partials" => {
                return Err(property.refuse(format!("the property `{name}` is not supported")));
            }
            _ => return Err(property.unknown("a model", &known())),
        }
        Ok(())
    }

    fn apply_kind(&mut self, value: Value) -> Result<()> {
        let (name, options) = value.call()?;
        let take = |wanted: &str| options.iter().find(|option| option.name == wanted).map(|option| option.value);
        let need = |wanted: &str, example: &str| {
            take(wanted).ok_or_else(|| {
                let kind = name.to_uppercase();
                Error::invalid(format!("{kind} needs `{wanted}`"))
                    .hint(format!("write kind {kind} ({wanted} {example})"))
            })
        };
        let (kind, own): (Kind, &[&str]) = match name.as_str() {
            "full" => (Kind::Full, &[]),
            "view" if take("materialized").map(Value::flag).transpose()? == Some(true) => {
                return Err(Error::invalid("materialized views are not supported").hint("use kind FULL"));
            }
            "view" => (Kind::View, &["materialized"]),
            "seed" => {
                let path = need("path", "'../seeds/file.csv'")?.text()?;
                let options = take("csv_settings").map(csv_settings).transpose()?.unwrap_or_default();
                (Kind::Seed { path, content: Digest::default(), options }, &["path", "csv_settings"])
            }
            "incremental_by_time_range" => {
                let time_column = match need("time_column", "order_date")?.items()[..] {
                    // A format says how text is read as time; a date or a timestamp needs none.
                    [column] | [column, _] => column.text()?,
                    _ => return Err(value.expected("one time column")),
                };
                (Kind::TimeRange { time_column }, &["time_column", "partition_by_time_column"])
            }
            _ => {
                return Err(Error::invalid(format!("the kind `{}` is not supported", name.to_uppercase()))
                    .hint(format!("the kinds are {}", KINDS.join(", "))));
            }
        };
        let incremental = kind.time_column().is_some();
        self.model.kind = kind;
        for option in options.iter().filter(|option| !own.contains(&option.name.as_str())) {
            let option_name = option.name.as_str();
            let shared = KIND_PROPERTIES.contains(&option_name) || option_name == "batch_concurrency";
            if (shared && incremental) || UNSUPPORTED.contains(&option_name) {
                self.apply(option)?;
            } else if option_name == "batch_size" && name == "seed" {
                self.without_effect.push("batch_size on a seed".to_owned());
            } else {
                return Err(option
                    .unknown(&name.to_uppercase(), &[own, &KIND_PROPERTIES[..usize::from(incremental) * 6]].concat()));
            }
        }
        Ok(())
    }
}

pub fn known() -> Vec<&'static str> {
    [&GENERAL[..], &LABELS, &WITHOUT_EFFECT, &UNSUPPORTED, &KIND_PROPERTIES, &["allow_partials"]].concat()
}

fn on_change(value: Value) -> Result<OnChange> {
    let text = value.text()?;
    let found = OnChange::ALL.into_iter().find(|choice| choice.name().eq_ignore_ascii_case(&text));
    found.ok_or_else(|| value.expected("error, warn, allow or ignore"))
}

/// Of several grains, as in `grains (id, (day, customer))`, the first identifies a row as well as any.
fn grain(value: Value) -> Vec<String> {
    let items = value.items();
    let first_group = items.iter().find(|item| item.0[0].token == Token::LParen).map(|group| group.items());
    first_group.unwrap_or(items).into_iter().map(|item| item.text().unwrap_or_else(|_| canonical(item.0))).collect()
}

fn declared_columns(value: Value, model: &Model) -> Result<Vec<DeclaredColumn>> {
    let column = |property: Property| {
        parse_data_type(property.value.0.to_vec(), model.dialect)?;
        let name = match &property.name_as_written.token {
            Token::Word(word) if word.quote_style.is_some() => word.value.clone(),
            _ => property.name,
        };
        Ok(DeclaredColumn { name, of: canonical(property.value.0) })
    };
    properties(value.inside())?.into_iter().map(column).collect()
}

/// A seed's settings have pandas' names; the reader's have DuckDB's.
fn csv_settings(value: Value) -> Result<BTreeMap<String, Setting>> {
    const NAMES: [(&str, &str); 12] = [
        ("delimiter", "delim"),
        ("quotechar", "quote"),
        ("escapechar", "escape"),
        ("encoding", "encoding"),
        ("na_values", "nullstr"),
        ("skiprows", "skip"),
        ("decimal", "decimal_separator"),
        ("thousands", "thousands"),
        ("dateformat", "dateformat"),
        ("timestampformat", "timestampformat"),
        ("units_row", "units_row"),
        ("totals_row", "totals_row"),
    ];
    // The reader finds these out, or already behaves so.
    const IMPLIED: [&str; 4] = ["doublequote", "skipinitialspace", "lineterminator", "keep_default_na"];
    let mut options = BTreeMap::new();
    for setting in properties(value.inside())? {
        if IMPLIED.contains(&setting.name.as_str()) {
            continue;
        }
        let Some((_, name)) = NAMES.iter().find(|(pandas, duckdb)| [pandas, duckdb].contains(&&setting.name.as_str()))
        else {
            return Err(setting.unknown("csv_settings", &NAMES.map(|(pandas, _)| pandas)));
        };
        let value = match *name {
            "nullstr" => {
                let listed = setting.value.items().into_iter().map(Value::text);
                Setting::List(listed.chain([Ok(String::new())]).collect::<Result<_>>()?)
            }
            _ => Setting::Text(setting.value.text()?),
        };
        options.insert((*name).to_owned(), value);
    }
    Ok(options)
}
