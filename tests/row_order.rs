//! Rows keep the order of their files, also where several threads read them.

use serde_json::json;

use crate::project::Project;

const FILES: usize = 12;
const ROWS_PER_FILE: usize = 30_000;

fn numbered() -> Project {
    let project = Project::empty();
    for file in 0..FILES {
        let row = |n: usize| {
            format!(
                "{n},{:x}\n",
                (n as u128).wrapping_mul(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835)
            )
        };
        let rows: String = (file * ROWS_PER_FILE + 1..=(file + 1) * ROWS_PER_FILE)
            .map(row)
            .collect();
        project.write(format!("in/{file:02}.csv"), format!("n,text\n{rows}"));
    }
    project.connect(&json!({"threads": 3}));
    project
}

#[test]
fn numbers_and_limits_follow_the_files_and_the_stored_rows() {
    let project = numbered();
    project.write(
        "models/copy.sql",
        "MODEL (name x.copy, kind FULL); SELECT n, upper(text) AS text FROM 'in/*.csv'",
    );
    project.write(
        "models/small.sql",
        "MODEL (name x.small, kind FULL); SELECT n FROM 'in/*.csv'",
    );
    project.ok("plan --auto-apply");
    assert!(project.parquet_files().len() > 2);
    let one_file = "(FROM 'in/00.csv' UNION ALL FROM 'in/01.csv' UNION ALL FROM 'in/02.csv')";
    for table in ["'in/*.csv'", "x.copy", "x.small", one_file] {
        let misplaced = format!(
            "SELECT count(*) FROM (FROM {table} WHERE n + 1 > 0 QUALIFY row_number() OVER () <> n)"
        );
        assert_eq!(project.rows(&misplaced), ["0"], "{table}");
        assert_eq!(
            project.rows(&format!(
                "SELECT n FROM {table} WHERE n % 2 = 0 LIMIT 2 OFFSET 20000"
            )),
            ["40002", "40004"]
        );
        assert_eq!(
            project.rows(&format!(
                "SELECT n FROM {table} WHERE n % 29000 = 0 LIMIT 2"
            )),
            ["29000", "58000"]
        );
        let sparse = project.rows(&format!("SELECT n FROM {table} WHERE n % 1000 = 0"));
        assert!(
            sparse
                .iter()
                .zip(1..)
                .all(|(n, index)| *n == (index * 1000).to_string()),
            "{table}"
        );
    }
    let ends = "SELECT first(n), last(n), list(n) = list(n ORDER BY n) FROM 'in/0[0-2].csv' WHERE n + 1 > 0";
    assert_eq!(project.rows(ends), ["1,90000,true"]);
    let firsts = "SELECT sum(n) FROM (FROM 'in/0[0-2].csv' QUALIFY row_number() OVER (PARTITION BY n % 5) = 1)";
    assert_eq!(project.rows(firsts), ["15"]);
    assert_eq!(
        project.rows("SELECT sum(n) FROM (SELECT DISTINCT ON (n % 5) n FROM 'in/00.csv')"),
        ["15"]
    );
    let steps = "SELECT DISTINCT n - lag(n) OVER (PARTITION BY n % 5) AS step FROM 'in/00.csv' ORDER BY step";
    assert_eq!(project.rows(steps), ["5", ""]);
    let total = "SELECT 'all', count(*) FROM x.copy GROUP BY n > 0 UNION ALL SELECT 'end', 0";
    assert_eq!(project.rows(total), ["all,360000", "end,0"]);
}
