//! Runs a model's query over some of its past, only to see what rows that gives.

use std::sync::Arc;

use crate::apply::Work;
use crate::apply::new_files::NewFiles;
use crate::apply::staging::View;
use crate::model::Window;
use crate::snapshot::{Manifest, Snapshot};
use crate::time::IntervalSet;

impl Work<'_> {
    /// A table with the rows of `times` alone, from the input that `adjust` chooses. A batch that fails is not done in it.
    pub fn recompute(
        &self,
        snapshot: &Snapshot,
        table: &Manifest,
        times: &IntervalSet,
        adjust: &dyn Fn(&mut View),
        scratch: &mut NewFiles,
    ) -> Manifest {
        let model = &snapshot.model;
        let now = self.context.engine.now;
        let mut rebuilt = Manifest { files: Vec::new(), done: IntervalSet::default(), ..table.clone() };
        let mut pending = self.conditions(snapshot).past_batches(table, times);
        pending.reverse();
        while let Some(interval) = pending.pop() {
            let window = Window { interval, now };
            let mut view = self.staging.view(Some(&model.name));
            let own = Arc::new(if model.kind.is_merged() { &rebuilt } else { table }.clone());
            view.candidate = Some([own.clone(), own]);
            adjust(&mut view);
            let Ok(batch) = self.compute(snapshot, window, &rebuilt, &view, scratch) else { continue };
            match self.combine(model, window, &rebuilt, &batch, scratch) {
                Ok(files) => (rebuilt.files, rebuilt.done) = (files, rebuilt.done.union(&interval.into())),
                // Intervals that were first merged one by one may hold a key once in each.
                Err(_) if model.unit.count(interval) > 1 => {
                    let parts: Vec<_> = IntervalSet::from(interval).batches(model.unit, Some(1)).collect();
                    pending.extend(parts.into_iter().rev());
                }
                Err(_) => {}
            }
        }
        rebuilt
    }
}
