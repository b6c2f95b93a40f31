//! Each guard against DataFusion has a query that is right with it and wrong without. A guard whose
//! query has become right without it can go.

use std::time::Duration;

use serde_json::json;

use crate::children::Running;
use crate::project::{Ended, Project};

const TABLES: [(&str, &str); 3] = [
    (
        "t",
        "FROM (VALUES (1, 1, 10), (2, 1, NULL), (3, 2, 30), (4, 2, 5), (5, NULL, 7), (6, 3, NULL), (7, 3, 2), (8, NULL, 10)) v(id, g, v)",
    ),
    (
        "u",
        "FROM (VALUES (1, 1, 100), (2, 1, NULL), (3, NULL, 300), (4, 4, 5), (9, 2, 10)) v(id, g, w)",
    ),
    (
        "big",
        "SELECT id, id % 7 AS g, md5(id::TEXT) AS s FROM range(300000) v(id)",
    ),
];

const FIELDS: &str = "MODEL (name a.fields, dialect datafusion);
    SELECT v, s.b FROM (SELECT -v AS v, s FROM (SELECT v, {'b': id} AS s FROM a.t WHERE id = 1 LIMIT 8))";
/// The guards for the joins that a query gets once it has run out of memory.
const IN_MERGE_JOINS: [&str; 1] = ["constant_join_filters"];
/// The guards without which their query never ends.
const AGAINST_HANGS: [&str; 1] = ["waiting_joins"];
/// In place of rows, for a query that runs under the least memory limit.
const OUT_OF_MEMORY: &str = "needs more memory";

/// The guard, the query, and its rows with `|` between them.
const QUERIES: &[(&str, &str, &str)] = &[
    (
        "null_safe_joins",
        "SELECT count(*) FROM a.t JOIN a.u ON t.g IS NOT DISTINCT FROM u.g JOIN a.t AS x ON x.id = t.id",
        "8",
    ),
    (
        "spanning_keys",
        "SELECT count(*) FROM a.t JOIN a.u ON true JOIN a.t AS x ON coalesce(u.w, t.v) = x.v AND t.g = x.g",
        "8",
    ),
    (
        "constant_keys",
        "SELECT count(*) FROM (SELECT 2 + coalesce(NULL::BIGINT, 1) AS c FROM range(3)) JOIN range(4) AS b(i) ON (c IS NOT NULL) = (i = 1)",
        "3",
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
        "projected_filters",
        "SELECT nullif(u.id, u.w), t.id, t.g FROM a.t LEFT JOIN a.u ON true WHERE u.g IS NOT DISTINCT FROM 4 AND t.id = 1",
        "4,1,1",
    ),
    (
        "join_bounds",
        "SELECT len(ARRAY(SELECT e FROM unnest(l) u(e) ORDER BY e)) FROM (VALUES ([NULL, 4]), ([7, 6])) t(l)",
        "2|2",
    ),
    (
        "waiting_joins",
        "SELECT count(n) FROM (SELECT unnest([g // 7 + 1]) AS k FROM a.big) LEFT JOIN (SELECT id, unnest([n]) AS n
            FROM (SELECT id, max(s) AS n FROM a.big GROUP BY id) WHERE id IN (SELECT id FROM a.u)) ON k = id",
        "300000",
    ),
    ("merged_tests", "SELECT count(*) FROM a.t WHERE v NOT IN (1, 2, 3, 4) OR v NOT IN (5, 6, 7, 8)", "6"),
    ("negative_zero", "SELECT count(*) FROM (VALUES (-0.2::DOUBLE), (0.2)) t(x) WHERE round(x) IN (0, 1, 2, 3)", "2"),
    ("computed_lists", "SELECT count(*) FROM a.t WHERE id IN (20, 30, 40, CASE WHEN g > 1 THEN 0 ELSE id END)", "4"),
    ("aggregate_order", "SELECT first(v ORDER BY v, id, v DESC) FROM a.t WHERE g = 2 GROUP BY g", "5"),
    ("known_totals", "SELECT count(*) FILTER (m > 100) FROM (SELECT max(v) AS m FROM a.t)", "0"),
    ("constant_join_filters", "SELECT count(*) FROM a.t FULL JOIN a.u ON t.id = u.id AND t.v >= NULL", "13"),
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
        "running_extremes",
        "SELECT min(v) OVER (ORDER BY id ROWS BETWEEN UNBOUNDED PRECEDING AND 4 PRECEDING) AS least FROM a.t ORDER BY least DESC",
        "10|10|10|5||||",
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
        "spilled_loop_joins",
        "SELECT count(*) FROM (SELECT s || s || s AS t FROM a.big) JOIN (SELECT i || repeat('0', 200) AS u FROM range(3000000) t(i) WHERE i + 1 < 3) ON u < t",
        OUT_OF_MEMORY,
    ),
    ("leaf_expressions", "FROM a.fields", "-10,1"),
    (
        "missing_sorts",
        "SELECT count(c) FROM (SELECT lag(g) OVER (ORDER BY id, g, v) AS c FROM a.t WHERE coalesce(v, g) = g)", "1",
    ),
];

fn rows_without(project: &Project, guard: &str, sql: &str) -> Ended {
    Ended::of(
        project
            .command("fetchdf --format csv")
            .arg(sql)
            .env("VULCAN_DISABLE", guard),
    )
}

fn hangs_without(project: &Project, guard: &str, sql: &str) -> bool {
    let mut query = Running::start(
        project
            .command("fetchdf")
            .arg(sql)
            .env("VULCAN_DISABLE", guard),
    );
    std::thread::sleep(Duration::from_secs(15));
    query.try_wait().unwrap().is_none()
}

#[test]
fn each_guard_is_needed_and_is_enough() {
    let project = Project::empty();
    for (name, query) in TABLES {
        project.write(
            format!("models/{name}.sql"),
            format!("MODEL (name a.{name}, kind FULL); {query}"),
        );
    }
    project.write("models/fields.sql", FIELDS);
    project.connect(&json!({"threads": 2}));
    project.ok("plan --auto-apply");
    let mut faults = Vec::new();
    for (guard, sql, expected) in QUERIES {
        let limit = if *expected == OUT_OF_MEMORY {
            "16MiB"
        } else {
            "1GiB"
        };
        project.connect(&json!({"threads": 2, "memory_limit": limit}));
        let joins = if IN_MERGE_JOINS.contains(guard) {
            "hash_joins"
        } else {
            ""
        };
        let rows = |guard| match rows_without(&project, &format!("{joins},{guard}"), sql) {
            ended if ended.err.contains(OUT_OF_MEMORY) => OUT_OF_MEMORY.to_owned(),
            ended => ended.out.lines().skip(1).collect::<Vec<_>>().join("|"),
        };
        if rows("") != *expected {
            faults.push(format!("{guard} is not enough: {}", rows("")));
        }
        let is_needed = if AGAINST_HANGS.contains(guard) {
            hangs_without(&project, guard, sql)
        } else {
            // Some faults depend on which thread is first.
            (0..5).any(|_| rows(guard) != *expected)
        };
        if !is_needed {
            faults.push(format!("{guard} is not needed"));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));

    let guards: Vec<&str> = QUERIES.iter().map(|(guard, ..)| *guard).collect();
    let refusal = rows_without(&project, "no_such_part", "SELECT 1").text();
    assert!(
        refusal.contains(&format!(
            "the parts are optimizer, hash_joins, {}\n",
            guards.join(", ")
        )),
        "{refusal}"
    );
}
