//! The parts of messages that say why rows cannot be built again, and what to do about it.

use crate::snapshot::Manifest;
use crate::time::IntervalSet;

const FILES_NAMED: usize = 3;

/// Why the rows of `times` cannot be built again, as in "in/2026-01-01.csv has gone".
pub fn loss_cause(table: &Manifest, times: &IntervalSet) -> String {
    let inputs = &table.inputs;
    let is_orphaned = !inputs.orphaned.intersect(times).is_empty();
    let is_joined = !inputs.joined.intersect(times).is_empty();
    if is_orphaned || (is_joined && inputs.gone().next().is_some()) {
        return files_gone(table, times);
    }
    if is_joined && let Some(source) = inputs.all_sources().find(|source| source.keys_dropped > 0) {
        return format!(
            "{} has been overwritten, and lacks keys that it had",
            source.paths.join(", ")
        );
    }
    "their input has been overwritten, and no longer holds them".to_owned()
}

/// Names the lost files that may have had rows for `times`, or else the other lost files.
fn files_gone(table: &Manifest, times: &IntervalSet) -> String {
    let (overlapping, others): (Vec<_>, Vec<_>) = table.inputs.gone().partition(|file| {
        file.time
            .is_none_or(|time| !times.intersect(&time.into()).is_empty())
    });
    let files = if overlapping.is_empty() {
        others
    } else {
        overlapping
    };
    let paths: Vec<&str> = files.iter().map(|file| file.path.as_str()).collect();
    match paths.len() {
        0 => "source files have gone".to_owned(),
        1 => format!("{} has gone", paths[0]),
        2..=FILES_NAMED => format!("{} have gone", paths.join(", ")),
        count => format!(
            "{} and {} more have gone",
            paths[..FILES_NAMED].join(", "),
            count - FILES_NAMED
        ),
    }
}

/// What to do about files that have gone.
pub fn recovery_hint(table: &Manifest) -> &'static str {
    if table
        .inputs
        .counted
        .values()
        .flatten()
        .all(|source| source.gone.is_empty())
    {
        "put the input back"
    } else {
        "put the input back and build the FULL model that reads it with `vulcan run --force`"
    }
}
