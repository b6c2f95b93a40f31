//! The batches that a failed plan has left behind. The next plan goes on from them, unless their
//! input was mended.

use std::collections::HashSet;

use super::late_data;
use super::late_data::Finding;
use crate::engine::Engine;
use crate::error::Result;
use crate::plan::{Plan, Task};
use crate::snapshot::{Cadence, Manifest, OperationKind, ParentRead, StateView};
use crate::state::StateReader;

/// Hides from later planning each version of a failed plan that `plan` reuses, if its input has
/// changed by more than late rows. No environment has served it, so it holds no row that anyone
/// could miss. Returns whether there was one.
pub fn forget_outdated(
    plan: &Plan,
    findings: &[Finding],
    state: &mut StateView,
    engine: &Engine,
    reader: &dyn Fn() -> Result<StateReader>,
) -> Result<bool> {
    let served: HashSet<_> = state
        .environments
        .values()
        .flat_map(|environment| environment.versions())
        .collect();
    let is_reused_leftover =
        |task: &&Task| task.create.is_none() && !served.contains(&task.version);
    let mut outdated = HashSet::new();
    for task in plan.tasks.iter().filter(is_reused_leftover) {
        let table = state.ledger.get(&task.version)?;
        if table.holds.is_empty() {
            continue;
        }
        let has_other_files = match table.cadence {
            Cadence::Whole => {
                late_data::behind_whole(table, &plan.environment.name, engine).is_some()
            }
            _ => findings
                .iter()
                .any(|finding| finding.casts_doubt_on(&task.version)),
        };
        // A look-up's change would not reach its finished intervals.
        let has_moved = |name, read: &ParentRead| {
            let planned = task
                .reads
                .as_ref()
                .and_then(|reads| reads.get(name)?.as_ref());
            let is_whole = state
                .ledger
                .get(&read.version)
                .is_ok_and(|parent| parent.cadence == Cadence::Whole);
            is_whole
                && (read.behind.is_some()
                    || planned.is_some_and(|version| *version != read.version))
        };
        let mut parents = table
            .reads
            .iter()
            .filter_map(|(name, read)| Some((name, read.as_ref()?)));
        let has_other_parents =
            parents.any(|(name, read)| outdated.contains(&read.version) || has_moved(name, read));
        if has_other_files || has_other_parents {
            let written_by = reader()?.operation(table.op)?;
            if written_by.is_some_and(|operation| {
                operation.kind == OperationKind::Plan && !operation.promoted
            }) {
                outdated.insert(task.version.clone());
            }
        }
    }
    for version in &outdated {
        let table = Manifest {
            holds: Default::default(),
            ..Manifest::clone(state.ledger.get(version)?)
        };
        state.ledger.index(table.into());
    }
    Ok(!outdated.is_empty())
}
