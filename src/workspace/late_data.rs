//! Finding source files that have changed behind finished intervals, and saying so.

use rayon::prelude::*;
use serde::Serialize;

use crate::engine::{Engine, LateData};
use crate::error::Remark;
use crate::name::{EnvName, ModelName};
use crate::plan::Task;
use crate::snapshot::{Manifest, Snapshot};
use crate::time::{IntervalSet, Unit, minus_microsecond, show};

const FILES_NAMED: usize = 3;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Late {
    pub model: ModelName,
    #[serde(flatten)]
    pub data: LateData,
    /// Whether a run restates it unasked.
    pub automatic: bool,
    /// The command that restates it.
    pub command: String,
    /// What can be built again without losing rows.
    #[serde(skip)]
    pub safe: IntervalSet,
    #[serde(skip)]
    done: IntervalSet,
}

/// A source that cannot be listed is left to the build that needs it.
pub fn find(tables: &[(&Snapshot, &Manifest)], env: &EnvName, engine: &Engine) -> Vec<Late> {
    let survey = |(snapshot, manifest): &(&Snapshot, &Manifest)| {
        let model = &snapshot.model;
        let data = engine
            .catch_up(
                &mut Some(&manifest.inputs).filter(|_| model.kind.is_incremental())?.clone(),
                snapshot,
                &manifest.done,
            )
            .ok()?;
        let window =
            data.intervals.span().filter(|_| !data.unplaced && data.removed.is_empty() && !model.kind.is_merged());
        let window = window.map(|span| match model.unit < Unit::Day {
            true => format!(" --start {} --end {}", span.start(), span.end()),
            false => format!(
                " --start {} --end {}",
                show(span.start()),
                show(Unit::Day.floor(minus_microsecond(span.end())))
            ),
        });
        let (name, env) = (&model.name, if env.is_prod() { String::new() } else { format!(" {env}") });
        let is_plain = name.as_str().chars().all(|ch| ch.is_alphanumeric() || "._".contains(ch));
        let selector = if is_plain { name.to_string() } else { format!("'{}'", name.as_str().replace('\'', r"'\''")) };
        let command = format!("vulcan plan{env} --restate-model {selector}{}", window.unwrap_or_default());
        // A kind that merges is restated whole.
        let at_risk = if model.kind.is_merged() && !data.orphaned.is_empty() { &manifest.done } else { &data.orphaned };
        let safe = data.intervals.without(at_risk);
        let automatic = model.restates_late_data && !model.disable_restatement && !safe.is_empty();
        (data != LateData::default()).then(|| Late {
            model: name.clone(),
            data,
            automatic,
            command,
            safe,
            done: manifest.done.clone(),
        })
    };
    tables.par_iter().filter(|(_, manifest)| !manifest.inputs.sources.is_empty()).filter_map(survey).collect()
}

impl Late {
    /// Whether the tasks build all of it again anyway, as with `lookback`.
    pub fn is_taken_in_by(&self, tasks: &[Task]) -> bool {
        let affected = if self.data.removed.is_empty() { &self.data.intervals } else { &self.done };
        let is_own = |task: &&Task| *task.snapshot.name() == self.model && task.computes_rows();
        tasks.iter().find(is_own).is_some_and(|task| affected.without(&task.intervals).is_empty())
    }

    /// `is_restating` says that this command is taking it in.
    pub fn remark(&self, is_restating: bool) -> Remark {
        let LateData { files, removed, intervals, unplaced, orphaned } = &self.data;
        let list = |paths: &[String], what: &str| {
            let more =
                paths.len().checked_sub(FILES_NAMED).filter(|more| *more > 0).map(|more| format!(" and {more} more"));
            let named = paths[..paths.len().min(FILES_NAMED)].join(", ");
            (!paths.is_empty()).then(|| format!("{named}{} {what}", more.unwrap_or_default()))
        };
        let what =
            [list(files, "changed"), list(removed, "went")].into_iter().flatten().collect::<Vec<_>>().join(", and ");
        let what = if what.is_empty() { "source files changed".to_owned() } else { what };
        let affected = match intervals.is_empty() || *unplaced {
            true => "finished intervals may lack that".to_owned(),
            false => format!("{intervals} was built before that"),
        };
        let losing = (!orphaned.is_empty())
            .then(|| format!(" (building {orphaned} again loses the rows of files that have gone)"));
        let affected = affected + &losing.unwrap_or_default();
        let text = format!("late data for {}: {what}, and {affected}", self.model);
        match (self.automatic, is_restating) {
            (true, true) => Remark::Notice(format!("{text}; restating")),
            (true, false) => Remark::Notice(format!("{text}; the next run restates it, as does `{}`", self.command)),
            (false, _) => Remark::Warning(format!("{text}; to take it in, run `{}`", self.command)),
        }
    }
}
