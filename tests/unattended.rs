//! The scheduler, runs beside plans, and late Parquet files.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::{Value, json};

use crate::children::Running;
use crate::processes::{TOTAL, days, start};
use crate::project::Project;

/// `run --watch`, which is killed if the test fails.
struct Watcher {
    child: Running,
    passes: Box<dyn Iterator<Item = Value>>,
}

impl Watcher {
    fn start(project: &Project, flags: &str) -> Self {
        let mut command = project.command(&format!("run --watch --format json {flags}"));
        let mut child = Running::start(command.stdout(Stdio::piped()).stderr(Stdio::null()));
        let lines = BufReader::new(child.stdout.take().unwrap())
            .lines()
            .map_while(Result::ok);
        Self {
            child,
            passes: Box::new(lines.map(|line| serde_json::from_str(&line).unwrap())),
        }
    }

    fn until(&mut self, outcome: &str) -> Value {
        self.passes
            .find(|pass| pass["outcome"] == outcome)
            .expect("the scheduler ended")
    }

    fn terminate(mut self) -> Option<i32> {
        terminate(&mut self.child)
    }
}

pub fn terminate(child: &mut Running) -> Option<i32> {
    child.signal("TERM");
    child.wait().unwrap().code()
}

#[test]
fn the_scheduler_wakes_for_the_clock_for_a_signal_and_for_a_plan() {
    let project = Project::of("shop");
    project.edit(
        "models/daily.sql",
        "order_date))",
        "order_date), signals (file_exists(path := 'go')))",
    );
    project.ok("plan --auto-apply @2026-01-04");
    let mut watcher = Watcher::start(&project, "@2026-01-04T23:59:58");
    assert_eq!(watcher.until("success")["built"][0]["model"], "shop.orders");
    project.write("go", "");
    assert_eq!(watcher.until("success")["built"][0]["model"], "shop.daily");

    project.write(
        "models/one.sql",
        "MODEL (name shop.one, kind FULL); SELECT 1 AS n",
    );
    project.ok("plan --auto-apply --skip-backfill @2026-01-05");
    assert_eq!(watcher.until("success")["built"][0]["model"], "shop.one");
    assert_eq!(watcher.terminate(), Some(0));
}

#[test]
fn the_scheduler_tries_a_failed_model_again() {
    let project = Project::of("shop");
    project.ok("plan --auto-apply @2026-01-04");
    std::fs::rename(project.path("data"), project.path("away")).unwrap();
    let mut watcher = Watcher::start(&project, "@2026-01-05");
    assert_eq!(watcher.until("failure")["failed"], json!(["shop.orders"]));
    std::fs::rename(project.path("away"), project.path("data")).unwrap();
    while project.rows("SELECT sum(orders) FROM shop.daily") != ["5"] {
        watcher.until("success");
    }
    assert_eq!(watcher.terminate(), Some(0));
}

#[test]
fn sigterm_ends_a_run_after_whole_batches() {
    let project = days();
    project.ok("plan --auto-apply @2026-01-02");
    let (mut child, _lines) = start(&project, "run --watch @2036-01-01", 3);
    assert_eq!(project.json("history")[0]["outcome"], "running");
    assert_eq!(terminate(&mut child), Some(0));
    let whole = "SELECT count(*) = 100 * count(DISTINCT d), count(DISTINCT d) < 3652 FROM x.days";
    assert_eq!(project.rows(whole), ["true,true"]);
    assert_eq!(project.json("history")[0]["outcome"], "success");
}

#[test]
fn a_killed_run_shows_what_it_had_committed() {
    let project = days();
    project.ok("plan --auto-apply @2026-01-02");
    let (mut child, _lines) = start(&project, "run @2036-01-01", 3);
    child.kill().unwrap();
    child.wait().unwrap();
    let record = "SELECT r.outcome, m.outcome, m.row_count + 100 = (SELECT count(*) FROM x.days) \
        FROM _runs r JOIN _model_runs m USING (run_id) WHERE run_id = 2";
    assert_eq!(project.rows(record), ["interrupted,interrupted,true"]);
}

#[test]
fn a_run_lets_a_plan_in_and_goes_on_with_what_it_applied() {
    for (flags, status) in [("", 0), ("--exit-on-env-update 75", 75)] {
        let project = days();
        project.ok("plan --auto-apply @2026-01-02");
        let (mut run, lines) = start(&project, &format!("run @2036-01-01 {flags}"), 1);
        let drain = std::thread::spawn(|| lines.count());
        // Were the lock not given up, the run would go on to 2036.
        project.edit(
            "models/days.sql",
            "name x.days,",
            "name x.days, end '2026-01-10',",
        );
        project.edit("models/days.sql", "1 AS n", "2 AS n");
        project.ok("plan --auto-apply @2026-01-02");
        assert_eq!(run.wait().unwrap().code(), Some(status));
        assert!(drain.join().unwrap() < 3000);
        if status == 0 {
            assert_eq!(project.rows(TOTAL), ["1000,10,2000"]);
        }
    }
}

#[test]
fn a_late_parquet_file_is_placed_by_its_statistics() {
    let project = Project::empty();
    let save = |name: &str, days: &str| {
        let sql = format!("SELECT CAST(unnest([{days}]) AS DATE) AS seen");
        project.write(
            name,
            project
                .command(&format!("fetchdf \"{sql}\" --format parquet"))
                .output()
                .unwrap()
                .stdout,
        );
    };
    save("in/a.parquet", "'2026-01-01', '2026-01-05'");
    project.write(
        "external_models.yaml",
        "- name: raw.visits\n  path: in/*.parquet\n",
    );
    project.write(
        "models/visits.sql",
        "MODEL (name x.visits, kind INCREMENTAL_BY_TIME_RANGE (time_column day), on_late_data warn); SELECT seen AS day FROM raw.visits",
    );
    project.ok("plan --auto-apply @2026-01-06");
    save("in/future.parquet", "'2026-01-09'");
    save("in/late.parquet", "'2026-01-02', '2026-01-03'");
    let late = &project.json("run @2026-01-06")["late_data"][0];
    assert_eq!(late["files"], json!(["in/late.parquet"]));
    assert_eq!(
        late["command"],
        "vulcan plan --restate-model x.visits --start 2026-01-02 --end 2026-01-03"
    );
}
