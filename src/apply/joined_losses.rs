//! Finds the intervals that were joined to rows which a source has lost since, as payments are to earlier orders.
//!
//! A refund makes an interval smaller too. So the query is run on the input as it was before this command, less what
//! has been lost: only the loss can make that smaller than the stored rows.

use std::sync::Arc;

use super::Work;
use super::books::{Refresh, View};
use super::files::NewFiles;
use crate::engine::EarlierInput;
use crate::error::Result;
use crate::snapshot::{Cadence, Manifest, Snapshot};
use crate::time::IntervalSet;

impl Work<'_> {
    /// The part of `times` whose stored rows need what is lost. With `before_plan`, of the table that is served.
    pub(super) fn lost_in_joins(
        &self,
        snapshot: &Snapshot,
        table: &Manifest,
        times: &IntervalSet,
        before_plan: bool,
    ) -> Result<IntervalSet> {
        if times.is_empty() {
            return Ok(IntervalSet::default());
        }
        let (engine, model) = (self.context.engine, &snapshot.model);
        let at_start = self.context.state.ledger.get(&table.version).map_or(table, Arc::as_ref);
        let saved = self.context.writer.read()?.revision(&at_start.as_revision())?;
        let saved = saved.as_ref().unwrap_or(table);
        let input = self.conditions(snapshot).earlier_input(saved);
        let tables = self.earlier_tables(saved, &input)?;
        let smaller = |input: &EarlierInput, times: &IntervalSet| {
            let as_it_was = |view: &mut View| {
                (view.before_plan, view.refresh) = (before_plan, Some(Refresh::All));
                (view.earlier, view.earlier_files) = (tables.clone(), input.files.clone());
            };
            let (mut scratch, replayed) =
                (NewFiles::new(self), if model.kind.is_merged() { &table.done } else { times });
            let again = self.recompute(snapshot, table, replayed, &as_it_was, &mut scratch);
            let Some(span) = times.span() else { return Ok(IntervalSet::default()) };
            let rows = |table: &Manifest| engine.scan(table, &table.files)?.within(&model.kind, span);
            let columns = self.conditions(snapshot).steady_columns(table);
            // A lost refund makes its own days larger. Later ones grow in the ordinary way, as payments come in.
            let any_until = table.inputs.lost_until.filter(|_| model.kind.time_column().is_some());
            Ok(engine.smaller(model, [rows(table)?, rows(&again)?], &columns, any_until)?.intersect(times))
        };
        // An export's latest days may hold a refund, or a dimension's updated rows. A loss shows with and without them.
        let lost = smaller(&input.with_latest_days(), times)?;
        if lost.is_empty() || !input.leaves_out_days() { Ok(lost) } else { smaller(&input, &lost) }
    }

    /// As `saved` last read them, or else as the command found them. Those that are left out are computed again.
    fn earlier_tables(&self, saved: &Manifest, input: &EarlierInput) -> Result<Vec<Arc<Manifest>>> {
        let (state, mut tables) = (self.context.state, Vec::new());
        for (_, _, read) in saved.changed_parents() {
            tables.extend(self.revision(read)?);
        }
        let versions = state.environments.get(&self.environment.name).into_iter().flat_map(|served| served.versions());
        tables.extend(versions.filter_map(|version| state.ledger.get(version).ok()).cloned());
        tables.retain(|table| {
            let is_read = saved.reads.get(&table.model).is_some_and(Option::is_some);
            table.cadence != Cadence::Whole || (is_read && !input.to_compute.contains(&table.model))
        });
        Ok(tables)
    }
}
