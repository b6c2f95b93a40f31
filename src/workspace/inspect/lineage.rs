//! The graph that plans go by, seen from one model or column.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::error::{Error, Result};
use crate::model::find_column;
use crate::name::{ModelName, NameIndex};
use crate::project::Project;
use crate::workspace::Workspace;

#[derive(Serialize)]
pub struct LineageReport {
    pub name: String,
    pub upstream: Vec<LineageStep>,
    pub downstream: Vec<LineageStep>,
}

/// One step away from the model or column asked about. Steps are in the order of a walk that goes
/// deep first.
#[derive(Serialize)]
pub struct LineageStep {
    pub name: String,
    /// The neighbour on the way back.
    pub via: String,
    pub depth: usize,
    /// The step is between a column and a set of rows that it filters, joins or groups, not a value
    /// made from it.
    pub decides_rows: bool,
}

/// For each node, its neighbours in one direction.
type Neighbours = BTreeMap<String, BTreeSet<(bool, String)>>;

impl Workspace {
    /// `target` is a model, or a model and a column.
    pub fn lineage(&self, target: &str) -> Result<LineageReport> {
        let project = self.local_project()?;
        let (model, column) = find(&project, target)?;
        let mut up = Neighbours::new();
        let mut down = Neighbours::new();
        let mut add = |from: String, to: String, decides_rows: bool| {
            up.entry(to.clone())
                .or_default()
                .insert((decides_rows, from.clone()));
            down.entry(from).or_default().insert((decides_rows, to));
        };
        for (name, snapshot) in &project.snapshots {
            let parents = snapshot.parents.iter().map(ToString::to_string);
            if column.is_none() {
                for parent in parents.chain(
                    snapshot
                        .sources
                        .iter()
                        .map(|(source, _)| source.to_string()),
                ) {
                    add(parent, name.to_string(), false);
                }
                continue;
            }
            // Here a model's name stands for its set of rows.
            for parent in parents {
                add(parent, name.to_string(), true);
            }
            for input in &snapshot.lineage.rows.inputs {
                add(input.to_string(), name.to_string(), true);
            }
            for (own, trace) in snapshot.columns.iter().zip(&snapshot.lineage.columns) {
                for input in &trace.inputs {
                    add(input.to_string(), format!("{name}.{}", own.name), false);
                }
            }
        }
        let name = column
            .as_ref()
            .map_or(model.to_string(), |column| format!("{model}.{column}"));
        if column.is_some() {
            let deciding = project.snapshots[&model]
                .lineage
                .rows
                .inputs
                .iter()
                .map(|input| (true, input.to_string()));
            up.entry(name.clone()).or_default().extend(deciding);
        }
        Ok(LineageReport {
            upstream: walk(&name, &up),
            downstream: walk(&name, &down),
            name,
        })
    }
}

fn find(project: &Project, target: &str) -> Result<(ModelName, Option<String>)> {
    let names = NameIndex::new(project.snapshots.keys());
    let as_model = target
        .parse()
        .and_then(|name| names.require(&name).cloned());
    let as_column = target.rsplit_once('.').and_then(|(model, column)| {
        Some((names.find(&model.parse().ok()?)?, column.trim_matches('"')))
    });
    match (as_model, as_column) {
        (Err(_), Some((model, column))) => {
            let columns = &project.snapshots[model].columns;
            let known: Vec<&str> = columns.iter().map(|column| column.name.as_str()).collect();
            let unknown = || {
                Error::not_found(format!("{model} has no column `{column}`"))
                    .suggest(column, &known)
                    .hint(format!("it has {}", known.join(", ")))
            };
            Ok((
                model.clone(),
                Some(known[find_column(columns, column).ok_or_else(unknown)?].to_owned()),
            ))
        }
        (model, _) => Ok((model?, None)),
    }
}

/// A node that is met again is listed, but not followed again.
fn walk(start: &str, edges: &Neighbours) -> Vec<LineageStep> {
    let next = |via: &str, depth: usize| {
        let neighbours = edges.get(via).into_iter().flatten().rev();
        neighbours
            .map(|(decides_rows, name)| LineageStep {
                name: name.clone(),
                via: via.to_owned(),
                depth,
                decides_rows: *decides_rows,
            })
            .collect::<Vec<_>>()
    };
    let mut found = Vec::new();
    let mut followed = BTreeSet::new();
    let mut pending = next(start, 1);
    while let Some(branch) = pending.pop() {
        if followed.insert(branch.name.clone()) {
            pending.extend(next(&branch.name, branch.depth + 1));
        }
        found.push(branch);
    }
    found
}
