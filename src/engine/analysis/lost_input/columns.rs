//! The columns by which stored rows are held against those that a build gives now.

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan};

use super::grouping::Grouping;
use super::shortfall::Shortfall;
use crate::engine::Rows;
use crate::engine::analysis::conditions::Conditions;
use crate::engine::analysis::conditions::batch_time::constants;
use crate::engine::analysis::conditions::models::Input;
use crate::engine::analysis::conditions::outline::Outline;
use crate::engine::analysis::plans::{columns_of, definition, is_over, substitute};
use crate::error::Result;
use crate::functions::{cast_operand, without_casts};
use crate::model::{Column, Kind, Model, Type, Window, find_column};
use crate::snapshot::{Manifest, Snapshot, Trace};
use crate::time::{IntervalSet, TimeFormat};

impl Conditions<'_> {
    /// Those that come out the same whenever they are built from the same input. In doubt a column counts.
    pub fn steady_columns(&self, table: &Manifest) -> Vec<Column> {
        let mut steady = self.stored_columns(table, |trace| !trace.volatile && !trace.arbitrary);
        if steady.is_empty() || !self.reads_clock_or_chance() {
            steady = self.stored_columns(table, |trace| !trace.arbitrary);
        }
        steady
    }

    /// The position of the time column, or else of a time in the key or the partition: a date or a timestamp, or text
    /// or a number that spells one.
    pub fn placing_column(&self) -> Option<usize> {
        let model = &self.snapshot.model;
        let columns = self.snapshot.query_columns();
        if let Some(time) = model.kind.time_column() {
            return find_column(columns, time);
        }
        let key = self.key_columns();
        let temporal = key.iter().copied().find(|position| columns[*position].of.is_temporal());
        temporal.or_else(|| key.into_iter().find(|position| self.spells_date(*position)))
    }

    /// The positions of those that decide which stored rows a batch replaces.
    pub fn key_columns(&self) -> Vec<usize> {
        let model = &self.snapshot.model;
        let columns = self.snapshot.query_columns();
        match model.kind.time_column() {
            Some(time) => Vec::from_iter(find_column(columns, time)),
            None => model.columns_in(model.kind.key().unwrap_or(&model.partitioned_by), columns).unwrap_or_default(),
        }
    }

    /// Whether a column is the batch's date, as `@start_ds` is, or a date of the rows.
    fn spells_date(&self, position: usize) -> bool {
        let is_date = |value: &Expr| {
            let text = without_casts(value).as_literal().and_then(|value| value.try_as_str().flatten());
            text.is_some_and(|text| TimeFormat::new(None, false).parse(text).is_ok())
        };
        let outline = || Outline::of(self.engine, self.models, self.snapshot, Window::made_up(0)).ok();
        let of = &self.snapshot.query_columns()[position].of;
        let is_number = of.arrow().is_integer();
        // A copy of a source's number, such as an id, needs no binding.
        let is_computed = || self.snapshot.lineage.columns.get(position).is_some_and(|trace| !trace.is_copy);
        let is_possible = *of == Type::Text || (is_number && is_computed());
        let Some(Outline { plan, .. }) = is_possible.then(outline).flatten() else { return false };
        let value = columns_of(&plan).swap_remove(position);
        match &constants(value.clone(), &plan)[..] {
            [] => is_spelled_date(value, &plan, is_number),
            constants => !is_number && constants.iter().all(is_date),
        }
    }

    /// The model, as one by time range in that column.
    pub fn by_placing_column(&self) -> Option<Model> {
        self.placing_column().map(|position| self.by_column(position))
    }

    pub fn by_column(&self, position: usize) -> Model {
        let model = &self.snapshot.model;
        let column = &self.snapshot.query_columns()[position];
        let by_column = Kind::TimeRange { time_column: column.name.clone(), format: None };
        Model { kind: if model.kind.is_merged() { by_column } else { model.kind.clone() }, ..model.clone() }
    }

    /// Those that a look-up has a part in.
    pub fn looked_up_columns(&self, table: &Manifest) -> Vec<Column> {
        let is_looked_up = |input: &Input| self.is_look_up(input, &table.done);
        self.stored_columns(table, |trace| self.inputs_of(self.snapshot, trace).iter().any(is_looked_up))
    }

    /// Whether the columns in `expressions` are made of the batch's time alone.
    pub fn read_no_input(&self, expressions: &[String]) -> bool {
        let Snapshot { model, columns, lineage, .. } = self.snapshot;
        let positions = model.columns_in(expressions, columns).unwrap_or_default();
        positions.iter().all(|at| lineage.columns.get(*at).is_none_or(|trace| trace.inputs.is_empty()))
    }

    /// Where the rows that come `again` fall short of the `stored` ones. In `outdated`, other labels do not count.
    pub fn shortfall_apart_from_labels(
        &self,
        table: &Manifest,
        [stored, again]: [Rows; 2],
        outdated: &IntervalSet,
    ) -> Result<Shortfall> {
        let model = self.by_time(table);
        let compared = self.steady_columns(table);
        let found = self.engine.shortfall(&model, stored.clone(), Some(again.clone()), &compared)?;
        let relabelled = self.only_relabelled(table, [stored, again], &found.differing().intersect(outdated))?;
        Ok(Shortfall {
            lacking: found.lacking.without(&relabelled),
            gaining: found.gaining.without(&relabelled),
            ..found
        })
    }

    /// The part of `times` in which two sets of the table's rows differ only by look-ups' labels, and how those group them.
    fn only_relabelled(&self, table: &Manifest, [old, new]: [Rows; 2], times: &IntervalSet) -> Result<IntervalSet> {
        if times.is_empty() {
            return Ok(IntervalSet::default());
        }
        let engine = self.engine;
        let model = self.by_time(table);
        let mut others = self.steady_columns(table);
        let labels = self.stored_columns(table, |trace| self.is_from_look_ups(trace, table));
        let is_number = |column: &Column| column.of.arrow().is_numeric();
        let is_label = |column: &Column| labels.contains(column) && !is_number(column);
        if !others.iter().any(is_label) {
            return Ok(IntervalSet::default());
        }
        others.retain(|column| !is_label(column));
        // Where a lost row has taken another's place, the sums may be the same.
        let is_summed = self.grouping() == Grouping::Sums && self.scans_unless_picking().is_some();
        let differing = if is_summed && others.iter().any(is_number) {
            engine.sums(&model, old, &others)?.differing_from(&engine.sums(&model, new, &others)?)
        } else {
            engine.shortfall(&model, old, Some(new), &others)?.differing()
        };
        Ok(times.without(&differing))
    }

    pub fn is_from_look_ups(&self, trace: &Trace, table: &Manifest) -> bool {
        let inputs = self.inputs_of(self.snapshot, trace);
        !trace.volatile && !inputs.is_empty() && inputs.iter().all(|input| self.is_look_up(input, &table.done))
    }

    pub fn names_execution_time(&self) -> bool {
        let readers = self.models.with_views(self.snapshot);
        let mut mentioned = readers.iter().flat_map(|reader| reader.model.variables_mentioned().unwrap_or_default());
        mentioned.any(|name| name.starts_with("execution_"))
    }

    fn reads_clock_or_chance(&self) -> bool {
        let outline = Outline::of(self.engine, self.models, self.snapshot, Window::made_up(0));
        self.names_execution_time() || !outline.is_ok_and(|outline| !outline.reads_clock && !has_chance(&outline.plan))
    }

    pub fn stored_columns(&self, table: &Manifest, is_wanted: impl Fn(&Trace) -> bool) -> Vec<Column> {
        let traced = self.snapshot.columns.iter().zip(&self.snapshot.lineage.columns);
        let wanted = traced.filter(|(column, trace)| table.columns.contains(column) && is_wanted(trace));
        wanted.map(|(column, _)| column.clone()).collect()
    }

    /// The tables and files that a column of `reader` is made from, through views.
    #[recursive::recursive]
    pub fn inputs_of(&self, reader: &Snapshot, trace: &Trace) -> Vec<Input> {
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

/// Whether it is a date that is cast to text or formatted as such a cast would, or else a number such as `20260131`.
#[recursive::recursive]
fn is_spelled_date(value: Expr, plan: &LogicalPlan, is_number: bool) -> bool {
    let (value, node) = definition(value, plan);
    if let (Some(_), LogicalPlan::Aggregate(groups)) = (value.try_as_col(), node) {
        let below = substitute(&value, &groups.schema, &groups.group_expr);
        return is_over(&below, groups.input.schema()) && is_spelled_date(below, &groups.input, is_number);
    }
    let is_date = |operand: &Expr| operand.get_type(node.schema()).is_ok_and(|of| of == DataType::Date32);
    let format = if is_number { "%Y%m%d" } else { "%Y-%m-%d" };
    let is_format = |part: &Expr| part.as_literal().and_then(|given| given.try_as_str()) == Some(Some(format));
    match without_casts(&value) {
        Expr::ScalarFunction(call) if call.name().contains("strftime") => call.args.iter().any(is_format),
        _ => !is_number && cast_operand(&value).is_some_and(is_date),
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
