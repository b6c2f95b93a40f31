//! Chains that would double with each step, were it copied into each place that uses it. At this
//! length they would never end.

use crate::project::Project;

const STEPS: usize = 40;

/// `step` reads the one before it as `LAST`.
fn ctes(step: &str) -> String {
    let cte = |n: usize| {
        format!(
            ", c{} AS ({})",
            n + 1,
            step.replace("LAST", &format!("c{n}"))
        )
    };
    let chain: String = (0..STEPS).map(cte).collect();
    format!("WITH c0 AS (FROM x.numbers){chain} SELECT sum(x) AS total FROM c{STEPS}")
}

fn aliases(step: &str) -> String {
    let alias = |n: usize| {
        step.replace("LAST", &format!("a{}", n + 1))
            .replace("EARLIER", &format!("a{n}"))
    };
    let chain: String = (0..STEPS)
        .map(|n| format!(", {} AS a{}", alias(n), n + 2))
        .collect();
    format!(
        "SELECT sum(a{}) AS total FROM (SELECT x AS a0, x AS a1{chain} FROM x.numbers)",
        STEPS + 1
    )
}

/// `test` has its number at `#`.
fn tests(test: &str) -> String {
    let tests: Vec<String> = (1..=STEPS)
        .map(|n| test.replace('#', &n.to_string()))
        .collect();
    format!(
        "SELECT sum(x) AS total FROM x.numbers l WHERE {}",
        tests.join(" AND ")
    )
}

fn nested(first: &str, step: &str, last: &str) -> String {
    let nest = |inner: String, n: usize| step.replace('#', &n.to_string()).replace("LAST", &inner);
    let value = (0..STEPS / 2).fold(first.to_owned(), nest);
    format!(
        "SELECT sum({}) AS total FROM x.numbers",
        last.replace("LAST", &value)
    )
}

#[test]
fn long_chains_are_planned_and_give_their_rows() {
    let cases = [
        (
            ctes("SELECT a.id, (a.x + b.x) // 2 + 1 AS x FROM LAST a JOIN LAST b USING (id)"),
            "210",
        ),
        (
            ctes("SELECT id, x + (SELECT max(x) - min(x) FROM LAST) AS x FROM LAST"),
            "810",
        ),
        (
            ctes("FROM LAST WHERE id < 2 UNION ALL SELECT id, x + 1 FROM LAST WHERE id >= 2"),
            "130",
        ),
        (
            ctes("FROM x.numbers WHERE id > 0 AND id IN (SELECT id FROM LAST)"),
            "10",
        ),
        (
            ctes("FROM x.numbers n WHERE EXISTS (FROM LAST l WHERE l.id = n.id AND l.x < 4)"),
            "6",
        ),
        (
            ctes(
                "SELECT id, x + (SELECT count(*) FROM x.numbers n WHERE n.id <= l.id) AS x FROM LAST l",
            ),
            "610",
        ),
        (
            ctes(
                "FROM LAST l WHERE x <= ALL (SELECT n.x FROM x.numbers n WHERE n.id > l.id) ORDER BY x LIMIT 4",
            ),
            "6",
        ),
        (
            ctes(
                "SELECT a.id, greatest(a.x, b.x) AS x FROM LAST a JOIN LAST b USING (id) ORDER BY x DESC LIMIT 3",
            ),
            "9",
        ),
        (
            tests("x + # > ANY (SELECT n.x FROM x.numbers n WHERE n.id >= l.id)"),
            "10",
        ),
        (
            aliases("CASE WHEN LAST > 50 THEN LAST - 1 ELSE LAST + 1 END"),
            "210",
        ),
        (aliases("LAST + EARLIER"), "2679142960"),
        (
            nested("{'x': x}", "struct_insert(LAST, k# := x + #)", "(LAST).k19"),
            "105",
        ),
        (
            nested(
                "[x]",
                "list_filter(list_transform(LAST, e -> e + 1), e -> e > 0)",
                "(LAST)[1]",
            ),
            "110",
        ),
    ];
    let project = Project::empty();
    project.write(
        "models/numbers.sql",
        "MODEL (name x.numbers, kind FULL); SELECT i AS id, i AS x FROM range(5) t(i)",
    );
    for (index, (query, _)) in cases.iter().enumerate() {
        project.write(
            format!("models/m{index}.sql"),
            format!("MODEL (name x.m{index}, kind FULL); {query}"),
        );
    }
    project.ok("plan --auto-apply");
    for (index, (query, total)) in cases.iter().enumerate() {
        assert_eq!(
            project.rows(&format!("FROM x.m{index}")),
            [*total],
            "{query:.200}"
        );
    }

    // An edit at the far end of a chain reaches its last step.
    project.edit(
        "models/m0.sql",
        "c0 AS (FROM x.numbers)",
        "c0 AS (FROM x.numbers WHERE id > 0)",
    );
    project.ok("plan --auto-apply");
    assert_eq!(project.rows("FROM x.m0"), ["170"]);
}
