//! Reading the state as of one commit.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use rayon::prelude::*;
use redb::{ReadOnlyTable, ReadTransaction, ReadableDatabase, ReadableTable};
use serde::de::DeserializeOwned;

use super::lease::{Lease, Leased};
use super::records::{Past, RecordTable, check_format, decode, past_key};
use super::{builder, catch_damaged_page, damaged, in_state, records, redb_error};
use crate::error::Result;
use crate::hash::Digest;
use crate::model::Model;
use crate::name::{EnvName, ModelName};
use crate::semantic::Semantics;
use crate::snapshot::{Environment, Manifest, OpId, Operation, Snapshot, StateView, VersionId};
use crate::sql::macros::RunnerHandle;

/// Sees one commit for as long as it lives, and keeps the janitor from that commit's files
/// meanwhile.
///
/// Before the first plan it sees an empty state.
#[derive(Default)]
pub struct StateReader {
    transaction: Option<ReadTransaction>,
    /// For the Python routines in the snapshots and environments that it decodes.
    runner: RunnerHandle,
    lease: Option<Arc<Lease>>,
    // Declared last, so that it is closed after the transaction.
    _database: Option<Box<dyn Send + Sync>>,
}

impl StateReader {
    /// Creates nothing where there is no state.
    pub fn open(path: &Path, runner: RunnerHandle) -> Result<Self> {
        if !path.exists() {
            return Ok(Self::default());
        }
        let lease = Arc::new(Lease::take(path));
        Ok(Self::open_records(path)?.for_queries(runner, lease))
    }

    /// For records that lead to no data file and hold no Python, and so need neither a lease nor a
    /// runner.
    pub(super) fn open_records(path: &Path) -> Result<Self> {
        if !path.exists() {
            return Ok(Self::default());
        }
        let opened = catch_damaged_page(|| match builder().open_read_only(path) {
            // A writer was killed, and only a writable handle can tidy up after it.
            Err(redb::DatabaseError::RepairAborted) => builder()
                .open(path)
                .map_err(redb_error)
                .and_then(Self::owning),
            other => other.map_err(redb_error).and_then(Self::owning),
        });
        opened.map_err(in_state(path))
    }

    /// `lease` must have been taken before the transaction began.
    pub(super) fn for_queries(self, runner: RunnerHandle, lease: Arc<Lease>) -> Self {
        Self {
            runner,
            lease: Some(lease),
            ..self
        }
    }

    fn owning(database: impl ReadableDatabase + Send + Sync + 'static) -> Result<Self> {
        Self::sharing(Arc::new(database))
    }

    pub(super) fn sharing(
        database: Arc<impl ReadableDatabase + Send + Sync + 'static>,
    ) -> Result<Self> {
        let reader = Self::begin(database.as_ref(), RunnerHandle::default())?;
        Ok(Self {
            _database: Some(Box::new(database)),
            ..reader
        })
    }

    /// Holds no lease, which is right for the writer: its janitor would wait for it.
    pub(super) fn begin(database: &impl ReadableDatabase, runner: RunnerHandle) -> Result<Self> {
        let transaction = Some(database.begin_read().map_err(redb_error)?);
        let reader = Self {
            transaction,
            runner,
            ..Self::default()
        };
        let format = reader.get(records::META, "format")?;
        check_format(format.ok_or_else(|| damaged("it has no format number"))?)?;
        Ok(reader)
    }

    /// For a value that names data files and may outlive the reader.
    pub fn leased<T>(&self, value: T) -> Leased<T> {
        Leased::new(value, self.lease.clone())
    }

    pub fn exists(&self) -> bool {
        self.transaction.is_some()
    }

    pub fn id(&self) -> Result<Option<String>> {
        self.get(records::META, "id")
    }

    /// The gateway that last wrote to it, if that had a name.
    pub fn gateway(&self) -> Result<Option<String>> {
        self.get(records::META, "gateway")
    }

    /// Everything that a plan or a run works from.
    pub fn view(&self) -> Result<Leased<StateView>> {
        let environments = self.environments()?;
        let mut last_finalized = BTreeMap::new();
        for unfinalized in environments.iter().filter(|env| !env.finalized) {
            let found = self
                .past_environments(&unfinalized.name)?
                .into_iter()
                .rfind(|past| past.finalized);
            if let Some(past) = found {
                last_finalized.insert(past.name.clone(), Arc::new(past));
            }
        }
        let all = environments
            .iter()
            .chain(last_finalized.values().map(Arc::as_ref));
        let semantics: HashSet<Digest> = all.clone().filter_map(|env| env.semantics).collect();
        let ids: HashSet<Digest> = all
            .flat_map(|env| env.entries.values())
            .map(|entry| entry.snapshot)
            .collect();
        // A snapshot caches its ids. They are hashed here in parallel, since the planner has one
        // thread.
        let with_ids = |id| -> Result<Arc<Snapshot>> {
            let snapshot = self.snapshot(id)?;
            snapshot.id();
            snapshot.content_id();
            Ok(snapshot)
        };
        Ok(self.leased(StateView {
            snapshots: ids
                .into_par_iter()
                .map(|id| Ok((id, with_ids(id)?)))
                .collect::<Result<_>>()?,
            semantics: semantics
                .into_iter()
                .map(|id| Ok((id, self.semantics(id)?)))
                .collect::<Result<_>>()?,
            environments: environments
                .into_iter()
                .map(|env| (env.name.clone(), Arc::new(env)))
                .collect(),
            last_finalized,
            ledger: self
                .all::<Arc<Manifest>>(records::MANIFESTS)?
                .into_iter()
                .collect(),
            plain_tables: self.plain_tables()?,
            next_op: OpId(self.last_operation()?.map_or(0, |operation| operation.id.0) + 1),
        }))
    }

    pub fn environments(&self) -> Result<Vec<Environment>> {
        self.entries(records::ENVIRONMENTS, .., |_, bytes| {
            Ok(self.with_runner(decode(bytes)?))
        })
    }

    pub fn environment_names(&self) -> Result<Vec<EnvName>> {
        self.entries(records::ENVIRONMENTS, .., |key, _| key.parse())
    }

    pub fn environment(&self, name: &EnvName) -> Result<Option<Environment>> {
        self.read_record(records::ENVIRONMENTS, name.as_str(), |bytes| {
            Ok(self.with_runner(decode(bytes)?))
        })
    }

    /// The earlier states of an environment that are still retained, oldest first.
    pub fn past_environments(&self, name: &EnvName) -> Result<Vec<Environment>> {
        let past = self.past(records::PAST_ENVIRONMENTS, name.as_str())?;
        Ok(past
            .into_iter()
            .map(|environment| self.with_runner(environment))
            .collect())
    }

    /// Lets the environment's hooks call their Python macros.
    fn with_runner(&self, mut environment: Environment) -> Environment {
        let settings = &mut environment.settings;
        self.runner.attach_to_variables(&mut settings.variables);
        for variables in settings.further_variables.values_mut() {
            self.runner.attach_to_variables(variables);
        }
        environment
    }

    fn attach_runner(&self, model: &mut Model) {
        self.runner.attach_to_variables(&mut model.variables);
        for parent in &mut model.embedded {
            self.attach_runner(parent);
        }
    }

    pub(super) fn past<T: DeserializeOwned>(
        &self,
        table: RecordTable,
        key: &str,
    ) -> Result<Vec<T>> {
        let first = past_key(key, OpId(0));
        let last = past_key(key, OpId(u64::MAX));
        self.entries(table, first.as_str()..=last.as_str(), |_, bytes| {
            decode(bytes).map(|past: Past<T>| past.record)
        })
    }

    pub fn snapshot(&self, id: Digest) -> Result<Arc<Snapshot>> {
        let stored = self.get(records::SNAPSHOTS, &id.to_string())?;
        let mut snapshot: Snapshot =
            stored.ok_or_else(|| damaged(format_args!("it lacks snapshot {id}")))?;
        self.attach_runner(&mut snapshot.model);
        Ok(Arc::new(snapshot))
    }

    pub fn manifest(&self, version: &VersionId) -> Result<Arc<Manifest>> {
        self.get(records::MANIFESTS, &version.to_string())?
            .ok_or_else(|| damaged(format_args!("it lacks version {version}")))
    }

    pub fn plain_tables(&self) -> Result<BTreeMap<ModelName, VersionId>> {
        Ok(self
            .entries(records::PLAIN_TABLES, .., |key, bytes| {
                Ok((key.parse()?, decode(bytes)?))
            })?
            .into_iter()
            .collect())
    }

    pub fn seed(&self, content: Digest) -> Result<Bytes> {
        self.blob(content)?
            .ok_or_else(|| damaged(format_args!("it lacks seed {content}")))
    }

    pub fn blob(&self, content: Digest) -> Result<Option<Bytes>> {
        self.read_record(records::BLOBS, &content.to_string(), |bytes| {
            records::check(records::BLOBS, &content.to_string(), bytes)?;
            Ok(Bytes::copy_from_slice(bytes))
        })
    }

    pub fn semantics(&self, fingerprint: Digest) -> Result<Arc<Semantics>> {
        self.get(records::BLOBS, &fingerprint.to_string())?
            .ok_or_else(|| damaged(format_args!("it lacks semantics {fingerprint}")))
    }

    pub fn commits(&self) -> Result<u64> {
        Ok(self.get(records::META, "commits")?.unwrap_or(0))
    }

    /// Differs from that of every other commit.
    pub fn commit_id(&self) -> Result<Option<String>> {
        self.get(records::META, "commit")
    }

    pub fn last_operation(&self) -> Result<Option<Operation>> {
        let Some(table) = self.table(records::OPERATIONS)? else {
            return Ok(None);
        };
        catch_damaged_page(|| {
            table
                .last()
                .map_err(redb_error)?
                .map(|(_, bytes)| decode(bytes.value()))
                .transpose()
        })
    }

    /// The oldest operations, for as long as they meet `test`.
    pub(super) fn first_operations(
        &self,
        test: impl Fn(&Operation) -> bool,
    ) -> Result<Vec<Operation>> {
        let Some(table) = self.table(records::OPERATIONS)? else {
            return Ok(Vec::new());
        };
        catch_damaged_page(|| {
            let mut operations = Vec::new();
            for entry in table.iter().map_err(redb_error)? {
                let (_, bytes) = entry.map_err(redb_error)?;
                let operation = decode(bytes.value())?;
                if !test(&operation) {
                    break;
                }
                operations.push(operation);
            }
            Ok(operations)
        })
    }

    pub(super) fn get<T: DeserializeOwned>(
        &self,
        table: RecordTable,
        key: &str,
    ) -> Result<Option<T>> {
        self.read_record(table, key, decode)
    }

    pub(super) fn all<T: DeserializeOwned>(&self, table: RecordTable) -> Result<Vec<T>> {
        self.entries(table, .., |_, bytes| decode(bytes))
    }

    pub(super) fn entries<T>(
        &self,
        table: RecordTable,
        keys: impl redb::KeyRange<&'static str>,
        read: impl Fn(&str, &[u8]) -> Result<T>,
    ) -> Result<Vec<T>> {
        let Some(table) = self.table(table)? else {
            return Ok(Vec::new());
        };
        catch_damaged_page(|| {
            let mut values = Vec::new();
            for entry in table.range(keys).map_err(redb_error)? {
                let (key, bytes) = entry.map_err(redb_error)?;
                values.push(read(key.value(), bytes.value())?);
            }
            Ok(values)
        })
    }

    fn read_record<T>(
        &self,
        table: RecordTable,
        key: &str,
        read: impl Fn(&[u8]) -> Result<T>,
    ) -> Result<Option<T>> {
        let Some(table) = self.table(table)? else {
            return Ok(None);
        };
        catch_damaged_page(|| {
            table
                .get(key)
                .map_err(redb_error)?
                .map(|bytes| read(bytes.value()))
                .transpose()
        })
    }

    pub(super) fn table(
        &self,
        table: RecordTable,
    ) -> Result<Option<ReadOnlyTable<&'static str, &'static [u8]>>> {
        match catch_damaged_page(|| {
            Ok(self
                .transaction
                .as_ref()
                .map(|transaction| transaction.open_table(table)))
        })? {
            None | Some(Err(redb::TableError::TableDoesNotExist(_))) => Ok(None),
            Some(opened) => opened.map(Some).map_err(redb_error),
        }
    }
}

/// The gateway that last wrote to the state at `path`, if that had a name.
pub fn read_gateway(path: &Path) -> Result<Option<String>> {
    StateReader::open_records(path)?.gateway()
}

pub fn read_blob(path: &Path, content: Digest) -> Result<Option<Bytes>> {
    StateReader::open_records(path)?.blob(content)
}
