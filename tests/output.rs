//! What the commands print, for people and for programs.

use insta::assert_snapshot;
use serde_json::json;

use crate::project::Project;

fn changed_shop() -> Project {
    let project = Project::of("shop");
    project.edit("models/orders.sql", "description", "grain id, description");
    project.ok("plan --auto-apply @2026-01-04");
    project.edit(
        "models/orders.sql",
        "amount, order_date",
        "GREATEST(amount, 20) AS amount, order_date",
    );
    project
}

#[test]
fn a_plan_says_what_changes_whom_it_reaches_and_why() {
    assert_snapshot!(changed_shop().ok("plan --explain @2026-01-04"));
}

#[test]
fn a_plan_as_json_has_the_documented_keys() {
    let plan = changed_shop().json("plan --explain @2026-01-04");
    let changes = plan["changes"]
        .as_array()
        .unwrap()
        .iter()
        .map(|change| json!([change["model"], change["change"], change["category"]]));
    assert_eq!(
        json!(changes.collect::<Vec<_>>()),
        json!([
            ["shop.orders", "direct", "breaking"],
            ["shop.daily", "indirect", "indirect_non_breaking"],
            ["shop.revenue", "indirect", "indirect_breaking"]
        ])
    );
    let first = &plan["backfill"][0];
    assert_eq!(
        json!([
            plan["environment"],
            first["model"],
            first["intervals"],
            first["preview"]
        ]),
        json!([
            "prod",
            "shop.orders",
            [["2026-01-01T00:00:00Z", "2026-01-04T00:00:00Z"]],
            false
        ])
    );
}

#[test]
fn all_faults_of_a_project_come_at_once() {
    let project = Project::of("shop");
    project.edit(
        "models/orders.sql",
        "id, customer",
        "id, custmer AS customer",
    );
    project.edit("models/revenue.sql", "SUM(amount)", "SUM(amuont)");
    project.edit("models/daily.sql", "FROM shop.orders", "FROM shop.order");
    project.write("models/a.sql", "MODEL (name x.a);\nSELECT * FROM x.b");
    project.write("models/b.sql", "MODEL (name x.b);\nSELECT * FROM x.a");
    project.write(
        "models/c.sql",
        "MODEL (\n  name x.c,\n  crom '@daily'\n);\nSELECT 1",
    );
    let ended = project.call("plan --explain --ignore-warnings");
    assert_eq!(ended.status, Some(1));
    assert_snapshot!(ended.err);
    assert!(!project.path(".vulcan").exists());
}

#[test]
fn table_diff_and_lineage_read_well() {
    let project = changed_shop();
    project.ok("plan dev --auto-apply @2026-01-04");
    assert_snapshot!(
        [
            project.ok("table_diff prod:dev shop.orders"),
            project.ok("lineage shop.orders.customer")
        ]
        .join("\n")
    );
}

#[test]
fn rows_keep_null_the_empty_string_and_every_digit_apart() {
    let project = Project::empty();
    let query = "fetchdf \"SELECT NULL AS a, '' AS b, 'x,y' AS c, 9007199254740993.50 AS d, [1, NULL] AS e\" --format";
    assert_eq!(
        project.ok(&format!("{query} csv")),
        "a,b,c,d,e\n,\"\",\"x,y\",9007199254740993.50,\"[1, NULL]\"\n"
    );
    assert_eq!(
        project.ok(&format!("{query} json")),
        "[\n{\"a\": null, \"b\": \"\", \"c\": \"x,y\", \"d\": 9007199254740993.50, \"e\": [1, null]}\n]\n"
    );
    project.write(
        "out.parquet",
        project
            .command(&format!("{query} parquet"))
            .output()
            .unwrap()
            .stdout,
    );
    assert_eq!(
        project.rows("FROM 'out.parquet'"),
        [",\"\",\"x,y\",9007199254740993.50,\"[1, NULL]\""]
    );
}

#[test]
fn without_a_terminal_nothing_waits_and_nothing_is_applied() {
    let project = Project::of("shop");
    let ended = project.call("plan @2026-01-04");
    assert!(
        ended.status == Some(1)
            && ended.out.contains("To build")
            && ended.err.contains("--auto-apply"),
        "{}",
        ended.text()
    );
    assert!(!project.path(".vulcan").exists());
    assert_eq!(project.call("plan --start soon").status, Some(2));
}

#[test]
fn a_new_project_plans_in_every_dialect() {
    for dialect in ["duckdb", "postgres", "datafusion"] {
        let project = Project::empty();
        project.ok(&format!("-p new init {dialect}"));
        project.ok("-p new plan --auto-apply");
        assert!(
            project
                .ok("-p new fetchdf 'SELECT SUM(revenue) FROM shop.revenue' --format csv")
                .ends_with("\n118.40\n")
        );
        assert_eq!(project.call("-p new init").status, Some(1));
    }
}

#[test]
fn the_example_plans_and_its_marts_agree() {
    let project = Project::of("bikeshare");
    project.ok("plan --auto-apply @2026-02-01");
    let totals = "SELECT (SELECT SUM(revenue) FROM marts.weekly_revenue), (SELECT SUM(spent) FROM marts.rider_value), (SELECT SUM(trips) FROM marts.fleet)";
    assert_eq!(project.rows(totals), ["517.95,517.95,183"]);
}

#[test]
fn secrets_reach_neither_the_state_nor_the_output() {
    let project = Project::of("shop");
    project.write(".env", "PASSWORD='hunter\"2: x'\n");
    project.edit(
        "config.yaml",
        "database: peer.duckdb",
        "password: \"{{ env_var('PASSWORD') }}\"\n      host: {{ env_var('NOT_SET_ANYWHERE') }}",
    );
    project.write(
        "config.yaml",
        project.read("config.yaml")
            + "before_all:\n  - CREATE SECRET (TYPE s3, SECRET '{{ env_var('PASSWORD') }}')\n",
    );
    let said = project.call("plan --auto-apply @2026-01-04");
    assert_eq!(said.status, Some(0), "{}", said.text());
    project.ok("state export -o state.json");
    assert!(!(said.text() + &project.read("state.json")).contains("hunter"));
}

#[test]
fn a_pull_request_comment_keeps_the_users_text_as_text() {
    let project = Project::empty();
    project.write(
        "models/notes.sql",
        "MODEL (name x.notes, kind FULL, grain id);\nSELECT 1 AS id, 'plain' AS note",
    );
    project.ok("plan --auto-apply @2026-01-02");
    project.edit(
        "models/notes.sql",
        "'plain' AS note",
        "'<b>@all | ![x](y)\n```' AS note, 2 AS \"a|`b\"",
    );
    let plan = project.ok("plan pr_1 --auto-apply --format markdown @2026-01-02");
    insta::assert_snapshot!(plan + &project.ok("table_diff prod:pr_1 --format markdown"));
}

#[test]
fn a_large_project_stays_readable() {
    let project = Project::empty();
    let write = |query: &str| {
        (0..240).for_each(|n| {
            project.write(
                format!("models/m{n}.sql"),
                format!("MODEL (name x.m{n}, kind FULL); {query}"),
            )
        })
    };
    write("SELECT absent");
    let refusal = project.fails(
        "plan --explain",
        &["240 errors, of which these are the first 30"],
    );
    assert_eq!(refusal.matches("error:").count(), 30);
    let listed: serde_json::Value =
        serde_json::from_str(&project.call("plan --explain --format json").out).unwrap();
    assert_eq!(listed["errors"].as_array().unwrap().len(), 240);
    write("SELECT 1 AS n");
    let said = project.call("plan --auto-apply").text();
    assert!(
        said.lines().count() < 120 && said.contains("… and 210 more") && said.contains("[240/240]"),
        "{said}"
    );
}

#[test]
fn every_failure_names_a_next_step() {
    let project = Project::of("shop");
    project.ok("plan --auto-apply @2026-01-04");
    for command in [
        "-p absent info",
        "fetchdf 'SELECT 1 +'",
        "fetchdf 'FROM far.away'",
        "render far.away",
        "query '{'",
        "revert --auto-apply",
        "history 99",
        "state import -i absent.json",
        "state restore",
        "run --start 2026-01-03 --end 2026-01-01",
        "plan --select-model 'far.*'",
    ] {
        project.fails(command, &["\nhint: "]);
    }
}

#[test]
fn a_slip_gets_the_step_that_mends_it() {
    let project = Project::empty();
    project.ok("-p shop init");
    for (command, step) in [
        ("-p shop/models plan", "there is a project above it"),
        (
            "-p shop plan --env dev",
            "an environment follows the command",
        ),
        ("-p shop plan --yes", "--auto-apply goes ahead"),
        ("-p shop state import -i x -y", "--no-confirm goes ahead"),
        ("init store", "vulcan init -p store"),
        ("create_test shop.revenue --paths shop", "--query TABLE"),
        ("-p shop fetchdf 'SHOW TABLES'", "vulcan._snapshots"),
        ("-p shop fetchdf 'FROM {{ ref(1) }}'", "JINJA_QUERY_BEGIN"),
        ("-p shop dag graph.svg", "graph.html"),
    ] {
        let ended = project.call(command);
        assert!(
            ended.status != Some(0) && ended.err.contains(step),
            "{command}\n{}",
            ended.text()
        );
    }
    project.edit("shop/seeds/orders.csv", "12.25", "much");
    project.fails("-p shop plan", &["orders.csv:5", "amount", "much"]);
    project.edit("shop/models/revenue.sql", "kind", "knd");
    assert!(
        project
            .call("-p shop plan")
            .err
            .contains("did you mean `kind`?")
    );
}

#[test]
fn a_dry_run_needs_no_answer_and_makes_no_state() {
    let project = Project::empty();
    project.write("models/m.sql", "MODEL (name x.m, kind FULL); SELECT 1 AS n");
    assert!(project.ok("plan --dry-run").contains("x.m"));
    assert!(
        project
            .ok("plan dev --dry-run --auto-apply")
            .contains("x.m")
    );
    assert!(!project.path(".vulcan").exists());
}

#[test]
fn evaluate_never_cuts_its_rows_in_silence() {
    let project = Project::empty();
    project.write(
        "models/m.sql",
        "MODEL (name x.m, kind FULL); FROM range(1500)",
    );
    assert!(project.call("evaluate x.m").err.contains("and more"));
    assert_eq!(
        project.ok("evaluate x.m --format csv").lines().count(),
        1501
    );
    assert_eq!(
        project
            .ok("evaluate x.m --format csv --limit 7")
            .lines()
            .count(),
        8
    );
}
