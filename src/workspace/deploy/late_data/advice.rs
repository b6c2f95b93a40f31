//! The command that takes in late data without losing rows.

use crate::name::EnvName;
use crate::snapshot::{Cadence, Environment, Manifest, StateView};
use crate::time::{Interval, IntervalSet, Timestamp, Unit, minus_microsecond, show};

/// The command for the first stretch of `pending` whose restatement loses no row and changes no
/// forward-only history, in the model or below it.
pub fn restatement(
    table: &Manifest,
    pending: &IntervalSet,
    state: &StateView,
    env: &EnvName,
) -> Option<String> {
    if table.restatement_disabled || pending.is_empty() {
        return None;
    }
    let mut unsafe_times = IntervalSet::default();
    for reached in reached_by_restating(table, state.environments.get(env)?, state) {
        unsafe_times = unsafe_times.union(&unsafe_to_restate(reached));
    }
    let window = pending.without(&unsafe_times).iter().next()?;
    let restate = format!(
        "{} --restate-model {}",
        command("plan", env),
        shell_word(table.model.as_str())
    );
    Some(match table.cadence {
        Cadence::Intervals { unit, .. } => format!("{restate} {}", window_flags(window, unit)),
        Cadence::InOrder { unit, .. } if !unsafe_times.is_empty() => {
            format!("{restate} {}", window_flags(window, unit))
        }
        _ => restate,
    })
}

/// The table and its descendants, as far as they allow restatement.
fn reached_by_restating<'a>(
    table: &'a Manifest,
    environment: &Environment,
    state: &'a StateView,
) -> Vec<&'a Manifest> {
    let mut reached = vec![table];
    let mut next = 0;
    while let Some(parent) = reached.get(next).copied() {
        for child in environment
            .versions()
            .filter_map(|version| state.ledger.get(version).ok())
        {
            let is_reached = child.reads.contains_key(&parent.model) && !child.restatement_disabled;
            if is_reached && reached.iter().all(|known| known.model != child.model) {
                reached.push(child);
            }
        }
        next += 1;
    }
    reached
}

fn unsafe_to_restate(table: &Manifest) -> IntervalSet {
    let kept = table.inputs.irreplaceable().union(&table.inherited);
    match table.cadence {
        Cadence::Whole => IntervalSet::default(),
        // A merged table is restated from the window's start on, and only overwritten input lets
        // that through.
        Cadence::InOrder { replays: true, .. } if !table.inputs.irreplaceable().is_empty() => {
            let blocking = table.inputs.orphaned.union(&table.inherited);
            let blocked_until = blocking.span().map_or(Timestamp::MIN, Interval::end);
            IntervalSet::between(Timestamp::MIN, blocked_until).union(&kept)
        }
        cadence => cadence.own(&kept),
    }
}

fn window_flags(window: Interval, unit: Unit) -> String {
    if unit < Unit::Day {
        format!("--start {} --end {}", window.start(), window.end())
    } else {
        format!(
            "--start {} --end {}",
            show(window.start()),
            show(Unit::Day.floor(minus_microsecond(window.end())))
        )
    }
}

pub fn command(verb: &str, env: &EnvName) -> String {
    if env.is_prod() {
        format!("vulcan {verb}")
    } else {
        format!("vulcan {verb} {env}")
    }
}

pub fn shell_word(name: &str) -> String {
    let is_plain = name
        .chars()
        .all(|ch| ch.is_alphanumeric() || "._".contains(ch));
    if is_plain {
        name.to_owned()
    } else {
        format!("'{}'", name.replace('\'', r"'\''"))
    }
}
