//! Other people's programs as clients: psql, Python's drivers, DuckDB, Polars and Chromium.

mod browser;
mod postgres;

use std::path::Path;

use serde_json::{Value, json};

use crate::children;
use crate::project::{Ended, Project};

const MARKUP: &str = "<img src=x onerror=alert(1)></script><script>alert(2)</script>";

/// The output of one of the scripts in this folder.
fn python(project: &Project, script: &str, arguments: &[&str]) -> String {
    let interpreter = std::env::var_os("VIRTUAL_ENV")
        .map_or("python3".into(), |env| Path::new(&env).join("bin/python"));
    let script = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/clients")
        .join(script);
    let ended = Ended::of(
        children::command(interpreter)
            .arg(script)
            .args(arguments)
            .current_dir(project.path("")),
    );
    assert_eq!(ended.status, Some(0), "{}", ended.text());
    ended.out
}

#[test]
#[ignore = "needs Python"]
fn duckdb_and_polars_read_the_live_rows_from_the_catalog_files() {
    let project = Project::of("store");
    project.write(
        "models/large.sql",
        "MODEL (name store.large, kind VIEW); SELECT id FROM store.orders WHERE amount > 300",
    );
    project.ok("plan --auto-apply @2026-01-03");
    project.ok("run @2026-01-05");
    // The replaced files stay in the directory.
    project.edit("seeds/orders.csv", "paid,400", "paid,401");
    project.ok("plan --auto-apply --restate-model store.orders --start 2026-01-03 @2026-01-05");
    project.edit(
        "models/orders.sql",
        "status, amount",
        "status, amount * 2 AS amount",
    );
    project.ok("plan dev --auto-apply @2026-01-05");

    let read = |env, model| {
        serde_json::from_str::<Value>(
            &python(&project, "files.py", &[env, model]).replace("None", ""),
        )
        .unwrap()
    };
    for (env, table, third) in [
        ("prod", "store.orders", ",401,"),
        ("dev", "store__dev.orders", ",802,"),
    ] {
        let rows = project.rows(&format!("FROM {table} ORDER BY id"));
        assert!(rows.len() == 4 && rows[2].contains(third), "{rows:?}");
        assert_eq!(
            read(env, "store.orders"),
            json!({"duckdb": rows, "polars": rows})
        );
    }
    assert_eq!(read("prod", "store.large"), json!({"duckdb": ["3", "4"]}));
    assert_eq!(
        read("dev", "store.large"),
        json!({"duckdb": ["2", "3", "4"]})
    );
}
