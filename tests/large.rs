//! Tables that are large enough for the paths which small ones never take: lanes, chosen encodings
//! and tuned plans.

use serde_json::json;

use crate::project::Project;

const ROWS: &str = "SELECT n, DATE '2026-01-01' + (n * 7 % 40)::INT AS day, nullif(n * n % 1009, 3)::INT AS key,
    CASE WHEN n % 1009 <> 5 THEN n * 31 % 70001 - 9 END AS value, (n * 17 % 9973 / 4)::DECIMAL(12, 2) AS price,
    'kind ' || n % 5 AS kind, md5(n::TEXT) AS text, n / 7 AS ratio FROM range(400000) AS t(n)";

const QUESTIONS: [&str; 7] = [
    "SELECT key, count(DISTINCT value), sum(price), min(value), count(*) FILTER (value > 9) FROM T GROUP BY 1",
    "SELECT day, count(DISTINCT key) FILTER (n % 3 = 0), count(DISTINCT value), avg(key), max(text) FROM T GROUP BY 1",
    "SELECT n // 2, count(DISTINCT key), count(value) FROM T GROUP BY 1",
    "SELECT kind, key, count(DISTINCT value), max(ratio) FROM T GROUP BY ROLLUP (kind, key)",
    "SELECT a.kind, count(*), count(b.n), sum(b.price) FROM T AS a FULL JOIN (FROM T WHERE n < 900) AS b ON a.key = b.n + 200 GROUP BY 1",
    "SELECT key, count(DISTINCT n), count(*) FROM T WHERE day BETWEEN '2026-01-09' AND '2026-01-11' GROUP BY 1",
    "SELECT a.key, max(b.text) FROM T AS a JOIN (FROM T WHERE n < 150000) AS b ON a.n = b.n GROUP BY 1",
];

/// For each tuning rule, a question and what the rule puts in its plan.
const TUNED: [(&str, &str); 3] = [
    (QUESTIONS[0], "DenseGroupsExec"),
    (QUESTIONS[1], "count_distinct"),
    (QUESTIONS[6], "mode=CollectLeft"),
];

/// One thread takes none of the tuned paths, and the view's rows never were in a file.
#[test]
fn tuned_plans_over_stored_rows_answer_as_plain_ones_do() {
    let project = Project::empty();
    project.write(
        "models/view.sql",
        format!("MODEL (name x.view, kind VIEW); {ROWS}"),
    );
    project.write(
        "models/table.sql",
        "MODEL (name x.stored, kind INCREMENTAL_BY_TIME_RANGE (time_column day)); FROM x.view",
    );
    project.connect(&json!({"threads": 2, "memory_limit": "100MB"}));
    project.ok("plan --auto-apply @2026-02-10");
    assert!(project.parquet_files().len() > 4);
    let answers = |table: &str, connection| {
        project.connect(&connection);
        QUESTIONS.map(|question| {
            project.rows(&format!(
                "{} ORDER BY ALL",
                question.replace(" T ", &format!(" {table} "))
            ))
        })
    };
    project.connect(&json!({"threads": 2}));
    for (question, tuned) in TUNED {
        let plan = project.ok(&format!(
            "fetchdf --explain '{}'",
            question.replace(" T ", " x.stored ")
        ));
        assert!(plan.contains(tuned), "{question}\n{plan}");
    }
    let expected = answers("x.view", json!({"threads": 1}));
    assert!(expected.iter().all(|rows| rows.len() > 5));
    for connection in [
        json!({"threads": 2}),
        json!({"threads": 3, "memory_limit": "24MiB"}),
    ] {
        let found = answers("x.stored", connection);
        for ((question, found), expected) in QUESTIONS.iter().zip(found).zip(&expected) {
            assert!(found == *expected, "{question}");
        }
    }
}
