//! A version that deletes its key leaves no row in the table. Its *tombstone* keeps an earlier
//! version from coming back once its file has gone: a digest of the key, a time, the branch, and
//! the values that order the versions. A version whose row does not show its order leaves one too,
//! where nothing else would tell that it wins.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::record_batch::RecordBatchReader;
use datafusion::catalog::MemTable;
use datafusion::common::{NullEquality, ScalarValue};
use datafusion::logical_expr::{
    Expr, JoinType, LogicalPlan, LogicalPlanBuilder, SortExpr, cast, lit, when,
};
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

use super::choices::Choice;
use super::ranking::{liveness_test, tests_of_batch};
use super::unions::UnionBranch;
use super::version_order::{VersionOrder, aliased, qualified, without_rows_like};
use crate::binder::stem_of;
use crate::dialect::Dialect;
use crate::engine::Rows;
use crate::engine::analysis::conditions::aggregates::is_greatest;
use crate::engine::analysis::conditions::bounds::BatchTime;
use crate::engine::analysis::lost_input::dating::compared_with;
use crate::engine::analysis::lost_input::key_sets::as_set;
use crate::engine::analysis::plans::{is_time, named};
use crate::engine::rows::Fit;
use crate::engine::scan::scan_of;
use crate::error::{Error, Result};
use crate::functions::key_numbers::key_digest;
use crate::model::{Column, Type};
use crate::snapshot::KeySet;
use crate::sources::arrow_schema;
use crate::time::{Interval, Timestamp};

const TIME: &str = "time of the version";
const BRANCH: &str = "branch of the version";
const IS_LIVE: &str = "is live";
const IS_IN_BATCH: &str = "is in the batch";
/// Each build adds one set, so that it need not write the others again. Beyond so many they are
/// merged.
const MAX_SETS: usize = 32;
/// The most that one build records, since it holds them in memory.
const MAX_TOMBSTONES: usize = 10_000_000;

/// The version that wins for each key, be it a deletion or not.
pub struct Winners<'e> {
    rows: Rows<'e>,
    /// The columns of a tombstone: the digest of its key, its time, its branch and its order.
    recorded: Vec<Column>,
    other_branches: Vec<i64>,
    order: VersionOrder,
    /// The model's columns by which a version's row is found.
    identity: Vec<Column>,
    /// Whether the query orders the versions. If not, a deletion wins over all that is not later,
    /// or over all of its batch and of earlier ones.
    pub has_order: bool,
    /// They were chosen among one batch's rows.
    pub are_of_batch: bool,
    /// The live ones leave tombstones too.
    pub all_leave_tombstones: bool,
}

/// Where the winners are chosen, and how the model's rows show them.
pub struct WinnerSpec<'a> {
    pub choice: &'a Choice,
    pub branch: &'a UnionBranch,
    pub batch_time: &'a BatchTime,
    pub columns: &'a [Column],
    /// The positions in `columns` by which a version's row is found.
    pub identity: &'a [usize],
    pub batch: Interval,
    /// The choice is among the rows of `batch` alone.
    pub are_of_batch: bool,
}

/// The stored sets, as one choice sees them.
struct StoredTombstones<'e> {
    rows: Rows<'e>,
    /// The sets of another key or order, which cannot be compared.
    foreign: Vec<KeySet>,
}

/// The versions of a batch that lose to a tombstone.
pub struct Outranked<'w, 'e> {
    winners: &'w Winners<'e>,
    tombstones: StoredTombstones<'e>,
    /// The identity of each version, after its tombstone's digest, time and branch.
    rows: Rows<'e>,
}

impl WinnerSpec<'_> {
    /// The order of versions that the query does not sort. It is empty if nothing implies one.
    fn implied_order(&self, is_live: &Expr, time: Option<&Expr>) -> Option<Vec<SortExpr>> {
        if self.are_of_batch {
            let edge = when(is_live.clone(), timestamp_literal(self.batch.start()))
                .otherwise(timestamp_literal(self.batch.end()))
                .ok()?;
            return Some(vec![edge.sort(false, false)]);
        }
        let Choice { winners, rule, .. } = self.choice;
        if rule.takes_greatest || matches!(winners, LogicalPlan::Aggregate(_)) {
            return Some(vec![
                time?.clone().sort(false, false),
                is_live.clone().sort(true, false),
            ]);
        }
        Some(Vec::new())
    }

    /// What a tombstone records: the digest of its key, its time, its branch and its order.
    fn tombstone_values(&self, time: Option<Expr>, order: &[SortExpr]) -> Vec<Expr> {
        let choice = self.choice;
        let key = &choice.rule.key;
        let time = time.unwrap_or(timestamp_literal(self.batch.start()));
        let mut values = vec![
            key_digest(key.clone()).alias(format!("digest of {}", names_in(key, choice))),
            time.alias(TIME),
            lit(self.branch.id).alias(BRANCH),
        ];
        for (at, sort) in order.iter().enumerate() {
            let name = format!("order {at} by {}", names_in([&sort.expr], choice));
            values.push(sort.expr.clone().alias(name));
        }
        values
    }
}

impl<'e> Winners<'e> {
    /// `None` if nothing orders the versions.
    pub(super) fn new(query: &Rows<'e>, spec: &WinnerSpec) -> Option<Self> {
        let WinnerSpec {
            choice,
            branch,
            batch_time,
            columns,
            identity,
            are_of_batch,
            ..
        } = *spec;
        let Choice {
            winners,
            rule,
            above,
            ..
        } = choice;
        let is_live = liveness_test(choice, batch_time).map_or(lit(true), Expr::is_true);
        let of_batch = tests_of_batch(choice, batch_time);
        let mut order = Vec::from_iter(rule.sorts().cloned());
        let has_order = !order.is_empty();
        let time = time_of_version(choice, batch_time, &of_batch);
        if !has_order {
            order = spec.implied_order(&is_live, time.as_ref())?;
        }
        if rule.key.is_empty() || order.is_empty() {
            return None;
        }

        let mut values = spec.tombstone_values(time, &order);
        let recorded_count = values.len();
        values.extend([
            is_live.alias(IS_LIVE),
            of_batch
                .into_iter()
                .fold(lit(true), Expr::and)
                .alias(IS_IN_BATCH),
        ]);
        for at in identity {
            values.push(above.values[*at].clone()?.alias(&columns[*at].name));
        }
        let plan = LogicalPlanBuilder::from(winners.clone())
            .project(values)
            .ok()?
            .build()
            .ok()?;
        let rows = Rows::named_by_schema(query.engine, plan, query.input_bytes);
        let recorded = rows.columns().ok()?[..recorded_count].to_vec();
        Some(Self {
            rows: filtered(&rows, named(&recorded[0].name).is_not_null()).ok()?,
            order: VersionOrder::by_columns(order.iter().zip(&recorded[3..])),
            recorded,
            other_branches: branch.other_ids.clone(),
            identity: identity.iter().map(|at| columns[*at].clone()).collect(),
            has_order,
            are_of_batch,
            all_leave_tombstones: false,
        })
    }

    /// `sets`, with the tombstones that these winners leave.
    pub fn with_tombstones(&self, sets: &[KeySet]) -> Result<Vec<KeySet>> {
        let noted = filtered(
            &self.rows,
            (!named(IS_LIVE)).or(lit(self.all_leave_tombstones)),
        )?;
        let noted = noted
            .padded_to(&self.recorded, Dialect::DuckDb)?
            .limit(MAX_TOMBSTONES + 1)?
            .in_memory()?;
        match noted.clone().sample(0)?.total as usize {
            0 => return Ok(sets.to_vec()),
            1..=MAX_TOMBSTONES => {}
            _ => {
                return Err(Error::invalid(format!(
                    "there are more than {MAX_TOMBSTONES}"
                )));
            }
        }
        let untimed: Vec<_> = self
            .recorded
            .iter()
            .filter(|column| column.name != TIME)
            .cloned()
            .collect();
        let known = self.load(sets)?;
        let new = without_rows_like(noted, known.rows.clone(), &untimed)?;
        if sets.len() - known.foreign.len() < MAX_SETS {
            return Ok(sets.iter().cloned().chain(stored(new)?).collect());
        }
        let all = LogicalPlanBuilder::from(known.rows.plan)
            .union(new.plan)?
            .build()?;
        Ok(known
            .foreign
            .into_iter()
            .chain(stored(Rows::named_by_schema(self.rows.engine, all, 0))?)
            .collect())
    }

    /// The batch's versions that lose to a tombstone in `sets`: the live ones, or else the
    /// deletions.
    pub fn outranked(&self, sets: &[KeySet], are_live: bool) -> Result<Outranked<'_, 'e>> {
        let tombstones = self.load(sets)?;
        let key = &self.recorded[0];
        // The tombstones of a branch that is no longer there may be this one's, under its earlier
        // paths.
        let is_of_branch = self
            .other_branches
            .iter()
            .map(|other| named(BRANCH).not_eq(lit(*other)))
            .fold(lit(true), Expr::and);
        let chosen = filtered(
            &self.rows,
            named(IS_LIVE).eq(lit(are_live)).and(named(IS_IN_BATCH)),
        )?;
        let pairs = aliased(
            filtered(&tombstones.rows, is_of_branch)?,
            &self.recorded,
            "noted",
        )?
        .join_detailed(
            aliased(
                chosen,
                &[&self.recorded[..], &self.identity].concat(),
                "chosen",
            )?
            .build()?,
            JoinType::Inner,
            (
                vec![qualified("noted", key)],
                vec![qualified("chosen", key)],
            ),
            Some(self.order.wins(["noted", "chosen"])?),
            NullEquality::NullEqualsNothing,
        )?;
        let noted = self.naming_columns().iter().map(|column| ("noted", column));
        let sides = noted.chain(self.identity.iter().map(|part| ("chosen", part)));
        let plan = pairs.project(
            sides.map(|(side, column)| Expr::from(qualified(side, column)).alias(&column.name)),
        )?;
        let rows = Rows::named_by_schema(self.rows.engine, plan.build()?, self.rows.input_bytes)
            .in_memory()?;
        Ok(Outranked {
            winners: self,
            tombstones,
            rows,
        })
    }

    /// `batch` less the rows of the `revived` versions.
    pub fn take_out(&self, revived: Rows<'e>, batch: Rows<'e>) -> Result<Rows<'e>> {
        without_rows_like(batch, revived, &self.identity)
    }

    /// The columns that identify a tombstone: its digest, its time and its branch.
    fn naming_columns(&self) -> &[Column] {
        &self.recorded[..3]
    }

    fn load(&self, sets: &[KeySet]) -> Result<StoredTombstones<'e>> {
        let engine = self.rows.engine;
        let mut batches = Vec::new();
        let mut foreign = Vec::new();
        for set in sets {
            let reader = engine.read_set(set)?;
            let table =
                MemTable::try_new(reader.schema(), vec![reader.collect::<Result<_, _>>()?])?;
            let rows = Rows::named_by_schema(engine, scan_of("set", Arc::new(table))?, 0);
            match rows.conform(&self.recorded, Fit::Lossless) {
                Ok(rows) => batches.extend(rows.batches()?),
                Err(_) => foreign.push(set.clone()),
            }
        }
        let plan = scan_of(
            "tombstones",
            Arc::new(MemTable::try_new(
                arrow_schema(&self.recorded),
                vec![batches],
            )?),
        )?;
        Ok(StoredTombstones {
            rows: Rows::named_by_schema(engine, plan, 0),
            foreign,
        })
    }
}

impl<'e> Outranked<'_, 'e> {
    /// The versions that only win because the deletion may have been in lost input, which is all
    /// from before `until`.
    pub fn revived(&self, until: Option<Timestamp>) -> Result<Rows<'e>> {
        filtered(&self.rows, is_before(until))
    }

    /// The stored sets without the tombstones whose deletions a correction has taken out of the
    /// input. `None` if there are none such.
    pub fn without_corrected(&self, until: Option<Timestamp>) -> Result<Option<Vec<KeySet>>> {
        let corrected = filtered(&self.rows, !is_before(until))?;
        // Among one batch's rows the deletion of another is not to be seen, so its absence says
        // nothing.
        if self.winners.are_of_batch || corrected.is_empty()? {
            return Ok(None);
        }
        let left = without_rows_like(
            self.tombstones.rows.clone(),
            corrected,
            self.winners.naming_columns(),
        )?;
        Ok(Some(
            self.tombstones
                .foreign
                .iter()
                .cloned()
                .chain(stored(left)?)
                .collect(),
        ))
    }
}

/// A version's time as a timestamp. It is the first time among the values that the batch is chosen
/// by, the first sort key, and with no order the `max` columns.
fn time_of_version(choice: &Choice, batch_time: &BatchTime, batch_tests: &[Expr]) -> Option<Expr> {
    let Choice {
        winners,
        rule,
        above,
        ..
    } = choice;
    let mut candidates: Vec<Expr> = batch_tests
        .iter()
        .flat_map(|test| compared_with(batch_time, test))
        .collect();
    match rule.sorts().next() {
        Some(first) => candidates.push(first.expr.clone()),
        None => candidates.extend(
            above
                .values
                .iter()
                .flatten()
                .filter(|value| is_greatest((*value).clone(), winners))
                .cloned(),
        ),
    }
    let time = candidates
        .into_iter()
        .find(|value| is_time(value, winners))?;
    Some(cast(time, Type::Timestamp.arrow()))
}

/// The names of the columns that `exprs` read. They go into the stored column names, by which
/// tombstones of another key or order are recognised.
fn names_in<'x>(exprs: impl IntoIterator<Item = &'x Expr>, choice: &Choice) -> String {
    let traced: Vec<_> = exprs.into_iter().map(|expr| choice.traced(expr)).collect();
    let read = traced
        .iter()
        .flat_map(Expr::column_refs)
        .map(|column| stem_of(&column.name));
    Vec::from_iter(read.collect::<BTreeSet<_>>()).join(", ")
}

fn is_before(until: Option<Timestamp>) -> Expr {
    until.map_or(lit(false), |until| {
        named(TIME).lt(timestamp_literal(until)).is_not_false()
    })
}

fn timestamp_literal(at: Timestamp) -> Expr {
    lit(ScalarValue::TimestampMicrosecond(
        Some(at.as_microsecond()),
        None,
    ))
}

fn filtered<'e>(rows: &Rows<'e>, test: Expr) -> Result<Rows<'e>> {
    let plan = LogicalPlanBuilder::from(rows.plan.clone())
        .filter(test)?
        .build()?;
    Ok(Rows::named_by_schema(rows.engine, plan, rows.input_bytes))
}

/// The tombstones as a set for the state. `None` if there are none.
fn stored(tombstones: Rows) -> Result<Option<KeySet>> {
    let batches = tombstones.sorted_by(&[0])?.batches()?;
    if batches.iter().all(|batch| batch.num_rows() == 0) {
        return Ok(None);
    }
    let properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .build();
    as_set(batches[0].schema(), &batches, properties).map(Some)
}
