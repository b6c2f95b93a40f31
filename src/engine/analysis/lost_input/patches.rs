//! Adds late rows to stored rows that a rebuild would no longer give, such as the orders of a
//! customer who has been deleted from a look-up.
//!
//! The query is run with today's look-ups, without the late rows and with them. What differs is the
//! *patch*.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::functions_aggregate::expr_fn::{count, first_value, sum};
use datafusion::functions_aggregate::sum::sum_udaf;
use datafusion::functions_window::row_number::row_number_udwf;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, lit, when};

use super::grouping::{RowGrouping, grouping_of, picks_rows};
use crate::dialect::Dialect;
use crate::engine::analysis::changes::differing::without_late_rows;
use crate::engine::analysis::changes::listing::{FileStatus, SourceListing};
use crate::engine::analysis::conditions::Conditions;
use crate::engine::analysis::conditions::models::ModelInput;
use crate::engine::analysis::plans::{
    aggregate_values, columns_of, contains, definition, is_grouping_set, named, nodes_where,
    substitute,
};
use crate::engine::{EarlierFiles, Rows};
use crate::error::Result;
use crate::functions::without_casts;
use crate::model::Column;
use crate::snapshot::{Manifest, SourceRead};
use crate::time::IntervalSet;

const SIGN: &str = "row sign";
const PLACE: &str = "row place";
const NET: &str = "net rows";
const PARTS: &str = "row parts";

/// What the query makes of the rows that it has joined to its look-ups.
pub enum PatchLayout {
    /// Each joined row stays a row.
    Rows,
    Groups(Groups),
}

/// The columns of a query that groups the joined rows.
pub struct Groups {
    key: Vec<Column>,
    /// The sums and counts. `None` if there is another aggregate, such as an average.
    totals: Option<Vec<Column>>,
}

/// The inputs that are read by time and have changed, as they were.
#[derive(Default)]
pub struct BeforeLateRows {
    pub files: HashMap<Vec<String>, EarlierFiles>,
    pub tables: Vec<Arc<Manifest>>,
    /// The intervals for which they have only gained rows since.
    pub times: IntervalSet,
}

impl Conditions<'_> {
    /// `None` unless each late row counts by itself, whatever the other rows are.
    pub fn layout(&self, table: &Manifest) -> Option<PatchLayout> {
        let mut above = self.non_incremental_ancestors();
        if !self.can_be_tried(table) || above.any(|model| model.model.routine().is_some()) {
            return None;
        }

        // A late row that replaces or joins an earlier one may change a row that the look-up now
        // hides.
        let outline = self.made_up_outline().ok()?;
        let is_of_facts = |input: &ModelInput| {
            !self.is_look_up(input, &table.done) && !self.is_plain_calendar(input)
        };
        let reads_facts = |node: &LogicalPlan| {
            outline
                .scans_below(node)
                .into_iter()
                .flatten()
                .any(is_of_facts)
        };
        let picks = |node: &LogicalPlan| picks_rows(node) && reads_facts(node);
        let facts = outline
            .scans_below(&outline.plan)
            .into_iter()
            .flatten()
            .filter(|input| is_of_facts(input));
        if facts.count() > 1 || !nodes_where(&outline.plan, picks).is_empty() {
            return None;
        }
        let down_to_sources = self.made_up_outline_through_full_models().ok()?;
        let behind = self.down_to_sources();
        let reads_both = |node: &LogicalPlan| {
            let is_look_up = |input: Option<&ModelInput>| {
                input.is_some_and(|input| behind.is_look_up(input, &table.done))
            };
            down_to_sources
                .scans_below(node)
                .into_iter()
                .map(is_look_up)
                .collect::<HashSet<_>>()
                .len()
                > 1
        };
        let blends =
            |node: &LogicalPlan| picks_rows(node) || grouping_of(node) == RowGrouping::Sums;
        match &nodes_where(&down_to_sources.plan, |node| {
            blends(node) && reads_both(node)
        })[..]
        {
            [] => Some(PatchLayout::Rows),
            [node] => self
                .groups(table, &down_to_sources.plan, node)
                .map(PatchLayout::Groups),
            _ => None,
        }
    }

    /// `None` unless `node` is the aggregate that gives the rows of `plan`, and the model selects
    /// its whole key.
    fn groups(&self, table: &Manifest, plan: &LogicalPlan, node: &LogicalPlan) -> Option<Groups> {
        let LogicalPlan::Aggregate(aggregate) = node else {
            return None;
        };
        let made = aggregate_values(aggregate);
        let steady = self.steady_columns(table);
        let mut key = Vec::new();
        let mut totals = Vec::new();
        let mut has_others = false;
        let mut unselected: Vec<Expr> = aggregate
            .group_expr
            .iter()
            .map(|part| part.clone().unalias())
            .collect();
        for (column, value) in self.snapshot.query_columns().iter().zip(columns_of(plan)) {
            let (value, defined_in) = definition(value, plan);
            if defined_in != node {
                return None;
            }
            let value = substitute(&value, &aggregate.schema, &made);
            if !steady.contains(column) {
                continue;
            }
            if !contains(&value, |part| matches!(part, Expr::AggregateFunction(_))) {
                unselected.retain(|part| *part != value && part != without_casts(&value));
                key.push(column.clone());
            } else if adds_up(&value, &aggregate.input, column) {
                totals.push(column.clone());
            } else {
                has_others = true;
            }
        }
        let has_whole_key = unselected
            .iter()
            .all(|part| !part.any_column_refs() && !is_grouping_set(part));
        has_whole_key.then_some(Groups {
            key,
            totals: (!has_others).then_some(totals),
        })
    }

    /// The sources as `saved` had read them. `None` if a moving bound may have let rows through, or
    /// if a look-up has lost files that a late row may need.
    pub fn files_before_late_rows(
        &self,
        saved: &Manifest,
        table: &Manifest,
        times: &IntervalSet,
    ) -> Option<BeforeLateRows> {
        if self.has_bound_on_clock(table)
            || !table.inputs.watermarks.is_empty()
            || self.has_lost_joined_files(table)
        {
            return None;
        }
        let mut earlier = BeforeLateRows {
            times: times.clone(),
            ..BeforeLateRows::default()
        };
        let files = table.inputs.sources.iter().flat_map(|source| &source.files);
        let times_now: HashMap<_, _> = files.map(|file| (&file.path, file.time)).collect();
        for source in saved
            .inputs
            .sources
            .iter()
            .filter(|source| !self.is_looked_up_source(table, source))
        {
            let listing = SourceListing::read(self.engine, source).ok()?;
            if listing.changed().next().is_none() {
                continue;
            }
            if let Some(batch) = source.batch {
                earlier.times = earlier.times.without(&batch.into());
                continue;
            }
            for (file, status) in listing.changed() {
                let FileStatus::Rewritten(old) = status else {
                    continue;
                };
                let rewritten = old.time?.hull((*times_now.get(&file.path)?)?).into();
                earlier.times =
                    earlier
                        .times
                        .without(&self.reach_in_sources(&table.inputs, &rewritten, times));
            }
            earlier
                .files
                .insert(source.paths.clone(), without_late_rows(listing)?);
        }
        Some(earlier)
    }

    fn is_looked_up_source(&self, table: &Manifest, source: &SourceRead) -> bool {
        source.batch.is_none()
            && self.is_look_up(&ModelInput::Files(source.paths.clone()), &table.done)
    }

    fn has_lost_joined_files(&self, table: &Manifest) -> bool {
        if table
            .inputs
            .sources
            .iter()
            .any(|source| self.is_looked_up_source(table, source) && !source.gone.is_empty())
        {
            return true;
        }
        table.inputs.counted.iter().any(|(parent, sources)| {
            sources.iter().any(|source| {
                self.is_joined_behind(parent, &source.paths, &table.done) && !source.gone.is_empty()
            })
        })
    }
}

impl<'e> Rows<'e> {
    /// As `EXCEPT ALL`, where two rows count as equal if their `compared` columns are.
    pub fn except_all(self, other: Self, compared: &[Column]) -> Result<Self> {
        let engine = self.engine;
        let bytes = self.input_bytes + other.input_bytes;
        let columns = self.columns()?;
        let mut place = WindowFunction::new(row_number_udwf(), Vec::new());
        let mut net = WindowFunction::new(sum_udaf(), vec![named(SIGN)]);
        net.params.partition_by = names(compared).collect();
        place.params.partition_by = names(compared).chain([named(SIGN)]).collect();
        let plan = with_signs(self, other, &columns)?
            .window([Expr::from(net).alias(NET)])?
            .window([Expr::from(place).alias(PLACE)])?
            .filter(
                named(SIGN)
                    .gt(lit(0_i64))
                    .and(named(PLACE).lt_eq(named(NET))),
            )?
            .project(names(&columns))?;
        Ok(Self::named_by_schema(engine, plan.build()?, bytes))
    }
}

impl Groups {
    /// For each group, adds up its rows in `plus` and subtracts those in `minus`. Returns the sums,
    /// and then the groups for which that cannot be done.
    pub fn add_up<'e>(&self, plus: Rows<'e>, minus: Rows<'e>) -> Result<[Rows<'e>; 2]> {
        let engine = plus.engine;
        let bytes = plus.input_bytes + minus.input_bytes;
        let columns = plus.columns()?;
        let mut values = vec![sum(named(SIGN)).alias(NET), count(named(SIGN)).alias(PARTS)];
        for column in columns.iter().filter(|column| !self.key.contains(column)) {
            let value = named(&column.name);
            let total = if self
                .totals
                .as_ref()
                .is_some_and(|totals| totals.contains(column))
            {
                sum(when(named(SIGN).gt(lit(0_i64)), value.clone()).otherwise(-value)?)
            } else {
                first_value(value, Vec::new())
            };
            values.push(total.alias(&column.name));
        }
        let groups = with_signs(plus, minus, &columns)?.aggregate(names(&self.key), values)?;
        // With no row left, only the lost rows could tell whether the group is still there.
        let is_known = named(NET)
            .gt(lit(0_i64))
            .and(lit(self.totals.is_some()).or(named(PARTS).eq(lit(1_i64))));
        let rows = |test: Expr| -> Result<Rows<'e>> {
            let plan = groups
                .clone()
                .filter(test)?
                .project(names(&columns))?
                .build()?;
            Rows::named_by_schema(engine, plan, bytes).padded_to(&columns, Dialect::DuckDb)
        };
        Ok([rows(is_known.clone())?, rows(!is_known)?])
    }
}

fn with_signs(plus: Rows, minus: Rows, columns: &[Column]) -> Result<LogicalPlanBuilder> {
    let signed = |rows: Rows, sign: i64| -> Result<LogicalPlanBuilder> {
        let values = columns
            .iter()
            .map(|column| named(&column.name).alias(&column.name));
        let plan = rows.padded_to(columns, Dialect::DuckDb)?.plan;
        Ok(LogicalPlanBuilder::from(plan).project(values.chain([lit(sign).alias(SIGN)]))?)
    };
    Ok(signed(plus, 1)?.union(signed(minus, -1)?.build()?)?)
}

fn names(columns: &[Column]) -> impl Iterator<Item = Expr> {
    columns.iter().map(|column| named(&column.name))
}

/// Whether `value` is a sum or a count over `input`, which `column` holds without rounding.
fn adds_up(value: &Expr, input: &LogicalPlan, column: &Column) -> bool {
    let Expr::AggregateFunction(call) = without_casts(value) else {
        return false;
    };
    let decimals = |data_type: DataType| match data_type {
        DataType::Decimal128(_, scale) | DataType::Decimal256(_, scale) => scale,
        other if other.is_integer() => 0,
        _ => i8::MAX,
    };
    let is_unrounded = without_casts(value)
        .get_type(input.schema())
        .is_ok_and(|data_type| {
            column.of.arrow().is_numeric() && decimals(data_type) <= decimals(column.of.arrow())
        });
    ["sum", "count"]
        .iter()
        .any(|name| call.func.name().ends_with(name))
        && !call.params.distinct
        && is_unrounded
}
