//! Window frames that DataFusion lacks: those with EXCLUDE, and those whose offsets differ from row
//! to row.
//!
//! A frame is up to three runs of rows. An aggregate is merged from the states of blocks, so a row
//! costs the logarithm of its frame's size.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, make_comparator};
use arrow::compute::{SortOptions, filter};
use arrow::datatypes::{Field, FieldRef, Int64Type, Schema};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::function::{PartitionEvaluatorArgs, WindowUDFFieldArgs};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, PartitionEvaluator, Signature, Volatility, WindowUDF, WindowUDFImpl,
};
use datafusion::physical_expr::aggregate::{AggregateExprBuilder, AggregateFunctionExpr};
use datafusion::physical_expr::expressions::Column;

use crate::functions::nested::selection::pick;
use crate::functions::numbers::floats;
use crate::functions::query_limits::allow_value;

const BLOCK: usize = 16;
/// The start's argument, the end's, and the test of which rows count. The sort keys and then the
/// values follow.
const LEADING_ARGS: usize = 3;

/// What the argument for one end of the frame means.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Edge {
    Unbounded,
    /// How many rows further on.
    Rows,
    /// How many groups of peers further on.
    Groups,
    /// The sort key's value there.
    Value,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Exclusion {
    #[default]
    NoOthers,
    CurrentRow,
    Group,
    Ties,
}

/// What is computed over each frame.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Reduction {
    Aggregate {
        function: Arc<AggregateUDF>,
        distinct: bool,
    },
    /// The first value's element at the position that the second gives.
    Nth,
    Last,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct FrameSpec {
    pub edges: [Edge; 2],
    pub exclusion: Exclusion,
    pub order: Vec<SortOptions>,
}

impl FrameSpec {
    pub fn function(self, reduction: Reduction) -> Arc<WindowUDF> {
        let [start, end] = self
            .edges
            .map(|edge| ["unbounded", "rows", "groups", "value"][edge as usize]);
        let without = ["no others", "current row", "group", "ties"][self.exclusion as usize];
        let what = match &reduction {
            Reduction::Aggregate { function, distinct } => {
                format!("{} {distinct}", function.name())
            }
            Reduction::Nth => "nth".to_owned(),
            Reduction::Last => "last".to_owned(),
        };
        let name = format!("framed({what}, {start}, {end}, {without})");
        let signature = Signature::variadic_any(Volatility::Immutable);
        Arc::new(WindowUDF::new_from_impl(FramedFunction {
            name,
            signature,
            frame: self,
            reduction,
        }))
    }

    /// For each row, the runs of rows in its frame.
    fn runs(&self, args: &[ArrayRef], rows: usize) -> Result<Vec<[Range<usize>; 3]>> {
        let args: Vec<ArrayRef> = args[..LEADING_ARGS + self.order.len()]
            .iter()
            .map(floats::normalized)
            .collect();
        let keys = args[LEADING_ARGS..].iter().zip(&self.order);
        let orders = keys
            .map(|(key, options)| make_comparator(key, key, *options))
            .collect::<Result<Vec<_>, _>>()?;
        let starts_group =
            |row: &usize| *row == 0 || orders.iter().any(|order| order(row - 1, *row).is_ne());
        let starts: Vec<usize> = (0..rows).filter(starts_group).chain([rows]).collect();
        let all_rows: Vec<usize> = (0..rows).collect();
        let frame_starts = self.edge_rows(0, &args, &starts, &all_rows)?;
        let frame_ends = self.edge_rows(1, &args, &starts, &all_rows)?;
        let runs =
            frame_starts
                .into_iter()
                .zip(frame_ends)
                .enumerate()
                .map(|(row, (start, end))| {
                    let (start, end) = start
                        .zip(end)
                        .filter(|(start, end)| start < end)
                        .unwrap_or_default();
                    let current = row..row + 1;
                    let group = group_of(&starts, row);
                    let peers = starts[group]..starts[group + 1];
                    let (hole, kept) = match self.exclusion {
                        Exclusion::NoOthers => (0..0, 0..0),
                        Exclusion::CurrentRow => (current, 0..0),
                        Exclusion::Group => (peers, 0..0),
                        Exclusion::Ties => (peers, current),
                    };
                    [0..hole.start, kept, hole.end..rows]
                        .map(|run| run.start.clamp(start, end)..run.end.clamp(start, end))
                });
        Ok(runs.collect())
    }

    /// For each row, where its frame starts (`side` 0) or ends (`side` 1). `starts` has the first
    /// row of each group of peers, and then the number of rows.
    fn edge_rows(
        &self,
        side: usize,
        args: &[ArrayRef],
        starts: &[usize],
        all_rows: &[usize],
    ) -> Result<Vec<Option<usize>>> {
        let rows = all_rows.len();
        // An end is the first row after the frame, so it lies one step further.
        let moved = |from: usize, row: usize, last: usize| {
            let steps = args[side].as_primitive::<Int64Type>();
            steps.is_valid(row).then(|| {
                (from + side)
                    .saturating_add_signed(steps.value(row) as isize)
                    .min(last)
            })
        };
        Ok(match self.edges[side] {
            Edge::Unbounded => vec![Some(side * rows); rows],
            Edge::Rows => (0..rows).map(|row| moved(row, row, rows)).collect(),
            Edge::Groups => (0..rows)
                .map(|row| Some(starts[moved(group_of(starts, row), row, starts.len() - 1)?]))
                .collect(),
            Edge::Value => {
                let order = make_comparator(&args[LEADING_ARGS], &args[side], self.order[0])?;
                let is_before = |other, row| {
                    if side == 0 {
                        order(other, row).is_lt()
                    } else {
                        order(other, row).is_le()
                    }
                };
                (0..rows)
                    .map(|row| Some(all_rows.partition_point(|other| is_before(*other, row))))
                    .collect()
            }
        })
    }
}

fn group_of(starts: &[usize], row: usize) -> usize {
    starts.partition_point(|start| *start <= row) - 1
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct FramedFunction {
    name: String,
    signature: Signature,
    frame: FrameSpec,
    reduction: Reduction,
}

impl WindowUDFImpl for FramedFunction {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn partition_evaluator(
        &self,
        _: PartitionEvaluatorArgs,
    ) -> Result<Box<dyn PartitionEvaluator>> {
        Ok(Box::new(self.clone()))
    }

    fn field(&self, args: WindowUDFFieldArgs) -> Result<FieldRef> {
        let values = &args.input_fields()[LEADING_ARGS + self.frame.order.len()..];
        let result = match &self.reduction {
            Reduction::Aggregate { function, .. } => function.return_field(values)?,
            _ => values[0].clone(),
        };
        Ok(Arc::new(Field::new(
            args.name(),
            result.data_type().clone(),
            true,
        )))
    }
}

impl PartitionEvaluator for FramedFunction {
    fn evaluate_all(&mut self, args: &[ArrayRef], rows: usize) -> Result<ArrayRef> {
        let counts = args[LEADING_ARGS - 1].as_boolean();
        let values = &args[LEADING_ARGS + self.frame.order.len()..];
        let mut counted_before = vec![0];
        for counts in counts {
            counted_before
                .push(counted_before[counted_before.len() - 1] + usize::from(counts == Some(true)));
        }
        let among_counted = |run: Range<usize>| counted_before[run.start]..counted_before[run.end];
        let frames: Vec<_> = self
            .frame
            .runs(args, rows)?
            .into_iter()
            .map(|runs| runs.map(among_counted))
            .collect();
        let counted = values
            .iter()
            .map(|values| filter(values, counts))
            .collect::<Result<Vec<_>, _>>()?;
        match &self.reduction {
            Reduction::Last => pick(&counted[0], rows, |row| {
                frames[row].iter().cloned().flatten().next_back()
            }),
            Reduction::Nth => {
                let positions = values[1].as_primitive::<Int64Type>();
                pick(&counted[0], rows, |row| {
                    let position =
                        usize::try_from(positions.is_valid(row).then(|| positions.value(row))?)
                            .ok()?;
                    let [first, second, third] = frames[row].clone();
                    first
                        .chain(second)
                        .chain(third)
                        .nth(position.checked_sub(1)?)
                })
            }
            Reduction::Aggregate { function, distinct } => {
                let blocks = Blocks::new(function, *distinct, counted)?;
                let mut results = Vec::with_capacity(rows);
                let mut bytes = 0;
                for runs in frames {
                    let mut accumulator = blocks.aggregate.create_accumulator()?;
                    for run in runs {
                        blocks.add(accumulator.as_mut(), 0, run)?;
                    }
                    let result = accumulator.evaluate()?;
                    bytes += result.size();
                    allow_value(bytes)?;
                    results.push(result);
                }
                ScalarValue::iter_to_array(results)
            }
        }
    }
}

/// A tree of an aggregate's states, in which each covers `BLOCK` of those below it.
struct Blocks {
    aggregate: AggregateFunctionExpr,
    /// First the values, and then on each level a state for each whole block of the level below.
    levels: Vec<Vec<ArrayRef>>,
}

impl Blocks {
    fn new(function: &Arc<AggregateUDF>, distinct: bool, values: Vec<ArrayRef>) -> Result<Self> {
        let fields: Vec<_> = values
            .iter()
            .map(|values| Field::new("value", values.data_type().clone(), true))
            .collect();
        let columns = (0..fields.len())
            .map(|index| Arc::new(Column::new("value", index)) as _)
            .collect();
        let aggregate = AggregateExprBuilder::new(function.clone(), columns)
            .schema(Arc::new(Schema::new(fields)));
        let aggregate = aggregate.alias("frame").with_distinct(distinct).build()?;
        let mut length = values[0].len();
        let mut blocks = Self {
            aggregate,
            levels: vec![values],
        };
        while length >= BLOCK {
            length /= BLOCK;
            let mut states = Vec::with_capacity(length);
            for block in 0..length {
                let mut accumulator = blocks.aggregate.create_accumulator()?;
                blocks.add_each(
                    accumulator.as_mut(),
                    blocks.levels.len() - 1,
                    block * BLOCK..(block + 1) * BLOCK,
                )?;
                states.push(accumulator.state()?);
            }
            let part = |index: usize| {
                ScalarValue::iter_to_array(states.iter().map(|state| state[index].clone()))
            };
            blocks
                .levels
                .push((0..states[0].len()).map(part).collect::<Result<_>>()?);
        }
        Ok(blocks)
    }

    /// Adds the run in its order, taking whole blocks from the level above.
    fn add(
        &self,
        accumulator: &mut dyn Accumulator,
        level: usize,
        run: Range<usize>,
    ) -> Result<()> {
        let whole = run.start.div_ceil(BLOCK)..run.end / BLOCK;
        if whole.is_empty() {
            return self.add_each(accumulator, level, run);
        }
        self.add_each(accumulator, level, run.start..whole.start * BLOCK)?;
        self.add(accumulator, level + 1, whole.clone())?;
        self.add_each(accumulator, level, whole.end * BLOCK..run.end)
    }

    fn add_each(
        &self,
        accumulator: &mut dyn Accumulator,
        level: usize,
        run: Range<usize>,
    ) -> Result<()> {
        if run.is_empty() {
            return Ok(());
        }
        let parts: Vec<ArrayRef> = self.levels[level]
            .iter()
            .map(|values| values.slice(run.start, run.len()))
            .collect();
        if level == 0 {
            accumulator.update_batch(&parts)
        } else {
            accumulator.merge_batch(&parts)
        }
    }
}
