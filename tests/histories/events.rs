//! The source of the random projects: a file for each day, and rows that come late.

use std::fmt::Write;

use crate::project::Project;

pub const DAYS: u64 = 14;
const HEADER: &str = "id,k,a,b,day\n";

/// A row for a day that is built already.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct LateRow {
    pub day: u64,
    /// The day whose file grows by it. Without one, it comes in a file of its own.
    pub appended_to: Option<u64>,
}

/// Days count from 0.
pub fn path(day: u64) -> String {
    format!("events/{}.csv", date(day))
}

pub fn date(day: u64) -> String {
    format!("2026-01-{:02}", day + 1)
}

/// Leaves a file with no rows, as an export does that has moved on.
pub fn overwrite(project: &Project, day: u64) {
    project.write(path(day), HEADER);
}

/// `corrections` says how often each day's values have been put right.
pub fn write(project: &Project, corrections: &[u64], late: &[LateRow]) {
    let mut files: Vec<(String, String)> = Vec::new();
    for (day, shift) in (0..).zip(corrections) {
        let rows = (day * 4..day * 4 + 4).map(|id| row(id, day, *shift));
        files.push((path(day), HEADER.to_owned() + &rows.collect::<String>()));
    }
    for (id, LateRow { day, appended_to }) in (100..).zip(late) {
        match appended_to {
            Some(file) => write!(files[*file as usize].1, "{}", row(id, *day, 0)).unwrap(),
            None => files.push((
                format!("events/late-{id}.csv"),
                HEADER.to_owned() + &row(id, *day, 0),
            )),
        }
    }
    for (path, csv) in files {
        if std::fs::read_to_string(project.path(&path)).ok().as_ref() != Some(&csv) {
            project.write(path, csv);
        }
    }
}

fn row(id: u64, day: u64, shift: u64) -> String {
    format!(
        "{id},{},{},{},{}\n",
        id % 3,
        (id * 7 + shift) % 23,
        (id * 11 + shift * 5) % 19,
        date(day)
    )
}
