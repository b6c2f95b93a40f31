//! How a model reads each of its sources, and which intervals read a source's rows of some times.

use crate::dialect::Dialect;
use crate::engine::analysis::conditions::Conditions;
use crate::engine::analysis::conditions::models::ModelInput;
use crate::engine::analysis::conditions::outline::planned_source;
use crate::model::{Column, Source};
use crate::snapshot::{Inputs, Manifest, Snapshot, SourceRead};
use crate::time::{Interval, IntervalSet};

/// How a model reads one source.
#[derive(Clone)]
pub struct SourceReader<'a> {
    pub input: ModelInput,
    pub planned: &'a (Source, Vec<Column>),
    pub dialect: Dialect,
    /// The date or timestamp column by which its rows are chosen, if there is just one.
    pub time: Option<&'a Column>,
}

impl<'a> Conditions<'a> {
    /// How the model reads `source`. `None` where the paths hold the batch's time, and so tell by
    /// themselves which interval a file belongs to.
    pub fn reader(&self, source: &SourceRead, among: &IntervalSet) -> Option<SourceReader<'a>> {
        if source.batch.is_some() {
            return None;
        }
        self.reader_in(&self.models.with_views(self.snapshot), &source.paths, among)
    }

    /// How the model reads the source at `paths`, which one of `models` names.
    pub fn reader_in(
        &self,
        models: &[&'a Snapshot],
        paths: &[String],
        among: &IntervalSet,
    ) -> Option<SourceReader<'a>> {
        let (planned, dialect) = planned_source(models, paths)?;
        let input = ModelInput::Files(paths.to_vec());
        let time = self.time_column(&input, &planned.1, among);
        Some(SourceReader {
            input,
            planned,
            dialect,
            time,
        })
    }

    /// The sources that are read by the batch's time, each with the one date or timestamp column
    /// that chooses its rows.
    pub fn timed_sources(&self, table: &Manifest) -> Vec<(ModelInput, Option<&'a Column>)> {
        let readers = table
            .inputs
            .sources
            .iter()
            .filter_map(|source| self.reader(source, &table.done));
        let timed = readers.filter(|reader| !self.is_look_up(&reader.input, &table.done));
        timed.map(|reader| (reader.input, reader.time)).collect()
    }

    /// The part of `among` that reads rows of `times` from the model's source files.
    pub fn reach_in_sources(
        &self,
        inputs: &Inputs,
        times: &IntervalSet,
        among: &IntervalSet,
    ) -> IntervalSet {
        let mut reached = IntervalSet::default();
        for reader in inputs
            .sources
            .iter()
            .filter_map(|source| self.reader(source, among))
        {
            let Some(column) = reader.time else { continue };
            for span in times.iter() {
                reached = reached.union(&self.reach_of_span(&reader.input, column, span, among));
            }
        }
        reached
    }

    /// The part of `done` that reads a file's rows of `time`, or all of it if they cannot be
    /// placed.
    pub(super) fn reach_of_file(
        &self,
        reader: Option<&SourceReader>,
        time: Option<Interval>,
        done: &IntervalSet,
    ) -> IntervalSet {
        match (reader, time) {
            (
                Some(SourceReader {
                    input,
                    time: Some(column),
                    ..
                }),
                Some(time),
            ) => self.reach_of_span(input, column, time, done),
            _ => done.clone(),
        }
    }
}
