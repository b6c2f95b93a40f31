//! What a forward-only change does to a table's columns, and whether that is allowed.

use super::PlanOptions;
use crate::error::{Error, Result};
use crate::model::{Column, Model, OnChange};
use crate::snapshot::Manifest;

/// The columns that the table gets. A change that is allowed with a warning adds one.
pub fn evolve(
    model: &Model,
    table: &Manifest,
    new: &[Column],
    options: &PlanOptions,
    warnings: &mut Vec<String>,
) -> Result<Vec<Column>> {
    let old = &table.columns;
    let find = |columns: &[Column], name: &str| columns.iter().find(|column| column.name == name).cloned();
    let mut destructive = Vec::new();
    let mut additive = Vec::new();
    let keeps_old = model.on_destructive_change == OnChange::Ignore;
    let refuses_new = model.on_additive_change == OnChange::Ignore;
    let mut columns = Vec::new();
    for column in new {
        let name = &column.name;
        let of = &column.of;
        columns.extend(match find(old, name) {
            Some(was) if was.of == column.of => Some(column.clone()),
            Some(was) if table.values_fit(&was, of) => {
                additive.push(format!("widens {name} from {} to {of}", was.of));
                Some(if refuses_new { was } else { column.clone() })
            }
            Some(was) => {
                let effect =
                    if was.of.is_kept_as(of) { "keeps its old values as text" } else { "drops its old values" };
                destructive.push(format!("changes {name} from {} to {of}, which {effect}", was.of));
                Some(if keeps_old { was } else { column.clone() })
            }
            None => {
                additive.push(format!("adds the column {name}"));
                (!refuses_new).then(|| column.clone())
            }
        });
    }
    for dropped in old.iter().filter(|column| find(new, &column.name).is_none()) {
        destructive.push(format!("drops the column {}", dropped.name));
        columns.extend(keeps_old.then(|| dropped.clone()));
    }
    let additive = judge(
        model,
        "additive",
        model.on_additive_change,
        options.allow_additive.contains(&model.name),
        &additive,
        warnings,
    );
    Error::all(
        [judge_destructive(model, &destructive, options, warnings).err(), additive.err()].into_iter().flatten(),
    )?;
    Ok(columns)
}

pub fn judge_destructive(
    model: &Model,
    what: &[String],
    options: &PlanOptions,
    warnings: &mut Vec<String>,
) -> Result<()> {
    judge(
        model,
        "destructive",
        model.on_destructive_change,
        options.allow_destructive.contains(&model.name),
        what,
        warnings,
    )
}

fn judge(
    model: &Model,
    sort: &str,
    policy: OnChange,
    allowed: bool,
    what: &[String],
    warnings: &mut Vec<String>,
) -> Result<()> {
    let message = format!("the change to {} is {sort}: it {}", model.name, what.join(", and "));
    match policy {
        _ if what.is_empty() || allowed => {}
        OnChange::Error => {
            let hint = format!(
                "if that is meant, pass `--allow-{sort}-model {}`, or set `on_{sort}_change` on the model",
                model.name
            );
            return Err(model.definition.locate(Error::invalid(message).hint(hint)));
        }
        OnChange::Warn => warnings.push(message),
        OnChange::Allow | OnChange::Ignore => {}
    }
    Ok(())
}
