//! What each released format stored, as `fixtures/formats/` keeps it.

use std::time::{Duration, SystemTime};

use serde_json::json;

use crate::project::Project;
use crate::server::Server;

const NEW_YEAR_2026: Duration = Duration::from_secs(1_767_225_600);

fn thawed(format: &str) -> Project {
    let project = Project::of(&format!("formats/{format}"));
    std::fs::rename(project.path("stored"), project.path(".vulcan")).unwrap();
    for source in std::fs::read_dir(project.path("data")).into_iter().flatten() {
        let file = std::fs::File::options().append(true).open(source.unwrap().path()).unwrap();
        file.set_modified(SystemTime::UNIX_EPOCH + NEW_YEAR_2026).unwrap();
    }
    project
}

fn assert_answers_as_then(project: &Project) {
    let answers = project.read("answers.txt");
    assert!(answers.starts_with("$ "));
    for (command, answer) in answers.split("$ ").filter_map(|block| block.split_once('\n')) {
        assert_eq!(project.ok(command), answer, "{command}");
    }
}

#[test]
fn format_1_opens_whole() {
    let project = thawed("v1");
    assert!(project.ok("verify").contains("nothing is damaged"));
    assert_answers_as_then(&project);
    let server = Server::start(&project, "");
    assert_eq!(server.get("perspectives/revenue/result?format=json").json(200)["rows"], json!([[10.05]]));
    assert_eq!(server.ask(&json!({"measures": ["orders.revenue"]}))["strategy"], "from_cache");
}

#[test]
fn format_1_plans_no_rebuild_and_runs_on() {
    let project = thawed("v1");
    let files = project.parquet_files();
    let plan = project.json("plan --explain @2026-01-05");
    assert_eq!(["changes", "semantics", "settings", "backfill"].map(|part| &plan[part]), [&json!([]); 4]);
    assert_eq!(project.json("run @2026-01-05T03:00")["built"], json!([]));
    assert_eq!(project.parquet_files(), files);

    let run = project.call("run @2026-01-07T03:00");
    assert!(run.status == Some(0) && !run.err.contains("late data"), "{}", run.text());
    assert_eq!(project.rows("SELECT id, amount FROM p.orders WHERE day > '2026-01-04' ORDER BY 1"), ["5,5.0", "6,6.0"]);
    assert_eq!(project.rows("SELECT count(*), count(valid_to) FROM p.by_time"), ["6,1"]);
    assert_eq!(project.rows("SELECT max(id) FROM p.dated"), ["4"], "it is paused");
    project.ok("revert --auto-apply");
    assert!(project.ok("verify").contains("nothing is damaged"));
}

#[test]
fn an_edit_after_format_1_still_spares_what_it_cannot_reach() {
    let project = thawed("v1");
    project.edit("models/orders.sql", "SELECT id,", "SELECT id, 1 AS unread,");
    let plan = project.json("plan --explain @2026-01-05");
    let built: Vec<_> = plan["backfill"].as_array().unwrap().iter().map(|task| &task["model"]).collect();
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
    let built: Vec<_> = plan["backfill"].as_array().unwrap().iter().map(|task| &task["model"]).collect();
    assert_eq!(plan["changes"], json!([]));
    assert_eq!(built, ["p.daily"], "it was stale already");
}

#[test]
fn format_2_remembers_what_is_pending_and_what_cannot_be_built_again() {
    let project = thawed("v2");
    project.ok("resume p.daily");
    let run = project.call("run @2026-01-04");
    assert!(run.status == Some(0) && run.err.contains("data/2026-01-03.csv was rewritten"), "{}", run.text());
    assert_eq!(project.rows("SELECT total FROM p.daily ORDER BY day"), ["1", "102", "3"]);
    project.edit("models/orders.sql", "SELECT id,", "SELECT id, 1 AS added,");
    project.fails("plan --auto-apply @2026-01-04", &["data/2026-01-01.csv has gone"]);
    project.ok("revert --auto-apply");
    assert_eq!(project.rows("SELECT sum(amt) FROM p.sales"), ["106"]);
}

#[test]
fn format_1_does_not_drop_rows_whose_input_has_changed() {
    let project = thawed("v1");
    project.write("data/orders.csv", project.read("data/orders.csv").replace("2026-01-02", "2026-01-09"));
    project.edit("models/orders.sql", "SELECT id,", "SELECT id, 1 AS unread,");
    project.fails("plan --auto-apply @2026-01-05", &["p.orders", "cannot be built again"]);
}
