//! Finds the columns in which a model keeps a daily copy of its look-ups, as `SELECT @end_date AS
//! day, * FROM stock` does.

use datafusion::logical_expr::{Expr, LogicalPlan};

use crate::engine::analysis::conditions::Conditions;
use crate::engine::analysis::conditions::batch_time::constants;
use crate::engine::analysis::conditions::outline::Outline;
use crate::engine::analysis::plans::{columns_of, nodes_where};
use crate::model::{Column, Window};
use crate::snapshot::{Manifest, Trace};

impl Conditions<'_> {
    /// The columns that may record how look-ups stood, if the model's time comes only from the
    /// batch or a calendar. A column that reads no input counts too, since it may be a `count(*)`.
    pub fn copied_columns(&self, table: &Manifest) -> Vec<Column> {
        let is_of_batch_or_calendar = |time: &Trace| {
            self.inputs_of(self.snapshot, time)
                .iter()
                .all(|input| self.is_plain_calendar(input))
        };
        let reads_no_column =
            |trace: &Trace| trace.inputs.is_empty() && !trace.volatile && !trace.arbitrary;
        match self.time_trace() {
            Some(time) if self.has_branch_of_look_ups(table, time) => self.steady_columns(table),
            Some(time) if is_of_batch_or_calendar(time) => self.stored_columns(table, |trace| {
                self.is_from_look_ups(trace, table) || reads_no_column(trace)
            }),
            _ => Vec::new(),
        }
    }

    /// The columns that may hold a `count(*)` of look-ups, as opposed to a constant or a part of
    /// the batch's time.
    pub fn counting_columns(&self, table: &Manifest) -> Vec<Column> {
        let Ok(outline) = self.made_up_outline() else {
            return Vec::new();
        };
        let counts = |node: &LogicalPlan| {
            matches!(node, LogicalPlan::Aggregate(_))
                && self.reads_only_look_ups(table, &outline, node)
        };
        if nodes_where(&outline.plan, counts).is_empty() {
            return Vec::new();
        }
        let may_count = |(column, value): &(&Column, Expr)| {
            column.of.arrow().is_numeric() && constants(value.clone(), &outline.plan).is_empty()
        };
        let columns = self
            .snapshot
            .query_columns()
            .iter()
            .zip(columns_of(&outline.plan));
        columns
            .filter(may_count)
            .map(|(column, _)| column.clone())
            .collect()
    }

    /// Whether it is a model by time range whose time is that of the batch alone.
    pub fn has_time_of_batch(&self) -> bool {
        !self.snapshot.model.kind.is_merged()
            && self.time_trace().is_some_and(|time| time.inputs.is_empty())
    }

    /// The lineage of the `placing_column`.
    pub fn time_trace(&self) -> Option<&Trace> {
        self.snapshot.lineage.columns.get(self.placing_column()?)
    }

    /// Whether a UNION puts rows of look-ups alone, with the batch's time, beside rows that are
    /// chosen by time.
    fn has_branch_of_look_ups(&self, table: &Manifest, time: &Trace) -> bool {
        let window = Window::made_up(0);
        let Ok(outline) = Outline::new(self.engine, self.models, self.snapshot, window) else {
            return false;
        };
        let is_of_look_ups =
            |branch: &&LogicalPlan| self.reads_only_look_ups(table, &outline, branch);
        let is_mixed = |node: &LogicalPlan| {
            let branches = node.inputs();
            matches!(node, LogicalPlan::Union(_))
                && branches.iter().any(is_of_look_ups)
                && !branches.iter().all(is_of_look_ups)
        };
        // In a merged model a look-up's rows may have times of their own.
        !nodes_where(&outline.plan, is_mixed).is_empty()
            && (!self.snapshot.model.kind.is_merged()
                || self
                    .batch_times(window.interval)
                    .is_some_and(|times| !times.is_empty())
                || self
                    .inputs_of(self.snapshot, time)
                    .iter()
                    .any(|input| self.is_plain_calendar(input)))
    }

    fn reads_only_look_ups(&self, table: &Manifest, outline: &Outline, node: &LogicalPlan) -> bool {
        let mut inputs: Vec<_> = outline.scans_below(node).into_iter().flatten().collect();
        inputs.retain(|input| !self.is_plain_calendar(input));
        !inputs.is_empty()
            && inputs
                .iter()
                .all(|input| self.is_look_up(input, &table.done))
    }
}
