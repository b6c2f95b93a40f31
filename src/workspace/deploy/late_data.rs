//! Finding source files that have changed behind what is built, and saying so.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rayon::prelude::*;
use serde::Serialize;

use super::left_out::expects_nulls;
use crate::engine::{Conditions, Engine, FileChanges, Models};
use crate::error::{Error, Remark, Result};
use crate::name::{EnvName, ModelName};
use crate::plan::Task;
use crate::project::in_order;
use crate::snapshot::{Cadence, Entry, Ledger, Manifest, Snapshot, StateView, VersionId};
use crate::time::{Interval, IntervalSet, Timestamp, Unit, minus_microsecond, show};

const FILES_NAMED: usize = 3;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Late {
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

/// A table whose sources have been looked at.
pub struct Finding {
    before: Arc<Manifest>,
    after: Manifest,
    changes: Result<FileChanges>,
    /// The query deals with NULL, so rows with no time are no surprise.
    expects_nulls: bool,
}

/// Looks at the files behind each incremental table. `models` are those that the snapshots read.
pub fn find(tables: &[(&Snapshot, &Arc<Manifest>)], models: &Models, engine: &Engine) -> Vec<Finding> {
    let follow = |(snapshot, before): &(&Snapshot, &Arc<Manifest>)| {
        let mut after = Manifest::clone(before);
        let changes = Conditions::new(engine, models, snapshot).follow_sources(&mut after);
        Finding { before: Arc::clone(before), after, changes, expects_nulls: expects_nulls(&snapshot.model) }
    };
    let is_watched = |(snapshot, table): &&(&Snapshot, &Arc<Manifest>)| {
        snapshot.model.kind.is_incremental()
            && (!table.inputs.sources.is_empty() || !table.inputs.late.is_empty() || models.follows_clock(snapshot))
    };
    tables.par_iter().filter(is_watched).map(follow).collect()
}

/// Brings what `state` knows of the environment's irreplaceable rows up to the files as they are.
pub fn note_losses(state: &mut StateView, env: &EnvName, engine: &Engine) -> Result<()> {
    let environment = state.environment(env)?.clone();
    let snapshots = state.snapshots_of(&environment)?;
    let table = |(name, entry): (&ModelName, &Entry)| Ok((snapshots[name].as_ref(), state.ledger.get(&entry.version)?));
    let tables = environment.entries.iter().map(table).collect::<Result<Vec<_>>>()?;
    remember_stamps(state, engine);
    for Finding { after, .. } in find(&tables, &Models::new(snapshots.values(), state, env), engine) {
        // Only this is taken over: the rest of what was found stays to be found, and acted on, by a run.
        let mut table = Manifest::clone(state.ledger.get(&after.version)?);
        table.inputs.orphaned = after.inputs.orphaned;
        table.inputs.overwritten = after.inputs.overwritten;
        table.inputs.joined = after.inputs.joined;
        state.ledger.index(table.into());
    }
    note_losses_to_come(state, &snapshots, env, engine)
}

/// A table that is built whole loses the rows of a file that has gone at its next build, before any reader gets its turn.
fn note_losses_to_come(
    state: &mut StateView,
    snapshots: &BTreeMap<ModelName, Arc<Snapshot>>,
    env: &EnvName,
    engine: &Engine,
) -> Result<()> {
    let environment = state.environment(env)?.clone();
    let mut losing = BTreeSet::new();
    for (name, snapshot) in &in_order(snapshots)? {
        let mut table = Manifest::clone(state.ledger.get(&environment.entries[name].version)?);
        let is_below_one = snapshot.parents.iter().any(|parent| losing.contains(parent));
        if !snapshot.model.kind.is_incremental() {
            let is_losing =
                engine.changed_files(&table.inputs.sources).is_ok_and(|changes| !changes.removed.is_empty());
            losing.extend((is_below_one || is_losing).then(|| name.clone()));
        } else if is_below_one {
            table.inputs.orphaned = table.done.clone();
            state.ledger.index(table.into());
        }
    }
    Ok(())
}

pub fn remember_stamps(state: &StateView, engine: &Engine) {
    engine
        .remember_stamps(state.ledger.iter().flat_map(|table| &table.inputs.sources).flat_map(|source| &source.files));
}

impl Finding {
    /// Returns whether that changes what there is to build or to keep.
    pub fn record(&self, ledger: &mut Ledger) -> Result<bool> {
        if self.changes.is_err() || self.after == *self.before {
            return Ok(false);
        }
        let table = ledger.edit(&self.after.version)?;
        let changed = table.changed.union(&self.after.stale.without(&self.before.stale));
        *table = Manifest { changed, ..self.after.clone() };
        Ok(self.after.stale != self.before.stale || self.after.inputs.doubtful() != self.before.inputs.doubtful())
    }

    /// Whether the version's code may now give other rows than it has, and nothing would build them.
    pub fn casts_doubt_on(&self, version: &VersionId) -> bool {
        self.after.version == *version && self.after.inputs.doubtful() != self.before.inputs.doubtful()
    }

    /// A source that cannot be read is left as it was recorded, and looked at again by the next command.
    pub fn fault(&self) -> Option<(&ModelName, Error)> {
        let model = &self.before.model;
        let error = self.changes.as_ref().err()?;
        Some((model, error.clone().context(format_args!("late data for {model} cannot be looked for"))))
    }

    /// Of the rows that get into no interval.
    pub fn warnings(&self) -> Vec<Remark> {
        let Ok(FileChanges { undated, unread, .. }) = &self.changes else { return Vec::new() };
        let mut texts = unread.clone();
        if !undated.is_empty() && !self.expects_nulls {
            let model = &self.before.model;
            let files = listed(undated);
            texts.push(format!("{model} drops the rows of {files} whose time is NULL, as they are in no interval"));
        }
        texts.into_iter().map(Remark::Warning).collect()
    }

    /// `state` has this finding recorded.
    pub fn late(&self, state: &StateView, env: &EnvName) -> Option<Late> {
        let table = &self.after;
        let changes = FileChanges { undated: Vec::new(), unread: Vec::new(), ..self.changes.as_ref().ok()?.clone() };
        let taken_in = table.stale.without(&self.before.stale);
        let pending = table.inputs.late.without(&table.stale);
        let intervals = taken_in.union(&pending).union(&changes.missed);
        if intervals.is_empty() && changes.removed.is_empty() {
            return None;
        }
        let why = table.reasons_for(&pending).into_iter().map(|reason| reason.why).collect::<Vec<_>>();
        Some(Late {
            model: table.model.clone(),
            changes,
            intervals,
            orphaned: table.inputs.irreplaceable(),
            automatic: pending.is_empty() && !taken_in.is_empty(),
            command: restatement(table, &pending, state, env),
            taken_in,
            why: listed(&why),
            may_be_thinned: !pending.without(&table.inputs.revalued).without(&table.inputs.irreplaceable()).is_empty(),
            is_whole: false,
        })
    }
}

/// The changed files behind a table that is built whole, and that is not about to be.
pub fn behind_whole(table: &Manifest, env: &EnvName, engine: &Engine) -> Option<Late> {
    let changes = engine.changed_files(&table.inputs.sources).ok().filter(|changes| !changes.is_empty())?;
    let (intervals, orphaned, taken_in, why, may_be_thinned) = Default::default();
    let model = table.model.clone();
    let command = Some(format!("{} --force {}", command("run", env), shell_word(table.model.as_str())));
    Some(Late {
        model,
        changes,
        intervals,
        orphaned,
        automatic: false,
        command,
        taken_in,
        why,
        may_be_thinned,
        is_whole: true,
    })
}

/// The command for the first stretch of `pending` whose restatement loses no row and changes no forward-only history,
/// in the model or below it.
fn restatement(table: &Manifest, pending: &IntervalSet, state: &StateView, env: &EnvName) -> Option<String> {
    let environment = state.environments.get(env).filter(|_| !table.restatement_disabled && !pending.is_empty())?;
    let mut reached = vec![table];
    let mut unsafe_times = IntervalSet::default();
    let mut next = 0;
    while let Some(parent) = reached.get(next).copied() {
        let kept = parent.inputs.irreplaceable().union(&parent.inherited);
        // A merged table is restated from the window's start on, and only overwritten input lets that through.
        let blocking = parent.inputs.orphaned.union(&parent.inherited).span().map_or(Timestamp::MIN, Interval::end);
        let before_kept = IntervalSet::between(Timestamp::MIN, blocking).union(&kept);
        match parent.cadence {
            Cadence::Whole => {}
            Cadence::InOrder { replays: true, .. } if !parent.inputs.irreplaceable().is_empty() => {
                unsafe_times = unsafe_times.union(&before_kept)
            }
            cadence => unsafe_times = unsafe_times.union(&cadence.own(&kept)),
        }
        for child in environment.versions().filter_map(|version| state.ledger.get(version).ok()) {
            let is_reached = child.reads.contains_key(&parent.model) && !child.restatement_disabled;
            if is_reached && reached.iter().all(|known| known.model != child.model) {
                reached.push(child);
            }
        }
        next += 1;
    }
    let window = pending.without(&unsafe_times).iter().next()?;
    let restate = format!("{} --restate-model {}", command("plan", env), shell_word(table.model.as_str()));
    Some(match table.cadence {
        Cadence::Intervals { unit, .. } => format!("{restate} {}", window_flags(window, unit)),
        Cadence::InOrder { unit, .. } if !unsafe_times.is_empty() => {
            format!("{restate} {}", window_flags(window, unit))
        }
        _ => restate,
    })
}

fn window_flags(window: Interval, unit: Unit) -> String {
    if unit < Unit::Day {
        format!("--start {} --end {}", window.start(), window.end())
    } else {
        format!("--start {} --end {}", show(window.start()), show(Unit::Day.floor(minus_microsecond(window.end()))))
    }
}

fn command(verb: &str, env: &EnvName) -> String {
    if env.is_prod() { format!("vulcan {verb}") } else { format!("vulcan {verb} {env}") }
}

fn shell_word(name: &str) -> String {
    let is_plain = name.chars().all(|ch| ch.is_alphanumeric() || "._".contains(ch));
    if is_plain { name.to_owned() } else { format!("'{}'", name.replace('\'', r"'\''")) }
}

fn listed(items: &[String]) -> String {
    let named = items[..items.len().min(FILES_NAMED)].join(", ");
    if items.len() > FILES_NAMED { format!("{named} and {} more", items.len() - FILES_NAMED) } else { named }
}

impl Late {
    pub fn name_gateway(&mut self, gateway: Option<&str>) {
        if let (Some(command), Some(gateway)) = (&mut self.command, gateway) {
            *command += &format!(" --gateway {}", shell_word(gateway));
        }
    }

    /// Whether it is a correction that the tasks take in anyway, as with `lookback` or a restatement.
    pub fn is_taken_in_by(&self, tasks: &[Task]) -> bool {
        let is_own = |task: &&Task| *task.snapshot.name() == self.model && task.computes_rows();
        let covers = |task: &Task| self.intervals.without(&task.intervals).is_empty();
        self.taken_in.is_empty() && self.changes.removed.is_empty() && tasks.iter().find(is_own).is_some_and(covers)
    }

    /// Whether this command is the first to see a file that was rewritten or removed.
    pub fn is_new_correction(&self) -> bool {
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

impl std::fmt::Display for Late {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let FileChanges { files, removed, .. } = &self.changes;
        let named = [(files, "changed"), (removed, "went")].into_iter().filter(|(paths, _)| !paths.is_empty());
        let what = named.map(|(paths, fate)| format!("{} {fate}", listed(paths))).collect::<Vec<_>>().join(", and ");
        let model = &self.model;
        let command = self.command.as_deref();
        if self.is_whole {
            let command = command.unwrap_or_default();
            return write!(
                f,
                "{what} since {model} was built; it is built again when it is due, or now by `{command}`"
            );
        }
        let what = [&what, &self.why].into_iter().find(|what| !what.is_empty());
        write!(f, "late data for {model}: {}", what.map_or("its input changed", String::as_str))?;
        if !self.taken_in.is_empty() {
            write!(f, "; restating {}", self.taken_in)?;
        }
        let pending = self.intervals.without(&self.taken_in);
        if !pending.is_empty() {
            write!(f, "; {pending} was built before that")?;
        }
        if !self.orphaned.is_empty() && (!removed.is_empty() || !pending.intersect(&self.orphaned).is_empty()) {
            write!(f, "; the rows of {} stay, and cannot be built again while their input is gone", self.orphaned)?;
        }
        match command {
            Some(command) if self.may_be_thinned => {
                write!(f, "; to take it in, and drop any row that was deleted from it, run `{command}`")
            }
            Some(command) => write!(f, "; to take it in, run `{command}`"),
            None if pending.is_empty() => Ok(()),
            None if pending.without(&self.orphaned).is_empty() => {
                write!(
                    f,
                    "; if rows were removed or moved to other days on purpose, restate those intervals with --start and --end"
                )
            }
            None => write!(f, "; it is kept, as restating it is disabled or would change history that is to stay"),
        }
    }
}
