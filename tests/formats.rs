//! What each released format stored, as `fixtures/formats/` keeps it.

use std::time::{Duration, SystemTime};

use serde_json::json;

use crate::project::Project;
use crate::server::Server;

const NEW_YEAR_2026: Duration = Duration::from_secs(1_767_225_600);

fn thawed(format: &str) -> Project {
    let project = Project::of(&format!("formats/{format}"));
    std::fs::rename(project.path("stored"), project.path(".vulcan")).unwrap();
    for source in std::fs::read_dir(project.path("data"))
        .into_iter()
        .flatten()
    {
        let file = std::fs::File::options()
            .append(true)
            .open(source.unwrap().path())
            .unwrap();
        file.set_modified(SystemTime::UNIX_EPOCH + NEW_YEAR_2026)
            .unwrap();
    }
    project
}

fn assert_answers_as_then(project: &Project) {
    let answers = project.read("answers.txt");
    assert!(answers.starts_with("$ "));
    for (command, answer) in answers
        .split("$ ")
        .filter_map(|block| block.split_once('\n'))
    {
        assert_eq!(project.ok(command), answer, "{command}");
    }
}

#[test]
fn format_1_opens_whole() {
    let project = thawed("v1");
    assert!(project.ok("verify").contains("nothing is damaged"));
    assert_answers_as_then(&project);
    let server = Server::start(&project, "");
    assert_eq!(
        server
            .get("perspectives/revenue/result?format=json")
            .json(200)["rows"],
        json!([[10.05]])
    );
    assert_eq!(
        server.ask(&json!({"measures": ["orders.revenue"]}))["strategy"],
        "from_cache"
    );
}

#[test]
fn format_1_plans_no_rebuild_and_runs_on() {
    let project = thawed("v1");
    let files = project.parquet_files();
    let plan = project.json("plan --explain @2026-01-05");
    assert_eq!(
        ["changes", "semantics", "settings", "backfill"].map(|part| &plan[part]),
        [&json!([]); 4]
    );
    assert_eq!(project.json("run @2026-01-05T03:00")["built"], json!([]));
    assert_eq!(project.parquet_files(), files);

    let run = project.call("run @2026-01-07T03:00");
    assert!(
        run.status == Some(0) && !run.err.contains("late data"),
        "{}",
        run.text()
    );
    assert_eq!(
        project.rows("SELECT id, amount FROM p.orders WHERE day > '2026-01-04' ORDER BY 1"),
        ["5,5.0", "6,6.0"]
    );
    assert_eq!(
        project.rows("SELECT count(*), count(valid_to) FROM p.by_time"),
        ["6,1"]
    );
    assert_eq!(
        project.rows("SELECT max(id) FROM p.dated"),
        ["4"],
        "it is paused"
    );
    project.ok("revert --auto-apply");
    assert!(project.ok("verify").contains("nothing is damaged"));
}

#[test]
fn an_edit_after_format_1_still_spares_what_it_cannot_reach() {
    let project = thawed("v1");
    project.edit("models/orders.sql", "SELECT id,", "SELECT id, 1 AS unread,");
    let plan = project.json("plan --explain @2026-01-05");
    let built: Vec<_> = plan["backfill"]
        .as_array()
        .unwrap()
        .iter()
        .map(|task| &task["model"])
        .collect();
    assert_eq!(built, ["p.orders"]);
}

#[test]
fn the_copy_and_the_export_of_each_format_bring_the_state_back() {
    for format in ["v1", "v2"] {
        for command in ["state restore", "state import -i export.json --replace"] {
            let project = thawed(format);
            std::fs::remove_file(project.path(".vulcan/state.redb")).unwrap();
            project.ok(command);
            assert_answers_as_then(&project);
        }
    }
}

#[test]
#[ignore = "needs Python"]
fn the_python_of_format_1_plans_no_rebuild_and_runs_on() {
    let project = thawed("v1-python");
    assert_answers_as_then(&project);
    let plan = project.json("plan --explain @2026-01-03");
    assert_eq!([&plan["changes"], &plan["backfill"]], [&json!([]); 2]);
    for code in ["models", "macros", "signals"] {
        std::fs::remove_dir_all(project.path(code)).unwrap();
    }
    project.ok("run @2026-01-09");
    assert_eq!(project.rows("SELECT sum(n) FROM p.days"), ["100"]);
}

#[test]
fn format_2_opens_whole_and_rebuilds_nothing() {
    let project = thawed("v2");
    assert!(project.ok("verify").contains("nothing is damaged"));
    assert_answers_as_then(&project);
    let plan = project.json("plan --explain @2026-01-04");
    let built: Vec<_> = plan["backfill"]
        .as_array()
        .unwrap()
        .iter()
        .map(|task| &task["model"])
        .collect();
    assert_eq!(plan["changes"], json!([]));
    assert_eq!(built, ["p.daily"], "it was stale already");
}

#[test]
fn format_2_remembers_what_is_pending_and_what_cannot_be_built_again() {
    let project = thawed("v2");
    project.ok("resume p.daily");
    let run = project.call("run @2026-01-04");
    assert!(
        run.status == Some(0) && run.err.contains("data/2026-01-03.csv was rewritten"),
        "{}",
        run.text()
    );
    assert_eq!(
        project.rows("SELECT total FROM p.daily ORDER BY day"),
        ["1", "102", "3"]
    );
    project.edit("models/orders.sql", "SELECT id,", "SELECT id, 1 AS added,");
    project.fails(
        "plan --auto-apply @2026-01-04",
        &["data/2026-01-01.csv has gone"],
    );
    project.ok("revert --auto-apply");
    assert_eq!(project.rows("SELECT sum(amt) FROM p.sales"), ["106"]);
}

#[test]
fn format_1_does_not_drop_rows_whose_input_has_changed() {
    let project = thawed("v1");
    project.write(
        "data/orders.csv",
        project
            .read("data/orders.csv")
            .replace("2026-01-02", "2026-01-09"),
    );
    project.edit("models/orders.sql", "SELECT id,", "SELECT id, 1 AS unread,");
    project.fails(
        "plan --auto-apply @2026-01-05",
        &["p.orders", "cannot be built again"],
    );
}

/// Two days of `queries`, planned in one batch, in a state that lacks a `field` of its tables'
/// inputs as format 1 does.
fn planned_without(field: &str, queries: &[(&str, &str)]) -> Project {
    let project = Project::empty();
    project.write(
        "config.yaml",
        "model_defaults: {dialect: duckdb, start: 2026-01-01}",
    );
    project.write("in/1.csv", "id,day,amount\n1,2026-01-01,100\n");
    project.write("in/2.csv", "id,day,amount\n2,2026-01-02,10\n");
    for (name, query) in queries {
        let header =
            format!("MODEL (name s.{name}, kind INCREMENTAL_BY_TIME_RANGE (time_column day));");
        project.write(format!("models/{name}.sql"), format!("{header}\n{query}"));
    }
    project.ok("plan --auto-apply @2026-01-03");
    project.ok("state export -o export.json");
    let mut state: serde_json::Value = serde_json::from_str(&project.read("export.json")).unwrap();
    for manifest in state["manifests"].as_array_mut().unwrap() {
        assert!(
            manifest["inputs"]
                .as_object_mut()
                .unwrap()
                .remove(field)
                .is_some()
        );
    }
    project.write("export.json", state.to_string());
    project.ok("state import -i export.json --replace --no-confirm");
    project
}

#[test]
fn a_batch_that_format_1_did_not_note_is_still_built_again_whole() {
    let sum = "AS day, sum(amount) AS amount FROM read_csv('in/*.csv') WHERE day BETWEEN @start_date AND @end_date";
    let [at_start, at_end] =
        ["@start_date", "@end_date"].map(|time| format!("SELECT {time} {sum}"));
    let project = planned_without(
        "built_together",
        &[("at_start", &at_start), ("at_end", &at_end)],
    );
    project.write("in/late.csv", "id,day,amount\n3,2026-01-01,1\n");
    project.ok("run @2026-01-03");
    assert_eq!(project.rows("FROM s.at_start"), ["2026-01-01,111"]);
    assert_eq!(project.rows("FROM s.at_end"), ["2026-01-02,111"]);
}

#[test]
fn a_sum_of_deduplicated_rows_warns_until_it_has_seen_the_files_that_went_before_the_upgrade() {
    let latest = "SELECT DISTINCT ON (id) * FROM read_csv('in/*.csv') ORDER BY id, day DESC";
    let sum = format!("SELECT day, sum(amount) AS amount FROM ({latest}) GROUP BY day");
    let project = planned_without("versions", &[("daily", &sum)]);
    let archived = project.read("in/1.csv");
    project.write("in/3.csv", "id,day,amount\n3,2026-01-03,5\n");
    std::fs::remove_file(project.path("in/1.csv")).unwrap();
    assert!(
        project
            .call("run @2026-01-04")
            .err
            .contains("without those of 2026-01-01, whose keys are not known")
    );

    project.write("in/1.csv", archived);
    project.ok("run @2026-01-05");
    std::fs::remove_file(project.path("in/1.csv")).unwrap();
    project.write("in/5.csv", "id,day,amount\n1,2026-01-05,60\n");
    project.fails(
        "run @2026-01-06",
        &["a row of 2026-01-05 would count twice"],
    );
}
