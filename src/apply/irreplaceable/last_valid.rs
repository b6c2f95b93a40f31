//! Finds what a table had read before some of its intervals went stale. A command that fails leaves
//! its marks behind, so that may be several commands ago.

use std::sync::Arc;

use crate::apply::Work;
use crate::error::Result;
use crate::snapshot::{Manifest, Snapshot};
use crate::time::IntervalSet;

impl Work<'_> {
    /// `None` if the table is not in the state yet.
    pub fn manifest_before_command(&self, table: &Manifest) -> Result<Option<Manifest>> {
        let at_start = self
            .context
            .state
            .ledger
            .get(&table.version)
            .map_or(table, Arc::as_ref);
        self.context
            .writer
            .read()?
            .revision(&at_start.as_revision())
    }

    /// Splits `times` by the last revision in which they were not stale. Where none has the same
    /// rows, the table as the command found it stands in.
    pub fn last_valid_revisions(
        &self,
        snapshot: &Snapshot,
        table: &Manifest,
        times: &IntervalSet,
    ) -> Result<Vec<(Manifest, IntervalSet)>> {
        let Some(saved) = self.manifest_before_command(table)? else {
            return Ok(Vec::new());
        };
        let mut found = Vec::new();
        let mut pending = times.intersect(&saved.stale);
        let mut rest = times.clone();
        if !pending.is_empty() {
            let revisions = self.context.writer.read()?.revisions(&table.version)?;
            for older in revisions
                .into_iter()
                .rev()
                .filter(|older| older.op < saved.op)
            {
                let valid = pending.without(&older.stale);
                pending = pending.without(&valid);
                // A revision whose files have been removed tells nothing.
                let same = self
                    .times_with_same_rows(snapshot, &older, &saved, &valid)
                    .unwrap_or_default();
                if !same.is_empty()
                    && let Some(older) = self.with_parents_as_read(older)?
                {
                    rest = rest.without(&same);
                    found.push((older, same));
                }
            }
        }
        if !rest.is_empty() {
            found.push((saved, rest));
        }
        Ok(found)
    }

    fn times_with_same_rows(
        &self,
        snapshot: &Snapshot,
        older: &Manifest,
        newer: &Manifest,
        times: &IntervalSet,
    ) -> Result<IntervalSet> {
        if older.files == newer.files {
            return Ok(times.clone());
        }
        let Some(span) = times.span() else {
            return Ok(IntervalSet::default());
        };
        let model = &snapshot.model;
        let older_rows = self.scan(older)?.within(&model.kind, span)?;
        let newer_rows = self.scan(newer)?.within(&model.kind, span)?;
        let found =
            self.context
                .engine
                .shortfall(model, older_rows, Some(newer_rows), &newer.columns)?;
        Ok(times.without(&found.differing()))
    }

    /// The table, marked as behind each parent from the revision that it read. `None` if one is
    /// past retention.
    fn with_parents_as_read(&self, mut table: Manifest) -> Result<Option<Manifest>> {
        let state = self.context.writer.read()?;
        for read in table
            .reads
            .values_mut()
            .flatten()
            .filter(|read| read.behind.is_none())
        {
            let Some(parent) = state.manifest_as_of(&read.version, table.op)? else {
                return Ok(None);
            };
            read.behind = Some(parent.as_revision());
        }
        Ok(Some(table))
    }
}
