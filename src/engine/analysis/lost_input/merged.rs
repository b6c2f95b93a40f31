//! Places the stored rows of a merged model in time. They belong to no interval by themselves, but
//! the query may select the time by which it chose them.

use crate::engine::analysis::conditions::Conditions;
use crate::engine::analysis::conditions::aggregates::is_greatest;
use crate::engine::analysis::conditions::models::ModelInput;
use crate::engine::analysis::plans::columns_of;
use crate::model::{Column, Kind, Model, Type, find_column};
use crate::name::ModelName;
use crate::snapshot::{Manifest, Snapshot, Trace};
use crate::time::{Interval, IntervalSet, Timestamp};

/// The column in which a merged model keeps the time by which it chooses its rows.
pub struct TimeCopy {
    pub column: String,
    /// Each row comes from just the interval that its time lies in. In a model by partition, so
    /// does its whole partition.
    pub is_exact: bool,
}

impl TimeCopy {
    /// A kind by which `Rows::within` gives the stored rows of some intervals.
    pub fn as_time_range(&self) -> Option<Kind> {
        self.is_exact.then(|| Kind::TimeRange {
            time_column: self.column.clone(),
            format: None,
        })
    }
}

impl Conditions<'_> {
    /// The column that best tells which interval a stored row came from.
    pub fn time_copy(&self, table: &Manifest) -> Option<TimeCopy> {
        let timed = self.timed_inputs(table);
        let last = self.last_of(table.done.span()?);
        let copies = timed
            .iter()
            .filter_map(|(_, time)| self.copy_of((*time)?, &timed, last));
        let copy = copies
            .min_by_key(|copy| !copy.is_exact)
            .or_else(|| self.copy_of_batch_time(last));
        if copy.as_ref().is_some_and(|copy| copy.is_exact) {
            return copy;
        }
        let readers = table
            .inputs
            .sources
            .iter()
            .filter_map(|source| self.reader(source, &table.done));
        let mut computed = readers.filter_map(|reader| self.column_of_dates(&reader, last));
        if let Some(column) = computed.find(|column| self.keeps_partitions_whole(column)) {
            return Some(TimeCopy {
                column: column.name.clone(),
                is_exact: true,
            });
        }
        // No condition reaches the files of deduplicated rows, but one may hold their time to the
        // batch.
        let versions = self
            .versions(last)
            .filter(|versions| self.lie_in(versions, last) == Some(true));
        let column =
            versions.and_then(|versions| versions.by_time.kind.time_column().map(str::to_owned));
        column
            .map(|column| TimeCopy {
                column,
                is_exact: true,
            })
            .or(copy)
    }

    /// The model's column that copies the input's column `time`, or else holds its latest value in
    /// each group.
    fn copy_of(
        &self,
        time: &Column,
        timed: &[(ModelInput, Option<&Column>)],
        last: Interval,
    ) -> Option<TimeCopy> {
        let snapshot = self.snapshot;
        let holds_time = |candidate: &Column| {
            candidate.of.is_temporal() || (candidate.of == Type::Text && time.of == Type::Date)
        };
        let traced = snapshot.columns.iter().zip(&snapshot.lineage.columns);
        let copies = traced.filter(|(candidate, trace)| {
            holds_time(candidate) && self.copies(snapshot, trace, &time.name)
        });
        let Some((column, trace)) = copies.min_by_key(|(candidate, _)| candidate.of == Type::Text)
        else {
            return self.latest_time(time).map(|column| TimeCopy {
                column: column.name.clone(),
                is_exact: false,
            });
        };
        let around = IntervalSet::from(last).extend(snapshot.model.unit, 1, 1);
        let is_read_once = |input: &ModelInput| {
            let time = timed
                .iter()
                .find(|(timed, _)| timed == input)
                .and_then(|(_, time)| *time);
            time.is_some_and(|time| self.reach_of_span(input, time, last, &around) == last.into())
        };
        let origins = self.inputs_of(snapshot, trace);
        let is_exact = !origins.is_empty()
            && origins.iter().all(is_read_once)
            && self.keeps_partitions_whole(column);
        Some(TimeCopy {
            column: column.name.clone(),
            is_exact,
        })
    }

    /// Whether all the rows of a partition have one value in `column`, or the model has no
    /// partitions.
    fn keeps_partitions_whole(&self, column: &Column) -> bool {
        let Snapshot { model, columns, .. } = self.snapshot;
        let positions = || {
            model
                .columns_in(&model.partitioned_by, columns)
                .unwrap_or_default()
        };
        model.kind != Kind::Partition
            || positions()
                .iter()
                .any(|position| columns[*position] == *column)
    }

    /// The model, as one by time range if it is merged and its rows can be placed in their
    /// intervals.
    pub fn by_time(&self, table: &Manifest) -> Model {
        let model = &self.snapshot.model;
        if model.kind.is_merged()
            && let Some(kind) = self.time_copy(table).and_then(|time| time.as_time_range())
        {
            return Model {
                kind,
                ..model.clone()
            };
        }
        model.clone()
    }

    /// Whether each key or partition belongs to one interval.
    pub fn has_time_in_key(&self, table: &Manifest) -> bool {
        let key = self.key_columns();
        let columns = self.snapshot.query_columns();
        self.time_copy(table).is_some_and(|time| {
            time.is_exact && key.iter().any(|at| columns[*at].name == time.column)
        })
    }

    /// The column that holds the greatest `time` of each group.
    fn latest_time(&self, time: &Column) -> Option<&Column> {
        let plan = self.made_up_outline().ok()?.plan;
        let traced = self
            .snapshot
            .columns
            .iter()
            .zip(&self.snapshot.lineage.columns);
        for ((column, trace), value) in traced.zip(columns_of(&plan)) {
            let as_copy = Trace {
                is_copy: true,
                ..trace.clone()
            };
            if column.of.is_temporal()
                && self.copies(self.snapshot, &as_copy, &time.name)
                && is_greatest(value, &plan)
            {
                return Some(column);
            }
        }
        None
    }

    /// Whether the traced column is the one called `name` in a source or a table, through views.
    #[recursive::recursive]
    fn copies(&self, reader: &Snapshot, trace: &Trace, name: &str) -> bool {
        let is_named_column =
            |crate::snapshot::InputColumn(table, column): &crate::snapshot::InputColumn| match self
                .models
                .parent_named(reader, table)
                .filter(|view| !view.model.kind.is_stored())
            {
                Some(view) => find_column(&view.columns, column)
                    .and_then(|position| view.lineage.columns.get(position))
                    .is_some_and(|trace| self.copies(view, trace, name)),
                None => column == name,
            };
        trace.is_copy && !trace.inputs.is_empty() && trace.inputs.iter().all(is_named_column)
    }

    /// Whether a batch may read rows from before `until` of an input that can lose them. `None` if
    /// nothing tells.
    pub fn reads_before(
        &self,
        table: &Manifest,
        batch: Interval,
        until: Timestamp,
    ) -> Option<bool> {
        if !table.inputs.orphaned.is_empty() && self.is_daily_copy(&table.done) {
            return Some(true);
        }
        let mut inputs = self.timed_inputs(table);
        inputs.retain(|(input, _)| match input {
            ModelInput::Table(name) => !self.non_incremental_from(name).is_empty(),
            ModelInput::Files(_) => true,
        });
        let earlier = Interval::new(Timestamp::UNIX_EPOCH, until)?;
        let behind = self.down_to_sources();
        let reads = |(input, time): &(ModelInput, Option<&Column>)| {
            if let ModelInput::Table(name) = input {
                let mut sources = table.inputs.counted.get(name).into_iter().flatten();
                if sources.any(|source| {
                    !behind
                        .reach_behind(name, &source.paths, earlier, &batch.into())
                        .is_empty()
                }) {
                    return Some(true);
                }
            }
            if self.has_untested_scan(input, &table.done) {
                return self.sums_all_days(input, batch)?.then_some(true);
            }
            Some(
                !self
                    .reach_of_span(input, (*time)?, earlier, &batch.into())
                    .is_empty(),
            )
        };
        let answers: Vec<Option<bool>> = inputs.iter().map(reads).collect();
        if answers.contains(&Some(true)) {
            return Some(true);
        }
        if answers.contains(&None) {
            None
        } else {
            Some(false)
        }
    }

    /// The sources and stored parents that are no look-ups, each with the one date or timestamp
    /// column that chooses its rows.
    pub fn timed_inputs(&self, table: &Manifest) -> Vec<(ModelInput, Option<&Column>)> {
        let of_parent = |name: &ModelName| {
            let parent = self.models.get(name)?;
            let input = ModelInput::Table(name.clone());
            let time = self.time_column(&input, &parent.columns, &table.done);
            (!self.is_look_up(&input, &table.done)).then_some((input, time))
        };
        let parents = table
            .reads
            .iter()
            .filter(|(_, read)| read.is_some())
            .filter_map(|(name, _)| of_parent(name));
        self.timed_sources(table)
            .into_iter()
            .chain(parents)
            .collect()
    }
}
