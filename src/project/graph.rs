//! Which model reads which, found from their SQL, and the order that follows from it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use indexmap::IndexMap;
use petgraph::algo::{astar, kosaraju_scc};
use petgraph::graphmap::DiGraphMap;
use rayon::prelude::*;
use sqlparser::ast::{Query, Spanned, TableFactor};
use sqlparser::tokenizer::Span;

use super::load::untouched::Untouched;
use super::{Definitions, Stage, model_statements};
use crate::dialect::Dialect;
use crate::error::{Error, Result};
use crate::model::{Model, Window};
use crate::name::{EnvName, ModelName, NameIndex};
use crate::snapshot::Snapshot;
use crate::sql::{Fragment, file_path, name_parts, visit_tables};

pub struct ModelGraph {
    pub names: NameIndex,
    pub edges: BTreeMap<ModelName, Edges>,
}

/// SQL that does not parse, and names that are no models, add nothing here: typing reports them.
#[derive(Default)]
pub struct Edges {
    /// With the place in the query that names each.
    pub parents: BTreeMap<ModelName, Span>,
    /// The parents that no known rendering of the query reads, such as those of `depends_on`.
    pub declared: BTreeSet<ModelName>,
    /// Other models that blocking audits or post-statements read, and that must be built first.
    pub prerequisites: BTreeSet<ModelName>,
    /// A table may read its own earlier rows. That makes it no parent of itself.
    pub reads_itself: bool,
    /// The positions of the non-blocking audits that read other models, and so run after all
    /// builds.
    pub late_audits: BTreeSet<usize>,
}

impl ModelGraph {
    pub fn new(definitions: &Definitions) -> Self {
        Self::reusing_edges(definitions, &Untouched::default())
    }

    /// Takes the edges of untouched models from their snapshots, without parsing their SQL.
    pub(super) fn reusing_edges(definitions: &Definitions, untouched: &Untouched) -> Self {
        let names = NameIndex::new(definitions.models.keys().chain(&definitions.unreadable));
        let edges = |model: &Model| {
            untouched
                .with_edges(&model.name)
                .map_or_else(|| Edges::from_sql(model, &names), Edges::from_snapshot)
        };
        let edges = definitions
            .models
            .par_iter()
            .map(|(name, model)| (name.clone(), edges(model)))
            .collect();
        Self { names, edges }
    }

    pub fn waits_for(&self, name: &ModelName) -> impl Iterator<Item = &ModelName> + use<'_> {
        self.edges
            .get(name)
            .into_iter()
            .flat_map(|edges| edges.parents.keys().chain(&edges.prerequisites))
    }

    /// The models in layers, each of which needs only the layers before it, and an error for each
    /// cycle.
    pub fn layers<'a>(
        &'a self,
        models: &BTreeMap<ModelName, Model>,
    ) -> (Vec<Vec<&'a ModelName>>, Vec<Error>) {
        let graph = graph_of(self.edges.keys().map(|name| (name, self.waits_for(name))));
        let mut layers: Vec<Vec<_>> = Vec::new();
        let mut errors = Vec::new();
        let mut depths: HashMap<&ModelName, usize> = HashMap::new();
        for group in kosaraju_scc(&graph) {
            let Some(first) = group.iter().min().copied() else {
                continue;
            };
            if group.len() > 1 || graph.contains_edge(first, first) {
                if let Some(model) = models.get(first) {
                    errors.push(self.cycle_error(&graph, model, first));
                }
                continue;
            }
            let depth = self
                .waits_for(first)
                .filter_map(|parent| depths.get(parent))
                .max()
                .map_or(0, |depth| depth + 1);
            depths.insert(first, depth);
            layers.resize_with(layers.len().max(depth + 1), Vec::new);
            layers[depth].push(first);
        }
        for layer in layers.iter_mut() {
            layer.sort();
        }
        (layers, errors)
    }

    fn cycle_error(
        &self,
        graph: &DiGraphMap<&ModelName, ()>,
        model: &Model,
        first: &ModelName,
    ) -> Error {
        let ways_back = self
            .waits_for(first)
            .filter_map(|next| astar(graph, next, |name| name == first, |_| 1, |_| 0));
        let path = ways_back.min().map(|(_, path)| path).unwrap_or_default();
        let places = Edges::from_sql(model, &self.names).parents;
        if path.len() == 1 {
            let span = places.get(first).copied().unwrap_or(Span::empty());
            return model.locate(
                Error::invalid(format!("{first} reads itself, which is a cycle"))
                    .at(span)
                    .hint("only a model that stores its rows can read them"),
            );
        }
        let names: Vec<&str> = [first]
            .iter()
            .chain(&path)
            .map(|name| name.as_str())
            .collect();
        let steps = || [first].into_iter().chain(path.iter().copied()).zip(&path);
        let by_audit = steps().any(|(reader, read)| {
            self.edges
                .get(reader)
                .is_some_and(|edges| edges.prerequisites.contains(*read))
        });
        let hint = if by_audit {
            "a blocking audit or a statement cannot read a model that is built from its own; one \
             that does not block can"
        } else {
            "each reads the next; remove one of those references"
        };
        let span = path
            .first()
            .and_then(|next| places.get(*next))
            .copied()
            .unwrap_or(Span::empty());
        model.locate(
            Error::invalid(format!("these models form a cycle: {}", names.join(" -> ")))
                .at(span)
                .hint(hint),
        )
    }
}

impl Edges {
    /// A snapshot keeps no places.
    fn from_snapshot(snapshot: &Snapshot) -> Self {
        Self {
            parents: snapshot
                .parents
                .iter()
                .map(|parent| (parent.clone(), Span::empty()))
                .collect(),
            prerequisites: snapshot.prerequisites.clone(),
            reads_itself: snapshot.model.reads_itself,
            late_audits: snapshot.late_audits.clone(),
            ..Self::default()
        }
    }

    fn from_sql(model: &Model, names: &NameIndex) -> Self {
        let mut edges = Self::default();
        edges.add_parents(model, names);
        edges.add_prerequisites(model, names);
        edges
    }

    fn add_parents(&mut self, model: &Model, names: &NameIndex) {
        let is_branching = model.branches_on_time();
        let windows = if is_branching {
            model.branch_windows()
        } else {
            vec![Window::made_up(0)]
        };
        for query in windows
            .into_iter()
            .filter_map(|window| model.render(window).ok())
        {
            for (name, span) in models_read(query, model.dialect, names) {
                self.parents.entry(name).or_insert(span);
            }
        }
        self.declared = model
            .depends_on
            .iter()
            .filter_map(|name| names.find(name))
            .cloned()
            .collect();
        let declares_itself = model.routine().is_some() && self.declared.contains(&model.name);
        if is_branching {
            // A branch that none of those times took may read them.
            self.declared.extend(
                model
                    .names_written()
                    .iter()
                    .filter_map(|name| names.find(name))
                    .cloned(),
            );
        }
        self.declared
            .retain(|name| !self.parents.contains_key(name) && *name != model.name);
        self.reads_itself = declares_itself
            || (model.kind.is_stored() && self.parents.remove(&model.name).is_some());
        // What a pre-statement reads may reach the rows by way of a plain table.
        let read_before = read_by_statements(model, &model.pre_statements, names);
        self.declared
            .extend(read_before.into_iter().filter(|name| *name != model.name));
        for name in &self.declared {
            self.parents.entry(name.clone()).or_insert(Span::empty());
        }
    }

    fn add_prerequisites(&mut self, model: &Model, names: &NameIndex) {
        let is_other = |name: &ModelName| *name != model.name && !self.parents.contains_key(name);
        let read_after = read_by_statements(model, &model.post_statements, names);
        self.prerequisites = read_after.into_iter().filter(is_other).collect();
        for (position, audit) in model
            .audits
            .iter()
            .enumerate()
            .filter(|(_, audit)| audit.may_read_others())
        {
            let Ok(query) = audit.render(model, Window::made_up(0)) else {
                continue;
            };
            let mut others = models_read(query, audit.dialect, names)
                .map(|(name, _)| name)
                .filter(is_other);
            if audit.blocking {
                self.prerequisites.extend(others);
            } else if others.next().is_some() {
                self.late_audits.insert(position);
            }
        }
    }
}

/// The models among the tables that the query names.
fn models_read(
    query: Query,
    dialect: Dialect,
    names: &NameIndex,
) -> impl Iterator<Item = (ModelName, Span)> {
    tables_of(query, dialect)
        .into_iter()
        .filter_map(|(name, span)| Some((names.find(&name)?.clone(), span)))
}

fn read_by_statements(model: &Model, fragments: &[Fragment], names: &NameIndex) -> Vec<ModelName> {
    let statements = model_statements(
        model,
        fragments,
        Window::made_up(0),
        Stage::Creating,
        &EnvName::prod(),
    );
    let mut read = Vec::new();
    for (statement, _) in statements.unwrap_or_default() {
        if let Some(query) = statement.query() {
            read.extend(models_read(query.clone(), model.dialect, names).map(|(name, _)| name));
        }
    }
    read
}

/// Every table that the query names, with its place.
pub fn tables_of(mut query: Query, dialect: Dialect) -> Vec<(ModelName, Span)> {
    let mut found = Vec::new();
    visit_tables(&mut query, dialect.syntax(), &mut |table| {
        if let TableFactor::Table {
            name, args: None, ..
        } = table
            && file_path(name).is_none()
            && let Ok(parsed) = ModelName::from_parts(&name_parts(name, dialect.syntax()))
        {
            found.push((parsed, name.span()));
        }
    });
    found
}

/// Edges go from a reader to what it reads, so strongly connected groups come out parents first.
fn graph_of<'a, P: Iterator<Item = &'a ModelName>>(
    nodes: impl Iterator<Item = (&'a ModelName, P)>,
) -> DiGraphMap<&'a ModelName, ()> {
    let mut graph = DiGraphMap::new();
    for (name, parents) in nodes {
        graph.add_node(name);
        for parent in parents {
            graph.add_edge(name, parent, ());
        }
    }
    graph
}

/// Applied snapshots, parents first.
pub fn in_order(
    snapshots: &BTreeMap<ModelName, Arc<Snapshot>>,
) -> Result<IndexMap<ModelName, Arc<Snapshot>>> {
    let graph = graph_of(
        snapshots
            .iter()
            .rev()
            .map(|(name, snapshot)| (name, snapshot.waits_for())),
    );
    let find = |name: &ModelName| {
        snapshots
            .get(name)
            .cloned()
            .ok_or_else(|| Error::corrupt(format!("the environment lacks {name}")))
    };
    kosaraju_scc(&graph)
        .into_iter()
        .flatten()
        .map(|name| Ok((name.clone(), find(name)?)))
        .collect()
}
