//! Each command that writes is struck at each of its writes, syncs and commits. Readers must then
//! get an earlier commit, and the same command again must end in the rows of one that was left
//! alone.
//!
//! By default a few calls are drawn from `VULCAN_SEED`. `VULCAN_FAULTS=all` takes every one, and
//! `VULCAN_KILLS=n` sets the number of kills at random times.

pub mod disk;

use std::process::Stdio;
use std::time::{Duration, Instant};

use disk::{FAULTS, Fault, strike};
use rayon::prelude::*;

use crate::children::Running;
use crate::histories::graph::Random;
use crate::project::{Project, setting};

const TABLES: [&str; 3] = ["days", "keyed", "total"];

struct Scenario {
    name: &'static str,
    /// Leads up to the command, from a project that has been planned until 3 January.
    prepare: fn(&Project),
    command: &'static str,
    /// Commands that end in the commits which `command` makes on its way.
    steps: &'static [&'static str],
}

const SCENARIOS: [Scenario; 11] = [
    Scenario {
        name: "first plan",
        prepare: |project| remove(project, ".vulcan"),
        command: "plan --auto-apply @2026-01-03",
        steps: &[],
    },
    Scenario {
        name: "plan",
        prepare: change_code,
        command: "plan --auto-apply @2026-01-03",
        steps: &[],
    },
    Scenario {
        name: "run",
        prepare: |_| (),
        command: "run @2026-01-05",
        steps: &["run @2026-01-04"],
    },
    Scenario {
        name: "merge",
        prepare: |project| _ = project.ok("run --select x.days @2026-01-05"),
        command: "run --select x.keyed @2026-01-05",
        steps: &["run --select x.keyed @2026-01-04"],
    },
    Scenario {
        name: "restate",
        prepare: |project| project.write("rate.csv", "rate\n7\n"),
        command: "plan --auto-apply --restate-model x.days --start 2026-01-02 @2026-01-03",
        steps: &[],
    },
    Scenario {
        name: "revert",
        prepare: apply_change,
        command: "revert --auto-apply --to 1",
        steps: &[],
    },
    Scenario {
        name: "compaction",
        prepare: |project| _ = project.ok("run @2026-01-17"),
        command: "run --select x.days @2026-01-18",
        steps: &[],
    },
    Scenario {
        name: "janitor",
        prepare: apply_change,
        command: "janitor --ignore-ttl",
        steps: &[],
    },
    Scenario {
        name: "import",
        prepare: |project| {
            project.ok("state export -o old.json");
            apply_change(project)
        },
        command: "state import -i old.json --replace --no-confirm",
        steps: &[],
    },
    Scenario {
        name: "import on a new machine",
        prepare: |project| {
            project.ok("state export -o old.json");
            remove(project, ".vulcan/state.redb")
        },
        command: "state import -i old.json --replace --no-confirm",
        steps: &[],
    },
    Scenario {
        name: "restore",
        prepare: |project| remove(project, ".vulcan/state.redb"),
        command: "state restore",
        steps: &[],
    },
];

fn change_code(project: &Project) {
    project.edit("models/days.sql", "n * rate", "n * rate + 1");
}

fn apply_change(project: &Project) {
    change_code(project);
    project.ok("plan --auto-apply @2026-01-03");
}

fn remove(project: &Project, path: &str) {
    std::fs::remove_file(project.path(path))
        .or_else(|_| std::fs::remove_dir_all(project.path(path)))
        .unwrap();
}

pub fn project() -> Project {
    let project = Project::empty();
    project.write("rate.csv", "rate\n2\n");
    project.write(
        "models/days.sql",
        "MODEL (name x.days, kind INCREMENTAL_BY_TIME_RANGE (time_column d, batch_size 1));
        SELECT @start_date AS d, n + day(@start_date) AS id, n * rate AS v FROM range(3) AS t(n), 'rate.csv'",
    );
    project.write(
        "models/keyed.sql",
        "MODEL (name x.keyed, kind INCREMENTAL_BY_UNIQUE_KEY (unique_key id, batch_size 1));
        SELECT * FROM x.days WHERE d BETWEEN @start_date AND @end_date",
    );
    project.write(
        "models/total.sql",
        "MODEL (name x.total, kind FULL); SELECT max(d) AS d, count(*) AS id, sum(v) AS v FROM x.days",
    );
    project
}

/// Each table's rows, read by one query. `None` if there is no prod.
pub fn tables(project: &Project) -> Option<Vec<String>> {
    let each = TABLES.map(|table| {
        format!("(SELECT string_agg(concat_ws(':', d, id, v), ' ' ORDER BY d, id) FROM x.{table})")
    });
    let ended = project.call(&format!(
        "fetchdf \"SELECT {}\" --format csv",
        each.join(", ")
    ));
    assert!(
        ended.status == Some(0) || ended.err.contains("there is no environment `prod`"),
        "{}",
        ended.text()
    );
    ended
        .out
        .lines()
        .nth(1)
        .map(|row| row.split(',').map(str::to_owned).collect())
}

/// A scenario up to its command, with what readers may see from there on.
struct Stage {
    scenario: &'static Scenario,
    project: Project,
    commits: Vec<Option<Vec<String>>>,
    calls: u64,
    duration: Duration,
}

impl Stage {
    fn new(scenario: &'static Scenario) -> Self {
        let project = project();
        project.ok("plan --auto-apply @2026-01-03");
        (scenario.prepare)(&project);
        let stepped = project.copy();
        let whole = project.copy();
        let mut commits = vec![tables(&project)];
        commits.extend(
            scenario
                .steps
                .iter()
                .map(|line| (stepped.ok(line), tables(&stepped)).1),
        );
        let began = Instant::now();
        let struck = strike(&whole, scenario.command, Fault::LoseAll, u64::MAX);
        let duration = began.elapsed();
        assert!(
            struck.ended.status == Some(0) && struck.calls > 10,
            "{}: {}",
            scenario.name,
            struck.ended.text()
        );
        commits.push(tables(&whole));
        assert_eq!(
            commits[0] == commits[commits.len() - 1],
            scenario.name == "janitor",
            "{}",
            scenario.name
        );
        if scenario.name == "compaction" {
            let files = |project: &Project| {
                project.json("table_name x.days")["files"]
                    .as_array()
                    .unwrap()
                    .len()
            };
            assert!(files(&whole) < files(&project));
        }
        Self {
            scenario,
            project,
            commits,
            calls: struck.calls,
            duration,
        }
    }

    fn check(&self, project: &Project, has_succeeded: bool) {
        let found = tables(project);
        let end = self.commits.last().unwrap();
        // A run commits each table on its own.
        let is_table_of_a_commit = |(index, rows)| {
            self.commits
                .iter()
                .flatten()
                .any(|commit| &commit[index] == rows)
        };
        let is_commit = self.commits.contains(&found)
            || (self.scenario.command.starts_with("run")
                && found
                    .as_ref()
                    .unwrap()
                    .iter()
                    .enumerate()
                    .all(is_table_of_a_commit));
        assert!(
            is_commit && (!has_succeeded || found == *end),
            "readers get {found:?}"
        );
        let catalog = std::fs::read(project.path(".vulcan/warehouse/catalog/prod.json"));
        let catalog: serde_json::Value = catalog
            .map(|bytes| serde_json::from_slice(&bytes).unwrap())
            .unwrap_or_default();
        for file in TABLES
            .iter()
            .filter_map(|table| catalog["models"][format!("x.{table}")]["files"].as_array())
            .flatten()
        {
            let path = project
                .path(&file.as_str().unwrap()[file.as_str().unwrap().find(".vulcan").unwrap()..]);
            assert!(
                std::fs::read(path).is_ok_and(|bytes| bytes.ends_with(b"PAR1")),
                "the catalog names {file}"
            );
        }

        if found.is_none() && self.scenario.name != "first plan" {
            let heir = project.copy();
            heir.ok("state restore");
            assert_eq!(tables(&heir), *end, "the copy has suffered");
        }
        let again = project.call(self.scenario.command);
        let was_done = found == *end
            && ["nothing to re", "nothing to undo"]
                .iter()
                .any(|text| again.err.contains(text));
        assert!(
            again.status == Some(0) || was_done,
            "again: {}",
            again.text()
        );
        project.ok("janitor --ignore-ttl");
        assert_eq!(tables(project), *end, "after the command ran again");
        remove(project, ".vulcan/state.redb");
        for line in ["state restore", "verify"] {
            let ended = project.call(line);
            assert_eq!(ended.status, Some(0), "{line}: {}", ended.text());
        }
        assert_eq!(tables(project), *end, "restored");
    }
}

static STAGES: std::sync::LazyLock<Vec<Stage>> =
    std::sync::LazyLock::new(|| SCENARIOS.iter().map(Stage::new).collect());

#[test]
fn a_fault_at_any_write_leaves_an_earlier_commit_and_a_command_that_can_be_repeated() {
    let mut random = Random(setting("VULCAN_SEED", 1));
    let takes_all = std::env::var("VULCAN_FAULTS").is_ok_and(|all| all == "all");
    let mut strikes = Vec::new();
    for (stage, fault) in STAGES
        .iter()
        .flat_map(|stage| FAULTS.map(|fault| (stage, fault)))
    {
        let drawn = 1 + random.below(stage.calls);
        strikes.extend(
            (1..=stage.calls + 1)
                .filter(|at| takes_all || *at == drawn)
                .map(|at| (stage, fault, at)),
        );
    }
    eprintln!("{} faults", strikes.len());
    let failed = strikes.into_par_iter().filter_map(|(stage, fault, at)| {
        let project = stage.project.copy();
        let disk::Struck { ended, call, .. } = strike(&project, stage.scenario.command, fault, at);
        let story = format!(
            "{}, {fault:?} at {call:?}\n{}",
            stage.scenario.name,
            ended.text()
        );
        let is_clear = ["os error 5", "os error 28"]
            .iter()
            .any(|cause| ended.err.contains(cause))
            && !ended.err.contains("panicked");
        failure(&story, || {
            assert!(
                ended
                    .status
                    .is_none_or(|status| status == 0 || (status == 1 && is_clear)),
                "the error is not clear"
            );
            stage.check(&project, ended.status == Some(0))
        })
    });
    report(failed.collect());
}

#[test]
fn a_kill_at_any_time_does_the_same() {
    let mut random = Random(setting("VULCAN_SEED", 1));
    let kills: Vec<(&Stage, u64)> = STAGES
        .iter()
        .cycle()
        .take(setting("VULCAN_KILLS", 11) as usize)
        .map(|stage| (stage, random.below(1000)))
        .collect();
    let failed = kills.into_par_iter().filter_map(|(stage, share)| {
        let mut delay = stage.duration * share as u32 / 1000;
        // Only a kill that finds the process counts.
        let project = loop {
            let project = stage.project.copy();
            let mut child = Running::start(
                project
                    .command(stage.scenario.command)
                    .stdout(Stdio::null())
                    .stderr(Stdio::null()),
            );
            std::thread::sleep(delay);
            child.kill().unwrap();
            if child.wait().unwrap().code().is_none() {
                break project;
            }
            delay = delay * 3 / 4;
        };
        failure(
            &format!("{}, killed after {delay:?}", stage.scenario.name),
            || stage.check(&project, false),
        )
    });
    report(failed.collect());
}

#[test]
fn the_janitor_makes_room_on_a_full_disk() {
    let project = project();
    project.ok("plan --auto-apply @2026-01-03");
    // The second time, it lives on the reserve that it took back the first.
    for factor in ["rate", "rate * 2"] {
        project.edit("models/days.sql", "n * rate", &format!("n * {factor} * 3"));
        project.ok("plan --auto-apply @2026-01-03");
        let rows = tables(&project);
        let files = project.parquet_files().len();
        let ended = strike(&project, "run @2026-01-04", Fault::NoRoom, u64::MAX).ended;
        assert!(
            ended.status == Some(1) && ended.err.contains("os error 28"),
            "{}",
            ended.text()
        );
        let ended = strike(&project, "janitor --ignore-ttl", Fault::NoRoom, u64::MAX).ended;
        assert!(
            ended.status == Some(0) && !ended.err.contains("os error"),
            "{}",
            ended.text()
        );
        assert!(project.parquet_files().len() < files);
        assert_eq!(tables(&project), rows);
        project.ok("verify");
    }
}

fn failure(story: &str, check: impl FnOnce() + std::panic::UnwindSafe) -> Option<String> {
    let panic = std::panic::catch_unwind(check).err()?;
    Some(format!(
        "{story}\n=> {}",
        panic.downcast_ref::<String>().map_or("", String::as_str)
    ))
}

fn report(failures: Vec<String>) {
    assert!(
        failures.is_empty(),
        "{} failed:\n{}",
        failures.len(),
        failures.join("\n\n")
    );
}
