//! The columns by which stored rows are compared with those that a build gives now.

use arrow::datatypes::DataType;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan};

use super::grouping::RowGrouping;
use super::shortfall::Shortfall;
use crate::engine::Rows;
use crate::engine::analysis::conditions::Conditions;
use crate::engine::analysis::conditions::batch_time::constants;
use crate::engine::analysis::conditions::models::ModelInput;
use crate::engine::analysis::conditions::outline::Outline;
use crate::engine::analysis::plans::{
    columns_of, definition, for_each_node, for_each_part_in_node, is_in_schema, substitute,
};
use crate::error::Result;
use crate::functions::{cast_operand, without_casts};
use crate::model::{Column, Kind, Model, Type, find_column};
use crate::snapshot::{Manifest, Snapshot, Trace};
use crate::time::{IntervalSet, TimeFormat};

impl Conditions<'_> {
    /// The columns that come out the same whenever they are built from the same input. In doubt a
    /// column counts.
    pub fn steady_columns(&self, table: &Manifest) -> Vec<Column> {
        let mut steady = self.stored_columns(table, |trace| !trace.volatile && !trace.arbitrary);
        if steady.is_empty() || !self.reads_clock_or_random_values() {
            steady = self.stored_columns(table, |trace| !trace.arbitrary);
        }
        steady
    }

    /// The position of the column that places a row in its interval: the time column, or else a
    /// time in the key or the partition. That may be a date, a timestamp, or text or a number that
    /// spells one.
    pub fn placing_column(&self) -> Option<usize> {
        let model = &self.snapshot.model;
        let columns = self.snapshot.query_columns();
        if let Some(time) = model.kind.time_column() {
            return find_column(columns, time);
        }
        let key = self.key_columns();
        let temporal = key
            .iter()
            .copied()
            .find(|position| columns[*position].of.is_temporal());
        temporal.or_else(|| key.into_iter().find(|position| self.spells_date(*position)))
    }

    /// The positions of the columns that decide which stored rows a batch replaces.
    pub fn key_columns(&self) -> Vec<usize> {
        let model = &self.snapshot.model;
        let columns = self.snapshot.query_columns();
        match model.kind.time_column() {
            Some(time) => Vec::from_iter(find_column(columns, time)),
            None => model
                .columns_in(model.kind.key().unwrap_or(&model.partitioned_by), columns)
                .unwrap_or_default(),
        }
    }

    /// Whether a column is the batch's date, as `@start_ds` is, or a date of the rows.
    fn spells_date(&self, position: usize) -> bool {
        let is_date = |value: &Expr| {
            let text = without_casts(value)
                .as_literal()
                .and_then(|value| value.try_as_str().flatten());
            text.is_some_and(|text| TimeFormat::new(None, false).parse(text).is_ok())
        };
        let data_type = &self.snapshot.query_columns()[position].of;
        let is_number = data_type.arrow().is_integer();
        // A copy of a source's number, such as an id, needs no binding.
        let is_computed = || {
            self.snapshot
                .lineage
                .columns
                .get(position)
                .is_some_and(|trace| !trace.is_copy)
        };
        let is_possible = *data_type == Type::Text || (is_number && is_computed());
        if !is_possible {
            return false;
        }
        let Ok(Outline { plan, .. }) = self.made_up_outline() else {
            return false;
        };
        let value = columns_of(&plan).swap_remove(position);
        match &constants(value.clone(), &plan)[..] {
            [] => is_spelled_date(value, &plan, is_number),
            constants => !is_number && constants.iter().all(is_date),
        }
    }

    /// The model as if it were by time range in its `placing_column`.
    pub fn by_placing_column(&self) -> Option<Model> {
        self.placing_column()
            .map(|position| self.by_column(position))
    }

    /// The model as if it were by time range in the column at `position`. Only a merged model
    /// changes.
    pub fn by_column(&self, position: usize) -> Model {
        let model = &self.snapshot.model;
        let column = &self.snapshot.query_columns()[position];
        let by_column = Kind::TimeRange {
            time_column: column.name.clone(),
            format: None,
        };
        Model {
            kind: if model.kind.is_merged() {
                by_column
            } else {
                model.kind.clone()
            },
            ..model.clone()
        }
    }

    /// The columns that read a look-up.
    pub fn looked_up_columns(&self, table: &Manifest) -> Vec<Column> {
        let is_looked_up = |input: &ModelInput| self.is_look_up(input, &table.done);
        self.stored_columns(table, |trace| {
            self.inputs_of(self.snapshot, trace)
                .iter()
                .any(is_looked_up)
        })
    }

    /// Whether the columns in `expressions` are made of the batch's time alone.
    pub fn read_no_input(&self, expressions: &[String]) -> bool {
        let Snapshot {
            model,
            columns,
            lineage,
            ..
        } = self.snapshot;
        let positions = model.columns_in(expressions, columns).unwrap_or_default();
        positions.iter().all(|at| {
            lineage
                .columns
                .get(*at)
                .is_none_or(|trace| trace.inputs.is_empty())
        })
    }

    /// Compares the `stored` rows with those that are built `again`. In the `outdated` intervals, a
    /// look-up's changed labels do not count.
    pub fn shortfall_apart_from_labels(
        &self,
        table: &Manifest,
        [stored, again]: [Rows; 2],
        outdated: &IntervalSet,
    ) -> Result<Shortfall> {
        let model = self.by_time(table);
        let compared = self.steady_columns(table);
        let found =
            self.engine
                .shortfall(&model, stored.clone(), Some(again.clone()), &compared)?;
        let relabelled = self.only_relabelled(
            table,
            [stored, again],
            &found.differing().intersect(outdated),
        )?;
        Ok(Shortfall {
            lacking: found.lacking.without(&relabelled),
            gaining: found.gaining.without(&relabelled),
            ..found
        })
    }

    /// The part of `times` in which the old and the new rows differ only in labels from look-ups,
    /// and in how those group them.
    fn only_relabelled(
        &self,
        table: &Manifest,
        [old, new]: [Rows; 2],
        times: &IntervalSet,
    ) -> Result<IntervalSet> {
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
        let is_summed =
            self.grouping() == RowGrouping::Sums && self.scans_unless_picking().is_some();
        let differing = if is_summed && others.iter().any(is_number) {
            engine
                .sums(&model, old, &others)?
                .differing_from(&engine.sums(&model, new, &others)?)
        } else {
            engine
                .shortfall(&model, old, Some(new), &others)?
                .differing()
        };
        Ok(times.without(&differing))
    }

    /// Whether the traced column is made of look-ups and nothing else.
    pub fn is_from_look_ups(&self, trace: &Trace, table: &Manifest) -> bool {
        let inputs = self.inputs_of(self.snapshot, trace);
        !trace.volatile
            && !inputs.is_empty()
            && inputs
                .iter()
                .all(|input| self.is_look_up(input, &table.done))
    }

    pub fn names_execution_time(&self) -> bool {
        let readers = self.models.with_views(self.snapshot);
        let mut mentioned = readers
            .iter()
            .flat_map(|reader| reader.model.variables_mentioned().unwrap_or_default());
        mentioned.any(|name| name.starts_with("execution_"))
    }

    fn reads_clock_or_random_values(&self) -> bool {
        let Ok(outline) = self.made_up_outline() else {
            return true;
        };
        self.names_execution_time() || outline.reads_clock || has_volatile_call(&outline.plan)
    }

    pub fn stored_columns(
        &self,
        table: &Manifest,
        is_wanted: impl Fn(&Trace) -> bool,
    ) -> Vec<Column> {
        let traced = self
            .snapshot
            .columns
            .iter()
            .zip(&self.snapshot.lineage.columns);
        let wanted =
            traced.filter(|(column, trace)| table.columns.contains(column) && is_wanted(trace));
        wanted.map(|(column, _)| column.clone()).collect()
    }

    /// The tables and files that a column of `reader` is made from, through views.
    #[recursive::recursive]
    pub fn inputs_of(&self, reader: &Snapshot, trace: &Trace) -> Vec<ModelInput> {
        let mut inputs = Vec::new();
        for crate::snapshot::InputColumn(table, column) in &trace.inputs {
            let sources = reader
                .sources
                .iter()
                .filter(|(source, _)| source.to_string() == *table);
            inputs.extend(sources.map(|(source, _)| ModelInput::Files(source.paths.clone())));
            let Some(parent) = self.models.parent_named(reader, table) else {
                continue;
            };
            if parent.model.kind.is_stored() {
                inputs.push(ModelInput::Table(parent.name().clone()));
            } else if let Some(trace) =
                find_column(&parent.columns, column).and_then(|at| parent.lineage.columns.get(at))
            {
                inputs.extend(self.inputs_of(parent, trace));
            }
        }
        inputs
    }
}

/// Whether `value` is a date as text in the form `2026-01-31`, or with `is_number` in the form
/// `20260131`.
#[recursive::recursive]
fn is_spelled_date(value: Expr, plan: &LogicalPlan, is_number: bool) -> bool {
    let (value, node) = definition(value, plan);
    if let (Some(_), LogicalPlan::Aggregate(groups)) = (value.try_as_col(), node) {
        let below = substitute(&value, &groups.schema, &groups.group_expr);
        return is_in_schema(&below, groups.input.schema())
            && is_spelled_date(below, &groups.input, is_number);
    }
    let is_date = |operand: &Expr| {
        operand
            .get_type(node.schema())
            .is_ok_and(|data_type| data_type == DataType::Date32)
    };
    let format = if is_number { "%Y%m%d" } else { "%Y-%m-%d" };
    let is_format = |part: &Expr| {
        part.as_literal().and_then(|literal| literal.try_as_str()) == Some(Some(format))
    };
    match without_casts(&value) {
        Expr::ScalarFunction(call) if call.name().contains("strftime") => {
            call.args.iter().any(is_format)
        }
        _ => !is_number && cast_operand(&value).is_some_and(is_date),
    }
}

fn has_volatile_call(plan: &LogicalPlan) -> bool {
    let mut found = false;
    for_each_node(plan, |node| {
        for_each_part_in_node(node, |part| found |= part.is_volatile_node())
    });
    found
}
