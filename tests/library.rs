//! The library, as another program uses it.

use vulcan::arrow::array::AsArray;
use vulcan::arrow::datatypes::Int64Type;
use vulcan::{ErrorKind, Project as Library};

use crate::project::Project;

fn open(project: &Project) -> Library {
    let mut library = Library::open(project.path("")).unwrap();
    library.set_execution_time("2026-01-05").unwrap();
    library
}

fn number(library: &Library, environment: &str, sql: &str) -> i64 {
    library.query(environment, sql).unwrap()[0]
        .column(0)
        .as_primitive::<Int64Type>()
        .value(0)
}

#[test]
fn it_shares_a_project_with_the_command_line() {
    let project = Project::of("store");
    let library = open(&project);
    assert_eq!(
        library.plan("prod").unwrap().apply().unwrap().built.len(),
        4
    );
    assert!(project.ok("plan @2026-01-05").contains("No changes"));

    project.edit("models/orders.sql", "WHERE", "WHERE id > 1 AND");
    let outdated = library.plan("prod").unwrap();
    let in_dev = library.plan("dev").unwrap();
    assert_eq!(in_dev.changed_models(), ["store.orders"]);
    in_dev.apply().unwrap();
    assert_eq!(
        ["prod", "dev"].map(|env| number(&library, env, "SELECT count(*) FROM store.orders")),
        [4, 3]
    );
    project.ok("plan --auto-apply @2026-01-05");
    assert_eq!(outdated.apply().unwrap_err().kind(), ErrorKind::Conflict);
    assert!(
        library.plan("prod").unwrap().is_empty() && library.run("prod").unwrap().built.is_empty()
    );
}

#[test]
fn failures_and_warnings_reach_the_caller() {
    let project = Project::empty();
    project.write(
        "models/m.sql",
        "MODEL (name x.m, kind FULL, audits (not_null(columns := (n)))); SELECT NULL::INT AS n",
    );
    let library = open(&project);
    assert!(library.take_warnings()[0].contains("duckdb") && library.take_warnings().is_empty());
    let failure = library.plan("prod").unwrap().apply().unwrap_err();
    assert!(
        failure.to_string().contains("not_null failed on x.m"),
        "{failure}"
    );
    assert_eq!(
        library.query("prod", "FROM x.m").unwrap_err().kind(),
        ErrorKind::NotFound
    );
}

#[test]
fn it_works_on_a_small_stack_and_inside_an_async_runtime() {
    let project = Project::of("store");
    let work = move || {
        tokio::runtime::Builder::new_current_thread()
            .build()
            .unwrap()
            .block_on(async {
                let library = open(&project);
                drop(library.plan("prod").unwrap());
                library.plan("prod").unwrap().apply().unwrap();
                assert_eq!(
                    number(
                        &library,
                        "prod",
                        &format!("SELECT 0::BIGINT{}", " + 1".repeat(150))
                    ),
                    150
                );
                let none = library
                    .query("prod", "SELECT id, id FROM store.orders WHERE false")
                    .unwrap();
                assert_eq!(
                    (
                        none[0].num_rows(),
                        none[0].schema().field(1).name().as_str()
                    ),
                    (0, "id_1")
                );
            })
    };
    std::thread::Builder::new()
        .stack_size(256 << 10)
        .spawn(work)
        .unwrap()
        .join()
        .unwrap();
}

#[test]
#[ignore = "needs Python"]
fn two_projects_keep_their_own_macros() {
    let projects = [1, 2].map(|n| {
        let project = Project::empty();
        project.write(
            "macros/own.py",
            format!("from vulcan import macro\n@macro()\ndef own(evaluator):\n    return {n}\n"),
        );
        project.write(
            "models/m.sql",
            "MODEL (name x.m, kind VIEW); SELECT CAST(@own() AS BIGINT) AS n",
        );
        (open(&project), project)
    });
    let [(first, _kept), second] = projects;
    for library in [&first, &second.0] {
        library.plan("prod").unwrap().apply().unwrap();
    }
    assert_eq!(number(&second.0, "prod", "FROM x.m"), 2);
    drop(second);
    assert_eq!(number(&first, "prod", "FROM x.m"), 1);
}

#[test]
#[ignore = "needs Python"]
fn two_projects_run_their_own_macros_side_by_side() {
    let projects = [1, 2].map(|n| {
        let project = Project::empty();
        // It reads the clock, so no plan stores its SQL. It reads a file, so it must run in its own
        // project's folder.
        let body = format!("time.time()\n    return {n}00 + int(open('n.txt').read())");
        project.write(
            "macros/own.py",
            format!(
                "import time\nfrom vulcan import macro\n@macro()\ndef own(evaluator):\n    {body}\n"
            ),
        );
        project.write("n.txt", n.to_string());
        project.write(
            "models/m.sql",
            "MODEL (name x.m, kind VIEW); SELECT CAST(@own() AS BIGINT) AS n",
        );
        project
    });
    let libraries = projects.each_ref().map(open);
    std::thread::scope(|scope| {
        for (library, expected) in libraries.iter().zip([101, 202]) {
            scope.spawn(move || {
                library.plan("prod").unwrap().apply().unwrap();
                for _ in 0..10 {
                    assert_eq!(number(library, "prod", "FROM x.m"), expected);
                }
            });
        }
    });
}

#[test]
fn a_plan_that_waits_to_be_applied_does_not_hold_up_the_janitor() {
    let project = Project::of("store");
    let library = open(&project);
    library.plan("prod").unwrap().apply().unwrap();
    let _waiting = library.plan("dev").unwrap();
    project.edit("models/orders.sql", "WHERE", "WHERE id > 1 AND");
    project.ok("plan --auto-apply @2026-01-05");
    assert_ne!(project.json("janitor --ignore-ttl")["files"], 0);
}
