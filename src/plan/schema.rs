//! What a forward-only change does to a table's columns, and whether that is allowed.

use super::PlanOptions;
use crate::error::{Error, Result};
use crate::model::{Column, Model, OnChange};
use crate::snapshot::Manifest;

/// The columns that a table gets, and the warnings of changes that are allowed with one.
pub struct Evolution {
    pub columns: Vec<Column>,
    pub warnings: Vec<String>,
}

pub fn evolve(
    model: &Model,
    table: &Manifest,
    new: &[Column],
    options: &PlanOptions,
) -> Result<Evolution> {
    let keeps_old = model.on_destructive_change == OnChange::Ignore;
    let refuses_new = model.on_additive_change == OnChange::Ignore;
    let mut destructive = Vec::new();
    let mut additive = Vec::new();
    let mut columns = Vec::new();
    for column in new {
        let Column { name, of, .. } = column;
        match find(&table.columns, name) {
            Some(was) if was.of == *of => columns.push(column.clone()),
            Some(was) if table.values_fit(was, of) => {
                additive.push(format!("widens {name} from {} to {of}", was.of));
                columns.push(if refuses_new {
                    was.clone()
                } else {
                    column.clone()
                });
            }
            Some(was) => {
                let effect = if was.of.is_kept_as(of) {
                    "keeps its old values as text"
                } else {
                    "drops its old values"
                };
                destructive.push(format!(
                    "changes {name} from {} to {of}, which {effect}",
                    was.of
                ));
                columns.push(if keeps_old {
                    was.clone()
                } else {
                    column.clone()
                });
            }
            None => {
                additive.push(format!("adds the column {name}"));
                if !refuses_new {
                    columns.push(column.clone());
                }
            }
        }
    }
    for dropped in table
        .columns
        .iter()
        .filter(|column| find(new, &column.name).is_none())
    {
        destructive.push(format!("drops the column {}", dropped.name));
        if keeps_old {
            columns.push(dropped.clone());
        }
    }
    let verdicts = [
        judge_destructive(model, &destructive, options),
        judge_additive(model, &additive, options),
    ];
    // The warning of an additive change comes first.
    let warnings = Error::gather(verdicts)?
        .into_iter()
        .rev()
        .flatten()
        .collect();
    Ok(Evolution { columns, warnings })
}

fn find<'a>(columns: &'a [Column], name: &str) -> Option<&'a Column> {
    columns.iter().find(|column| column.name == name)
}

/// Fails if the changes need permission. Otherwise gives the warning that the model asks for, if
/// any.
pub fn judge_destructive(
    model: &Model,
    changes: &[String],
    options: &PlanOptions,
) -> Result<Option<String>> {
    if options.allow_destructive.contains(&model.name) {
        return Ok(None);
    }
    judge(model, "destructive", model.on_destructive_change, changes)
}

fn judge_additive(
    model: &Model,
    changes: &[String],
    options: &PlanOptions,
) -> Result<Option<String>> {
    if options.allow_additive.contains(&model.name) {
        return Ok(None);
    }
    judge(model, "additive", model.on_additive_change, changes)
}

fn judge(
    model: &Model,
    sort: &str,
    policy: OnChange,
    changes: &[String],
) -> Result<Option<String>> {
    if changes.is_empty() {
        return Ok(None);
    }
    let name = &model.name;
    let message = format!(
        "the change to {name} is {sort}: it {}",
        changes.join(", and ")
    );
    match policy {
        OnChange::Error => {
            let hint = format!(
                "if that is meant, pass `--allow-{sort}-model {name}`, or set `on_{sort}_change` \
                 on the model"
            );
            Err(model.definition.locate(Error::invalid(message).hint(hint)))
        }
        OnChange::Warn => Ok(Some(message)),
        OnChange::Allow | OnChange::Ignore => Ok(None),
    }
}
