//! What is applied and built: snapshots, versions, environments and operations. Plain data, and
//! what the state stores.
//!
//! An `Environment` maps each model's name to a `Snapshot`, its definition, and to a version, its
//! rows. A version is described by a `Manifest`, and the `Ledger` holds all manifests. `StateView`
//! is all of this as of one commit.
//!
//! The serde names here are the stored format, and the hashed strings decide what is rebuilt.
//! Neither may change.

mod activity;
mod cadence;
mod data_file;
mod environment;
mod file_keys;
mod fingerprint;
mod inputs;
mod ledger;
mod lineage;
mod manifest;
mod operation;
mod plain_tables;
mod renaming;
mod row_counts;
pub mod serving;
mod source_files;
mod staleness;
mod unread_rows;
mod version_keys;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::{Arc, OnceLock};

pub use activity::{
    Activity, AuditResult, CheckOutcome, CheckResult, Inspection, ModelOutcome, ModelRun,
    OperationCounters, Statistic, Totals, Trend, Trends,
};
pub use cadence::Cadence;
pub use data_file::{ColumnStats, DataFile, FooterChecksum};
pub use environment::{AppliedSettings, Environment, EnvironmentEntry};
pub use file_keys::{FileSuccession, IdSample, KeySet};
pub use fingerprint::Fingerprint;
pub use inputs::{Inputs, Losses, Reverted};
pub use ledger::{BatchRecord, Ledger, Reads};
pub use lineage::{InputColumn, Lineage, Trace};
pub use manifest::{Manifest, ParentRead, Preview, Revision, VersionId};
pub use operation::{OpId, Operation, OperationKind, Outcome};
pub use plain_tables::{is_plain_table_of, plain_table_key, plain_tables_in};
pub use renaming::Rename;
pub use row_counts::RowCounts;
use serde::{Deserialize, Serialize};
pub use source_files::{FileStamp, SourceRead};
pub use staleness::{InputChange, RESTATED, Reason, WITHHELD};
pub use unread_rows::UnreadRows;
pub use version_keys::{Arrival, Tombstones, VersionKeys};

use crate::error::{Error, Result};
use crate::hash::{Digest, Hasher};
use crate::model::{Column, Model, Source};
use crate::name::{EnvName, ModelName};
use crate::semantic::Semantics;

/// A model's definition, typed against its parents.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    pub model: Model,
    pub fingerprint: Fingerprint,
    /// The parents' part of the fingerprint before the sources were looked at. It finds a snapshot
    /// without typing it.
    pub parents_without_files: Digest,
    /// The models that the rows are made from.
    pub parents: BTreeSet<ModelName>,
    /// Further models that must be built first, because an audit or a statement reads them.
    pub prerequisites: BTreeSet<ModelName>,
    /// The positions of the audits that read other models and do not block. They run once
    /// everything is built, so they may read any model, even one that is built from this.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub late_audits: BTreeSet<usize>,
    pub columns: Vec<Column>,
    pub lineage: Lineage,
    /// The files that the query reads, in any of its branches, with the columns that the plan
    /// fixed. A path that holds the time is here once, at one time.
    pub sources: Vec<(Source, Vec<Column>)>,
    #[serde(skip)]
    pub ids: Ids,
}

/// A snapshot's ids, each worked out on first use.
#[derive(Clone, Debug, Default)]
pub struct Ids {
    snapshot: OnceLock<Digest>,
    data: OnceLock<Digest>,
    content: OnceLock<Digest>,
}

impl PartialEq for Ids {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Snapshot {
    pub fn name(&self) -> &ModelName {
        &self.model.name
    }

    pub fn id(&self) -> Digest {
        *self.ids.snapshot.get_or_init(|| {
            Hasher::new("snapshot")
                .digest(self.code_id())
                .digest(self.fingerprint.metadata)
                .finish()
        })
    }

    /// Equal for snapshots that have the same code all the way up.
    pub fn code_id(&self) -> Digest {
        let Fingerprint { data, parents, .. } = self.fingerprint;
        *self.ids.data.get_or_init(|| {
            Hasher::new("data")
                .text(self.name())
                .digest(data)
                .digest(parents)
                .finish()
        })
    }

    /// Equal for snapshots that have the same code and read the same values, whatever else changed
    /// above them.
    pub fn content_id(&self) -> Digest {
        *self.ids.content.get_or_init(|| {
            let mut hasher = Hasher::new("content");
            hasher
                .text(self.name())
                .digest(self.fingerprint.data)
                .digest(self.lineage.rows.digest);
            for (column, trace) in self.columns.iter().zip(&self.lineage.columns) {
                hasher
                    .text(&column.name)
                    .text(column.of.to_string())
                    .digest(trace.digest);
            }
            hasher.finish()
        })
    }

    /// The columns without those that the kind adds.
    pub fn query_columns(&self) -> &[Column] {
        &self.columns[..self
            .columns
            .len()
            .saturating_sub(self.model.kind.added_columns().len())]
    }

    /// The columns with which `source` is read, at whatever time the query was rendered.
    pub fn planned_columns(&self, source: &Source) -> Option<&[Column]> {
        source
            .among(&self.sources, || !self.model.branches_on_time())
            .map(|(_, columns)| columns.as_slice())
    }

    /// The first release typed a query that varies with the time from one day's files, and let the
    /// others differ.
    pub fn has_fixed_sources(&self) -> bool {
        self.lineage.is_current || !self.model.varies_with_time()
    }

    pub fn waits_for(&self) -> impl Iterator<Item = &ModelName> {
        self.parents.iter().chain(&self.prerequisites)
    }
}

/// The state as a plan or a run sees it, read in one transaction.
#[derive(Clone, Default)]
pub struct StateView {
    pub environments: BTreeMap<EnvName, Arc<Environment>>,
    /// For each environment that is not finalized, the last state of it that was.
    pub last_finalized: BTreeMap<EnvName, Arc<Environment>>,
    /// Every snapshot of those environments.
    pub snapshots: HashMap<Digest, Arc<Snapshot>>,
    /// The semantic models and metrics of those environments.
    pub semantics: HashMap<Digest, Arc<Semantics>>,
    pub ledger: Ledger,
    /// The tables that hooks and statements made.
    pub plain_tables: BTreeMap<ModelName, VersionId>,
    pub next_op: OpId,
}

impl StateView {
    pub fn environment(&self, name: &EnvName) -> Result<&Arc<Environment>> {
        self.environments
            .get(name)
            .ok_or_else(|| no_environment(name, self.environments.keys()))
    }

    /// The versions that prod uses, which only prod may change.
    pub fn prod_versions(&self) -> HashSet<&VersionId> {
        self.environments
            .get(&EnvName::prod())
            .into_iter()
            .flat_map(|prod| prod.versions())
            .collect()
    }

    pub fn snapshot(&self, entry: &EnvironmentEntry) -> Result<&Arc<Snapshot>> {
        self.snapshots
            .get(&entry.snapshot)
            .ok_or_else(|| Error::corrupt(format!("the state lacks snapshot {}", entry.snapshot)))
    }

    pub fn semantics_of(&self, environment: Option<&Environment>) -> Arc<Semantics> {
        environment
            .and_then(|environment| self.semantics.get(&environment.semantics?))
            .cloned()
            .unwrap_or_default()
    }

    pub fn snapshots_of(
        &self,
        environment: &Environment,
    ) -> Result<BTreeMap<ModelName, Arc<Snapshot>>> {
        environment
            .entries
            .iter()
            .map(|(name, entry)| Ok((name.clone(), self.snapshot(entry)?.clone())))
            .collect()
    }
}

pub fn no_environment<'a>(name: &EnvName, known: impl Iterator<Item = &'a EnvName>) -> Error {
    let command = if name.is_prod() {
        "vulcan plan".to_owned()
    } else {
        format!("vulcan plan {name}")
    };
    Error::not_found(format!("there is no environment `{name}`"))
        .suggest(name.as_str(), known.map(EnvName::as_str))
        .hint(format!(
            "`vulcan environments` lists those that exist, and `{command}` creates this one"
        ))
}
