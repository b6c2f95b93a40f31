//! The records of what operations did. Their keys start with the operation, so one operation's are
//! a range, and so are all that are past retention.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::records::{RecordTable, decode, get, op_key};
use super::transaction::{Transaction, put, remove};
use super::{StateReader, Writer, records, redb_error};
use crate::error::Result;
use crate::name::{EnvName, ModelName};
use crate::snapshot::{Activity, Inspection, ModelRun, OpId, Operation, OperationCounters, Trends};
use crate::time::Timestamp;

impl StateReader {
    /// The model runs of one operation, or of all.
    pub fn model_runs(&self, op: Option<OpId>) -> Result<Vec<ModelRun>> {
        self.operation_records(records::MODEL_RUNS, op)
    }

    pub fn inspections(&self, op: Option<OpId>) -> Result<Vec<Inspection>> {
        self.operation_records(records::INSPECTIONS, op)
    }

    fn operation_records<T: DeserializeOwned>(
        &self,
        table: RecordTable,
        op: Option<OpId>,
    ) -> Result<Vec<T>> {
        let (first, end) = op.map_or((0, u64::MAX), |op| (op.0, op.0.saturating_add(1)));
        self.entries(
            table,
            op_key(OpId(first)).as_str()..op_key(OpId(end)).as_str(),
            |_, bytes| decode(bytes),
        )
    }

    pub fn trends_of(&self, environment: &EnvName, model: &ModelName) -> Result<Option<Trends>> {
        self.get(records::TRENDS, &records::model_key(environment, model))
    }

    pub fn trends(&self) -> Result<Vec<Trends>> {
        self.all(records::TRENDS)
    }

    pub fn tallies(&self) -> Result<Vec<OperationCounters>> {
        self.all(records::TALLIES)
    }

    pub(super) fn activity(&self) -> Result<Activity> {
        Ok(Activity {
            model_runs: self.model_runs(None)?,
            inspections: self.inspections(None)?,
            trends: self.trends()?,
            tallies: self.tallies()?,
        })
    }
}

impl Writer {
    /// Forgets the operations that began before `cutoff`, and reads no later one. The last
    /// operation stays whole. Those in `needed` lose only their details.
    pub fn forget_activity(&self, cutoff: Timestamp, needed: &HashSet<OpId>) -> Result<()> {
        let reader = self.read()?;
        let last = reader.last_operation()?.map(|operation| operation.id);
        let old = reader.first_operations(|operation| {
            operation.started_at <= cutoff && Some(operation.id) != last
        })?;
        let Some(newest) = old.last() else {
            return Ok(());
        };
        let end = op_key(OpId(newest.id.0 + 1));

        let environments: HashMap<_, _> = reader
            .environments()?
            .into_iter()
            .map(|env| (env.name.clone(), env))
            .collect();
        let unneeded = || {
            old.iter()
                .filter(|operation| !needed.contains(&operation.id))
        };
        // One earlier promotion stays, so that a revert can tell a past that is gone from none at
        // all.
        let last_promotions: HashMap<_, _> = unneeded()
            .filter(|operation| {
                operation.promoted && environments.contains_key(&operation.environment)
            })
            .map(|operation| (&operation.environment, operation.id))
            .collect();
        let mut expired: Vec<(RecordTable, String)> = unneeded()
            .filter(|operation| last_promotions.get(&operation.environment) != Some(&operation.id))
            .map(|operation| (records::OPERATIONS, op_key(operation.id)))
            .collect();
        for table in [records::MODEL_RUNS, records::INSPECTIONS] {
            expired.extend(
                reader.entries(table, ..end.as_str(), |key, _| Ok((table, key.to_owned())))?,
            );
        }
        if expired.is_empty() {
            return Ok(());
        }
        for trends in reader.trends()? {
            if environments
                .get(&trends.environment)
                .is_none_or(|env| !env.entries.contains_key(&trends.model))
            {
                expired.push((records::TRENDS, trends_key(&trends)));
            }
        }
        for tally in reader.tallies()? {
            if !environments.contains_key(&tally.environment) {
                expired.push((records::TALLIES, tally_key(&tally)));
            }
        }
        self.transact(|transaction| {
            expired
                .iter()
                .try_for_each(|(table, key)| remove(transaction, *table, key))
        })
    }
}

/// Of several records with one key, the last counts.
pub(super) fn write(transaction: &Transaction, all: &[&Activity]) -> Result<()> {
    let key = |op: OpId, model: &ModelName| format!("{}/{model}", op_key(op));
    let runs = all
        .iter()
        .flat_map(|activity| &activity.model_runs)
        .map(|run| (key(run.op, &run.model), run));
    put_all(transaction, records::MODEL_RUNS, runs.collect())?;
    let found = all
        .iter()
        .flat_map(|activity| &activity.inspections)
        .map(|found| (key(found.op, &found.model), found));
    put_all(transaction, records::INSPECTIONS, found.collect())?;
    let trends = all
        .iter()
        .flat_map(|activity| &activity.trends)
        .map(|trends| (trends_key(trends), trends));
    put_all(transaction, records::TRENDS, trends.collect())?;
    let tallies = all
        .iter()
        .flat_map(|activity| &activity.tallies)
        .map(|tally| (tally_key(tally), tally));
    put_all(transaction, records::TALLIES, tallies.collect())
}

/// Adds an operation that has finished to its tally.
pub(super) fn add_to_tally(transaction: &Transaction, operation: &Operation) -> Result<()> {
    let key = tally_key(&OperationCounters::after(None, operation));
    let before = get(
        &transaction
            .open_table(records::TALLIES)
            .map_err(redb_error)?,
        &key,
    )?;
    put(
        transaction,
        records::TALLIES,
        &key,
        &OperationCounters::after(before, operation),
    )
}

fn put_all(
    transaction: &Transaction,
    table: RecordTable,
    all: BTreeMap<String, &impl Serialize>,
) -> Result<()> {
    all.iter()
        .try_for_each(|(key, record)| put(transaction, table, key, record))
}

fn trends_key(trends: &Trends) -> String {
    records::model_key(&trends.environment, &trends.model)
}

fn tally_key(tally: &OperationCounters) -> String {
    format!("{}/{}", tally.environment, tally.kind.name())
}
