//! What the user is told of late data: the files, the intervals that they reach, and what to do.

use serde::Serialize;

use super::Finding;
use super::advice::{command, restatement, shell_word};
use crate::engine::{Engine, FileChanges};
use crate::error::Remark;
use crate::name::{EnvName, ModelName};
use crate::plan::Task;
use crate::snapshot::{Manifest, StateView};
use crate::time::IntervalSet;

const FILES_NAMED: usize = 3;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct LateData {
    pub model: ModelName,
    #[serde(flatten)]
    pub changes: FileChanges,
    /// The finished intervals that the changes reach.
    pub intervals: IntervalSet,
    /// Those that cannot be built again without losing rows.
    pub orphaned: IntervalSet,
    /// Whether a run takes all of it in unasked.
    pub automatic: bool,
    /// The command that takes in what a run does not, as far as that loses no row.
    pub command: Option<String>,
    /// The part of `intervals` that is built again unasked.
    #[serde(skip)]
    taken_in: IntervalSet,
    #[serde(skip)]
    why: String,
    /// The input of some of the others may have fewer rows than it had.
    #[serde(skip)]
    may_be_thinned: bool,
    /// It is of a table that is built whole.
    #[serde(skip)]
    is_whole: bool,
}

impl Finding {
    /// `state` has this finding recorded.
    pub fn late_data(&self, state: &StateView, env: &EnvName) -> Option<LateData> {
        let table = &self.after;
        let changes = FileChanges {
            undated: Vec::new(),
            unread: Vec::new(),
            ..self.changes.as_ref().ok()?.clone()
        };
        let taken_in = table.stale.without(&self.before.stale);
        let pending = table.inputs.late.without(&table.stale);
        let intervals = taken_in.union(&pending).union(&changes.missed);
        if intervals.is_empty() && changes.removed.is_empty() {
            return None;
        }
        let why = table
            .reasons_for(&pending)
            .into_iter()
            .map(|reason| reason.why)
            .collect::<Vec<_>>();
        Some(LateData {
            model: table.model.clone(),
            changes,
            intervals,
            orphaned: table.inputs.irreplaceable(),
            automatic: pending.is_empty() && !taken_in.is_empty(),
            command: restatement(table, &pending, state, env),
            taken_in,
            why: listed(&why),
            may_be_thinned: !pending
                .without(&table.inputs.revalued)
                .without(&table.inputs.irreplaceable())
                .is_empty(),
            is_whole: false,
        })
    }
}

/// The changed files behind a table that is built whole, and that is not about to be.
pub fn behind_whole(table: &Manifest, env: &EnvName, engine: &Engine) -> Option<LateData> {
    let changes = engine.changed_files(&table.inputs.sources).ok()?;
    if changes.is_empty() {
        return None;
    }
    Some(LateData {
        model: table.model.clone(),
        changes,
        intervals: IntervalSet::default(),
        orphaned: IntervalSet::default(),
        automatic: false,
        command: Some(format!(
            "{} --force {}",
            command("run", env),
            shell_word(table.model.as_str())
        )),
        taken_in: IntervalSet::default(),
        why: String::new(),
        may_be_thinned: false,
        is_whole: true,
    })
}

/// What notification targets are told.
pub fn new_corrections(all: &[LateData]) -> Vec<String> {
    all.iter()
        .filter(|late| late.is_new_correction())
        .map(LateData::to_string)
        .collect()
}

pub(super) fn listed(items: &[String]) -> String {
    let named = items[..items.len().min(FILES_NAMED)].join(", ");
    if items.len() > FILES_NAMED {
        format!("{named} and {} more", items.len() - FILES_NAMED)
    } else {
        named
    }
}

impl LateData {
    pub fn name_gateway(&mut self, gateway: Option<&str>) {
        if let (Some(command), Some(gateway)) = (&mut self.command, gateway) {
            *command += &format!(" --gateway {}", shell_word(gateway));
        }
    }

    /// Whether it is a correction that the tasks take in anyway, as with `lookback` or a
    /// restatement.
    pub fn is_taken_in_by(&self, tasks: &[Task]) -> bool {
        let is_own = |task: &&Task| *task.snapshot.name() == self.model && task.computes_rows();
        let covers = |task: &Task| self.intervals.without(&task.intervals).is_empty();
        self.taken_in.is_empty()
            && self.changes.removed.is_empty()
            && tasks.iter().find(is_own).is_some_and(covers)
    }

    /// Whether this command is the first to see a file that was rewritten or removed.
    fn is_new_correction(&self) -> bool {
        !self.is_whole && !self.automatic && self.changes != FileChanges::default()
    }

    pub fn remark(&self) -> Remark {
        if self.automatic && self.changes.removed.is_empty() || self.is_whole {
            Remark::Notice(self.to_string())
        } else {
            Remark::Warning(self.to_string())
        }
    }
}

impl std::fmt::Display for LateData {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let FileChanges { files, removed, .. } = &self.changes;
        let named = [(files, "changed"), (removed, "went")]
            .into_iter()
            .filter(|(paths, _)| !paths.is_empty());
        let what = named
            .map(|(paths, fate)| format!("{} {fate}", listed(paths)))
            .collect::<Vec<_>>()
            .join(", and ");
        let model = &self.model;
        let command = self.command.as_deref();
        if self.is_whole {
            let command = command.unwrap_or_default();
            return write!(
                f,
                "{what} since {model} was built; it is built again when it is due, or now by \
                 `{command}`"
            );
        }
        let what = [&what, &self.why].into_iter().find(|what| !what.is_empty());
        write!(
            f,
            "late data for {model}: {}",
            what.map_or("its input changed", String::as_str)
        )?;
        if !self.taken_in.is_empty() {
            write!(f, "; restating {}", self.taken_in)?;
        }
        let pending = self.intervals.without(&self.taken_in);
        if !pending.is_empty() {
            write!(f, "; {pending} was built before that")?;
        }
        if !self.orphaned.is_empty()
            && (!removed.is_empty() || !pending.intersect(&self.orphaned).is_empty())
        {
            write!(
                f,
                "; the rows of {} stay, and cannot be built again while their input is gone",
                self.orphaned
            )?;
        }
        match command {
            Some(command) if self.may_be_thinned => {
                write!(
                    f,
                    "; to take it in, and drop any row that was deleted from it, run `{command}`"
                )
            }
            Some(command) => write!(f, "; to take it in, run `{command}`"),
            None if pending.is_empty() => Ok(()),
            None if pending.without(&self.orphaned).is_empty() => {
                write!(
                    f,
                    "; if rows were removed or moved to other days on purpose, restate those \
                     intervals with --start and --end"
                )
            }
            None => write!(
                f,
                "; it is kept, as restating it is disabled or would change history that is to stay"
            ),
        }
    }
}
