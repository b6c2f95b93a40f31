//! Definitions for work on part of a project: some models come from the files, and the others from
//! what is deployed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::Definitions;
use crate::config::Config;
use crate::model::{Kind, Model};
use crate::name::ModelName;
use crate::project::graph::ModelGraph;
use crate::semantic::Semantics;
use crate::snapshot::Snapshot;

impl Definitions {
    /// Adds the deployed models of the projects that are not being read, so that a plan of one
    /// leaves the rest alone. Returns the names of those that were there before, if it added any.
    pub fn keep_other_projects(
        &mut self,
        config: &Config,
        deployed: &BTreeMap<ModelName, Arc<Snapshot>>,
    ) -> Option<BTreeSet<ModelName>> {
        let own: BTreeSet<ModelName> = self.models.keys().cloned().collect();
        let local: Vec<&String> = config
            .projects()
            .filter_map(|project| project.defaults.project())
            .collect();
        let is_foreign = |model: &Model| {
            !local.is_empty()
                && model
                    .labels
                    .get("project")
                    .is_some_and(|project| !local.contains(&project))
        };
        for snapshot in deployed
            .values()
            .filter(|snapshot| is_foreign(&snapshot.model))
        {
            self.models
                .entry(snapshot.name().clone())
                .or_insert_with(|| snapshot.model.clone());
            if !own.contains(snapshot.name()) {
                self.held.insert(snapshot.name().clone(), snapshot.clone());
            }
        }
        if own.len() == self.models.len() {
            return None;
        }
        self.note_secrets();
        Some(own)
    }

    /// Keeps the local definitions of the selected models, and takes the others as they are
    /// deployed.
    pub fn keep_changes_of(
        &mut self,
        selected: &BTreeSet<ModelName>,
        deployed: &BTreeMap<ModelName, Arc<Snapshot>>,
    ) {
        // A rename is one change, although it has two names.
        let former = selected
            .iter()
            .filter_map(|name| self.models.get(name)?.renamed_from.clone());
        let gone: BTreeSet<ModelName> = former
            .filter(|name| !self.models.contains_key(name))
            .collect();
        self.models.retain(|name, model| {
            selected.contains(name)
                || (model.kind == Kind::External && !deployed.contains_key(name))
        });
        let others = deployed
            .iter()
            .filter(|(name, _)| !selected.contains(*name) && !gone.contains(*name));
        self.held = others
            .map(|(name, snapshot)| (name.clone(), snapshot.clone()))
            .collect();
        self.models.extend(
            self.held
                .iter()
                .map(|(name, snapshot)| (name.clone(), snapshot.model.clone())),
        );
        self.note_secrets();
    }

    /// Keeps one model and what it is built from, so that a fault elsewhere does not stand in its
    /// way.
    pub fn keep_ancestry_of(&mut self, name: &ModelName) {
        let graph = ModelGraph::new(self);
        let mut kept = BTreeSet::new();
        let mut pending = vec![name];
        while let Some(name) = pending.pop() {
            if kept.insert(name.clone()) {
                pending.extend(graph.waits_for(name));
            }
        }
        self.models.retain(|name, _| kept.contains(name));
        self.semantics = Semantics::default();
        for model in self.models.values_mut() {
            model.audits.retain(|audit| audit.blocking);
            model.checks.clear();
            model.signals.clear();
        }
        if kept.is_disjoint(&self.unreadable) {
            self.errors.clear();
        }
    }
}
