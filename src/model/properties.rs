//! What each property of `MODEL (...)` and of its kind means.

use sqlparser::tokenizer::{Span, Token};

use super::header::{HeaderValue, Property, properties};
use super::kind_options::KindOptions;
use super::{AuditCall, DeclaredColumn, Kind, Model, OnChange, RenamedColumn, Signal};
use crate::error::{Error, Result};
use crate::sql::{canonical, parse_data_type};
use crate::time::{Cron, Unit};

/// Kept and fingerprinted, with no effect on rows.
const LABELS: [&str; 8] = [
    "owner",
    "description",
    "column_descriptions",
    "column_tags",
    "column_terms",
    "terms",
    "references",
    "project",
];
/// These steer a warehouse or a tool that is not here, and change no row.
pub const WITHOUT_EFFECT: [&str; 13] = [
    "table_format",
    "storage_format",
    "physical_properties",
    "table_properties",
    "virtual_properties",
    "session_properties",
    "physical_version",
    "physical_schema_override",
    "grants",
    "grants_target_layer",
    "gateway",
    "optimize_query",
    "validate_query",
];

/// The options of every incremental kind.
const KIND_PROPERTIES: [&str; 10] = [
    "on_late_data",
    "batch_size",
    "batch_concurrency",
    "lookback",
    "forward_only",
    "disable_restatement",
    "on_destructive_change",
    "on_additive_change",
    "auto_restatement_cron",
    "auto_restatement_intervals",
];
const GENERAL: [&str; 27] = [
    "renamed_from",
    "renamed_columns",
    "profiles",
    "signals",
    "partitioned_by",
    "clustered_by",
    "allow_partials",
    "blueprints",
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

/// A model while its properties are being read: first the project's defaults, then its own.
#[derive(Clone)]
pub struct ModelBuilder {
    pub model: Model,
    pub enabled: bool,
    pub audits: Vec<AuditCall>,
    /// The properties that were given and do nothing here.
    pub without_effect: Vec<String>,
    /// The project's `time_column_format`.
    pub time_format: Option<String>,
    explicit_unit: bool,
    /// Unless given, these two follow the kind.
    forward_only: Option<bool>,
    disable_restatement: Option<bool>,
}

impl ModelBuilder {
    pub fn new(model: Model) -> Self {
        Self {
            model,
            enabled: true,
            audits: Vec::new(),
            without_effect: Vec::new(),
            time_format: None,
            explicit_unit: false,
            forward_only: None,
            disable_restatement: None,
        }
    }

    pub fn apply_all(&mut self, properties: &[Property]) -> Result<()> {
        let mut errors = Vec::new();
        for property in properties {
            if let Err(error) = self.apply(property) {
                errors.push(error.at(property.value.span()));
            }
        }
        Error::all(errors)
    }

    fn apply(&mut self, property: &Property) -> Result<()> {
        let model = &mut self.model;
        let value = property.value;
        let texts = || {
            value
                .items()
                .into_iter()
                .map(HeaderValue::text)
                .collect::<Result<Vec<_>>>()
        };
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
            "interval_unit" => {
                model.unit = value.parse::<Unit>()?;
                self.explicit_unit = true;
            }
            "start" => model.start = Some(value.parse()?),
            "end" => model.end = Some(value.parse()?),
            "audits" | "assertions" => self.audits.extend(Error::gather(
                value.items().into_iter().map(AuditCall::read),
            )?),
            "columns" => model.columns = declared_columns(value, model)?,
            "depends_on" => {
                model.depends_on = value
                    .items()
                    .into_iter()
                    .map(HeaderValue::name)
                    .collect::<Result<_>>()?
            }
            "stamp" => model.stamp = Some(value.text()?),
            "renamed_from" => model.renamed_from = Some(value.name()?),
            "renamed_columns" => model.renamed_columns = renamed_columns(value)?,
            "enabled" => self.enabled = value.flag()?,
            "profiles" => {
                model.profiles = value
                    .items()
                    .into_iter()
                    .map(HeaderValue::column)
                    .collect::<Result<_>>()?
            }
            "tags" => model.tags = texts()?,
            "ignored_rules" => {
                model.ignored_rules = texts()?.iter().map(|rule| rule.to_lowercase()).collect()
            }
            "formatting" => model.formatting = value.flag()?,
            "grain" | "grains" => model.grain = grain(value),
            "batch_size" => model.batch_size = Some(value.number(1)?),
            "lookback" => model.lookback = value.number(0)?,
            "forward_only" => self.forward_only = Some(value.flag()?),
            "disable_restatement" => self.disable_restatement = Some(value.flag()?),
            "on_destructive_change" => model.on_destructive_change = on_change(value)?,
            "on_additive_change" => model.on_additive_change = on_change(value)?,
            // It is an upper bound, and a model's batches run one at a time.
            "batch_concurrency" => _ = value.number(1)?,
            "signals" => {
                model.signals = Error::gather(value.items().into_iter().map(Signal::read))?
            }
            "on_late_data" => {
                let choice = value.text()?.to_lowercase();
                if !["add", "restate", "warn"].contains(&choice.as_str()) {
                    return Err(value.expected("add, restate or warn"));
                }
                model.restates_late_data = choice == "restate";
                model.only_warns_of_late_data = choice == "warn";
            }
            "allow_partials" => model.allow_partials = value.flag()?,
            "auto_restatement_cron" => {
                model.auto_restatement_cron = Some(Cron::new(&value.text()?, None)?)
            }
            "auto_restatement_intervals" => {
                model.auto_restatement_intervals = Some(value.number(1)?)
            }
            "partitioned_by" => model.partitioned_by = value.expressions()?,
            "clustered_by" => model.clustered_by = value.expressions()?,
            name @ ("owner" | "description" | "project") => {
                _ = model.labels.insert(name.to_owned(), value.text()?)
            }
            name if LABELS.contains(&name) => {
                _ = model.labels.insert(name.to_owned(), canonical(value.0))
            }
            name if WITHOUT_EFFECT.contains(&name) => self.without_effect.push(name.to_owned()),

            _ => return Err(property.unknown("a model", &known())),
        }
        Ok(())
    }

    fn apply_kind(&mut self, value: HeaderValue) -> Result<()> {
        let mut options = KindOptions::of(value)?;
        self.model.kind = options.read_kind(self.time_format.as_deref())?;
        let shared = if self.model.kind.is_incremental() {
            &KIND_PROPERTIES[..]
        } else {
            &[]
        };
        for option in &options.left {
            match option.name.as_str() {
                name if shared.contains(&name) => self
                    .apply(option)
                    .map_err(|error| error.at(option.value.span()))?,
                "batch_size" if options.kind == "SEED" => {
                    self.without_effect.push("batch_size on a seed".to_owned())
                }
                _ => {
                    return Err(
                        option.unknown(&options.kind, &[&options.asked_for, shared].concat())
                    );
                }
            }
        }
        Ok(())
    }

    /// Settles what depends on several properties. `place` says where one of them was written.
    pub fn finish(&mut self, place: impl Fn(&[&str]) -> Span) -> Result<()> {
        let model = &mut self.model;
        model.forward_only = self.forward_only.unwrap_or(model.kind.has_history());
        model.disable_restatement = self.disable_restatement.unwrap_or(model.kind.has_history());
        if let (Some(start), Some(end)) = (&model.start, &model.end)
            && start.is_after(end)
        {
            return Err(Error::invalid(format!(
                "the model ends ({end}) before it starts ({start})"
            ))
            .at(place(&["start", "end"])));
        }
        let fault = match (
            &model.kind,
            &model.auto_restatement_cron,
            model.auto_restatement_intervals,
        ) {
            (Kind::Partition, ..) if model.partitioned_by.is_empty() => {
                "this kind needs `partitioned_by` among the model's properties"
            }
            (_, None, Some(_)) => "`auto_restatement_intervals` needs `auto_restatement_cron`",
            (kind, _, Some(_)) if kind.is_merged() => {
                "this kind is restated whole, so it cannot have `auto_restatement_intervals`"
            }
            _ => return Ok(()),
        };
        Err(Error::invalid(fault).at(place(&["kind"])))
    }
}

pub fn known() -> Vec<&'static str> {
    [&GENERAL[..], &LABELS, &WITHOUT_EFFECT, &KIND_PROPERTIES].concat()
}

fn on_change(value: HeaderValue) -> Result<OnChange> {
    let text = value.text()?;
    let found = OnChange::ALL
        .into_iter()
        .find(|choice| choice.name().eq_ignore_ascii_case(&text));
    found.ok_or_else(|| value.expected("error, warn, allow or ignore"))
}

/// Of several grains, as in `grains (id, (day, customer))`, the first in brackets counts. Without
/// brackets, all the names are one grain.
fn grain(value: HeaderValue) -> Vec<String> {
    let items = value.items();
    let first_group = items
        .iter()
        .find(|item| item.0[0].token == Token::LParen)
        .map(|group| group.items());
    first_group
        .unwrap_or(items)
        .into_iter()
        .map(|item| item.text().unwrap_or_else(|_| canonical(item.0)))
        .collect()
}

fn declared_columns(value: HeaderValue, model: &Model) -> Result<Vec<DeclaredColumn>> {
    let column = |property: Property| {
        parse_data_type(property.value.0.to_vec(), model.dialect.syntax())?;
        let name = HeaderValue(std::slice::from_ref(property.name_as_written)).column()?;
        Ok(DeclaredColumn {
            name,
            of: canonical(property.value.0),
        })
    };
    properties(value.inside())?
        .into_iter()
        .map(column)
        .collect()
}

/// `(new_name = old_name, ...)`
fn renamed_columns(value: HeaderValue) -> Result<Vec<RenamedColumn>> {
    let mut renamed: Vec<RenamedColumn> = Vec::new();
    for item in value.items() {
        let (new, old) = match item.0 {
            [new, sign, old] if matches!(sign.token, Token::Eq | Token::Assignment) => (new, old),
            _ => return Err(item.expected("new_name = old_name")),
        };
        let new = HeaderValue(std::slice::from_ref(new)).column()?;
        let old = HeaderValue(std::slice::from_ref(old)).column()?;
        let is_repeated = |known: &RenamedColumn| {
            known.new.eq_ignore_ascii_case(&new) || known.old.eq_ignore_ascii_case(&old)
        };
        if new == old {
            return Err(
                Error::invalid(format!("`{new}` cannot be renamed from itself")).at(item.span()),
            );
        }
        if renamed.iter().any(is_repeated) {
            return Err(
                Error::invalid(format!("`{new}` or `{old}` is renamed twice")).at(item.span()),
            );
        }
        renamed.push(RenamedColumn { new, old });
    }
    Ok(renamed)
}
