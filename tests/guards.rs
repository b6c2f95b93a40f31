//! Each guard against DataFusion has a query that is right with it and wrong without. A guard whose query has become
//! right without it can go.

use serde_json::json;

use crate::project::{Ended, Project};

const TABLES: [(&str, &str); 3] = [
    (
        "t",
        "FROM (VALUES (1, 1, 10), (2, 1, NULL), (3, 2, 30), (4, 2, 5), (5, NULL, 7), (6, 3, NULL), (7, 3, 2), (8, NULL, 10)) v(id, g, v)",
    ),
    ("u", "FROM (VALUES (1, 1, 100), (2, 1, NULL), (3, NULL, 300), (4, 4, 5), (9, 2, 10)) v(id, g, w)"),
    ("big", "SELECT id, id % 7 AS g, md5(id::TEXT) AS s FROM range(300000) v(id)"),
];

/// The guard, the query, and its rows with `|` between them.
const QUERIES: &[(&str, &str, &str)] = &[
    (
        "null_safe_joins",
        "SELECT count(*) FROM a.t JOIN a.u ON t.g IS NOT DISTINCT FROM u.g JOIN a.t AS x ON x.id = t.id",
        "8",
    ),
    ("unique_keys", "SELECT DISTINCT g FROM (SELECT g, list(id) AS ids FROM a.u GROUP BY g), unnest(ids) ORDER BY g", "1|2|4|"),
    (
        "filters_over_totals",
        "FROM (SELECT 'x' AS k, count(*) FROM a.t UNION ALL SELECT 'y', count(*) FROM a.u) WHERE k = 'y'",
        "y,5",
    ),
    (
        "repeated_names",
        "SELECT a.id, b.id FROM a.t a LEFT JOIN a.u b ON a.g = b.g JOIN a.u c ON c.id = b.id WHERE c.w = 10 AND (a.v > b.w OR b.w IS NULL)",
        "3,9",
    ),
    (
        "join_bounds",
        "SELECT len(ARRAY(SELECT e FROM unnest(l) u(e) ORDER BY e)) FROM (VALUES ([NULL, 4]), ([7, 6])) t(l)",
        "2|2",
    ),
    ("merged_tests", "SELECT count(*) FROM a.t WHERE v NOT IN (1, 2, 3, 4) OR v NOT IN (5, 6, 7, 8)", "6"),
    ("negative_zero", "SELECT count(*) FROM (VALUES (-0.2::DOUBLE), (0.2)) t(x) WHERE round(x) IN (0, 1, 2, 3)", "2"),
    ("aggregate_order", "SELECT first(v ORDER BY v, id, v DESC) FROM a.t WHERE g = 2 GROUP BY g", "5"),
    ("top_groups", "SELECT g, count(*) OVER () FROM a.t GROUP BY g ORDER BY g LIMIT 1", "1,4"),
    ("limited_distinct", "SELECT count(*), sum(k) FROM (SELECT DISTINCT g, count(*) OVER (PARTITION BY g) AS k FROM a.t LIMIT 30)", "4,8"),
    (
        "limited_windows",
        "SELECT i, sum(x) OVER w FROM (SELECT i, sum(i) OVER w AS x FROM (VALUES (1), (2), (3), (4)) t(i) WINDOW w AS (ORDER BY i ROWS BETWEEN CURRENT ROW AND 1 FOLLOWING))
        WINDOW w AS (ORDER BY i ROWS BETWEEN CURRENT ROW AND 1 FOLLOWING) ORDER BY i LIMIT 1",
        "1,8",
    ),
    ("pruning_by_extremes", "SELECT min(id), max(id + 1) FROM a.big", "0,300000"),
    (
        "padded_constants",
        "SELECT t.id FROM a.t LEFT JOIN (FROM a.u WHERE g = 1) x ON t.id = x.id + 6 ORDER BY x.g, t.id", "7|8|1|2|3|4|5|6",
    ),
    ("union_constants", "FROM (SELECT 2 AS x, id FROM a.big UNION ALL SELECT 1, id FROM a.big) ORDER BY x, id LIMIT 3", "1,0|1,1|1,2"),
    (
        "join_order",
        "SELECT g, w, u.r, t.r FROM (SELECT *, rank() OVER (ORDER BY w) AS r FROM (VALUES (1, 20), (2, 10)) u(id, w)) u
        JOIN (SELECT *, rank() OVER (ORDER BY g) AS r FROM (VALUES (1, 7), (2, 7), (3, 7)) t(id, g)) t USING (id) ORDER BY g, w",
        "7,10,1,1|7,20,2,1",
    ),
    (
        "random_twins",
        "SELECT count(*) FROM (SELECT b, lag(b) OVER (ORDER BY b) AS p FROM (SELECT random() AS a, random() AS b FROM range(200) ORDER BY a LIMIT 100)) WHERE p > b",
        "0",
    ),
    ("sorted_pages", "FROM (SELECT id, v FROM a.t ORDER BY id LIMIT 2 OFFSET 3) ORDER BY id, v", "4,5|5,7"),
    ("sorts_under_offsets", "SELECT sum(v) FROM (FROM a.t ORDER BY id DESC OFFSET 7) WHERE v > 0 AND g < 2", "10"),
    (
        "null_ranges",
        "SELECT min(c) FROM (SELECT count(*) OVER (ORDER BY x RANGE BETWEEN 2 PRECEDING AND 1 PRECEDING) AS c FROM (SELECT CASE WHEN i < 0 THEN i END AS x FROM range(200000) t(i)))",
        "200000",
    ),
    (
        "top_nested_values",
        "SELECT l[2] FROM (SELECT [nullif(i // 199999, 1), i] AS l FROM range(200000) t(i)) ORDER BY l DESC LIMIT 1",
        "199999",
    ),
    (
        "missing_sorts",
        "SELECT count(c) FROM (SELECT lag(g) OVER (ORDER BY id, g, v) AS c FROM a.t WHERE coalesce(v, g) = g)", "1",
    ),
];

fn rows_without(project: &Project, guard: &str, sql: &str) -> Ended {
    Ended::of(project.command("fetchdf --format csv").arg(sql).env("VULCAN_DISABLE", guard))
}

#[test]
fn each_guard_is_needed_and_is_enough() {
    let project = Project::empty();
    for (name, query) in TABLES {
        project.write(format!("models/{name}.sql"), format!("MODEL (name a.{name}, kind FULL); {query}"));
    }
    project.connect(&json!({"threads": 2}));
    project.ok("plan --auto-apply");
    let mut faults = Vec::new();
    for (guard, sql, expected) in QUERIES {
        let rows = |guard| rows_without(&project, guard, sql).out.lines().skip(1).collect::<Vec<_>>().join("|");
        if rows("") != *expected {
            faults.push(format!("{guard} is not enough: {}", rows("")));
        }
        // Some faults depend on which thread is first.
        if (0..5).all(|_| rows(guard) == *expected) {
            faults.push(format!("{guard} is not needed"));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));

    let guards: Vec<&str> = QUERIES.iter().map(|(guard, ..)| *guard).collect();
    let refusal = rows_without(&project, "no_such_part", "SELECT 1").text();
    assert!(refusal.contains(&format!("the parts are optimizer, hash_joins, {}\n", guards.join(", "))), "{refusal}");
}
