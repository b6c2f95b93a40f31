//! The whole graph of models and source files, with their columns' lineage, laid out in ranks.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use petgraph::graphmap::DiGraphMap;
use rust_sugiyama::configure::{Config, RankingType};
use serde::Serialize;

use crate::error::{Error, Result};
use crate::model::Column;
use crate::project::Selection;
use crate::snapshot::{InputColumn, Snapshot, Trace};
use crate::workspace::Workspace;

/// The layout makes a node of an edge for each rank that it crosses, so longer edges have no say in
/// it.
const LONGEST_EDGE_LAID_OUT: usize = 4;

#[derive(Serialize)]
pub struct Graph {
    project: String,
    nodes: Vec<GraphNode>,
}

/// Other nodes and their columns are given by their positions.
#[derive(Default, Serialize)]
struct GraphNode {
    name: String,
    kind: String,
    description: Option<String>,
    tags: Vec<String>,
    parents: BTreeSet<usize>,
    columns: Vec<NodeColumn>,
    row_inputs: Vec<(usize, usize)>,
    rank: usize,
    /// Within the rank.
    order: f64,
}

#[derive(Serialize)]
struct NodeColumn {
    name: String,
    #[serde(rename = "type")]
    of: String,
    inputs: Vec<(usize, usize)>,
}

/// The position and the columns of each node, by its name.
type Places<'a> = HashMap<&'a str, (usize, &'a [Column])>;

impl Workspace {
    /// Of the project's files.
    pub fn graph(&self, selectors: &[String]) -> Result<Graph> {
        let project = self.local_project()?;
        let selected = Selection::of_snapshots(&self.config.root, project.snapshots.values())
            .select(selectors)?;
        if selected.is_empty() && !selectors.is_empty() {
            return Err(
                Error::invalid("--select-model matches no model").hint("without it, all are drawn")
            );
        }
        let shown = project
            .snapshots
            .iter()
            .filter(|(name, _)| selectors.is_empty() || selected.contains(name));
        Ok(Graph::new(
            &self.config.audience.project,
            shown.map(|(_, snapshot)| snapshot.as_ref()).collect(),
        ))
    }
}

impl Graph {
    pub fn new(project: &str, snapshots: Vec<&Snapshot>) -> Self {
        let sources = snapshots.iter().flat_map(|snapshot| &snapshot.sources);
        let files: BTreeMap<String, &[Column]> = sources
            .map(|(source, columns)| (source.to_string(), &columns[..]))
            .collect();
        let models = snapshots
            .iter()
            .map(|snapshot| (snapshot.name().as_str(), &snapshot.columns[..]));
        let all = models.chain(
            files
                .iter()
                .map(|(name, columns)| (name.as_str(), *columns)),
        );
        let places: Places = all
            .enumerate()
            .map(|(position, (name, columns))| (name, (position, columns)))
            .collect();
        let mut nodes = Vec::new();
        for (position, snapshot) in snapshots.iter().enumerate() {
            nodes.push(GraphNode::model(snapshot, position, &places));
        }
        for (name, columns) in &files {
            nodes.push(GraphNode::file(name, columns));
        }
        lay_out(&mut nodes);
        Self {
            project: project.to_owned(),
            nodes,
        }
    }
}

impl GraphNode {
    /// `position` is the node's own. What it reads of itself is left out.
    fn model(snapshot: &Snapshot, position: usize, places: &Places) -> Self {
        let place = |InputColumn(table, column): &InputColumn| {
            let (node, columns) = places.get(table.as_str())?;
            Some((*node, columns.iter().position(|own| own.name == *column)?))
        };
        let inputs = |trace: &Trace| -> Vec<(usize, usize)> {
            let all = trace.inputs.iter().filter_map(place);
            all.filter(|(node, _)| *node != position).collect()
        };
        let column = |(at, column): (usize, &Column)| {
            let trace = snapshot.lineage.columns.get(at);
            NodeColumn::new(column, trace.map(inputs).unwrap_or_default())
        };
        let sources = snapshot.sources.iter();
        let parents = sources
            .map(|(source, _)| source.to_string())
            .chain(snapshot.parents.iter().map(ToString::to_string))
            .filter_map(|name| Some(places.get(name.as_str())?.0))
            .filter(|node| *node != position);
        let model = &snapshot.model;
        let kind = model.kind.to_string();
        let description = model.labels.get("description");
        Self {
            name: snapshot.name().to_string(),
            kind: kind.split([' ', '(']).next().unwrap_or_default().to_owned(),
            description: description.map(|text| crate::secrets::hide(text)),
            tags: model.tags.clone(),
            parents: parents.collect(),
            columns: snapshot.columns.iter().enumerate().map(column).collect(),
            row_inputs: inputs(&snapshot.lineage.rows),
            ..Self::default()
        }
    }

    fn file(name: &str, columns: &[Column]) -> Self {
        let column = |column: &Column| NodeColumn::new(column, Vec::new());
        Self {
            name: crate::secrets::hide_all(name),
            kind: "FILE".to_owned(),
            columns: columns.iter().map(column).collect(),
            ..Self::default()
        }
    }
}

impl NodeColumn {
    fn new(column: &Column, inputs: Vec<(usize, usize)>) -> Self {
        Self {
            name: column.name.clone(),
            of: column.of.to_string(),
            inputs,
        }
    }
}

fn lay_out(nodes: &mut [GraphNode]) {
    let edges = nodes
        .iter()
        .enumerate()
        .flat_map(|(child, node)| node.parents.iter().map(move |parent| (*parent, child)));
    let edges: Vec<(usize, usize)> = edges.collect();
    for node in
        petgraph::algo::toposort(&DiGraphMap::<_, ()>::from_edges(&edges), None).unwrap_or_default()
    {
        nodes[node].rank = nodes[node]
            .parents
            .iter()
            .map(|parent| nodes[*parent].rank + 1)
            .max()
            .unwrap_or(0);
    }
    let short = edges.iter().filter(|(parent, child)| {
        nodes[*child].rank <= nodes[*parent].rank + LONGEST_EDGE_LAID_OUT
    });
    let short: Vec<(u32, u32)> = short
        .map(|(parent, child)| (*parent as u32, *child as u32))
        .collect();
    let vertices: Vec<_> = (0..nodes.len() as u32)
        .map(|node| (node, (1.0, 1.0)))
        .collect();
    let config = Config {
        ranking_type: RankingType::Up,
        dummy_vertices: false,
        transpose: false,
        ..Config::default()
    };
    let mut start = 0.0;
    for (component, ..) in rust_sugiyama::from_vertices_and_edges(&vertices, &short, &config) {
        for (node, (across, _)) in component.iter() {
            nodes[*node].order = start + across;
        }
        start = component
            .iter()
            .map(|(node, _)| nodes[*node].order)
            .fold(start, f64::max)
            + 1.0;
    }
}
