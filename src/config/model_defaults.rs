//! What the config gives to every model: variables, properties and statements.

use std::collections::BTreeMap;

use serde_json::Value;

use super::hooks::read_listed;
use super::yaml::{Key, require_set};
use crate::config::Remarked;
use crate::error::{Error, Result};
use crate::model::Defaults;
use crate::sql::{macros, number_text, quote_text};

const STATEMENT_KEYS: [&str; 3] = ["pre_statements", "post_statements", "on_virtual_update"];

pub fn model_defaults(
    top: &Key,
    gateway: &Key,
    gateway_name: Option<&str>,
    jinja_macros: Vec<(String, macros::Value)>,
) -> Result<Remarked<Defaults>> {
    let mut variables = read_variables(top, gateway, gateway_name)?;
    variables.extend(jinja_macros);
    let mut defaults = Defaults::new(variables)?;
    let infer_names = top
        .get("model_naming")
        .get("infer_names")
        .or(top.get("infer_names"));
    defaults.infer_names = infer_names.flag()?.unwrap_or_default();
    defaults.set_time_format(top.get("time_column_format").text()?);

    let section = top.get("model_defaults");
    let known = [Defaults::property_names(), STATEMENT_KEYS.to_vec()].concat();
    let remarks = section.unknown_fields(&known)?;
    for key in section.fields()?.iter().filter(|key| key.is_given()) {
        require_set(key.value).map_err(|error| key.blame(error))?;
        if let Some(property) = header_property(key, &known)? {
            defaults.set(&property).map_err(|error| key.blame(error))?;
        }
    }
    let [pre, post, on_virtual_update] =
        STATEMENT_KEYS.map(|name| read_listed(&section.get(name), defaults.dialect()));
    defaults.set_statements([pre?, post?, on_virtual_update?]);
    if let Some(project) = top
        .get("project")
        .text()?
        .filter(|project| !project.is_empty())
    {
        defaults.set(&format!("project {}", quote_text(&project)))?;
    }
    Ok(Remarked {
        value: defaults,
        remarks,
    })
}

/// The gateway's variables win over the project's.
fn read_variables(
    top: &Key,
    gateway: &Key,
    gateway_name: Option<&str>,
) -> Result<BTreeMap<String, macros::Value>> {
    let mut variables = BTreeMap::new();
    variables.insert(
        "gateway".to_owned(),
        macros::Value::Text(gateway_name.unwrap_or("").to_owned()),
    );
    for variable in top
        .get("variables")
        .fields()?
        .into_iter()
        .chain(gateway.get("variables").fields()?)
    {
        require_set(variable.value).map_err(|error| variable.blame(error))?;
        variables.insert(
            variable.name().to_lowercase(),
            macros::Value::from_json(variable.value),
        );
    }
    Ok(variables)
}

/// A key of `model_defaults` as a model's header would have it, as in `cron '@daily'`. `None` if it
/// is no property.
fn header_property(key: &Key, known: &[&str]) -> Result<Option<String>> {
    let name = key.name().to_lowercase();
    let value = match (name.as_str(), key.value) {
        ("name" | "blueprints" | "renamed_from" | "renamed_columns", _) => {
            return Err(key.blame(Error::invalid("this cannot be a default")));
        }
        (name, _) if STATEMENT_KEYS.contains(&name) || !known.contains(&name) => return Ok(None),
        ("audits" | "assertions" | "signals", _) => format!("({})", key.texts()?.join(", ")),
        ("kind", Value::String(kind)) => kind.clone(),
        ("kind", Value::Object(fields)) => {
            let options = fields.iter().filter(|(name, _)| *name != "name");
            let options: Vec<String> = options
                .map(|(name, value)| format!("{name} {}", as_sql(value)))
                .collect();
            format!(
                "{} ({})",
                key.get("name").text()?.unwrap_or_default(),
                options.join(", ")
            )
        }
        (_, value) => as_sql(value),
    };
    Ok(Some(format!("{name} {value}")))
}

/// A YAML value as a SQL literal.
pub fn as_sql(value: &Value) -> String {
    match value {
        Value::String(text) => quote_text(text),
        Value::Array(items) => format!(
            "[{}]",
            items.iter().map(as_sql).collect::<Vec<_>>().join(", ")
        ),
        Value::Object(fields) => {
            let fields: Vec<String> = fields
                .iter()
                .map(|(name, value)| format!("{}: {}", quote_text(name), as_sql(value)))
                .collect();
            format!("{{{}}}", fields.join(", "))
        }
        Value::Number(number) => number_text(number),
        Value::Null | Value::Bool(_) => value.to_string(),
    }
}
