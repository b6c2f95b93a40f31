//! Generated queries, against DuckDB. `VULCAN_SEED` and `VULCAN_QUERIES` choose others, and more.

use std::path::Path;

use crate::children;
use crate::project::{Ended, binary, setting};

fn compare(arguments: &[String]) -> Ended {
    let python = std::env::var_os("VIRTUAL_ENV")
        .map_or("python3".into(), |env| Path::new(&env).join("bin/python"));
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/generated/compare.py");
    Ended::of(
        children::command(python)
            .arg("-B")
            .arg(script)
            .arg(binary())
            .args(arguments),
    )
}

#[test]
#[ignore = "needs Python"]
fn generated_queries_give_the_rows_that_duckdb_gives() {
    let seed = setting("VULCAN_SEED", 1);
    let count = setting("VULCAN_QUERIES", 120);
    let ended = compare(&[format!("--seed={seed}"), format!("--count={count}")]);
    assert_eq!(ended.status, Some(0), "{}", ended.text());
}

#[test]
#[ignore = "needs Python"]
fn the_generator_finds_the_fault_in_null_safe_joins() {
    let ended =
        compare(&["--without=null_safe_joins", "--count=300", "--most=1"].map(str::to_owned));
    assert!(
        ended.status == Some(1) && ended.out.contains(r#""different": 1"#),
        "{}",
        ended.text()
    );
}
