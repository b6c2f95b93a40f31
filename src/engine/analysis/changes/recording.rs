//! What a build records about its source files, so that a later run can tell what has changed.

use rayon::prelude::*;

use super::listing::{FileStatus, SourceListing};
use crate::engine::analysis::conditions::Conditions;
use crate::engine::analysis::conditions::models::ModelInput;
use crate::engine::analysis::conditions::outline::Outline;
use crate::model::Window;
use crate::snapshot::{Inputs, Losses, OpId, SourceRead};
use crate::time::{Interval, IntervalSet, Timestamp};

/// Where paths hold the batch's time, the files of only so many batches are watched. That bounds
/// the manifest, and what an idle run has to list.
const BATCHES_WATCHED: usize = 500;

impl<'a> Conditions<'a> {
    /// Adds to an incremental model's `inputs` the sources that `batch` is the first to read. `now`
    /// is all that the batch reads.
    pub fn record(&self, inputs: &mut Inputs, now: Inputs, batch: Interval) {
        for mut source in now.sources {
            let is_same = |known: &&mut SourceRead| {
                known.paths == source.paths && known.batch.is_some() == source.batch.is_some()
            };
            if let Some(known) = inputs.sources.iter_mut().find(is_same) {
                known.batch = known
                    .batch
                    .zip(source.batch)
                    .map(|(earlier, batch)| earlier.hull(batch));
                continue;
            }
            // Files that cannot be read fail the build too, which says where.
            source.files = self
                .engine
                .sources
                .stamps(&source.paths)
                .unwrap_or_default();
            self.summarize_files(&mut source, &batch.into());
            inputs.sources.push(source);
        }
        inputs.sources.sort_by_key(|source| {
            std::cmp::Reverse(source.batch.map_or(Timestamp::MAX, Interval::end))
        });
        let unwatched = inputs
            .sources
            .drain(BATCHES_WATCHED.min(inputs.sources.len())..)
            .filter_map(|source| source.batch);
        inputs.outdated = inputs.outdated.union(&unwatched.collect());
    }

    /// Records what is kept of each file: its times, and its row counts or keys.
    fn summarize_files(&self, source: &mut SourceRead, batch: &IntervalSet) {
        if source.batch.is_none()
            && self.is_look_up(&ModelInput::Files(source.paths.clone()), batch)
        {
            let readers = self.models.with_views(self.snapshot);
            self.date_look_up(&readers, None, source);
            self.note_keys(&readers, None, source);
            return;
        }
        let Some(reader) = self.reader(source, batch) else {
            return;
        };
        let engine = self.engine;
        let unit = self.snapshot.model.unit;
        let dating = self.dating(&reader, batch);
        source.files.par_iter_mut().for_each(|file| {
            if let Some(dating) = &dating {
                dating.count(file, None);
            } else if let Some(time) = reader.time
                && let Ok(rows) = engine.file_rows(reader.planned, file, reader.dialect)
            {
                _ = engine.summarize_rows(&rows, time, unit, file, None);
            }
        });
        if let [file] = &mut source.files[..] {
            self.follow_ids(&reader, dating.as_ref(), file, None);
        }
    }

    /// What a table that is built whole loses if operation `op` builds it from `now`, where it was
    /// built from `before`.
    pub fn losses(&self, before: &Inputs, now: &Inputs, window: Window, op: OpId) -> Losses {
        let mut losses = before.losses;
        for source in &before.sources {
            let Some(source_now) = now.sources.iter().find(|now| now.paths == source.paths) else {
                losses.overwritten = Some(op);
                continue;
            };
            let mut listing = SourceListing::compare(self.engine, source, source_now.files.clone());
            listing.follow_moves(false);
            if !listing.gone.is_empty() {
                losses.files_gone = Some(op);
            }
            if listing
                .changed()
                .any(|(_, status)| matches!(status, FileStatus::Rewritten(_)))
            {
                losses.overwritten = Some(op);
            }
        }
        // That takes two bindings, and matters only to a reader that keeps rows.
        let shuts_out_rows =
            || self.models.is_above_incremental(self.snapshot.name()) && self.shuts_out_old_rows();
        if self.reads_only_outside() || self.keeps_rows_by_clock(window) || shuts_out_rows() {
            losses.overwritten = Some(op);
        }
        losses
    }

    /// Whether it is a Python model that reads no other model, so that its rows come from where
    /// vulcan cannot look.
    pub fn reads_only_outside(&self) -> bool {
        self.snapshot.model.routine().is_some() && self.snapshot.parents.is_empty()
    }

    /// Whether the clock decides which rows the model has.
    fn keeps_rows_by_clock(&self, window: Window) -> bool {
        let readers = self.models.with_views(self.snapshot);
        let reads_clock = || {
            Outline::new(self.engine, self.models, self.snapshot, window)
                .is_ok_and(|plan| plan.reads_clock)
        };
        readers.iter().any(|reader| reader.lineage.rows.volatile)
            && (self.names_execution_time() || reads_clock())
    }
}
