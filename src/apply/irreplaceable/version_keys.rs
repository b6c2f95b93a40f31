//! For a model that deduplicates rows but does not select their key: records the keys that count in
//! each interval, so that a later version is still noticed once the interval's files have gone.

use super::explanations::{loss_cause, recovery_hint};
use crate::apply::Work;
use crate::engine::{Rows, Versions};
use crate::error::{Error, Result};
use crate::plan::Task;
use crate::snapshot::{Arrival, Manifest};
use crate::time::{Interval, IntervalSet};

impl Work<'_> {
    /// `built` is what was just built.
    pub fn record_version_keys(&self, task: &Task, built: Interval, table: &mut Manifest) {
        let Some(versions) = self.deduplicated_versions(task, table, built) else {
            return;
        };
        if versions.has_key() {
            return;
        }
        let mut times = table
            .valid()
            .union(&built.into())
            .without(&table.inputs.irreplaceable());
        // A FULL parent may still have the rows of files that have gone.
        let changes = self
            .context
            .engine
            .changed_files(table.inputs.all_sources());
        if !changes.is_ok_and(|changes| changes.is_empty()) {
            times = times.without(&table.inputs.versions.recorded);
        }
        let counted = match self.query_down_to_sources(task, built) {
            Ok(Some(query)) => versions.counted_keys(&query, &times),
            Ok(None) => return,
            Err(error) => Err(error),
        };
        let record = &mut table.inputs.versions;
        match counted {
            Ok(mut keys) => {
                for (start, earlier) in record.keys_in(&record.recorded.without(&times)) {
                    keys.insert(*start, earlier.clone());
                }
                record.keys = keys;
                record.failed = record.failed.without(&times);
                record.recorded = record.recorded.union(&times);
            }
            // The fault may lie in a row that no batch reads, and the rows are right for as long as
            // their files stay.
            Err(error) => {
                record.failed = record.failed.union(&times);
                let name = &table.model;
                self.warn(format!(
                    "{name} needs its files to stay, as the keys of its rows cannot be noted: \
                     {error}"
                ));
            }
        }
    }

    /// The part of `times` that has a version of a key that is recorded for `lost`.
    pub(super) fn times_with_lost_keys(
        &self,
        task: &Task,
        versions: &Versions,
        query: &Rows,
        times: &IntervalSet,
        lost: &IntervalSet,
        table: &Manifest,
    ) -> Result<IntervalSet> {
        let record = &table.inputs.versions;
        let new = times.without(&table.done);
        let unknown = lost.without(&record.recorded);
        if !unknown.is_empty() && !new.is_empty() && record.arrival == Arrival::Drops {
            let name = task.snapshot.name();
            let cause = loss_cause(table, &unknown);
            let text = format!(
                "{name} deduplicates the rows of {new} without those of {unknown}, whose keys are \
                 not known: {cause}"
            );
            if !unknown.intersect(&record.failed).is_empty()
                && !task.snapshot.model.keeps_finished_intervals()
            {
                let back = recovery_hint(table);
                return Err(Error::invalid(text).hint(format!(
                    "{back}, or set `on_late_data warn` to go on without them"
                )));
            }
            self.warn_of_late_data(text);
        }
        let kept: Vec<_> = record.keys_in(lost).map(|(_, keys)| keys).collect();
        if kept.is_empty() {
            Ok(IntervalSet::default())
        } else {
            versions.with_keys_of(query, times, &kept)
        }
    }
}
