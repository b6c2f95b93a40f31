//! Runs a model's query over some of its past, only to see what rows that gives.

use std::sync::Arc;

use crate::apply::Work;
use crate::apply::batch::single_intervals;
use crate::apply::new_files::NewFiles;
use crate::apply::staging::{Candidate, StagedCatalog};
use crate::snapshot::{Manifest, Snapshot};
use crate::time::IntervalSet;

impl Work<'_> {
    /// A scratch table with the rows that the query gives for `times` now. A batch that fails is
    /// not `done` in it.
    pub fn recompute(
        &self,
        snapshot: &Snapshot,
        table: &Manifest,
        times: &IntervalSet,
        scratch: &mut NewFiles,
    ) -> Manifest {
        self.recompute_from(snapshot, table, times, &|_| {}, scratch)
    }

    /// As `recompute`, from the input that `choose_input` sets in the catalog.
    pub fn recompute_from(
        &self,
        snapshot: &Snapshot,
        table: &Manifest,
        times: &IntervalSet,
        choose_input: &dyn Fn(&mut StagedCatalog),
        scratch: &mut NewFiles,
    ) -> Manifest {
        let model = &snapshot.model;
        let mut rebuilt = Manifest {
            files: Vec::new(),
            done: IntervalSet::default(),
            ..table.clone()
        };
        let mut pending = self.conditions(snapshot).past_batches(table, times);
        pending.reverse();
        while let Some(interval) = pending.pop() {
            let window = self.window(interval);
            let mut catalog = self.staging.catalog(Some(&model.name));
            let this_model = if model.kind.is_merged() {
                &rebuilt
            } else {
                table
            };
            catalog.candidate = Some(Candidate::whole(Arc::new(this_model.clone())));
            choose_input(&mut catalog);
            let Ok(batch) = self.compute(snapshot, window, &rebuilt, &catalog, scratch) else {
                continue;
            };
            match self.combine(model, window, &rebuilt, &batch, scratch) {
                Ok(files) => {
                    rebuilt.files = files;
                    rebuilt.done = rebuilt.done.union(&interval.into());
                }
                // Intervals that were first merged one by one may hold a key once in each.
                Err(_) if model.unit.count(interval) > 1 => {
                    pending.extend(single_intervals(interval, model.unit).into_iter().rev());
                }
                Err(_) => {}
            }
        }
        rebuilt
    }
}
