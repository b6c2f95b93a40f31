//! Resolves the table names in a query to the staged tables, or to others that the caller puts in
//! their place.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;

use super::Staging;
use crate::engine::{Catalog, EarlierFiles, ResolvedTable};
use crate::error::Result;
use crate::hash::Digest;
use crate::model::{BATCH_SCHEMA, Kind, Model, Window};
use crate::name::{EnvName, ModelName};
use crate::snapshot::{EnvironmentEntry, Manifest};

/// The tables that one query sees.
pub struct StagedCatalog<'b, 'a> {
    staging: &'b Staging<'a>,
    /// The model that `@this_model` means.
    subject: Option<&'b ModelName>,
    /// Read in the place of the subject's table.
    pub candidate: Option<Candidate>,
    pub read_from: ReadFrom,
    /// Runs the queries of some tables that are built whole, in place of reading them, so as to see
    /// today's input.
    pub refresh: Option<RefreshScope>,
    /// Read in the place of their models' tables.
    pub earlier: Vec<Arc<Manifest>>,
    /// Read in the place of the sources with these paths.
    pub earlier_files: HashMap<Vec<String>, EarlierFiles>,
}

/// A model's rows as they would be after a commit.
#[derive(Clone)]
pub struct Candidate {
    pub table: Arc<Manifest>,
    /// The part of the table that audits check.
    pub batch: Arc<Manifest>,
}

/// Which version of each model a query reads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ReadFrom {
    /// The one that the environment will have after this operation.
    Staged,
    /// The one that the environment serves now, if it has the model.
    Served,
}

/// Which of the tables that are built whole are computed again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RefreshScope {
    ReplacedByPlan,
    /// The FULL models that are written in SQL.
    FullQueries,
    All,
}

impl Candidate {
    /// With all of the table as the batch.
    pub fn whole(table: Arc<Manifest>) -> Self {
        Self {
            batch: table.clone(),
            table,
        }
    }
}

impl<'a> Staging<'a> {
    /// `subject` is the model that the query belongs to.
    pub fn catalog<'b>(&'b self, subject: Option<&'b ModelName>) -> StagedCatalog<'b, 'a> {
        StagedCatalog {
            staging: self,
            subject,
            candidate: None,
            read_from: ReadFrom::Staged,
            refresh: None,
            earlier: Vec::new(),
            earlier_files: HashMap::new(),
        }
    }
}

impl StagedCatalog<'_, '_> {
    /// The model's entry in the environment as the operation found it.
    fn served_entry(&self, name: &ModelName) -> Option<&EnvironmentEntry> {
        let Staging {
            context,
            environment,
            ..
        } = self.staging;
        context
            .state
            .environments
            .get(&environment.name)?
            .entries
            .get(name)
    }

    fn resolve_model(&self, name: &ModelName) -> Result<ResolvedTable> {
        let Staging {
            context,
            environment,
            tasks,
            ..
        } = self.staging;
        let (snapshot, entry) = match self.served_entry(name) {
            Some(entry) if self.read_from == ReadFrom::Served => {
                (context.state.snapshot(entry)?, entry)
            }
            _ => (&tasks[name].snapshot, &environment.entries[name]),
        };
        let is_replaced = environment
            .entries
            .get(name)
            .is_none_or(|new| new.version != entry.version);
        if !snapshot.model.kind.is_stored() || self.refreshes(&snapshot.model, is_replaced) {
            let window = Window::since(entry.start, context.engine.now);
            return Ok(ResolvedTable::Computed {
                snapshot: snapshot.clone(),
                window,
                scope: None,
            });
        }
        // Before its task has begun, a new version is not in the ledger.
        let table = self
            .staging
            .manifest(&entry.version)
            .or_else(|error| tasks[name].create.clone().ok_or(error))?;
        Ok(ResolvedTable::Stored(table))
    }

    fn refreshes(&self, model: &Model, is_replaced: bool) -> bool {
        match self.refresh {
            None => false,
            Some(RefreshScope::FullQueries) => {
                model.kind == Kind::Full && model.routine().is_none()
            }
            Some(RefreshScope::ReplacedByPlan) => !model.kind.is_incremental() && is_replaced,
            Some(RefreshScope::All) => !model.kind.is_incremental(),
        }
    }
}

impl Catalog for StagedCatalog<'_, '_> {
    fn resolve(&self, reference: &ModelName, _: Option<&EnvName>) -> Result<ResolvedTable> {
        let is_batch = reference.schema() == Some(BATCH_SCHEMA);
        let wanted = if is_batch {
            self.subject.unwrap_or(reference)
        } else {
            reference
        };
        let name = if self.refresh.is_some() && self.served_entry(reference).is_some() {
            // The applied code may read a model that the plan removes.
            reference
        } else {
            match self.staging.names.require(wanted) {
                Ok(name) => name,
                Err(unknown) => {
                    return self
                        .staging
                        .plain_table(reference)?
                        .map(ResolvedTable::Stored)
                        .ok_or(unknown);
                }
            }
        };
        if let Some(candidate) = &self.candidate
            && self.subject == Some(name)
        {
            let table = if is_batch {
                &candidate.batch
            } else {
                &candidate.table
            };
            return Ok(ResolvedTable::Stored(table.clone()));
        }
        if let Some(table) = self.earlier.iter().find(|table| table.model == *name) {
            return Ok(ResolvedTable::Stored(table.clone()));
        }
        self.resolve_model(name)
    }

    fn earlier_files(&self, paths: &[String]) -> Option<&EarlierFiles> {
        self.earlier_files.get(paths)
    }

    fn seed(&self, content: Digest) -> Result<Bytes> {
        match self.staging.seeds.get(&content) {
            Some(bytes) => Ok(bytes.clone()),
            None => self.staging.context.writer.read()?.seed(content),
        }
    }
}
