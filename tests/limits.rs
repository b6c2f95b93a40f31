//! Input that is meant to exhaust time, memory or the stack. Each is refused for its reason, under
//! a cap on memory.

use rayon::prelude::*;

use crate::children;
use crate::project::{Ended, Project, binary};

/// Counts the threads' stacks too, which are reserved and not used.
const CAP_KIB: usize = 3 << 20;
const MANY: usize = 20_000;

fn model(sql: String) -> Vec<(String, String)> {
    vec![(
        "models/a.sql".to_owned(),
        format!("MODEL (name x.a, kind FULL);\n{sql}"),
    )]
}

fn incremental(sql: String) -> Vec<(String, String)> {
    file(
        "models/a.sql",
        format!("MODEL (name x.a, kind INCREMENTAL_BY_UNIQUE_KEY (unique_key n));\n{sql}"),
    )
}

fn select(expression: String) -> Vec<(String, String)> {
    model(format!("SELECT {expression} AS n FROM range(2) AS t(n)"))
}

fn jinja(template: &str) -> Vec<(String, String)> {
    model(format!(
        "JINJA_QUERY_BEGIN;\nSELECT 1 AS n {template}\nJINJA_END;"
    ))
}

fn file(path: &str, text: String) -> Vec<(String, String)> {
    vec![(path.to_owned(), text)]
}

/// Steps of which each uses the one before, written `<`, to define the next, written `>`.
fn chain(steps: usize, step: &str) -> String {
    (0..steps)
        .map(|n| {
            step.replace('<', &n.to_string())
                .replace("=>", &(n + 1).to_string())
        })
        .collect()
}

fn nested(depth: usize, open: &str, inside: &str, close: &str) -> String {
    open.repeat(depth) + inside + &close.repeat(depth)
}

#[test]
fn hostile_input_is_refused_within_a_cap_on_memory() {
    let doubling_views = (0..40).map(|n| {
        let query = if n == 0 {
            "SELECT 1 AS n".to_owned()
        } else {
            format!("FROM x.v{0} UNION ALL FROM x.v{0}", n - 1)
        };
        (
            format!("models/v{n}.sql"),
            format!("MODEL (name x.v{n}, kind VIEW); {query}"),
        )
    });
    let deep_views = (1..=1001).map(|n| {
        (
            format!("models/v{n}.sql"),
            format!("MODEL (name x.v{n}, kind VIEW); FROM x.v{}", n - 1),
        )
    });
    let first_view = file(
        "models/v0.sql",
        "MODEL (name x.v0, kind VIEW); SELECT 1 AS n".to_owned(),
    );
    let endless_loop =
        "{% for a in range(99999) %}{% for b in range(99999) %}xxxxxxxx{% endfor %}{% endfor %}";
    let cases = [
        ("200 levels deep", select(nested(MANY, "(", "1", ")"))),
        (
            "200 levels deep",
            select(nested(MANY, "@IF(true, ", "1", ")")),
        ),
        (
            "200 levels deep",
            select(format!("NULL::INT{}", "[]".repeat(MANY))),
        ),
        (
            "200 levels deep",
            select(format!("NULL::{}", nested(MANY, "ARRAY<", "INT", " >"))),
        ),
        (
            "200 levels deep",
            file(
                "models/a.sql",
                format!(
                    "MODEL (name x.a, tags {}); SELECT 1",
                    nested(MANY, "(", "", ")")
                ),
            ),
        ),
        ("operators in a chain", select("n + ".repeat(MANY) + "1")),
        (
            "operators in a chain",
            select(format!("n{}", "::INT".repeat(MANY))),
        ),
        (
            "5000 set operations",
            model(vec!["SELECT 1 AS n"; 6000].join(" UNION ALL ")),
        ),
        (
            "1000 joins",
            model(format!(
                "SELECT 1 FROM x.b{}",
                " JOIN x.b ON true".repeat(2000)
            )),
        ),
        ("10000 columns", select("1, ".repeat(MANY) + "1")),
        (
            "1000 CTEs",
            model(format!(
                "WITH c0 AS (SELECT 1){} FROM c0",
                chain(2000, ", c=> AS (FROM c<)")
            )),
        ),
        (
            "nested too deeply",
            model(format!("SELECT {}1 1", "cast(coalesce((".repeat(40))),
        ),
        (
            "20000 steps",
            incremental(format!(
                "WITH c0 AS (SELECT 1 AS n){} FROM c40",
                chain(40, ", c=> AS (FROM c< UNION ALL FROM c<)")
            )),
        ),
        (
            "20000 steps",
            doubling_views
                .chain(incremental("FROM x.v39".to_owned()))
                .collect(),
        ),
        (
            "more than 1000 deep",
            deep_views
                .chain(first_view)
                .chain(model("FROM x.v1001".to_owned()))
                .collect(),
        ),
        (
            "200000 terms",
            select(format!(
                "n AS c0, {} 1",
                chain(40, "c< + c< + (SELECT 0) AS c=>, ")
            )),
        ),
        (
            "do not come to an end",
            model(format!(
                "@DEF(a0, 1);{} SELECT @a50",
                chain(50, "@DEF(a=>, @a< + @a<);")
            )),
        ),
        (
            "do not come to an end",
            model(format!(
                "@DEF(a0, 'x');{} SELECT @a50",
                chain(50, "@DEF(a=>, '@{a<}@{a<}');")
            )),
        ),
        (
            "do not come to an end",
            select(nested(
                12,
                "@EACH([1, 2, 3, 4, 5, 6, 7, 8, 9], x -> ",
                "1",
                ")",
            )),
        ),
        ("more than 1000000 steps", jinja(endless_loop)),
        (
            "more than 64 MB",
            jinja(
                "{% set n = namespace(s='x') %}{% for a in range(60) %}{% set n.s = n.s ~ n.s %}{% endfor %}",
            ),
        ),
        (
            "recursion limit",
            jinja("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}"),
        ),
        (
            "larger than 256 KiB",
            jinja(&format!("{{{{ 1{} }}}}", "+1".repeat(10 * MANY))),
        ),
        (
            "too many Jinja blocks",
            model(format!(
                "SELECT 1 AS n{}",
                format!("{{# {} #}}", "x".repeat(500)).repeat(2000)
            )),
        ),
        ("larger than 2 MiB", model(" ".repeat(3 << 20))),
        (
            "at most 1000 bytes",
            model(format!("FROM x.{}", "a".repeat(MANY))),
        ),
        (
            "blueprints",
            file(
                "models/a.sql",
                format!(
                    "MODEL (name x.@{{n}}, blueprints ({})); SELECT 1",
                    chain(MANY, "(n := a<), ")
                ),
            ),
        ),
        (
            "larger than 256 MiB",
            file(
                "models/a.sql",
                "MODEL (name x.a, kind SEED (path '/dev/zero'));".to_owned(),
            ),
        ),
        (
            "longer than 64 MiB",
            [
                file("a.csv", "a".repeat(65 << 20)),
                model("FROM 'a.csv'".to_owned()),
            ]
            .concat(),
        ),
        (
            "10000 columns",
            [
                file("a.csv", "a,".repeat(MANY)),
                model("FROM 'a.csv'".to_owned()),
            ]
            .concat(),
        ),
        (
            "1000 open brackets",
            file(
                "config.yaml",
                format!("variables: {}", nested(MANY, "[", "", "]")),
            ),
        ),
        (
            "not valid YAML",
            file(
                "config.yaml",
                format!("a0: &a0 [x]\n{}", chain(40, "a=>: &a=> [*a<, *a<]\n")),
            ),
        ),
        (
            "aliases filled in",
            file(
                "config.yaml",
                format!("a: &a [{}]\nb: [{}]", "x,".repeat(MANY), "*a,".repeat(MANY)),
            ),
        ),
        (
            "cannot fill in the template",
            file("config.yaml", format!("name: {endless_loop}")),
        ),
    ];
    let wrong = cases.into_par_iter().filter_map(|(reason, files)| {
        let project = Project::empty();
        for (path, text) in files.iter() {
            project.write(path, text);
        }
        let mut capped = children::command("sh");
        capped
            .args([
                "-c",
                &format!("ulimit -d {CAP_KIB} && ulimit -t 120 && exec \"$0\" plan --auto-apply"),
            ])
            .arg(binary());
        let ended = Ended::of(
            capped
                .current_dir(project.path(""))
                .env("RAYON_NUM_THREADS", "2")
                .env("VULCAN__GATEWAYS__LOCAL__CONNECTION", r#"{"threads":2}"#),
        );
        let is_refused = ended.status == Some(1)
            && ended.err.contains(reason)
            && !ended.err.contains("panicked");
        (!is_refused).then(|| format!("{reason}: {:?} {:.300}", ended.status, ended.err))
    });
    assert_eq!(wrong.collect::<Vec<_>>(), [""; 0]);
}
