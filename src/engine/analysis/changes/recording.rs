//! What a build records about its source files, so that a later run can tell what has changed.

use rayon::prelude::*;

use super::listing::{FileStatus, Listing};
use crate::engine::analysis::conditions::Conditions;
use crate::engine::analysis::conditions::models::Input;
use crate::engine::analysis::conditions::outline::Outline;
use crate::model::Window;
use crate::snapshot::{Inputs, Losses, OpId, SourceRead};
use crate::time::{Interval, Timestamp};

/// Of the batches whose paths hold their time. It bounds the manifest, and what an idle run has to list.
const BATCHES_WATCHED: usize = 500;

impl<'a> Conditions<'a> {
    /// The record of an incremental model once a batch that reads `now` is added to it.
    pub fn record(&self, inputs: &mut Inputs, now: Inputs, batch: Interval) {
        for mut source in now.sources {
            let is_same = |known: &&mut SourceRead| {
                known.paths == source.paths && known.batch.is_some() == source.batch.is_some()
            };
            if let Some(known) = inputs.sources.iter_mut().find(is_same) {
                known.batch = known.batch.zip(source.batch).map(|(earlier, batch)| earlier.hull(batch));
                continue;
            }
            // Files that cannot be read fail the build too, which says where.
            source.files = self.engine.sources.stamps(&source.paths).unwrap_or_default();
            if source.batch.is_none() && self.is_look_up(&Input::Files(source.paths.clone()), &batch.into()) {
                let readers = self.models.with_views(self.snapshot);
                self.date_look_up(&readers, None, &mut source);
                self.note_keys(&readers, None, &mut source);
            } else if let Some(reader) = self.reader(&source, &batch.into()) {
                let engine = self.engine;
                let unit = self.snapshot.model.unit;
                let dating = self.dating(&reader, &batch.into());
                source.files.par_iter_mut().for_each(|file| {
                    if let Some(dating) = &dating {
                        dating.count(file, None);
                    } else if let Some(time) = reader.time {
                        let rows = engine.file_rows(reader.planned, file, reader.dialect);
                        _ = rows.and_then(|rows| engine.take_census(&rows, (time, unit), file, None));
                    }
                });
                if let [file] = &mut source.files[..] {
                    self.follow_ids((&reader, dating.as_ref()), file, None);
                }
            }
            inputs.sources.push(source);
        }
        inputs.sources.sort_by_key(|source| std::cmp::Reverse(source.batch.map_or(Timestamp::MAX, Interval::end)));
        let unwatched =
            inputs.sources.drain(BATCHES_WATCHED.min(inputs.sources.len())..).filter_map(|source| source.batch);
        inputs.outdated = inputs.outdated.union(&unwatched.collect());
    }

    /// What a table that is built whole loses if operation `op` builds it from `now`, where it was built from `before`.
    pub fn losses(&self, before: &Inputs, now: &Inputs, window: Window, op: OpId) -> Losses {
        let mut losses = before.losses;
        for source in &before.sources {
            let same_paths = now.sources.iter().find(|now| now.paths == source.paths);
            let mut listing = same_paths.map(|now| Listing::compare(self.engine, source, now.files.clone()));
            for listing in listing.iter_mut() {
                listing.follow_moves(false);
            }
            if listing.as_ref().is_some_and(|listing| !listing.gone.is_empty()) {
                losses.files_gone = Some(op);
            }
            if listing
                .is_none_or(|listing| listing.changed().any(|(_, status)| matches!(status, FileStatus::Rewritten(_))))
            {
                losses.overwritten = Some(op);
            }
        }
        // That takes two bindings, and matters only to a reader that keeps rows.
        let shuts_out_rows = || self.models.is_above_incremental(self.snapshot.name()) && self.shuts_out_old_rows();
        if self.reads_only_outside() || self.keeps_rows_by_clock(window) || shuts_out_rows() {
            losses.overwritten = Some(op);
        }
        losses
    }

    /// Whether it is Python that reads no model, and so takes its rows from where we cannot look.
    pub fn reads_only_outside(&self) -> bool {
        self.snapshot.model.routine().is_some() && self.snapshot.parents.is_empty()
    }

    fn keeps_rows_by_clock(&self, window: Window) -> bool {
        let readers = self.models.with_views(self.snapshot);
        let reads_clock =
            || Outline::of(self.engine, self.models, self.snapshot, window).is_ok_and(|plan| plan.reads_clock);
        readers.iter().any(|reader| reader.lineage.rows.volatile) && (self.names_execution_time() || reads_clock())
    }
}
