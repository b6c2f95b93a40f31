use std::collections::BTreeMap;

use super::*;
use crate::sql::{canonical, tokenize};

struct Fixed(BTreeMap<String, Value>);

impl Variables for Fixed {
    fn get(&self, name: &str) -> Option<Value> {
        self.0.get(name).cloned()
    }

    fn names(&self) -> Vec<String> {
        self.0.keys().cloned().collect()
    }

    fn table(&self, name: &[String]) -> MacroTable {
        let columns = |types: [&str; 3]| {
            ["a", "b", "c"]
                .into_iter()
                .zip(types)
                .map(|(n, t)| (n.into(), t.into()))
                .collect()
        };
        match name.join(".").as_str() {
            "x.one" => MacroTable::Columns(columns(["INT", "TEXT", "TEXT"])),
            "x.two" => MacroTable::Columns(columns(["INT", "INT", "TEXT"])),
            _ => MacroTable::Unknown,
        }
    }
}

fn variables() -> BTreeMap<String, Value> {
    let given = serde_json::json!({
        "who": "o'neil", "year": 2026, "zone": "eu", "sizes": ["s", "m"], "on": true
    });
    let macros = "{# {% macro gone() %} #}\n{% macro twice(x) %}{{ once(x) }} * 2{% endmacro %}\n\
        {% macro once(x) -%}\n({{ x }} + {{ var('year') }}){%- endmacro %}\n\
        {% macro bad() %}\n{{ nope }}{% endmacro %}";
    let given = given
        .as_object()
        .unwrap()
        .iter()
        .map(|(name, value)| (name.clone(), Value::from_json(value)));
    given
        .chain(read_definitions(&Fragment::whole("macros/m.sql", macros)).unwrap())
        .collect()
}

fn expanded(sql: &str) -> Result<String> {
    let tokens = tokenize(sql, &crate::sql::OWN_SYNTAX)?;
    // With only what the fingerprint would cover.
    let variables = Fixed(used(mentioned(&tokens), &variables()));
    expand(&[], &tokens, &variables, &crate::sql::OWN_SYNTAX).map(|tokens| canonical(&tokens))
}

#[track_caller]
fn check(cases: &[(&str, &str)]) {
    for (sql, expected) in cases {
        assert_eq!(
            expanded(sql),
            Ok(canonical(
                &tokenize(expected, &crate::sql::OWN_SYNTAX).unwrap()
            )),
            "{sql}"
        );
    }
}

#[test]
fn values_stay_values_wherever_they_are_put() {
    check(&[
        ("a>=@YEAR AND b=@who", "a >= 2026 and b = 'o''neil'"),
        (
            "sum_@{year}_usd, x.@{who}, n_@zone, @zone.t, 1 AS @zone",
            "sum_2026_usd, x.\"o'neil\", n_eu, eu.t, 1 AS eu",
        ),
        (
            "'in/@{year}/@{who} a@who @{not}', @'@zone-@year', \"n_@zone\"",
            "'in/2026/o''neil a@who @{not}', 'eu-2026', \"n_eu\"",
        ),
        (
            "s IN @sizes, @VAR('zone'), @VAR('no', 1), @VAR('no'), @DEF(n, 'zone') @VAR(@n)",
            "s IN ('s', 'm'), 'eu', 1, NULL, 'eu'",
        ),
    ]);
}

#[test]
fn loops_and_conditions_compute() {
    check(&[
        (
            "@EACH([a, b], x -> SUM(t.x) AS @{x}_sum)",
            "SUM(t.a) AS a_sum, SUM(t.b) AS b_sum",
        ),
        (
            "@EACH(@sizes, s -> size = s AS is_@s)",
            "size = 's' AS is_s, size = 'm' AS is_m",
        ),
        ("@EACH([(1, a), (2, b)], (n, c) -> c + n)", "a + 1, b + 2"),
        ("@EACH([1, 2], x -> @EACH([3], y -> x * y))", "1 * 3, 2 * 3"),
        (
            "@REDUCE(@EACH(@FILTER([1, 2, 3], n -> n > 1), n -> c = n), (l, r) -> l OR r)",
            "c = 2 OR c = 3",
        ),
        (
            "@DEF(area, r -> 3 * r * r) @DEF(volume, (r, h) -> @area(@r) * h) @volume(2, x)",
            "3 * 2 * 2 * x",
        ),
        ("@DEF(f, a -> a + x) @EACH([1], x -> @f(x))", "1 + x"),
        (
            "@DEF(year, 1) @EVAL(@year + 5), @EVAL(7 / 2), @EVAL('a' || @zone), @SQL('t.@zone')",
            "6, 3.5, 'aeu', t.eu",
        ),
        (
            "@IF(@zone IN ('eu', 'us') AND @on, a, @no), @IF(@year BETWEEN 1 AND 2, a, b), \
             @IF(NULL, a, b)",
            "a, b, b",
        ),
        (
            "SELECT @IF(FALSE, a) AS x, b, @IF(FALSE, c), d, @EACH([], e -> e) FROM t",
            "SELECT b, d FROM t",
        ),
        (
            "@IF(TRUE, UPDATE t SET a = 1, b = 2)",
            "UPDATE t SET a = 1, b = 2",
        ),
        (
            "@IF(FALSE, SELECT a, b FROM x, SELECT c, d FROM y)",
            "SELECT c, d FROM y",
        ),
        (
            "@DEF(y, 1 + 2) @EVAL(@y * 3), @y::INT, @EACH([a * b], x -> x::INT), \
             @IF(TRUE, a - b)::INT",
            "9, (1 + 2)::INT, (a * b)::INT, (a - b)::INT",
        ),
        (
            "has(@VAR('sizes'), s), s IN @VAR('sizes')",
            "has(ARRAY['s', 'm'], s), s IN ('s', 'm')",
        ),
        ("@AND(a OR b, NULL, c), @OR()", "(a OR b) AND (c), TRUE"),
    ]);
}

#[test]
fn a_clause_goes_with_its_condition() {
    let query = |on: &str| {
        "@WITH(?) c AS (SELECT 1) SELECT * FROM t LEFT OUTER @JOIN(?) u ON left(a, 1) = u.order \
         JOIN v ON TRUE @WHERE(?) a IN (SELECT 1 LIMIT 1) @GROUP_BY(?) a, b @HAVING(?) a \
         @ORDER_BY(?) a, b @LIMIT(?) 1"
            .replace('?', on)
    };
    let kept = query("")
        .replace(['@'], "")
        .replace("()", "")
        .replace("_BY", " BY");
    check(&[
        (&query("TRUE"), &kept),
        (&query("1 > 2"), "SELECT * FROM t JOIN v ON TRUE"),
        (
            "@WITH(FALSE) a AS (FROM x), b AS (FROM y) FROM b",
            "WITH b AS (FROM y) FROM b",
        ),
        (
            "@WITH(TRUE) a AS (FROM x), @WITH(FALSE) b AS (FROM y) FROM a",
            "WITH a AS (FROM x) FROM a",
        ),
    ]);
}

#[test]
fn star_and_union_see_the_columns_of_models() {
    check(&[
        (
            "@STAR(x.one, o, [c], 'p_')",
            r#"o."a" AS "p_a", o."b" AS "p_b""#,
        ),
        (
            "@STAR(x.one, exclude := [a, B], '', '_s', FALSE)",
            r#"one."c" AS c_s"#,
        ),
        ("@STAR(cte, exclude := [a])", "cte.* EXCLUDE (a)"),
        (
            "@UNION('distinct', x.one, x.two)",
            r#"SELECT "a", "c" FROM x.one UNION SELECT "a", "c" FROM x.two"#,
        ),
        (
            "@UNION(1 > 2, 'all', x.one, x.two)",
            r#"SELECT "a", "c" FROM x.one"#,
        ),
    ]);
}

#[test]
fn jinja_gives_sql_that_may_hold_macros() {
    let block = |template: &str| {
        format!("-- JINJA_QUERY_BEGIN;\nJINJA_QUERY_BEGIN;\n{template}\nJINJA_END;")
    };
    check(&[
        (
            &block("SELECT {{ twice('a') }}, n_@zone {# it's #}"),
            "SELECT (a + 2026) * 2, n_eu",
        ),
        (
            &block(
                "{% for s in var('sizes') -%}\n c_\n {{- s.upper() }}{{ ',' if not loop.last }}\
                 {% endfor %}",
            ),
            "c_S, c_M",
        ),
        (
            &block(
                "{% set t %}\nab{% endset %}{{ t | trim | length }}, {{ var('no', 0) }}, \
                 {{ var('zo' ~ 'ne') }}",
            ),
            "2, 0, eu",
        ),
        (
            &block(
                "{% set l = [1] %}{% set d = {} %}\
                 {% for n in [2] %}{% do l.append(n) %}{{ d.update({'k': n}) }}{% endfor %}\
                 {{ l | join('+') }}{% for k, v in d.items() %}, {{ k }}{{ v }}{% endfor %}",
            ),
            "1 + 2, k2",
        ),
        ("a {#- it's #}, '{#' /* {# */", "a, '{#'"),
        (
            &block("{{ var('sizes') }}, {{ var('on') }}"),
            "['s', 'm'], true",
        ),
    ]);
}

#[test]
fn a_fault_is_placed_on_the_line_that_the_user_wrote() {
    for (sql, expected) in [
        (
            "SELECT\n  @yaer, @year",
            "there is no variable `@yaer` here (query:2:3); did you mean `year`?",
        ),
        (
            "SELECT @EACH([1],\n x -> @EHCH(x))",
            "there is no macro `@ehch(...)` (query:2:7); did you mean `each`?",
        ),
        (
            "@EACH([1])",
            "@EACH is written @EACH([a, b], x -> ...) (query:1:1)",
        ),
        (
            "@IF(\namount > 1, a)",
            "a macro cannot compute `amount` (query:2:1)",
        ),
        (
            "@DEF(f, x -> @f(x)) @f(1)",
            "the macros do not come to an end",
        ),
        (
            "\nJINJA_QUERY_BEGIN;\n{% for n in [1, 2] %}\na,\n{% endfor %}\n  @no\nJINJA_END",
            "there is no variable `@no` here (query:6:3)",
        ),
        (
            "\nJINJA_QUERY_BEGIN;\n{{ twice(1) }}\n{{ nothing }}\nJINJA_END",
            "Jinja: `nothing` is undefined (query:4)",
        ),
        (
            "JINJA_QUERY_BEGIN; {{ bad() }} JINJA_END",
            "Jinja: undefined value (macros/m.sql:6)",
        ),
        (
            "\nJINJA_QUERY_BEGIN; SELECT 1",
            "this block has no JINJA_END (query:2:1)",
        ),
    ] {
        let found = expanded(sql).unwrap_err().to_string();
        assert!(found.starts_with(expected), "{found}");
    }
}
