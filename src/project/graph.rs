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
use crate::sql::{file_path, name_parts, visit_tables};

pub struct Graph {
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
    pub prerequisites: BTreeSet<ModelName>,
    /// A table may read its own earlier rows. That makes it no parent of itself.
    pub reads_itself: bool,
    pub late_audits: BTreeSet<usize>,
}

impl Graph {
    pub fn of(definitions: &Definitions) -> Self {
        Self::knowing(definitions, &Untouched::default())
    }

    pub(super) fn knowing(definitions: &Definitions, untouched: &Untouched) -> Self {
        let names = NameIndex::new(definitions.models.keys().chain(&definitions.unreadable));
        let edges =
            |model: &Model| untouched.with_edges(&model.name).map_or_else(|| Edges::of(model, &names), Edges::applied);
        let edges = definitions.models.par_iter().map(|(name, model)| (name.clone(), edges(model))).collect();
        Self { names, edges }
    }

    pub fn waits_for(&self, name: &ModelName) -> impl Iterator<Item = &ModelName> + use<'_> {
        self.edges.get(name).into_iter().flat_map(|edges| edges.parents.keys().chain(&edges.prerequisites))
    }

    /// The models in layers, each of which needs only the layers before it, and an error for each cycle.
    pub fn layers<'a>(&'a self, models: &BTreeMap<ModelName, Model>) -> (Vec<Vec<&'a ModelName>>, Vec<Error>) {
        let graph = graph_of(self.edges.keys().map(|name| (name, self.waits_for(name))));
        let mut layers: Vec<Vec<_>> = Vec::new();
        let mut errors = Vec::new();
        let mut depths: HashMap<&ModelName, usize> = HashMap::new();
        for group in kosaraju_scc(&graph) {
            let Some(first) = group.iter().min().copied() else { continue };
            if group.len() > 1 || graph.contains_edge(first, first) {
                errors.extend(models.get(first).map(|model| self.cycle_error(&graph, model, first)));
                continue;
            }
            let depth =
                self.waits_for(first).filter_map(|parent| depths.get(parent)).max().map_or(0, |depth| depth + 1);
            depths.insert(first, depth);
            layers.resize_with(layers.len().max(depth + 1), Vec::new);
            layers[depth].push(first);
        }
        for layer in layers.iter_mut() {
            layer.sort();
        }
        (layers, errors)
    }

    fn cycle_error(&self, graph: &DiGraphMap<&ModelName, ()>, model: &Model, first: &ModelName) -> Error {
        let ways_back = self.waits_for(first).filter_map(|next| astar(graph, next, |name| name == first, |_| 1, |_| 0));
        let path = ways_back.min().map(|(_, path)| path).unwrap_or_default();
        let places = Edges::of(model, &self.names).parents;
        if path.len() == 1 {
            let span = places.get(first).copied().unwrap_or(Span::empty());
            return model.locate(
                Error::invalid(format!("{first} reads itself, which is a cycle"))
                    .at(span)
                    .hint("only a model that stores its rows can read them"),
            );
        }
        let names: Vec<&str> = [first].iter().chain(&path).map(|name| name.as_str()).collect();
        let steps = || [first].into_iter().chain(path.iter().copied()).zip(&path);
        let by_audit = steps()
            .any(|(reader, read)| self.edges.get(reader).is_some_and(|edges| edges.prerequisites.contains(*read)));
        let hint = if by_audit {
            "a blocking audit or a statement cannot read a model that is built from its own; one that does not block can"
        } else {
            "each reads the next; remove one of those references"
        };
        let span = path.first().and_then(|next| places.get(*next)).copied().unwrap_or(Span::empty());
        model.locate(Error::invalid(format!("these models form a cycle: {}", names.join(" -> "))).at(span).hint(hint))
    }
}

impl Edges {
    /// They have no places.
    fn applied(snapshot: &Snapshot) -> Self {
        Self {
            parents: snapshot.parents.iter().map(|parent| (parent.clone(), Span::empty())).collect(),
            prerequisites: snapshot.prerequisites.clone(),
            reads_itself: snapshot.model.reads_itself,
            late_audits: snapshot.late_audits.clone(),
            ..Self::default()
        }
    }

    fn of(model: &Model, names: &NameIndex) -> Self {
        let window = Window::made_up(0);
        let known = |query: Query, dialect| {
            tables_of(query, dialect).into_iter().filter_map(|(name, span)| Some((names.find(&name)?.clone(), span)))
        };
        let mut edges = Self::default();
        let is_branching = model.branches_on_time();
        let windows = if is_branching { model.branch_windows() } else { vec![window] };
        let branches = windows.into_iter().filter_map(|window| model.render(window).ok());
        for (name, span) in branches.flat_map(|query| known(query, model.dialect)) {
            edges.parents.entry(name).or_insert(span);
        }
        edges.declared = model.depends_on.iter().filter_map(|name| names.find(name)).cloned().collect();
        let declares_itself = model.routine().is_some() && edges.declared.contains(&model.name);
        if is_branching {
            // A branch that none of those times took may read them.
            edges.declared.extend(model.names_written().iter().filter_map(|name| names.find(name)).cloned());
        }
        edges.declared.retain(|name| !edges.parents.contains_key(name) && *name != model.name);
        edges.reads_itself = declares_itself || (model.kind.is_stored() && edges.parents.remove(&model.name).is_some());

        let statements = model_statements(model, &model.pre_statements, window, Stage::Creating, &EnvName::prod());
        let read_before = statements.into_iter().flatten().filter_map(|(statement, _)| statement.query().cloned());
        // What a pre-statement reads may reach the rows by way of a plain table.
        let read_before = read_before.flat_map(|query| known(query, model.dialect)).map(|(name, _)| name);
        edges.declared.extend(read_before.filter(|name| *name != model.name));
        for name in &edges.declared {
            edges.parents.entry(name.clone()).or_insert(Span::empty());
        }

        let statements = model_statements(model, &model.post_statements, window, Stage::Creating, &EnvName::prod());
        let read_after = statements
            .into_iter()
            .flatten()
            .filter_map(|(statement, _)| Some((statement.query()?.clone(), model.dialect)));
        let others = |query, dialect| {
            known(query, dialect)
                .map(|(name, _)| name)
                .filter(|name| *name != model.name && !edges.parents.contains_key(name))
        };
        edges.prerequisites = read_after.flat_map(|(query, dialect)| others(query, dialect)).collect();
        for (position, audit) in model.audits.iter().enumerate().filter(|(_, audit)| audit.may_read_others()) {
            let mut read = audit.render(model, window).into_iter().flat_map(|query| others(query, audit.dialect));
            if audit.blocking {
                edges.prerequisites.extend(read);
            } else if read.next().is_some() {
                edges.late_audits.insert(position);
            }
        }
        edges
    }
}

/// Every table that the query names, with its place.
pub fn tables_of(mut query: Query, dialect: Dialect) -> Vec<(ModelName, Span)> {
    let mut found = Vec::new();
    visit_tables(&mut query, dialect.syntax(), &mut |table| {
        if let TableFactor::Table { name, args: None, .. } = table
            && file_path(name).is_none()
        {
            found.extend(
                ModelName::from_parts(&name_parts(name, dialect.syntax())).ok().map(|parsed| (parsed, name.span())),
            );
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
pub fn in_order(snapshots: &BTreeMap<ModelName, Arc<Snapshot>>) -> Result<IndexMap<ModelName, Arc<Snapshot>>> {
    let graph = graph_of(snapshots.iter().rev().map(|(name, snapshot)| (name, snapshot.waits_for())));
    let find = |name: &ModelName| {
        snapshots.get(name).cloned().ok_or_else(|| Error::corrupt(format!("the environment lacks {name}")))
    };
    kosaraju_scc(&graph).into_iter().flatten().map(|name| Ok((name.clone(), find(name)?))).collect()
}
