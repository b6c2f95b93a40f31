//! What a merged model's query says of its stored rows, which belong to no interval by themselves.

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, LogicalPlan};

use crate::engine::analysis::conditions::Conditions;
use crate::engine::analysis::conditions::aggregates::{definition, is_greatest, is_having};
use crate::engine::analysis::conditions::bounds::{Literals, contains, is_time};
use crate::engine::analysis::conditions::outline::{Input, Outline, nodes_where};
use crate::engine::analysis::conditions::pushdown::{columns_of, is_subquery, substitute};
use crate::engine::analysis::deduplication::blends::blends;
use crate::functions::without_casts;
use crate::model::{Column, Kind, Model, Type, Window, find_column};
use crate::name::ModelName;
use crate::snapshot::{Manifest, Snapshot, Trace};
use crate::time::{Interval, IntervalSet, Timestamp};

/// How a model's rows come from those of its sources.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Grouping {
    /// One by one.
    None,
    /// A row may stand for others, as the latest of a key does.
    Picks,
    /// A row may be made of several, and be wrong if one is missing.
    Sums,
}

/// A merged model's own copy of the time by which it chooses its rows.
pub struct TimeCopy {
    pub column: String,
    /// A row is given by just the interval that its time lies in, and in a model by partition, so is its whole partition.
    pub is_exact: bool,
}

impl TimeCopy {
    /// A kind by which `Rows::within` gives the stored rows of some intervals.
    pub fn as_time_range(&self) -> Option<Kind> {
        self.is_exact.then(|| Kind::TimeRange { time_column: self.column.clone(), format: None })
    }
}

impl Conditions<'_> {
    pub fn time_copy(&self, table: &Manifest) -> Option<TimeCopy> {
        let timed = self.timed_inputs(table);
        let last = self.last_of(table.done.span()?);
        let copies = timed.iter().filter_map(|(_, time)| self.copy_of((*time)?, &timed, last));
        let copy = copies.min_by_key(|copy| !copy.is_exact).or_else(|| self.copy_of_batch_time(last));
        if copy.as_ref().is_some_and(|copy| copy.is_exact) {
            return copy;
        }
        let readers = table.inputs.sources.iter().filter_map(|source| self.reader(source, &table.done));
        let mut computed = readers.filter_map(|reader| self.column_of_dates(&reader, last));
        if let Some(column) = computed.find(|column| self.keeps_partitions_whole(column)) {
            return Some(TimeCopy { column: column.name.clone(), is_exact: true });
        }
        // No condition reaches the files of deduplicated rows, but one may hold their time to the batch.
        let versions = self.versions(last).filter(|versions| self.lie_in(versions, last) == Some(true));
        let column = versions.and_then(|versions| versions.by_time.kind.time_column().map(str::to_owned));
        column.map(|column| TimeCopy { column, is_exact: true }).or(copy)
    }

    fn copy_of(&self, time: &Column, timed: &[(Input, Option<&Column>)], last: Interval) -> Option<TimeCopy> {
        let snapshot = self.snapshot;
        let holds_time = |own: &Column| own.of.is_temporal() || (own.of == Type::Text && time.of == Type::Date);
        let traced = snapshot.columns.iter().zip(&snapshot.lineage.columns);
        let copies = traced.filter(|(own, trace)| holds_time(own) && self.copies(snapshot, trace, &time.name));
        let Some((column, trace)) = copies.min_by_key(|(own, _)| own.of == Type::Text) else {
            return self.latest_time(time).map(|column| TimeCopy { column: column.name.clone(), is_exact: false });
        };
        let around = IntervalSet::from(last).extend(snapshot.model.unit, 1, 1);
        let is_read_once = |input: &Input| {
            let time = timed.iter().find(|(timed, _)| timed == input).and_then(|(_, time)| *time);
            time.is_some_and(|time| self.reach_of_span(input, time, last, &around) == last.into())
        };
        let origins = self.inputs_of(snapshot, trace);
        let is_exact = !origins.is_empty() && origins.iter().all(is_read_once) && self.keeps_partitions_whole(column);
        Some(TimeCopy { column: column.name.clone(), is_exact })
    }

    /// Whether all the rows of a partition have one value in `column`, or the model has no partitions.
    fn keeps_partitions_whole(&self, column: &Column) -> bool {
        let Snapshot { model, columns, .. } = self.snapshot;
        let positions = || model.columns_in(&model.partitioned_by, columns).unwrap_or_default();
        model.kind != Kind::Partition || positions().iter().any(|position| columns[*position] == *column)
    }

    /// The model, as one by time range if it is merged and its rows can be placed in their intervals.
    pub fn by_time(&self, table: &Manifest) -> Model {
        let model = &self.snapshot.model;
        let placed = model.kind.is_merged().then(|| self.time_copy(table)?.as_time_range()).flatten();
        Model { kind: placed.unwrap_or_else(|| model.kind.clone()), ..model.clone() }
    }

    /// Whether each key or partition belongs to one interval.
    pub fn has_time_in_key(&self, table: &Manifest) -> bool {
        let key = self.key_columns();
        let columns = self.snapshot.query_columns();
        self.time_copy(table).is_some_and(|time| time.is_exact && key.iter().any(|at| columns[*at].name == time.column))
    }

    /// Whether a new row of `input` that changes the result does so without the input's other rows too.
    pub fn shows_each_row_of(&self, input: &Input) -> bool {
        self.scans_unless_picking().is_some_and(|scans| scans.iter().filter(|scan| *scan == input).count() == 1)
    }

    /// The input of each scan, through FULL models too. `None` if whether a row counts may depend on other rows.
    pub fn scans_unless_picking(&self) -> Option<Vec<Input>> {
        let outline = Outline::through_full_models(self.engine, self.models, self.snapshot, Window::made_up(0)).ok()?;
        let has_subquery = |node: &LogicalPlan| match node {
            LogicalPlan::Filter(filter) => contains(&filter.predicate, is_subquery),
            _ => false,
        };
        let scans = outline.scans_below(&outline.plan).into_iter().flatten().cloned().collect();
        nodes_where(&outline.plan, |node| picks_rows(node) || has_subquery(node)).is_empty().then_some(scans)
    }

    /// The column that holds the greatest `time` of each group.
    fn latest_time(&self, time: &Column) -> Option<&Column> {
        let plan = Outline::of(self.engine, self.models, self.snapshot, Window::made_up(0)).ok()?.plan;
        let mut columns = self.snapshot.columns.iter().zip(&self.snapshot.lineage.columns).zip(columns_of(&plan));
        let is_latest = |((own, trace), value): &((&Column, &Trace), Expr)| {
            let as_copy = Trace { is_copy: true, ..Trace::clone(trace) };
            own.of.is_temporal()
                && self.copies(self.snapshot, &as_copy, &time.name)
                && is_greatest(value.clone(), &plan)
        };
        columns.find(is_latest).map(|((own, _), _)| own)
    }

    /// Whether the traced column is the one called `name` in a source or a table, through views.
    #[recursive::recursive]
    fn copies(&self, reader: &Snapshot, trace: &Trace, name: &str) -> bool {
        let is_that = |crate::snapshot::Input(table, column): &crate::snapshot::Input| {
            let parent = reader.parents.iter().find(|parent| parent.as_str() == table);
            match parent.and_then(|parent| self.models.get(parent)).filter(|view| !view.model.kind.is_stored()) {
                Some(view) => find_column(&view.columns, column)
                    .and_then(|position| view.lineage.columns.get(position))
                    .is_some_and(|trace| self.copies(view, trace, name)),
                None => column == name,
            }
        };
        trace.is_copy && !trace.inputs.is_empty() && trace.inputs.iter().all(is_that)
    }

    /// Here, or in a model above that keeps nothing.
    pub fn grouping(&self) -> Grouping {
        let of = |model: &Snapshot| match Outline::of(self.engine, self.models, model, Window::made_up(0)) {
            Ok(outline) => grouping_in(&outline.plan),
            Err(_) if model.model.kind.seed_content().is_some() => Grouping::None,
            Err(_) => Grouping::Sums,
        };
        let above = self.snapshot.parents.iter().flat_map(|name| self.keeping_nothing(name));
        match above.map(of).fold(of(self.snapshot), Grouping::max) {
            Grouping::Picks if self.blends_all_days() == Some(true) => Grouping::Sums,
            grouping => grouping,
        }
    }

    fn blends_all_days(&self) -> Option<bool> {
        let plan = self.outline_through_full_models(Window::made_up(0).interval)?.plan;
        let blends = Some(blends(&plan)).filter(|blends| !blends.is_empty())?;
        let other = self.outline_through_full_models(Window::made_up(1).interval)?.plan;
        let time = Literals::of(&plan).beyond(&Literals::of(&other));
        Some(blends.iter().any(|node| !time.is_in_plan(node)))
    }

    /// The column of the unique key by which a query with no filter on its time groups a source's rows, if it is their
    /// first date or timestamp, or the start of its day or month. No row then counts for a later key.
    pub fn period_in_key(&self) -> Option<String> {
        let outline = self.outline_through_full_models(Window::made_up(0).interval)?;
        let is_period = |at: &usize| {
            let (column, LogicalPlan::Aggregate(node)) =
                definition(columns_of(&outline.plan).swap_remove(*at), &outline.plan)
            else {
                return false;
            };
            let grouped = substitute(&column, &node.schema, &[&node.group_expr[..], &node.aggr_expr].concat());
            let (value, scan @ LogicalPlan::TableScan(_)) = definition(grouped, &node.input) else { return false };
            let time = match without_casts(&value) {
                Expr::ScalarFunction(call) if call.name().contains("_start_of_") => {
                    call.args.first().map(without_casts)
                }
                value => Some(value),
            };
            time.is_some() && time == columns_of(scan).iter().find(|column| is_time(column, scan))
        };
        let columns = self.snapshot.query_columns();
        self.key_columns()
            .into_iter()
            .filter(|at| columns[*at].of.is_temporal())
            .find(is_period)
            .map(|at| columns[at].name.clone())
    }

    /// Whether a batch may read rows from before `until` of an input that can lose them. `None` if nothing tells.
    pub fn reads_before(&self, table: &Manifest, batch: Interval, until: Timestamp) -> Option<bool> {
        if !table.inputs.orphaned.is_empty() && self.keeps_copies(&table.done) {
            return Some(true);
        }
        let mut inputs = self.timed_inputs(table);
        inputs.retain(|(input, _)| match input {
            Input::Table(name) => !self.keeping_nothing(name).is_empty(),
            Input::Files(_) => true,
        });
        let earlier = Interval::new(Timestamp::UNIX_EPOCH, until)?;
        let behind = self.down_to_sources();
        let reads = |(input, time): &(Input, Option<&Column>)| {
            if let Input::Table(name) = input {
                let mut sources = table.inputs.counted.get(name).into_iter().flatten();
                if sources.any(|source| !behind.reach_behind(name, &source.paths, earlier, &batch.into()).is_empty()) {
                    return Some(true);
                }
            }
            if self.is_vague(input, &table.done) {
                return self.sums_all_days(input, batch)?.then_some(true);
            }
            Some(!self.reach_of_span(input, (*time)?, earlier, &batch.into()).is_empty())
        };
        let answers: Vec<Option<bool>> = inputs.iter().map(reads).collect();
        if answers.contains(&Some(true)) { Some(true) } else { (!answers.contains(&None)).then_some(false) }
    }

    /// Whether the query sums rows of `input` that the batch's time has not chosen, as for a customer's lifetime total.
    fn sums_all_days(&self, input: &Input, batch: Interval) -> Option<bool> {
        let outline = |interval| {
            Outline::of(self.engine, self.models, self.snapshot, Window { interval, now: self.engine.now }).ok()
        };
        let Outline { plan, inputs, .. } = outline(batch)?;
        let time = Literals::of(&plan).beyond(&Literals::of(&outline(Window::made_up(0).interval)?.plan));
        let takes_all = |sum: &LogicalPlan| {
            let mut found = false;
            sum.apply(|node| {
                found |=
                    matches!(node, LogicalPlan::TableScan(scan) if inputs.get(scan.table_name.table()) == Some(input));
                let chooses = !matches!(node, LogicalPlan::Projection(_))
                    && node.expressions().iter().any(|expr| time.is_in(expr));
                Ok(if chooses { TreeNodeRecursion::Jump } else { TreeNodeRecursion::Continue })
            })?;
            Ok(found)
        };
        let blends = blends(&plan);
        let is_sum = |node: &LogicalPlan| grouping_of(node) == Grouping::Sums || blends.contains(node);
        plan.exists(|node| if is_sum(node) { takes_all(node) } else { Ok(false) }).ok()
    }

    pub fn timed_inputs(&self, table: &Manifest) -> Vec<(Input, Option<&Column>)> {
        let of_parent = |name: &ModelName| {
            let parent = self.models.get(name)?;
            let input = Input::Table(name.clone());
            let time = self.time_column(&input, &parent.columns, &table.done);
            (!self.is_look_up(&input, &table.done)).then_some((input, time))
        };
        let parents = table.reads.iter().filter(|(_, read)| read.is_some()).filter_map(|(name, _)| of_parent(name));
        self.timed_sources(table).into_iter().chain(parents).collect()
    }
}

/// Whether it depends on the other rows if a row counts.
pub fn picks_rows(node: &LogicalPlan) -> bool {
    match node {
        LogicalPlan::Limit(_) => true,
        LogicalPlan::Filter(filter) => is_having(filter),
        _ => grouping_of(node) == Grouping::Picks,
    }
}

fn grouping_in(plan: &LogicalPlan) -> Grouping {
    let mut found = Grouping::None;
    // The visitor cannot fail.
    _ = plan.apply(|node| {
        found = found.max(grouping_of(node));
        Ok(TreeNodeRecursion::Continue)
    });
    found
}

pub fn grouping_of(node: &LogicalPlan) -> Grouping {
    let picks = |function: &Expr| match function.clone().unalias() {
        Expr::AggregateFunction(call) => ["max", "first_value", "last_value"].contains(&call.func.name()),
        _ => false,
    };
    match node {
        LogicalPlan::Aggregate(node) if !node.aggr_expr.iter().all(picks) => Grouping::Sums,
        LogicalPlan::Aggregate(_) | LogicalPlan::Window(_) | LogicalPlan::Distinct(_) => Grouping::Picks,
        _ => Grouping::None,
    }
}
