//! The columns by which stored rows are held against those that a build gives now, and placed in their intervals.

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, LogicalPlan};

use super::conditions::Conditions;
use super::outline::{Input, Outline};
use crate::model::{Column, Kind, Window, find_column};
use crate::name::ModelName;
use crate::snapshot::{Manifest, Snapshot, Trace};
use crate::time::IntervalSet;

/// A merged model's own copy of the time by which it chooses its rows.
pub struct TimeCopy {
    pub column: String,
    /// A row is read by just the interval that its time lies in, and in a model by partition, so is its whole partition.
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
        let (snapshot, last) = (self.snapshot, self.last_of(table.done.span()?));
        let of_parent = |name: &ModelName| {
            let (parent, input) = (self.models.get(name)?, Input::Table(name.clone()));
            let time = self.time_column(&input, &parent.columns, &table.done)?;
            Some((input, time))
        };
        let parents = table.reads.iter().filter(|(_, read)| read.is_some()).filter_map(|(name, _)| of_parent(name));
        let timed: Vec<(Input, &Column)> = self.timed_sources(table).into_iter().chain(parents).collect();
        let (_, time) = timed.first()?;
        let mut traced = snapshot.columns.iter().zip(&snapshot.lineage.columns);
        let (column, _) =
            traced.find(|(own, trace)| own.of.is_temporal() && self.copies(snapshot, trace, &time.name))?;
        let (model, around) = (&snapshot.model, IntervalSet::from(last).extend(snapshot.model.unit, 1, 1));
        let is_read_once =
            |(input, time): &(Input, &Column)| self.reach_of_span(input, time, last, &around) == last.into();
        let is_partition = || {
            let positions = model.columns_in(&model.partitioned_by, &snapshot.columns).unwrap_or_default();
            positions.iter().any(|position| snapshot.columns[*position] == *column)
        };
        let is_exact = timed.iter().all(is_read_once) && (model.kind != Kind::Partition || is_partition());
        Some(TimeCopy { column: column.name.clone(), is_exact })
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

    /// Whether one of its rows may be made of several of a source's, here or in a model above that keeps nothing.
    pub fn groups_rows(&self) -> bool {
        let groups = |model: &Snapshot| {
            let Ok(outline) = Outline::of(self.engine, self.models, model, Window::made_up(0)) else {
                return model.model.kind.seed_content().is_none();
            };
            let sums_up =
                |node: &LogicalPlan| Ok(matches!(node, LogicalPlan::Aggregate(node) if !node.aggr_expr.is_empty()));
            outline.plan.exists(sums_up).unwrap_or(true)
        };
        groups(self.snapshot) || self.snapshot.parents.iter().flat_map(|name| self.keeping_nothing(name)).any(groups)
    }

    /// Those that come out the same whenever they are built from the same input. In doubt a column counts.
    pub fn steady_columns(&self, table: &Manifest) -> Vec<Column> {
        let mut steady = self.stored_columns(table, |trace| !trace.volatile && !trace.arbitrary);
        if steady.is_empty() || !self.reads_clock_or_chance() {
            steady = self.stored_columns(table, |trace| !trace.arbitrary);
        }
        steady
    }

    /// Where the time is only that of the batch, those that hold how look-ups stood then, as a day's stock does.
    pub fn copied_columns(&self, table: &Manifest) -> Vec<Column> {
        let snapshot = self.snapshot;
        let time = snapshot.model.kind.time_column().and_then(|name| find_column(&snapshot.columns, name));
        if !time.and_then(|index| snapshot.lineage.columns.get(index)).is_some_and(|time| time.inputs.is_empty()) {
            return Vec::new();
        }
        self.stored_columns(table, |trace| {
            let inputs = self.inputs_of(snapshot, trace);
            !trace.volatile && !inputs.is_empty() && inputs.iter().all(|input| self.is_look_up(input, &table.done))
        })
    }

    pub(super) fn names_execution_time(&self) -> bool {
        let readers = self.models.with_views(self.snapshot);
        let mut mentioned = readers.iter().flat_map(|reader| reader.model.variables_mentioned().unwrap_or_default());
        mentioned.any(|name| name.starts_with("execution_"))
    }

    fn reads_clock_or_chance(&self) -> bool {
        let outline = Outline::of(self.engine, self.models, self.snapshot, Window::made_up(0));
        self.names_execution_time() || !outline.is_ok_and(|outline| !outline.reads_clock && !has_chance(&outline.plan))
    }

    fn stored_columns(&self, table: &Manifest, is_wanted: impl Fn(&Trace) -> bool) -> Vec<Column> {
        let traced = self.snapshot.columns.iter().zip(&self.snapshot.lineage.columns);
        let wanted = traced.filter(|(column, trace)| table.columns.contains(column) && is_wanted(trace));
        wanted.map(|(column, _)| column.clone()).collect()
    }

    /// The tables and files that a column of `reader` is made from, through views.
    #[recursive::recursive]
    fn inputs_of(&self, reader: &Snapshot, trace: &Trace) -> Vec<Input> {
        let mut inputs = Vec::new();
        for crate::snapshot::Input(table, column) in &trace.inputs {
            let sources = reader.sources.iter().filter(|(source, _)| source.to_string() == *table);
            inputs.extend(sources.map(|(source, _)| Input::Files(source.paths.clone())));
            let parent = reader.parents.iter().find(|parent| parent.as_str() == table);
            let Some(parent) = parent.and_then(|name| self.models.get(name)) else { continue };
            if parent.model.kind.is_stored() {
                inputs.push(Input::Table(parent.name().clone()));
            } else if let Some(trace) =
                find_column(&parent.columns, column).and_then(|at| parent.lineage.columns.get(at))
            {
                inputs.extend(self.inputs_of(parent, trace));
            }
        }
        inputs
    }
}

fn has_chance(plan: &LogicalPlan) -> bool {
    let mut found = false;
    let mut look = |expr: &Expr| {
        found |= expr.is_volatile_node();
        Ok(TreeNodeRecursion::Continue)
    };
    // The visitors cannot fail.
    let _ = plan.apply_with_subqueries(|node| node.apply_expressions(|expr| expr.apply(&mut look)));
    found
}
