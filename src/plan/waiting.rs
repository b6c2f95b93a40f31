//! The intervals of a model that must wait for a parent.

use super::schedule::Schedule;
use super::{QueryAnalysis, Task};
use crate::error::Result;
use crate::name::ModelName;
use crate::snapshot::Snapshot;
use crate::time::{Interval, IntervalSet, Timestamp, Unit};

/// Of one parent's gaps, the last so many are also held against conditions that reach beyond the
/// batch.
const GAPS_FOLLOWED: usize = 8;

impl Schedule<'_> {
    /// Each parent that some of `times` must wait for, with all the times that it holds back.
    pub fn waits(
        &self,
        snapshot: &Snapshot,
        times: &IntervalSet,
    ) -> Result<Vec<(ModelName, IntervalSet)>> {
        let query = self.analyzer.analyze(snapshot);
        let mut waits = Vec::new();
        for parent in self.stored_parents(snapshot) {
            let name = parent.snapshot.name();
            let gaps = self.gaps(parent)?;
            if gaps.is_empty()
                || (parent.is_whole() && (times.is_empty() || query.looks_up(name, times)))
            {
                continue;
            }
            let mut held = gaps.widen(snapshot.model.unit);
            // What lies before a parent's first interval was left out on purpose, as by `--start`.
            let first_built = self
                .ledger
                .get(&parent.version)?
                .done
                .span()
                .map_or(Timestamp::MAX, Interval::start);
            let awaited: Vec<Interval> = gaps
                .iter()
                .filter(|gap| gap.start() > first_built)
                .collect();
            for gap in awaited.into_iter().rev().take(GAPS_FOLLOWED) {
                let reached = query.intervals_reading_parent(name, gap, &times.without(&held));
                if !reached.is_empty() && !reads_without_end(&*query, name, &reached) {
                    held = held.union(&reached);
                }
            }
            waits.push((name.clone(), held));
        }
        Ok(waits)
    }

    /// What a table that is built whole would lack if it were built now.
    pub fn lacks(&self, snapshot: &Snapshot) -> Result<IntervalSet> {
        let mut lacks = IntervalSet::default();
        for parent in self.stored_parents(snapshot) {
            lacks = lacks.union(&self.gaps(parent)?);
        }
        Ok(lacks)
    }

    /// The times for which a table has no good rows yet.
    fn gaps(&self, task: &Task) -> Result<IntervalSet> {
        let table = self.ledger.get(&task.version)?;
        Ok(match task.snapshot.model.kind.time_column() {
            Some(_) => self.model_span(task).without(&table.valid()),
            None => table.lacks.clone(),
        })
    }

    fn stored_parents(&self, snapshot: &Snapshot) -> impl Iterator<Item = &Task> {
        self.reads(snapshot)
            .into_iter()
            .filter(|(_, version)| version.is_some())
            .filter_map(|(name, _)| self.task(&name))
    }
}

/// A model that reads all later rows could never begin, so it is built again as they come.
fn reads_without_end(query: &dyn QueryAnalysis, parent: &ModelName, among: &IntervalSet) -> bool {
    let far_off = Interval::ending_at(Unit::Year.add(Timestamp::MAX, -1000), Unit::Year);
    !query
        .intervals_reading_parent(parent, far_off, among)
        .is_empty()
}
