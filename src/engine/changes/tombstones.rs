//! A version that deletes its key leaves no row in the table. Its *tombstone* keeps an earlier version from coming back
//! once its file has gone: a digest of the key, a time, and the values that order the versions.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::datatypes::DataType;
use arrow::error::ArrowError;
use datafusion::catalog::MemTable;
use datafusion::common::{NullEquality, ScalarValue};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ExprSchemable, JoinType, LogicalPlan, LogicalPlanBuilder, SortExpr, Volatility, cast,
    create_udf, lit, when,
};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

use super::aggregates::definition;
use super::bounds::{BatchTime, is_moment};
use super::choices::Choice;
use super::dating::compared_with;
use super::key_sets::combined_numbers;
use super::pushdown::named;
use super::ranking::{is_live, tests_of_batch};
use super::version_order::{Order, aliased, of, without_rows_like};
use crate::engine::Rows;
use crate::engine::binder::stem_of;
use crate::engine::error::external;
use crate::engine::rows::Fit;
use crate::engine::scan::{arrow_schema, scan_of};
use crate::error::Result;
use crate::model::{Column, Type};
use crate::snapshot::KeySet;
use crate::sql::Dialect;
use crate::time::{Interval, Timestamp};

const TIME: &str = "time of the version";
const IS_LIVE: &str = "is live";
const IS_IN_BATCH: &str = "is in the batch";
/// A build adds one set, so that it does not write all the others again. Beyond so many they become one.
const MAX_SETS: usize = 32;

/// The version that wins for each key, be it a deletion or not.
pub struct Winners<'e> {
    rows: Rows<'e>,
    /// Those of a tombstone: the digest of its key, its time and its order.
    recorded: Vec<Column>,
    order: Order,
    /// The model's columns by which a version's row is found.
    identity: Vec<Column>,
    /// Without one, a deletion wins over all that its batch or an earlier one gives.
    pub has_order: bool,
    /// They were chosen among one batch's rows.
    pub are_of_batch: bool,
}

/// The live versions of a batch that lose to a tombstone.
pub struct Outranked<'w, 'e> {
    winners: &'w Winners<'e>,
    tombstones: Rows<'e>,
    /// Each with the tombstone's digest and time.
    rows: Rows<'e>,
}

impl<'e> Winners<'e> {
    /// `None` unless the query may leave out the version that it has chosen. `identity` are positions in `columns`.
    pub(super) fn of(
        query: &Rows<'e>,
        (choice, batch_time): (&Choice, &BatchTime),
        (columns, identity): (&[Column], &[usize]),
        (batch, are_of_batch): (Interval, bool),
    ) -> Option<Self> {
        let Choice { winners, rule, above, .. } = choice;
        let is_live = is_live(choice, batch_time)?.is_true();
        let mut order: Vec<_> = rule.order.iter().filter(|sort| !rule.key.contains(&sort.expr)).cloned().collect();
        let has_order = !order.is_empty();
        if rule.key.is_empty() || (!has_order && !are_of_batch) {
            return None;
        }
        let of_batch = tests_of_batch(choice, batch_time);
        let compared = of_batch.iter().flat_map(|test| compared_with(batch_time, test));
        let mut times = compared.chain(order.first().map(|sort| sort.expr.clone()));
        let time = times.find(|value| value.get_type(winners.schema()).is_ok_and(|of| is_moment(&of)));
        let time = time.map_or(moment(batch.start()), |time| cast(time, Type::Timestamp.arrow()));
        if !has_order {
            let edge = when(is_live.clone(), moment(batch.start())).otherwise(moment(batch.end())).ok()?;
            order.push(edge.sort(false, false));
        }

        let key = digest(rule.key.clone(), winners).ok()?.alias(format!("digest of {}", names_in(&rule.key, choice)));
        let sorted = |(at, sort): (usize, &SortExpr)| {
            sort.expr.clone().alias(format!("order {at} by {}", names_in([&sort.expr], choice)))
        };
        let mut values: Vec<_> =
            [key, time.alias(TIME)].into_iter().chain(order.iter().enumerate().map(sorted)).collect();
        let recorded_count = values.len();
        values.extend([is_live.alias(IS_LIVE), of_batch.into_iter().fold(lit(true), Expr::and).alias(IS_IN_BATCH)]);
        for at in identity {
            values.push(above.values[*at].clone()?.alias(&columns[*at].name));
        }
        let plan = LogicalPlanBuilder::from(winners.clone()).project(values).ok()?.build().ok()?;
        let rows = Rows::named_by_schema(query.engine, plan, query.input_bytes);
        let recorded = rows.columns().ok()?[..recorded_count].to_vec();
        Some(Self {
            rows: filtered(&rows, named(&recorded[0].name).is_not_null()).ok()?,
            order: Order::by_columns(order.iter().zip(&recorded[2..])),
            recorded,
            identity: identity.iter().map(|at| columns[*at].clone()).collect(),
            has_order,
            are_of_batch,
        })
    }

    /// `sets`, with the tombstones of these deletions.
    pub fn with_tombstones(&self, sets: &[KeySet]) -> Result<Vec<KeySet>> {
        let deletions = filtered(&self.rows, !named(IS_LIVE))?.padded_to(&self.recorded, Dialect::DuckDb)?;
        let deletions = deletions.in_memory()?;
        if deletions.is_empty()? {
            return Ok(sets.to_vec());
        }
        let untimed: Vec<_> = self.recorded.iter().filter(|column| column.name != TIME).cloned().collect();
        let known = self.load(sets)?;
        let new = without_rows_like(deletions, known.clone(), &untimed)?;
        if sets.len() < MAX_SETS {
            return Ok(sets.iter().cloned().chain(stored(new)?).collect());
        }
        let all = LogicalPlanBuilder::from(known.plan).union(new.plan)?.build()?;
        Ok(Vec::from_iter(stored(Rows::named_by_schema(self.rows.engine, all, 0))?))
    }

    pub fn outranked(&self, sets: &[KeySet]) -> Result<Outranked<'_, 'e>> {
        let (tombstones, [key, time]) = (self.load(sets)?, [&self.recorded[0], &self.recorded[1]]);
        let live = filtered(&self.rows, named(IS_LIVE).and(named(IS_IN_BATCH)))?;
        let pairs = aliased(tombstones.clone(), &self.recorded, "dead")?.join_detailed(
            aliased(live, &[&self.recorded[..], &self.identity].concat(), "live")?.build()?,
            JoinType::Inner,
            (vec![of("dead", key)], vec![of("live", key)]),
            Some(self.order.wins(["dead", "live"])?),
            NullEquality::NullEqualsNothing,
        )?;
        let sides = [("dead", key), ("dead", time)].into_iter().chain(self.identity.iter().map(|own| ("live", own)));
        let plan = pairs.project(sides.map(|(side, column)| Expr::from(of(side, column)).alias(&column.name)))?;
        let rows = Rows::named_by_schema(self.rows.engine, plan.build()?, self.rows.input_bytes).in_memory()?;
        Ok(Outranked { winners: self, tombstones, rows })
    }

    /// `batch` less the rows of the `revived` versions.
    pub fn take_out(&self, revived: Rows<'e>, batch: Rows<'e>) -> Result<Rows<'e>> {
        without_rows_like(batch, revived, &self.identity)
    }

    /// Those of another key or order cannot be compared, and are left out.
    fn load(&self, sets: &[KeySet]) -> Result<Rows<'e>> {
        let (engine, schema) = (self.rows.engine, arrow_schema(&self.recorded));
        let mut batches = Vec::new();
        for set in sets {
            for batch in engine.read_set(set)? {
                let batch = batch?;
                let plan = scan_of("set", Arc::new(MemTable::try_new(batch.schema(), vec![vec![batch]])?))?;
                let rows = Rows::named_by_schema(engine, plan, 0).conform(&self.recorded, Fit::Lossless);
                batches.extend(rows.ok().map(|rows| rows.batches()).transpose()?.into_iter().flatten());
            }
        }
        let plan = scan_of("tombstones", Arc::new(MemTable::try_new(schema, vec![batches])?))?;
        Ok(Rows::named_by_schema(engine, plan, 0))
    }
}

impl<'e> Outranked<'_, 'e> {
    /// Those whose deletion may have been in input that is lost, which is all from before `until`.
    pub fn revived(&self, until: Option<Timestamp>) -> Result<Rows<'e>> {
        filtered(&self.rows, is_before(until))
    }

    /// The tombstones, less those that a correction has taken out of the input. `None` if there are no such.
    pub fn without_corrected(&self, until: Option<Timestamp>) -> Result<Option<Vec<KeySet>>> {
        let corrected = filtered(&self.rows, !is_before(until))?;
        // Among one batch's rows the deletion of another is not to be seen, so its absence says nothing.
        if self.winners.are_of_batch || corrected.is_empty()? {
            return Ok(None);
        }
        let left = without_rows_like(self.tombstones.clone(), corrected, &self.winners.recorded[..2])?;
        Ok(Some(Vec::from_iter(stored(left)?)))
    }
}

/// The columns that they read. These go into the stored names, which tell tombstones of another key or order.
fn names_in<'x>(exprs: impl IntoIterator<Item = &'x Expr>, choice: &Choice) -> String {
    let traced: Vec<_> = exprs.into_iter().map(|expr| definition(expr.clone(), &choice.input).0).collect();
    let read = traced.iter().flat_map(Expr::column_refs).map(|column| stem_of(&column.name));
    Vec::from_iter(read.collect::<BTreeSet<_>>()).join(", ")
}

fn is_before(until: Option<Timestamp>) -> Expr {
    until.map_or(lit(false), |until| named(TIME).lt(moment(until)).is_not_false())
}

fn moment(at: Timestamp) -> Expr {
    lit(ScalarValue::TimestampMicrosecond(Some(at.as_microsecond()), None))
}

fn filtered<'e>(rows: &Rows<'e>, test: Expr) -> Result<Rows<'e>> {
    let plan = LogicalPlanBuilder::from(rows.plan.clone()).filter(test)?.build()?;
    Ok(Rows::named_by_schema(rows.engine, plan, rows.input_bytes))
}

/// Text is hashed, so that a deleted mail address is not to be read from the state.
fn digest(key: Vec<Expr>, plan: &LogicalPlan) -> Result<Expr> {
    let numbers = |arguments: &[ColumnarValue]| {
        let numbers = combined_numbers(&ColumnarValue::values_to_arrays(arguments)?).map_err(external)?;
        Ok(ColumnarValue::Array(Arc::new(numbers)))
    };
    let types = key.iter().map(|part| part.get_type(plan.schema())).collect::<Result<_, _>>()?;
    Ok(create_udf("key_digest", types, DataType::Int64, Volatility::Immutable, Arc::new(numbers)).call(key))
}

/// `None` for no rows.
fn stored(tombstones: Rows) -> Result<Option<KeySet>> {
    let batches = tombstones.sorted_by(&[0])?.batches()?;
    if batches.iter().all(|batch| batch.num_rows() == 0) {
        return Ok(None);
    }
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    let write = || {
        let mut writer = ArrowWriter::try_new(Vec::new(), batches[0].schema(), Some(properties))?;
        batches.iter().try_for_each(|batch| writer.write(batch))?;
        writer.into_inner()
    };
    Ok(Some(KeySet::new(write().map_err(ArrowError::from)?.into())))
}
