//! The columns in which a model may keep a daily copy of its look-ups, as of each day's stock.

use datafusion::logical_expr::LogicalPlan;

use super::conditions::Conditions;
use super::outline::{Outline, nodes_where};
use crate::model::{Column, Window};
use crate::snapshot::{Manifest, Trace};

impl Conditions<'_> {
    /// Where the time is only that of the batch or of a calendar, those that hold how look-ups stood then.
    pub fn copied_columns(&self, table: &Manifest) -> Vec<Column> {
        let is_of_no_rows =
            |time: &Trace| self.inputs_of(self.snapshot, time).iter().all(|input| self.is_list_of_days(input));
        match self.time_trace() {
            Some(_) if self.has_branch_of_look_ups(table) => self.looked_up_columns(table),
            Some(time) if is_of_no_rows(time) => {
                self.stored_columns(table, |trace| self.is_from_look_ups(trace, table))
            }
            _ => Vec::new(),
        }
    }

    /// Whether it is a model by time range whose time is that of the batch alone.
    pub fn has_time_of_batch(&self) -> bool {
        !self.snapshot.model.kind.is_merged() && self.time_trace().is_some_and(|time| time.inputs.is_empty())
    }

    fn time_trace(&self) -> Option<&Trace> {
        self.snapshot.lineage.columns.get(self.placing_column()?)
    }

    /// Whether a UNION puts rows of look-ups alone beside rows that are chosen by time.
    fn has_branch_of_look_ups(&self, table: &Manifest) -> bool {
        let Ok(outline) = Outline::of(self.engine, self.models, self.snapshot, Window::made_up(0)) else {
            return false;
        };
        let is_of_look_ups = |branch: &&LogicalPlan| {
            let mut inputs: Vec<_> = outline.scans_below(branch).into_iter().flatten().collect();
            inputs.retain(|input| !self.is_list_of_days(input));
            !inputs.is_empty() && inputs.iter().all(|input| self.is_look_up(input, &table.done))
        };
        let unions = nodes_where(&outline.plan, |node| matches!(node, LogicalPlan::Union(_)));
        let branches = unions.iter().map(LogicalPlan::inputs);
        branches.into_iter().any(|branches| branches.iter().any(is_of_look_ups) && !branches.iter().all(is_of_look_ups))
    }
}
