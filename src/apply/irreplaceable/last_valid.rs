//! Finds what a table had read before some of its intervals went stale. A command that fails leaves its marks behind,
//! so that may be several commands ago.

use std::sync::Arc;

use crate::apply::Work;
use crate::error::Result;
use crate::snapshot::{Manifest, Snapshot};
use crate::time::IntervalSet;

impl Work<'_> {
    /// `None` if the table is not in the state yet.
    pub fn before_command(&self, table: &Manifest) -> Result<Option<Manifest>> {
        let at_start = self.context.state.ledger.get(&table.version).map_or(table, Arc::as_ref);
        self.context.writer.read()?.revision(&at_start.as_revision())
    }

    /// Splits `times` by the last revision in which they were not stale. Where none has the same rows, the table as the
    /// command found it stands in.
    pub fn last_valid(
        &self,
        snapshot: &Snapshot,
        table: &Manifest,
        times: &IntervalSet,
    ) -> Result<Vec<(Manifest, IntervalSet)>> {
        let Some(saved) = self.before_command(table)? else { return Ok(Vec::new()) };
        let mut found = Vec::new();
        let mut pending = times.intersect(&saved.stale);
        let mut rest = times.clone();
        if !pending.is_empty() {
            let revisions = self.context.writer.read()?.revisions(&table.version)?;
            for older in revisions.into_iter().rev().filter(|older| older.op < saved.op) {
                let valid = pending.without(&older.stale);
                pending = pending.without(&valid);
                // A revision whose files have been removed tells nothing.
                let same = self.with_same_rows(snapshot, [&older, &saved], &valid).unwrap_or_default();
                if !same.is_empty()
                    && let Some(older) = self.with_parents_as_read(older)?
                {
                    rest = rest.without(&same);
                    found.push((older, same));
                }
            }
        }
        found.extend((!rest.is_empty()).then_some((saved, rest)));
        Ok(found)
    }

    fn with_same_rows(&self, snapshot: &Snapshot, tables: [&Manifest; 2], times: &IntervalSet) -> Result<IntervalSet> {
        let engine = self.context.engine;
        let model = &snapshot.model;
        let Some(span) = times.span().filter(|_| tables[0].files != tables[1].files) else { return Ok(times.clone()) };
        let [older, newer] = tables.map(|table| engine.scan(table, &table.files)?.within(&model.kind, span));
        Ok(times.without(&engine.shortfall(model, older?, Some(newer?), &tables[1].columns)?.differing()))
    }

    /// With each parent marked as changed since. `None` if one is past retention.
    fn with_parents_as_read(&self, mut table: Manifest) -> Result<Option<Manifest>> {
        let state = self.context.writer.read()?;
        for read in table.reads.values_mut().flatten().filter(|read| read.behind.is_none()) {
            let Some(parent) = state.manifest_as_of(&read.version, table.op)? else { return Ok(None) };
            read.behind = Some(parent.as_revision());
        }
        Ok(Some(table))
    }
}
